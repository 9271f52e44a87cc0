/* `ggscope tune` for programs: nested for json and html, and one flat row for each candidate for csv and sql. */
#include <math.h>
#include <string.h>

#include "cli/tune/tune.h"
#include "output/escape.h"

static double spread_us(const struct ggscope_finding *finding)
{
    return finding->samples > 1 ? finding->spread_us : NAN;
}

static double if_judged(const struct ggscope_finding *finding, double value)
{
    return finding->outcome == GGSCOPE_OUTCOME_VALID || finding->outcome == GGSCOPE_OUTCOME_WRONG ? value : NAN;
}

/* A candidate that was never run is neither valid nor invalid. */
static bool validity_is_known(const struct ggscope_finding *finding)
{
    return finding->outcome == GGSCOPE_OUTCOME_VALID || ggscope_finding_is_broken(finding);
}

static json_t *real_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *candidate_json(const struct ggscope_finding *finding, const char *name)
{
    json_t *valid = validity_is_known(finding) ? json_boolean(finding->outcome == GGSCOPE_OUTCOME_VALID) : json_null();
    json_t *memory = finding->memory_bytes ? json_integer((json_int_t)finding->memory_bytes) : json_null();

    return json_pack("{s:s, s:o, s:s, s:o, s:o, s:i, s:o, s:o, s:o, s:o}", "name", name, "valid", valid, "outcome",
                     ggscope_outcome_names[finding->outcome], "median_us", real_json(ggscope_tune_median_us(finding)),
                     "spread_us", real_json(spread_us(finding)), "samples", finding->samples, "memory_bytes", memory,
                     "error", real_json(if_judged(finding, finding->error)), "tolerance",
                     real_json(if_judged(finding, finding->tolerance)), "detail",
                     ggscope_json_text(finding->detail[0] ? finding->detail : NULL));
}

static json_t *decision_json(const struct ggscope_decision *decision, const char *shape, const char *device)
{
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);

    return json_pack("{s:s, s:s*, s:o, s:s, s:b, s:o, s:s, s:[o, o], s:f, s:f}", "family", family->name, "shape", shape,
                     "device", ggscope_json_text(device), "choice", family->candidates[decision->choice], "cached",
                     decision->cached, "why", ggscope_json_text(decision->why), "basis",
                     ggscope_basis_names[decision->basis], "candidates",
                     candidate_json(&decision->findings[GGSCOPE_OFF], family->candidates[GGSCOPE_OFF]),
                     candidate_json(&decision->findings[GGSCOPE_ON], family->candidates[GGSCOPE_ON]), "probe_ms",
                     decision->probe_ms, "compile_ms", decision->compile_ms);
}

json_t *ggscope_tune_choice_json(const struct ggscope_decision *decision, const char *device)
{
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];

    ggscope_shape_format(&decision->shape, shape);
    return decision_json(decision, shape, device);
}

static bool is_workload(const struct ggscope_tune_group *group)
{
    return strcmp(group->shapes.source, "workload") == 0;
}

static json_t *time_json(double us)
{
    return us > 0 ? json_real(us) : json_null();
}

static json_t *item_json(const struct ggscope_tune_group *group, size_t index)
{
    const struct ggscope_tune_item *item = &group->shapes.items[index];
    const char *const *names = ggscope_shape_family(&item->shape)->candidates;
    json_t *choice = ggscope_tune_choice_json(&group->shapes.items[index].decision, group->device->name);

    if (is_workload(group)) {
        json_object_set_new(choice, "runs", json_integer((json_int_t)ggscope_tune_item_runs(item)));
        json_object_set_new(choice, "traced_runs",
                            json_pack("{s:I, s:I}", names[GGSCOPE_OFF], (json_int_t)item->traced_runs[GGSCOPE_OFF],
                                      names[GGSCOPE_ON], (json_int_t)item->traced_runs[GGSCOPE_ON]));
        json_object_set_new(choice, "traced_run_us",
                            json_pack("{s:o, s:o}", names[GGSCOPE_OFF], time_json(item->traced_us[GGSCOPE_OFF]),
                                      names[GGSCOPE_ON], time_json(item->traced_us[GGSCOPE_ON])));
        json_object_set_new(choice, "agrees",
                            item->agreement == GGSCOPE_UNCHECKED ? json_null()
                                                                 : json_boolean(item->agreement == GGSCOPE_AGREES));
        json_object_set_new(choice, "advised", json_boolean(!item->lacks_advice));
    }
    return choice;
}

static json_t *verdict_json(const struct ggscope_tune_group *group)
{
    json_t *verdict = decision_json(&group->overall, NULL, group->device->name);

    json_object_set_new(verdict, "shapes", json_integer((json_int_t)group->shapes.count));
    json_object_set_new(verdict, "source", json_string(group->shapes.source));
    if (is_workload(group)) {
        struct ggscope_tune_saving saving = ggscope_tune_saving(group);
        json_object_set_new(verdict, "traced_us", real_json(saving.traced_us));
        json_object_set_new(verdict, "saved_us", real_json(saving.by_choices_us));
        json_object_set_new(verdict, "saved_by_switch_us", real_json(saving.by_switch_us));
        json_object_set_new(verdict, "advised", json_boolean(!group->lacks_advice));
    }
    return verdict;
}

