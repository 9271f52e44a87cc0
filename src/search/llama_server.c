/* llama-server is measured with its build's llama-bench, on the same model and settings. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "search/loopback.h"
#include "search/search.h"

#define ALL_LAYERS "999"

/* Options that the search never changes, but that bear on the speed. */
static const struct {
    const char *names, *variable, *written;
    char separator; /* llama-bench's for the server's comma, which it would read as a list of tests */
} copied[] = {
    { "-m --model", "LLAMA_ARG_MODEL", "-m", ',' },
    { "-sm --split-mode", "LLAMA_ARG_SPLIT_MODE", "-sm", ',' },
    { "-mg --main-gpu", "LLAMA_ARG_MAIN_GPU", "-mg", ',' },
    { "-ts --tensor-split", "LLAMA_ARG_TENSOR_SPLIT", "-ts", '/' },
    { "--numa", "LLAMA_ARG_NUMA", "--numa", ',' },
    { "-C --cpu-mask", "", "-C", ',' },
    { "--poll", "", "--poll", ',' },
    { "--rpc", "LLAMA_ARG_RPC", "-rpc", ',' },
};

/* The word after the last of these options, or else the variable; NULL without either. */
static const char *option_value(const struct ggscope_invocation *server, const char *names, const char *variable)
{
    const char *value = ggscope_invocation_option(server, names);
    return value || !*variable ? value : ggscope_invocation_variable(server, variable);
}

static bool find_bench(const char *server, struct ggscope_text *out)
{
    char found[PATH_MAX], resolved[PATH_MAX];
    const char *paths[] = { found, resolved };
    if (!ggscope_program_find(server, found, sizeof found) || !realpath(found, resolved))
        return false;
    for (size_t i = GGSCOPE_COUNT(paths); i-- > 0;) {
        ggscope_text_truncate(out, 0);
        ggscope_text_printf(out, "%.*sllama-bench", (int)(basename(paths[i]) - paths[i]), paths[i]);
        if (access(ggscope_text_string(out), X_OK) == 0)
            return true;
    }
    return false;
}

static enum ggscope_status open_server(struct ggscope_search *search, struct ggscope_invocation *own,
                                       struct ggscope_error *err)
{
    const char *server = own->arguments.items[own->program_at];
    const char *model = option_value(own, copied[0].names, copied[0].variable);
    const char *context = option_value(own, "-c --ctx-size", "LLAMA_ARG_CTX_SIZE");
    if (!model || !*model || strchr(model, ','))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "llama-bench needs the server's model as a file: give -m with a path that has no comma");
    if (!find_bench(server, &search->stand_in))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "a server is measured with its build's llama-bench, and there is "
                            "none beside %s",
                            server);
    search->context_tokens = context && *context != '-' ? strtoull(context, NULL, 10) : 0;
    if (option_value(own, "--lora --lora-scaled -md --model-draft -mm --mmproj -tb --threads-batch", ""))
        ggscope_strings_insert(
            &search->notes, search->notes.count,
            "llama-bench has no adapter, draft model, projector or -tb, so those were not measured.");
    return GGSCOPE_OK;
}

static void replace_commas(char *text, char separator)
{
    for (char *comma = text; comma && (comma = strchr(comma, ',')); comma++)
        *comma = separator;
}

/* The two programs differ in their defaults, so llama-bench is told all that is known. */
static void copy_settings(const struct ggscope_invocation *server, struct ggscope_invocation *bench)
{
    static const enum ggscope_program_setting settings[] = {
        GGSCOPE_SETTING_DEVICES,      GGSCOPE_SETTING_BATCH,           GGSCOPE_SETTING_MICRO_BATCH,
        GGSCOPE_SETTING_CACHE_TYPE_K, GGSCOPE_SETTING_CACHE_TYPE_V,    GGSCOPE_SETTING_CACHE_ON_GPU,
        GGSCOPE_SETTING_THREADS,      GGSCOPE_SETTING_FLASH_ATTENTION, GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU,
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(settings); i++) {
        struct ggscope_setting_value value = ggscope_invocation_get(server, settings[i]);
        replace_commas(value.text, '/');
        if (value.text[0] && value.text[0] != '-' && !ggscope_invocation_set(bench, settings[i], value.text, NULL) &&
            strcmp(value.text, "auto") == 0)
            ggscope_invocation_set(bench, settings[i], "on", NULL);
    }
    if (strcmp(ggscope_invocation_get(server, GGSCOPE_SETTING_EXPERTS_ON_CPU).text, "on") == 0)
        ggscope_invocation_set(bench, GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU, ALL_LAYERS, NULL);

    /* The release that made flash attention automatic also put all layers on the GPU by default. */
    struct ggscope_setting_value layers = ggscope_invocation_get(server, GGSCOPE_SETTING_GPU_LAYERS);
    bool is_old = server->knows_build && !ggscope_invocation_accepts(server, GGSCOPE_SETTING_FLASH_ATTENTION, "auto");
    bool is_count = layers.text[0] >= '0' && layers.text[0] <= '9';
    ggscope_invocation_set(bench, GGSCOPE_SETTING_GPU_LAYERS, is_count ? layers.text : is_old ? "0" : ALL_LAYERS, NULL);
}

