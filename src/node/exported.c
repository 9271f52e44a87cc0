/* A node as test-backend-ops prints one that it read with --test-file:
 *
 *   name=Qcur-0,type=f32,ne=[576,7,1,1],op_params=[0:10],sources=q4_0[576,576,1,1],f32[576,7,1,1]nb[4,4608,32256,32256]
 *
 * It does not say which tensors are views, or share memory, so that is made as the op needs it. */
#include <strings.h>

#include "node/layout.h"
#include "node/ops.h"
#include "node/pairs.h"

static bool read_type(struct ggscope_span name, struct ggscope_layout *layout)
{
    return ggscope_layout_set_type(layout, name.start, name.size);
}

static bool read_shape(struct ggscope_span list, struct ggscope_layout *layout)
{
    layout->ne[1] = layout->ne[2] = layout->ne[3] = 1;
    return ggscope_span_list(list, 4, 0, INT64_MAX, layout->ne) > 0;
}

/* "[0:10,3:-1]" */
static bool read_words(struct ggscope_span list, int32_t *words)
{
    if (list.size < 2 || list.start[0] != '[' || list.start[list.size - 1] != ']')
        return false;
    for (struct ggscope_span rest = { list.size > 2 ? list.start + 1 : NULL, list.size - 2 }; rest.start;) {
        struct ggscope_span item = ggscope_span_take(&rest, ',');
        int64_t index = 0, word = 0;
        if (!ggscope_span_integer(ggscope_span_take(&item, ':'), 0, GGSCOPE_MAX_OP_PARAMS - 1, &index) || !item.start ||
            !ggscope_span_integer(ggscope_span_trim(item.start, item.start + item.size), INT32_MIN, INT32_MAX, &word))
            return false;
        words[index] = (int32_t)word;
    }
    return true;
}

/* "f32[8,2,1,1]", then "nb[4,64,128,128]" if it has gaps. */
static bool read_source(struct ggscope_span text, struct ggscope_layout *layout)
{
    const char *end = text.start + text.size;
    const char *open = memchr(text.start, '[', text.size);
    const char *close = open ? memchr(open, ']', (size_t)(end - open)) : NULL;
    if (!close || !read_type(ggscope_span_trim(text.start, open), layout) ||
        !read_shape(ggscope_span_trim(open, close + 1), layout))
        return false;
    struct ggscope_span strides = ggscope_span_trim(close + 1, end);
    if (strides.size == 0)
        return ggscope_layout_packed_strides(layout, layout->nb);
    layout->is_view = true;
    return strides.size > 2 && strncasecmp(strides.start, "nb", 2) == 0 &&
           ggscope_span_list(ggscope_span_trim(strides.start + 2, end), 4, 0, INT64_MAX, (int64_t *)layout->nb) == 4;
}

/* The source that the op's builder makes the result a view of, or -1. */
static int viewed_source(const struct ggscope_node *node)
{
    if (strcmp(node->op, "CPY") == 0)
        return 1;
    if (strcmp(node->op, "SET_ROWS") == 0)
        return 2;
    /* Up to ggml 0.21, CLAMP had no other form. */
    return strcmp(node->op, "CLAMP") == 0 || strcmp(node->op, "SLEEP") == 0 ||
                   ggscope_starts_with(node->op, "OPT_STEP_") || ggscope_node_integer(node, "inplace")
               ? 0
               : -1;
}

static void assign_storages(struct ggscope_node *node)
{
    int viewed = viewed_source(node);
    uint32_t count = 1;
    for (int i = 0; i < GGSCOPE_MAX_SRC && node->src[i].type[0]; i++) {
        node->src[i].storage = i == viewed ? 0 : count++;
        if (i == viewed) {
            node->dst.is_view = true;
            memcpy(node->dst.nb, node->src[i].nb, sizeof node->dst.nb);
        }
    }
}

enum ggscope_status ggscope_node_parse_exported(const char *params, struct ggscope_node *node,
                                                struct ggscope_error *err)
{
    int source_count = -1; /* until `sources`, which takes all that follows */
    while (params && *params) {
        struct ggscope_pair pair = ggscope_pair_read(&params);
        bool starts_sources = source_count < 0 && pair.value.start && ggscope_span_like(pair.key, "sources");
        struct ggscope_span value = source_count < 0 ? pair.value : pair.key;
        bool is_read = value.start != NULL;
        source_count += starts_sources;
        if (source_count >= 0)
            is_read = (starts_sources && value.size == 0) ||
                      (is_read && source_count < GGSCOPE_MAX_SRC && read_source(value, &node->src[source_count++]));
        else if (ggscope_span_like(pair.key, "type"))
            is_read = is_read && read_type(value, &node->dst);
        else if (ggscope_span_like(pair.key, "ne"))
            is_read = is_read && read_shape(value, &node->dst);
        else if (ggscope_span_like(pair.key, "op_params"))
            is_read = is_read && read_words(value, node->params);
        else /* A tensor's name may hold commas. */
            is_read = ggscope_span_like(pair.key, "name") || (!is_read && !node->dst.type[0]);
        if (!is_read)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                                "\"%.*s\" is no part of an exported node, such as "
                                "type=f32,ne=[8,2,1,1],op_params=[0:10],sources=f32[8,2,1,1]nb[4,64,128,128]",
                                (int)(pair.whole.size < 64 ? pair.whole.size : 64), pair.whole.start);
    }
    if (!node->dst.ne[3] && !node->dst.ne[1])
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "an exported node needs its shape, such as ne=[8,2,1,1]");
    if (!ggscope_layout_packed_strides(&node->dst, node->dst.nb))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "an exported node needs a known type, such as type=f32");
    assign_storages(node);
    ggscope_node_decode(node);
    return GGSCOPE_OK;
}
