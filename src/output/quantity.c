#include "output/quantity.h"

#include <stdio.h>

#include "base/text.h"

struct ggscope_quantity ggscope_quantity_duration(uint64_t elapsed_ns)
{
    struct ggscope_quantity out;
    const char *unit = elapsed_ns >= 999500000 ? "s" : elapsed_ns >= 999500 ? "ms" : "us";
    double value = (double)elapsed_ns / (*unit == 's' ? 1e9 : *unit == 'm' ? 1e6 : 1e3);
    snprintf(out.text, sizeof out.text, "%.*f %s", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value, unit);
    return out;
}

struct ggscope_quantity ggscope_quantity_percent(uint64_t part, uint64_t whole)
{
    struct ggscope_quantity out;
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;
    if (part == whole || !part)
        snprintf(out.text, sizeof out.text, "%.0f%%", percent);
    else if (percent < 0.05 || percent >= 99.95)
        snprintf(out.text, sizeof out.text, "%s", percent < 50 ? "<0.1%" : ">99.9%");
    else
        snprintf(out.text, sizeof out.text, "%.1f%%", percent);
    return out;
}

struct ggscope_quantity ggscope_quantity_size(double bytes)
{
    struct ggscope_quantity out;
    struct ggscope_text text = { 0 };
    ggscope_text_add_size(&text, bytes > 1e19 ? UINT64_MAX : bytes > 0 ? (uint64_t)bytes : 0);
    ggscope_copy_string(out.text, sizeof out.text, text.data);
    ggscope_text_free(&text);
    return out;
}

struct ggscope_quantity ggscope_quantity_count(uint64_t count, const char *one, const char *many)
{
    struct ggscope_quantity out;
    snprintf(out.text, sizeof out.text, "%llu %s", (unsigned long long)count, count == 1 ? one : many);
    return out;
}
