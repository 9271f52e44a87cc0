/* llama-cpp-python: its server, and the arguments of its class Llama. Both give types by ggml's numbers. */
#include "advice/program.h"

#define CACHE_TYPES "f32=0 f16=1 q4_0=2 q4_1=3 q5_0=6 q5_1=7 q8_0=8 iq4_nl=20 bf16=30"
#define ON_OFF "on=True off=False on=1 off=0 on off on=yes off=no on=y off=n on=t off=f"

#define SETTINGS(X)                                                    \
    X(GPU_LAYERS, "n_gpu_layers", "N_GPU_LAYERS", NULL, "0")           \
    X(THREADS, "n_threads", "N_THREADS", NULL, NULL)                   \
    X(BATCH_THREADS, "n_threads_batch", "N_THREADS_BATCH", NULL, "-1") \
    X(BATCH, "n_batch", "N_BATCH", NULL, "512")                        \
    X(MICRO_BATCH, "n_ubatch", "N_UBATCH", NULL, "512")                \
    X(FLASH_ATTENTION, "flash_attn", "FLASH_ATTN", ON_OFF, "off")      \
    X(CACHE_TYPE_K, "type_k", "TYPE_K", CACHE_TYPES, "f16")            \
    X(CACHE_TYPE_V, "type_v", "TYPE_V", CACHE_TYPES, "f16")            \
    X(CACHE_ON_GPU, "offload_kqv", "OFFLOAD_KQV", ON_OFF, "on")

#define SERVER_ROWS(setting, name, variable, values, standard) \
    GGSCOPE_OPTION(setting, VALUE, "--" name, values, standard), GGSCOPE_OPTION(setting, VARIABLE, variable, values),
#define SCRIPT_ROW(setting, name, variable, values, standard) GGSCOPE_OPTION(setting, KEYWORD, name, values, standard),

static const struct ggscope_program_option server[] = { SETTINGS(SERVER_ROWS){ 0 } };
static const struct ggscope_program_option script[] = { SETTINGS(SCRIPT_ROW){ 0 } };

const struct ggscope_program ggscope_program_python_server = {
    .title = "llama-cpp-python",
    .names = "llama_cpp.server",
    .options = server,
};

/* It has no name: a trace shows it by a Python process with libllama loaded. */
const struct ggscope_program ggscope_program_python_script = {
    .title = "llama-cpp-python",
    .options = script,
};
