/* The sample of cases that --quick runs. */
#include "verify/session.h"

#include <stdlib.h>
#include <string.h>

#include "catalog/catalog.h"
#include "node/group.h"

enum {
    CASES_PER_OP = 6
};

struct op_progress {
    size_t total;
    size_t seen;
    size_t kept;
    bool has_placed;
};

/* One of a fused family. Of an op, cases from all over its rows, and its first that differs only in placement. */
static bool is_sampled(struct op_progress *op, const struct ggscope_case *item)
{
    if (strcmp(item->op, GGSCOPE_GROUP_OP) != 0 && ggscope_catalog_is_fused(item->op, ""))
        return op->seen++ == 0;
    bool is_due = op->seen++ * CASES_PER_OP >= op->kept * op->total;
    bool is_first_placed = !op->has_placed && ggscope_catalog_is_placed(item->params);
    op->has_placed |= is_first_placed;
    op->kept += is_due;
    return is_due || is_first_placed;
}

bool ggscope_quick_sample(struct ggscope_case_list *list)
{
    struct ggscope_intern names = { 0 };
    struct op_progress *ops = calloc(list->count + 1, sizeof *ops);
    bool counted = ops != NULL;
    for (size_t i = 0; i < list->count && counted; i++) {
        uint32_t id = ggscope_intern_add_string(&names, list->items[i].op, NULL);
        if ((counted = id != GGSCOPE_NO_ID))
            ops[id].total++;
    }
    if (counted) {
        size_t kept = 0;
        for (size_t i = 0; i < list->count; i++) {
            struct op_progress *op = &ops[ggscope_intern_add_string(&names, list->items[i].op, NULL)];
            if (is_sampled(op, &list->items[i]))
                list->items[kept++] = list->items[i];
        }
        list->count = kept;
    }
    free(ops);
    ggscope_intern_free(&names);
    return counted;
}
