/* Sorting what the rows brought, and merging devices into backends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "results/matrix_rows.h"

/* From an id in order of arrival to a place in the finished matrix. */
struct places {
    uint16_t op[GGSCOPE_MATRIX_MAX_OPS];
    uint16_t backend_of_device[GGSCOPE_MATRIX_MAX_DEVICES];
};

struct ggscope_matrix *ggscope_matrix_new(const struct ggscope_matrix_options *options)
{
    struct ggscope_matrix *matrix = calloc(1, sizeof *matrix);
    if (matrix)
        matrix->rows = calloc(1, sizeof *matrix->rows);
    if (!matrix || !matrix->rows) {
        free(matrix);
        return NULL;
    }
    matrix->rows->options = *options;
    return matrix;
}

void ggscope_matrix_free(struct ggscope_matrix *matrix)
{
    if (!matrix)
        return;
    for (size_t i = 0; i < matrix->backend_count; i++)
        free(matrix->backends[i].cells);
    for (size_t i = 0; i < matrix->device_count; i++)
        free(matrix->devices[i].entries);
    free(matrix->backends);
    free(matrix->devices);
    free(matrix->ops);
    free(matrix->reasons);
    ggscope_rows_free(matrix->rows);
    free(matrix);
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool sort_ops(struct ggscope_matrix *matrix, struct places *places)
{
    const struct ggscope_intern *ops = &matrix->rows->ops;
    matrix->ops = calloc((size_t)ops->count + 1, sizeof *matrix->ops);
    if (!matrix->ops)
        return false;
    matrix->op_count = ops->count;
    for (uint32_t id = 0; id < ops->count; id++)
        matrix->ops[id] = ggscope_intern_key(ops, id);
    qsort(matrix->ops, matrix->op_count, sizeof *matrix->ops, compare_strings);
    for (size_t i = 0; i < matrix->op_count; i++)
        places->op[ggscope_intern_find(ops, matrix->ops[i], strlen(matrix->ops[i]))] = (uint16_t)i;
    return true;
}

static int compare_cases(const void *first, const void *second)
{
    const struct ggscope_matrix_case *a = first;
    const struct ggscope_matrix_case *b = second;
    if (a->op != b->op)
        return a->op - b->op;
    return a->params != b->params ? strcmp(a->params, b->params) : strcmp(a->reason, b->reason);
}

bool ggscope_row_verdict_is_worse(enum ggscope_row_verdict a, enum ggscope_row_verdict b)
{
    static const int ranks[] = {
        [GGSCOPE_ROW_NOT_RUN] = 0, [GGSCOPE_ROW_UNSUPPORTED] = 1, [GGSCOPE_ROW_UNVERIFIED] = 2, [GGSCOPE_ROW_PASS] = 3,
        [GGSCOPE_ROW_TIMEOUT] = 4, [GGSCOPE_ROW_CRASH] = 5,       [GGSCOPE_ROW_WRONG] = 6
    };
    return ranks[a] > ranks[b];
}

static void merge_case(struct ggscope_matrix_case *kept, const struct ggscope_matrix_case *other)
{
    bool worse = ggscope_row_verdict_is_worse(other->verdict, kept->verdict);
    if (!*kept->reason || (worse && ggscope_row_verdict_is_failure(other->verdict)))
        kept->reason = other->reason;
    kept->verdict = worse ? other->verdict : kept->verdict;
    kept->claim |= other->claim;
}

/* Sorts, merges the answers to one case, and returns how many cases remain. */
static size_t sort_and_merge(struct ggscope_matrix_case *cases, size_t count)
{
    if (count == 0)
        return 0;
    qsort(cases, count, sizeof *cases, compare_cases);
    struct ggscope_matrix_case *last = cases;
    for (size_t i = 1; i < count; i++) {
        if (cases[i].op == last->op && cases[i].params == last->params)
            merge_case(last, &cases[i]);
        else
            *++last = cases[i];
    }
    return (size_t)(last - cases) + 1;
}

static void sort_cases(struct ggscope_device_rows *from, const struct places *places,
                       struct ggscope_matrix_entry *entries)
{
    for (size_t i = 0; i < from->case_count; i++)
        from->cases[i].op = places->op[from->cases[i].op];
    size_t count = sort_and_merge(from->cases, from->case_count);
    for (size_t i = 0; i < count; i++) {
        struct ggscope_matrix_entry *entry = &entries[from->cases[i].op];
        if (entry->case_count++ == 0)
            entry->cases = &from->cases[i];
    }
}

struct ggscope_matrix_case *ggscope_matrix_cases(const struct ggscope_matrix_backend *backend, size_t op, size_t *count)
{
    size_t total = 0;
    for (size_t i = 0; i < backend->device_count; i++)
        total += backend->devices[i].entries[op].case_count;
    struct ggscope_matrix_case *cases = calloc(total + 1, sizeof *cases);
    *count = 0;
    for (size_t i = 0; cases && i < backend->device_count; i++) {
        const struct ggscope_matrix_entry *entry = &backend->devices[i].entries[op];
        for (size_t k = 0; k < entry->case_count; k++)
            cases[(*count)++] = entry->cases[k];
    }
    if (backend->device_count > 1)
        *count = sort_and_merge(cases, *count);
    return cases;
}

static const char *join_builds(struct ggscope_matrix_rows *rows, const struct ggscope_device_rows *from)
{
    ggscope_text_truncate(&rows->scratch, 0);
    for (size_t i = 0; i < from->build_count; i++)
        ggscope_text_printf(&rows->scratch, "%s%s", i > 0 ? ", " : "", from->builds[i]);
    return rows->scratch.failed ? NULL
                                : ggscope_rows_keep(rows, ggscope_text_string(&rows->scratch), rows->scratch.size);
}

static void add_entry(struct ggscope_matrix_cell *cell, const struct ggscope_matrix_entry *entry)
{
    cell->tally.supported += entry->tally.supported;
    cell->tally.probed += entry->tally.probed;
    cell->tally.passed += entry->tally.passed;
    cell->tally.wrong += entry->tally.wrong;
    cell->tally.crashed += entry->tally.crashed;
    cell->tally.timed_out += entry->tally.timed_out;
    cell->failed_params = ggscope_plainer_params(cell->failed_params, entry->failed_params);
}

static bool add_device(struct ggscope_matrix *matrix, struct ggscope_device_rows *from, const struct places *places)
{
    struct ggscope_matrix_device *device = &matrix->devices[matrix->device_count++];
    *device = from->device;
    device->build = join_builds(matrix->rows, from);
    device->entries = calloc(matrix->op_count + 1, sizeof *device->entries);
    const char *previous = matrix->backend_count > 0 ? matrix->backends[matrix->backend_count - 1].name : NULL;
    if (!previous || strcmp(previous, from->backend) != 0)
        matrix->backends[matrix->backend_count++] = (struct ggscope_matrix_backend){
            .name = from->backend,
            .devices = device,
            .cells = calloc(matrix->op_count + 1, sizeof(struct ggscope_matrix_cell)),
        };
    struct ggscope_matrix_backend *backend = &matrix->backends[matrix->backend_count - 1];
    if (!device->build || !device->entries || !backend->cells)
        return false;
    backend->device_count++;
    for (size_t id = 0; id < matrix->op_count && id < from->entry_capacity; id++) {
        device->entries[places->op[id]] = from->device.entries[id];
        add_entry(&backend->cells[places->op[id]], &from->device.entries[id]);
    }
    sort_cases(from, places, device->entries);
    return true;
}

static int compare_devices(const void *first, const void *second)
{
    const struct ggscope_device_rows *a = *(const struct ggscope_device_rows *const *)first;
    const struct ggscope_device_rows *b = *(const struct ggscope_device_rows *const *)second;
    int order = strcmp(a->backend, b->backend);
    order = order ? order : strcmp(a->device.name, b->device.name);
    return order ? order : strcmp(a->device.description, b->device.description);
}

static bool sort_devices(struct ggscope_matrix *matrix, struct places *places)
{
    struct ggscope_device_rows *devices = matrix->rows->devices;
    size_t count = matrix->rows->device_keys.count;
    struct ggscope_device_rows *order[GGSCOPE_MATRIX_MAX_DEVICES];
    for (size_t i = 0; i < count; i++) {
        order[i] = &devices[i];
        for (size_t other = 0; other < count; other++) {
            if (strcasecmp(devices[other].backend, devices[i].backend) == 0 &&
                strcmp(devices[other].backend, devices[i].backend) < 0)
                devices[i].backend = devices[other].backend;
        }
    }
    qsort(order, count, sizeof *order, compare_devices);
    matrix->devices = calloc(count + 1, sizeof *matrix->devices);
    matrix->backends = calloc(count + 1, sizeof *matrix->backends);
    if (!matrix->devices || !matrix->backends)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!add_device(matrix, order[i], places))
            return false;
        places->backend_of_device[order[i] - devices] = (uint16_t)(matrix->backend_count - 1);
    }
    return true;
}

