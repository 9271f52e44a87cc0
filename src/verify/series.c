#include "verify/series.h"

#include <string.h>

#include "base/clock.h"

#define BUDGET_NS 30000000000U

struct reduction {
    struct ggscope_verify_runner *runner;
    struct ggscope_series *series;
    bool must_die;
    uint64_t deadline_ns;
};

static bool may_go_on(const struct reduction *reduction)
{
    return ggscope_verify_runner_can_run(reduction->runner) && ggscope_now_ns() < reduction->deadline_ns;
}

/* Drops `count` cases from `first` on, if the last case still fails without them. */
static bool try_without(struct reduction *reduction, size_t first, size_t count)
{
    struct ggscope_series *series = reduction->series;
    struct ggscope_verify_outcome outcome = ggscope_outcome_empty();
    bool died = false;
    size_t i = 0;
    ggscope_verify_runner_renew(reduction->runner);
    for (; i < series->count && !died && may_go_on(reduction); i++)
        if (i < first || i >= first + count) {
            outcome = ggscope_verify_runner_run(reduction->runner, series->items[i]);
            died = reduction->runner->has_died;
        }
    if (i < series->count || !(reduction->must_die ? died : outcome.result == GGSCOPE_ROW_WRONG))
        return false;
    series->count -= count;
    memmove(series->items + first, series->items + first + count, (series->count - first) * sizeof *series->items);
    return true;
}

bool ggscope_series_reduce(struct ggscope_verify_runner *runner, struct ggscope_series *series, bool died)
{
    struct reduction reduction = { runner, series, died, ggscope_now_ns() + BUDGET_NS };
    size_t earlier_count = series->count - 1;

    /* The cause is usually a recent case, and the whole series may be hours long. */
    bool repeats = false;
    for (size_t kept = 1; !repeats && kept < 2 * earlier_count; kept *= 2)
        repeats = try_without(&reduction, 0, kept < earlier_count ? earlier_count - kept : 0);

    for (size_t part = series->count / 2; repeats && part > 0 && may_go_on(&reduction);
         part = part > 1 ? (part + 1) / 2 : 0)
        for (size_t end = series->count - 1; end > 0 && may_go_on(&reduction);) {
            size_t count = part < end ? part : end;
            end -= count;
            if (count + 1 < series->count)
                try_without(&reduction, end, count);
        }
    ggscope_verify_runner_renew(runner);
    return repeats;
}
