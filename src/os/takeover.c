#include "os/takeover.h"

#include <dlfcn.h>

typedef int (*main_function)(int argc, char **argv, char **environment);

static main_function programs_main;

static int run(int argc, char **argv, char **environment)
{
    ggscope_os_before_main(argc, argv);
    return programs_main(argc, argv, environment);
}

/* A program's entry point hands its main() to this function of the C library. */
__attribute__((visibility("default"))) int __libc_start_main(main_function main, int argc, char **argv, void *init,
                                                             void *fini, void *loader_fini, void *stack_end);

int __libc_start_main(main_function main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                      void *stack_end)
{
    __typeof__(__libc_start_main) *real = (__typeof__(real))dlsym(RTLD_NEXT, "__libc_start_main");
    programs_main = main;
    return real(run, argc, argv, init, fini, loader_fini, stack_end);
}
