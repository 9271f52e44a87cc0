/* The measurements behind bench_tune.py. Each prints lines of JSON.
 *
 *   tune-bench GGML DEVICE THREADS choices CACHE SECONDS FAMILY SHAPE...
 *   tune-bench GGML DEVICE THREADS small-probe
 *   tune-bench GGML DEVICE THREADS trials COUNT SHAPE_OF_OFF SHAPE_OF_ON */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggscope/tune.h>

#include "api/handle.h"
#include "base/clock.h"
#include "ggml/build.h"
#include "tune/candidates.h"
#include "tune/timing.h"

#define MAX_PAIRS 4096
#define CACHED_CALLS 100000

static struct ggscope_build build;
static struct ggml_backend_device *device;
static int threads;
static struct ggscope_error err;

static void require(bool holds, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "tune-bench: %s\n", otherwise);
        exit(2);
    }
}

static void check(enum ggscope_status status)
{
    require(status == GGSCOPE_OK, err.message);
}

static double ms_since(uint64_t start_ns)
{
    return (double)(ggscope_now_ns() - start_ns) / 1e6;
}

/* A candidate that is ready to run. */
struct runner {
    struct ggscope_tune_shape shape;
    struct ggscope_tune_candidates candidates;
    int side;
    bool is_valid;
};

static void start(struct runner *runner, const char *family_name, const char *shape, int side)
{
    const struct ggscope_family *family = NULL;
    struct ggscope_finding findings[2] = { 0 };

    check(ggscope_family_find(family_name, &family, &err));
    check(ggscope_shape_parse(family, shape, &runner->shape, &err));
    struct ggscope_run_graph run = { &build.ggml, device, .thread_count = threads };
    check(ggscope_candidates_open(&runner->candidates, run, &runner->shape, findings, &err));
    if (findings[side].outcome == GGSCOPE_OUTCOME_NOT_RUN)
        ggscope_candidates_validate(&runner->candidates, side, &findings[side]);
    runner->side = side;
    runner->is_valid = findings[side].outcome == GGSCOPE_OUTCOME_VALID;
}

static bool run_pair_member(void *user, int index, int repeats, uint64_t *elapsed_ns)
{
    struct runner *runner = (struct runner *)user + index;

    return ggscope_run_repeat(&runner->candidates.runs[runner->side], repeats, elapsed_ns);
}

static double time_us(struct runner *pair, int index, int repeats)
{
    uint64_t elapsed_ns = 0;

    if (!pair[index].is_valid)
        return 0;
    require(run_pair_member(pair, index, repeats, &elapsed_ns), "a run failed");
    return (double)elapsed_ns / 1e3 / repeats;
}

static int compare_reals(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_reals);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* Alternates the two for at least 5 pairs and `seconds`, and never stops early. 0 for one that is not valid. */
static void time_exhaustively(struct runner *pair, double seconds, double medians_us[2])
{
    static double samples[2][MAX_PAIRS];
    int repeats[2];
    size_t count = 0;

    for (int i = 0; i < 2; i++)
        repeats[i] = (int)fmin(GGSCOPE_MAX_REPEATS, ceil(3000 / fmax(1, time_us(pair, i, 1))));
    for (uint64_t start_ns = ggscope_now_ns(); count < 5 || (count < MAX_PAIRS && ms_since(start_ns) < 1e3 * seconds);
         count++) {
        for (int i = 0; i < 2; i++)
            samples[i][count] = time_us(pair, i, repeats[i]);
    }
    for (int i = 0; i < 2; i++)
        medians_us[i] = median(samples[i], count);
}

static void stop(struct runner *pair)
{
    ggscope_candidates_close(&pair[0].candidates);
    ggscope_candidates_close(&pair[1].candidates);
}

static struct ggscope_tuner *open_tuner(struct ggml_backend *backend, const char *cache_path)
{
    static struct ggscope scope;
    struct ggscope_tuner_options options = GGSCOPE_TUNER_DEFAULTS;
    struct ggscope_tuner *tuner = NULL;

    scope.ggml = build.ggml;
    options.threads = threads;
    options.cache_path = cache_path;
    check(ggscope_tuner_open(&scope, backend, &options, &tuner, &err));
    return tuner;
}

/* The exhaustive timing goes first and compiles the shaders, so the cold decision's whole wall time can be counted.
 * False if the shape was left undecided, as on a busy machine, and so is not in the cache. */
static bool measure_shape(struct ggscope_tuner *tuner, double seconds, const char *family, const char *shape)
{
    const struct ggscope_choice *choice = NULL;
    struct runner pair[2];
    double best_us[2];

    start(&pair[0], family, shape, GGSCOPE_OFF);
    start(&pair[1], family, shape, GGSCOPE_ON);
    time_exhaustively(pair, seconds, best_us);
    stop(pair);

    uint64_t start_ns = ggscope_now_ns();
    check(ggscope_choose(tuner, family, shape, &choice, &err));
    double cold_ms = ms_since(start_ns);
    require(!choice->cached, "the cache must start empty, and the shapes must differ");
    printf("{\"shape\": \"%s\", \"is_on\": %d, \"cold_ms\": %.3f, \"probe_ms\": %.3f, \"pairs\": %d, \"off_us\": %.3f, "
           "\"on_us\": %.3f}\n",
           choice->shape, choice->is_on, cold_ms, choice->probe_ms, choice->off->samples, best_us[0], best_us[1]);
    fflush(stdout);
    return choice->basis != GGSCOPE_BASIS_INCOMPLETE;
}

