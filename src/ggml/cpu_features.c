#include "ggml/cpu_features.h"

#include <string.h>
#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

typedef const struct ggml_backend_feature *(*feature_getter)(struct ggml_backend_reg *);

static void note_if_unused(const struct ggml_backend_feature *built, const char *name, bool processor_has_it,
                           struct ggscope_text *out)
{
    for (; built->name; built++)
        if (strcmp(built->name, name) == 0)
            return;
    if (processor_has_it)
        ggscope_text_printf(out, "%s%s", out->size ? ", " : "", name);
}

void ggscope_cpu_unused_features(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                                 struct ggscope_text *out)
{
    struct ggml_backend_reg *registration = ggml->backend_dev_backend_reg(device);
    void *getter = registration ? ggml->backend_reg_get_proc_address(registration, "ggml_backend_get_features") : NULL;
    const struct ggml_backend_feature *built = getter ? ((feature_getter)getter)(registration) : NULL;
    if (!built)
        return;
#if defined(__x86_64__)
    note_if_unused(built, "AVX", __builtin_cpu_supports("avx"), out);
    note_if_unused(built, "AVX2", __builtin_cpu_supports("avx2"), out);
    note_if_unused(built, "FMA", __builtin_cpu_supports("fma"), out);
    note_if_unused(built, "AVX512", __builtin_cpu_supports("avx512f"), out);
#elif defined(__aarch64__)
    note_if_unused(built, "DOTPROD", getauxval(AT_HWCAP) & HWCAP_ASIMDDP, out);
    note_if_unused(built, "MATMUL_INT8", getauxval(AT_HWCAP2) & HWCAP2_I8MM, out);
#else
    note_if_unused(built, "", false, out);
#endif
}
