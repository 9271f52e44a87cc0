#include "verify/known.h"

#include <string.h>

#include "base/array.h"
#include "node/layout.h"
#include "node/op_list.h"
#include "verify/outcome.h"

enum {
    RESULT = 1,
    SRC0 = 2,
    SRC1 = 4,
    SRC2 = 8
};

enum layout {
    ANY_LAYOUT,
    GAPS,      /* not contiguous */
    SCATTERED, /* not even within a row */
    OFFSET     /* does not start where its storage does */
};

/* What is left out is no condition. */
struct fault {
    const char *id;
    const char *backend;
    enum ggscope_row_verdict result;
    const char *ops;
    unsigned tensors;  /* one of these has both the type and the layout */
    const char *types; /* names, "quantised", or "other" for all but f32 */
    enum layout layout;
    bool (*applies)(const struct ggscope_node *node);
    bool has_few_heads;  /* fewer than there are threads */
    const char *symptom; /* parts of the detail, with | between them, of which one must be there */
    bool may_overrun;    /* so it may also end in a crash */
    const char *device;  /* a part of its description */
    const char *since;   /* the first version of ggml that was seen with it, if an earlier one was seen without */
    const char *mended;  /* the first version of ggml that was seen without it */
};

static bool has_planes(const struct ggscope_node *node)
{
    return node->src[0].ne[2] * node->src[0].ne[3] > 1;
}

static bool has_batch(const struct ggscope_node *node)
{
    return node->dst.ne[3] > 1;
}

static bool overwrites_src0(const struct ggscope_node *node)
{
    return node->dst.storage == node->src[0].storage;
}

static bool overwrites_src1(const struct ggscope_node *node)
{
    return node->dst.storage == node->src[1].storage;
}

static bool adds_to_one_column(const struct ggscope_node *node)
{
    return overwrites_src0(node) && node->dst.ne[1] == 1;
}

static bool has_mixed_types(const struct ggscope_node *node)
{
    return strcmp(node->src[0].type, node->src[1].type) != 0 && strcmp(node->src[1].type, "f32") != 0;
}

static bool has_f32_kernel(const struct ggscope_node *node)
{
    return strcmp(node->src[0].type, "f16") != 0 && strcmp(node->dst.type, "f16") == 0;
}

static bool converts(const struct ggscope_node *node)
{
    return strcmp(node->dst.type, node->src[0].type) != 0;
}

static bool has_other_result(const struct ggscope_node *node)
{
    return strcmp(node->dst.type, "f32") != 0 && converts(node);
}

static bool has_short_head(const struct ggscope_node *node)
{
    return node->src[0].ne[0] < 64;
}

static bool has_other_head(const struct ggscope_node *node)
{
    return node->src[0].ne[0] != 64;
}

static bool has_short_group(const struct ggscope_node *node)
{
    return node->params[0] > 0 && node->src[0].ne[2] % node->params[0] != 0;
}

static bool has_long_axis(const struct ggscope_node *node)
{
    bool is_long = false;
    for (int i = -1; i < GGSCOPE_MAX_SRC; i++)
        for (int axis = 0; axis < 4; axis++)
            is_long |= (i < 0 ? &node->dst : &node->src[i])->ne[axis] > UINT16_MAX;
    return is_long;
}

static bool has_long_rows(const struct ggscope_node *node)
{
    return node->src[0].ne[0] > 512;
}

static bool has_ragged_rows(const struct ggscope_node *node)
{
    return node->src[0].ne[1] % 8 != 0 && node->dst.ne[1] > 8;
}

static bool has_ragged_columns(const struct ggscope_node *node)
{
    return node->dst.ne[1] % 8 != 0 && node->dst.ne[1] > 8;
}

/* Rows count as short up to a length that depends on the type, and is at most this one. */
static bool has_short_ragged_experts(const struct ggscope_node *node)
{
    return node->src[0].ne[0] < 4096 && node->src[0].ne[1] % 4 != 0 && node->dst.ne[2] == 1;
}

/* llama.cpp keeps the sum of the chosen experts' weights from falling below f16's least normal number. */
static bool limits_expert_sum(const struct ggscope_node *node)
{
    return node->dst.ne[0] == 1 && ggscope_node_real(node, "min") == 0x1p-14F;
}

static bool has_odd_rows(const struct ggscope_node *node)
{
    return node->src[0].ne[0] % 2 != 0;
}

static bool has_odd_length(const struct ggscope_node *node)
{
    return node->params[0] % 2 != 0;
}

static bool has_one_pick(const struct ggscope_node *node)
{
    return node->dst.ne[0] == 1;
}

static bool has_one_term(const struct ggscope_node *node)
{
    return node->src[0].ne[1] == 1;
}

static bool has_odd_head_stride(const struct ggscope_node *node)
{
    return (node->src[0].nb[1] | node->src[0].nb[2] | node->src[0].nb[3]) % (4 * sizeof(float)) != 0;
}

/* Attention without a mask, of many queries over many keys. */
static bool is_long_encoder(const struct ggscope_node *node)
{
    return !node->src[3].type[0] && node->src[0].ne[1] >= 512 && node->src[1].ne[1] >= 512;
}

static bool has_latent_heads(const struct ggscope_node *node)
{
    return node->src[1].ne[0] == 576 && node->src[1].storage != node->src[2].storage;
}

static bool has_leading_values(const struct ggscope_node *node)
{
    return node->src[1].ne[0] == 576 && node->src[1].storage == node->src[2].storage &&
           node->src[1].offset == node->src[2].offset;
}

