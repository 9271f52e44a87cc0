#include "cli/verify/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "launch/diagnose.h"
#include "launch/launch.h"
#include "node/op_list.h"
#include "verify/replay.h"

struct verification {
    struct ggscope_call *call;
    struct ggscope_verify_setup setup;
    struct ggscope_program_check check;
    struct ggscope_kept *kept;
    struct ggscope_remedies remedies;
    struct ggscope_text replay_command;
};

/* "3", "3-5", "3-" or "-5". */
static enum ggscope_status read_graphs(const char *text, struct ggscope_check_settings *out, struct ggscope_error *err)
{
    const char *dash = strchr(text, '-'), *second = dash ? dash + 1 : text;
    int64_t first = 1, last = INT64_MAX;
    if ((dash != text && !ggscope_parse_integer(text, strcspn(text, "-"), &first)) ||
        (*second && !ggscope_parse_integer(second, strlen(second), &last)) || first < 1 || last < first)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--graphs takes a range from 1 up, such as 3, 3-5 or 3-, not '%s'",
                            text);
    out->first_graph = (uint64_t)first;
    out->last_graph = (uint64_t)last;
    return GGSCOPE_OK;
}

/* Only an earlier file of the same kind is replaced. */
static enum ggscope_status check_save_path(const char *path, struct ggscope_error *err)
{
    char header[1024] = "";
    enum ggscope_status status = ggscope_file_check_replace(path, err);
    FILE *file = status == GGSCOPE_OK ? fopen(path, "re") : NULL;
    if (file && fgets(header, sizeof header, file) && !(strstr(header, "op_params") && strstr(header, "fused_with")))
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s exists, and is not a program's results; name another", path);
    if (file)
        fclose(file);
    return status;
}

static enum ggscope_status read_settings(const struct verification *self, struct ggscope_check_settings *out,
                                         struct ggscope_error *err)
{
    static const char *const accepted[] = { "-b",        "-o",        "--graphs", "--save",         "--keep",
                                            "--shrink",  "--seed",    "-j",       "--memory-limit", "--full",
                                            "--timeout", "--threads", "--all",    "--ggml",         "--output" };
    const struct ggscope_call *call = self->call;
    for (size_t i = 0; i < call->given_count; i++) {
        size_t at = 0;
        while (at < GGSCOPE_COUNT(accepted) && strcmp(accepted[at], call->given[i].option->name) != 0)
            at++;
        if (at == GGSCOPE_COUNT(accepted))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is for cases, not for a program",
                                call->given[i].option->name);
    }

    const char *graphs = ggscope_call_value(call, "--graphs"), *save = ggscope_call_value(call, "--save");
    const char *keep = ggscope_call_value(call, "--keep");
    int64_t thread_count = 0;
    ggscope_call_integer(call, "-j", 1, INT32_MAX, &thread_count, NULL);
    *out = (struct ggscope_check_settings){ .seed = self->setup.settings.seed,
                                            .memory_limit_bytes = self->setup.settings.memory_limit_bytes,
                                            .compares_all = self->setup.settings.compares_all,
                                            .thread_count = (int)thread_count };
    if (!ggscope_copy_string(out->devices, sizeof out->devices, ggscope_call_value(call, "-b")) ||
        !ggscope_copy_string(out->ops, sizeof out->ops, ggscope_call_value(call, "-o")))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-b takes at most 511 bytes, and -o 2047");
    if (save && keep && strcmp(save, keep) == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--save and --keep need a file each");

    enum ggscope_status status = read_graphs(graphs ? graphs : "-", out, err);
    if (status == GGSCOPE_OK && save)
        status = check_save_path(save, err);
    return status == GGSCOPE_OK && keep ? ggscope_replay_check_path(keep, err) : status;
}

static enum ggscope_status save_rows(const struct verification *self, struct ggscope_error *err)
{
    const char *path = ggscope_call_value(self->call, "--save");
    char *bytes = NULL;
    size_t size = 0;
    if (!path)
        return GGSCOPE_OK;

