/* Telling a trace from any other file, so that no other is replaced by one. */
#ifndef GGSCOPE_RECORD_WRITE_RECOGNISE_H
#define GGSCOPE_RECORD_WRITE_RECOGNISE_H

#include <stdbool.h>

/* Whether `path` names nothing, an empty file, or a trace, be it live or compressed. */
bool ggscope_trace_may_replace(const char *path);

#endif
