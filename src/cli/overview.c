/* ggscope, with no command */
#include "base/array.h"
#include "cli/command.h"
#include "cli/options.h"
#include "support/probe_summary.h"

#define DEVICE_COLUMNS(X)                                                                                     \
    X("name", "Device", TEXT, .text = device->name)                                                           \
    X("backend", NULL, TEXT, .text = device->backend)                                                         \
    X("type", NULL, TEXT, .text = ggscope_device_type_name(device->type))                                     \
    X("full_ops", "Ops: full", INTEGER, .integer = (int64_t)coverage.full_ops, .tone = GGSCOPE_TONE_GOOD)     \
    X("partial_ops", "partial", INTEGER, .integer = (int64_t)coverage.partial_ops, .tone = GGSCOPE_TONE_WARN) \
    X("refused_ops", "none", INTEGER, .integer = (int64_t)coverage.refused_ops, .tone = GGSCOPE_TONE_BAD)     \
    X("accepted_cases", "Cases: accepted", INTEGER, .integer = (int64_t)coverage.accepted_cases)              \
    X("probed_cases", "of", INTEGER, .integer = (int64_t)coverage.answered_cases)                             \
    X("description", "Description", TEXT, .text = device->description)

static bool print_coverage(struct ggscope_printer *printer, const struct ggscope_probe *probe,
                           const struct ggscope_case_list *cases)
{
    GGSCOPE_PRINT_TABLE(printer, "devices", DEVICE_COLUMNS);
    for (size_t i = 0; i < probe->machine->device_count; i++) {
        const struct ggscope_machine_device *device = &probe->machine->devices[i];
        struct ggscope_device_summary summary = { 0 };
        bool fine = ggscope_probe_summarize(probe, cases, i, &summary);
        const struct ggscope_coverage coverage = summary.coverage;
        ggscope_device_summary_free(&summary);
        if (!fine)
            return false;
        GGSCOPE_PRINT_ROW(printer, DEVICE_COLUMNS);
    }
    return true;
}

static void print_next_steps(const struct ggscope_call *call, const struct ggscope_machine *machine)
{
    static const struct ggscope_column columns[] = { { .title = "Try next" }, { .title = "To learn" } };
    static const struct {
        const char *command, *question;
        bool takes_device;
    } steps[] = {
        { "trace -- PROGRAM ARGS...", "where a program's ops really run", false },
        { "support", "what the device refuses, and why", true },
        { "verify --quick", "whether it computes what it claims", true },
        { "tune conv2d", "which convolution is faster on it", true },
        { "--help", "the rest", false },
    };
    if (call->ggml_path) /* so that the commands below are about the same build */
        ggscope_printer_note(call->printer, GGSCOPE_TONE_DIM,
                             "Give the commands the same --ggml, or set GGSCOPE_GGML.");
    ggscope_printer_table(call->printer, "next", columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < GGSCOPE_COUNT(steps); i++) {
        struct ggscope_text command = { 0 };
        ggscope_text_printf(&command, "ggscope %s%s", steps[i].command, steps[i].takes_device ? " -b " : "");
        if (steps[i].takes_device)
            ggscope_text_add_shell_word(&command, ggscope_machine_main_device(machine)->name);
        ggscope_printer_row(call->printer, (struct ggscope_cell[]){
                                               { .text = command.data },
                                               { .text = steps[i].question, .tone = GGSCOPE_TONE_DIM },
                                           });
        ggscope_text_free(&command);
    }
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_probe_options options = { .ggml_path = call->ggml_path, .details = true };
    struct ggscope_selection selection = { 0 };
    struct ggscope_probe probe = { 0 };
    enum ggscope_status status = ggscope_probe_run(&options, &selection, &probe, err);
    if (status != GGSCOPE_OK)
        goto done;

    ggscope_warn_lines(probe.machine->warnings);
    ggscope_print_build(call->printer, probe.machine);
    if (!print_coverage(call->printer, &probe, &selection.cases)) {
        status = ggscope_fail_memory(err);
        goto done;
    }
    ggscope_print_machine_warnings(call->printer, probe.machine);
    print_next_steps(call, probe.machine);
done:
    ggscope_probe_free(&probe);
    ggscope_selection_free(&selection);
    return status;
}

const struct ggscope_command ggscope_command_overview = {
    .name = "overview",
    .summary = "what ggml's devices can run, where ops really ran, and which implementation to use",
    .description =
        "ggscope works on the ggml build that you already have, with no patch or rebuild. It tells what each "
        "device can run, where a program's ops really ran, and which implementation is faster. With no "
        "command it gives an overview of this machine.\n"
        "Without --ggml it takes $GGSCOPE_GGML, then the ggml of a virtual environment's packages, then that of a "
        "llama.cpp or whisper.cpp program on PATH, then the system's libraries.",
    .examples =
        (const struct ggscope_example[]){
            { "Is something running on the CPU?", "ggscope trace -- llama-bench -m model.gguf" },
            { "Which attention cases does Vulkan refuse, and why?", "ggscope support -b vulkan -o FLASH_ATTN_EXT" },
            { "Does each device compute what it claims?", "ggscope verify --quick" },
            { 0 },
        },
    .run = run,
};
