/* The catalogue's rows and builders, on the real ggml. */
#include <stdio.h>
#include <string.h>

#include "../fuzz/case_property.h"
#include "base/array.h"
#include "base/file.h"
#include "base/hash.h"
#include "catalog/rows.h"
#include "harness.h"
#include "node/node.h"

#define MAX_CASE_BYTES (16 << 20)

static const struct ggscope_case_op *const families[] = {
#define FAMILY(name) ggscope_##name##_family,
#include "catalog/families.def"
#undef FAMILY
};

static const struct ggscope_ggml *ggml(void)
{
    return &harness_build()->ggml;
}

static void for_each_op(void (*check)(const struct ggscope_case_op *op))
{
    for (size_t i = 0; i < GGSCOPE_COUNT(families); i++)
        for (const struct ggscope_case_op *op = families[i]; op->name; op++)
            check(op);
}

static struct ggml_tensor *build(const char *op, const char *params)
{
    struct ggml_tensor *node = NULL;
    struct ggscope_error err;
    if (ggscope_catalog_build(ggml(), harness_context(), op, params, &node, &err) != GGSCOPE_OK) {
        ggscope_error_set(&err, err.status, "%s(%s): %s", op, params, err.message);
        harness_fail(__FILE__, __LINE__, err.message, NULL);
    }
    return node;
}

static struct ggscope_node capture(const char *op, const char *params)
{
    struct ggscope_node node;
    ggscope_node_capture(ggml(), build(op, params), &node);
    return node;
}

static struct ggscope_case_list cases_of(const char *op)
{
    struct ggscope_case_list list = { 0 };
    struct ggscope_error err;
    assert_ok(ggscope_catalog_list(ggml(), op, &list, &err), &err);
    return list;
}

static void assert_sound(const char *op, const char *params)
{
    const char *flaw = case_flaw(ggml(), harness_context(), op, params);
    if (flaw)
        fail_msg("%s(%s): %s", op, params, flaw);
}

static void every_case_is_sound_small_and_listed_once(void **state)
{
    (void)state;
    struct ggscope_case_list list = cases_of(NULL);
    struct ggscope_intern seen = { 0 };
    assert_in_range(list.count, 9000, 20000);
    for (const struct ggscope_case *item = list.items; item < list.items + list.count; item++) {
        assert_sound(item->op, item->params);
        const struct ggml_tensor *node = build(item->op, item->params);
        size_t bytes = ggml()->nbytes(node);
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
            bytes += node->src[i] ? ggml()->nbytes(node->src[i]) : 0;
        if (ggml()->is_empty(node) || bytes > MAX_CASE_BYTES)
            fail_msg("%s(%s) is empty or large: %zu bytes", item->op, item->params, bytes);

        bool is_new = false;
        const char *const strings[2] = { item->op, item->params };
        ggscope_intern_add(&seen, (const void *)strings, sizeof strings, &is_new);
        assert_true(is_new);
        assert_true(item == list.items || strcmp(item[-1].op, item->op) <= 0);
    }
    ggscope_intern_free(&seen);
    ggscope_case_list_free(&list);
}

/* Also for the ops that this build lacks. */
static void check_rows(const struct ggscope_case_op *op)
{
    size_t key_count = 0;
    while (op->keys[key_count].name)
        key_count++;
    assert_in_range(key_count, 1, GGSCOPE_MAX_KEYS);
    if (op->variant_of)
        return;
    struct ggscope_case_list list = { 0 };
    struct ggscope_error err;
    assert_ok(ggscope_rows_expand(ggml(), op, &list, &err), &err);
    for (size_t i = 0; i < list.count; i++)
        assert_ok(ggscope_catalog_check(op->name, list.items[i].params, &err), &err);
    ggscope_case_list_free(&list);
}

static void the_rows_of_every_op_can_be_read(void **state)
{
    (void)state;
    for_each_op(check_rows);
}

