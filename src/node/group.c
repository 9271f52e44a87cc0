#include "node/group.h"

#include <ctype.h>
#include <strings.h>

#include "node/graph.h"
#include "node/ops.h"
#include "node/pairs.h"

/* Each costs up to two tensors, and each node as many, so that a group stays within what a case may make. */
#define MAX_INPUTS 72

void ggscope_group_find_links(struct ggml_tensor *const *nodes, size_t index,
                              struct ggscope_link links[GGSCOPE_MAX_SRC])
{
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        const struct ggml_tensor *source = nodes[index]->src[i];
        links[i] = (struct ggscope_link){ 0 };
        for (size_t earlier = 0; source && earlier < index && !links[i].node; earlier++)
            for (int position = 0; position < GGSCOPE_NODE_TENSORS && !links[i].node; position++)
                if (source == (position ? nodes[earlier]->src[position - 1] : nodes[earlier]))
                    links[i] = (struct ggscope_link){ (uint8_t)(earlier + 1), (uint8_t)position };
    }
}

bool ggscope_group_capture(const struct ggscope_ggml *ggml, struct ggml_tensor *const *nodes, size_t count,
                           struct ggscope_group *out)
{
    if (count > GGSCOPE_GROUP_MAX_NODES)
        return false;
    out->count = count;
    for (size_t i = 0; i < count; i++) {
        ggscope_node_capture_placed(ggml, nodes[i], &out->members[i].node);
        ggscope_node_decode(&out->members[i].node);
        ggscope_group_find_links(nodes, i, out->members[i].links);
    }
    return true;
}

void ggscope_group_format(const struct ggscope_group *group, struct ggscope_text *out)
{
    for (const struct ggscope_group_member *member = group->members; member < group->members + group->count; member++) {
        ggscope_text_printf(out, "%s%s(", member == group->members ? "" : "+", member->node.op);
        ggscope_node_format(&member->node, out);
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
            struct ggscope_link link = member->links[i];
            if (!link.node || !member->node.src[i].type[0])
                continue;
            ggscope_text_printf(out, ",src%d.from=%d", i, link.node - 1);
            if (link.position)
                ggscope_text_printf(out, ".src%d", link.position - 1);
        }
        ggscope_text_add_char(out, ')');
    }
}

/* The number in "src3", or -1. */
static int source_number(struct ggscope_span name)
{
    return name.size == 4 && strncasecmp(name.start, "src", 3) == 0 && isdigit((unsigned char)name.start[3])
               ? name.start[3] - '0'
               : -1;
}

static bool read_link(struct ggscope_span value, size_t node_count, struct ggscope_link *out)
{
    int64_t node = 0;
    if (!value.start || !ggscope_span_integer(ggscope_span_take(&value, '.'), 0, (int64_t)node_count - 1, &node) ||
        (value.start && source_number(value) < 0))
        return false;
    *out = (struct ggscope_link){ (uint8_t)(node + 1), (uint8_t)(value.start ? source_number(value) + 1 : 0) };
    return true;
}

/* Takes the links out of a member's text, and leaves a node's in `rest`. */
static enum ggscope_status split_links(const char *text, struct ggscope_group *group, struct ggscope_text *rest,
                                       struct ggscope_error *err)
{
    struct ggscope_link *links = group->members[group->count].links;
    memset(links, 0, sizeof group->members[0].links);
    while (text) {
        struct ggscope_pair pair = ggscope_pair_read(&text);
        struct ggscope_span field = pair.key;
        int source = source_number(ggscope_span_take(&field, '.'));
        if (source < 0 || !ggscope_span_like(field, "from")) {
            ggscope_text_add(rest, rest->size ? "," : "");
            ggscope_text_add_bytes(rest, pair.whole.start, pair.whole.size);
        } else if (links[source].node || !read_link(pair.value, group->count, &links[source])) {
            return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                                "src%d.from must be given once, and name an earlier node (0) or its source (0.src1)",
                                source);
        }
    }
    return rest->failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
}

