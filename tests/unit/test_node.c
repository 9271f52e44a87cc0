/* A node's text form, its older encodings, its costs, and nodes that the catalogue never makes. */
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "harness.h"
#include "node/node.h"

static struct ggscope_node parse(const char *op, const char *params)
{
    struct ggscope_node node;
    struct ggscope_error err;
    assert_ok(ggscope_node_parse(op, params, &node, &err), &err);
    return node;
}

static void assert_text(const struct ggscope_node *node, const char *expected)
{
    struct ggscope_text text = { 0 };
    ggscope_node_format(node, &text);
    assert_string_equal(text.data, expected);
    ggscope_text_free(&text);
}

/* Saved traces and reports hold this text, so it must stay as it is. */
static void a_live_tensor_has_this_text(void **state)
{
    (void)state;
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggml_context *context = harness_context();
    struct ggml_tensor *whole = ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 16, 4);
    struct ggml_tensor *part = ggml->view_4d(context, whole, 8, 4, 1, 1, 64, 256, 256, 32);
    struct ggscope_node node;
    ggscope_node_capture(ggml, ggml->rms_norm_inplace(context, part, 1e-5F), &node);
    ggscope_node_decode(&node);
    assert_string_equal(node.op, "RMS_NORM");
    assert_text(&node, "dst=f32[8,4],dst.nb=[4,64,256,256],dst.view=32,"
                       "src0=f32[8,4],src0.nb=[4,64,256,256],src0.view=32,src0.shares=dst,eps=1e-05");
    assert_true(ggscope_node_real(&node, "eps") == 1e-5F);
    assert_int_equal(ggscope_node_param_index(&node, "scale"), -1);
}

static void any_parameter_bits_read_back(void **state)
{
    (void)state;
    static const char *const ops[] = { "ROPE", "FLASH_ATTN_EXT", "XIELU", "UPSCALE", "NOT_YET_INVENTED" };
    static const uint32_t odd_words[] = { 0x7f800000, 0xff800000, 0x7fc00001, 0x80000000, 1, 0x7f7fffff };
    uint64_t seed = 1;
    for (size_t round = 0; round < 2000; round++) {
        struct ggscope_node node =
            parse(ops[round % GGSCOPE_COUNT(ops)], "dst=f32[3],src2=new_type[8],src2.nb=[1,2,3,4]");
        for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++) {
            uint64_t bits = ggscope_random(&seed);
            node.params[i] = (int32_t)(bits >> 62 ? bits : odd_words[bits % GGSCOPE_COUNT(odd_words)]);
        }
        struct ggscope_text text = { 0 };
        ggscope_node_format(&node, &text);
        struct ggscope_node read = parse(node.op, text.data);
        assert_memory_equal(&read, &node, sizeof node);
        ggscope_text_free(&text);
    }
}

static void bad_text_is_named(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "dst=f32", "a type and a shape" },
        { "dst=f32[1,2,3,4,5]", "a type and a shape" },
        { "dst=f32[-1]", "a type and a shape" },
        { "dst=f32[4],dst=f32[4]", "dst is given twice" },
        { "dst=f32[4],eps=1,param0=1", "param0 is given twice" },
        { "dst=f32[4],epss=1", "did you mean eps?" },
        { "dst=f32[4],eps=1e99", "eps must be a number" },
        { "dst=f32[4],param16=1", "no key \"param16\"" },
        { "dst=f32[4],dst.nb=[4]", "four strides" },
        { "dst=f32[4],src0.view=0", "src0 needs a type" },
        { "dst=f32[4],src0=f32[4],src0.shares=src1", "an earlier tensor" },
        { "dst=f32[4],src1=f32[4],src1.shares=src0", "a tensor that the node lacks" },
        { "dst=q9_9[32]", "needs dst.nb" },
        { "dst=f32[4],eps", "expected key=value" },
        { "", "dst needs a type" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_node node;
        struct ggscope_error err;
        assert_int_equal(ggscope_node_parse("NORM", rows[i][0], &node, &err), GGSCOPE_ERR_INPUT);
        assert_contains(err.message, rows[i][1]);
    }
}

