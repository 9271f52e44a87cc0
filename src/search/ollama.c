/* ollama is measured on a server of our own. Its store is a temporary folder with a copy of one model's manifest and
 * links to its blobs, so nothing that it does at start-up can reach the user's. */
#include <errno.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "search/loopback.h"
#include "search/search.h"

#define MANIFEST_LIMIT_BYTES (1 << 20)
#define PROMPT_LIMIT_BYTES 65536
#define MANIFESTS "/manifests/"

static bool find_store(const struct ggscope_invocation *own, char out[PATH_MAX])
{
    const char *given = ggscope_invocation_variable(own, "OLLAMA_MODELS"), *home = getenv("HOME");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.ollama/models", home ? home : "");
    if (given && *given)
        return realpath(given, out) != NULL;
    /* The second is where the system's service keeps them. */
    return realpath(path, out) || realpath("/usr/share/ollama/.ollama/models", out);
}

/* From "HOST/NAMESPACE/MODEL/TAG" to ollama's spelling, which has a colon before the tag. */
static void name_model(const char *path, struct ggscope_text *out)
{
    ggscope_text_truncate(out, 0);
    ggscope_text_printf(out, "%.*s:%s", (int)(basename(path) - path - 1), path, basename(path));
}

/* A name may leave out the tag "latest", the host, and then the namespace "library". */
static bool is_named(const char *whole, const char *wanted)
{
    const char *without_host = strchr(whole, '/') + 1;
    const char *spellings[] = { whole, without_host,
                                ggscope_starts_with(without_host, "library/") ? strchr(without_host, '/') + 1 : whole };
    for (size_t i = 0; i < GGSCOPE_COUNT(spellings); i++)
        if (strncasecmp(spellings[i], wanted, strlen(wanted)) == 0 &&
            (!spellings[i][strlen(wanted)] || strcmp(spellings[i] + strlen(wanted), ":latest") == 0))
            return true;
    return false;
}

static enum ggscope_status link_blob(const struct ggscope_search *search, const char *store, const char *manifest,
                                     const json_t *layer, struct ggscope_error *err)
{
    const char *digest = json_string_value(json_object_get(layer, "digest"));
    if (!digest || !ggscope_starts_with(digest, "sha256:") || strlen(digest) != strlen("sha256:") + 64 ||
        strspn(digest + strlen("sha256:"), "0123456789abcdef") != 64)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is damaged: its config or a layer has no SHA-256 digest",
                            manifest);
    char from[PATH_MAX + 96], to[PATH_MAX + 96];
    snprintf(from, sizeof from, "%s/blobs/sha256-%s", store, digest + strlen("sha256:"));
    snprintf(to, sizeof to, "%s/models/blobs/%s", search->folder, basename(from));
    return access(from, R_OK) == 0 && (symlink(from, to) == 0 || errno == EEXIST)
               ? GGSCOPE_OK
               : ggscope_fail(err, GGSCOPE_ERR_IO, "cannot use %s: %s", from, strerror(errno));
}

static enum ggscope_status copy_model(const struct ggscope_search *search, const char *store, const char *manifest,
                                      struct ggscope_error *err)
{
    struct ggscope_text bytes = { 0 };
    char path[2 * PATH_MAX];
    enum ggscope_status status = ggscope_file_read(manifest, MANIFEST_LIMIT_BYTES, &bytes, err);
    const char *relative = manifest + strlen(store);
    snprintf(path, sizeof path, "%s/models%.*s", search->folder, (int)(basename(relative) - relative), relative);
    if (status == GGSCOPE_OK)
        status = ggscope_folder_create(path, err);
    snprintf(path, sizeof path, "%s/models%s", search->folder, relative);
    if (status == GGSCOPE_OK)
        status = ggscope_file_replace(path, bytes.data, bytes.size, err);
    snprintf(path, sizeof path, "%s/models/blobs", search->folder);
    if (status == GGSCOPE_OK)
        status = ggscope_folder_create(path, err);

    json_error_t cause;
    json_t *document = json_loadb(ggscope_text_string(&bytes), bytes.size, JSON_ALLOW_NUL, &cause);
    json_t *layers = json_object_get(document, "layers");
    if (status == GGSCOPE_OK && !document)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is damaged at line %d: %s", manifest, cause.line, cause.text);
    if (status == GGSCOPE_OK)
        status = link_blob(search, store, manifest, json_object_get(document, "config"), err);
    for (size_t i = 0; status == GGSCOPE_OK && i < json_array_size(layers); i++)
        status = link_blob(search, store, manifest, json_array_get(layers, i), err);
    if (status == GGSCOPE_OK && !json_array_size(layers))
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no weights on this machine", search->stand_in.data);
    json_decref(document);
    ggscope_text_free(&bytes);
    return status;
}

