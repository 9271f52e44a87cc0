#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/suggest.h"
#include "harness.h"

static void integers_round_trip_and_nothing_else_parses(void **state)
{
    (void)state;
    static const int64_t values[] = { 0, -1, 65536, INT64_MAX, INT64_MIN };
    static const char *const refused[] = { "", "-", " 1", "1 ", "1.0", "0x10", "9223372036854775808" };
    int64_t value = 0;
    for (size_t i = 0; i < GGSCOPE_COUNT(values); i++) {
        struct ggscope_text text = { 0 };
        ggscope_text_add_integer(&text, values[i]);
        assert_true(ggscope_parse_integer(text.data, text.size, &value));
        assert_true(value == values[i]);
        ggscope_text_free(&text);
    }
    for (size_t i = 0; i < GGSCOPE_COUNT(refused); i++)
        assert_false(ggscope_parse_integer(refused[i], strlen(refused[i]), &value));

    double real = 0;
    assert_true(ggscope_parse_real("0.25,", 4, &real) && real == 0.25);
    assert_false(ggscope_parse_real("0,25", 4, &real));
    assert_false(ggscope_parse_real("1e999", 5, &real));
}

static void text_grows_and_quotes(void **state)
{
    (void)state;
    struct ggscope_text text = { 0 };
    ggscope_text_printf(&text, "%1000s", "x");
    assert_int_equal(strlen(text.data), 1000);
    ggscope_text_truncate(&text, 0);
    ggscope_text_add_shell_word(&text, "a=1,b/c");
    ggscope_text_add_shell_word(&text, "");
    ggscope_text_add_shell_word(&text, "it's $(x)");
    ggscope_text_add_size(&text, 3U << 29);
    assert_string_equal(text.data, "a=1,b/c'''it'\\''s $(x)'1.5 GiB");
    ggscope_text_free(&text);
}

static void interned_keys_keep_their_number_and_address(void **state)
{
    (void)state;
    struct ggscope_intern set = { 0 };
    const char *first = ggscope_intern_key(&set, ggscope_intern_add_string(&set, "", NULL));
    for (int round = 0; round < 2; round++) {
        for (uint32_t key = 1; key < 20000; key++) {
            bool added = false;
            assert_int_equal(ggscope_intern_add(&set, &key, sizeof key, &added), key);
            assert_int_equal(added, round == 0);
        }
    }
    assert_ptr_equal(first, ggscope_intern_key(&set, ggscope_intern_find(&set, "", 0)));
    assert_int_equal(ggscope_intern_find(&set, "x", 1), GGSCOPE_NO_ID);
    ggscope_intern_free(&set);
}

static void replacing_keeps_links_and_modes(void **state)
{
    (void)state;
    struct ggscope_error err;
    struct ggscope_text content = { 0 };
    struct stat info;
    assert_ok(ggscope_folder_create(harness_scratch("a/b"), &err), &err);
    const char *file = harness_scratch("a/b/file");
    const char *link = harness_scratch("link");
    assert_ok(ggscope_file_replace(file, "old", 3, &err), &err);
    assert_true(chmod(file, 0640) == 0 && symlink(file, link) == 0);

    assert_ok(ggscope_file_replace(link, "newer", 5, &err), &err);
    assert_ok(ggscope_file_read(file, 5, &content, &err), &err);
    assert_string_equal(content.data, "newer");
    assert_true(stat(file, &info) == 0 && (info.st_mode & 0777) == 0640);

    assert_int_equal(ggscope_file_read(file, 4, &content, &err), GGSCOPE_ERR_INPUT);
    assert_int_equal(ggscope_file_read("/dev/zero", 100000, &content, &err), GGSCOPE_ERR_INPUT);
    assert_int_equal(ggscope_file_replace(harness_scratch("absent/file"), "", 0, &err), GGSCOPE_ERR_IO);
    assert_int_equal(ggscope_folder_create(file, &err), GGSCOPE_ERR_IO);
    ggscope_text_free(&content);
}

static void only_near_names_are_suggested(void **state)
{
    (void)state;
    static const char *const known[] = { "MUL", "MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT" };
    static const char *const cases[][2] = {
        { "mul_mta", "; did you mean MUL_MAT?" },
        { "matmul", "; did you mean MUL_MAT?" },
        { "flash", "; did you mean FLASH_ATTN_EXT?" },
        { "ROPE", "" },
        { "x", "" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(cases); i++) {
        struct ggscope_suggestion suggestion = { .typed = cases[i][0] };
        for (size_t j = 0; j < GGSCOPE_COUNT(known); j++)
            ggscope_suggestion_offer(&suggestion, known[j]);
        assert_string_equal(suggestion.phrase, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_round_trip_and_nothing_else_parses),
        cmocka_unit_test(text_grows_and_quotes),
        cmocka_unit_test(interned_keys_keep_their_number_and_address),
        cmocka_unit_test(replacing_keeps_links_and_modes),
        cmocka_unit_test(only_near_names_are_suggested),
    };
    return HARNESS_RUN(tests);
}
