/* llama-bench takes lists of values, and tests every combination with one load of the model. That screens threads,
 * attention and the micro-batch in one or two runs, by its own figures. The leader then runs like any other trial. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "search/search.h"

#define MOST_VALUES 9
#define MOST_POINTS (2 * MOST_VALUES)
/* With fewer combinations, separate runs cost no more. */
#define LEAST_POINTS 3
/* Generated in a test; with several micro-batches, in their tests together. */
#define MOST_TOKENS 32
#define LEAST_TOKENS 8
/* Tests are repeated only while a list takes no more than this part of the budget. */
#define LISTS_IN_BUDGET 12
/* llama-bench's defaults. */
#define USUAL_TOKENS 128
#define USUAL_REPETITIONS 5

/* One combination; 0 leaves a number as it is. */
struct point {
    uint64_t threads, micro_batch;
    bool has_flash;
};

/* The best combination so far. */
struct leader {
    struct point point;
    double prompt_ns, generation_ns; /* of one repetition of the user's tests */
    bool has_met_best;               /* the best command's own settings were in each list */
};

struct values {
    uint64_t items[MOST_VALUES];
    size_t count;
};

struct grid {
    struct values threads, micro_batches; /* one value, which may be 0, if it does not vary */
    bool varies_attention;
    bool goes_back; /* the values come again in reverse, so that a GPU that heats up favours none */

    struct point points[MOST_POINTS];
    struct ggscope_search_trial *trials[MOST_POINTS];
    struct ggscope_search_sample sums[MOST_POINTS];
    size_t count;
};

/* ---- What is listed ---- */

static void add_value(struct values *values, uint64_t value)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i] == value)
            return;
    if (value && values->count < MOST_VALUES)
        values->items[values->count++] = value;
}

static struct point point_of_best(const struct ggscope_search *search)
{
    const struct ggscope_search_trial *trial = search->best;
    const struct ggscope_search_profile *profile = &trial->profile;
    return (struct point){ .threads = ggscope_search_threads(trial),
                           .micro_batch = profile->largest_batch < profile->longest_prompt
                                              ? profile->largest_batch
                                              : ggscope_search_most_micro_batch(search, trial),
                           .has_flash = profile->has_flash_attention };
}

/* Half of the processors may be second threads of a core, and a quarter may be slower cores. A present value that is
 * far from the others is left out, since it would take most of the time. */
static struct values list_threads(const struct ggscope_search_trial *best)
{
    struct values values = { 0 };
    uint64_t all = best->profile.processors, now = ggscope_search_threads(best);
    if (!best->profile.cpu_works || !ggscope_search_may_set(best, GGSCOPE_SETTING_THREADS))
        return values;
    add_value(&values, all >= 16 ? all / 4 : 0);
    add_value(&values, all / 2);
    add_value(&values, all >= 4 ? all * 3 / 4 : 0);
    add_value(&values, now >= values.items[0] && now < all ? now : 0);
    add_value(&values, all);
    return values;
}

/* Ascending, so that a lack of memory comes last. */
static struct values list_micro_batches(const struct ggscope_search *search)
{
    const struct ggscope_search_trial *best = search->best;
    struct values values = { 0 };
    uint64_t most = ggscope_search_most_micro_batch(search, best), now = point_of_best(search).micro_batch;
    uint64_t least = best->profile.cpu_works || best->profile.gpu_shares_host ? 64 : 256;
    if (!ggscope_search_may_set(best, GGSCOPE_SETTING_MICRO_BATCH) ||
        !ggscope_search_may_set(best, GGSCOPE_SETTING_BATCH))
        return values;
    while (least > 32 && least > most / 8)
        least /= 2;
    for (uint64_t size = least; size <= most; size *= 2) {
        add_value(&values, size > least && now > size / 2 && now < size ? now : 0);
        add_value(&values, size);
    }
    return values;
}

/* Flash attention that the GPU refuses is so slow that it needs a run of its own, which can be stopped. That is likely
 * with other types than f16, and where "auto" has turned it off. */
