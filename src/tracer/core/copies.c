#include "tracer/core/copies.h"

#include <string.h>

#include "base/clock.h"
#include "ggml/rpc.h"
#include "node/names.h"
#include "tracer/core/session.h"

/* An upload to an RPC server returns while its bytes are on their way. Waiting for them takes a round trip, which for
 * fewer bytes than this would be most of the time. */
#define AWAITED_UPLOAD_BYTES (64 << 10)

/* Queueing a copy takes some microseconds. */
#define LONGEST_QUEUEING_NS 200000

typedef struct ggml_backend *backend_t;
typedef struct ggml_tensor tensor_t;

static struct ggml_backend_buffer *buffer_of(const tensor_t *tensor)
{
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

/* The source of the copy that a backend has just declined, which ggml goes on to make through a buffer. */
static GGSCOPE_THREAD_LOCAL const tensor_t *declined_source;

/* Of the copy that this thread is making. */
static GGSCOPE_THREAD_LOCAL struct current {
    bool is_copying;
    bool is_behind_work; /* it is asynchronous, and one of its backends has not finished a graph */
    uint64_t resumed_ns; /* when ggml last waited for a backend on its way, or 0 */
} current;

static bool is_on_meta(const tensor_t *tensor)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_backend_buffer *buffer =
        tensor && ggscope_ggml_has(ggml, GGSCOPE_FEATURE_BUFFERS) ? buffer_of(tensor) : NULL;
    struct ggml_backend_device *device =
        buffer ? ggml->backend_buft_get_device(ggml->backend_buffer_get_type(buffer)) : NULL;

    return device && ggscope_device_is_meta(device);
}

/* The device whose own memory holds the tensor, or NULL. */
static const char *device_of(const tensor_t *tensor)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_backend_buffer *buffer = tensor ? buffer_of(tensor) : NULL;

    if (!buffer || !ggscope_session_can(GGSCOPE_FEATURE_BUFFERS, "following copies") ||
        ggscope_ggml_is_host_memory(ggml, buffer))
        return NULL;

    struct ggml_backend_device *device = ggml->backend_buft_get_device(ggml->backend_buffer_get_type(buffer));
    return device ? ggml->backend_dev_name(device) : ggml->backend_buffer_name(buffer);
}

static const char *host_name(const tensor_t *tensor)
{
    return tensor ? "CPU" : "host";
}

static bool is_loading_weights(const tensor_t *source, const tensor_t *destination)
{
    return !source && destination && !ggscope_thread_schedule && buffer_of(destination) &&
           ggscope_session.ggml.backend_buffer_get_usage(buffer_of(destination)) == GGSCOPE_BUFFER_USAGE_WEIGHTS;
}

static void note_queued(void)
{
    static atomic_bool was_noted;

    if (ggscope_session.is_timed && !was_noted && !atomic_exchange(&was_noted, true))
        ggscope_session_footnote("Asynchronous copies are timed only until they are queued.");
}

/* Of experts that are offloaded, the scheduler uploads parts, and names only their destination. */
static void remove_input(struct ggscope_schedule *schedule, const tensor_t *source, const tensor_t *destination)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    for (size_t i = schedule->input_count; i-- > 0;) {
        const tensor_t *input = schedule->inputs[i].tensor;
        if (source ? input == source : ggml->nbytes(input) == ggml->nbytes(destination)) {
            schedule->inputs[i] = schedule->inputs[--schedule->input_count];
            return;
        }
    }
}

/* A NULL tensor stands for the program's own memory, and a `size` of SIZE_MAX for all of the source. The result has no
 * `from` if the copy is left out. */
static struct ggscope_tracer_copy begin(const void *caller, const tensor_t *source, const tensor_t *destination,
                                        size_t size, bool is_queued)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggscope_tracer_copy copy = { 0 };

    if (!ggscope_session_is_open() || !ggscope_session.needs_nodes || source == destination ||
        !ggscope_session_bind(caller))
        return copy;
    if (ggscope_thread_schedule)
        remove_input(ggscope_thread_schedule, source, destination);

    const char *from = device_of(source);
    const char *to = device_of(destination);
    if ((!from && !to) || size == 0 || is_loading_weights(source, destination) || is_on_meta(source) ||
        is_on_meta(destination))
        return copy;
    copy.from = from ? from : host_name(source);
    copy.to = to ? to : host_name(destination);
    copy.tensor_name = ggml->get_name(source ? source : destination);
    if (is_queued)
        note_queued();
    copy.bytes = size == SIZE_MAX ? ggml->nbytes(source) : size;
    if (source && !from && size == SIZE_MAX) {
        copy.destination = destination;
        copy.host_bytes = source->data;
    }
    if (to && !is_queued && copy.bytes >= AWAITED_UPLOAD_BYTES && ggscope_session.is_timed)
        copy.awaited = ggml->backend_buft_get_device(ggml->backend_buffer_get_type(buffer_of(destination)));
    copy.start_ns = ggscope_session.is_timed ? ggscope_now_ns() : 0;
    ggscope_thread_is_busy = true;
    current = (struct current){ .is_copying = true };
    return copy;
}

