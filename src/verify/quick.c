/* The sample of cases that --quick runs. */
#include "verify/session.h"

#include <stdlib.h>

enum {
    CASES_PER_OP = 6
};

struct op_progress {
    size_t total;
    size_t seen;
    size_t kept;
};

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
            if (op->seen++ * CASES_PER_OP >= op->kept * op->total) {
                op->kept++;
                list->items[kept++] = list->items[i];
            }
        }
        list->count = kept;
    }
    free(ops);
    ggscope_intern_free(&names);
    return counted;
}
