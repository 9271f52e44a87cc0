#include "perf/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "ggml/traits.h"
#include "node/op_list.h"
#include "perf/roofline.h"
#include "perf/shapes.h"

/* The work on one device. */
struct device_run {
    struct ggscope_perf_session *session;
    const struct ggscope_machine_device *device;
    struct ggscope_perf_runner runners[2]; /* the second has no device unless builds are compared */
    struct ggscope_perf_comparison *results;
    struct ggscope_peaks peaks;
};

GGSCOPE_PRINTF(2) static void warn(const struct ggscope_perf_session *session, const char *format, ...)
{
    char message[1400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    session->warn(NULL, message);
}

enum ggscope_status ggscope_perf_session_add_shapes(struct ggscope_perf_session *session, struct ggscope_error *err)
{
    struct ggscope_selection *selection = &session->selection;
    struct ggscope_text text = { 0 };
    enum ggscope_status status = GGSCOPE_OK;
    for (const struct ggscope_perf_shape *shape = ggscope_perf_shapes; shape->op && status == GGSCOPE_OK; shape++) {
        if (selection->ops && !ggscope_op_list_has(selection->ops, shape->op))
            continue;
        ggscope_text_truncate(&text, 0);
        ggscope_text_printf(&text, "%s(%s)", shape->op, shape->params);
        status = ggscope_selection_add_case(selection, ggscope_text_string(&text), err);
        session->has_shapes = true;
    }
    ggscope_text_free(&text);
    return status;
}

/* The empty one at the end of the list, if the case is no model's. */
static const struct ggscope_perf_shape *shape_of(const struct ggscope_case *item)
{
    const struct ggscope_perf_shape *shape = ggscope_perf_shapes;
    while (shape->op && (strcmp(shape->op, item->op) != 0 || strcmp(shape->params, item->params) != 0))
        shape++;
    return shape;
}

static bool has_threads(const struct ggscope_machine_device *device)
{
    return device->type == GGSCOPE_DEVICE_CPU || ggscope_traits_of_backend(device->backend)->survives_fork;
}

static bool can_run(const struct device_run *run)
{
    return ggscope_perf_runner_can_run(&run->runners[0]) && ggscope_perf_runner_can_run(&run->runners[1]);
}

static void close_runners(struct device_run *run)
{
    ggscope_perf_runner_close(&run->runners[0]);
    ggscope_perf_runner_close(&run->runners[1]);
}

static bool is_left_out(const struct device_run *run, const struct ggscope_case *item)
{
    return run->session->has_shapes && !run->session->selection.pattern && shape_of(item)->needs_gpu &&
           (has_threads(run->device) || run->device->driver.is_software);
}

/* Gives how many cases need another round. */
static size_t run_round(struct device_run *run, int round)
{
    const struct ggscope_case_list *cases = &run->session->selection.cases;
    size_t left = 0;
    for (size_t i = 0; i < cases->count && can_run(run); i++) {
        struct ggscope_perf_comparison result = run->results[i];
        const struct ggscope_case *item = &cases->items[i];
        if (result.is_done || is_left_out(run, item))
            continue;
        char line[256];
        snprintf(line, sizeof line, "%s: %zu of %zu%s  %s", run->device->name, i + 1, cases->count,
                 round ? ", again" : "", item->op);
        run->session->progress(line);
        if (run->runners[1].device) {
            ggscope_perf_compare(run->runners, item, &result);
        } else {
            ggscope_perf_measure(&run->runners[0], item, &result.sides[0]);
            result.is_done = true;
        }
        if (result.sides[0].outcome.is_mistyped && run->session->has_typed_cases)
            ggscope_error_set(&run->runners[0].err, GGSCOPE_ERR_INPUT, "%s(%.300s) %s", item->op, item->params,
                              result.sides[0].outcome.detail);
        if (can_run(run))
            run->results[i] = result;
        left += !result.is_done;
    }
    close_runners(run);
    return left;
}

/* Each build is probed once, and the device's peaks are the best that any has reached. */
static void find_peaks(struct device_run *run)
{
    const struct ggscope_perf_session *session = run->session;
    const struct ggscope_machine_device *device = run->device;
    struct ggscope_peaks_key key = { device->backend, device->description, device->driver.version,
                                     has_threads(device) ? session->settings.verify.thread_count : 0,
                                     session->machines[0].ggml.commit };
    struct ggscope_peaks stored, own = { 0 };
    bool has_time = false;
    for (size_t i = 0; i < session->selection.cases.count; i++) {
        const struct ggscope_perf_measurement *measurement = &run->results[i].sides[0];
        struct ggscope_peaks proven = ggscope_perf_proven_peaks(session->selection.cases.items[i].op, measurement);
        ggscope_peaks_raise(&own, &proven);
        has_time |= measurement->sample_count > 0;
    }
    bool is_known = ggscope_peaks_read(&key, &stored) && !session->renews_peaks;
    if (!is_known && has_time && can_run(run)) {
        session->progress("measuring the device's peaks");
        stored = ggscope_perf_measure_peaks(&run->runners[0]);
    }
    if (!is_known && (!has_time || !can_run(run)))
        return;
    bool is_news = !is_known || own.flop_per_s > stored.flop_per_s ||
                   own.memory_bytes_per_s > stored.memory_bytes_per_s ||
                   own.cache_bytes_per_s > stored.cache_bytes_per_s;
    ggscope_peaks_raise(&own, &stored);
    struct ggscope_error err;
    if (is_news && ggscope_peaks_write(&key, &own, &err) != GGSCOPE_OK)
        warn(session, "the peaks of %s will be measured again next time: %s", device->name, err.message);
    key.build = NULL;
    ggscope_peaks_read(&key, &run->peaks);
    ggscope_peaks_raise(&run->peaks, &own);
}

static struct ggscope_perf_side side_of(const struct ggscope_perf_measurement *measurement,
                                        const struct ggscope_identity *ggml)
{
    bool has_time = measurement->sample_count > 0;
    return (struct ggscope_perf_side){ .result = measurement->outcome.result,
                                       .median_us = has_time ? measurement->times.median_us : NAN,
                                       .spread_us = has_time ? measurement->times.spread_us : NAN,
                                       .wall_us = has_time ? measurement->wall_us : NAN,
                                       .commit = ggml->commit,
                                       .version = ggml->version };
}

/* What the user should know about a case. The caller frees it. */
static struct ggscope_text detail_of(const struct ggscope_perf_comparison *result)
{
    const struct ggscope_perf_measurement *own = &result->sides[0], *other = &result->sides[1];
    bool is_interrupted = own->sample_count > 0 && own->disturbed_count == own->sample_count && !own->is_by_device;
    const char *caveat = !result->is_done   ? "stopped before the comparison was settled"
                         : result->is_noisy ? GGSCOPE_PERF_TOO_NOISY
                         : is_interrupted   ? GGSCOPE_PERF_INTERRUPTED
                                            : "";
    struct ggscope_text detail = { 0 };
    ggscope_text_add(&detail, own->outcome.detail);
    if (own->outcome.result != GGSCOPE_ROW_PASS)
        return detail;
    const char *separator = detail.size ? "; " : "";
    if (other->outcome.result != GGSCOPE_ROW_PASS && other->outcome.detail[0])
        ggscope_text_printf(&detail, "%sthe other build: %s", separator, other->outcome.detail);
    else if (*caveat)
        ggscope_text_printf(&detail, "%s%s", separator, caveat);
    return detail;
}

static bool add_row(const struct device_run *run, const struct ggscope_case *item,
                    const struct ggscope_perf_comparison *result)
{
    struct ggscope_perf_session *session = run->session;
    const struct ggscope_perf_measurement *own = &result->sides[0], *other = &result->sides[1];
    struct ggscope_perf_row row = ggscope_perf_row_empty();
    char date[GGSCOPE_DATE_SIZE];
    ggscope_date_now(date);
    struct ggscope_text detail = detail_of(result);
    row.device = run->device->name;
    row.backend = run->device->backend;
    row.description = run->device->description;
    row.driver = run->device->driver.version;
    row.op = item->op;
    row.params = item->params;
    row.model = shape_of(item)->model ? shape_of(item)->model : "";
    row.time = date;
    row.own = side_of(own, &session->machines[0].ggml);
    row.other = side_of(other, &session->machines[1].ggml);
    row.change = result->is_done ? result->change : GGSCOPE_PERF_UNCOMPARED;
    row.detail = ggscope_text_string(&detail);
    row.peaks = run->peaks;
    row.thread_count = has_threads(run->device) ? session->settings.verify.thread_count : 0;
    row.run_count = session->has_workload ? (int64_t)item->count : 0;
    if (own->sample_count > 0) {
        row.sample_count = (int64_t)own->sample_count;
        row.clock = own->is_by_device ? "device" : "host";
        row.weights = !own->work.weight_bytes ? "" : own->work.are_weights_cold ? "cold" : "cached";
        ggscope_perf_set_rates(&row, &own->work);
    }
    bool fine = !detail.failed && ggscope_perf_rows_add(&session->rows, &row);
    ggscope_text_free(&detail);
    return fine;
}

static const struct ggscope_machine_device *find_counterpart(const struct ggscope_perf_session *session,
                                                             const struct ggscope_machine_device *device)
{
    const struct ggscope_machine *other = &session->machines[1];
    for (size_t i = 0; i < other->device_count; i++) {
        if (strcmp(other->devices[i].name, device->name) != 0)
            continue;
        if (strcmp(other->devices[i].description, device->description) != 0)
            warn(session, "%s is %s here, and %s in the other build", device->name, device->description,
                 other->devices[i].description);
        return &other->devices[i];
    }
    return NULL;
}

static enum ggscope_status run_device(struct ggscope_perf_session *session, const struct ggscope_machine_device *device,
                                      const struct ggscope_machine_device *counterpart, struct ggscope_error *err)
{
    const struct ggscope_case_list *cases = &session->selection.cases;
    struct device_run run = {
        .session = session,
        .device = device,
        .runners = { { session->settings, session->ggml_paths[0], .device = device },
                     { session->settings, session->ggml_paths[1], .device = counterpart } },
        .results = calloc(cases->count, sizeof *run.results),
    };
    if (!run.results)
        return ggscope_fail_memory(err);
    for (int round = 0; run_round(&run, round) > 0 && can_run(&run); round++)
        continue;
    if (run.runners[0].has_lost_clock || run.runners[1].has_lost_clock)
        warn(session, "the clock of %s cannot be read, so its times are the host's; `ggscope trace` says why",
             device->name);
    find_peaks(&run);
    bool fine = true;
    for (size_t i = 0; i < cases->count && fine; i++)
        if (run.results[i].sides[0].outcome.result != GGSCOPE_ROW_NOT_RUN)
            fine = add_row(&run, &cases->items[i], &run.results[i]);
    free(run.results);
    const struct ggscope_error *problem = &run.runners[run.runners[0].err.status == GGSCOPE_OK].err;
    if (problem->status != GGSCOPE_OK)
        return ggscope_fail(err, problem->status, "%s", problem->message);
    return fine ? GGSCOPE_OK : ggscope_fail_memory(err);
}

enum ggscope_status ggscope_perf_session_run(struct ggscope_perf_session *session, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    size_t run_count = 0;
    session->rows.are_compared = session->ggml_paths[1] != NULL;
    for (size_t i = 0; i < session->machines[0].device_count && !*session->settings.stop; i++) {
        const struct ggscope_machine_device *device = &session->machines[0].devices[i];
        if (!session->is_selected[i])
            continue;
        const struct ggscope_machine_device *counterpart = find_counterpart(session, device);
        if (session->rows.are_compared && !counterpart) {
            warn(session, "%s is left out: the other build has no such device", device->name);
            continue;
        }
        struct ggscope_error problem;
        run_count++;
        if (run_device(session, device, counterpart, &problem) == GGSCOPE_OK)
            continue;
        if (status != GGSCOPE_OK)
            warn(session, "%s", err->message);
        status = ggscope_fail(err, problem.status, "%s", problem.message);
        if (status != GGSCOPE_ERR_GGML)
            break;
    }
    if (run_count == 0 && !*session->settings.stop)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the two builds have none of these devices in common");
    return status;
}

void ggscope_perf_session_free(struct ggscope_perf_session *session)
{
    ggscope_selection_free(&session->selection);
    ggscope_perf_rows_free(&session->rows);
}
