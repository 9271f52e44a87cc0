#include "results/perf_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "catalog/catalog.h"

/* Separate runs differ by more than their spreads suggest, so a change must exceed this many of them. */
#define SPREADS_FOR_CHANGE 3

static const char *const change_names[] = {
    [GGSCOPE_PERF_SAME] = "same", [GGSCOPE_PERF_FASTER] = "faster", [GGSCOPE_PERF_SLOWER] = "slower"
};

/* The columns that hold text, each with its place in a row. */
#define TEXTS(X)                          \
    X("backend_name", device)             \
    X("backend_reg_name", backend)        \
    X("device_description", description)  \
    X("driver", driver)                   \
    X("op_name", op)                      \
    X("op_params", params)                \
    X("model", model)                     \
    X("clock", clock)                     \
    X("weights", weights)                 \
    X("bound", bound)                     \
    X("detail", detail)                   \
    X("test_time", time)                  \
    X("build_commit", own.commit)         \
    X("ggml_version", own.version)        \
    X("other_build_commit", other.commit) \
    X("other_ggml_version", other.version)

struct ggscope_perf_row ggscope_perf_row_empty(void)
{
    const struct ggscope_perf_side side = { .median_us = NAN, .spread_us = NAN, .wall_us = NAN };
    struct ggscope_perf_row row = { .own = side, .other = side, .gflop_per_s = NAN, .gb_per_s = NAN, .share = NAN };
#define CLEAR(column, member) row.member = "";
    TEXTS(CLEAR)
    return row;
}

bool ggscope_perf_rows_add(struct ggscope_perf_rows *rows, const struct ggscope_perf_row *row)
{
    struct ggscope_perf_row kept = *row;
    bool fine = GGSCOPE_RESERVE(rows->items, rows->capacity, rows->count + 1);
#define KEEP(column, member) \
    fine &= (kept.member = ggscope_intern_keep(&rows->strings, row->member, strlen(row->member))) != NULL;
    TEXTS(KEEP)
    if (fine)
        rows->items[rows->count++] = kept;
    return fine;
}

static double real_from(const struct ggscope_result_row *row, const char *column, double least)
{
    double value = ggscope_result_real(row, column);
    return value >= least && value < 1e15 ? value : NAN;
}

static double real_or_zero(const struct ggscope_result_row *row, const char *column)
{
    return fmax(real_from(row, column, 0), 0);
}

bool ggscope_perf_is_row(const struct ggscope_result_row *row)
{
    return ggscope_result_field(row, "median_us") != NULL;
}

enum ggscope_status ggscope_perf_rows_take(void *context, const struct ggscope_result_row *row,
                                           struct ggscope_error *err)
{
    struct ggscope_perf_rows *rows = context;
    if (!ggscope_perf_is_row(row)) {
        rows->other_count++;
        return GGSCOPE_OK;
    }
    struct ggscope_perf_row read = ggscope_perf_row_empty();
#define READ(column, member) read.member = ggscope_result_text(row, column);
    TEXTS(READ)
    read.device = row->device;
    read.backend = row->backend;
    read.op = row->op;
    read.own.result = row->verdict;
    read.own.median_us = real_from(row, "median_us", 1e-9);
    if (isnan(read.own.median_us) && (*ggscope_result_text(row, "median_us") || row->verdict == GGSCOPE_ROW_PASS))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: median_us is not a time: '%.40s'", row->path, row->line,
                            ggscope_result_text(row, "median_us"));
    read.own.spread_us = real_from(row, "spread_us", 0);
    if (isnan(read.own.spread_us) && *ggscope_result_text(row, "spread_us"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: spread_us is not a time: '%.40s'", row->path, row->line,
                            ggscope_result_text(row, "spread_us"));
    read.own.wall_us = real_from(row, "wall_us", 1e-9);
    read.other.median_us = real_from(row, "other_median_us", 1e-9);
    read.other.spread_us = real_from(row, "other_spread_us", 0);
    for (enum ggscope_row_verdict result = GGSCOPE_ROW_PASS; result <= GGSCOPE_ROW_UNVERIFIED; result++)
        if (strcasecmp(ggscope_result_text(row, "other_result"), ggscope_row_verdict_name(result)) == 0)
            read.other.result = result;
    for (enum ggscope_perf_change change = GGSCOPE_PERF_SAME; change <= GGSCOPE_PERF_SLOWER; change++)
        if (strcasecmp(ggscope_result_text(row, "change"), change_names[change]) == 0)
            read.change = change;
    read.gflop_per_s = real_from(row, "gflop_per_s", 0);
    read.gb_per_s = real_from(row, "gb_per_s", 0);
    read.share = real_from(row, "share_of_peak", 0);
    read.peaks =
        (struct ggscope_peaks){ 1e9 * real_or_zero(row, "peak_gflop_per_s"), 1e9 * real_or_zero(row, "peak_gb_per_s"),
                                1e9 * real_or_zero(row, "peak_cache_gb_per_s") };
    read.thread_count = (int64_t)real_or_zero(row, "threads");
    read.sample_count = (int64_t)real_or_zero(row, "samples");
    read.run_count = (int64_t)real_or_zero(row, "runs");
    rows->are_compared |= ggscope_result_field(row, "other_median_us") != NULL;
    return ggscope_perf_rows_add(rows, &read) ? GGSCOPE_OK : ggscope_fail_memory(err);
}

