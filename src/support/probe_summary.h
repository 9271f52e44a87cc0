/* One device's answers, op by op. */
#ifndef GGSCOPE_SUPPORT_PROBE_SUMMARY_H
#define GGSCOPE_SUPPORT_PROBE_SUMMARY_H

#include "reason/rules.h"
#include "support/probe.h"

struct ggscope_op_summary {
    const char *op;
    size_t counts[GGSCOPE_VERDICT_ACCEPTED + 1]; /* of cases, by verdict */
    const char *problem;                         /* the reason of the first case that got no answer, or NULL */
    struct ggscope_rules rules;
};

/* How much of the selection a device takes. An op counts once any of its cases got an answer. */
struct ggscope_coverage {
    size_t full_ops, partial_ops, refused_ops;
    size_t accepted_cases, answered_cases;
};

/* Start from { 0 }. It borrows the strings of the probe and the cases. */
struct ggscope_device_summary {
    struct ggscope_op_summary *ops; /* by name */
    size_t op_count, op_capacity;
    struct ggscope_coverage coverage;
};

/* False if memory ran out. */
bool ggscope_probe_summarize(const struct ggscope_probe *probe, const struct ggscope_case_list *cases,
                             size_t device_index, struct ggscope_device_summary *out);
void ggscope_device_summary_free(struct ggscope_device_summary *summary);

/* "full", "partial" or "none", of the cases that got an answer; "unprobed" if none did. */
const char *ggscope_op_summary_status(const struct ggscope_op_summary *summary);

/* Fails if the build could make none of the cases, or if `is_typed` and one names a type that the build lacks. */
enum ggscope_status ggscope_probe_check_cases(const struct ggscope_probe *probe, const struct ggscope_case_list *cases,
                                              bool is_typed, struct ggscope_error *err);

#endif
