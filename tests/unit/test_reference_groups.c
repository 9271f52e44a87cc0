/* Judging as a running program needs it: fused groups, storages that are read on demand, kept checksums, inputs that
 * nobody chose, and the kinds of fault. */
#include "reference_subject.h"

#include "base/hash.h"

#define PRODUCT "dst=f32[512,2],src0=q4_0[256,512],src1=f32[256,2]"
#define ROWS "dst=f32[512,2],src0=f32[512,2],src1=f32[512,2]"

/* A storage that counts the bytes read from it. */
struct remote {
    const char *bytes;
    size_t count;
};

static bool read_remote(void *context, size_t offset, size_t size, void *to)
{
    struct remote *remote = context;
    remote->count += size;
    return remote->bytes && memcpy(to, remote->bytes + offset, size);
}

static void make_remote(struct ggscope_storage *storage, struct remote *remote)
{
    *remote = (struct remote){ .bytes = storage->bytes };
    *storage = (struct ggscope_storage){ .size = storage->size, .read = read_remote, .context = remote };
}

static struct ggscope_storage *storage_of(struct ggscope_reference_step *step, int source)
{
    const struct ggscope_node *node = step->operands.node;
    return &step->operands.storage[source < 0 ? node->dst.storage : node->src[source].storage];
}

static struct ggscope_reference_step step_of(struct subject *subject, bool is_stored)
{
    struct ggscope_reference_step step = { .operands = subject->operands };
    storage_of(&step, -1)->id = (uintptr_t)subject;
    if (is_stored)
        step.result = (struct ggscope_storage){ subject->output_storage, .size = storage_of(&step, -1)->size };
    return step;
}

/* Makes `from`'s result a source of `to`: in memory for the "device", and by its id alone for the judge. */
static void feed(struct subject *from, struct subject *to, int source, struct ggscope_reference_step *step)
{
    struct ggscope_storage *storage = &to->operands.storage[to->node.src[source].storage];
    memcpy(storage->bytes, from->output_storage, storage->size);
    *storage_of(step, source) = (struct ggscope_storage){ .id = (uintptr_t)from };
}

static struct ggscope_reference_verdict judge(struct subject *subject, const struct ggscope_reference_step *steps,
                                              size_t count, struct ggscope_checksums *checksums)
{
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;
    const struct ggscope_reference_options options = { .checksum_above = 1, .checksums = checksums };
    assert_ok(ggscope_reference_judge_group(subject->reference, steps, count, &options, &verdict, &err), &err);
    return verdict;
}

static struct ggscope_reference_verdict judge_alone(struct subject *subject)
{
    struct ggscope_reference_step step = step_of(subject, true);
    return judge(subject, &step, 1, NULL);
}

static void assert_passed(struct ggscope_reference_verdict verdict)
{
    assert_string_equal(verdict.detail, "");
    assert_int_equal(verdict.judgement, GGSCOPE_JUDGED_PASS);
}

static void set_all(struct ggscope_tensor tensor, double value)
{
    for (int64_t i = 0; i < ggscope_tensor_elements(&tensor); i++)
        set_flat(&tensor, i, value);
}

static void scale_all(struct ggscope_tensor *tensor, double factor)
{
    for (int64_t i = 0; i < ggscope_tensor_elements(tensor); i++)
        set_flat(tensor, i, factor * get_flat(tensor, i));
}

/* What ggml's quantised kernels compute: the product with activations that went through q8_0. */
static void compute_with_q8(struct subject *subject, int source)
{
    struct ggscope_tensor tensor = subject_source(subject, source);
    size_t size = ggscope_tensor_span(&tensor);
    char *original = malloc(size);
    assert_non_null(original);
    memcpy(original, tensor.data, size);
    struct ggscope_type q8;
    assert_true(ggscope_type_find(&harness_build()->ggml, "q8_0", &q8));
    for (float *block = (float *)tensor.data; (char *)block < tensor.data + size; block += 32) {
        float packed[32];
        q8.encode(block, packed, 32);
        q8.decode(packed, block, 32);
    }
    subject_compute(subject);
    memcpy(tensor.data, original, size);
    free(original);
}

