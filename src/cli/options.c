#include "cli/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"

const struct ggscope_option ggscope_common_options[] = {
    { .name = "--ggml", .value = "PATH", .help = "the ggml to use: a prefix, build folder, venv, library or program" },
    { .name = "--output", .value = "FORMAT", .help = "how to print the results", .choices = GGSCOPE_FORMAT_NAMES },
    { .name = "--help", .help = "show the help" },
    { .name = "--version", .help = "show ggscope's version" },
    { 0 },
};

const struct ggscope_command *const ggscope_commands[] = {
#define COMMAND(name) &ggscope_command_##name,
#include "cli/commands.def"
#undef COMMAND
    NULL,
};

const struct ggscope_command *ggscope_command_find(const char *name, struct ggscope_error *err)
{
    struct ggscope_suggestion suggestion = { .typed = name };
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        ggscope_suggestion_offer(&suggestion, (*command)->name);
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "unknown command '%s'%s", name,
                      suggestion.phrase[0] ? suggestion.phrase : "; ggscope --help lists them");
    return NULL;
}

const struct ggscope_option *ggscope_option_at(const struct ggscope_command *command, size_t index)
{
    const struct ggscope_option *const lists[] = { command->options, ggscope_common_options };
    for (size_t i = 0; i < 2; i++)
        for (const struct ggscope_option *option = lists[i]; option && option->name; option++)
            if (index-- == 0)
                return option;
    return NULL;
}

static const struct ggscope_option *find_option(const struct ggscope_command *command, const char *name,
                                                struct ggscope_error *err)
{
    struct ggscope_suggestion suggestion = { .typed = name };
    const struct ggscope_option *option = NULL;
    for (size_t i = 0; (option = ggscope_option_at(command, i)); i++) {
        if (strcmp(option->name, name) == 0)
            return option;
        if (strlen(name) > 2)
            ggscope_suggestion_offer(&suggestion, option->name);
    }
    if (command == &ggscope_command_overview)
        ggscope_error_set(err, GGSCOPE_ERR_INPUT, "unknown option %s%s", name,
                          suggestion.phrase[0] ? suggestion.phrase : "; a command's options go after its name");
    else if (suggestion.phrase[0])
        ggscope_error_set(err, GGSCOPE_ERR_INPUT, "%s has no option %s%s", command->name, name, suggestion.phrase);
    else
        ggscope_error_set(err, GGSCOPE_ERR_INPUT, "%s has no option %s; see ggscope %s --help", command->name, name,
                          command->name);
    return NULL;
}

/* The position of `value` among "a|b|c", or -1. */
static int find_choice(const char *choices, const char *value, struct ggscope_suggestion *suggestion)
{
    for (int index = 0; choices && *choices; index++) {
        char choice[64];
        size_t length = strcspn(choices, "|");
        snprintf(choice, sizeof choice, "%.*s", (int)length, choices);
        if (strcmp(choice, value) == 0)
            return index;
        ggscope_suggestion_offer(suggestion, choice);
        choices += length + (choices[length] != '\0');
    }
    return -1;
}

/* Checks values once the command, which may add formats, is known. */
static enum ggscope_status check_choices(const struct ggscope_call *call, enum ggscope_format *format,
                                         struct ggscope_error *err)
{
    for (size_t i = 0; i < call->given_count; i++) {
        const struct ggscope_given_option *given = &call->given[i];
        if (!given->option->choices)
            continue;
        bool is_output = strcmp(given->option->name, "--output") == 0;
        const char *more = is_output ? call->command->own_formats : NULL;
        struct ggscope_suggestion suggestion = { .typed = given->value };
        int index = find_choice(given->option->choices, given->value, &suggestion);
        if (index < 0 && find_choice(more, given->value, &suggestion) < 0)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s takes %s%s%s, not '%s'%s", given->option->name,
                                given->option->choices, more ? "|" : "", more ? more : "", given->value,
                                suggestion.phrase);
        if (is_output && index >= 0)
            *format = (enum ggscope_format)index;
    }
    return GGSCOPE_OK;
}

/* Whether `word` is "--" or one of the command's options, and so cannot be the value that the option before it lacks.
 */
