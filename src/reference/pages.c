#include "reference/pages.h"

#include <stdlib.h>
#include <string.h>

#define PAGE_BYTES ((size_t)16 << 10)
/* Each read from a GPU costs as much as a few pages, so a run of reads in order fetches ever more at once. */
#define MOST_PAGES_AHEAD 256

struct ggscope_pages {
    struct ggscope_storage source;
    char *bytes;
    size_t count;
    size_t next; /* the page after the latest read */
    size_t ahead;
    bool has_failed;
    bool is_loaded[];
};

/* Marks a storage whose context is its pages. */
static bool read_nothing(void *context, size_t offset, size_t size, void *to)
{
    (void)context, (void)offset, (void)size, (void)to;
    return false;
}

bool ggscope_pages_open(struct ggscope_storage *storage)
{
    if (storage->bytes || !storage->read)
        return true;
    size_t count = (storage->size + PAGE_BYTES - 1) / PAGE_BYTES;
    struct ggscope_pages *pages = calloc(1, sizeof *pages + count * sizeof *pages->is_loaded);
    /* The system gives memory only to the parts that are written. */
    char *bytes = pages ? malloc(storage->size + 1) : NULL;
    if (!bytes) {
        free(pages);
        return false;
    }
    pages->source = *storage;
    pages->bytes = storage->bytes = bytes;
    pages->count = count;
    storage->read = read_nothing;
    storage->context = pages;
    return true;
}

struct ggscope_pages *ggscope_pages_of(const struct ggscope_storage *storage)
{
    return storage->read == read_nothing ? storage->context : NULL;
}

static void load(struct ggscope_pages *pages, size_t first, size_t last)
{
    pages->ahead = first == pages->next && first > 0 ? 2 * pages->ahead + 1 : 0;
    if (pages->ahead > MOST_PAGES_AHEAD)
        pages->ahead = MOST_PAGES_AHEAD;
    size_t end = first;
    while (end <= last + pages->ahead && end < pages->count && !pages->is_loaded[end])
        pages->is_loaded[end++] = true;
    pages->next = end;

    size_t offset = first * PAGE_BYTES;
    size_t size = (end == pages->count ? pages->source.size : end * PAGE_BYTES) - offset;
    if (!pages->source.read(pages->source.context, offset, size, pages->bytes + offset)) {
        memset(pages->bytes + offset, 0, size);
        pages->has_failed = true;
    }
}

void ggscope_pages_need(struct ggscope_pages *pages, const char *address, size_t size)
{
    if (size == 0)
        return;
    size_t offset = (size_t)(address - pages->bytes);
    size_t last = (offset + size - 1) / PAGE_BYTES;
    for (size_t page = offset / PAGE_BYTES; page <= last; page++)
        if (!pages->is_loaded[page])
            load(pages, page, last);
}

bool ggscope_pages_close(struct ggscope_storage *storage)
{
    struct ggscope_pages *pages = ggscope_pages_of(storage);
    if (!pages)
        return true;
    bool has_failed = pages->has_failed;
    *storage = pages->source;
    free(pages->bytes);
    free(pages);
    return !has_failed;
}
