/* What sets two runs apart, and so may explain why one was faster. */
#ifndef GGSCOPE_ADVICE_DIFFERENCES_H
#define GGSCOPE_ADVICE_DIFFERENCES_H

#include "report/report.h"

struct ggscope_difference {
    const char *what;             /* "flags", "build", "device", "splits", "copies" and so on */
    struct ggscope_text sides[2]; /* what A and B have; one may be empty */
};

/* Start from { 0 }, and free it whatever the result. */
struct ggscope_differences {
    struct ggscope_difference *items;
    size_t count, capacity;
};

enum ggscope_status ggscope_differences_find(const struct ggscope_report reports[2], struct ggscope_differences *out,
                                             struct ggscope_error *err);
void ggscope_differences_free(struct ggscope_differences *differences);

#endif
