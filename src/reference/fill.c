/* Each source repeats a tile of seeded values, so that a tensor of any size is filled at the speed of a copy. */
#include "reference/domain.h"
#include "reference/grid.h"
#include "reference/job.h"

#include "base/hash.h"

#include <string.h>

#define CHUNK 256
#define STEP_BLOCK 32
/* The length of a tile with steps, in such blocks. */
#define STEP_PERIOD 509
#define LARGE_VALUE 6e4

/* Tile lengths in blocks. They are prime, so that rows do not repeat each other, and differ between sources, so that
 * pairs of values do not repeat either. The last is for the gaps. */
static const int64_t periods[GGSCOPE_MAX_SRC + 1] = { 8191, 8179, 8171, 8167, 8161, 8147, 8123, 8117, 8111, 8101, 251 };

struct tile {
    const char *bytes;
    size_t count; /* blocks */
    size_t size;  /* of a block */
    size_t next;
};

struct filling {
    struct ggscope_reference *reference;
    const struct ggscope_operands *operands;
    uint64_t seed;
    int grid_levels;
    bool is_product;
    int main_source;
    struct ggscope_error *err;
};

static double unit_of(const struct ggscope_domain *domain, const struct ggscope_node *node)
{
    return domain->unit ? domain->unit(node) : 1;
}

static void draw_values(const struct ggscope_domain *domain, const struct ggscope_type *type, double unit,
                        enum ggscope_input_style style, uint64_t *random, int64_t count, char *out)
{
    if (style == GGSCOPE_INPUTS_LARGE)
        unit = LARGE_VALUE / fmax(fabs(domain->low), fabs(domain->high));
    double low = domain->low * unit;
    double step = (domain->high - domain->low) * unit * 0x1p-32;
    for (int64_t first = 0; first < count; first += CHUNK) {
        double values[CHUNK];
        int64_t taken = ggscope_min(count - first, CHUNK);
        for (int64_t i = 0; i < taken; i++) {
            uint64_t bits = ggscope_random(random);
            values[i] = low + step * (double)(uint32_t)(bits >> 32);
            if (style == GGSCOPE_INPUTS_OUTLIERS && (bits & 255) == 0)
                values[i] *= 200;
            if (style == GGSCOPE_INPUTS_USUAL && domain->has_outliers && (bits & 15) == 0)
                values[i] *= (bits & 48) == 0 ? 0 : 25;
        }
        ggscope_type_encode(type, values, taken, out + (size_t)first * type->size);
    }
}

/* `count` is a multiple of STEP_BLOCK. Fractions are sixteenths, which f16 holds too. */
static void draw_steps(enum ggscope_steps steps, const struct ggscope_type *type, double unit, uint64_t *random,
                       int64_t count, char *out)
{
    double step = exp2(round(log2(unit))) / 128;
    for (int64_t first = 0; first < count; first += STEP_BLOCK) {
        double values[STEP_BLOCK];
        uint64_t largest = ggscope_random(random) % STEP_BLOCK;
        for (uint64_t i = 0; i < STEP_BLOCK; i += 2) {
            uint64_t bits = ggscope_random(random);
            bool has_fractions = steps == GGSCOPE_BALANCED_STEPS && i / 2 != largest / 2;
            double fraction = has_fractions ? ((double)((uint16_t)bits % 15) - 7) / 16 : 0;
            values[i] = step * ((double)((uint16_t)(bits >> 16) % 253) - 126 + fraction);
            values[i + 1] = step * ((double)((uint16_t)(bits >> 32) % 253) - 126 - fraction);
        }
        values[largest] = copysign(127 * step, values[largest]);
        ggscope_type_encode(type, values, STEP_BLOCK, out + (size_t)first * type->size);
    }
}

/* Outliers are 127 and the rest 1 or 0, which every float type holds, and 8 bits too in a block of any length. */
static void draw_outlying_steps(const struct ggscope_type *type, uint64_t *random, int64_t count, char *out)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = ggscope_random(random);
        double value = (bits & 255) == 0 ? (bits & 256 ? 127 : -127) : (double)((uint32_t)(bits >> 32) % 3) - 1;
        ggscope_type_encode(type, &value, 1, out + (size_t)i * type->size);
    }
}

static void draw_from_grid(int levels, const struct ggscope_type *type, uint64_t *random, int64_t count, char *out)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = ggscope_random(random);
        double value =
            (bits & 1 ? GGSCOPE_GRID_STEP : -GGSCOPE_GRID_STEP) * (1 + (uint32_t)(bits >> 32) % (uint32_t)levels);
        ggscope_type_encode(type, &value, 1, out + (size_t)i * type->size);
    }
}

