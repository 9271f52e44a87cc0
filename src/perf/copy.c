#include "perf/copy.h"

#include <pthread.h>
#include <string.h>

enum {
    MOST_THREADS = 16
};

/* A range of the bytes of all copies, counted as if they lay end to end. */
struct share {
    const struct ggscope_perf_copies *copies;
    size_t copy_size;
    size_t first, end;
    pthread_t thread;
    bool has_thread;
};

static void *fill_share(void *argument)
{
    const struct share *share = argument;
    const struct ggscope_perf_copies *copies = share->copies;
    for (size_t at = share->first, size; at < share->end; at += size) {
        size_t offset = at % share->copy_size;
        size = share->copy_size - offset < share->end - at ? share->copy_size - offset : share->end - at;
        char *data = copies->tensors[at / share->copy_size * copies->step]->data;
        memcpy(data + offset, copies->bytes + offset, size);
    }
    return NULL;
}

static void fill_on_host(const struct ggscope_perf_copies *copies, size_t copy_size, int thread_count)
{
    struct share shares[MOST_THREADS];
    size_t count = thread_count < 1 ? 1 : thread_count > MOST_THREADS ? MOST_THREADS : (size_t)thread_count;
    size_t total = copies->count * copy_size;
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){ copies, copy_size, total * i / count, .end = total * (i + 1) / count };
        shares[i].has_thread = i > 0 && pthread_create(&shares[i].thread, NULL, fill_share, &shares[i]) == 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (shares[i].has_thread)
            pthread_join(shares[i].thread, NULL);
        else
            fill_share(&shares[i]);
    }
}

void ggscope_perf_fill_copies(const struct ggscope_run_graph *run, const struct ggscope_perf_copies *copies)
{
    const struct ggscope_ggml *ggml = run->ggml;
    size_t size = ggml->nbytes(copies->weight);
    if (ggml->backend_buffer_is_host(copies->weight->buffer) && !copies->is_repacked) {
        fill_on_host(copies, size, run->thread_count);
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
