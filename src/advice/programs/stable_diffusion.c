/* stable-diffusion.cpp, whose switches come and go from month to month. */
#include "advice/program.h"

#define SWITCH(setting, name) GGSCOPE_OPTION(setting, SWITCH, name, "on", "off", name)

static const struct ggscope_program_option options[] = {
    GGSCOPE_OPTION(THREADS, VALUE, "-t --threads"),
    SWITCH(FLASH_ATTENTION, "--diffusion-fa"),
    SWITCH(DIFFUSION_CONV_DIRECT, "--diffusion-conv-direct"),
    SWITCH(VAE_CONV_DIRECT, "--vae-conv-direct"),
    SWITCH(TEXT_ENCODER_ON_CPU, "--clip-on-cpu"),
    SWITCH(VAE_ON_CPU, "--vae-on-cpu"),
    SWITCH(CONTROL_NET_ON_CPU, "--control-net-cpu"),
    SWITCH(WEIGHTS_IN_HOST_MEMORY, "--offload-to-cpu"),
    { 0 },
};

const struct ggscope_program ggscope_program_stable_diffusion = {
    .title = "stable-diffusion.cpp",
    .names = "sd sd-cli sd-server",
    .options = options,
    .text_options = "-p --prompt -n --negative-prompt",
    .signature = "--diffusion-model",
};
