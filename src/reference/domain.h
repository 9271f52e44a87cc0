/* Which values each source of each op may take. */
#ifndef GGSCOPE_REFERENCE_DOMAIN_H
#define GGSCOPE_REFERENCE_DOMAIN_H

#include "reference/tensor.h"

/* A source that is being filled. */
struct ggscope_draw {
    const struct ggscope_node *node;
    struct ggscope_tensor *tensor;
    double unit; /* what the domain's `unit` gave */
    uint64_t random;
};

struct ggscope_domain {
    const char *ops;  /* space-separated */
    unsigned sources; /* a bit for each */
    /* Values are uniform in [low, high) times the unit, cut to whole numbers for an integer type. A quantised source
     * takes no notice of them. */
    double low;
    double high;
    double (*unit)(const struct ggscope_node *node);
    /* Some values are zero and some 25 times larger, to reach an activation's branches and overflows. */
    bool has_outliers;
    /* Rewrites the values that are not independent of each other. */
    void (*arrange)(struct ggscope_draw *draw);
};

const struct ggscope_domain *ggscope_domain_of(const struct ggscope_node *node, int source, bool is_integer);

#endif
