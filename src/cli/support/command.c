/* ggscope support */
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "cli/command.h"
#include "cli/selection.h"
#include "cli/support/view.h"
#include "output/escape.h"

enum {
    NAMED_PROBLEMS = 10
};

static const struct ggscope_column op_columns[] = {
    { .key = "op", .title = "Op" },
    { .key = "cases", .title = "Cases", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "status", .title = "Status" },
};

static void print_op(struct ggscope_printer *printer, const char *op, size_t case_count, const char *status)
{
    const struct ggscope_cell cells[] = {
        { .text = op },
        { .integer = (int64_t)case_count },
        { .text = status, .tone = case_count ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_WARN },
    };
    ggscope_printer_row(printer, cells);
}

static void list_ops(const struct ggscope_support_view *view)
{
    const struct ggscope_case_list *unknown = &view->probe->unknown_ops;
    size_t covered = 0;
    const char *op;
    ggscope_print_build(view->printer, view->probe->machine);
    ggscope_printer_table(view->printer, "ops", op_columns, GGSCOPE_COUNT(op_columns));
    for (size_t i = 0; (op = ggscope_catalog_op_at(i)); i++) {
        size_t count = 0;
        for (size_t j = 0; j < view->cases->count; j++)
            count += view->cases->items[j].op[0] == op[0] && strcmp(view->cases->items[j].op, op) == 0;
        if (count)
            print_op(view->printer, op, count, "probed");
        covered += count > 0;
    }
    if (!view->is_whole_catalog)
        return;
    for (size_t i = 0; i < unknown->count; i++)
        print_op(view->printer, unknown->items[i].op, 0, "not probed");
    ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN, "%zu cases cover %zu of this build's %zu ops.",
                         view->cases->count, covered, covered + unknown->count);
}

/* Rows for programs go to a file, where nobody would notice those that hold no answer. */
static void warn_of_unanswered(const struct ggscope_support_view *view)
{
    const struct ggscope_machine *machine = view->probe->machine;
    size_t count = 0;
    for (size_t i = 0; i < view->cases->count; i++) {
        const struct ggscope_case *item = &view->cases->items[i];
        for (size_t device = 0; device < machine->device_count; device++) {
            const struct ggscope_answer *answer =
                view->probe->answers[device] ? &view->probe->answers[device][i] : NULL;
            if (!answer || answer->verdict >= GGSCOPE_VERDICT_REFUSED)
                continue;
            bool crashed = answer->verdict == GGSCOPE_VERDICT_CRASHED;
            if (count++ < NAMED_PROBLEMS)
                ggscope_warn("%s%s %s(%s): %s", crashed ? machine->devices[device].name : "",
                             crashed ? " crashed when asked about" : "not probed:", item->op, item->params,
                             answer->reason);
            if (!crashed)
                break; /* the same for every device */
        }
    }
    if (count > NAMED_PROBLEMS)
        ggscope_warn("%zu more got no answer; `supported` is empty in their rows", count - NAMED_PROBLEMS);
    for (size_t i = 0; i < machine->device_count; i++)
        if (view->probe->answers[i] && machine->devices[i].accepts_anything)
            ggscope_warn(GGSCOPE_SUPPORT_NOT_KNOWN, machine->devices[i].name);
    for (size_t i = 0; view->is_whole_catalog && i < view->probe->unknown_ops.count; i++)
        ggscope_inform("%s is not probed: %s", view->probe->unknown_ops.items[i].op,
                       view->probe->unknown_ops.items[i].params);
}

static bool show(const struct ggscope_call *call, const struct ggscope_selection *selection,
                 const struct ggscope_probe *probe, const struct ggscope_program_probe *program)
{
    bool is_filtered = selection->ops || selection->pattern;
    const struct ggscope_support_view view = {
        .printer = call->printer,
        .probe = probe,
        .cases = &selection->cases,
        .is_whole_catalog = !selection->has_source && !is_filtered,
        .is_workload = ggscope_call_has(call, "--workload") || program,
        .program = program,
        .favours_gpus = program && program->has_gpu && !ggscope_call_has(call, "-b"),
    };
    if (ggscope_call_has(call, "--list-ops")) {
        list_ops(&view);
    } else if (!ggscope_printer_is_for_people(call->printer)) {
        warn_of_unanswered(&view);
        return ggscope_support_print_data(&view);
    } else if (!program && ggscope_call_has_typed_cases(call, selection)) {
        ggscope_support_print_answers(&view);
    } else {
        return ggscope_support_print_summary(&view, is_filtered);
    }
    return true;
}

static enum ggscope_status probe_and_show(const struct ggscope_call *call, struct ggscope_selection *selection,
                                          double timeout_s, struct ggscope_error *err)
{
    bool for_people = ggscope_printer_is_for_people(call->printer);
    bool is_typed = ggscope_call_has_typed_cases(call, selection);
    const struct ggscope_probe_options options = {
        .ggml_path = call->ggml_path,
        .devices = ggscope_call_value(call, "-b"),
        .reasons = !ggscope_call_has(call, "--no-reasons"),
        .neighbours = for_people ? is_typed : ggscope_printer_format(call->printer) != GGSCOPE_FORMAT_CSV,
        .cases_only = ggscope_call_has(call, "--list-ops"),
        .timeout_ms = (int)(timeout_s * 1000),
    };
    struct ggscope_probe probe = { 0 };
    enum ggscope_status status = ggscope_probe_run(&options, selection, &probe, err);
    if (!probe.machine)
        return status; /* no ggml was loaded, so there is nothing to free */
    ggscope_warn_lines(probe.machine->warnings);
    if (status == GGSCOPE_OK)
        status = ggscope_probe_check_cases(&probe, &selection->cases, is_typed, err);
    if (status == GGSCOPE_OK) {
        ggscope_warn_lines(ggscope_text_string(&selection->warnings));
        status = show(call, selection, &probe, NULL) ? GGSCOPE_OK : ggscope_fail_memory(err);
    }
    ggscope_probe_free(&probe);
    return status;
}