static bool may_list_attention(const struct ggscope_search_trial *best)
{
    const struct ggscope_invocation *command = &best->invocation;
    if (!ggscope_search_may_set(best, GGSCOPE_SETTING_FLASH_ATTENTION) ||
        strcmp(ggscope_invocation_get(command, GGSCOPE_SETTING_CACHE_TYPE_V).text, "f16") != 0)
        return false;
    return best->profile.has_flash_attention ||
           (best->profile.has_plain_attention &&
            strcmp(ggscope_invocation_get(command, GGSCOPE_SETTING_CACHE_TYPE_K).text, "f16") == 0 &&
            strcmp(ggscope_invocation_get(command, GGSCOPE_SETTING_FLASH_ATTENTION).text, "auto") != 0);
}

static struct ggscope_search_trial *propose(struct ggscope_search *search, struct point point)
{
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    struct point now = point_of_best(search);
    if (point.threads && point.threads != now.threads)
        ggscope_search_set_threads(search, trial, point.threads, now.threads);
    if (point.has_flash != now.has_flash)
        ggscope_search_set(trial, GGSCOPE_SETTING_FLASH_ATTENTION, point.has_flash ? "on" : "off");
    if (point.micro_batch && point.micro_batch != now.micro_batch)
        ggscope_search_set_micro_batch(search, trial, point.micro_batch);
    return trial;
}

static bool fill_grid(struct ggscope_search *search, struct grid *grid)
{
    bool has_flash = search->best->profile.has_flash_attention;
    for (size_t i = 0; i < grid->micro_batches.count * grid->threads.count; i++) {
        for (int turn = 0; turn <= grid->varies_attention; turn++) {
            struct point point = { .threads = grid->threads.items[i % grid->threads.count],
                                   .micro_batch = grid->micro_batches.items[i / grid->threads.count],
                                   .has_flash = has_flash != turn };
            grid->points[grid->count] = point;
            if (!(grid->trials[grid->count++] = propose(search, point)))
                return false;
        }
    }
    return true;
}

/* ---- The run ---- */

static void set_values(struct ggscope_invocation *bench, enum ggscope_program_setting setting,
                       const struct values *values, bool goes_back)
{
    struct ggscope_text list = { 0 };
    size_t count = goes_back && values->count > 1 ? 2 * values->count : values->count;
    for (size_t i = 0; i < count && values->items[0]; i++)
        ggscope_text_printf(&list, "%s%llu", i ? "," : "",
                            (unsigned long long)values->items[i < values->count ? i : count - 1 - i]);
    if (list.size)
        ggscope_invocation_set(bench, setting, list.data, NULL);
    bench->arguments.failed |= list.failed;
    ggscope_text_free(&list);
}

/* 0 if it is a list. */
static int64_t number_of(const struct ggscope_invocation *bench, const char *names, int64_t usual)
{
    const char *given = ggscope_invocation_option(bench, names);
    int64_t number = usual;
    return !given || ggscope_parse_integer(given, strlen(given), &number) ? number : 0;
}

/* Gives the time that the run is expected to take. */
static double size_tests(const struct ggscope_search *search, const struct leader *leader, struct grid *grid,
                         struct ggscope_invocation *bench)
{
    struct ggscope_strings *words = &bench->arguments;
    double prompt_ns = leader->prompt_ns, generation_ns = leader->generation_ns;
    double given = (double)number_of(bench, "-n --n-gen", USUAL_TOKENS);
    double tokens = fmax(floor(MOST_TOKENS / (double)grid->micro_batches.count), LEAST_TOKENS);
    if (given > tokens) {
        generation_ns *= tokens / given;
        ggscope_invocation_remove_options(bench, "-n --n-gen");
        ggscope_strings_insert(words, words->count, "-n");
        ggscope_strings_insert(words, words->count, "%.0f", tokens);
    }
    /* The warm-up, which is one more prompt, takes the time of compiling kernels out of the tests. */
    ggscope_strings_remove(words, ggscope_strings_find(words, "--no-warmup", '\0'));
    double once_ns = (double)grid->count * (2 * prompt_ns + generation_ns);
    double twice_ns = (double)grid->count * (3 * prompt_ns + 2 * generation_ns);
    double allowed_ns = search->request.budget_s * 1e9 / LISTS_IN_BUDGET;
    /* A GPU's first repetition can be the one in which it stores the graph, or raises its clock. */
    bool repeats = !search->best->profile.cpu_works && 2 * twice_ns <= allowed_ns;
    grid->goes_back = 2 * once_ns <= allowed_ns;
    ggscope_invocation_remove_options(bench, "-r --repetitions -o --output");
    ggscope_strings_add_all(words, (const char *[]){ "-o", "jsonl", "-r", repeats ? "2" : "1", NULL });
    return (grid->goes_back ? 2 : 1) * (repeats ? twice_ns : once_ns);
}