static enum ggscope_status check_links(const struct ggscope_group *group, struct ggscope_error *err)
{
    const struct ggscope_group_member *member = &group->members[group->count];
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        struct ggscope_link link = member->links[i];
        if (!link.node)
            continue;
        /* Decoding may have reshaped a source, and building compares the rest. */
        const struct ggscope_layout *origin = GGSCOPE_NODE_TENSOR(&group->members[link.node - 1].node, link.position);
        const struct ggscope_layout *source = &member->node.src[i];
        if (!origin->type[0] || strcmp(origin->type, source->type) != 0 ||
            ggscope_layout_elements(origin) != ggscope_layout_elements(source))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "src%d differs from the tensor of node %d that it comes from",
                                i, link.node - 1);
    }
    return GGSCOPE_OK;
}

/* Reads "OP(...)" and moves past it. */
static enum ggscope_status read_member(const char **text, struct ggscope_group *group, struct ggscope_error *err)
{
    const char *open = strchr(*text, '(');
    const char *close = open ? strchr(open, ')') : NULL;
    struct ggscope_span name = ggscope_span_trim(*text, close ? open : *text);
    char op[GGSCOPE_OP_NAME_SIZE] = "";
    if (name.size == 0 || name.size >= sizeof op)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "expected OP(dst=...) at \"%.32s\"", *text);
    for (size_t i = 0; i < name.size; i++)
        op[i] = (char)toupper((unsigned char)name.start[i]);
    *text = close + 1;

    struct ggscope_text whole = { 0 }, params = { 0 };
    ggscope_text_add_bytes(&whole, open + 1, (size_t)(close - open - 1));
    enum ggscope_status status =
        whole.failed ? ggscope_fail_memory(err) : split_links(ggscope_text_string(&whole), group, &params, err);
    if (status == GGSCOPE_OK)
        status = ggscope_node_parse(op, ggscope_text_string(&params), &group->members[group->count].node, err);
    ggscope_text_free(&whole);
    ggscope_text_free(&params);
    return status == GGSCOPE_OK ? check_links(group, err) : status;
}

enum ggscope_status ggscope_group_parse(const char *params, struct ggscope_group *out, struct ggscope_error *err)
{
    size_t input_count = 0;
    for (out->count = 0; out->count < GGSCOPE_GROUP_MAX_NODES; params++) {
        struct ggscope_error cause;
        if (read_member(&params, out, &cause) != GGSCOPE_OK)
            return ggscope_fail(err, cause.status, "node %zu of the group: %s", out->count, cause.message);
        const struct ggscope_group_member *member = &out->members[out->count++];
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
            input_count += member->node.src[i].type[0] && !member->links[i].node;
        if (input_count > MAX_INPUTS)
            break;
        params += strspn(params, " \t\r\n");
        if (*params == '\0')
            return GGSCOPE_OK;
        if (*params != '+')
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "expected \"+\" between nodes at \"%.32s\"", params);
    }
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "a group has at most %d nodes and %d inputs", GGSCOPE_GROUP_MAX_NODES,
                        MAX_INPUTS);
}

enum ggscope_status ggscope_group_build(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                        const struct ggscope_group *group,
                                        struct ggml_tensor *tensors[GGSCOPE_GROUP_MAX_NODES], struct ggscope_error *err)
{
    struct ggml_tensor *sources[GGSCOPE_GROUP_MAX_NODES][GGSCOPE_MAX_SRC];
    for (size_t index = 0; index < group->count; index++) {
        const struct ggscope_group_member *member = &group->members[index];
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
            struct ggscope_link link = member->links[i];
            sources[index][i] = !link.node       ? NULL
                                : !link.position ? tensors[link.node - 1]
                                                 : sources[link.node - 1][link.position - 1];
        }
        enum ggscope_status status =
            ggscope_node_build_from(ggml, context, &member->node, sources[index], &tensors[index], err);
        if (status != GGSCOPE_OK)
            return status;
        ggscope_graph_add_root(tensors[index]);
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
            if (sources[index][i] && !member->links[i].node && sources[index][i]->view_src)
                ggscope_graph_add_input(sources[index][i]);
    }
    return GGSCOPE_OK;
}
