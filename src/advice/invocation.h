/* A command line and its environment, whose settings can be read and changed if the program is a known one. */
#ifndef GGSCOPE_ADVICE_INVOCATION_H
#define GGSCOPE_ADVICE_INVOCATION_H

#include "advice/program.h"
#include "advice/strings.h"
#include "record/read/trace.h"

struct ggscope_invocation {
    const struct ggscope_program *program; /* NULL if it is not known; then it has no settings */
    struct ggscope_strings arguments;
    size_t program_at;                /* words before it belong to wrappers, such as `env` or `taskset` */
    struct ggscope_strings variables; /* NAME=VALUE; only those that a trace records */
    struct ggscope_strings changed;   /* the names of the variables that were set or removed since */
    struct ggscope_strings elsewhere; /* "PARAMETER num_gpu 99" or "n_gpu_layers=99": what no command line can say */
    struct ggscope_strings markers;   /* the `needs` and `unless` of its table that its build holds */
    bool knows_build;                 /* otherwise only what every build accepts is written */
    bool is_changed;                  /* in its arguments or variables */
    bool is_partial;                  /* it is not the whole of what the user ran, and must not be offered as that */
};

/* ---- invocation.c ---- */

/* Recognises the program. Both lists end in NULL, and `variables` may be `environ` or NULL. */
void ggscope_invocation_init(struct ggscope_invocation *out, const char *const *arguments,
                             const char *const *variables);
/* Looks into the program's files on this machine for the options that it accepts. It runs nothing of the program. */
void ggscope_invocation_read_build(struct ggscope_invocation *invocation);
/* Does both for a program that is about to be traced, and stores what its build accepts in the live trace. */
void ggscope_invocation_record_build(struct ggscope_trace_header *file, const char *const *arguments);
/* What was traced, with its credentials hidden. If that was a script, the process that computed. */
void ggscope_invocation_from_trace(struct ggscope_invocation *out, const struct ggscope_trace *trace);
void ggscope_invocation_copy(struct ggscope_invocation *out, const struct ggscope_invocation *from);
/* Whether memory ran out at any time. */
bool ggscope_invocation_failed(const struct ggscope_invocation *invocation);
void ggscope_invocation_free(struct ggscope_invocation *invocation);

/* Appends the words that run it. They start with `env` if it has variables that matter. */
void ggscope_invocation_words(const struct ggscope_invocation *invocation, struct ggscope_strings *out);
/* Appends the same as a command for a POSIX shell, with credentials hidden. */
void ggscope_invocation_print(const struct ggscope_invocation *invocation, struct ggscope_text *out);

/* ---- settings.c ---- */

struct ggscope_setting_value {
    /* "" if it is not known. One that the table lacks, such as llama-bench's "0,1", is as it was given. */
    char text[128];
    bool is_given;    /* otherwise it is the build's default */
    bool is_repeated; /* on the command line; most programs take the last, but llama-bench tests each */
};

struct ggscope_setting_value ggscope_invocation_get(const struct ggscope_invocation *invocation,
                                                    enum ggscope_program_setting setting);
/* The row with which this build can be given the value, or NULL. With a NULL `value`, any value. */
const struct ggscope_program_option *ggscope_invocation_accepts(const struct ggscope_invocation *invocation,
                                                                enum ggscope_program_setting setting,
                                                                const char *value);
/* Gives the setting this value, in the place and spelling of its first option, and removes its other options. A NULL
 * `value` only removes. Adds what the user would type to `typed`, which may be NULL. False, with nothing changed, if
 * the build cannot be given the value or there was nothing to remove. */
bool ggscope_invocation_set(struct ggscope_invocation *invocation, enum ggscope_program_setting setting,
                            const char *value, struct ggscope_text *typed);

/* For options that the table lacks, which take a value; `names` is a list of their spellings. The value of the last of
 * them, "" if that is missing, or NULL without one. */
const char *ggscope_invocation_option(const struct ggscope_invocation *invocation, const char *names);
void ggscope_invocation_remove_options(struct ggscope_invocation *invocation, const char *names);

/* Any variable that a trace records, for any program. NULL if it is not set. */
const char *ggscope_invocation_variable(const struct ggscope_invocation *invocation, const char *name);
/* A NULL `value` removes it. */
void ggscope_invocation_set_variable(struct ggscope_invocation *invocation, const char *name, const char *value,
                                     struct ggscope_text *typed);

/* Whether a table's list has the word. */
bool ggscope_program_lists(const char *list, const char *word);

#endif