static json_t *device_json(const struct ggscope_machine_device *device)
{
    return json_pack("{s:o, s:o, s:o, s:o}", "name", ggscope_json_text(device->name), "backend",
                     ggscope_json_text(device->backend), "description", ggscope_json_text(device->description),
                     "driver", ggscope_json_text(device->driver.version));
}

static json_t *settings_json(const struct ggscope_tune_settings *settings)
{
    const struct ggscope_tuner_options *options = &settings->options;

    return json_pack("{s:s, s:i, s:f, s:f, s:o, s:o}", "mode", ggscope_mode_names[options->mode], "threads",
                     options->threads, "min_gain", options->min_gain, "time_limit_s", options->time_limit_s,
                     "memory_limit_bytes",
                     options->memory_limit ? json_integer((json_int_t)options->memory_limit) : json_null(), "cache",
                     ggscope_json_text(settings->cache_path[0] ? settings->cache_path : NULL));
}

static void print_document(struct ggscope_printer *printer, const struct ggscope_tune_run *run)
{
    const struct ggscope_tune_group *groups = run->groups;
    json_t *devices = json_array();
    json_t *choices = json_array();
    json_t *verdicts = json_array();

    for (size_t i = 0; i < run->group_count; i++) {
        if (i == 0 || groups[i].device != groups[i - 1].device)
            json_array_append_new(devices, device_json(groups[i].device));
        for (size_t item = 0; item < groups[i].shapes.count; item++)
            json_array_append_new(choices, item_json(&groups[i], item));
        json_array_append_new(verdicts, verdict_json(&groups[i]));
    }
    ggscope_printer_value(printer, "ggml", ggscope_identity_json(&run->machine.ggml));
    ggscope_printer_value(printer, "settings", settings_json(&run->settings));
    ggscope_printer_value(printer, "devices", devices);
    ggscope_printer_value(printer, "choices", choices);
    ggscope_printer_value(printer, "verdicts", verdicts);
}

#define COLUMNS(X)                                                                                                 \
    X("family", NULL, TEXT, .text = family->name)                                                                  \
    X("shape", NULL, TEXT, .text = shape)                                                                          \
    X("device", NULL, TEXT, .text = group->device->name)                                                           \
    X("runs", NULL, INTEGER, .integer = (int64_t)ggscope_tune_item_runs(&group->shapes.items[index]),              \
      .is_null = !is_workload(group))                                                                              \
    X("choice", NULL, TEXT, .text = family->candidates[decision->choice])                                          \
    X("cached", NULL, BOOLEAN, .integer = decision->cached)                                                        \
    X("why", NULL, TEXT, .text = decision->why)                                                                    \
    X("candidate", NULL, TEXT, .text = family->candidates[side])                                                   \
    X("valid", NULL, BOOLEAN, .integer = finding->outcome == GGSCOPE_OUTCOME_VALID,                                \
      .is_null = !validity_is_known(finding))                                                                      \
    X("outcome", NULL, TEXT, .text = ggscope_outcome_names[finding->outcome])                                      \
    X("median_us", NULL, REAL, .real = ggscope_tune_median_us(finding))                                            \
    X("spread_us", NULL, REAL, .real = spread_us(finding))                                                         \
    X("samples", NULL, INTEGER, .integer = finding->samples)                                                       \
    X("memory_bytes", NULL, INTEGER, .integer = (int64_t)finding->memory_bytes, .is_null = !finding->memory_bytes) \
    X("error", NULL, REAL, .real = if_judged(finding, finding->error))                                             \
    X("tolerance", NULL, REAL, .real = if_judged(finding, finding->tolerance))

static void print_rows(struct ggscope_printer *printer, const struct ggscope_tune_group *group, size_t index)
{
    const struct ggscope_decision *decision = &group->shapes.items[index].decision;
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];

    ggscope_shape_format(&decision->shape, shape);
    for (int side = 0; side < 2; side++) {
        const struct ggscope_finding *finding = &decision->findings[side];
        GGSCOPE_PRINT_ROW(printer, COLUMNS);
    }
}

void ggscope_tune_print_data(struct ggscope_printer *printer, const struct ggscope_tune_run *run)
{
    if (ggscope_printer_is_document(printer)) {
        print_document(printer, run);
        return;
    }
    GGSCOPE_PRINT_TABLE(printer, "choices", COLUMNS);
    for (size_t i = 0; i < run->group_count; i++) {
        for (size_t item = 0; item < run->groups[i].shapes.count; item++)
            print_rows(printer, &run->groups[i], item);
    }
}
