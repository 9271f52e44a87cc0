/* Which values a source may take. Each op's row in reference/ops/ gives its own. */
#ifndef GGSCOPE_REFERENCE_DOMAIN_H
#define GGSCOPE_REFERENCE_DOMAIN_H

#include "reference/state.h"

/* A source that is being filled. */
struct ggscope_draw {
    const struct ggscope_node *node;
    struct ggscope_tensor *tensor;
    double unit; /* what the domain's `unit` gave */
    uint64_t random;
};

/* For values that a kernel quantises to 8 bits. With steps, every 32 of them include 127 times one power of two. */
enum ggscope_steps {
    GGSCOPE_NO_STEPS,
    GGSCOPE_WHOLE_STEPS,   /* all are multiples of it, which quantising keeps */
    GGSCOPE_BALANCED_STEPS /* they lie between multiples, and the fractions of neighbours cancel */
};

struct ggscope_domain {
    /* Values are uniform in [low, high) times the unit, cut to whole numbers for an integer type. A quantised source
     * takes no notice of them. */
    double low;
    double high;
    double (*unit)(const struct ggscope_node *node);
    /* Some values are zero and some 25 times larger, to reach an activation's branches and overflows. */
    bool has_outliers;
    /* Rewrites the values that are not independent of each other. */
    void (*arrange)(struct ggscope_draw *draw);
    enum ggscope_steps (*steps)(const struct ggscope_node *node);
};

const struct ggscope_domain *ggscope_domain_of(const struct ggscope_node *node, int source, bool is_integer);

/* Defines a `unit` that is one dimension of one of the node's tensors, as indices need. */
#define GGSCOPE_UNIT(name, tensor, axis)                \
    static double name(const struct ggscope_node *node) \
    {                                                   \
        return (double)node->tensor.ne[axis];           \
    }
double ggscope_unit_per_root_of_row(const struct ggscope_node *node);
double ggscope_unit_of_cast(const struct ggscope_node *node); /* large if either type is an integer */

void ggscope_arrange_distinct(struct ggscope_draw *draw); /* no index comes twice in a row */
void ggscope_arrange_mask(struct ggscope_draw *draw);
void ggscope_arrange_probabilities(struct ggscope_draw *draw); /* each row sums to 1 */

/* For writing an `arrange`. `row` is an index whose first number is ignored. */
int64_t ggscope_random_below(uint64_t *random, int64_t limit);
void ggscope_draw_set(struct ggscope_draw *draw, int64_t column, const int64_t *row, double value);
void ggscope_draw_set_run(struct ggscope_draw *draw, int64_t first, int64_t end, const int64_t *row, double value);
void ggscope_draw_change_all(struct ggscope_draw *draw, float (*change)(float value));
void ggscope_draw_amplify(struct ggscope_draw *draw, int64_t first_column, const int64_t *row, double factor);

#endif
