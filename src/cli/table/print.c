#include "cli/table/print.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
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
    }
    free(columns);
    free(cells);
    free(texts);
    return fine;
}

static void print_devices(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    static const struct ggscope_column columns[] = {
        { .title = "Backend" },
        { .title = "Device" },
        { .title = "Full", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "Partial", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "None", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "Not probed", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "ggml" },
        { .title = "Date" },
        { .title = "Description" },
    };
    ggscope_printer_heading(printer, "Devices");
    ggscope_printer_table(printer, "devices", columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < matrix->backend_count; i++) {
        for (size_t k = 0; k < matrix->backends[i].device_count; k++) {
            const struct ggscope_matrix_device *device = &matrix->backends[i].devices[k];
            int64_t counts[GGSCOPE_SUPPORT_FULL + 1] = { 0 };
            for (size_t op = 0; op < matrix->op_count; op++)
                counts[ggscope_page_support(&device->entries[op].tally, upstream)]++;
            const struct ggscope_cell cells[] = {
                { .text = matrix->backends[i].name },
                { .text = device->name },
                { .integer = counts[GGSCOPE_SUPPORT_FULL] },
                { .integer = counts[GGSCOPE_SUPPORT_PARTIAL] },
                { .integer = counts[GGSCOPE_SUPPORT_NONE] },
                { .integer = counts[GGSCOPE_SUPPORT_UNPROBED] },
                { .text = device->build, .is_null = !*device->build },
                { .text = device->last_date, .is_null = !*device->last_date },
                { .text = device->description, .is_null = !*device->description },
            };
            ggscope_printer_row(printer, cells);
        }
    }
}

static bool print_cell_row(struct ggscope_printer *printer, const char *op, const char *backend,
                           const struct ggscope_matrix_cell *cell, bool upstream)
{
    struct ggscope_rule rules[GGSCOPE_MATRIX_MAX_RULES];
    size_t count = 0;
    struct ggscope_text reasons = { .failed = !ggscope_matrix_rules(cell, rules, &count) };
    for (size_t i = 0; i < count; i++)
        ggscope_text_printf(&reasons, "%s%" PRIu64 " %s.", i > 0 ? " " : "", rules[i].count, rules[i].text);
    uint64_t failed = ggscope_tally_failed(&cell->tally);
    const struct ggscope_cell cells[] = {
        { .text = op },
        { .text = backend },
        { .text = ggscope_support_name(ggscope_page_support(&cell->tally, upstream)) },
        { .integer = (int64_t)cell->tally.supported },
        { .integer = (int64_t)cell->tally.probed },
        { .integer = (int64_t)failed, .is_null = failed + cell->tally.passed == 0 },
        { .text = reasons.data },
    };
    ggscope_printer_row(printer, cells);
    bool fine = !reasons.failed;
    ggscope_text_free(&reasons);
    return fine;
}

static bool print_cells(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream)
{
    static const struct ggscope_column columns[] = {
        { .key = "op" },
        { .key = "backend" },
        { .key = "status" },
        { .key = "supported", .kind = GGSCOPE_KIND_INTEGER },
        { .key = "probed", .kind = GGSCOPE_KIND_INTEGER },
        { .key = "false_claims", .kind = GGSCOPE_KIND_INTEGER },
        { .key = "reasons" },
    };
    ggscope_printer_table(printer, "cells", columns, GGSCOPE_COUNT(columns));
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
    enum ggscope_format format = ggscope_printer_format(printer);
    if (format == GGSCOPE_FORMAT_CSV || format == GGSCOPE_FORMAT_SQL)
        return print_cells(printer, matrix, upstream);
    if (format == GGSCOPE_FORMAT_JSON || format == GGSCOPE_FORMAT_HTML) {
        print_document(printer, matrix, upstream);
        return true;
    }
    if (!print_grid(printer, matrix, upstream))
        return false;
    print_devices(printer, matrix, upstream);
    return true;
}