static void notice_work(const struct ggscope_tracer_copy *copy, backend_t backend)
{
    struct ggscope_backend *state = copy->start_ns ? ggscope_backend_try_lock(backend) : NULL;

    if (state && ggscope_submissions_are_pending(&state->submissions))
        current.is_behind_work = true;
    ggscope_backend_unlock(&state);
}

bool ggscope_copies_is_making_one(void)
{
    return current.is_copying;
}

void ggscope_copies_waited(void)
{
    current.resumed_ns = ggscope_session.is_timed ? ggscope_now_ns() : 0;
    current.is_behind_work = false;
}

static void end(struct ggscope_tracer_copy *copy)
{
    if (!copy->from)
        return;
    ggscope_rpc_wait_for_device(&ggscope_session.ggml, copy->awaited);
    current.is_copying = false;
    copy->start_ns = current.resumed_ns ? current.resumed_ns : copy->start_ns;
    copy->elapsed_ns = copy->start_ns ? ggscope_now_ns() - copy->start_ns : 0;
    /* A backend may wait by itself, out of sight. Its graph's time cannot then be told from the copy's. */
    if (current.is_behind_work && copy->elapsed_ns > LONGEST_QUEUEING_NS) {
        copy->start_ns = copy->elapsed_ns = 0;
        ggscope_session_footnote("Asynchronous copies that may have waited for a graph have bytes and no time.");
    }
    GGSCOPE_EMIT(copied, copy);
    ggscope_thread_is_busy = false;
}

/* Times the rest of the hook. */
#define COPYING(source, destination, size, is_queued) \
    GGSCOPE_CLEANUP(end)                              \
    __attribute__((unused)) struct ggscope_tracer_copy copy = begin(caller, source, destination, size, is_queued)

static void announce_upload(const void *caller, const tensor_t *tensor, const void *data, size_t offset, size_t size)
{
    if (!ggscope_session_needs_nodes())
        return;
    for (const struct ggscope_client **client = ggscope_clients; *client; client++) {
        if ((*client)->uploading && ggscope_session_bind(caller))
            (*client)->uploading(tensor, data, offset, size);
    }
}

void ggscope_on_backend_tensor_set(ggscope_real_backend_tensor_set real, const void *caller, tensor_t *tensor,
                                   const void *data, size_t offset, size_t size)
{
    announce_upload(caller, tensor, data, offset, size);
    COPYING(NULL, tensor, size, false);

    real(tensor, data, offset, size);
}

void ggscope_on_backend_tensor_get(ggscope_real_backend_tensor_get real, const void *caller, const tensor_t *tensor,
                                   void *data, size_t offset, size_t size)
{
    COPYING(tensor, NULL, size, false);

    real(tensor, data, offset, size);
}

void ggscope_on_backend_tensor_copy(ggscope_real_backend_tensor_copy real, const void *caller, const tensor_t *source,
                                    tensor_t *destination)
{
    COPYING(source, destination, SIZE_MAX, false);

    real(source, destination);
}

void ggscope_on_backend_tensor_set_async(ggscope_real_backend_tensor_set_async real, const void *caller,
                                         backend_t backend, tensor_t *tensor, const void *data, size_t offset,
                                         size_t size)
{
    COPYING(NULL, tensor, size, true);

    copy.destination = tensor;
    copy.host_bytes = offset == 0 ? data : NULL;
    notice_work(&copy, backend);
    real(backend, tensor, data, offset, size);
}

void ggscope_on_backend_tensor_get_async(ggscope_real_backend_tensor_get_async real, const void *caller,
                                         backend_t backend, const tensor_t *tensor, void *data, size_t offset,
                                         size_t size)
{
    COPYING(tensor, NULL, size, true);

    notice_work(&copy, backend);
    real(backend, tensor, data, offset, size);
}

void ggscope_on_backend_tensor_copy_async(ggscope_real_backend_tensor_copy_async real, const void *caller,
                                          backend_t from, backend_t to, const tensor_t *source, tensor_t *destination)
{
    COPYING(source, destination, SIZE_MAX, true);

    notice_work(&copy, from);
    notice_work(&copy, to);
    real(from, to, source, destination);
}

/* ---- Several rows at once, as a tensor-parallel device gives them to its real ones ---- */

#define ROWS size_t row_count, size_t tensor_stride, size_t data_stride

void ggscope_on_backend_tensor_set_2d(ggscope_real_backend_tensor_set_2d real, const void *caller, tensor_t *tensor,
                                      const void *data, size_t offset, size_t size, ROWS)
{
    COPYING(NULL, tensor, size * row_count, false);

    real(tensor, data, offset, size, row_count, tensor_stride, data_stride);
}

void ggscope_on_backend_tensor_get_2d(ggscope_real_backend_tensor_get_2d real, const void *caller,
                                      const tensor_t *tensor, void *data, size_t offset, size_t size, ROWS)
{
    COPYING(tensor, NULL, size * row_count, false);

    real(tensor, data, offset, size, row_count, tensor_stride, data_stride);
}

