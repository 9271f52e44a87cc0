/* Sums up many reasons in a few rules. It works on their text, so reasons read from a result file do as well. */
#ifndef GGSCOPE_REASON_RULES_H
#define GGSCOPE_REASON_RULES_H

#include "base/intern.h"
#include "reason/reason.h"

/* For whoever shows rules. */
#define GGSCOPE_RULES_NOTE \
    "A case that is refused for several things counts under the first: type, layout, option, size."

/* Start from { 0 }. */
struct ggscope_rules {
    struct ggscope_intern reasons;
    uint64_t *counts;
    size_t count_capacity;
};

/* A rule is true of exactly `count` of the refusals, and says nothing of other cases. */
struct ggscope_rule {
    char text[GGSCOPE_REASON_SIZE]; /* "refused for K and V of type iq4_nl, q2_K or q3_K; q8_0 is accepted" */
    uint64_t count;
};

/* Counts `count` refusals under this reason's first cause; an empty reason is passed over. False if memory ran out. */
bool ggscope_rules_add(struct ggscope_rules *rules, const char *reason, uint64_t count);

/* Writes at most `capacity` rules, the commonest first, and their number to `written`. Their counts add up to all that
 * was added: if there are more, the last is for all the rest: "refused for other types or sizes". False if memory ran
 * out. */
bool ggscope_rules_sum(const struct ggscope_rules *rules, struct ggscope_rule *out, size_t capacity, size_t *written);

void ggscope_rules_free(struct ggscope_rules *rules);

#endif
