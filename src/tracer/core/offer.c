#include "tracer/core/offer.h"

#include <errno.h>

#include "reason/reason.h"
#include "tracer/core/session.h"
#include "tracer/observe/work.h"

/* Weights and views are refused only for their size or type, which a program's first graphs show. Later ones may come
 * with every token, so only their nodes with work are asked about. */
#define THOROUGH_OFFERS 16

static GGSCOPE_THREAD_LOCAL const struct ggscope_offer *thread_offer;

static struct ggml_backend_buffer *buffer_of(const struct ggml_tensor *tensor)
{
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

/* The scheduler's own rule. `owner` gets the first device that can use the tensor's buffer, if any can. */
static bool is_unplaceable(struct ggml_backend_sched *scheduler, struct ggml_tensor *tensor,
                           struct ggml_backend_device **owner)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    if (!buffer_of(tensor))
        return false;
    struct ggml_backend_buffer_type *type = ggml->backend_buffer_get_type(buffer_of(tensor));
    *owner = NULL;
    for (int i = 0; i < ggml->backend_sched_get_n_backends(scheduler); i++) {
        struct ggml_backend_device *device = ggml->backend_get_device(ggml->backend_sched_get_backend(scheduler, i));
        if (!ggml->backend_dev_supports_buft(device, type))
            continue;
        if (ggml->backend_dev_supports_op(device, tensor))
            return false;
        *owner = *owner ? *owner : device;
    }
    /* It does not question a backend that the program has chosen. */
    return !ggml->backend_sched_get_tensor_backend(scheduler, tensor);
}

/* The scheduler places the leaves first. */
static struct ggml_tensor *find_unplaceable(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph,
                                            struct ggml_backend_device **owner)
{
    static atomic_uint offer_count;
    bool is_thorough = offer_count < THOROUGH_OFFERS && offer_count++ < THOROUGH_OFFERS;
    struct ggml_tensor **nodes = ggscope_session.ggml.graph_nodes(graph);
    int count = ggscope_session.ggml.graph_n_nodes(graph);

    for (int i = 0; is_thorough && i < count; i++) {
        for (struct ggml_tensor **source = nodes[i]->src; source < nodes[i]->src + GGSCOPE_MAX_SRC; source++) {
            if (*source && (*source)->op == 0 && is_unplaceable(scheduler, *source, owner))
                return *source;
        }
    }
    for (int i = 0; i < count; i++) {
        if (buffer_of(nodes[i]) && (is_thorough || ggscope_has_work(nodes[i])) &&
            is_unplaceable(scheduler, nodes[i], owner))
            return nodes[i];
    }
    return NULL;
}

static void explain(struct ggscope_offer *offer, struct ggml_backend_device *owner)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const struct ggml_tensor *tensor = offer->unplaceable;
    struct ggscope_text *text = &offer->explanation;
    struct ggscope_reason reason;
    struct ggscope_node node;

    ggscope_node_capture(ggml, tensor, &node);
    ggscope_text_printf(text, "ggml's scheduler aborted at %s \"%s\" (", tensor->op ? node.op : "the tensor",
                        ggml->get_name(tensor));
    ggscope_node_summarize(&node, text);
    ggscope_text_printf(text, "). It is already in a %s buffer, so it cannot fall back",
                        ggml->backend_buffer_name(buffer_of(tensor)));
    if (!owner) {
        ggscope_text_add(text, ", and none of the scheduler's backends can use that buffer.");
        return;
    }
    ggscope_reason_find(ggml, owner, tensor, &reason, &node);
    ggscope_text_printf(text, ". %s: %s.", ggml->backend_dev_name(owner), reason.text);
    if (!reason.found)
        return;
    ggscope_node_format_whole(&node, &offer->nearest);
}

static void examine(struct ggscope_offer *offer, struct ggml_backend_sched *scheduler)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_backend_device *owner = NULL;

    /* Backends that were made without ggml_backend_dev_init turn up here. */
    for (int i = 0; i < ggml->backend_sched_get_n_backends(scheduler); i++)
        ggscope_device_get(ggml->backend_get_device(ggml->backend_sched_get_backend(scheduler, i)));
    offer->is_repeat = offer->purpose == GGSCOPE_OFFER_COMPUTE && ggml->graph_n_nodes(offer->graph) > 0 &&
                       ggml->backend_sched_get_tensor_backend(scheduler, ggml->graph_nodes(offer->graph)[0]);
    if (offer->is_repeat || !ggscope_ggml_has(ggml, GGSCOPE_FEATURES_REASONS | GGSCOPE_FEATURE_BUFFERS) ||
        !ggml->backend_dev_supports_buft)
        return;
    offer->unplaceable = find_unplaceable(scheduler, offer->graph, &owner);
    if (!offer->unplaceable)
        return;
    explain(offer, owner);
    offer->device =
        ggscope_device_get(owner ? owner : ggml->backend_get_device(ggml->backend_sched_get_backend(scheduler, 0)));
    /* There will be no graph to start the clients. */
    if (ggscope_session_enter(GGSCOPE_BOUND_CALLER))
        ggscope_devices_prepare();
}

void ggscope_offer_begin(struct ggscope_offer *offer, struct ggml_backend_sched *scheduler)
{
    int saved_errno = errno;

    if (thread_offer)
        return;
    thread_offer = offer;
    if (ggscope_ggml_has(&ggscope_session.ggml, GGSCOPE_FEATURE_SCHEDULER))
        examine(offer, scheduler);
    GGSCOPE_EMIT(graph_offered, offer);
    errno = saved_errno;
}

void ggscope_offer_end(struct ggscope_offer *offer)
{
    if (thread_offer != offer)
        return;
    thread_offer = NULL;
    if (offer->unplaceable)
        GGSCOPE_EMIT(abort_averted, );
    ggscope_text_free(&offer->explanation);
    ggscope_text_free(&offer->nearest);
}

void ggscope_offer_to_device(struct ggml_backend_device *device, struct ggml_cgraph *graph)
{
    ggscope_device_get(device);
    GGSCOPE_EMIT(graph_offered, &(struct ggscope_offer){ .purpose = GGSCOPE_OFFER_COMPUTE, .graph = graph });
}

/* Lasts for the rest of the hook. */
#define OFFERING(why)                                                                                     \
    GGSCOPE_CLEANUP(ggscope_offer_end) struct ggscope_offer offer = { .purpose = (why), .graph = graph }; \
    if (scheduler && graph && ggscope_session_bind(caller))                                               \
    ggscope_offer_begin(&offer, scheduler)

bool ggscope_on_backend_sched_reserve(ggscope_real_backend_sched_reserve real, const void *caller,
                                      struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    OFFERING(GGSCOPE_OFFER_MEMORY);
    return real(scheduler, graph);
}

bool ggscope_on_backend_sched_alloc_graph(ggscope_real_backend_sched_alloc_graph real, const void *caller,
                                          struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    return ggscope_on_backend_sched_reserve(real, caller, scheduler, graph);
}

void ggscope_on_backend_sched_reserve_size(ggscope_real_backend_sched_reserve_size real, const void *caller,
                                           struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph,
                                           size_t *sizes)
{
    OFFERING(GGSCOPE_OFFER_TRIAL);
    real(scheduler, graph, sizes);
}

void ggscope_on_backend_sched_split_graph(ggscope_real_backend_sched_split_graph real, const void *caller,
                                          struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    OFFERING(GGSCOPE_OFFER_TRIAL);
    real(scheduler, graph);
}
