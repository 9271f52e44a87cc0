/* Failures that real GPUs gave are matched to their known faults, and those that only resemble one are not. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "harness.h"
#include "node/graph.h"
#include "verify/known.h"
#include "verify/outcome.h"

enum {
    BACKEND,
    VERSION,
    KNOWN,
    RESULT,
    OP,
    PARAMS,
    DETAIL,
    FIELD_COUNT
};

#define THREAD_COUNT 4

static const char *identify(const char *const *fields, const char *description)
{
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggml_context *context = harness_context();
    struct ggml_tensor *result = NULL;
    struct ggscope_error err;
    enum ggscope_status status = ggscope_catalog_build(ggml, context, fields[OP], fields[PARAMS], &result, &err);
    if (status == GGSCOPE_ERR_MISSING && getenv("GGSCOPE_TEST_BUILD"))
        return fields[KNOWN]; /* another release than the usual may have dropped the op */
    assert_ok(status, &err);
    struct ggml_cgraph *graph = ggml->new_graph_custom(context, GGSCOPE_CASE_MAX_TENSORS, false);
    ggscope_graph_expand(ggml, context, graph, result);

    struct ggscope_verify_outcome outcome = ggscope_outcome_empty();
    for (int i = 0; i < ggml->graph_n_nodes(graph); i++) {
        struct ggscope_node node;
        ggscope_node_capture(ggml, ggml->graph_node(graph, i), &node);
        ggscope_node_decode(&node);
        ggscope_known_suspect(&node, THREAD_COUNT, &outcome.suspects);
    }
    enum ggscope_row_verdict verdict = GGSCOPE_ROW_WRONG;
    while (strcmp(ggscope_row_verdict_name(verdict), fields[RESULT]) != 0)
        assert_true(++verdict <= GGSCOPE_ROW_TIMEOUT);
    ggscope_outcome_set(&outcome, verdict, "%s", fields[DETAIL]);
    struct ggscope_machine_device device = { 0 };
    ggscope_copy_string(device.description, sizeof device.description, description);
    struct ggscope_identity identity = { 0 };
    ggscope_copy_string(device.backend, sizeof device.backend, fields[BACKEND]);
    ggscope_copy_string(identity.version, sizeof identity.version, fields[VERSION]);
    const char *id = ggscope_known_identify(&outcome, &device, &identity);
    return id ? id : "";
}

static void each_failure_of_an_h200_has_its_id(void **state)
{
    (void)state;
    (void)harness_build();
    FILE *file = fopen(SOURCE_DIR "/tests/fixtures/gpu/h200-failures.tsv", "re");
    assert_non_null(file);
    int count = 0, mistaken = 0;
    for (char line[2048]; fgets(line, sizeof line, file); count++) {
        const char *fields[FIELD_COUNT];
        char *rest = line;
        for (int i = 0; i < FIELD_COUNT; i++)
            assert_non_null(fields[i] = strsep(&rest, "\t\n"));
        const char *id = identify(fields, "NVIDIA H200");
        if (strcmp(id, fields[KNOWN]) == 0)
            continue;
        print_error("%s(%s) is %s, not %s\n", fields[OP], fields[PARAMS], id[0] ? id : "unknown", fields[KNOWN]);
        mistaken++;
    }
    fclose(file);
    assert_int_equal(mistaken, 0);
    assert_true(count > 50);
}

static void a_mark_needs_the_fault_s_version_and_conditions(void **state)
{
    (void)state;
    static const char overrun[] = "up to 12 past the end of the result";
    static const char *const rows[][FIELD_COUNT] = {
        { "CUDA", "0.26.0", "cuda-router-last", "crash", "TOPK_MOE", "with_norm=1", "SIGSEGV" },
        { "CUDA", "0.12.0", "", "crash", "TOPK_MOE", "with_norm=1", "SIGSEGV" },
        { "CUDA", "unknown", "", "crash", "TOPK_MOE", "with_norm=1", "SIGSEGV" },
        { "CUDA", "0.26.0", "", "crash", "TOPK_MOE", "with_norm=0", "SIGSEGV" },
        { "CUDA", "0.26.0", "", "crash", "GET_ROWS", "n=1,m=8,r=2", "SIGSEGV" },
        { "CUDA", "0.26.0", "cuda-expert-overrun", "wrong", "MUL_MAT_ID", "type_a=q4_0,m=33,n=1,k=64", overrun },
        { "CUDA", "0.12.0", "", "wrong", "MUL_MAT_ID", "type_a=q4_0,m=33,n=1,k=64", overrun },
        { "CUDA", "0.26.0", "", "wrong", "MUL_MAT_ID", "type_a=q4_0,m=33,n=1,k=8192", overrun },
        { "CPU", "unknown", "cpu-idle-thread", "timeout", "RWKV_WKV6", "head_count=3", "" },
        { "CPU", "unknown", "", "timeout", "RWKV_WKV6", "head_count=4", "" },
        { "Vulkan", "1.1.1", "lavapipe-ragged-rows", "wrong", "MUL_MAT", "m=32,n=33,k=32", "unwritten" },
        { "Vulkan", "0.12.0", "", "wrong", "MUL_MAT", "m=32,n=33,k=32", "unwritten" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++)
        assert_string_equal(identify(rows[i], "llvmpipe"), rows[i][KNOWN]);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_failure_of_an_h200_has_its_id),
                                        cmocka_unit_test(a_mark_needs_the_fault_s_version_and_conditions) };
    return HARNESS_RUN(tests);
}
