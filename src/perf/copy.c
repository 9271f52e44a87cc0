#include "perf/copy.h"

#include <string.h>

#include "reference/threads.h"

struct host_copies {
    const struct ggscope_perf_copies *copies;
    size_t size; /* of one */
};

/* The bytes of all copies are counted as if they lay end to end. */
static void fill_bytes(void *context, int share, size_t first, size_t end)
{
    (void)share;
    const struct host_copies *host = context;
    const struct ggscope_perf_copies *copies = host->copies;
    for (size_t at = first, size; at < end; at += size) {
        size_t offset = at % host->size;
        size = host->size - offset < end - at ? host->size - offset : end - at;
        memcpy((char *)copies->tensors[at / host->size * copies->step]->data + offset, copies->bytes + offset, size);
    }
}

void ggscope_perf_fill_copies(const struct ggscope_run_graph *run, const struct ggscope_perf_copies *copies)
{
    const struct ggscope_ggml *ggml = run->ggml;
    size_t size = ggml->nbytes(copies->weight);
    if (ggml->backend_buffer_is_host(copies->weight->buffer) && !copies->is_repacked) {
        ggscope_share_work(run->thread_count, copies->count * size, fill_bytes, &(struct host_copies){ copies, size });
        return;
    }
    for (size_t i = 0; i < copies->count; i++) {
        struct ggml_tensor *copy = copies->tensors[i * copies->step];
        /* Repacked weights cannot be read back. */
        if (ggml->backend_tensor_copy && !copies->is_repacked)
            ggml->backend_tensor_copy(copies->weight, copy);
        else
            ggml->backend_tensor_set(copy, copies->bytes, 0, size);
    }
}
