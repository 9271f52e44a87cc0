/* The cases of result files, for --cases. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "results/reader.h"

struct collection {
    struct ggscope_case_list *out;
    struct ggscope_text key;
    struct ggscope_intern cases;
    uint64_t *first_asker; /* by case: a hash of the file and device whose rows brought it */
    size_t capacity;
};

static enum ggscope_status collect(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    struct collection *collection = context;
    ggscope_text_truncate(&collection->key, 0);
    ggscope_text_add_bytes(&collection->key, row->op, strlen(row->op) + 1);
    ggscope_text_add_bytes(&collection->key, row->params, row->params_size);
    if (collection->key.failed)
        return ggscope_fail_memory(err);
    bool added = false;
    uint32_t id = ggscope_intern_add(&collection->cases, collection->key.data, collection->key.size, &added);
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(collection->first_asker, collection->capacity, (size_t)id + 1))
        return ggscope_fail_memory(err);

    uint64_t asker = ggscope_hash_string(row->device, ggscope_hash_string(row->path, 0));
    asker = ggscope_hash_string(row->description, asker);
    if (added)
        collection->first_asker[id] = asker;
    if (collection->first_asker[id] == asker && !ggscope_case_list_add(collection->out, row->op, row->params, 1))
        return ggscope_fail_memory(err);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_results_read_cases(const char *path, void (*warn)(void *context, const char *message),
                                               void *context, struct ggscope_case_list *out, struct ggscope_error *err)
{
    struct collection collection = { .out = out };
    const struct ggscope_result_reader reader = {
        .row = collect, .context = &collection, .warn = warn, .warn_context = context, .cases_only = true
    };
    enum ggscope_status status = ggscope_results_read(&path, 1, &reader, err);
    ggscope_text_free(&collection.key);
    ggscope_intern_free(&collection.cases);
    free(collection.first_asker);
    return status;
}
