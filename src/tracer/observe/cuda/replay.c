#include "tracer/observe/cuda/replay.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Some hundred graphs of a large model. */
#define CAPTURES_LIMIT_BYTES ((size_t)4 << 20)

struct captured_launch {
    int32_t node;
    enum ggscope_launch_kind kind;
};

struct ggscope_capture {
    struct ggscope_capture *older;
    const void *executable;
    size_t size_bytes;
    int32_t node_count;
    int32_t cursor;
    size_t launch_count;
    struct captured_launch launches[]; /* then `reached`, by node */
};

static struct ggscope_capture *take(struct ggscope_captures *captures, struct ggscope_capture **link)
{
    struct ggscope_capture *capture = *link;

    *link = capture->older;
    captures->size_bytes -= capture->size_bytes;
    return capture;
}

static void put(struct ggscope_captures *captures, struct ggscope_capture *capture)
{
    capture->older = captures->newest;
    captures->newest = capture;
    captures->size_bytes += capture->size_bytes;
    while (captures->size_bytes > CAPTURES_LIMIT_BYTES && capture->older) {
        struct ggscope_capture **link = &capture->older;
        while ((*link)->older)
            link = &(*link)->older;
        free(take(captures, link));
    }
}

static struct ggscope_capture *save(const void *executable, const struct ggscope_run *run)
{
    size_t size_bytes =
        sizeof(struct ggscope_capture) + run->launch_count * sizeof(struct captured_launch) + (size_t)run->node_count;
    struct ggscope_capture *capture = malloc(size_bytes);

    if (!capture)
        return NULL;
    *capture =
        (struct ggscope_capture){ NULL, executable, size_bytes, run->node_count, run->cursor, run->launch_count };
    for (size_t i = 0; i < run->launch_count; i++)
        capture->launches[i] = (struct captured_launch){ run->launches[i].node, run->launches[i].kind };
    memcpy(capture->launches + run->launch_count, run->reached, (size_t)run->node_count);
    return capture;
}

static bool restore(const struct ggscope_capture *capture, struct ggscope_run *run)
{
    if (capture->node_count != run->node_count ||
        !GGSCOPE_RESERVE(run->launches, run->launch_capacity, capture->launch_count))
        return false;
    for (size_t i = 0; i < capture->launch_count; i++) {
        const struct captured_launch *launch = &capture->launches[i];
        run->launches[i] = (struct ggscope_launch){ .node = launch->node, .kind = launch->kind, .count = 1 };
    }
    run->launch_count = capture->launch_count;
    run->cursor = capture->cursor;
    memcpy(run->reached, capture->launches + capture->launch_count, (size_t)run->node_count);
    return true;
}

/* Until October 2025, ggml uploads some addresses between its dry run of a graph and the replay. */
static bool has_only_set_up(const struct ggscope_run *run)
{
    for (size_t i = 0; i < run->launch_count; i++) {
        if (run->launches[i].kind == GGSCOPE_LAUNCH_KERNEL)
            return false;
    }
    return run->launch_count == 0 || ggscope_run_has_node_without_launch(run);
}

void ggscope_captures_launch(struct ggscope_captures *captures, const void *executable, struct ggscope_run *run)
{
    struct ggscope_capture **link = &captures->newest;

    while (*link && (*link)->executable != executable)
        link = &(*link)->older;

    struct ggscope_capture *capture = *link ? take(captures, link) : NULL;
    if (!has_only_set_up(run)) {
        free(capture);
        capture = save(executable, run);
    } else if (!capture || !restore(capture, run)) {
        run->incomplete = true;
        for (size_t i = 0; i < run->launch_count; i++)
            run->launches[i].node = GGSCOPE_NO_NODE;
    }
    if (capture)
        put(captures, capture);
}

void ggscope_captures_free(struct ggscope_captures *captures)
{
    while (captures->newest)
        free(take(captures, &captures->newest));
}

static int compare_activities(const void *left, const void *right)
{
    const struct ggscope_cuda_activity *a = left;
    const struct ggscope_cuda_activity *b = right;

    if (a->call_id != b->call_id)
        return (int32_t)(a->call_id - b->call_id) < 0 ? -1 : 1; /* ids wrap around */
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static int compare_ends(const void *left, const void *right)
{
    const struct ggscope_cuda_activity *a = left;
    const struct ggscope_cuda_activity *b = right;

    return (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns);
}

static void sort(struct ggscope_cuda_activity *activities, size_t count, int (*compare)(const void *, const void *))
{
    for (size_t i = 1; i < count; i++) {
        if (compare(&activities[i - 1], &activities[i]) > 0) {
            qsort(activities, count, sizeof *activities, compare);
            return;
        }
    }
}

static bool was_timed(const struct ggscope_cuda_activity *activity)
{
    return activity->start_ns != 0 && activity->end_ns >= activity->start_ns;
}

/* Kernels overlap on several streams, and with programmatic dependent launch, where each starts early and then waits.
 */
static void remove_overlap(struct ggscope_cuda_activity *activities, size_t count)
{
    const struct ggscope_cuda_activity *before = NULL;

    sort(activities, count, compare_ends);
    for (struct ggscope_cuda_activity *activity = activities; activity < activities + count; activity++) {
        if (!was_timed(activity))
            continue;
        if (before && (activity->start_ns < before->end_ns || activity->call_id == before->call_id))
            activity->start_ns = before->end_ns;
        before = activity;
    }
}

static void widen(uint64_t *start_ns, uint64_t *end_ns, const struct ggscope_cuda_activity *activity)
{
    if (!was_timed(activity))
        return;
    if (*start_ns == 0 || activity->start_ns < *start_ns)
        *start_ns = activity->start_ns;
    if (activity->end_ns > *end_ns)
        *end_ns = activity->end_ns;
}

bool ggscope_activities_match(struct ggscope_run *run, const struct ggscope_cuda_call *calls, size_t call_count,
                              struct ggscope_cuda_activity *activities, size_t activity_count)
{
    uint64_t start_ns = 0;
    uint64_t end_ns = 0;
    size_t next = 0;

    remove_overlap(activities, activity_count);
    sort(activities, activity_count, compare_activities);
    for (const struct ggscope_cuda_call *call = calls; call < calls + call_count; call++) {
        size_t first = next;

        while (next < activity_count && activities[next].call_id == call->id)
            widen(&start_ns, &end_ns, &activities[next++]);
        /* The driver may carry out one copy in several parts, or in none. */
        if (call->launch_count != 1 && next - first != call->launch_count)
            continue;
        for (size_t i = first; i < next; i++) {
            struct ggscope_launch *launch = &run->launches[call->first_launch + (i - first) % call->launch_count];
            widen(&launch->start_ns, &launch->end_ns, &activities[i]);
            launch->name = activities[i].name;
        }
    }
    run->device_ns = end_ns - start_ns;
    for (size_t i = 0; i < run->launch_count; i++) {
        if (run->launches[i].kind == GGSCOPE_LAUNCH_KERNEL && run->launches[i].end_ns == 0)
            return false;
    }
    return true;
}
