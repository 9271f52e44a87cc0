/* What a device's driver says of itself, which ggml does not pass on. */
#ifndef GGSCOPE_GGML_DRIVER_H
#define GGSCOPE_GGML_DRIVER_H

#include "ggml/binding.h"

struct ggscope_driver {
    char version[256]; /* from Vulkan or the CUDA driver, else "unknown" */
    bool is_software;  /* a Vulkan device that runs on the processor */
};

/* Opens the driver, which can take tens of milliseconds: ask once for a device. */
void ggscope_driver_query(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                          struct ggscope_driver *out);

#endif
