/* What a report leads with: the findings, the mended command, and where the wall time went. */
#include "cli/report/view.h"

#include <math.h>
#include <string.h>

#include "base/secrets.h"
#include "output/escape.h"

/* People are not shown parts of the wall time below one in so many. */
#define LEAST_PART_SHOWN 200

static void tell_finding(struct ggscope_printer *printer, const struct ggscope_report *report,
                         const struct ggscope_advice_finding *finding, size_t number)
{
    bool has_share = !isnan(finding->share) && !finding->is_harmless;
    ggscope_printer_note(printer, finding->is_harmless ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_BAD, "%zu. %s%s%s%s", number,
                         ggscope_finding_name(finding->id), has_share ? ": " : "",
                         has_share ? ggscope_quantity_percent(finding->elapsed_ns, report->wall.whole_ns).text : "",
                         has_share ? " of the wall time" : "");
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "   %s", ggscope_text_string(&finding->text));
    const char *fix = ggscope_text_string(&finding->fix);
    if (*fix)
        ggscope_printer_note(printer, GGSCOPE_TONE_GOOD, "   Fix%s: %s",
                             ggscope_starts_with(fix, "PARAMETER ") ? ", in the model's Modelfile" : "", fix);
}

/* A block of code is printed as it is, so what came from the file is made harmless here, line by line. */
static void tell_command(struct ggscope_printer *printer, const char *command)
{
    struct ggscope_text line = { 0 }, block = { 0 };
    for (const char *at = command; *at; at += line.size + (at[line.size] != '\0')) {
        ggscope_text_truncate(&line, 0);
        ggscope_text_add_bytes(&line, at, strcspn(at, "\n"));
        if (line.failed)
            break;
        ggscope_text_add(&block, at > command ? "\n" : "");
        ggscope_escape_console(&block, ggscope_text_string(&line));
    }
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Your command with the fixes in%s:",
                         strstr(command, GGSCOPE_HIDDEN) ? " (put your secrets back for " GGSCOPE_HIDDEN ")" : "");
    ggscope_printer_code(printer, ggscope_text_string(&block));
    if (strchr(command, '\n') || strcmp(command, ggscope_text_string(&block)) != 0)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM,
                             "An argument has line breaks or control characters; --output json has them exactly.");
    ggscope_text_free(&line);
    ggscope_text_free(&block);
}

#define FINDING_COLUMNS(X)                                             \
    X("id", NULL, TEXT, .text = ggscope_finding_name(finding->id))     \
    X("text", NULL, TEXT, .text = ggscope_text_string(&finding->text)) \
    X("share", NULL, REAL, .real = finding->share)                     \
    X("fix", NULL, TEXT, .text = finding->fix.size ? finding->fix.data : NULL)

void ggscope_report_inform_findings(const struct ggscope_advice *advice)
{
    for (size_t i = 0; !advice->is_healthy && i < advice->count; i++) {
        const struct ggscope_advice_finding *finding = &advice->findings[i];
        ggscope_inform("%s: %s%s%s", ggscope_finding_name(finding->id), ggscope_text_string(&finding->text),
                       finding->fix.size ? " Fix: " : "", ggscope_text_string(&finding->fix));
    }
}

void ggscope_report_print_findings(struct ggscope_printer *printer, const struct ggscope_report *report,
                                   const struct ggscope_advice *advice, bool is_brief)
{
    if (ggscope_printer_format(printer) == GGSCOPE_FORMAT_CSV) {
        ggscope_report_inform_findings(advice);
    } else if (!ggscope_printer_is_for_people(printer)) {
        GGSCOPE_PRINT_TABLE(printer, "findings", FINDING_COLUMNS);
        for (size_t i = 0; i < advice->count; i++) {
            const struct ggscope_advice_finding *finding = &advice->findings[i];
            GGSCOPE_PRINT_ROW(printer, FINDING_COLUMNS);
        }
        ggscope_printer_value(printer, "command",
                              ggscope_json_text(advice->command.size ? advice->command.data : NULL));
        ggscope_printer_value(printer, "healthy",
                              advice->is_healthy && !advice->is_complete ? json_null()
                                                                         : json_boolean(advice->is_healthy));
        ggscope_printer_value(printer, "summary", ggscope_json_text(ggscope_text_string(&advice->summary)));
    } else if (is_brief || advice->is_healthy) {
        ggscope_printer_note(printer,
                             !advice->is_healthy   ? GGSCOPE_TONE_BAD
                             : advice->is_complete ? GGSCOPE_TONE_GOOD
                                                   : GGSCOPE_TONE_PLAIN,
                             "%s", ggscope_text_string(&advice->summary));
    } else {
        ggscope_printer_heading(printer, "Findings");
        for (size_t i = 0; i < advice->count; i++)
            tell_finding(printer, report, &advice->findings[i], i + 1);
        if (advice->command.size)
            tell_command(printer, advice->command.data);
    }
}

static void tell_wall(struct ggscope_printer *printer, const struct ggscope_wall *wall)
{
    struct ggscope_text line = { 0 };
    for (const struct ggscope_wall_part *part = wall->parts; part < wall->parts + wall->count; part++) {
        if (part->elapsed_ns < wall->whole_ns / LEAST_PART_SHOWN)
            continue;
        ggscope_text_printf(&line, "%s%s%s ", line.size ? ", " : "", part->is_estimated ? "about " : "",
                            ggscope_quantity_percent(part->elapsed_ns, wall->whole_ns).text);
        ggscope_wall_part_label(part, &line);
    }
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s %s: %s.",
                         wall->overlaps ? "Times that overlap, in all" : "Wall time",
                         ggscope_quantity_duration(wall->whole_ns).text, ggscope_text_string(&line));
    ggscope_text_free(&line);
}

#define WALL_COLUMNS(X)                                                               \
    X("part", NULL, TEXT, .text = ggscope_wall_kind_name(part->kind))                 \
    X("device", NULL, TEXT, .text = part->device ? part->device->name : NULL)         \
    X("label", NULL, TEXT, .text = ggscope_text_string(&label))                       \
    X("total_us", NULL, REAL, .real = (double)part->elapsed_ns / 1e3)                 \
    X("share", NULL, REAL, .real = (double)part->elapsed_ns / (double)wall->whole_ns) \
    X("estimated", NULL, BOOLEAN, .integer = part->is_estimated)

void ggscope_report_print_wall(struct ggscope_printer *printer, const struct ggscope_wall *wall)
{
    struct ggscope_text label = { 0 };
    if (ggscope_printer_is_for_people(printer) && wall->count)
        tell_wall(printer, wall);
    GGSCOPE_PRINT_TABLE(printer, "wall", WALL_COLUMNS);
    for (size_t i = 0; i < wall->count; i++) {
        const struct ggscope_wall_part *part = &wall->parts[i];
        ggscope_text_truncate(&label, 0);
        ggscope_wall_part_label(part, &label);
        GGSCOPE_PRINT_ROW(printer, WALL_COLUMNS);
    }
    ggscope_text_free(&label);
}
