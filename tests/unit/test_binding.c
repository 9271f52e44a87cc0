/* The self-check, the list of types and the guard, on the real ggml. */
#include <string.h>

#include <ggscope/support.h>
#include <ggscope/tune.h>

#include "base/array.h"
#include "ggml/guard.h"
#include "harness.h"
#include "os/loader.h"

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
    return strcmp(symbol, alteration->symbol) == 0 ? alteration->address : ggscope_os_symbol(symbol, NULL);
}

static void altered_builds_are_refused(void **state)
{
    (void)state;
    struct alteration alterations[] = {
        { "ggml_get_name", NULL, "this ggml has no ggml_get_name" },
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

static const struct {
    const char *name;
    unsigned feature;
} functions[] = {
#define X(result, name, parameters, feature) { "ggml_" #name, GGSCOPE_FEATURE_##feature },
#include "ggml/functions.def"
};

static void a_missing_function_costs_only_its_feature(void **state)
{
    (void)state;
    harness_build();
    struct ggscope_ggml ggml;
    struct ggscope_error err;
    for (size_t i = 0; i < GGSCOPE_COUNT(functions); i++) {
        unsigned feature = functions[i].feature;
        struct alteration hidden = { functions[i].name, NULL, NULL };
        enum ggscope_status status = ggscope_ggml_bind(&ggml, resolve_altered, &hidden, &err);
        assert_int_equal(status, feature == GGSCOPE_FEATURE_TENSORS ? GGSCOPE_ERR_LOAD : GGSCOPE_OK);
        assert_ok(ggscope_ggml_require(&ggml, ~feature, "the rest", &err), &err);
        if (feature != GGSCOPE_FEATURE_OPTIONAL) {
            assert_int_equal(ggscope_ggml_require(&ggml, feature, "this", &err), GGSCOPE_ERR_LOAD);
            assert_contains(err.message, functions[i].name);
        }
    }
}

/* Leaves only the functions that read a tensor, as a linker that drops unused sections might. */
static void *resolve_least(const char *symbol, void *user)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(functions); i++)
        if (strcmp(symbol, functions[i].name) == 0 && functions[i].feature != GGSCOPE_FEATURE_TENSORS)
            return NULL;
    return resolve_altered(symbol, user);
}

static const char *name_after_more_sources(const struct ggml_tensor *tensor)
{
    return real->get_name(tensor) + 16;
}

static size_t bytes_with_ne_and_nb_swapped(const struct ggml_tensor *tensor)
{
    struct ggml_tensor swapped = *tensor;
    memcpy(swapped.ne, tensor->nb, sizeof swapped.ne);
    memcpy(swapped.nb, tensor->ne, sizeof swapped.nb);
    return real->nbytes(&swapped);
}

static const char *op_in_place_of_flags(const struct ggml_tensor *tensor)
{
    return real->op_name(tensor->flags);
}

static void the_layout_is_checked_without_a_context(void **state)
{
    (void)state;
    struct alteration alterations[] = {
        { "ggml_get_name", (void *)name_after_more_sources, "not at byte 256" },
        { "ggml_nbytes", (void *)bytes_with_ne_and_nb_swapped, "ne or nb" },
        { "ggml_op_desc", (void *)op_in_place_of_flags, "op is not" },
    };
    real = &harness_build()->ggml;
    struct ggscope_ggml ggml;
    struct ggscope_error err;
    for (size_t i = 0; i < GGSCOPE_COUNT(alterations); i++) {
        assert_int_equal(ggscope_ggml_bind(&ggml, resolve_least, &alterations[i], &err), GGSCOPE_ERR_LOAD);
        assert_contains(err.message, alterations[i].complaint);
    }
    assert_ok(ggscope_ggml_bind(&ggml, resolve_least, &(struct alteration){ "", NULL, NULL }, &err), &err);
    assert_null(ggml.init);
    assert_int_equal(ggml.name_size, 64);
    assert_true(ggml.has_compute_flag);
}

static void the_library_refuses_only_what_it_cannot_do(void **state)
{
    (void)state;
    real = &harness_build()->ggml;
    struct ggml_backend_device *device = harness_build()->devices[harness_build()->device_count - 1];
    struct ggml_backend *backend = real->backend_dev_init(device, NULL);
    struct ggml_tensor *leaf = real->new_tensor_1d(harness_context(), GGSCOPE_TYPE_F32, 4);
    struct ggscope *scope = NULL;
    struct ggscope_tuner *tuner = NULL;
    struct ggscope_support support;
    struct ggscope_error err;

    struct alteration hidden = { "ggml_gallocr_new", NULL, NULL };
    assert_ok(ggscope_open_lookup(resolve_altered, &hidden, &scope, &err), &err);
    assert_ok(ggscope_support_query(scope, device, leaf, &support, &err), &err);
    assert_int_equal(ggscope_tuner_open(scope, backend, NULL, &tuner, &err), GGSCOPE_ERR_LOAD);
    assert_string_equal(err.message, "this ggml has no ggml_gallocr_new, which tuning needs");
    ggscope_close(scope);

    assert_ok(ggscope_open_lookup(resolve_least, &hidden, &scope, &err), &err);
    assert_int_equal(ggscope_support_query(scope, device, leaf, &support, &err), GGSCOPE_ERR_LOAD);
    assert_contains(err.message, "which the support query needs");
    ggscope_close(scope);
    real->backend_free(backend);
}

static void types_are_found_by_name(void **state)
{
    (void)state;
    const struct ggscope_ggml *listed = &harness_build()->ggml;
    assert_int_equal(ggscope_ggml_find_type(listed, "Q4_k"), 12);
    assert_int_equal(ggscope_ggml_find_type(listed, "q1_0"), 41);
    assert_int_equal(ggscope_ggml_find_type(listed, "q2_0"), listed->type_names[42] ? 42 : -1); /* since 0.12 */
    assert_null(listed->type_names[4]); /* a type that was removed */

    struct ggscope_ggml unlisted;
    struct ggscope_error err;
    assert_ok(ggscope_ggml_bind(&unlisted, ggscope_os_symbol, NULL, &err), &err);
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
        cmocka_unit_test(a_missing_function_costs_only_its_feature),
        cmocka_unit_test(the_layout_is_checked_without_a_context),
        cmocka_unit_test(the_library_refuses_only_what_it_cannot_do),
        cmocka_unit_test(types_are_found_by_name),
        cmocka_unit_test(an_abort_costs_one_call),
    };
    return HARNESS_RUN(tests);
}
