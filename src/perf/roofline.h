/* A device's peaks, which are the best that ggml's own kernels reach on it, and a case's share of them. */
#ifndef GGSCOPE_PERF_ROOFLINE_H
#define GGSCOPE_PERF_ROOFLINE_H

#include "perf/measure.h"

/* A peak stays 0 if the device computes none of the cases that would show it. */
struct ggscope_peaks ggscope_perf_measure_peaks(const struct ggscope_perf_runner *like);
/* The peaks that this measurement proves the device to have at least. */
struct ggscope_peaks ggscope_perf_proven_peaks(const char *op, const struct ggscope_perf_measurement *measurement);
/* Sets the row's rates, and its share of whichever of its peaks it comes nearest to. */
void ggscope_perf_set_rates(struct ggscope_perf_row *row, const struct ggscope_perf_work *work);

#endif
