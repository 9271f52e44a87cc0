/* A file's text as UTF-8, whether it was saved plain, gzipped or as UTF-16. */
#ifndef GGSCOPE_RESULTS_CSV_SOURCE_H
#define GGSCOPE_RESULTS_CSV_SOURCE_H

#include "base/text.h"

/* The least room that a read may be given. */
#define GGSCOPE_SOURCE_LEAST_READ 4096

struct ggscope_source;

/* "-" is standard input. `path` must last as long as the source. With `may_be_unfinished`, gzip data that its
 * writer never closed ends where it stops. */
enum ggscope_status ggscope_source_open(const char *path, bool may_be_unfinished, struct ggscope_source **out,
                                        struct ggscope_error *err);
/* `size` is 0 only at the end. */
enum ggscope_status ggscope_source_read(struct ggscope_source *source, char *out, size_t capacity, size_t *size,
                                        struct ggscope_error *err);
void ggscope_source_free(struct ggscope_source *source);

/* Text that is not UTF-8 is taken for Windows-1252, which is what Excel's plain "CSV" is in western locales.
 * Returns the size of the UTF-8 written to `out` (at most 3 * size), or 0 if the text was fine as it was. */
size_t ggscope_recode_legacy(const char *text, size_t size, char *out);

#endif
