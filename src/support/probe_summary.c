#include "support/probe_summary.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

static struct ggscope_op_summary *find_op(struct ggscope_device_summary *summary, struct ggscope_intern *names,
                                          const char *op)
{
    if (!GGSCOPE_RESERVE(summary->ops, summary->op_capacity, summary->op_count + 1))
        return NULL;
    uint32_t id = ggscope_intern_add_string(names, op, NULL);
    if (id == GGSCOPE_NO_ID)
        return NULL;
    summary->op_count = names->count;
    summary->ops[id].op = op;
    return &summary->ops[id];
}

static int compare_ops(const void *left, const void *right)
{
    return strcmp(((const struct ggscope_op_summary *)left)->op, ((const struct ggscope_op_summary *)right)->op);
}

static void count_coverage(struct ggscope_device_summary *summary)
{
    struct ggscope_coverage *coverage = &summary->coverage;
    for (size_t i = 0; i < summary->op_count; i++) {
        size_t accepted = summary->ops[i].counts[GGSCOPE_VERDICT_ACCEPTED];
        size_t refused = summary->ops[i].counts[GGSCOPE_VERDICT_REFUSED];
        coverage->full_ops += accepted && !refused;
        coverage->partial_ops += accepted && refused;
        coverage->refused_ops += !accepted && refused;
        coverage->accepted_cases += accepted;
        coverage->answered_cases += accepted + refused;
    }
}

bool ggscope_probe_summarize(const struct ggscope_probe *probe, const struct ggscope_case_list *cases,
                             size_t device_index, struct ggscope_device_summary *out)
{
    struct ggscope_intern names = { 0 };
    struct ggscope_op_summary *op = NULL;
    bool fine = true;
    for (size_t i = 0; i < cases->count && fine; i++) {
        const struct ggscope_answer *answer = &probe->answers[device_index][i];
        if (!op || op->op != cases->items[i].op)
            op = find_op(out, &names, cases->items[i].op);
        fine = op && (answer->verdict != GGSCOPE_VERDICT_REFUSED || ggscope_rules_add(&op->rules, answer->reason, 1));
        if (fine)
            op->counts[answer->verdict]++;
        if (fine && answer->verdict < GGSCOPE_VERDICT_REFUSED && !op->problem)
            op->problem = answer->reason;
    }
    ggscope_intern_free(&names);
    if (out->op_count)
        qsort(out->ops, out->op_count, sizeof *out->ops, compare_ops);
    count_coverage(out);
    return fine;
}

void ggscope_device_summary_free(struct ggscope_device_summary *summary)
{
    for (size_t i = 0; i < summary->op_count; i++)
        ggscope_rules_free(&summary->ops[i].rules);
    free(summary->ops);
    *summary = (struct ggscope_device_summary){ 0 };
}

const char *ggscope_op_summary_status(const struct ggscope_op_summary *summary)
{
    if (summary->counts[GGSCOPE_VERDICT_ACCEPTED])
        return summary->counts[GGSCOPE_VERDICT_REFUSED] ? "partial" : "full";
    return summary->counts[GGSCOPE_VERDICT_REFUSED] ? "none" : "unprobed";
}

enum ggscope_status ggscope_probe_check_cases(const struct ggscope_probe *probe, const struct ggscope_case_list *cases,
                                              bool is_typed, struct ggscope_error *err)
{
    const struct ggscope_answer *answers = NULL; /* whether a case can be built is the same for every device */
    for (size_t device = 0; device < probe->machine->device_count && !answers; device++)
        answers = probe->answers[device];
    bool any_was_built = false;
    for (size_t i = 0; answers && i < cases->count; i++) {
        if (is_typed && answers[i].lacks_type)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot read the case %s(%.300s): %s", cases->items[i].op,
                                cases->items[i].params, answers[i].reason);
        any_was_built |= answers[i].verdict != GGSCOPE_VERDICT_UNPROBED;
    }
    if (!answers || any_was_built)
        return GGSCOPE_OK;
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot build %s%s(%.300s): %s",
                        cases->count > 1 ? "any of the cases, such as " : "", cases->items[0].op,
                        cases->items[0].params, answers[0].reason);
}
