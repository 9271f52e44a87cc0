/* Gathers what the reference needs of a piece. Memory that will be overwritten is copied; weights and caches are left
 * where they are, and read on demand. */
#include "tracer/clients/check/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

/* A copy's destination is saved only if it is at most this many times as large as what goes in. */
#define LARGEST_DESTINATION 8
#define SMALL_BYTES ((size_t)4 << 20)
#define SMALL_WEIGHT_BYTES ((size_t)64 << 10)

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;

static bool read_copy(void *context, size_t offset, size_t size, void *to)
{
    const struct ggscope_check_copy *copy = context;
    uintptr_t start = (uintptr_t)copy->range.owner->data + offset, end = start + size;
    uintptr_t low = start > copy->range.start ? start : copy->range.start;
    uintptr_t high = end < copy->range.end ? end : copy->range.end;

    if (low != start || high != end)
        memset(to, 0, size);
    if (low < high)
        memcpy((char *)to + (low - start), copy->bytes + (low - copy->range.start), high - low);
    return true;
}

/* Weights can be replaced unseen, by mapping another file, so some of their bytes go into the key. A stale checksum
 * would cost only time, since a product that looks wrong is then compared element by element. */
static uint64_t constant_key(const struct ggscope_check_split *split, const struct ggscope_check_range *whole)
{
    const struct ggml_tensor *owner = whole->owner;
    uint64_t facts[] = { (uintptr_t)whole->space, whole->start, whole->end };

    if (!owner->buffer || ggml->backend_buffer_get_usage(owner->buffer) != GGSCOPE_BUFFER_USAGE_WEIGHTS ||
        ggscope_check_target_of(split, owner))
        return 0;

    uint64_t key = ggscope_hash(facts, sizeof facts, 0);
    return (whole->space || whole->end - whole->start < 64 ? key : ggscope_hash(owner->data, 64, key)) | 1;
}

/* A transfer from a GPU can take longer than judging a token's node, so what is known already is not read again. */
static bool fetch(struct ggscope_check_split *split, const struct ggscope_check_range *range, bool is_result, char *to)
{
    const struct ggscope_check_target *target = ggscope_check_target_of(split, range->owner);
    size_t size = range->end - range->start;

    if (!split->trusts_memory || !range->space || (target && target->producer < 0))
        return ggscope_check_read_range(NULL, range, to);
    if (!target)
        return ggscope_check_read_range(constant_key(split, range) ? &ggscope_checker.small_weights : &split->inputs,
                                        range, to);

    const struct ggscope_check_node *producer = &split->nodes[target->producer];
    const struct ggscope_check_range *whole = &split->writes.items[producer->first_write];
    char *known = split->images[GGSCOPE_IMAGE_CUT] + whole->place + (range->start - whole->start);
    if (producer->write_count != 1 || range->start < whole->start || range->end > whole->end)
        return ggscope_check_read_range(NULL, range, to);
    if (is_result && !ggscope_check_read_range(NULL, range, known))
        return false;
    memcpy(to, known, size);
    return true;
}

static struct ggscope_check_copy *make_copy(struct ggscope_check_job *job, struct ggscope_check_range range,
                                            bool is_result)
{
    size_t size = range.end - range.start;
    struct ggscope_check_copy *copy = job->copies;

    while (copy && (copy->range.owner != range.owner || copy->is_result != is_result ||
                    copy->range.start > range.start || copy->range.end < range.end))
        copy = copy->next;
    if (copy || !(copy = malloc(sizeof *copy + size)))
        return copy;
    *copy = (struct ggscope_check_copy){ job->copies, range, is_result };
    job->copies = copy;
    job->held_bytes += size;
    return fetch(job->split, &range, is_result, copy->bytes) ? copy : NULL;
}

/* It is then fetched in one transfer, where the reference would ask for it in several. */
static bool is_small_on_device(const struct ggscope_check_split *split, const struct ggscope_check_range *range)
{
    return range->space && range->end - range->start <= (constant_key(split, range) ? SMALL_WEIGHT_BYTES : SMALL_BYTES);
}

/* `range` is the part that is needed. Nodes from `first_writer` on have yet to run. */
static struct ggscope_storage capture(struct ggscope_check_job *job, struct ggscope_check_range range,
                                      int32_t first_writer, bool is_result)
{
    const struct ggscope_check_split *split = job->split;
    struct ggscope_check_range whole = ggscope_check_range_of(range.owner);
    const struct ggscope_check_target *target = ggscope_check_target_of(split, range.owner);
    struct ggscope_storage storage = { .size = whole.end - whole.start, .id = (uintptr_t)range.owner };
    bool is_at_hand = !range.space && job->is_urgent;

    if (!ggscope_check_can_read(range.owner)) {
        job->obstacle = "no inputs: its buffer cannot give its weights back, and they were not seen coming from a file";
        return storage;
    }
    if ((is_at_hand || !target || target->producer < 0) && !is_small_on_device(split, &range) &&
        !ggscope_check_is_written(split, &range, first_writer, is_at_hand ? job->end : split->count)) {
        storage.bytes = range.space ? NULL : range.owner->data;
        storage.read = range.space ? ggscope_check_read : NULL;
        storage.context = range.owner;
        storage.constant_key = constant_key(split, &whole);
        job->held_bytes += range.space && !is_result ? range.end - range.start : 0;
        return storage;
    }

    bool is_most = 2 * (range.end - range.start) >= storage.size;
    struct ggscope_check_copy *copy = make_copy(job, is_most ? whole : range, is_result);
    if (!copy)
        job->obstacle = "out of memory: the host has no room for a copy of its tensors";
    else if (is_most)
        storage.bytes = copy->bytes;
    else
        storage.read = read_copy;
    storage.context = copy;
    return storage;
}

