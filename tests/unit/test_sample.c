/* Which runs of a split are timed launch by launch, and how the others' busy time is divided. */
#include "harness.h"

#include <stdlib.h>

#include "tracer/core/sample.h"

#define TIMESTAMP_NS 4000
#define CLASS 7

static struct ggscope_samples samples;
static struct ggscope_run run;

static uint64_t timing_cost_ns(size_t launch_count)
{
    return launch_count * TIMESTAMP_NS;
}

static void keep(uint64_t size_class, const uint64_t *times_ns, size_t count)
{
    struct ggscope_launch launches[400];

    for (size_t i = 0; i < count; i++)
        launches[i] = (struct ggscope_launch){ .node = (int32_t)i, .start_ns = 1, .end_ns = 1 + times_ns[i] };
    ggscope_samples_keep(
        &samples, &(struct ggscope_run){ .size_class = size_class, .launches = launches, .launch_count = count });
}

static void divide(uint64_t size_class, uint64_t busy_ns, bool is_upper_bound)
{
    run.size_class = size_class;
    run.busy_ns = busy_ns;
    run.busy_is_upper_bound = is_upper_bound;
    ggscope_samples_divide(&samples, &run);
}

static void assert_times(uint64_t first_ns, uint64_t second_ns)
{
    assert_int_equal(run.launch_count, 2);
    assert_in_range(run.launches[0].end_ns, first_ns - 1, first_ns);
    assert_in_range(run.launches[1].end_ns, second_ns - 1, second_ns);
}

/* How many of 10,000 runs are timed, if each has so many launches of this length. */
static int count_timed_runs(size_t launch_count, uint64_t launch_ns)
{
    uint64_t times_ns[400], spent_ns = 0;
    int count = 0;

    for (size_t i = 0; i < launch_count; i++)
        times_ns[i] = launch_ns;
    ggscope_samples_free(&samples);
    for (int i = 0; i < 10000; i++) {
        if (ggscope_samples_are_due(&samples, CLASS, timing_cost_ns, &spent_ns)) {
            keep(CLASS, times_ns, launch_count);
            count++;
        }
    }
    return count;
}

static void test_timing_keeps_to_its_budget(void **state)
{
    (void)state;
    /* 250 times a timestamp is 100 runs of 10 us launches, and 10 of 100 us ones. */
    assert_int_equal(count_timed_runs(400, 10000), 2 + 9998 / 101);
    assert_int_equal(count_timed_runs(400, 100000), 2 + 9998 / 11);
    assert_int_equal(count_timed_runs(400, 200000), 10000);
    assert_int_equal(count_timed_runs(5, 10000), 101 + 9899 / 101); /* the first 2 ms are free */
    assert_int_equal(count_timed_runs(400, 0), 10000);              /* times that were lost stand for nothing */
}

static void test_the_timestamps_cost_comes_off_each_launch_alike(void **state)
{
    (void)state;
    ggscope_samples_free(&samples);
    keep(CLASS, (const uint64_t[]){ 5000, 23000 }, 2);
    divide(CLASS, 22000, false);
    assert_times(2000, 20000);
    divide(CLASS, 56000, false);
    assert_times(10000, 46000);
    divide(CLASS, 7700, false); /* more than timestamps can explain */
    assert_times(500, 7200);
}

static void test_a_time_that_may_include_waiting_only_ever_lowers_the_sample(void **state)
{
    (void)state;
    ggscope_samples_free(&samples);
    keep(CLASS, (const uint64_t[]){ 5000, 23000 }, 2);
    divide(CLASS, 56000, true);
    assert_times(5000, 23000);
    divide(CLASS, 22000, true);
    assert_times(2000, 20000);
    divide(CLASS, 0, false);
    assert_times(5000, 23000);
}

static void test_a_launch_that_was_held_up_once_is_not_believed(void **state)
{
    (void)state;
    ggscope_samples_free(&samples);
    keep(CLASS, (const uint64_t[]){ 5000, 23000 }, 2);
    keep(CLASS, (const uint64_t[]){ 900000, 23000 }, 2);
    divide(CLASS, 0, false);
    assert_times(10000, 23000);
    keep(CLASS, (const uint64_t[]){ 900000, 23000 }, 2);
    divide(CLASS, 0, false);
    assert_times(900000, 23000);
}

static void test_each_size_class_has_its_own_sample_and_the_oldest_go(void **state)
{
    (void)state;
    ggscope_samples_free(&samples);
    for (uint64_t size_class = 1; size_class <= 100; size_class++)
        keep(size_class, (const uint64_t[]){ size_class, 1000 }, 2);
    divide(37, 0, false);
    assert_times(37, 1000);
    divide(36, 5000, false);
    assert_int_equal(run.launch_count, 0);
}

static void test_fewer_samples_are_kept_of_a_split_with_many_launches(void **state)
{
    static struct ggscope_launch launches[100000];

    (void)state;
    launches[0].end_ns = 1000;
    ggscope_samples_free(&samples);
    for (uint64_t size_class = 1; size_class <= 5; size_class++)
        ggscope_samples_keep(
            &samples, &(struct ggscope_run){ .size_class = size_class, .launches = launches, .launch_count = 100000 });
    divide(3, 0, false);
    assert_int_equal(run.launch_count, 100000);
    divide(2, 0, false);
    assert_int_equal(run.launch_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_timing_keeps_to_its_budget),
        cmocka_unit_test(test_the_timestamps_cost_comes_off_each_launch_alike),
        cmocka_unit_test(test_a_time_that_may_include_waiting_only_ever_lowers_the_sample),
        cmocka_unit_test(test_a_launch_that_was_held_up_once_is_not_believed),
        cmocka_unit_test(test_each_size_class_has_its_own_sample_and_the_oldest_go),
        cmocka_unit_test(test_fewer_samples_are_kept_of_a_split_with_many_launches),
    };
    int status = HARNESS_RUN(tests);

    ggscope_samples_free(&samples);
    free(run.launches);
    return status;
}
