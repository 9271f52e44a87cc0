#include "tune/command/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "record/read/trace.h"
#include "tune/cache.h"

static bool is_same(const struct ggscope_entry *entry, void *other)
{
    return entry->decision.basis == GGSCOPE_BASIS_FASTER && ggscope_entry_is_about(entry, other);
}

/* A switch that the trace contradicts must not reach `ggscope run` or an application through the cache. */
static void check_item(const struct ggscope_tune_run *run, struct ggscope_tune_item *item, struct ggscope_entry *entry)
{
    size_t removed;

    entry->decision = item->decision;
    ggscope_tune_check_item(item, run->settings.options.min_gain);
    if (item->agreement == GGSCOPE_DISAGREES && entry->decision.basis == GGSCOPE_BASIS_FASTER &&
        !entry->decision.cached && run->settings.cache_path[0])
        ggscope_cache_remove(run->settings.cache_path, is_same, entry, &removed, NULL);
}

static enum ggscope_status decide_item(struct ggscope_tune_run *run, struct ggscope_tune_group *group, size_t index,
                                       struct ggscope_error *err)
{
    struct ggscope_tune_item *item = &group->shapes.items[index];
    const char *family = ggscope_shape_family(&item->shape)->name;
    char text[GGSCOPE_SHAPE_TEXT_SIZE];
    char line[GGSCOPE_SHAPE_TEXT_SIZE + 256];
    struct ggscope_entry entry = { 0 };

    ggscope_shape_format(&item->shape, text);
    snprintf(line, sizeof line, "%s %s %zu/%zu: %s", group->device->name, family, index + 1, group->shapes.count, text);
    run->progress(line);
    enum ggscope_status status =
        ggscope_tune_ask(run, (size_t)(group->device - run->machine.devices), item, &entry.setting, err);
    run->progress("");
    if (status != GGSCOPE_OK)
        return status;

    enum ggscope_log_level level = ggscope_decision_level(&item->decision);
    if (level != GGSCOPE_LOG_INFO)
        run->warn("%s %s on %s: %s", family, text, group->device->name, item->decision.why);
    run->has_error |= level == GGSCOPE_LOG_ERROR;
    if (run->workload.count)
        check_item(run, item, &entry);
    return GGSCOPE_OK;
}

static enum ggscope_status tune_group(struct ggscope_tune_run *run, const struct ggscope_machine_device *device,
                                      const struct ggscope_family *family, struct ggscope_error *err)
{
    const struct ggscope_tuner_options *options = &run->settings.options;

    if (!GGSCOPE_RESERVE(run->groups, run->group_capacity, run->group_count + 1))
        return ggscope_fail_memory(err);
    struct ggscope_tune_group *group = &run->groups[run->group_count];
    group->device = device;
    enum ggscope_status status = ggscope_tune_fill_group(run, family, group, err);
    size_t count = group->shapes.count;
    if (count == 0)
        return status;
    run->group_count++;

    const struct ggscope_decision **decisions = calloc(count, sizeof *decisions);
    uint64_t *runs = calloc(count, sizeof *runs);
    if (!decisions || !runs)
        status = ggscope_fail_memory(err);
    for (size_t i = 0; i < count && status == GGSCOPE_OK; i++) {
        status = decide_item(run, group, i, err);
        decisions[i] = &group->shapes.items[i].decision;
        runs[i] = ggscope_tune_item_runs(&group->shapes.items[i]);
    }
    if (status == GGSCOPE_OK) {
        ggscope_decide_overall(decisions, runs, count, options->mode, options->min_gain, &group->overall);
        if (run->workload.count)
            ggscope_tune_check_group(group, options->min_gain);
        run->decided(run->context, group);
    }
    free(decisions);
    free(runs);
    return status;
}

static void compare_builds(const struct ggscope_tune_run *run)
{
    const struct ggscope_trace *trace = run->workload.trace;

    for (size_t i = 0; i < trace->process_count; i++) {
        if (strcmp(trace->processes[i].commit, run->machine.ggml.commit) == 0)
            return;
    }
    if (trace->process_count)
        run->warn("the trace is of another ggml, for which these choices do not hold; to tune that one, give --ggml %s",
                  trace->processes[0].path);
}

enum ggscope_status ggscope_tune_run(struct ggscope_tune_run *run, struct ggscope_error *err)
{
    const struct ggscope_tune_settings *settings = &run->settings;
    int threads = settings->options.threads ? settings->options.threads : GGSCOPE_GGML_DEFAULT_THREADS;
    bool selected[GGSCOPE_MAX_DEVICES];

    run->supervisor.options = (struct ggscope_worker_options){ "tune", run->ggml_path, NULL, true };
    if (ggscope_supervisor_start(&run->supervisor, err) != GGSCOPE_OK)
        return err->status;
    run->supervisor.options.details = false; /* a restart has no use for them */
    run->machine = *ggscope_worker_machine(run->supervisor.worker);
    for (const char *line = run->machine.warnings; *(line += strspn(line, "\n")); line += strcspn(line, "\n"))
        run->warn("%.*s", (int)strcspn(line, "\n"), line);
    if (run->workload.count)
        compare_builds(run);

    enum ggscope_status status = ggscope_machine_select(&run->machine, run->devices, selected, err);
    for (size_t i = 0; i < run->machine.device_count && status == GGSCOPE_OK; i++) {
        const struct ggscope_machine_device *device = &run->machine.devices[i];
        /* BLAS and its like take single products from another backend, and can run no candidate whole. */
        if (!selected[i] || (!run->devices && device->type == GGSCOPE_DEVICE_ACCEL))
            continue;
        /* ggml's threads wait for each other at every node, so a surplus times the scheduler and not the kernels. */
        if (device->type == GGSCOPE_DEVICE_CPU && settings->options.mode == GGSCOPE_MODE_AUTO &&
            threads > settings->processors)
            run->warn("%d threads are more than the processors available (%d), which distorts the CPU's timings",
                      threads, settings->processors);
        run->supervisor.devices[i] = device;
        for (size_t family = 0; ggscope_families[family] && status == GGSCOPE_OK; family++) {
            if (!run->family || run->family == ggscope_families[family])
                status = tune_group(run, device, ggscope_families[family], err);
        }
        run->supervisor.devices[i] = NULL;
    }
    return status;
}

void ggscope_tune_run_free(struct ggscope_tune_run *run)
{
    ggscope_supervisor_stop(&run->supervisor);
    ggscope_intern_free(&run->warnings);
    ggscope_tune_items_free(&run->given);
    ggscope_workload_free(&run->workload);
    for (size_t i = 0; i < run->group_capacity; i++)
        ggscope_tune_items_free(&run->groups[i].shapes);
    free(run->groups);
}

double ggscope_tune_median_us(const struct ggscope_finding *finding)
{
    return finding->samples ? finding->median_us : NAN;
}