static bool make_tile(const struct filling *filling, const struct ggscope_domain *domain,
                      const struct ggscope_type *type, enum ggscope_steps steps, enum ggscope_input_style style,
                      int64_t count, uint64_t *random, struct tile *out)
{
    char *bytes = ggscope_reference_workspace(filling->reference, (size_t)count * type->size);
    if (!bytes)
        return false;
    if (filling->grid_levels > 0 && !ggscope_type_is_integer(type)) {
        draw_from_grid(filling->grid_levels, type, random, count, bytes);
    } else if (filling->is_product && style == GGSCOPE_INPUTS_OUTLIERS) {
        draw_outlying_steps(type, random, count, bytes);
    } else if (steps != GGSCOPE_NO_STEPS) {
        double unit = style == GGSCOPE_INPUTS_LARGE ? LARGE_VALUE : unit_of(domain, filling->operands->node);
        draw_steps(steps, type, unit, random, count, bytes);
    } else if (type->block == 1) {
        draw_values(domain, type, unit_of(domain, filling->operands->node), style, random, count, bytes);
    } else {
        const char *pool = ggscope_reference_pool(filling->reference, type);
        if (!pool)
            return false;
        for (size_t i = 0; i < (size_t)count; i++)
            memcpy(bytes + i * type->size, pool + ggscope_random(random) % GGSCOPE_POOL_BLOCKS * type->size,
                   type->size);
    }
    *out = (struct tile){ .bytes = bytes, .count = (size_t)count, .size = type->size };
    return true;
}

static void lay_run(struct tile *tile, char *to, size_t count, size_t stride)
{
    while (count > 0) {
        size_t taken = count < tile->count - tile->next ? count : tile->count - tile->next;
        const char *from = tile->bytes + tile->next * tile->size;
        if (stride == tile->size)
            memcpy(to, from, taken * stride);
        else if (tile->size == sizeof(float)) /* a constant size is copied without a call */
            for (size_t i = 0; i < taken; i++)
                memcpy(to + i * stride, from + i * sizeof(float), sizeof(float));
        else
            for (size_t i = 0; i < taken; i++)
                memcpy(to + i * stride, from + i * tile->size, tile->size);
        to += taken * stride;
        count -= taken;
        tile->next = tile->next + taken == tile->count ? 0 : tile->next + taken;
    }
}

static void lay(struct tile *tile, struct ggscope_tensor *tensor)
{
    size_t row_blocks = (size_t)(tensor->ne[0] / tensor->type.block);
    if (tensor->packed) {
        lay_run(tile, tensor->data, row_blocks * (size_t)ggscope_tensor_rows(tensor), tile->size);
        return;
    }
    int64_t row[4] = { 0 };
    do {
        lay_run(tile, ggscope_tensor_address(tensor, row), row_blocks, tensor->nb[0]);
    } while (ggscope_tensor_next_row(tensor, row));
}

/* CPY lists its destination as a source, and never reads it. */
static bool is_read(const struct ggscope_node *node, int source)
{
    return node->src[source].type[0] && !(source == 1 && strcmp(node->op, "CPY") == 0);
}

static int first_reader(const struct ggscope_node *node, uint32_t storage)
{
    for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
        if (is_read(node, source) && node->src[source].storage == storage)
            return source;
    return -1;
}

/* Gaps hold finite numbers, because a kernel may read past a row and multiply what it finds by zero. */
static enum ggscope_status fill_gaps(const struct filling *filling, uint32_t index)
{
    const struct ggscope_node *node = filling->operands->node;
    const struct ggscope_storage *storage = &filling->operands->storage[index];
    int source = first_reader(node, index);
    if (source < 0) {
        memset(storage->bytes, GGSCOPE_POISON_BYTE, storage->size);
        return GGSCOPE_OK;
    }

    struct ggscope_tensor tensor;
    enum ggscope_status status =
        ggscope_reference_view(filling->reference, filling->operands, &node->src[source], &tensor, filling->err);
    if (status != GGSCOPE_OK || (tensor.packed && ggscope_tensor_span(&tensor) == storage->size))
        return status;

    struct tile tile;
    uint64_t random = ~filling->seed + index;
    const struct ggscope_domain *domain = ggscope_domain_of(node, source, ggscope_type_is_integer(&tensor.type));
    if (!make_tile(filling, domain, &tensor.type, GGSCOPE_NO_STEPS, GGSCOPE_INPUTS_USUAL, periods[GGSCOPE_MAX_SRC],
                   &random, &tile))
        return ggscope_fail_memory(filling->err);
    size_t blocks = storage->size / tile.size;
    lay_run(&tile, storage->bytes, blocks, tile.size);
    memset((char *)storage->bytes + blocks * tile.size, 0, storage->size % tile.size);
    return GGSCOPE_OK;
}