    FILE *stream = open_memstream(&bytes, &size);
    struct ggscope_printer *printer = stream ? ggscope_printer_open(GGSCOPE_FORMAT_CSV, "verify", stream) : NULL;
    if (printer)
        ggscope_program_view_rows(printer, &self->check, self->setup.settings.seed);
    enum ggscope_status status = printer ? ggscope_printer_close(printer, err) : ggscope_fail_memory(err);
    if (stream)
        fclose(stream);
    if (status == GGSCOPE_OK) /* again, since the program may have made a file there */
        status = check_save_path(path, err);
    if (status == GGSCOPE_OK)
        status = ggscope_file_replace(path, bytes, size, err);
    free(bytes);
    return status;
}

static void list_devices(const struct ggscope_check_log *log, struct ggscope_text *names, bool *has_selected)
{
    for (const struct ggscope_check_process *process = log->processes; process < log->processes + log->process_count;
         process++)
        for (size_t i = 0; i < process->device_count; i++) {
            *has_selected |= process->devices[i].is_selected;
            if (!ggscope_op_list_has(ggscope_text_string(names), process->devices[i].name))
                ggscope_text_printf(names, "%s%s", names->size ? ", " : "", process->devices[i].name);
        }
}

static void explain_nothing(const struct verification *self)
{
    const struct ggscope_check_log *log = self->check.log;
    const char *program = self->call->program[0];
    struct ggscope_diagnosis diagnosis = ggscope_trace_diagnose(program);
    struct ggscope_text devices = { 0 };
    bool has_selected = false;
    list_devices(log, &devices, &has_selected);
    for (size_t i = 0; i < log->note_count && i < GGSCOPE_CHECK_NOTES; i++)
        ggscope_inform("%s", log->notes[i]);

    if (log->graph_count && log->graph_count < log->settings.first_graph)
        ggscope_inform("nothing was checked: %s computed only %" PRIu64 " graph%s", program, log->graph_count,
                       ggscope_plural(log->graph_count));
    else if (devices.size && !has_selected)
        ggscope_inform("nothing was checked: -b matches none of the devices that computed, which are %s", devices.data);
    else if (devices.size)
        ggscope_inform("nothing was checked: the chosen graphs and devices had no node%s%s",
                       *log->settings.ops ? " of " : "", log->settings.ops);
    else if (log->graph_count || log->note_count)
        ggscope_inform("nothing was checked in %s%s", program,
                       log->note_count ? "" : ": its backends' calls were not seen");
    else if (self->check.wait_status && !diagnosis.is_out_of_reach)
        ggscope_inform("nothing was checked: %s ended before any ggml graph was seen", program);
    else
        ggscope_inform("nothing was checked: %s %s. %s", program, diagnosis.why, diagnosis.advice);
    ggscope_text_free(&devices);
}

/* What the trials show about the failure goes into its row. */
static void try_remedies(struct verification *self, struct ggscope_program_result *failure)
{
    struct ggscope_remedies *remedies = &self->remedies;
    struct ggscope_verify_outcome *outcome = &failure->record.outcome, before = *outcome;
    *remedies = (struct ggscope_remedies){ .setup = self->setup,
                                           .kept = &self->kept->description,
                                           .shrinks = ggscope_call_has(self->call, "--shrink") };
    remedies->setup.replay_path = self->check.log->settings.kept_path;
    remedies->setup.keep_path = ggscope_call_value(self->call, "--keep");
    ggscope_progress("trying what would avoid the failure; Ctrl-C skips that");
    ggscope_remedies_try(remedies, failure);
    ggscope_progress("");
    failure->record.shrunk = ggscope_text_string(&remedies->shrunk);
    failure->record.known = ggscope_known_identify(&remedies->alone, failure->record.device, &failure->process->ggml);
    if (remedies->driver.version[0])
        self->check.machine.devices[failure->record.device - self->check.machine.devices].driver = remedies->driver;
    if (ggscope_remedies_help(remedies, "separate-memory"))
        ggscope_outcome_set(outcome, outcome->result, "result shares memory with a source: %s", before.detail);
}

