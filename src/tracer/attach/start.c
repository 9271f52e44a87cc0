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
