/* The search against devices with known rules, the summing-up, and the public query. */
#include <ggscope/support.h>
#include <string.h>

#include "base/array.h"
#include "harness.h"
#include "reason/rules.h"

#define ATTENTION \
    "dst=f32[64,8],src0=f32[64,1,8],src1=q4_1[64,256,2],src2=q4_1[64,256,2],src3=f16[256,64,8],src4=f32[8],max_bias=8"

typedef bool (*device_rule)(struct ggml_backend_device *, const struct ggml_tensor *);

#define RULE(name, condition)                                                            \
    static bool name(struct ggml_backend_device *device, const struct ggml_tensor *node) \
    {                                                                                    \
        (void)device;                                                                    \
        return (condition);                                                              \
    }

RULE(takes_f16_cache, node->src[1]->type == GGSCOPE_TYPE_F16 && node->src[2]->type == GGSCOPE_TYPE_F16)
RULE(takes_no_sinks, !node->src[4])
RULE(takes_no_mask, !node->src[3])
RULE(takes_one_mask, node->src[3] && node->src[3]->ne[2] == 1)
RULE(takes_large_heads, node->src[1]->ne[0] == 128 && node->src[2]->ne[0] == 128)
RULE(takes_little, node->src[1]->type == GGSCOPE_TYPE_Q8_0 && !node->src[4] && node->src[1]->ne[1] <= 128)
RULE(takes_short_rows, node->src[0]->ne[0] <= 1024)
RULE(takes_no_buffer, !node->src[0]->buffer)

static struct ggml_tensor *build(const char *op, const char *params)
{
    struct ggscope_node node;
    struct ggml_tensor *tensor = NULL;
    struct ggscope_error err;
    assert_ok(ggscope_node_parse(op, params, &node, &err), &err);
    assert_ok(ggscope_node_build(&harness_build()->ggml, harness_context(), &node, &tensor, &err), &err);
    return tensor;
}

static void assert_reason(device_rule rule, const struct ggml_tensor *tensor, const char *expected)
{
    struct ggscope_ggml ggml = harness_build()->ggml;
    struct ggscope_node before, after;
    struct ggscope_reason reason;
    ggml.backend_dev_supports_op = rule;
    ggscope_node_capture(&ggml, tensor, &before);
    ggscope_reason_find(&ggml, NULL, tensor, &reason, NULL);
    ggscope_node_capture(&ggml, tensor, &after);
    assert_string_equal(reason.text, expected);
    assert_true(reason.found);
    assert_memory_equal(&before, &after, sizeof before);
}

static void the_reason_is_the_rule_of_the_device(void **state)
{
    (void)state;
    const struct ggml_tensor *node = build("FLASH_ATTN_EXT", ATTENTION);
    assert_reason(takes_f16_cache, node, "refused for K and V of type q4_1; f16 is accepted");
    assert_reason(takes_no_sinks, node, "refused with sinks; accepted without");
    assert_reason(takes_no_mask, node, "refused with mask; accepted without, together with max_bias 0");
    assert_reason(takes_one_mask, node, "refused with a mask for each head or batch; one mask for all is accepted");
    assert_reason(takes_large_heads, node, "refused for head size 64; 128 is accepted");
    assert_reason(takes_little, node,
                  "refused for K of type q4_1; q8_0 is accepted, together with no sinks and KV length 128");
    assert_reason(takes_short_rows, build("ARGSORT", "dst=i32[5000],src0=f32[5000]"),
                  "refused for row length 5000; 1024 is accepted");
}

static void a_buffer_is_not_mistaken_for_a_type(void **state)
{
    (void)state;
    static char buffer;
    struct ggml_tensor *node = build("SQR", "dst=f16[8],src0=f16[8]");
    node->src[0]->buffer = (struct ggml_backend_buffer *)&buffer;
    assert_reason(takes_no_buffer, node,
                  "refused where its sources are stored; the same node is accepted on new tensors");
}

