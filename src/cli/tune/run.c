/* `ggscope tune`'s measuring: each device in turn, and each family on it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/tune/tune.h"
#include "tune/tuner.h"

struct run {
    struct ggscope_call *call;
    const struct ggscope_tune_items *given;
    struct ggscope_tune_session session;
    struct ggscope_machine machine; /* a copy, since workers come and go */
    struct ggscope_tune_group groups[GGSCOPE_MAX_DEVICES * GGSCOPE_MAX_FAMILIES];
    size_t group_count;
};

static enum ggscope_status take_items(struct ggscope_tune_group *group, const struct ggscope_family *family,
                                      const struct ggscope_tune_items *shapes, struct ggscope_error *err)
{
    group->items = calloc(shapes->set.count + 1, sizeof *group->items);
    group->decisions = calloc(shapes->set.count + 1, sizeof *group->decisions);
    if (!group->items || !group->decisions)
        return ggscope_fail_memory(err);
    for (size_t i = 0; i < shapes->set.count; i++) {
        if (ggscope_shape_family(&shapes->items[i].shape) == family)
            group->items[group->count++] = shapes->items[i];
    }
    return GGSCOPE_OK;
}

static enum ggscope_status fill_group(const struct run *run, const struct ggscope_family *family,
                                      struct ggscope_tune_group *group, struct ggscope_error *err)
{
    const char *set = ggscope_call_value(run->call, "--set");
    bool is_small = set ? strcmp(set, "small") == 0
                        : ggscope_wants_small_set(group->device->type, group->device->driver.is_software);
    struct ggscope_tune_items stated = { 0 };
    enum ggscope_status status = GGSCOPE_OK;

    if (run->given->set.count) {
        group->source = ggscope_call_has(run->call, "--workload") ? "workload" : "given";
        return take_items(group, family, run->given, err);
    }
    group->source = is_small ? "small" : "real";
    for (const char *const *text = is_small ? family->small_set : family->real_set; *text && !status; text++)
        status = ggscope_tune_add_text(&stated, family, *text, err);
    if (status == GGSCOPE_OK)
        status = take_items(group, family, &stated, err);
    ggscope_tune_items_free(&stated);
    return status;
}

static enum ggscope_status decide_item(struct run *run, struct ggscope_tune_group *group, size_t index,
                                       struct ggscope_error *err)
{
    const struct ggscope_tune_shape *shape = &group->items[index].shape;
    const struct ggscope_family *family = ggscope_shape_family(shape);
    struct ggscope_decision *decision = &group->decisions[index];
    char text[GGSCOPE_SHAPE_TEXT_SIZE];
    char line[GGSCOPE_SHAPE_TEXT_SIZE + 256];

    ggscope_shape_format(shape, text);
    snprintf(line, sizeof line, "%s %s %zu/%zu: %s", group->device->name, family->name, index + 1, group->count, text);
    ggscope_progress(line);
    enum ggscope_status status =
        ggscope_tune_ask(&run->session, (size_t)(group->device - run->machine.devices), shape, decision, err);
    ggscope_progress("");
    if (status != GGSCOPE_OK)
        return status;

    enum ggscope_log_level level = ggscope_decision_level(decision);
    if (level != GGSCOPE_LOG_INFO)
        ggscope_warn("%s %s on %s: %s", family->name, text, group->device->name, decision->why);
    if (level == GGSCOPE_LOG_ERROR)
        run->call->exit_status = GGSCOPE_EXIT_FINDING;
    return GGSCOPE_OK;
}

static enum ggscope_status decide_group(struct run *run, struct ggscope_tune_group *group, struct ggscope_error *err)
{
    const struct ggscope_tuner_options *options = &run->session.settings->options;
    const struct ggscope_decision **decisions = calloc(group->count, sizeof *decisions);
    uint64_t *runs = calloc(group->count, sizeof *runs);
    enum ggscope_status status = decisions && runs ? GGSCOPE_OK : ggscope_fail_memory(err);

