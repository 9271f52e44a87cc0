#include "search/trial.h"

#include <math.h>
#include <stdlib.h>

/* A phase with fewer tokens, or a smaller share of the time, is mostly overhead and noise. */
#define LEAST_TOKENS 16
#define LEAST_SHARE 0.01
/* What one phase must gain if the total does not. */
#define LEAST_PHASE_GAIN 0.05
#define MOST_SCREENING_RUNS 4
/* Between single runs. Lists and known causes are not overruled by a smaller difference. */
#define USUAL_NOISE 0.05
/* With so many pairs of runs and no overlap, a gain passes the rule for noise however short they are. */
#define MOST_PROVING_RUNS 6
#define HOPELESS_LEAST_US 50000

void ggscope_trial_free(struct ggscope_search_trial *trial)
{
    if (!trial)
        return;
    ggscope_invocation_free(&trial->invocation);
    ggscope_search_profile_free(&trial->profile);
    ggscope_text_free(&trial->command);
    ggscope_text_free(&trial->change);
    ggscope_text_free(&trial->detail);
    free(trial);
}

const char *ggscope_trial_outcome_name(enum ggscope_trial_outcome outcome)
{
#define OUTCOME_NAME(name, text) text,
    static const char *const names[] = { GGSCOPE_TRIAL_OUTCOMES(OUTCOME_NAME) };
    return names[outcome];
}

void ggscope_trial_conclude(struct ggscope_search_trial *trial, enum ggscope_trial_outcome outcome, const char *format,
                            ...)
{
    va_list arguments;
    trial->outcome = outcome;
    ggscope_text_truncate(&trial->detail, 0);
    va_start(arguments, format);
    ggscope_text_vprintf(&trial->detail, format, arguments);
    va_end(arguments);
}

bool ggscope_trial_is_dropped(const struct ggscope_search_trial *trial)
{
    return trial->outcome >= GGSCOPE_TRIAL_FAILED;
}

bool ggscope_trial_leads_to(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *last)
{
    while (last && last != trial)
        last = last->parent;
    return last != NULL;
}

static const struct ggscope_search_sample *reference_of(const struct ggscope_search_trial *trial)
{
    while (trial->parent)
        trial = trial->parent;
    return trial->samples;
}

/* Of its latest `count` runs. */
static struct ggscope_times series_of(const struct ggscope_search_trial *trial, size_t phase, size_t count)
{
    const struct ggscope_search_sample *reference = reference_of(trial);
    struct ggscope_times series = { .count = count };
    for (size_t run = 0; run < count; run++) {
        const struct ggscope_search_sample *sample = &trial->samples[trial->sample_count - count + run];
        for (size_t i = 0; i < GGSCOPE_SEARCH_PHASE_COUNT; i++)
            if ((phase == i || phase == GGSCOPE_SEARCH_TOTAL) && sample->phases[i].count)
                series.us[run] += (double)sample->phases[i].elapsed_ns / 1000 * (double)reference->phases[i].count /
                                  (double)sample->phases[i].count;
    }
    return series;
}

struct ggscope_times_summary ggscope_trial_time(const struct ggscope_search_trial *trial, size_t phase)
{
    struct ggscope_times series = series_of(trial, phase, trial->sample_count);
    return ggscope_times_summarize(&series);
}

double ggscope_trial_speedup(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *other,
                             size_t phase)
{
    double own_us = ggscope_trial_time(trial, phase).median_us, other_us = ggscope_trial_time(other, phase).median_us;
    return own_us > 0 && other_us > 0 ? other_us / own_us : NAN;
}

bool ggscope_trial_phase_matters(const struct ggscope_search_trial *trial, size_t phase)
{
    return phase == GGSCOPE_SEARCH_TOTAL ||
           (reference_of(trial)->phases[phase].count >= LEAST_TOKENS &&
            ggscope_trial_time(trial, phase).median_us >=
                LEAST_SHARE * ggscope_trial_time(trial, GGSCOPE_SEARCH_TOTAL).median_us);
}

