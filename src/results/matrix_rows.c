#include "results/matrix_rows.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"

#define MOST_CONTRADICTIONS_NAMED 20
#define MOST_BUILDS 16
#define DATE_SIZE 10

/* A case's flags: the claims of support's rows, the claims of verify's, whether a warning was given, and the worst
 * of verify's results. */
#define VERIFY_SHIFT 2
#define WARNED 16
#define VERDICT_SHIFT 5

const char *ggscope_rows_keep(struct ggscope_matrix_rows *rows, const char *text, size_t size)
{
    return ggscope_intern_keep(&rows->strings, text, size);
}

static const char *keep(struct ggscope_matrix_rows *rows, const char *text)
{
    return *text ? ggscope_rows_keep(rows, text, strlen(text)) : "";
}

static bool same(const char *known, const char *given)
{
    return known && known[0] == given[0] && (!known[0] || strcmp(known, given) == 0);
}

static const char *first_of(const char *known, const char *given)
{
    return known && *known && strcmp(known, given) <= 0 ? known : given;
}

static void add_folded(struct ggscope_text *key, const char *text)
{
    ggscope_text_add_folded(key, text);
    ggscope_text_add_char(key, '\0');
}

static enum ggscope_status switch_device(struct ggscope_matrix_rows *rows, const struct ggscope_result_row *row,
                                         struct ggscope_error *err)
{
    ggscope_text_truncate(&rows->scratch, 0);
    add_folded(&rows->scratch, row->backend);
    add_folded(&rows->scratch, row->device);
    ggscope_text_add(&rows->scratch, row->description);
    rows->latest.backend = keep(rows, row->backend);
    rows->latest.name = keep(rows, row->device);
    rows->latest.description = keep(rows, row->description);
    if (rows->scratch.failed || !rows->latest.backend || !rows->latest.name || !rows->latest.description ||
        !GGSCOPE_RESERVE(rows->devices, rows->device_capacity, (size_t)rows->device_keys.count + 1))
        return ggscope_fail_memory(err);
    uint32_t id = ggscope_intern_add(&rows->device_keys, rows->scratch.data, rows->scratch.size, NULL);
    if (id == GGSCOPE_NO_ID)
        return ggscope_fail_memory(err);
    if (id >= GGSCOPE_MATRIX_MAX_DEVICES)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: more than %d devices, the limit for a table", row->path,
                            row->line, GGSCOPE_MATRIX_MAX_DEVICES);

    struct ggscope_device_rows *device = &rows->devices[id];
    if (!device->backend)
        device->device.first_date = device->device.last_date = "";
    device->backend = first_of(device->backend, rows->latest.backend);
    device->device.name = first_of(device->device.name, rows->latest.name);
    device->device.description = rows->latest.description;
    rows->latest.device_id = id;
    rows->latest.version = NULL;
    rows->latest.time[0] = '\0';
    return GGSCOPE_OK;
}

static bool note_build(struct ggscope_matrix_rows *rows, struct ggscope_device_rows *device,
                       const struct ggscope_result_row *row)
{
    rows->latest.version = keep(rows, row->version);
    rows->latest.commit = keep(rows, row->commit);
    ggscope_text_truncate(&rows->scratch, 0);
    bool has_both = *row->version && *row->commit && strcmp(row->version, row->commit) != 0;
    if (has_both)
        ggscope_text_printf(&rows->scratch, "%s (%s)", row->version, row->commit);
    else
        ggscope_text_add(&rows->scratch, *row->version ? row->version : row->commit);
    const char *build = keep(rows, ggscope_text_string(&rows->scratch));
    if (!build || !rows->latest.version || !rows->latest.commit || rows->scratch.failed ||
        !GGSCOPE_RESERVE(device->builds, device->build_capacity, device->build_count + 1))
        return false;

    /* Sorted, so that which ones fit does not depend on the order of rows. */
    size_t at = 0;
    while (at < device->build_count && strcmp(device->builds[at], build) < 0)
        at++;
    if (!*build || (at < device->build_count && device->builds[at] == build))
        return true;
    memmove(&device->builds[at + 1], &device->builds[at], (device->build_count - at) * sizeof *device->builds);
    device->builds[at] = build;
    device->build_count += device->build_count < MOST_BUILDS;
    return true;
}