    for (size_t i = 0; i < group->count && status == GGSCOPE_OK; i++) {
        status = decide_item(run, group, i, err);
        decisions[i] = &group->decisions[i];
        runs[i] = ggscope_tune_item_runs(&group->items[i]);
    }
    if (status == GGSCOPE_OK)
        ggscope_decide_overall(decisions, runs, group->count, options->mode, options->min_gain, &group->overall);
    free(decisions);
    free(runs);
    return status;
}

static void free_group(struct ggscope_tune_group *group)
{
    free(group->items);
    free(group->decisions);
}

static enum ggscope_status tune_group(struct run *run, const struct ggscope_machine_device *device,
                                      const struct ggscope_family *family, struct ggscope_error *err)
{
    struct ggscope_tune_group group = { .device = device };

    enum ggscope_status status = fill_group(run, family, &group, err);
    if (status == GGSCOPE_OK && group.count)
        status = decide_group(run, &group, err);
    if (status != GGSCOPE_OK || !group.count) {
        free_group(&group);
        return status;
    }
    run->groups[run->group_count++] = group;
    if (ggscope_printer_is_for_people(run->call->printer))
        ggscope_tune_print_group(run->call->printer, &group);
    return GGSCOPE_OK;
}

/* ggml's threads wait for each other at every node, so a surplus times the scheduler and not the kernels. */
static void warn_of_surplus_threads(const struct ggscope_tune_settings *settings)
{
    int threads = settings->options.threads ? settings->options.threads : GGSCOPE_GGML_DEFAULT_THREADS;

    if (settings->options.mode == GGSCOPE_MODE_AUTO && threads > settings->processors)
        ggscope_warn("%d threads are more than the processors available (%d), which distorts the CPU's timings",
                     threads, settings->processors);
}

static enum ggscope_status tune_devices(struct run *run, const struct ggscope_family *only, struct ggscope_error *err)
{
    const char *names = ggscope_call_value(run->call, "-b");
    bool selected[GGSCOPE_MAX_DEVICES];

    enum ggscope_status status = ggscope_machine_select(&run->machine, names, selected, err);
    for (size_t i = 0; i < run->machine.device_count && status == GGSCOPE_OK; i++) {
        const struct ggscope_machine_device *device = &run->machine.devices[i];
        /* BLAS and its like take single products from another backend, and can run no candidate whole. */
        if (!selected[i] || (!names && device->type == GGSCOPE_DEVICE_ACCEL))
            continue;
        if (device->type == GGSCOPE_DEVICE_CPU)
            warn_of_surplus_threads(run->session.settings);
        for (size_t family = 0; ggscope_families[family] && status == GGSCOPE_OK; family++) {
            if (!only || only == ggscope_families[family])
                status = tune_group(run, device, ggscope_families[family], err);
        }
    }
    return status;
}

enum ggscope_status ggscope_tune_run(struct ggscope_call *call, const struct ggscope_tune_settings *settings,
                                     const struct ggscope_family *family, const struct ggscope_tune_items *shapes,
                                     struct ggscope_error *err)
{
    struct run *run = calloc(1, sizeof *run);

    if (!run)
        return ggscope_fail_memory(err);
    run->call = call;
    run->given = shapes;
    run->session = (struct ggscope_tune_session){ .call = call, .settings = settings };
    enum ggscope_status status = ggscope_call_start_worker(call, NULL, true, &run->session.worker, err);
    if (status == GGSCOPE_OK) {
        run->machine = *ggscope_worker_machine(run->session.worker);
        status = tune_devices(run, family, err);
    }
    if (status == GGSCOPE_OK && !ggscope_printer_is_for_people(call->printer))
        ggscope_tune_print_data(call->printer, &run->machine, settings, run->groups, run->group_count);

    ggscope_tune_session_end(&run->session);
    for (size_t i = 0; i < run->group_count; i++)
        free_group(&run->groups[i]);
    free(run);
    return status;
}
