/* Convolution paths shape by shape: `ggscope tune conv2d` chooses them, and `ggscope run` applies them. */
#include "search/search.h"
#include "worker/self.h"

/* Choices are cached one by one, so those that were made in time count. */
static void choose_paths(struct ggscope_search *search)
{
    const struct ggscope_search_profile *profile = &search->best->profile;
    struct ggscope_quiet_process process = { .limits = { .stop = search->request.stop } };
    struct ggscope_strings words = { 0 };
    struct ggscope_text path = { 0 };
    search->deadline_ns = ggscope_search_end_ns(search);
    process.limits.total_ns = ggscope_search_left_ns(search) / 3 + 1;
    ggscope_search_trace_path(search, &path);
    ggscope_strings_add_all(&words, ggscope_self_command());
    ggscope_strings_add_all(&words, (const char *[]){ "tune", "conv2d", "--workload", ggscope_text_string(&path), "-b",
                                                      profile->convolution_device, "--ggml", profile->ggml_path,
                                                      "--threads", NULL });
    ggscope_strings_insert(&words, words.count, "%llu", (unsigned long long)profile->threads);
    search->request.inform("choosing a path for each convolution; the choices go into the tuning cache");
    if (ggscope_quiet_process_run(&process, &words, NULL, &search->failure) == GGSCOPE_OK &&
        process.state == GGSCOPE_PROCESS_ENDED && process.wait_status)
        ggscope_strings_insert(&search->notes, search->notes.count, "Not all convolutions could be tuned: %s",
                               process.ending);
    ggscope_strings_free(&words);
    ggscope_text_free(&path);
}

void ggscope_search_try_convolutions(struct ggscope_search *search)
{
    if (!search->has_first_trace || !search->best->profile.convolution_device[0] || search->best->applies_choices)
        return;
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    if (!trial)
        return;
    if (!search->has_tuned_convolutions)
        choose_paths(search);
    search->has_tuned_convolutions = true;
    trial->applies_choices = true;
    ggscope_text_add(&trial->change, "ggscope run");
    ggscope_search_try(search, trial);
}
