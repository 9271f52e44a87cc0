/* ggscope devices */
#include <string.h>

#include "cli/command.h"

#define COLUMNS(X)                                                                                                   \
    X("name", "Device", TEXT, .text = device->name)                                                                  \
    X("backend", "Backend", TEXT, .text = device->backend)                                                           \
    X("type", "Type", TEXT, .text = ggscope_device_type_name(device->type))                                          \
    X(NULL, "Memory", TEXT, .text = memory.data)                                                                     \
    X("description", "Description", TEXT, .text = device->description)                                               \
    X("driver", "Driver", TEXT, .text = device->driver.version,                                                      \
      .is_null = strcmp(device->driver.version, "unknown") == 0)                                                     \
    X("memory_free_bytes", NULL, INTEGER, .integer = (int64_t)device->free_bytes, .is_null = !device->total_bytes)   \
    X("memory_total_bytes", NULL, INTEGER, .integer = (int64_t)device->total_bytes, .is_null = !device->total_bytes) \
    X("warning", NULL, TEXT, .text = device->warning, .is_null = !device->warning[0])

static void print_device(struct ggscope_printer *printer, const struct ggscope_machine_device *device)
{
    /* A backend that does not know its memory says 0. */
    struct ggscope_text memory = { 0 };
    if (device->total_bytes)
        ggscope_text_add_size(&memory, device->total_bytes);
    GGSCOPE_PRINT_ROW(printer, COLUMNS);
    ggscope_text_free(&memory);
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_worker *worker = NULL;
    enum ggscope_status status = ggscope_call_start_worker(call, NULL, true, &worker, err);
    if (status != GGSCOPE_OK)
        return status;
    const struct ggscope_machine *machine = ggscope_worker_machine(worker);
    bool selected[GGSCOPE_MAX_DEVICES];
    status = ggscope_machine_select(machine, ggscope_call_value(call, "-b"), selected, err);
    if (status == GGSCOPE_OK) {
        ggscope_print_build(call->printer, machine);
        GGSCOPE_PRINT_TABLE(call->printer, "devices", COLUMNS);
        for (size_t i = 0; i < machine->device_count; i++)
            if (selected[i])
                print_device(call->printer, &machine->devices[i]);
        ggscope_print_machine_warnings(call->printer, machine);
    }
    ggscope_worker_free(worker);
    return status;
}

const struct ggscope_command ggscope_command_devices = {
    .name = "devices",
    .summary = "list the ggml build and its devices",
    .description =
        "Shows which ggml is in use, its devices with their memory and drivers, and what might surprise you: "
        "a module that does not load, a Vulkan device that is software, or a CPU backend that was built "
        "without this processor's vector instructions.",
    .options =
        (const struct ggscope_option[]){
            { .name = "-b", .value = "NAMES", .help = "only these devices or backends, comma-separated" },
            GGSCOPE_RPC_OPTION,
            { 0 },
        },
    .examples =
        (const struct ggscope_example[]){
            { "The ggml that llama-bench uses", "ggscope devices --ggml llama-bench" },
            { "For a bug report", "ggscope devices --output md" },
            { 0 },
        },
    .run = run,
};
