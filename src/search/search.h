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
    const char *title; /* of what is run in a server's place */
    /* Sets `stand_in`, and may turn the user's command into the one to offer. */
    enum ggscope_status (*open)(struct ggscope_search *search, struct ggscope_invocation *own,
                                struct ggscope_error *err);
    /* Turns a copy of a trial's command into the one to run. */
    enum ggscope_status (*translate)(struct ggscope_search *search, struct ggscope_invocation *command,
                                     struct ggscope_error *err);
    /* Gives a running server its work, and puts its own figures into `sample`. False, with `why`, if that failed. */
    bool (*drive)(struct ggscope_search *search, const struct ggscope_search_trial *trial,
                  struct ggscope_quiet_process *process, struct ggscope_search_sample *sample,
                  struct ggscope_text *why);
    /* Tries what measuring the winner could not show, and drops it if that fails. */
    void (*vet)(struct ggscope_search *search, struct ggscope_search_trial *trial);
};

extern const struct ggscope_search_driver ggscope_driver_llama_server, ggscope_driver_ollama;

/* Start from `request`. */
struct ggscope_search {
    struct ggscope_search_request request;
    const struct ggscope_search_driver *driver;

    struct ggscope_search_trial *trials[GGSCOPE_SEARCH_MOST_TRIALS]; /* the first is the user's own command */
    size_t trial_count, run_count;
    struct ggscope_search_trial *best;        /* so far; in the end, the one to offer */
    bool is_confirmed;                        /* its gain over the user's command is beyond the noise */
    struct ggscope_search_trial *unconfirmed; /* it led, but its gain was not shown; or NULL */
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

    bool has_first_trace, has_tuned_convolutions;
    char folder[PATH_MAX]; /* private and temporary */
    int folder_lock;
};

/* search.c. Free the search whatever the result. */
enum ggscope_status ggscope_search_run(struct ggscope_search *search, struct ggscope_error *err);
void ggscope_search_free(struct ggscope_search *search);

/* ---- For the files of this folder ---- */

/* screen.c. A change is made to a new trial, which `try` then takes over. NULL if no more can be tried. */
struct ggscope_search_trial *ggscope_search_propose(struct ggscope_search *search);
/* Gives the trial with that command, which is `best` if it won; NULL if nothing was changed, or a dropped change. */
const struct ggscope_search_trial *ggscope_search_try(struct ggscope_search *search,
                                                      struct ggscope_search_trial *trial);
/* Runs whichever of the two is due. False if the run gave no sample. */
bool ggscope_search_alternate(struct ggscope_search *search, struct ggscope_search_trial *trial,
                              struct ggscope_search_trial *other);
void ggscope_search_tell(const struct ggscope_search *search, const struct ggscope_search_trial *trial);
uint64_t ggscope_search_left_ns(const struct ggscope_search *search);
/* What is set aside for checking this trial. */
uint64_t ggscope_search_check_ns(const struct ggscope_search *search, const struct ggscope_search_trial *trial);
uint64_t ggscope_search_end_ns(const struct ggscope_search *search);

/* changes.c: tries all that is worth trying, from `best` on. */
void ggscope_search_explore(struct ggscope_search *search);
/* switches.c and convolutions.c: some of its steps. */
void ggscope_search_try_unsetting(struct ggscope_search *search);
void ggscope_search_try_switches(struct ggscope_search *search);
void ggscope_search_try_convolutions(struct ggscope_search *search);

/* measure.c. The first run is a timed trace, which gives only the profile and `first`. */
bool ggscope_search_diagnose(struct ggscope_search *search, struct ggscope_search_sample *first);
/* Adds a sample, or else concludes the trial. */
bool ggscope_search_measure(struct ggscope_search *search, struct ggscope_search_trial *trial);
/* With `verify -- PROGRAM`. It sets the trial's `check`, or drops it. */
void ggscope_search_check(struct ggscope_search *search, struct ggscope_search_trial *trial);
/* The limits of a run that starts now. */
struct ggscope_process_limits ggscope_search_limits(const struct ggscope_search *search);
/* Concludes a trial whose process did not end well. `why` is the failure of a request, or "". */
void ggscope_search_blame(struct ggscope_search *search, struct ggscope_search_trial *trial,
                          const struct ggscope_quiet_process *process, const char *why);
/* Where the first trace is kept, if it has convolutions. */
void ggscope_search_trace_path(const struct ggscope_search *search, struct ggscope_text *out);

#endif
