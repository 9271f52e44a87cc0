/* One step of the search: a changed command runs in turn with the best so far, until one of them leads. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "search/search.h"

/* The fewest pairs of runs with which the rule for noise can confirm a gain, and one to spare. */
#define CONFIRMING_PAIRS 4
/* The user's command is not run in full again if it is this many times as slow, and takes this part of the budget. */
#define FAR_BEHIND 10
#define SLOW_RUNS_IN_BUDGET 30

uint64_t ggscope_search_end_ns(const struct ggscope_search *search)
{
    return search->start_ns + (uint64_t)(search->request.budget_s * 1e9);
}

uint64_t ggscope_search_left_ns(const struct ggscope_search *search)
{
    uint64_t now_ns = ggscope_quiet_process_now_ns();
    return search->deadline_ns > now_ns ? search->deadline_ns - now_ns : 0;
}

uint64_t ggscope_search_check_ns(const struct ggscope_search *search, const struct ggscope_search_trial *trial)
{
    double budget_ns = search->request.budget_s * 1e9;
    return (uint64_t)fmin(budget_ns / 10 + 2 * (double)ggscope_trial_typical(trial).wall_ns, budget_ns / 4);
}

static uint64_t confirming_ns(const struct ggscope_search_trial *trial, size_t pairs)
{
    size_t runs = trial->sample_count < pairs ? pairs - trial->sample_count : 1;
    return runs * ggscope_trial_typical(trial).wall_ns;
}

bool ggscope_search_may_stop_own(const struct ggscope_search *search)
{
    const struct ggscope_search_trial *own = search->trials[0];
    return own->sample_count == 1 && ggscope_trial_speedup(search->best, own, GGSCOPE_SEARCH_TOTAL) > FAR_BEHIND &&
           (double)own->samples[0].computing_ns > search->request.budget_s * 1e9 / SLOW_RUNS_IN_BUDGET;
}

/* With no winner yet, one trial is better than none. */
bool ggscope_search_has_time(struct ggscope_search *search)
{
    const struct ggscope_search_trial *own = search->trials[0], *best = search->best;
    uint64_t reserved_ns = ggscope_search_check_ns(search, best);
    uint64_t end_ns = ggscope_search_end_ns(search);
    size_t pairs = ggscope_trial_speedup(best, own, GGSCOPE_SEARCH_TOTAL) > GGSCOPE_TRIAL_HOPELESS_RATIO + 1
                       ? 2
                       : CONFIRMING_PAIRS;
    if (best != own)
        reserved_ns +=
            confirming_ns(own, pairs) / (ggscope_search_may_stop_own(search) ? 2 : 1) + confirming_ns(best, pairs);
    search->deadline_ns = end_ns > reserved_ns ? end_ns - reserved_ns : 0;
    return ggscope_search_left_ns(search) > ggscope_trial_typical(best).wall_ns;
}

struct ggscope_search_trial *ggscope_search_propose(struct ggscope_search *search)
{
    if (*search->request.stop || search->failure.status != GGSCOPE_OK ||
        search->trial_count == GGSCOPE_SEARCH_MOST_TRIALS || ggscope_trial_is_dropped(search->best))
        return NULL;
    struct ggscope_search_trial *trial = calloc(1, sizeof *trial);
    if (!trial) {
        ggscope_error_set(&search->failure, GGSCOPE_ERR_MEMORY, "out of memory");
        return NULL;
    }
    ggscope_invocation_copy(&trial->invocation, &search->best->invocation);
    trial->applies_choices = search->best->applies_choices;
    trial->parent = search->best;
    return trial;
}

static bool is_same(const struct ggscope_search_trial *a, const struct ggscope_search_trial *b)
{
    const struct ggscope_strings *lines = &a->invocation.elsewhere, *others = &b->invocation.elsewhere;
    bool is_equal = lines->count == others->count &&
                    strcmp(ggscope_text_string(&a->command), ggscope_text_string(&b->command)) == 0;
    for (size_t i = 0; is_equal && i < lines->count; i++)
        is_equal = ggscope_strings_find(others, lines->items[i], '\0') < others->count;
    return is_equal;
}

