/* The texts that are made from the commands' descriptions. */
#ifndef GGSCOPE_CLI_HELP_H
#define GGSCOPE_CLI_HELP_H

#include "cli/command.h"

/* --help. The overview's is the help of the whole program. */
void ggscope_help_write(const struct ggscope_command *command, FILE *stream);

/* The values that an option accepts under this command, as "a|b|c"; nothing if it accepts any. */
void ggscope_option_choices(const struct ggscope_command *command, const struct ggscope_option *option,
                            struct ggscope_text *out);

#endif
