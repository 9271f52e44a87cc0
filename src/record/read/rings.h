/* The rings of a trace that anyone may have written. */
#ifndef GGSCOPE_RECORD_READ_RINGS_H
#define GGSCOPE_RECORD_READ_RINGS_H

#include "record/read/trace.h"

/* Fills in the trace's `header` and `size` with a copy of the file that leaves out the index and the unused ends of the
 * rings. `header` is the file's, checked. */
enum ggscope_status ggscope_rings_copy(const void *bytes, size_t size, const struct ggscope_trace_header *header,
                                       struct ggscope_trace *trace, struct ggscope_error *err);

/* A ring's entries in that copy, in no order. An entry may be empty. */
const void *ggscope_ring_entries(const struct ggscope_trace *trace, size_t ring, size_t *count);
/* How many it has ever had. */
uint64_t ggscope_ring_total(const struct ggscope_trace *trace, size_t ring);

/* Fills in `requests` and `graphs`, once the phases are read. False if memory ran out. */
bool ggscope_rings_read(struct ggscope_trace *trace);

#endif
