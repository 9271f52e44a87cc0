/* ggml's first thread calls the plan's abort callback after each node or fused group, then meets the other threads at
 * a barrier. Borrowing that callback times every node of the graph as it is. */
#include "tracer/observe/cpu.h"

#include <errno.h>

#include "base/clock.h"

struct loop {
    struct ggscope_watch *watch;
    bool (*abort_callback)(void *data); /* the program's own */
    void *abort_callback_data;
};

/* Set from the end of the first thread's share of a node to the barrier. Ops also use barriers inside. */
static GGSCOPE_THREAD_LOCAL struct ggscope_watch *waiting;

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    (void)timed;
    if (ggscope_ggml_device_type(ggml, device) != GGSCOPE_DEVICE_CPU)
        return false;
    choice->observer = &ggscope_observer_cpu;
    return true;
}

const struct ggscope_observer ggscope_observer_cpu = {
    .name = "cpu",
    .attribution = GGSCOPE_ATTRIBUTION_SPANS,
    .claim = claim,
};

static bool end_node(void *user)
{
    struct loop *loop = user;
    struct ggscope_watch *watch = loop->watch;
    int saved_errno = errno;
    struct ggscope_launch *span = ggscope_run_close_span(&watch->run);

    if (span && watch->run.timed) {
        span->start_ns = watch->mark;
        watch->mark = span->end_ns = ggscope_now_ns();
    }
    waiting = span ? watch : NULL;
    errno = saved_errno;
    return loop->abort_callback && loop->abort_callback(loop->abort_callback_data);
}

void ggscope_on_barrier(ggscope_real_barrier real, const void *caller, struct ggml_threadpool *threadpool)
{
    struct ggscope_watch *watch = waiting;

    (void)caller;
    real(threadpool);
    if (!watch)
        return;
    waiting = NULL;
    if (watch->run.timed)
        watch->mark = watch->run.launches[watch->run.launch_count - 1].end_ns = ggscope_now_ns();
    ggscope_run_open_span(&watch->run);
}

int ggscope_cpu_observe(struct ggscope_watch *watch, ggscope_real_graph_compute compute, struct ggml_cgraph *graph,
                        struct ggml_cplan *plan)
{
    struct loop loop = { watch, plan->abort_callback, plan->abort_callback_data };

    watch->run.attribution = GGSCOPE_ATTRIBUTION_SPANS;
    ggscope_run_open_span(&watch->run);
    if (watch->run.timed)
        watch->mark = ggscope_now_ns();
    plan->abort_callback = end_node;
    plan->abort_callback_data = &loop;
    int status = compute(graph, plan);
    plan->abort_callback = loop.abort_callback;
    plan->abort_callback_data = loop.abort_callback_data;
    waiting = NULL;
    return status;
}
