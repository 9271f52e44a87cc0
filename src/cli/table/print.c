#include "cli/table/print.h"

#include <inttypes.h>
#include <stdlib.h>

#include "results/matrix_json.h"
#include "results/page.h"

typedef char cell_text[48];

static struct ggscope_cell grid_cell(const struct ggscope_matrix_tally *tally, bool upstream, cell_text text)
{
    static const enum ggscope_tone tones[] = { [GGSCOPE_SUPPORT_UNPROBED] = GGSCOPE_TONE_DIM,
                                               [GGSCOPE_SUPPORT_NONE] = GGSCOPE_TONE_BAD,
                                               [GGSCOPE_SUPPORT_PARTIAL] = GGSCOPE_TONE_WARN,
                                               [GGSCOPE_SUPPORT_FULL] = GGSCOPE_TONE_GOOD };
    enum ggscope_matrix_support support = ggscope_page_support(tally, upstream);
    int size = support == GGSCOPE_SUPPORT_PARTIAL
                   ? snprintf(text, sizeof(cell_text), "%3u%%", ggscope_tally_percent(tally))
                   : snprintf(text, sizeof(cell_text), "%s",
                              support == GGSCOPE_SUPPORT_UNPROBED ? "?" : ggscope_support_name(support));
    uint64_t failed = ggscope_tally_failed(tally);
    if (failed > 0)
        snprintf(text + size, sizeof(cell_text) - (size_t)size, " !%" PRIu64, failed);
    return (struct ggscope_cell){ .text = text, .tone = failed > 0 ? GGSCOPE_TONE_BAD : tones[support] };
}

static bool print_grid(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    size_t width = matrix->backend_count + 1;
    struct ggscope_column *columns = calloc(width, sizeof *columns);
    struct ggscope_cell *cells = calloc(width, sizeof *cells);
    cell_text *texts = calloc(width, sizeof *texts);
    bool fine = columns && cells && texts;
    if (fine) {
        bool has_false_claims = false;
        for (size_t i = 0; i < width; i++)
            columns[i].title = i == 0 ? "Op" : matrix->backends[i - 1].name;
        ggscope_printer_table(printer, "ops", columns, width);
        for (size_t op = 0; op < matrix->op_count; op++) {
            cells[0].text = matrix->ops[op];
            for (size_t i = 1; i < width; i++) {
                cells[i] = grid_cell(&matrix->backends[i - 1].cells[op].tally, upstream, texts[i]);
                has_false_claims |= matrix->backends[i - 1].cells[op].failed_params != NULL;
            }
            ggscope_printer_row(printer, cells);
        }
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "N%%: the share of probed cases that is accepted.%s%s",
                             upstream ? "" : "  ?: not probed.",
                             has_false_claims ? "  !N: claims that proved false." : "");
        struct ggscope_text verified = { 0 };
        ggscope_matrix_describe_verified(matrix, &verified);
        if (verified.size > 0)
            ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s", verified.data);
        ggscope_text_free(&verified);
    }
    free(columns);
    free(cells);
    free(texts);
    return fine;
}

#define DEVICE_COLUMNS(X)                                                            \
    X(NULL, "Backend", TEXT, .text = matrix->backends[i].name)                       \
    X(NULL, "Device", TEXT, .text = device->name)                                    \
    X(NULL, "Full", INTEGER, .integer = counts[GGSCOPE_SUPPORT_FULL])                \
    X(NULL, "Partial", INTEGER, .integer = counts[GGSCOPE_SUPPORT_PARTIAL])          \
    X(NULL, "None", INTEGER, .integer = counts[GGSCOPE_SUPPORT_NONE])                \
    X(NULL, "Not probed", INTEGER, .integer = counts[GGSCOPE_SUPPORT_UNPROBED])      \
    X(NULL, "ggml", TEXT, .text = device->build, .is_null = !*device->build)         \
    X(NULL, "Date", TEXT, .text = device->last_date, .is_null = !*device->last_date) \
    X(NULL, "Description", TEXT, .text = device->description, .is_null = !*device->description)

static void print_devices(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    ggscope_printer_heading(printer, "Devices");
    GGSCOPE_PRINT_TABLE(printer, "devices", DEVICE_COLUMNS);
    for (size_t i = 0; i < matrix->backend_count; i++) {
        for (size_t k = 0; k < matrix->backends[i].device_count; k++) {
            const struct ggscope_matrix_device *device = &matrix->backends[i].devices[k];
            int64_t counts[GGSCOPE_SUPPORT_FULL + 1] = { 0 };
            for (size_t op = 0; op < matrix->op_count; op++)
                counts[ggscope_page_support(&device->entries[op].tally, upstream)]++;
            GGSCOPE_PRINT_ROW(printer, DEVICE_COLUMNS);
        }
    }
}

#define CELL_COLUMNS(X)                                                                                       \
    X("op", NULL, TEXT, .text = op)                                                                           \
    X("backend", NULL, TEXT, .text = backend)                                                                 \
    X("status", NULL, TEXT, .text = ggscope_support_name(ggscope_page_support(&cell->tally, upstream)))       \
    X("supported", NULL, INTEGER, .integer = (int64_t)cell->tally.supported)                                  \
    X("probed", NULL, INTEGER, .integer = (int64_t)cell->tally.probed)                                        \
    X("false_claims", NULL, INTEGER, .integer = (int64_t)failed, .is_null = failed + cell->tally.passed == 0) \
    X("reasons", NULL, TEXT, .text = reasons.data)

static bool print_cell_row(struct ggscope_printer *printer, const char *op, const char *backend,
                           const struct ggscope_matrix_cell *cell, bool upstream)
{
    struct ggscope_rule rules[GGSCOPE_MATRIX_MAX_RULES];
    size_t count = 0;
    struct ggscope_text reasons = { .failed = !ggscope_matrix_rules(cell, rules, &count) };
    for (size_t i = 0; i < count; i++)
        ggscope_text_printf(&reasons, "%s%" PRIu64 " %s.", i > 0 ? " " : "", rules[i].count, rules[i].text);
    uint64_t failed = ggscope_tally_failed(&cell->tally);
    GGSCOPE_PRINT_ROW(printer, CELL_COLUMNS);
    bool fine = !reasons.failed;
    ggscope_text_free(&reasons);
    return fine;
}

static bool print_cells(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    GGSCOPE_PRINT_TABLE(printer, "cells", CELL_COLUMNS);
    bool fine = true;
    for (size_t op = 0; op < matrix->op_count; op++) {
        for (size_t i = 0; fine && i < matrix->backend_count; i++)
            fine = print_cell_row(printer, matrix->ops[op], matrix->backends[i].name, &matrix->backends[i].cells[op],
                                  upstream);
    }
    return fine;
}

static void print_document(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    ggscope_printer_value(printer, "backends", ggscope_matrix_backends_json(matrix));
    ggscope_printer_value(printer, "devices", ggscope_matrix_devices_json(matrix));
    ggscope_printer_value(printer, "ops", ggscope_matrix_ops_json(matrix, upstream));
    if (ggscope_printer_format(printer) == GGSCOPE_FORMAT_HTML)
        ggscope_printer_value(printer, "cases", ggscope_matrix_cases_json(matrix));
}

bool ggscope_table_print(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    if (ggscope_printer_is_document(printer)) {
        print_document(printer, matrix, upstream);
        return true;
    }
    if (!ggscope_printer_is_for_people(printer))
        return print_cells(printer, matrix, upstream);
    if (!print_grid(printer, matrix, upstream))
        return false;
    print_devices(printer, matrix, upstream);
    return true;
}
