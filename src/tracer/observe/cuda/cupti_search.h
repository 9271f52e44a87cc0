/* Where a libcupti may be on this machine, and how to get one. Nothing here loads a library. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_CUPTI_SEARCH_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_CUPTI_SEARCH_H

#include "base/text.h"

/* The first release of CUDA whose activity records the observer can read. */
#define GGSCOPE_CUPTI_OLDEST_MAJOR 12

/* 13 for ".../libcupti.so.13"; 0 for any name of another form. */
int ggscope_cupti_major(const char *path);

/* Appends every libcupti.so.NN that can be found, each file once, ending in a NUL. Those nearest to the program come
 * first. `runtime_folder` holds its CUDA runtime, and may be "". */
void ggscope_cupti_search(const char *runtime_folder, struct ggscope_text *paths);

/* Appends the shell command that puts the CUPTI of this major version of CUDA where the search finds it. `driver` is
 * the newest CUDA that the driver takes, as 12040 for 12.4, or 0 if unknown. */
void ggscope_cupti_install_command(int major, int driver, struct ggscope_text *command);

/* Whether a file is where that command puts one, so that running it again would not help. */
bool ggscope_cupti_is_from_command(const char *path);

#endif
