/* Splits and sites, which give up detail as the file fills. */
#include <string.h>

#include "base/hash.h"
#include "record/write/store.h"

static struct ggscope_record_split *other_splits(uint32_t device)
{
    struct ggscope_record_split record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_split, GGSCOPE_RECORD_SPLIT, runs),
        .device = device,
        .index = GGSCOPE_OTHER_SPLITS,
    };
    return ggscope_store_record(&record.head, GGSCOPE_ROOM_TOTALS);
}

struct ggscope_record_split *ggscope_record_split(const struct ggscope_split_facts *facts)
{
    if (!facts->device)
        return NULL;
    struct ggscope_record_split record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_split, GGSCOPE_RECORD_SPLIT, runs),
        .graph = facts->graph,
        .device = ggscope_store_offset(facts->device),
        .index = facts->index,
        .node_count = facts->node_count,
    };
    struct ggscope_record_split *split = ggscope_store_record(&record.head, GGSCOPE_ROOM_SHAPES);
    return split ? split : other_splits(record.device);
}

static size_t count_sources(const struct ggscope_node *node)
{
    size_t count = GGSCOPE_MAX_SRC;
    while (count && !node->src[count - 1].type[0])
        count--;
    return count;
}

static uint32_t store_shape(const struct ggscope_node *node, enum ggscope_room room)
{
    struct ggscope_record_shape record;
    size_t source_count = count_sources(node);
    size_t size = offsetof(struct ggscope_record_shape, tensors) + (1 + source_count) * sizeof node->dst;
    record.head = (struct ggscope_record_head){ .size = (uint32_t)size,
                                                .kind = GGSCOPE_RECORD_SHAPE,
                                                .key_size = (uint16_t)(size - sizeof record.head) };
    memcpy(record.params, node->params, sizeof record.params);
    record.tensors[0] = node->dst;
    memcpy(record.tensors + 1, node->src, source_count * sizeof node->dst);
    return ggscope_store_offset(ggscope_store_record(&record.head, room));
}

static uint64_t hash_coarsely(const struct ggscope_layout *layout, bool has_lengths, uint64_t seed)
{
    for (size_t i = 0; has_lengths && i < 4; i++)
        seed ^= ggscope_length_class(layout->ne[i]) << 8 * i;
    return ggscope_hash(layout->type, sizeof layout->type, seed);
}

/* The shape that stands for the node's bucket, or 0. Nothing is measured of a view, so its lengths do not matter. */
static uint32_t store_bucket(const struct ggscope_node *node, uint32_t op)
{
    struct ggscope_record_bucket record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_bucket, GGSCOPE_RECORD_BUCKET, shape),
    };
    bool has_lengths = !ggscope_op_is_view(node->op);
    record.hash = hash_coarsely(&node->dst, has_lengths, op);
    for (size_t i = 0, count = count_sources(node); i < count; i++)
        record.hash = hash_coarsely(&node->src[i], has_lengths, record.hash);
    struct ggscope_record_bucket *bucket = ggscope_store_record(&record.head, GGSCOPE_ROOM_SHAPES);
    if (!bucket)
        return 0;
    uint32_t shape = __atomic_load_n(&bucket->shape, __ATOMIC_ACQUIRE);
    if (!shape)
        __atomic_compare_exchange_n(&bucket->shape, &shape, store_shape(node, GGSCOPE_ROOM_SHAPES), false,
                                    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return __atomic_load_n(&bucket->shape, __ATOMIC_ACQUIRE);
}

/* The text of the nearest node has lengths in it, so it is stored only for a site that is new. */
static struct ggscope_record_site *find_or_add(struct ggscope_record_site *record, const char *nearest,
                                               enum ggscope_room room)
{
    struct ggscope_record_site *site = nearest ? ggscope_store_record(&record->head, GGSCOPE_ROOM_NONE) : NULL;
    if (site)
        return site;
    ggscope_store_text(nearest, room < GGSCOPE_ROOM_SHAPES ? room : GGSCOPE_ROOM_SHAPES, &record->nearest);
    return ggscope_store_record(&record->head, room);
}

/* The most detailed form of the site that the file has, or has room for. */
static struct ggscope_record_site *store_site(struct ggscope_record_site *record,
                                              const struct ggscope_site_facts *facts)
{
    struct ggscope_record_site *site = NULL;
    bool has_names = ggscope_store_text(facts->name, GGSCOPE_ROOM_NAMES, &record->name) &&
                     ggscope_store_text(facts->source_name, GGSCOPE_ROOM_NAMES, &record->source_name);
    if (has_names && (record->shape = store_shape(facts->node, GGSCOPE_ROOM_LENGTHS)) &&
        (site = find_or_add(record, facts->nearest, GGSCOPE_ROOM_LENGTHS)))
        return site;

    record->shape = store_bucket(facts->node, record->op);
    record->merged = GGSCOPE_MERGED_LENGTHS;
    if (has_names && record->shape && (site = find_or_add(record, facts->nearest, GGSCOPE_ROOM_NAMES)))
        return site;

    record->name = record->source_name = 0;
    record->merged |= GGSCOPE_MERGED_NAMES;
    if (record->shape && (site = find_or_add(record, facts->nearest, GGSCOPE_ROOM_SHAPES)))
        return site;

    record->shape = record->position = 0;
    record->merged = GGSCOPE_MERGED_NAMES;
    memset(record->producers, 0, sizeof record->producers);
    record->split = ggscope_store_offset(other_splits(facts->split->device));
    return record->split ? find_or_add(record, facts->nearest, GGSCOPE_ROOM_TOTALS) : NULL;
}

struct ggscope_record_site *ggscope_record_site(const struct ggscope_site_facts *facts)
{
    if (!facts->split)
        return NULL;
    struct ggscope_record_site record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_site, GGSCOPE_RECORD_SITE, position),
        .split = ggscope_store_offset(facts->split),
        .cause = (uint16_t)facts->cause,
        .position = facts->position,
    };
    ggscope_store_text(facts->reason, GGSCOPE_ROOM_REASONS, &record.reason);
    for (size_t i = 0; i < GGSCOPE_PRODUCER_COUNT; i++)
        record.producers[i] = ggscope_store_offset(facts->producers[i]);
    return ggscope_store_text(facts->node->op, GGSCOPE_ROOM_TOTALS, &record.op) ? store_site(&record, facts) : NULL;
}