static enum ggscope_status take_model(struct ggscope_search *search, const char *store, const char *wanted,
                                      struct ggscope_error *err)
{
    struct ggscope_text pattern = { 0 }, name = { 0 }, names = { 0 };
    glob_t found = { 0 };
    const char *manifest = NULL;
    for (const char *c = store; *c; c++)
        ggscope_text_printf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
    ggscope_text_add(&pattern, MANIFESTS "*/*/*/*");
    size_t count = glob(ggscope_text_string(&pattern), 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count && !manifest; i++) {
        name_model(found.gl_pathv[i] + strlen(store) + strlen(MANIFESTS), &name);
        if (name.failed)
            break;
        ggscope_text_printf(&names, "%s%s", i ? ", " : "", basename(name.data));
        if (wanted ? is_named(name.data, wanted) : count == 1)
            manifest = found.gl_pathv[i];
    }
    enum ggscope_status status;
    ggscope_text_add(&search->stand_in, ggscope_text_string(&name));
    if (manifest && !search->stand_in.failed)
        status = copy_model(search, store, manifest, err);
    else if (wanted || !count)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no model%s%s%s%s", store, wanted ? " named " : "",
                              wanted ? wanted : "", count ? ", only " : "", ggscope_text_string(&names));
    else
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "say with --model which model to measure: %s",
                              ggscope_text_string(&names));
    globfree(&found);
    ggscope_text_free(&pattern);
    ggscope_text_free(&name);
    ggscope_text_free(&names);
    return status;
}

/* `ollama run MODEL PROMPT` only talks to a server, so it stands for `ollama serve` with that model and prompt. */
static enum ggscope_status open_ollama(struct ggscope_search *search, struct ggscope_invocation *own,
                                       struct ggscope_error *err)
{
    struct ggscope_strings *words = &own->arguments;
    const char *verb = words->items[own->program_at + 1], *model = search->request.model;
    char store[PATH_MAX];
    if (!verb || !ggscope_program_lists("run serve start", verb))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "of ollama, tune takes 'ollama serve' or 'ollama run MODEL'");
    bool has_model = false;
    for (size_t i = own->program_at + 2; i < words->count; i++) {
        if (words->items[i][0] == '-')
            i += ggscope_program_lists("--format --keepalive --dimensions", words->items[i]);
        else if (has_model)
            ggscope_text_printf(&search->prompt, "%s%s", search->prompt.size ? " " : "", words->items[i]);
        else
            model = words->items[i], has_model = true;
    }
    if (search->prompt.size > PROMPT_LIMIT_BYTES)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the prompt is over %d bytes; use --tokens", PROMPT_LIMIT_BYTES);
    if (!find_store(own, store))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "found no folder of ollama's models; set OLLAMA_MODELS to it");
    enum ggscope_status status = take_model(search, store, model, err);
    while (words->count > own->program_at + 1)
        ggscope_strings_remove(words, words->count - 1);
    ggscope_strings_insert(words, words->count, "serve");
    return status;
}

static void set_path(struct ggscope_invocation *command, const char *name, const char *folder, const char *rest)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s%s", folder, rest);
    ggscope_invocation_set_variable(command, name, path, NULL);
}

static enum ggscope_status translate(struct ggscope_search *search, struct ggscope_invocation *command,
                                     struct ggscope_error *err)
{
    const char *home = getenv("HOME");
    char host[32];
    enum ggscope_status status = ggscope_loopback_port(&search->port, err);
    snprintf(host, sizeof host, GGSCOPE_LOOPBACK ":%d", search->port);
    ggscope_invocation_set_variable(command, "OLLAMA_HOST", host, NULL);
    ggscope_invocation_set_variable(command, "OLLAMA_NO_CLOUD", "1", NULL);
    ggscope_invocation_set_variable(command, "OLLAMA_NOPRUNE", "1", NULL);
    set_path(command, "OLLAMA_MODELS", search->folder, "/models");
    set_path(command, "HOME", search->folder, ""); /* where it would put a key */
    /* The drivers' caches of compiled kernels stay the user's. */
    if (home && !getenv("CUDA_CACHE_PATH"))
        set_path(command, "CUDA_CACHE_PATH", home, "/.nv/ComputeCache");
    if (home && !getenv("XDG_CACHE_HOME"))
        set_path(command, "XDG_CACHE_HOME", home, "/.cache");
    return status;
}

