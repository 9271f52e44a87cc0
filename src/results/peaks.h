/* The highest rates that `perf` has measured on each device, kept in peaks.txt in the user's cache folder. */
#ifndef GGSCOPE_RESULTS_PEAKS_H
#define GGSCOPE_RESULTS_PEAKS_H

#include "base/text.h"

/* 0 where nothing was measured. */
struct ggscope_peaks {
    double flop_per_s;
    double memory_bytes_per_s;
    double cache_bytes_per_s; /* on data that stays in the device's caches */
};

/* When reading, a NULL text or a thread count of 0 matches any. */
struct ggscope_peaks_key {
    const char *backend;     /* the registry's name: "Vulkan" */
    const char *description; /* the device's */
    const char *driver;
    int thread_count;  /* 0 for a device that has none */
    const char *build; /* ggml's commit */
};

/* The highest of each rate over the entries that match. False, with all 0, if there is none, or no readable file. */
bool ggscope_peaks_read(const struct ggscope_peaks_key *key, struct ggscope_peaks *out);
/* Adds the entry, or replaces the one with exactly this key. A file of a newer version is left alone. */
enum ggscope_status ggscope_peaks_write(const struct ggscope_peaks_key *key, const struct ggscope_peaks *peaks,
                                        struct ggscope_error *err);

void ggscope_peaks_raise(struct ggscope_peaks *peaks, const struct ggscope_peaks *other);

#endif
