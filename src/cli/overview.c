/* ggscope, with no command */
#include "cli/machine_view.h"
#include "cli/options.h"

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    return ggscope_command_devices.run(call, err);
}

const struct ggscope_command ggscope_command_overview = {
    .name = "overview",
    .summary = "what ggml's devices can run, where ops really ran, and which implementation to use",
    .description =
        "ggscope works on the ggml build that you already have, with no patch or rebuild. It tells what each "
        "device can run, where a program's ops really ran, and which implementation is faster. With no "
        "command it gives an overview of this machine.\n"
        "Without --ggml it takes $GGSCOPE_GGML, then the ggml of a llama.cpp or whisper.cpp program on PATH, "
        "then the system's libraries.",
    .examples =
        (const struct ggscope_example[]){
            { "Is something running on the CPU?", "ggscope trace -- llama-bench -m model.gguf" },
            { "Which attention cases does Vulkan refuse, and why?", "ggscope support -b vulkan -o FLASH_ATTN_EXT" },
            { "Does each device compute what it claims?", "ggscope verify --quick" },
            { 0 },
        },
    .run = run,
};