static void list_settings(const struct grid *grid, struct ggscope_invocation *bench)
{
    const char *both = ggscope_invocation_accepts(bench, GGSCOPE_SETTING_FLASH_ATTENTION, "auto") ? "on,off" : "1,0";
    const struct values largest = { { grid->micro_batches.items[grid->micro_batches.count - 1] }, 1 };
    if (largest.items[0] > strtoull(ggscope_invocation_get(bench, GGSCOPE_SETTING_BATCH).text, NULL, 10))
        set_values(bench, GGSCOPE_SETTING_BATCH, &largest, false);
    set_values(bench, GGSCOPE_SETTING_MICRO_BATCH, &grid->micro_batches, grid->goes_back);
    set_values(bench, GGSCOPE_SETTING_THREADS, &grid->threads, grid->goes_back);
    if (grid->varies_attention) {
        ggscope_invocation_set(bench, GGSCOPE_SETTING_FLASH_ATTENTION, NULL, NULL);
        ggscope_strings_add_all(&bench->arguments, (const char *[]){ "-fa", both, NULL });
    }
}

/* False unless it came to its end. */
static bool run_grid(struct ggscope_search *search, const struct leader *leader, struct grid *grid,
                     struct ggscope_text *rows)
{
    struct ggscope_invocation bench;
    struct ggscope_strings words = { 0 };
    struct ggscope_quiet_process process = { .output = rows };
    ggscope_invocation_copy(&bench, &search->best->invocation);
    if (!search->driver->translate || search->driver->translate(search, &bench, &search->failure) == GGSCOPE_OK) {
        double expected_ns = size_tests(search, leader, grid, &bench);
        list_settings(grid, &bench);
        ggscope_invocation_words(&bench, &words);
        process.limits = ggscope_search_limits(search);
        /* If it fails, single trials must still have time. */
        process.limits.total_ns = process.limits.total_ns * 2 / 3 + 1;
        if (expected_ns < (double)process.limits.total_ns * 3 / 4) {
            ggscope_search_announce(search, "screening", grid->threads.count > 1 ? "threads" : "attention and batches");
            ggscope_quiet_process_run(&process, &words, NULL, &search->failure);
        }
    }
    ggscope_strings_free(&words);
    ggscope_invocation_free(&bench);
    if (process.was_suspended)
        ggscope_text_truncate(rows, 0);
    return process.state == GGSCOPE_PROCESS_ENDED && process.wait_status == 0 && !process.was_suspended;
}

/* ---- Its figures ---- */

static uint64_t number_in(const json_t *row, const char *key)
{
    const json_t *value = json_object_get(row, key);
    return json_integer_value(value) > 0 ? (uint64_t)json_integer_value(value) : json_is_true(value);
}

/* The least, since other work only ever adds time. 0 if it has none. */
static uint64_t time_of(const json_t *row)
{
    const json_t *samples = json_object_get(row, "samples_ns");
    double least_ns = INFINITY;
    for (size_t i = 0; i < json_array_size(samples); i++)
        least_ns = fmin(least_ns, json_number_value(json_array_get(samples, i)));
    return least_ns > 0 && least_ns < (double)INT64_MAX ? (uint64_t)least_ns : 0;
}

