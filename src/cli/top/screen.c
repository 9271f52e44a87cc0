#include "cli/top/screen.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "output/escape.h"
#include "record/read/window.h"

#define BOLD "1"
#define DIM "2"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"

#define PLAIN_OPS 10
#define LEAST_OP_ROWS 5 /* with the gap and the titles */
#define OUTPUT_ROWS 3
#define MOST_PHASES 4
#define BAR_COLUMNS 30
#define LABEL_COLUMNS 26
/* Parts of the wall time below one in so many are not shown, unless a device computed in them. */
#define LEAST_PART_SHOWN 100

struct screen {
    struct ggscope_text *out;
    struct ggscope_text line, escaped;
    size_t columns, rows_left; /* SIZE_MAX for plain lines */
    bool is_terminal, has_colour, is_begun;
};

void ggscope_top_frame_free(struct ggscope_top_frame *frame)
{
    ggscope_summary_free(&frame->ops);
    ggscope_advice_free(&frame->advice);
    ggscope_report_free(&frame->report);
    ggscope_trace_free(frame->window);
    *frame = (struct ggscope_top_frame){ 0 };
}

enum ggscope_status ggscope_top_frame_fill(struct ggscope_top_frame *frame, const struct ggscope_trace *trace,
                                           uint64_t window_ns, struct ggscope_error *err)
{
    ggscope_top_frame_free(frame);
    enum ggscope_status status = ggscope_trace_window(trace, window_ns, &frame->window, err);
    if (status == GGSCOPE_OK)
        status = ggscope_report_make(frame->window, &frame->report, err);
    if (status == GGSCOPE_OK)
        status = ggscope_advice_make(&frame->report, &frame->advice, err);
    if (status == GGSCOPE_OK)
        status = ggscope_summarize(frame->window, GGSCOPE_BY_OP, NULL, &frame->ops, err);
    if (status != GGSCOPE_OK)
        ggscope_top_frame_free(frame);
    return status;
}

/* The bytes of valid UTF-8 that fit so many columns. */
static size_t fitting_size(const char *text, size_t columns)
{
    size_t size = 0;
    while (text[size]) {
        char letter[5] = { text[size] };
        for (size_t i = 1; i < 4 && (text[size + i] & 0xc0) == 0x80; i++)
            letter[i] = text[size + i];
        size_t width = ggscope_display_width(letter);
        if (width > columns)
            break;
        columns -= width;
        size += strlen(letter);
    }
    return size;
}

/* A row is erased before it is written: after a full row, erasing would take its last letter. */
static void add_row(struct screen *screen, const char *style, size_t indent, const char *escaped, size_t size)
{
    bool is_styled = style && screen->has_colour;
    if (screen->is_terminal)
        ggscope_text_add(screen->out, screen->is_begun ? "\r\n\033[2K" : "\033[H\033[2K");
    ggscope_text_printf(screen->out, "%s%s%s%*s%.*s%s%s", is_styled ? "\033[" : "", is_styled ? style : "",
                        is_styled ? "m" : "", (int)indent, "", (int)size, escaped, is_styled ? "\033[0m" : "",
                        screen->is_terminal ? "" : "\n");
    screen->is_begun = true;
    screen->rows_left -= screen->is_terminal;
}

/* What does not fit in `rows` is cut off. */
GGSCOPE_PRINTF(4) static void put(struct screen *screen, size_t rows, const char *style, const char *format, ...)
{
    va_list arguments;
    ggscope_text_truncate(&screen->line, 0);
    ggscope_text_truncate(&screen->escaped, 0);
    va_start(arguments, format);
    ggscope_text_vprintf(&screen->line, format, arguments);
    va_end(arguments);
    ggscope_escape_console(&screen->escaped, ggscope_text_string(&screen->line));

    const char *rest = ggscope_text_string(&screen->escaped);
    for (size_t row = 0; row < rows && screen->rows_left && (row == 0 || *rest); row++) {
        size_t indent = row && screen->columns > 2 ? 2 : 0, size = fitting_size(rest, screen->columns - indent);
        size_t space = size;
        while (rest[size] && row + 1 < rows && space && rest[space] != ' ')
            space--;
        size = space ? space : size;
        add_row(screen, style, indent, rest, size);
        rest += size + strspn(rest + size, " ");
    }
}

static void put_gap(struct screen *screen)
{
    if (screen->is_terminal)
        put(screen, 1, NULL, "%s", "");
}

