/* Hiding credentials in a command line, because traces and reports get attached to bug reports. */
#ifndef GGSCOPE_BASE_SECRETS_H
#define GGSCOPE_BASE_SECRETS_H

#include "base/text.h"

#define GGSCOPE_HIDDEN "HIDDEN"

/* Appends an argument, or a NAME=VALUE of the environment, with GGSCOPE_HIDDEN in the place of each credential.
 * `previous` is the argument before it, or NULL. Hiding twice changes nothing more. */
void ggscope_secrets_hide(const char *previous, const char *word, struct ggscope_text *out);

/* Appends the words, which end in NULL, as one command for a POSIX shell, with their credentials hidden. */
void ggscope_secrets_add_command(const char *const *words, struct ggscope_text *out);

#endif
