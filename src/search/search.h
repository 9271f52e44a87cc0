/* `tune -- PROGRAM`: a faster command for a program, found by running it. */
#ifndef GGSCOPE_SEARCH_SEARCH_H
#define GGSCOPE_SEARCH_SEARCH_H

#include "search/process.h"
#include "search/trial.h"

#define GGSCOPE_SEARCH_MOST_TRIALS 96

struct ggscope_search_request {
    char *const *arguments; /* ending in NULL */
    double budget_s, min_gain;
    double timeout_s; /* with no new graph; 0 to derive it from the budget */
    bool may_lower_precision;
    const char *model;                        /* for `ollama serve`; may be NULL */
    int64_t prompt_tokens, generation_tokens; /* that a server is measured with; -1 to choose them */
    const atomic_int *stop;
    GGSCOPE_PRINTF(1) void (*inform)(const char *format, ...);
    void (*progress)(const char *line);
};

struct ggscope_search;

/* How one kind of program is run. All but `title` may be NULL. */
struct ggscope_search_driver {
    const char *title;      /* of what is run in a server's place */
    const char *fixed_work; /* what that is given, if it is not a count of tokens */
    /* Sets `stand_in`, and may turn the user's command into the one to offer. */
    enum ggscope_status (*open)(struct ggscope_search *search, struct ggscope_invocation *own,
                                struct ggscope_error *err);
    /* Turns a copy of a trial's command into the one to run. */
    enum ggscope_status (*translate)(struct ggscope_search *search, struct ggscope_invocation *command,
                                     struct ggscope_error *err);
    /* Gives a running server its work, and puts any figures of its own into `sample`. False, with `why`, on failure. */
    bool (*drive)(struct ggscope_search *search, const struct ggscope_search_trial *trial,
                  struct ggscope_quiet_process *process, struct ggscope_search_sample *sample,
                  struct ggscope_text *why);
    /* Tries what measuring the winner could not show, and drops it if that fails. */
    void (*vet)(struct ggscope_search *search, struct ggscope_search_trial *trial);
};

extern const struct ggscope_search_driver ggscope_driver_llama_server, ggscope_driver_ollama,
    ggscope_driver_whisper_server, ggscope_driver_python_server;

/* Start from `request`. */
struct ggscope_search {
    struct ggscope_search_request request;
    const struct ggscope_search_driver *driver;

    struct ggscope_search_trial *trials[GGSCOPE_SEARCH_MOST_TRIALS]; /* the first is the user's own command */
    size_t trial_count, run_count;
    struct ggscope_search_trial *best;        /* so far; in the end, the one to offer */
    bool is_confirmed;                        /* its gain over the user's command is beyond the noise */
    struct ggscope_search_trial *unconfirmed; /* it led, but its gain was not shown; or NULL */
    bool is_confirming;
    bool has_stopped_own; /* in its second run, for taking so much longer than the best */
    bool ran_out_of_time;
    struct ggscope_text findings; /* of the first trace, in one line */
    struct ggscope_strings notes; /* sentences for the reader */
    uint64_t start_ns, elapsed_ns;
    uint64_t deadline_ns;         /* of the present stage */
    struct ggscope_error failure; /* one that ends the search, such as a lack of room for a trace */

    /* Of a server. */
    struct ggscope_text stand_in; /* the path of llama-bench, or the name of ollama's model */
    struct ggscope_text prompt;   /* the user's own, if there is one */
    uint64_t prompt_tokens, generation_tokens, context_tokens;
    int port;

    const struct ggscope_search_trial *listed; /* the best after llama-bench's lists; NULL before they have run */
    unsigned listed_axes;                      /* the settings that those settled */
    bool has_tuned_convolutions;
    char folder[PATH_MAX]; /* private and temporary */
    int folder_lock;
};

/* search.c. Free the search whatever the result. */
enum ggscope_status ggscope_search_run(struct ggscope_search *search, struct ggscope_error *err);
void ggscope_search_free(struct ggscope_search *search);

/* ---- For the files of this folder ---- */

/* search.c. Appends the user's own prompt, or else one of about `prompt_tokens`. */
void ggscope_search_add_prompt(const struct ggscope_search *search, struct ggscope_text *out);

/* screen.c. A change is made to a new trial, which `try` then takes over. NULL if no more can be tried. */
struct ggscope_search_trial *ggscope_search_propose(struct ggscope_search *search);
/* Gives the trial with that command, which is `best` if it won; NULL if nothing was changed, or a dropped change. */
const struct ggscope_search_trial *ggscope_search_try(struct ggscope_search *search,
                                                      struct ggscope_search_trial *trial);
