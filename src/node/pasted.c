/* The one reader of cases as people have them: typed, pasted from a bug report, or in a saved log of test-backend-ops.
 * It finds each OP(key=value,...) among colour codes, verdicts, error figures, timings and a CI's prefixes, and also in
 * a row of CSV or SQL. The op's name is put in upper case, and the parameters are kept as they are. */
#include "node/case.h"

#include <ctype.h>

#include "base/array.h"
#include "node/group.h"
#include "node/pairs.h"

/* Longer than any op's name in ggml. */
#define MAX_OP_LENGTH 63

/* What quoting, lists and tables put around a case. */
#define DECORATIONS " \t\r\n`'\"*>|,;.-"

static bool is_word_char(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static size_t word_size(const char *at)
{
    size_t size = 0;
    while (is_word_char(at[size]))
        size++;
    return size;
}

static bool is_upper_case(const char *word, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (islower((unsigned char)word[i]))
            return false;
    return isupper((unsigned char)word[0]);
}

/* The size of the colour code here, or 0. Copying shows its escape character in several ways, or drops it. */
static size_t colour_size(const char *at)
{
    static const char *const escapes[] = { "\x1b", "^[",      "\\033",        "\\e",          "\\x1b",        "\\x1B",
                                           "ESC",  "\\u001b", "\xe2\x90\x9b", "\xe2\x86\x90", "\xef\xbf\xbd", "" };
    for (size_t i = 0; i < GGSCOPE_COUNT(escapes); i++) {
        if (*escapes[i] ? *at != *escapes[i] || !ggscope_starts_with(at, escapes[i]) : *at != '[')
            continue;
        const char *code = at + strlen(escapes[i]);
        size_t digits = *code == '[' ? strspn(code + 1, "0123456789;") : 0;
        if (*code == '[' && (code[1 + digits] == 'm' ? digits > 0 || i == 0 : code[1 + digits] == 'K' && i == 0))
            return (size_t)(code - at) + digits + 2;
    }
    return 0;
}

/* Without colours, and with plain spaces and quotes for those of web pages and word processors. */
static void clean(const char *text, struct ggscope_text *out)
{
    static const char *const replacements[][2] = {
        { "\xc2\xa0", " " },     { "\xe2\x80\xaf", " " }, { "\xef\xbb\xbf", "" },   { "\xe2\x80\x8b", "" },
        { "\xe2\x80\x98", "'" }, { "\xe2\x80\x99", "'" }, { "\xe2\x80\x9c", "\"" }, { "\xe2\x80\x9d", "\"" },
        { "\xe2\x88\x92", "-" }, { "\\_", "_" },          { "\\[", "[" },           { "\\]", "]" },
    };
    while (*text) {
        size_t skipped = isalnum((unsigned char)*text) && *text != 'E' ? 0 : colour_size(text);
        for (size_t i = 0; !skipped && (*text == '\\' || *text & 0x80) && i < GGSCOPE_COUNT(replacements); i++) {
            if (ggscope_starts_with(text, replacements[i][0])) {
                ggscope_text_add(out, replacements[i][1]);
                skipped = strlen(replacements[i][0]);
            }
        }
        if (!skipped)
            ggscope_text_add_char(out, *text);
        text += skipped ? skipped : 1;
    }
}

/* "key=" starts parameters, and "a == b" does not. */
static bool starts_parameters(const char *at)
{
    at += strspn(at, " ");
    size_t size = word_size(at);
    const char *after = at + size + strspn(at + size, " ");
    return size > 0 && after[0] == '=' && after[1] != '=';
}

static const char *find_closing(const char *open)
{
    size_t depth = 0;
    for (const char *at = open; (at = strpbrk(at, "()")); at++) {
        depth += *at == '(' ? 1 : (size_t)-1;
        if (depth == 0)
            return at;
    }
    return NULL;
}

/* Where a case lies in the text. */
struct place {
    struct ggscope_span op;
    const char *open, *close; /* around its parameters; `close` is NULL if they are cut off */
};

/* "OP","key=..." as in the CSV and SQL of test-backend-ops. */
static bool is_quoted_case(const char *text, struct place *place)
{
    const char *after = place->op.start + place->op.size;
    char quote = *after;
    if ((quote != '"' && quote != '\'') || place->op.start == text || place->op.start[-1] != quote || after[1] != ',')
        return false;
    place->open = after + 2 + strspn(after + 2, " ");
    if (*place->open != quote || !starts_parameters(place->open + 1))
        return false;
    place->close = strchr(place->open + 1, quote);
    return true;
}

/* The first word may be written freely. Further in, only what test-backend-ops prints counts. */
static bool find_case(const char *text, bool is_typed, struct place *out)
{
    const char *first = text + strspn(text, DECORATIONS);
    for (const char *at = first; *at; at += out->op.size ? out->op.size : 1) {
        out->op = (struct ggscope_span){ at, word_size(at) };
        if (out->op.size == 0 || out->op.size > MAX_OP_LENGTH)
            continue;
        bool is_upper = is_upper_case(at, out->op.size);
        if (is_upper && is_quoted_case(text, out))
            return true;
        out->open = at + out->op.size;
        if (at == first)
            out->open += strspn(out->open, " \t\r\n");
        if (*out->open != '(' || (at != first && !is_upper))
            continue;
        if (starts_parameters(out->open + 1) || ggscope_span_like(out->op, GGSCOPE_GROUP_OP) ||
            (at == first && (is_typed || (is_upper && out->open[1] == ')')))) {
            out->close = find_closing(out->open);
            return true;
        }
    }
    return false;
}

static bool add_case(struct ggscope_case_list *list, struct ggscope_span op, struct ggscope_span params)
{
    char name[MAX_OP_LENGTH + 1] = "";
    for (size_t i = 0; i < op.size; i++)
        name[i] = (char)toupper((unsigned char)op.start[i]);
    /* A terminal or a mail may have broken the line anywhere. */
    struct ggscope_text joined = { 0 };
    for (size_t i = 0; i < params.size; i++)
        if (params.start[i] != '\n' && params.start[i] != '\r')
            ggscope_text_add_char(&joined, params.start[i]);
    bool is_added = !joined.failed && ggscope_case_list_add(list, name, ggscope_text_string(&joined), 1);
    ggscope_text_free(&joined);
    return is_added;
}

/* A case may be followed by the tester's colon, by another case, or by the end of its line. */
static bool ends_well(const struct place *place)
{
    const char *rest = place->close + 1;
    size_t decorated = strspn(rest, DECORATIONS);
    struct place next;
    return *place->close != ')' || rest[decorated] == '\0' || rest[decorated] == ':' || rest[decorated] == '#' ||
           memchr(rest, '\n', decorated) || memchr(rest, '|', decorated) || isupper((unsigned char)rest[decorated]) ||
           ggscope_starts_with(rest + decorated, "not supported") || find_case(rest, false, &next);
}

static enum ggscope_status add_all(struct ggscope_case_list *list, const char *text, bool is_typed,
                                   struct ggscope_error *err)
{
    struct place place;
    for (const char *at = text; find_case(at, is_typed && at == text, &place); at = place.close + 1) {
        if (!place.close || (is_typed && !ends_well(&place)))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the case \"%.200s\" does not end with \")\"", place.op.start);
        if (!add_case(list, place.op, ggscope_span_trim(place.open + 1, place.close)))
            return ggscope_fail_memory(err);
    }
    return GGSCOPE_OK;
}