static double time_cached_us(struct ggscope_tuner *tuner, const char *family, char **shapes, int count, int calls)
{
    const struct ggscope_choice *choice = NULL;
    uint64_t start_ns = ggscope_now_ns();

    for (int call = 0; call < calls; call++) {
        check(ggscope_choose(tuner, family, shapes[call % count], &choice, &err));
        require(choice->cached, "a choice was not cached");
    }
    return 1e3 * ms_since(start_ns) / calls;
}

static void measure_choices(const char *cache_path, double seconds, const char *family, char **shapes, int count)
{
    struct ggml_backend *backend = build.ggml.backend_dev_init(device, NULL);
    struct ggscope_tuner *tuner = open_tuner(backend, cache_path);

    int decided = 0;
    for (int i = 0; i < count; i++)
        if (measure_shape(tuner, seconds, family, shapes[i]))
            shapes[decided++] = shapes[i];
    ggscope_tuner_close(tuner);
    require(decided > 0, "no shape was decided");

    uint64_t start_ns = ggscope_now_ns();
    tuner = open_tuner(backend, cache_path);
    double open_ms = ms_since(start_ns);
    double first_us = time_cached_us(tuner, family, shapes, decided, decided);
    printf("{\"open_ms\": %.3f, \"first_us\": %.3f, \"later_us\": %.3f}\n", open_ms, first_us,
           time_cached_us(tuner, family, shapes, decided, CACHED_CALLS));
    ggscope_tuner_close(tuner);
    build.ggml.backend_free(backend);
}

/* The usual practice: after one warm-up, adds the medians of five alternating pairs. */
static void add_medians_of_five(struct runner *pair, double sums_us[2])
{
    double samples[2][5];

    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 2; i++)
            samples[i][round] = time_us(pair, i, 1);
    }
    for (int i = 0; i < 2; i++)
        sums_us[i] += median(samples[i], 5);
}

static bool would_switch(const double sums_us[2])
{
    return sums_us[1] > 0 && sums_us[1] < 0.95 * sums_us[0];
}

static void measure_small_probe(void)
{
    static const char *const shapes[] = { "w=32,h=32,ic=64,oc=64,k=3", "w=16,h=16,ic=128,oc=128,k=3" };
    double sums_us[2] = { 0 };

    for (int i = 0; i < 2; i++) {
        struct runner pair[2];
        start(&pair[0], "conv2d", shapes[i], GGSCOPE_OFF);
        start(&pair[1], "conv2d", shapes[i], GGSCOPE_ON);
        add_medians_of_five(pair, sums_us);
        stop(pair);
    }
    printf("{\"is_on\": %d}\n", would_switch(sums_us));
}

/* Both candidates are im2col, each in memory of its own, so their true ratio is that of the shapes. */
static void measure_trials(int count, const char *off_shape, const char *on_shape)
{
    const struct ggscope_tuner_options defaults = GGSCOPE_TUNER_DEFAULTS;
    struct runner pair[2];
    double true_us[2];
    int switches = 0;
    int usual_switches = 0;

    start(&pair[0], "conv2d", off_shape, GGSCOPE_OFF);
    start(&pair[1], "conv2d", on_shape, GGSCOPE_OFF);
    require(pair[0].is_valid && pair[1].is_valid, "im2col is not valid on this device");
    time_exhaustively(pair, 1, true_us);
    for (int trial = 0; trial < count; trial++) {
        struct ggscope_tune_timing timing = {
            .run = run_pair_member, .user = pair, .min_gain = defaults.min_gain, .time_limit_s = defaults.time_limit_s
        };
        double sums_us[2] = { 0 };
        switches += ggscope_timing_compare(&timing) == GGSCOPE_FASTER;
        time_us(pair, 0, 1);
        time_us(pair, 1, 1);
        add_medians_of_five(pair, sums_us);
        usual_switches += would_switch(sums_us);
    }
    stop(pair);
    printf("{\"switches\": %d, \"usual_switches\": %d, \"ratio\": %.4f}\n", switches, usual_switches,
           true_us[1] / true_us[0]);
}

int main(int argc, char **argv)
{
    require(argc >= 5, "see the top of bench/tune_bench.c for its arguments");
    check(ggscope_build_load(argv[1], &build, &err));
    for (size_t i = 0; i < build.device_count; i++) {
        if (strcmp(build.ggml.backend_dev_name(build.devices[i]), argv[2]) == 0)
            device = build.devices[i];
    }
    require(device != NULL, "there is no such device");
    threads = atoi(argv[3]);

    if (strcmp(argv[4], "choices") == 0 && argc >= 9)
        measure_choices(argv[5], atof(argv[6]), argv[7], argv + 8, argc - 8);
    else if (strcmp(argv[4], "small-probe") == 0)
        measure_small_probe();
    else if (strcmp(argv[4], "trials") == 0 && argc == 8)
        measure_trials(atoi(argv[5]), argv[6], argv[7]);
    else
        require(false, "see the top of bench/tune_bench.c for its arguments");
    return 0;
}