static void constant_weights_are_read_once(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "MUL_MAT", PRODUCT, 1);
    compute_with_q8(&subject, 1);
    struct ggscope_checksums *checksums = ggscope_checksums_new();
    struct ggscope_reference_step step = step_of(&subject, true);
    struct remote weights;
    make_remote(storage_of(&step, 0), &weights);
    storage_of(&step, 0)->constant_key = 7;

    assert_passed(judge(&subject, &step, 1, checksums));
    size_t whole = storage_of(&step, 0)->size;
    assert_int_equal(weights.count, whole);
    struct ggscope_reference_verdict verdict = judge(&subject, &step, 1, checksums);
    assert_passed(verdict);
    assert_true(weights.count == whole && verdict.checked == 0 && verdict.checksummed == 1024);

    double right = get_flat(&subject.output, 700);
    set_flat(&subject.output, 700, right + 4);
    verdict = judge(&subject, &step, 1, checksums);
    assert_contains(verdict.detail, "[188,1,0,0] is ");
    assert_true(verdict.fault == GGSCOPE_FAULT_VALUES && fabs(verdict.expected - right) < 0.2 && verdict.wrong == 1);

    weights.bytes = NULL;
    struct ggscope_error err;
    assert_int_equal(ggscope_reference_judge_group(subject.reference, &step, 1,
                                                   &(struct ggscope_reference_options){ 0 }, &verdict, &err),
                     GGSCOPE_ERR_INPUT);
    assert_contains(err.message, "could not be read");
    ggscope_checksums_free(checksums);
    subject_close(&subject);
}

static void only_the_named_rows_of_a_table_or_cache_are_read(void **state)
{
    (void)state;
    struct subject subject;
    struct remote remote;
    subject_open(&subject, "GET_ROWS", "dst=f32[256,2],src0=f16[256,4096],src1=i32[2]", 1);
    subject_compute(&subject);
    struct ggscope_reference_step step = step_of(&subject, true);
    make_remote(storage_of(&step, 0), &remote);
    assert_passed(judge(&subject, &step, 1, NULL));
    assert_in_range(remote.count, 1, 64 << 10);
    subject_close(&subject);

    subject_open(&subject, "SET_ROWS", "dst=f16[256,4096],src0=f32[256,2],src1=i64[2]", 1);
    struct ggscope_tensor indices = subject_source(&subject, 1);
    set_from_text(&indices, "4000 17");
    subject_compute(&subject);
    step = step_of(&subject, true);
    *storage_of(&step, -1) = (struct ggscope_storage){ 0 };
    make_remote(&step.result, &remote);
    struct ggscope_reference_verdict verdict = judge(&subject, &step, 1, NULL);
    assert_passed(verdict);
    assert_true(verdict.total == 512 && verdict.checked == 512 && remote.count <= 64 << 10);
    set_flat(&subject.output, 17 * 256 + 5, 3);
    assert_contains(judge(&subject, &step, 1, NULL).detail, "1 of 512 outputs are wrong; [5,17,0,0] is 3 ");
    set_from_text(&indices, "4096 17");
    assert_contains(judge(&subject, &step, 1, NULL).detail, "an index is out of range");
    subject_close(&subject);
}

/* Two products of one input, never stored, and an op on both. */
static void check_products_then(const char *op, const char *params)
{
    struct subject subjects[3];
    struct ggscope_reference_step steps[3];
    for (int i = 0; i < 3; i++) {
        subject_open(&subjects[i], i < 2 ? "MUL_MAT" : op, i < 2 ? PRODUCT : params, (uint64_t)i + 1);
        steps[i] = step_of(&subjects[i], i == 2);
    }
    for (int i = 0; i < 2; i++) {
        compute_with_q8(&subjects[i], 1);
        feed(&subjects[i], &subjects[2], i, &steps[2]);
    }
    subject_compute(&subjects[2]);
    assert_passed(judge(subjects, steps, 3, NULL));
    scale_all(&subjects[2].output, 1.03);
    struct ggscope_reference_verdict verdict = judge(subjects, steps, 3, NULL);
    assert_true(verdict.judgement == GGSCOPE_JUDGED_WRONG && verdict.step == 2);
    for (int i = 0; i < 3; i++)
        subject_close(&subjects[i]);
}

static void the_noise_of_unstored_products_is_carried_on(void **state)
{
    (void)state;
    check_products_then("SWIGLU", ROWS);
    check_products_then("SUB", ROWS);
}

