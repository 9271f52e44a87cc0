/* Credentials in the forms in which people pass them, and what must not be taken for one. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/secrets.h"

static const struct {
    const char *previous, *word, *hidden; /* `hidden` is NULL if the word stays */
} rows[] = {
    { "--api-key", "s3cr3t", "HIDDEN" },
    { "--api_key", "two words", "HIDDEN" },
    { "-hft", "s3cr3t", "HIDDEN" },
    { "--db-pass", "s3cr3t", "HIDDEN" },
    { "-u", "me:s3cr3t", "HIDDEN" },
    { NULL, "--user=me:s3cr3t", "--user=HIDDEN" },
    { NULL, "--hf-token=s3cr3t", "--hf-token=HIDDEN" },
    { "env", "PGPASSWORD=two words", "PGPASSWORD=HIDDEN" },
    { "-e", "AWS_SECRET_ACCESS_KEY=a/b+c", "AWS_SECRET_ACCESS_KEY=HIDDEN" },
    /* in a script */
    { "-c", "prog --api-key s3cr3t -n 1", "prog --api-key HIDDEN -n 1" },
    { "-c", "A=1 HF_TOKEN=s3cr3t prog", "A=1 HF_TOKEN=HIDDEN prog" },
    { "-c", "HF_TOKEN=s3cr3t prog -n 1", "HF_TOKEN=HIDDEN prog -n 1" },
    { "-lc", "export LLAMA_API_KEY=\"a b\";prog", "export LLAMA_API_KEY=\"HIDDEN\";prog" },
    { "-c", "prog --api-key 'a b'c\\ d,e&&next", "prog --api-key 'HIDDEN'&&next" },
    { "-c", "prog --api-key \"a\\\"b c\" -n 1", "prog --api-key \"HIDDEN\" -n 1" },
    { "-c", "prog --api-key \\\n  s3cr3t", "prog --api-key \\\n  HIDDEN" },
    { "-c", "prog --api-key\ts3cr3t\nnext", "prog --api-key\tHIDDEN\nnext" },
    { "-c", "ssh a 'prog -hft s3cr3t'", "ssh a 'prog -hft HIDDEN'" },
    { "-c", "curl -u me:s3cr3t x", "curl -u HIDDEN x" },
    { "-c", "login(token='s3cr3t', n=1)", "login(token='HIDDEN', n=1)" },
    { "-c", "api_key = \"s3cr3t\"; run()", "api_key = \"HIDDEN\"; run()" },
    { "-c", "os.environ['HF_TOKEN'] = 's3cr3t'", "os.environ['HF_TOKEN'] = 'HIDDEN'" },
    { "-c", "run(['prog', '--api-key', 's3cr3t'])", "run(['prog', '--api-key', 'HIDDEN'])" },
    /* headers, JSON and URLs */
    { "-H", "Authorization: Basic czNjcjN0", "Authorization: HIDDEN" },
    { "-c", "curl -H 'X-Api-Key: s3cr3t' x", "curl -H 'X-Api-Key: HIDDEN' x" },
    { "--header", "Bearer s3cr3t", "Bearer HIDDEN" },
    { NULL, "{\"apiKey\":\"s3 cr3t\",\"n\":1}", "{\"apiKey\":\"HIDDEN\",\"n\":1}" },
    { NULL, "{\"api_keys\": [\"a\", \"b\"]}", "{\"api_keys\": [HIDDEN]}" },
    { "-c", "prog \"{\\\"token\\\": \\\"s3cr3t\\\"}\"", "prog \"{\\\"token\\\": \\\"HIDDEN\\\"}\"" },
    { "-mu", "https://me:s3@cr3t@host/m.gguf", "https://HIDDEN@host/m.gguf" },
    { NULL, "HTTPS_PROXY=http://me:s3cr3t@host:1", "HTTPS_PROXY=http://HIDDEN@host:1" },
    { "-mu", "https://host/m?a=1&X-Amz-Signature=s3cr3t&b=2", "https://host/m?a=1&X-Amz-Signature=HIDDEN&b=2" },
    { NULL, "hf_abcdefghijklmnopqrstuvwxyzABCDEFGH", "HIDDEN" },
    { "-x", "a,sk-proj-abcdefghijklmnopqrst", "a,HIDDEN" },
    /* other tools' habits */
    { "-c", "docker run -e HF_TOKEN=s3cr3t image", "docker run -e HF_TOKEN=HIDDEN image" },
    { "-c", "HF_TOKEN=$'s3cr3t x' prog", "HF_TOKEN=HIDDEN prog" },
    { "-c", "prog --api-key=s3cr3t -n 1", "prog --api-key=HIDDEN -n 1" },
    { "-c", "prog \"--api-key\" \"s3cr3t\"", "prog \"--api-key\" \"HIDDEN\"" },
    { "-c", "prog \"--api-key=s3cr3t\" -n 1", "prog \"--api-key=HIDDEN\" -n 1" },
    { "-S", "HF_TOKEN=s3cr3t prog -n 1", "HF_TOKEN=HIDDEN prog -n 1" },
    { "--command", "HF_TOKEN=s3cr3t prog -n 1", "HF_TOKEN=HIDDEN prog -n 1" },
    { NULL, "--setenv=HF_TOKEN=s3cr3t", "--setenv=HF_TOKEN=HIDDEN" },
    { NULL, "--export=ALL,HF_TOKEN=s3cr3t", "--export=ALL,HF_TOKEN=HIDDEN" },
    { NULL, "OPENAI_API_KEY_2=s3cr3t", "OPENAI_API_KEY_2=HIDDEN" },
    { NULL, "--apikeys=s3cr3t", "--apikeys=HIDDEN" },
    { "--pwd", "s3cr3t", "HIDDEN" },
    { "-c", "set -x HF_TOKEN s3cr3t; prog", "set -x HF_TOKEN HIDDEN; prog" },
    { "HF_TOKEN", "s3cr3t", "HIDDEN" },
    { "-H", "authorization: bearer s3cr3t", "authorization: HIDDEN" },
    { "-c", "HF_TOKEN=$(echo s3cr3t) prog", "HF_TOKEN=HIDDEN prog" },
    { "-c", "prog --api-key `echo s3cr3t` -n 1", "prog --api-key HIDDEN -n 1" },
    { "-c", "os.putenv('HF_TOKEN', 's3cr3t')", "os.putenv('HF_TOKEN', 'HIDDEN')" },
    { "-c", "curl -su me:s3cr3t x", "curl -su HIDDEN x" },
    { "-su", "me:s3cr3t", "HIDDEN" },
    { NULL, "-ume:s3cr3t", "-ume:HIDDEN" },
    { "-H", "token: s3cr3t", "token: HIDDEN" },
    { NULL, "{token: \"s3cr3t\"}", "{token: \"HIDDEN\"}" },
    { NULL, "{\"token\":\n \"s3cr3t\"}", "{\"token\":\n \"HIDDEN\"}" },
    { NULL, "http_proxy=me:s3cr3t@host:80", "http_proxy=HIDDEN@host:80" },
    { "-mu", "https://me:a/s3cr3t@host/m", "https://HIDDEN@host/m" },
    { "-mu", "https://host/m?jwt=s3cr3t", "https://host/m?jwt=HIDDEN" },
    { NULL, "Server=a;Pwd=s3cr3t;", "Server=a;Pwd=HIDDEN;" },
    { NULL, "API_KEY_PROD=s3cr3t", "API_KEY_PROD=HIDDEN" },
    { NULL, "HF_TOKEN_READ=s3cr3t", "HF_TOKEN_READ=HIDDEN" },
    { "-b", "session=s3cr3t; a=1", "HIDDEN" },
    { "-c", "curl -sb 'session=s3cr3t; a=1' x", "curl -sb 'HIDDEN' x" },
    { "-c", "gh auth login --with-token <<< s3cr3t; prog", "gh auth login --with-token <<< HIDDEN; prog" },
    { "-c", "echo s3cr3t | docker login --password-stdin", "echo HIDDEN | docker login --password-stdin" },
    { "-c", "printf %s 's3cr3t'|hf auth login && prog", "printf HIDDEN |hf auth login && prog" },
    /* no credentials */
    { "-b", "512", NULL },
    { NULL, "-b=512", NULL },
    { "-c", "prog -b 512 -ot a=CPU", NULL },
    { "-c", "echo Hello | prog; hf auth login", NULL },
    { NULL, "LLAMA_ARG_API_KEY_FILE=keys.txt", NULL },
    { "-mu", "https://host:8080/a@b/m.gguf", NULL },
    { "run", "image:tag@sha256:12ab", NULL },
    { "-hf", "owner/model:Q4_K_M", NULL },
    { "-p", "Is HF_TOKEN set?", NULL },
    { NULL, "PWD=/home", NULL },
    { "--api-key-file", "keys.txt", NULL },
    { "--max-tokens", "8", NULL },
    { "--bypass", "1", NULL },
    { "-u", "nobody", NULL },
    { "--override-kv", "tokenizer.ggml.add_bos_token=bool:false", NULL },
    { "-p", "The key: a token is a secret. Pass it on.", NULL },
    { "-m", "hf_model_with_a_long_name.gguf", NULL },
    { "-mu", "https://host/a@b/m.gguf", NULL },
    { "-ot", "blk\\.1\\.ffn_.*=CPU", NULL },
    { "-c", "prog --api-key", NULL },
};

