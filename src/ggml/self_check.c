/* Comparing ggml/abi.h with the loaded build before any pointer read from a tensor is followed. */
#include "ggml/binding.h"

#include <stdlib.h>
#include <string.h>

#define CONTEXT_SIZE 32768
#define LONGEST_NAME 1024
#define OVERHEAD_BESIDE_NAME 304 /* ggml_object, our ggml_tensor, and the 16 bytes after the name */

/* Each check returns what differs, or NULL. They compare values only, and leave out what the build has no function for.
 */

/* Shows ggml's getters a tensor that was filled in here, which takes no context. */
static const char *check_getters(const struct ggscope_ggml *ggml, struct ggml_tensor *tensor)
{
    *tensor = (struct ggml_tensor){ .type = GGSCOPE_TYPE_F16, .ne = { 2, 3, 6, 7 }, .nb = { 2, 8, 24, 144 }, .op = 1 };
    tensor->data = tensor->ne;
    if (ggml->get_name(tensor) != (const char *)(tensor + 1))
        return "a tensor's name is not at byte 256, so GGML_MAX_SRC, GGML_MAX_OP_PARAMS or the fields were changed";
    if (ggml->nbytes(tensor) != 2 + 1 * 2 + 2 * 8 + 5 * 24 + 6 * 144)
        return "a tensor's type, ne or nb is not where it should be";
    if (ggml->op_desc(tensor) != ggml->op_name(1))
        return "a node's op is not where it should be";
    if (ggml->get_data && ggml->get_data(tensor) != tensor->data)
        return "a tensor's data pointer is not where it should be";
    const struct ggml_type_traits *traits = ggml->get_type_traits ? ggml->get_type_traits(GGSCOPE_TYPE_F16) : NULL;
    if (traits && (traits->type_name != ggml->type_name(GGSCOPE_TYPE_F16) || traits->blck_size != 1 ||
                   traits->type_size != 2 || traits->is_quantized))
        return "ggml_type_traits has other fields";
    return NULL;
}

static const char *check_context(const struct ggscope_ggml *ggml, struct ggml_context *context, const void *memory)
{
    bool same = (!ggml->get_mem_buffer || ggml->get_mem_buffer(context) == memory) &&
                (!ggml->get_mem_size || ggml->get_mem_size(context) == CONTEXT_SIZE) &&
                (!ggml->get_no_alloc || ggml->get_no_alloc(context));
    return same ? NULL : "ggml_init_params has other fields";
}

static const char *check_tensor(struct ggscope_ggml *ggml, struct ggml_context *context)
{
    static const int64_t ne[4] = { 2, 3, 5, 7 };
    static const size_t nb[4] = { 2, 4, 12, 60 };
    struct ggml_tensor *tensor = ggml->new_tensor(context, GGSCOPE_TYPE_F16, 4, ne);
    if (tensor->type != GGSCOPE_TYPE_F16 || memcmp(tensor->ne, ne, sizeof ne) != 0 ||
        memcmp(tensor->nb, nb, sizeof nb) != 0)
        return "a tensor's type, ne or nb is not where it should be";
    if (ggml->set_output) {
        ggml->set_output(tensor);
        if (tensor->flags != GGSCOPE_FLAG_OUTPUT)
            return "a tensor's flags are not where they should be";
    }
    char name[LONGEST_NAME] = "";
    memset(name, 'n', sizeof name - 1);
    if (ggml->set_name)
        ggml->name_size = strlen(ggml->get_name(ggml->set_name(tensor, name))) + 1;
    return NULL;
}

static const char *check_nodes(struct ggscope_ggml *ggml, struct ggml_context *context)
{
    static const int64_t ne[2] = { 8, 4 };
    static const float params[2] = { 0.375F, 6.5F };
    int32_t words[2];
    memcpy(words, params, sizeof words);
    struct ggml_tensor *input = ggml->new_tensor(context, GGSCOPE_TYPE_F32, 2, ne);
    struct ggml_tensor *mask = ggml->new_tensor(context, GGSCOPE_TYPE_F32, 2, ne);
    struct ggml_tensor *node = ggml->soft_max_ext ? ggml->soft_max_ext(context, input, mask, params[0], params[1])
                               : ggml->add        ? ggml->add(context, input, mask)
                                                  : NULL;
    if (node && (node->src[0] != input || node->src[1] != mask || node->src[2]))
        return "a node's sources are not where they should be";
    if (node && ggml->soft_max_ext && memcmp(node->op_params, words, sizeof words) != 0)
        return "a node's op_params are not where they should be";

    struct ggml_tensor *view = ggml->view_1d ? ggml->view_1d(context, input, 4, 20) : NULL;
    if (view && (view->view_src != input || view->view_offs != 20))
        return "a view's view_src or view_offs is not where it should be";

    if (node && ggml->build_forward_expand && ggml->new_graph_custom) {
        ggml->build_forward_expand(ggml->new_graph_custom(context, 8, false), node);
        ggml->has_compute_flag = node->flags & GGSCOPE_FLAG_COMPUTE;
    }
    return NULL;
}

enum ggscope_status ggscope_ggml_self_check(struct ggscope_ggml *ggml, struct ggscope_error *err)
{
    size_t overhead = ggml->tensor_overhead();
    if (overhead <= OVERHEAD_BESIDE_NAME || overhead > sizeof(struct ggml_tensor) + 2 * LONGEST_NAME)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "its layout is incompatible: a tensor takes %zu bytes", overhead);
    ggml->name_size = overhead - OVERHEAD_BESIDE_NAME;

    void *memory = aligned_alloc(64, CONTEXT_SIZE);
    if (!memory)
        return ggscope_fail_memory(err);
    const char *difference = check_getters(ggml, memset(memory, 0, overhead));
    bool can_build = !difference && ggml->init && ggml->free && ggml->new_tensor;
    struct ggml_context *context =
        can_build ? ggml->init((struct ggml_init_params){ CONTEXT_SIZE, memory, true }) : NULL;
    if (context) {
        difference = check_context(ggml, context, memory);
        difference = difference ? difference : check_tensor(ggml, context);
        difference = difference ? difference : check_nodes(ggml, context);
        ggml->free(context);
    }
    free(memory);
    if (can_build && !context)
        return ggscope_fail_memory(err);
    return difference ? ggscope_fail(err, GGSCOPE_ERR_LOAD, "its layout is incompatible: %s", difference) : GGSCOPE_OK;
}
