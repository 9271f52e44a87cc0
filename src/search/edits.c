/* Changing a trial's settings, with those that must follow. */
#include <stdio.h>
#include <string.h>

#include "search/search.h"

#define MOST_MICRO_BATCH 8192

uint64_t ggscope_search_number(const struct ggscope_search_trial *trial, enum ggscope_program_setting setting)
{
    struct ggscope_setting_value value = ggscope_invocation_get(&trial->invocation, setting);
    int64_t number;
    return ggscope_parse_integer(value.text, strlen(value.text), &number) && number > 0 ? (uint64_t)number : 0;
}

bool ggscope_search_may_set(const struct ggscope_search_trial *trial, enum ggscope_program_setting setting)
{
    struct ggscope_setting_value now = ggscope_invocation_get(&trial->invocation, setting);
    bool is_list = trial->invocation.program == &ggscope_program_llama_bench && now.text[0] &&
                   setting != GGSCOPE_SETTING_TENSOR_OVERRIDE && (now.is_repeated || strpbrk(now.text + 1, ",-"));
    return !is_list && ggscope_invocation_accepts(&trial->invocation, setting, NULL);
}

bool ggscope_search_set(struct ggscope_search_trial *trial, enum ggscope_program_setting setting, const char *value)
{
    if (!trial || !ggscope_search_may_set(trial, setting))
        return false;
    struct ggscope_setting_value now = ggscope_invocation_get(&trial->invocation, setting);
    /* A model's own Modelfile may have any value. */
    bool is_known =
        now.is_given || ggscope_invocation_accepts(&trial->invocation, setting, NULL)->form != GGSCOPE_FORM_MODELFILE;
    return !(value && is_known && strcmp(now.text, value) == 0) &&
           ggscope_invocation_set(&trial->invocation, setting, value, &trial->change);
}

bool ggscope_search_set_number(struct ggscope_search_trial *trial, enum ggscope_program_setting setting,
                               uint64_t number)
{
    char value[24];
    snprintf(value, sizeof value, "%llu", (unsigned long long)number);
    return ggscope_search_set(trial, setting, value);
}

void ggscope_search_set_micro_batch(const struct ggscope_search *search, struct ggscope_search_trial *trial,
                                    uint64_t size)
{
    if (!trial)
        return;
    /* All sizes that hold a stand-in's prompt run it alike, and a server's real prompts may be longer. */
    if (search->driver->title && size >= trial->parent->profile.longest_prompt &&
        size < GGSCOPE_SEARCH_USUAL_MICRO_BATCH)
        size = GGSCOPE_SEARCH_USUAL_MICRO_BATCH;
    uint64_t batch = ggscope_search_number(trial, GGSCOPE_SETTING_BATCH);
    if (batch && batch < size)
        ggscope_search_set_number(trial, GGSCOPE_SETTING_BATCH, size);
    ggscope_search_set_number(trial, GGSCOPE_SETTING_MICRO_BATCH, size);
}

void ggscope_search_set_threads(const struct ggscope_search *search, struct ggscope_search_trial *trial, uint64_t count,
                                uint64_t now)
{
    if (!trial)
        return;
    /* llama-bench has one count, so that is all that it can show. */
    bool has_one_count = search->driver == &ggscope_driver_llama_server;
    uint64_t for_prompts = ggscope_search_number(trial, GGSCOPE_SETTING_BATCH_THREADS);
    bool is_given = ggscope_invocation_get(&trial->invocation, GGSCOPE_SETTING_BATCH_THREADS).is_given;
    ggscope_search_set_number(trial, GGSCOPE_SETTING_THREADS, count);
    if (is_given && (count > for_prompts || has_one_count))
        ggscope_search_set_number(trial, GGSCOPE_SETTING_BATCH_THREADS, count);
    else if (count < now && !for_prompts && !has_one_count &&
             ggscope_trial_phase_matters(trial->parent, GGSCOPE_SEARCH_PROMPT) &&
             ggscope_trial_phase_matters(trial->parent, GGSCOPE_SEARCH_GENERATION))
        ggscope_search_set_number(trial, GGSCOPE_SETTING_BATCH_THREADS,
                                  now); /* generation meets memory's limit first */
}

uint64_t ggscope_search_threads(const struct ggscope_search_trial *trial)
{
    uint64_t given = ggscope_search_number(trial, GGSCOPE_SETTING_THREADS);
    return given ? given : trial->profile.threads;
}

uint64_t ggscope_search_most_micro_batch(const struct ggscope_search *search, const struct ggscope_search_trial *trial)
{
    uint64_t size = 1;
    while (size < trial->profile.longest_prompt && size < MOST_MICRO_BATCH)
        size *= 2;
    /* A stand-in that does not fill the server's micro-batch cannot show that a smaller one is better. */
    if (search->driver->title && trial->profile.largest_batch >= trial->profile.longest_prompt &&
        ggscope_search_number(trial, GGSCOPE_SETTING_MICRO_BATCH) > size)
        return 0;
    return trial->profile.largest_batch && ggscope_trial_phase_matters(trial, GGSCOPE_SEARCH_PROMPT) ? size : 0;
}
