#include "results/csv.h"

#include <stdlib.h>
#include <string.h>

#include "output/escape.h"
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Small enough for the text to be parsed while it is still in the processor's cache. */
#define READ_SIZE (128 << 10)
/* What is kept ahead of the current line, and so how far a record with line breaks is sure to be followed. */
#define LOOKAHEAD (16 << 10)
#define BUFFER_SIZE (GGSCOPE_CSV_MAX_LINE + LOOKAHEAD + READ_SIZE)
#define PADDING 16 /* find() reads whole blocks */
#define MOST_EXTRA_LINES 64

#define EVERY_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Asked of the whole buffer at once, this spares nearly every row two passes. A byte from 1 to 127 has its top bit
 * clear, and still has when 1 is taken away. */
static bool is_plain_ascii(const char *text, size_t size)
{
    uint64_t lanes[4] = { 0 };
    size_t at = 0;
    for (uint64_t words[4]; at + sizeof words <= size; at += sizeof words) {
        memcpy(words, text + at, sizeof words);
        for (size_t i = 0; i < 4; i++)
            lanes[i] |= words[i] | (words[i] - EVERY_BYTE(1));
    }
    for (; at < size; at++)
        lanes[0] |= (signed char)text[at] <= 0 ? 0x80 : 0;
    return !((lanes[0] | lanes[1] | lanes[2] | lanes[3]) & EVERY_BYTE(0x80));
}

static enum ggscope_status refill(struct ggscope_csv *csv, struct ggscope_error *err)
{
    size_t kept = (size_t)(csv->end - csv->next);
    memmove(csv->buffer, csv->next, kept);
    csv->next = csv->buffer;
    csv->end = csv->buffer + kept;
    const char *goal = csv->end + READ_SIZE;
    while (!csv->exhausted && goal - csv->end >= GGSCOPE_SOURCE_LEAST_READ) {
        size_t size = 0;
        enum ggscope_status status = ggscope_source_read(csv->source, csv->end, (size_t)(goal - csv->end), &size, err);
        if (status != GGSCOPE_OK)
            return status;
        csv->end += size;
        csv->exhausted = size == 0;
    }
    memset(csv->end, 0, PADDING);
    csv->plain_ascii = is_plain_ascii(csv->next, (size_t)(csv->end - csv->next));
    return GGSCOPE_OK;
}

/* Excel for the Mac long ended rows with a lone CR, and kept LF for breaks inside a cell. */
static char detect_newline(const char *text, const char *end)
{
    size_t feeds = 0;
    size_t lone_returns = 0;
    end = end - text > LOOKAHEAD ? text + LOOKAHEAD : end;
    for (; text < end; text++) {
        feeds += *text == '\n';
        lone_returns += *text == '\r' && (text + 1 == end || (text[1] != '\n' && text[1] != '\r'));
    }
    return feeds == 0 && lone_returns > 0 ? '\r' : '\n';
}

enum ggscope_status ggscope_csv_open(struct ggscope_csv *csv, const char *path, struct ggscope_error *err)
{
    csv->path = path;
    csv->buffer = csv->next = csv->end = malloc(BUFFER_SIZE + PADDING);
    if (!csv->buffer)
        return ggscope_fail_memory(err);
    enum ggscope_status status = ggscope_source_open(path, csv->may_be_unfinished, &csv->source, err);
    if (status == GGSCOPE_OK)
        status = refill(csv, err);
    csv->newline = detect_newline(csv->next, csv->end);
    return status;
}

void ggscope_csv_close(struct ggscope_csv *csv)
{
    ggscope_source_free(csv->source);
    ggscope_text_free(&csv->recoded);
    free(csv->buffer);
}

static char *end_of_line(const struct ggscope_csv *csv, char *from)
{
    char *found = memchr(from, csv->newline, (size_t)(csv->end - from));
    return found ? found : csv->end;
}

static char *after_line(const struct ggscope_csv *csv, char *line_end)
{
    return line_end < csv->end ? line_end + 1 : line_end;
}

