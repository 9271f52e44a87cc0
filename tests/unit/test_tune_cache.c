/* Shapes as text, and the cache file under damage, rivals and kill -9. */
#include "harness.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "tune/cache.h"
#include "tune/marker.h"

static struct ggscope_error err;

static void shapes_have_one_shortest_form(void **state)
{
    static const struct {
        const struct ggscope_family *family;
        const char *typed, *shortest;
    } rows[] = {
        { &ggscope_family_conv2d, " K = 3x3, oc=8,ic=4 ,h=6,w=5,pad=1,type=F16,n=1,", "w=5,h=6,ic=4,oc=8,k=3" },
        { &ggscope_family_conv2d, "w=5,h=6,ic=4,oc=8,k=3x1,pad=2x0,dilation=2", "w=5,h=6,ic=4,oc=8,k=3x1,dilation=2" },
        { &ggscope_family_conv3d, "w=5,h=6,d=7,ic=4,oc=8,k=3,pad=1x1x0,type=f32", NULL },
        { &ggscope_family_flash_attn, "head=64,heads=8,q=1,kv=9,kv_heads=8,mask=0", "head=64,heads=8,q=1,kv=9" },
    };
    struct ggscope_tune_shape shape;
    char text[GGSCOPE_SHAPE_TEXT_SIZE];

    (void)state;
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        assert_ok(ggscope_shape_parse(rows[i].family, rows[i].typed, &shape, &err), &err);
        ggscope_shape_format(&shape, text);
        assert_string_equal(text, rows[i].shortest ? rows[i].shortest : rows[i].typed);
    }
    for (const struct ggscope_family *const *family = ggscope_families; *family; family++) {
        for (const char *const *stated = (*family)->real_set; *stated; stated++)
            assert_ok(ggscope_shape_parse(*family, *stated, &shape, &err), &err);
    }
}

static void a_bad_shape_names_its_fault(void **state)
{
    static const struct {
        const struct ggscope_family *family;
        const char *typed, *fault;
    } rows[] = {
        { &ggscope_family_conv2d, "", "w is missing" },
        { &ggscope_family_conv2d, "w=5,h=6,d=2,ic=4,oc=8,k=3", "no key \"d\"" },
        { &ggscope_family_conv2d, "w=5,w=6", "w is given twice" },
        { &ggscope_family_conv2d, "w=0,h=6,ic=4,oc=8,k=3", "w must be from 1" },
        { &ggscope_family_conv2d, "w=5,h=6,ic=4,oc=8,k=3x", "k must be a whole number" },
        { &ggscope_family_conv2d, "w=5,h=6,ic=4,oc=8,k=9223372036854775807,dilation=9", "k must be from 1" },
        { &ggscope_family_conv2d, "w=5,h=6,ic=4,oc=8,k=7,pad=0", "larger than the padded input" },
        { &ggscope_family_conv2d, "w=5,h=6,ic=4,oc=8,k=3,type=q8_0", "one of f16, f32" },
        { &ggscope_family_conv2d, "w=9999999,h=9999999,ic=4,oc=8,k=3", "10^13" },
        { &ggscope_family_conv3d, "w=5,h=6,d=2,ic=4,oc=8,k=3x3", "one for each axis" },
        { &ggscope_family_flash_attn, "head=64,heads=8,q=1,kv=9,kv_heads=3", "multiple of kv_heads" },
        { &ggscope_family_flash_attn, "head=40,heads=8,q=1,kv=9,type=q8_0", "multiples of 32" },
    };
    struct ggscope_tune_shape shape;

    (void)state;
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        assert_int_equal(ggscope_shape_parse(rows[i].family, rows[i].typed, &shape, &err), GGSCOPE_ERR_INPUT);
        assert_contains(err.message, rows[i].fault);
    }
}

static struct ggscope_entry entry_for(int width, enum ggscope_side choice)
{
    struct ggscope_entry entry = { .setting = { "Test: a \"GPU\"\n\\", "unknown", "1 2", "GGML_X=a b", 3, 0.05 },
                                   .decision = { .choice = choice, .why = "because" } };
    char shape[64];

    snprintf(shape, sizeof shape, "w=%d,h=8,ic=4,oc=4,k=3", width);
    ggscope_shape_parse(&ggscope_family_conv2d, shape, &entry.decision.shape, NULL);
    return entry;
}

