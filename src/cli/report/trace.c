/* ggscope trace: run a program, and say where its ops ran. */
#include "cli/report/view.h"

#include "advice/invocation.h"
#include "launch/diagnose.h"
#include "launch/launch.h"
#include "launch/traced.h"

static void explain_empty_trace(const char *program, const struct ggscope_trace *trace, bool succeeded)
{
    struct ggscope_diagnosis diagnosis = ggscope_trace_diagnose(program);
    bool is_explained = false;
    for (size_t i = 0; i < trace->note_count && !diagnosis.is_out_of_reach; i++) {
        ggscope_inform("%s", trace->notes[i].text);
        is_explained |= !trace->notes[i].is_footnote;
    }
    if (is_explained) {
        ggscope_inform("nothing was traced in %s", program);
        return;
    }
    if (trace->header->flags & (GGSCOPE_TRACE_LEFT_RUNNING | GGSCOPE_TRACE_OUTLIVED) && !diagnosis.is_out_of_reach) {
        ggscope_inform("nothing was traced: %s ended and left a process running, as a daemon does.", program);
        ggscope_inform("A trace ends with the program, so keep it in the foreground.");
        return;
    }
    if (!succeeded && !diagnosis.is_out_of_reach) {
        ggscope_inform("nothing was traced: %s ended before any ggml graph was seen", program);
        return;
    }
    ggscope_inform("nothing was traced: %s %s.", program, diagnosis.why);
    ggscope_inform("%s", diagnosis.advice);
}

void ggscope_call_prepare_trace(char *const *program, const struct ggscope_recording *recording)
{
    const char *const *arguments = (const char *const *)program;
    if (recording->file.header)
        ggscope_invocation_record_build(recording->file.header, arguments);
    else
        ggscope_warn("there is no room for a trace, so %s runs untraced", arguments[0]);
}

static void prepare_trace(void *context, const struct ggscope_recording *recording)
{
    ggscope_call_prepare_trace(context, recording);
}

static enum ggscope_status show(struct ggscope_call *call, const char *program,
                                const struct ggscope_launch_result *result, struct ggscope_error *err)
{
    if (!result->trace->split_count) {
        explain_empty_trace(program, result->trace, result->wait_status == 0);
        call->exit_status = GGSCOPE_EXIT_BAD_CALL;
        return GGSCOPE_OK;
    }
    if (ggscope_printer_is_for_people(call->printer))
        fputc('\n', stderr); /* after the program's last line, or the terminal's ^C */
    const struct ggscope_report_view view = { .top = GGSCOPE_REPORT_TOP };
    struct ggscope_report report;
    enum ggscope_status status = ggscope_report_make(result->trace, &report, err);
    if (status == GGSCOPE_OK)
        status = ggscope_report_print(call->printer, &report, &view, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_gate(call, &report, err);
    ggscope_report_free(&report);
    return status;
}

enum ggscope_status ggscope_call_finish_trace(struct ggscope_call *call, char *const *program,
                                              enum ggscope_status status, struct ggscope_launch_result *result,
                                              struct ggscope_error *err)
{
    if (status == GGSCOPE_OK)
        status = show(call, program[0], result, err);
    if (result->save_error.status != GGSCOPE_OK)
        status =
            ggscope_fail(err, result->save_error.status, "the trace was not saved: %s", result->save_error.message);
    ggscope_trace_free(result->trace);
    if (result->wait_status == 0)
        return status;

    /* If the program failed, its status is the one to exit with. */
    if (status != GGSCOPE_OK)
        ggscope_inform("%s", err->message);
    call->exit_status = ggscope_launch_pass_status(result->wait_status);
    return GGSCOPE_OK;
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    bool counts = ggscope_call_has(call, "--counts"), step = ggscope_call_has(call, "--step");
    if (counts && step)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "give --counts or --step, not both");
    if (!call->operand_count)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "name a program, as in: ggscope trace -- llama-bench -m MODEL");
    unsigned forbidden;
    if (ggscope_call_forbidden(call, &forbidden, err) != GGSCOPE_OK)
        return err->status;

    const struct ggscope_launch_request request = {
        .arguments = call->operands,
        .mode = counts ? GGSCOPE_TRACE_COUNTS
                : step ? GGSCOPE_TRACE_STEP
                       : GGSCOPE_TRACE_TIME,
        .save_path = ggscope_call_value(call, "--save"),
        .starting = prepare_trace,
        .context = (void *)call->operands,
    };
    struct ggscope_launch_result result;
    enum ggscope_status status = ggscope_launch_traced(&request, &result, err);
    return ggscope_call_finish_trace(call, call->operands, status, &result, err);
}

static const struct ggscope_option options[] = {
    { .name = "--save", .value = "FILE", .help = "keep the trace, for report and for --workload" },
    { .name = "--counts", .help = "count runs and launches, and time nothing" },
    { .name = "--step", .help = "run one node at a time: exact but slow, and times include waiting" },
    GGSCOPE_GATE_OPTIONS,
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "See why a run is slow", "ggscope trace -- llama-bench -m model.gguf -ngl 99" },
    { "Keep the trace of a server, which Ctrl-C ends", "ggscope trace --save run.trace -- llama-server -m model.gguf" },
    { "Fail a CI job if layers stay on the CPU", "ggscope trace --fail-on no-gpu,layers-on-cpu -- ./my-program" },
    { "Fail a CI job on a fallback", "ggscope trace --counts --fail-on-fallback --allow ARGSORT -- ./my-program" },
    { 0 },
};

const struct ggscope_command ggscope_command_trace = {
    .name = "trace",
    .operands = "-- PROGRAM [ARGUMENT...]",
    .summary = "run a program, and see why it is slow and where its ops really ran",
    .description =
        "Runs an unmodified program with a tracer preloaded, on the program's own ggml, whatever --ggml "
        "says. When it ends, a "
        "report on standard error names what slowed it, with the flags that mend it. Then come its wall time, each "
        "fallback to the CPU with "
        "its cause, and the ops by time.\nSignals and the exit status pass through. If the program's status "
        "is 0, a forbidden finding or fallback makes it 1, and a program that could not be traced makes it 2.",
    .options = options,
    .examples = examples,
    .runs_program = true,
    .run = run,
};
