#include "perf/roofline.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"

#define PROBE_S 0.015
#define LONGEST_RUN_US 20000.0
#define LONGEST_STREAM_US 2000.0

/* Which of these is fastest depends on the device. */
static const char *const product_types[] = { "f16", "q8_0", "q4_K", "f32" };
static const char *const stream_types[] = { "f32", "f16" };
/* From what fits a processor's first cache to what fits a GPU's last. */
static const int copied_rows[] = { 1, 32, 256, 1536 };

struct probing {
    struct ggscope_perf_runner runner;
    struct ggscope_perf_measurement latest;
    struct ggscope_peaks peaks;
};

/* Gives the time of a run, or infinity. */
static double probe(struct probing *probing, const char *op, const char *params)
{
    if (!ggscope_perf_measure(&probing->runner, &(struct ggscope_case){ op, params, 1 }, &probing->latest))
        return INFINITY;
    struct ggscope_peaks proven = ggscope_perf_proven_peaks(op, &probing->latest);
    ggscope_peaks_raise(&probing->peaks, &proven);
    return probing->latest.times.median_us;
}

static double probe_product(struct probing *probing, const char *type, int m, int n, int k)
{
    char params[96];
    snprintf(params, sizeof params, "type_a=%s,type_b=f32,m=%d,n=%d,k=%d", type, m, n, k);
    return probe(probing, "MUL_MAT", params);
}

static double probe_copy(struct probing *probing, int rows)
{
    char params[96];
    snprintf(params, sizeof params, "type_src=f32,type_dst=f32,ne=[2048,%d,1,1]", rows);
    double median_us = probe(probing, "CPY", params);
    if (isfinite(median_us))
        probing->peaks.cache_bytes_per_s =
            fmax(probing->peaks.cache_bytes_per_s,
                 (double)probing->latest.work.bytes * 1e6 / probing->latest.times.least_us);
    return median_us;
}

/* Each kind of case grows for as long as the device is fast enough, since a large device needs a large case. */
struct ggscope_peaks ggscope_perf_measure_peaks(const struct ggscope_perf_runner *like)
{
    struct probing probing = { .runner = { like->settings, like->ggml_path, .device = like->device } };
    struct ggscope_perf_settings *settings = &probing.runner.settings;
    settings->seconds = PROBE_S;
    settings->verify.memory_limit_bytes = GGSCOPE_VERIFY_DEFAULTS.memory_limit_bytes;
    settings->keeps_cached = true;
    for (size_t i = 0; i < GGSCOPE_COUNT(product_types); i++)
        for (int size = 256; size <= 4096; size *= size == 1024 ? 4 : 2)
            if (probe_product(&probing, product_types[i], size, size, size) * (size == 1024 ? 64 : 8) > LONGEST_RUN_US)
                break;
    for (size_t i = 0; i < GGSCOPE_COUNT(copied_rows); i++)
        if (probe_copy(&probing, copied_rows[i]) * 16 > LONGEST_RUN_US)
            break;
    settings->keeps_cached = false;
    for (size_t i = 0; i < GGSCOPE_COUNT(stream_types); i++)
        if (probe_product(&probing, stream_types[i], 1024, 1, 4096) * 64 < LONGEST_STREAM_US)
            probe_product(&probing, stream_types[i], 8192, 1, 4096);
    ggscope_perf_runner_close(&probing.runner);
    return probing.peaks;
}

/* Only a product's arithmetic is counted exactly, and only its cold weights surely come from memory. */
struct ggscope_peaks ggscope_perf_proven_peaks(const char *op, const struct ggscope_perf_measurement *measurement)
{
    const struct ggscope_perf_work *work = &measurement->work;
    struct ggscope_peaks peaks = { 0 };
    if (measurement->sample_count == 0 || strcmp(op, "MUL_MAT") != 0)
        return peaks;
    double runs_per_s = 1e6 / measurement->times.least_us;
    peaks.cache_bytes_per_s = (double)work->bytes * runs_per_s;
    peaks.flop_per_s = (double)work->flops * runs_per_s;
    if (work->are_weights_cold)
        peaks.memory_bytes_per_s = (double)work->weight_bytes * runs_per_s;
    return peaks;
}

void ggscope_perf_set_rates(struct ggscope_perf_row *row, const struct ggscope_perf_work *work)
{
    row->gflop_per_s = (double)work->flops / row->own.median_us / 1e3;
    row->gb_per_s = (double)work->bytes / row->own.median_us / 1e3;
    double bandwidth = work->may_be_cached ? row->peaks.cache_bytes_per_s : row->peaks.memory_bytes_per_s;
    double of_bytes = bandwidth > 0 ? row->gb_per_s * 1e9 / bandwidth : NAN;
    double of_flops = row->peaks.flop_per_s > 0 ? row->gflop_per_s * 1e9 / row->peaks.flop_per_s : NAN;
    row->share = fmax(of_bytes, of_flops);
    row->bound = isnan(row->share) ? "" : row->share == of_flops ? "compute" : work->may_be_cached ? "cache" : "memory";
}
