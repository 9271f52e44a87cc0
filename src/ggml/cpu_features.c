#include "ggml/cpu_features.h"

#include <string.h>

#include "base/array.h"
#include "os/system.h"

typedef const struct ggml_backend_feature *(*feature_getter)(struct ggml_backend_reg *);

static bool is_listed(const struct ggml_backend_feature *built, const char *name)
{
    while (built->name && strcmp(built->name, name) != 0)
        built++;
    return built->name != NULL;
}

void ggscope_cpu_unused_features(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                                 struct ggscope_text *out)
{
    struct ggml_backend_reg *registration = ggml->backend_dev_backend_reg(device);
    void *getter = registration ? ggml->backend_reg_get_proc_address(registration, "ggml_backend_get_features") : NULL;
    const struct ggml_backend_feature *built = getter ? ((feature_getter)getter)(registration) : NULL;
    static const char *const names[] = { "AVX", "AVX2", "FMA", "AVX512", "DOTPROD", "MATMUL_INT8" };
    for (size_t i = 0; built && i < GGSCOPE_COUNT(names); i++)
        if (ggscope_os_processor_has(names[i]) && !is_listed(built, names[i]))
            ggscope_text_printf(out, "%s%s", out->size ? ", " : "", names[i]);
}
