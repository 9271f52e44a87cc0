#include "tracer/observe/cuda/driver.h"

#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "os/interpose.h"

/* The runtime asks for about 70 functions with a role, each for both kinds of default stream. */
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define THIRTY_TWO(X, high, a, b, c, d) EIGHT(X, high##a) EIGHT(X, high##b) EIGHT(X, high##c) EIGHT(X, high##d)
#define SIXTY_FOUR(X, high) THIRTY_TWO(X, high, 0, 1, 2, 3) THIRTY_TWO(X, high, 4, 5, 6, 7)
#define HOOKS(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03) /* in octal */
#define HOOK_COUNT 256

/* All arguments are integers or pointers, and cuLaunchKernel has the most, so one signature serves them all. */
#define PARAMETERS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i, void *j, void *k
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k
typedef int (*any_function)(PARAMETERS);

enum stream_place {
    NOWHERE,
    SECOND_ARGUMENT,
    NINTH_ARGUMENT,
    LAUNCH_CONFIG
};

/* The start of CUlaunchConfig. */
struct launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
};

/* The first prefix that fits counts. */
static const struct row {
    const char *prefix;
    enum ggscope_cuda_role role;
    enum stream_place stream; /* if the prefix is the whole name */
} rows[] = {
    { "cuLaunchKernelEx", GGSCOPE_CUDA_KERNEL, LAUNCH_CONFIG },
    { "cuLaunchKernel", GGSCOPE_CUDA_KERNEL, NINTH_ARGUMENT },
    { "cuLaunchCooperativeKernel", GGSCOPE_CUDA_KERNEL, NINTH_ARGUMENT },
    { "cuMemcpy", GGSCOPE_CUDA_TRANSFER, NOWHERE },
    { "cuMemset", GGSCOPE_CUDA_TRANSFER, NOWHERE },
    { "cuGraphLaunch", GGSCOPE_CUDA_REPLAY, SECOND_ARGUMENT },
    { "cuModuleLoad", GGSCOPE_CUDA_LOAD, NOWHERE },
    { "cuLibraryLoad", GGSCOPE_CUDA_LOAD, NOWHERE },
    { "cuGraphInstantiate", GGSCOPE_CUDA_INSTANTIATE, NOWHERE },
    { "cuGraphExecUpdate", GGSCOPE_CUDA_UPDATE, NOWHERE },
    { "cuGraphExec", GGSCOPE_CUDA_DISCARD, NOWHERE },
    { "cuGraphNodeSetEnabled", GGSCOPE_CUDA_DISCARD, NOWHERE },
    { "cuGraphDestroy", GGSCOPE_CUDA_DISCARD, NOWHERE },
    { "cuGetProcAddress", GGSCOPE_CUDA_LOOKUP, NOWHERE },
};

static struct hooked {
    _Atomic(void *) real; /* set last */
    enum ggscope_cuda_role role;
    enum stream_place stream;
} hooked[HOOK_COUNT];
static atomic_size_t hooked_count;
static void (*_Atomic listener)(struct ggscope_cuda_driver_call *call);

static const struct row *find_row(const char *function)
{
    for (size_t i = 0; function && i < GGSCOPE_COUNT(rows); i++) {
        if (ggscope_starts_with(function, rows[i].prefix))
            return &rows[i];
    }
    return NULL;
}

enum ggscope_cuda_role ggscope_cuda_role_of(const char *function)
{
    const struct row *row = find_row(function);

    return row ? row->role : GGSCOPE_CUDA_IGNORED;
}

void ggscope_cuda_driver_listen(void (*function)(struct ggscope_cuda_driver_call *call))
{
    listener = function;
}

static void tell(struct ggscope_cuda_driver_call *call, bool is_entering)
{
    int saved_errno = errno;

    call->is_entering = is_entering;
    listener(call);
    errno = saved_errno;
}

__attribute__((noinline)) static int pass_on(PARAMETERS, const struct hooked *function)
{
    struct ggscope_cuda_driver_call call = { .role = function->role, .first = a, .second = b };
    bool is_heard = listener && function->role != GGSCOPE_CUDA_LOOKUP;

    if (function->stream == LAUNCH_CONFIG && a)
        call.stream = ((const struct launch_config *)a)->stream;
    else if (function->stream == SECOND_ARGUMENT || function->stream == NINTH_ARGUMENT)
        call.stream = function->stream == SECOND_ARGUMENT ? b : i;
    if (is_heard)
        tell(&call, true);
    a = call.first;

    int status = ((any_function)ggscope_os_function_at(function->real))(ARGUMENTS);
    call.has_succeeded = status == 0;
    if (is_heard)
        tell(&call, false);
    if (function->role == GGSCOPE_CUDA_LOOKUP && status == 0 && b)
        *(void **)b = ggscope_cuda_driver_hook(a, *(void **)b);
    return status;
}

#define DEFINE_HOOK(index)                         \
    static int hook_##index(PARAMETERS)            \
    {                                              \
        return pass_on(ARGUMENTS, &hooked[index]); \
    }
HOOKS(DEFINE_HOOK)

#define NAME_HOOK(index) (ggscope_os_function) hook_##index,
static const ggscope_os_function hooks[HOOK_COUNT] = { HOOKS(NAME_HOOK) };

/* Two threads may each take one for the same function, which does no harm. */
void *ggscope_cuda_driver_hook(const char *function, void *real)
{
    const struct row *row = real ? find_row(function) : NULL;

    if (!row)
        return real;
    for (size_t i = 0; i < HOOK_COUNT && i < hooked_count; i++) {
        if (hooked[i].real == real || ggscope_os_function_address(hooks[i]) == real)
            return ggscope_os_function_address(hooks[i]);
    }

    size_t index = atomic_fetch_add(&hooked_count, 1);
    if (index >= HOOK_COUNT)
        return real;
    hooked[index].role = row->role;
    hooked[index].stream = strcmp(function, row->prefix) == 0 ? row->stream : NOWHERE;
    hooked[index].real = real;
    return ggscope_os_function_address(hooks[index]);
}
