/* A subcommand. Its description drives parsing, --help, the man page and shell completion. */
#ifndef GGSCOPE_CLI_COMMAND_H
#define GGSCOPE_CLI_COMMAND_H

#include <stdatomic.h>

#include "output/printer.h"
#include "results/matrix.h"
#include "worker/channel.h"
#include "worker/worker.h"

enum {
    GGSCOPE_EXIT_FINE = 0,
    GGSCOPE_EXIT_FINDING = 1,
    GGSCOPE_EXIT_BAD_CALL = 2
};

struct ggscope_option {
    const char *name;    /* "--seed" or "-b" */
    const char *value;   /* "N"; NULL for a flag. FILE, PATH, PAGE, CSV and TRACE complete as file names. */
    const char *help;    /* one line */
    const char *choices; /* "auto|on|off", if only these are accepted */
    bool repeats;        /* may be given more than once */
};

/* A row for the options of any command that starts workers. They then have the servers' devices too. */
#define GGSCOPE_RPC_OPTION                                                                              \
    {                                                                                                   \
        .name = "--rpc", .value = "HOST:PORT,...", .help = "also use the devices of ggml's RPC servers" \
    }

struct ggscope_example {
    const char *what;    /* "Check one case" */
    const char *command; /* "ggscope verify --case ..." */
};

struct ggscope_call;

/* Every command also takes --ggml, --output and --help. */
struct ggscope_command {
    const char *name;
    const char *operands;                 /* for the usage line: "PATH..." or "conv2d|conv3d"; NULL if it takes none */
    const char *summary;                  /* one line, lower case, no full stop */
    const char *description;              /* sentences; wrapped when shown, with \n between paragraphs */
    const struct ggscope_option *options; /* ends with an empty one; may be NULL */
    const struct ggscope_example *examples; /* ends with an empty one */
    const char *own_formats;                /* "perfetto": more --output names, which the command writes by itself */
    bool runs_program;                      /* options end at the first operand, and the printer is standard error */
    bool may_run_program;                   /* it also takes "-- PROGRAM [ARGUMENT...]", as the call's `program` */
    bool reports_beside_program;            /* with such a program, the printer is standard error */
    /* A status other than GGSCOPE_OK prints `err` and exits with GGSCOPE_EXIT_BAD_CALL. */
    enum ggscope_status (*run)(struct ggscope_call *call, struct ggscope_error *err);
    ggscope_job job;   /* what a worker started under this command's name runs; may be NULL */
    unsigned features; /* of ggml, which that job needs; 0 for GGSCOPE_FEATURES_TUNING, the most */
};

struct ggscope_given_option {
    const struct ggscope_option *option;
    const char *value;
};

struct ggscope_call {
    const struct ggscope_command *command;
    const char *ggml_path;           /* --ggml, or NULL */
    const char *output;              /* --output, or NULL */
    struct ggscope_printer *printer; /* open, in that format; console for one of `own_formats` */
    char **operands;                 /* ends with NULL */
    size_t operand_count;
    char **program; /* the words after "--" for `may_run_program`, ending with NULL; NULL without them */
    struct ggscope_given_option *given;
    size_t given_count;
    int exit_status; /* the command sets it for a finding */
};

bool ggscope_call_has(const struct ggscope_call *call, const char *option);
/* NULL if the option was not given. */
const char *ggscope_call_value(const struct ggscope_call *call, const char *option);
/* The values of an option that repeats, then NULL. */
const char *ggscope_call_value_at(const struct ggscope_call *call, const char *option, size_t index);
/* These leave `out` alone if the option was not given. */
enum ggscope_status ggscope_call_integer(const struct ggscope_call *call, const char *option, int64_t least,
                                         int64_t most, int64_t *out, struct ggscope_error *err);
enum ggscope_status ggscope_call_real(const struct ggscope_call *call, const char *option, double least, double most,
                                      double *out, struct ggscope_error *err);
/* Bytes, from a number with an optional K, M or G. */
enum ggscope_status ggscope_call_size(const struct ggscope_call *call, const char *option, uint64_t *out,
                                      struct ggscope_error *err);

/* Every operand, as one matrix. */
enum ggscope_status ggscope_call_matrix(const struct ggscope_call *call, struct ggscope_matrix_options options,
                                        struct ggscope_matrix **out, struct ggscope_error *err);
/* Starts the first worker for this command's job, and warns of modules that did not load. */
enum ggscope_status ggscope_call_start_worker(const struct ggscope_call *call, const char *const *environment,
                                              bool details, struct ggscope_worker **out, struct ggscope_error *err);

/* From now on, SIGINT and SIGTERM only set *ggscope_interruption() to their number. */
void ggscope_catch_interruptions(void);
const atomic_int *ggscope_interruption(void);

/* A line on standard error, after "ggscope: warning: " or "ggscope: ". Control characters are made visible. */
GGSCOPE_PRINTF(1) void ggscope_warn(const char *format, ...);
GGSCOPE_PRINTF(1) void ggscope_inform(const char *format, ...);
/* For the `warn` fields of the layers below. */
void ggscope_warn_callback(void *context, const char *message);
/* A warning for each line. */
void ggscope_warn_lines(const char *lines);
/* A line that the next one overwrites, shown only if standard error is a terminal. "" clears it, as a warning does. */
void ggscope_progress(const char *line);
/* Keeps warnings and remarks back, so that none lands inside a document that is printed on standard error. */
void ggscope_messages_hold(void);
void ggscope_messages_release(void);

/* {"version", "commit", "path"}, for a document's "ggml" value. */
json_t *ggscope_identity_json(const struct ggscope_identity *identity);

#define COMMAND(name) extern const struct ggscope_command ggscope_command_##name;
#include "cli/commands.def"
#undef COMMAND

/* Does not return if the arguments are those of a worker. */
void ggscope_serve_if_worker(int argc, char **argv);

/* In the order of cli/commands.def, ending in NULL. */
extern const struct ggscope_command *const ggscope_commands[];

void ggscope_print_build(struct ggscope_printer *printer, const struct ggscope_machine *machine);
/* Warnings about devices, backends and modules. The machine must have been described with details. */
void ggscope_print_machine_warnings(struct ggscope_printer *printer, const struct ggscope_machine *machine);

#endif
