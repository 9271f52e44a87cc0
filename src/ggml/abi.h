/* The layouts and numbers of ggml that hold in every supported build. Op and type numbers are not among them. */
#ifndef GGSCOPE_GGML_ABI_H
#define GGSCOPE_GGML_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GGSCOPE_MAX_SRC 10
#define GGSCOPE_MAX_OP_PARAMS 16

struct ggml_backend;
struct ggml_backend_buffer;
struct ggml_backend_buffer_type;
struct ggml_backend_device;
struct ggml_backend_reg;
struct ggml_backend_sched;
struct ggml_cgraph;
struct ggml_context;
struct ggml_gallocr;
struct gguf_context;

/* The first 256 bytes. The name and `extra` follow at sizes that vary by build, so only ggml allocates a tensor. */
struct ggml_tensor {
    int type;
    struct ggml_backend_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int op;
    int32_t op_params[GGSCOPE_MAX_OP_PARAMS];
    int32_t flags;
    struct ggml_tensor *src[GGSCOPE_MAX_SRC];
    struct ggml_tensor *view_src;
    size_t view_offs;
    void *data;
};

struct ggml_init_params {
    size_t mem_size;
    void *mem_buffer;
    bool no_alloc;
};

struct gguf_init_params {
    bool no_alloc;
    struct ggml_context **ctx;
};

struct ggml_type_traits {
    const char *type_name;
    int64_t blck_size;
    int64_t blck_size_interleave;
    size_t type_size;
    bool is_quantized;
    void (*to_float)(const void *, float *, int64_t);
    void (*from_float_ref)(const float *, void *, int64_t);
};

/* An element of the NULL-terminated list from a backend's "ggml_backend_get_features". */
struct ggml_backend_feature {
    const char *name;
    const char *value;
};

/* Type numbers are only ever appended, and these are older than any fork. Find the others by name. */
enum {
    GGSCOPE_TYPE_F32 = 0,
    GGSCOPE_TYPE_F16 = 1,
    GGSCOPE_TYPE_Q4_0 = 2,
    GGSCOPE_TYPE_Q8_0 = 8,
    GGSCOPE_TYPE_I32 = 26,
    GGSCOPE_TYPE_I64 = 27
};

enum {
    GGSCOPE_FLAG_OUTPUT = 2,
    GGSCOPE_FLAG_PARAM = 4,
    GGSCOPE_FLAG_COMPUTE = 16 /* only where ggscope_ggml.has_compute_flag */
};

enum {
    GGSCOPE_GGML_SUCCESS = 0,         /* enum ggml_status */
    GGSCOPE_BUFFER_USAGE_WEIGHTS = 1, /* enum ggml_backend_buffer_usage */
    GGSCOPE_PREC_F32 = 10             /* enum ggml_prec */
};

#endif