/* A time that does not start with its year is shown as it stands: 01/02/2026 could be either month. */
static bool note_date(struct ggscope_matrix_rows *rows, struct ggscope_matrix_device *device, const char *time)
{
    char day[sizeof rows->latest.time];
    ggscope_copy_string(rows->latest.time, sizeof rows->latest.time, time);
    ggscope_copy_string(day, sizeof day, time);
    const char *digits = "0123456789";
    if (strspn(day, digits) == 4 && day[4] && strspn(day + 5, digits) == 2 && day[7] && strspn(day + 8, digits) == 2) {
        day[4] = day[7] = '-';
        day[DATE_SIZE] = '\0';
    }
    const char *date = keep(rows, day);
    if (!date)
        return false;
    if (*date)
        device->first_date = first_of(device->first_date, date);
    if (strcmp(date, device->last_date) > 0)
        device->last_date = date;
    return true;
}

static enum ggscope_status locate(struct ggscope_matrix_rows *rows, const struct ggscope_result_row *row,
                                  struct ggscope_error *err)
{
    if (!same(rows->latest.name, row->device) || !same(rows->latest.backend, row->backend) ||
        !same(rows->latest.description, row->description)) {
        enum ggscope_status status = switch_device(rows, row, err);
        if (status != GGSCOPE_OK)
            return status;
    }
    struct ggscope_device_rows *device = &rows->devices[rows->latest.device_id];
    if (!(same(rows->latest.version, row->version) && same(rows->latest.commit, row->commit)) &&
        !note_build(rows, device, row))
        return ggscope_fail_memory(err);
    if (!same(rows->latest.time, row->time) && !note_date(rows, &device->device, row->time))
        return ggscope_fail_memory(err);

    if (!same(rows->latest.op, row->op)) {
        rows->latest.op_id = ggscope_intern_add_string(&rows->ops, row->op, NULL);
        if (rows->latest.op_id == GGSCOPE_NO_ID)
            return ggscope_fail_memory(err);
        if (rows->latest.op_id >= GGSCOPE_MATRIX_MAX_OPS)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: more than %d ops, the limit for a table", row->path,
                                row->line, GGSCOPE_MATRIX_MAX_OPS);
        rows->latest.op = ggscope_intern_key(&rows->ops, rows->latest.op_id);
    }
    if (rows->latest.op_id >= device->entry_capacity &&
        !GGSCOPE_RESERVE(device->device.entries, device->entry_capacity, (size_t)rows->latest.op_id + 1))
        return ggscope_fail_memory(err);
    return GGSCOPE_OK;
}

static enum ggscope_status note_unprobed_ops(struct ggscope_matrix_rows *rows, const struct ggscope_result_row *row,
                                             struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    struct ggscope_result_row unprobed = *row;
    for (const char *at = row->unprobed_ops; status == GGSCOPE_OK && *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        unprobed.op = ggscope_rows_keep(rows, at, strcspn(at, " "));
        status = unprobed.op ? locate(rows, &unprobed, err) : ggscope_fail_memory(err);
    }
    return status;
}

static void warn_of_contradiction(struct ggscope_matrix_rows *rows, const struct ggscope_result_row *row)
{
    if (rows->contradiction_count++ >= MOST_CONTRADICTIONS_NAMED || !rows->options.warn)
        return;
    char message[2048];
    snprintf(message, sizeof message, "%s:%zu: contradicts an earlier row of %s, and both answers count: %s(%s)",
             row->path, row->line, row->device, row->op, row->params);
    rows->options.warn(rows->options.context, message);
}

