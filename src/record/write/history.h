/* The rings of the open recording, and its history: what the counters held some seconds ago. */
#ifndef GGSCOPE_RECORD_WRITE_HISTORY_H
#define GGSCOPE_RECORD_WRITE_HISTORY_H

#include "record/format.h"

/* Reserves entries, and gives the number of the first, from 0. */
uint64_t ggscope_ring_reserve(size_t ring, size_t count);
void *ggscope_ring_entry(size_t ring, uint64_t number);

/* As of the last ggscope_record_tick; 0 before the first. */
extern _Atomic uint32_t ggscope_history_epoch;

void ggscope_history_keep(struct ggscope_record_head *record, uint64_t *epoch);

/* Comes before a change to the record's counters. */
#define GGSCOPE_HISTORY_TOUCH(record)                                                    \
    do {                                                                                 \
        if (__atomic_load_n(&(record)->epoch, __ATOMIC_RELAXED) < ggscope_history_epoch) \
            ggscope_history_keep(&(record)->head, &(record)->epoch);                     \
    } while (0)

#endif
