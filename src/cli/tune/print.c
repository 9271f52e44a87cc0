/* `ggscope tune` for people: a table for each device and family. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "cli/tune/tune.h"

static enum ggscope_tone tone_of(const struct ggscope_decision *decision)
{
    enum ggscope_log_level level = ggscope_decision_level(decision);

    return level == GGSCOPE_LOG_ERROR     ? GGSCOPE_TONE_BAD
           : level == GGSCOPE_LOG_WARNING ? GGSCOPE_TONE_WARN
                                          : GGSCOPE_TONE_PLAIN;
}

static struct ggscope_cell time_cell(const struct ggscope_decision *decision, enum ggscope_side side,
                                     struct ggscope_text *text)
{
    const struct ggscope_finding *finding = &decision->findings[side];

    if (finding->outcome == GGSCOPE_OUTCOME_NOT_RUN)
        return (struct ggscope_cell){ .is_null = true };
    if (!finding->samples || finding->median_us <= 0)
        return (struct ggscope_cell){ .text = ggscope_outcome_names[finding->outcome],
                                      .tone =
                                          ggscope_finding_is_broken(finding) ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_DIM };
    ggscope_text_add_microseconds(text, finding->median_us);
    if (finding->samples > 1)
        ggscope_text_printf(text, " ±%.0f%%", 100 * finding->spread_us / finding->median_us);
    return (struct ggscope_cell){ .text = ggscope_text_string(text),
                                  .tone = side == decision->choice ? GGSCOPE_TONE_GOOD : GGSCOPE_TONE_PLAIN };
}

static void print_row(struct ggscope_printer *printer, const struct ggscope_tune_item *item)
{
    const struct ggscope_decision *decision = &item->decision;
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];
    struct ggscope_text times[2] = { { 0 } };
    struct ggscope_text memory = { 0 };
    struct ggscope_text why = { 0 };
    struct ggscope_text traced = { 0 };

    ggscope_shape_format(&decision->shape, shape);
    for (int side = 0; side < 2; side++) {
        ggscope_text_add(&memory, side ? " / " : "");
        if (decision->findings[side].memory_bytes)
            ggscope_text_add_size(&memory, decision->findings[side].memory_bytes);
        else
            ggscope_text_add(&memory, "-");
        if (item->traced_us[side] > 0) {
            ggscope_text_printf(&traced, "%s%s ", traced.size ? ", " : "",
                                ggscope_shape_family(&item->shape)->candidates[side]);
            ggscope_text_add_microseconds(&traced, item->traced_us[side]);
        }
    }
    ggscope_text_printf(&why, "%s%s", decision->why, decision->cached ? " (cached)" : "");
    const struct ggscope_cell cells[] = {
        { .text = shape },
        { .integer = (int64_t)ggscope_tune_item_runs(item) },
        { .text = ggscope_text_string(&traced), .is_null = !traced.size },
        time_cell(decision, GGSCOPE_OFF, &times[GGSCOPE_OFF]),
        time_cell(decision, GGSCOPE_ON, &times[GGSCOPE_ON]),
        { .text = ggscope_text_string(&memory) },
        { .text = ggscope_shape_family(&decision->shape)->candidates[decision->choice], .is_null = item->lacks_advice },
        { .text = ggscope_text_string(&why), .tone = item->lacks_advice ? GGSCOPE_TONE_WARN : tone_of(decision) },
    };
    ggscope_printer_row(printer, cells);
    ggscope_text_free(&times[GGSCOPE_OFF]);
    ggscope_text_free(&times[GGSCOPE_ON]);
    ggscope_text_free(&memory);
    ggscope_text_free(&why);
    ggscope_text_free(&traced);
}

static void add_saving(struct ggscope_text *line, const char *how, double traced_us, double saved_us)
{
    if (isnan(saved_us))
        return;
    if (saved_us == 0) {
        ggscope_text_printf(line, " %s would save nothing.", how);
        return;
    }
    ggscope_text_printf(line, " %s would %s ", how, saved_us > 0 ? "save" : "add");
    ggscope_text_add_microseconds(line, fabs(saved_us));
    ggscope_text_printf(line, " (%.0f%%).", 100 * fabs(saved_us) / traced_us);
}

static void print_saving(struct ggscope_printer *printer, const struct ggscope_tune_group *group)
{
    struct ggscope_tune_saving saving = ggscope_tune_saving(group);
    struct ggscope_text line = { 0 };
    size_t disagreeing = 0;

    if (isnan(saving.traced_us) || isnan(saving.by_choices_us)) {
        ggscope_text_add(&line, "The time saved is unknown, since not every traced form was timed here.");
    } else {
        ggscope_text_add(&line,
                         saving.is_traced ? "In the trace these runs took " : "In the traced forms these runs take ");
        ggscope_text_add_microseconds(&line, saving.traced_us);
        ggscope_text_add(&line, ".");
        add_saving(&line, "The choices", saving.traced_us, saving.by_choices_us);
        add_saving(&line, "One switch", saving.traced_us, saving.by_switch_us);
    }
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s", ggscope_text_string(&line));
    ggscope_text_free(&line);

    for (size_t i = 0; i < group->shapes.count; i++)
        disagreeing += group->shapes.items[i].agreement == GGSCOPE_DISAGREES;
    if (disagreeing)
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN,
                             "The probes disagree with the trace at %zu of %zu shapes. Other threads, another ggml, a "
                             "busy machine or cold caches can cause that.",
                             disagreeing, group->shapes.count);
    if (!saving.is_checked)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM,
                             "Probes are stand-ins, and the trace has no times on this device to check these against.");
}

void ggscope_tune_print_group(void *printer, const struct ggscope_tune_group *group)
{
    if (!ggscope_printer_is_for_people(printer))
        return;
    const struct ggscope_family *family = ggscope_shape_family(&group->overall.shape);
    bool is_workload = strcmp(group->shapes.source, "workload") == 0;
    bool is_set = !is_workload && strcmp(group->shapes.source, "given") != 0;
    const struct ggscope_column columns[] = {
        { .title = "Shape" },
        { .title = is_workload ? "Runs" : NULL, .kind = GGSCOPE_KIND_INTEGER },
        { .title = is_workload ? "Traced" : NULL },
        { .title = family->candidates[GGSCOPE_OFF] },
        { .title = family->candidates[GGSCOPE_ON] },
        { .title = "Memory" },
        { .title = "Choice" },
        { .title = "Why" },
    };

    ggscope_printer_heading(printer, "%s on %s (%s)%s%s%s", family->name, group->device->name,
                            group->device->description, is_set ? ", " : "", is_set ? group->shapes.source : "",
                            is_set ? " shapes" : "");
    ggscope_printer_table(printer, "choices", columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < group->shapes.count; i++)
        print_row(printer, &group->shapes.items[i]);
    if (group->shapes.count > 1 && group->lacks_advice)
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN, "With one switch for all of these: %s.", group->overall.why);
    else if (group->shapes.count > 1)
        ggscope_printer_note(printer, tone_of(&group->overall), "With one switch for all of these: %s (%s).",
                             family->candidates[group->overall.choice], group->overall.why);
    if (is_workload)
        print_saving(printer, group);
    ggscope_printer_flush(printer);
}