static void a_row_stands_for_every_combination(void **state)
{
    (void)state;
    static const struct ggscope_key keys[] = {
        KEY("type", TYPE, "f32"), KEY("m", SIZE, "4"),      KEY("n", SIZE, "=m"),
        KEY("eps", REAL, "0.5"),  EXTRA("pad", COUNT, "0"), END,
    };
    static const char *const rows[] = { "type=f16/q9_9 m=1/2 pad=0/3", "type=f16 m=n=2/5 eps=0.5", "type=q9_9", NULL };
    static const char *const expected[] = {
        "type=f16,m=1,n=1,eps=0.500000",       "type=f16,m=1,n=1,eps=0.500000,pad=3", "type=f16,m=2,n=2,eps=0.500000",
        "type=f16,m=2,n=2,eps=0.500000,pad=3", "type=f16,m=5,n=5,eps=0.500000",
    };
    struct ggscope_case_op op = OP("OP", add, keys, NULL, rows);
    struct ggscope_case_list list = { 0 };
    struct ggscope_error err;
    assert_ok(ggscope_rows_expand(ggml(), &op, &list, &err), &err);
    assert_int_equal(list.count, GGSCOPE_COUNT(expected));
    for (size_t i = 0; i < list.count; i++)
        assert_string_equal(list.items[i].params, expected[i]);

    static const char *const malformed[] = { "k=1", "m=1 m=2", "m", "needs=nothing", "type=*typo" };
    for (size_t i = 0; i < GGSCOPE_COUNT(malformed); i++) {
        const char *const one[] = { malformed[i], NULL };
        op.rows = one;
        assert_int_equal(ggscope_rows_expand(ggml(), &op, &list, &err), GGSCOPE_ERR_INPUT);
    }
    ggscope_case_list_free(&list);
}

static bool has_view(const struct ggml_tensor *node)
{
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i] && node->src[i]->view_src)
            return true;
    return false;
}

static bool is_long(const struct ggml_tensor *tensor)
{
    return tensor && (tensor->ne[0] > 65535 || tensor->ne[1] > 65535 || tensor->ne[2] > 65535 || tensor->ne[3] > 65535);
}

static bool is_one_of(const char *op, const char *names)
{
    char word[GGSCOPE_OP_NAME_SIZE + 2];
    (void)snprintf(word, sizeof word, " %s ", op);
    return strstr(names, word) != NULL;
}

static void check_variety(const struct ggscope_case_op *op)
{
    /* ggml's builders take one type for these. */
    static const char one_type[] = " ACC ARANGE CUMSUM DSV4_HC_COMB DSV4_HC_POST DSV4_HC_PRE FILL GATED_DELTA_NET "
                                   "PAD_REFLECT_1D SOLVE_TRI TRI UPSCALE WIN_PART WIN_UNPART ";
    if (op->variant_of || op->is_fused || !ggscope_catalog_has_op(ggml(), op->name))
        return;
    struct ggscope_case_list list = cases_of(op->name);
    struct ggscope_node first = capture(op->name, list.items[0].params);
    bool varies_type = is_one_of(op->name, one_type);
    bool varies_layout = strcmp(op->name, "ARANGE") == 0;
    bool has_long = false;
    for (size_t i = 0; i < list.count; i++) {
        const struct ggml_tensor *node = build(op->name, list.items[i].params);
        varies_type |= strcmp(ggml()->type_name(node->type), first.dst.type) != 0;
        for (int source = 0; source < 2 && node->src[source]; source++)
            varies_type |= strcmp(ggml()->type_name(node->src[source]->type), first.src[source].type) != 0;
        varies_layout |= has_view(node);
        has_long |= is_long(node) || is_long(node->src[0]) || is_long(node->src[1]);
    }
    if (!varies_type || !varies_layout || !has_long)
        fail_msg("%s: other types %d, views %d, long dimensions %d", op->name, varies_type, varies_layout, has_long);
    ggscope_case_list_free(&list);
}

static void every_op_varies_type_layout_and_size(void **state)
{
    (void)state;
    for_each_op(check_variety);
}

