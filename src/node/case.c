#include "node/case.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

static bool add_sized(struct ggscope_case_list *list, const char *op, size_t op_size, const char *params,
                      size_t params_size, uint64_t count)
{
    /* Cases come grouped by op, so the last one usually holds the name already. */
    const char *last_op = list->count ? list->items[list->count - 1].op : "";
    bool same_op = list->count && strncmp(last_op, op, op_size) == 0 && last_op[op_size] == '\0';
    struct ggscope_case item = {
        .op = same_op ? last_op : ggscope_intern_keep(&list->strings, op, op_size),
        .params = ggscope_intern_copy(&list->strings, params, params_size),
        .count = count,
    };
    if (!item.op || !item.params || !GGSCOPE_RESERVE(list->items, list->capacity, list->count + 1))
        return false;
    list->items[list->count++] = item;
    return true;
}

bool ggscope_case_list_add(struct ggscope_case_list *list, const char *op, const char *params, uint64_t count)
{
    return add_sized(list, op, strlen(op), params, strlen(params), count);
}

void ggscope_case_list_free(struct ggscope_case_list *list)
{
    if (!list)
        return;
    free(list->items);
    ggscope_intern_free(&list->strings);
    *list = (struct ggscope_case_list){ 0 };
}

/* Each case is its count, then its op and its parameters with their NULs. Both ends are the same program. */
void ggscope_case_list_encode(const struct ggscope_case_list *list, struct ggscope_text *out)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct ggscope_case *item = &list->items[i];
        ggscope_text_add_bytes(out, &item->count, sizeof item->count);
        ggscope_text_add_bytes(out, item->op, strlen(item->op) + 1);
        ggscope_text_add_bytes(out, item->params, strlen(item->params) + 1);
    }
}

bool ggscope_case_list_decode(struct ggscope_case_list *list, const char *bytes, size_t size)
{
    while (size > 0) {
        uint64_t count;
        if (size < sizeof count)
            return false;
        memcpy(&count, bytes, sizeof count);

        const char *end = bytes + size;
        const char *op = bytes + sizeof count;
        const char *op_end = memchr(op, '\0', (size_t)(end - op));
        const char *params_end = op_end ? memchr(op_end + 1, '\0', (size_t)(end - op_end - 1)) : NULL;
        if (!params_end ||
            !add_sized(list, op, (size_t)(op_end - op), op_end + 1, (size_t)(params_end - op_end - 1), count))
            return false;
        bytes = params_end + 1;
        size = (size_t)(end - bytes);
    }
    return true;
}