static uint64_t number_in(const json_t *object, const char *key)
{
    json_int_t number = json_integer_value(json_object_get(object, key));
    return number > 0 ? (uint64_t)number : 0;
}

/* A request's options say the same as a Modelfile's lines. */
static json_t *generate(struct ggscope_search *search, const struct ggscope_search_trial *trial,
                        struct ggscope_quiet_process *server, const char *prompt, uint64_t tokens,
                        struct ggscope_text *why)
{
    const struct ggscope_strings *lines = &trial->invocation.elsewhere;
    json_t *options = json_pack("{sIsisi}", "num_predict", (json_int_t)tokens, "seed", 1, "temperature", 0);
    for (size_t i = 0; i < lines->count; i++) {
        char name[64];
        const char *start = lines->items[i] + strlen("PARAMETER "), *value = strrchr(lines->items[i], ' ');
        snprintf(name, sizeof name, "%.*s", (int)(value - start), start);
        json_object_set_new(options, name, json_integer(strtoll(value, NULL, 10)));
    }
    json_t *body = json_pack("{sssssbsbsiso}", "model", search->stand_in.data, "prompt", prompt, "raw",
                             !search->prompt.size, "stream", 0, "keep_alive", -1, "options", options);
    if (!body) {
        ggscope_text_add(why, "the model's name or the prompt is not UTF-8");
        return NULL;
    }
    json_t *answer = ggscope_loopback_request(server, search->port, "/api/generate", body);
    const char *error = json_string_value(json_object_get(answer, "error"));
    if (!error)
        return answer;
    ggscope_text_printf(why, "%.*s", (int)strcspn(error, "\n"), error);
    json_decref(answer);
    return NULL;
}

static bool drive(struct ggscope_search *search, const struct ggscope_search_trial *trial,
                  struct ggscope_quiet_process *server, struct ggscope_search_sample *sample, struct ggscope_text *why)
{
    struct ggscope_text prompt = { 0 };
    ggscope_search_add_prompt(search, &prompt);

    /* The first request loads the model and warms it up. */
    json_t *first = ggscope_loopback_await(server, search->port, "/api/version")
                        ? generate(search, trial, server, "Hello", 2, why)
                        : NULL;
    json_t *answer = first ? generate(search, trial, server, ggscope_text_string(&prompt),
                                      search->generation_tokens ? search->generation_tokens : 1, why)
                           : NULL;
    json_t *loaded = answer ? ggscope_loopback_request(server, search->port, "/api/ps", NULL) : NULL;
    const json_t *model = json_array_get(json_object_get(loaded, "models"), 0);
    sample->phases[GGSCOPE_SEARCH_PROMPT].count = number_in(answer, "prompt_eval_count");
    sample->phases[GGSCOPE_SEARCH_PROMPT].elapsed_ns = number_in(answer, "prompt_eval_duration");
    /* The first token comes with the prompt. */
    if (number_in(answer, "eval_count") > 1) {
        sample->phases[GGSCOPE_SEARCH_GENERATION].count = number_in(answer, "eval_count");
        sample->phases[GGSCOPE_SEARCH_GENERATION].elapsed_ns = number_in(answer, "eval_duration");
    }
    double gpu_bytes = (double)number_in(model, "size_vram");
    sample->gpu_bytes = gpu_bytes > 0 ? gpu_bytes : NAN;
    sample->host_bytes = model ? (double)number_in(model, "size") - gpu_bytes : NAN;
    if (!trial->parent && model)
        search->context_tokens = number_in(model, "context_length");
    else if (model && number_in(model, "context_length") < search->context_tokens)
        ggscope_text_add(why, "ollama shortened the context");

    bool has_answer = answer != NULL;
    json_decref(first);
    json_decref(answer);
    json_decref(loaded);
    ggscope_text_free(&prompt);
    return has_answer;
}

const struct ggscope_search_driver ggscope_driver_ollama = {
    .title = "a private ollama server on " GGSCOPE_LOOPBACK,
    .open = open_ollama,
    .translate = translate,
    .drive = drive,
};
