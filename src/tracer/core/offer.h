/* A graph as the program hands it to ggml, before the scheduler has rewritten its sources or anything is computed. */
#ifndef GGSCOPE_TRACER_CORE_OFFER_H
#define GGSCOPE_TRACER_CORE_OFFER_H

#include "base/text.h"
#include "tracer/core/device.h"

enum ggscope_offer_purpose {
    GGSCOPE_OFFER_TRIAL,  /* to learn how it would be split, or what memory it would take */
    GGSCOPE_OFFER_MEMORY, /* to reserve or allocate its memory */
    GGSCOPE_OFFER_COMPUTE
};

struct ggscope_offer {
    enum ggscope_offer_purpose purpose;
    struct ggml_cgraph *graph;
    bool is_repeat; /* it was offered for its memory, and has been rewritten since */
    /* A tensor that is allocated already, and that every backend able to use its buffer refuses. ggml's scheduler
     * aborts at it. NULL if there is none, and then the rest is empty. */
    const struct ggml_tensor *unplaceable;
    struct ggscope_tracer_device *device; /* the first such backend's */
    struct ggscope_text explanation;      /* a sentence, true once ggml has aborted */
    struct ggscope_text nearest;          /* the text form of the nearest accepted node, if one was found */
};

/* Tells the clients of a graph that `scheduler` is about to get. Begin with { .purpose, .graph }, and end it when
 * ggml's call is over. Offers that ggml makes to itself in between are left out. */
void ggscope_offer_begin(struct ggscope_offer *offer, struct ggml_backend_sched *scheduler);
void ggscope_offer_end(struct ggscope_offer *offer);
/* The same for a graph that a backend is about to compute, with no scheduler in sight. */
void ggscope_offer_to_device(struct ggml_backend_device *device, struct ggml_cgraph *graph);

#endif
