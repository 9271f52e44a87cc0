/* How one case ended on one device. Plain data, so that a worker can send it. */
#ifndef GGSCOPE_VERIFY_OUTCOME_H
#define GGSCOPE_VERIFY_OUTCOME_H

#include <math.h>

#include "results/reader.h"
#include "verify/known.h"

/* In the detail of a case that asked for repacked weights and had them in ordinary memory. */
#define GGSCOPE_NOT_REPACKED "not repacked by this device"

struct ggscope_verify_outcome {
    enum ggscope_row_verdict result;
    enum ggscope_claim claim;
    bool is_host;         /* an accelerator accepted it, launched nothing, and still wrote a result */
    bool is_mistyped;     /* the case itself makes no sense, or names a type that this ggml lacks */
    double error;         /* NaN where no values were compared */
    double tolerance;     /* likewise */
    uint64_t outputs;     /* elements of the results that were judged; 0 if none were */
    uint64_t compared;    /* of those, compared by value */
    uint64_t checksummed; /* of the others, covered by a checksum */
    uint64_t device_ns;   /* computing, shader compilation included; 0 if that did not finish */
    uint64_t bytes;       /* of all its tensors; 0 if it was not built */
    char target[128];     /* a device's name, "CPU", "none" or "unobserved"; "" if it was not run */
    char reference[16];   /* "double", "cpu", "unchanged" or "" */
    char detail[640];     /* for `wrong` and `unverified`, the kind of trouble comes first and ends at a colon */

    struct ggscope_known_suspects suspects; /* the known faults that its nodes could meet */
};

static inline struct ggscope_verify_outcome ggscope_outcome_empty(void)
{
    return (struct ggscope_verify_outcome){ .result = GGSCOPE_ROW_NOT_RUN, .error = NAN, .tolerance = NAN };
}

GGSCOPE_PRINTF(3)
void ggscope_outcome_set(struct ggscope_verify_outcome *outcome, enum ggscope_row_verdict result, const char *format,
                         ...);

/* Wrong, crash or timeout. */
bool ggscope_outcome_is_failure(const struct ggscope_verify_outcome *outcome);

/* ggml stopped itself: no signal from the system, and no complaint of the C library or of a GPU's runtime. */
bool ggscope_outcome_is_assertion(const struct ggscope_verify_outcome *outcome);

/* Lower is graver: a write where none belongs, wrong values, a hang or a crash, and last an abort. */
#define GGSCOPE_GRAVITY_COUNT 5
int ggscope_outcome_gravity(const struct ggscope_verify_outcome *outcome);

/* The length of the start of `detail` that cases with the same trouble share. */
size_t ggscope_outcome_symptom_size(const struct ggscope_verify_outcome *outcome);
bool ggscope_outcomes_alike(const struct ggscope_verify_outcome *a, const struct ggscope_verify_outcome *b);

#endif
