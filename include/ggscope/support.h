/* Whether a device takes a node and, if not, the nearest node that it does take. */
#ifndef GGSCOPE_SUPPORT_H
#define GGSCOPE_SUPPORT_H

#include <stdbool.h>

#include <ggscope/ggscope.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ggscope_support {
    bool supported;     /* the device's own claim */
    char reason[256];   /* if refused, for people: "refused for K and V of type iq4_nl; q8_0 is accepted"; else "" */
    char nearest[3072]; /* if refused, the accepted node as `ggscope support --case` reads it; "" if none was found */
};

/* Asks `device` about `node`, the result of one of ggml's builders; its sources need no memory. The node is only read,
 * and nothing is computed. A refusal takes some microseconds to explain, and about 32 KiB of stack. For a backend, pass
 * ggml_backend_get_device(backend). */
GGSCOPE_API enum ggscope_status ggscope_support_query(const struct ggscope *scope, struct ggml_backend_device *device,
                                                      const struct ggml_tensor *node, struct ggscope_support *out,
                                                      struct ggscope_error *err);

#ifdef __cplusplus
}
#endif

#endif
