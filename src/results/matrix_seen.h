/* A byte of flags for each device and case, found by a hash of the case, so that its text need not be kept. */
#ifndef GGSCOPE_RESULTS_MATRIX_SEEN_H
#define GGSCOPE_RESULTS_MATRIX_SEEN_H

#include <stddef.h>
#include <stdint.h>

/* Cases, numbered in order of arrival. Start from { 0 }. */
struct ggscope_case_numbers {
    uint64_t *hashes; /* by number */
    uint32_t *slots;  /* a number plus 1, or 0 */
    size_t count, slot_count;
    size_t expected; /* the number after the latest */
};

/* One device's flags, in pages that exist only where it was asked. Start from { 0 }. */
struct ggscope_case_flags {
    uint8_t **pages;
    size_t page_capacity;
};

/* The device's byte for this case, which starts as 0. NULL if memory ran out. */
uint8_t *ggscope_case_flags_find(struct ggscope_case_flags *flags, struct ggscope_case_numbers *numbers, uint32_t op,
                                 const char *params, size_t params_size);
void ggscope_case_flags_free(struct ggscope_case_flags *flags);
void ggscope_case_numbers_free(struct ggscope_case_numbers *numbers);

#endif
