/* whisper.cpp. */
#include "advice/program.h"

static const struct ggscope_program_option options[] = {
    GGSCOPE_OPTION(USE_GPU, SWITCH, "-ng --no-gpu", "off", "on"),
    GGSCOPE_OPTION(THREADS, VALUE, "-t --threads"),
    /* 1.8 made flash attention the default, and added the switch against it. */
    GGSCOPE_OPTION(FLASH_ATTENTION, SWITCH, "-fa --flash-attn", "on"),
    GGSCOPE_OPTION(FLASH_ATTENTION, SWITCH, "-nfa --no-flash-attn", "off", "on", "--no-flash-attn"),
    GGSCOPE_OPTION(FLASH_ATTENTION, SWITCH, "-fa --flash-attn", "on", "off", .unless = "--no-flash-attn"),
    { 0 },
};

const struct ggscope_program ggscope_program_whisper = {
    .title = "whisper.cpp",
    .names = "whisper-cli whisper-server whisper-bench whisper-stream whisper-command whisper-lsp",
    .options = options,
    .text_options = "--prompt",
    .signature = "--no-gpu",
};
