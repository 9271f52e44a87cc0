/* Finding the slots of ggml's tables, against the layout that the test backend is written for. */
#include "harness.h"

#include <string.h>

#include "../backends/tables.h"
#include "tracer/attach/tables_slots.h"

#define WORD(type, member) (offsetof(struct type, member) / sizeof(void *))

static const struct ggscope_table_wrappers no_wrappers = { 0 };

static void test_they_are_where_a_real_backend_has_them(void **state)
{
    struct ggscope_table_slots slots;

    (void)state;
    assert_int_equal(ggscope_table_slots_find(&harness_build()->ggml, &no_wrappers, &slots, NULL), GGSCOPE_OK);
    assert_int_equal(slots.get_device, WORD(ggml_backend_reg, device_at));
    assert_int_equal(slots.init_backend, WORD(ggml_backend_device, open));
    assert_int_equal(slots.graph_compute, WORD(ggml_backend, compute));
    assert_int_equal(slots.free, WORD(ggml_backend, release));
    assert_int_equal(slots.alloc_buffer, WORD(ggml_backend_buffer_type, allocate));
    assert_int_equal(slots.set_tensor, WORD(buffer_table, write));
    assert_int_equal(slots.get_tensor, WORD(buffer_table, read));
    assert_int_equal(slots.copy_tensor_async, GGSCOPE_NO_SLOT);
}

static int compute_without_the_table(struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    (void)backend;
    (void)graph;
    return GGSCOPE_GGML_SUCCESS;
}

static void test_a_ggml_that_calls_otherwise_is_refused(void **state)
{
    struct ggscope_ggml ggml = harness_build()->ggml;
    struct ggscope_table_slots slots;
    struct ggscope_error err;

    (void)state;
    ggml.backend_graph_compute = compute_without_the_table;
    assert_int_equal(ggscope_table_slots_find(&ggml, &no_wrappers, &slots, &err), GGSCOPE_ERR_LOAD);
    assert_non_null(strstr(err.message, "through a table"));

    ggml = harness_build()->ggml;
    ggml.backend_synchronize = ggml.backend_free;
    assert_int_equal(ggscope_table_slots_find(&ggml, &no_wrappers, &slots, &err), GGSCOPE_ERR_LOAD);
    assert_non_null(strstr(err.message, "for two things"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_they_are_where_a_real_backend_has_them),
        cmocka_unit_test(test_a_ggml_that_calls_otherwise_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
