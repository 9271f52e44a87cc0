#include "ggml/self_check.h"

#include <stdlib.h>
#include <string.h>

#define ARENA_SIZE 32768
#define LONGEST_NAME 1024

/* Each check returns what differs, or NULL. They compare values only. */

static const char *check_context(const struct ggscope_ggml *ggml, struct ggml_context *context, const void *arena)
{
    bool same = ggml->get_mem_buffer(context) == arena && ggml->get_mem_size(context) == ARENA_SIZE &&
                ggml->get_no_alloc(context);
    return same ? NULL : "ggml_init_params has other fields";
}

static const char *check_shape(struct ggscope_ggml *ggml, struct ggml_context *context)
{
    static const int64_t ne[4] = { 2, 3, 5, 7 };
    static const size_t nb[4] = { 2, 4, 12, 60 };
    struct ggml_tensor *tensor = ggml->new_tensor(context, GGSCOPE_TYPE_F16, 4, ne);
    if (ggml->get_name(tensor) != (const char *)(tensor + 1))
        return "a tensor's name is not at byte 256, so GGML_MAX_SRC, GGML_MAX_OP_PARAMS or the fields were changed";
    if (tensor->type != GGSCOPE_TYPE_F16 || memcmp(tensor->ne, ne, sizeof ne) != 0 ||
        memcmp(tensor->nb, nb, sizeof nb) != 0)
        return "a tensor's type, ne or nb is not where it should be";

    char name[LONGEST_NAME];
    tensor->data = name;
    if (ggml->get_data(tensor) != name)
        return "a tensor's data pointer is not where it should be";
    tensor->data = NULL;

    ggml->set_output(tensor);
    if (tensor->flags != GGSCOPE_FLAG_OUTPUT)
        return "a tensor's flags are not where they should be";

    memset(name, 'n', sizeof name - 1);
    name[sizeof name - 1] = '\0';
    ggml->name_size = strlen(ggml->get_name(ggml->set_name(tensor, name))) + 1;
    return NULL;
}

static const char *check_node(struct ggscope_ggml *ggml, struct ggml_context *context)
{
    static const float params[2] = { 0.375F, 6.5F };
    int32_t words[2];
    memcpy(words, params, sizeof words);
    struct ggml_tensor *input = ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 8, 4);
    struct ggml_tensor *mask = ggml->new_tensor_2d(context, GGSCOPE_TYPE_F32, 8, 4);
    struct ggml_tensor *node = ggml->soft_max_ext(context, input, mask, params[0], params[1]);
    if (node->src[0] != input || node->src[1] != mask || node->src[2])
        return "a node's sources are not where they should be";
    if (memcmp(node->op_params, words, sizeof words) != 0)
        return "a node's op_params are not where they should be";
    /* ggml_op_name has no bounds check, so compare with the number of an op that is known to come earlier. */
    struct ggml_tensor *sum = ggml->add(context, input, mask);
    if (sum->op <= 0 || node->op <= sum->op || node->op > 255 || ggml->op_name(node->op) != ggml->op_desc(node))
        return "a node's op is not where it should be";

    struct ggml_tensor *view = ggml->view_1d(context, input, 4, 20);
    if (view->view_src != input || view->view_offs != 20)
        return "a view's view_src or view_offs is not where it should be";

    ggml->build_forward_expand(ggml->new_graph_custom(context, 8, false), node);
    ggml->has_compute_flag = node->flags & GGSCOPE_FLAG_COMPUTE;
    return NULL;
}

static const char *check_traits(struct ggscope_ggml *ggml)
{
    const struct ggml_type_traits *traits = ggml->get_type_traits(GGSCOPE_TYPE_F16);
    bool same = traits->type_name == ggml->type_name(GGSCOPE_TYPE_F16) && traits->blck_size == 1 &&
                traits->type_size == 2 && !traits->is_quantized;
    return same ? NULL : "ggml_type_traits has other fields";
}

enum ggscope_status ggscope_ggml_self_check(struct ggscope_ggml *ggml, struct ggscope_error *err)
{
    size_t overhead = ggml->tensor_overhead();
    if (overhead <= sizeof(struct ggml_tensor) || overhead > sizeof(struct ggml_tensor) + 2 * LONGEST_NAME)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "its layout is incompatible: a tensor takes %zu bytes", overhead);

    void *arena = aligned_alloc(64, ARENA_SIZE);
    struct ggml_context *context = arena ? ggml->init((struct ggml_init_params){ ARENA_SIZE, arena, true }) : NULL;
    if (!context) {
        free(arena);
        return ggscope_fail_memory(err);
    }
    const char *difference = check_context(ggml, context, arena);
    if (!difference)
        difference = check_shape(ggml, context);
    if (!difference)
        difference = check_node(ggml, context);
    if (!difference)
        difference = check_traits(ggml);
    ggml->free(context);
    free(arena);
    return difference ? ggscope_fail(err, GGSCOPE_ERR_LOAD, "its layout is incompatible: %s", difference) : GGSCOPE_OK;
}
