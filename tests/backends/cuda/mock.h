/* A mock of the CUDA driver and of CUPTI (driver.c), with a ggml backend of two devices that calls it as ggml's does
 * (backend.c). It computes nothing. Each device has a clock of its own, on which a MUL_MAT takes 20 us, any other
 * kernel 5 us, and a kernel that CUPTI records 2 us more. These variables change it:
 *
 *   MOCK_GRAPHS     the second run of a graph captures it, and later ones replay it
 *   MOCK_SET_UP     each run starts with a dry run and an upload, as in ggml from April to October 2025
 *   MOCK_HOST       MUL_MAT launches nothing
 *   MOCK_BYPASS_GRAPHS  the first device's replays reach the driver without cuGetProcAddress
 *   MOCK_NO_TWINS   a graph can be instantiated only once
 *   MOCK_OVERLAP    each kernel starts with the one before it, as with programmatic dependent launch
 *   MOCK_PEER       CONT is a copy to another device
 *   MOCK_DROP       CUPTI drops the record of every MUL_MAT
 *   MOCK_BYPASS=N   from run N on, MUL_MAT reaches the driver without cuGetProcAddress
 *   MOCK_SLOWER=N   from run N on, every kernel takes twice as long
 *   MOCK_WAIT_MS=N  waiting for a graph takes that long, also inside an asynchronous download
 *
 * An executable graph that CUPTI has recorded stays slower, and aborts once CUPTI is detached, as the real one does.
 * At its end the process prints in how many runs CUPTI was attached. */
#ifndef GGSCOPE_TESTS_BACKENDS_CUDA_MOCK_H
#define GGSCOPE_TESTS_BACKENDS_CUDA_MOCK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOCK_MOST_KERNELS 16

struct mock_kernel {
    const char *name;
    uint64_t duration_ns;
    bool is_peer_copy;
};

struct mock_graph {
    struct mock_kernel kernels[MOCK_MOST_KERNELS];
    size_t count;
    uint64_t rewritten_by; /* of an executable: the count of CUPTI's sessions when one last recorded it, or 0 */
};

struct mock_stream {
    uint64_t clock_ns;
    uint64_t last_start_ns;
    struct mock_graph *capture; /* NULL unless it is capturing */
};

/* The value of a variable above, or 0. */
long mock_setting(const char *name);
bool mock_cupti_is_attached(void);
void mock_synchronize(struct mock_stream *stream);

/* What cuGetProcAddress gives for cuLaunchKernel. */
int mock_launch(const struct mock_kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                unsigned depth, unsigned shared_bytes, struct mock_stream *stream, void **parameters, void **extra);
/* And for cuGraphLaunch. */
int mock_launch_graph(struct mock_graph *graph, struct mock_stream *stream);

#endif
