/* The public tuning calls on the real CPU backend. */
#include "harness.h"
#include "os/loader.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <ggscope/tune.h>

#include "base/hash.h"
#include "tune/family.h"

#define SHAPE "w=6,h=6,ic=3,oc=4,k=3"

static struct ggscope_error err;
static const struct ggscope_ggml *ggml;
static struct ggscope *scope;
static struct ggml_backend *backend;
static struct ggscope_text logged;

static void keep_line(enum ggscope_log_level level, const char *line, void *user)
{
    ggscope_text_printf(user, "%d %s\n", (int)level, line);
}

static struct ggscope_tuner_options options_for(enum ggscope_mode mode)
{
    struct ggscope_tuner_options options = GGSCOPE_TUNER_DEFAULTS;

    options.mode = mode;
    options.threads = 1;
    options.cache_path = "";
    return options;
}

static struct ggscope_tuner *open_tuner(struct ggscope_tuner_options options)
{
    struct ggscope_tuner *tuner = NULL;

    ggml = &harness_build()->ggml;
    if (!scope) {
        assert_ok(ggscope_open(NULL, &scope, &err), &err);
        backend = ggml->backend_dev_init(harness_cpu(), NULL);
        ggscope_ggml_set_threads(ggml, backend, 1);
    }
    assert_ok(ggscope_tuner_open(scope, backend, &options, &tuner, &err), &err);
    return tuner;
}

static const struct ggscope_choice *choose(struct ggscope_tuner *tuner, const char *family, const char *shape)
{
    const struct ggscope_choice *choice = NULL;

    assert_ok(ggscope_choose(tuner, family, shape, &choice, &err), &err);
    return choice;
}

static bool is_cached(struct ggscope_tuner_options options)
{
    struct ggscope_tuner *tuner = open_tuner(options);
    bool cached = choose(tuner, "conv2d", SHAPE)->cached;

    ggscope_tuner_close(tuner);
    return cached;
}

/* This must come first, before the harness loads ggml. */
static void a_local_ggml_is_found_and_none_is_an_error(void **state)
{
    (void)state;
    assert_int_equal(ggscope_open(NULL, &scope, &err), GGSCOPE_ERR_LOAD);
    assert_contains(err.message, "ggscope_open_static");

    char core[PATH_MAX];
    assert_ok(ggscope_build_locate(harness_build_path(), core, sizeof core, &err), &err);
    void *library = dlopen(core, RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);

    struct ggscope *local = NULL;
    assert_null(dlsym(RTLD_DEFAULT, "ggml_init"));
    assert_ok(ggscope_open(NULL, &local, &err), &err);
    ggscope_close(local);
    assert_ok(ggscope_open(library, &local, &err), &err);
    ggscope_close(local);
}

static void a_choice_is_validated_logged_and_kept(void **state)
{
    struct ggscope_tuner_options options = options_for(GGSCOPE_MODE_AUTO);

    (void)state;
    options.log = keep_line;
    options.log_user = &logged;
    struct ggscope_tuner *tuner = open_tuner(options);
    const struct ggscope_choice *first = choose(tuner, "conv2d", SHAPE);
    const struct ggscope_choice *again = choose(tuner, "conv2d", SHAPE ",stride=1");
    assert_true(!first->cached && first->probe_ms > 0 && again->cached && again->probe_ms == 0);
    assert_string_equal(first->name, again->name);
    assert_true(first->off->outcome == GGSCOPE_OUTCOME_VALID && first->on->outcome == GGSCOPE_OUTCOME_VALID);
    assert_true(first->off->error > 0 && first->off->error < first->off->tolerance && first->on->median_us > 0);
    assert_contains(logged.data, "0 conv2d " SHAPE ": direct is right; median ");
    assert_contains(logged.data, ", spread ");
    assert_contains(logged.data, " allowed; memory 576 B");
    ggscope_text_free(&logged);
    ggscope_tuner_close(tuner);
}

static void the_cache_is_keyed_by_what_matters(void **state)
{
    struct ggscope_tuner_options options = options_for(GGSCOPE_MODE_AUTO);

    (void)state;
    options.cache_path = harness_scratch("keys.txt");
    assert_false(is_cached(options));
    setenv("GGML_SCHED_DEBUG", "0", 1);
    assert_true(is_cached(options));
    setenv("GGML_CPU_DISABLE_FUSION", "1", 1);
    assert_false(is_cached(options));
    unsetenv("GGML_CPU_DISABLE_FUSION");

    struct ggscope_tuner_options other = options;
    other.threads = 2;
    other.time_limit_s = 0.01;
    assert_false(is_cached(other));
    other = options;
    other.min_gain = 0.5;
    assert_false(is_cached(other));

    /* A limit matters only through what it rules out. */
    other = options;
    other.memory_limit = 1 << 20;
    assert_true(is_cached(other));
    other.memory_limit = 1000;
    assert_false(is_cached(other));
    other.memory_limit = 999;
    assert_true(is_cached(other));
    assert_true(is_cached(options));

    other = options_for(GGSCOPE_MODE_AUTO);
    other.preset_path = options.cache_path;
    assert_true(is_cached(other));
}

