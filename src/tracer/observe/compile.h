/* The time that the process spends compiling shaders, on whichever threads. */
#ifndef GGSCOPE_TRACER_OBSERVE_COMPILE_H
#define GGSCOPE_TRACER_OBSERVE_COMPILE_H

#include <stdbool.h>
#include <stdint.h>

/* Compilations that overlap count their shared time once. */
void ggscope_compile_begin(void);
void ggscope_compile_end(uint64_t shader_count);

/* These two are safe in a signal handler. */
bool ggscope_compile_is_running(void);
uint64_t ggscope_compile_total_ns(void);

struct ggscope_compiled {
    uint64_t count;
    uint64_t start_ns; /* of the first */
    uint64_t elapsed_ns;
};

/* What has finished since the last call. */
struct ggscope_compiled ggscope_compile_claim(void);

#endif
