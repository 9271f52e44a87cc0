/* Vector instructions that this processor has and the CPU backend was built without. */
#ifndef GGSCOPE_GGML_CPU_FEATURES_H
#define GGSCOPE_GGML_CPU_FEATURES_H

#include "base/text.h"
#include "ggml/binding.h"

/* Appends their names, such as "AVX2, FMA"; nothing if there are none or the backend does not list its features. */
void ggscope_cpu_unused_features(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                                 struct ggscope_text *out);

#endif
