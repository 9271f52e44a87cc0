/* One device's records, counted by op and grouped by symptom. */
#ifndef GGSCOPE_VERIFY_SUMMARY_H
#define GGSCOPE_VERIFY_SUMMARY_H

#include "verify/record.h"

#define GGSCOPE_RESULT_COUNT (GGSCOPE_ROW_UNVERIFIED + 1)

struct ggscope_verify_tally {
    const char *op;
    uint64_t results[GGSCOPE_RESULT_COUNT];
    uint64_t host;
    uint64_t checksummed; /* passes in which checksums covered some outputs */
    uint64_t sampled;     /* passes in which some outputs were not covered at all */
    uint64_t unrepacked;  /* passes that asked for repacked weights and did not get them */
    uint64_t series;      /* crashes that are not among `results`, since they did not repeat alone */
    uint64_t known;       /* findings that match a known fault */
    uint64_t baseline[GGSCOPE_BASELINE_LOST + 1];
};

/* The findings of one op with one symptom, or its cases that are unverified or lost for one reason. */
struct ggscope_verify_group {
    struct ggscope_verify_record example; /* the one that was shrunk, or else the smallest */
    uint64_t count;
    size_t arrival;
};

/* Start from { 0 }. It owns its strings. */
struct ggscope_verify_summary {
    bool lists_each; /* every finding and every lost case is a group of its own */
    struct ggscope_verify_tally total;
    struct ggscope_verify_tally *ops;
    size_t op_capacity;
    struct ggscope_intern op_names; /* its count is that of `ops` */
    struct ggscope_verify_group *groups;
    size_t group_capacity;
    struct ggscope_intern group_keys; /* its count is that of `groups` */
    struct ggscope_intern strings;
};

/* False if memory ran out. */
bool ggscope_verify_summary_add(struct ggscope_verify_summary *summary, const struct ggscope_verify_record *record);
/* Sorts ops and groups by op. Nothing
 * can be added afterwards. */
void ggscope_verify_summary_finish(struct ggscope_verify_summary *summary);
void ggscope_verify_summary_free(struct ggscope_verify_summary *summary);

uint64_t ggscope_verify_tally_cases(const struct ggscope_verify_tally *tally);
uint64_t ggscope_verify_tally_findings(const struct ggscope_verify_tally *tally);

#endif
