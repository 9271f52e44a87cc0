/* The launcher's side of `ggscope run`: handing the cached convolution choices to a program. */
#ifndef GGSCOPE_TUNE_COMMAND_APPLY_H
#define GGSCOPE_TUNE_COMMAND_APPLY_H

#include "tune/applied.h"

#define GGSCOPE_APPLY_SETTING_COUNT 3

/* Start from { 0 }. */
struct ggscope_apply {
    char *settings[GGSCOPE_APPLY_SETTING_COUNT + 1]; /* for the program's environment, ending in NULL */
    struct ggscope_applied *shared;                  /* its counts grow while the program runs */
    struct ggscope_error cache_trouble;              /* why some or all of the cache could not be read, if so */

    struct ggscope_text texts[GGSCOPE_APPLY_SETTING_COUNT];
    int descriptor;
    size_t size, choice_count;
};

/* Reads the cache, and never writes it. `threads` picks the CPU's choices of that count; with 0, those of all counts
 * must agree. Free `apply` either way. */
enum ggscope_status ggscope_apply_start(struct ggscope_apply *apply, const char *cache_path, int threads,
                                        struct ggscope_error *err);
/* How many distinct shapes were swapped so far. */
size_t ggscope_apply_shape_count(const struct ggscope_apply *apply);
void ggscope_apply_free(struct ggscope_apply *apply);

#endif
