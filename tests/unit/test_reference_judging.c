/* Seeded inputs, and faults planted in outputs that were right. */
#include "reference_subject.h"

#include <float.h>
#include <stdio.h>

#define CONV "dst=f32[40,40,16],src0=f16[3,3,16,16],src1=f32[40,40,16],s0=1,s1=1,p0=1,p1=1,d0=1,d1=1"
#define SMALL_BUDGET 100000

static void assert_wrong(struct subject *subject, uint64_t budget, const char *detail)
{
    struct ggscope_reference_verdict verdict = subject_judge(subject, budget);
    assert_int_equal(verdict.judgement, GGSCOPE_JUDGED_WRONG);
    assert_true(verdict.error > verdict.tolerance);
    assert_contains(verdict.detail, detail);
}

static void assert_passes(struct subject *subject, uint64_t budget)
{
    struct ggscope_reference_verdict verdict = subject_judge(subject, budget);
    assert_string_equal(verdict.detail, "");
    assert_int_equal(verdict.judgement, GGSCOPE_JUDGED_PASS);
    assert_true(verdict.error <= verdict.tolerance);
}

static void halves_convert_as_ggml_converts_them(void **state)
{
    (void)state;
    static const char *const names[] = { "f16", "bf16" };
    for (size_t i = 0; i < GGSCOPE_COUNT(names); i++) {
        uint16_t bits = 0;
        struct ggscope_layout layout = { .ne = { 1, 1, 1, 1 } };
        memcpy(layout.type, names[i], strlen(names[i]));
        struct ggscope_tensor tensor;
        assert_true(ggscope_tensor_init(&tensor, &harness_build()->ggml, &layout, &bits));
        for (uint32_t pattern = 0; pattern <= UINT16_MAX; pattern++) {
            float theirs;
            bits = (uint16_t)pattern;
            tensor.type.decode(&bits, &theirs, 1);
            assert_true(isnan(theirs) ? isnan(get_flat(&tensor, 0)) : get_flat(&tensor, 0) == theirs);

            float between = theirs * (1 + (float)(pattern % 16) * (i ? 0x1p-10F : 0x1p-13F));
            uint16_t rounded;
            tensor.type.encode(&between, &rounded, 1);
            set_flat(&tensor, 0, between);
            assert_true(isnan(between) || bits == rounded);
        }
    }
}

static int count_equal_elements(const char *params, uint64_t seed, const char *other_params)
{
    struct subject subjects[2];
    subject_open(&subjects[0], "ADD", params, 1);
    subject_open(&subjects[1], "ADD", other_params, seed);
    int equal = 0;
    for (int source = 0; source < 2; source++) {
        struct ggscope_tensor first = subject_source(&subjects[0], source);
        struct ggscope_tensor second = subject_source(&subjects[1], source);
        for (int64_t i = 0; i < ggscope_tensor_elements(&first); i++)
            equal += get_flat(&first, i) == get_flat(&second, i);
    }
    subject_close(&subjects[0]);
    subject_close(&subjects[1]);
    return equal;
}

static void inputs_follow_the_seed_and_not_the_strides(void **state)
{
    (void)state;
    const char *packed = "dst=f32[96,100],src0=q8_0[96,100],src1=f32[96,100]";
    const char *views = "dst=f32[96,100],src0=q8_0[96,100],src0.nb=[34,340,34000,34000],src0.view=68,"
                        "src1=f32[96,100],src1.nb=[404,4,38784,38784],src1.view=8";
    assert_int_equal(count_equal_elements(packed, 1, views), 2 * 9600);
    assert_in_range(count_equal_elements(packed, 2, packed), 0, 300);
}

static void every_type_is_filled_with_values_near_one(void **state)
{
    (void)state;
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    int checked = 0;
    for (size_t i = 0; i < GGSCOPE_MAX_TYPES; i++) {
        struct ggscope_type type;
        if (!ggml->type_names[i] || !ggscope_type_find(ggml, ggml->type_names[i], &type) || !type.decode)
            continue;
        char params[128];
        snprintf(params, sizeof params, "dst=f32[512,4],src0=%s[512,4]", ggml->type_names[i]);
        struct subject subject;
        subject_open(&subject, "CONT", params, 1);
        subject_compute(&subject);
        double squares = 0;
        for (int64_t j = 0; j < 2048; j++)
            squares += pow(get_flat(&subject.output, j), 2);
        assert_in_range((int)(100 * sqrt(squares / 2048)), 20, 80);
        subject_close(&subject);
        checked++;
    }
    assert_true(checked > 20);
}

