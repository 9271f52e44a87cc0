/* One ggml build's functions, self-checked. Needs libc alone, so the tracer and the library use it too. */
#ifndef GGSCOPE_GGML_BINDING_H
#define GGSCOPE_GGML_BINDING_H

#include "base/error.h"
#include "ggml/abi.h"

#define GGSCOPE_MAX_TYPES 128

typedef bool (*ggscope_eval_callback)(struct ggml_tensor *node, bool is_asking, void *user);
typedef void (*ggscope_abort_callback)(const char *message);

/* ggml_add is ggml->add, and so on. */
struct ggscope_ggml {
#define X(result, name, parameters, need) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
#include "ggml/functions.def"

    struct gguf_context *(*gguf_init_from_file)(const char *, struct gguf_init_params);
    void (*gguf_free)(struct gguf_context *);

    size_t name_size;      /* GGML_MAX_NAME */
    bool has_compute_flag; /* nodes without GGSCOPE_FLAG_COMPUTE are skipped */

    /* By type number; NULL for a hole. Filled by ggscope_ggml_list_types. */
    const char *type_names[GGSCOPE_MAX_TYPES];
};

/* Gives the address of "ggml_add" and its like, or NULL. */
typedef void *(*ggscope_resolver)(const char *symbol, void *user);

/* A resolver whose `user` is a dlopen handle, or RTLD_DEFAULT. */
void *ggscope_resolve_dlsym(const char *symbol, void *user);

/* Resolves every function and checks the tensor layout. Silent, and takes well under a millisecond. */
enum ggscope_status ggscope_ggml_bind(struct ggscope_ggml *ggml, ggscope_resolver resolve, void *user,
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

/* Does nothing on a backend that has no thread count. */
void ggscope_ggml_set_threads(const struct ggscope_ggml *ggml, struct ggml_backend *backend, int thread_count);

#endif