static int compare_reasons(const void *first, const void *second)
{
    const struct ggscope_matrix_reason *a = first;
    const struct ggscope_matrix_reason *b = second;
    if (a->backend != b->backend)
        return a->backend - b->backend;
    return a->op != b->op ? a->op - b->op : strcmp(a->text, b->text);
}

static bool sort_reasons(struct ggscope_matrix *matrix, const struct places *places)
{
    const struct ggscope_matrix_rows *rows = matrix->rows;
    uint32_t count = rows->reason_keys.count;
    matrix->reasons = calloc((size_t)count + 1, sizeof *matrix->reasons);
    if (!matrix->reasons)
        return false;
    for (uint32_t id = 0; id < count; id++) {
        struct ggscope_reason_key key;
        memcpy(&key, ggscope_intern_key(&rows->reason_keys, id), sizeof key);
        matrix->reasons[id] = (struct ggscope_matrix_reason){ .text = ggscope_intern_key(&rows->strings, key.text),
                                                              .count = rows->reason_counts[id],
                                                              .backend = places->backend_of_device[key.device],
                                                              .op = places->op[key.op] };
    }
    qsort(matrix->reasons, count, sizeof *matrix->reasons, compare_reasons);
    for (const struct ggscope_matrix_reason *reason = matrix->reasons; reason < matrix->reasons + count; reason++) {
        struct ggscope_matrix_cell *cells = matrix->backends[reason->backend].cells;
        if (cells && cells[reason->op].reason_count++ == 0)
            cells[reason->op].reasons = reason;
    }
    return true;
}

