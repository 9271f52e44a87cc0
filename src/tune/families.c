/* The list of tuning families. */
#include "tune/family.h"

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
        if (strcasecmp(ggscope_families[i]->name, name) == 0) {
            *out = ggscope_families[i];
            return GGSCOPE_OK;
        }
    }

    struct ggscope_suggestion suggestion = { .typed = name };
    struct ggscope_text known = { 0 };
    for (size_t i = 0; ggscope_families[i]; i++) {
        ggscope_suggestion_offer(&suggestion, ggscope_families[i]->name);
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
