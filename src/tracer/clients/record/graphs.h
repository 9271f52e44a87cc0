/* Gives each graph its phase and its requests, and the time from the graph before it. Each instant of a process goes to
 * the graph that began last. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_GRAPHS_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_GRAPHS_H

#include "tracer/core/offer.h"
#include "tracer/core/split.h"

/* The client's events. */
void ggscope_graphs_offered(const struct ggscope_offer *offer);
void ggscope_graphs_uploading(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size);
void ggscope_graphs_described(struct ggml_cgraph *graph, uint64_t signature);

/* The phase of this thread's graph, a split of which is beginning. */
struct ggscope_record_phase *ggscope_graphs_enter(bool is_first_of_backend);
/* Work of a graph has just been handed over, or has finished. */
void ggscope_graphs_advance(void);

#endif
