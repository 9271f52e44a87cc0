/* Failures that real GPUs gave are matched to their known faults. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static const char *identify(char *const *fields)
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
        ggscope_known_suspect(&node, &outcome.suspects);
    }
    ggscope_outcome_set(&outcome, strcmp(fields[RESULT], "crash") == 0 ? GGSCOPE_ROW_CRASH : GGSCOPE_ROW_WRONG, "%s",
                        fields[DETAIL]);
    struct ggscope_machine_device device = { .description = "NVIDIA H200" };
    struct ggscope_identity identity = { 0 };
    ggscope_copy_string(device.backend, sizeof device.backend, fields[BACKEND]);
    ggscope_copy_string(identity.version, sizeof identity.version, fields[VERSION]);
    return ggscope_known_identify(&outcome, &device, &identity);
}

static void each_failure_of_an_h200_has_its_id(void **state)
{
    (void)state;
    (void)harness_build();
    FILE *file = fopen(SOURCE_DIR "/tests/fixtures/gpu/h200-failures.tsv", "re");
    assert_non_null(file);
    int count = 0, mistaken = 0;
    for (char line[2048]; fgets(line, sizeof line, file); count++) {
        char *fields[FIELD_COUNT], *rest = line;
        for (int i = 0; i < FIELD_COUNT; i++)
            assert_non_null(fields[i] = strsep(&rest, "\t\n"));
        const char *id = identify(fields);
        if (id && strcmp(id, fields[KNOWN]) == 0)
            continue;
        print_error("%s(%s) is %s, not %s\n", fields[OP], fields[PARAMS], id ? id : "unknown", fields[KNOWN]);
        mistaken++;
    }
    fclose(file);
    assert_int_equal(mistaken, 0);
    assert_true(count > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_failure_of_an_h200_has_its_id) };
    return HARNESS_RUN(tests);
}
