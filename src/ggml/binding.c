#include "ggml/binding.h"

#include <dlfcn.h>
#include <string.h>

#include "base/array.h"
#include "ggml/self_check.h"

enum need {
    OPTIONAL,
    REQUIRED
};

static const struct {
    const char *name;
    size_t offset;
    enum need need;
} symbols[] = {
#define X(result, name, parameters, need) { "ggml_" #name, offsetof(struct ggscope_ggml, name), need },
#include "ggml/functions.def"
    { "gguf_init_from_file", offsetof(struct ggscope_ggml, gguf_init_from_file), OPTIONAL },
    { "gguf_free", offsetof(struct ggscope_ggml, gguf_free), OPTIONAL },
};

void *ggscope_resolve_dlsym(const char *symbol, void *user)
{
    return dlsym(user, symbol);
}

enum ggscope_status ggscope_ggml_bind(struct ggscope_ggml *ggml, ggscope_resolver resolve, void *user,
                                      struct ggscope_error *err)
{
    memset(ggml, 0, sizeof *ggml);
    for (size_t i = 0; i < GGSCOPE_COUNT(symbols); i++) {
        void *address = resolve(symbols[i].name, user);
        if (!address && symbols[i].need == REQUIRED)
            return ggscope_fail(err, GGSCOPE_ERR_LOAD, "it has no %s (ggscope needs ggml from June 2025 or later)",
                                symbols[i].name);
        memcpy((char *)ggml + symbols[i].offset, &address, sizeof address);
    }
    return ggscope_ggml_self_check(ggml, err);
}
