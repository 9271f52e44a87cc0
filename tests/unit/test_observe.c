/* Tying events to nodes, with the orders of events that ggml's backends produce, on real graphs and with no GPU. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tracer/observe/cpu_spans.h"
#include "tracer/observe/cuda/replay.h"
#include "tracer/observe/work.h"

#define MAX_NODES 16

static struct ggscope_run run;
static struct ggscope_node_outcome outcomes[MAX_NODES];
static struct ggscope_node_outcome untied;
static struct ggml_tensor *nodes[MAX_NODES];

/* A chain with a node for each letter: Add, Mul, Norm, View. */
static void start(const char *ops, enum ggscope_attribution attribution)
{
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggml_context *context = harness_context();
    struct ggml_tensor *leaf = ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 4, 4);
    struct ggml_tensor *last = leaf;
    size_t count = strlen(ops);

    ggscope_work_bind(ggml);
    for (size_t i = 0; i < count; i++) {
        nodes[i] = last = ops[i] == 'A'   ? ggml->add(context, last, leaf)
                          : ops[i] == 'M' ? ggml->mul(context, last, leaf)
                          : ops[i] == 'N' ? ggml->rms_norm(context, last, 0)
                                          : ggml->reshape_4d(context, last, 4, 4, 1, 1);
    }
    ggml->build_forward_expand(ggml->new_graph_custom(context, 32, false), last);
    assert_true(ggscope_run_start(&run, nodes, (int32_t)count, attribution, true));
}

/* A digit is the walk's question about that node, and a letter from 'a' is another caller's. K is a kernel, F a fill,
 * and | the end of a CPU span. */
static void play(const char *events)
{
    static const char callers[2] = { 0 };

    for (; *events; events++) {
        if (*events >= '0' && *events <= '9')
            ggscope_run_reach(&run, nodes[*events - '0'], &callers[0]);
        else if (*events >= 'a' && *events <= 'j')
            ggscope_run_reach(&run, nodes[*events - 'a'], &callers[1]);
        else if (*events == '|')
            assert_non_null(ggscope_run_close_span(&run));
        else
            assert_non_null(ggscope_run_launch(&run, *events == 'K' ? GGSCOPE_LAUNCH_KERNEL : GGSCOPE_LAUNCH_TRANSFER));
    }
}

/* For each node its launches, or Fused, Host, - for no work, ? for unknown, x for not run; then the untied launches. */
static const char *judge(bool succeeded)
{
    static const char letters[] = { [GGSCOPE_EXECUTION_FUSED] = 'F',
                                    [GGSCOPE_EXECUTION_HOST] = 'H',
                                    [GGSCOPE_EXECUTION_NO_WORK] = '-',
                                    [GGSCOPE_EXECUTION_UNKNOWN] = '?',
                                    [GGSCOPE_EXECUTION_NOT_RUN] = 'x' };
    static char text[MAX_NODES + 3];
    char *next = text;

    ggscope_run_judge(&run, succeeded, outcomes, &untied);
    for (int32_t i = 0; i < run.node_count; i++) {
        char launches = (char)('0' + outcomes[i].kernels + outcomes[i].transfers);
        *next++ = (char)(outcomes[i].execution == GGSCOPE_EXECUTION_RAN ? launches : letters[outcomes[i].execution]);
    }
    *next++ = '+';
    *next++ = (char)('0' + untied.kernels + untied.transfers);
    *next = '\0';
    return text;
}

static void test_walks(void **state)
{
    static const struct {
        const char *ops, *events, *expected;
    } rows[] = {
        { "ANMVA", "0K1K34KK", "11F-2+0" },
        { "ANMV", "dcF0K1K3", "11F-+1" },   /* Vulkan: looks for the last node, and fills a buffer */
        { "ANMA", "abcd0K1K3K", "11F1+0" }, /* CUDA: surveys the graph first */
        { "NM", "ab0K", "1F+0" },
        { "ANM", "012F0K1K2K", "111+1" }, /* older Vulkan: a dry run, then a fill */
        { "AVM", "0bcK", "1-F+0" },       /* looks ahead past a view, and fuses */
        { "AVM", "0bcK12K", "1-1+0" },    /* looks ahead, and does not */
        { "AMA", "0K1aK2bK", "111+0" },   /* asks about sources */
        { "VA", "b01aK", "-1+0" },        /* ... of which one is the first node */
        { "AMA", "0K12K", "1H1+0" },      /* reached, and nothing launched */
        { "AMAA", "0K13K", "1H?1+0" },    /* skipped, but there is no kernel to be part of */
        { "AM", "KK", "??+2" },           /* no walk */
    };

    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        start(rows[i].ops, GGSCOPE_ATTRIBUTION_WALK);
        play(rows[i].events);
        assert_string_equal(judge(true), rows[i].expected);
    }
}