static void older_encodings_decode_to_the_newest(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        { "GELU", "dst=f32[4],src0=f32[4],param0=8", "dst=f32[4],src0=f32[4]" },
        { "PAD", "dst=f32[7,4],src0=f32[4,3]", "dst=f32[7,4],src0=f32[4,3],rp0=3,rp1=1" },
        { "SET_ROWS", "dst=f16[8,9],dst.view=0,src0=f32[8,2],src1=i64[2]",
          "dst=f16[8,9],dst.view=0,src0=f32[8,2],src1=i64[2],src2=f16[8,9],src2.view=0,src2.shares=dst" },
        { "GATED_DELTA_NET", "dst=f32[1],src2=f32[4,3,1,2],src5=f32[48,1,2]",
          "dst=f32[1],src2=f32[4,3,1,2],src5=f32[4,4,3,2],snapshots=1" },
        { "MAP_CUSTOM1", "dst=f32[4],param0=123456", "dst=f32[4]" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_node node = parse(rows[i][0], rows[i][1]);
        for (int pass = 0; pass < 2; pass++) {
            ggscope_node_decode(&node);
            assert_text(&node, rows[i][2]);
        }
    }
}

static void only_the_very_node_is_rebuilt(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params;
        enum ggscope_status status;
        const char *message;
    } rows[] = {
        { "MUL", "dst=f32[4],src0=f32[4],src1=f32[4],src1.shares=src0", GGSCOPE_OK, "" },
        { "SILU", "dst=f32[4],dst.view=0,src0=f32[4],src0.shares=dst", GGSCOPE_OK, "" },
        { "CPY", "dst=f16[4],src0=f32[4],src1=f16[4],src1.shares=dst", GGSCOPE_OK, "" },
        { "CONT", "dst=f32[4,3],src0=f32[4,3],src0.nb=[12,4,48,48]", GGSCOPE_OK,
          "" }, /* as the scheduler copies a view */
        { "CONT", "dst=f32[4,3],src0=f32[4,3],src0.nb=[4,0,0,0],src0.view=16", GGSCOPE_OK, "" },
        { "ADD", "dst=f32[32],src0=q8_0[32],src1=f32[32]", GGSCOPE_OK, "" },
        { "POOL_2D", "dst=f32[3,2],src0=f32[5,4],k0=2,k1=2,s0=2,s1=2", GGSCOPE_OK, "" }, /* padded by a half */
        { "VIEW", "dst=f32[2],dst.view=8,src0=f32[4],src0.shares=dst,offset=8", GGSCOPE_OK, "" },
        { "SUM", "dst=f32[2],src0=f32[4]", GGSCOPE_ERR_MISSING, "with that result" },
        { "SUM", "dst=f32[1],src0=f32[4],src1=f32[4]", GGSCOPE_ERR_MISSING, "with that src1" },
        { "SUM", "dst=f32[1],src0=f32[4],param9=1", GGSCOPE_ERR_MISSING, "with that unnamed parameter" },
        { "ADD", "dst=f32[4],src0=f32[4]", GGSCOPE_ERR_MISSING, "needs src1" },
        { "ADD", "dst=f32[4],src0=f32[4],src1=f32[4],src1.view=8,src1.shares=src0", GGSCOPE_ERR_MISSING,
          "reaches past" },
        { "SUM", "dst=f32[1],src0=q8_0[33]", GGSCOPE_ERR_MISSING, "not whole blocks" },
        { "SUM", "dst=f32[1],src0=f32[4294967296,4294967296]", GGSCOPE_ERR_MISSING, "out of range" },
        { "CUSTOM", "dst=f32[1]", GGSCOPE_ERR_MISSING, "cannot rebuild" },
        { "ADD", "dst=f32[4],src0=f32[4],src1=f32[3]", GGSCOPE_ERR_GGML, "" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_node node = parse(rows[i].op, rows[i].params);
        struct ggml_tensor *tensor = NULL;
        struct ggscope_error err = { 0 };
        enum ggscope_status status =
            ggscope_node_build(&harness_build()->ggml, harness_context(), &node, &tensor, &err);
        if (status != rows[i].status)
            fail_msg("%s(%s): %s", rows[i].op, rows[i].params, err.message);
        assert_contains(err.message, rows[i].message);
        assert_true((tensor != NULL) == (status == GGSCOPE_OK));
    }
}