enum ggscope_status ggscope_matrix_finish(struct ggscope_matrix *matrix, struct ggscope_error *err)
{
    struct places places = { 0 };
    ggscope_rows_conclude(matrix->rows);
    if (!sort_ops(matrix, &places) || !sort_devices(matrix, &places) || !sort_reasons(matrix, &places))
        return ggscope_fail_memory(err);
    return GGSCOPE_OK;
}

static enum ggscope_status add_row(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    struct ggscope_matrix *matrix = context;
    const struct ggscope_matrix_options *options = &matrix->rows->options;
    enum ggscope_status status = options->perf_rows ? ggscope_perf_rows_take(options->perf_rows, row, err) : GGSCOPE_OK;
    if (status != GGSCOPE_OK || !options->by_build)
        return status == GGSCOPE_OK ? ggscope_matrix_add(matrix, row, err) : status;

    char name[512];
    bool has_version = *row->version && strcmp(row->version, "unknown") != 0 && strcmp(row->version, row->commit) != 0;
    if (has_version && *row->commit)
        snprintf(name, sizeof name, "%s %s (%s)", row->backend, row->version, row->commit);
    else
        snprintf(name, sizeof name, "%s %s", row->backend,
                 has_version    ? row->version
                 : *row->commit ? row->commit
                                : row->path);
    struct ggscope_result_row renamed = *row;
    renamed.backend = name;
    return ggscope_matrix_add(matrix, &renamed, err);
}

enum ggscope_status ggscope_matrix_load(const char *const *paths, size_t path_count,
                                        const struct ggscope_matrix_options *options, struct ggscope_matrix **out,
                                        struct ggscope_error *err)
{
    struct ggscope_matrix *matrix = ggscope_matrix_new(options);
    if (!matrix)
        return ggscope_fail_memory(err);
    const struct ggscope_result_reader reader = {
        .row = add_row, .context = matrix, .warn = options->warn, .warn_context = options->context
    };
    enum ggscope_status status = ggscope_results_read(paths, path_count, &reader, err);
    if (status == GGSCOPE_OK)
        status = ggscope_matrix_finish(matrix, err);
    if (status == GGSCOPE_OK)
        *out = matrix;
    else
        ggscope_matrix_free(matrix);
    return status;
}