/* For an output that shares a storage with sources. Any source that it overlaps is laid over the poison afterwards. */
static enum ggscope_status poison_output(const struct filling *filling)
{
    const struct ggscope_node *node = filling->operands->node;
    for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
        if (is_read(node, source) && node->src[source].storage == node->dst.storage &&
            node->src[source].offset == node->dst.offset)
            return GGSCOPE_OK;
    if (first_reader(node, node->dst.storage) < 0)
        return GGSCOPE_OK;

    struct ggscope_tensor tensor;
    enum ggscope_status status =
        ggscope_reference_view(filling->reference, filling->operands, &node->dst, &tensor, filling->err);
    if (status != GGSCOPE_OK || !tensor.data || ggscope_tensor_elements(&tensor) == 0)
        return status;
    char poison[sizeof(float) * GGSCOPE_MAX_BLOCK];
    memset(poison, GGSCOPE_POISON_BYTE, sizeof poison);
    lay(&(struct tile){ .bytes = poison, .count = sizeof poison / tensor.type.size, .size = tensor.type.size },
        &tensor);
    return GGSCOPE_OK;
}

static enum ggscope_status fill_source(const struct filling *filling, int source)
{
    const struct ggscope_node *node = filling->operands->node;
    struct ggscope_tensor tensor;
    enum ggscope_status status =
        ggscope_reference_view(filling->reference, filling->operands, &node->src[source], &tensor, filling->err);
    if (status != GGSCOPE_OK || !tensor.data || ggscope_tensor_elements(&tensor) == 0)
        return status;

    const struct ggscope_domain *domain = ggscope_domain_of(node, source, ggscope_type_is_integer(&tensor.type));
    struct ggscope_draw draw = { node, &tensor, unit_of(domain, node),
                                 ggscope_hash(&source, sizeof source, filling->seed) };
    bool is_float = tensor.type.encoding <= GGSCOPE_BF16;
    enum ggscope_input_style style =
        source == filling->main_source && is_float ? filling->operands->style : GGSCOPE_INPUTS_USUAL;
    bool has_steps = domain->steps && is_float && tensor.ne[0] % STEP_BLOCK == 0;
    enum ggscope_steps steps = has_steps ? domain->steps(node) : GGSCOPE_NO_STEPS;
    int64_t count = ggscope_min(ggscope_tensor_elements(&tensor) / tensor.type.block,
                                steps ? STEP_PERIOD * STEP_BLOCK : periods[source]);
    struct tile tile;
    if (!make_tile(filling, domain, &tensor.type, steps, style, count, &draw.random, &tile))
        return ggscope_fail_memory(filling->err);
    lay(&tile, &tensor);
    if (domain->arrange && tensor.type.block == 1 && !style)
        domain->arrange(&draw);
    return GGSCOPE_OK;
}

static bool has_all_sources(const struct ggscope_operands *operands)
{
    for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
        if (is_read(operands->node, source) && !operands->storage[operands->node->src[source].storage].bytes)
            return false;
    return true;
}

enum ggscope_status ggscope_reference_fill(struct ggscope_reference *reference, const struct ggscope_operands *operands,
                                           uint64_t seed, struct ggscope_error *err)
{
    struct ggscope_job job;
    bool is_covered = ggscope_job_plan(&job, reference->ggml, operands->node, NULL) == GGSCOPE_OK;
    bool is_usual = is_covered && operands->style == GGSCOPE_INPUTS_USUAL;
    bool is_product = job.op && job.op->is_product;
    const struct filling filling = { .reference = reference,
                                     .operands = operands,
                                     .seed = seed,
                                     .grid_levels = is_usual ? ggscope_grid_levels(&job) : 0,
                                     .is_product = is_product,
                                     .main_source = is_product ? 1
                                                    : job.op   ? job.op->main_source
                                                               : 0,
                                     .err = err };
    enum ggscope_status status = GGSCOPE_OK;
    for (uint32_t i = 0; status == GGSCOPE_OK && i < GGSCOPE_MAX_STORAGES; i++)
        if (operands->storage[i].bytes)
            status = fill_gaps(&filling, i);
    if (status == GGSCOPE_OK)
        status = poison_output(&filling);
    /* Where sources overlap the later one wins, and it is the later ones that are divisors and indices. */
    for (int source = 0; status == GGSCOPE_OK && source < GGSCOPE_MAX_SRC; source++)
        if (is_read(operands->node, source))
            status = fill_source(&filling, source);
    if (status == GGSCOPE_OK && is_usual && job.op->fit_inputs && has_all_sources(operands) &&
        ggscope_tensor_elements(&job.dst) > 0 && (status = ggscope_job_bind(&job, operands, err)) == GGSCOPE_OK)
        job.op->fit_inputs(&job);
    return status;
}

bool ggscope_reference_may_change(const struct ggscope_node *node, int source)
{
    const struct ggscope_definition *op = ggscope_reference_find(node->op);
    return op && (op->updates >> source & 1);
}
