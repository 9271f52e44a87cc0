/* A line of a tune cache from a stranger. Whatever is read must be written so that it reads back the same. */
#include <stdlib.h>
#include <string.h>

#include "tune/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct ggscope_entry entry;
    struct ggscope_text first = { 0 };
    struct ggscope_text second = { 0 };

    if (ggscope_entry_parse((const char *)bytes, size, &entry) != GGSCOPE_LINE_ENTRY)
        return 0;
    ggscope_entry_format(&entry, &first);
    if (ggscope_entry_parse(first.data, first.size - 1, &entry) != GGSCOPE_LINE_ENTRY)
        abort();
    ggscope_entry_format(&entry, &second);
    if (strcmp(first.data, second.data) != 0)
        abort();
    ggscope_text_free(&first);
    ggscope_text_free(&second);
    return 0;
}
