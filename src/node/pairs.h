/* The reader of key=value,... text, in which cases, nodes and tuning shapes are written. It copies nothing. */
#ifndef GGSCOPE_NODE_PAIRS_H
#define GGSCOPE_NODE_PAIRS_H

#include <string.h>

#include "base/text.h"

/* Part of a string. It does not end with a NUL. */
struct ggscope_span {
    const char *start;
    size_t size;
};

struct ggscope_pair {
    struct ggscope_span whole;      /* as it was written */
    struct ggscope_span key, value; /* without spaces at their ends; with no "=", the value starts at NULL */
};

/* Reads up to the next comma outside brackets, and moves past it. `*text` becomes NULL with the last pair. */
struct ggscope_pair ggscope_pair_read(const char **text);

/* NULL counts as "". */
static inline struct ggscope_span ggscope_span_of(const char *string)
{
    return (struct ggscope_span){ string, string ? strlen(string) : 0 };
}

static inline bool ggscope_span_same(struct ggscope_span a, struct ggscope_span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.start, b.start, a.size) == 0);
}

bool ggscope_span_is(struct ggscope_span span, const char *string);
/* The same, in any letter case. */
bool ggscope_span_like(struct ggscope_span span, const char *string);
/* What lies between the two, without spaces at its ends. */
struct ggscope_span ggscope_span_trim(const char *start, const char *end);
/* Removes the text before the separator, and returns it trimmed. After the last part, `rest` starts at NULL. */
struct ggscope_span ggscope_span_take(struct ggscope_span *rest, char separator);

bool ggscope_span_integer(struct ggscope_span span, int64_t least, int64_t most, int64_t *out);
/* A number that fits a float, "inf" or "-inf". */
bool ggscope_span_float(struct ggscope_span span, float *out);
/* How many integers a list such as "[1,2,3]" has, or 0 if it is no such list. */
int ggscope_span_list(struct ggscope_span span, int capacity, int64_t least, int64_t most, int64_t *out);

#endif
