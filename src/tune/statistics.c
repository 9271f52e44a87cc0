/* A switch is remembered for good, so it needs strong evidence. Keeping the default needs less. */
#include "tune/statistics.h"

#include <math.h>
#include <stdlib.h>

#define SWITCH_CHANCE 0.001
#define STAY_CHANCE 0.01
/* A sample this long averages over many of the scheduler's time slices, so a few of them suffice. */
#define LONG_SAMPLE_US 50000.0
#define HOPELESS_SAMPLE_US 5000.0

static int compare_reals(const void *a, const void *b)
{
    double x = *(const double *)a;
    double y = *(const double *)b;

    return (x > y) - (x < y);
}

static double sort_for_median(struct ggscope_times *series)
{
    qsort(series->us, series->count, sizeof series->us[0], compare_reals);
    return (series->us[(series->count - 1) / 2] + series->us[series->count / 2]) / 2;
}

struct ggscope_times_summary ggscope_times_summarize(const struct ggscope_times *series)
{
    struct ggscope_times sorted = *series;
    struct ggscope_times_summary summary = { 0 };

    if (series->count == 0)
        return summary;
    summary.median_us = sort_for_median(&sorted);
    summary.least_us = sorted.us[0];
    summary.most_us = sorted.us[sorted.count - 1];
    for (size_t i = 0; i < sorted.count; i++)
        sorted.us[i] = fabs(sorted.us[i] - summary.median_us);
    summary.spread_us = 1.4826 * sort_for_median(&sorted);
    return summary;
}

/* The sign test: the chance that a fair coin wins at least this many of the pairs. */
static double chance_of_wins(size_t wins, size_t pairs)
{
    double ways = 1;
    double total = 0;

    for (size_t losses = 0; losses + wins <= pairs; losses++) {
        total += ways;
        ways = ways * (double)(pairs - losses) / (double)(losses + 1);
    }
    return ldexp(total, -(int)pairs);
}

static size_t count_wins(const struct ggscope_times *off, const struct ggscope_times *on, double bar)
{
    size_t wins = 0;

    for (size_t i = 0; i < on->count; i++)
        wins += on->us[i] < off->us[i] * bar;
    return wins;
}

enum ggscope_comparison ggscope_times_compare(const struct ggscope_times *off, const struct ggscope_times *on,
                                              double min_gain, bool is_last)
{
    const struct ggscope_times_summary a = ggscope_times_summarize(off);
    const struct ggscope_times_summary b = ggscope_times_summarize(on);
    const size_t pairs = on->count;
    const double bar = 1 - min_gain;
    const double far_bar = bar - GGSCOPE_CLOSE_CALL;
    const size_t wins = count_wins(off, on, bar);
    const bool is_long = pairs >= 3 && a.least_us >= LONG_SAMPLE_US;

    /* Other work only ever adds time, so a real gain shows in the best samples too. */
    if (b.median_us < a.median_us * bar && b.least_us < a.least_us * (1 - min_gain / 2)) {
        /* By chance, 6 samples all lie below 6 others once in 924 tries, even with no gap between them. */
        double gap = a.least_us * bar - b.most_us;
        if ((pairs >= 6 && gap > 0) || (is_long && gap > (a.most_us - a.least_us) + (b.most_us - b.least_us)))
            return GGSCOPE_FASTER;
        if (chance_of_wins(is_last ? count_wins(off, on, 1) : wins, pairs) <= SWITCH_CHANCE)
            return GGSCOPE_FASTER;
    }

    bool is_hopeless = pairs >= 2 && b.least_us >= HOPELESS_SAMPLE_US && b.least_us > 3 * a.most_us;
    bool never_won = (pairs >= 4 || is_long) && b.least_us >= a.most_us * bar;
    bool lost_mostly = chance_of_wins(pairs - wins, pairs) <= STAY_CHANCE && b.least_us >= a.least_us * far_bar;
    return is_last || is_hopeless || never_won || lost_mostly ? GGSCOPE_NOT_FASTER : GGSCOPE_UNCLEAR;
}

bool ggscope_times_hide_gain(const struct ggscope_times *off, const struct ggscope_times *on, double min_gain)
{
    size_t wins = count_wins(off, on, 1 - min_gain - GGSCOPE_CLOSE_CALL);

    return ggscope_times_compare(off, on, min_gain, false) == GGSCOPE_UNCLEAR &&
           chance_of_wins(on->count - wins, on->count) > STAY_CHANCE;
}

struct ggscope_ratio_bounds ggscope_times_ratio_bounds(const struct ggscope_times *over,
                                                       const struct ggscope_times *under, double chance)
{
    struct ggscope_ratio_bounds bounds = { 0, INFINITY };
    double ratios[GGSCOPE_MAX_SAMPLES];
    const size_t pairs = over->count;

    for (size_t i = 0; i < pairs; i++)
        ratios[i] = over->us[i] / under->us[i];
    qsort(ratios, pairs, sizeof ratios[0], compare_reals);
    for (size_t outside = 0; outside < pairs && chance_of_wins(pairs - outside, pairs) <= chance; outside++)
        bounds = (struct ggscope_ratio_bounds){ ratios[outside], ratios[pairs - 1 - outside] };
    return bounds;
}
