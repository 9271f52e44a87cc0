/* ollama's server takes variables, and each model the lines of its Modelfile. */
#include "advice/program.h"

#define ON_OFF "on=1 off=0 on=true off=false"
/* One type serves K and V. A quantized one is ignored unless flash attention is on. */
#define CACHE_TYPES "f16 q8_0 q4_0"

static const struct ggscope_program_option options[] = {
    GGSCOPE_OPTION(USE_VULKAN, VARIABLE, "OLLAMA_VULKAN", ON_OFF, .needs = "OLLAMA_VULKAN"),
    GGSCOPE_OPTION(GPU_LAYERS, MODELFILE, "num_gpu"),
    GGSCOPE_OPTION(THREADS, MODELFILE, "num_thread"),
    GGSCOPE_OPTION(MICRO_BATCH, MODELFILE, "num_batch", .standard = "512"),
    GGSCOPE_OPTION(FLASH_ATTENTION, VARIABLE, "OLLAMA_FLASH_ATTENTION", ON_OFF),
    GGSCOPE_OPTION(CACHE_TYPE_K, VARIABLE, "OLLAMA_KV_CACHE_TYPE", CACHE_TYPES, "f16"),
    GGSCOPE_OPTION(CACHE_TYPE_V, VARIABLE, "OLLAMA_KV_CACHE_TYPE", CACHE_TYPES, "f16"),
    { 0 },
};

const struct ggscope_program ggscope_program_ollama = {
    .title = "ollama",
    .names = "ollama",
    .options = options,
    .variable_prefix = "OLLAMA_",
    .signature = "OLLAMA_HOST",
    .computes_in_workers = true,
};
