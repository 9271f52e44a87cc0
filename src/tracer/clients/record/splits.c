#include "tracer/clients/record/splits.h"

#include <stdlib.h>

#include "base/clock.h"
#include "record/write/phases.h"
#include "tracer/clients/record/batch.h"

#define MOST_KERNELS 128 /* that are summed up before they are recorded */

struct kernel_sum {
    const char *name;
    uint32_t op; /* the offset of its text */
    uint32_t launches;
    uint64_t elapsed_ns;
    struct ggscope_record_kernel *record;
};

/* A plan's `record_state`. */
struct state {
    uint64_t touched_version;
    uint32_t touched_epoch;
    uint64_t read_bytes;
    uint64_t node_bytes[];
};

static size_t state_size(const struct ggscope_plan *plan)
{
    return sizeof(struct state) + plan->key.node_count * sizeof(uint64_t);
}

void ggscope_splits_node_changed(const struct ggscope_split *split, int32_t position)
{
    struct ggscope_plan *plan = split->plan;

    if (!plan->record_state && !(plan->record_state = calloc(1, state_size(plan))))
        return;

    struct state *state = plan->record_state;
    state->read_bytes -= state->node_bytes[position];
    state->read_bytes += state->node_bytes[position] = ggscope_batch_read_bytes(split->nodes[position]);
}

void ggscope_splits_ran(const struct ggscope_split *split, bool is_first_part)
{
    struct ggscope_plan *plan = split->plan;
    struct state *state = plan->record_state;
    uint32_t epoch = ggscope_record_tick(ggscope_now_ns());

    if (!state)
        return;
    if (is_first_part)
        ggscope_record_phase_work(split->submission->data.record, 0, false, state->read_bytes);
    if (state->touched_epoch == epoch && state->touched_version == plan->version)
        return;
    for (uint32_t i = 0; i < plan->key.node_count; i++)
        ggscope_record_site_touch(plan->node_data[i].record);
    state->touched_epoch = epoch;
    state->touched_version = plan->version;
}

void ggscope_splits_submission_timed(const struct ggscope_submission *submission)
{
    const struct ggscope_run *run = &submission->watch.run;
    struct kernel_sum sums[MOST_KERNELS];
    uint32_t count = 0;

    for (const struct ggscope_launch *launch = run->launches; launch < run->launches + run->launch_count; launch++) {
        if (!launch->name)
            continue;

        const struct ggscope_record_site *site =
            launch->node == GGSCOPE_NO_NODE ? NULL : submission->node_data[launch->node].record;
        struct kernel_sum added = { launch->name, site ? site->op : 0, 1, launch->end_ns - launch->start_ns, NULL };
        uint32_t i = 0;
        while (i < count && (sums[i].name != added.name || sums[i].op != added.op))
            i++;
        if (i < count) {
            sums[i].launches++;
            sums[i].elapsed_ns += added.elapsed_ns;
            continue;
        }
        added.record = ggscope_record_kernel(submission->device->data.record, added.name, site);
        if (count < MOST_KERNELS)
            sums[count++] = added;
        else
            ggscope_record_kernel_add(added.record, 1, added.elapsed_ns, run->measures_busy);
    }
    for (uint32_t i = 0; i < count; i++)
        ggscope_record_kernel_add(sums[i].record, sums[i].launches, sums[i].elapsed_ns, run->measures_busy);
}