static void put_title(struct screen *screen, const struct ggscope_top_frame *frame)
{
    const struct ggscope_trace *window = frame->window;
    uint64_t run_s = window->run_ns / 1000000000;
    put(screen, 1, BOLD, "%s", window->header->command);
    char requests[80] = "";
    if (window->request_count)
        snprintf(requests, sizeof requests, ", %s",
                 ggscope_quantity_count(window->request_count, "request", "requests").text);
    put(screen, 1, NULL, "%s %llu:%02u:%02u. In the last %s: %s%s%s", window->is_live ? "Running for" : "Ended after",
        (unsigned long long)(run_s / 3600), (unsigned)(run_s / 60 % 60), (unsigned)(run_s % 60),
        ggscope_quantity_duration(frame->report.wall_ns).text,
        ggscope_quantity_count(window->header->graph_count, "graph", "graphs").text, requests,
        screen->is_terminal ? ". q quits." : ".");
}

static void put_phases(struct screen *screen, const struct ggscope_phases *phases)
{
    struct ggscope_text text = { 0 };
    for (const struct ggscope_phase *phase = phases->items;
         phase < phases->items + phases->count && phase < phases->items + MOST_PHASES; phase++) {
        ggscope_text_truncate(&text, 0);
        ggscope_phase_describe(phase, &text);
        if (!isnan(ggscope_phase_share_of_limit(phase)))
            ggscope_text_printf(&text, "; %.0f%% of the bandwidth", 100 * ggscope_phase_share_of_limit(phase));
        put(screen, 1, NULL, "%s%-*s %s", phase->is_graph ? "graph " : "", phase->is_graph ? 4 : 10, phase->name,
            ggscope_text_string(&text));
    }
    ggscope_text_free(&text);
}

static void put_share(struct screen *screen, const char *label, uint64_t part, uint64_t whole)
{
    char bar[BAR_COLUMNS + 2] = " ";
    size_t room = screen->is_terminal && screen->columns > LABEL_COLUMNS + 8 ? screen->columns - LABEL_COLUMNS - 8 : 0;
    size_t length = (size_t)lround((double)(room < BAR_COLUMNS ? room : BAR_COLUMNS) * (double)part / (double)whole);
    memset(bar + 1, '|', length);
    put(screen, 1, NULL, "%-*s %6s%s", room || !screen->is_terminal ? LABEL_COLUMNS : 0, label,
        ggscope_quantity_percent(part, whole).text, length ? bar : "");
}

/* Of the wall time, or with --counts of the runs. */
static void put_shares(struct screen *screen, const struct ggscope_report *report)
{
    const struct ggscope_wall *wall = &report->wall;
    struct ggscope_text label = { 0 };
    for (size_t i = 0; i < wall->count; i++) {
        ggscope_text_truncate(&label, 0);
        ggscope_wall_part_label(&wall->parts[i], &label);
        if (wall->parts[i].device || wall->parts[i].elapsed_ns >= wall->whole_ns / LEAST_PART_SHOWN)
            put_share(screen, ggscope_text_string(&label), wall->parts[i].elapsed_ns, wall->whole_ns);
    }
    for (size_t i = 0; !wall->count && report->targets.trace_runs && i < report->targets.count; i++) {
        const struct ggscope_row *row = &report->targets.rows[i];
        ggscope_text_truncate(&label, 0);
        ggscope_text_printf(&label, "runs on %s", row->target);
        put_share(screen, ggscope_text_string(&label), row->runs - row->idle, report->targets.trace_runs);
    }
    ggscope_text_free(&label);
}

/* They share the rows that the table of ops can spare, but each gets its name and its fix. */
static void put_findings(struct screen *screen, const struct ggscope_top_frame *frame)
{
    const struct ggscope_advice *advice = &frame->advice;
    const struct ggscope_report_notes *notes = &frame->report.notes;
    if (advice->is_healthy)
        put(screen, 2, advice->is_complete ? GREEN : NULL, "%s", ggscope_text_string(&advice->summary));
    for (size_t i = 0; !advice->is_healthy && i < advice->count; i++) {
        const struct ggscope_advice_finding *finding = &advice->findings[i];
        size_t rows = screen->rows_left > LEAST_OP_ROWS ? (screen->rows_left - LEAST_OP_ROWS) / (advice->count - i) : 0;
        char share[72] = "";
        if (finding->is_harmless)
            continue;
        if (!isnan(finding->share))
            snprintf(share, sizeof share, " (%s)",
                     ggscope_quantity_percent(finding->elapsed_ns, frame->report.wall.whole_ns).text);
        put(screen, rows > 2 ? rows - 1 : 1, RED, "%s%s: %s", ggscope_finding_name(finding->id), share,
            ggscope_text_string(&finding->text));
        if (finding->fix.size)
            put(screen, 1, GREEN, "  Fix: %s", finding->fix.data);
    }
    for (size_t i = 0; i < notes->count && screen->rows_left > LEAST_OP_ROWS; i++)
        if (notes->items[i].tone == GGSCOPE_TONE_WARN || notes->items[i].tone == GGSCOPE_TONE_BAD)
            put(screen, 1, YELLOW, "%s", ggscope_text_string(&notes->items[i].text));
}