static void costs(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params;
        uint64_t flops, bytes;
    } rows[] = {
        { "MUL_MAT", "dst=f32[3,5],src0=q8_0[64,3],src1=f32[64,5]", 2 * 3 * 5 * 64, 60 + 3 * 68 + 1280 },
        { "MUL_MAT_ID", "dst=f32[3,2],src0=f16[8,3,10],src1=f32[8],src2=i32[2]", 2 * 6 * 8, 24 + 2 * 48 + 32 + 8 },
        { "FLASH_ATTN_EXT", "dst=f32[4,2,3],src0=f32[8,3,2],src1=f16[8,5],src2=f16[4,5]", 2 * 6 * 5 * 12,
          96 + 192 + 80 + 40 },
        { "CONV_2D", "dst=f32[2,2,7],src0=f16[3,3,5,7],src1=f32[4,4,5]", 2 * 28 * 45, 112 + 630 + 320 },
        { "GET_ROWS", "dst=f32[8,2],src0=f16[8,1000],src1=i32[2]", 0, 64 + 32 + 8 },
        { "SET_ROWS", "dst=f16[8,1000],src0=f32[8,2],src1=i64[2],src2=f16[8,1000]", 0, 32 + 64 + 16 },
        { "SUM", "dst=f32[1],src0=f32[10]", 10, 44 },
        { "RESHAPE", "dst=f32[10],src0=f32[10]", 0, 0 },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_node node = parse(rows[i].op, rows[i].params);
        assert_int_equal(ggscope_node_flops(&node), rows[i].flops);
        assert_int_equal(ggscope_node_bytes(&node), rows[i].bytes);
    }
}

static void check_work(struct ggml_tensor *tensor, bool expected)
{
    struct ggscope_node_work_cache cache = { .ggml = &harness_build()->ggml };
    struct ggscope_node node;
    tensor->flags |= GGSCOPE_FLAG_COMPUTE;
    ggscope_node_capture(cache.ggml, tensor, &node);
    assert_int_equal(ggscope_node_has_work(&node), expected);
    for (int call = 0; call < 2; call++) /* the second is answered from the cache */
        assert_int_equal(ggscope_node_tensor_has_work(&cache, tensor), expected);
}

static void a_node_and_its_tensor_agree_on_work(void **state)
{
    (void)state;
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggml_context *context = harness_context();
    struct ggml_tensor *table = ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 4, 4);
    check_work(table, false);
    check_work(ggml->transpose(context, table), false);
    check_work(ggml->permute(context, table, 0, 2, 1, 3), false);
    check_work(ggml->view_1d(context, table, 4, 0), false);
    check_work(ggml->reshape_4d(context, table, 16, 1, 1, 1), false);
    for (int count = 0; count < 2; count++) {
        struct ggml_tensor *rows = ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 4, count);
        check_work(ggml->set_rows(context, table, rows, ggml->new_tensor_1d(context, GGSCOPE_TYPE_I64, count)), count);
        check_work(ggml->sqr(context, rows), count);
        check_work(ggml->sum(context, rows), true); /* a sum of nothing still writes its zero */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_live_tensor_has_this_text),
        cmocka_unit_test(any_parameter_bits_read_back),
        cmocka_unit_test(bad_text_is_named),
        cmocka_unit_test(older_encodings_decode_to_the_newest),
        cmocka_unit_test(only_the_very_node_is_rebuilt),
        cmocka_unit_test(costs),
        cmocka_unit_test(a_node_and_its_tensor_agree_on_work),
    };
    return HARNESS_RUN(tests);
}
