/* The stages of a search: trace, explore, confirm and check. A winner that fails sends it back to exploring. */
#include "search/search.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launch/temporary.h"

#define MOST_PAIRS 24
/* A server is first given little work, and then as much as takes this part of the budget. */
#define FIRST_PROMPT_TOKENS 64
#define FIRST_GENERATION_TOKENS 8
#define MOST_PROMPT_TOKENS 4096
#define MOST_GENERATION_TOKENS 128
#define RUNS_IN_BUDGET 100
/* A made-up prompt is the numbers from 100 on, each of which takes two to four tokens. */
#define TOKENS_PER_NUMBER 4

static const struct ggscope_search_driver plain_driver = { 0 };

static bool takes_tokens(const struct ggscope_search *search)
{
    return search->driver->title && !search->driver->fixed_work;
}

void ggscope_search_add_prompt(const struct ggscope_search *search, struct ggscope_text *out)
{
    ggscope_text_add(out, ggscope_text_string(&search->prompt));
    for (uint64_t i = 0; !search->prompt.size && (!i || i < search->prompt_tokens / TOKENS_PER_NUMBER); i++)
        ggscope_text_printf(out, "%d ", (int)(100 + i % 900));
}

static enum ggscope_status choose_driver(struct ggscope_search *search, const struct ggscope_invocation *own,
                                         struct ggscope_error *err)
{
    const struct ggscope_search_request *request = &search->request;
    const char *name = basename(own->arguments.items[own->program_at]);
    search->driver = own->program == &ggscope_program_ollama          ? &ggscope_driver_ollama
                     : own->program == &ggscope_program_python_server ? &ggscope_driver_python_server
                     : strcmp(name, "whisper-server") == 0            ? &ggscope_driver_whisper_server
                     : strcmp(name, "llama-server") == 0              ? &ggscope_driver_llama_server
                                                                      : &plain_driver;
    if (request->model && search->driver != &ggscope_driver_ollama)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--model is for ollama; give %s its model after --", name);
    if (strcmp(name, "sd-server") == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "sd-server does not end by itself, so it cannot be timed; tune sd-cli with the same model "
                            "and flags, and a prompt, and give the server the flags that come out");
    if (request->prompt_tokens >= 0 && !takes_tokens(search))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--tokens is for a language model's server; %s has its own work",
                            name);
    return GGSCOPE_OK;
}

static enum ggscope_status open_search(struct ggscope_search *search, struct ggscope_error *err)
{
    struct ggscope_search_trial *own = search->best = search->trials[0] = calloc(1, sizeof *own);
    if (!own)
        return ggscope_fail_memory(err);
    search->trial_count = 1;
    ggscope_invocation_init(&own->invocation, (const char *const *)search->request.arguments,
                            (const char *const *)environ);
    if (ggscope_invocation_failed(&own->invocation))
        return ggscope_fail_memory(err);
    ggscope_invocation_read_build(&own->invocation);

    enum ggscope_status status = choose_driver(search, &own->invocation, err);
    int failure = status == GGSCOPE_OK ? ggscope_temporary_folder(search->folder, &search->folder_lock) : 0;
    if (failure)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot make a temporary folder: %s", strerror(failure));
    if (status == GGSCOPE_OK && search->driver->open)
        status = search->driver->open(search, &own->invocation, err);
    ggscope_invocation_print(&own->invocation, &own->command);
    return status == GGSCOPE_OK && (own->command.failed || search->stand_in.failed) ? ggscope_fail_memory(err) : status;
}

static uint64_t scale_tokens(const struct ggscope_search *search, const struct ggscope_search_sample *first,
                             size_t phase, uint64_t tokens, uint64_t most)
{
    /* ollama's prompt is not made to measure, so the time is taken as that of what was asked for. */
    double allowed_ns = search->request.budget_s * 1e9 / RUNS_IN_BUDGET / 2;
    for (double ns = (double)first->phases[phase].elapsed_ns; 2 * tokens <= most && 2 * ns <= allowed_ns; ns *= 2)
        tokens *= 2;
    return tokens;
}

static void size_work(struct ggscope_search *search, const struct ggscope_search_sample *first)
{
    uint64_t context = search->context_tokens;
    uint64_t most = context && context / 2 < MOST_PROMPT_TOKENS ? context / 2 : MOST_PROMPT_TOKENS;
    search->prompt_tokens = scale_tokens(search, first, GGSCOPE_SEARCH_PROMPT, FIRST_PROMPT_TOKENS, most);
    search->generation_tokens =
        scale_tokens(search, first, GGSCOPE_SEARCH_GENERATION, FIRST_GENERATION_TOKENS, MOST_GENERATION_TOKENS);
    if (search->prompt_tokens == FIRST_PROMPT_TOKENS && search->generation_tokens == FIRST_GENERATION_TOKENS)
        return;
    search->trials[0]->has_profile = false;
    search->trials[0]->sample_count = 0;
}

/* False if there is nothing to compare with. */
static bool measure_own(struct ggscope_search *search)
{
    const struct ggscope_search_request *request = &search->request;
    struct ggscope_search_trial *own = search->trials[0];
    struct ggscope_search_sample first;
    bool is_sized = request->prompt_tokens >= 0;
    search->prompt_tokens = is_sized ? (uint64_t)request->prompt_tokens : FIRST_PROMPT_TOKENS;
    search->generation_tokens = is_sized ? (uint64_t)request->generation_tokens : FIRST_GENERATION_TOKENS;
    request->inform("%s will be run several times, for up to %g s; any files that it writes are written each time",
                    search->driver->title ? search->driver->title
                                          : own->invocation.arguments.items[own->invocation.program_at],
                    request->budget_s);
    if (!ggscope_search_diagnose(search, &first))
        return false;
    ggscope_text_add(&search->findings, own->profile.advice.is_healthy
                                            ? "The trace shows nothing to mend."
                                            : ggscope_text_string(&own->profile.advice.summary));
    request->inform("%s", ggscope_text_string(&search->findings));
    if (takes_tokens(search) && !is_sized)
        size_work(search, &first);
    return own->sample_count || ggscope_search_measure(search, own);
}