static double median_of(struct ggscope_times *known)
{
    return known->count ? ggscope_times_summarize(known).median_us : NAN;
}

struct ggscope_search_sample ggscope_trial_typical(const struct ggscope_search_trial *trial)
{
    struct ggscope_times wall = { 0 }, computing = { 0 }, compile = { 0 }, host = { 0 }, gpu = { 0 };
    for (const struct ggscope_search_sample *sample = trial->samples; sample < trial->samples + trial->sample_count;
         sample++) {
        wall.us[wall.count++] = (double)sample->wall_ns;
        computing.us[computing.count++] = (double)sample->computing_ns;
        compile.us[compile.count++] = (double)sample->compile_ns;
        if (!isnan(sample->host_bytes))
            host.us[host.count++] = sample->host_bytes;
        if (!isnan(sample->gpu_bytes))
            gpu.us[gpu.count++] = sample->gpu_bytes;
    }
    return (struct ggscope_search_sample){ .wall_ns = (uint64_t)fmax(median_of(&wall), 0),
                                           .computing_ns = (uint64_t)fmax(median_of(&computing), 0),
                                           .compile_ns = (uint64_t)fmax(median_of(&compile), 0),
                                           .host_bytes = median_of(&host),
                                           .gpu_bytes = median_of(&gpu) };
}

double ggscope_trial_noise(const struct ggscope_search_trial *trial)
{
    struct ggscope_times_summary time = ggscope_trial_time(trial, GGSCOPE_SEARCH_TOTAL);
    return time.least_us > 0 ? time.most_us / time.least_us - 1 : 0;
}

/* The gain that would make the phase decide, or NaN if it cannot. */
static double gain_needed(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *other,
                          size_t phase, double min_gain)
{
    struct ggscope_times_summary total = ggscope_trial_time(other, GGSCOPE_SEARCH_TOTAL);
    if (phase == GGSCOPE_SEARCH_TOTAL)
        return min_gain;
    bool is_no_worse = ggscope_trial_time(trial, GGSCOPE_SEARCH_TOTAL).median_us <=
                       total.median_us + fmin(total.spread_us, total.median_us * min_gain / 2);
    return is_no_worse && ggscope_trial_phase_matters(other, phase) ? fmax(min_gain, LEAST_PHASE_GAIN) : NAN;
}

bool ggscope_trial_leads(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *other,
                         double min_gain)
{
    for (size_t phase = 0; phase <= GGSCOPE_SEARCH_TOTAL; phase++)
        if (ggscope_trial_speedup(trial, other, phase) * (1 - gain_needed(trial, other, phase, min_gain)) > 1)
            return true;
    return false;
}

static enum ggscope_comparison better_of(enum ggscope_comparison a, enum ggscope_comparison b)
{
    return a == GGSCOPE_FASTER || b == GGSCOPE_NOT_FASTER ? a : b;
}

static enum ggscope_comparison screen_phase(const struct ggscope_search_trial *trial,
                                            const struct ggscope_search_trial *other, size_t phase, double gain,
                                            double noise)
{
    struct ggscope_times_summary own = ggscope_trial_time(trial, phase), rival = ggscope_trial_time(other, phase);
    size_t runs = trial->sample_count < other->sample_count ? trial->sample_count : other->sample_count;
    double bar = 1 - gain;
    bool leads = own.median_us < rival.median_us * bar && own.least_us < rival.least_us * bar;
    /* The fewer the runs, the wider the gap between all of the one's and all of the other's must be. */
    double gap = runs == 1 ? (trial->grounds == GGSCOPE_TRIAL_GUESS) + 2 * noise : runs == 2 ? fmax(gain, noise) : 0;
    if (leads && (runs >= MOST_SCREENING_RUNS || own.most_us * (1 + gap) < rival.least_us))
        return GGSCOPE_FASTER;
    /* A first run that lost by less than the noise gets a second. */
    double allowed_us = (1 - gain / 2) * (trial->sample_count > 1 ? rival.least_us
                                          : noise > gain          ? rival.median_us * (1 + noise)
                                                                  : rival.median_us);
    return runs >= MOST_SCREENING_RUNS || own.least_us > allowed_us ? GGSCOPE_NOT_FASTER : GGSCOPE_UNCLEAR;
}

