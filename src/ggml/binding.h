/* One ggml build's functions, self-checked. Needs libc alone, so the tracer and the library use it too. */
#ifndef GGSCOPE_GGML_BINDING_H
#define GGSCOPE_GGML_BINDING_H

#include "base/error.h"
#include "ggml/abi.h"

#define GGSCOPE_MAX_TYPES 128
/* What ggml's CPU backend uses when it is given no count, however many processors there are. */
#define GGSCOPE_GGML_DEFAULT_THREADS 4

typedef bool (*ggscope_eval_callback)(struct ggml_tensor *node, bool is_asking, void *user);
typedef void (*ggscope_abort_callback)(const char *message);

/* Groups of ggml's functions; ggml/core.def and ggml/builders.def say which is in which. A shared ggml has them all,
 * but a program that was linked with --gc-sections keeps only the functions that it calls. */
enum ggscope_feature {
    GGSCOPE_FEATURE_OPTIONAL = 0,            /* in no group: some releases lack it, so test it before the call */
    GGSCOPE_FEATURE_TENSORS = 1 << 0,        /* a tensor's name, op, type and size */
    GGSCOPE_FEATURE_LAYOUT = 1 << 1,         /* blocks, rows and strides */
    GGSCOPE_FEATURE_GRAPHS = 1 << 2,         /* reading a graph's nodes */
    GGSCOPE_FEATURE_GRAPH_BUILDING = 1 << 3, /* making a graph of nodes that exist */
    GGSCOPE_FEATURE_CONTEXTS = 1 << 4,       /* making tensors */
    GGSCOPE_FEATURE_BUILDERS = 1 << 5,       /* the ops that every release has */
    GGSCOPE_FEATURE_BACKENDS = 1 << 6,       /* naming backends and devices, and waiting for them */
    GGSCOPE_FEATURE_SUPPORT = 1 << 7,        /* asking whether a device can run a node */
    GGSCOPE_FEATURE_COMPUTE = 1 << 8,        /* starting a backend and running a graph on it */
    GGSCOPE_FEATURE_BUFFERS = 1 << 9,        /* asking where a tensor lives */
    GGSCOPE_FEATURE_MEMORY = 1 << 10,        /* allocating, writing and reading device memory */
    GGSCOPE_FEATURE_ALLOCATOR = 1 << 11,     /* the graph allocator */
    GGSCOPE_FEATURE_SCHEDULER = 1 << 12,
    GGSCOPE_FEATURE_SELF_CHECK = 1 << 13, /* getters that only make the self-check more thorough */
    GGSCOPE_FEATURE_DEVICES = 1 << 14,    /* listing devices and their memory */

    /* What the larger users need. */
    GGSCOPE_FEATURES_TRACING = GGSCOPE_FEATURE_TENSORS | GGSCOPE_FEATURE_GRAPHS | GGSCOPE_FEATURE_BACKENDS,
    GGSCOPE_FEATURES_REASONS = GGSCOPE_FEATURE_TENSORS | GGSCOPE_FEATURE_LAYOUT | GGSCOPE_FEATURE_SUPPORT,
    GGSCOPE_FEATURES_DEVICES = GGSCOPE_FEATURE_TENSORS | GGSCOPE_FEATURE_BACKENDS | GGSCOPE_FEATURE_DEVICES,
    /* Building nodes and asking about them: all before computing. A builder that is gone costs only its cases. */
    GGSCOPE_FEATURES_ASKING = (GGSCOPE_FEATURES_DEVICES | (GGSCOPE_FEATURE_COMPUTE - 1)) & ~GGSCOPE_FEATURE_BUILDERS,
    /* Running them too: all before the allocator. */
    GGSCOPE_FEATURES_CASES = (GGSCOPE_FEATURES_ASKING | (GGSCOPE_FEATURE_ALLOCATOR - 1)) & ~GGSCOPE_FEATURE_BUILDERS,
    GGSCOPE_FEATURES_TUNING = GGSCOPE_FEATURES_CASES | GGSCOPE_FEATURE_BUILDERS | GGSCOPE_FEATURE_ALLOCATOR
};

