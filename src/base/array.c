#include "base/array.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool ggscope_array_reserve(void *items_address, size_t *capacity, size_t count, size_t item_size)
{
    if (count <= *capacity)
        return true;
    size_t grown = *capacity + *capacity / 2 + 8;
    if (grown < count)
        grown = count;
    if (grown > SIZE_MAX / 2 / item_size)
        return false;

    char *items = NULL;
    memcpy(&items, items_address, sizeof items);
    items = realloc(items, grown * item_size);
    if (!items)
        return false;
    memset(items + *capacity * item_size, 0, (grown - *capacity) * item_size);
    memcpy(items_address, &items, sizeof items);
    *capacity = grown;
    return true;
}
