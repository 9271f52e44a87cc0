/* The file of `verify --keep`: a node or a group with its real inputs, as GGUF. docs/verifying-programs.md has the
 * format. Neither reading nor writing needs ggml's own GGUF code, which a static program may lack. */
#ifndef GGSCOPE_RECORD_KEPT_KEPT_H
#define GGSCOPE_RECORD_KEPT_KEPT_H

#include "reference/reference.h"

#define GGSCOPE_KEPT_VERSION 1
#define GGSCOPE_KEPT_ALIGNMENT 32
#define GGSCOPE_KEPT_MAX_INPUTS 512
#define GGSCOPE_KEPT_NAME_SIZE 64

/* The keys, each after "ggscope.", as X(name, the most bytes). The first two are required. */
#define GGSCOPE_KEPT_TEXTS(X) \
    X(op, 32)                 \
    X(params, 65536)          \
    X(tensor, 256)            \
    X(device, 512)            \
    X(ggml, 160)              \
    X(detail, 640)

struct ggscope_kept_description {
#define X(name, size) char name[size];
    GGSCOPE_KEPT_TEXTS(X)
#undef X
    uint64_t graph;
    /* An element that shrinking keeps, and the shape of its tensor: the worst output, or the largest input. */
    int64_t shape[4], focus[4];
};

/* GGUF's numbers for the types of its values. */
enum ggscope_gguf_type {
    GGSCOPE_GGUF_UINT32 = 4,
    GGSCOPE_GGUF_STRING = 8,
    GGSCOPE_GGUF_ARRAY = 9,
    GGSCOPE_GGUF_UINT64 = 10,
    GGSCOPE_GGUF_INT64 = 11
};

/* The name of a source of the node with work that has this number: "0.src1". */
void ggscope_kept_name(size_t step, int source, char name[GGSCOPE_KEPT_NAME_SIZE]);

struct ggscope_kept_source {
    size_t step;
    int source;
    struct ggscope_layout layout;
    struct ggscope_storage storage;
};

/* Replaces what the open file holds. Each source is stored without its gaps. */
enum ggscope_status ggscope_kept_write(int descriptor, const struct ggscope_ggml *ggml,
                                       const struct ggscope_kept_description *description,
                                       const struct ggscope_kept_source *sources, size_t count,
                                       struct ggscope_error *err);

struct ggscope_kept_input {
    char name[GGSCOPE_KEPT_NAME_SIZE];
    uint32_t type;
    int64_t ne[4];
    const char *bytes;
    size_t room; /* up to the end of the file; only a ggml knows how much the type needs */
};

struct ggscope_kept {
    struct ggscope_kept_description description;
    struct ggscope_kept_input inputs[GGSCOPE_KEPT_MAX_INPUTS];
    size_t input_count;
    void *mapping; /* from ggscope_kept_open */
    size_t size;
};

/* The inputs point into `bytes`. */
enum ggscope_status ggscope_kept_parse(const void *bytes, size_t size, struct ggscope_kept *out,
                                       struct ggscope_error *err);
enum ggscope_status ggscope_kept_open(const char *path, struct ggscope_kept **out, struct ggscope_error *err);
void ggscope_kept_free(struct ggscope_kept *kept);
/* NULL if the file has none for that source. */
const struct ggscope_kept_input *ggscope_kept_find(const struct ggscope_kept *kept, size_t step, int source);

#endif
