/* Records a run with known numbers through the real recorder, so that a report can be checked to the digit.
 *
 *   trace-sample before   two layers, with every kind of evidence and every cause
 *   trace-sample after    the same model with no fallback but the placement, and a faster MUL_MAT
 *   trace-sample markup   as before, with names that are markup, a formula and terminal controls
 *   trace-sample partial  as after, with a note that something is missing, and a footnote
 *   trace-sample sampled  as after, with GPU0's last node and its untied time estimated for 30 more runs
 *   trace-sample wait     as before, then stays inside a node: prints each SIGINT and SIGUSR1, and ends on SIGUSR2 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "record/write/writer.h"

#define GRAPH_COUNT 10
#define MARKUP "=<b>|\033[2J'\"\xff"

struct step {
    const char *op, *name, *source_name;
    enum ggscope_evidence evidence;
    enum ggscope_cause cause;
    uint64_t kernels, transfers, elapsed_us;
};

static uint64_t clock_ns = 1000000;
static bool timed;

static struct ggscope_layout matrix(const char *type, int64_t columns, int64_t rows, uint32_t storage)
{
    uint64_t size = strcmp(type, "f16") == 0 ? 2 : 4, whole = size * (uint64_t)(columns * rows);
    struct ggscope_layout layout = { .ne = { columns, rows, 1, 1 },
                                     .nb = { size, size * (uint64_t)columns, whole, whole },
                                     .storage = storage };
    ggscope_copy_string(layout.type, sizeof layout.type, type);
    return layout;
}

static struct ggscope_node make_node(const char *op)
{
    struct ggscope_node node = { .dst = matrix("f32", 100, 10, 0), .src[0] = matrix("f32", 100, 10, 1) };
    ggscope_copy_string(node.op, sizeof node.op, op);
    if (strcmp(op, "MUL_MAT") == 0)
        node.src[0] = matrix("f16", 100, 100, 1);
    if (strcmp(op, "MUL_MAT") == 0 || strcmp(op, "MUL") == 0)
        node.src[1] = matrix("f32", 100, 10, 2);
    if (strcmp(op, "GET_ROWS") == 0)
        node.src[1] = matrix("i32", 10, 1, 2);
    if (strcmp(op, "SQR") == 0)
        node.src[0] = matrix("f16", 100, 10, 1), node.dst = matrix("f16", 100, 10, 0);
    return node;
}

static struct ggscope_record_site *run_step(struct ggscope_record_split *split, uint32_t position, struct step step,
                                            struct ggscope_record_site *producer)
{
    struct ggscope_node node = make_node(step.op);
    bool refused = step.cause == GGSCOPE_CAUSE_UNSUPPORTED;
    struct ggscope_record_site *site = ggscope_record_site(&(struct ggscope_site_facts){
        .split = split,
        .node = &node,
        .name = step.name,
        .source_name = step.source_name,
        .cause = step.cause,
        .position = position,
        .reason = refused ? "refused for type f16; f32 is accepted" : NULL,
        .nearest = refused ? "SQR(dst=f32[100,10],src0=f32[100,10])" : NULL,
        .producers = { producer },
    });
    ggscope_record_runs(site, step.evidence, 1, step.kernels, step.transfers);
    if (timed)
        ggscope_record_time(site, step.evidence, clock_ns, step.elapsed_us * 1000);
    clock_ns += step.elapsed_us * 1000;
    return site;
}

/* `steps` ends with an empty one. */
static struct ggscope_record_split *run_split(struct ggscope_record_device *device, uint32_t index,
                                              const struct step *steps, struct ggscope_record_site **last)
{
    uint32_t count = 0;
    while (steps[count].op)
        count++;
    struct ggscope_record_split *split = ggscope_record_split(
        &(struct ggscope_split_facts){ .device = device, .graph = 77, .index = index, .node_count = count });
    struct ggscope_record_activity *activity = ggscope_record_enter(split);
    uint64_t start_ns = clock_ns;
    *last = NULL;
    for (uint32_t i = 0; i < count; i++)
        *last = run_step(split, i, steps[i], *last);
    ggscope_record_split_run(split, timed ? start_ns : 0, timed ? clock_ns - start_ns : 0);
    ggscope_record_leave(activity);
    return split;
}

static void wait_inside(struct ggscope_record_split *split, struct ggscope_record_site *site)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGUSR1);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    struct ggscope_record_activity *activity = ggscope_record_enter(split);
    ggscope_record_reach(activity, site);
    printf("%d\n", (int)getpid());
    int number = 0;
    while (fflush(stdout) == 0 && sigwait(&signals, &number) == 0 && number != SIGUSR2)
        puts(number == SIGINT ? "SIGINT" : "SIGUSR1");
    ggscope_record_leave(activity);
}