static void test_cpu_spans_are_named_from_their_number(void **state)
{
    static const struct {
        const char *events;
        bool is_known;
        const char *expected, *nodes; /* of the spans, with . for none */
    } rows[] = {
        { "|||||", true, "0-000+0", "0.234" },
        { "||||", true, "0-000+0", "0234" },
        { "|||", true, "0-0F0+0", "024" },
        { "||", false, "0-000+0", ".." },
    };

    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        start("AVNMA", GGSCOPE_ATTRIBUTION_SPANS);
        play(rows[i].events);
        assert_int_equal(ggscope_cpu_spans_predict(&run), rows[i].is_known);
        assert_string_equal(judge(true), rows[i].expected);
        for (size_t span = 0; span < run.launch_count; span++)
            assert_int_equal(run.launches[span].node,
                             rows[i].nodes[span] == '.' ? GGSCOPE_NO_NODE : rows[i].nodes[span] - '0');
    }
}

static void test_a_failed_graph_blames_nothing_on_the_host(void **state)
{
    (void)state;
    start("AMA", GGSCOPE_ATTRIBUTION_WALK);
    play("0K1");
    assert_string_equal(judge(false), "1xx+0");
}

static void test_a_stepped_node(void **state)
{
    static const char *const rows[][2] = { { "KK", "2+0" }, { "", "H+0" }, { "F0KaK", "2+1" }, { "aF0F", "1+1" } };

    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        start("A", GGSCOPE_ATTRIBUTION_ALONE);
        play(rows[i][0]);
        assert_string_equal(judge(true), rows[i][1]);
    }
}

static void test_nodes_with_nothing_to_do(void **state)
{
    const struct ggscope_ggml *ggml = &harness_build()->ggml;

    (void)state;
    start("AM", GGSCOPE_ATTRIBUTION_WALK);
    nodes[1]->flags &= ~GGSCOPE_FLAG_COMPUTE;
    play("0K1");
    assert_string_equal(judge(true), "1-+0");

    struct ggml_context *context = harness_context();
    struct ggml_tensor *update = ggml->set_rows(context, ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 4, 4),
                                                ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 4, 0),
                                                ggml->new_tensor_1d(context, GGSCOPE_TYPE_I64, 0));
    update->flags |= GGSCOPE_FLAG_COMPUTE;
    assert_false(ggscope_has_work(update));
}

static void test_cpu_spans(void **state)
{
    static const struct {
        const char *ops, *events, *expected, *span_nodes;
    } rows[] = {
        { "ANMA", "0||3a|", "00F0+0", "013" }, { "NMVNMA", "||5|", "0F-0F0+0", "035" }, /* two fused groups in a row */
        { "ANM", "0||", "00F+0", "01" },                                                /* one at the end */
        { "AVA", "0|1|2|", "0-0+0", "0-2" }, /* older versions spend a turn on views */
        { "NMAN", "||", "0000+0", "--" },    /* groups that cannot be told apart are not guessed at */
    };

    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        start(rows[i].ops, GGSCOPE_ATTRIBUTION_SPANS);
        play(rows[i].events);
        assert_string_equal(judge(true), rows[i].expected);
        assert_int_equal(run.launch_count, strlen(rows[i].span_nodes));
        for (size_t j = 0; j < run.launch_count; j++)
            assert_int_equal(run.launches[j].node < 0 ? '-' : '0' + run.launches[j].node, rows[i].span_nodes[j]);
    }
}

static void test_addresses(void **state)
{
    static float memory[48];

    (void)state;
    start("AVAAA", GGSCOPE_ATTRIBUTION_ADDRESS);
    nodes[0]->data = nodes[1]->data = nodes[2]->data = memory; /* a result reuses an earlier one's memory */
    nodes[3]->data = memory + 32;
    nodes[4]->data = memory + 16;
    for (const char *offset = "\1\5\11\1\21"; *offset; offset++)
        assert_non_null(ggscope_run_launch_writing(&run, memory + *offset - 1));
    assert_string_equal(judge(true), "3-1H1+0");

    assert_non_null(ggscope_run_launch_writing(&run, &run));
    assert_string_equal(judge(true), "3-1?1+1");
}