static enum ggscope_status store(const char *path, int width, enum ggscope_side choice)
{
    struct ggscope_entry entry = entry_for(width, choice);

    return ggscope_cache_store(path, &entry, false, &err);
}

struct contents {
    enum ggscope_status status;
    size_t count;
    struct ggscope_entry first;
};

static void count_entry(const struct ggscope_entry *entry, void *user)
{
    struct contents *contents = user;

    if (contents->count++ == 0)
        contents->first = *entry;
}

static struct contents read_cache(const char *path)
{
    struct contents contents = { 0 };

    contents.status = ggscope_cache_read(path, count_entry, &contents, &err);
    return contents;
}

static void append(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void assert_file_has(const char *path, const char *part)
{
    struct ggscope_text text = { 0 };

    assert_ok(ggscope_file_read(path, 1 << 20, &text, &err), &err);
    assert_contains(ggscope_text_string(&text), part);
    ggscope_text_free(&text);
}

static void an_entry_reads_back_and_no_part_of_it_does(void **state)
{
    struct ggscope_entry entry = entry_for(8, GGSCOPE_ON);
    struct ggscope_entry again;
    struct ggscope_text line = { 0 };

    (void)state;
    entry.decision.findings[GGSCOPE_OFF] =
        (struct ggscope_finding){ .outcome = GGSCOPE_OUTCOME_WRONG, .error = INFINITY, .detail = "x=\"y\"" };
    ggscope_entry_format(&entry, &line);
    assert_int_equal(ggscope_entry_parse(line.data, line.size - 1, &again), GGSCOPE_LINE_ENTRY);
    assert_true(ggscope_setting_equals(&entry.setting, &again.setting));
    assert_string_equal(again.decision.findings[GGSCOPE_OFF].detail, "x=\"y\"");
    assert_true(isinf(again.decision.findings[GGSCOPE_OFF].error));
    for (size_t size = 0; size < line.size - 1; size++)
        assert_int_equal(ggscope_entry_parse(line.data, size, &again), GGSCOPE_LINE_DAMAGED);
    ggscope_text_free(&line);
}

static void the_first_choice_stays_put(void **state)
{
    const char *path = harness_scratch("new/folder/first.txt");
    struct ggscope_entry rival = entry_for(8, GGSCOPE_OFF);

    (void)state;
    assert_ok(store(path, 8, GGSCOPE_ON), &err);
    assert_ok(ggscope_cache_store(path, &rival, false, &err), &err);
    assert_int_equal(rival.decision.choice, GGSCOPE_ON);

    rival = entry_for(8, GGSCOPE_OFF);
    assert_ok(ggscope_cache_store(path, &rival, true, &err), &err);
    assert_int_equal(read_cache(path).first.decision.choice, GGSCOPE_OFF);
    assert_int_equal(read_cache(path).count, 1);
}

static void damage_costs_only_its_own_lines(void **state)
{
    const char *path = harness_scratch("damaged.txt");

    (void)state;
    assert_ok(store(path, 8, GGSCOPE_ON), &err);
    append(path, "# a comment\r\n\r\nconv9d w=1 choice=later why=\"from a later version\"\nconv2d w=8,h=");
    assert_int_equal(read_cache(path).status, GGSCOPE_ERR_INPUT);
    assert_contains(err.message, "damaged at line 6");

    assert_ok(store(path, 9, GGSCOPE_ON), &err);
    assert_ok(read_cache(path).status, &err);
    assert_int_equal(read_cache(path).count, 2);
    assert_file_has(path, "# a comment\nconv9d w=1 choice=later");
    assert_file_has(harness_scratch("damaged.txt.damaged"), "version\"\nconv2d w=8,h=");
}

static void files_that_are_not_ours_to_change_are_left(void **state)
{
    const char *newer = harness_scratch("newer.txt");
    const char *other = harness_scratch("notes.txt");
    const char *shipped = harness_scratch("shipped.txt");
    size_t removed = 0;

    (void)state;
    append(newer, "ggscope tune cache, version 2\nanything\n");
    assert_int_equal(store(newer, 8, GGSCOPE_ON), GGSCOPE_ERR_MISSING);
    assert_contains(err.message, "version 2");
    assert_int_equal(ggscope_cache_remove(newer, NULL, NULL, &removed, &err), GGSCOPE_ERR_MISSING);
    assert_file_has(newer, "anything");

    append(other, "my notes\n");
    assert_int_equal(ggscope_cache_remove(other, NULL, NULL, &removed, &err), GGSCOPE_ERR_INPUT);
    assert_file_has(other, "my notes");
    assert_int_equal(truncate(other, GGSCOPE_CACHE_MAX_BYTES + 1), 0);
    assert_int_equal(store(other, 8, GGSCOPE_ON), GGSCOPE_ERR_IO);
    assert_contains(err.message, "16 MiB");

    assert_ok(store(shipped, 8, GGSCOPE_ON), &err);
    assert_int_equal(chmod(shipped, 0444), 0);
    assert_int_equal(store(shipped, 9, GGSCOPE_ON), GGSCOPE_ERR_IO);
    assert_contains(err.message, "read-only");
    assert_int_equal(read_cache(shipped).count, 1);
}

/* Stores entries for ever, and sends a byte for each one that is in. */
static pid_t start_writer(const char *path, int first_width, int receipts)
{
    pid_t child = fork();

    if (child == 0) {
        for (int width = first_width; store(path, width, GGSCOPE_ON) == GGSCOPE_OK && write(receipts, "+", 1) == 1;)
            width++;
        _exit(1);
    }
    assert_true(child > 0);
    return child;
}

static void rivals_and_kill_9_lose_no_entry(void **state)
{
    enum {
        WRITERS = 4,
        ROUNDS = 3
    };
    const char *path = harness_scratch("shared.txt");
    size_t stored = 0;
    char receipt;

    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        pid_t writers[WRITERS];
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        for (int i = 0; i < WRITERS; i++)
            writers[i] = start_writer(path, 10000 * (1 + round * WRITERS + i), ends[1]);
        close(ends[1]);
        for (int i = 0; i < 20; i++, stored++)
            assert_int_equal(read(ends[0], &receipt, 1), 1);
        for (int i = 0; i < WRITERS; i++) {
            int status = 0;
            kill(writers[i], SIGKILL);
            waitpid(writers[i], &status, 0);
            assert_true(WIFSIGNALED(status));
        }
        while (read(ends[0], &receipt, 1) == 1)
            stored++;
        close(ends[0]);
    }
    assert_ok(read_cache(path).status, &err);
    assert_in_range(read_cache(path).count, stored, stored + WRITERS * ROUNDS);
}

