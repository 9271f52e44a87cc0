#include "record/read/workload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "record/read/trace.h"

_Static_assert(GGSCOPE_WORKLOAD_PRODUCERS == GGSCOPE_PRODUCER_COUNT, "a workload's producers are the trace's");

static bool was_running(const struct ggscope_trace *trace, const struct ggscope_trace_site *site)
{
    for (size_t i = 0; i < trace->running_count; i++)
        if (trace->running[i].site == site)
            return true;
    return false;
}

/* The node that a program crashed in was never counted, and is the one most worth trying again. */
static uint64_t working_runs(const struct ggscope_trace *trace, const struct ggscope_trace_site *site)
{
    uint64_t runs = 0;
    for (size_t i = 0; i < GGSCOPE_EVIDENCE_COUNT; i++)
        runs += i == GGSCOPE_EVIDENCE_NO_WORK ? 0 : site->stored->seen[i].runs;
    return runs ? runs : was_running(trace, site);
}

/* Gives each site the number of its distinct node, or GGSCOPE_NO_ID. */
static bool number_sites(const struct ggscope_trace *trace, uint32_t *ids, struct ggscope_workload *workload)
{
    struct ggscope_intern distinct = { 0 };
    uint64_t shapeless_runs = 0;
    bool complete = true;
    for (size_t i = 0; complete && i < trace->site_count; i++) {
        uint64_t runs = working_runs(trace, &trace->sites[i]);
        struct ggscope_node node;
        ids[i] = GGSCOPE_NO_ID;
        if (!trace->sites[i].shape)
            shapeless_runs += runs;
        else if (runs && ggscope_trace_node(&trace->sites[i], &node))
            complete = (ids[i] = ggscope_intern_add(&distinct, &node, sizeof node, NULL)) != GGSCOPE_NO_ID;
    }
    workload->count = distinct.count;
    ggscope_intern_free(&distinct);
    if (shapeless_runs)
        snprintf(workload->warning, sizeof workload->warning,
                 "the trace filled up, so the workload lacks the shapes of %" PRIu64 " later runs", shapeless_runs);
    return complete;
}

static void add_site(const struct ggscope_trace *trace, const struct ggscope_trace_site *site, const uint32_t *ids,
                     struct ggscope_workload *workload)
{
    struct ggscope_workload_node *node = &workload->nodes[ids[site - trace->sites]];
    if (!node->runs) {
        ggscope_trace_node(site, &node->node);
        node->open_cells = site->mask ? (double)site->mask->open_cells / (double)site->mask->runs : 0;
        for (size_t i = 0; i < GGSCOPE_PRODUCER_COUNT; i++) {
            uint32_t id = site->producers[i] ? ids[site->producers[i] - trace->sites] : GGSCOPE_NO_ID;
            node->producers[i] = id == GGSCOPE_NO_ID ? NULL : &workload->nodes[id];
        }
    }
    node->runs += working_runs(trace, site);
    for (size_t i = 0; i < GGSCOPE_EVIDENCE_COUNT; i++)
        node->elapsed_ns += site->stored->seen[i].elapsed_ns;
}

/* Equal groups of different layers are one. A group ran as often as its last node was fused. */
static bool add_groups(const struct ggscope_trace *trace, struct ggscope_case_list *out)
{
    struct ggscope_group *group = malloc(sizeof *group);
    struct ggscope_intern distinct = { 0 };
    struct ggscope_text params = { 0 };
    bool complete = group != NULL;
    for (const struct ggscope_trace_group *seen = trace->groups; complete && seen < trace->groups + trace->group_count;
         seen++) {
        group->count = seen->count;
        for (size_t i = 0; i < seen->count; i++) {
            ggscope_trace_node(seen->sites[i], &group->members[i].node);
            memcpy(group->members[i].links, seen->stored->members[i].links, sizeof group->members[i].links);
        }
        ggscope_text_truncate(&params, 0);
        ggscope_group_format(group, &params);
        uint32_t id = params.failed ? GGSCOPE_NO_ID : ggscope_intern_add_string(&distinct, params.data, NULL);
        complete =
            id != GGSCOPE_NO_ID && (id < out->count || ggscope_case_list_add(out, GGSCOPE_GROUP_OP, params.data, 0));
        if (complete)
            out->items[id].count += seen->sites[seen->count - 1]->stored->seen[GGSCOPE_EVIDENCE_FUSED].runs;
    }
    ggscope_text_free(&params);
    ggscope_intern_free(&distinct);
    free(group);
    return complete;
}

