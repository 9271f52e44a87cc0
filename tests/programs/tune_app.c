/* An application that uses the library as one with a static ggml does. It is valid C and C++.
 *
 *   tune-app DEVICE FAMILY SHAPE...
 *
 * It prints the log and then each choice. $PRESET names a preset. Link it with --wrap=dlsym, which hides ggml from the
 * library as a static link would. */
#include <stdio.h>
#include <stdlib.h>

#include <ggscope/static.h>
#include <ggscope/tune.h>

#ifdef __cplusplus
extern "C" {
#endif
void *__real_dlsym(void *library, const char *symbol);
void *__wrap_dlsym(void *library, const char *symbol);
#ifdef __cplusplus
}
#endif

void *__wrap_dlsym(void *library, const char *symbol)
{
    return strncmp(symbol, "gg", 2) == 0 ? NULL : __real_dlsym(library, symbol);
}

static void log_line(enum ggscope_log_level level, const char *line, void *user)
{
    (void)user;
    printf("log %d %s\n", (int)level, line);
}

int main(int argc, char **argv)
{
    struct ggscope *scope = NULL;
    struct ggscope_tuner *tuner = NULL;
    struct ggscope_tuner_options options = GGSCOPE_TUNER_DEFAULTS;
    struct ggscope_error err = { GGSCOPE_OK, "" };

    if (argc < 4 || ggscope_open(NULL, &scope, NULL) != GGSCOPE_ERR_LOAD)
        return 3;
    ggml_backend_load_all();
    ggml_backend_t backend = ggml_backend_init_by_name(argv[1], NULL);
    options.threads = 1;
    options.preset_path = getenv("PRESET");
    options.log = log_line;
    bool is_fine = !ggscope_open_static(&scope, &err) && !ggscope_tuner_open(scope, backend, &options, &tuner, &err);

    for (int i = 3; is_fine && i < argc; i++) {
        const struct ggscope_choice *choice = NULL;
        is_fine = ggscope_choose(tuner, argv[2], argv[i], &choice, &err) == GGSCOPE_OK;
        if (is_fine)
            printf("choice %s cached=%d off=%d on=%d %s\n", choice->name, (int)choice->cached,
                   (int)choice->off->outcome, (int)choice->on->outcome, choice->why);
        fflush(stdout);
    }
    if (!is_fine)
        fprintf(stderr, "%s\n", err.message);
    ggscope_tuner_close(tuner);
    ggscope_close(scope);
    ggml_backend_free(backend);
    return is_fine ? 0 : 2;
}