static void only_a_dead_process_s_marker_counts(void **state)
{
    const char *path = harness_scratch("marked.txt");
    struct ggscope_entry entry = entry_for(8, GGSCOPE_OFF);
    struct ggscope_marker marker = { 0 };

    (void)state;
    assert_ok(ggscope_marker_place(&marker, path, &entry, GGSCOPE_OFF, &err), &err);
    ggscope_marker_blame_on(&marker);
    ggscope_marker_collect(path);
    assert_int_equal(read_cache(path).count, 0);

    close(marker.descriptor);
    ggscope_marker_collect(path);
    struct contents contents = read_cache(path);
    assert_true(contents.first.decision.is_pending);
    assert_int_equal(contents.first.decision.findings[GGSCOPE_ON].outcome, GGSCOPE_OUTCOME_NOT_RUN);
    assert_int_equal(contents.first.decision.findings[GGSCOPE_ON].deaths, 1);
    assert_int_equal(contents.first.decision.findings[GGSCOPE_OFF].outcome, GGSCOPE_OUTCOME_NOT_RUN);
    assert_int_equal(access(marker.path, F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_have_one_shortest_form),
        cmocka_unit_test(a_bad_shape_names_its_fault),
        cmocka_unit_test(an_entry_reads_back_and_no_part_of_it_does),
        cmocka_unit_test(the_first_choice_stays_put),
        cmocka_unit_test(damage_costs_only_its_own_lines),
        cmocka_unit_test(files_that_are_not_ours_to_change_are_left),
        cmocka_unit_test(rivals_and_kill_9_lose_no_entry),
        cmocka_unit_test(only_a_dead_process_s_marker_counts),
    };
    return HARNESS_RUN(tests);
}
