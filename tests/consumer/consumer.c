/* consumer LIBGGML: prints which convolution is faster on that ggml's best backend. */
#include <dlfcn.h>
#include <ggscope/tune.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *ggml = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!ggml)
        return 2;
    struct ggml_backend *(*init_best)(void) = (struct ggml_backend * (*)(void)) dlsym(ggml, "ggml_backend_init_best");

    struct ggscope *scope = NULL;
    struct ggscope_tuner *tuner = NULL;
    const struct ggscope_choice *choice = NULL;
    struct ggscope_error err;
    if (ggscope_open(ggml, &scope, &err) || ggscope_tuner_open(scope, init_best(), NULL, &tuner, &err) ||
        ggscope_choose(tuner, "conv2d", "w=8,h=8,ic=4,oc=4,k=3", &choice, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("%s, valid: %d\n", choice->name, choice->off->outcome == GGSCOPE_OUTCOME_VALID);
    ggscope_tuner_close(tuner);
    ggscope_close(scope);
    return 0;
}
