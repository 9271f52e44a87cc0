/* Kernels' names, demangled where the program has a C++ library that can. It needs no CUDA. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_NAMES_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_NAMES_H

/* Call it first, outside CUPTI's callbacks: it takes the loader's lock. */
void ggscope_kernel_names_start(void);

/* A name that lasts, at one address for equal symbols. NULL for a NULL symbol, or if there is no room. Calls must not
 * overlap. */
const char *ggscope_kernel_name_keep(const char *symbol);

#endif