static void *ask_three_shapes(void *tuner)
{
    static const char *const shapes[] = { SHAPE, SHAPE ",n=2", SHAPE ",stride=2" };
    intptr_t fresh = 0;

    for (int i = 0; i < 300; i++) {
        const struct ggscope_choice *choice = NULL;
        if (ggscope_choose(tuner, "conv2d", shapes[i % 3], &choice, NULL) != GGSCOPE_OK)
            return (void *)1000;
        fresh += !choice->cached;
    }
    return (void *)fresh;
}

static void threads_share_one_probe_for_each_shape(void **state)
{
    struct ggscope_tuner *tuner = open_tuner(options_for(GGSCOPE_MODE_AUTO));
    pthread_t threads[6];
    intptr_t fresh = 0;

    (void)state;
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_three_shapes, tuner), 0);
    for (size_t i = 0; i < 6; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        fresh += (intptr_t)result;
    }
    assert_int_equal(fresh, 3);
    ggscope_tuner_close(tuner);
}

static void modes_are_for_each_family(void **state)
{
    struct ggscope_tuner *tuner = open_tuner(options_for(GGSCOPE_MODE_SUPPORTED));
    const struct ggscope_choice *choice = NULL;

    (void)state;
    assert_ok(ggscope_tuner_set_mode(tuner, "conv3d", GGSCOPE_MODE_OFF, &err), &err);
    assert_string_equal(choose(tuner, "conv2d", SHAPE)->name, "direct");
    assert_string_equal(choose(tuner, "conv3d", SHAPE ",d=3")->name, "im2col");
    assert_ok(ggscope_choose_overall(tuner, "conv2d", NULL, NULL, 0, &choice, &err), &err);
    assert_true(choice->is_on && choice->basis == GGSCOPE_BASIS_RULE && choice->on->samples == 0);

    assert_ok(ggscope_tuner_set_mode(tuner, NULL, GGSCOPE_MODE_AUTO, &err), &err);
    assert_ok(ggscope_choose_overall(tuner, "conv2d", (const char *[]){ SHAPE }, (uint64_t[]){ 7 }, 1, &choice, &err),
              &err);
    assert_true(choice->off->median_us == 7 * choose(tuner, "conv2d", SHAPE)->off->median_us);
    ggscope_tuner_close(tuner);
}

static void options_may_come_from_another_version(void **state)
{
    struct {
        struct ggscope_tuner_options options;
        double from_a_later_version;
    } later = { options_for(GGSCOPE_MODE_OFF), 1 };
    struct ggscope_tuner *tuner = open_tuner(later.options);

    (void)state;
    ggscope_tuner_close(tuner);
    later.options.size = sizeof later;
    assert_ok(ggscope_tuner_open(scope, backend, &later.options, &tuner, &err), &err);
    ggscope_tuner_close(tuner);
    later.options.min_gain = 5;
    assert_int_equal(ggscope_tuner_open(scope, backend, &later.options, &tuner, &err), GGSCOPE_ERR_INPUT);
    assert_int_equal(ggscope_tuner_open(scope, backend, &(struct ggscope_tuner_options){ 0 }, &tuner, &err),
                     GGSCOPE_ERR_INPUT);
    assert_contains(err.message, "GGSCOPE_TUNER_DEFAULTS");
}

static struct ggml_tensor *tensor(struct ggml_context *context, int type, int64_t a, int64_t b, int64_t c, int64_t d)
{
    return ggml->new_tensor_4d(context, type, a, b, c, d);
}

