/* Convolution paths shape by shape: `ggscope tune conv2d` chooses them, and `ggscope run` applies them. */
#include <stdio.h>

#include "search/search.h"
#include "worker/self.h"

/* A choice holds only for the GGML_ variables that it was made with, so the tuner gets those of the program. */
static void add_surroundings(const struct ggscope_search_trial *trial, struct ggscope_strings *words)
{
    const struct ggscope_strings *variables = &trial->profile.traced.variables;
    struct ggscope_invocation wrappers;
    ggscope_invocation_copy(&wrappers, &trial->invocation);
    while (wrappers.arguments.count > wrappers.program_at)
        ggscope_strings_remove(&wrappers.arguments, wrappers.arguments.count - 1);
    ggscope_invocation_words(&wrappers, words);
    ggscope_invocation_free(&wrappers);
    ggscope_strings_insert(words, words->count, "env");
    for (size_t i = 0; !trial->invocation.program && i < variables->count; i++)
        if (ggscope_starts_with(variables->items[i], "GGML_"))
            ggscope_strings_insert(words, words->count, "%s", variables->items[i]);
}

/* Choices are cached one by one, so those that were made in time count. The trace has no times to hold the probes to,
 * since the trial itself shows what they are worth. */
static bool choose_paths(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    const struct ggscope_search_profile *profile = &trial->profile;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/convolutions.trace", search->folder);
    if (!ggscope_search_has_time(search)) {
        search->ran_out_of_time = true;
        return false;
    }
    if (!ggscope_search_save_trace(search, trial, path) || !profile->convolution_device[0])
        return false;
    trial->has_profile = false; /* under `ggscope run` it has other graphs */

    struct ggscope_quiet_process process = { .limits = { .total_ns = ggscope_search_left_ns(search) / 2 + 1,
                                                         .stop = search->request.stop } };
    struct ggscope_strings words = { 0 };
    add_surroundings(trial, &words);
    ggscope_strings_add_all(&words, ggscope_self_command());
    ggscope_strings_add_all(&words,
                            (const char *[]){ "tune", "conv2d", "--workload", path, "-b", profile->convolution_device,
                                              "--ggml", profile->ggml_path, "--threads", NULL });
    ggscope_strings_insert(&words, words.count, "%llu", (unsigned long long)profile->threads);
    search->request.inform("choosing a path for each convolution; the choices go into the tuning cache");
    if (ggscope_quiet_process_run(&process, &words, NULL, &search->failure) == GGSCOPE_OK &&
        process.state == GGSCOPE_PROCESS_ENDED && process.wait_status)
        ggscope_strings_insert(&search->notes, search->notes.count, "Not all convolutions could be tuned: %s",
                               process.ending);
    search->ran_out_of_time |= process.state == GGSCOPE_PROCESS_OUT_OF_TIME;
    ggscope_strings_free(&words);
    return search->failure.status == GGSCOPE_OK;
}

void ggscope_search_try_convolutions(struct ggscope_search *search)
{
    struct ggscope_search_trial *trial = search->best->applies_choices ? NULL : ggscope_search_propose(search);
    if (!trial)
        return;
    /* `ggscope run` can choose only where the program asks for im2col. */
    ggscope_search_set(trial, GGSCOPE_SETTING_DIFFUSION_CONV_DIRECT, "off");
    ggscope_search_set(trial, GGSCOPE_SETTING_VAE_CONV_DIRECT, "off");
    bool has_convolutions = trial->change.size || search->best->profile.convolution_device[0];
    ggscope_text_add(&trial->change, trial->change.size ? ", ggscope run" : "ggscope run");
    if (has_convolutions && !search->has_tuned_convolutions)
        search->has_tuned_convolutions = choose_paths(search, trial);
    trial->applies_choices = true;
    if (has_convolutions && search->has_tuned_convolutions)
        ggscope_search_try(search, trial);
    else
        ggscope_trial_free(trial);
}
