/* Finding the families' shapes in a trace, with what the trace measured of them. */
#include <stdlib.h>

#include "base/array.h"
#include "tune/command/run.h"

/* `run_us` is by node. */
static double sum_parts(const struct ggscope_family_use *use, const struct ggscope_seen *all, const double *run_us)
{
    double total_us = 0;

    for (size_t i = 0; i < GGSCOPE_MAX_PARTS && use->parts[i]; i++)
        total_us += run_us[use->parts[i] - all];
    return total_us;
}

/* `times` has each node's time for a run anywhere, and then on the device that is tuned. */
static enum ggscope_status add_uses(const struct ggscope_tune_run *run, const struct ggscope_family *family,
                                    const struct ggscope_seen *all, const double *times, bool warns,
                                    struct ggscope_tune_items *out, struct ggscope_error *err)
{
    size_t count = run->workload.count;
    enum ggscope_status status = GGSCOPE_OK;

    for (size_t i = 0; i < count && status == GGSCOPE_OK; i++) {
        struct ggscope_family_use use = { .runs = all[i].runs, .parts = { &all[i] } };
        struct ggscope_error cause;
        ggscope_shape_init(&use.shape, family);
        if (!family->recognise(&all[i], all, count, &use) || use.runs == 0)
            continue;
        struct ggscope_tune_item item = { .shape = use.shape, .has_unknown_mask = use.has_unknown_mask };
        item.traced_runs[use.side] = use.runs;
        item.spent_us[use.side] = (double)use.runs * sum_parts(&use, all, times);
        item.traced_us[use.side] = sum_parts(&use, all, times + count);
        if (ggscope_shape_check(&use.shape, &cause) == GGSCOPE_OK)
            status = ggscope_tune_items_add(out, &item, err);
        else if (warns)
            run->warn("a traced %s is left out: %s", family->name, cause.message);
    }
    return status;
}

static enum ggscope_status find_uses(const struct ggscope_tune_run *run, const struct ggscope_family *family,
                                     const struct ggscope_machine_device *device, struct ggscope_tune_items *out,
                                     struct ggscope_error *err)
{
    const struct ggscope_workload *workload = &run->workload;
    struct ggscope_seen *all = calloc(workload->count, sizeof *all);
    double *times = calloc(2 * workload->count, sizeof *times);
    bool is_ready = all && times && ggscope_workload_run_us(workload, NULL, times) &&
                    (!device || ggscope_workload_run_us(workload, device->description, times + workload->count));

    for (size_t i = 0; is_ready && i < workload->count; i++) {
        const struct ggscope_workload_node *traced = &workload->nodes[i];
        all[i] = (struct ggscope_seen){ .node = &traced->node, .runs = traced->runs, .open_keys = traced->open_cells };
        for (size_t source = 0; source < GGSCOPE_COUNT(all->producers); source++)
            all[i].producers[source] = traced->producers[source] ? &traced->producers[source]->node : NULL;
    }
    enum ggscope_status status =
        is_ready ? add_uses(run, family, all, times, !device, out, err) : ggscope_fail_memory(err);
    free(all);
    free(times);
    return status;
}

enum ggscope_status ggscope_tune_add_workload(struct ggscope_tune_run *run, const char *path, struct ggscope_error *err)
{
    run->given.source = "workload";
    enum ggscope_status status = ggscope_workload_load(path, &run->workload, err);
    if (status == GGSCOPE_OK && run->workload.warning[0])
        run->warn("%s", run->workload.warning);
    for (size_t i = 0; status == GGSCOPE_OK && ggscope_families[i]; i++) {
        if (!run->family || run->family == ggscope_families[i])
            status = find_uses(run, ggscope_families[i], NULL, &run->given, err);
    }
    if (status == GGSCOPE_OK && run->given.count == 0)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no %s that can be tuned", path,
                              run->family ? run->family->name : "convolution or attention");
    return status;
}

/* Lengths grow as a program runs, so the shape that a bucket's middle run had stands for the bucket. */
static enum ggscope_status merge_buckets(const struct ggscope_family *family, const struct ggscope_tune_items *shapes,
                                         struct ggscope_tune_items *out, struct ggscope_error *err)
{
    struct ggscope_tune_items buckets = { 0 };
    uint64_t *runs_so_far = calloc(shapes->count + 1, sizeof *runs_so_far);
    enum ggscope_status status = runs_so_far ? GGSCOPE_OK : ggscope_fail_memory(err);

    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < shapes->count && status == GGSCOPE_OK; i++) {
            struct ggscope_tune_item item = shapes->items[i];
            if (family->to_bucket)
                family->to_bucket(&item.shape);
            if (pass == 0) {
                status = ggscope_tune_items_add(&buckets, &item, err);
                continue;
            }
            uint32_t id = ggscope_intern_find(&buckets.set, &item.shape, sizeof item.shape);
            struct ggscope_tune_item *bucket = &buckets.items[id];
            if (2 * runs_so_far[id] < ggscope_tune_item_runs(bucket)) {
                bucket->shape = shapes->items[i].shape;
                bucket->traced_us[GGSCOPE_OFF] = item.traced_us[GGSCOPE_OFF];
                bucket->traced_us[GGSCOPE_ON] = item.traced_us[GGSCOPE_ON];
            }
            runs_so_far[id] += ggscope_tune_item_runs(&item);
        }
    }
    for (size_t i = 0; i < buckets.count && status == GGSCOPE_OK; i++)
        status = ggscope_tune_items_add(out, &buckets.items[i], err);
    ggscope_tune_items_free(&buckets);
    free(runs_so_far);
    return status;
}

enum ggscope_status ggscope_tune_fill_from_workload(const struct ggscope_tune_run *run,
                                                    const struct ggscope_family *family,
                                                    struct ggscope_tune_group *group, struct ggscope_error *err)
{
    struct ggscope_tune_items shapes = { 0 };

    enum ggscope_status status = find_uses(run, family, group->device, &shapes, err);
    if (status == GGSCOPE_OK)
        status = merge_buckets(family, &shapes, &group->shapes, err);
    ggscope_tune_items_free(&shapes);
    return status;
}