/* Each uses layouts and parameters that a probe does not. */
static struct ggml_tensor *build_example(struct ggscope_tuner *tuner, struct ggml_context *context, int example)
{
    if (example == 0) {
        struct ggml_tensor *input = ggml->permute(context, tensor(context, GGSCOPE_TYPE_F32, 3, 9, 7, 2), 2, 0, 1, 3);
        return ggscope_conv_2d(tuner, context, tensor(context, GGSCOPE_TYPE_F16, 3, 2, 3, 5), input, 2, 1, 1, 0, 1, 2,
                               &err);
    }
    if (example == 1) {
        struct ggml_tensor *kernel = tensor(context, GGSCOPE_TYPE_F16, 3, 2, 2, 3 * 4);
        return ggscope_conv_3d(tuner, context, kernel, tensor(context, GGSCOPE_TYPE_F32, 7, 6, 5, 3 * 2), 3, 2, 1, 1, 1,
                               1, 0, 1, 1, 2, &err);
    }
    struct ggml_tensor *q = ggml->permute(context, tensor(context, GGSCOPE_TYPE_F32, 16, 4, 5, 2), 0, 2, 1, 3);
    struct ggml_tensor *k = tensor(context, GGSCOPE_TYPE_F16, 16, 9, 2, 2);
    struct ggml_tensor *v = ggml->transpose(context, tensor(context, GGSCOPE_TYPE_F16, 9, 8, 2, 2));
    return ggscope_attention(tuner, context, q, k, v, tensor(context, GGSCOPE_TYPE_F16, 9, 64, 1, 1), 0.7F, &err);
}

static void fill_leaves(struct ggml_context *context)
{
    uint64_t random = 1;

    for (struct ggml_tensor *t = ggml->get_first_tensor(context); t; t = ggml->get_next_tensor(context, t)) {
        for (int64_t i = 0; !t->src[0] && i < ggml->nelements(t); i++) {
            uint64_t bits = ggscope_random(&random);
            if (t->type == GGSCOPE_TYPE_F16)
                ((uint16_t *)t->data)[i] = (uint16_t)(0x3800 | (bits & 0x83ff)); /* 0.5 to 1, of either sign */
            else
                ((float *)t->data)[i] = (float)(bits % 200) / 100 - 1;
        }
    }
}

/* Returns whether the graph ends in the family's own op. */
static bool compute_example(enum ggscope_mode mode, int example, float values[1024])
{
    struct ggscope_tuner *tuner = open_tuner(options_for(mode));
    struct ggml_context *context = harness_context();
    struct ggml_tensor *result = build_example(tuner, context, example);

    ggscope_tuner_close(tuner);
    if (!result)
        harness_fail(__FILE__, __LINE__, err.message, NULL);
    struct ggml_cgraph *graph = ggml->new_graph_custom(context, 64, false);
    ggml->build_forward_expand(graph, result);
    struct ggml_backend_buffer *buffer = ggml->backend_alloc_ctx_tensors(context, backend);
    fill_leaves(context);
    assert_int_equal(ggml->backend_graph_compute(backend, graph), GGSCOPE_GGML_SUCCESS);
    assert_in_range(ggml->nelements(result), 100, 1024);
    ggml->backend_tensor_get(result, values, 0, ggml->nbytes(result));
    ggml->backend_buffer_free(buffer);
    return strcmp(ggml->op_desc(result), ggscope_families[example]->op) == 0;
}

static void builders_give_the_same_values_in_every_mode(void **state)
{
    (void)state;
    for (int example = 0; example < 3; example++) {
        float off[1024] = { 0 }, on[1024] = { 0 }, chosen[1024] = { 0 };
        assert_false(compute_example(GGSCOPE_MODE_OFF, example, off));
        assert_true(compute_example(GGSCOPE_MODE_ON, example, on));
        bool is_on = compute_example(GGSCOPE_MODE_AUTO, example, chosen);
        assert_memory_equal(chosen, is_on ? on : off, sizeof chosen);
        assert_true(off[0] != 0);
        for (int i = 0; i < 1024; i++)
            assert_true(fabsf(off[i] - on[i]) < 0.01F);
    }
}

static void builders_refuse_what_ggml_would_abort_on(void **state)
{
    struct ggscope_tuner *tuner = open_tuner(options_for(GGSCOPE_MODE_ON));
    struct ggml_context *context = harness_context();
    struct ggml_context *full = ggml->init((struct ggml_init_params){ ggml->tensor_overhead(), NULL, true });
    struct ggml_tensor *kernel = tensor(context, GGSCOPE_TYPE_F16, 3, 3, 4, 8);
    struct ggml_tensor *input = tensor(context, GGSCOPE_TYPE_F32, 2, 2, 4, 1);

    (void)state;
    assert_null(ggscope_conv_2d(tuner, context, kernel, input, 1, 1, 0, 0, 1, 1, &err));
    assert_contains(err.message, "larger than the padded input");
    assert_null(ggscope_conv_2d(tuner, context, kernel, input, 0, 1, 1, 1, 1, 1, &err));
    assert_contains(err.message, "stride must be");
    assert_null(ggscope_conv_2d(tuner, full, kernel, input, 1, 1, 1, 1, 1, 1, &err));
    assert_contains(err.message, "no room");
    assert_null(ggscope_conv_3d(tuner, context, kernel, input, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, &err));
    assert_contains(err.message, "multiples of the channels");
    assert_null(ggscope_attention(tuner, context, input, kernel, kernel, NULL, 1, &err));
    assert_contains(err.message, "head size");
    assert_null(ggscope_attention(tuner, context, input, input, input, kernel, 1, &err));
    assert_contains(err.message, "a column for each key");
    assert_null(ggscope_conv_2d(NULL, context, kernel, input, 1, 1, 1, 1, 1, 1, NULL));
    ggml->free(full);
    ggscope_tuner_close(tuner);
}

