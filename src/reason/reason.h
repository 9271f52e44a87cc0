/* Why a device refuses a node: the nearest one that it accepts.
 *
 * It calls no builder, allocates nothing and needs libc alone, so it is safe on a live tensor inside a host program. */
#ifndef GGSCOPE_REASON_REASON_H
#define GGSCOPE_REASON_REASON_H

#include "node/node.h"

#define GGSCOPE_REASON_SIZE 256

/* The whole text when no neighbour was accepted. */
#define GGSCOPE_REASON_NONE "refused, as was every nearby type, layout and size tried"
/* The whole text when every source had to be made contiguous. */
#define GGSCOPE_REASON_LAYOUT "refused unless contiguous"
/* The whole text when a live node was refused only for its buffers. */
#define GGSCOPE_REASON_ELSEWHERE "refused where its sources are stored; the same node is accepted on new tensors"
/* The start of the text when a tensor has too many bytes: "... src1; the limit is 128 MiB". */
#define GGSCOPE_REASON_TOO_LARGE "refused for the size of "
/* Leads from the first change to the others, when it took several. */
#define GGSCOPE_REASON_FURTHER ", together with "

struct ggscope_reason {
    char text[GGSCOPE_REASON_SIZE]; /* "refused for K and V of type iq4_nl; q8_0 is accepted" */
    bool found;                     /* the device was asked about a neighbour, and accepted it */
};

/* `refused` is only read. If a neighbour is found and `accepted` is not NULL, it gets that node, decoded. Takes a few
 * microseconds, and about 24 KiB of stack. */
void ggscope_reason_find(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                         const struct ggml_tensor *refused, struct ggscope_reason *out, struct ggscope_node *accepted);

#endif