static enum ggscope_comparison confirm(struct ggscope_search *search)
{
    struct ggscope_search_trial *own = search->trials[0], *best = search->best;
    double min_gain = search->request.min_gain;
    size_t earlier_runs = search->run_count;
    search->deadline_ns = ggscope_search_end_ns(search) - ggscope_search_check_ns(search, best);
    search->has_stopped_own = false;
    if (ggscope_search_may_stop_own(search)) {
        if (ggscope_search_measure(search, best) && !ggscope_search_measure(search, own) && search->has_stopped_own)
            return GGSCOPE_FASTER;
        if (ggscope_trial_is_dropped(best) || ggscope_trial_is_dropped(own) || *search->request.stop)
            return GGSCOPE_UNCLEAR;
    }
    for (;;) {
        size_t pairs = best->sample_count < own->sample_count ? best->sample_count : own->sample_count;
        /* The runs that made it the best were picked for being fast, so there must be a new one. */
        enum ggscope_comparison result = search->run_count == earlier_runs
                                             ? GGSCOPE_UNCLEAR
                                             : ggscope_trial_confirm(best, own, min_gain, pairs >= MOST_PAIRS);
        if (result != GGSCOPE_UNCLEAR)
            return result;
        if (!ggscope_search_alternate(search, best, own))
            return ggscope_trial_confirm(best, own, min_gain, true) == GGSCOPE_FASTER ? GGSCOPE_FASTER
                                                                                      : GGSCOPE_UNCLEAR;
    }
}

/* A wrong result may come from an earlier change, or from none. The search goes on from the last right command. */
static void step_back(struct ggscope_search *search)
{
    search->is_confirmed = false;
    while (ggscope_trial_is_dropped(search->best) && search->best->parent) {
        bool is_wrong = search->best->outcome == GGSCOPE_TRIAL_WRONG;
        ggscope_search_tell(search, search->best);
        search->best = search->best->parent;
        search->deadline_ns = ggscope_search_end_ns(search);
        if (is_wrong && search->best->check != GGSCOPE_TRIAL_CHECKED && !*search->request.stop)
            ggscope_search_check(search, search->best);
    }
}

static void find_winner(struct ggscope_search *search)
{
    struct ggscope_search_trial *own = search->trials[0];
    do {
        step_back(search);
        ggscope_search_explore(search);
        if (search->best == own || *search->request.stop || ggscope_trial_is_dropped(search->best))
            continue;
        search->is_confirming = true;
        enum ggscope_comparison result = confirm(search);
        search->is_confirming = false;
        search->is_confirmed = result == GGSCOPE_FASTER;
        if (*search->request.stop || ggscope_trial_is_dropped(search->best))
            continue;
        if (!search->is_confirmed) {
            search->unconfirmed = search->best;
            search->best = own;
            continue;
        }
        search->deadline_ns = ggscope_search_end_ns(search);
        if (search->driver->vet)
            search->driver->vet(search, search->best);
        if (!ggscope_trial_is_dropped(search->best) && search->best->check != GGSCOPE_TRIAL_CHECKED)
            ggscope_search_check(search, search->best);
    } while (search->best != own && ggscope_trial_is_dropped(search->best));
}

static enum ggscope_status explain_own_failure(const struct ggscope_search *search, struct ggscope_error *err)
{
    const struct ggscope_search_trial *own = search->trials[0];
    if (ggscope_trial_is_dropped(own))
        return ggscope_fail(
            err, GGSCOPE_ERR_INPUT, "nothing can be compared with your command, since %s%s fails (%s: %s)",
            search->driver->title ? "with it " : "it", search->driver->title ? search->driver->title : "",
            ggscope_trial_outcome_name(own->outcome), ggscope_text_string(&own->detail));
    if (!own->is_warm || search->findings.size || *search->request.stop)
        return GGSCOPE_OK;
    return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                        "the first run did not end within the budget of %g s; give the program a short job that ends "
                        "by itself, or raise --budget",
                        search->request.budget_s);
}

enum ggscope_status ggscope_search_run(struct ggscope_search *search, struct ggscope_error *err)
{
    search->start_ns = ggscope_quiet_process_now_ns();
    search->deadline_ns = ggscope_search_end_ns(search);
    enum ggscope_status status = open_search(search, err);
    if (status != GGSCOPE_OK)
        return status;
    ggscope_quiet_process_prepare();
    if (measure_own(search))
        find_winner(search);
    else if (search->failure.status == GGSCOPE_OK)
        status = explain_own_failure(search, err);
    search->elapsed_ns = ggscope_quiet_process_now_ns() - search->start_ns;
    if (search->failure.status == GGSCOPE_OK)
        return status;
    *err = search->failure;
    return err->status;
}

void ggscope_search_free(struct ggscope_search *search)
{
    ggscope_temporary_folder_remove(search->folder, search->folder_lock);
    for (size_t i = 0; i < search->trial_count; i++)
        ggscope_trial_free(search->trials[i]);
    ggscope_text_free(&search->findings);
    ggscope_text_free(&search->stand_in);
    ggscope_text_free(&search->prompt);
    ggscope_strings_free(&search->notes);
}
