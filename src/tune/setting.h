/* Everything but the shape that a measured choice depends on. A cached choice holds only where all of it is equal. */
#ifndef GGSCOPE_TUNE_SETTING_H
#define GGSCOPE_TUNE_SETTING_H

#include "ggml/binding.h"

struct ggscope_setting {
    char device[400]; /* the backend and the description, but not the number, which changes with the order */
    char driver[256];
    char ggml[160];         /* version, commit, and a hash of the backend's compiled features */
    char environment[1024]; /* the GGML_ variables that can change kernels, sorted */
    int threads;            /* 0 on a backend that has no thread count */
    double min_gain;
};

/* Opens the driver, which can take tens of milliseconds. */
void ggscope_setting_read(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, int threads,
                          double min_gain, struct ggscope_setting *out, bool *is_software);
bool ggscope_setting_equals(const struct ggscope_setting *a, const struct ggscope_setting *b);

#endif
