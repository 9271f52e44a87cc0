#include "tracer/attach/tables_thunks.h"

#include "base/array.h"
#include "os/loader.h"
#include "tracer/core/session.h"

/* One kind of backend takes at most 13. */
#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define THIRTY_TWO(X, a, b, c, d) EIGHT(X, a) EIGHT(X, b) EIGHT(X, c) EIGHT(X, d)
#define THUNKS(X)                     \
    THIRTY_TWO(X, 000, 001, 002, 003) \
    THIRTY_TWO(X, 004, 005, 006, 007) \
    THIRTY_TWO(X, 010, 011, 012, 013) /* in octal */
#define THUNK_COUNT 96

typedef intptr_t (*any_handler)(void *, const void *, intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

static struct pair {
    _Atomic(ggscope_os_function) handler; /* set last */
    void *real;
} pairs[THUNK_COUNT];
static atomic_size_t pair_count;

__attribute__((noinline)) static intptr_t call(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e,
                                               const struct pair *pair)
{
    any_handler handler = (any_handler)atomic_load_explicit(&pair->handler, memory_order_acquire);

    return handler(pair->real, GGSCOPE_BOUND_CALLER, a, b, c, d, e);
}

#define DEFINE_THUNK(index)                                                                   \
    static intptr_t thunk_##index(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e) \
    {                                                                                         \
        return call(a, b, c, d, e, &pairs[index]);                                            \
    }
THUNKS(DEFINE_THUNK)

#define NAME_THUNK(index) (ggscope_os_function) thunk_##index,
static const ggscope_os_function thunks[THUNK_COUNT] = { THUNKS(NAME_THUNK) };

/* Two threads may each take one for the same pair, which does no harm. */
void *ggscope_thunk_get(ggscope_os_function handler, void *real)
{
    struct ggscope_os_object object;

    for (size_t i = 0; i < THUNK_COUNT && i < pair_count; i++) {
        if (pairs[i].handler == handler && pairs[i].real == real)
            return ggscope_os_function_address(thunks[i]);
    }
    if (real && !ggscope_os_object_at(real, &object))
        return NULL;

    size_t index = atomic_fetch_add(&pair_count, 1);
    if (index >= THUNK_COUNT)
        return NULL;
    pairs[index].real = real;
    pairs[index].handler = handler;
    return ggscope_os_function_address(thunks[index]);
}
