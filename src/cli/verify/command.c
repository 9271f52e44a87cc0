/* ggscope verify: computes the cases that a device claims, and judges the results. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "cli/selection.h"
#include "cli/verify/view.h"
#include "verify/environment.h"
#include "verify/journal.h"
#include "verify/quick.h"
#include "verify/run.h"

enum {
    FEW_CASES = 20 /* up to here, people get each case and each failure instead of groups */
};

struct verification {
    struct ggscope_call *call;
    struct ggscope_machine machine;
    bool is_selected[GGSCOPE_MAX_DEVICES];
    struct ggscope_selection selection;
    struct ggscope_verify_run run;
    struct ggscope_verify_summary summaries[GGSCOPE_MAX_DEVICES];
    struct ggscope_verify_view view;
    struct ggscope_journal *journal;
    struct ggscope_intern resumed; /* what the journal has a result for */
    struct ggscope_intern wanted;  /* the selection, while resuming */
    struct ggscope_text key;

    /* Of the device in hand */
    size_t done_count;
    uint64_t start_ns;
};

static atomic_int stop_signal;

/* A later Ctrl-C ends the program at once. One that follows closely does not, since timeout(1) sends each twice. */
static void on_signal(int number)
{
    static _Atomic uint64_t first_ns;
    if (atomic_exchange(&stop_signal, number) == 0)
        first_ns = ggscope_now_ns();
    else if (first_ns && ggscope_now_ns() - first_ns > 500000000)
        _Exit(128 + number);
}

static void catch_signals(void)
{
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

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
    settings.seed = (uint64_t)seed;
    settings.thread_count = (int)thread_count;
    run->setup =
        (struct ggscope_verify_setup){ .ggml_path = call->ggml_path, .settings = settings, .stop = &stop_signal };
    run->job_count = (size_t)job_count;
    return GGSCOPE_OK;
}

