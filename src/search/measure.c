/* Running a trial: under the tracer for its times, and under the checker for its results. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"
#include "launch/diagnose.h"
#include "launch/recording.h"
#include "record/write/facts.h"
#include "search/search.h"
#include "verify/program/check.h"
#include "worker/self.h"

#define SECOND_NS 1000000000U
/* Past this part of the budget in one graph, only nodes of new shapes are judged. */
#define REPEATS_IN_BUDGET 120
/* A GPU's driver can take this long in every run, to load kernels that it has compiled before. */
#define LOADING_KERNELS_NS 300000000U

struct run {
    struct ggscope_search *search;
    struct ggscope_search_trial *trial;
    struct ggscope_strings words; /* of the command that is run */
    struct ggscope_quiet_process process;
    struct ggscope_search_sample sample;
    struct ggscope_text why; /* a server's request failed */
    struct ggscope_trace *trace;
};

struct ggscope_process_limits ggscope_search_limits(const struct ggscope_search *search)
{
    const struct ggscope_search_request *request = &search->request;
    double stall_ns = request->timeout_s > 0 ? request->timeout_s * SECOND_NS
                                             : fmax(request->budget_s / 4 * SECOND_NS,
                                                    2.0 * (double)ggscope_trial_typical(search->trials[0]).wall_ns);
    return (struct ggscope_process_limits){ .total_ns = ggscope_search_left_ns(search) + 1,
                                            .stall_ns = (uint64_t)stall_ns,
                                            .stop = request->stop };
}

void ggscope_search_announce(struct ggscope_search *search, const char *purpose, const char *subject)
{
    char line[160];
    snprintf(line, sizeof line, "run %zu, %.0f of %g s: %s %s", ++search->run_count,
             (double)(ggscope_quiet_process_now_ns() - search->start_ns) / SECOND_NS, search->request.budget_s, purpose,
             subject);
    search->request.progress(line);
}

static enum ggscope_status open_run(struct run *run, struct ggscope_search *search, struct ggscope_search_trial *trial,
                                    const char *purpose)
{
    struct ggscope_invocation command;
    *run = (struct run){ .search = search, .trial = trial, .process.limits = ggscope_search_limits(search) };
    ggscope_search_announce(search, purpose, trial->parent ? ggscope_text_string(&trial->change) : "your command");

    ggscope_invocation_copy(&command, &trial->invocation);
    enum ggscope_status status =
        search->driver->translate ? search->driver->translate(search, &command, &search->failure) : GGSCOPE_OK;
    ggscope_invocation_words(&command, &run->words);
    ggscope_invocation_free(&command);
    return status == GGSCOPE_OK && run->words.failed ? ggscope_fail_memory(&search->failure) : status;
}

static void close_run(struct run *run)
{
    ggscope_strings_free(&run->words);
    ggscope_text_free(&run->why);
    ggscope_trace_free(run->trace);
}

static enum ggscope_status execute(struct run *run, char *const *settings, struct ggscope_error *err)
{
    struct ggscope_search *search = run->search;
    struct ggscope_strings words = { 0 };
    if (run->trial->applies_choices) {
        ggscope_strings_add_all(&words, ggscope_self_command());
        ggscope_strings_add_all(&words, (const char *[]){ "run", "--", NULL });
    }
    ggscope_strings_add_all(&words, GGSCOPE_STRINGS_ITEMS(&run->words));
    enum ggscope_status status = search->driver->drive
                                     ? ggscope_quiet_process_start(&run->process, &words, settings, err)
                                     : ggscope_quiet_process_run(&run->process, &words, settings, err);
    if (status == GGSCOPE_OK && search->driver->drive) {
        if (!search->driver->drive(search, run->trial, &run->process, &run->sample, &run->why) && !run->why.size)
            ggscope_text_add(&run->why, "the server gave no answer");
        ggscope_quiet_process_stop(&run->process);
    }
    ggscope_strings_free(&words);
    return status;
}

static bool ended_well(const struct run *run)
{
    if (run->process.state == GGSCOPE_PROCESS_DONE)
        return !run->why.size;
    return run->process.state == GGSCOPE_PROCESS_ENDED && run->process.wait_status == 0 && !run->search->driver->drive;
}

