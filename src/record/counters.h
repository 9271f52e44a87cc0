/* Where a record's counters lie. They end just before its epoch. */
#ifndef GGSCOPE_RECORD_COUNTERS_H
#define GGSCOPE_RECORD_COUNTERS_H

#include "record/format.h"

/* In words of 8 bytes. Both are 0 for a kind that has no history. */
struct ggscope_counter_words {
    size_t first, end;
};

static inline struct ggscope_counter_words ggscope_counter_words(uint16_t kind)
{
#define WORDS(type, first)                                                 \
    (struct ggscope_counter_words)                                         \
    {                                                                      \
        offsetof(struct type, first) / 8, offsetof(struct type, epoch) / 8 \
    }
    switch (kind) {
    case GGSCOPE_RECORD_DEVICE:
        return WORDS(ggscope_record_device, compile_count);
    case GGSCOPE_RECORD_SPLIT:
        return WORDS(ggscope_record_split, runs);
    case GGSCOPE_RECORD_SITE:
        return WORDS(ggscope_record_site, kernels);
    case GGSCOPE_RECORD_COPY:
        return WORDS(ggscope_record_copy, count);
    case GGSCOPE_RECORD_PHASE:
        return WORDS(ggscope_record_phase, graphs);
    case GGSCOPE_RECORD_PHASE_DEVICE:
        return WORDS(ggscope_record_phase_device, elapsed_ns);
    case GGSCOPE_RECORD_KERNEL:
        return WORDS(ggscope_record_kernel, launches);
    case GGSCOPE_RECORD_FACT:
        return WORDS(ggscope_record_fact, number);
    default:
        return (struct ggscope_counter_words){ 0, 0 };
    }
#undef WORDS
}

#endif
