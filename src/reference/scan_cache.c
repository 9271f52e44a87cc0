/* A scan that is fused with the copy of its states into a cache. Such a kernel writes the states there alone, and
 * leaves their part of the scan's result as it was. They are put back into a copy of the result, which is then judged.
 */
#include "reference/group.h"

#include <stdlib.h>

bool ggscope_reference_copies_states(const struct ggscope_node *scan, const struct ggscope_node *copy)
{
    return (strcmp(scan->op, "GATED_DELTA_NET") == 0 || strcmp(scan->op, "SSM_SCAN") == 0) &&
           strcmp(copy->op, "CPY") == 0 && strcmp(copy->src[0].type, "f32") == 0 &&
           strcmp(copy->dst.type, "f32") == 0 && ggscope_layout_is_packed(&copy->src[0]) &&
           copy->dst.nb[0] == sizeof(float) &&
           ggscope_layout_elements(&copy->src[0]) == ggscope_layout_elements(&copy->dst);
}

/* Without what the result held before, states that the scan stored cannot be told from those it did not. */
static bool may_be_unwritten(const struct ggscope_reference_member *scan, const char *result, size_t offset,
                             size_t size)
{
    const struct ggscope_storage *before = &scan->operands.storage[scan->node.dst.storage];
    return !before->bytes || ggscope_pages_of(before) || before->size < offset + size ||
           memcmp((const char *)before->bytes + offset, result + offset, size) == 0;
}

enum ggscope_status ggscope_scan_cache_gather(struct ggscope_reference_group *group, size_t index)
{
    struct ggscope_reference_member *copy = &group->members[index];
    const struct ggscope_layout *states = &copy->node.src[0];
    int origin = states->type[0] ? copy->origins[states->storage] : -1;
    struct ggscope_reference_member *scan = origin >= 0 ? &group->members[origin] : NULL;
    if (!scan || scan + 1 != copy || !scan->is_stored || !copy->is_stored || !group->steps[index].is_sole_reader ||
        !ggscope_reference_copies_states(&scan->node, &copy->node))
        return GGSCOPE_OK;

    struct ggscope_operands after = { .node = &copy->node };
    after.storage[copy->node.dst.storage] = copy->result;
    struct ggscope_tensor cache;
    size_t size = (size_t)ggscope_layout_elements(states) * sizeof(float);
    /* A layout that does not fit is reported when its node is judged. */
    if (!ggscope_tensor_init(&cache, group->reference->ggml, &copy->node.dst, NULL) || size == 0 ||
        ggscope_reference_place(&after, &copy->node.dst, &cache, NULL) != GGSCOPE_OK ||
        states->offset > scan->result.size || size > scan->result.size - states->offset)
        return GGSCOPE_OK;
    if (ggscope_pages_of(&scan->result))
        ggscope_pages_need(ggscope_pages_of(&scan->result), scan->result.bytes, scan->result.size);
    if (!may_be_unwritten(scan, scan->result.bytes, states->offset, size))
        return GGSCOPE_OK;

    char *whole = malloc(scan->result.size);
    if (!whole)
        return ggscope_fail_memory(group->err);
    char *to = (char *)memcpy(whole, scan->result.bytes, scan->result.size) + states->offset;
    size_t row_size = (size_t)cache.ne[0] * sizeof(float);
    int64_t at[4] = { 0 };
    do {
        const char *from = ggscope_tensor_address(&cache, at);
        if (cache.pages)
            ggscope_pages_need(cache.pages, from, row_size);
        to = (char *)memcpy(to, from, row_size) + row_size;
    } while (ggscope_tensor_next_row(&cache, at));

    scan->without_states = scan->result;
    scan->result = (struct ggscope_storage){ .bytes = whole, .size = scan->result.size };
    copy->operands.storage[states->storage] = scan->result;
    return GGSCOPE_OK;
}
