#include "node/pairs.h"

#include <strings.h>

struct ggscope_pair ggscope_pair_read(const char **text)
{
    /* By a table, since `table` reads every character of its files here. */
    enum {
        PLAIN,
        END,
        COMMA,
        EQUALS,
        OPEN,
        CLOSE
    };
    static const unsigned char kinds[256] = {
        ['\0'] = END, [','] = COMMA, ['='] = EQUALS, ['['] = OPEN,  ['('] = OPEN,
        ['{'] = OPEN, [']'] = CLOSE, [')'] = CLOSE,  ['}'] = CLOSE,
    };
    const char *start = *text, *at = start, *equals = NULL;
    for (size_t depth = 0;; at++) {
        unsigned char kind;
        while ((kind = kinds[(unsigned char)*at]) == PLAIN)
            at++;
        if (kind == END || (kind == COMMA && depth == 0))
            break;
        if (kind == EQUALS)
            equals = equals ? equals : at;
        else if (kind == OPEN)
            depth++;
        else if (kind == CLOSE && depth > 0)
            depth--;
    }
    *text = *at ? at + 1 : NULL;
    return (struct ggscope_pair){ { start, (size_t)(at - start) },
                                  ggscope_span_trim(start, equals ? equals : at),
                                  equals ? ggscope_span_trim(equals + 1, at) : (struct ggscope_span){ 0 } };
}

bool ggscope_span_is(struct ggscope_span span, const char *string)
{
    size_t size = 0;
    while (size < span.size && span.start[size] == string[size])
        size++;
    return size == span.size && string[size] == '\0';
}

bool ggscope_span_like(struct ggscope_span span, const char *string)
{
    return strlen(string) == span.size && (span.size == 0 || strncasecmp(span.start, string, span.size) == 0);
}

static bool is_space(char c)
{
    return c <= ' ' && (c == ' ' || (c >= '\t' && c <= '\r'));
}

struct ggscope_span ggscope_span_trim(const char *start, const char *end)
{
    while (start < end && is_space(*start))
        start++;
    while (start < end && is_space(end[-1]))
        end--;
    return (struct ggscope_span){ start, (size_t)(end - start) };
}

struct ggscope_span ggscope_span_take(struct ggscope_span *rest, char separator)
{
    const char *start = rest->start, *end = start + rest->size;
    const char *stop = memchr(start, separator, rest->size);
    *rest = stop ? (struct ggscope_span){ stop + 1, (size_t)(end - stop - 1) } : (struct ggscope_span){ 0 };
    return ggscope_span_trim(start, stop ? stop : end);
}

bool ggscope_span_integer(struct ggscope_span span, int64_t least, int64_t most, int64_t *out)
{
    return ggscope_parse_integer(span.start, span.size, out) && *out >= least && *out <= most;
}

bool ggscope_span_float(struct ggscope_span span, float *out)
{
    double real = 0;
    if (ggscope_span_is(span, "inf") || ggscope_span_is(span, "-inf"))
        real = span.start[0] == '-' ? -__builtin_inf() : __builtin_inf();
    else if (!ggscope_parse_real(span.start, span.size, &real) || !__builtin_isfinite((float)real))
        return false;
    *out = (float)real;
    return true;
}

int ggscope_span_list(struct ggscope_span span, int capacity, int64_t least, int64_t most, int64_t *out)
{
    if (span.size < 3 || span.start[0] != '[' || span.start[span.size - 1] != ']')
        return 0;
    int count = 0;
    for (struct ggscope_span rest = { span.start + 1, span.size - 2 }; rest.start; count++)
        if (count == capacity || !ggscope_span_integer(ggscope_span_take(&rest, ','), least, most, &out[count]))
            return 0;
    return count;
}