static void put_ops(struct screen *screen, const struct ggscope_summary *ops)
{
    size_t shown = 0, limit = screen->is_terminal ? SIZE_MAX : PLAIN_OPS;
    int op_columns = screen->columns < 60 ? 14 : 18;
    if (screen->rows_left < 3)
        return;
    put_gap(screen);
    put(screen, 1, BOLD, "%-*s %-10s %6s %10s %9s  %s", op_columns, "Op", "Target", "Time %", "Runs", "Avg us",
        "Cause");
    for (const struct ggscope_row *row = ops->rows; row < ops->rows + ops->count && shown < limit; row++) {
        const char *cause = ggscope_cause_name(row->cause);
        char share[32] = "-", average[32] = "-";
        if (row->runs == row->idle && !row->elapsed_ns)
            continue;
        if (!isnan(ggscope_row_share(ops, row)))
            snprintf(share, sizeof share, "%.1f", 100 * ggscope_row_share(ops, row));
        if (!isnan(ggscope_row_average_us(row)))
            snprintf(average, sizeof average, "%.1f", ggscope_row_average_us(row));
        put(screen, 1, !cause || row->cause == GGSCOPE_CAUSE_PLACEMENT ? NULL : RED, "%-*s %-10s %6s %10llu %9s%s%s",
            op_columns, row->op, row->target, share, (unsigned long long)row->runs, average, cause ? "  " : "",
            cause ? cause : "");
        shown++;
    }
}

static void put_work(struct screen *screen, const struct ggscope_top_frame *frame)
{
    put_title(screen, frame);
    put_gap(screen);
    if (!frame->report.targets.count) {
        put(screen, 2, NULL, "%s",
            frame->window->running_count ? "A graph is running. Work is counted when its split ends."
            : frame->window->split_count ? "Idle: nothing was computed in that time."
                                         : "Waiting for the first graph.");
        return;
    }
    put_phases(screen, &frame->report.phases);
    put_gap(screen);
    put_shares(screen, &frame->report);
    put_gap(screen);
    put_findings(screen, frame);
    put_ops(screen, &frame->ops);
}

/* Its last lines, at the foot of the screen. */
static void put_output(struct screen *screen, const char *output, size_t rows)
{
    const char *end = output + strlen(output), *start;
    while (end > output && end[-1] == '\n')
        end--;
    size_t count = 0;
    for (start = end; start > output && (start[-1] != '\n' || ++count < rows);)
        start--;
    while (screen->rows_left > rows)
        put_gap(screen);
    for (; start < end; start += strcspn(start, "\n") + 1)
        put(screen, 1, DIM, "%.*s", (int)strcspn(start, "\r\n"), start);
}

void ggscope_top_draw(const struct ggscope_top_frame *frame, const struct ggscope_terminal_size *size,
                      const char *output, struct ggscope_text *out)
{
    const char *no_colour = getenv("NO_COLOR");
    struct screen screen = { .out = out,
                             .columns = size ? size->columns : SIZE_MAX,
                             .rows_left = size ? size->rows : SIZE_MAX,
                             .is_terminal = size != NULL,
                             .has_colour = size && !(no_colour && *no_colour) };
    size_t output_rows = output && *output && size && size->rows >= 8 * OUTPUT_ROWS ? OUTPUT_ROWS : 0;
    screen.rows_left -= output_rows;
    if (frame->window)
        put_work(&screen, frame);
    else
        put(&screen, 1, NULL, "There is no trace to show.");
    screen.rows_left += output_rows;
    if (output_rows)
        put_output(&screen, output, output_rows);
    if (!size)
        ggscope_text_add_char(out, '\n');
    else if (screen.rows_left)
        ggscope_text_add(out, "\r\n\033[J");
    ggscope_text_free(&screen.line);
    ggscope_text_free(&screen.escaped);
}
