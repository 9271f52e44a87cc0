/* What is worth trying, in the order of its likely gain. Each step reads the profile of the best command so far. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "search/search.h"

#define LEAST_MICRO_BATCH 32
#define MOST_RETRIES 3

/* The settings that findings change. Those of one row go together. */
static const enum ggscope_program_setting mended_settings[][3] = {
    { GGSCOPE_SETTING_USE_GPU, GGSCOPE_SETTING_USE_VULKAN, GGSCOPE_SETTING_DEVICES },
    { GGSCOPE_SETTING_GPU_LAYERS },
    { GGSCOPE_SETTING_CACHE_TYPE_K, GGSCOPE_SETTING_CACHE_TYPE_V },
    { GGSCOPE_SETTING_CACHE_ON_GPU },
    { GGSCOPE_SETTING_TENSOR_OVERRIDE, GGSCOPE_SETTING_EXPERTS_ON_CPU, GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU },
    { GGSCOPE_SETTING_TEXT_ENCODER_ON_CPU, GGSCOPE_SETTING_VAE_ON_CPU, GGSCOPE_SETTING_CONTROL_NET_ON_CPU },
    { GGSCOPE_SETTING_WEIGHTS_IN_HOST_MEMORY },
    { GGSCOPE_SETTING_THREADS, GGSCOPE_SETTING_BATCH_THREADS },
};

static struct ggscope_setting_value get(const struct ggscope_search_trial *trial, enum ggscope_program_setting setting)
{
    return ggscope_invocation_get(&trial->invocation, setting);
}

static bool wins(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    const struct ggscope_search_trial *before = search->best;
    ggscope_search_try(search, trial);
    return search->best != before;
}

/* ---- The findings' fixes ---- */

static void apply_fixes(struct ggscope_search_trial *trial, const struct ggscope_search_profile *profile, size_t row)
{
    for (size_t i = 0; trial && i < GGSCOPE_COUNT(mended_settings[row]) && mended_settings[row][i]; i++) {
        enum ggscope_program_setting setting = mended_settings[row][i];
        trial->grounds = GGSCOPE_TRIAL_CAUSE;
        struct ggscope_setting_value before = ggscope_invocation_get(&profile->traced, setting);
        struct ggscope_setting_value after = ggscope_invocation_get(&profile->advice.mended, setting);
        if (before.is_given == after.is_given && strcmp(before.text, after.text) == 0)
            continue;
        ggscope_search_set(trial, setting, after.is_given ? after.text : NULL);
        /* A server's stand-in was given the one as the other. */
        if (setting == GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU)
            ggscope_search_set(trial, GGSCOPE_SETTING_EXPERTS_ON_CPU, NULL);
    }
}

/* After more layers on the GPU failed, as for lack of memory, looks for a count between. */
static void bisect_layers(struct ggscope_search *search, uint64_t too_many)
{
    uint64_t enough = ggscope_search_number(search->best, GGSCOPE_SETTING_GPU_LAYERS);
    for (int i = 0; i < MOST_RETRIES && too_many > enough + 1; i++) {
        uint64_t middle = (enough + too_many) / 2;
        struct ggscope_search_trial *trial = ggscope_search_propose(search);
        ggscope_search_set_number(trial, GGSCOPE_SETTING_GPU_LAYERS, middle);
        const struct ggscope_search_trial *tried = ggscope_search_try(search, trial);
        if (tried == search->best)
            enough = middle;
        else if (tried && ggscope_trial_is_dropped(tried))
            too_many = middle;
        else
            return;
    }
}

/* All at once, since they often help only together; failing that, one by one. A fix can uncover the next cause. */
static void try_fixes(struct ggscope_search *search)
{
    const struct ggscope_search_trial *from = NULL;
    for (int round = 0; round < MOST_RETRIES && from != search->best; round++) {
        from = search->best;
        struct ggscope_search_trial *trial = ggscope_search_propose(search);
        for (size_t row = 0; row < GGSCOPE_COUNT(mended_settings); row++)
            apply_fixes(trial, &from->profile, row);
        if (wins(search, trial))
            continue;
        for (size_t row = 0; row < GGSCOPE_COUNT(mended_settings); row++) {
            trial = ggscope_search_propose(search);
            apply_fixes(trial, &from->profile, row);
            const struct ggscope_search_trial *tried = ggscope_search_try(search, trial);
            if (tried && mended_settings[row][0] == GGSCOPE_SETTING_GPU_LAYERS && ggscope_trial_is_dropped(tried) &&
                tried->outcome != GGSCOPE_TRIAL_WRONG && tried->outcome != GGSCOPE_TRIAL_HUNG)
                bisect_layers(search, ggscope_search_number(tried, GGSCOPE_SETTING_GPU_LAYERS));
        }
        return;
    }
}

