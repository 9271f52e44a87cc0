/* The recorder and the reader together. A process opens one recording, so each is made in a child. */
#include "harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "record/read/workload.h"
#include "report/names.h"
#include "report/summary.h"

#define VERSION_1 SOURCE_DIR "/tests/fixtures/trace/version-1.trace"
#define THREAD_COUNT 3
#define LENGTH_COUNT 40000

static struct ggscope_error err;

static struct ggscope_record_split *make_split(uint64_t graph)
{
    struct ggscope_device_facts gpu = { .name = "GPU0", .type = GGSCOPE_DEVICE_GPU, .observer = "vulkan" };
    return ggscope_record_split(&(struct ggscope_split_facts){ .device = ggscope_record_device(&gpu), .graph = graph });
}

static void run_node(struct ggscope_record_split *split, const char *op, int64_t length, int layer)
{
    struct ggscope_node node = { .dst = { .type = "f32", .ne = { length, 1, 1, 1 } } };
    char name[32];
    ggscope_copy_string(node.op, sizeof node.op, op);
    snprintf(name, sizeof name, "kq-%d", layer);
    struct ggscope_record_site *site =
        ggscope_record_site(&(struct ggscope_site_facts){ .split = split, .node = &node, .name = name });
    ggscope_record_runs(site, GGSCOPE_EVIDENCE_RAN, 1, 2, 0);
    ggscope_record_time(site, GGSCOPE_EVIDENCE_RAN, (uint64_t)length, 7);
}

/* The child is killed at the end, so nothing can be left for an orderly exit to do. */
static struct ggscope_trace *record(const char *path, void (*program)(void), rlim_t size_limit)
{
    pid_t pid = fork();
    if (pid == 0) {
        if (size_limit)
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){ size_limit, size_limit });
        if (ggscope_record_open(path, GGSCOPE_TRACE_TIME, NULL) == GGSCOPE_OK || size_limit)
            program();
        raise(SIGKILL);
    }
    int status = 0;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(WTERMSIG(status), SIGKILL);
    struct ggscope_trace *trace = NULL;
    ggscope_trace_load(path, &trace, &err);
    return trace;
}

static void assert_totals(const struct ggscope_trace *trace, size_t op_count, uint64_t runs_each)
{
    struct ggscope_summary summary = { 0 };
    assert_non_null(trace);
    assert_ok(ggscope_summarize(trace, GGSCOPE_BY_OP, NULL, &summary, &err), &err);
    assert_int_equal(summary.count, op_count);
    for (size_t i = 0; i < summary.count; i++) {
        assert_int_equal(summary.rows[i].runs, runs_each);
        assert_int_equal(summary.rows[i].launches, 2 * runs_each);
        assert_int_equal(summary.rows[i].elapsed_ns, 7 * runs_each);
    }
    assert_false(trace->header->flags & GGSCOPE_TRACE_LOST);
    ggscope_summary_free(&summary);
}

static void *run_thousand_shapes(void *unused)
{
    for (int i = 0; i < 20000; i++)
        run_node(make_split(1), "ADD", 1 + i % 1000, 0);
    return unused;
}

static void run_threads_in_two_processes(void)
{
    pid_t other = fork();
    pthread_t threads[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, run_thousand_shapes, NULL);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    if (other > 0)
        waitpid(other, NULL, 0);
}

static void threads_and_processes_share_records_and_lose_no_count(void **state)
{
    (void)state;
    struct ggscope_trace *trace = record(harness_scratch("shared"), run_threads_in_two_processes, 0);
    assert_totals(trace, 1, 2 * THREAD_COUNT * 20000);
    assert_int_equal(trace->site_count, 1000);
    assert_int_equal(trace->device_count, 1);
    ggscope_trace_free(trace);
}

/* A new shape and a new graph for every token, and an op that first runs when the file is long full. */
static void run_for_hours(void)
{
    for (int length = 1; length <= LENGTH_COUNT; length++)
        for (int layer = 0; layer < 4; layer++)
            run_node(make_split((uint64_t)length), layer % 2 ? "SOFT_MAX" : "MUL_MAT", length, layer);
    for (int i = 0; i < 2 * LENGTH_COUNT; i++)
        run_node(make_split(0), "ARGMAX", LENGTH_COUNT + 1, 0);
}

