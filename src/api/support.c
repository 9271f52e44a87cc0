#include <ggscope/support.h>

#include "api/handle.h"
#include "reason/reason.h"

enum ggscope_status ggscope_support_query(const struct ggscope *scope, struct ggml_backend_device *device,
                                          const struct ggml_tensor *node, struct ggscope_support *out,
                                          struct ggscope_error *err)
{
    if (!scope || !device || !node || !out)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "ggscope_support_query needs a handle, a device, a node and a result");
    if (ggscope_ggml_require(&scope->ggml, GGSCOPE_FEATURES_REASONS, "the support query", err) != GGSCOPE_OK)
        return GGSCOPE_ERR_LOAD;
    struct ggscope_reason reason = { 0 };
    struct ggscope_node accepted;
    struct ggscope_text nearest = { 0 };
    bool supported = scope->ggml.backend_dev_supports_op(device, node);
    if (!supported)
        ggscope_reason_find(&scope->ggml, device, node, &reason, &accepted);
    if (reason.found)
        ggscope_node_format_whole(&accepted, &nearest);

    enum ggscope_status status = nearest.failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
    if (status == GGSCOPE_OK) {
        out->supported = supported;
        ggscope_copy_string(out->reason, sizeof out->reason, reason.text);
        ggscope_copy_string(out->nearest, sizeof out->nearest, nearest.data);
    }
    ggscope_text_free(&nearest);
    return status;
}