static bool lists_node(const char *op, const char *params)
{
    struct ggscope_node wanted = capture(op, params);
    struct ggscope_case_list list = cases_of(op);
    bool found = false;
    for (size_t i = 0; i < list.count && !found; i++) {
        struct ggscope_node node = capture(op, list.items[i].params);
        found = memcmp(&node, &wanted, sizeof node) == 0;
    }
    ggscope_case_list_free(&list);
    return found;
}

static void it_has_the_known_false_claims(void **state)
{
    (void)state;
    assert_true(lists_node("SUM", "type=f32,ne=[33,256,1,1],permute=[1,0,2,3]"));
    static const char *const ops[] = { "NORM", "RMS_NORM", "L2_NORM", "SCALE" };
    for (size_t i = 0; i < GGSCOPE_COUNT(ops); i++) {
        assert_true(lists_node(ops[i], "type=f16,ne=[64,5,4,3]"));
        assert_true(lists_node(ops[i], "type=f32,ne=[64,5,4,3]"));
    }
}

static void every_type_of_the_build_is_probed(void **state)
{
    (void)state;
    for (int type = 0; type < GGSCOPE_MAX_TYPES; type++) {
        const char *name = ggml()->type_names[type];
        char params[64];
        if (!name)
            continue;
        (void)snprintf(params, sizeof params, "type_src=%s,type_dst=%s", name, name);
        assert_true(lists_node("CPY", params));
        (void)snprintf(params, sizeof params, "type_a=%s,m=16,n=1", name);
        assert_true(!ggml()->is_quantized(type) || lists_node("MUL_MAT", params));
    }
}

static void check_common_keys(const struct ggscope_case_op *op)
{
    struct ggscope_error err;
    if (op->variant_of || !ggscope_catalog_has_op(ggml(), op->name))
        return;
    const struct ggml_tensor *node = build(op->name, "");
    if (!op->is_fused && node->src[0] && !node->src[1]) {
        assert_ok(ggscope_catalog_check(op->name, "type=f16,ne=[8,6,4,2],permute=[0,2,1,3]", &err), &err);
        assert_ok(ggscope_catalog_check(op->name, "ne_a=[8,6,4,2],permute=1", &err), &err);
    }
}

static void every_op_builds_with_no_keys_and_one_input_takes_the_common_ones(void **state)
{
    (void)state;
    for_each_op(check_common_keys);
}

static void keys_mean_what_they_mean_upstream(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params;
        int source;
        int64_t ne[4];
        uint64_t nb[4], offset;
    } rows[] = {
        { "SUM", "ne=[33,256,1,1],permute=[1,0,2,3]", 0, { 256, 33, 1, 1 }, { 132, 4, 33792, 33792 }, 0 },
        { "SUM_ROWS", "ne=[11,5,6,3],permute=1,slice=1", 0, { 11, 2, 5, 3 }, { 4, 1320, 44, 440 }, 1320 },
        { "RMS_NORM", "type=f16,ne_a=[64,5,4,3],v=1", 0, { 32, 2, 2, 1 }, { 2, 128, 640, 2560 }, 0 },
        { "ADD", "ne=[10,5,4,3],nr=[2,1,1,1],perm1=1", 1, { 10, 5, 4, 3 }, { 80, 4, 20, 800 }, 0 },
        { "MUL_MAT", "m=3,k=8,bs=[2,1],k_v=1", 0, { 8, 3, 2, 1 }, { 4, 64, 192, 384 }, 0 },
        { "MUL_MAT", "m=3,k=8,bs=[2,1],per=[0,2,1,3]", 0, { 8, 3, 2, 1 }, { 4, 64, 32, 192 }, 0 },
        { "FLASH_ATTN_EXT", "hsk=40,nh=3,kv=9,type_KV=q8_0", 2, { 64, 9, 3, 1 }, { 34, 68, 1224, 3672 }, 0 },
        { "ROPE", "ne_a=[8,3,2,1],v=2", 0, { 8, 3, 2, 1 }, { 4, 64, 192, 384 }, 32 },
        { "SQR", "ne=[3,2,2,1],layout=offset", 0, { 3, 2, 2, 1 }, { 4, 12, 24, 48 }, 4 },
        { "SQR", "ne=[3,2,2,1],layout=planes", 0, { 3, 2, 2, 1 }, { 4, 12, 36, 108 }, 0 },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_layout source = capture(rows[i].op, rows[i].params).src[rows[i].source];
        assert_memory_equal(source.ne, rows[i].ne, sizeof source.ne);
        assert_memory_equal(source.nb, rows[i].nb, sizeof source.nb);
        assert_int_equal(source.offset, rows[i].offset);
    }
}

