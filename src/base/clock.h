/* Time. */
#ifndef GGSCOPE_BASE_CLOCK_H
#define GGSCOPE_BASE_CLOCK_H

#include <stdint.h>

#define GGSCOPE_DATE_SIZE 21

/* CLOCK_MONOTONIC. */
uint64_t ggscope_now_ns(void);
/* Now as "2026-01-31T12:00:00Z", or the time in $SOURCE_DATE_EPOCH if that is set. */
void ggscope_date_now(char out[GGSCOPE_DATE_SIZE]);

#endif