void ggscope_rows_conclude(const struct ggscope_matrix_rows *rows)
{
    char message[256];
    if (rows->fused_count > 0 && rows->options.warn) {
        snprintf(message, sizeof message,
                 "rows of fused cases are left out, since those are no ops: %zu, of which %zu failed",
                 rows->fused_count, rows->failed_fused_count);
        rows->options.warn(rows->options.context, message);
    }
    if (rows->contradiction_count <= MOST_CONTRADICTIONS_NAMED || !rows->options.warn)
        return;
    snprintf(message, sizeof message,
             "further rows that contradict earlier ones: %zu; are there files of one device from different builds?",
             rows->contradiction_count - MOST_CONTRADICTIONS_NAMED);
    rows->options.warn(rows->options.context, message);
}

/* Records the row's claim, and returns those of its answers that add to the tally. */
static unsigned note_claim(struct ggscope_matrix_rows *rows, const struct ggscope_result_row *row, uint8_t *flags)
{
    unsigned asked = *flags & GGSCOPE_CLAIM_BOTH;
    unsigned verified = (*flags >> VERIFY_SHIFT) & GGSCOPE_CLAIM_BOTH;
    bool is_verify = row->verdict != GGSCOPE_ROW_NOT_RUN;
    unsigned counted = row->claim & ~(is_verify ? asked | verified : verified & ~asked);
    *flags |= row->claim << (is_verify ? VERIFY_SHIFT : 0);

    if ((asked | verified | row->claim) == GGSCOPE_CLAIM_BOTH && !(*flags & WARNED)) {
        *flags |= WARNED;
        if (row->claim != GGSCOPE_CLAIM_BOTH && row->params_size > 0)
            warn_of_contradiction(rows, row);
    }
    return counted;
}

static bool note_reason(struct ggscope_matrix_rows *rows, const char *reason)
{
    const struct ggscope_reason_key key = { .text = ggscope_intern_add_string(&rows->strings, reason, NULL),
                                            .device = (uint16_t)rows->latest.device_id,
                                            .op = (uint16_t)rows->latest.op_id };
    if (key.text == GGSCOPE_NO_ID ||
        !GGSCOPE_RESERVE(rows->reason_counts, rows->reason_capacity, (size_t)rows->reason_keys.count + 1))
        return false;
    uint32_t id = ggscope_intern_add(&rows->reason_keys, &key, sizeof key, NULL);
    if (id != GGSCOPE_NO_ID)
        rows->reason_counts[id]++;
    return id != GGSCOPE_NO_ID;
}

const char *ggscope_plainer_params(const char *a, const char *b)
{
    if (!a || !b)
        return a ? a : b;
    size_t a_size = strlen(a);
    size_t b_size = strlen(b);
    return a_size < b_size || (a_size == b_size && strcmp(a, b) <= 0) ? a : b;
}

/* A case that was verified several times, with other seeds for instance, counts once, under its worst result. */
static void count_verdict(struct ggscope_matrix_tally *tally, uint8_t *flags, enum ggscope_row_verdict verdict)
{
    enum ggscope_row_verdict earlier = (enum ggscope_row_verdict)(*flags >> VERDICT_SHIFT);
    if (!ggscope_row_verdict_is_worse(verdict, earlier))
        return;
    *flags ^= (earlier ^ verdict) << VERDICT_SHIFT;
    tally->passed += (verdict == GGSCOPE_ROW_PASS) - (earlier == GGSCOPE_ROW_PASS);
    tally->wrong += (verdict == GGSCOPE_ROW_WRONG) - (earlier == GGSCOPE_ROW_WRONG);
    tally->crashed += (verdict == GGSCOPE_ROW_CRASH) - (earlier == GGSCOPE_ROW_CRASH);
    tally->timed_out += (verdict == GGSCOPE_ROW_TIMEOUT) - (earlier == GGSCOPE_ROW_TIMEOUT);
}

