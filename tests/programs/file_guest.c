/* Computes, runs a shell command, and computes on: file_guest COMMAND [blocks|handles|faults]. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ggml-cpu.h"

static void compute(int first, int end)
{
    for (int length = first; length < end; length++) {
        struct ggml_context *context = ggml_init((struct ggml_init_params){ .mem_size = 1 << 20 });
        struct ggml_tensor *input = ggml_set_f32(ggml_new_tensor_1d(context, GGML_TYPE_F32, length), 1);
        struct ggml_tensor *sum = ggml_sum(context, ggml_add(context, input, input));
        struct ggml_cgraph *graph = ggml_new_graph(context);
        ggml_build_forward_expand(graph, sum);
        ggml_graph_compute_with_ctx(context, graph, 1);
        if (ggml_get_f32_1d(sum, 0) != 2.0F * (float)length)
            abort();
        ggml_free(context);
    }
}

static void on_fault(int number)
{
    _exit(100 + number);
}

int main(int argc, char **argv)
{
    const char *habit = argc > 2 ? argv[2] : "";
    sigset_t all;
    sigfillset(&all);
    if (strcmp(habit, "blocks") == 0)
        sigprocmask(SIG_BLOCK, &all, NULL);
    compute(1, 20);
    if (strcmp(habit, "handles") == 0) {
        signal(SIGBUS, on_fault);
        sleep(1);
        compute(1, 2);
    }
    if (system(argv[1]) != 0)
        return 1;
    compute(1, 200);
    puts("computed");
    fflush(stdout);
    if (strcmp(habit, "handles") == 0 || strcmp(habit, "faults") == 0) /* past the end of a file of its own */
        return *(volatile char *)mmap(NULL, 1, PROT_READ, MAP_SHARED, fileno(tmpfile()), 0);
    return 0;
}
