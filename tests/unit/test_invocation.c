/* Reading and changing the settings of each known program. */
#include "harness.h"

#include <string.h>

#include "advice/invocation.h"
#include "base/array.h"
#include "record/write/facts.h"

#define NEW_LLAMA "'set Flash Attention use' --kv-offload --cpu-moe --n-cpu-moe"
#define OLD ""
#define S(name) GGSCOPE_SETTING_##name

/* `build` has the texts in its files, or is NULL if they were not read. */
static void start(struct ggscope_invocation *out, const char *command, const char *variables, const char *build)
{
    struct ggscope_strings arguments = { 0 }, environment = { 0 };
    ggscope_strings_add_command(&arguments, command);
    ggscope_strings_add_command(&environment, variables ? variables : "");
    ggscope_invocation_init(out, GGSCOPE_STRINGS_ITEMS(&arguments), GGSCOPE_STRINGS_ITEMS(&environment));
    ggscope_strings_add_command(&out->markers, build ? build : "");
    out->knows_build = build != NULL;
    ggscope_strings_free(&arguments);
    ggscope_strings_free(&environment);
}

static const struct {
    const char *command, *variables, *build;
    enum ggscope_program_setting setting;
    const char *before, *value;
    const char *typed, *after; /* NULL if the build cannot take the value */
} rows[] = {
    { "llama-cli -m m", NULL, NULL, S(GPU_LAYERS), "", "9", "-ngl 9", "llama-cli -m m -ngl 9" },
    { "/x/llama-cli --gpu-layers 1 -m m -ngl 2", NULL, NULL, S(GPU_LAYERS), "2", "9", "--gpu-layers 9",
      "/x/llama-cli --gpu-layers 9 -m m" },
    { "llama-cli --n_gpu_layers 1", NULL, NULL, S(GPU_LAYERS), "1", "9", "--n_gpu_layers 9",
      "llama-cli --n_gpu_layers 9" },
    { "llama-cli -p -t -t 8", NULL, NULL, S(THREADS), "8", "2", "-t 2", "llama-cli -p -t -t 2" },
    { "nice -n 1 taskset -c 0 llama-cli -t", NULL, NULL, S(THREADS), "", "1", "-t 1",
      "nice -n 1 taskset -c 0 llama-cli -t 1" },
    { "llama-server", "LLAMA_ARG_UBATCH=64 LLAMA_ARG_MODEL=m HOME=/x", NULL, S(MICRO_BATCH), "64", "128", "-ub 128",
      "env -u LLAMA_ARG_UBATCH LLAMA_ARG_MODEL=m llama-server -ub 128" },
    { "env A=1 LLAMA_ARG_THREADS=8 llama-cli", NULL, NULL, S(THREADS), "8", "2", "-t 2",
      "env -u LLAMA_ARG_THREADS A=1 llama-cli -t 2" },
    { "llama-cli --api-key k -p 'a $b'", NULL, NULL, S(CACHE_TYPE_V), "f16", "q8_0", "-ctv q8_0",
      "llama-cli --api-key HIDDEN -p 'a $b' -ctv q8_0" },
    { "llama-cli", NULL, NULL, S(CACHE_TYPE_K), "f16", "q6_K", NULL, NULL },
    /* -fa took no value, and then took one */
    { "llama-cli -m m", NULL, NEW_LLAMA, S(FLASH_ATTENTION), "auto", "on", "-fa on", "llama-cli -m m -fa on" },
    { "llama-cli -fa 1 -m m", NULL, NEW_LLAMA, S(FLASH_ATTENTION), "on", "off", "-fa off", "llama-cli -fa off -m m" },
    { "llama-cli -m m", NULL, OLD, S(FLASH_ATTENTION), "off", "on", "-fa", "llama-cli -m m -fa" },
    { "llama-cli -fa -m m", NULL, OLD, S(FLASH_ATTENTION), "on", "off", "remove -fa", "llama-cli -m m" },
    { "llama-cli -m m", NULL, OLD, S(FLASH_ATTENTION), "off", "auto", NULL, NULL },
    { "llama-cli -m m", NULL, NULL, S(FLASH_ATTENTION), "", "on", NULL, NULL },
    { "llama-cli -fa auto", NULL, NULL, S(FLASH_ATTENTION), "auto", "on", "-fa on", "llama-cli -fa on" },
    { "llama-cli -nkvo -m m", NULL, NEW_LLAMA, S(CACHE_ON_GPU), "off", "on", "--kv-offload",
      "llama-cli --kv-offload -m m" },
    { "llama-cli -nkvo -m m", NULL, OLD, S(CACHE_ON_GPU), "off", "on", "remove -nkvo", "llama-cli -m m" },
    { "llama-cli", "LLAMA_ARG_NO_KV_OFFLOAD=1", OLD, S(CACHE_ON_GPU), "off", "on", "unset LLAMA_ARG_NO_KV_OFFLOAD",
      "env -u LLAMA_ARG_NO_KV_OFFLOAD llama-cli" },
    { "llama-cli -ot a=CPU -ot b=CPU", NULL, OLD, S(TENSOR_OVERRIDE), "b=CPU", NULL, "remove -ot", "llama-cli" },
    { "llama-cli", NULL, OLD, S(EXPERT_LAYERS_ON_CPU), "", "3", NULL, NULL },
    { "llama-bench -fa 0,1", NULL, OLD, S(FLASH_ATTENTION), "0,1", "on", "-fa 1", "llama-bench -fa 1" },
    { "llama-bench", NULL, "'--flash-attn <on|off|auto>'", S(FLASH_ATTENTION), "auto", "off", "-fa off",
      "llama-bench -fa off" },
    { "llama-bench -nkvo 1", NULL, NULL, S(CACHE_ON_GPU), "off", "on", "-nkvo 0", "llama-bench -nkvo 0" },
    { "llama-simple -m m hello", NULL, NULL, S(GPU_LAYERS), "", "9", "-ngl 9", "llama-simple -ngl 9 -m m hello" },
    { "ollama serve", "OLLAMA_KV_CACHE_TYPE=q4_0 OLLAMA_API_KEY=k", OLD, S(CACHE_TYPE_K), "q4_0", "q8_0",
      "OLLAMA_KV_CACHE_TYPE=q8_0", "env OLLAMA_API_KEY=HIDDEN OLLAMA_KV_CACHE_TYPE=q8_0 ollama serve" },
    { "ollama serve", NULL, OLD, S(CACHE_TYPE_K), "f16", "q5_1", NULL, NULL },
    { "ollama serve", NULL, OLD, S(GPU_LAYERS), "", "9", "PARAMETER num_gpu 9", "ollama serve" },
    { "whisper-cli -ng a.wav", NULL, NULL, S(USE_GPU), "off", "on", "remove -ng", "whisper-cli a.wav" },
    { "whisper-cli -fa", NULL, "--no-flash-attn", S(FLASH_ATTENTION), "on", "off", "-nfa", "whisper-cli -nfa" },
    { "whisper-cli -fa", NULL, OLD, S(FLASH_ATTENTION), "on", "off", "remove -fa", "whisper-cli" },
    { "sd-cli -p x", NULL, "--vae-conv-direct", S(VAE_CONV_DIRECT), "off", "on", "--vae-conv-direct",
      "sd-cli -p x --vae-conv-direct" },
    { "sd -p x", NULL, OLD, S(VAE_CONV_DIRECT), "", "on", NULL, NULL },
    { "sd --vae-on-cpu -n --vae-on-cpu", NULL, NULL, S(VAE_ON_CPU), "on", NULL, "remove --vae-on-cpu",
      "sd -n --vae-on-cpu" },
    { "python3 -m llama_cpp.server --type_k=7", NULL, NULL, S(CACHE_TYPE_K), "q5_1", "q8_0", "--type_k 8",
      "python3 -m llama_cpp.server --type_k 8" },
    { "python3 -m llama_cpp.server", "OFFLOAD_KQV=false", NULL, S(CACHE_ON_GPU), "off", "on", "--offload_kqv True",
      "env -u OFFLOAD_KQV python3 -m llama_cpp.server --offload_kqv True" },
    { "./mine -t 8", NULL, NULL, S(THREADS), "", "2", NULL, NULL },
};

