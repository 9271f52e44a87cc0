/* A host copy of a storage that is filled through its `read` function, as far as it is looked at. */
#ifndef GGSCOPE_REFERENCE_PAGES_H
#define GGSCOPE_REFERENCE_PAGES_H

#include "reference/reference.h"

struct ggscope_pages;

/* Gives `bytes` to a storage that has only `read`, and leaves any other as it is. False if memory ran out. */
bool ggscope_pages_open(struct ggscope_storage *storage);
/* NULL unless ggscope_pages_open gave the storage its bytes. */
struct ggscope_pages *ggscope_pages_of(const struct ggscope_storage *storage);
/* Call it before reading at `address`. What cannot be read is zeros. */
void ggscope_pages_need(struct ggscope_pages *pages, const char *address, size_t size);
/* Takes any storage. False if a read has failed. */
bool ggscope_pages_close(struct ggscope_storage *storage);

#endif
