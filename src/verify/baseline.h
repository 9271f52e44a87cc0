/* An earlier run's results, for --baseline. A case is recognised by its device's name and the catalogue's key. */
#ifndef GGSCOPE_VERIFY_BASELINE_H
#define GGSCOPE_VERIFY_BASELINE_H

#include "verify/record.h"

/* Start from { 0 }. */
struct ggscope_verify_baseline {
    struct ggscope_intern cases;
    uint8_t *endings; /* by case: a bit for each way in which a row of it ended */
    size_t capacity;
    struct ggscope_intern devices; /* the names of those that it has results of */
    struct ggscope_text key;
    size_t matched_count;   /* of the records compared so far, those that passed or failed in it */
    size_t unmatched_count; /* and those of which it has no row */
};

/* A file or folder with no result of `verify` is an error. */
enum ggscope_status ggscope_baseline_load(struct ggscope_verify_baseline *baseline, const char *path,
                                          void (*warn)(void *context, const char *message), struct ggscope_error *err);
bool ggscope_baseline_has_device(struct ggscope_verify_baseline *baseline, const char *name);
/* The name, in lower case, of a device that it has results of and the machine lacks; or NULL. */
const char *ggscope_baseline_absent_device(struct ggscope_verify_baseline *baseline,
                                           const struct ggscope_machine *machine);
enum ggscope_baseline_state ggscope_baseline_compare(struct ggscope_verify_baseline *baseline,
                                                     const struct ggscope_verify_record *record);
void ggscope_baseline_free(struct ggscope_verify_baseline *baseline);

#endif