static void a_setting_is_read_and_then_stands_once(void **state)
{
    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_invocation original, changed;
        struct ggscope_text typed = { 0 }, command = { 0 };
        start(&original, rows[i].command, rows[i].variables, rows[i].build);
        ggscope_invocation_copy(&changed, &original);
        assert_int_equal(ggscope_invocation_set(&changed, rows[i].setting, rows[i].value, &typed),
                         rows[i].after != NULL);
        assert_string_equal(ggscope_invocation_get(&original, rows[i].setting).text, rows[i].before);
        ggscope_invocation_print(&changed, &command);
        assert_string_equal(ggscope_text_string(&typed), rows[i].typed ? rows[i].typed : "");
        assert_string_equal(command.data, rows[i].after ? rows[i].after : rows[i].command);
        if (rows[i].after && rows[i].value)
            assert_string_equal(ggscope_invocation_get(&changed, rows[i].setting).text, rows[i].value);
        ggscope_text_free(&typed);
        ggscope_text_free(&command);
        ggscope_invocation_free(&original);
        ggscope_invocation_free(&changed);
    }
}

static void the_words_to_run_keep_their_credentials(void **state)
{
    (void)state;
    struct ggscope_invocation invocation;
    struct ggscope_strings words = { 0 };
    start(&invocation, "llama-server --api-key k", NULL, NULL);
    ggscope_invocation_words(&invocation, &words);
    assert_string_equal(words.items[2], "k");
    ggscope_strings_free(&words);
    ggscope_invocation_free(&invocation);
}

static void a_trace_records_each_variable_that_a_table_reads(void **state)
{
    (void)state;
#define ADDRESS(name) &ggscope_program_##name,
    const struct ggscope_program *const programs[] = { GGSCOPE_PROGRAMS(ADDRESS) };
    for (size_t i = 0; i < GGSCOPE_COUNT(programs); i++)
        for (const struct ggscope_program_option *row = programs[i]->options; row->setting; row++)
            if (row->form == GGSCOPE_FORM_VARIABLE && !ggscope_variable_is_recorded(row->names))
                fail_msg("%s", row->names);
    assert_false(ggscope_variable_is_recorded("HF_TOKEN=x"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_setting_is_read_and_then_stands_once),
        cmocka_unit_test(the_words_to_run_keep_their_credentials),
        cmocka_unit_test(a_trace_records_each_variable_that_a_table_reads),
    };
    return HARNESS_RUN(tests);
}