/* ---- Settings that no finding can judge ---- */

static void try_cpu_alone(struct ggscope_search *search)
{
    if (!search->best->profile.gpu_shares_host)
        return;
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    if (!ggscope_search_set(trial, GGSCOPE_SETTING_DEVICES, "none") &&
        !ggscope_search_set(trial, GGSCOPE_SETTING_USE_GPU, "off"))
        ggscope_search_set(trial, GGSCOPE_SETTING_GPU_LAYERS, "0");
    ggscope_search_try(search, trial);
}

static bool is_quantized(const struct ggscope_search_trial *trial, enum ggscope_program_setting setting)
{
    return strchr(get(trial, setting).text, 'q') != NULL;
}

static void try_attention(struct ggscope_search *search)
{
    const struct ggscope_search_profile *profile = &search->best->profile;
    bool has_quantized_v = is_quantized(search->best, GGSCOPE_SETTING_CACHE_TYPE_V);
    if (profile->has_flash_attention ? has_quantized_v : !profile->has_plain_attention)
        return;
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    /* ollama ignores a quantized type without flash attention, so turning that on would lower the precision. */
    if (ggscope_search_set(trial, GGSCOPE_SETTING_FLASH_ATTENTION, profile->has_flash_attention ? "off" : "on") &&
        has_quantized_v && !search->request.may_lower_precision)
        ggscope_search_set(trial, GGSCOPE_SETTING_CACHE_TYPE_V, "f16");
    ggscope_search_try(search, trial);
}

static const struct ggscope_search_trial *try_micro_batch(struct ggscope_search *search, uint64_t size)
{
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    ggscope_search_set_micro_batch(search, trial, size);
    if (trial)
        trial->is_for_prompts = true;
    return ggscope_search_try(search, trial);
}

/* A tiny one comes before the other settings, since it makes each of their trials slow. */
static void try_usual_micro_batch(struct ggscope_search *search)
{
    uint64_t now = search->best->profile.largest_batch, most = ggscope_search_most_micro_batch(search, search->best);
    if (now < LEAST_MICRO_BATCH && 2 * now < most)
        try_micro_batch(search, most < GGSCOPE_SEARCH_USUAL_MICRO_BATCH ? most : GGSCOPE_SEARCH_USUAL_MICRO_BATCH);
}

static uint64_t power_of_two_above(uint64_t number)
{
    uint64_t power = 1;
    while (power <= number)
        power *= 2;
    return power;
}

/* The speed has one peak, which can be flat. So go uphill by factors of two, and over one step that is level. */
static void try_micro_batches(struct ggscope_search *search)
{
    const struct ggscope_search_trial *from = search->best;
    uint64_t now = from->profile.largest_batch, longest = from->profile.longest_prompt;
    uint64_t most = ggscope_search_most_micro_batch(search, from);
    if (!most)
        return;
    uint64_t size = power_of_two_above(now),
             usual = most < GGSCOPE_SEARCH_USUAL_MICRO_BATCH ? most : GGSCOPE_SEARCH_USUAL_MICRO_BATCH;
    bool has_jumped = size < usual;
    int level_steps = 0;
    for (size = has_jumped ? usual : size; now < longest && size <= most && level_steps < 2; size *= 2) {
        const struct ggscope_search_trial *tried = try_micro_batch(search, size);
        if (!tried || (tried != search->best && tried->outcome != GGSCOPE_TRIAL_NO_GAIN))
            break;
        level_steps = tried == search->best ? 0 : level_steps + 1;
    }

    /* The peak can lie below, or within the jump. */
    bool is_at_jump = has_jumped && search->best->profile.largest_batch <= usual;
    if (search->best != from && !is_at_jump)
        return;
    size = is_at_jump ? usual / 2 : power_of_two_above(now - 1) / 2;
    while (size >= LEAST_MICRO_BATCH && size != now && try_micro_batch(search, size) == search->best)
        size /= 2;
}