/* An earlier trial that makes this one needless: the same command, or the same change where that was at fault. */
static struct ggscope_search_trial *find_earlier(const struct ggscope_search *search,
                                                 const struct ggscope_search_trial *trial)
{
    for (size_t i = 0; i < search->trial_count; i++) {
        struct ggscope_search_trial *earlier = search->trials[i];
        if (earlier->is_listed)
            continue;
        if (is_same(earlier, trial) ||
            (ggscope_trial_is_dropped(earlier) &&
             strcmp(ggscope_text_string(&earlier->change), ggscope_text_string(&trial->change)) == 0))
            return earlier;
    }
    return NULL;
}

static double find_noise(const struct ggscope_search *search)
{
    struct ggscope_times ranges = { 0 };
    for (size_t i = 0; i < search->trial_count && ranges.count < GGSCOPE_MAX_SAMPLES; i++)
        if (search->trials[i]->sample_count > 1)
            ranges.us[ranges.count++] = ggscope_trial_noise(search->trials[i]);
    return ggscope_times_summarize(&ranges).median_us;
}

bool ggscope_search_alternate(struct ggscope_search *search, struct ggscope_search_trial *trial,
                              struct ggscope_search_trial *other)
{
    /* Where the counts are level, they take turns to go first. */
    bool is_others_turn = other->sample_count < trial->sample_count ||
                          (other->sample_count == trial->sample_count && trial->sample_count % 2);
    struct ggscope_search_trial *due = is_others_turn ? other : trial;
    if (ggscope_search_left_ns(search) < ggscope_trial_typical(due).wall_ns) {
        search->ran_out_of_time = true;
        return false;
    }
    return ggscope_search_measure(search, due);
}

void ggscope_search_tell(const struct ggscope_search *search, const struct ggscope_search_trial *trial)
{
    const char *change = trial->parent ? ggscope_text_string(&trial->change) : "your command";
    const char *outcome = ggscope_trial_outcome_name(trial->outcome);
    if (trial->detail.size)
        search->request.inform("%s: %s (%s)", change, outcome, trial->detail.data);
    else if (trial->sample_count)
        search->request.inform("%s: %s, at %.2f times your command's speed", change, outcome,
                               ggscope_trial_speedup(trial, search->trials[0], GGSCOPE_SEARCH_TOTAL));
}

static void screen(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    struct ggscope_search_trial *best = search->best;
    double min_gain = search->request.min_gain;
    enum ggscope_comparison result = GGSCOPE_UNCLEAR;
    while (result == GGSCOPE_UNCLEAR && ggscope_search_alternate(search, trial, best))
        result = ggscope_trial_screen(trial, best, min_gain, find_noise(search));

    if (result == GGSCOPE_FASTER) {
        trial->outcome = GGSCOPE_TRIAL_FASTER;
        search->best = trial;
    } else if (result == GGSCOPE_NOT_FASTER) {
        double loss = 1 / ggscope_trial_speedup(trial, best, GGSCOPE_SEARCH_TOTAL) - 1;
        trial->outcome = loss > fmax(2 * min_gain, find_noise(search)) ? GGSCOPE_TRIAL_SLOWER : GGSCOPE_TRIAL_NO_GAIN;
    }
    ggscope_search_tell(search, trial);
}

bool ggscope_search_is_change(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    ggscope_text_truncate(&trial->command, 0);
    ggscope_text_add(&trial->command, trial->applies_choices ? "ggscope run -- " : "");
    ggscope_invocation_print(&trial->invocation, &trial->command);
    if (trial->command.failed || trial->change.failed)
        ggscope_error_set(&search->failure, GGSCOPE_ERR_MEMORY, "out of memory");
    return search->failure.status == GGSCOPE_OK && !is_same(trial, trial->parent);
}

const struct ggscope_search_trial *ggscope_search_try(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    if (!trial)
        return NULL;
    bool is_change = ggscope_search_is_change(search, trial);
    const struct ggscope_search_trial *earlier = is_change ? find_earlier(search, trial) : NULL;
    if (is_change && !earlier && ggscope_search_has_time(search)) {
        search->trials[search->trial_count++] = trial;
        screen(search, trial);
        return trial;
    }
    search->ran_out_of_time |= is_change && !earlier;
    ggscope_trial_free(trial);
    return earlier;
}
