/* Groups of nodes as text, and where a graph's tensors lie, on the real ggml. */
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "harness.h"
#include "node/graph.h"
#include "node/group.h"

#define NORM "RMS_NORM(dst=f32[64],src0=f32[64],eps=1e-06)"
#define PRODUCT "MUL(dst=f32[64],src0=f32[64],src1=f32[64]"

static const struct ggscope_ggml *ggml(void)
{
    return &harness_build()->ggml;
}

static struct ggml_cgraph *build_graph(const char *op, const char *params)
{
    struct ggml_context *context = harness_context();
    struct ggml_tensor *result = NULL;
    struct ggscope_error err;
    if (ggscope_catalog_build(ggml(), context, op, params, &result, &err) != GGSCOPE_OK)
        fail_msg("%s(%s): %s", op, params, err.message);
    struct ggml_cgraph *graph = ggml()->new_graph_custom(context, GGSCOPE_CASE_MAX_TENSORS, false);
    ggscope_graph_expand(ggml(), context, graph, result);
    return graph;
}

/* The text of the graph's last `count` nodes, or of all with 0. Returns their number. */
static size_t write_group(struct ggml_cgraph *graph, size_t count, struct ggscope_text *out)
{
    static struct ggscope_group group;
    size_t total = (size_t)ggml()->graph_n_nodes(graph);
    count = count ? count : total;
    assert_true(count <= total);
    assert_true(ggscope_group_capture(ggml(), ggml()->graph_nodes(graph) + total - count, count, &group));
    ggscope_text_truncate(out, 0);
    ggscope_group_format(&group, out);
    return count;
}

/* Each is also cut short in front, so that results and views of earlier nodes become inputs. */
static void every_fused_case_rebuilds_from_its_text_as_neighbours(void **state)
{
    (void)state;
    struct ggscope_case_list list = { 0 };
    struct ggscope_text text = { 0 }, again = { 0 };
    struct ggscope_error err;
    size_t fused_count = 0;
    assert_ok(ggscope_catalog_list(ggml(), NULL, &list, &err), &err);
    for (const struct ggscope_case *item = list.items; item < list.items + list.count; item++) {
        if (!ggscope_catalog_is_fused(item->op, item->params))
            continue;
        fused_count++;
        size_t count = write_group(build_graph(item->op, item->params), 0, &text);
        for (size_t kept = count; kept >= 2 && kept + 2 >= count; kept--) {
            write_group(build_graph(item->op, item->params), kept, &text);
            write_group(build_graph(GGSCOPE_GROUP_OP, text.data), kept, &again);
            assert_string_equal(again.data, text.data);
        }
    }
    assert_true(fused_count > 500);
    ggscope_text_free(&text);
    ggscope_text_free(&again);
    ggscope_case_list_free(&list);
}

static void links_name_results_and_shared_inputs(void **state)
{
    (void)state;
    struct ggscope_text text = { 0 };
    write_group(build_graph("MUL_MAT_VEC_FUSION", "n=8,k=32"), 0, &text);
    assert_string_equal(text.data, "MUL_MAT(dst=f32[8],src0=f16[32,8],src1=f32[32])+"
                                   "MUL_MAT(dst=f32[8],src0=f16[32,8],src1=f32[32],src1.from=0.src1)+"
                                   "SWIGLU(dst=f32[8],src0=f32[8],src1=f32[8],src0.from=0,src1.from=1)+"
                                   "ADD(dst=f32[8],src0=f32[8],src1=f32[8],src0.from=2)");
    ggscope_text_free(&text);
}

static void a_bad_group_says_what_is_wrong(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "", "node 0 of the group: expected OP(dst=...)" },
        { NORM "+", "node 1 of the group: expected OP(dst=...)" },
        { NORM PRODUCT ")", "expected \"+\" between nodes" },
        { NORM "+" PRODUCT ",src0.from=1)", "name an earlier node" },
        { NORM "+" PRODUCT ",src0.from=0.dst)", "name an earlier node" },
        { NORM "+" PRODUCT ",src0.from=0,src0.from=0)", "must be given once" },
        { NORM "+" PRODUCT ",src0.from=0.src1)", "src0 differs from the tensor of node 0" },
        { NORM "+" PRODUCT ",src2.from=0)", "src2 differs from the tensor of node 0" },
        { NORM "+SQR(dst=f32[32],src0=f32[32],src0.from=0)", "src0 differs from the tensor of node 0" },
        { NORM "+" PRODUCT ",esp=1)", "node 1 of the group: a MUL node has no key \"esp\"" },
    };
    struct ggscope_error err;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        assert_int_equal(ggscope_catalog_check(GGSCOPE_GROUP_OP, rows[i][0], &err), GGSCOPE_ERR_INPUT);
        assert_contains(err.message, rows[i][1]);
    }
    struct ggscope_text text = { 0 };
    for (int i = 0; i <= GGSCOPE_GROUP_MAX_NODES; i++)
        ggscope_text_add(&text, i ? "+" NORM : NORM);
    assert_int_equal(ggscope_catalog_check(GGSCOPE_GROUP_OP, text.data, &err), GGSCOPE_ERR_INPUT);
    assert_contains(err.message, "at most 48 nodes");
    ggscope_text_free(&text);
}