static const struct ggscope_search_trial *try_thread_count(struct ggscope_search *search, uint64_t count, uint64_t now)
{
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    ggscope_search_set_threads(search, trial, count, now);
    return ggscope_search_try(search, trial);
}

/* All processors, then fewer: half of them may be second threads of a core, and a quarter may be slower cores. */
static void try_threads(struct ggscope_search *search)
{
    const struct ggscope_search_profile *profile = &search->best->profile;
    uint64_t all = profile->processors, now = ggscope_search_threads(search->best);
    if (!profile->cpu_works || !all)
        return;
    uint64_t start = now, for_prompts = ggscope_search_number(search->best, GGSCOPE_SETTING_BATCH_THREADS);
    if ((now != all || (for_prompts && for_prompts < all)) && try_thread_count(search, all, now) == search->best)
        now = all;
    for (uint64_t count = all / 2; count >= 1 && (count > 1 || all < 4); count /= 2) {
        if (count == start || (count < now / 2 && now != all))
            break;
        const struct ggscope_search_trial *tried = try_thread_count(search, count, now);
        if (tried != search->best)
            break;
        now = count;
    }
    if (all >= 8 && now != all && now != all * 3 / 4 && now >= all / 2)
        try_thread_count(search, all * 3 / 4, now);
}

static void try_lower_precision(struct ggscope_search *search)
{
    static const char *const types[] = { "f16", "q8_0" };
    for (size_t i = 0; search->request.may_lower_precision && i < GGSCOPE_COUNT(types); i++) {
        struct ggscope_search_trial *trial = ggscope_search_propose(search);
        bool is_possible = !strchr(types[i], 'q') || search->best->profile.has_flash_attention;
        if (is_possible && !is_quantized(search->best, GGSCOPE_SETTING_CACHE_TYPE_K))
            ggscope_search_set(trial, GGSCOPE_SETTING_CACHE_TYPE_K, types[i]);
        if (is_possible && !is_quantized(search->best, GGSCOPE_SETTING_CACHE_TYPE_V))
            ggscope_search_set(trial, GGSCOPE_SETTING_CACHE_TYPE_V, types[i]);
        ggscope_search_try(search, trial);
    }
}

static void try_convolution_flags(struct ggscope_search *search)
{
    static const enum ggscope_program_setting settings[] = { GGSCOPE_SETTING_DIFFUSION_CONV_DIRECT,
                                                             GGSCOPE_SETTING_VAE_CONV_DIRECT };
    for (size_t i = 0; i < GGSCOPE_COUNT(settings); i++) {
        struct ggscope_search_trial *trial = ggscope_search_propose(search);
        ggscope_search_set(trial, settings[i], strcmp(get(search->best, settings[i]).text, "on") == 0 ? "off" : "on");
        ggscope_search_try(search, trial);
    }
}

void ggscope_search_explore(struct ggscope_search *search)
{
    try_fixes(search);
    ggscope_search_try_unsetting(search);
    try_cpu_alone(search);
    const struct ggscope_search_trial *mended = search->best;
    unsigned settled = ggscope_search_try_lists(search);
    if (!(settled & GGSCOPE_AXIS_MICRO_BATCH))
        try_usual_micro_batch(search);
    if (!(settled & GGSCOPE_AXIS_THREADS))
        try_threads(search);
    const struct ggscope_search_trial *before_attention = search->best;
    if (!(settled & GGSCOPE_AXIS_ATTENTION))
        try_attention(search);
    if (search->best->profile.has_flash_attention != mended->profile.has_flash_attention)
        try_fixes(search);
    if (!(settled & GGSCOPE_AXIS_MICRO_BATCH))
        try_micro_batches(search);
    /* The size of a batch changes which kind of attention wins. */
    if (!(settled & GGSCOPE_AXIS_ATTENTION) &&
        search->best->profile.has_flash_attention == before_attention->profile.has_flash_attention)
        try_attention(search);
    try_lower_precision(search);
    ggscope_search_try_convolutions(search);
    try_convolution_flags(search);
    ggscope_search_try_switches(search);
}