static void scattered_rows_are_distinct_and_in_range(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "SET_ROWS", "dst=f16[8,12],src0=f32[8,12],src1=i64[12],src2=f16[8,12]", 5);
    struct ggscope_tensor indices = subject_source(&subject, 1);
    unsigned seen = 0;
    for (int64_t i = 0; i < 12; i++)
        seen |= 1U << (int)get_flat(&indices, i);
    assert_int_equal(seen, 0xfff);
    subject_close(&subject);
}

static void a_mask_closes_cells_and_never_a_whole_row(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "SOFT_MAX", "dst=f32[260,700],src0=f32[260,700],src1=f16[260,700],scale=1", 1);
    subject_compute(&subject);
    int zeros = 0;
    for (int64_t i = 0; i < 260 * 700; i++) {
        assert_false(isnan(get_flat(&subject.output, i)));
        zeros += get_flat(&subject.output, i) == 0;
    }
    assert_true(zeros > 128 * 64);
    subject_close(&subject);
}

static void a_copy_within_one_storage_poisons_only_its_destination(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "CPY", "dst=f32[4],dst.view=32,src0=f32[4],src0.view=0,src0.shares=dst", 1);
    const float *storage = subject.operands.storage[0].bytes;
    for (int i = 0; i < 12; i++)
        assert_int_equal(isnan(storage[i]) != 0, i >= 8);
    assert_wrong(&subject, 0, "4 of 4 outputs were not written");
    subject_close(&subject);
}

static void a_storage_that_is_too_small_is_refused(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "SQR", "dst=f32[4],src0=f32[4]", 1);
    subject.operands.storage[subject.node.src[0].storage].size--;
    struct ggscope_error err;
    assert_int_equal(ggscope_reference_fill(subject.reference, &subject.operands, 1, &err), GGSCOPE_ERR_INPUT);
    assert_contains(err.message, "does not fit");
    subject_close(&subject);
}

static void one_wrong_element_is_named(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "RMS_NORM", "dst=f32[700,3,2],src0=f32[700,3,2],eps=1e-6", 1);
    subject_compute(&subject);
    double right = GGSCOPE_AT(&subject.output, 699, 1, 1);
    set_flat(&subject.output, 699 + 700 * 4, right * 1.0001);
    struct ggscope_reference_verdict verdict = subject_judge(&subject, 0);
    assert_contains(verdict.detail, "1 of 4200 outputs are wrong; [699,1,1,0] is ");
    assert_true(fabs(verdict.expected / right - 1) < 1e-6 && fabs(verdict.error - 1e-4) < 1e-6);
    subject_close(&subject);
}

static void sampling_checks_both_ends_and_finds_every_blank(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "CONV_2D", CONV, 1);
    subject_compute(&subject);
    assert_passes(&subject, SMALL_BUDGET);
    struct ggscope_reference_verdict verdict = subject_judge(&subject, SMALL_BUDGET);
    assert_in_range(verdict.checked, 100, verdict.total / 20);

    static const int64_t ends[] = { 0, 40 * 40 * 16 - 1 };
    for (size_t i = 0; i < GGSCOPE_COUNT(ends); i++) {
        double right = get_flat(&subject.output, ends[i]);
        set_flat(&subject.output, ends[i], right + 1);
        assert_wrong(&subject, SMALL_BUDGET, "checked outputs are wrong");
        set_flat(&subject.output, ends[i], right);
    }
    for (int64_t place = 1001; place < 25600; place += 4001) {
        double right = get_flat(&subject.output, place);
        set_flat(&subject.output, place, place % 2 ? NAN : -INFINITY);
        assert_wrong(&subject, SMALL_BUDGET, "1 of 25600 outputs are NaN or infinite");
        memset(subject.output.data + 4 * place, GGSCOPE_POISON_BYTE, 4);
        assert_wrong(&subject, SMALL_BUDGET, "1 of 25600 outputs were not written");
        set_flat(&subject.output, place, right);
    }
    memset(subject.output.data + 4 * 600, GGSCOPE_POISON_BYTE, 4 * 9000);
    assert_wrong(&subject, SMALL_BUDGET, "9000 of 25600 outputs were not written");
    subject_close(&subject);
}

static void infinities_that_belong_pass_when_sampled(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "DIAG_MASK_INF", "dst=f32[200,200],src0=f32[200,200]", 1);
    subject_compute(&subject);
    assert_passes(&subject, 1);
    set_flat(&subject.output, 1, -FLT_MAX);
    assert_passes(&subject, 1);
    set_flat(&subject.output, 1, FLT_MAX);
    assert_wrong(&subject, 1, "should be -inf");
    set_flat(&subject.output, 1, -INFINITY);
    set_flat(&subject.output, 200 * 100 + 3, -INFINITY);
    assert_wrong(&subject, 1, "[3,100,0,0] is -inf");
    subject_close(&subject);
}

