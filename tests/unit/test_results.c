/* The reader of result files: seeded round trips through the CSV writer, and files cut at every byte. */
#include "harness.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "output/escape.h"
#include "results/reader.h"

#define HEADER "backend_name,op_name,op_params,test_mode,supported,error_message,backend_reg_name"

struct received {
    struct ggscope_text rows;
    size_t count, warning_count;
};

static void describe(struct ggscope_text *out, const char *device, const char *params, int claim, const char *reason)
{
    ggscope_text_printf(out, "%s\x1f%s\x1f%d\x1f%s\x1e", device, params, claim, reason);
}

static enum ggscope_status receive(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    (void)err;
    struct received *received = context;
    describe(&received->rows, row->device, row->params, row->claim, row->reason);
    received->count++;
    return GGSCOPE_OK;
}

static void count_warning(void *context, const char *message)
{
    (void)message;
    ((struct received *)context)->warning_count++;
}

static const char *save(const char *bytes, size_t size)
{
    const char *path = harness_scratch("results.csv");
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

static enum ggscope_status read_bytes(const char *bytes, size_t size, bool unfinished, struct received *out,
                                      struct ggscope_error *err)
{
    ggscope_text_free(&out->rows);
    *out = (struct received){ 0 };
    const struct ggscope_result_reader reader = {
        .row = receive, .warn = count_warning, .context = out, .warn_context = out, .unfinished = unfinished
    };
    return ggscope_results_read_file(save(bytes, size), &reader, err);
}

/* Spaces at either end are not kept, so the text has none there. */
static void random_text(uint64_t *state, bool line_breaks, struct ggscope_text *out)
{
    static const char *const starts[] = { "a", "=", "'", "'=", "''+", "-", "@", "\"", ",", "é" };
    static const char *const pieces[] = { "x", "\"", "\"\"", ",", ";", "\t", " ", "'", "\",\"", "\\", "ü", "😀", "\n" };
    ggscope_text_truncate(out, 0);
    ggscope_text_add(out, starts[ggscope_random(state) % GGSCOPE_COUNT(starts)]);
    for (uint64_t count = ggscope_random(state) % 12; count > 0; count--)
        ggscope_text_add(out, pieces[ggscope_random(state) % (GGSCOPE_COUNT(pieces) - !line_breaks)]);
    ggscope_text_add_char(out, ggscope_random(state) % 2 ? 'z' : '"');
}

static void add_random_row(uint64_t *state, char separator, struct ggscope_text *file, struct ggscope_text *expected)
{
    struct ggscope_text texts[3] = { { 0 } };
    bool supported = ggscope_random(state) % 2;
    for (size_t i = 0; i < GGSCOPE_COUNT(texts); i++) {
        random_text(state, i != 1, &texts[i]);
        ggscope_escape_csv(file, texts[i].data);
        ggscope_text_add_char(file, separator);
    }
    ggscope_text_printf(file, "ADD%c%d", separator, supported);
    describe(expected, texts[0].data, texts[1].data, supported ? GGSCOPE_CLAIM_YES : GGSCOPE_CLAIM_NO, texts[2].data);
    for (size_t i = 0; i < GGSCOPE_COUNT(texts); i++)
        ggscope_text_free(&texts[i]);
}

static void what_is_written_reads_back(void **unused)
{
    (void)unused;
    struct received received = { 0 };
    for (uint64_t seed = 0; seed < 120; seed++) {
        uint64_t state = seed;
        char separator = ",;\t"[seed % 3];
        const char *line_end = seed % 2 ? "\r\n" : "\n";
        struct ggscope_text file = { 0 };
        struct ggscope_text expected = { 0 };
        ggscope_text_printf(&file, "backend_name%cop_params%creason%cop_name%csupported%s", separator, separator,
                            separator, separator, line_end);
        size_t log_lines = 0;
        /* The first files are long enough for rows to straddle the reader's buffers. */
        for (size_t row = 0; row < (seed < 6 ? 8000 : 20); row++) {
            if (seed >= 6 && ggscope_random(&state) % 8 == 0 && ++log_lines)
                ggscope_text_printf(&file, "ggml_vulkan: a 15\" screen, \"quoted%s", line_end);
            add_random_row(&state, separator, &file, &expected);
            ggscope_text_add(&file, line_end);
        }
        struct ggscope_error err;
        assert_ok(read_bytes(file.data, file.size, false, &received, &err), &err);
        assert_string_equal(received.rows.data, expected.data);
        assert_int_equal(received.warning_count, log_lines);
        ggscope_text_free(&file);
        ggscope_text_free(&expected);
    }
    ggscope_text_free(&received.rows);
}

static void check_every_cut(const char *header, const char *row)
{
    struct ggscope_text file = { 0 };
    ggscope_text_printf(&file, "%s\n%s\n%s\n", header, row, row);
    size_t last_row = file.size - strlen(row) - 1;
    struct received received = { 0 };
    struct ggscope_error err;
    for (size_t size = last_row + 1; size < file.size - 1; size++) {
        assert_int_equal(read_bytes(file.data, size, false, &received, &err), GGSCOPE_ERR_INPUT);
        assert_contains(err.message, ":3: the file is cut off");
        assert_ok(read_bytes(file.data, size, true, &received, &err), &err);
        assert_int_equal(received.count, 1);
    }
    assert_ok(read_bytes(file.data, file.size - 1, false, &received, &err), &err);
    assert_int_equal(received.count, 2);
    ggscope_text_free(&received.rows);
    ggscope_text_free(&file);
}

static void a_cut_anywhere_in_a_row_is_noticed(void **unused)
{
    (void)unused;
    check_every_cut("\"backend_name\",\"op_name\",\"op_params\",\"supported\",\"error_message\",\"backend_reg_name\"",
                    "\"Vulkan0\",\"ADD\",\"type=f32,ne=[4,2]\",\"1\",\"yes\",\"Vulkan\"");
    check_every_cut(HEADER, "\"Vulkan0\",\"ADD\",\"type=f32,ne=[4,2]\",\"support\",1,\"yes\",\"Vulkan\"");
    check_every_cut(HEADER, "Vulkan0,ADD,\"type=f32,ne=[4,2]\",support,1,yes,Vulkan");
}

static void a_stopped_run_may_have_no_row(void **unused)
{
    (void)unused;
    struct received received = { 0 };
    struct ggscope_error err;
    assert_ok(read_bytes("", 0, true, &received, &err), &err);
    assert_ok(read_bytes(HEADER "\n", strlen(HEADER) + 1, true, &received, &err), &err);
    assert_int_equal(received.count, 0);
    assert_int_equal(read_bytes("notes\n", 6, true, &received, &err), GGSCOPE_ERR_INPUT);
}

static void cases_are_listed_once_for_all_devices(void **unused)
{
    (void)unused;
    const char file[] = HEADER "\nCPU,ADD,a=1,test,1,,CPU\nCPU,ADD,a=1,test,1,,CPU\n" HEADER
                               "\nBLAS,ADD,a=1,support,0,no,BLAS\nBLAS,MUL,,support,0,no,BLAS\n";
    struct ggscope_case_list cases = { 0 };
    struct ggscope_error err;
    assert_ok(ggscope_results_read_cases(save(file, strlen(file)), NULL, NULL, &cases, &err), &err);
    assert_int_equal(cases.count, 3);
    assert_string_equal(cases.items[1].params, "a=1");
    assert_string_equal(cases.items[2].op, "MUL");
    ggscope_case_list_free(&cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(a_cut_anywhere_in_a_row_is_noticed),
        cmocka_unit_test(a_stopped_run_may_have_no_row),
        cmocka_unit_test(cases_are_listed_once_for_all_devices),
    };
    return HARNESS_RUN(tests);
}