static void still_waiting(const char *program)
{
    ggscope_inform("%s has shown no graph yet; if it is a server that loads a model on demand, send it a request",
                   program);
}

static void tell(struct ggscope_printer *printer, enum ggscope_tone tone, const char *sentence)
{
    if (ggscope_printer_is_for_people(printer))
        ggscope_printer_note(printer, tone, "%s", sentence);
    else
        ggscope_warn("%s", sentence);
}

static void print_program_notes(struct ggscope_printer *printer, struct ggscope_program_probe *program)
{
    json_t *notes = json_array();
    for (char *rest = program->notes.data, *line; rest && (line = strsep(&rest, "\n"))[0];) {
        notes = ggscope_json_append(notes, ggscope_json_text(line));
        tell(printer, GGSCOPE_TONE_WARN, line);
    }
    if (program->abort.size)
        tell(printer, GGSCOPE_TONE_BAD, program->abort.data);
    ggscope_printer_value(printer, "notes", notes);
    ggscope_printer_value(printer, "abort", program->abort.size ? ggscope_json_text(program->abort.data) : json_null());
}

static enum ggscope_status probe_program(const struct ggscope_call *call, struct ggscope_selection *selection,
                                         double timeout_s, struct ggscope_error *err)
{
    const struct ggscope_probe_options options = {
        .devices = ggscope_call_value(call, "-b"),
        .reasons = !ggscope_call_has(call, "--no-reasons"),
        .timeout_ms = (int)(timeout_s * 1000),
    };
    struct ggscope_probe probe = { 0 };
    struct ggscope_program_probe program = { 0 };
    enum ggscope_status status =
        ggscope_program_probe_run(call->program, &options, still_waiting, selection, &probe, &program, err);
    if (status == GGSCOPE_OK) {
        ggscope_warn_lines(ggscope_text_string(&selection->warnings));
        status = show(call, selection, &probe, &program) ? GGSCOPE_OK : ggscope_fail_memory(err);
        print_program_notes(call->printer, &program);
    }
    ggscope_program_probe_free(&program);
    ggscope_probe_free(&probe);
    return status;
}

static enum ggscope_status check_program_call(const struct ggscope_call *call, struct ggscope_error *err)
{
    static const char *const others[] = { "--case", "--cases", "--workload", "--list-ops" };
    const char *ops = ggscope_call_value(call, "-o");
    for (size_t i = 0; i < GGSCOPE_COUNT(others); i++)
        if (ggscope_call_has(call, others[i]))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s cannot go with a program, whose nodes are the cases",
                                others[i]);
    if (ops && strchr(ops, '('))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "with a program, -o takes only names of ops");
    return GGSCOPE_OK;
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_selection selection = { .keeps_repeats = true, .only_asks = true };
    double timeout_s = 0;
    enum ggscope_status status = ggscope_call_real(call, "--timeout", 0.01, 86400, &timeout_s, err);
    if (status == GGSCOPE_OK && call->program)
        status = check_program_call(call, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_selection(call, &selection, err);
    if (status == GGSCOPE_OK)
        status = (call->program ? probe_program : probe_and_show)(call, &selection, timeout_s, err);
    ggscope_selection_free(&selection);
    return status;
}

const struct ggscope_command ggscope_command_support = {
    .name = "support",
    .summary = "ask each device which ops it can run, and why not",
    .description =
        "Asks each device about a catalogue of cases for every op of the build, or about the cases that you name. "
        "Nothing is computed, so a yes is the device's claim; verify checks it.\n"
        "For a refused case it changes types, layouts and sizes, asks again, and reports the nearest case that is "
        "accepted. The csv output is what table reads, and has the columns of ggml's test-backend-ops first.\n"
        "With a program, the cases are the nodes of the graphs that it prepares while it loads, and its own ggml and "
        "devices are asked. It is ended before it computes, and its output goes to standard error.",
    .options =
        (const struct ggscope_option[]){
            { .name = "-b", .value = "NAMES", .help = "only these devices or backends, comma-separated" },
            GGSCOPE_RPC_OPTION,
            GGSCOPE_SELECTION_OPTIONS,
            { .name = "--no-reasons", .help = "do not look for the nearest accepted case" },
            { .name = "--timeout", .value = "S", .help = "give up on a question after this many seconds (default 60)" },
            { .name = "--list-ops", .help = "show which of the build's ops the catalogue covers, and ask no device" },
            { 0 },
        },
    .examples =
        (const struct ggscope_example[]){
            { "Which attention cases does Vulkan refuse, and why?", "ggscope support -b vulkan -o FLASH_ATTN_EXT" },
            { "One case, as a bug report quotes it", "ggscope support --case 'MUL_MAT(type_a=q4_0,type_b=f16)'" },
            { "Will this model, with these flags, run on my GPU?",
              "ggscope support -- llama-server -m model.gguf -fa on -ctk iq4_nl" },
            { "Which of a traced program's ops would a device refuse?",
              "ggscope support --workload run.trace -b Vulkan0" },
            { "A result file for the support table", "ggscope support -b Vulkan0 --output csv > Vulkan0.csv" },
            { 0 },
        },
    .may_run_program = true,
    .run = run,
    .job = ggscope_probe_job,
    .features = GGSCOPE_FEATURES_ASKING,
};