/* Computes the node with the last `dropped` elements along one axis of two sources left out. */
static void assert_dropped_tail_is_caught(const char *op, const char *params, int first_source, int axis, int dropped)
{
    struct subject subject;
    subject_open(&subject, op, params, 1);
    struct ggscope_node whole = subject.node;
    for (int i = first_source; i < first_source + 2 && whole.src[i].type[0]; i++)
        subject.node.src[i].ne[axis] -= dropped;
    subject_compute(&subject);
    subject.node = whole;
    assert_wrong(&subject, 2000000, "are wrong");
    subject_close(&subject);
}

static void dropped_tails_are_caught(void **state)
{
    (void)state;
    assert_dropped_tail_is_caught("MUL_MAT", "dst=f32[16,8],src0=f16[255,16],src1=f32[255,8]", 0, 0, 1);
    assert_dropped_tail_is_caught("MUL_MAT", "dst=f32[16,8],src0=f16[14337,16],src1=f32[14337,8]", 0, 0, 1);
    assert_dropped_tail_is_caught("MUL_MAT", "dst=f32[16,8],src0=q4_0[2016,16],src1=f32[2016,8]", 0, 0, 32);
    assert_dropped_tail_is_caught("MUL_MAT", "dst=f32[16,8],src0=q4_0[14336,16],src1=f32[14336,8]", 0, 0, 32);
    assert_dropped_tail_is_caught(
        "CONV_2D", "dst=f32[6,6,4],src0=f16[3,3,1280,4],src1=f32[8,8,1280],s0=1,s1=1,d0=1,d1=1", 0, 2, 1);
    assert_dropped_tail_is_caught("SUM", "dst=f32[1],src0=f32[100001]", 0, 0, 1);
    assert_dropped_tail_is_caught(
        "FLASH_ATTN_EXT", "dst=f32[64,2,4],src0=f32[64,4,2],src1=f16[64,8193],src2=f16[64,8193],scale=0.125", 1, 1, 1);
    assert_dropped_tail_is_caught(
        "FLASH_ATTN_EXT",
        "dst=f32[128,2,1],src0=f32[128,1,2],src1=f16[128,113,2],src2=f16[128,113,2],src3=f16[113,1],scale=0.0884", 1, 1,
        1);
}

/* The worst that an honest kernel does: one sum in f16 from end to end. */
static double error_of_a_sum_in_f16(const char *params)
{
    struct subject subject;
    subject_open(&subject, "MUL_MAT", params, 1);
    struct ggscope_tensor weights = subject_source(&subject, 0);
    struct ggscope_tensor inputs = subject_source(&subject, 1);
    for (int64_t at[4] = { 0 }; at[1] < 24; at[1]++) {
        for (at[0] = 0; at[0] < 24; at[0]++) {
            double sum = 0;
            for (int64_t k = 0; k < 4096; k++) {
                sum += GGSCOPE_AT(&weights, k, at[0]) * GGSCOPE_AT(&inputs, k, at[1]);
                ggscope_tensor_write(&subject.output, at, 1, &sum);
                sum = ggscope_tensor_get(&subject.output, at);
            }
        }
    }
    assert_passes(&subject, 0);
    double error = subject_judge(&subject, 0).error;
    subject_close(&subject);
    return error;
}

static void a_long_sum_in_f16_passes(void **state)
{
    (void)state;
    assert_true(error_of_a_sum_in_f16("dst=f16[24,24],src0=q8_0[4096,24],src1=f16[4096,24]") > 0.01);
    assert_true(error_of_a_sum_in_f16("dst=f16[24,24],src0=f16[4096,24],src1=f16[4096,24]") == 0);
}

static void a_quantised_output_may_round_but_not_stray(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "CPY", "dst=q4_0[64,3],src0=f32[64,3]", 1);
    assert_wrong(&subject, 0, "192 of 192 outputs were not written");
    subject_compute(&subject);
    assert_passes(&subject, 0);
    subject.output.data[18 * 3 + 5] ^= 8;
    assert_wrong(&subject, 0, "1 of 192 outputs are wrong; [35,1,0,0]");
    subject_close(&subject);
}