void ggscope_perf_rows_free(struct ggscope_perf_rows *rows)
{
    free(rows->items);
    ggscope_intern_free(&rows->strings);
}

/* The cases of both files, each with its older and its newer row. */
struct pairs {
    struct ggscope_intern keys;
    const struct ggscope_perf_row *(*rows)[2];
    size_t capacity;
};

static bool add_side(struct pairs *pairs, const struct ggscope_perf_rows *rows, int side, const char *backend)
{
    struct ggscope_text key = { 0 };
    for (size_t i = 0; i < rows->count && !key.failed; i++) {
        const struct ggscope_perf_row *row = &rows->items[i];
        if (backend && strcasecmp(backend, row->backend) != 0)
            continue;
        ggscope_text_truncate(&key, 0);
        ggscope_text_add_folded(&key, row->device);
        ggscope_text_add(&key, "\n");
        ggscope_catalog_add_key(row->op, row->params, &key);
        uint32_t id = ggscope_intern_add_string(&pairs->keys, ggscope_text_string(&key), NULL);
        key.failed |= id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(pairs->rows, pairs->capacity, (size_t)id + 1);
        const struct ggscope_perf_row **kept = key.failed ? NULL : &pairs->rows[id][side];
        if (kept && (!*kept || isnan((*kept)->own.median_us) || row->own.median_us < (*kept)->own.median_us))
            *kept = row;
    }
    bool fine = !key.failed;
    ggscope_text_free(&key);
    return fine;
}

static const char *differing_condition(const struct ggscope_perf_row *a, const struct ggscope_perf_row *b)
{
    return strcmp(a->description, b->description) != 0 ? "measured on different devices"
           : a->thread_count != b->thread_count        ? "measured with different thread counts"
           : strcmp(a->weights, b->weights) != 0       ? "only one side had its weights in a cache"
           : strcmp(a->clock, b->clock) != 0           ? "measured by different clocks"
                                                       : "";
}

static struct ggscope_perf_row join(const struct ggscope_perf_row *older, const struct ggscope_perf_row *newer)
{
    const struct ggscope_perf_row empty = ggscope_perf_row_empty();
    struct ggscope_perf_row row = newer ? *newer : *older;
    row.other = older ? older->own : empty.other;
    row.change = GGSCOPE_PERF_UNCOMPARED;
    if (!newer) {
        row.own = empty.own;
        row.gflop_per_s = row.gb_per_s = row.share = NAN;
        row.bound = "";
    }
    if (!older || !newer)
        row.detail = older ? "only in the old results" : "only in the new results";
    double ratio = row.own.median_us / row.other.median_us;
    if (!older || !newer || isnan(ratio))
        return row;

    double noise_us = SPREADS_FOR_CHANGE * hypot(fmax(row.own.spread_us, 0), fmax(row.other.spread_us, 0));
    bool are_apart = fmax(ratio, 1 / ratio) > GGSCOPE_PERF_LEAST_CHANGE;
    bool differs = are_apart && fabs(row.own.median_us - row.other.median_us) > noise_us;
    row.change = !differs ? GGSCOPE_PERF_SAME : ratio > 1 ? GGSCOPE_PERF_SLOWER : GGSCOPE_PERF_FASTER;
    row.detail = differing_condition(older, newer);
    if (!*row.detail && are_apart && !differs)
        row.detail = GGSCOPE_PERF_TOO_NOISY;
    return row;
}

bool ggscope_perf_rows_compare(const struct ggscope_perf_rows *older, const struct ggscope_perf_rows *newer,
                               const char *backend, struct ggscope_perf_rows *out)
{
    struct pairs pairs = { 0 };
    bool fine = add_side(&pairs, newer, 1, backend) && add_side(&pairs, older, 0, backend);
    out->are_compared = true;
    for (uint32_t id = 0; fine && pairs.rows && id < pairs.keys.count; id++) {
        struct ggscope_perf_row row = join(pairs.rows[id][0], pairs.rows[id][1]);
        fine = ggscope_perf_rows_add(out, &row);
    }
    ggscope_intern_free(&pairs.keys);
    free(pairs.rows);
    return fine;
}

const char *ggscope_perf_change_name(enum ggscope_perf_change change)
{
    return change_names[change];
}

bool ggscope_perf_row_is_regression(const struct ggscope_perf_row *row)
{
    bool is_lost = row->own.result != GGSCOPE_ROW_NOT_RUN && row->own.result != GGSCOPE_ROW_PASS &&
                   row->own.result != GGSCOPE_ROW_UNVERIFIED;
    return row->change == GGSCOPE_PERF_SLOWER || (is_lost && row->other.result == GGSCOPE_ROW_PASS);
}
