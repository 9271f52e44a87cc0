/* From the words of a command line to a call. */
#ifndef GGSCOPE_CLI_OPTIONS_H
#define GGSCOPE_CLI_OPTIONS_H

#include "cli/command.h"

/* Ends the usage line of a command that may run a program. */
#define GGSCOPE_PROGRAM_USAGE " [-- PROGRAM [ARGUMENT...]]"

/* In the order of enum ggscope_format. */
#define GGSCOPE_FORMAT_NAMES "console|csv|json|md|sql|html"

/* The options that every command takes, ending with an empty one. */
extern const struct ggscope_option ggscope_common_options[];

/* What runs when no command is named. */
extern const struct ggscope_command ggscope_command_overview;

/* NULL, and an error with a suggestion, if there is none of that name. */
const struct ggscope_command *ggscope_command_find(const char *name, struct ggscope_error *err);

/* The command's own options, then the common ones, then NULL. */
const struct ggscope_option *ggscope_option_at(const struct ggscope_command *command, size_t index);

/* Fills in all of `call` but the printer. The call points into `words`; free it whatever the result. */
enum ggscope_status ggscope_call_parse(char **words, size_t word_count, struct ggscope_call *call,
                                       enum ggscope_format *format, struct ggscope_error *err);
void ggscope_call_free(struct ggscope_call *call);

/* --help. The overview's is the help of the whole program. */
void ggscope_help_write(const struct ggscope_command *command, FILE *stream);

/* The values that an option accepts under this command, as "a|b|c"; nothing if it accepts any. */
void ggscope_option_choices(const struct ggscope_command *command, const struct ggscope_option *option,
                            struct ggscope_text *out);

#endif
