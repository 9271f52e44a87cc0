/* Checking a trace's records one by one, for record/read/parse.c. */
#ifndef GGSCOPE_RECORD_READ_RECORDS_H
#define GGSCOPE_RECORD_READ_RECORDS_H

#include "base/intern.h"
#include "record/read/trace.h"

struct ggscope_trace_parser {
    struct ggscope_trace *trace;
    const char *bytes;
    uint32_t *numbers; /* by offset / 8: 1 + the record's place in its array, once it is accepted */
    struct ggscope_intern graphs, device_names;
    uint64_t total; /* of every counter */
    bool damaged;   /* whether the record being read is damaged */
    bool out_of_memory;
};

/* Allocates the trace's arrays, and fills them from its records. */
enum ggscope_status ggscope_trace_read_records(struct ggscope_trace_parser *parser, struct ggscope_error *err);

/* The place in its array of the accepted record of this kind at `offset`, or -1. */
ptrdiff_t ggscope_trace_parser_find(const struct ggscope_trace_parser *parser, uint32_t offset,
                                    enum ggscope_record_kind kind);

#define GGSCOPE_TRACE_FIND(parser, offset, kind, array)  \
    (ggscope_trace_parser_find(parser, offset, kind) < 0 \
         ? NULL                                          \
         : &(parser)->trace->array[ggscope_trace_parser_find(parser, offset, kind)])

#endif