static void rules_merge_values_and_add_up(void **state)
{
    (void)state;
    static const struct ggscope_rule reasons[] = {
        { "refused for K and V of type iq4_nl; q8_0 is accepted", 30 },
        { "refused for K and V of type q2_K; q8_0 is accepted", 40 },
        { "refused unless src0 is contiguous", 40 },
        { "refused unless src1 is contiguous, together with n 32", 20 },
        { "refused for head size 100; 128 is accepted", 14 },
        { "refused for head size 2; 32 is accepted", 9 },
        { "refused for head size 3; 32 is accepted", 9 },
        { "refused for head size 16; 32 is accepted", 9 },
        { "refused for head size 33; 64 is accepted", 9 },
        { "refused for n 1; 32 is accepted", 15 },
        { "refused for m 17; 32 is accepted, together with n 32", 10 },
        { "refused for m 2; 32 is accepted", 10 },
        { "refused for m 9; 32 is accepted", 10 },
        { "refused for type f16; f32 is accepted, together with contiguous input", 20 },
        { "refused for type bf16; f32 is accepted", 20 },
        { "refused for k 64; 32 is accepted", 4 },
        { "refused for max_bias 8; 0 is accepted", 3 },
        { "refused for source of type f16; f32 is accepted", 30 },
        { "refused for source of type i8; f16 is accepted", 20 },
        { "refused for ; is accepted", 2 },
        { "another tool's words", 1 },
        { "", 1000 },
    };
    static const struct ggscope_rule expected[] = {
        { "refused for K and V of type q2_K or iq4_nl; q8_0 is accepted", 70 },
        { "refused unless contiguous", 60 },
        { "refused for head size 2, 3, 16 or 2 others; 32, 64 or 128 is accepted", 50 },
        { "refused for m from 2 to 17, or n 1; 32 is accepted", 45 },
        { "refused for type bf16 or f16; f32 is accepted", 40 },
        { "refused for source of type f16; f32 is accepted", 30 },
        { "refused for source of type i8; f16 is accepted", 20 },
        { "refused for other sizes, options or reasons", 10 },
    };
    for (int backwards = 0; backwards <= 1; backwards++) {
        struct ggscope_rules rules = { 0 };
        struct ggscope_rule found[GGSCOPE_COUNT(expected)];
        size_t count = 0;
        for (size_t i = 0; i < GGSCOPE_COUNT(reasons); i++) {
            const struct ggscope_rule *reason = &reasons[backwards ? GGSCOPE_COUNT(reasons) - 1 - i : i];
            assert_true(ggscope_rules_add(&rules, reason->text, reason->count));
        }
        assert_true(ggscope_rules_sum(&rules, found, GGSCOPE_COUNT(found), &count));
        assert_int_equal(count, GGSCOPE_COUNT(expected));
        for (size_t i = 0; i < count; i++) {
            assert_string_equal(found[i].text, expected[i].text);
            assert_int_equal(found[i].count, expected[i].count);
        }
        ggscope_rules_free(&rules);
    }
}

static void the_public_query(void **state)
{
    (void)state;
    struct ggml_backend_device *cpu = harness_cpu();
    struct ggscope *scope = NULL;
    struct ggscope_support support;
    struct ggscope_error err;
    assert_ok(ggscope_open(NULL, &scope, &err), &err);

    assert_ok(ggscope_support_query(scope, cpu, build("MUL_MAT", "dst=f32[4,2],src0=q4_0[32,4],src1=f16[32,2]"),
                                    &support, &err),
              &err);
    assert_false(support.supported);
    assert_string_equal(support.reason, "refused for src1 of type f16; f32 is accepted");
    assert_string_equal(support.nearest, "MUL_MAT(dst=f32[4,2],src0=q4_0[32,4],src1=f32[32,2])");

    assert_ok(ggscope_support_query(scope, cpu, build("SQR", "dst=f32[8],src0=f32[8]"), &support, &err), &err);
    assert_true(support.supported);
    assert_string_equal(support.reason, "");
    assert_string_equal(support.nearest, "");

    assert_int_equal(ggscope_support_query(scope, cpu, NULL, &support, NULL), GGSCOPE_ERR_INPUT);
    ggscope_close(scope);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reason_is_the_rule_of_the_device),
        cmocka_unit_test(a_buffer_is_not_mistaken_for_a_type),
        cmocka_unit_test(rules_merge_values_and_add_up),
        cmocka_unit_test(the_public_query),
    };
    return HARNESS_RUN(tests);
}
