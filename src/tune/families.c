/* The list of tuning families. */
#include "tune/family.h"

#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/suggest.h"

const struct ggscope_family *const ggscope_families[] = {
    &ggscope_family_conv2d,
    &ggscope_family_conv3d,
    &ggscope_family_flash_attn,
    NULL,
};

_Static_assert(GGSCOPE_COUNT(ggscope_families) <= GGSCOPE_MAX_FAMILIES + 1, "raise GGSCOPE_MAX_FAMILIES");

enum ggscope_status ggscope_family_find(const char *name, const struct ggscope_family **out, struct ggscope_error *err)
{
    for (size_t i = 0; ggscope_families[i]; i++) {
        const char *other_name = ggscope_families[i]->other_name;
        if (strcasecmp(ggscope_families[i]->name, name) == 0 || (other_name && strcasecmp(other_name, name) == 0)) {
            *out = ggscope_families[i];
            return GGSCOPE_OK;
        }
    }

    struct ggscope_suggestion suggestion = { .typed = name };
    struct ggscope_text known = { 0 };
    for (size_t i = 0; ggscope_families[i]; i++) {
        ggscope_suggestion_offer(&suggestion, ggscope_families[i]->name);
        if (ggscope_families[i]->other_name)
            ggscope_suggestion_offer(&suggestion, ggscope_families[i]->other_name);
        ggscope_text_printf(&known, "%s%s", i ? ", " : "", ggscope_families[i]->name);
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "\"%.100s\" is not a family (%s)%s", name, ggscope_text_string(&known),
                      suggestion.phrase);
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}

struct ggml_tensor *ggscope_contiguous(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       struct ggml_tensor *tensor)
{
    return ggml->is_contiguous(tensor) ? tensor : ggml->cont(context, tensor);
}

static int64_t element_count(const struct ggscope_layout *layout)
{
    return layout->ne[0] * layout->ne[1] * layout->ne[2] * layout->ne[3];
}

/* Equal copies of different products are one node, which names only the first of them. */
const struct ggscope_seen *ggscope_copy_after(const struct ggscope_seen *product, const struct ggscope_seen *all,
                                              size_t count)
{
    const struct ggscope_seen *found = NULL;

    for (const struct ggscope_seen *seen = all; seen < all + count; seen++) {
        const struct ggscope_node *producer = seen->producers[0];
        if (strcmp(seen->node->op, "CONT") == 0 && producer && strcmp(producer->op, "MUL_MAT") == 0 &&
            element_count(&seen->node->dst) == element_count(&product->node->dst) &&
            (!found || producer == product->node))
            found = seen;
    }
    return found;
}
