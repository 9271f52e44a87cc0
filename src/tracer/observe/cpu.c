/* ggml's first thread calls the abort callback after each node or fused group, then meets the other threads at a
 * barrier. Borrowing that callback times every node of the graph as it is. It is borrowed from the plan where
 * ggml_graph_compute is hooked, and otherwise from the backend. */
#include "tracer/observe/cpu.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tracer/observe/cpu_spans.h"

struct loop {
    struct ggscope_watch *watch;
    struct ggscope_cpu_callback *place; /* in the plan or the backend */
    struct ggscope_cpu_callback own;    /* the program's */
    bool was_aborted;
};

/* Set from the end of the first thread's share of a node to the barrier. Ops also use barriers inside. */
static GGSCOPE_THREAD_LOCAL struct ggscope_watch *waiting;

/* ggml_graph_plan asks about every node before the loop starts. Meanwhile the first span counts as named. */
static void end_planning(struct ggscope_watch *watch, const struct ggml_tensor *tensor, const void *caller)
{
    (void)tensor;
    (void)caller;
    watch->on_is_empty = NULL;
    watch->run.span_named = false;
}

static void await_last_node(struct ggscope_watch *watch, const struct ggml_tensor *tensor, const void *caller)
{
    (void)caller;
    if (tensor != watch->run.nodes[watch->run.node_count - 1])
        return;
    watch->on_is_empty = end_planning;
    watch->mark = watch->run.timed ? ggscope_now_ns() : 0;
}

static bool end_node(void *user)
{
    struct loop *loop = user;
    struct ggscope_watch *watch = loop->watch;
    int saved_errno = errno;

    if (watch->on_is_empty)
        end_planning(watch, NULL, NULL);
    if (waiting && watch->run.timed)
        watch->footnote = "The CPU backend hides its barriers, so a node's time there includes waiting for other "
                          "threads to finish the node before it.";

    struct ggscope_launch *span = ggscope_run_close_span(&watch->run);
    if (span && watch->run.timed) {
        span->start_ns = watch->mark;
        watch->mark = span->end_ns = ggscope_now_ns();
    }
    waiting = span ? watch : NULL;
    errno = saved_errno;
    return loop->was_aborted = loop->own.function && loop->own.function(loop->own.data);
}

void ggscope_on_barrier(ggscope_real_barrier real, const void *caller, struct ggml_threadpool *threadpool)
{
    struct ggscope_watch *watch = waiting;

    (void)caller;
    real(threadpool);
    /* If the next node has begun, the loop's own barrier went unseen and this one is inside that node. */
    if (!watch || watch->run.span_named)
        return;
    waiting = NULL;
    if (watch->run.timed)
        watch->mark = watch->run.launches[watch->run.launch_count - 1].end_ns = ggscope_now_ns();
    ggscope_run_open_span(&watch->run);
}

static void borrow(struct loop *loop)
{
    loop->own = *loop->place;
    loop->was_aborted = false;
    *loop->place = (struct ggscope_cpu_callback){ end_node, loop };
    waiting = NULL;
}

static void give_back(const struct loop *loop)
{
    struct ggscope_run *run = &loop->watch->run;

    if (loop->place->function == end_node) /* unless the program has set another meanwhile */
        *loop->place = loop->own;
    waiting = NULL;
    if (run->cursor == GGSCOPE_NO_NODE && !loop->was_aborted && !ggscope_cpu_spans_predict(run))
        loop->watch->trouble = "this version hides which node it has reached, and skips or fuses unexpected ones";
}

int ggscope_cpu_observe(struct ggscope_watch *watch, ggscope_real_graph_compute compute, struct ggml_cgraph *graph,
                        struct ggml_cplan *plan)
{
    struct loop loop = { .watch = watch, .place = &plan->abort_callback };

    watch->run.attribution = GGSCOPE_ATTRIBUTION_SPANS;
    ggscope_run_open_span(&watch->run);
    if (watch->run.timed)
        watch->mark = ggscope_now_ns();
    borrow(&loop);
    int status = compute(graph, plan);
    give_back(&loop);
    return status;
}

/* ---- Without a hook on ggml_graph_compute ---- */

static void begin(struct ggscope_watch *watch)
{
    if (watch->run.attribution != GGSCOPE_ATTRIBUTION_SPANS)
        return;

    struct loop *loop = watch->data ? watch->data : (watch->data = calloc(1, sizeof *loop));
    if (loop)
        loop->place = ggscope_cpu_callback_find(watch->backend, watch->choice->set_abort_callback);
    if (!loop || !loop->place) {
        watch->run.attribution = GGSCOPE_ATTRIBUTION_NONE;
        watch->trouble = "its abort callback could not be found";
        return;
    }
    loop->watch = watch;
    watch->run.span_named = true;
    watch->on_is_empty = await_last_node;
    borrow(loop);
}

static void end(struct ggscope_watch *watch)
{
    struct loop *loop = watch->data;

    if (loop && loop->watch) {
        give_back(loop);
        loop->watch = NULL;
    }
}

static void release(struct ggscope_watch *watch)
{
    free(watch->data);
    watch->data = NULL;
}

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    (void)timed;
    if (ggscope_ggml_device_type(ggml, device) != GGSCOPE_DEVICE_CPU)
        return false;

    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device);
    void *set = reg ? ggml->backend_reg_get_proc_address(reg, "ggml_backend_set_abort_callback") : NULL;
    choice->observer = &ggscope_observer_cpu;
    if (!ggscope_os_object_calls_hook(set, "ggml_graph_compute"))
        choice->set_abort_callback = (ggscope_cpu_callback_setter)ggscope_os_function_at(set);
    return true;
}

const struct ggscope_observer ggscope_observer_cpu = {
    .name = "cpu",
    .attribution = GGSCOPE_ATTRIBUTION_SPANS,
    .claim = claim,
    .begin = begin,
    .end = end,
    .release = release,
};