/* The server adds up its overrides, which can be longer than a setting's text. */
static void copy_overrides(const struct ggscope_invocation *server, struct ggscope_strings *words)
{
    struct ggscope_text all = { 0 };
    ggscope_text_add(&all, "");
    for (size_t i = server->program_at + 1; i + 1 < server->arguments.count; i++)
        if (ggscope_program_lists("-ot --override-tensor", server->arguments.items[i]))
            ggscope_text_printf(&all, "%s%s", all.size ? ";" : "", server->arguments.items[i + 1]);
    const char *variable = ggscope_invocation_variable(server, "LLAMA_ARG_OVERRIDE_TENSOR");
    if (variable && !all.size)
        ggscope_text_add(&all, variable);
    replace_commas(all.data, ';');
    if (all.size)
        ggscope_strings_add_all(words, (const char *[]){ "-ot", all.data, NULL });
    words->failed |= all.failed;
    ggscope_text_free(&all);
}

static enum ggscope_status translate(struct ggscope_search *search, struct ggscope_invocation *server,
                                     struct ggscope_error *err)
{
    struct ggscope_invocation bench;
    struct ggscope_strings *words = &bench.arguments;
    ggscope_invocation_copy(&bench, server);
    while (words->count > bench.program_at)
        ggscope_strings_remove(words, words->count - 1);
    ggscope_strings_insert(words, words->count, "%s", ggscope_text_string(&search->stand_in));
    ggscope_strings_free(&bench.markers);
    bench.program = &ggscope_program_llama_bench;
    bench.knows_build = false;
    if (!words->failed)
        ggscope_invocation_read_build(&bench);

    for (size_t i = 0; i < GGSCOPE_COUNT(copied); i++) {
        const char *value = option_value(server, copied[i].names, copied[i].variable);
        if (value)
            ggscope_strings_add_all(words, (const char *[]){ copied[i].written, value, NULL });
        if (value && !words->failed)
            replace_commas(words->items[words->count - 1], copied[i].separator);
    }
    if (option_value(server, "--no-mmap", ""))
        ggscope_strings_add_all(words, (const char *[]){ "-mmp", "0", NULL });
    copy_overrides(server, words);
    ggscope_strings_add_all(words, (const char *[]){ "-r", "1", "-p", NULL });
    ggscope_strings_insert(words, words->count, "%llu", (unsigned long long)search->prompt_tokens);
    ggscope_strings_insert(words, words->count, "-n");
    ggscope_strings_insert(words, words->count, "%llu", (unsigned long long)search->generation_tokens);
    if (!words->failed)
        copy_settings(server, &bench);
    ggscope_invocation_free(server);
    *server = bench;
    return ggscope_invocation_failed(server) ? ggscope_fail_memory(err) : GGSCOPE_OK;
}

static bool is_changed(const struct ggscope_search *search, const struct ggscope_search_trial *trial,
                       enum ggscope_program_setting setting)
{
    return strcmp(ggscope_invocation_get(&trial->invocation, setting).text,
                  ggscope_invocation_get(&search->trials[0]->invocation, setting).text) != 0;
}

/* llama-bench's context is only as long as its test. So where a GPU's memory is at stake, the server itself must come
 * up, on a port of its own. */
static void vet(struct ggscope_search *search, struct ggscope_search_trial *trial)
{
    bool is_at_stake = false;
    for (enum ggscope_program_setting setting = GGSCOPE_SETTING_USE_GPU;
         setting <= GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU; setting++)
        is_at_stake |= setting != GGSCOPE_SETTING_THREADS && setting != GGSCOPE_SETTING_BATCH_THREADS &&
                       is_changed(search, trial, setting);
    if (!is_at_stake || !trial->profile.gpu_backend[0] ||
        ggscope_loopback_port(&search->port, &search->failure) != GGSCOPE_OK)
        return;

    struct ggscope_quiet_process process = { .limits = ggscope_search_limits(search) };
    struct ggscope_invocation server;
    struct ggscope_strings words = { 0 };
    ggscope_invocation_copy(&server, &trial->invocation);
    ggscope_invocation_remove_options(&server, "--host --port --api-prefix --ssl-key-file --ssl-cert-file --log-file");
    ggscope_invocation_words(&server, &words);
    ggscope_strings_add_all(&words, (const char *[]){ "--host", GGSCOPE_LOOPBACK, "--port", NULL });
    ggscope_strings_insert(&words, words.count, "%d", search->port);
    process.limits.total_ns /= 2; /* the check comes next */
    process.limits.stall_ns = 0;
    search->request.inform("starting llama-server once, on " GGSCOPE_LOOPBACK ":%d, to see that its context fits",
                           search->port);
    if (ggscope_quiet_process_start(&process, &words, NULL, &search->failure) == GGSCOPE_OK) {
        bool is_up = ggscope_loopback_await(&process, search->port, "/health");
        ggscope_quiet_process_stop(&process);
        if (process.state == GGSCOPE_PROCESS_ENDED)
            ggscope_search_blame(search, trial, &process, "");
        else if (!is_up)
            ggscope_strings_insert(&search->notes, search->notes.count,
                                   "The server was not seen to come up in time, so its context may not fit.");
    }
    ggscope_strings_free(&words);
    ggscope_invocation_free(&server);
}

const struct ggscope_search_driver ggscope_driver_llama_server = {
    .title = "llama-bench",
    .open = open_server,
    .translate = translate,
    .vet = vet,
};
