/* The self-check, the list of types and the guard, on the real ggml. */
#include <dlfcn.h>
#include <string.h>

#include "base/array.h"
#include "ggml/guard.h"
#include "harness.h"

static const struct ggscope_ggml *real;

/* Each stands in for one of ggml's functions, and acts as it would under another layout. */
static size_t huge_overhead(void)
{
    return 1 << 20;
}

static struct ggml_tensor *with_ne_and_nb_swapped(struct ggml_context *context, int type, int count, const int64_t *ne)
{
    struct ggml_tensor *tensor = real->new_tensor(context, type, count, ne);
    memcpy(tensor->ne, tensor->nb, sizeof tensor->ne);
    memcpy(tensor->nb, ne, sizeof tensor->nb);
    return tensor;
}

static void flag_in_place_of_op(struct ggml_tensor *tensor)
{
    tensor->op |= GGSCOPE_FLAG_OUTPUT;
}

static struct ggml_tensor *with_sources_moved(struct ggml_context *context, struct ggml_tensor *input,
                                              struct ggml_tensor *mask, float scale, float max_bias)
{
    struct ggml_tensor *node = real->soft_max_ext(context, input, mask, scale, max_bias);
    memmove(node->src + 2, node->src, 2 * sizeof node->src[0]);
    node->src[0] = node->src[1] = NULL;
    return node;
}

struct alteration {
    const char *symbol;
    void *address;
    const char *complaint;
};

static void *resolve_altered(const char *symbol, void *user)
{
    const struct alteration *alteration = user;
    return strcmp(symbol, alteration->symbol) == 0 ? alteration->address : dlsym(RTLD_DEFAULT, symbol);
}

static void altered_builds_are_refused(void **state)
{
    (void)state;
    struct alteration alterations[] = {
        { "ggml_graph_node", NULL, "it has no ggml_graph_node" },
        { "ggml_tensor_overhead", (void *)huge_overhead, "a tensor takes 1048576 bytes" },
        { "ggml_new_tensor", (void *)with_ne_and_nb_swapped, "ne or nb" },
        { "ggml_set_output", (void *)flag_in_place_of_op, "flags" },
        { "ggml_soft_max_ext", (void *)with_sources_moved, "sources" },
    };
    real = &harness_build()->ggml;
    struct ggscope_ggml ggml;
    struct ggscope_error err;
    for (size_t i = 0; i < GGSCOPE_COUNT(alterations); i++) {
        assert_int_equal(ggscope_ggml_bind(&ggml, resolve_altered, &alterations[i], &err), GGSCOPE_ERR_LOAD);
        assert_contains(err.message, alterations[i].complaint);
    }
    struct alteration harmless = { "ggml_version", NULL, NULL };
    assert_ok(ggscope_ggml_bind(&ggml, resolve_altered, &harmless, &err), &err);
    assert_int_equal(ggml.name_size, 64);
    assert_true(ggml.has_compute_flag);
}

static void types_are_found_by_name(void **state)
{
    (void)state;
    const struct ggscope_ggml *listed = &harness_build()->ggml;
    assert_int_equal(ggscope_ggml_find_type(listed, "Q4_k"), 12);
    assert_int_equal(ggscope_ggml_find_type(listed, "q1_0"), 41);
    assert_int_equal(ggscope_ggml_find_type(listed, "q2_0"), -1);
    assert_null(listed->type_names[4]); /* a type that was removed */

    struct ggscope_ggml unlisted;
    struct ggscope_error err;
    assert_ok(ggscope_ggml_bind(&unlisted, ggscope_resolve_dlsym, RTLD_DEFAULT, &err), &err);
    assert_int_equal(ggscope_ggml_find_type(&unlisted, "bf16"), 30);
    assert_int_equal(ggscope_ggml_find_type(&unlisted, "DEPRECATED"), -1);
}

static void add_mismatched(void *context)
{
    real->add(context, real->new_tensor_1d(context, GGSCOPE_TYPE_F32, 4),
              real->new_tensor_1d(context, GGSCOPE_TYPE_F32, 3));
}

static void survive_then_abort(void *context)
{
    assert_int_equal(ggscope_guard_call(add_mismatched, context, NULL), GGSCOPE_ERR_GGML);
    real->new_tensor_1d(context, -1, 1);
}

static void an_abort_costs_one_call(void **state)
{
    (void)state;
    real = &harness_build()->ggml;
    struct ggscope_error err;
    assert_int_equal(ggscope_guard_call(add_mismatched, harness_context(), &err), GGSCOPE_ERR_GGML);
    assert_true(ggscope_starts_with(err.message, "ggml.c:"));
    assert_contains(err.message, "ggml_can_repeat");
    assert_int_equal(ggscope_guard_call(survive_then_abort, harness_context(), &err), GGSCOPE_ERR_GGML);
    assert_contains(err.message, "type >= 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(altered_builds_are_refused),
        cmocka_unit_test(types_are_found_by_name),
        cmocka_unit_test(an_abort_costs_one_call),
    };
    return HARNESS_RUN(tests);
}