void ggscope_search_blame(struct ggscope_search *search, struct ggscope_search_trial *trial,
                          const struct ggscope_quiet_process *process, const char *why)
{
    int status = process->wait_status;
    bool has_ended = process->state == GGSCOPE_PROCESS_ENDED;
    const char *words = has_ended ? process->ending : why;
    if (process->state == GGSCOPE_PROCESS_OUT_OF_TIME)
        search->ran_out_of_time = true;
    else if (process->state == GGSCOPE_PROCESS_INTERRUPTED)
        return;
    else if (process->state == GGSCOPE_PROCESS_SLOW)
        ggscope_trial_conclude(trial, GGSCOPE_TRIAL_SLOWER, "stopped at over twice the time of the best");
    else if (process->state == GGSCOPE_PROCESS_HUNG)
        ggscope_trial_conclude(trial, GGSCOPE_TRIAL_HUNG, "no new graph for %s",
                               ggscope_quantity_duration(process->elapsed_ns - process->latest_graph_ns).text);
    else if (process->lacked_memory)
        ggscope_trial_conclude(trial, GGSCOPE_TRIAL_NO_MEMORY, "%s", words);
    else if (has_ended && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
        ggscope_trial_conclude(trial, GGSCOPE_TRIAL_FAILED, "SIGKILL, as when the system runs out of memory");
    else if (has_ended && (WIFSIGNALED(status) || WEXITSTATUS(status) > 128)) /* the second is a shell's way */
        ggscope_trial_conclude(trial, GGSCOPE_TRIAL_CRASHED, "%s", words);
    else
        ggscope_trial_conclude(trial, GGSCOPE_TRIAL_FAILED, "%s", words);
}

/* ---- Timing ---- */

/* A server's own figures stand where it has given some. */
static bool read_sample(struct run *run)
{
    struct ggscope_search_sample *sample = &run->sample, traced = { 0 };
    const struct ggscope_quiet_process *process = &run->process;
    bool is_read = ggscope_search_sample_read(run->trace, &traced);
    if (!sample->phases[GGSCOPE_SEARCH_PROMPT].count) {
        *sample = traced;
        sample->host_bytes = process->peak_bytes ? (double)process->peak_bytes : NAN;
    }
    sample->compile_ns = traced.compile_ns;
    sample->wall_ns = process->elapsed_ns;
    sample->computing_ns = process->latest_graph_ns - process->first_graph_ns;
    return is_read;
}

static enum ggscope_status trace(struct run *run, enum ggscope_trace_mode mode)
{
    struct ggscope_error *err = &run->search->failure;
    struct ggscope_recording recording = { 0 };
    struct ggscope_strings settings = { 0 };
    enum ggscope_status status = ggscope_recording_start(&recording, NULL, mode, run->words.items, err);
    struct ggscope_trace_header *header = recording.file.header;
    if (status == GGSCOPE_OK && header) {
        ggscope_strings_add_all(&settings, (const char *const *)recording.settings);
        ggscope_strings_insert(&settings, 0, GGSCOPE_ENV_TIME_PHASES "=1");
        ggscope_record_variables(header, GGSCOPE_WORDS_VARIABLES, NULL);
        ggscope_invocation_record_build(header, GGSCOPE_STRINGS_ITEMS(&run->words));
        header->start_ns = ggscope_now_ns();
        run->process.graph_count = &header->graph_count;
        status = settings.failed ? ggscope_fail_memory(err) : execute(run, settings.items, err);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_recording_finish(&recording, run->process.wait_status, &run->trace, err);
    if (status == GGSCOPE_OK && !read_sample(run))
        status = ggscope_fail_memory(err);
    ggscope_strings_free(&settings);
    ggscope_recording_free(&recording);
    return status;
}

static bool read_profile(struct run *run)
{
    ggscope_search_profile_free(&run->trial->profile);
    run->trial->has_profile =
        ggscope_search_profile_read(run->trace, &run->trial->profile, &run->search->failure) == GGSCOPE_OK;
    return run->trial->has_profile;
}

/* A program can end early with status 0, and would look fast. Generation may end at any token. */
static bool did_the_work(const struct run *run)
{
    const struct ggscope_search_trial *own = run->search->trials[0];
    bool has_work = false;
    for (size_t i = 0; i < GGSCOPE_SEARCH_PHASE_COUNT; i++) {
        uint64_t count = run->sample.phases[i].count, wanted = own->sample_count ? own->samples[0].phases[i].count : 0;
        if (wanted && (!count || (i != GGSCOPE_SEARCH_GENERATION && i != GGSCOPE_SEARCH_DECODE && 2 * count < wanted)))
            return false;
        has_work |= count != 0;
    }
    return has_work;
}

bool ggscope_search_diagnose(struct ggscope_search *search, struct ggscope_search_sample *first)
{
    struct ggscope_search_trial *own = search->trials[0];
    struct run run;
    bool has_run = open_run(&run, search, own, "tracing") == GGSCOPE_OK;
    if (search->request.timeout_s <= 0)
        run.process.limits.stall_ns = 0; /* loading and compiling may take long */
    has_run = has_run && trace(&run, GGSCOPE_TRACE_COUNTS) == GGSCOPE_OK;
    bool is_fine = has_run && ended_well(&run);
    if (has_run && !is_fine)
        ggscope_search_blame(search, own, &run.process, ggscope_text_string(&run.why));
    if (is_fine && !run.trace->phase_count) {
        const char *program = search->request.arguments[0];
        struct ggscope_diagnosis diagnosis = ggscope_trace_diagnose(program);
        ggscope_error_set(&search->failure, GGSCOPE_ERR_INPUT, "there is nothing to tune: %s %s. %s", program,
                          diagnosis.why, diagnosis.advice);
        is_fine = false;
    }
    is_fine = is_fine && read_profile(&run);
    if (is_fine && did_the_work(&run) && !own->profile.has_unobserved_gpu && !run.process.was_suspended &&
        !run.process.read_disk && run.sample.compile_ns <= run.sample.computing_ns / 20 + LOADING_KERNELS_NS)
        own->samples[own->sample_count++] = run.sample;
    own->is_warm = true;
    *first = run.sample;
    close_run(&run);
    return is_fine;
}

bool ggscope_search_save_trace(struct ggscope_search *search, struct ggscope_search_trial *trial, const char *path)
{
    struct run run;
    bool is_saved = open_run(&run, search, trial, "tracing") == GGSCOPE_OK &&
                    trace(&run, GGSCOPE_TRACE_COUNTS) == GGSCOPE_OK && ended_well(&run) && read_profile(&run) &&
                    ggscope_trace_save(run.trace, path, &search->failure) == GGSCOPE_OK;
    close_run(&run);
    return is_saved;
}

/* Whether a first run spent time on kernels that later runs find compiled. */
static bool has_compiled(const struct ggscope_search_sample *first, const struct ggscope_search_sample *later)
{
    return first->compile_ns > 2 * later->compile_ns + later->computing_ns / 20;
}

/* The very first run had nothing to be compared with, so the second may replace it. */
static void add_sample(struct ggscope_search_trial *trial, const struct ggscope_search_sample *sample)
{
    if (!trial->parent && trial->sample_count == 1 && has_compiled(trial->samples, sample))
        trial->sample_count = 0;
    trial->samples[trial->sample_count++] = *sample;
}

bool ggscope_search_measure(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    const struct ggscope_search_profile *known = &(trial->has_profile ? trial : search->best)->profile;
    /* Counting costs a GPU least. But only a timed trace waits for a device that it cannot observe. */
    enum ggscope_trace_mode mode = known->has_unobserved_gpu ? GGSCOPE_TRACE_TIME : GGSCOPE_TRACE_COUNTS;
    struct ggscope_search_sample best = ggscope_trial_typical(search->best);
    size_t count = trial->sample_count;
    bool has_sample = false;

    for (bool is_due = count < GGSCOPE_TRIAL_MOST_RUNS; is_due;) {
        struct run run;
        bool has_run = open_run(&run, search, trial, "measuring") == GGSCOPE_OK;
        if (trial->parent && !count)
            run.process.limits.computing_ns = 2 * best.computing_ns + best.wall_ns / 2 + SECOND_NS / 2;
        else if (!trial->parent && search->is_confirming && ggscope_search_may_stop_own(search))
            run.process.limits.computing_ns = (GGSCOPE_TRIAL_HOPELESS_RATIO + 1) * best.computing_ns + SECOND_NS / 2;
        has_run = has_run && trace(&run, mode) == GGSCOPE_OK;
        is_due = has_run && (ended_well(&run) || run.process.state == GGSCOPE_PROCESS_SLOW) &&
                 (run.process.was_suspended || (!trial->is_warm && has_compiled(&run.sample, &best)));
        trial->is_warm = true;
        if (has_run && !is_due) {
            if (!trial->parent && run.process.state == GGSCOPE_PROCESS_SLOW)
                search->has_stopped_own = true;
            else if (!ended_well(&run))
                ggscope_search_blame(search, trial, &run.process, ggscope_text_string(&run.why));
            else if (!did_the_work(&run))
                ggscope_trial_conclude(trial, GGSCOPE_TRIAL_FAILED, "it ended without doing the work");
            else
                has_sample = trial->has_profile || read_profile(&run);
        }
        if (has_sample)
            add_sample(trial, &run.sample);
        close_run(&run);
    }
    return has_sample;
}

/* ---- Checking ---- */

static enum ggscope_status launch_checked(struct ggscope_program_check *check, char *const *settings,
                                          struct ggscope_error *err)
{
    struct run *run = check->context;
    run->process.graph_count = &check->log->graph_count;
    enum ggscope_status status = execute(run, settings, err);
    check->wait_status = run->process.wait_status;
    return status;
}

static void judge(struct run *run, const struct ggscope_program_check *check)
{
    struct ggscope_search_trial *trial = run->trial;
    const struct ggscope_program_result *failure = ggscope_program_first_failure(check);
    enum ggscope_process_state state = run->process.state;
    trial->checked_nodes = trial->unverified_nodes = 0;
    for (const struct ggscope_program_result *result = check->results; result < check->results + check->result_count;
         result++)
        if (!result->was_under_way)
            *(result->row.result == GGSCOPE_CHECK_PASS ? &trial->checked_nodes : &trial->unverified_nodes) +=
                result->row.nodes;

    if (failure)
        ggscope_trial_conclude(trial, failure->was_under_way ? GGSCOPE_TRIAL_CRASHED : GGSCOPE_TRIAL_WRONG,
                               "%s %s on %s: %s", failure->record.op, failure->place.tensor,
                               failure->record.device->name, failure->record.outcome.detail);
    else if (!ended_well(run))
        ggscope_search_blame(run->search, trial, &run->process, ggscope_text_string(&run->why));
    if (!ggscope_trial_is_dropped(trial) && trial->checked_nodes)
        trial->check = state == GGSCOPE_PROCESS_OUT_OF_TIME || state == GGSCOPE_PROCESS_INTERRUPTED
                           ? GGSCOPE_TRIAL_PARTLY_CHECKED
                           : GGSCOPE_TRIAL_CHECKED;
}

void ggscope_search_check(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    static const struct ggscope_verify_settings usual = GGSCOPE_VERIFY_DEFAULTS;
    struct ggscope_check_settings settings = { .first_graph = 1,
                                               .repeats_ns =
                                                   (uint64_t)(search->request.budget_s * SECOND_NS / REPEATS_IN_BUDGET),
                                               .seed = usual.seed,
                                               .memory_limit_bytes = usual.memory_limit_bytes };
    struct run run;
    struct ggscope_program_check check = { .launch = launch_checked, .context = &run };
    if (open_run(&run, search, trial, "checking") == GGSCOPE_OK) {
        run.process.limits.stall_ns = 0; /* judging one graph can take long */
        for (size_t i = 0; i < GGSCOPE_CHECK_PICKED_GRAPHS && trial->profile.checked_graphs[i]; i++)
            run.process.limits.last_graph = settings.picked_graphs[i] = trial->profile.checked_graphs[i];
        if (!run.process.limits.last_graph)
            settings.last_graph = UINT64_MAX;
        if (ggscope_program_check_run(&check, &settings, run.words.items, &search->failure) == GGSCOPE_OK) {
            if (run.process.limits.last_graph && run.process.graphs > run.process.limits.last_graph)
                ggscope_text_truncate(&run.why, 0); /* it was stopped in a request */
            judge(&run, &check);
        }
    }
    ggscope_program_check_free(&check);
    close_run(&run);
}
