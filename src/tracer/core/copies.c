#include "tracer/core/copies.h"

#include "base/clock.h"
#include "tracer/core/session.h"

typedef struct ggml_backend *backend_t;
typedef struct ggml_tensor tensor_t;

GGSCOPE_HOOK void ggml_backend_tensor_set(tensor_t *tensor, const void *data, size_t offset, size_t size);
GGSCOPE_HOOK void ggml_backend_tensor_get(const tensor_t *tensor, void *data, size_t offset, size_t size);
GGSCOPE_HOOK void ggml_backend_tensor_copy(const tensor_t *source, tensor_t *destination);
GGSCOPE_HOOK void ggml_backend_tensor_set_async(backend_t backend, tensor_t *tensor, const void *data, size_t offset,
                                                size_t size);
GGSCOPE_HOOK void ggml_backend_tensor_get_async(backend_t backend, const tensor_t *tensor, void *data, size_t offset,
                                                size_t size);
GGSCOPE_HOOK void ggml_backend_tensor_copy_async(backend_t from, backend_t to, const tensor_t *source,
                                                 tensor_t *destination);
GGSCOPE_HOOK backend_t ggml_backend_sched_get_tensor_backend(struct ggml_backend_sched *scheduler, tensor_t *tensor);

struct copy {
    struct ggscope_record_copy *record; /* NULL if this one is not recorded */
    uint64_t bytes;
    uint64_t start_ns;
};

static struct ggml_backend_buffer *buffer_of(const tensor_t *tensor)
{
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

/* The device whose own memory holds the tensor, or NULL. */
static const char *device_of(const tensor_t *tensor)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_backend_buffer *buffer = tensor ? buffer_of(tensor) : NULL;

    if (!buffer || ggml->backend_buffer_is_host(buffer))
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
        ggscope_record_footnote("Asynchronous copies are timed only until they are queued.");
}

/* Of experts that are offloaded, the scheduler uploads parts, and names only their destination. */
static void cross_off(struct ggscope_schedule *schedule, const tensor_t *source, const tensor_t *destination)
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

/* A NULL tensor stands for the program's own memory, and a `size` of SIZE_MAX for all of the source. */
static struct copy begin(const void *caller, const tensor_t *source, const tensor_t *destination, size_t size,
                         bool is_queued)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct copy copy = { 0 };

    if (!ggscope_session_is_open() || !ggscope_session.is_recording || source == destination ||
        !ggscope_session_bind(caller))
        return copy;
    if (ggscope_thread_schedule)
        cross_off(ggscope_thread_schedule, source, destination);

    const char *from = device_of(source);
    const char *to = device_of(destination);
    if ((!from && !to) || size == 0 || is_loading_weights(source, destination))
        return copy;
    copy.record = ggscope_record_copy(from ? from : host_name(source), to ? to : host_name(destination),
                                      ggml->get_name(source ? source : destination));
    if (is_queued)
        note_queued();
    copy.bytes = size == SIZE_MAX ? ggml->nbytes(source) : size;
    copy.start_ns = ggscope_session.is_timed ? ggscope_now_ns() : 0;
    ggscope_thread_is_busy = copy.record != NULL;
    return copy;
}

static void end(const struct copy *copy)
{
    if (!copy->record)
        return;
    ggscope_record_copied(copy->record, copy->bytes, copy->start_ns,
                          copy->start_ns ? ggscope_now_ns() - copy->start_ns : 0);
    ggscope_thread_is_busy = false;
}

/* Times the rest of the hook. */
#define COPYING(source, destination, size, is_queued) \
    GGSCOPE_CLEANUP(end)                              \
    __attribute__((unused)) const struct copy copy = begin(GGSCOPE_CALLER, source, destination, size, is_queued)

void ggml_backend_tensor_set(tensor_t *tensor, const void *data, size_t offset, size_t size)
{
    GGSCOPE_REAL(ggml_backend_tensor_set);
    COPYING(NULL, tensor, size, false);

    real(tensor, data, offset, size);
}

void ggml_backend_tensor_get(const tensor_t *tensor, void *data, size_t offset, size_t size)
{
    GGSCOPE_REAL(ggml_backend_tensor_get);
    COPYING(tensor, NULL, size, false);

    real(tensor, data, offset, size);
}

void ggml_backend_tensor_copy(const tensor_t *source, tensor_t *destination)
{
    GGSCOPE_REAL(ggml_backend_tensor_copy);
    COPYING(source, destination, SIZE_MAX, false);

    real(source, destination);
}

void ggml_backend_tensor_set_async(backend_t backend, tensor_t *tensor, const void *data, size_t offset, size_t size)
{
    GGSCOPE_REAL(ggml_backend_tensor_set_async);
    COPYING(NULL, tensor, size, true);

    real(backend, tensor, data, offset, size);
}

void ggml_backend_tensor_get_async(backend_t backend, const tensor_t *tensor, void *data, size_t offset, size_t size)
{
    GGSCOPE_REAL(ggml_backend_tensor_get_async);
    COPYING(tensor, NULL, size, true);

    real(backend, tensor, data, offset, size);
}

void ggml_backend_tensor_copy_async(backend_t from, backend_t to, const tensor_t *source, tensor_t *destination)
{
    GGSCOPE_REAL(ggml_backend_tensor_copy_async);
    COPYING(source, destination, SIZE_MAX, true);

    real(from, to, source, destination);
}

/* The scheduler asks this about each input of a split just before it copies it. */
backend_t ggml_backend_sched_get_tensor_backend(struct ggml_backend_sched *scheduler, tensor_t *tensor)
{
    GGSCOPE_REAL(ggml_backend_sched_get_tensor_backend);
    struct ggscope_schedule *schedule = ggscope_thread_is_busy ? NULL : ggscope_thread_schedule;
    backend_t backend = real(scheduler, tensor);

    if (!schedule || !backend || schedule->input_count == GGSCOPE_MAX_SPLIT_INPUTS)
        return backend;
    cross_off(schedule, tensor, NULL);
    schedule->inputs[schedule->input_count++] = (struct ggscope_split_input){ tensor, backend };
    return backend;
}

void ggscope_copies_record_unseen(struct ggscope_schedule *schedule, struct ggml_backend *destination)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    /* So many come from GGML_SCHED_DEBUG's listing of the graph, and were not copied. */
    if (schedule->input_count == GGSCOPE_MAX_SPLIT_INPUTS)
        schedule->input_count = 0;
    for (size_t i = 0; i < schedule->input_count && destination; i++) {
        const struct ggscope_split_input *input = &schedule->inputs[i];
        const char *from = device_of(input->tensor);

        if (input->source == destination)
            continue;
        note_queued();
        ggscope_record_copied(
            ggscope_record_copy(from ? from : "CPU", ggml->backend_name(destination), ggml->get_name(input->tensor)),
            ggml->nbytes(input->tensor), 0, 0);
    }
    schedule->input_count = 0;
}