enum ggscope_status ggscope_workload_load(const char *path, struct ggscope_workload *out, struct ggscope_error *err)
{
    struct ggscope_trace *trace = NULL;
    struct ggscope_workload workload = { 0 };
    enum ggscope_status status = ggscope_trace_load(path, &trace, err);
    if (status != GGSCOPE_OK)
        return status;

    uint32_t *ids = calloc(trace->site_count + 1, sizeof *ids);
    workload.trace = trace;
    workload.node_of_site = ids;
    if (!ids || !number_sites(trace, ids, &workload) || !add_groups(trace, &workload.groups) ||
        (workload.count && !(workload.nodes = calloc(workload.count, sizeof *workload.nodes)))) {
        status = ggscope_fail_memory(err);
    } else if (!workload.count) {
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "the trace %s holds no node that did any work", path);
    } else {
        for (size_t i = 0; i < trace->site_count; i++)
            if (ids[i] != GGSCOPE_NO_ID)
                add_site(trace, &trace->sites[i], ids, &workload);
        for (size_t i = 0; i < trace->site_count && trace->group_count == 0; i++)
            workload.lacks_groups |= trace->sites[i].stored->seen[GGSCOPE_EVIDENCE_FUSED].runs > 0;
        *out = workload;
    }
    if (status != GGSCOPE_OK)
        ggscope_workload_free(&workload);
    return status;
}

bool ggscope_workload_run_us(const struct ggscope_workload *workload, const char *description, double *out)
{
    const struct ggscope_trace *trace = workload->trace;
    double *runs = calloc(workload->count, sizeof *runs);
    if (!runs)
        return false;
    memset(out, 0, workload->count * sizeof *out);
    for (size_t i = 0; i < trace->site_count; i++) {
        const struct ggscope_trace_site *site = &trace->sites[i];
        uint32_t id = workload->node_of_site[i];
        if (id == GGSCOPE_NO_ID || (description && strcmp(site->split->device->description, description) != 0))
            continue;
        runs[id] += (double)working_runs(trace, site);
        for (size_t evidence = 0; evidence < GGSCOPE_EVIDENCE_COUNT; evidence++)
            out[id] += (double)site->stored->seen[evidence].elapsed_ns / 1e3;
    }
    for (size_t i = 0; i < workload->count; i++)
        out[i] = runs[i] > 0 ? out[i] / runs[i] : 0;
    free(runs);
    return true;
}

enum ggscope_status ggscope_workload_cases(const struct ggscope_workload *workload, struct ggscope_case_list *list,
                                           struct ggscope_error *err)
{
    struct ggscope_text params = { 0 };
    bool added = true;
    for (size_t i = 0; added && i < workload->count; i++) {
        const struct ggscope_workload_node *node = &workload->nodes[i];
        ggscope_text_truncate(&params, 0);
        ggscope_node_format(&node->node, &params);
        added = !params.failed && ggscope_case_list_add(list, node->node.op, ggscope_text_string(&params), node->runs);
    }
    ggscope_text_free(&params);
    return added ? GGSCOPE_OK : ggscope_fail_memory(err);
}

enum ggscope_status ggscope_workload_groups(const struct ggscope_workload *workload, struct ggscope_case_list *list,
                                            struct ggscope_error *err)
{
    for (size_t i = 0; i < workload->groups.count; i++) {
        const struct ggscope_case *group = &workload->groups.items[i];
        if (!ggscope_case_list_add(list, group->op, group->params, group->count))
            return ggscope_fail_memory(err);
    }
    return GGSCOPE_OK;
}

void ggscope_workload_free(struct ggscope_workload *workload)
{
    if (!workload)
        return;
    free(workload->nodes);
    free(workload->node_of_site);
    ggscope_trace_free(workload->trace);
    ggscope_case_list_free(&workload->groups);
    *workload = (struct ggscope_workload){ 0 };
}