static void a_full_trace_drops_lengths_then_names_then_shapes_but_keeps_exact_totals(void **state)
{
    (void)state;
    const char *path = harness_scratch("full");
    struct ggscope_trace *trace = record(path, run_for_hours, GGSCOPE_TRACE_FULL_SIZE / 4);
    assert_totals(trace, 3, 2 * LENGTH_COUNT);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_size, GGSCOPE_TRACE_FULL_SIZE / 4);

    size_t exact = 0, named = 0, shaped = 0;
    for (size_t i = 0; i < trace->site_count; i++) {
        exact += !trace->sites[i].stored->merged;
        named += trace->sites[i].name[0] != '\0';
        shaped += trace->sites[i].shape != NULL;
    }
    assert_in_range(exact, 1000, named - 1);
    assert_in_range(named, 10000, shaped - 1);
    assert_int_equal(trace->site_count - shaped, 3);

    assert_int_equal(trace->event_count, trace->header->timeline_capacity);
    assert_int_equal(trace->events[0].start_ns, 1);
    assert_string_equal(trace->events[trace->event_count - 1].site->op, "ARGMAX");

    struct ggscope_workload workload = { 0 };
    assert_ok(ggscope_workload_load(path, &workload, &err), &err);
    assert_contains(workload.warning, "filled up");
    ggscope_workload_free(&workload);
    ggscope_trace_free(trace);
}

static void a_file_size_limit_gives_a_smaller_trace_or_none_but_no_signal(void **state)
{
    (void)state;
    struct ggscope_trace *trace = record(harness_scratch("small"), run_for_hours, 100000);
    assert_totals(trace, 3, 2 * LENGTH_COUNT);
    ggscope_trace_free(trace);
    assert_null(record(harness_scratch("none"), run_for_hours, 1000));
    assert_contains(err.message, "No such file");
}

static void run_many_ops(void)
{
    char op[16];
    for (int i = 0; i < 2000; i++) {
        snprintf(op, sizeof op, "OP_%d", i);
        run_node(make_split(1), op, 1, 0);
    }
}

static void what_finds_no_room_at_all_is_flagged(void **state)
{
    (void)state;
    struct ggscope_trace *trace = record(harness_scratch("lost"), run_many_ops, 100000);
    assert_non_null(trace);
    assert_true(trace->header->flags & GGSCOPE_TRACE_LOST);
    ggscope_trace_free(trace);
}

static void a_workload_has_each_working_node_once_with_its_producer(void **state)
{
    (void)state;
    static const char *const ops[] = { "GET_ROWS", "RMS_NORM", "MUL", "MUL_MAT", "CONT", "SOFT_MAX", "SQR", "SQRT" };
    struct ggscope_workload workload = { 0 };
    struct ggscope_case_list list = { 0 };
    assert_ok(ggscope_workload_load(VERSION_1, &workload, &err), &err);
    assert_ok(ggscope_workload_cases(&workload, &list, &err), &err);
    assert_int_equal(list.count, GGSCOPE_COUNT(ops));
    for (size_t i = 0; i < list.count; i++)
        assert_string_equal(list.items[i].op, ops[i]);
    assert_int_equal(list.items[3].count, 20);
    assert_string_equal(list.items[3].params, "dst=f32[100,10],src0=f16[100,100],src1=f32[100,10]");
    assert_int_equal(workload.nodes[3].elapsed_ns, 4000000);
    assert_ptr_equal(workload.nodes[4].producers[0], &workload.nodes[3]);
    assert_null(workload.nodes[0].producers[0]);
    assert_string_equal(workload.warning, "");
    ggscope_case_list_free(&list);
    ggscope_workload_free(&workload);
}

static void assert_refused(const struct ggscope_trace_header *header, size_t size, const char *message)
{
    struct ggscope_trace *trace = NULL;
    assert_int_equal(ggscope_trace_parse(header, size, &trace, &err), GGSCOPE_ERR_INPUT);
    assert_contains(err.message, message);
}

#define ASSERT_REFUSED_WITH(field, value, message) \
    do {                                           \
        __typeof__((field) + 0) saved = (field);   \
        (field) = (value);                         \
        assert_refused(header, size, message);     \
        (field) = saved;                           \
    } while (0)

