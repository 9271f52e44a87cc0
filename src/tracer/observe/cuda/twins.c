#include "tracer/observe/cuda/twins.h"

#include <pthread.h>

#include "base/array.h"
#include "tracer/observe/cuda/functions.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry {
    const void *executable;
    void *graph;
    void *twin; /* NULL until it is asked for */
} * entries;
static size_t entry_count, entry_capacity;

/* The driver lets a launch that is under way finish first. */
static void destroy_twin(struct entry *entry)
{
    if (entry->twin)
        ggscope_cuda.destroy_executable(entry->twin);
    entry->twin = NULL;
}

static void remove_entries(const void *handle)
{
    for (size_t i = entry_count; i-- > 0;) {
        if (entries[i].executable == handle || entries[i].graph == handle) {
            destroy_twin(&entries[i]);
            entries[i] = entries[--entry_count];
        }
    }
}

void ggscope_twins_set_graph(const void *executable, void *graph)
{
    pthread_mutex_lock(&lock);
    remove_entries(executable);
    if (GGSCOPE_RESERVE(entries, entry_capacity, entry_count + 1))
        entries[entry_count++] = (struct entry){ executable, graph, NULL };
    pthread_mutex_unlock(&lock);
}

void ggscope_twins_forget(const void *handle)
{
    pthread_mutex_lock(&lock);
    remove_entries(handle);
    pthread_mutex_unlock(&lock);
}

void *ggscope_twins_get(const void *executable)
{
    void *twin = NULL;

    pthread_mutex_lock(&lock);
    for (struct entry *entry = entries; entry < entries + entry_count; entry++) {
        if (entry->executable != executable)
            continue;
        if (!entry->twin && ggscope_cuda.instantiate(&entry->twin, entry->graph, 0) != 0)
            entry->twin = NULL;
        twin = entry->twin;
    }
    pthread_mutex_unlock(&lock);
    return twin;
}

void ggscope_twins_destroy_all(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < entry_count; i++)
        destroy_twin(&entries[i]);
    pthread_mutex_unlock(&lock);
}