/* The text's only word, or an empty span. */
static struct ggscope_span sole_word(const char *text)
{
    text += strspn(text, DECORATIONS);
    size_t size = word_size(text);
    bool is_sole = size <= MAX_OP_LENGTH && text[size + strspn(text + size, DECORATIONS)] == '\0';
    return (struct ggscope_span){ text, is_sole ? size : 0 };
}

/* The tester's last line, and a log's other lines of one word, are no names of ops. */
static bool is_listed_op(struct ggscope_span word)
{
    return is_upper_case(word.start, word.size) && word.size > 2 && !ggscope_span_is(word, "FAIL");
}

static enum ggscope_status add_cleaned(struct ggscope_case_list *list, const char *raw, bool is_typed,
                                       struct ggscope_error *err)
{
    struct ggscope_text cleaned = { 0 };
    size_t earlier_count = list->count;
    clean(raw, &cleaned);
    const char *text = ggscope_text_string(&cleaned);
    struct ggscope_span word = sole_word(text);
    enum ggscope_status status = GGSCOPE_OK;
    if (cleaned.failed)
        status = ggscope_fail_memory(err);
    else if (word.size > 0 && (is_typed || is_listed_op(word)))
        status = add_case(list, word, ggscope_span_of("")) ? GGSCOPE_OK : ggscope_fail_memory(err);
    else if (is_typed || text[strspn(text, " \t")] != '#')
        status = add_all(list, text, is_typed, err);
    if (status == GGSCOPE_OK && is_typed && list->count == earlier_count)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "\"%.200s\" is not a case: write OP or OP(key=value,...)", text);
    ggscope_text_free(&cleaned);
    return status;
}

enum ggscope_status ggscope_case_list_add_text(struct ggscope_case_list *list, const char *text,
                                               struct ggscope_error *err)
{
    size_t earlier_count = list->count;
    enum ggscope_status status = add_cleaned(list, text, true, err);
    if (status != GGSCOPE_OK)
        list->count = earlier_count;
    return status;
}

enum ggscope_status ggscope_case_list_add_line(struct ggscope_case_list *list, const char *line, size_t size,
                                               struct ggscope_error *err)
{
    struct ggscope_text copy = { 0 };
    ggscope_text_add_bytes(&copy, line, size);
    enum ggscope_status status =
        copy.failed ? ggscope_fail_memory(err) : add_cleaned(list, ggscope_text_string(&copy), false, err);
    ggscope_text_free(&copy);
    return status;
}
