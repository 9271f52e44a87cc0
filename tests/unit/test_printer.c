#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "harness.h"
#include "output/escape.h"
#include "output/printer.h"

static void expect_document(enum ggscope_format format, const char *expected)
{
    static const struct ggscope_column columns[] = {
        { .key = "op", .title = "Op" },
        { .key = "runs", .title = "Runs", .kind = GGSCOPE_KIND_INTEGER },
        { .key = "us", .title = "Avg us", .kind = GGSCOPE_KIND_REAL, .decimals = 1 },
        { .key = "fused", .kind = GGSCOPE_KIND_BOOLEAN },
    };
    char *text = NULL;
    size_t size = 0;
    struct ggscope_error err;
    FILE *stream = open_memstream(&text, &size);
    struct ggscope_printer *printer = ggscope_printer_open(format, "test", stream);
    ggscope_printer_heading(printer, "Ops");
    ggscope_printer_table(printer, "ops", columns, GGSCOPE_COUNT(columns));
    ggscope_printer_row(printer,
                        (struct ggscope_cell[]){ { .text = "MUL_MAT" }, { .integer = 12 }, { .real = 1.26 }, { 0 } });
    ggscope_printer_row(printer, (struct ggscope_cell[]){
                                     { .text = "\u2705" }, { .is_null = true }, { .real = NAN }, { .integer = 1 } });
    ggscope_printer_code(printer, "a ``` b");
    ggscope_printer_value(printer, "more", json_string("</script>"));
    assert_ok(ggscope_printer_close(printer, &err), &err);
    fclose(stream);
    assert_string_equal(text, expected);
    free(text);
}

static void one_document_in_each_format(void **state)
{
    (void)state;
    expect_document(GGSCOPE_FORMAT_CONSOLE, "Ops\n"
                                            "Op       Runs  Avg us\n"
                                            "MUL_MAT    12     1.3\n"
                                            "\u2705          -       -\n"
                                            "\n    a ``` b\n");
    expect_document(GGSCOPE_FORMAT_MD, "### Ops\n\n| Op | Runs | Avg us |\n|---|--:|--:|\n| MUL_MAT | 12 | 1.3 |\n"
                                       "| \u2705 | - | - |\n\n````\na ``` b\n````\n");
    expect_document(GGSCOPE_FORMAT_CSV,
                    "\"op\",\"runs\",\"us\",\"fused\"\n\"MUL_MAT\",12,1.26,0\n\"\u2705\",\"\",\"\",1\n");
    expect_document(GGSCOPE_FORMAT_JSON, "{\n  \"ops\": [\n"
                                         "    {\"op\": \"MUL_MAT\", \"runs\": 12, \"us\": 1.26, \"fused\": false},\n"
                                         "    {\"op\": \"\u2705\", \"runs\": null, \"us\": null, \"fused\": true}\n"
                                         "  ],\n  \"more\": \"\\u003c/script>\"\n}\n");
}

static void markdown_escapes_markup_alone(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "SUM_ROWS(ne=[1,2],x=-1)", "SUM_ROWS(ne=[1,2],x=-1)" },
        { "_a_ [b](c) ![d][e]", "\\_a\\_ [b\\](c) ![d\\][e]" },
        { "# a\n- b", "\\# a - b" },
        { "\xff\xc0\x80", "\ufffd\ufffd\ufffd" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(cases); i++) {
        struct ggscope_text text = { 0 };
        ggscope_escape_markdown(&text, cases[i][0]);
        assert_string_equal(text.data, cases[i][1]);
        ggscope_text_free(&text);
    }
}

static void no_format_passes_a_control_character(void **state)
{
    (void)state;
    static const enum ggscope_format formats[] = { GGSCOPE_FORMAT_CONSOLE, GGSCOPE_FORMAT_MD,  GGSCOPE_FORMAT_CSV,
                                                   GGSCOPE_FORMAT_JSON,    GGSCOPE_FORMAT_SQL, GGSCOPE_FORMAT_HTML };
    static const struct ggscope_column column = { .key = "name", .title = "Name" };
    const char *name = "first\x1b[2J\xc2\x9b\x9b\a\x7f\rlast";
    for (size_t i = 0; i < GGSCOPE_COUNT(formats); i++) {
        char *text = NULL;
        size_t size = 0;
        FILE *stream = open_memstream(&text, &size);
        struct ggscope_printer *printer = ggscope_printer_open(formats[i], "test", stream);
        ggscope_printer_heading(printer, "%s", name);
        ggscope_printer_table(printer, "names", &column, 1);
        ggscope_printer_row(printer, &(struct ggscope_cell){ .text = name });
        ggscope_printer_code(printer, name);
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s", name);
        ggscope_printer_value(printer, "more", ggscope_json_text(name));
        assert_int_equal(ggscope_printer_close(printer, NULL), GGSCOPE_OK);
        fclose(stream);
        assert_contains(text, "first");
        assert_null(strpbrk(text, "\x1b\x9b\a\x7f\r"));
        free(text);
    }
}

static void a_formula_is_guarded_behind_spaces_too(void **state)
{
    (void)state;
    static const char *const rows[][2] = { { " =1", "\"' =1\"" },
                                           { "\n @a", "\"'\n @a\"" },
                                           { "' +1", "\"'' +1\"" },
                                           { "\t=1", "\"'\t=1\"" },
                                           { " a=1\r\nb", "\" a=1\r\nb\"" } };
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_text text = { 0 };
        ggscope_escape_csv(&text, rows[i][0]);
        assert_string_equal(text.data, rows[i][1]);
        ggscope_text_free(&text);
    }
}

static void any_bytes_give_valid_json(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        uint64_t words[2] = { ggscope_random(&seed), 0 };
        struct ggscope_text text = { 0 };
        ggscope_escape_json(&text, (const char *)words);
        json_t *parsed = json_loads(text.data, JSON_DECODE_ANY, NULL);
        json_t *direct = ggscope_json_text((const char *)words);
        assert_true(json_equal(parsed, direct));
        assert_null(strchr(text.data, '<'));
        json_decref(parsed);
        json_decref(direct);
        ggscope_text_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_document_in_each_format),
        cmocka_unit_test(markdown_escapes_markup_alone),
        cmocka_unit_test(no_format_passes_a_control_character),
        cmocka_unit_test(a_formula_is_guarded_behind_spaces_too),
        cmocka_unit_test(any_bytes_give_valid_json),
    };
    return HARNESS_RUN(tests);
}
