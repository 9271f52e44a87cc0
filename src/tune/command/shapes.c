/* The shapes that `ggscope tune` decides: typed, from a stated set, or found in a trace. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tune/command/run.h"

enum ggscope_status ggscope_tune_items_add(struct ggscope_tune_items *shapes, const struct ggscope_tune_item *item,
                                           struct ggscope_error *err)
{
    uint32_t id = ggscope_intern_add(&shapes->set, &item->shape, sizeof item->shape, NULL);
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(shapes->items, shapes->capacity, (size_t)id + 1))
        return ggscope_fail_memory(err);
    shapes->count = shapes->set.count;

    struct ggscope_tune_item *sum = &shapes->items[id];
    sum->shape = item->shape;
    sum->has_unknown_mask |= item->has_unknown_mask;
    for (int side = 0; side < 2; side++) {
        if (item->traced_runs[side] > sum->traced_runs[side])
            sum->traced_us[side] = item->traced_us[side];
        sum->traced_runs[side] += item->traced_runs[side];
        sum->spent_us[side] += item->spent_us[side];
    }
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_tune_add_text(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                          const char *text, struct ggscope_error *err)
{
    struct ggscope_tune_item item = { 0 };
    enum ggscope_status status = ggscope_shape_parse(family, text, &item.shape, err);

    return status == GGSCOPE_OK ? ggscope_tune_items_add(shapes, &item, err) : status;
}

enum ggscope_status ggscope_tune_fill_group(const struct ggscope_tune_run *run, const struct ggscope_family *family,
                                            struct ggscope_tune_group *group, struct ggscope_error *err)
{
    bool is_small = run->set ? strcmp(run->set, "small") == 0
                             : ggscope_wants_small_set(group->device->type, group->device->driver.is_software);
    const char *const *text = is_small ? family->small_set : family->real_set;
    enum ggscope_status status = GGSCOPE_OK;

    group->shapes.source = run->given.count ? run->given.source : is_small ? "small" : "real";
    if (run->workload.count)
        return ggscope_tune_fill_from_workload(run, family, group, err);
    for (size_t i = 0; i < run->given.count && status == GGSCOPE_OK; i++) {
        if (ggscope_shape_family(&run->given.items[i].shape) == family)
            status = ggscope_tune_items_add(&group->shapes, &run->given.items[i], err);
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
