/* A trace from a stranger, through the reader and every view of it. Seed it with uncompressed traces. */
#include <stdlib.h>

#include "cli/top/screen.h"
#include "report/perfetto.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void print_in(enum ggscope_format format, const struct ggscope_report *report, FILE *sink)
{
    char name[] = "trace";
    for (int by = GGSCOPE_BY_OP; by <= GGSCOPE_BY_SPLIT + GGSCOPE_LIST_KERNELS; by++) {
        int listing = by > GGSCOPE_BY_SPLIT ? by - GGSCOPE_BY_SPLIT : 0;
        struct ggscope_report_view view = { .by = (enum ggscope_grouping)(listing ? 0 : by),
                                            .listing = (enum ggscope_report_listing)listing,
                                            .is_detailed = by != GGSCOPE_BY_OP,
                                            .top = 5 };
        struct ggscope_printer *printer = ggscope_printer_open(format, "report", sink);
        if (!printer)
            return;
        ggscope_report_print(printer, report, &view, NULL);
        if (by == GGSCOPE_BY_OP)
            ggscope_report_print_comparison(printer, (char *[]){ name, name },
                                            (struct ggscope_report[]){ *report, *report }, &view, NULL);
        ggscope_printer_close(printer, NULL);
    }
}

/* The size picks the window's length and the screen's shape. */
static void watch(const struct ggscope_trace *trace, size_t size, FILE *sink)
{
    const struct ggscope_terminal_size terminal = { 1 + size / 8 % 101, 1 + size / 8 % 37 };
    struct ggscope_top_frame frame = { 0 };
    struct ggscope_text text = { 0 };
    if (ggscope_top_frame_fill(&frame, trace, (uint64_t)100000000 << size / 8 % 16, NULL) == GGSCOPE_OK) {
        ggscope_top_draw(&frame, size % 3 ? &terminal : NULL, trace->header->command, &text);
        ggscope_report_write_metrics(&frame.report, sink, NULL);
    }
    ggscope_text_free(&text);
    ggscope_top_frame_free(&frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static FILE *sink;
    if (!sink && !(sink = fopen("/dev/null", "w")))
        abort();
    struct ggscope_trace *trace = NULL;
    if (ggscope_trace_parse(bytes, size, &trace, NULL) != GGSCOPE_OK)
        return 0;
    struct ggscope_report report;
    if (ggscope_report_make(trace, &report, NULL) == GGSCOPE_OK)
        print_in(size % 2 ? GGSCOPE_FORMAT_JSON : GGSCOPE_FORMAT_CONSOLE, &report, sink);
    ggscope_report_free(&report);
    watch(trace, size, sink);
    ggscope_trace_write_perfetto(trace, sink, NULL);
    ggscope_trace_free(trace);
    return 0;
}
