/* The man page and the shell completions, written at build time from the commands' own descriptions. */
#ifndef GGSCOPE_MANUAL_MANUAL_H
#define GGSCOPE_MANUAL_MANUAL_H

#include "cli/command.h"

void ggscope_manual_write_man(FILE *stream);
void ggscope_manual_write_bash(FILE *stream);
void ggscope_manual_write_zsh(FILE *stream);
void ggscope_manual_write_fish(FILE *stream);

/* What may follow an option, or stand as a command's operand. */
struct ggscope_completion {
    enum {
        GGSCOPE_COMPLETE_NOTHING,
        GGSCOPE_COMPLETE_WORDS,
        GGSCOPE_COMPLETE_FILES,
        GGSCOPE_COMPLETE_PROGRAM
    } kind;
    char words[4096]; /* with spaces between; none needs quoting */
};

/* With a NULL option, the operands'. */
struct ggscope_completion ggscope_completion_of(const struct ggscope_command *command,
                                                const struct ggscope_option *option);

#endif
