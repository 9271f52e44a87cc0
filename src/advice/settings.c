/* Reading and changing an invocation's settings, by its program's table. */
#include "advice/invocation.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct ggscope_program_option row_t;

struct item {
    char text[128];
};

static bool next_item(const char **list, struct item *out)
{
    size_t size = *list ? strcspn(*list, " ") : 0;
    if (!size)
        return false;
    snprintf(out->text, sizeof out->text, "%.*s", (int)size, *list);
    *list += size + ((*list)[size] == ' ');
    return true;
}

bool ggscope_program_lists(const char *list, const char *word)
{
    for (struct item item; next_item(&list, &item);)
        if (strcmp(item.text, word) == 0)
            return true;
    return false;
}

/* From a value to the row's spelling of it, or back. False, with `text` copied, if the row lacks it. */
static bool translate(const row_t *row, const char *text, bool is_spelling, struct item *out)
{
    const char *values = row->values;
    for (struct item pair; next_item(&values, &pair);) {
        char *spelling = strchr(pair.text, '=');
        if (spelling)
            *spelling++ = '\0';
        else
            spelling = pair.text;
        if (strcasecmp(is_spelling ? spelling : pair.text, text) == 0)
            return ggscope_copy_string(out->text, sizeof out->text, is_spelling ? pair.text : spelling);
    }
    return ggscope_copy_string(out->text, sizeof out->text, text) && !row->values;
}

/* In a long option, llama.cpp takes _ for -, and Python's parser takes --name=VALUE. */
static bool is_spelled(const char *word, const char *name)
{
    bool is_long = name[1] == '-';
    for (; *name; name++, word++)
        if (*word != *name && !(is_long && *word == '_' && *name == '-'))
            return false;
    return !*word || (is_long && *word == '=');
}

static bool is_in_build(const struct ggscope_invocation *invocation, const row_t *row)
{
    const struct ggscope_strings *markers = &invocation->markers;
    if (!invocation->knows_build)
        return !row->needs && !row->unless;
    return (!row->needs || ggscope_strings_find(markers, row->needs, '\0') < markers->count) &&
           (!row->unless || ggscope_strings_find(markers, row->unless, '\0') == markers->count);
}

/* One option on the command line. */
struct occurrence {
    const row_t *row;
    size_t at, size;
    struct item value;
};

/* Rows can share a name. The first that knows the value is taken, or failing that the last with the name. */
static struct occurrence read_option(const struct ggscope_invocation *invocation, size_t at)
{
    const char *word = invocation->arguments.items[at], *next = invocation->arguments.items[at + 1];
    const char *joined = strchr(word, '=');
    struct occurrence found = { .at = at,
                                .size =
                                    next && ggscope_program_lists(invocation->program->text_options, word) ? 2 : 1 };
    for (const row_t *row = invocation->program->options; word[0] == '-' && row->setting; row++) {
        bool has_name = false, is_option = row->form == GGSCOPE_FORM_VALUE || row->form == GGSCOPE_FORM_SWITCH;
        struct item name;
        for (const char *names = row->names; is_option && !has_name && next_item(&names, &name);)
            has_name = is_spelled(word, name.text);
        if (!has_name || (invocation->knows_build && !is_in_build(invocation, row)))
            continue;
        const char *given = row->form == GGSCOPE_FORM_SWITCH ? row->values : joined ? joined + 1 : next;
        found.row = row;
        found.size = row->form == GGSCOPE_FORM_VALUE && !joined && next ? 2 : 1;
        if (translate(row, given ? given : "", true, &found.value))
            break;
    }
    return found;
}

/* The next option for the setting, from `at` on. Its row is NULL if there is none. */
static struct occurrence find_option(const struct ggscope_invocation *invocation, enum ggscope_program_setting setting,
                                     size_t at)
{
    while (at < invocation->arguments.count) {
        struct occurrence found = read_option(invocation, at);
        if (found.row && found.row->setting == setting)
            return found;
        at += found.size;
    }
    return (struct occurrence){ 0 };
}

static bool is_one_of(const char *word, const char *names)
{
    for (struct item name; next_item(&names, &name);)
        if (is_spelled(word, name.text))
            return true;
    return false;
}

const char *ggscope_invocation_option(const struct ggscope_invocation *invocation, const char *names)
{
    const char *value = NULL;
    for (size_t at = invocation->program_at + 1; at < invocation->arguments.count; at++) {
        const char *word = invocation->arguments.items[at], *next = invocation->arguments.items[at + 1];
        if (is_one_of(word, names))
            value = strchr(word, '=') ? strchr(word, '=') + 1 : next ? next : "";
    }
    return value;
}