static void a_product_with_a_bias_is_covered_by_checksums(void **state)
{
    (void)state;
    struct subject product;
    struct subject sum;
    subject_open(&product, "MUL_MAT", PRODUCT, 1);
    subject_open(&sum, "ADD", ROWS, 2);
    struct ggscope_reference_step steps[] = { step_of(&product, false), step_of(&sum, true) };
    compute_with_q8(&product, 1);
    feed(&product, &sum, 0, &steps[1]);
    subject_compute(&sum);
    storage_of(&steps[0], 0)->constant_key = 1;
    struct ggscope_checksums *checksums = ggscope_checksums_new();
    struct ggscope_reference_verdict verdict = judge(&sum, steps, 2, checksums);
    assert_passed(verdict);
    assert_int_equal(verdict.checksummed, 1024);

    double right = get_flat(&sum.output, 33);
    set_flat(&sum.output, 33, right + 4);
    verdict = judge(&sum, steps, 2, checksums);
    assert_contains(verdict.detail, "[33,0,0,0] is ");
    assert_true(verdict.step == 1 && fabs(verdict.expected - right) < 0.2);
    ggscope_checksums_free(checksums);
    subject_close(&product);
    subject_close(&sum);
}

static void a_fused_sort_may_swap_keys_within_their_errors(void **state)
{
    (void)state;
    struct subject gate;
    struct subject sort;
    subject_open(&gate, "SIGMOID", "dst=f32[4],src0=f32[4]", 1);
    subject_open(&sort, "ARGSORT", "dst=i32[4],src0=f32[4],order=1", 1);
    struct ggscope_tensor logits = subject_source(&gate, 0);
    set_from_text(&logits, "0 1 1.00001 -1");
    struct ggscope_reference_step steps[] = { step_of(&gate, false), step_of(&sort, true) };
    subject_compute(&gate);
    feed(&gate, &sort, 0, &steps[1]);
    steps[1].stored_columns = 2;
    set_from_text(&sort.output, "1 2 -1 -1");
    assert_passed(judge(&sort, steps, 2, NULL));
    set_from_text(&sort.output, "2 0 -1 -1");
    assert_int_equal(judge(&sort, steps, 2, NULL).judgement, GGSCOPE_JUDGED_WRONG);
    subject_close(&gate);
    subject_close(&sort);
}

/* Rows that resemble each other share the error of the activations, which then looks like a wrong scale. */
static void similar_rows_and_outliers_raise_no_alarm(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        struct subject subject;
        subject_open(&subject, "MUL_MAT", "dst=f32[128,1],src0=q8_0[256,128],src1=f32[256,1]", seed);
        struct ggscope_tensor weights = subject_source(&subject, 0);
        struct ggscope_tensor inputs = subject_source(&subject, 1);
        uint64_t random = seed;
        double first[256];
        ggscope_tensor_flat(&weights, 0, 256, first);
        for (int64_t i = 0; i < 256; i++)
            set_flat(&inputs, i, (ggscope_random_fraction(&random) - 0.5) * (i == 77 ? 300 : 1));
        for (int64_t row = 0; row < 128; row++) {
            double values[256];
            for (int64_t i = 0; i < 256; i++)
                values[i] = i == 77 ? 0 : first[i] * (double)(row - 64) / 64;
            ggscope_tensor_write(&weights, GGSCOPE_INDEX(0, row), 256, values);
        }
        compute_with_q8(&subject, 1);
        assert_passed(judge_alone(&subject));
        subject_close(&subject);
    }
}

/* After one heavy key, a sum in f16 loses a long run of light ones outright. The CPU's does. */
static void attention_that_is_summed_in_f16_may_drift(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "FLASH_ATTN_EXT",
                 "dst=f32[32],src0=f32[32],src1=f16[32,1024],src2=f16[32,1024],src3=f16[1024],scale=1", 1);
    struct ggscope_tensor mask = subject_source(&subject, 3);
    set_all(subject_source(&subject, 0), 0);
    set_all(subject_source(&subject, 2), 1);
    set_all(mask, -8);
    set_flat(&mask, 0, 0);
    set_all(subject.output, 1 / (1 + 1023 * exp(-8)));
    assert_passed(judge_alone(&subject));
    set_all(subject.output, 0.3);
    assert_int_equal(judge_alone(&subject).fault, GGSCOPE_FAULT_VALUES);

    set_all(mask, 0);
    set_all(subject_source(&subject, 2), 200);
    set_all(subject.output, INFINITY);
    struct ggscope_reference_verdict verdict = judge_alone(&subject);
    assert_int_equal(verdict.fault, GGSCOPE_FAULT_F16_OVERFLOW);
    assert_contains(verdict.detail, "is inf and should be 200; the largest input is 200");
    subject_close(&subject);
}

