/* Rebuilding a node on the loaded ggml. */
#include <string.h>

#include "ggml/guard.h"
#include "node/graph.h"
#include "node/ops.h"

/* Far beyond any device, and small enough that ggml's own arithmetic on a size cannot overflow. */
#define MAX_STORAGE_BYTES ((uint64_t)1 << 56)

struct rebuild {
    struct ggscope_op_call call;
    const struct ggscope_op *op;
    const struct ggscope_layout *layouts[GGSCOPE_NODE_TENSORS]; /* NULL for a source that is absent */
    int types[GGSCOPE_NODE_TENSORS];
    uint64_t storage_bytes[GGSCOPE_NODE_TENSORS];
    struct ggml_tensor *owners[GGSCOPE_NODE_TENSORS];
    struct ggml_tensor *result;
};

/* The storage that a tensor needs: to the end of its last element, and no less than its packed size, by which ggml
 * checks a view. False if that is out of range. */
static bool measure(const struct ggscope_ggml *ggml, const struct ggscope_layout *layout, int type, uint64_t *bytes)
{
    uint64_t packed = ggml->type_size(type);
    uint64_t span = packed;
    for (int i = 0; i < 4; i++) {
        uint64_t count = (uint64_t)(i == 0 ? layout->ne[0] / ggml->blck_size(type) : layout->ne[i]);
        uint64_t reach = 0;
        if (layout->ne[i] < 0 || __builtin_mul_overflow(packed, count, &packed) ||
            (count && __builtin_mul_overflow(count - 1, layout->nb[i], &reach)) || reach > MAX_STORAGE_BYTES)
            return false;
        span += reach;
    }
    *bytes = layout->offset + (span > packed ? span : packed);
    return packed <= MAX_STORAGE_BYTES && layout->offset <= MAX_STORAGE_BYTES;
}

static enum ggscope_status plan_tensor(struct rebuild *rebuild, int position, const struct ggscope_layout *layout,
                                       struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = rebuild->call.ggml;
    int type = ggscope_ggml_find_type(ggml, layout->type);
    uint64_t bytes = 0;
    if (type < 0)
        return ggscope_fail(err, GGSCOPE_ERR_NO_TYPE, "this ggml has no type %s", layout->type);
    if (layout->ne[0] % ggml->blck_size(type) != 0)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "a row of %lld is not whole blocks of %s",
                            (long long)layout->ne[0], layout->type);
    if (layout->storage >= GGSCOPE_NODE_TENSORS || !measure(ggml, layout, type, &bytes))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "a tensor's size is out of range");
    rebuild->layouts[position] = layout;
    rebuild->types[position] = type;
    if (bytes > rebuild->storage_bytes[layout->storage])
        rebuild->storage_bytes[layout->storage] = bytes;
    return GGSCOPE_OK;
}

static void set_layout(struct ggml_tensor *tensor, int type, const struct ggscope_layout *layout)
{
    tensor->type = type;
    for (int i = 0; i < 4; i++) {
        tensor->ne[i] = layout->ne[i];
        tensor->nb[i] = layout->nb[i];
    }
}

static struct ggml_tensor *make_owner(struct rebuild *rebuild, int position)
{
    const struct ggscope_layout *layout = rebuild->layouts[position];
    struct ggml_tensor **owner = &rebuild->owners[layout->storage];
    if (!*owner) {
        *owner = rebuild->call.ggml->new_tensor(rebuild->call.context, rebuild->types[position], 4, layout->ne);
        /* The scheduler's copy of a view owns its memory, and keeps the view's strides. */
        set_layout(*owner, rebuild->types[position], layout);
    }
    return *owner;
}

static struct ggml_tensor *make_view(struct rebuild *rebuild, int position)
{
    const struct ggscope_ggml *ggml = rebuild->call.ggml;
    const struct ggscope_layout *layout = rebuild->layouts[position];
    struct ggml_tensor **owner = &rebuild->owners[layout->storage];
    int type = rebuild->types[position];
    if (!*owner) {
        uint64_t blocks = (rebuild->storage_bytes[layout->storage] + ggml->type_size(type) - 1) / ggml->type_size(type);
        *owner = ggml->new_tensor_1d(rebuild->call.context, type, (int64_t)blocks * ggml->blck_size(type));
    }
    /* No one call of ggml's makes every stride, so the view starts empty and is then given its layout. */
    struct ggml_tensor *view = ggml->view_1d(rebuild->call.context, *owner, 0, layout->offset);
    set_layout(view, type, layout);
    return view;
}

