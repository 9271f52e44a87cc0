/* The shapes that `ggscope tune` decides: typed, from a stated set, or found in a trace. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "record/read/workload.h"
#include "tune/command/run.h"

static enum ggscope_status add(struct ggscope_tune_items *shapes, const struct ggscope_tune_item *item,
                               struct ggscope_error *err)
{
    uint32_t id = ggscope_intern_add(&shapes->set, &item->shape, sizeof item->shape, NULL);
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(shapes->items, shapes->capacity, (size_t)id + 1))
        return ggscope_fail_memory(err);
    shapes->count = shapes->set.count;
    shapes->items[id].shape = item->shape;
    for (int side = 0; side < 2; side++)
        shapes->items[id].traced_runs[side] += item->traced_runs[side];
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_tune_add_text(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                          const char *text, struct ggscope_error *err)
{
    struct ggscope_tune_item item = { 0 };
    enum ggscope_status status = ggscope_shape_parse(family, text, &item.shape, err);

    return status == GGSCOPE_OK ? add(shapes, &item, err) : status;
}

static enum ggscope_status add_traced(struct ggscope_tune_run *run, const struct ggscope_family *family,
                                      const struct ggscope_seen *all, size_t count, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;

    for (size_t i = 0; i < count && status == GGSCOPE_OK; i++) {
        struct ggscope_family_use use = { .runs = all[i].runs };
        struct ggscope_error cause;
        ggscope_shape_init(&use.shape, family);
        if (!family->recognise(&all[i], all, count, &use) || use.runs == 0)
            continue;
        struct ggscope_tune_item item = { .shape = use.shape };
        item.traced_runs[use.side] = use.runs;
        if (ggscope_shape_check(&use.shape, &cause) == GGSCOPE_OK)
            status = add(&run->given, &item, err);
        else
            run->warn("a traced %s is left out: %s", family->name, cause.message);
    }
    return status;
}

enum ggscope_status ggscope_tune_add_workload(struct ggscope_tune_run *run, const char *path, struct ggscope_error *err)
{
    struct ggscope_workload workload = { 0 };

    run->given.source = "workload";
    enum ggscope_status status = ggscope_workload_load(path, &workload, err);
    if (status != GGSCOPE_OK)
        return status;
    if (workload.warning[0])
        run->warn("%s", workload.warning);
    struct ggscope_seen *all = calloc(workload.count, sizeof *all);
    if (!all)
        status = ggscope_fail_memory(err);

    for (size_t i = 0; all && i < workload.count; i++) {
        const struct ggscope_workload_node *traced = &workload.nodes[i];
        all[i] = (struct ggscope_seen){ .node = &traced->node, .runs = traced->runs };
        for (size_t source = 0; source < GGSCOPE_COUNT(all->producers); source++)
            all[i].producers[source] = traced->producers[source] ? &traced->producers[source]->node : NULL;
    }
    for (size_t i = 0; status == GGSCOPE_OK && ggscope_families[i]; i++) {
        if (!run->family || run->family == ggscope_families[i])
            status = add_traced(run, ggscope_families[i], all, workload.count, err);
    }
    if (status == GGSCOPE_OK && run->given.count == 0)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no %s that can be tuned", path,
                              run->family ? run->family->name : "convolution or attention");
    free(all);
    ggscope_workload_free(&workload);
    return status;
}

enum ggscope_status ggscope_tune_fill_group(const struct ggscope_tune_run *run, const struct ggscope_family *family,
                                            struct ggscope_tune_group *group, struct ggscope_error *err)
{
    bool is_small = run->set ? strcmp(run->set, "small") == 0
                             : ggscope_wants_small_set(group->device->type, group->device->driver.is_software);
    const char *const *text = is_small ? family->small_set : family->real_set;
    enum ggscope_status status = GGSCOPE_OK;

    group->shapes.source = run->given.count ? run->given.source : is_small ? "small" : "real";
    for (size_t i = 0; i < run->given.count && status == GGSCOPE_OK; i++) {
        if (ggscope_shape_family(&run->given.items[i].shape) == family)
            status = add(&group->shapes, &run->given.items[i], err);
    }
    for (; !run->given.count && *text && status == GGSCOPE_OK; text++)
        status = ggscope_tune_add_text(&group->shapes, family, *text, err);
    return status;
}

void ggscope_tune_items_free(struct ggscope_tune_items *shapes)
{
    free(shapes->items);
    ggscope_intern_free(&shapes->set);
}

uint64_t ggscope_tune_item_runs(const struct ggscope_tune_item *item)
{
    uint64_t runs = item->traced_runs[GGSCOPE_OFF] + item->traced_runs[GGSCOPE_ON];

    return runs ? runs : 1;
}