static void faults_and_excuses_are_told_apart(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params, *input, *output;
        enum ggscope_fault fault;
        enum ggscope_not_finite excuse;
    } rows[] = {
        { "SQR", "dst=f32[2],src0=f32[2]", "2 3", "4 8", GGSCOPE_FAULT_VALUES, GGSCOPE_FINITE },
        { "SQR", "dst=f32[2],src0=f32[2]", "2 3", "4 5", GGSCOPE_FAULT_UNWRITTEN, GGSCOPE_FINITE },
        { "SQR", "dst=f32[2],src0=f32[2]", "2 3", "4 nan", GGSCOPE_FAULT_NOT_FINITE, GGSCOPE_FINITE },
        { "SQR", "dst=f32[2],src0=f32[2]", "2 300", "4 inf", GGSCOPE_FAULT_F16_OVERFLOW, GGSCOPE_FINITE },
        { "SQR", "dst=f16[2],src0=f16[2]", "2 300", "4 inf", GGSCOPE_FAULT_NONE, GGSCOPE_NOT_FINITE_IN_TYPE },
        { "SQR", "dst=f32[2],src0=f32[2]", "2 nan", "4 nan", GGSCOPE_FAULT_NONE, GGSCOPE_NOT_FINITE_INPUT },
        { "RELU", "dst=f32[2],src0=f32[2]", "2 nan", "2 nan", GGSCOPE_FAULT_NONE, GGSCOPE_NOT_FINITE_INPUT },
        { "SQRT", "dst=f32[2],src0=f32[2]", "4 -1", "2 nan", GGSCOPE_FAULT_NONE, GGSCOPE_NOT_FINITE_RESULT },
        { "CONT", "dst=f32[2],src0=f32[2]", "4 -inf", "4 -inf", GGSCOPE_FAULT_NONE, GGSCOPE_FINITE },
        { "SOFT_MAX", "dst=f32[2],src0=f32[2],scale=1", "4 -inf", "nan nan", GGSCOPE_FAULT_NOT_FINITE, GGSCOPE_FINITE },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct subject subject;
        subject_open(&subject, rows[i].op, rows[i].params, 1);
        struct ggscope_tensor input = subject_source(&subject, 0);
        struct ggscope_tensor previous = subject.output;
        previous.data = subject.operands.storage[subject.node.dst.storage].bytes;
        set_all(previous, 5);
        set_from_text(&input, rows[i].input);
        set_from_text(&subject.output, rows[i].output);
        struct ggscope_reference_verdict verdict = judge_alone(&subject);
        if (verdict.fault != rows[i].fault || verdict.excuse != rows[i].excuse ||
            (verdict.judgement == GGSCOPE_JUDGED_WRONG) != (rows[i].fault != GGSCOPE_FAULT_NONE))
            fail_msg("row %zu has fault %d and excuse %d: %s", i, verdict.fault, verdict.excuse, verdict.detail);
        subject_close(&subject);
    }
}

static void what_is_undefined_or_padding_must_still_be_written(void **state)
{
    (void)state;
    struct subject subject;
    subject_open(&subject, "NORM", "dst=f32[1],src0=f32[1],eps=0", 1);
    assert_int_equal(judge_alone(&subject).fault, GGSCOPE_FAULT_UNWRITTEN);
    subject_close(&subject);

    /* Up to September 2025 ggml made the length even, and its CPU backend left out element 14. */
    subject_open(&subject, "TIMESTEP_EMBEDDING", "dst=f32[16],src0=f32[1],dim=15,max_period=10000", 1);
    subject_compute(&subject);
    assert_passed(judge_alone(&subject));
    memset(subject.output.data + 14 * sizeof(float), GGSCOPE_POISON_BYTE, sizeof(float));
    assert_contains(judge_alone(&subject).detail, "not written; [14,0,0,0] is nan and should be 0");
    subject_close(&subject);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constant_weights_are_read_once),
        cmocka_unit_test(only_the_named_rows_of_a_table_or_cache_are_read),
        cmocka_unit_test(the_noise_of_unstored_products_is_carried_on),
        cmocka_unit_test(a_product_with_a_bias_is_covered_by_checksums),
        cmocka_unit_test(a_fused_sort_may_swap_keys_within_their_errors),
        cmocka_unit_test(similar_rows_and_outliers_raise_no_alarm),
        cmocka_unit_test(attention_that_is_summed_in_f16_may_drift),
        cmocka_unit_test(faults_and_excuses_are_told_apart),
        cmocka_unit_test(what_is_undefined_or_padding_must_still_be_written),
    };
    return HARNESS_RUN(tests);
}