/* What ggml's own allocator does with the case, as a trace would record it. */
static struct ggscope_node allocate(const char *op, const char *params)
{
    struct ggml_cgraph *graph = build_graph(op, params);
    struct ggml_gallocr *allocator = ggml()->gallocr_new(ggml()->backend_dev_buffer_type(harness_cpu()));
    struct ggscope_node node;
    assert_true(ggml()->gallocr_alloc_graph(allocator, graph));
    const struct ggml_tensor *result = ggml()->graph_node(graph, -1);
    ggscope_node_capture_placed(ggml(), result, &node);
    ggscope_node_decode(&node);
    bool is_in_place = !result->view_src && result->src[0] && result->data == result->src[0]->data;
    assert_int_equal(is_in_place, !node.dst.is_view && node.src[0].type[0] && node.src[0].storage == node.dst.storage);
    ggml()->gallocr_free(allocator);
    return node;
}

static bool lists_overwriting_case(const char *op)
{
    struct ggscope_case_list list = { 0 };
    struct ggscope_error err;
    bool found = false;
    assert_ok(ggscope_catalog_list(ggml(), op, &list, &err), &err);
    for (size_t i = 0; i < list.count; i++)
        found |= strstr(list.items[i].params, "overwrite=src0") != NULL;
    ggscope_case_list_free(&list);
    return found;
}

static void every_op_that_the_allocator_runs_in_place_has_such_a_case(void **state)
{
    (void)state;
    struct ggscope_text text = { 0 };
    size_t in_place_count = 0;
    const char *op;
    for (size_t i = 0; (op = ggscope_catalog_op_at(i)); i++) {
        if (ggscope_catalog_is_fused(op, "") || !ggscope_catalog_has_op(ggml(), op))
            continue;
        struct ggscope_node node = allocate(op, "");
        if (node.dst.is_view || !node.src[0].type[0] || node.src[0].storage != node.dst.storage)
            continue;
        in_place_count++;
        if (!lists_overwriting_case(op))
            fail_msg("%s has no case with overwrite=src0", op);

        /* The node's text rebuilds that, and not as a view. */
        ggscope_text_truncate(&text, 0);
        ggscope_node_format(&node, &text);
        assert_contains(text.data, "src0.shares=dst");
        const struct ggml_tensor *rebuilt = ggml()->graph_node(build_graph(op, text.data), -1);
        assert_null(rebuilt->view_src);
        assert_ptr_equal(ggscope_tensor_owner(rebuilt), rebuilt->src[0]);
    }
    assert_true(in_place_count > 30);
    ggscope_text_free(&text);
}

static void a_source_that_is_read_again_is_not_overwritten(void **state)
{
    (void)state;
    struct ggml_tensor **nodes = ggml()->graph_nodes(build_graph("ADD_RMS_NORM_MUL", "overwrite=src0"));
    assert_ptr_equal(ggscope_tensor_owner(nodes[0]), nodes[0]->src[0]);
    assert_ptr_equal(ggscope_tensor_owner(nodes[1]), nodes[1]); /* the last ADD needs the first one's sum */
    assert_ptr_equal(ggscope_tensor_owner(nodes[3]), nodes[1]);

    struct ggml_tensor *result = NULL;
    struct ggscope_error err;
    assert_int_equal(ggscope_catalog_build(ggml(), harness_context(), "NORM", "overwrite=src0", &result, &err),
                     GGSCOPE_ERR_INPUT);
    assert_contains(err.message, "would let no node of this case overwrite its src0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_fused_case_rebuilds_from_its_text_as_neighbours),
        cmocka_unit_test(links_name_results_and_shared_inputs),
        cmocka_unit_test(a_bad_group_says_what_is_wrong),
        cmocka_unit_test(every_op_that_the_allocator_runs_in_place_has_such_a_case),
        cmocka_unit_test(a_source_that_is_read_again_is_not_overwritten),
    };
    return HARNESS_RUN(tests);
}
