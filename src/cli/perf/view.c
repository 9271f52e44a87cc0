#include "cli/perf/view.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "output/quantity.h"

static const char *text_or_null(const char *text)
{
    return *text ? text : NULL;
}

static double giga(double rate)
{
    return rate > 0 ? rate / 1e9 : NAN;
}

#define TIME_COLUMNS(X)                                    \
    X("backend_name", NULL, TEXT, .text = row->device)     \
    X("op_name", NULL, TEXT, .text = row->op)              \
    X("op_params", NULL, TEXT, .text = row->params)        \
    X("median_us", NULL, REAL, .real = row->own.median_us) \
    X("spread_us", NULL, REAL, .real = row->own.spread_us) \
    X("gflop_per_s", NULL, REAL, .real = row->gflop_per_s) \
    X("gb_per_s", NULL, REAL, .real = row->gb_per_s)       \
    X("share_of_peak", NULL, REAL, .real = row->share)

#define OTHER_COLUMNS(X)                                                                             \
    X("other_median_us", NULL, REAL, .real = row->other.median_us)                                   \
    X("ratio", NULL, REAL, .real = row->own.median_us / row->other.median_us)                        \
    X("change", NULL, TEXT, .text = ggscope_perf_change_name(row->change))                           \
    X("other_spread_us", NULL, REAL, .real = row->other.spread_us)                                   \
    X("other_result", NULL, TEXT, .text = text_or_null(ggscope_row_verdict_name(row->other.result))) \
    X("other_build_commit", NULL, TEXT, .text = text_or_null(row->other.commit))                     \
    X("other_ggml_version", NULL, TEXT, .text = text_or_null(row->other.version))

#define CONDITION_COLUMNS(X)                                                                 \
    X("result", NULL, TEXT, .text = text_or_null(ggscope_row_verdict_name(row->own.result))) \
    X("detail", NULL, TEXT, .text = text_or_null(row->detail))                               \
    X("bound", NULL, TEXT, .text = text_or_null(row->bound))                                 \
    X("clock", NULL, TEXT, .text = text_or_null(row->clock))                                 \
    X("wall_us", NULL, REAL, .real = row->own.wall_us)                                       \
    X("weights", NULL, TEXT, .text = text_or_null(row->weights))                             \
    X("samples", NULL, INTEGER, .integer = row->sample_count, .is_null = !row->sample_count) \
    X("threads", NULL, INTEGER, .integer = row->thread_count, .is_null = !row->thread_count) \
    X("runs", NULL, INTEGER, .integer = row->run_count, .is_null = !row->run_count)          \
    X("model", NULL, TEXT, .text = text_or_null(row->model))                                 \
    X("peak_gflop_per_s", NULL, REAL, .real = giga(row->peaks.flop_per_s))                   \
    X("peak_gb_per_s", NULL, REAL, .real = giga(row->peaks.memory_bytes_per_s))              \
    X("peak_cache_gb_per_s", NULL, REAL, .real = giga(row->peaks.cache_bytes_per_s))         \
    X("test_mode", NULL, TEXT, .text = "perf")                                               \
    X("backend_reg_name", NULL, TEXT, .text = row->backend)                                  \
    X("device_description", NULL, TEXT, .text = row->description)                            \
    X("driver", NULL, TEXT, .text = row->driver)                                             \
    X("build_commit", NULL, TEXT, .text = row->own.commit)                                   \
    X("ggml_version", NULL, TEXT, .text = row->own.version)                                  \
    X("test_time", NULL, TEXT, .text = row->time)                                            \
    X("format_version", NULL, INTEGER, .integer = GGSCOPE_RESULTS_VERSION)

#define ALONE_COLUMNS(X) TIME_COLUMNS(X) CONDITION_COLUMNS(X)
#define COMPARED_COLUMNS(X) TIME_COLUMNS(X) OTHER_COLUMNS(X) CONDITION_COLUMNS(X)

static size_t count_regressions(const struct ggscope_perf_rows *rows)
{
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++)
        count += ggscope_perf_row_is_regression(&rows->items[i]);
    return count;
}

static void print_for_scripts(struct ggscope_printer *printer, const struct ggscope_perf_rows *rows)
{
    ggscope_printer_value(printer, "compared", json_boolean(rows->are_compared));
    if (rows->are_compared) {
        ggscope_printer_value(printer, "regressions", json_integer((json_int_t)count_regressions(rows)));
        GGSCOPE_PRINT_TABLE(printer, "results", COMPARED_COLUMNS);
    } else {
        GGSCOPE_PRINT_TABLE(printer, "results", ALONE_COLUMNS);
    }
    for (size_t i = 0; i < rows->count; i++) {
        const struct ggscope_perf_row *row = &rows->items[i];
        if (rows->are_compared)
            GGSCOPE_PRINT_ROW(printer, COMPARED_COLUMNS);
        else
            GGSCOPE_PRINT_ROW(printer, ALONE_COLUMNS);
    }
}

static bool has_time(const struct ggscope_perf_row *row)
{
    return !isnan(row->own.median_us) || !isnan(row->other.median_us);
}

