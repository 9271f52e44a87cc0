/* llama.cpp. Most of its programs share one parser; the benchmark and three small ones have their own. */
#include "advice/program.h"

#define CACHE_TYPES "f32 f16 bf16 q8_0 q4_0 q4_1 iq4_nl q5_0 q5_1"
#define ON_OFF "on=1 off=0 on off on=true off=false on=enabled off=disabled"
/* Until August 2025, -fa took no value and was off by default. */
#define FLASH_TAKES_VALUE "set Flash Attention use"

static const struct ggscope_program_option common[] = {
    GGSCOPE_OPTION(DEVICES, VALUE, "-dev --device"),
    GGSCOPE_OPTION(DEVICES, VARIABLE, "LLAMA_ARG_DEVICE"),
    GGSCOPE_OPTION(GPU_LAYERS, VALUE, "-ngl --gpu-layers --n-gpu-layers"),
    GGSCOPE_OPTION(GPU_LAYERS, VARIABLE, "LLAMA_ARG_N_GPU_LAYERS"),
    GGSCOPE_OPTION(THREADS, VALUE, "-t --threads"),
    GGSCOPE_OPTION(THREADS, VARIABLE, "LLAMA_ARG_THREADS"),
    GGSCOPE_OPTION(BATCH_THREADS, VALUE, "-tb --threads-batch"),
    GGSCOPE_OPTION(BATCH, VALUE, "-b --batch-size", .standard = "2048"),
    GGSCOPE_OPTION(BATCH, VARIABLE, "LLAMA_ARG_BATCH"),
    GGSCOPE_OPTION(MICRO_BATCH, VALUE, "-ub --ubatch-size", .standard = "512"),
    GGSCOPE_OPTION(MICRO_BATCH, VARIABLE, "LLAMA_ARG_UBATCH"),
    GGSCOPE_OPTION(FLASH_ATTENTION, VALUE, "-fa --flash-attn", "on off auto auto=-1 " ON_OFF, "auto",
                   FLASH_TAKES_VALUE),
    GGSCOPE_OPTION(FLASH_ATTENTION, SWITCH, "-fa --flash-attn", "on", "off", .unless = FLASH_TAKES_VALUE),
    GGSCOPE_OPTION(FLASH_ATTENTION, VARIABLE, "LLAMA_ARG_FLASH_ATTN", ON_OFF " auto", .needs = FLASH_TAKES_VALUE),
    GGSCOPE_OPTION(FLASH_ATTENTION, VARIABLE, "LLAMA_ARG_FLASH_ATTN", ON_OFF, .unless = FLASH_TAKES_VALUE),
    GGSCOPE_OPTION(CACHE_TYPE_K, VALUE, "-ctk --cache-type-k", CACHE_TYPES, "f16"),
    GGSCOPE_OPTION(CACHE_TYPE_K, VARIABLE, "LLAMA_ARG_CACHE_TYPE_K", CACHE_TYPES),
    GGSCOPE_OPTION(CACHE_TYPE_V, VALUE, "-ctv --cache-type-v", CACHE_TYPES, "f16"),
    GGSCOPE_OPTION(CACHE_TYPE_V, VARIABLE, "LLAMA_ARG_CACHE_TYPE_V", CACHE_TYPES),
    GGSCOPE_OPTION(CACHE_ON_GPU, SWITCH, "--kv-offload -kvo", "on", .needs = "--kv-offload"),
    GGSCOPE_OPTION(CACHE_ON_GPU, SWITCH, "-nkvo --no-kv-offload", "off", "on"),
    GGSCOPE_OPTION(CACHE_ON_GPU, VARIABLE, "LLAMA_ARG_NO_KV_OFFLOAD", "off=1 off=true"),
    GGSCOPE_OPTION(CACHE_ON_GPU, VARIABLE, "LLAMA_ARG_KV_OFFLOAD", ON_OFF, .needs = "--kv-offload"),
    GGSCOPE_OPTION(TENSOR_OVERRIDE, VALUE, "-ot --override-tensor"),
    GGSCOPE_OPTION(TENSOR_OVERRIDE, VARIABLE, "LLAMA_ARG_OVERRIDE_TENSOR", .needs = "LLAMA_ARG_OVERRIDE_TENSOR"),
    GGSCOPE_OPTION(EXPERTS_ON_CPU, SWITCH, "--cpu-moe -cmoe", "on", "off", "--cpu-moe"),
    GGSCOPE_OPTION(EXPERTS_ON_CPU, VARIABLE, "LLAMA_ARG_CPU_MOE", ON_OFF, .needs = "--cpu-moe"),
    GGSCOPE_OPTION(EXPERT_LAYERS_ON_CPU, VALUE, "--n-cpu-moe -ncmoe", .standard = "0", "--n-cpu-moe"),
    GGSCOPE_OPTION(EXPERT_LAYERS_ON_CPU, VARIABLE, "LLAMA_ARG_N_CPU_MOE", .needs = "--n-cpu-moe"),
    { 0 },
};

