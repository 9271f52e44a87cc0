#include "reference/domain.h"

#include "base/array.h"
#include "base/hash.h"
#include "reference/job.h"

#include <string.h>

/* Large enough that kernels which skip a masked tile meet whole ones. */
#define MASK_TILE_COLUMNS 128
#define MASK_TILE_ROWS 64

void ggscope_draw_set(struct ggscope_draw *draw, int64_t column, const int64_t *row, double value)
{
    ggscope_tensor_write(draw->tensor, GGSCOPE_INDEX(column, row[1], row[2], row[3]), 1, &value);
}

void ggscope_draw_set_run(struct ggscope_draw *draw, int64_t first, int64_t end, const int64_t *row, double value)
{
    struct ggscope_tensor *tensor = draw->tensor;
    if (first >= end)
        return;
    ggscope_draw_set(draw, first, row, value);
    char *start = ggscope_tensor_address(tensor, GGSCOPE_INDEX(first, row[1], row[2], row[3]));
    bool is_dense = tensor->nb[0] == tensor->type.size;
    for (int64_t done = 1, copied = 1; done < end - first; done += copied) {
        copied = is_dense ? ggscope_min(done, end - first - done) : 1;
        memcpy(start + (size_t)done * tensor->nb[0], start, (size_t)copied * tensor->type.size);
    }
}

int64_t ggscope_random_below(uint64_t *random, int64_t limit)
{
    return (int64_t)(ggscope_random(random) % (uint64_t)ggscope_max(limit, 1));
}

/* Steps of a prime larger than the limit visit every number below it before any repeats. */
void ggscope_arrange_distinct(struct ggscope_draw *draw)
{
    static const int64_t primes[] = { 2147483647, 2147483629, 2147483587, 2147483579, 2147483563, 2147483549 };
    int64_t limit = ggscope_max((int64_t)draw->unit, 1);
    int64_t row[4] = { 0 };
    do {
        int64_t step = primes[ggscope_random_below(&draw->random, GGSCOPE_COUNT(primes))];
        int64_t value = ggscope_random_below(&draw->random, limit);
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++, value = (value + step) % limit)
            ggscope_draw_set(draw, i, row, (double)value);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* Sets some tiles to -inf and others to 0, and one more cell of each row to -inf. Every row keeps a finite cell. In the
 * first rows the last cell stays finite, so that a kernel which skips the end of a row is caught. */
void ggscope_arrange_mask(struct ggscope_draw *draw)
{
    int64_t columns = draw->tensor->ne[0];
    int64_t tiles = (columns + MASK_TILE_COLUMNS - 1) / MASK_TILE_COLUMNS;
    uint64_t band = 0;
    int64_t row[4] = { 0 };
    do {
        if (row[1] % MASK_TILE_ROWS == 0)
            band = ggscope_random(&draw->random);
        uint64_t random = band;
        int64_t open_tile = row[1] < MASK_TILE_ROWS ? tiles - 1 : ggscope_random_below(&random, tiles);
        for (int64_t tile = 0; tile < tiles; tile++) {
            int64_t kind = ggscope_random_below(&random, 6);
            int64_t end = ggscope_min((tile + 1) * MASK_TILE_COLUMNS, columns);
            if (kind < 2 && tile != open_tile)
                ggscope_draw_set_run(draw, tile * MASK_TILE_COLUMNS, end, row, kind == 0 ? -INFINITY : 0);
        }
        int64_t first = open_tile * MASK_TILE_COLUMNS;
        int64_t closable = ggscope_min(columns - first, MASK_TILE_COLUMNS) - 1;
        if (closable > 1)
            ggscope_draw_set(draw, first + ggscope_random_below(&draw->random, closable), row, -INFINITY);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

void ggscope_draw_change_all(struct ggscope_draw *draw, float (*change)(float value))
{
    int64_t row[4] = { 0 };
    do {
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++)
            ggscope_draw_set(draw, i, row, change((float)GGSCOPE_AT(draw->tensor, i, row[1], row[2], row[3])));
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

void ggscope_draw_amplify(struct ggscope_draw *draw, int64_t first_column, const int64_t *row, double factor)
{
    for (int64_t first = first_column; first < draw->tensor->ne[0]; first += GGSCOPE_SPAN) {
        const int64_t at[4] = { first, row[1], row[2], row[3] };
        int64_t count = ggscope_min(draw->tensor->ne[0] - first, GGSCOPE_SPAN);
        double values[GGSCOPE_SPAN];
        ggscope_tensor_line(draw->tensor, at, 0, count, values);
        for (int64_t i = 0; i < count; i++)
            values[i] *= factor;
        ggscope_tensor_write(draw->tensor, at, count, values);
    }
}

void ggscope_arrange_probabilities(struct ggscope_draw *draw)
{
    int64_t row[4] = { 0 };
    do {
        double total = 0;
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++)
            total += GGSCOPE_AT(draw->tensor, i, row[1], row[2], row[3]);
        for (int64_t i = 0; total > 0 && i < draw->tensor->ne[0]; i++)
            ggscope_draw_set(draw, i, row, GGSCOPE_AT(draw->tensor, i, row[1], row[2], row[3]) / total);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

double ggscope_unit_per_root_of_row(const struct ggscope_node *node)
{
    return 1 / sqrt((double)ggscope_max(node->src[0].ne[0], 1));
}

double ggscope_unit_of_cast(const struct ggscope_node *node)
{
    const char *types[] = { node->src[0].type, node->dst.type };
    for (size_t i = 0; i < GGSCOPE_COUNT(types); i++)
        if (types[i][0] == 'i' && types[i][1] != 'q')
            return 100;
    return 1;
}

const struct ggscope_domain *ggscope_domain_of(const struct ggscope_node *node, int source, bool is_integer)
{
    static const struct ggscope_domain reals = { .low = -1, .high = 1 };
    static const struct ggscope_domain integers = { .low = -100, .high = 100 };
    const struct ggscope_definition *op = ggscope_reference_find(node->op);
    if (op && op->domains && op->domains[source].low < op->domains[source].high)
        return &op->domains[source];
    return is_integer ? &integers : &reals;
}
