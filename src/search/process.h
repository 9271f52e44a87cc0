/* One run of a program that nobody watches: its output is dropped, and it is ended when it takes too long. */
#ifndef GGSCOPE_SEARCH_PROCESS_H
#define GGSCOPE_SEARCH_PROCESS_H

#include <stdatomic.h>
#include <sys/types.h>

#include "advice/strings.h"

enum ggscope_process_state {
    GGSCOPE_PROCESS_RUNNING,
    GGSCOPE_PROCESS_ENDED, /* by itself */
    GGSCOPE_PROCESS_DONE,  /* it has done what it was started for */
    GGSCOPE_PROCESS_SLOW,
    GGSCOPE_PROCESS_HUNG,
    GGSCOPE_PROCESS_OUT_OF_TIME,
    GGSCOPE_PROCESS_INTERRUPTED
};

/* 0 is no limit. */
struct ggscope_process_limits {
    uint64_t total_ns;
    uint64_t computing_ns; /* from its first graph to its latest */
    uint64_t stall_ns;     /* with no new graph; twice that if it is busy, as a shader compiler is */
    uint64_t last_graph;   /* it is done when a later one begins */
    const atomic_int *stop;
};

/* Start from the first three fields. Times leave out suspensions. */
struct ggscope_quiet_process {
    struct ggscope_process_limits limits;
    const volatile void *graph_count; /* a uint64_t that it counts in; or NULL */
    struct ggscope_text *output;      /* gets its standard output, whose growth counts as a new graph; or NULL */

    enum ggscope_process_state state;
    pid_t pid;
    int output_file, log, wait_status;
    uint64_t polled_ns, elapsed_ns;
    uint64_t graphs, first_graph_ns, latest_graph_ns, cpu_ns; /* the last is its processor time at that graph */
    uint64_t peak_bytes; /* of the largest of it and the children that it waited for */
    bool was_suspended;
    bool read_disk;     /* it waited for pages of a mapped file, such as its model */
    bool lacked_memory; /* as its last words say */
    char ending[512];   /* such as "SIGABRT: ops.cpp:3712: fatal error" */
};

/* Call it once before the others. */
void ggscope_quiet_process_prepare(void);
/* The clock, less the time in which a run was suspended. */
uint64_t ggscope_quiet_process_now_ns(void);

/* `settings` are NAME=VALUE, ending in NULL, or NULL. */
enum ggscope_status ggscope_quiet_process_start(struct ggscope_quiet_process *process,
                                                const struct ggscope_strings *words, char *const *settings,
                                                struct ggscope_error *err);
/* Waits a moment, or until `descriptor` can be read; -1 is none. False once its state is not RUNNING. */
bool ggscope_quiet_process_poll(struct ggscope_quiet_process *process, int descriptor);
/* Kills it, with all that it started. */
void ggscope_quiet_process_stop(struct ggscope_quiet_process *process);
/* All three steps, for a program that needs nothing meanwhile. */
enum ggscope_status ggscope_quiet_process_run(struct ggscope_quiet_process *process,
                                              const struct ggscope_strings *words, char *const *settings,
                                              struct ggscope_error *err);

#endif
