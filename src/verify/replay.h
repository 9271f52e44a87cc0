/* Running a case on the inputs of a kept file instead of seeded ones. A case that is smaller than the file's gets a
 * part of each input, chosen to hold the file's focus. */
#ifndef GGSCOPE_VERIFY_REPLAY_H
#define GGSCOPE_VERIFY_REPLAY_H

#include "verify/runner.h"

/* In a worker, after ggscope_run_fill. Unless `keep_path` is "", the case and what it got are written there. */
enum ggscope_status ggscope_replay_fill(struct ggscope_run_check *check, const struct ggscope_case *item,
                                        const char *replay_path, const char *keep_path, struct ggscope_error *err);

/* Refuses a path that cannot be written, or that holds anything but an earlier kept file. */
enum ggscope_status ggscope_replay_check_path(const char *path, struct ggscope_error *err);
/* Saves a copy of the kept file at `from`. */
enum ggscope_status ggscope_replay_copy(const char *from, const char *path, struct ggscope_error *err);
/* Saves a kept file of this case, with its part of the inputs at `setup->replay_path`. */
enum ggscope_status ggscope_replay_keep(const struct ggscope_verify_setup *setup, const char *op, const char *params,
                                        const char *path, struct ggscope_error *err);

#endif