/* It goes on only while all of its runs beat all of the other's, in the total or in a phase that can decide. */
static enum ggscope_comparison screen_long_shot(const struct ggscope_search_trial *trial,
                                                const struct ggscope_search_trial *other, double min_gain)
{
    bool is_last = trial->sample_count >= MOST_PROVING_RUNS && other->sample_count >= MOST_PROVING_RUNS;
    for (size_t phase = 0; phase <= GGSCOPE_SEARCH_TOTAL; phase++)
        if (ggscope_trial_time(trial, phase).most_us <
            ggscope_trial_time(other, phase).least_us * (1 - gain_needed(trial, other, phase, min_gain)))
            return ggscope_trial_confirm(trial, other, min_gain, is_last);
    return GGSCOPE_NOT_FASTER;
}

enum ggscope_comparison ggscope_trial_screen(const struct ggscope_search_trial *trial,
                                             const struct ggscope_search_trial *other, double min_gain, double noise)
{
    if (trial->grounds == GGSCOPE_TRIAL_LONG_SHOT)
        return screen_long_shot(trial, other, min_gain);
    if (trial->grounds == GGSCOPE_TRIAL_CAUSE || trial->grounds == GGSCOPE_TRIAL_LIST)
        noise = fmax(noise, USUAL_NOISE);
    if (trial->grounds == GGSCOPE_TRIAL_LIST && ggscope_trial_speedup(trial, other, GGSCOPE_SEARCH_TOTAL) > 1 - noise)
        return GGSCOPE_FASTER;
    if (trial->is_for_prompts) {
        double share = ggscope_trial_time(other, GGSCOPE_SEARCH_PROMPT).median_us /
                       ggscope_trial_time(other, GGSCOPE_SEARCH_TOTAL).median_us;
        double gain = fmax(min_gain, fmin(min_gain / share, LEAST_PHASE_GAIN));
        return screen_phase(trial, other, GGSCOPE_SEARCH_PROMPT, gain, noise);
    }

    enum ggscope_comparison result = GGSCOPE_NOT_FASTER;
    for (size_t phase = 0; phase <= GGSCOPE_SEARCH_TOTAL; phase++) {
        double gain = gain_needed(trial, other, phase, min_gain);
        if (!isnan(gain))
            result = better_of(result, screen_phase(trial, other, phase, gain, noise));
    }
    return result;
}

enum ggscope_comparison ggscope_trial_confirm(const struct ggscope_search_trial *trial,
                                              const struct ggscope_search_trial *other, double min_gain, bool is_last)
{
    size_t pairs = trial->sample_count < other->sample_count ? trial->sample_count : other->sample_count;
    struct ggscope_times_summary slow = ggscope_trial_time(other, GGSCOPE_SEARCH_TOTAL);
    double fast_us = ggscope_trial_time(trial, GGSCOPE_SEARCH_TOTAL).most_us;
    if (pairs >= 2 && slow.least_us >= HOPELESS_LEAST_US && slow.least_us > GGSCOPE_TRIAL_HOPELESS_RATIO * fast_us &&
        fast_us < slow.least_us * (1 - min_gain))
        return GGSCOPE_FASTER;

    enum ggscope_comparison result = GGSCOPE_NOT_FASTER;
    for (size_t phase = 0; phase <= GGSCOPE_SEARCH_TOTAL; phase++) {
        struct ggscope_times own = series_of(trial, phase, pairs), rival = series_of(other, phase, pairs);
        double gain = gain_needed(trial, other, phase, min_gain);
        if (!isnan(gain))
            result = better_of(result, ggscope_times_compare(&rival, &own, gain, is_last));
    }
    return result;
}