/* The part of `owner` that the job's nodes use. It is empty if they only store into a table or a cache. */
static struct ggscope_check_range used_part(const struct ggscope_check_job *job, struct ggml_tensor *owner)
{
    struct ggscope_check_range used = { .owner = owner, .start = UINTPTR_MAX };
    bool is_read = false;

    for (size_t step = 0; step < job->step_count; step++) {
        const struct ggml_tensor *node = job->split->nodes[job->nodes[step].position].tensor;
        bool only_stores = node->view_src == owner && ggscope_check_owner(node->src[0]) != owner &&
                           (ggscope_check_is_op(node, "CPY") || ggscope_check_is_op(node, "SET_ROWS")) &&
                           ggml->nbytes(node) > LARGEST_DESTINATION * ggml->nbytes(node->src[0]);
        for (int i = -1; i < GGSCOPE_MAX_SRC; i++) {
            const struct ggml_tensor *tensor = i < 0 ? node : node->src[i];
            if (!tensor || ggscope_check_owner(tensor) != owner)
                continue;

            struct ggscope_check_range range = ggscope_check_range_of(tensor);
            used.space = range.space;
            used.start = range.start < used.start ? range.start : used.start;
            used.end = range.end > used.end ? range.end : used.end;
            is_read |= !only_stores;
        }
    }
    used.start = is_read ? used.start : used.end;
    return used;
}

/* Several times as fast as ggscope_hash, since its lanes do not wait for each other. The program's threads do wait. */
static uint64_t hash_of(const struct ggscope_storage *storage)
{
    uint64_t lanes[8] = { 0 }, words[8];
    const char *at = storage->bytes;
    size_t left = storage->size;

    for (; left >= sizeof words; at += sizeof words, left -= sizeof words) {
        memcpy(words, at, sizeof words);
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++)
            lanes[i] = ((lanes[i] >> 32 | lanes[i] << 32) ^ words[i]) * 0x9e3779b97f4a7c15U;
    }
    return ggscope_hash(at, left, ggscope_hash(lanes, sizeof lanes, 0));
}

/* A result must still be what it was when its reader comes. */
static void compare_with_producer(struct ggscope_check_job *job, const struct ggml_tensor *owner,
                                  const struct ggscope_storage *storage)
{
    struct ggscope_check_split *split = job->split;
    const struct ggscope_check_target *target = ggscope_check_target_of(split, owner);

    if (!target || target->hashed_by < 0 || !storage->bytes || split->changed_until || hash_of(storage) == target->hash)
        return;
    split->changed_result = target->hashed_by;
    split->changed_until = job->first;
}

static void add_operands(struct ggscope_check_job *job, size_t step)
{
    const struct ggscope_node *node = &job->nodes[step].node;
    const struct ggscope_check_split *split = job->split;
    const struct ggml_tensor *tensors[1 + GGSCOPE_MAX_SRC] = { split->nodes[job->nodes[step].position].tensor };
    struct ggscope_operands *operands = &job->steps[step].operands;

    operands->node = node;
    memcpy((void *)(tensors + 1), (const void *)tensors[0]->src, sizeof tensors[0]->src);
    for (int i = -1; i < GGSCOPE_MAX_SRC; i++) {
        const struct ggml_tensor *tensor = tensors[1 + i];
        const struct ggscope_layout *layout = i < 0 ? &node->dst : &node->src[i];
        struct ggscope_storage *storage = &operands->storage[layout->storage];
        if (!tensor || !layout->type[0] || storage->id)
            continue;

        struct ggscope_check_range range = used_part(job, ggscope_check_owner(tensor));
        const struct ggscope_check_target *target = ggscope_check_target_of(split, range.owner);
        /* What a new result held before shows whether it was written. */
        bool is_made_here = target && target->producer >= job->first;
        bool is_wanted =
            is_made_here ? i < 0 && ggscope_check_is_live(split, target->producer, job->end) : range.start < range.end;
        *storage = is_wanted
                       ? capture(job, range, job->first, false)
                       : (struct ggscope_storage){ .size = ggml->nbytes(range.owner), .id = (uintptr_t)range.owner };
        if (!is_made_here)
            compare_with_producer(job, range.owner, storage);
    }
}