/* ggml_add is ggml->add, and so on. One that the build lacks is NULL. */
struct ggscope_ggml {
#define X(result, name, parameters, feature) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
#include "ggml/functions.def"

    struct gguf_context *(*gguf_init_from_file)(const char *, struct gguf_init_params);
    void (*gguf_free)(struct gguf_context *);

    unsigned missing;      /* the features that lack a function */
    size_t name_size;      /* GGML_MAX_NAME */
    bool has_compute_flag; /* nodes without GGSCOPE_FLAG_COMPUTE are skipped */

    /* By type number; NULL for a hole. Filled by ggscope_ggml_list_types. */
    const char *type_names[GGSCOPE_MAX_TYPES];
};

/* Gives the address of "ggml_add" and its like, or NULL. */
typedef void *(*ggscope_resolver)(const char *symbol, void *user);

/* Resolves the functions that are there and checks the tensor layout. Only GGSCOPE_FEATURE_TENSORS is certain
 * afterwards: ask for the rest. Silent, and takes well under a millisecond. */
enum ggscope_status ggscope_ggml_bind(struct ggscope_ggml *ggml, ggscope_resolver resolve, void *user,
                                      struct ggscope_error *err);

static inline bool ggscope_ggml_has(const struct ggscope_ggml *ggml, unsigned features)
{
    return !(ggml->missing & features);
}

/* Fails with "this ggml has no ggml_gallocr_new, which tuning needs", where `purpose` is "tuning". */
enum ggscope_status ggscope_ggml_require(const struct ggscope_ggml *ggml, unsigned features, const char *purpose,
                                         struct ggscope_error *err);

/* Finds the live types, in about 3 ms. ggml prints a complaint for each hole, so this is for workers. */
enum ggscope_status ggscope_ggml_list_types(struct ggscope_ggml *ggml, struct ggscope_error *err);

/* The number of the type with this name in any letter case, or -1. Without ggscope_ggml_list_types it finds only the
 * types that every supported build has. */
int ggscope_ggml_find_type(const struct ggscope_ggml *ggml, const char *name);

struct ggscope_identity {
    char version[64]; /* "unknown" where the build gives none */
    char commit[64];  /* "lib-" and a hash of the library's file, where the build gives none */
    char path[4096];  /* the file that holds ggml's core */
};

void ggscope_ggml_identify(const struct ggscope_ggml *ggml, struct ggscope_identity *out);

enum ggscope_device_type {
    GGSCOPE_DEVICE_CPU,
    GGSCOPE_DEVICE_GPU,
    GGSCOPE_DEVICE_IGPU,
    GGSCOPE_DEVICE_ACCEL,
    GGSCOPE_DEVICE_OTHER
};

/* ggml's own numbers for these depend on the build. */
enum ggscope_device_type ggscope_ggml_device_type(const struct ggscope_ggml *ggml, struct ggml_backend_device *device);
/* "cpu", "gpu", "igpu", "accel" or "other". */
const char *ggscope_device_type_name(enum ggscope_device_type type);

/* Whether the buffer is in the host's memory. ggml_backend_buffer_is_host denies that of the CPU's repacked and AMX
 * weights, since it means that the bytes have the usual layout. It needs GGSCOPE_FEATURE_BUFFERS. */
bool ggscope_ggml_is_host_memory(const struct ggscope_ggml *ggml, struct ggml_backend_buffer *buffer);

/* Does nothing on a backend that has no thread count. */
void ggscope_ggml_set_threads(const struct ggscope_ggml *ggml, struct ggml_backend *backend, int thread_count);

/* Part of binding: compares ggml/abi.h with the build, and fills in name_size and has_compute_flag. */
enum ggscope_status ggscope_ggml_self_check(struct ggscope_ggml *ggml, struct ggscope_error *err);

#endif
