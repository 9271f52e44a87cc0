/* The text of cases: lists of them, and their keys. Needs no ggml. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "catalog/catalog.h"
#include "catalog/family.h"
#include "harness.h"

static void reads_a_case_as_people_type_it(void **state)
{
    (void)state;
    static const struct {
        const char *text, *op, *params;
    } rows[] = {
        { "SUM(type=f32,ne=[33,256,1,1])", "SUM", "type=f32,ne=[33,256,1,1]" },
        { " \tmul_mat ( m=4, n=2 )\r\n", "MUL_MAT", "m=4, n=2" },
        { "CONV_2D", "CONV_2D", "" },
        { "CONV_2D( )", "CONV_2D", "" },
        { "CONV_2D_DW()", "CONV_2D_DW", "" },
        { "CONV", "CONV", "" },
    };
    struct ggscope_case_list list = { 0 };
    struct ggscope_error err;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        assert_ok(ggscope_case_list_add_text(&list, rows[i].text, &err), &err);
        assert_string_equal(list.items[i].op, rows[i].op);
        assert_string_equal(list.items[i].params, rows[i].params);
        assert_int_equal(list.items[i].count, 1);
    }
    static const char *const malformed[] = { "", "  ", "(m=1)", "ADD(", "ADD(ne=[1]", "ADD type=f32", "ADD()x" };
    for (size_t i = 0; i < GGSCOPE_COUNT(malformed); i++)
        assert_int_equal(ggscope_case_list_add_text(&list, malformed[i], &err), GGSCOPE_ERR_INPUT);
    assert_int_equal(list.count, GGSCOPE_COUNT(rows));
    ggscope_case_list_free(&list);
}

static void random_string(uint64_t *seed, char *out, size_t capacity)
{
    size_t size = ggscope_random(seed) % capacity;
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(1 + ggscope_random(seed) % 255);
    out[size] = '\0';
}

static void a_list_survives_the_way_to_a_worker(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct ggscope_case_list list = { 0 };
    for (int i = 0; i < 500; i++) {
        char op[3];
        char params[200];
        random_string(&seed, op, sizeof op);
        random_string(&seed, params, sizeof params);
        assert_true(ggscope_case_list_add(&list, op, params, ggscope_random(&seed)));
    }
    struct ggscope_text message = { 0 };
    struct ggscope_case_list copy = { 0 };
    ggscope_case_list_encode(&list, &message);
    assert_true(ggscope_case_list_decode(&copy, message.data, message.size));
    assert_int_equal(copy.count, list.count);
    for (size_t i = 0; i < list.count; i++) {
        assert_string_equal(copy.items[i].op, list.items[i].op);
        assert_string_equal(copy.items[i].params, list.items[i].params);
        assert_int_equal(copy.items[i].count, list.items[i].count);
    }
    assert_false(ggscope_case_list_decode(&copy, message.data, message.size - 1));
    assert_false(ggscope_case_list_decode(&copy, message.data, 5));
    ggscope_text_free(&message);
    ggscope_case_list_free(&copy);
    ggscope_case_list_free(&list);
}

static const struct ggscope_key keys[] = {
    KEY("size", SIZE, "7"),
    KEY("shift", INTEGER, "=size"),
    KEY("ne", SHAPE, "[2,3]"),
    KEY("eps", REAL, "0.5"),
    KEY_OF("mode", CHOICE, "slow", "fast=4/slow=9"),
    KEY_OF("permute", AXES, "0", "[0,2,3,1]"),
    KEY("split", WORD, "0"),
    END,
};

enum {
    SIZE,
    SHIFT,
    NE,
    EPS,
    MODE,
    PERMUTE,
    SPLIT
};

static void assert_numbers(const struct ggscope_value *value, struct ggscope_shape expected)
{
    assert_memory_equal(value->numbers, expected.ne, sizeof expected.ne);
}

static void keys_left_out_take_their_fallbacks(void **state)
{
    (void)state;
    struct ggscope_case_params params;
    struct ggscope_error err;
    assert_ok(ggscope_params_parse("OP", keys, "", &params, &err), &err);
    assert_numbers(&params.values[SHIFT], SHAPE(7));
    assert_numbers(&params.values[NE], SHAPE(2, 3, 1, 1));
    assert_numbers(&params.values[MODE], SHAPE(9));
    assert_true(params.values[EPS].real == 0.5F);

    assert_ok(ggscope_params_parse("OP", keys, "split,ne_a=[5],permute=1,mode=4,size=3,", &params, &err), &err);
    assert_numbers(&params.values[SHIFT], SHAPE(3));
    assert_false(params.values[SHIFT].given);
    assert_numbers(&params.values[NE], SHAPE(5, 1, 1, 1));
    assert_numbers(&params.values[MODE], SHAPE(4));
    assert_numbers(&params.values[PERMUTE], SHAPE(0, 2, 3, 1));
    assert_numbers(&params.values[SPLIT], SHAPE(1));
}

static int64_t random_size(uint64_t *seed)
{
    uint64_t size = ggscope_random(seed) % GGSCOPE_MAX_NUMBER;
    return 1 + (int64_t)(size >> ggscope_random(seed) % 30);
}

static void values_read_back_in_any_order_and_spacing(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        struct ggscope_shape shape = { 0 };
        for (int i = 0; i < 4; i++)
            shape.ne[i] = random_size(&seed);
        int64_t shift = -random_size(&seed);
        float eps = (float)random_size(&seed) / (float)random_size(&seed);
        const char *gap = round % 2 ? " " : "";
        char items[4][100];
        (void)snprintf(items[0], sizeof items[0], "shift%s=%s%" PRId64, gap, gap, shift);
        (void)snprintf(items[1], sizeof items[1], "ne=[%" PRId64 ",%s%" PRId64 ",%" PRId64 "%s,%" PRId64 "]",
                       shape.ne[0], gap, shape.ne[1], shape.ne[2], gap, shape.ne[3]);
        (void)snprintf(items[2], sizeof items[2], "eps=%.9g", (double)eps);
        (void)snprintf(items[3], sizeof items[3], "mode=fast");

        struct ggscope_text text = { 0 };
        uint64_t order = ggscope_random(&seed);
        for (uint64_t i = 0; i < 4; i++)
            ggscope_text_printf(&text, "%s%s%s", i ? "," : "", gap, items[(order + i * (order & 4 ? 1 : 3)) % 4]);
        struct ggscope_case_params params;
        struct ggscope_error err;
        assert_ok(ggscope_params_parse("OP", keys, ggscope_text_string(&text), &params, &err), &err);
        assert_numbers(&params.values[NE], shape);
        assert_numbers(&params.values[SHIFT], SHAPE(shift));
        assert_numbers(&params.values[MODE], SHAPE(4));
        assert_true(params.values[EPS].real == eps);
        ggscope_text_free(&text);
    }
}

static void errors_name_the_cause(void **state)
{
    (void)state;
    static const struct {
        const char *op, *params, *message;
    } rows[] = {
        { "MULMAT", "", "did you mean MUL_MAT?" },
        { "MUL_MAT", "typ_a=f32", "did you mean type_a?" },
        { "SUM", "colour=red", "its keys: type, ne, permute" },
        { "SUM", "ne=[1],ne_a=[2]", "ne is given twice" },
        { "SUM", "ne", "ne has no value" },
        { "SUM", "ne=[0,1]", "ne must be a list" },
        { "SUM", "ne=[1,2,3,4,5]", "up to four" },
        { "SUM", "ne=[1,2", "ne must be a list" },
        { "SUM", "ne=[]", "ne must be a list" },
        { "SUM", "permute=[1,1,2,3]", "an order of the four axes" },
        { "SUM", "type=", "a type's name" },
        { "SUM", "layout=odd", "one of dense/offset" },
        { "CONV_2D", "stride0=0", "stride0 must be a whole number from 1" },
        { "MUL_MAT", "m=-4", "not \"-4\"" },
        { "MUL_MAT", "m=18446744073709551617", "m must be a whole number" },
        { "MUL_MAT", "m=1.5", "m must be a whole number" },
        { "NORM", "eps=nan", "eps must be a number" },
        { "NORM", "eps=1e39", "fits a float" },
        { "NORM", "v=2", "v must be 0 or 1" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_error err;
        assert_int_equal(ggscope_catalog_check(rows[i].op, rows[i].params, &err), GGSCOPE_ERR_INPUT);
        assert_contains(err.message, rows[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_case_as_people_type_it),
        cmocka_unit_test(a_list_survives_the_way_to_a_worker),
        cmocka_unit_test(keys_left_out_take_their_fallbacks),
        cmocka_unit_test(values_read_back_in_any_order_and_spacing),
        cmocka_unit_test(errors_name_the_cause),
    };
    return HARNESS_RUN(tests);
}
