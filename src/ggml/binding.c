#include "ggml/binding.h"

#include <string.h>

#include "base/array.h"

static const struct {
    const char *name;
    size_t offset;
    enum ggscope_feature feature;
} symbols[] = {
#define X(result, name, parameters, feature) \
    { "ggml_" #name, offsetof(struct ggscope_ggml, name), GGSCOPE_FEATURE_##feature },
#include "ggml/functions.def"
    { "gguf_init_from_file", offsetof(struct ggscope_ggml, gguf_init_from_file), GGSCOPE_FEATURE_OPTIONAL },
    { "gguf_free", offsetof(struct ggscope_ggml, gguf_free), GGSCOPE_FEATURE_OPTIONAL },
};

enum ggscope_status ggscope_ggml_require(const struct ggscope_ggml *ggml, unsigned features, const char *purpose,
                                         struct ggscope_error *err)
{
    for (size_t i = 0; !ggscope_ggml_has(ggml, features) && i < GGSCOPE_COUNT(symbols); i++) {
        void *address;
        memcpy(&address, (const char *)ggml + symbols[i].offset, sizeof address);
        if (!address && symbols[i].feature & features)
            return ggscope_fail(err, GGSCOPE_ERR_LOAD, "this ggml has no %s, which %s needs", symbols[i].name, purpose);
    }
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_ggml_bind(struct ggscope_ggml *ggml, ggscope_resolver resolve, void *user,
                                      struct ggscope_error *err)
{
    memset(ggml, 0, sizeof *ggml);
    for (size_t i = 0; i < GGSCOPE_COUNT(symbols); i++) {
        void *address = resolve(symbols[i].name, user);
        if (!address)
            ggml->missing |= symbols[i].feature;
        memcpy((char *)ggml + symbols[i].offset, &address, sizeof address);
    }
    /* The flag came with this function, and only it leaves nodes unflagged. The self-check looks for itself if it can.
     */
    ggml->has_compute_flag = resolve("ggml_build_forward_select", user) != NULL;
    enum ggscope_status status = ggscope_ggml_require(ggml, GGSCOPE_FEATURE_TENSORS, "reading a tensor", err);
    return status == GGSCOPE_OK ? ggscope_ggml_self_check(ggml, err) : status;
}