static void a_default_yields_to_the_keys_that_are_given(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params;
        int source, dimension;
        int64_t size;
    } rows[] = {
        { "CONV_2D", "ne_input=[32,32,3]", 0, 2, 3 },
        { "CONV_2D", "ne_kernel=[3,3,5,2]", 1, 2, 5 },
        { "CONV_TRANSPOSE_1D", "ne_input=[9,2]", 0, 2, 2 },
        { "CONV_TRANSPOSE_2D", "ne_input=[9,9,2]", 0, 3, 2 },
        { "IM2COL", "is_2D=0", 0, 1, 10 },
        { "IM2COL", "ne_kernel=[3,3,5,2]", 1, 2, 5 },
        { "SSM_CONV", "ne_a=[9,33]", 1, 1, 33 },
        { "SOLVE_TRI", "ne_lhs=[5,5]", 1, 1, 5 },
        { "ACC", "ne_a=[5,5]", 1, 0, 5 },
        { "MUL_MAT_ID", "n_mats=1", 2, 0, 1 },
        { "TOP_K", "ne=[2]", 0, 0, 2 },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++)
        assert_int_equal(build(rows[i].op, rows[i].params)->src[rows[i].source]->ne[rows[i].dimension], rows[i].size);
}

static void after_and_nf_put_nodes_in_front(void **state)
{
    (void)state;
    const struct ggml_tensor *node = build("ADD", "nf=2,after=rms_norm_mul");
    static const char *const chain[] = { "ADD", "ADD", "MUL", "RMS_NORM", "NONE" };
    for (size_t i = 0; i < GGSCOPE_COUNT(chain); i++, node = node->src[0])
        assert_string_equal(ggml()->op_desc(node), chain[i]);

    node = build("SWIGLU", "ne_a=[33],split,after=mul_mat,type_a=q4_0");
    assert_ptr_equal(node->src[0]->src[1], node->src[1]->src[1]);
    assert_ptr_not_equal(node->src[0]->src[0], node->src[1]->src[0]);
    assert_int_equal(node->ne[0], 33);
}

static void a_case_that_cannot_be_built_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params;
        enum ggscope_status status;
        const char *message;
    } rows[] = {
        { "SUM", "type=f33", GGSCOPE_ERR_NO_TYPE, "no type f33; did you mean f32?" },
        { "MUL_MAT", "type_a=q4_0,k=33", GGSCOPE_ERR_INPUT, "a row of q4_0 must be a multiple of 32" },
        { "DUP", "type=q4_0,ne=[32,32],permute=1", GGSCOPE_ERR_INPUT, "cannot be permuted" },
        { "SUM", "ne=[1000000000,1000000000,1000000000]", GGSCOPE_ERR_INPUT, "more than 2^40 elements" },
        { "REPEAT", "ne=[100000],nr=[100000]", GGSCOPE_ERR_INPUT, "a dimension above" },
        { "IM2COL", "s1=0", GGSCOPE_ERR_INPUT, "a stride or a dilation" },
        { "IM2COL", "ne_kernel=[13,3,3,1]", GGSCOPE_ERR_INPUT, "larger than the padded input" },
        { "ARANGE", "step=0", GGSCOPE_ERR_INPUT, "step must be positive" },
        { "ROPE", "n_dims=130", GGSCOPE_ERR_INPUT, "n_dims must be even, and fit" },
        { "SOFT_MAX", "layout=rows", GGSCOPE_ERR_GGML, "ggml_is_contiguous" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggml_tensor *node = NULL;
        struct ggscope_error err;
        assert_int_equal(ggscope_catalog_build(ggml(), harness_context(), rows[i].op, rows[i].params, &node, &err),
                         rows[i].status);
        assert_contains(err.message, rows[i].message);
        assert_null(node);
    }
}