/* A depthwise kernel is read as if it lay like the input: packed, or else with its channels innermost. */
static bool has_stray_kernel(const struct ggscope_node *node)
{
    const struct ggscope_layout *kernel = &node->src[0];
    const struct ggscope_layout_block *block = ggscope_layout_block_find(kernel->type);
    if (!block || ggscope_layout_is_packed(&node->src[1]))
        return !ggscope_layout_is_packed(kernel);
    uint64_t tap_bytes = block->bytes * (uint64_t)kernel->ne[3];
    return (kernel->ne[3] > 1 && kernel->nb[3] != block->bytes) || (kernel->ne[0] > 1 && kernel->nb[0] != tap_bytes) ||
           (kernel->ne[1] > 1 && kernel->nb[1] != tap_bytes * (uint64_t)kernel->ne[0]);
}

static bool has_bias(const struct ggscope_node *node)
{
    return ggscope_node_real(node, "bias") != 0;
}

static bool has_softcap(const struct ggscope_node *node)
{
    return ggscope_node_real(node, "logit_softcap") != 0 && node->src[0].ne[0] != 128 && node->src[0].ne[0] != 256;
}

static bool lacks_f32_precision(const struct ggscope_node *node)
{
    return ggscope_node_integer(node, "prec") != GGSCOPE_PREC_F32;
}

static bool has_other_precision(const struct ggscope_node *node)
{
    return lacks_f32_precision(node) && ggscope_node_integer(node, "prec") != 0;
}

#define WRONG(name, on, list, ...) { name, on, GGSCOPE_ROW_WRONG, .ops = list, __VA_ARGS__ },
#define CRASH(name, on, list, ...) { name, on, GGSCOPE_ROW_CRASH, .ops = list, __VA_ARGS__ },
#define TIMEOUT(name, on, list, ...) { name, on, GGSCOPE_ROW_TIMEOUT, .ops = list, __VA_ARGS__ },
static const struct fault faults[] = {
#include "verify/known.def"
};

_Static_assert(GGSCOPE_COUNT(faults) <= 8 * sizeof(struct ggscope_known_suspects), "each row needs a bit");

static bool fits(const struct fault *fault, const struct ggscope_layout *tensor)
{
    const struct ggscope_layout_block *block = ggscope_layout_block_find(tensor->type);
    bool has_type = !fault->types || ggscope_op_list_has(fault->types, tensor->type) ||
                    (ggscope_op_list_has(fault->types, "quantised") && (!block || block->elements > 1)) ||
                    (ggscope_op_list_has(fault->types, "other") && strcmp(tensor->type, "f32") != 0);
    bool has_layout = fault->layout == GAPS        ? !ggscope_layout_is_packed(tensor)
                      : fault->layout == SCATTERED ? block && tensor->nb[0] != block->bytes
                                                   : fault->layout == ANY_LAYOUT || tensor->offset != 0;
    return tensor->type[0] && has_type && has_layout;
}

void ggscope_known_suspect(const struct ggscope_node *node, int thread_count, struct ggscope_known_suspects *suspects)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(faults); i++) {
        const struct fault *fault = &faults[i];
        if (fault->ops && !(strstr(fault->ops, node->op) && ggscope_op_list_has(fault->ops, node->op)))
            continue;
        bool has_tensor = false;
        for (int at = 0; at <= GGSCOPE_MAX_SRC && !has_tensor; at++)
            has_tensor = (!fault->tensors || fault->tensors >> at & 1) && (at == 0 || node->src[at - 1].type[0]) &&
                         fits(fault, at ? &node->src[at - 1] : &node->dst);
        if (has_tensor && (!fault->applies || fault->applies(node)) &&
            (!fault->has_few_heads || node->src[1].ne[1] < thread_count))
            suspects->bits[i / 64] |= (uint64_t)1 << (i % 64);
    }
}

static bool has_symptom(const char *detail, const char *symptom)
{
    for (const char *part = symptom; part && *part; part += strspn(part, "|")) {
        size_t size = strcspn(part, "|");
        if (memmem(detail, strlen(detail), part, size))
            return true;
        part += size;
    }
    return !symptom;
}

/* A build that gives no version is older than any that does. */
static bool is_at_least(const char *version, const char *least)
{
    return version[0] >= '0' && version[0] <= '9' && strverscmp(version, least) >= 0;
}

static bool is_in_version(const struct fault *fault, const char *version)
{
    return (!fault->since || is_at_least(version, fault->since)) &&
           !(fault->mended && is_at_least(version, fault->mended));
}

const char *ggscope_known_identify(const struct ggscope_verify_outcome *outcome,
                                   const struct ggscope_machine_device *device, const struct ggscope_identity *ggml)
{
    bool may_be_overrun = outcome->result == GGSCOPE_ROW_CRASH && !strstr(outcome->detail, "GGML_ASSERT") &&
                          !strstr(outcome->detail, "fatal error");
    for (size_t i = 0; i < GGSCOPE_COUNT(faults); i++) {
        const struct fault *fault = &faults[i];
        if (outcome->suspects.bits[i / 64] >> (i % 64) & 1 && strcmp(fault->backend, device->backend) == 0 &&
            (fault->result == outcome->result || (fault->may_overrun && may_be_overrun)) &&
            has_symptom(outcome->detail, fault->symptom) && is_in_version(fault, ggml->version) &&
            (!fault->device || strstr(device->description, fault->device)))
            return fault->id;
    }
    return NULL;
}

const char *ggscope_known_find(const char *id)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(faults); i++)
        if (strcmp(faults[i].id, id) == 0)
            return faults[i].id;
    return NULL;
}
