/* Remembering a candidate that killed the application.
 *
 * During a probe, a file beside the cache names the candidate to blame, and its process holds a lock on it. A
 * marker that nobody holds was therefore left by a process that died. It cannot say of what, so it takes two. */
#ifndef GGSCOPE_TUNE_MARKER_H
#define GGSCOPE_TUNE_MARKER_H

#include <limits.h>

#include "tune/entry.h"

/* Start from { 0 }. */
struct ggscope_marker {
    bool is_placed;
    int descriptor;
    enum ggscope_side side;
    char path[PATH_MAX + 32];
};

/* `entry` is the pending decision. A process has one marker at a time. */
enum ggscope_status ggscope_marker_place(struct ggscope_marker *marker, const char *cache_path,
                                         const struct ggscope_entry *entry, enum ggscope_side side,
                                         struct ggscope_error *err);
/* These do nothing to a marker that is not placed. */
void ggscope_marker_blame_on(struct ggscope_marker *marker);
void ggscope_marker_remove(struct ggscope_marker *marker);

/* Turns the markers of dead processes into pending entries of the cache, as far as it can be written. */
void ggscope_marker_collect(const char *cache_path);

#endif
