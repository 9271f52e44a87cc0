/* What the tracer does before any call of ggml reaches it. */
#ifndef GGSCOPE_TRACER_ATTACH_START_H
#define GGSCOPE_TRACER_ATTACH_START_H

#include <stdbool.h>

struct ggscope_way_in;

/* For the hook on dlsym, which a program calls before it uses a library that it has opened. */
void ggscope_start_notice_libraries(void);
/* The way in that wants to answer the dlsym which the code at `caller` makes, or NULL. */
const struct ggscope_way_in *ggscope_start_find_way_in(const char *symbol, const void *caller);

/* From now on, a program that is started where the tracer cannot follow gets a note. */
void ggscope_children_watch(void);

/* Detours the static ggml of each object that was loaded since the last call. Costs little if there is none. */
void ggscope_symbols_examine_new_objects(void);

/* Whether the object at `core` leaves its own calls of ggml to the loader, which binds them to the preloaded hooks. */
bool ggscope_preload_sees_splits(const void *core);

#endif
