/* "Did you mean...": the known name nearest to a mistyped one. */
#ifndef GGSCOPE_BASE_SUGGEST_H
#define GGSCOPE_BASE_SUGGEST_H

#include <stddef.h>

/* Start from { .typed = name }, offer every known name, then append the phrase to the error message. */
struct ggscope_suggestion {
    const char *typed;
    size_t distance;
    char phrase[128]; /* "; did you mean NAME?", or "" while nothing offered was near */
};

void ggscope_suggestion_offer(struct ggscope_suggestion *suggestion, const char *known);

#endif
