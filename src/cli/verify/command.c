/* ggscope verify: computes the cases that a device claims, and judges the results. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cli/selection.h"
#include "cli/verify/program.h"
#include "cli/verify/view.h"
#include "verify/replay.h"
#include "verify/session.h"

enum {
    FEW_CASES = 20 /* up to here, people get each case and each failure instead of groups */
};

struct verification {
    struct ggscope_verify_session session; /* first, because callbacks get its address as their context */
    struct ggscope_call *call;
    struct ggscope_verify_view view;
    struct ggscope_kept *kept; /* for --replay */
    bool has_judged;           /* some case passed or failed */
};

static enum ggscope_status read_options(const struct ggscope_call *call, struct ggscope_verify_run *run,
                                        struct ggscope_error *err)
{
    struct ggscope_verify_settings settings = GGSCOPE_VERIFY_DEFAULTS;
    int64_t seed = (int64_t)settings.seed;
    int64_t thread_count = settings.thread_count;
    int64_t job_count = 1;
    if (ggscope_call_integer(call, "--seed", 0, INT64_MAX, &seed, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--timeout", 0.001, 1e6, &settings.timeout_s, err) != GGSCOPE_OK ||
        ggscope_call_size(call, "--memory-limit", &settings.memory_limit_bytes, err) != GGSCOPE_OK ||
        ggscope_call_integer(call, "--threads", 1, 512, &thread_count, err) != GGSCOPE_OK ||
        ggscope_call_integer(call, "-j", 1, GGSCOPE_MAX_JOBS, &job_count, err) != GGSCOPE_OK)
        return GGSCOPE_ERR_INPUT;
    if (ggscope_call_has(call, "--save") && ggscope_call_has(call, "--resume"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--resume adds to the file that it reads, so leave out --save");

    const char *reference = ggscope_call_value(call, "--reference");
    settings.prefers_cpu = reference && strcmp(reference, "cpu") == 0;
    settings.compares_all = ggscope_call_has(call, "--full");
    settings.seed = (uint64_t)seed;
    settings.thread_count = (int)thread_count;
    run->setup = (struct ggscope_verify_setup){ .ggml_path = call->ggml_path,
                                                .settings = settings,
                                                .stop = ggscope_interruption() };
    run->job_count = (size_t)job_count;
    return GGSCOPE_OK;
}

/* The file's own case, unless --case names a smaller one. */
static enum ggscope_status read_replay(struct verification *self, struct ggscope_error *err)
{
    const struct ggscope_call *call = self->call;
    const char *path = ggscope_call_value(call, "--replay"), *keep_path = ggscope_call_value(call, "--keep");
    if (ggscope_call_has(call, "--graphs"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "--graphs needs a program, as in: ggscope verify --graphs 3 -- PROGRAM");
    if (keep_path && !(path && ggscope_call_has(call, "--shrink")))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--keep needs a program after --, or --replay with --shrink");
    if (!path)
        return GGSCOPE_OK;
    if (ggscope_call_has(call, "--cases") || ggscope_call_has(call, "--workload") || ggscope_call_has(call, "--resume"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "--replay runs one case, so leave out --cases, --workload and --resume");

    enum ggscope_status status = ggscope_kept_open(path, &self->kept, err);
    if (status == GGSCOPE_OK && keep_path)
        status = ggscope_replay_check_path(keep_path, err);
    self->session.run.setup.replay_path = path;
    if (status != GGSCOPE_OK || ggscope_call_has(call, "--case"))
        return status;

    struct ggscope_text text = { 0 };
    ggscope_text_printf(&text, "%s(%s)", self->kept->description.op, self->kept->description.params);
    status =
        text.failed ? ggscope_fail_memory(err) : ggscope_selection_add_case(&self->session.selection, text.data, err);
    ggscope_text_free(&text);
    return status == GGSCOPE_OK ? status : ggscope_fail(err, status, "cannot replay %s: %s", path, err->message);
}

static enum ggscope_status keep_shrunk(const struct verification *self, const char *path, struct ggscope_error *err)
{
    const struct ggscope_verify_session *session = &self->session;
    for (size_t i = 0; i < session->machine.device_count; i++) {
        const struct ggscope_verify_summary *summary = &session->summaries[i];
        const struct ggscope_verify_record *record = summary->group_keys.count ? &summary->groups[0].example : NULL;
        struct ggscope_verify_setup setup = session->run.setup;
        if (!record || !record->shrunk[0])
            continue;
        setup.device = record->device;
        setup.environment = NULL;
        enum ggscope_status status = ggscope_replay_keep(&setup, record->op, record->shrunk, path, err);
        if (status == GGSCOPE_OK)
            ggscope_inform("%s has the smaller case, for --replay. " GGSCOPE_KEPT_WARNING, path);
        return status;
    }
    ggscope_inform("%s was not written, since no smaller case fails", path);
    return GGSCOPE_OK;
}

static enum ggscope_status choose_work(const struct ggscope_call *call, struct ggscope_verify_session *session,
                                       struct ggscope_error *err)
{
    struct ggscope_worker *worker = NULL;
    enum ggscope_status status = ggscope_call_selection(call, &session->selection, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_start_worker(call, NULL, true, &worker, err);
    if (status == GGSCOPE_OK) {
        session->machine = *ggscope_worker_machine(worker);
        status = ggscope_machine_select(&session->machine, ggscope_call_value(call, "-b"), session->is_selected, err);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_selection_finish(&session->selection, worker, err);
    ggscope_worker_free(worker);
    session->has_typed_cases = ggscope_call_has_typed_cases(call, &session->selection);
    if (status == GGSCOPE_OK && ggscope_call_has(call, "--quick") && !ggscope_quick_sample(&session->selection.cases))
        return ggscope_fail_memory(err);
    return status;
}

static enum ggscope_status load_baseline(const struct ggscope_call *call, struct ggscope_verify_session *session,
                                         struct ggscope_error *err)
{
    const char *path = ggscope_call_value(call, "--baseline");
    if (!path && ggscope_call_has(call, "--fail-on-regression"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "--fail-on-regression needs --baseline, the results to compare with");
    enum ggscope_status status =
        path ? ggscope_baseline_load(&session->baseline, path, ggscope_warn_callback, err) : GGSCOPE_OK;
    for (size_t i = 0; path && status == GGSCOPE_OK && i < session->machine.device_count; i++)
        if (session->is_selected[i] &&
            !ggscope_baseline_has_device(&session->baseline, session->machine.devices[i].name))
            ggscope_warn("%s has no results of %s, so each of its failures is new", path,
                         session->machine.devices[i].name);
    bool needs_all =
        status == GGSCOPE_OK && ggscope_call_has(call, "--fail-on-regression") && !ggscope_call_has(call, "-b");
    const char *absent = needs_all ? ggscope_baseline_absent_device(&session->baseline, &session->machine) : NULL;
    if (absent)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s has results of the device %s, which this ggml does not find; to go on without it, name "
                            "the others with -b",
                            path, absent);
    return status;
}

/* A gate must not pass for lack of anything to compare. */
static enum ggscope_status check_gate(const struct ggscope_call *call, const struct ggscope_verify_session *session,
                                      struct ggscope_error *err)
{
    const char *path = ggscope_call_value(call, "--baseline");
    if (session->baseline.matched_count == 0 && call->exit_status == GGSCOPE_EXIT_FINE)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "none of these cases passed or failed on the same device in %s, so nothing was compared",
                            path);
    if (session->baseline.unmatched_count > 0)
        ggscope_warn("%s lacks %zu of these cases, so a refusal of one is no regression", path,
                     session->baseline.unmatched_count);
    return GGSCOPE_OK;
}

static void choose_detail(struct verification *self)
{
    struct ggscope_verify_session *session = &self->session;
    bool lists_each = session->selection.cases.count <= FEW_CASES || ggscope_call_has(self->call, "--all");
    for (size_t i = 0; i < session->machine.device_count; i++)
        session->summaries[i].lists_each = lists_each;
    if (ggscope_call_has(self->call, "--shrink"))
        session->run.shrink = lists_each ? GGSCOPE_SHRINK_EACH : GGSCOPE_SHRINK_FIRST;
    self->view = (struct ggscope_verify_view){ .printer = self->call->printer,
                                               .machine = &session->machine,
                                               .setup = &session->run.setup,
                                               .summaries = session->summaries,
                                               .lists_cases = lists_each,
                                               .kept = self->kept ? &self->kept->description : NULL,
                                               .has_baseline = ggscope_call_has(self->call, "--baseline") };
}

static enum ggscope_status show_record(void *context, const struct ggscope_verify_record *record, bool is_new,
                                       struct ggscope_error *err)
{
    struct verification *self = context;
    self->has_judged |= record->outcome.result == GGSCOPE_ROW_PASS || ggscope_outcome_is_failure(&record->outcome);
    if ((ggscope_verify_record_is_finding(record) && record->baseline != GGSCOPE_BASELINE_OLD) ||
        (record->baseline == GGSCOPE_BASELINE_LOST && ggscope_call_has(self->call, "--fail-on-regression")))
        self->call->exit_status = GGSCOPE_EXIT_FINDING;
    if (!ggscope_printer_is_for_people(self->call->printer)) {
        ggscope_progress("");
        if (is_new && record->series)
            ggscope_warn("%s(%s) %s; the series: %s", record->op, record->params, record->outcome.detail,
                         record->command);
    }
    ggscope_verify_view_record(&self->view, record);
    return ferror(stdout) ? ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write the results to standard output")
                          : GGSCOPE_OK;
}

static const char *journal_path(const struct ggscope_call *call)
{
    return ggscope_call_value(call, ggscope_call_has(call, "--resume") ? "--resume" : "--save");
}

static void show_progress(void *context, const char *current_op)
{
    const struct ggscope_verify_session *session = context;
    const struct ggscope_verify_run *run = &session->run;
    const struct ggscope_verify_tally *total = &session->summaries[run->setup.device_index].total;
    struct ggscope_text line = { 0 };
    ggscope_text_printf(&line, "%s: %" PRIu64 " of %zu, %" PRIu64 " failed", run->setup.device->name,
                        ggscope_verify_tally_cases(total), session->selection.cases.count,
                        ggscope_verify_tally_findings(total));
    if (session->done_count > 0) {
        double elapsed_s = (double)(ggscope_now_ns() - session->start_ns) / 1e9;
        double left_s = elapsed_s * (double)(run->case_count - session->done_count) / (double)session->done_count;
        ggscope_text_printf(&line, left_s < 100 ? ", about %.0f s left" : ", about %.0f min left",
                            ceil(left_s < 100 ? left_s : left_s / 60));
    }
    ggscope_text_printf(&line, "  %s", current_op);
    ggscope_progress(ggscope_text_string(&line));
    ggscope_text_free(&line);
}

static void conclude(struct verification *self, enum ggscope_status status)
{
    const int stop_signal = *self->session.run.setup.stop;
    self->view.is_complete = status == GGSCOPE_OK && !stop_signal;
    if (status == GGSCOPE_OK || self->view.has_begun)
        ggscope_verify_view_end(&self->view);
    if (!stop_signal)
        return;
    self->call->exit_status = 128 + stop_signal;
    if (self->session.journal)
        ggscope_inform("stopped; continue with the same options and --resume %s", journal_path(self->call));
    else
        ggscope_inform("stopped; --resume continues a run that was kept with --save FILE or --output csv");
}

static enum ggscope_status run_program(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_verify_run run = { 0 };
    enum ggscope_status status = read_options(call, &run, err);
    return status == GGSCOPE_OK ? ggscope_verify_program(call, &run.setup, err) : status;
}

static enum ggscope_status run_verify(struct ggscope_call *call, struct ggscope_error *err)
{
    if (call->program)
        return run_program(call, err);
    struct verification *self = calloc(1, sizeof *self);
    if (!self)
        return ggscope_fail_memory(err);
    struct ggscope_verify_session *session = &self->session;
    self->call = call;
    session->run = (struct ggscope_verify_run){ .tick = show_progress, .context = session };
    session->show = show_record;
    session->warn = ggscope_warn_callback;
    const struct ggscope_journal_options file = { .path = journal_path(call),
                                                  .resume = ggscope_call_has(call, "--resume"),
                                                  .seed_is_given = ggscope_call_has(call, "--seed") };

    enum ggscope_status status = read_options(call, &session->run, err);
    if (status == GGSCOPE_OK)
        status = read_replay(self, err);
    if (status == GGSCOPE_OK)
        status = choose_work(call, session, err);
    if (status == GGSCOPE_OK)
        status = load_baseline(call, session, err);
    if (status == GGSCOPE_OK) {
        choose_detail(self);
        ggscope_catch_interruptions();
        status = file.path ? ggscope_verify_session_open(session, file, err) : GGSCOPE_OK;
    }
    if (status == GGSCOPE_OK) {
        status = ggscope_verify_session_run(session, err);
        ggscope_progress("");
        conclude(self, status);
    }
    if (status == GGSCOPE_OK && !*session->run.setup.stop && self->kept && !self->has_judged)
        status =
            ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s was not replayed: each device refused it or left it unverified",
                         ggscope_call_value(call, "--replay"));
    if (status == GGSCOPE_OK && !*session->run.setup.stop && ggscope_call_has(call, "--fail-on-regression"))
        status = check_gate(call, session, err);
    if (status == GGSCOPE_OK && !*session->run.setup.stop && ggscope_call_has(call, "--keep"))
        status = keep_shrunk(self, ggscope_call_value(call, "--keep"), err);
    ggscope_kept_free(self->kept);
    ggscope_verify_session_free(session);
    free(self);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "-b", .value = "NAMES", .help = "only these devices or backends, comma-separated" },
    GGSCOPE_RPC_OPTION,
    GGSCOPE_SELECTION_OPTIONS,
    { .name = "--quick", .help = "only a few cases of each op" },
    { .name = "--seed", .value = "N", .help = "the seed of the inputs (default 1)" },
    { .name = "--timeout", .value = "S", .help = "seconds for one case, shader compilation apart (default 60)" },
    { .name = "-j", .value = "N", .help = "run this many workers at once (default 1)" },
    { .name = "--threads", .value = "N", .help = "threads of the CPU and BLAS backends (default 2)" },
    { .name = "--memory-limit", .value = "SIZE", .help = "leave cases with larger tensors unverified (default 2G)" },
    { .name = "--full", .help = "compare every output by itself, however large the result; no checksums" },
    { .name = "--reference",
      .value = "KIND",
      .help = "what judges: our own code where it can (the default), or the CPU backend",
      .choices = "auto|cpu" },
    { .name = "--shrink", .help = "look for a smaller case that fails in the same way" },
    { .name = "--all", .help = "list every case and every failure instead of groups" },
    { .name = "--baseline", .value = "CSV", .help = "only failures that this earlier result lacks give status 1" },
    { .name = "--fail-on-regression",
      .help = "also exit with 1 if a pass of the baseline is now refused or unverified" },
    { .name = "--save", .value = "FILE", .help = "also write the results to this new CSV file as they come" },
    { .name = "--resume", .value = "CSV", .help = "run only what this result file lacks, and add to it" },
    { .name = "--graphs", .value = "RANGE", .help = "of a program, only these graphs: 3, 3-5 or 3-" },
    { .name = "--keep", .value = "FILE", .help = "save a program's first failure with its weights and activations" },
    { .name = "--replay", .value = "FILE", .help = "compute what --keep saved, on its real inputs" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Try every op on every device", "ggscope verify --quick" },
    { "Check a device fully, and keep the results", "ggscope verify -b CPU -j 2 --save cpu.csv" },
    { "Check what a traced program ran", "ggscope verify --workload run.trace" },
    { "Find the first node that goes wrong in a run",
      "ggscope verify --keep node.gguf -- llama-bench -m model.gguf -r 1" },
    { "Write a bug report",
      "ggscope verify -b CPU --case 'SUM(type=f32,ne=[33,256,1,1],permute=[1,0,2,3])' --shrink --output md" },
    { 0 },
};

const struct ggscope_command ggscope_command_verify = {
    .name = "verify",
    .summary = "compute what each device claims, and check the results",
    .description =
        "Computes each case that a device accepts, in a worker process, and judges the result against a "
        "double-precision reference. A case ends as pass, wrong, crash, timeout, unsupported or unverified. A crash or "
        "a hang costs that case alone, and each failure comes with the command that repeats it.\n"
        "The exit status is 1 if a case was wrong, crashed or timed out. Expect that of the catalogue, whose unusual "
        "types and layouts meet ggml's known faults; those are marked, and --baseline accepts them. --workload checks "
        "only what a program ran.\n"
        "With a program, it runs that on the program's own ggml, and judges every node on the inputs that it really "
        "had. "
        "The program's output and status pass through; a summary on standard error begins with the first failure, "
        "which makes a status of 0 into 1. -j is then the number of threads that judge.",
    .may_run_program = true,
    .reports_beside_program = true,
    .options = options,
    .examples = examples,
    .run = run_verify,
    .job = ggscope_verify_job,
    .features = GGSCOPE_FEATURES_CASES,
};
