/* A command that the search tries, its runs, and how it compares with another. Nothing here runs anything. */
#ifndef GGSCOPE_SEARCH_TRIAL_H
#define GGSCOPE_SEARCH_TRIAL_H

#include "search/profile.h"
#include "tune/statistics.h"

#define GGSCOPE_TRIAL_MOST_RUNS 32
/* As in the rule for noise, two pairs of runs suffice to give up on what takes this many times as long. */
#define GGSCOPE_TRIAL_HOPELESS_RATIO 3
/* Stands in the place of a phase for all of them together. */
#define GGSCOPE_SEARCH_TOTAL GGSCOPE_SEARCH_PHASE_COUNT

/* Those from FAILED on drop a trial. */
#define GGSCOPE_TRIAL_OUTCOMES(X) \
    X(UNFINISHED, "unfinished")   \
    X(FASTER, "faster")           \
    X(NO_GAIN, "no-gain")         \
    X(SLOWER, "slower")           \
    X(FAILED, "failed")           \
    X(CRASHED, "crashed")         \
    X(HUNG, "hung")               \
    X(NO_MEMORY, "no-memory")     \
    X(WRONG, "wrong")

enum ggscope_trial_outcome {
#define GGSCOPE_TRIAL_OUTCOME(name, text) GGSCOPE_TRIAL_##name,
    GGSCOPE_TRIAL_OUTCOMES(GGSCOPE_TRIAL_OUTCOME)
};

enum ggscope_trial_check {
    GGSCOPE_TRIAL_UNCHECKED,
    GGSCOPE_TRIAL_PARTLY_CHECKED, /* time ran out, with nothing wrong so far */
    GGSCOPE_TRIAL_CHECKED
};

/* What speaks for a change before it is run, which sets how much its runs must show. */
enum ggscope_trial_grounds {
    GGSCOPE_TRIAL_GUESS,
    GGSCOPE_TRIAL_LONG_SHOT, /* it seldom helps, so it must pass the rule for noise by itself */
    GGSCOPE_TRIAL_CAUSE,     /* it removes a known cause of slowness */
    GGSCOPE_TRIAL_LIST       /* it has beaten its parent in a run of llama-bench with lists */
};

struct ggscope_search_trial {
    struct ggscope_invocation invocation; /* the command to offer; of a server, not the one that is run */
    bool applies_choices;                 /* it runs under `ggscope run` */
    struct ggscope_text command;          /* both, for a shell */
    struct ggscope_search_trial *parent;  /* which it differs from by `change`; NULL for the user's own command */
    struct ggscope_text change;
    enum ggscope_trial_grounds grounds;
    bool is_for_prompts; /* the change cannot bear on generation, whose noise is then left out of screening */
    bool is_listed;      /* it never ran by itself: its one sample is from llama-bench's lists */

    struct ggscope_search_sample samples[GGSCOPE_TRIAL_MOST_RUNS];
    size_t sample_count;
    bool is_warm;                          /* it has run before, so its kernels are compiled */
    struct ggscope_search_profile profile; /* of its first whole run */
    bool has_profile;

    enum ggscope_trial_outcome outcome;
    struct ggscope_text detail;
    enum ggscope_trial_check check;
    uint64_t checked_nodes, unverified_nodes;
};

void ggscope_trial_free(struct ggscope_search_trial *trial);
const char *ggscope_trial_outcome_name(enum ggscope_trial_outcome outcome);
GGSCOPE_PRINTF(3)
void ggscope_trial_conclude(struct ggscope_search_trial *trial, enum ggscope_trial_outcome outcome, const char *format,
                            ...);
bool ggscope_trial_is_dropped(const struct ggscope_search_trial *trial);
/* Whether `trial` is `last`, or one of those that led to it. */
bool ggscope_trial_leads_to(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *last);

/* Runs can differ in their counts of tokens. So a run's time is that of the first run of the user's own command, at
 * this run's speed in each phase. */
struct ggscope_times_summary ggscope_trial_time(const struct ggscope_search_trial *trial, size_t phase);
/* The other's time over this one's; NaN if either lacks it. */
double ggscope_trial_speedup(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *other,
                             size_t phase);
/* Whether the phase is long enough for its speed to count by itself. */
bool ggscope_trial_phase_matters(const struct ggscope_search_trial *trial, size_t phase);
/* The medians of what its samples hold, with no phases. */
struct ggscope_search_sample ggscope_trial_typical(const struct ggscope_search_trial *trial);
/* The range of its total times over the least of them; 0 with fewer than two runs. */
double ggscope_trial_noise(const struct ggscope_search_trial *trial);

/* A trial is faster than another if its total is, or if a phase that matters is and its total is no worse. */

/* By the medians alone, with no regard to noise. */
bool ggscope_trial_leads(const struct ggscope_search_trial *trial, const struct ggscope_search_trial *other,
                         double min_gain);
/* Whether to search on from it. This needs few runs, and decides nothing that the user is told to do. */
enum ggscope_comparison ggscope_trial_screen(const struct ggscope_search_trial *trial,
                                             const struct ggscope_search_trial *other, double min_gain, double noise);
/* By the tuner's rule for noise, on the latest runs of each. */
enum ggscope_comparison ggscope_trial_confirm(const struct ggscope_search_trial *trial,
                                              const struct ggscope_search_trial *other, double min_gain, bool is_last);

#endif