/* A test of generation counts for every micro-batch, on which it does not depend. */
static void add_row(struct grid *grid, const json_t *row)
{
    uint64_t prompt_tokens = number_in(row, "n_prompt");
    size_t phase = prompt_tokens ? GGSCOPE_SEARCH_PROMPT : GGSCOPE_SEARCH_GENERATION;
    for (size_t i = 0; i < grid->count; i++) {
        const struct point *point = &grid->points[i];
        if ((point->threads && point->threads != number_in(row, "n_threads")) ||
            (grid->varies_attention && point->has_flash != (number_in(row, "flash_attn") != 0)) ||
            (prompt_tokens && point->micro_batch && point->micro_batch != number_in(row, "n_ubatch")))
            continue;
        grid->sums[i].phases[phase].count += prompt_tokens ? prompt_tokens : number_in(row, "n_gen");
        grid->sums[i].phases[phase].elapsed_ns += time_of(row);
    }
}

/* Gives a sample to each trial all of whose phases were tested. */
static void read_rows(const struct ggscope_search *search, struct grid *grid, const struct ggscope_text *rows)
{
    for (const char *line = ggscope_text_string(rows), *end; (end = strchr(line, '\n')); line = end + 1) {
        json_t *row = json_loadb(line, (size_t)(end - line), 0, NULL);
        if (time_of(row))
            add_row(grid, row);
        json_decref(row);
    }
    for (size_t i = 0; i < grid->count; i++) {
        grid->trials[i]->samples[0] = grid->sums[i];
        grid->trials[i]->sample_count = 1;
        for (size_t phase = 0; phase < GGSCOPE_SEARCH_PHASE_COUNT; phase++)
            if (search->trials[0]->samples[0].phases[phase].count && !grid->sums[i].phases[phase].count)
                grid->trials[i]->sample_count = 0;
    }
}

/* ---- The choice ---- */

static double total_us(const struct ggscope_search_trial *trial)
{
    return trial->sample_count ? ggscope_trial_time(trial, GGSCOPE_SEARCH_TOTAL).median_us : INFINITY;
}

/* The first that the fastest does not lead, since the earlier ones need less memory or fewer processors. But `from`
 * stays unless that one leads it. `count` if none has a time. */
static size_t choose(const struct grid *grid, size_t from, double min_gain)
{
    size_t fastest = 0, first = 0;
    for (size_t i = 0; i < grid->count; i++)
        fastest = total_us(grid->trials[i]) < total_us(grid->trials[fastest]) ? i : fastest;
    if (!grid->trials[fastest]->sample_count)
        return grid->count;
    while (!grid->trials[first]->sample_count ||
           ggscope_trial_leads(grid->trials[fastest], grid->trials[first], min_gain / 2))
        first++;
    if (from == grid->count || ggscope_trial_leads(grid->trials[first], grid->trials[from], min_gain))
        return first;
    return ggscope_trial_leads(grid->trials[fastest], grid->trials[from], min_gain) ? fastest : from;
}

static size_t find_point(const struct grid *grid, struct point wanted)
{
    for (size_t i = 0; i < grid->count; i++) {
        const struct point *point = &grid->points[i];
        if (grid->trials[i]->sample_count && (!point->threads || point->threads == wanted.threads) &&
            (grid->micro_batches.count == 1 || point->micro_batch == wanted.micro_batch) &&
            point->has_flash == wanted.has_flash)
            return i;
    }
    return grid->count;
}

/* The others go into the search's table, which takes them over. */
static void record_losers(struct ggscope_search *search, struct grid *grid, size_t chosen)
{
    for (size_t i = 0; i < grid->count; i++) {
        struct ggscope_search_trial *trial = grid->trials[i];
        if (i == chosen || !trial->sample_count || search->trial_count + 1 >= GGSCOPE_SEARCH_MOST_TRIALS ||
            !ggscope_search_is_change(search, trial))
            continue;
        bool is_slower = total_us(trial) > total_us(grid->trials[chosen]) * (1 + 2 * search->request.min_gain);
        ggscope_trial_conclude(trial, is_slower ? GGSCOPE_TRIAL_SLOWER : GGSCOPE_TRIAL_NO_GAIN,
                               "beside the best of its list");
        trial->is_listed = true;
        search->trials[search->trial_count++] = trial;
        grid->trials[i] = NULL;
    }
}

