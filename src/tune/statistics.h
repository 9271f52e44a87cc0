/* Whether two series of times differ by more than noise. Nothing here assumes a distribution. */
#ifndef GGSCOPE_TUNE_STATISTICS_H
#define GGSCOPE_TUNE_STATISTICS_H

#include <stdbool.h>
#include <stddef.h>

#define GGSCOPE_MAX_SAMPLES 48
/* With fewer pairs than this, even winning them all could be chance. */
#define GGSCOPE_CONVINCING_PAIRS 10

struct ggscope_series {
    double us[GGSCOPE_MAX_SAMPLES];
    size_t count;
};

struct ggscope_series_summary {
    double least_us;
    double median_us;
    double most_us;
    double spread_us; /* the median absolute deviation, scaled to a standard deviation */
};

/* All 0 for an empty series. */
struct ggscope_series_summary ggscope_series_summarize(const struct ggscope_series *series);

enum ggscope_comparison {
    GGSCOPE_UNCLEAR,
    GGSCOPE_FASTER,
    GGSCOPE_NOT_FASTER
};

/* Whether `on` takes less time than `off` by more than the share `min_gain`. Samples with the same index were taken one
 * after the other. It is made to be asked after every pair; with `is_last` it is never unclear. */
enum ggscope_comparison ggscope_series_compare(const struct ggscope_series *off, const struct ggscope_series *on,
                                               double min_gain, bool is_last);

#endif