static void add_extreme_value(struct ggscope_text *text, const struct ggscope_key *key, uint64_t *seed)
{
    static const char *const numbers[] = { "1", "1", "2", "3", "32", "65536", "1000000000", "0", "-1" };
    static const char *const types[] = { "f32", "f16", "i32", "i8", "q4_0", "q4_K" };
    static const char *const reals[] = { "0", "-1", "1e-38", "3e38", "inf", "-inf" };
    static const char *const axes[] = { "1", "[0,2,1,3]", "[3,2,1,0]", "[1,2,0,3]" };

#define ANY(array) (array)[ggscope_random(seed) % GGSCOPE_COUNT(array)]
    int length = key->kind == GGSCOPE_KEY_PAIR ? 2 : 4;
    ggscope_text_printf(text, "%s=", key->name);
    if (key->kind == GGSCOPE_KEY_PAIR || key->kind == GGSCOPE_KEY_SHAPE || key->kind == GGSCOPE_KEY_EXTENT) {
        for (int i = 0; i < length; i++)
            ggscope_text_printf(text, "%s%s%s", i ? "," : "[", ANY(numbers), i + 1 < length ? "" : "]");
    } else if (key->kind == GGSCOPE_KEY_CHOICE) {
        const char *choice = key->choices;
        while (strchr(choice, '/') && ggscope_random(seed) % 4)
            choice = strchr(choice, '/') + 1;
        ggscope_text_add_bytes(text, choice, strcspn(choice, "=/"));
    } else {
        ggscope_text_add(text, key->kind == GGSCOPE_KEY_TYPE                                    ? ANY(types)
                               : key->kind == GGSCOPE_KEY_REAL                                  ? ANY(reals)
                               : key->kind == GGSCOPE_KEY_AXES                                  ? ANY(axes)
                               : key->kind == GGSCOPE_KEY_FLAG || key->kind == GGSCOPE_KEY_WORD ? "1"
                                                                                                : ANY(numbers));
    }
    ggscope_text_add_char(text, ',');
}

static void check_extremes(const struct ggscope_case_op *op)
{
    uint64_t seed = ggscope_hash_string(op->name, 0);
    struct ggscope_text params = { 0 };
    for (int round = 0; round < 1500; round++) {
        ggscope_text_truncate(&params, 0);
        for (const struct ggscope_key *key = op->keys; key->name; key++)
            if (ggscope_random(&seed) % (2 + round % 8) == 0)
                add_extreme_value(&params, key, &seed);
        assert_sound(op->name, ggscope_text_string(&params));
    }
    ggscope_text_free(&params);
}

static void extreme_values_never_crash_a_builder(void **state)
{
    (void)state;
    for_each_op(check_extremes);
}

static struct ggscope_text manual;

/* The manual has a table row for each op, which names the op and then every key that has an effect. */
static void check_manual(const struct ggscope_case_op *op)
{
    char word[64];
    (void)snprintf(word, sizeof word, " %s ", op->name);
    const char *table = strstr(ggscope_text_string(&manual), "## Keys of each op");
    if (op->variant_of)
        return;
    assert_non_null(table);
    const char *row = strstr(table, word);
    if (!row)
        harness_fail(__FILE__, __LINE__, "docs/cases.md lacks an op", op->name);
    for (const struct ggscope_key *key = op->keys; key->name; key++) {
        const char *value = key->fallback;
        bool is_off =
            !value ||
            (key->quiet && (strcmp(value, "0") == 0 || strcmp(value, "dense") == 0 || strcmp(value, "none") == 0));
        (void)snprintf(word, sizeof word, "`%s%s%s`", key->name, is_off || *value == '=' ? "" : "=",
                       is_off ? "" : value);
        const char *found = strstr(row, word);
        if (key->kind != GGSCOPE_KEY_IGNORED && (!found || found > strchr(row, '\n')))
            fail_msg("docs/cases.md lacks %s for %s", word, op->name);
    }
}