enum ggscope_status ggscope_csv_next(struct ggscope_csv *csv, struct ggscope_error *err)
{
    char *line_end;
    for (;;) {
        line_end = end_of_line(csv, csv->next);
        if (line_end - csv->next > GGSCOPE_CSV_MAX_LINE)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: the line is longer than 1 MiB, the limit for a row",
                                csv->path, csv->line_number + 1);
        if (csv->exhausted || csv->end - line_end >= LOOKAHEAD)
            break;
        enum ggscope_status status = refill(csv, err);
        if (status != GGSCOPE_OK)
            return status;
    }
    if (csv->next == csv->end) {
        csv->line = NULL;
        return GGSCOPE_OK;
    }
    csv->line = csv->next;
    while (line_end - csv->line >= 3 && memcmp(csv->line, "\xef\xbb\xbf", 3) == 0)
        csv->line += 3;
    csv->line_size = (size_t)(line_end - csv->line);
    csv->line_number++;
    csv->next = after_line(csv, line_end);
    return GGSCOPE_OK;
}

/* 0x1a is the end-of-file mark that `copy` appends on Windows. */
static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == 0x1a;
}

static char *skip_spaces(char *at, const char *end, char separator)
{
    while (at < end && *at != separator && is_space(*at))
        at++;
    return at;
}

/* Also drops no-break spaces, which come with text pasted from a web page. */
static void trim(struct ggscope_csv_field *field)
{
    while (field->size > 0 && (signed char)field->text[0] <= ' ') {
        size_t width = is_space(field->text[0]) ? 1 : field->size > 1 && !memcmp(field->text, "\xc2\xa0", 2) ? 2 : 0;
        if (width == 0)
            break;
        field->text += width;
        field->size -= width;
    }
    while (field->size > 0 && (signed char)field->text[field->size - 1] <= ' ') {
        const char *end = field->text + field->size;
        size_t width = is_space(end[-1]) ? 1 : field->size > 1 && !memcmp(end - 2, "\xc2\xa0", 2) ? 2 : 0;
        if (width == 0)
            break;
        field->size -= width;
    }
}

/* The first `a` or `b` before `end`, or else `end`. Most fields are so short that calling memchr costs more than the
 * search. */
static inline char *find(char *at, char *end, char a, char b)
{
#ifdef __SSE2__
    for (; at < end; at += sizeof(__m128i)) {
        __m128i block = _mm_loadu_si128((const void *)at);
        __m128i matches =
            _mm_or_si128(_mm_cmpeq_epi8(block, _mm_set1_epi8(a)), _mm_cmpeq_epi8(block, _mm_set1_epi8(b)));
        unsigned mask = (unsigned)_mm_movemask_epi8(matches);
        if (mask) {
            at += __builtin_ctz(mask);
            break;
        }
    }
#else
    char *found = memchr(at, a, (size_t)(end - at));
    end = found ? found : end;
    found = a != b ? memchr(at, b, (size_t)(end - at)) : NULL;
    at = found ? found : end;
#endif
    return at < end ? at : end;
}

/* `at` is just after the opening quote. Returns what follows the closing one, or NULL. */
static char *scan_quoted(struct ggscope_csv *csv, char *at, struct ggscope_csv_field *field)
{
    *field = (struct ggscope_csv_field){ .text = at, .quoted = true };
    for (;;) {
        char *quote = find(at, csv->record_end, '"', '"');
        if (quote == csv->record_end) {
            if (csv->record_end == csv->end || ++csv->extra_lines > MOST_EXTRA_LINES)
                return NULL;
            at = csv->record_end + 1;
            csv->record_end = end_of_line(csv, at);
        } else if (quote + 1 < csv->record_end && quote[1] == '"') {
            field->has_doubled_quotes = true;
            at = quote + 2;
        } else {
            field->size = (size_t)(quote - field->text);
            return quote + 1;
        }
    }
}

/* A quote here is a log message that ran into a row. */
static char *scan_bare(const struct ggscope_csv *csv, char *at, char separator, struct ggscope_csv_field *field)
{
    char *end = find(at, csv->record_end, separator, '"');
    *field = (struct ggscope_csv_field){ .text = at, .size = (size_t)(end - at) };
    return *end == '"' ? NULL : end;
}

static bool may_need_trimming(const char *text, const char *end)
{
    return (signed char)text[0] <= ' ' || (signed char)end[-1] <= ' ';
}

