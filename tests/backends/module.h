/* A ggml backend for tests: a GPU-type device that accepts everything and hands each node to the real CPU backend.
 * Load it into ggml 0.12 with GGML_BACKEND_PATH. These variables change it:
 *
 *   GGSCOPE_TEST_NAME, _BACKEND, _DESCRIPTION   its names; by default Test0, Test and "ggscope test device"
 *   GGSCOPE_TEST_CPU=FILE       open this CPU library, where the program has not loaded libggml-cpu.so.0
 *   GGSCOPE_TEST_NO_COUNTER=1   do not export ggscope_backend_launch_count
 *   GGSCOPE_TEST_NAMES=1        name the nodes of each launch; with 2, forget to for ADD
 *   GGSCOPE_TEST_READ_ONLY=1    the backend's table cannot be written to
 *   GGSCOPE_TEST_HOST=OP,...    the ops that launch nothing; by default GET_ROWS,SOFT_MAX,CONT
 *   GGSCOPE_TEST_FUSE=1         RMS_NORM and the MUL that follows it make one launch, unless GGML_TEST_DISABLE_FUSION=1
 *                               So do GATED_DELTA_NET and the CPY of its states, which then reach only the copy
 *   GGSCOPE_TEST_FREE_MIB=N     how much of its 8 GiB it says is free
 *   GGSCOPE_TEST_AFTER_SEGV=NAME=VALUE   a setting for the processes that start after a segv, which leaves a file
 *   GGSCOPE_TEST_FAULT_BUILD=TEXT   the faults strike only in workers whose --ggml or --against ends so
 *   GGSCOPE_TEST_ONCE=KIND      that fault strikes once among all processes, and leaves a folder of its name
 *   GGSCOPE_TEST_FAULT=KIND:OP[:N],...
 *
 * OP is a name such as ADD, GELU or GLU, or * for all, or FUSED for the second of a fused pair. A fault strikes only
 * results of at least N elements, unless said otherwise below.
 *
 *   wrong      every value is off               abort     a failed assertion
 *   element    the last value is off            segv      a segmentation fault
 *   nan        the last value is NaN            spin      never returns, and keeps a processor busy
 *   unwritten  computes nothing                 sleep     never returns, and sleeps
 *   overrun    writes 4 bytes past the result   damage    the next node of another op crashes
 *   underrun   writes 4 bytes before it         fail      returns a failure status
 *   input      changes its first source         refuse    supports_op says no
 *   slow       sleeps N milliseconds each time  compile   is busy for N milliseconds, the first time only
 *   drag       takes N percent longer           cold      its first 32 nodes sleep N milliseconds
 *   erase      its result is bytes 0xff once the graph is done, as if it had been fused away and never stored
 *   askabort, asksegv, asksleep   like abort, segv and sleep, but in supports_op
 *   suspend, asksuspend   stops this process and its parent, as Ctrl-Z does, the first time only
 *   pause      the same, at the Nth node of the op
 *   kill, term   the process gets SIGKILL or SIGTERM
 *   clobber    sets its first source to zero
 *   moment     the first value of its fourth source, ADAMW's mean square, is off
 *   stale      later nodes of other ops are wrong
 *   replay     computes nothing if the node before had its result at the same address
 *   move       a node that follows one of its own op takes over that one's memory, which is no error
 *   wear       the Nth node of the op in this process crashes
 *   alloc      buffers of at least N bytes cannot be allocated; OP is ignored
 *
 * These change a float or quantised result by the size N, in most cases a share of its root mean square:
 *
 *   scale      all values are 1 + N times too large     rowscale   one row's are
 *   bias       all are N too high                       noise      all are off by N, up or down
 *   row        one row's are off by N                   column     one value of every row is
 *   point      one value is off by N                    zeros      N neighbours are zero
 *   clip       none is larger than N                    bits       all keep only N bits
 *   swap       two rows change places
 *
 * With GGSCOPE_TEST_WHEN=CONDITION,... a fault strikes only nodes for which all of these hold:
 *
 *   above:X    its second source has a magnitude above X    shared     its result lies on its first source
 *   from:N     the last ROPE had a position of N or more    quantised  its first source is
 *   token:N    the last ROPE ended at position N            imprecise  a product lacks f32 precision
 *   name:TEXT  it has this name                             after:N    N nodes came before it in the same call
 *   other:TEXT it has any other name
 *   repeated   this backend's last call had as many nodes, and they are more than 16
 *   once       the conditions before it have not yet held in this process */
#ifndef GGSCOPE_TESTS_BACKENDS_MODULE_H
#define GGSCOPE_TESTS_BACKENDS_MODULE_H

#include "tables.h"

/* Found in the libraries that the host has loaded, so that building the module needs no ggml. */
#define TEST_GGML_FUNCTIONS(X)                                                       \
    X(const char *, op_name, (int))                                                  \
    X(const char *, op_desc, (const struct ggml_tensor *))                           \
    X(int64_t, nelements, (const struct ggml_tensor *))                              \
    X(size_t, nbytes, (const struct ggml_tensor *))                                  \
    X(const struct ggml_type_traits *, get_type_traits, (int))                       \
    X(int64_t, blck_size, (int))                                                     \
    X(void, abort, (const char *, int, const char *, ...))                           \
    X(struct ggml_context *, init, (struct ggml_init_params))                        \
    X(void, free, (struct ggml_context *))                                           \
    X(size_t, graph_overhead_custom, (size_t, bool))                                 \
    X(struct ggml_cgraph *, new_graph_custom, (struct ggml_context *, size_t, bool)) \
    X(void, graph_clear, (struct ggml_cgraph *))                                     \
    X(void, graph_add_node, (struct ggml_cgraph *, struct ggml_tensor *))            \
    X(int, graph_n_nodes, (struct ggml_cgraph *))                                    \
    X(struct ggml_tensor *, graph_node, (struct ggml_cgraph *, int))                 \
    X(struct ggml_backend_buffer *, backend_buffer_init,                             \
      (struct ggml_backend_buffer_type *, struct buffer_table, void *, size_t))      \
    X(struct ggml_backend *, backend_cpu_init, (void))                               \
    X(void, backend_cpu_set_n_threads, (struct ggml_backend *, int))

struct test_ggml {
#define X(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    TEST_GGML_FUNCTIONS(X)
#undef X
};

extern struct test_ggml ggscope_test_ggml;

/* False, after a line on standard error, if GGSCOPE_TEST_FAULT cannot be read. */
bool ggscope_test_faults_read(void);
bool ggscope_test_refuses(const struct ggml_tensor *node);
bool ggscope_test_fails_to_allocate(size_t size);

struct test_call {
    int earlier_count;
    bool is_repeated;
};

/* Ask before computing the node. */
bool ggscope_test_conditions_hold(const struct ggml_tensor *node, const struct test_call *call);

enum test_step {
    TEST_COMPUTE,
    TEST_SKIP,
    TEST_FAIL
};

enum test_step ggscope_test_before(struct ggml_tensor *node, bool is_fused);
void ggscope_test_after(struct ggml_tensor *node, bool is_fused);
void ggscope_test_distort(struct ggml_tensor *node, const char *kind, double size);
void ggscope_test_after_graph(struct ggml_tensor *node);

#endif