static bool note_verdict(struct ggscope_matrix_rows *rows, struct ggscope_matrix_entry *entry,
                         const struct ggscope_result_row *row, uint8_t *flags)
{
    count_verdict(&entry->tally, flags, row->verdict);
    if (!ggscope_row_verdict_is_failure(row->verdict) ||
        ggscope_plainer_params(entry->failed_params, row->params) != row->params)
        return true;
    entry->failed_params = keep(rows, row->params);
    return entry->failed_params != NULL;
}

static bool keep_case(struct ggscope_matrix_rows *rows, const struct ggscope_result_row *row)
{
    struct ggscope_device_rows *device = &rows->devices[rows->latest.device_id];
    const struct ggscope_matrix_case kept = { .params = ggscope_rows_keep(rows, row->params, row->params_size),
                                              .reason = keep(rows, row->reason),
                                              .op = (uint16_t)rows->latest.op_id,
                                              .claim = (uint8_t)row->claim,
                                              .verdict = (uint8_t)row->verdict };
    if (!kept.params || !kept.reason || !GGSCOPE_RESERVE(device->cases, device->case_capacity, device->case_count + 1))
        return false;
    device->cases[device->case_count++] = kept;
    return true;
}

enum ggscope_status ggscope_matrix_add(struct ggscope_matrix *matrix, const struct ggscope_result_row *row,
                                       struct ggscope_error *err)
{
    struct ggscope_matrix_rows *rows = matrix->rows;
    enum ggscope_status status = GGSCOPE_OK;
    if (rows->options.ops_only && !row->is_upstream_support && ggscope_catalog_is_fused(row->op, row->params)) {
        rows->fused_count++;
        rows->failed_fused_count += ggscope_row_verdict_is_failure(row->verdict);
        return GGSCOPE_OK;
    }
    if (*row->unprobed_ops && !rows->options.rows_only)
        status = note_unprobed_ops(rows, row, err);
    if (status == GGSCOPE_OK)
        status = locate(rows, row, err);
    if (status == GGSCOPE_OK && row->crashed_when_asked && rows->options.keep_crashes && !keep_case(rows, row))
        return ggscope_fail_memory(err);
    if (status != GGSCOPE_OK || row->claim == GGSCOPE_CLAIM_UNKNOWN)
        return status;
    uint8_t *flags = ggscope_case_flags_find(&rows->devices[rows->latest.device_id].seen, &rows->case_numbers,
                                             rows->latest.op_id, row->params, row->params_size);
    if (!flags)
        return ggscope_fail_memory(err);
    unsigned counted = note_claim(rows, row, flags);

    struct ggscope_matrix_entry *entry = &rows->devices[rows->latest.device_id].device.entries[rows->latest.op_id];
    entry->tally.supported += (counted & GGSCOPE_CLAIM_YES) != 0;
    entry->tally.probed += (counted != 0) + (counted == GGSCOPE_CLAIM_BOTH);
    bool kept = true;
    if (row->verdict != GGSCOPE_ROW_NOT_RUN)
        kept = note_verdict(rows, entry, row, flags);
    else if ((row->claim & GGSCOPE_CLAIM_NO) && *row->reason)
        kept = note_reason(rows, row->reason);
    if (kept && rows->options.keep_cases)
        kept = keep_case(rows, row);
    return kept ? GGSCOPE_OK : ggscope_fail_memory(err);
}

void ggscope_rows_free(struct ggscope_matrix_rows *rows)
{
    if (!rows)
        return;
    for (size_t i = 0; i < rows->device_keys.count; i++) {
        free(rows->devices[i].device.entries);
        free(rows->devices[i].builds);
        ggscope_case_flags_free(&rows->devices[i].seen);
        free(rows->devices[i].cases);
    }
    free(rows->devices);
    free(rows->reason_counts);
    ggscope_case_numbers_free(&rows->case_numbers);
    ggscope_intern_free(&rows->strings);
    ggscope_intern_free(&rows->ops);
    ggscope_intern_free(&rows->device_keys);
    ggscope_intern_free(&rows->reason_keys);
    ggscope_text_free(&rows->scratch);
    free(rows);
}
