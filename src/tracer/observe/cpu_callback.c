#include "tracer/observe/cpu_callback.h"

#include <stdlib.h>
#include <string.h>

#define WORD_COUNT 32

/* After its GUID, each word of the backend points to a context of its own. The one that is written to tells which word
 * is the real backend's context. */
struct stand_in {
    void *backend[WORD_COUNT];
    void *contexts[WORD_COUNT][WORD_COUNT];
};

static bool marker(void *data)
{
    return data != NULL;
}

struct ggscope_cpu_callback *ggscope_cpu_callback_find(struct ggml_backend *backend, ggscope_cpu_callback_setter set)
{
    void *const *words = (void *const *)backend;
    struct stand_in *stand_in = calloc(1, sizeof *stand_in);
    const struct ggscope_cpu_callback expected = { marker, stand_in };
    struct ggscope_cpu_callback *found = NULL;
    size_t written_count = 0;

    if (!stand_in)
        return NULL;
    stand_in->backend[0] = words[0];
    for (size_t word = 1; word < WORD_COUNT; word++)
        stand_in->backend[word] = (void *)stand_in->contexts[word];
    set((struct ggml_backend *)stand_in->backend, expected.function, expected.data);

    for (size_t word = 1; word < WORD_COUNT; word++) {
        for (size_t field = 0; field < WORD_COUNT; field++) {
            const void *written = (const void *)&stand_in->contexts[word][field];

            written_count += stand_in->contexts[word][field] != NULL;
            if (field + 1 < WORD_COUNT && memcmp(written, &expected, sizeof expected) == 0)
                found = (struct ggscope_cpu_callback *)((void **)words[word] + field);
        }
    }
    free(stand_in);
    return written_count == 2 ? found : NULL;
}
