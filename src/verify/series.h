/* A failure that does not repeat alone was caused by earlier cases in the same process. */
#ifndef GGSCOPE_VERIFY_SERIES_H
#define GGSCOPE_VERIFY_SERIES_H

#include "verify/runner.h"

/* Cases in the order in which one process ran them. They are borrowed. */
struct ggscope_series {
    const struct ggscope_case **items;
    size_t count;
    size_t capacity;
};

/* The last case of `series` killed its process, or else was wrong. Replays the series in fresh processes and drops the
 * cases that this does not need, for at most about half a minute. If no replay ends so, it returns false and the
 * series stays whole. */
bool ggscope_series_reduce(struct ggscope_verify_runner *runner, struct ggscope_series *series, bool died);

#endif
