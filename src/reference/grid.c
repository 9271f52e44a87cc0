#include "reference/grid.h"

/* Shorter sums get values with every bit in use, which find the faults that a grid would hide. */
#define SHORT_SUM 256
/* f16 holds every whole number to 2048, which is seven times this standard deviation. */
#define LARGEST_SPREAD 290
#define PROBED_VALUES 128

static bool is_float(const struct ggscope_tensor *tensor)
{
    return tensor->type.encoding <= GGSCOPE_BF16;
}

int ggscope_grid_levels(const struct ggscope_job *job)
{
    if (job->terms <= SHORT_SUM || !job->op->is_product || !is_float(&job->src[0]) || !is_float(&job->src[1]) ||
        ggscope_node_integer(job->node, "hint") != 0)
        return 0;
    /* The mean square of 1..n is (n + 1)(2n + 1) / 6, and that is the spread of one product too. */
    int levels = 0;
    while ((levels + 2) * (2 * levels + 3) * sqrt((double)job->terms) <= 6 * LARGEST_SPREAD)
        levels++;
    return levels;
}

bool ggscope_grid_holds(struct ggscope_job *job)
{
    int levels = ggscope_grid_levels(job);
    for (int source = 0; source < 2 && levels > 0; source++) {
        double values[PROBED_VALUES];
        int64_t count = ggscope_min(ggscope_tensor_elements(&job->src[source]), PROBED_VALUES);
        ggscope_tensor_flat(&job->src[source], 0, count, values);
        for (int64_t i = 0; i < count; i++) {
            double steps = fabs(values[i]) / GGSCOPE_GRID_STEP;
            if (steps < 1 || steps > levels || steps != floor(steps))
                return false;
        }
    }
    return levels > 0;
}
