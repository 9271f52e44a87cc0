/* Why a node is on the CPU backend while the program has a GPU. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_CAUSE_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_CAUSE_H

#include "record/write/writer.h"

/* Asks the program's GPUs about the live node. `reason` gets a sentence, and `nearest` the text form of the nearest
 * node that a GPU accepts, if it refuses this one and there is such a node. */
enum ggscope_cause ggscope_cause_find(const struct ggml_tensor *node, struct ggscope_text *reason,
                                      struct ggscope_text *nearest);

#endif
