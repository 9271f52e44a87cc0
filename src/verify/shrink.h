/* Finding a smaller case that fails in the same way. */
#ifndef GGSCOPE_VERIFY_SHRINK_H
#define GGSCOPE_VERIFY_SHRINK_H

#include "verify/runner.h"

/* Sets `params` to the parameters of the smallest such case that it finds in about a minute, or leaves it empty. Each
 * step is confirmed alone in a fresh process. */
void ggscope_shrink(struct ggscope_verify_runner *runner, const struct ggscope_case *item,
                    const struct ggscope_verify_outcome *failure, struct ggscope_text *params);

#endif
