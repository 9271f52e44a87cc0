#include "output/escape.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"

#define REPLACEMENT 0xfffd
#define REPLACEMENT_UTF8 "\xef\xbf\xbd"

/* Decodes one character and returns its size. A byte that starts none gives REPLACEMENT and 1. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    unsigned char first = (unsigned char)text[0];
    size_t size = first < 0x80 ? 1 : first >= 0xf8 ? 0 : first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc0 ? 2 : 0;
    uint32_t value = size == 1 ? first : first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            size = 0;
        value = value << 6 | (text[i] & 0x3f);
    }
    bool valid = size > 0 && value >= smallest[size] && value <= 0x10ffff && (value < 0xd800 || value > 0xdfff);
    *code = valid ? value : REPLACEMENT;
    return valid ? size : 1;
}

/* Appends what stands for the character at `at` and returns true, or returns false to keep it. */
typedef bool (*substitute)(struct ggscope_text *out, uint32_t code, const char *at, const char *start);

static bool is_plain(unsigned char c, const uint64_t special[2])
{
    return c >= 0x20 && c < 0x7f && !(special[c >> 6] >> (c & 63) & 1);
}

/* Printable ASCII that is not in `characters` is copied in runs; everything else is offered to `replace`. */
static void escape(struct ggscope_text *out, const char *text, const char *characters, substitute replace)
{
    uint64_t special[2] = { 0, 0 };
    for (; *characters; characters++)
        special[*characters >> 6] |= UINT64_C(1) << (*characters & 63);
    for (const char *at = text;;) {
        const char *run = at;
        while (is_plain((unsigned char)*at, special))
            at++;
        ggscope_text_add_bytes(out, run, (size_t)(at - run));
        if (!*at)
            return;
        uint32_t code = 0;
        size_t size = decode(at, &code);
        if (code == REPLACEMENT)
            ggscope_text_add(out, REPLACEMENT_UTF8);
        else if (!replace || !replace(out, code, at, text))
            ggscope_text_add_bytes(out, at, size);
        at += size;
    }
}

/* Controls, and the marks that reorder the text around them. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static bool for_console(struct ggscope_text *out, uint32_t code, const char *at, const char *start)
{
    (void)at;
    (void)start;
    if (!is_control(code))
        return false;
    if (code == '\n' || code == '\t')
        ggscope_text_add_char(out, ' ');
    else
        ggscope_text_printf(out, code < 0x100 ? "\\x%02x" : "\\u%04x", code);
    return true;
}

void ggscope_escape_console(struct ggscope_text *out, const char *text)
{
    escape(out, text, "", for_console);
}

static bool is_markup(uint32_t code, const char *at, const char *start)
{
    switch (code) {
    case '_': /* inside a word it is not emphasis */
        return at == start || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);
    case ']': /* brackets alone are not a link */
        return at[1] && strchr("([:", at[1]);
    case '#':
    case '-':
    case '+':
    case '=':
        return at == start + strspn(start, " ") && !isdigit((unsigned char)at[1]);
    default:
        return code < 0x80;
    }
}

static bool for_markdown(struct ggscope_text *out, uint32_t code, const char *at, const char *start)
{
    if (is_control(code))
        return for_console(out, code, at, start);
    /* Entities hold in every dialect, whereas some take no backslash before these. */
    const char *entity = code == '<' ? "&lt;" : code == '>' ? "&gt;" : code == '&' ? "&amp;" : NULL;
    if (entity)
        ggscope_text_add(out, entity);
    else if (is_markup(code, at, start))
        ggscope_text_add_char(out, '\\');
    return entity != NULL;
}

void ggscope_escape_markdown(struct ggscope_text *out, const char *text)
{
    escape(out, text, "\\`*_]<>|&~$#-+=", for_markdown);
}

/* Keeps tabs and line breaks. A carriage return alone would let the rest of the line hide its start. */
static bool for_lines(struct ggscope_text *out, uint32_t code, const char *at, const char *start)
{
    bool is_layout = code == '\t' || code == '\n' || (code == '\r' && at[1] == '\n');
    return !is_layout && for_console(out, code, at, start);
}

void ggscope_escape_lines(struct ggscope_text *out, const char *text)
{
    escape(out, text, "", for_lines);
}

static bool double_quote_mark(struct ggscope_text *out, uint32_t code, const char *at, const char *start)
{
    if (code == '"' || code == '\'')
        ggscope_text_add_char(out, *at);
    return for_lines(out, code, at, start);
}

void ggscope_escape_csv(struct ggscope_text *out, const char *text)
{
    /* Apostrophes that the text already has get one more, so that a reader can always take one away. */
    const char *first = text + strspn(text, GGSCOPE_CSV_BEFORE_FORMULA);
    bool is_formula = *first && strchr(GGSCOPE_CSV_FORMULA_STARTS, *first) && (*first != '\r' || first[1] == '\n');
    ggscope_text_add(out, is_formula ? "\"'" : "\"");
    escape(out, text, "\"", double_quote_mark);
    ggscope_text_add_char(out, '"');
}

void ggscope_escape_sql(struct ggscope_text *out, const char *text)
{
    ggscope_text_add_char(out, '\'');
    escape(out, text, "'", double_quote_mark);
    ggscope_text_add_char(out, '\'');
}

static bool for_json(struct ggscope_text *out, uint32_t code, const char *at, const char *start)
{
    (void)start;
    if (code == '"' || code == '\\')
        ggscope_text_printf(out, "\\%c", *at);
    else if (code == '<' || is_control(code))
        ggscope_text_printf(out, "\\u%04x", code);
    else
        return false;
    return true;
}

void ggscope_escape_json(struct ggscope_text *out, const char *text)
{
    ggscope_text_add_char(out, '"');
    escape(out, text, "\"\\<", for_json);
    ggscope_text_add_char(out, '"');
}

void ggscope_escape_dumped_json(struct ggscope_text *out, const char *json)
{
    escape(out, json, "<", for_json);
}

json_t *ggscope_json_text(const char *text)
{
    if (!text)
        return json_null();
    struct ggscope_text valid = { 0 };
    escape(&valid, text, "", NULL);
    json_t *value = valid.failed ? NULL : json_string_nocheck(ggscope_text_string(&valid));
    ggscope_text_free(&valid);
    return value;
}

json_t *ggscope_json_append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

/* wcwidth would need a UTF-8 locale to be installed. These ranges cover combining marks, East Asian text and emoji. */
static size_t character_width(uint32_t code)
{
    static const struct {
        uint32_t first, last, width;
    } ranges[] = {
        { 0x0300, 0x036f, 0 }, { 0x1100, 0x115f, 2 }, { 0x200b, 0x200f, 0 },   { 0x26aa, 0x26ab, 2 },
        { 0x26d4, 0x26d4, 2 }, { 0x2705, 0x2705, 2 }, { 0x274c, 0x274c, 2 },   { 0x2753, 0x2757, 2 },
        { 0x2b1b, 0x2b1c, 2 }, { 0x2e80, 0xa4cf, 2 }, { 0xac00, 0xd7a3, 2 },   { 0xf900, 0xfaff, 2 },
        { 0xfe00, 0xfe0f, 0 }, { 0xff00, 0xff60, 2 }, { 0x1f300, 0x1faff, 2 }, { 0x20000, 0x3fffd, 2 },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(ranges) && code >= ranges[i].first; i++)
        if (code <= ranges[i].last)
            return ranges[i].width;
    return 1;
}

size_t ggscope_display_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        uint32_t code = 0;
        text += decode(text, &code);
        width += character_width(code);
    }
    return width;
}