void ggscope_on_backend_tensor_set_2d_async(ggscope_real_backend_tensor_set_2d_async real, const void *caller,
                                            backend_t backend, tensor_t *tensor, const void *data, size_t offset,
                                            size_t size, ROWS)
{
    COPYING(NULL, tensor, size * row_count, true);

    notice_work(&copy, backend);
    real(backend, tensor, data, offset, size, row_count, tensor_stride, data_stride);
}

void ggscope_on_backend_tensor_get_2d_async(ggscope_real_backend_tensor_get_2d_async real, const void *caller,
                                            backend_t backend, const tensor_t *tensor, void *data, size_t offset,
                                            size_t size, ROWS)
{
    COPYING(tensor, NULL, size * row_count, true);

    notice_work(&copy, backend);
    real(backend, tensor, data, offset, size, row_count, tensor_stride, data_stride);
}

/* ---- In the tables, where only one end of a copy may be given ---- */

void ggscope_on_buffer_set_tensor(ggscope_real_set_tensor real, const void *caller, struct ggml_backend_buffer *buffer,
                                  tensor_t *tensor, const void *data, size_t offset, size_t size)
{
    if (ggscope_session.has_own_core) /* otherwise the hook has done that */
        announce_upload(caller, tensor, data, offset, size);
    COPYING(NULL, tensor, size, false);

    /* The scheduler calls its copy of a tensor "CUDA0#NAME#0". */
    if (copy.from && ggscope_name_is_copy(copy.tensor_name))
        copy.from = "CPU";
    copy.destination = tensor;
    copy.host_bytes = offset == 0 ? data : NULL;
    declined_source = NULL;
    real(buffer, tensor, data, offset, size);
}

void ggscope_on_buffer_get_tensor(ggscope_real_get_tensor real, const void *caller, struct ggml_backend_buffer *buffer,
                                  const tensor_t *tensor, void *data, size_t offset, size_t size)
{
    COPYING(tensor, NULL, size, false);

    if (tensor == declined_source)
        copy.to = "CPU";
    declined_source = NULL;
    real(buffer, tensor, data, offset, size);
}

static bool keep_if(bool was_made, struct ggscope_tracer_copy *copy, const tensor_t *source)
{
    declined_source = was_made ? NULL : source;
    if (!was_made && copy->from) {
        copy->from = NULL;
        ggscope_thread_is_busy = current.is_copying = false;
    }
    return was_made;
}

bool ggscope_on_buffer_copy_tensor(ggscope_real_copy_tensor real, const void *caller,
                                   struct ggml_backend_buffer *buffer, const tensor_t *source, tensor_t *destination)
{
    COPYING(source, destination, SIZE_MAX, false);

    return keep_if(real(buffer, source, destination), &copy, source);
}

bool ggscope_on_copy_tensor_async(ggscope_real_copy_tensor_async real, const void *caller, backend_t from, backend_t to,
                                  const tensor_t *source, tensor_t *destination)
{
    COPYING(source, destination, SIZE_MAX, false);

    notice_work(&copy, from);
    notice_work(&copy, to);
    if (!keep_if(real && real(from, to, source, destination), &copy, source))
        return false;
    if (copy.from)
        note_queued();
    return true;
}

/* ---- The scheduler's inputs ---- */

/* The scheduler asks this about each input of a split just before it copies it. */
backend_t ggscope_on_backend_sched_get_tensor_backend(ggscope_real_backend_sched_get_tensor_backend real,
                                                      const void *caller, struct ggml_backend_sched *scheduler,
                                                      tensor_t *tensor)
{
    struct ggscope_schedule *schedule = ggscope_thread_is_busy ? NULL : ggscope_thread_schedule;
    backend_t backend = real(scheduler, tensor);

    (void)caller;
    if (!schedule || !backend || schedule->input_count == GGSCOPE_MAX_SPLIT_INPUTS ||
        !ggscope_ggml_has(&ggscope_session.ggml, GGSCOPE_FEATURE_BUFFERS))
        return backend;
    remove_input(schedule, tensor, NULL);
    schedule->inputs[schedule->input_count++] = (struct ggscope_split_input){ tensor, backend };
    return backend;
}

void ggscope_copies_emit_unseen(struct ggscope_schedule *schedule, struct ggml_backend *destination)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    /* So many come from GGML_SCHED_DEBUG's listing of the graph, and were not copied. */
    if (schedule->input_count == GGSCOPE_MAX_SPLIT_INPUTS)
        schedule->input_count = 0;
    for (size_t i = 0; i < schedule->input_count && destination; i++) {
        const struct ggscope_split_input *input = &schedule->inputs[i];
        const char *from = device_of(input->tensor);

        if (input->source == destination || is_on_meta(input->tensor))
            continue;
        note_queued();
        GGSCOPE_EMIT(copied, &(struct ggscope_tracer_copy){ from ? from : "CPU", ggml->backend_name(destination),
                                                            ggml->get_name(input->tensor), ggml->nbytes(input->tensor),
                                                            .start_ns = 0 });
    }
    schedule->input_count = 0;
}
