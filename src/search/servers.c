/* whisper-server and llama-cpp-python's server are measured as they are: each run starts one on a private port, and
 * sends it one request. */
#include <stdlib.h>
#include <string.h>

#include "search/loopback.h"
#include "search/search.h"

#define BOUNDARY "ggscope"
#define SAMPLES_PER_S 16000
#define SILENCE_BYTES (2 * SAMPLES_PER_S * 2)

static enum ggscope_status translate(struct ggscope_search *search, struct ggscope_invocation *server,
                                     struct ggscope_error *err)
{
    enum ggscope_status status = ggscope_loopback_port(&search->port, err);
    ggscope_invocation_remove_options(
        server, "--host --port --request-path --inference-path --root_path --api_key --ssl_keyfile --ssl_certfile");
    ggscope_strings_add_all(&server->arguments, (const char *[]){ "--host", GGSCOPE_LOOPBACK, "--port", NULL });
    ggscope_strings_insert(&server->arguments, server->arguments.count, "%d", search->port);
    return status;
}

/* Takes the answer's reference. */
static bool is_answered(json_t *answer, const char *key, struct ggscope_text *why)
{
    const json_t *error = json_object_get(answer, "error");
    const char *message = json_string_value(json_is_object(error) ? json_object_get(error, "message") : error);
    bool has_key = json_object_get(answer, key) != NULL;
    if (message)
        ggscope_text_printf(why, "%.*s", (int)strcspn(message, "\n"), message);
    json_decref(answer);
    return has_key;
}

/* ---- whisper.cpp ---- */

static void add_number(struct ggscope_text *out, uint32_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ggscope_text_add_char(out, (char)(number >> 8 * i));
}

/* A WAV file with one channel of 16 bits. The encoder's work does not depend on what it hears, or on its length. */
static void add_silence(struct ggscope_text *out)
{
    ggscope_text_add(out, "RIFF");
    add_number(out, 36 + SILENCE_BYTES, 4);
    ggscope_text_add(out, "WAVEfmt ");
    add_number(out, 16, 4); /* the size of what follows */
    add_number(out, 1, 2);  /* PCM */
    add_number(out, 1, 2);  /* channels */
    add_number(out, SAMPLES_PER_S, 4);
    add_number(out, 2 * SAMPLES_PER_S, 4); /* bytes a second */
    add_number(out, 2, 2);                 /* bytes a sample */
    add_number(out, 16, 2);                /* bits a sample */
    ggscope_text_add(out, "data");
    add_number(out, SILENCE_BYTES, 4);
    for (size_t i = 0; i < SILENCE_BYTES; i++)
        ggscope_text_add_char(out, '\0');
}

static bool drive_whisper(struct ggscope_search *search, const struct ggscope_search_trial *trial,
                          struct ggscope_quiet_process *server, struct ggscope_search_sample *sample,
                          struct ggscope_text *why)
{
    struct ggscope_text form = { 0 };
    (void)trial;
    (void)sample;
    /* Without a fallback to other temperatures, every run decodes the same tokens. */
    ggscope_text_add(&form, "--" BOUNDARY "\r\nContent-Disposition: form-data; name=\"temperature_inc\"\r\n\r\n0\r\n"
                            "--" BOUNDARY
                            "\r\nContent-Disposition: form-data; name=\"file\"; filename=\"silence.wav\"\r\n\r\n");
    add_silence(&form);
    ggscope_text_add(&form, "\r\n--" BOUNDARY "--\r\n");
    json_t *answer = ggscope_loopback_await(server, search->port, "/")
                         ? ggscope_loopback_post(server, search->port, "/inference",
                                                 "multipart/form-data; boundary=" BOUNDARY, &form)
                         : NULL;
    ggscope_text_free(&form);
    return is_answered(answer, "text", why);
}

const struct ggscope_search_driver ggscope_driver_whisper_server = {
    .title = "a private whisper-server on " GGSCOPE_LOOPBACK,
    .fixed_work = "two seconds of silence, which take little decoding; for your own audio, tune whisper-cli",
    .translate = translate,
    .drive = drive_whisper,
};

/* ---- llama-cpp-python ---- */

static enum ggscope_status open_python(struct ggscope_search *search, struct ggscope_invocation *own,
                                       struct ggscope_error *err)
{
    const char *context = ggscope_invocation_option(own, "--n_ctx");
    search->context_tokens = context ? strtoull(context, NULL, 10) : 2048;
    /* With that file the server ignores its options, and would listen where the file says. */
    return ggscope_invocation_option(own, "--config_file") || getenv("CONFIG_FILE")
               ? ggscope_fail(err, GGSCOPE_ERR_INPUT,
                              "the settings in a config file are out of reach; give --model and the rest as options")
               : GGSCOPE_OK;
}

static enum ggscope_status translate_python(struct ggscope_search *search, struct ggscope_invocation *server,
                                            struct ggscope_error *err)
{
    static const char *const variables[] = { "HOST", "PORT", "API_KEY", "SSL_KEYFILE", "SSL_CERTFILE", NULL };
    for (const char *const *name = variables; *name; name++)
        ggscope_invocation_set_variable(server, *name, NULL, NULL);
    return translate(search, server, err);
}

static bool drive_python(struct ggscope_search *search, const struct ggscope_search_trial *trial,
                         struct ggscope_quiet_process *server, struct ggscope_search_sample *sample,
                         struct ggscope_text *why)
{
    struct ggscope_text prompt = { 0 };
    json_t *answer = NULL;
    (void)trial;
    (void)sample;
    ggscope_search_add_prompt(search, &prompt);
    /* The first token comes with the prompt. */
    if (ggscope_loopback_await(server, search->port, "/v1/models"))
        answer = ggscope_loopback_request(server, search->port, "/v1/completions",
                                          json_pack("{sssIsi}", "prompt", ggscope_text_string(&prompt), "max_tokens",
                                                    (json_int_t)search->generation_tokens + 1, "temperature", 0));
    ggscope_text_free(&prompt);
    return is_answered(answer, "choices", why);
}

const struct ggscope_search_driver ggscope_driver_python_server = {
    .title = "a private llama_cpp.server on " GGSCOPE_LOOPBACK,
    .open = open_python,
    .translate = translate_python,
    .drive = drive_python,
};