/* The fast path, for what programs write: quoted fields with a separator right behind and nothing to undo. */
static char *scan_tidy_fields(struct ggscope_csv *csv, char *at, char separator)
{
    char *end = csv->record_end;
    size_t count = csv->field_count;
    for (; *at == '"' && count + 1 < GGSCOPE_CSV_MAX_FIELDS; count++) {
        char *quote = find(at + 1, end, '"', '"');
        if (quote + 1 >= end || quote[1] != separator || may_need_trimming(at + 1, quote))
            break;
        csv->fields[count] =
            (struct ggscope_csv_field){ .text = at + 1, .size = (size_t)(quote - at - 1), .quoted = true };
        at = quote + 2;
    }
    csv->field_count = count;
    return at;
}

bool ggscope_csv_split(struct ggscope_csv *csv, char separator)
{
    char *at = csv->line;
    csv->record_end = csv->line + csv->line_size;
    csv->extra_lines = 0;
    csv->terminated = csv->record_end < csv->end;
    for (csv->field_count = 0; csv->field_count < GGSCOPE_CSV_MAX_FIELDS; at++) {
        at = skip_spaces(scan_tidy_fields(csv, at, separator), csv->record_end, separator);
        struct ggscope_csv_field *field = &csv->fields[csv->field_count];
        at =
            at < csv->record_end && *at == '"' ? scan_quoted(csv, at + 1, field) : scan_bare(csv, at, separator, field);
        if (!at)
            return false;
        if (field->size > 0 && may_need_trimming(field->text, field->text + field->size))
            trim(field);
        csv->field_count++;
        at = skip_spaces(at, csv->record_end, separator);
        if (at == csv->record_end) {
            csv->terminated = at < csv->end;
            return (csv->terminated || csv->exhausted) &&
                   (csv->plain_ascii || !memchr(csv->line, '\0', (size_t)(at - csv->line)));
        }
        if (*at != separator)
            return false;
    }
    return false;
}

/* Undoes doubled quotes, and the CR that a Windows editor puts before a line break inside quotes. */
static void unescape(struct ggscope_csv_field *field)
{
    size_t size = 0;
    for (size_t i = 0; i < field->size; i++) {
        char c = field->text[i];
        if (c == '\r' && i + 1 < field->size && field->text[i + 1] == '\n')
            continue;
        field->text[size++] = c;
        i += c == '"';
    }
    field->size = size;
}

/* The apostrophe is ggscope_escape_csv's guard against spreadsheets. */
static void drop_formula_guard(struct ggscope_csv_field *field)
{
    const char *after = field->text + strspn(field->text, GGSCOPE_CSV_BEFORE_FORMULA);
    if (*after && strchr(GGSCOPE_CSV_FORMULA_STARTS, *after)) {
        field->text++;
        field->size--;
    }
}

static void replace_no_break_spaces(struct ggscope_csv_field *field)
{
    size_t size = 0;
    for (size_t i = 0; i < field->size; i++) {
        bool found = field->text[i] == '\xc2' && field->text[i + 1] == '\xa0';
        field->text[size++] = found ? ' ' : field->text[i];
        i += found;
    }
    field->size = size;
    trim(field);
    field->text[field->size] = '\0';
}

static bool recode_fields(struct ggscope_csv *csv, size_t record_size)
{
    if (!ggscope_text_reserve(&csv->recoded, 3 * record_size + csv->field_count))
        return false;
    char *out = csv->recoded.data;
    for (size_t i = 0; i < csv->field_count; i++) {
        struct ggscope_csv_field *field = &csv->fields[i];
        size_t size = ggscope_recode_legacy(field->text, field->size, out);
        if (size > 0) {
            field->text = out;
            field->size = size;
            out[size] = '\0';
            out += size + 1;
        }
        replace_no_break_spaces(field);
    }
    return true;
}

bool ggscope_csv_accept(struct ggscope_csv *csv)
{
    size_t record_size = (size_t)(csv->record_end - csv->line);
    bool ascii = csv->plain_ascii || is_plain_ascii(csv->line, record_size);
    csv->next = after_line(csv, csv->record_end);
    csv->line_number += csv->extra_lines;
    for (size_t i = 0; i < csv->field_count; i++) {
        struct ggscope_csv_field *field = &csv->fields[i];
        if (field->has_doubled_quotes || csv->extra_lines > 0)
            unescape(field);
        bool guarded = field->size > 0 && field->text[0] == '\'';
        field->text[field->size] = '\0';
        if (guarded)
            drop_formula_guard(field);
    }
    return ascii || recode_fields(csv, record_size);
}