static void test_replays(void **state)
{
    static const struct {
        size_t executable;
        const char *ops, *events, *expected;
    } rows[] = {
        { 0, "NMA", "abc0K2KF", "1F2+0" },  { 0, "NMA", "abc", "1F2+0" },
        { 1, "NMA", "abc", "???+0" }, /* never captured */
        { 1, "A", "a0K", "1+0" },           { 0, "NMA", "", "1F2+0" },
        { 0, "NMA", "abc0K1K2K", "111+0" },                               /* updated */
        { 1, "NMA", "abcF0K2K", "1F1+1" },                                /* an upload before the capture */
        { 1, "NMA", "abcF", "1F1+1" },                                    /* and before the replay */
        { 1, "NM", "abF", "??+1" },         { 1, "VA", "ab01F", "-1+0" }, /* a graph of one copy */
        { 1, "VA", "ab", "-1+0" },          { 0, "NMA", "abc", "111+0" },
        { 0, "NM", "ab", "??+0" },
    };
    static const char executables[2] = { 0 };
    struct ggscope_captures captures = { 0 };

    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        start(rows[i].ops, GGSCOPE_ATTRIBUTION_WALK);
        play(rows[i].events);
        ggscope_captures_launch(&captures, &executables[rows[i].executable], &run);
        assert_string_equal(judge(true), rows[i].expected);
    }
    for (uintptr_t executable = 1; executable < 5000; executable++) {
        for (run.launch_count = 0; run.launch_count < 200;)
            play("K");
        ggscope_captures_launch(&captures, (const void *)executable, &run);
    }
    assert_in_range(captures.size_bytes, 1 << 20, 4 << 20);
    ggscope_captures_free(&captures);
}

static void test_activities(void **state)
{
    const struct ggscope_cuda_call replay = { 7, 0, 3 };
    const struct ggscope_cuda_call direct[] = { { UINT32_MAX, 0, 1 }, { 1, 1, 1 }, { 2, 2, 1 } };
    /* Two streams of one replay, out of order. */
    struct ggscope_cuda_activity replayed[] = { { 7, 0x200000002, 110, 130, NULL },
                                                { 7, 0x200000000, 100, 105, NULL },
                                                { 7, 0x200000001, 140, 150, NULL } };
    /* A copy in two parts, and a launch that could not be timed. */
    struct ggscope_cuda_activity launched[] = {
        { 1, 0, 30, 40, NULL }, { UINT32_MAX, 0, 10, 20, NULL }, { 1, 0, 41, 45, NULL }, { 2, 0, 0, 0, NULL }
    };

    (void)state;
    start("AMA", GGSCOPE_ATTRIBUTION_WALK);
    play("0K1K2K");
    assert_false(ggscope_activities_match(&run, &replay, 1, replayed, 2));
    assert_int_equal(run.launches[0].end_ns, 0);
    assert_int_equal(run.device_ns, 30);
    assert_true(ggscope_activities_match(&run, &replay, 1, replayed, 3));
    assert_int_equal(run.launches[1].start_ns, 130); /* within a replay, a gap is the next kernel's */
    assert_int_equal(run.launches[1].end_ns, 150);
    assert_int_equal(run.launches[2].end_ns, 130);

    start("AMA", GGSCOPE_ATTRIBUTION_WALK);
    play("0K1F2K");
    assert_false(ggscope_activities_match(&run, direct, 3, launched, 4));
    assert_int_equal(run.launches[0].start_ns, 10);
    assert_int_equal(run.launches[1].end_ns - run.launches[1].start_ns, 15);
    assert_int_equal(run.launches[2].end_ns, 0);
    assert_int_equal(run.device_ns, 35);

    /* Each kernel starts early, and waits for the one before it. The device then waits for the third launch. */
    struct ggscope_cuda_activity overlapping[] = { { UINT32_MAX, 0, 10, 20, NULL },
                                                   { 1, 0, 12, 50, NULL },
                                                   { 2, 0, 70, 75, NULL } };
    start("AMA", GGSCOPE_ATTRIBUTION_WALK);
    play("0K1K2K");
    assert_true(ggscope_activities_match(&run, direct, 3, overlapping, 3));
    assert_int_equal(run.launches[1].start_ns, 20);
    assert_int_equal(run.launches[2].start_ns, 70);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_walks),
        cmocka_unit_test(test_cpu_spans_are_named_from_their_number),
        cmocka_unit_test(test_a_failed_graph_blames_nothing_on_the_host),
        cmocka_unit_test(test_a_stepped_node),
        cmocka_unit_test(test_nodes_with_nothing_to_do),
        cmocka_unit_test(test_cpu_spans),
        cmocka_unit_test(test_addresses),
        cmocka_unit_test(test_replays),
        cmocka_unit_test(test_activities),
    };
    int status = HARNESS_RUN(tests);

    ggscope_run_free(&run);
    return status;
}