static void memory_is_what_ggml_s_allocator_takes(void **state)
{
    struct ggscope_tuner *tuner = open_tuner(options_for(GGSCOPE_MODE_OFF));
    struct ggml_context *context = harness_context();
    struct ggml_tensor *kernel = tensor(context, GGSCOPE_TYPE_F16, 3, 3, 32, 16);
    struct ggml_tensor *input = tensor(context, GGSCOPE_TYPE_F32, 32, 32, 32, 1);
    struct ggml_backend_buffer *inputs = ggml->backend_alloc_ctx_tensors(context, backend);
    struct ggml_gallocr *allocator = ggml->gallocr_new(ggml->backend_get_default_buffer_type(backend));
    struct ggml_cgraph *graph = ggml->new_graph_custom(context, 64, false);

    (void)state;
    ggml->build_forward_expand(graph, ggscope_conv_2d(tuner, context, kernel, input, 1, 1, 1, 1, 1, 1, &err));
    assert_true(ggml->gallocr_reserve(allocator, graph));
    assert_int_equal(
        choose(tuner, "conv2d", "w=32,h=32,ic=32,oc=16,k=3")->off->memory_bytes,
        ((size_t(*)(struct ggml_gallocr *, int))ggscope_os_symbol("ggml_gallocr_get_buffer_size", NULL))(allocator, 0));
    ggml->gallocr_free(allocator);
    ggml->backend_buffer_free(inputs);
    ggscope_tuner_close(tuner);
}

static size_t count_logged(const char *text)
{
    size_t count = 0;

    for (const char *at = ggscope_text_string(&logged); (at = strstr(at, text)); at++)
        count++;
    return count;
}

static void decoding_probes_once_for_each_bucket_and_keeps_to_the_memory_limit(void **state)
{
    struct ggscope_tuner_options options = options_for(GGSCOPE_MODE_AUTO);

    (void)state;
    options.log = keep_line;
    options.log_user = &logged;
    options.time_limit_s = 0.01;
    options.memory_limit = (100 + 32) * sizeof(float); /* plain's scores and one result, at 100 keys */
    ggscope_text_truncate(&logged, 0);
    struct ggscope_tuner *tuner = open_tuner(options);
    struct ggml_context *context = harness_context();
    assert_int_equal(choose(tuner, "attention", "head=32,heads=1,q=1,kv=65,kv_cache=1")->off->outcome,
                     GGSCOPE_OUTCOME_VALID);
    assert_true(choose(tuner, "attention", "head=32,heads=1,q=1,kv=100,kv_cache=1")->cached);
    assert_int_equal(choose(tuner, "attention", "head=32,heads=1,q=1,kv=101,kv_cache=1")->off->outcome,
                     GGSCOPE_OUTCOME_OVER_LIMIT);

    ggscope_text_truncate(&logged, 0);
    for (int length = 40; length < 120; length++) {
        ggml->reset(context);
        assert_non_null(ggscope_attention(tuner, context, tensor(context, GGSCOPE_TYPE_F32, 32, 1, 1, 1),
                                          tensor(context, GGSCOPE_TYPE_Q8_0, 32, length, 1, 1),
                                          tensor(context, GGSCOPE_TYPE_F16, 32, length, 1, 1), NULL, 1, &err));
    }
    assert_int_equal(count_logged("type=q8_0,v_type=f16: flash is right"), 2);
    ggscope_tuner_close(tuner);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_local_ggml_is_found_and_none_is_an_error),
        cmocka_unit_test(a_choice_is_validated_logged_and_kept),
        cmocka_unit_test(the_cache_is_keyed_by_what_matters),
        cmocka_unit_test(threads_share_one_probe_for_each_shape),
        cmocka_unit_test(modes_are_for_each_family),
        cmocka_unit_test(options_may_come_from_another_version),
        cmocka_unit_test(builders_give_the_same_values_in_every_mode),
        cmocka_unit_test(builders_refuse_what_ggml_would_abort_on),
        cmocka_unit_test(memory_is_what_ggml_s_allocator_takes),
        cmocka_unit_test(decoding_probes_once_for_each_bucket_and_keeps_to_the_memory_limit),
    };
    return HARNESS_RUN(tests);
}
