/* ggscope trace: run a program, and say where its ops ran. */
#include "cli/report/report.h"

#include "launch/diagnose.h"
#include "launch/launch.h"
#include "launch/recording.h"

static void explain_empty_trace(const struct ggscope_call *call, const struct ggscope_trace *trace, bool succeeded)
{
    const char *program = call->operands[0];
    for (size_t i = 0; i < trace->note_count; i++)
        ggscope_inform("%s", trace->notes[i].text);
    if (trace->note_count) {
        ggscope_inform("nothing was traced in %s", program);
        return;
    }
    struct ggscope_diagnosis diagnosis = ggscope_trace_diagnose(program);
    if (!succeeded && !diagnosis.is_out_of_reach) {
        ggscope_inform("nothing was traced: %s ended before any ggml graph was seen", program);
        return;
    }
    ggscope_inform("nothing was traced: %s %s.", program, diagnosis.why);
    ggscope_inform("%s", diagnosis.advice);
}

static enum ggscope_status conclude(struct ggscope_call *call, struct ggscope_recording *recording, int wait_status,
                                    struct ggscope_error *err)
{
    struct ggscope_trace *trace = NULL;
    enum ggscope_status status = ggscope_recording_finish(recording, wait_status, &trace, err);
    if (status != GGSCOPE_OK)
        return status;

    /* Once a process has opened the recording, it has taken the earlier trace's place. */
    bool is_empty = !trace->split_count;
    struct ggscope_error save_error;
    enum ggscope_status saved = is_empty && !trace->note_count && !trace->process_count
                                    ? GGSCOPE_OK
                                    : ggscope_recording_save(recording, trace, &save_error);
    ggscope_recording_free(recording);
    ggscope_launch_unblock();

    if (is_empty) {
        explain_empty_trace(call, trace, wait_status == 0);
        call->exit_status = GGSCOPE_EXIT_BAD_CALL;
    } else {
        if (ggscope_printer_is_for_people(call->printer))
            fputc('\n', stderr); /* after the program's last line, or the terminal's ^C */
        status =
            ggscope_report_print(call->printer, trace, &(struct ggscope_report_view){ .top = GGSCOPE_REPORT_TOP }, err);
        if (status == GGSCOPE_OK)
            status = ggscope_report_gate(call, trace, err);
    }
    ggscope_trace_free(trace);
    return saved == GGSCOPE_OK ? status : ggscope_fail(err, saved, "the trace was not saved: %s", save_error.message);
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    bool counts = ggscope_call_has(call, "--counts"), step = ggscope_call_has(call, "--step");
    if (counts && step)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "give --counts or --step, not both");
    if (!call->operand_count)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "name a program, as in: ggscope trace -- llama-bench -m MODEL");

    struct ggscope_recording recording = { 0 };
    enum ggscope_trace_mode mode = counts ? GGSCOPE_TRACE_COUNTS : step ? GGSCOPE_TRACE_STEP : GGSCOPE_TRACE_TIME;
    enum ggscope_status status =
        ggscope_recording_start(&recording, ggscope_call_value(call, "--save"), mode, call->operands, err);
    if (status == GGSCOPE_OK && !recording.file.header)
        ggscope_warn("there is no room for a trace, so %s runs untraced", call->operands[0]);
    int wait_status = 0;
    if (status == GGSCOPE_OK)
        status = ggscope_launch(call->operands, recording.settings, &wait_status, err);
    if (status == GGSCOPE_OK)
        status = conclude(call, &recording, wait_status, err);
    ggscope_recording_free(&recording);
    if (wait_status == 0)
        return status;

    /* The program's own failure outranks ours. */
    if (status != GGSCOPE_OK)
        ggscope_inform("%s", err->message);
    call->exit_status = ggscope_launch_pass_status(wait_status);
    return GGSCOPE_OK;
}

static const struct ggscope_option options[] = {
    { .name = "--save", .value = "FILE", .help = "keep the trace, for report and for --workload" },
    { .name = "--counts", .help = "count runs and launches, and time nothing" },
    { .name = "--step", .help = "run one node at a time: exact but slow, and times include waiting" },
    GGSCOPE_GATE_OPTIONS,
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "See whether anything runs on the CPU", "ggscope trace -- llama-bench -m model.gguf -ngl 99" },
    { "Keep the trace of a server, which Ctrl-C ends", "ggscope trace --save run.trace -- llama-server -m model.gguf" },
    { "Fail a CI job on a fallback", "ggscope trace --counts --fail-on-fallback --allow ARGSORT -- ./my-program" },
    { 0 },
};

const struct ggscope_command ggscope_command_trace = {
    .name = "trace",
    .operands = "-- PROGRAM [ARGUMENT...]",
    .summary = "run a program, and see where its ops really ran",
    .description = "Runs an unmodified program with a tracer preloaded, on the program's own ggml, whatever --ggml "
                   "says. When it ends, a "
                   "report on standard error gives the share of time on each target, each fallback to the CPU with "
                   "its cause, and the ops by time.\nSignals and the exit status pass through. If the program's status "
                   "is 0, a forbidden fallback makes it 1, and a program that could not be traced makes it 2.",
    .options = options,
    .examples = examples,
    .runs_program = true,
    .run = run,
};