void ggscope_invocation_remove_options(struct ggscope_invocation *invocation, const char *names)
{
    struct ggscope_strings *words = &invocation->arguments;
    for (size_t at = words->count - 1; at > invocation->program_at; at--) {
        if (!is_one_of(words->items[at], names))
            continue;
        if (!strchr(words->items[at], '='))
            ggscope_strings_remove(words, at + 1);
        ggscope_strings_remove(words, at);
    }
}

/* An option that the program has just run with is one that its build accepts. */
static bool is_usable(const struct ggscope_invocation *invocation, const row_t *row)
{
    return is_in_build(invocation, row) ||
           (row->needs && find_option(invocation, row->setting, invocation->program_at + 1).row == row);
}

const char *ggscope_invocation_variable(const struct ggscope_invocation *invocation, const char *name)
{
    size_t at = ggscope_strings_find(&invocation->arguments, name, '=');
    if (at < invocation->program_at)
        return invocation->arguments.items[at] + strlen(name) + 1;
    at = ggscope_strings_find(&invocation->variables, name, '=');
    return at < invocation->variables.count ? invocation->variables.items[at] + strlen(name) + 1 : NULL;
}

/* The start of the row's entry in `elsewhere`, and the character that follows it. */
static char name_elsewhere(const row_t *row, struct item *out)
{
    snprintf(out->text, sizeof out->text, "%s%s", row->form == GGSCOPE_FORM_MODELFILE ? "PARAMETER " : "", row->names);
    return row->form == GGSCOPE_FORM_MODELFILE ? ' ' : '=';
}

static const char *read_outside_arguments(const struct ggscope_invocation *invocation, const row_t *row)
{
    if (row->form == GGSCOPE_FORM_VARIABLE)
        return !invocation->knows_build || is_in_build(invocation, row)
                   ? ggscope_invocation_variable(invocation, row->names)
                   : NULL;
    struct item name;
    char separator = name_elsewhere(row, &name);
    size_t at = ggscope_strings_find(&invocation->elsewhere, name.text, separator);
    return at < invocation->elsewhere.count ? invocation->elsewhere.items[at] + strlen(name.text) + 1 : NULL;
}

struct ggscope_setting_value ggscope_invocation_get(const struct ggscope_invocation *invocation,
                                                    enum ggscope_program_setting setting)
{
    struct ggscope_setting_value result = { 0 };
    struct item value = { "" };
    if (!invocation->program)
        return result;
    for (const row_t *row = invocation->program->options; row->setting && !result.is_given; row++) {
        const char *given = row->setting == setting ? read_outside_arguments(invocation, row) : NULL;
        result.is_given = given && *given;
        if (result.is_given)
            translate(row, given, true, &value);
        else if (row->setting == setting && !value.text[0] && is_in_build(invocation, row))
            ggscope_copy_string(value.text, sizeof value.text, row->standard);
    }
    /* The last option wins, also over a variable. */
    size_t count = 0;
    for (struct occurrence found = { .at = invocation->program_at, .size = 1 };
         (found = find_option(invocation, setting, found.at + found.size)).row;) {
        value = found.value;
        result.is_given = true;
        result.is_repeated = count++ > 0;
    }
    ggscope_copy_string(result.text, sizeof result.text, value.text);
    return result;
}

const row_t *ggscope_invocation_accepts(const struct ggscope_invocation *invocation,
                                        enum ggscope_program_setting setting, const char *value)
{
    struct item spelling;
    for (const row_t *row = invocation->program ? invocation->program->options : NULL; row && row->setting; row++) {
        bool by_absence = value && row->form == GGSCOPE_FORM_SWITCH && row->standard && !strcmp(row->standard, value);
        if (row->setting == setting && (!value || by_absence || translate(row, value, false, &spelling)) &&
            is_usable(invocation, row))
            return row;
    }
    return NULL;
}

/* Options stand side by side, as on a command line, and anything else after a comma. A repeat is left out. */
GGSCOPE_PRINTF(3) static void add_typed(struct ggscope_text *typed, bool is_option, const char *format, ...)
{
    struct ggscope_text piece = { 0 };
    va_list arguments;
    va_start(arguments, format);
    ggscope_text_vprintf(&piece, format, arguments);
    va_end(arguments);
    const char *before = typed ? ggscope_text_string(typed) : "";
    bool follows_prose = strstr(before, "remove ") || strstr(before, "unset ");
    if (typed && !ggscope_ends_with(before, ggscope_text_string(&piece)))
        ggscope_text_printf(typed, "%s%s",
                            !*before                      ? ""
                            : is_option && !follows_prose ? " "
                                                          : ", ",
                            ggscope_text_string(&piece));
    ggscope_text_free(&piece);
}

