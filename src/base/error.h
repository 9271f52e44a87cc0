/* Reporting a failure to the caller. Only the command line prints. */
#ifndef GGSCOPE_BASE_ERROR_H
#define GGSCOPE_BASE_ERROR_H

#include <ggscope/error.h>

/* A case or a node names a type that this ggml lacks, perhaps by a typing mistake. No public function returns it. */
#define GGSCOPE_ERR_NO_TYPE ((enum ggscope_status)100)

#define GGSCOPE_PRINTF(format_index) __attribute__((format(printf, (format_index), (format_index) + 1)))

/* The arguments may include err->message itself, to put context in front of a callee's message. */
GGSCOPE_PRINTF(3)
void ggscope_error_set(struct ggscope_error *err, enum ggscope_status status, const char *format, ...);

/* A macro, so that the compiler and the analyser see which status comes back. It evaluates `status` twice. */
#define ggscope_fail(err, status, ...) (ggscope_error_set((err), (status), __VA_ARGS__), (status))
#define ggscope_fail_memory(err) ggscope_fail((err), GGSCOPE_ERR_MEMORY, "out of memory")

#endif
