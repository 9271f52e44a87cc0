#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Switches this thread to the C locale, and returns what to give uselocale afterwards. */
static locale_t enter_c_locale(void)
{
    static _Atomic(locale_t) c_locale;
    locale_t locale = atomic_load(&c_locale);
    if (!locale) {
        locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
        atomic_store(&c_locale, locale);
    }
    return uselocale(locale);
}

bool ggscope_text_reserve(struct ggscope_text *text, size_t extra)
{
    if (text->failed)
        return false;
    if (text->data && extra < text->capacity - text->size)
        return true;
    char *data = NULL;
    size_t capacity = text->capacity * 2 + 64;
    if (extra < SIZE_MAX / 2 - text->size) {
        if (capacity <= text->size + extra)
            capacity = text->size + extra + 1;
        data = realloc(text->data, capacity);
    }
    if (!data) {
        text->failed = true;
        return false;
    }
    data[text->size] = '\0';
    text->data = data;
    text->capacity = capacity;
    return true;
}

void ggscope_text_add_bytes(struct ggscope_text *text, const void *bytes, size_t size)
{
    if (!ggscope_text_reserve(text, size) || size == 0)
        return;
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void ggscope_text_add(struct ggscope_text *text, const char *string)
{
    ggscope_text_add_bytes(text, string, strlen(string));
}

void ggscope_text_add_char(struct ggscope_text *text, char c)
{
    ggscope_text_add_bytes(text, &c, 1);
}

void ggscope_text_add_integer(struct ggscope_text *text, int64_t value)
{
    char digits[20];
    size_t at = sizeof digits;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do {
        digits[--at] = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        digits[--at] = '-';
    ggscope_text_add_bytes(text, digits + at, sizeof digits - at);
}

void ggscope_text_vprintf(struct ggscope_text *text, const char *format, va_list arguments)
{
    locale_t previous = enter_c_locale();
    size_t needed = 0;
    while (ggscope_text_reserve(text, needed)) {
        size_t room = text->capacity - text->size;
        va_list copy;
        va_copy(copy, arguments);
        int length = vsnprintf(text->data + text->size, room, format, copy);
        va_end(copy);
        if (length >= 0 && (size_t)length < room) {
            text->size += (size_t)length;
            break;
        }
        text->data[text->size] = '\0';
        text->failed = length < 0;
        needed = (size_t)length;
    }
    uselocale(previous);
}

void ggscope_text_printf(struct ggscope_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ggscope_text_vprintf(text, format, arguments);
    va_end(arguments);
}

void ggscope_text_add_folded(struct ggscope_text *text, const char *string)
{
    for (; *string; string++)
        ggscope_text_add_char(text, (char)(*string >= 'A' && *string <= 'Z' ? *string - 'A' + 'a' : *string));
}

void ggscope_text_add_shell_word(struct ggscope_text *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (word[0] && word[0] != '=' && !word[strspn(word, plain)]) {
        ggscope_text_add(text, word);
        return;
    }
    ggscope_text_add_char(text, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            ggscope_text_add(text, "'\\''");
        else
            ggscope_text_add_char(text, *word);
    }
    ggscope_text_add_char(text, '\'');
}

void ggscope_text_add_size(struct ggscope_text *text, uint64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    ggscope_text_printf(text, "%.*f %s", unit > 0 && amount < 100, amount, units[unit]);
}

const char *ggscope_text_string(const struct ggscope_text *text)
{
    return text->data ? text->data : "";
}

void ggscope_text_truncate(struct ggscope_text *text, size_t size)
{
    if (size < text->size) {
        text->size = size;
        text->data[size] = '\0';
    }
}

void ggscope_text_free(struct ggscope_text *text)
{
    if (!text)
        return;
    free(text->data);
    *text = (struct ggscope_text){ 0 };
}

bool ggscope_copy_string(char *destination, size_t capacity, const char *source)
{
    if (!source)
        source = "";
    if (capacity == 0)
        return false;
    size_t length = strnlen(source, capacity - 1);
    bool fits = source[length] == '\0';
    memmove(destination, source, length);
    destination[length] = '\0';
    return fits;
}

bool ggscope_starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

bool ggscope_ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(string + length - suffix_length, suffix) == 0;
}

const char *ggscope_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

bool ggscope_parse_integer(const char *string, size_t size, int64_t *out)
{
    bool negative = size > 0 && string[0] == '-';
    size_t at = negative || (size > 0 && string[0] == '+');
    if (at == size)
        return false;
    int64_t value = 0;
    for (; at < size; at++) {
        int digit = string[at] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, negative ? -digit : digit, &value))
            return false;
    }
    *out = value;
    return true;
}

bool ggscope_parse_real(const char *string, size_t size, double *out)
{
    char copy[400]; /* "%f" of the largest double */
    if (size == 0 || size >= sizeof copy || isspace((unsigned char)string[0]))
        return false;
    memcpy(copy, string, size);
    copy[size] = '\0';

    char *end = NULL;
    locale_t previous = enter_c_locale();
    errno = 0;
    double value = strtod(copy, &end);
    bool overflowed = errno == ERANGE && isinf(value);
    uselocale(previous);
    if (end != copy + size || overflowed)
        return false;
    *out = value;
    return true;
}