static struct ggscope_record_device *add_device(const char *name, enum ggscope_device_type type, const char *observer)
{
    return ggscope_record_device(&(struct ggscope_device_facts){
        .name = name, .backend = "Sample", .description = "a sample device", .type = type, .observer = observer });
}

int main(int argc, char **argv)
{
    struct ggscope_error err = { .message = "usage: trace-sample before|after|markup|partial|sampled|wait" };
    if (argc < 2 || ggscope_record_open(NULL, GGSCOPE_TRACE_TIME, &err) != GGSCOPE_OK) {
        puts(err.message);
        return argc < 2;
    }
    bool partial = strcmp(argv[1], "partial") == 0, sampled = strcmp(argv[1], "sampled") == 0;
    bool after = partial || sampled || strcmp(argv[1], "after") == 0, markup = strcmp(argv[1], "markup") == 0;
    timed = ggscope_record_mode() != GGSCOPE_TRACE_COUNTS;
    ggscope_record_process(&(struct ggscope_identity){ "0.12.0", "3c585b3", "/usr/lib/libggml-base.so" });
    struct ggscope_record_device *gpu = add_device(markup ? MARKUP : "GPU0", GGSCOPE_DEVICE_GPU, "vulkan");
    struct ggscope_record_device *cpu = add_device("CPU", GGSCOPE_DEVICE_CPU, NULL);
    ggscope_record_compile(gpu, 3, 0, timed ? 2000000000 : 0);

    const struct step embedding[] = {
        { "GET_ROWS", "embd", "token_embd.weight", .cause = GGSCOPE_CAUSE_PLACEMENT, .elapsed_us = 10 }, { 0 }
    };
    const struct step layers[] = {
        { "RMS_NORM", "norm-0", "embd", .kernels = 1, .elapsed_us = 20 },
        { "MUL", "attn_norm-0", "norm-0", .evidence = GGSCOPE_EVIDENCE_FUSED },
        { "MUL_MAT", markup ? MARKUP : "Qcur-0", "blk.0.attn_q.weight", .kernels = 2, .elapsed_us = after ? 100 : 200 },
        { "RESHAPE", "Qcur-0 (reshaped)", "Qcur-0", .evidence = GGSCOPE_EVIDENCE_NO_WORK },
        { "MUL_MAT", "node_4", "blk.1.attn_q.weight", .kernels = 2, .elapsed_us = after ? 100 : 200 },
        { "CONT", "node_5", "node_4", .transfers = 1, .elapsed_us = 5 },
        { "SOFT_MAX", "kq-1", "node_5", after ? GGSCOPE_EVIDENCE_RAN : GGSCOPE_EVIDENCE_HOST, .kernels = after,
          .elapsed_us = 50 },
        { 0 },
    };
    const struct step refused[] = {
        { "SQR", "result", "kq-1", .cause = GGSCOPE_CAUSE_UNSUPPORTED, .elapsed_us = 500 },
        { "MUL", "result_scaled", "result", GGSCOPE_EVIDENCE_FUSED, .cause = GGSCOPE_CAUSE_UNSUPPORTED },
        { 0 },
    };
    const struct step unseen[] = { { "SQRT", "root", "result", .elapsed_us = 0 }, { 0 } };

    struct ggscope_record_split *split = NULL;
    struct ggscope_record_site *site = NULL, *other = NULL;
    for (int graph = 0; graph < GRAPH_COUNT; graph++) {
        ggscope_record_graph();
        run_split(cpu, 0, embedding, &other);
        ggscope_record_copied(ggscope_record_copy("CPU", "GPU0", "embd"), 4000, timed ? clock_ns : 0, timed ? 3000 : 0);
        split = run_split(gpu, 1, layers, &site);
        ggscope_record_untied(split, 1, 0, timed ? 15000 : 0);
        if (!after) {
            run_split(cpu, 2, refused, &other);
            run_split(add_device("NPU0", GGSCOPE_DEVICE_ACCEL, NULL), 3, unseen, &other);
        }
    }
    if (sampled) {
        ggscope_record_runs(site, GGSCOPE_EVIDENCE_RAN, 30, 30, 0);
        ggscope_record_estimate(site, 1500000);
        ggscope_record_untied_estimate(split, 450000);
    }
    if (partial) {
        ggscope_record_note("A detail.", true);
        ggscope_record_note("A graph is missing.", false);
    }
    if (strcmp(argv[1], "wait") == 0)
        wait_inside(split, site);
    return 0;
}