/* Writes out its command, and gives whether that differs from its parent's. */
bool ggscope_search_is_change(struct ggscope_search *search, struct ggscope_search_trial *trial);
/* Sets the deadline so that the best so far can still be confirmed and checked. False if no run fits before it. */
bool ggscope_search_has_time(struct ggscope_search *search);
/* Whether the user's command has run once, and is so slow that a second run need not come to its end. */
bool ggscope_search_may_stop_own(const struct ggscope_search *search);
/* Runs whichever of the two is due. False if the run gave no sample. */
bool ggscope_search_alternate(struct ggscope_search *search, struct ggscope_search_trial *trial,
                              struct ggscope_search_trial *other);
void ggscope_search_tell(const struct ggscope_search *search, const struct ggscope_search_trial *trial);
uint64_t ggscope_search_left_ns(const struct ggscope_search *search);
/* What is set aside for checking this trial. */
uint64_t ggscope_search_check_ns(const struct ggscope_search *search, const struct ggscope_search_trial *trial);
uint64_t ggscope_search_end_ns(const struct ggscope_search *search);

#define GGSCOPE_SEARCH_USUAL_MICRO_BATCH 512

/* edits.c: changes to a proposed trial, which may be NULL. */
/* 0 if it is not one number. */
uint64_t ggscope_search_number(const struct ggscope_search_trial *trial, enum ggscope_program_setting setting);
/* False if the program lacks the setting, or it is a list of llama-bench's tests. */
bool ggscope_search_may_set(const struct ggscope_search_trial *trial, enum ggscope_program_setting setting);
/* A NULL `value` removes it. False if nothing changed. */
bool ggscope_search_set(struct ggscope_search_trial *trial, enum ggscope_program_setting setting, const char *value);
bool ggscope_search_set_number(struct ggscope_search_trial *trial, enum ggscope_program_setting setting,
                               uint64_t number);
void ggscope_search_set_micro_batch(const struct ggscope_search *search, struct ggscope_search_trial *trial,
                                    uint64_t size);
/* `now` is the count that it has. */
void ggscope_search_set_threads(const struct ggscope_search *search, struct ggscope_search_trial *trial, uint64_t count,
                                uint64_t now);
uint64_t ggscope_search_threads(const struct ggscope_search_trial *trial);
/* The least power of two that holds its prompt, up to a limit; 0 if this work cannot judge the micro-batch. */
uint64_t ggscope_search_most_micro_batch(const struct ggscope_search *search, const struct ggscope_search_trial *trial);

/* changes.c: tries all that is worth trying, from `best` on. */
void ggscope_search_explore(struct ggscope_search *search);
/* lists.c, switches.c and convolutions.c: some of its steps. */
enum ggscope_search_axis {
    GGSCOPE_AXIS_THREADS = 1,
    GGSCOPE_AXIS_ATTENTION = 2,
    GGSCOPE_AXIS_MICRO_BATCH = 4
};
/* Gives those that need no further trial. */
unsigned ggscope_search_try_lists(struct ggscope_search *search);
void ggscope_search_try_unsetting(struct ggscope_search *search);
void ggscope_search_try_switches(struct ggscope_search *search);
void ggscope_search_try_convolutions(struct ggscope_search *search);

/* measure.c. The first run of the user's command gives its profile and `first`, which is its first sample too unless
 * it compiled kernels or read its model from the disk. */
bool ggscope_search_diagnose(struct ggscope_search *search, struct ggscope_search_sample *first);
/* Saves a trace without times, and reads the trial's profile from it. */
bool ggscope_search_save_trace(struct ggscope_search *search, struct ggscope_search_trial *trial, const char *path);
/* Counts a run, and shows it as progress. */
void ggscope_search_announce(struct ggscope_search *search, const char *purpose, const char *subject);
/* Adds a sample, or else concludes the trial. */
bool ggscope_search_measure(struct ggscope_search *search, struct ggscope_search_trial *trial);
/* With `verify -- PROGRAM`. It sets the trial's `check`, or drops it. */
void ggscope_search_check(struct ggscope_search *search, struct ggscope_search_trial *trial);
/* The limits of a run that starts now. */
struct ggscope_process_limits ggscope_search_limits(const struct ggscope_search *search);
/* Concludes a trial whose process did not end well. `why` is the failure of a request, or "". */
void ggscope_search_blame(struct ggscope_search *search, struct ggscope_search_trial *trial,
                          const struct ggscope_quiet_process *process, const char *why);

#endif
