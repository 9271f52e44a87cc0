/* Both pages go through one parser, so the check cannot drift from what the writer does. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "results/csv.h"
#include "results/page.h"

#define MOST_PAGE_BYTES (64 << 20)

/* Names and texts are numbers in the check's `strings`. A fact has GGSCOPE_NO_ID for an op and its text for a backend.
 */
struct statement {
    uint32_t op, backend, text;
};

struct counts {
    int64_t accepted, probed;
};

struct parsed_page {
    struct ggscope_intern *strings;
    struct statement *items;
    size_t count, capacity;
    struct ggscope_intern places; /* (op, backend), numbered in order of first appearance */
    uint32_t *text_at;            /* by place */
    size_t place_capacity;
    struct ggscope_intern counted; /* "OP on BACKEND" */
    struct counts *counts;         /* by that number */
    size_t count_capacity;
    uint32_t columns[GGSCOPE_MATRIX_MAX_DEVICES];
    size_t column_count;
    bool in_table, has_table, failed;
};

static uint32_t keep_trimmed(struct parsed_page *page, const char *start, const char *end)
{
    while (start < end && strchr(" \t\r", *start))
        start++;
    while (start < end && strchr(" \t\r", end[-1]))
        end--;
    uint32_t id = ggscope_intern_add(page->strings, start, (size_t)(end - start), NULL);
    page->failed |= id == GGSCOPE_NO_ID;
    return id;
}

static void add_statement(struct parsed_page *page, struct statement statement)
{
    const uint32_t key[2] = { statement.op, statement.backend };
    uint32_t place = ggscope_intern_add(&page->places, key, sizeof key, NULL);
    page->failed |= place == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(page->items, page->capacity, page->count + 1) ||
                    !GGSCOPE_RESERVE(page->text_at, page->place_capacity, (size_t)place + 1);
    if (page->failed)
        return;
    page->items[page->count++] = statement;
    page->text_at[place] = statement.text;
}

/* Reads the cell after the bar at `*at`. False at the end of the row. */
static bool next_cell(struct parsed_page *page, const char **at, const char *end, uint32_t *out)
{
    const char *start = *at + 1;
    const char *stop = start;
    while (stop < end && *stop != '|')
        stop += *stop == '\\' && stop + 1 < end ? 2 : 1;
    if (stop >= end)
        return false;
    *at = stop;
    *out = keep_trimmed(page, start, stop);
    return !page->failed;
}

static void parse_row(struct parsed_page *page, const char *at, const char *end)
{
    uint32_t first, cell;
    if (!next_cell(page, &at, end, &first))
        return;
    const char *name = ggscope_intern_key(page->strings, first);
    if (!page->in_table && strcmp(name, GGSCOPE_PAGE_CORNER) == 0) {
        page->in_table = page->has_table = true;
        page->column_count = 0;
        while (page->column_count < GGSCOPE_COUNT(page->columns) && next_cell(page, &at, end, &cell))
            page->columns[page->column_count++] = cell;
    } else if (page->in_table && name[strspn(name, ":-")] != '\0') {
        for (size_t i = 0; i < page->column_count && next_cell(page, &at, end, &cell); i++)
            add_statement(page, (struct statement){ .op = first, .backend = page->columns[i], .text = cell });
    }
}

static uint32_t find_counts(const struct parsed_page *page, uint32_t op, uint32_t backend, struct ggscope_text *key)
{
    ggscope_text_truncate(key, 0);
    ggscope_text_printf(key, "%s on %s", ggscope_intern_key(page->strings, op),
                        ggscope_intern_key(page->strings, backend));
    return ggscope_intern_find(&page->counted, ggscope_text_string(key), key->size);
}

/* `text` starts with two numbers and `between` them. */
static void add_counts(struct parsed_page *page, const char *key, size_t key_size, const char *text,
                       const char *between)
{
    struct counts counts;
    size_t digits = strspn(text, "0123456789");
    if (!ggscope_parse_integer(text, digits, &counts.accepted) || !ggscope_starts_with(text + digits, between))
        return;
    text += digits + strlen(between);
    if (!ggscope_parse_integer(text, strspn(text, "0123456789"), &counts.probed))
        return;
    uint32_t id = ggscope_intern_add(&page->counted, key, key_size, NULL);
    page->failed |= id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(page->counts, page->count_capacity, (size_t)id + 1);
    if (!page->failed)
        page->counts[id] = counts;
}

