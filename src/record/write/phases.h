/* Recording phases, graphs, requests and kernels. What writer.h says of handles holds here too. */
#ifndef GGSCOPE_RECORD_WRITE_PHASES_H
#define GGSCOPE_RECORD_WRITE_PHASES_H

#include "record/format.h"

/* `graph` is a split's, and 0 unless the kind is GGSCOPE_PHASE_GRAPH. */
struct ggscope_record_phase *ggscope_record_phase(enum ggscope_phase_kind kind, uint64_t graph, bool is_opening);
/* `between_ns` is part of `wall_ns`. */
void ggscope_record_phase_add(struct ggscope_record_phase *phase, uint64_t graphs, uint64_t tokens, uint64_t wall_ns,
                              uint64_t between_ns);

struct ggscope_record_phase_device *ggscope_record_phase_device(struct ggscope_record_phase *phase,
                                                                struct ggscope_record_device *device);
void ggscope_record_phase_work(struct ggscope_record_phase_device *work, uint64_t elapsed_ns, bool is_estimated,
                               uint64_t read_bytes);

/* The caller keeps the entry, and stores it whenever it has changed. The first time, with a `number` of 0, it gets one.
 * An entry whose place in the ring has gone to a later one is not stored again. */
void ggscope_record_request(struct ggscope_stored_request *request);
void ggscope_record_graph_run(struct ggscope_stored_graph *graph, struct ggscope_record_phase *phase);

/* The launches of one kernel for the op of `site`, which is NULL for those that belong to no node. */
struct ggscope_record_kernel *ggscope_record_kernel(struct ggscope_record_device *device, const char *name,
                                                    const struct ggscope_record_site *site);
void ggscope_record_kernel_add(struct ggscope_record_kernel *kernel, uint64_t launches, uint64_t elapsed_ns,
                               bool is_estimated);

#endif