static bool is_option_word(const struct ggscope_command *command, const char *word)
{
    size_t length = strcspn(word, "=");
    const struct ggscope_option *option = NULL;
    for (size_t i = 0; (option = ggscope_option_at(command, i)); i++)
        if (strlen(option->name) == length && strncmp(option->name, word, length) == 0)
            return true;
    return strcmp(word, "--") == 0;
}

/* Takes "--name", "--name VALUE", "--name=VALUE", "-n VALUE" or "-nVALUE" from words[*at]. */
static enum ggscope_status take_option(char **words, size_t word_count, size_t *at, struct ggscope_call *call,
                                       struct ggscope_error *err)
{
    const char *word = strcmp(words[*at], "-h") == 0 ? "--help" : words[*at];
    size_t length = word[1] == '-' ? strcspn(word, "=") : 2;
    const char *value = word[length] ? word + length + (word[1] == '-') : NULL;
    char name[80];
    snprintf(name, sizeof name, "%.*s", (int)length, word);

    const struct ggscope_option *option = find_option(call->command, name, err);
    if (!option)
        return GGSCOPE_ERR_INPUT;
    if (!option->value && value)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s takes no value", name);
    if (option->value && !value) {
        if (*at + 1 == word_count || is_option_word(call->command, words[*at + 1]))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s needs a value: %s %s", name, name,
                                option->choices ? option->choices : option->value);
        value = words[++*at];
    }
    if (option->value && !option->repeats && ggscope_call_has(call, name))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is given twice", name);
    call->given[call->given_count++] = (struct ggscope_given_option){ option, value };
    return GGSCOPE_OK;
}

static enum ggscope_status take_operand(char *word, struct ggscope_call *call, struct ggscope_error *err)
{
    if (call->command != &ggscope_command_overview) {
        if (!call->command->operands)
            return ggscope_fail(
                err, GGSCOPE_ERR_INPUT, "%s takes only options, not '%s'%s; see ggscope %s --help", call->command->name,
                word, call->command->may_run_program ? " (a program goes after --)" : "", call->command->name);
        call->operands[call->operand_count++] = word;
        return GGSCOPE_OK;
    }
    if (strcmp(word, "help") == 0) {
        call->given[call->given_count++].option = find_option(call->command, "--help", err);
        return GGSCOPE_OK;
    }
    const struct ggscope_command *command = ggscope_command_find(word, err);
    if (!command)
        return GGSCOPE_ERR_INPUT;
    call->command = command;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_call_parse(char **words, size_t word_count, struct ggscope_call *call,
                                       enum ggscope_format *format, struct ggscope_error *err)
{
    *format = GGSCOPE_FORMAT_CONSOLE;
    *call = (struct ggscope_call){
        .command = &ggscope_command_overview,
        .operands = calloc(word_count + 1, sizeof *call->operands),
        .given = calloc(word_count + 1, sizeof *call->given),
    };
    if (!call->operands || !call->given)
        return ggscope_fail_memory(err);

    bool options_ended = false;
    for (size_t at = 0; at < word_count; at++) {
        enum ggscope_status status = GGSCOPE_OK;
        if (!options_ended && strcmp(words[at], "--") == 0 && call->command->may_run_program) {
            call->program = at + 1 < word_count ? words + at + 1 : NULL;
            if (!call->program && call->operand_count == 0)
                return ggscope_fail(err, GGSCOPE_ERR_INPUT, "name a program after --, as in: ggscope %s -- %s",
                                    call->command->name, "llama-bench -m MODEL");
            break;
        }
        if (!options_ended && strcmp(words[at], "--") == 0)
            options_ended = true;
        else if (!options_ended && words[at][0] == '-' && words[at][1])
            status = take_option(words, word_count, &at, call, err);
        else
            status = take_operand(words[at], call, err);
        if (status != GGSCOPE_OK)
            return status;
        options_ended |= call->command->runs_program && call->operand_count > 0;
    }
    call->ggml_path = ggscope_call_value(call, "--ggml");
    call->output = ggscope_call_value(call, "--output");
    return check_choices(call, format, err);
}

void ggscope_call_free(struct ggscope_call *call)
{
    free(call->operands);
    free(call->given);
}