const struct ggscope_program ggscope_program_llama = {
    .title = "llama.cpp",
    .names =
        "llama-cli llama-completion llama-server llama-perplexity llama-embedding llama-batched llama-batched-bench "
        "llama-imatrix llama-mtmd-cli llama-parallel llama-passkey llama-retrieval llama-speculative "
        "llama-speculative-simple llama-lookahead llama-lookup llama-diffusion-cli llama-tts llama-eval-callback",
    .options = common,
    .text_options = "-p --prompt -sys --system-prompt -r --reverse-prompt --in-prefix --in-suffix -a --alias",
    .variable_prefix = "LLAMA_ARG_",
    .signature = "--no-kv-offload",
    .library = "libllama-common",
};

static const struct ggscope_program_option bench[] = {
    GGSCOPE_OPTION(DEVICES, VALUE, "-dev --device", .needs = "--device"),
    GGSCOPE_OPTION(GPU_LAYERS, VALUE, "-ngl --n-gpu-layers"),
    GGSCOPE_OPTION(THREADS, VALUE, "-t --threads"),
    GGSCOPE_OPTION(BATCH, VALUE, "-b --batch-size", .standard = "2048"),
    GGSCOPE_OPTION(MICRO_BATCH, VALUE, "-ub --ubatch-size", .standard = "512"),
    GGSCOPE_OPTION(FLASH_ATTENTION, VALUE, "-fa --flash-attn", "on off auto", "auto", "--flash-attn <on|off|auto>"),
    GGSCOPE_OPTION(FLASH_ATTENTION, VALUE, "-fa --flash-attn", "on=1 off=0", "off"),
    GGSCOPE_OPTION(CACHE_TYPE_K, VALUE, "-ctk --cache-type-k", "f16 bf16 q8_0 q4_0 q4_1 iq4_nl q5_0 q5_1", "f16"),
    GGSCOPE_OPTION(CACHE_TYPE_V, VALUE, "-ctv --cache-type-v", "f16 bf16 q8_0 q4_0 q4_1 iq4_nl q5_0 q5_1", "f16"),
    GGSCOPE_OPTION(CACHE_ON_GPU, VALUE, "-nkvo --no-kv-offload", "on=0 off=1", "on"),
    GGSCOPE_OPTION(TENSOR_OVERRIDE, VALUE, "-ot --override-tensor"),
    GGSCOPE_OPTION(EXPERT_LAYERS_ON_CPU, VALUE, "-ncmoe --n-cpu-moe", .standard = "0", "--n-cpu-moe"),
    { 0 },
};

const struct ggscope_program ggscope_program_llama_bench = {
    .title = "llama.cpp",
    .names = "llama-bench",
    .options = bench,
    .signature = "--no-kv-offload",
    .library = "libllama-bench",
};

static const struct ggscope_program_option simple[] = { GGSCOPE_OPTION(GPU_LAYERS, VALUE, "-ngl"), { 0 } };

const struct ggscope_program ggscope_program_llama_simple = {
    .title = "llama.cpp",
    .names = "llama-simple llama-simple-chat",
    .options = simple,
    .takes_options_first = true,
};

static const struct ggscope_program_option run[] = {
    GGSCOPE_OPTION(GPU_LAYERS, VALUE, "-ngl --ngl -n"),
    GGSCOPE_OPTION(THREADS, VALUE, "-t --threads"),
    { 0 },
};

const struct ggscope_program ggscope_program_llama_run = {
    .title = "llama.cpp",
    .names = "llama-run",
    .options = run,
    .takes_options_first = true,
};