static void equal_values_may_come_in_any_order(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params, *output;
        bool passes;
    } rows[] = {
        { "ARGSORT", "dst=i32[4],src0=f32[4]", "3 0 2 1", true },
        { "ARGSORT", "dst=i32[4],src0=f32[4]", "3 2 0 1", true },
        { "ARGSORT", "dst=i32[4],src0=f32[4]", "3 0 0 1", false },
        { "ARGSORT", "dst=i32[4],src0=f32[4]", "0 3 2 1", false },
        { "TOP_K", "dst=i32[2],src0=f32[4]", "2 1", true },
        { "TOP_K", "dst=i32[2],src0=f32[4]", "1 0", true },
        { "TOP_K", "dst=i32[2],src0=f32[4]", "0 2", false },
        { "TOP_K", "dst=i32[2],src0=f32[4]", "1 1", false },
        { "TOP_K", "dst=i32[2],src0=f32[4]", "1 4", false },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct subject subject;
        subject_open(&subject, rows[i].op, rows[i].params, 1);
        struct ggscope_tensor keys = subject_source(&subject, 0);
        set_from_text(&keys, "5 9 5 1");
        set_from_text(&subject.output, rows[i].output);
        assert_int_equal(subject_judge(&subject, 0).judgement,
                         rows[i].passes ? GGSCOPE_JUDGED_PASS : GGSCOPE_JUDGED_WRONG);
        subject_close(&subject);
    }
}

static void what_has_no_defined_result_is_not_judged(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        { "CUSTOM", "dst=f32[4],src0=f32[4]", "no reference for CUSTOM" },
        { "CPY", "dst=f32[32],src0=q8_1[32]", "cannot convert q8_1" },
        { "RMS_NORM_BACK", "dst=f32[4],src0=f32[4],src1=f32[3],eps=0", "would read outside input" },
        { "NORM", "dst=f32[1],src0=f32[1],eps=0", "no output has a defined value" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct subject subject;
        subject_open(&subject, rows[i][0], rows[i][1], 1);
        memset(subject.output.data, 0, sizeof(float));
        struct ggscope_reference_verdict verdict = subject_judge(&subject, 0);
        assert_int_equal(verdict.judgement, GGSCOPE_JUDGED_NO_REFERENCE);
        assert_contains(verdict.detail, rows[i][2]);
        subject_close(&subject);
    }
}

static enum ggscope_judgement compared(const float *output, const float *expected)
{
    struct subject subject;
    subject_open(&subject, "CUSTOM", "dst=f32[1,3],dst.nb=[4,8,24,24],dst.view=0,src0=f32[3]", 1);
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;
    assert_ok(ggscope_reference_compare(subject.reference, &subject.node, output, expected, &verdict, &err), &err);
    subject_close(&subject);
    return verdict.judgement;
}

static void another_backend_can_be_the_reference(void **state)
{
    (void)state;
    const float expected[] = { 1, 0, -INFINITY };
    assert_int_equal(compared((float[]){ 1.001F, 9, 0.001F, 9, -INFINITY }, expected), GGSCOPE_JUDGED_PASS);
    assert_int_equal(compared((float[]){ 1, 9, 0.1F, 9, -INFINITY }, expected), GGSCOPE_JUDGED_WRONG);
    assert_int_equal(compared((float[]){ 1, 9, 0, 9, 0 }, expected), GGSCOPE_JUDGED_WRONG);
    assert_int_equal(compared((float[]){ NAN, 9, 0, 9, -INFINITY }, expected), GGSCOPE_JUDGED_WRONG);
    assert_int_equal(compared((float[]){ 1, 9, 0, 9, 0 }, (float[]){ 1, 0, NAN }), GGSCOPE_JUDGED_NO_REFERENCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_convert_as_ggml_converts_them),
        cmocka_unit_test(inputs_follow_the_seed_and_not_the_strides),
        cmocka_unit_test(every_type_is_filled_with_values_near_one),
        cmocka_unit_test(scattered_rows_are_distinct_and_in_range),
        cmocka_unit_test(a_mask_closes_cells_and_never_a_whole_row),
        cmocka_unit_test(a_copy_within_one_storage_poisons_only_its_destination),
        cmocka_unit_test(a_storage_that_is_too_small_is_refused),
        cmocka_unit_test(one_wrong_element_is_named),
        cmocka_unit_test(sampling_checks_both_ends_and_finds_every_blank),
        cmocka_unit_test(infinities_that_belong_pass_when_sampled),
        cmocka_unit_test(dropped_tails_are_caught),
        cmocka_unit_test(a_long_sum_in_f16_passes),
        cmocka_unit_test(a_quantised_output_may_round_but_not_stray),
        cmocka_unit_test(equal_values_may_come_in_any_order),
        cmocka_unit_test(what_has_no_defined_result_is_not_judged),
        cmocka_unit_test(another_backend_can_be_the_reference),
    };
    return HARNESS_RUN(tests);
}
