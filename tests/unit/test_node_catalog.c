/* Every case of the catalogue, as a node: its text reads back, it rebuilds to itself, and its reason holds. With
 * $GGSCOPE_TEST_BUILD this runs on any build. */
#include <string.h>

#include "base/hash.h"
#include "catalog/catalog.h"
#include "harness.h"
#include "node/layout.h"
#include "reason/reason.h"

enum {
    SHOWN_FAULTS = 20
};

static size_t fault_count;

static void fault(const struct ggscope_case *item, const char *what, const char *detail)
{
    if (fault_count++ < SHOWN_FAULTS)
        print_error("%s(%s): %s: %s\n", item->op, item->params, what, detail);
}

static void for_each_case(void (*check)(const struct ggscope_case *, struct ggml_context *, struct ggml_tensor *))
{
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggscope_case_list cases = { 0 };
    struct ggscope_error err;
    fault_count = 0;
    assert_ok(ggscope_catalog_list(ggml, NULL, &cases, &err), &err);
    assert_true(cases.count > 1000);
    for (size_t i = 0; i < cases.count; i++) {
        struct ggml_context *context = harness_context();
        struct ggml_tensor *tensor = NULL;
        assert_ok(ggscope_catalog_build(ggml, context, cases.items[i].op, cases.items[i].params, &tensor, &err), &err);
        check(&cases.items[i], context, tensor);
    }
    ggscope_case_list_free(&cases);
    assert_int_equal(fault_count, 0);
}

/* Through its text and back. NULL after a fault. */
static struct ggml_tensor *rebuild(const struct ggscope_case *item, struct ggml_context *context,
                                   const struct ggscope_node *node)
{
    struct ggscope_text text = { 0 };
    struct ggscope_node read;
    struct ggml_tensor *tensor = NULL;
    struct ggscope_error err;
    ggscope_node_format(node, &text);
    if (ggscope_node_parse(node->op, text.data, &read, &err) != GGSCOPE_OK ||
        ggscope_node_build(&harness_build()->ggml, context, &read, &tensor, &err) != GGSCOPE_OK)
        fault(item, err.message, text.data);
    else if (memcmp(&read, node, sizeof read) != 0)
        fault(item, "its text reads back as another node", text.data);
    else if (strstr(text.data, ",param"))
        fault(item, "a parameter has no name", text.data);
    ggscope_text_free(&text);
    return tensor;
}

static void check_round_trip(const struct ggscope_case *item, struct ggml_context *context, struct ggml_tensor *tensor)
{
    const struct ggscope_build *build = harness_build();
    struct ggscope_node node;
    ggscope_node_capture(&build->ggml, tensor, &node);
    ggscope_node_decode(&node);
    struct ggml_tensor *rebuilt = rebuild(item, context, &node);
    for (size_t i = 0; rebuilt && i < build->device_count; i++)
        if (build->ggml.backend_dev_supports_op(build->devices[i], tensor) !=
            build->ggml.backend_dev_supports_op(build->devices[i], rebuilt))
            fault(item, "the rebuilt node gets another answer", build->ggml.backend_dev_name(build->devices[i]));
}

static void every_case_rebuilds_to_itself(void **state)
{
    (void)state;
    for_each_case(check_round_trip);
}

/* A device that refuses all but one in a few of the nodes that it is shown, at random, and so draws out every change
 * that the search can make. */
static uint64_t fickle_state;
static unsigned fickle_odds;

static bool fickle_supports(struct ggml_backend_device *device, const struct ggml_tensor *node)
{
    (void)device;
    (void)node;
    return ggscope_random(&fickle_state) % fickle_odds == 0;
}

static void check_neighbours_build(const struct ggscope_case *item, struct ggml_context *context,
                                   struct ggml_tensor *tensor)
{
    static struct ggscope_ggml ggml;
    if (ggscope_catalog_is_fused(item->op, item->params))
        return; /* its result may be a view, which no device refuses */
    if (!ggml.add) {
        ggml = harness_build()->ggml;
        ggml.backend_dev_supports_op = fickle_supports;
    }
    for (fickle_odds = 4; fickle_odds <= 32; fickle_odds *= 2) {
        struct ggscope_reason reason;
        struct ggscope_node neighbour;
        ggscope_reason_find(&ggml, NULL, tensor, &reason, &neighbour);
        if (reason.found)
            rebuild(item, context, &neighbour);
    }
}

static void every_neighbour_is_one_that_a_builder_makes(void **state)
{
    (void)state;
    for_each_case(check_neighbours_build);
}

static size_t explained_count;

static void check_reasons(const struct ggscope_case *item, struct ggml_context *context, struct ggml_tensor *tensor)
{
    const struct ggscope_build *build = harness_build();
    for (size_t i = 0; i < build->device_count; i++) {
        struct ggscope_reason reason = { 0 };
        struct ggscope_node neighbour;
        if (!build->ggml.backend_dev_supports_op(build->devices[i], tensor))
            ggscope_reason_find(&build->ggml, build->devices[i], tensor, &reason, &neighbour);
        struct ggml_tensor *rebuilt = reason.found ? rebuild(item, context, &neighbour) : NULL;
        if (rebuilt && !build->ggml.backend_dev_supports_op(build->devices[i], rebuilt))
            fault(item, "its neighbour is refused", reason.text);
        if (strstr(reason.text, "stored"))
            fault(item, "a plain copy of it gets another answer", reason.text);
        explained_count += reason.found;
    }
}

static void every_reason_is_backed_by_an_accepted_node(void **state)
{
    (void)state;
    for_each_case(check_reasons);
    assert_true(explained_count > 100);
}

static void we_know_the_size_of_every_type(void **state)
{
    (void)state;
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    for (int type = 0; type < GGSCOPE_MAX_TYPES; type++) {
        if (!ggml->type_names[type])
            continue;
        const struct ggscope_layout_block *block = ggscope_layout_block_find(ggml->type_names[type]);
        assert_non_null(block);
        assert_int_equal(block->elements, ggml->blck_size(type));
        assert_int_equal(block->bytes, ggml->type_size(type));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_rebuilds_to_itself),
        cmocka_unit_test(every_neighbour_is_one_that_a_builder_makes),
        cmocka_unit_test(every_reason_is_backed_by_an_accepted_node),
        cmocka_unit_test(we_know_the_size_of_every_type),
    };
    return HARNESS_RUN(tests);
}