static void each_form_is_hidden_once_and_nothing_else(void **state)
{
    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        struct ggscope_text once = { 0 }, twice = { 0 };
        ggscope_secrets_hide(rows[i].previous, rows[i].word, &once);
        assert_string_equal(ggscope_text_string(&once), rows[i].hidden ? rows[i].hidden : rows[i].word);
        ggscope_secrets_hide(rows[i].previous, ggscope_text_string(&once), &twice);
        assert_string_equal(ggscope_text_string(&twice), ggscope_text_string(&once));
        ggscope_text_free(&once);
        ggscope_text_free(&twice);
    }
}

/* An argument may end anywhere, in an open quote too. The sanitizers see any reading past it. */
static void a_word_that_is_cut_short_shows_no_more(void **state)
{
    (void)state;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++) {
        for (size_t size = 0; size < strlen(rows[i].word); size++) {
            struct ggscope_text out = { 0 };
            char *word = strndup(rows[i].word, size);
            ggscope_secrets_hide(rows[i].previous, word, &out);
            bool is_known_by_what_follows = strstr(rows[i].word, "@host") || strchr(rows[i].word, '|');
            if (!is_known_by_what_follows && strstr(ggscope_text_string(&out), "s3cr3t"))
                fail_msg("%s", out.data);
            free(word);
            ggscope_text_free(&out);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_is_hidden_once_and_nothing_else),
        cmocka_unit_test(a_word_that_is_cut_short_shows_no_more),
    };
    return HARNESS_RUN(tests);
}