const struct ggscope_matrix_backend *ggscope_matrix_find_backend(const struct ggscope_matrix *matrix, const char *name)
{
    const struct ggscope_matrix_backend *by_device = NULL;
    for (const struct ggscope_matrix_backend *at = matrix->backends; at < matrix->backends + matrix->backend_count;
         at++) {
        if (strcasecmp(at->name, name) == 0)
            return at;
        for (size_t i = 0; i < at->device_count && !by_device; i++)
            by_device = strcasecmp(at->devices[i].name, name) == 0 ? at : NULL;
    }
    return by_device;
}

enum ggscope_status ggscope_matrix_choose_backend(const struct ggscope_matrix *older,
                                                  const struct ggscope_matrix *newer, const char *name,
                                                  const struct ggscope_matrix_backend **out, struct ggscope_error *err)
{
    if ((*out = ggscope_matrix_find_backend(newer, name)) ||
        (older && (*out = ggscope_matrix_find_backend(older, name))))
        return GGSCOPE_OK;
    struct ggscope_suggestion suggestion = { .typed = name };
    struct ggscope_text known = { 0 };
    for (const struct ggscope_matrix *matrix = older ? older : newer; matrix; matrix = matrix == newer ? NULL : newer) {
        for (size_t i = 0; i < matrix->backend_count; i++) {
            const char *backend = matrix->backends[i].name;
            ggscope_suggestion_offer(&suggestion, backend);
            if (!older || matrix == older || !ggscope_matrix_find_backend(older, backend))
                ggscope_text_printf(&known, "%s%s", known.size > 0 ? ", " : "", backend);
        }
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "the results have no backend or device '%s' (they have %s)%s", name,
                      ggscope_text_string(&known), suggestion.phrase);
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}

bool ggscope_matrix_rules(const struct ggscope_matrix_cell *cell, struct ggscope_rule out[GGSCOPE_MATRIX_MAX_RULES],
                          size_t *count)
{
    *count = 0;
    struct ggscope_rules rules = { 0 };
    bool fine = true;
    for (size_t i = 0; i < cell->reason_count && fine; i++)
        fine = ggscope_rules_add(&rules, cell->reasons[i].text, cell->reasons[i].count);
    if (fine && cell->reason_count > 0)
        fine = ggscope_rules_sum(&rules, out, GGSCOPE_MATRIX_MAX_RULES, count);
    ggscope_rules_free(&rules);
    return fine;
}

enum ggscope_matrix_support ggscope_tally_support(const struct ggscope_matrix_tally *tally)
{
    if (tally->supported == 0)
        return tally->probed == 0 ? GGSCOPE_SUPPORT_UNPROBED : GGSCOPE_SUPPORT_NONE;
    return tally->supported == tally->probed ? GGSCOPE_SUPPORT_FULL : GGSCOPE_SUPPORT_PARTIAL;
}

uint64_t ggscope_tally_failed(const struct ggscope_matrix_tally *tally)
{
    return tally->wrong + tally->crashed + tally->timed_out;
}

unsigned ggscope_tally_percent(const struct ggscope_matrix_tally *tally)
{
    uint64_t percent = (200 * tally->supported + tally->probed) / (2 * tally->probed);
    return percent < 1 ? 1 : percent > 99 ? 99 : (unsigned)percent;
}

const char *ggscope_support_name(enum ggscope_matrix_support support)
{
    static const char *const names[] = { [GGSCOPE_SUPPORT_UNPROBED] = "unprobed",
                                         [GGSCOPE_SUPPORT_NONE] = "none",
                                         [GGSCOPE_SUPPORT_PARTIAL] = "partial",
                                         [GGSCOPE_SUPPORT_FULL] = "full" };
    return names[support];
}

bool ggscope_row_verdict_is_failure(enum ggscope_row_verdict verdict)
{
    return verdict == GGSCOPE_ROW_WRONG || verdict == GGSCOPE_ROW_CRASH || verdict == GGSCOPE_ROW_TIMEOUT;
}