static void parse_counts(struct parsed_page *page, const char *at, const char *end)
{
    struct ggscope_text key = { 0 };
    uint32_t op, cell;
    bool has_op = next_cell(page, &at, end, &op);
    for (size_t i = 0; has_op && i < page->column_count && next_cell(page, &at, end, &cell); i++) {
        find_counts(page, op, page->columns[i], &key);
        add_counts(page, ggscope_text_string(&key), key.size, ggscope_intern_key(page->strings, cell), "/");
    }
    ggscope_text_free(&key);
}

/* A page without counts still has those of its partial ops: "- **OP on BACKEND**: 28 of 36 accepted." */
static void parse_fact_counts(struct parsed_page *page, const char *fact)
{
    const char *subject = fact + strlen(GGSCOPE_PAGE_FACT), *end = strstr(fact, "**: ");
    if (end && end > subject)
        add_counts(page, subject, (size_t)(end - subject), end + strlen("**: "), " of ");
}

static void parse_line(struct parsed_page *page, const char *line, size_t size)
{
    if (size > 0 && line[0] == '|') {
        parse_row(page, line, line + size);
        return;
    }
    /* Only an empty line ends the table: rows between the marks of a merge conflict still count. */
    page->in_table &= size > 1;
    if (size > strlen(GGSCOPE_PAGE_FACT) && memcmp(line, GGSCOPE_PAGE_FACT, strlen(GGSCOPE_PAGE_FACT)) == 0) {
        uint32_t text = keep_trimmed(page, line, line + size);
        add_statement(page, (struct statement){ .op = GGSCOPE_NO_ID, .backend = text, .text = text });
        if (!page->failed)
            parse_fact_counts(page, ggscope_intern_key(page->strings, text));
    }
    if (size > strlen(GGSCOPE_PAGE_COUNTS) && memcmp(line, GGSCOPE_PAGE_COUNTS, strlen(GGSCOPE_PAGE_COUNTS)) == 0)
        parse_counts(page, line + strlen(GGSCOPE_PAGE_COUNTS), line + size);
}

/* The line reader of result files also undoes what a PowerShell redirect does to a page. */
static enum ggscope_status parse_file(struct parsed_page *page, const char *path, struct ggscope_error *err)
{
    struct ggscope_csv lines = { 0 };
    enum ggscope_status status = ggscope_csv_open(&lines, path, err);
    size_t total = 0;
    while (status == GGSCOPE_OK && (status = ggscope_csv_next(&lines, err)) == GGSCOPE_OK && lines.line) {
        parse_line(page, lines.line, lines.line_size);
        total += lines.line_size + 1;
        if (total > MOST_PAGE_BYTES)
            status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is larger than 64 MiB, the limit for a page", path);
    }
    ggscope_csv_close(&lines);
    return status;
}

static const char *text_of(const struct ggscope_page_check *check, uint32_t id)
{
    return id == GGSCOPE_NO_ID ? NULL : ggscope_intern_key(&check->strings, id);
}

static uint32_t look_up(const struct parsed_page *page, const struct statement *statement)
{
    const uint32_t key[2] = { statement->op, statement->backend };
    uint32_t place = ggscope_intern_find(&page->places, key, sizeof key);
    return place == GGSCOPE_NO_ID || !page->text_at ? GGSCOPE_NO_ID : page->text_at[place];
}

static bool add_difference(struct ggscope_page_check *check, const struct statement *where, uint32_t saved,
                           uint32_t fresh)
{
    if (!GGSCOPE_RESERVE(check->items, check->capacity, check->count + 1))
        return false;
    bool is_cell = where->op != GGSCOPE_NO_ID;
    check->items[check->count++] = (struct ggscope_page_difference){
        .op = text_of(check, where->op),
        .backend = is_cell ? text_of(check, where->backend) : NULL,
        .saved = text_of(check, saved),
        .fresh = text_of(check, fresh),
    };
    check->cell_count += is_cell;
    return true;
}