struct ggscope_check_job *ggscope_check_job_begin(struct ggscope_check_split *split, int32_t piece)
{
    int32_t end = ggscope_check_next_piece(split, piece);
    size_t most = 0, bytes = 0;

    for (int32_t i = piece; i < end; i++)
        most += split->nodes[i].has_work;

    struct ggscope_check_job *job = calloc(1, sizeof *job + most * (sizeof *job->nodes + sizeof *job->steps));
    if (!job)
        return NULL;
    job->split = split;
    job->first = piece;
    job->end = end;
    job->finding = ggscope_check_finding_of(split, piece);
    job->steps = (struct ggscope_reference_step *)(job->nodes + most);
    for (int32_t i = piece; i < end; i++) {
        const struct ggml_tensor *tensor = split->nodes[i].tensor;
        if (!split->nodes[i].has_work)
            continue;

        struct ggscope_check_step *step = &job->nodes[job->step_count++];
        step->position = i;
        ggscope_node_capture(ggml, tensor, &step->node);
        ggscope_node_decode(&step->node);
        bytes += ggscope_node_bytes(&step->node);
    }
    job->is_urgent = ggscope_check_pool_is_urgent(split, bytes);
    for (size_t step = 0; step < job->step_count; step++)
        add_operands(job, step);
    return job;
}

/* A fused choice of experts sorts only as far as the view of its result reaches. */
static int64_t stored_columns(const struct ggscope_check_job *job, size_t step)
{
    const struct ggscope_check_node *node = &job->split->nodes[job->nodes[step].position];

    if (job->step_count == 1 || !ggscope_check_is_op(node->tensor, "ARGSORT"))
        return 0;
    for (const struct ggscope_check_node *later = node + 1; later < job->split->nodes + job->end; later++) {
        if (later->tensor->view_src == node->tensor && later->tensor->view_offs == 0)
            return later->tensor->ne[0];
    }
    return 0;
}

/* Whether this step copies the states of the scan before it, and neither the program nor a later node reads them. */
static bool is_sole_reader_of_states(const struct ggscope_check_job *job, size_t step)
{
    if (step == 0 || !ggscope_reference_copies_states(&job->nodes[step - 1].node, &job->nodes[step].node))
        return false;

    const struct ggscope_check_node *copy = &job->split->nodes[job->nodes[step].position];
    struct ggscope_check_range states = ggscope_check_range_of(copy->tensor->src[0]);
    if ((states.owner->flags | copy->tensor->src[0]->flags) & GGSCOPE_FLAG_OUTPUT)
        return false;
    for (const struct ggscope_check_node *later = copy + 1; later < job->split->nodes + job->split->count; later++) {
        for (int i = 0; later->has_work && i < GGSCOPE_MAX_SRC; i++) {
            const struct ggml_tensor *source = later->tensor->src[i];
            if (!source || ggscope_check_owner(source) != states.owner)
                continue;

            struct ggscope_check_range read = ggscope_check_range_of(source);
            if (ggscope_check_overlap(&read, &states))
                return false;
        }
    }
    return true;
}

/* Without what a cache held before, only the rows that were set are looked at. */
static struct ggscope_check_range written_part(const struct ggscope_check_split *split,
                                               const struct ggscope_check_node *node,
                                               const struct ggscope_operands *operands)
{
    const struct ggscope_storage *before = &operands->storage[operands->node->dst.storage];
    struct ggscope_check_range range = ggscope_check_range_of(node->tensor);

    if (ggscope_check_is_op(node->tensor, "SET_ROWS") && !before->bytes && !before->read && node->write_count > 0 &&
        node->tensor->ne[2] * node->tensor->ne[3] == 1) {
        range.start = split->writes.items[node->first_write].start;
        range.end = split->writes.items[node->first_write + node->write_count - 1].end;
    }
    return range;
}

void ggscope_check_job_add_results(struct ggscope_check_job *job)
{
    for (size_t step = 0; step < job->step_count; step++) {
        int32_t position = job->nodes[step].position;
        const struct ggscope_check_node *node = &job->split->nodes[position];
        struct ggscope_storage *result = &job->steps[step].result;

        node->target->hashed_by = -1;
        if (step + 1 < job->step_count && !ggscope_check_is_live(job->split, position, job->end))
            continue;
        *result = capture(job, written_part(job->split, node, &job->steps[step].operands), job->end, true);
        job->steps[step].stored_columns = stored_columns(job, step);
        job->steps[step].is_sole_reader = is_sole_reader_of_states(job, step);
        if (!job->split->trusts_memory && result->bytes && node->target->producer >= 0 &&
            node->target->last_reader >= job->end) {
            node->target->hash = hash_of(result);
            node->target->hashed_by = position;
        }
    }
}

void ggscope_check_job_free(struct ggscope_check_job *job)
{
    for (struct ggscope_check_copy *copy = job ? job->copies : NULL, *next; copy; copy = next) {
        next = copy->next;
        free(copy);
    }
    free(job);
}
