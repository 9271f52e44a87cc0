/* Which file some bytes of this process came from, so that they can be read again without keeping a copy. */
#ifndef GGSCOPE_OS_ORIGIN_H
#define GGSCOPE_OS_ORIGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Finds a file that is mapped at `bytes`, or that is open and was just read to their end, and compares all of them
 * with it. Gives a new raised descriptor for reading, or -1. */
int ggscope_os_origin_open(const void *bytes, size_t size, uint64_t *offset);

/* Retries short and interrupted reads. */
bool ggscope_os_read_at(int descriptor, uint64_t offset, void *to, size_t size);

#endif
