/* Quantities as people read them. They come back by value, for use as arguments: ggscope_quantity_duration(ns).text */
#ifndef GGSCOPE_OUTPUT_QUANTITY_H
#define GGSCOPE_OUTPUT_QUANTITY_H

#include <stdint.h>

struct ggscope_quantity {
    char text[64];
};

/* "850 us", "12.3 ms", "4.20 s". */
struct ggscope_quantity ggscope_quantity_duration(uint64_t elapsed_ns);
/* "28.8%"; a part is never rounded to all or to nothing. */
struct ggscope_quantity ggscope_quantity_percent(uint64_t part, uint64_t whole);
/* "1.5 GiB". */
struct ggscope_quantity ggscope_quantity_size(double bytes);
/* "1 run", "2 runs". */
struct ggscope_quantity ggscope_quantity_count(uint64_t count, const char *one, const char *many);

#endif