void ggscope_invocation_set_variable(struct ggscope_invocation *invocation, const char *name, const char *value,
                                     struct ggscope_text *typed)
{
    struct ggscope_strings *variables = &invocation->variables, *changed = &invocation->changed;
    for (size_t at; (at = ggscope_strings_find(&invocation->arguments, name, '=')) < invocation->program_at;) {
        ggscope_strings_remove(&invocation->arguments, at);
        invocation->program_at--;
    }
    ggscope_strings_remove(variables, ggscope_strings_find(variables, name, '='));
    ggscope_strings_remove(changed, ggscope_strings_find(changed, name, '\0'));
    ggscope_strings_insert(changed, changed->count, "%s", name);
    if (value) {
        ggscope_strings_insert(variables, variables->count, "%s=%s", name, value);
        add_typed(typed, true, "%s=%s", name, value);
    } else {
        add_typed(typed, false, "unset %s", name);
    }
    invocation->is_changed = true;
}

/* Gives the first option that it removed, and its spelling. */
static struct occurrence remove_setting(struct ggscope_invocation *invocation, enum ggscope_program_setting setting,
                                        struct item *spelling, struct ggscope_text *typed)
{
    for (const row_t *row = invocation->program->options; row->setting; row++)
        if (row->setting == setting && row->form == GGSCOPE_FORM_VARIABLE && read_outside_arguments(invocation, row))
            ggscope_invocation_set_variable(invocation, row->names, NULL, typed);
    struct occurrence first = find_option(invocation, setting, invocation->program_at + 1);
    if (first.row) {
        const char *word = invocation->arguments.items[first.at];
        snprintf(spelling->text, sizeof spelling->text, "%.*s", (int)strcspn(word, "="), word);
        add_typed(typed, false, "remove %s", spelling->text);
        invocation->is_changed = true;
    }
    for (struct occurrence found = first; found.row; found = find_option(invocation, setting, found.at))
        for (size_t i = 0; i < found.size; i++)
            ggscope_strings_remove(&invocation->arguments, found.at);
    return first;
}

static void write_option(struct ggscope_invocation *invocation, const row_t *row, const char *value,
                         struct ggscope_text *typed)
{
    struct item name, own_name;
    const char *names = row->names;
    next_item(&names, &name);
    struct occurrence first = remove_setting(invocation, row->setting, &own_name, NULL);
    size_t at = first.row                                  ? first.at
                : invocation->program->takes_options_first ? invocation->program_at + 1
                                                           : invocation->arguments.count;
    if (first.row && strcmp(first.row->names, row->names) == 0)
        name = own_name;
    ggscope_strings_insert(&invocation->arguments, at, "%s", name.text);
    if (value)
        ggscope_strings_insert(&invocation->arguments, at + 1, "%s", value);
    add_typed(typed, true, "%s%s%s", name.text, value ? " " : "", value ? value : "");
    invocation->is_changed = true;
}

static void write_elsewhere(struct ggscope_invocation *invocation, const row_t *row, const char *value,
                            struct ggscope_text *typed)
{
    struct ggscope_strings *lines = &invocation->elsewhere;
    struct item name;
    char separator = name_elsewhere(row, &name);
    ggscope_strings_remove(lines, ggscope_strings_find(lines, name.text, separator));
    ggscope_strings_insert(lines, lines->count, "%s%c%s", name.text, separator, value);
    add_typed(typed, false, "%s%c%s", name.text, separator, value);
}

bool ggscope_invocation_set(struct ggscope_invocation *invocation, enum ggscope_program_setting setting,
                            const char *value, struct ggscope_text *typed)
{
    const row_t *row = value ? ggscope_invocation_accepts(invocation, setting, value) : NULL;
    struct item spelling;
    if (value ? !row : !ggscope_invocation_get(invocation, setting).is_given)
        return false;
    if (!row || !translate(row, value, false, &spelling))
        remove_setting(invocation, setting, &spelling, typed);
    else if (row->form == GGSCOPE_FORM_VARIABLE)
        ggscope_invocation_set_variable(invocation, row->names, spelling.text, typed);
    else if (row->form == GGSCOPE_FORM_MODELFILE || row->form == GGSCOPE_FORM_KEYWORD)
        write_elsewhere(invocation, row, spelling.text, typed);
    else
        write_option(invocation, row, row->form == GGSCOPE_FORM_VALUE ? spelling.text : NULL, typed);
    return true;
}
