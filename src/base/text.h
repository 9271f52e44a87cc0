/* Growing strings, and numbers as text. Numbers always use a decimal point, whatever the host program's locale. */
#ifndef GGSCOPE_BASE_TEXT_H
#define GGSCOPE_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Start from { 0 }. When memory runs out, `failed` stays set and appends do nothing: check once, at the end. */
struct ggscope_text {
    char *data; /* NUL-terminated once anything was appended; may hold any bytes */
    size_t size;
    size_t capacity;
    bool failed;
};

void ggscope_text_add_bytes(struct ggscope_text *text, const void *bytes, size_t size);
void ggscope_text_add(struct ggscope_text *text, const char *string);
void ggscope_text_add_char(struct ggscope_text *text, char c);
void ggscope_text_add_integer(struct ggscope_text *text, int64_t value);
GGSCOPE_PRINTF(2) void ggscope_text_printf(struct ggscope_text *text, const char *format, ...);
void ggscope_text_vprintf(struct ggscope_text *text, const char *format, va_list arguments);
/* In lower case, for a key that ignores it. */
void ggscope_text_add_folded(struct ggscope_text *text, const char *string);
/* One word for a POSIX shell, quoted only if it needs to be. */
void ggscope_text_add_shell_word(struct ggscope_text *text, const char *word);
/* A size such as "1.5 GiB". */
void ggscope_text_add_size(struct ggscope_text *text, uint64_t bytes);
/* Makes room for `extra` more bytes and a NUL. */
bool ggscope_text_reserve(struct ggscope_text *text, size_t extra);
/* Never NULL. */
const char *ggscope_text_string(const struct ggscope_text *text);
/* Shortens to `size` bytes and keeps the memory. */
void ggscope_text_truncate(struct ggscope_text *text, size_t size);
void ggscope_text_free(struct ggscope_text *text);

/* Copies with truncation; NULL counts as "". False if it did not fit. */
bool ggscope_copy_string(char *destination, size_t capacity, const char *source);
bool ggscope_starts_with(const char *string, const char *prefix);
bool ggscope_ends_with(const char *string, const char *suffix);
/* The ending of a regular noun after this count: "s" or "". */
const char *ggscope_plural(uint64_t count);

/* The whole of string[0..size) must be the number: no spaces, no overflow. */
bool ggscope_parse_integer(const char *string, size_t size, int64_t *out);
bool ggscope_parse_real(const char *string, size_t size, double *out);

#endif
