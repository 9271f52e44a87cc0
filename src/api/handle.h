/* What is behind the public handle. */
#ifndef GGSCOPE_API_HANDLE_H
#define GGSCOPE_API_HANDLE_H

#include <ggscope/ggscope.h>

#include "ggml/binding.h"

struct ggscope {
    struct ggscope_ggml ggml; /* its types are not listed, since ggml would print */
    void *library;            /* a reference that keeps a library found by ggscope_open loaded, or NULL */
};

#endif
