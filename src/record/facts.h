/* The names of the facts that a trace holds about its machine and its wall time. They are stored in files. */
#ifndef GGSCOPE_RECORD_FACTS_H
#define GGSCOPE_RECORD_FACTS_H

/* A fact has a subject, a name, a text and a number. These have no subject. */
#define GGSCOPE_FACT_PROCESSES "processes"      /* how many described their machine */
#define GGSCOPE_FACT_THREADS "threads"          /* the most that the CPU backend was given */
#define GGSCOPE_FACT_PROCESSORS "processors"    /* that the process may run on */
#define GGSCOPE_FACT_QUOTA "quota"              /* of its cgroup, in thousandths of a processor */
#define GGSCOPE_FACT_GPU_DRIVER "kernel driver" /* text: a device file of a GPU's driver */
#define GGSCOPE_FACT_LIBRARY "library"          /* text: "libllama", "libwhisper" or "libstable-diffusion" is loaded */
#define GGSCOPE_FACT_SHARED_BACKENDS "shared backends" /* ggml's backends are libraries, so all were found */
/* How many of ollama's runners got a model but no CPU module, and have given no graph to any other module. */
#define GGSCOPE_FACT_UNSEEN_RUNNERS "unseen runners"
#define GGSCOPE_UNSEEN_RUNNER_ADVICE                                                                                  \
    "If it answered a request, it used the CPU backend inside its executable alone, whose work and time are unseen; " \
    "a "                                                                                                              \
    "package with lib/ollama/libggml-cpu-*.so shows them."

/* The subject is a device. */
#define GGSCOPE_FACT_UNUSED_FEATURES "unused features" /* text: those of the processor that the CPU backend lacks */
#define GGSCOPE_FACT_DRIVER "driver"                   /* text: its version; number: 1 for a software driver */
#define GGSCOPE_FACT_FREE_BYTES "free bytes"           /* at its first graph */
#define GGSCOPE_FACT_TOTAL_BYTES "total bytes"
#define GGSCOPE_FACT_OFFERED "offered" /* text: the description of a GPU in ggml's registry, used or not */

/* The subject is the library of a GPU backend. */
#define GGSCOPE_FACT_BACKEND "backend" /* text: its path; number: 1 if it was loaded */
/* It has no subject, and says that the GPUs on offer were listed. */
#define GGSCOPE_FACT_REGISTRY "registry"

/* Moments. */
#define GGSCOPE_FACT_FIRST_GRAPH "first graph at"
#define GGSCOPE_FACT_LAST_CALL "last call at"

/* Nanoseconds that grow. Between those two moments, each instant of a process is added to just one of the first six. */
#define GGSCOPE_FACT_OCCUPIED_NS "occupied ns" /* of a device: from the call until it was known to have finished */
#define GGSCOPE_FACT_COPYING_NS "copying ns"
#define GGSCOPE_FACT_TRACER_NS "tracer ns"
#define GGSCOPE_FACT_BETWEEN_NS "between ns" /* the program's work in the short gaps between its calls */
#define GGSCOPE_FACT_PROGRAM_NS "program ns" /* and in the long ones */
#define GGSCOPE_FACT_IDLE_NS "idle ns"
#define GGSCOPE_FACT_EARLY_COMPILE_NS \
    "early compile ns" /* the part of the compiling that came before the first graph */

/* Lists of words, each of which a trace holds at most once. */
enum ggscope_word_list {
    GGSCOPE_WORDS_ARGUMENTS = 0, /* the command that `ggscope trace` was given */
    GGSCOPE_WORDS_VARIABLES = 1,
    GGSCOPE_WORDS_PROCESS_ARGUMENTS = 2, /* those of the first process that computed */
    GGSCOPE_WORDS_PROCESS_VARIABLES = 3,
    GGSCOPE_WORDS_BUILD_MARKERS = 4, /* texts in the program's files that show which options it accepts */
    GGSCOPE_WORD_LIST_COUNT
};

#endif