/* A share falls when refused cases are added, though no answer has changed. */
static void explain(const struct parsed_page *saved, const struct parsed_page *fresh, const struct statement *cell,
                    struct ggscope_page_check *check)
{
    struct ggscope_page_difference *difference = &check->items[check->count - 1];
    struct ggscope_text text = { 0 };
    uint32_t before_id = find_counts(saved, cell->op, cell->backend, &text);
    uint32_t now_id = find_counts(fresh, cell->op, cell->backend, &text);
    if (before_id != GGSCOPE_NO_ID && now_id != GGSCOPE_NO_ID && saved->counts && fresh->counts) {
        const struct counts before = saved->counts[before_id], now = fresh->counts[now_id];
        difference->only_grew = now.probed > before.probed && now.accepted >= before.accepted;
        ggscope_text_truncate(&text, 0);
        ggscope_text_printf(&text, "%lld of %lld accepted, now %lld of %lld%s", (long long)before.accepted,
                            (long long)before.probed, (long long)now.accepted, (long long)now.probed,
                            difference->only_grew        ? ": more cases were probed"
                            : now.probed < before.probed ? ": fewer cases were probed"
                                                         : "");
        if (now.probed != before.probed || now.accepted != before.accepted)
            difference->cases = ggscope_intern_keep(&check->strings, ggscope_text_string(&text), text.size);
    }
    ggscope_text_free(&text);
}

static bool compare(const struct parsed_page *saved, const struct parsed_page *fresh, bool cells,
                    struct ggscope_page_check *out)
{
    bool fine = true;
    for (size_t i = 0; fine && i < saved->count; i++) {
        const struct statement *said = &saved->items[i];
        uint32_t truth = look_up(fresh, said);
        if ((said->op != GGSCOPE_NO_ID) != cells || truth == said->text)
            continue;
        fine = add_difference(out, said, said->text, truth);
        if (fine && cells)
            explain(saved, fresh, said, out);
    }
    for (size_t i = 0; fine && i < fresh->count; i++) {
        const struct statement *due = &fresh->items[i];
        if ((due->op != GGSCOPE_NO_ID) == cells && look_up(saved, due) == GGSCOPE_NO_ID)
            fine = add_difference(out, due, GGSCOPE_NO_ID, due->text);
    }
    return fine;
}

static void parsed_page_free(struct parsed_page *page)
{
    free(page->items);
    free(page->text_at);
    free(page->counts);
    ggscope_intern_free(&page->counted);
    ggscope_intern_free(&page->places);
}

enum ggscope_status ggscope_page_check(const char *path, const struct ggscope_text *fresh,
                                       struct ggscope_page_check *out, struct ggscope_error *err)
{
    struct parsed_page saved_page = { .strings = &out->strings };
    struct parsed_page fresh_page = { .strings = &out->strings };
    for (const char *line = ggscope_text_string(fresh); *line;) {
        size_t size = strcspn(line, "\n");
        parse_line(&fresh_page, line, size);
        line += size + (line[size] != '\0');
    }
    enum ggscope_status status = parse_file(&saved_page, path, err);
    out->has_table = saved_page.has_table;
    if (status == GGSCOPE_OK &&
        (saved_page.failed || fresh_page.failed || !compare(&saved_page, &fresh_page, true, out) ||
         !compare(&saved_page, &fresh_page, false, out)))
        status = ggscope_fail_memory(err);
    parsed_page_free(&saved_page);
    parsed_page_free(&fresh_page);
    return status;
}

void ggscope_page_check_free(struct ggscope_page_check *check)
{
    free(check->items);
    ggscope_intern_free(&check->strings);
    *check = (struct ggscope_page_check){ 0 };
}

enum ggscope_status ggscope_page_save(const char *path, const struct ggscope_text *page, struct ggscope_error *err)
{
    struct stat info;
    enum ggscope_status status = GGSCOPE_OK;
    if (stat(path, &info) == 0 && (info.st_size > 0 || !S_ISREG(info.st_mode))) {
        if (!S_ISREG(info.st_mode))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is not a file; --write takes the page's path", path);
        struct ggscope_page_check check = { 0 };
        status = ggscope_page_check(path, page, &check, err);
        if (status == GGSCOPE_OK && !check.has_table)
            status =
                ggscope_fail(err, GGSCOPE_ERR_INPUT,
                             "%s holds no support table, so it is left alone; remove it to write the page there", path);
        ggscope_page_check_free(&check);
    }
    return status == GGSCOPE_OK ? ggscope_file_replace(path, page->data, page->size, err) : status;
}
