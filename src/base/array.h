/* Growing arrays of any element type. */
#ifndef GGSCOPE_BASE_ARRAY_H
#define GGSCOPE_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

#define GGSCOPE_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Makes `items` (a pointer variable) hold at least `count` elements, zeroing the new ones. False if memory ran out,
 * and then `items` is as it was. */
#define GGSCOPE_RESERVE(items, capacity, count) ggscope_array_reserve(&(items), &(capacity), (count), sizeof *(items))

bool ggscope_array_reserve(void *items_address, size_t *capacity, size_t count, size_t item_size);

#endif