/* "12.3 us ±1.2%", or the result of a side that has no time. */
static struct ggscope_quantity time_text(const struct ggscope_perf_side *side)
{
    struct ggscope_quantity time;
    double scale = side->median_us < 999.5 ? 1 : side->median_us < 999500 ? 1e3 : 1e6;
    int size = snprintf(time.text, sizeof time.text, "%.3g %s", side->median_us / scale,
                        scale == 1     ? "us"
                        : scale == 1e3 ? "ms"
                                       : "s");
    if (isnan(side->median_us))
        ggscope_copy_string(time.text, sizeof time.text, side->result ? ggscope_row_verdict_name(side->result) : "-");
    else if (!isnan(side->spread_us))
        snprintf(time.text + size, sizeof time.text - (size_t)size, " ±%.1f%%",
                 100 * side->spread_us / side->median_us);
    return time;
}

static enum ggscope_tone tone_of(const struct ggscope_perf_row *row)
{
    return ggscope_perf_row_is_regression(row)  ? GGSCOPE_TONE_BAD
           : row->change == GGSCOPE_PERF_FASTER ? GGSCOPE_TONE_GOOD
                                                : GGSCOPE_TONE_PLAIN;
}

static void print_case(struct ggscope_printer *printer, const struct ggscope_perf_row *row, bool is_compared)
{
    struct ggscope_text name = { 0 }, share = { 0 };
    ggscope_text_printf(&name, "%s(%s)", row->op, row->params);
    if (!isnan(row->share))
        ggscope_text_printf(&share, "%3.0f%% %s", 100 * row->share, row->bound);
    const struct ggscope_quantity own = time_text(&row->own), other = time_text(&row->other);
    const struct ggscope_cell cells[] = {
        { .text = own.text },
        { .text = other.text },
        { .real = row->own.median_us / row->other.median_us, .is_null = !is_compared },
        { .text = ggscope_perf_change_name(row->change), .tone = tone_of(row) },
        { .real = row->gflop_per_s, .is_null = row->gflop_per_s == 0 },
        { .real = row->gb_per_s },
        { .text = share.data },
        { .integer = row->run_count },
        { .text = text_or_null(row->model) },
        { .text = ggscope_text_string(&name) },
    };
    ggscope_printer_row(printer, cells);
    ggscope_text_free(&name);
    ggscope_text_free(&share);
}

static void print_conditions(struct ggscope_printer *printer, const struct ggscope_perf_row *first,
                             const struct ggscope_perf_row *end, bool is_compared)
{
    struct ggscope_text line = { 0 };
    const struct ggscope_perf_row *other = first;
    while (other + 1 < end && !*other->other.commit)
        other++;
    ggscope_printer_heading(printer, "%s%s%s", first->device, *first->description ? ": " : "", first->description);
    if (*first->own.commit)
        ggscope_text_printf(&line, "ggml %s (%s)", first->own.version, first->own.commit);
    if (is_compared && *other->other.commit)
        ggscope_text_printf(&line, "; the other is ggml %s (%s)", other->other.version, other->other.commit);
    if (first->thread_count)
        ggscope_text_printf(&line, "; %lld thread%s", (long long)first->thread_count,
                            ggscope_plural((uint64_t)first->thread_count));
    if (line.size)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s", line.data + strspn(line.data, "; "));
    const struct ggscope_peaks *peaks = &first->peaks;
    if (peaks->flop_per_s > 0 && peaks->memory_bytes_per_s > 0)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN,
                             "Measured peaks: %.1f GFLOP/s, %.1f GB/s from memory, %.1f GB/s in the caches",
                             giga(peaks->flop_per_s), giga(peaks->memory_bytes_per_s), giga(peaks->cache_bytes_per_s));
    ggscope_text_free(&line);
}

static void print_notes(struct ggscope_printer *printer, const struct ggscope_perf_row *first,
                        const struct ggscope_perf_row *end)
{
    size_t refused = 0, cached = 0, by_device = 0, timed = 0, interrupted = 0;
    double workload_us = 0;
    for (const struct ggscope_perf_row *row = first; row < end; row++) {
        bool is_refused = row->own.result == GGSCOPE_ROW_UNSUPPORTED;
        bool has_failed = ggscope_row_verdict_is_failure(row->own.result);
        refused += is_refused;
        cached += strcmp(row->weights, "cached") == 0;
        by_device += strcmp(row->clock, "device") == 0;
        timed += !isnan(row->own.median_us);
        workload_us += fmax(row->own.median_us, 0) * (double)row->run_count;
        interrupted += strstr(row->detail, GGSCOPE_PERF_INTERRUPTED) != NULL;
        if (*row->detail && !is_refused && strcmp(row->detail, GGSCOPE_PERF_INTERRUPTED) != 0)
            ggscope_printer_note(printer, has_failed ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_WARN, "%s(%s)%s%s: %s", row->op,
                                 row->params, isnan(row->own.median_us) && row->own.result ? " is not timed, " : "",
                                 isnan(row->own.median_us) ? ggscope_row_verdict_name(row->own.result) : "",
                                 row->detail);
    }
    if (interrupted)
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN,
                             "In %s, " GGSCOPE_PERF_INTERRUPTED ", so times may be too long.%s",
                             ggscope_quantity_count(interrupted, "case", "cases").text,
                             first->thread_count > 1 ? " Fewer --threads suffer less." : "");
    if (workload_us > 0)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Times their runs, these cases add up to %s.",
                             ggscope_quantity_duration((uint64_t)fmin(workload_us * 1e3, 1e18)).text);
    if (by_device)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%zu of %zu times are by the device's own clock.", by_device,
                             timed);
    if (cached)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "The weights of %s may have stayed in a cache.",
                             ggscope_quantity_count(cached, "case", "cases").text);
    if (refused)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s refuses %s; `ggscope support` says why.", first->device,
                             ggscope_quantity_count(refused, "case", "cases").text);
}

