/* `ggscope tune --list` and `--clear`. They need no ggml. */
#include "tune/cache.h"
#include "cli/tune/tune.h"
#include "output/escape.h"
#include "tune/marker.h"

struct listing {
    struct ggscope_tune_run *run;
    struct ggscope_printer *printer;
    json_t *choices; /* for json and html; otherwise NULL */
    size_t count;
    struct ggscope_setting last_setting;
};

/* People get the setting as a heading. */
#define COLUMNS(X)                                                                                             \
    X("family", "Family", TEXT, .text = family->name)                                                          \
    X("shape", "Shape", TEXT, .text = shape)                                                                   \
    X("choice", "Choice", TEXT, .text = family->candidates[decision->choice], .is_null = decision->is_pending) \
    X("date", "Date", TEXT, .text = entry->date)                                                               \
    X("why", "Why", TEXT, .text = decision->why)                                                               \
    X("device", NULL, TEXT, .text = entry->setting.device)                                                     \
    X("driver", NULL, TEXT, .text = entry->setting.driver)                                                     \
    X("ggml", NULL, TEXT, .text = entry->setting.ggml)                                                         \
    X("threads", NULL, INTEGER, .integer = entry->setting.threads)                                             \
    X("environment", NULL, TEXT, .text = entry->setting.environment)                                           \
    X("min_gain", NULL, REAL, .real = entry->setting.min_gain)

static bool passes(const struct ggscope_entry *entry, void *user)
{
    const struct ggscope_tune_run *run = user;
    const struct ggscope_tune_shape *shape = &entry->decision.shape;

    if (run->given.count)
        return ggscope_intern_find(&run->given.set, shape, sizeof *shape) != GGSCOPE_NO_ID;
    return !run->family || run->family == ggscope_shape_family(shape);
}

static json_t *entry_json(const struct ggscope_entry *entry)
{
    const struct ggscope_setting *setting = &entry->setting;
    json_t *choice = ggscope_tune_choice_json(&entry->decision, setting->device);

    if (entry->decision.is_pending)
        json_object_set_new(choice, "choice", json_null());
    json_object_set_new(choice, "driver", ggscope_json_text(setting->driver));
    json_object_set_new(choice, "ggml", ggscope_json_text(setting->ggml));
    json_object_set_new(choice, "threads", json_integer(setting->threads));
    json_object_set_new(choice, "environment", ggscope_json_text(setting->environment));
    json_object_set_new(choice, "min_gain", json_real(setting->min_gain));
    json_object_set_new(choice, "date", ggscope_json_text(entry->date));
    return choice;
}

static void start_section(struct listing *listing, const struct ggscope_setting *setting)
{
    struct ggscope_text line = { 0 };

    ggscope_text_printf(&line, "ggml %s; driver %s; gain above %g%%", setting->ggml, setting->driver,
                        100 * setting->min_gain);
    if (setting->threads)
        ggscope_text_printf(&line, "; threads %d", setting->threads);
    if (setting->environment[0])
        ggscope_text_printf(&line, "; %s", setting->environment);
    ggscope_printer_heading(listing->printer, "%s", setting->device);
    ggscope_printer_note(listing->printer, GGSCOPE_TONE_DIM, "%s", ggscope_text_string(&line));
    GGSCOPE_PRINT_TABLE(listing->printer, "choices", COLUMNS);
    ggscope_text_free(&line);
    listing->last_setting = *setting;
}

static void list_entry(const struct ggscope_entry *entry, void *user)
{
    struct listing *listing = user;
    const struct ggscope_decision *decision = &entry->decision;
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];

    if (!passes(entry, listing->run))
        return;
    bool is_new_setting = listing->count++ == 0 || !ggscope_setting_equals(&entry->setting, &listing->last_setting);
    if (listing->choices) {
        json_array_append_new(listing->choices, entry_json(entry));
        return;
    }
    if (is_new_setting && ggscope_printer_is_for_people(listing->printer))
        start_section(listing, &entry->setting);

    ggscope_shape_format(&decision->shape, shape);
    GGSCOPE_PRINT_ROW(listing->printer, COLUMNS);
}

enum ggscope_status ggscope_tune_list(struct ggscope_printer *printer, struct ggscope_tune_run *run,
                                      struct ggscope_error *err)
{
    const char *path = run->settings.cache_path;
    struct listing listing = { .run = run, .printer = printer };

    /* A first pass, so that nothing is printed of a file that is refused. */
    ggscope_marker_collect(path);
    enum ggscope_status status = ggscope_cache_read(path, NULL, NULL, err);
    if (status == GGSCOPE_ERR_INPUT)
        ggscope_warn("%s", err->message);
    else if (status != GGSCOPE_OK)
        return status;

    if (ggscope_printer_is_document(printer)) {
        if (!(listing.choices = json_array()))
            return ggscope_fail_memory(err);
    } else if (!ggscope_printer_is_for_people(printer)) {
        GGSCOPE_PRINT_TABLE(printer, "choices", COLUMNS);
    }
    ggscope_cache_read(path, list_entry, &listing, NULL);
    ggscope_printer_value(printer, "cache", ggscope_json_text(path));
    if (listing.choices)
        ggscope_printer_value(printer, "choices", listing.choices);
    ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%zu choice%s in %s", listing.count, ggscope_plural(listing.count),
                         path);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_tune_clear(struct ggscope_printer *printer, struct ggscope_tune_run *run,
                                       struct ggscope_error *err)
{
    const char *path = run->settings.cache_path;
    size_t removed = 0;

    ggscope_marker_collect(path);
    enum ggscope_status status = ggscope_cache_remove(path, run->family ? passes : NULL, run, &removed, err);
    if (status != GGSCOPE_OK)
        return ggscope_fail(err, status, "nothing was cleared: %s", err->message);
    ggscope_printer_value(printer, "cache", ggscope_json_text(path));
    ggscope_printer_value(printer, "removed", json_integer((json_int_t)removed));
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Removed %zu choice%s from %s", removed, ggscope_plural(removed),
                         path);
    return GGSCOPE_OK;
}
