/* What the tracer does as it is loaded. By its first graph a program may have cleared its environment or given up its
 * privileges, and a static ggml must have its detours before anything calls it. */
#include "tracer/attach/start.h"
#include "tracer/core/session.h"

static atomic_bool is_started;

__attribute__((constructor)) static void start(void)
{
    if (!ggscope_session_prepare())
        return;
    ggscope_children_watch();
    ggscope_symbols_examine_new_objects();
    is_started = true;
}

void ggscope_start_notice_libraries(void)
{
    if (is_started)
        ggscope_symbols_examine_new_objects();
}

const struct ggscope_way_in *ggscope_start_find_way_in(const char *symbol, const void *caller)
{
    for (const struct ggscope_way_in *const *way = ggscope_ways_in; *way; way++) {
        if ((*way)->wants_symbol && (*way)->wants_symbol(symbol, caller))
            return !ggscope_os_code_is_ours(caller) && ggscope_session_needs_nodes() ? *way : NULL;
    }
    return NULL;
}
