#include "tracer/observe/cuda/functions.h"

#include "os/interpose.h"

struct ggscope_cuda_functions ggscope_cuda;

bool ggscope_cuda_functions_find(void)
{
    void *library = ggscope_os_library_open("libcuda.so.1", GGSCOPE_OS_IF_LOADED);
    bool has_all = library != NULL;

#define X(member, name, parameters)                                                                      \
    has_all = has_all && (ggscope_cuda.member = (__typeof__(ggscope_cuda.member))ggscope_os_function_at( \
                              ggscope_os_symbol(name, library)));
    GGSCOPE_CUDA_FUNCTIONS(X)
#undef X
    ggscope_os_loader_error();
    return has_all;
}

bool ggscope_cuda_stream_may_be_capturing(void *stream)
{
    int status = 0; /* CU_STREAM_CAPTURE_STATUS_NONE */

    return !stream || ggscope_cuda.is_capturing(stream, &status) != 0 || status != 0;
}