static void the_manual_lists_every_key(void **state)
{
    (void)state;
    struct ggscope_error err;
    assert_ok(ggscope_file_read(SOURCE_DIR "/docs/cases.md", 1 << 20, &manual, &err), &err);
    for_each_op(check_manual);
    ggscope_text_free(&manual);
}

static bool are_one_case(const char *op, const char *params, const char *other_params)
{
    struct ggscope_text key = { 0 }, other = { 0 };
    ggscope_catalog_add_key(op, params, &key);
    ggscope_catalog_add_key(op, other_params, &other);
    bool are_same = strcmp(key.data, other.data) == 0;
    ggscope_text_free(&key);
    ggscope_text_free(&other);
    return are_same;
}

static void a_case_has_one_key_however_it_is_written(void **state)
{
    (void)state;
    assert_true(are_one_case("MUL_MAT", "type_a=q4_K,m=256,n=8", "N=8, type_b=f32, m=256, type=Q4_K"));
    assert_true(are_one_case("SCALE", "ne=64x5,scale=2", "scale=2.000000,ne=[64,5,1,1],overwrite=none"));
    assert_true(are_one_case("ABS", "dst=f32[4,2],src0=f32[4,2]", "dst=f32[4,2,1,1],src0=f32[4,2,1,1]"));
    assert_true(are_one_case("FLASH_ATTN_EXT", "hs=64,type_KV=q8_0", "hsk=64,hsv=64,type_K=q8_0,type_V=q8_0"));
    assert_false(are_one_case("FLASH_ATTN_EXT", "hs=64", "hs=128"));
    assert_false(are_one_case("MUL_MAT", "m=256", "m=256,n=512"));
    assert_false(are_one_case("FLASH_ATTN_EXT", "hsk=576,hsv=512", "hsk=576,hsv=512,v_is_view_of_k=0"));
    assert_false(are_one_case("ABS", "later=1", "later=2"));

    struct ggscope_case_list cases = { 0 };
    struct ggscope_intern keys = { 0 };
    struct ggscope_text key = { 0 };
    struct ggscope_error err;
    assert_ok(ggscope_catalog_list(ggml(), NULL, &cases, &err), &err);
    for (size_t i = 0; i < cases.count; i++) {
        ggscope_text_truncate(&key, 0);
        ggscope_catalog_add_key(cases.items[i].op, cases.items[i].params, &key);
        uint32_t id = ggscope_intern_add_string(&keys, key.data, NULL);
        assert_string_equal(cases.items[id].params, cases.items[i].params);
    }
    ggscope_text_free(&key);
    ggscope_intern_free(&keys);
    ggscope_case_list_free(&cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_case_is_sound_small_and_listed_once),
        cmocka_unit_test(the_rows_of_every_op_can_be_read),
        cmocka_unit_test(a_row_stands_for_every_combination),
        cmocka_unit_test(every_op_varies_type_layout_and_size),
        cmocka_unit_test(it_has_the_known_false_claims),
        cmocka_unit_test(every_type_of_the_build_is_probed),
        cmocka_unit_test(every_op_builds_with_no_keys_and_one_input_takes_the_common_ones),
        cmocka_unit_test(keys_mean_what_they_mean_upstream),
        cmocka_unit_test(a_default_yields_to_the_keys_that_are_given),
        cmocka_unit_test(after_and_nf_put_nodes_in_front),
        cmocka_unit_test(a_case_that_cannot_be_built_says_why),
        cmocka_unit_test(extreme_values_never_crash_a_builder),
        cmocka_unit_test(the_manual_lists_every_key),
        cmocka_unit_test(a_case_has_one_key_however_it_is_written),
    };
    return HARNESS_RUN(tests);
}
