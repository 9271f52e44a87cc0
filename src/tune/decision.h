/* What was found out about one shape, and the choice that follows from it. */
#ifndef GGSCOPE_TUNE_DECISION_H
#define GGSCOPE_TUNE_DECISION_H

#include <ggscope/tune.h>

#include "tune/family.h"
#include "tune/statistics.h"

/* See struct ggscope_candidate. */
struct ggscope_finding {
    enum ggscope_candidate_outcome outcome;
    int samples;
    double median_us;
    double spread_us;
    double error;
    double tolerance;
    uint64_t memory_bytes;
    char detail[320];
    int deaths; /* of applications that were trying it, while those are too few to rule it out */
};

/* Plain data, so that it can be sent from a worker. */
struct ggscope_decision {
    struct ggscope_tune_shape shape;
    struct ggscope_finding findings[2]; /* by enum ggscope_side */
    enum ggscope_side choice;
    enum ggscope_basis basis;
    bool is_pending; /* no choice yet: it only tells of a candidate that must not be run again */
    bool cached;
    bool is_undecided;   /* the machine was too busy to tell */
    double ran_out_at_s; /* the time limit, if it ended the timing too soon; otherwise 0 */
    double probe_ms;
    double compile_ms;
    char why[768];
};

/* By value, ending in NULL. These words are in cache files and in output. */
extern const char *const ggscope_mode_names[];
extern const char *const ggscope_outcome_names[];
extern const char *const ggscope_basis_names[];

GGSCOPE_PRINTF(3)
void ggscope_finding_set(struct ggscope_finding *finding, enum ggscope_candidate_outcome outcome, const char *format,
                         ...);
/* Wrong, crashed or hung. */
bool ggscope_finding_is_broken(const struct ggscope_finding *finding);
/* Whether it ended a process, or a process ended in it, so that it must not be run again. */
bool ggscope_finding_is_fatal(const struct ggscope_finding *finding);
/* Whether this finding about the off candidate makes a valid on candidate the choice, whatever its speed. */
bool ggscope_finding_forces_on(const struct ggscope_finding *off);
/* Appends "direct is wrong: ..." and its like. */
void ggscope_finding_describe(const struct ggscope_finding *finding, const char *name, struct ggscope_text *out);

/* Chooses from the findings. `comparison` counts only if both are valid. */
void ggscope_decide_measured(struct ggscope_decision *decision, enum ggscope_comparison comparison, double min_gain);
/* Chooses from findings for which nothing was run, in any mode but auto. `backend` is the registry's name. */
void ggscope_decide_unmeasured(struct ggscope_decision *decision, enum ggscope_mode mode, const char *backend);

/* One choice for decisions of one family, made in `mode`. `runs` may be NULL. Of `out->shape`, only the family is
 * set. */
void ggscope_decide_overall(const struct ggscope_decision *const *decisions, const uint64_t *runs, size_t count,
                            enum ggscope_mode mode, double min_gain, struct ggscope_decision *out);

/* False if it rests on a failure that may pass, such as a lack of memory, and so is not to be remembered. */
bool ggscope_decision_is_lasting(const struct ggscope_decision *decision);
/* How loudly to tell of it. */
enum ggscope_log_level ggscope_decision_level(const struct ggscope_decision *decision);

/* Appends a time such as "1.25 ms". */
void ggscope_text_add_microseconds(struct ggscope_text *text, double us);

#endif