static void make_node(void *user)
{
    struct rebuild *rebuild = user;
    const struct ggscope_layout *dst = rebuild->layouts[0];
    struct ggml_tensor **sources = rebuild->call.src;
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (sources[i])
            rebuild->owners[rebuild->layouts[1 + i]->storage] =
                sources[i]->view_src ? sources[i]->view_src : sources[i];
    for (uint32_t views = 0; views < 2; views++) {
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
            const struct ggscope_layout *layout = rebuild->layouts[1 + i];
            if (!layout || sources[i] || !layout->is_view != !views)
                continue;
            /* A cast names its own result as a source. */
            if (i == 1 && !dst->is_view && layout->storage == dst->storage && strcmp(rebuild->op->name, "CPY") == 0)
                continue;
            sources[i] = views ? make_view(rebuild, 1 + i) : make_owner(rebuild, 1 + i);
            if (layout->is_repacked)
                ggscope_tensor_set_residence(sources[i], GGSCOPE_RESIDENCE_REPACKED);
        }
    }
    rebuild->result = rebuild->op->build(&rebuild->call);
    for (int i = 0; i < GGSCOPE_MAX_SRC && rebuild->result && !dst->is_view; i++) {
        if (sources[i] && rebuild->layouts[1 + i]->storage == dst->storage &&
            ggscope_tensor_can_overwrite(rebuild->call.ggml, rebuild->result, i)) {
            ggscope_tensor_overwrite(rebuild->result, i);
            break;
        }
    }
}

/* A view of a source that is itself a tensor of the node must stay inside it, or computing would overrun. */
static bool views_fit(const struct rebuild *rebuild)
{
    const struct ggscope_ggml *ggml = rebuild->call.ggml;
    for (int i = 0; i < GGSCOPE_NODE_TENSORS; i++) {
        const struct ggml_tensor *tensor = i == 0 ? rebuild->result : rebuild->call.src[i - 1];
        if (tensor && tensor->view_src && !ggml->is_empty(tensor) &&
            tensor->view_offs + ggml->nbytes(tensor) > ggml->nbytes(tensor->view_src))
            return false;
    }
    return true;
}

static enum ggscope_status compare(const struct rebuild *rebuild, struct ggscope_error *err)
{
    const struct ggscope_node *wanted = rebuild->call.node;
    struct ggscope_node made;
    ggscope_node_capture(rebuild->call.ggml, rebuild->result, &made);
    if (rebuild->op->decode)
        rebuild->op->decode(&made);
    /* Decoding adds the sources that an older build does not store. It cannot know if they were views, so ignore that.
     */
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (!rebuild->result->src[i] && made.src[i].type[0])
            made.src[i].is_view = wanted->src[i].is_view;
    if (memcmp(&made, wanted, sizeof made) == 0)
        return views_fit(rebuild)
                   ? GGSCOPE_OK
                   : ggscope_fail(err, GGSCOPE_ERR_MISSING, "a view reaches past the tensor that it shares");

    const char *part = strcmp(made.op, wanted->op) != 0 ? "op" : "result";
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (memcmp(&made.dst, &wanted->dst, sizeof made.dst) == 0 &&
            memcmp(&made.src[i], &wanted->src[i], sizeof made.dst) != 0)
            part = ggscope_op_role(rebuild->op, i);
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++) {
        const char *name = ggscope_op_param(rebuild->op, i)->name;
        if (made.params[i] != wanted->params[i])
            part = name ? name : "unnamed parameter";
    }
    return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml cannot make %s with that %s", wanted->op, part);
}

enum ggscope_status ggscope_node_build_from(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                            const struct ggscope_node *node,
                                            struct ggml_tensor *sources[GGSCOPE_MAX_SRC], struct ggml_tensor **out,
                                            struct ggscope_error *err)
{
    const struct ggscope_op *op = ggscope_op_find(node->op);
    if (!op || !op->build)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "ggscope cannot rebuild the op %s", node->op);
    if (!ggscope_op_builder_at(ggml, op->plain))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no %s", node->op);
    struct rebuild rebuild = { .call = { .ggml = ggml, .context = context, .node = node, .params = node->params },
                               .op = op };
    rebuild.call.builder = ggscope_op_builder_at(ggml, node->dst.is_view && op->in_place ? op->in_place : op->plain);
    if (!rebuild.call.builder)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no %s in place", node->op);

    enum ggscope_status status = plan_tensor(&rebuild, 0, &node->dst, err);
    for (int i = 0; i < GGSCOPE_MAX_SRC && status == GGSCOPE_OK; i++) {
        rebuild.call.src[i] = node->src[i].type[0] ? sources[i] : NULL;
        if (node->src[i].type[0])
            status = plan_tensor(&rebuild, 1 + i, &node->src[i], err);
        else if (i < op->required)
            status = ggscope_fail(err, GGSCOPE_ERR_MISSING, "%s needs src%d", node->op, i);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_guard_call(make_node, &rebuild, err);
    if (status != GGSCOPE_OK)
        return status;
    if (!rebuild.result)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml lacks that form of %s", node->op);
    status = compare(&rebuild, err);
    if (status != GGSCOPE_OK)
        return status;
    memcpy((void *)sources, (const void *)rebuild.call.src, sizeof rebuild.call.src);
    *out = rebuild.result;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_node_build(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       const struct ggscope_node *node, struct ggml_tensor **out,
                                       struct ggscope_error *err)
{
    struct ggml_tensor *sources[GGSCOPE_MAX_SRC] = { 0 };
    return ggscope_node_build_from(ggml, context, node, sources, out, err);
}