static void time_leader(const struct ggscope_search *search, const struct ggscope_search_trial *trial,
                        struct leader *leader)
{
    /* A server's stand-in has one repetition. */
    int64_t given =
        search->driver->translate ? 1 : number_of(&trial->invocation, "-r --repetitions", USUAL_REPETITIONS);
    double repetitions = given > 1 ? (double)given : 1;
    leader->prompt_ns = 1000 * ggscope_trial_time(trial, GGSCOPE_SEARCH_PROMPT).median_us / repetitions;
    leader->generation_ns = 1000 * ggscope_trial_time(trial, GGSCOPE_SEARCH_GENERATION).median_us / repetitions;
}

/* Moves `leader` to the grid's best. False unless all of it ran. */
static bool screen_grid(struct ggscope_search *search, struct grid *grid, struct leader *leader)
{
    struct ggscope_text rows = { 0 };
    bool is_filled = ggscope_search_has_time(search) && fill_grid(search, grid);
    bool is_whole = is_filled && run_grid(search, leader, grid, &rows);
    if (is_filled) {
        read_rows(search, grid, &rows);
        size_t from = find_point(grid, leader->point), chosen = choose(grid, from, search->request.min_gain);
        for (size_t i = 0; i < grid->count; i++)
            is_whole &= grid->trials[i]->sample_count != 0;
        if (chosen < grid->count) {
            const struct point *point = &grid->points[chosen];
            leader->has_met_best &= from < grid->count;
            leader->point.threads = point->threads ? point->threads : leader->point.threads;
            leader->point.micro_batch = grid->micro_batches.count > 1 ? point->micro_batch : leader->point.micro_batch;
            leader->point.has_flash = point->has_flash;
            time_leader(search, grid->trials[chosen], leader);
            record_losers(search, grid, chosen);
        }
    }
    for (size_t i = 0; i < grid->count; i++)
        ggscope_trial_free(grid->trials[i]);
    ggscope_text_free(&rows);
    return is_whole;
}

static unsigned screen_lists(struct ggscope_search *search, struct leader *leader)
{
    const struct values threads = list_threads(search->best), sizes = list_micro_batches(search);
    struct grid grid = { .threads = { .count = 1 }, .micro_batches = { .count = 1 } }, first = grid;
    unsigned settled = 0;
    grid.varies_attention = may_list_attention(search->best);
    if (sizes.count < 2 || sizes.count * (grid.varies_attention ? 2 : 1) < LEAST_POINTS)
        return 0;
    if (threads.count > 1) {
        first.threads = threads;
        if (leader->point.micro_batch < sizes.items[0])
            first.micro_batches.items[0] = sizes.items[sizes.count / 2];
        if (!screen_grid(search, &first, leader))
            return 0;
        settled |= GGSCOPE_AXIS_THREADS;
        grid.threads.items[0] = leader->point.threads;
    }
    grid.micro_batches = sizes;
    if (screen_grid(search, &grid, leader))
        settled |= GGSCOPE_AXIS_MICRO_BATCH | (grid.varies_attention ? GGSCOPE_AXIS_ATTENTION : 0);
    return settled;
}

unsigned ggscope_search_try_lists(struct ggscope_search *search)
{
    /* If their leader was dropped later, single trials find the change that is at fault. */
    if (search->listed)
        return ggscope_trial_leads_to(search->listed, search->best) ? search->listed_axes : 0;
    if (search->best->invocation.program != &ggscope_program_llama_bench &&
        search->driver != &ggscope_driver_llama_server)
        return 0;
    struct leader leader = { .point = point_of_best(search), .has_met_best = true };
    time_leader(search, search->best, &leader);
    unsigned settled = screen_lists(search, &leader);
    struct ggscope_search_trial *trial = propose(search, leader.point);
    if (trial)
        trial->grounds = leader.has_met_best ? GGSCOPE_TRIAL_LIST : GGSCOPE_TRIAL_CAUSE;
    const struct ggscope_search_trial *tried = ggscope_search_try(search, trial);
    search->listed = search->best;
    search->listed_axes = !tried || tried == search->best ? settled : 0;
    return search->listed_axes;
}