static enum ggscope_status keep_failure(struct verification *self, struct ggscope_program_result *failure,
                                        struct ggscope_error *err)
{
    struct ggscope_verify_setup setup = self->setup;
    setup.ggml_path = failure->process->ggml.path;
    setup.device = failure->record.device;
    setup.replay_path = ggscope_call_value(self->call, "--keep");
    enum ggscope_status status = setup.replay_path
                                     ? ggscope_replay_copy(self->check.log->settings.kept_path, setup.replay_path, err)
                                     : GGSCOPE_OK;
    if (setup.replay_path && status == GGSCOPE_OK) {
        ggscope_verify_command(&self->replay_command, &setup);
        failure->record.command = ggscope_text_string(&self->replay_command);
    }
    return status;
}

static int exit_status_of(const struct ggscope_program_check *check)
{
    if (ggscope_program_first_failure(check))
        return GGSCOPE_EXIT_FINDING;
    for (size_t i = 0; i < check->result_count; i++)
        if (check->results[i].record.outcome.result != GGSCOPE_ROW_UNVERIFIED)
            return GGSCOPE_EXIT_FINE;
    return GGSCOPE_EXIT_BAD_CALL;
}

/* The files are written first, while signals are blocked, so that no Ctrl-C can cost them. */
static enum ggscope_status conclude(struct verification *self, struct ggscope_error *err)
{
    struct ggscope_call *call = self->call;
    struct ggscope_program_result *failure = ggscope_program_kept_failure(&self->check);
    if (failure && ggscope_kept_open(self->check.log->settings.kept_path, &self->kept, NULL) != GGSCOPE_OK)
        failure = NULL;

    enum ggscope_status keeping = failure ? keep_failure(self, failure, err) : GGSCOPE_OK;
    enum ggscope_status saving = save_rows(self, err);
    ggscope_catch_interruptions();
    ggscope_launch_unblock();
    if (failure)
        try_remedies(self, failure);
    if (failure && saving == GGSCOPE_OK)
        saving = save_rows(self, err);

    const struct ggscope_program_view view = {
        .printer = call->printer,
        .check = &self->check,
        .remedies = failure ? &self->remedies : NULL,
        .keep_path = self->replay_command.size ? ggscope_call_value(call, "--keep") : NULL,
        .seed = self->setup.settings.seed,
    };
    if (ggscope_printer_is_for_people(call->printer))
        fputc('\n', stderr); /* after the program's last line, or the terminal's ^C */
    ggscope_program_view_show(&view);
    if (ggscope_call_has(call, "--keep") && !failure)
        ggscope_printer_note(
            call->printer, GGSCOPE_TONE_DIM, "%s was not written: %s.", ggscope_call_value(call, "--keep"),
            ggscope_program_first_failure(&self->check) ? "the first failure is not one of a node's own values"
                                                        : "no failure was found");
    call->exit_status = exit_status_of(&self->check);
    return saving != GGSCOPE_OK ? saving : keeping;
}

enum ggscope_status ggscope_verify_program(struct ggscope_call *call, const struct ggscope_verify_setup *setup,
                                           struct ggscope_error *err)
{
    struct ggscope_check_settings settings;
    struct verification *self = calloc(1, sizeof *self);
    if (!self)
        return ggscope_fail_memory(err);
    self->call = call;
    self->setup = *setup;

    enum ggscope_status status = read_settings(self, &settings, err);
    if (status == GGSCOPE_OK)
        status = ggscope_program_check_run(&self->check, &settings, call->program, err);
    if (status == GGSCOPE_OK && self->check.result_count) {
        status = conclude(self, err);
    } else if (status == GGSCOPE_OK) {
        explain_nothing(self);
        call->exit_status = GGSCOPE_EXIT_BAD_CALL;
    }

    /* If the program failed, its status is the one to exit with. */
    if (self->check.wait_status) {
        if (status != GGSCOPE_OK)
            ggscope_inform("%s", err->message);
        call->exit_status = ggscope_launch_pass_status(self->check.wait_status);
        status = GGSCOPE_OK;
    }
    ggscope_text_free(&self->replay_command);
    ggscope_text_free(&self->remedies.shrunk);
    ggscope_kept_free(self->kept);
    ggscope_program_check_free(&self->check);
    free(self);
    return status;
}
