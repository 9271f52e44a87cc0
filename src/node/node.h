/* A node describes one op exactly. Ops and types are stored by name, so it is valid on any build and machine. */
#ifndef GGSCOPE_NODE_NODE_H
#define GGSCOPE_NODE_NODE_H

#include "base/text.h"
#include "ggml/binding.h"

#define GGSCOPE_OP_NAME_SIZE 32
#define GGSCOPE_TYPE_NAME_SIZE 16

/* Where a tensor's elements lie. */
struct ggscope_layout {
    char type[GGSCOPE_TYPE_NAME_SIZE]; /* "" for a source that is absent */
    int64_t ne[4];
    uint64_t nb[4];
    uint64_t offset;  /* bytes from the start of its storage */
    uint32_t storage; /* equal for tensors of this node that share memory; numbered from 0 in order of use */
    uint16_t is_view;
    uint16_t is_repacked; /* it lies in one of the CPU's extra buffer types, which rearrange weights */
};

/* Lengths have the same class, which fits a byte, if they round up to the same power of two. 0 and 1 have one each. */
static inline uint64_t ggscope_length_class(int64_t length)
{
    return (uint64_t)length < 2 ? (uint64_t)length : 65 - (uint64_t)__builtin_clzll((uint64_t)length - 1);
}

/* Plain data with no padding and unused bytes zeroed, so nodes can be hashed, compared and sent as bytes. */
struct ggscope_node {
    char op[GGSCOPE_OP_NAME_SIZE]; /* as ggml_op_desc names it: "MUL_MAT", "GELU", "SWIGLU" */
    struct ggscope_layout dst;
    struct ggscope_layout src[GGSCOPE_MAX_SRC];
    int32_t params[GGSCOPE_MAX_OP_PARAMS]; /* op_params; once decoded, at the newest ggml's positions */
};

/* Copies the fields of a live tensor, with its op_params raw. Allocates nothing and needs libc alone. */
void ggscope_node_capture(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, struct ggscope_node *out);

/* Also notes what only addresses and buffers show: a source that the result overwrites, and repacked weights. */
void ggscope_node_capture_placed(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor,
                                 struct ggscope_node *out);

/* Turns captured op_params into their build-independent form. Everything below takes decoded nodes. */
void ggscope_node_decode(struct ggscope_node *node);

/* Appends the `key=value,...` part of the text form OP(dst=...,src0=...,eps=...). It always starts with "dst=", which
 * tells it from a case's. */
void ggscope_node_format(const struct ggscope_node *node, struct ggscope_text *out);
/* Appends all of it, with the op and the parentheses. */
void ggscope_node_format_whole(const struct ggscope_node *node, struct ggscope_text *out);
/* Whether parameters are a node's: in that form, or as test-backend-ops prints a node of its --test-file. */
bool ggscope_is_node_text(const char *params);
enum ggscope_status ggscope_node_parse(const char *op, const char *params, struct ggscope_node *out,
                                       struct ggscope_error *err);

/* Makes the sources as views of fresh leaf tensors in `context`, and the node through this build's own builder, under
 * ggml/guard.h. GGSCOPE_ERR_NO_TYPE if the build lacks a type, GGSCOPE_ERR_MISSING if it cannot make exactly that node
 * for another reason, GGSCOPE_ERR_GGML if the builder aborts. */
enum ggscope_status ggscope_node_build(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       const struct ggscope_node *node, struct ggml_tensor **out,
                                       struct ggscope_error *err);

/* The same, on the tensors that `sources` has already. It gets the others. */
enum ggscope_status ggscope_node_build_from(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                            const struct ggscope_node *node,
                                            struct ggml_tensor *sources[GGSCOPE_MAX_SRC], struct ggml_tensor **out,
                                            struct ggscope_error *err);

/* False for a view, an empty result, and an update with nothing, such as SET_ROWS with no rows. */
bool ggscope_node_has_work(const struct ggscope_node *node);
/* The same of a live tensor, which also has none if its graph left out the flag for computing. `cache` starts with
 * only its `ggml` set, and threads may share it. */
struct ggscope_node_work_cache {
    const struct ggscope_ggml *ggml;
    _Atomic unsigned char kinds[256]; /* by op number; filled as ops turn up, since ggml exports no count of them */
};
bool ggscope_node_tensor_has_work(struct ggscope_node_work_cache *cache, const struct ggml_tensor *tensor);
/* Whether the op is one of node/ops/view.c, which never have work. */
bool ggscope_op_is_view(const char *op);

/* A parameter by its name in the text form; the rows in node/ops/ list them. 0 if the op has none of that name. */
int32_t ggscope_node_integer(const struct ggscope_node *node, const char *name);
float ggscope_node_real(const struct ggscope_node *node, const char *name);
/* Its place in `params`, or -1. */
int ggscope_node_param_index(const struct ggscope_node *node, const char *name);

/* What the op calls a source: "K", "mask", "weights"; "src3" if it has no name. */
const char *ggscope_node_role(const struct ggscope_node *node, size_t source_index);

/* Arithmetic operations of one run, with a multiply-add as two; 0 for an op that only moves data. It is exact for
 * products, convolutions and attention (masked cells included), and counts one for each element elsewhere. */
uint64_t ggscope_node_flops(const struct ggscope_node *node);
/* The bytes that one run must read and write. Of a table or a set of experts, only the part picked counts. */
uint64_t ggscope_node_bytes(const struct ggscope_node *node);

/* Appends types and shapes for people: "q8_0[2048,512], f32[2048,7] -> f32[512,7]". */
void ggscope_node_summarize(const struct ggscope_node *node, struct ggscope_text *out);

int64_t ggscope_layout_elements(const struct ggscope_layout *layout);
/* Whether the strides are exactly those of a new tensor of that type and shape. */
bool ggscope_layout_is_packed(const struct ggscope_layout *layout);

#endif
