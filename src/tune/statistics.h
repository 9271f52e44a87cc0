/* Whether two series of times differ by more than noise. Nothing here assumes a distribution. */
#ifndef GGSCOPE_TUNE_STATISTICS_H
#define GGSCOPE_TUNE_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>

#define GGSCOPE_MAX_SAMPLES 48
/* With fewer pairs than this, even winning them all could be chance. */
#define GGSCOPE_CONVINCING_PAIRS 10
/* A gain that exceeds the threshold by less than this share is not worth a second measurement. */
#define GGSCOPE_CLOSE_CALL 0.05

struct ggscope_times {
    double us[GGSCOPE_MAX_SAMPLES];
    size_t count;
};

struct ggscope_times_summary {
    double least_us;
    double median_us;
    double most_us;
    double spread_us; /* the median absolute deviation, scaled to a standard deviation */
};

/* All 0 for an empty series. */
struct ggscope_times_summary ggscope_times_summarize(const struct ggscope_times *series);

enum ggscope_comparison {
    GGSCOPE_UNCLEAR,
    GGSCOPE_FASTER,
    GGSCOPE_NOT_FASTER,
    GGSCOPE_TOO_NOISY /* see ggscope_times_hide_gain */
};

/* Whether `on` takes less time than `off` by more than the share `min_gain`. Samples with the same index were taken one
 * after the other. It is made to be asked after every pair; with `is_last` it is never unclear. */
enum ggscope_comparison ggscope_times_compare(const struct ggscope_times *off, const struct ggscope_times *on,
                                              double min_gain, bool is_last);
/* Of series that ended as not faster: whether their noise leaves room for a gain well above `min_gain`. */
bool ggscope_times_hide_gain(const struct ggscope_times *off, const struct ggscope_times *on, double min_gain);

/* The median ratio of two series' pairs lies above `low` and below `high`, each with a chance of error of at most
 * `chance`. With too few pairs for that, they are 0 and infinity. */
struct ggscope_ratio_bounds {
    double low, high;
};

struct ggscope_ratio_bounds ggscope_times_ratio_bounds(const struct ggscope_times *over,
                                                       const struct ggscope_times *under, double chance);

#endif