static void print_device(struct ggscope_printer *printer, const struct ggscope_perf_row *first,
                         const struct ggscope_perf_row *end, bool is_compared)
{
    bool has_model = false, has_table = false;
    for (const struct ggscope_perf_row *row = first; row < end; row++) {
        has_model |= row->model[0] != '\0';
        has_table |= has_time(row);
    }
    const struct ggscope_column columns[] = {
        { .title = "Time" },
        { .title = is_compared ? "Other" : NULL },
        { .title = is_compared ? "Ratio" : NULL, .kind = GGSCOPE_KIND_REAL, .decimals = 2 },
        { .title = is_compared ? "Change" : NULL },
        { .title = "GFLOP/s", .kind = GGSCOPE_KIND_REAL, .decimals = 1 },
        { .title = "GB/s", .kind = GGSCOPE_KIND_REAL, .decimals = 1 },
        { .title = "Of peak" },
        { .title = first->run_count ? "Runs" : NULL, .kind = GGSCOPE_KIND_INTEGER },
        { .title = has_model ? "Model" : NULL },
        { .title = "Case" },
    };
    print_conditions(printer, first, end, is_compared);
    if (has_table)
        ggscope_printer_table(printer, "results", columns, GGSCOPE_COUNT(columns));
    for (const struct ggscope_perf_row *row = first; row < end; row++)
        if (has_time(row))
            print_case(printer, row, is_compared);
    print_notes(printer, first, end);
    ggscope_printer_flush(printer);
}

static bool are_of_one_run(const struct ggscope_perf_row *a, const struct ggscope_perf_row *b)
{
    return strcmp(a->device, b->device) == 0 && strcmp(a->description, b->description) == 0 &&
           strcmp(a->own.commit, b->own.commit) == 0 && a->thread_count == b->thread_count;
}

void ggscope_perf_print(struct ggscope_printer *printer, const struct ggscope_perf_rows *rows)
{
    if (!ggscope_printer_is_for_people(printer)) {
        print_for_scripts(printer, rows);
        return;
    }
    size_t counts[GGSCOPE_PERF_SLOWER + 1] = { 0 };
    for (size_t first = 0, end = 0; first < rows->count; first = end) {
        for (; end < rows->count && are_of_one_run(&rows->items[first], &rows->items[end]); end++)
            counts[rows->items[end].change]++;
        print_device(printer, &rows->items[first], &rows->items[end], rows->are_compared);
    }
    size_t regressions = count_regressions(rows);
    if (!rows->are_compared)
        return;
    ggscope_printer_heading(printer, "Total");
    ggscope_printer_note(
        printer, regressions ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_PLAIN,
        "%zu slower, %zu faster, %zu the same, %zu not compared (%zu of them worked only in the other).",
        counts[GGSCOPE_PERF_SLOWER], counts[GGSCOPE_PERF_FASTER], counts[GGSCOPE_PERF_SAME],
        counts[GGSCOPE_PERF_UNCOMPARED], regressions - counts[GGSCOPE_PERF_SLOWER]);
    size_t noisy = 0;
    for (size_t i = 0; i < rows->count; i++)
        noisy += rows->items[i].change == GGSCOPE_PERF_SAME && strstr(rows->items[i].detail, GGSCOPE_PERF_TOO_NOISY);
    if (noisy)
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN,
                             "Of those counted as the same, %zu %s " GGSCOPE_PERF_TOO_NOISY ".", noisy,
                             noisy == 1 ? "was" : "were");
}

enum ggscope_status ggscope_perf_gate(struct ggscope_call *call, const struct ggscope_perf_rows *rows,
                                      struct ggscope_error *err)
{
    static const char nothing[] = "no case has a time on both sides, so no time was compared";
    bool is_gate = ggscope_call_has(call, "--fail-on-regression"), has_pair = false;
    for (size_t i = 0; i < rows->count; i++)
        has_pair |= rows->items[i].change != GGSCOPE_PERF_UNCOMPARED;
    if (is_gate && count_regressions(rows) > 0)
        call->exit_status = GGSCOPE_EXIT_FINDING;
    if (has_pair || !rows->are_compared || call->exit_status != GGSCOPE_EXIT_FINE)
        return GGSCOPE_OK;
    if (is_gate)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, nothing);
    ggscope_warn(nothing);
    return GGSCOPE_OK;
}
