/* The shapes that `ggscope tune` decides: typed, from a stated set, or found in a trace. */
#include <stdlib.h>

#include "base/array.h"
#include "cli/tune/tune.h"
#include "record/read/workload.h"

static enum ggscope_status add(struct ggscope_tune_items *shapes, const struct ggscope_sighting *sighting,
                               struct ggscope_error *err)
{
    if (!GGSCOPE_RESERVE(shapes->items, shapes->capacity, shapes->set.count + (size_t)1))
        return ggscope_fail_memory(err);
    uint32_t id = ggscope_intern_add(&shapes->set, &sighting->shape, sizeof sighting->shape, NULL);
    if (id == GGSCOPE_NO_ID)
        return ggscope_fail_memory(err);
    shapes->items[id].shape = sighting->shape;
    shapes->items[id].traced_runs[sighting->side] += sighting->runs;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_tune_add_text(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                          const char *text, struct ggscope_error *err)
{
    struct ggscope_sighting sighting = { 0 };
    enum ggscope_status status = ggscope_shape_parse(family, text, &sighting.shape, err);

    return status == GGSCOPE_OK ? add(shapes, &sighting, err) : status;
}

static enum ggscope_status add_sightings(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                         const struct ggscope_seen *all, size_t count, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;

    for (size_t i = 0; i < count && status == GGSCOPE_OK; i++) {
        struct ggscope_sighting sighting = { .runs = all[i].runs };
        struct ggscope_error cause;
        ggscope_shape_init(&sighting.shape, family);
        if (!family->recognise(&all[i], all, count, &sighting) || sighting.runs == 0)
            continue;
        if (ggscope_shape_check(&sighting.shape, &cause) == GGSCOPE_OK)
            status = add(shapes, &sighting, err);
        else
            ggscope_warn("a traced %s is left out: %s", family->name, cause.message);
    }
    return status;
}

enum ggscope_status ggscope_tune_add_workload(struct ggscope_tune_items *shapes, const struct ggscope_family *only,
                                              const char *path, struct ggscope_error *err)
{
    struct ggscope_workload workload = { 0 };

    enum ggscope_status status = ggscope_workload_load(path, &workload, err);
    if (status != GGSCOPE_OK)
        return status;
    if (workload.warning[0])
        ggscope_warn("%s", workload.warning);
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
        if (!only || only == ggscope_families[i])
            status = add_sightings(shapes, ggscope_families[i], all, workload.count, err);
    }
    if (status == GGSCOPE_OK && shapes->set.count == 0)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no %s that can be tuned", path,
                              only ? only->name : "convolution or attention");
    free(all);
    ggscope_workload_free(&workload);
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