static enum ggscope_status choose_work(struct verification *self, struct ggscope_error *err)
{
    const struct ggscope_call *call = self->call;
    struct ggscope_worker *worker = NULL;
    enum ggscope_status status = ggscope_call_selection(call, &self->selection, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_start_worker(call, NULL, true, &worker, err);
    if (status == GGSCOPE_OK) {
        self->machine = *ggscope_worker_machine(worker);
        status = ggscope_machine_select(&self->machine, ggscope_call_value(call, "-b"), self->is_selected, err);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_selection_finish(&self->selection, worker, err);
    ggscope_worker_free(worker);
    if (status == GGSCOPE_OK && ggscope_call_has(call, "--quick") && !ggscope_quick_sample(&self->selection.cases))
        return ggscope_fail_memory(err);
    return status;
}

static void choose_detail(struct verification *self)
{
    bool lists_each = self->selection.cases.count <= FEW_CASES || ggscope_call_has(self->call, "--all");
    for (size_t i = 0; i < self->machine.device_count; i++)
        self->summaries[i].lists_each = lists_each;
    if (ggscope_call_has(self->call, "--shrink"))
        self->run.shrink = lists_each ? GGSCOPE_SHRINK_EACH : GGSCOPE_SHRINK_FIRST;
    self->view = (struct ggscope_verify_view){ .printer = self->call->printer,
                                               .machine = &self->machine,
                                               .setup = &self->run.setup,
                                               .summaries = self->summaries,
                                               .lists_cases = lists_each };
}

static enum ggscope_status show_record(struct verification *self, const struct ggscope_verify_record *record,
                                       struct ggscope_error *err)
{
    if (ggscope_verify_record_is_finding(record))
        self->call->exit_status = GGSCOPE_EXIT_FINDING;
    if (!ggscope_printer_is_for_people(self->call->printer))
        ggscope_progress("");
    ggscope_verify_view_record(&self->view, record);
    if (ferror(stdout))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write the results to standard output");
    if (!ggscope_verify_summary_add(&self->summaries[record->device - self->machine.devices], record))
        return ggscope_fail_memory(err);
    return GGSCOPE_OK;
}

static enum ggscope_status take_new_record(void *context, const struct ggscope_verify_record *record,
                                           struct ggscope_error *err)
{
    struct verification *self = context;
    if (record->outcome.is_mistyped && self->selection.has_source && !ggscope_call_has(self->call, "--cases") &&
        !ggscope_call_has(self->call, "--workload"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s(%.300s) %s", record->op, record->params,
                            record->outcome.detail);
    self->done_count++;
    enum ggscope_status status = self->journal ? ggscope_journal_add(self->journal, record, err) : GGSCOPE_OK;
    if (record->series && !ggscope_printer_is_for_people(self->call->printer))
        ggscope_warn("%s(%s) %s; the series: %s", record->op, record->params, record->outcome.detail, record->command);
    return status != GGSCOPE_OK ? status : show_record(self, record, err);
}

static const char *make_key(struct verification *self, const char *device, const char *op, const char *params)
{
    ggscope_text_truncate(&self->key, 0);
    ggscope_text_printf(&self->key, "%s\n%s\n%s", device, op, params);
    return ggscope_text_string(&self->key);
}

static bool has_key(const struct ggscope_intern *set, const char *key)
{
    return ggscope_intern_find(set, key, strlen(key)) != GGSCOPE_NO_ID;
}

static enum ggscope_status take_old_record(void *context, const struct ggscope_verify_record *record,
                                           struct ggscope_error *err)
{
    struct verification *self = context;
    if (!self->is_selected[record->device - self->machine.devices] ||
        !has_key(&self->wanted, make_key(self, "", record->op, record->params)))
        return GGSCOPE_OK;
    bool is_new;
    const char *key = make_key(self, record->device->name, record->op, record->params);
    if (ggscope_intern_add_string(&self->resumed, key, &is_new) == GGSCOPE_NO_ID)
        return ggscope_fail_memory(err);
    return is_new ? show_record(self, record, err) : GGSCOPE_OK;
}

static void pass_warning(void *context, const char *message)
{
    (void)context;
    ggscope_warn("%s", message);
}

static const char *journal_path(const struct ggscope_call *call)
{
    return ggscope_call_value(call, ggscope_call_has(call, "--resume") ? "--resume" : "--save");
}

static enum ggscope_status open_journal(struct verification *self, struct ggscope_error *err)
{
    struct ggscope_journal_options options = { .path = journal_path(self->call),
                                               .resume = ggscope_call_has(self->call, "--resume"),
                                               .machine = &self->machine,
                                               .seed = &self->run.setup.settings.seed,
                                               .seed_is_given = ggscope_call_has(self->call, "--seed"),
                                               .record = take_old_record,
                                               .warn = pass_warning,
                                               .context = self };
    const struct ggscope_case_list *cases = &self->selection.cases;
    for (size_t i = 0; options.resume && i < cases->count; i++) {
        const char *key = make_key(self, "", cases->items[i].op, cases->items[i].params);
        if (ggscope_intern_add_string(&self->wanted, key, NULL) == GGSCOPE_NO_ID)
            return ggscope_fail_memory(err);
    }
    return options.path ? ggscope_journal_open(&options, &self->journal, err) : GGSCOPE_OK;
}

static void show_progress(void *context, const char *op_in_hand)
{
    const struct verification *self = context;
    const struct ggscope_verify_run *run = &self->run;
    const struct ggscope_verify_tally *total = &self->summaries[run->setup.device_index].total;
    struct ggscope_text line = { 0 };
    ggscope_text_printf(&line, "%s: %" PRIu64 " of %zu, %" PRIu64 " failed", run->setup.device->name,
                        ggscope_verify_tally_cases(total), self->selection.cases.count,
                        ggscope_verify_tally_findings(total));
    if (self->done_count > 0) {
        double elapsed_s = (double)(ggscope_now_ns() - self->start_ns) / 1e9;
        double left_s = elapsed_s * (double)(run->case_count - self->done_count) / (double)self->done_count;
        ggscope_text_printf(&line, left_s < 100 ? ", about %.0f s left" : ", about %.0f min left",
                            ceil(left_s < 100 ? left_s : left_s / 60));
    }
    ggscope_text_printf(&line, "  %s", op_in_hand);
    ggscope_progress(ggscope_text_string(&line));
    ggscope_text_free(&line);
}

static enum ggscope_status verify_device(struct verification *self, uint32_t index, struct ggscope_error *err)
{
    const struct ggscope_case_list *all = &self->selection.cases;
    const struct ggscope_machine_device *device = &self->machine.devices[index];
    struct ggscope_verify_run *run = &self->run;
    const struct ggscope_case **cases = calloc(all->count, sizeof *cases);
    struct ggscope_verify_environment environment;
    if (!ggscope_verify_environment_make(&environment, device) || !cases) {
        free(cases);
        ggscope_verify_environment_free(&environment);
        return ggscope_fail_memory(err);
    }
    if (environment.warning.status != GGSCOPE_OK)
        ggscope_warn("%s will be unobserved: %s", device->name, environment.warning.message);

    run->case_count = 0;
    for (const struct ggscope_case *item = all->items; item < all->items + all->count; item++)
        if (!self->resumed.count || !has_key(&self->resumed, make_key(self, device->name, item->op, item->params)))
            cases[run->case_count++] = item;
    run->cases = cases;
    run->setup.device = device;
    run->setup.device_index = index;
    run->setup.environment = environment.settings;
    self->done_count = 0;
    self->start_ns = ggscope_now_ns();

    enum ggscope_status status = ggscope_verify_run(run, err);
    ggscope_progress("");
    ggscope_verify_environment_free(&environment);
    free(cases);
    return status;
}

/* A device that does not start is an error, but the others still get their turn. */
static enum ggscope_status verify_devices(struct verification *self, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    for (uint32_t i = 0; i < self->machine.device_count && !stop_signal; i++) {
        struct ggscope_error problem;
        if (!self->is_selected[i] || verify_device(self, i, &problem) == GGSCOPE_OK)
            continue;
        if (status != GGSCOPE_OK)
            ggscope_warn("%s", err->message);
        status = ggscope_fail(err, problem.status, "%s", problem.message);
        if (status != GGSCOPE_ERR_GGML)
            break;
    }
    return status;
}

static void conclude(struct verification *self, enum ggscope_status status)
{
    for (size_t i = 0; i < self->machine.device_count; i++)
        ggscope_verify_summary_finish(&self->summaries[i]);
    self->view.is_complete = status == GGSCOPE_OK && !stop_signal;
    if (status == GGSCOPE_OK || self->view.has_begun)
        ggscope_verify_view_end(&self->view);
    if (self->view.is_complete && self->call->exit_status == GGSCOPE_EXIT_FINDING &&
        ggscope_call_has(self->call, "--quick") && !ggscope_call_has(self->call, "--workload"))
        ggscope_printer_note(self->call->printer, GGSCOPE_TONE_DIM,
                             "Some cases have unusual types and layouts, on which ggml has known faults: see the "
                             "manual's known-faults.md. --workload TRACE checks only what a program ran.");
    if (!stop_signal)
        return;
    self->call->exit_status = 128 + stop_signal;
    if (self->journal)
        ggscope_inform("stopped; continue with the same options and --resume %s", journal_path(self->call));
    else
        ggscope_inform("stopped; --resume continues a run that was kept with --save FILE or --output csv");
}

static enum ggscope_status run_verify(struct ggscope_call *call, struct ggscope_error *err)
{
    struct verification *self = calloc(1, sizeof *self);
    if (!self)
        return ggscope_fail_memory(err);
    self->call = call;
    self->run = (struct ggscope_verify_run){ .record = take_new_record, .tick = show_progress, .context = self };

    enum ggscope_status status = read_options(call, &self->run, err);
    if (status == GGSCOPE_OK)
        status = choose_work(self, err);
    if (status == GGSCOPE_OK) {
        choose_detail(self);
        catch_signals();
        status = open_journal(self, err);
    }
    if (status == GGSCOPE_OK) {
        status = verify_devices(self, err);
        conclude(self, status);
    }

    ggscope_journal_close(self->journal);
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES; i++)
        ggscope_verify_summary_free(&self->summaries[i]);
    ggscope_intern_free(&self->resumed);
    ggscope_intern_free(&self->wanted);
    ggscope_text_free(&self->key);
    ggscope_selection_free(&self->selection);
    free(self);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "-b", .value = "NAMES", .help = "only these devices or backends, comma-separated" },
    GGSCOPE_SELECTION_OPTIONS,
    { .name = "--quick", .help = "only a few cases of each op" },
    { .name = "--seed", .value = "N", .help = "the seed of the inputs (default 1)" },
    { .name = "--timeout", .value = "S", .help = "seconds for one case, shader compilation apart (default 60)" },
    { .name = "-j", .value = "N", .help = "run this many workers at once (default 1)" },
    { .name = "--threads", .value = "N", .help = "threads of the CPU and BLAS backends (default 2)" },
    { .name = "--memory-limit", .value = "SIZE", .help = "leave cases with larger tensors unverified (default 2G)" },
    { .name = "--reference",
      .value = "KIND",
      .help = "what judges: our own code where it can (the default), or the CPU backend",
      .choices = "auto|cpu" },
    { .name = "--shrink", .help = "look for a smaller case that fails in the same way" },
    { .name = "--all", .help = "list every case and every failure instead of groups" },
    { .name = "--save", .value = "FILE", .help = "also write the results to this new CSV file as they come" },
    { .name = "--resume", .value = "CSV", .help = "run only what this result file lacks, and add to it" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Try every op on every device", "ggscope verify --quick" },
    { "Check a device fully, and keep the results", "ggscope verify -b CPU -j 2 --save cpu.csv" },
    { "Check what a traced program ran", "ggscope verify --workload run.trace" },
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
        "types and layouts meet ggml's known faults. --workload checks only what a program ran.",
    .options = options,
    .examples = examples,
    .run = run_verify,
    .job = ggscope_verify_job,
};
