/* Any bytes as a file of `perf`, through the reader, the comparison and the views. */
#include "as_file.h"
#include "cli/perf/view.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void print(const struct ggscope_perf_rows *rows, enum ggscope_format format)
{
    static FILE *sink;
    require(sink || (sink = fopen("/dev/null", "w")));
    struct ggscope_printer *printer = ggscope_printer_open(format, "perf", sink);
    require(printer != NULL);
    ggscope_perf_print(printer, rows);
    require(ggscope_printer_close(printer, NULL) == GGSCOPE_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ggscope_perf_rows rows = { 0 }, compared = { 0 };
    const struct ggscope_result_reader reader = { .row = ggscope_perf_rows_take, .context = &rows };
    if (ggscope_results_read_file(as_file(data, size), &reader, NULL) == GGSCOPE_OK && rows.count > 0) {
        require(ggscope_perf_rows_compare(&rows, &rows, NULL, &compared));
        print(&rows, size % 2 ? GGSCOPE_FORMAT_CSV : GGSCOPE_FORMAT_CONSOLE);
        print(&compared, size % 2 ? GGSCOPE_FORMAT_CONSOLE : GGSCOPE_FORMAT_JSON);
    }
    ggscope_perf_rows_free(&rows);
    ggscope_perf_rows_free(&compared);
    return 0;
}
