/* An op is in the file of the same name in catalog/families/, node/ops/ and reference/ops/. */
#include "harness.h"

#include <string.h>

#include "base/array.h"
#include "catalog/family.h"
#include "node/ops.h"
#include "reference/op.h"

static const struct family {
    const char *name;
    const struct ggscope_case_op *cases;
    const struct ggscope_op *nodes;
    const struct ggscope_definition *references;
} families[] = {
#define FAMILY(name) { #name, ggscope_##name##_family, ggscope_ops_##name, ggscope_reference_##name##_ops },
#include "node/families.def"
#undef FAMILY
};

static void check_op(const struct family *family, const char *op)
{
    int cases = 0, nodes = 0, references = 0;
    for (const struct ggscope_case_op *row = family->cases; row->name; row++)
        cases += strcmp(row->name, op) == 0;
    for (const struct ggscope_op *row = family->nodes; row->name; row++)
        nodes += row == ggscope_op_find(op);
    for (const struct ggscope_definition *row = family->references; row->name; row++)
        references += strcmp(row->name, op) == 0;
    if (cases != 1 || nodes != 1 || references != 1)
        fail_msg("%s needs one row in each %s.c: it has %d in catalog/families/, %d in node/ops/, %d in reference/ops/",
                 op, family->name, cases, nodes, references);
}

static void an_op_has_one_family(void **state)
{
    (void)state;
    for (const struct family *family = families; family < families + GGSCOPE_COUNT(families); family++) {
        for (const struct ggscope_case_op *row = family->cases; row->name; row++)
            check_op(family, row->variant_of ? row->variant_of : row->name);
        for (const struct ggscope_op *row = family->nodes; row->name; row++)
            check_op(family, row->name);
        for (const struct ggscope_definition *row = family->references; row->name; row++)
            check_op(family, row->name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(an_op_has_one_family) };
    return HARNESS_RUN(tests);
}
