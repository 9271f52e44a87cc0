/* The way between CUDA's libraries and the driver, which they open themselves. It serves the CUDA observer alone. */
#include "tracer/hooks.h"
#include "tracer/observe/cuda/driver.h"

static bool wants_symbol(const char *symbol, const void *caller)
{
    (void)caller;
    return ggscope_cuda_role_of(symbol) != GGSCOPE_CUDA_IGNORED;
}

const struct ggscope_way_in ggscope_way_in_cuda_driver = { .wants_symbol = wants_symbol,
                                                           .replace_symbol = ggscope_cuda_driver_hook };