static void damage_is_named(void **state)
{
    (void)state;
    struct ggscope_trace *trace = NULL;
    assert_ok(ggscope_trace_load(VERSION_1, &trace, &err), &err);
    struct ggscope_trace_header *header = trace->header;
    struct ggscope_record_site *site = (struct ggscope_record_site *)trace->sites[0].stored;
    struct ggscope_record_shape *shape = (struct ggscope_record_shape *)trace->sites[0].shape;
    size_t size = header->records_end;
    assert_refused(header, size - 8, "cut short");
    assert_refused(header, 100, "cut short");
    ASSERT_REFUSED_WITH(header->version, GGSCOPE_TRACE_VERSION + 1, "needs a newer ggscope");
    ASSERT_REFUSED_WITH(header->version, 1U << 24, "byte order");
    ASSERT_REFUSED_WITH(header->timeline_capacity, UINT32_MAX, "header is damaged");
    ASSERT_REFUSED_WITH(site->head.size, 16, "is damaged");
    ASSERT_REFUSED_WITH(site->split, site->op, "is damaged");
    ASSERT_REFUSED_WITH(site->name, UINT32_MAX - 7, "is damaged");
    ASSERT_REFUSED_WITH(site->kernels, INT64_MAX, "is damaged");
    ASSERT_REFUSED_WITH(shape->tensors[0].ne[1], -1, "is damaged");
    ggscope_trace_free(trace);
}

static void a_record_that_was_never_finished_is_passed_over(void **state)
{
    (void)state;
    struct ggscope_trace *whole = NULL, *trace = NULL;
    assert_ok(ggscope_trace_load(VERSION_1, &whole, &err), &err);
    struct ggscope_record_site *sized = (struct ggscope_record_site *)whole->sites[0].stored;
    sized->head.kind = GGSCOPE_RECORD_UNFINISHED;
    memset((void *)whole->sites[1].stored, 0, sized->head.size);
    assert_ok(ggscope_trace_parse(whole->header, whole->header->records_end, &trace, &err), &err);
    assert_int_equal(trace->site_count, whole->site_count - 2);
    assert_string_equal(trace->sites[0].op, "MUL");
    ggscope_trace_free(trace);
    ggscope_trace_free(whole);
}

static void layers_are_read_from_names(void **state)
{
    (void)state;
    static const struct {
        const char *name, *pattern;
        int layer;
    } rows[] = {
        { "ffn_up-12", "ffn_up-*", 12 },
        { "Qcur-3 (reshaped) (permuted)", "Qcur-*", 3 },
        { "cache_k_l7 (view)", "cache_k_l*", 7 },
        { "blk.0.attn_q.weight", "blk.*.attn_q.weight", 0 },
        { "encoder.blocks.2.mlp.0.weight", "encoder.blocks.*.mlp.0.weight", 2 },
        { "Vulkan0#l_out-5#0", "l_out-*", 5 },
        { "CUDA0#k-2 (view)#0 (permuted)", "k-*", 2 },
        { "foo#1 bar", "foo#1 bar", GGSCOPE_NO_LAYER },
        { "a#b#c (left)", "a#b#c (left)", GGSCOPE_NO_LAYER },
        { "CUDA0#foo#1 bar#0", "foo#1 bar", GGSCOPE_NO_LAYER },
        { "CUDA0#k (view) (reshaped) (permuted) (transposed) (cont) (resha", "k", GGSCOPE_NO_LAYER },
        { "result_output", "result_output", GGSCOPE_NO_LAYER },
        { "node_42", "node_42", GGSCOPE_NO_LAYER },
        { "conv-3x3", "conv-3x3", GGSCOPE_NO_LAYER },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_text pattern = { 0 };
        ggscope_name_pattern(rows[i].name, &pattern);
        assert_string_equal(ggscope_text_string(&pattern), rows[i].pattern);
        assert_int_equal(ggscope_name_layer(rows[i].name), rows[i].layer);
        ggscope_text_free(&pattern);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_and_processes_share_records_and_lose_no_count),
        cmocka_unit_test(a_full_trace_drops_lengths_then_names_then_shapes_but_keeps_exact_totals),
        cmocka_unit_test(a_file_size_limit_gives_a_smaller_trace_or_none_but_no_signal),
        cmocka_unit_test(what_finds_no_room_at_all_is_flagged),
        cmocka_unit_test(a_workload_has_each_working_node_once_with_its_producer),
        cmocka_unit_test(damage_is_named),
        cmocka_unit_test(a_record_that_was_never_finished_is_passed_over),
        cmocka_unit_test(layers_are_read_from_names),
    };
    return HARNESS_RUN(tests);
}
