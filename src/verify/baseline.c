#include "verify/baseline.h"

#include <string.h>

#include "catalog/catalog.h"
#include "results/perf_rows.h"

/* Without a record, the device's own key. */
static const char *make_key(struct ggscope_verify_baseline *baseline, const char *device,
                            const struct ggscope_verify_record *record)
{
    ggscope_text_truncate(&baseline->key, 0);
    ggscope_text_add_folded(&baseline->key, device);
    ggscope_text_add(&baseline->key, "\n");
    if (record)
        ggscope_catalog_add_key(record->op, record->params, &baseline->key);
    return ggscope_text_string(&baseline->key);
}

static enum ggscope_status take_row(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    struct ggscope_verify_baseline *baseline = context;
    if (row->verdict == GGSCOPE_ROW_NOT_RUN || ggscope_perf_is_row(row))
        return GGSCOPE_OK;
    const struct ggscope_verify_record record = ggscope_verify_record_read(row);
    bool fine =
        ggscope_intern_add_string(&baseline->devices, make_key(baseline, row->device, NULL), NULL) != GGSCOPE_NO_ID;
    if (fine && ggscope_verify_record_is_finding(&record))
        fine = ggscope_intern_add_string(&baseline->failures, make_key(baseline, row->device, &record), NULL) !=
               GGSCOPE_NO_ID;
    return fine && !baseline->key.failed ? GGSCOPE_OK : ggscope_fail_memory(err);
}

enum ggscope_status ggscope_baseline_load(struct ggscope_verify_baseline *baseline, const char *path,
                                          void (*warn)(void *context, const char *message), struct ggscope_error *err)
{
    const struct ggscope_result_reader reader = { .row = take_row, .context = baseline, .warn = warn };
    enum ggscope_status status = ggscope_results_read(&path, 1, &reader, err);
    if (status == GGSCOPE_OK && baseline->devices.count == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s holds no results of verify; a baseline is what `ggscope verify --save FILE` wrote",
                            path);
    return status;
}

bool ggscope_baseline_has_device(struct ggscope_verify_baseline *baseline, const char *name)
{
    const char *key = make_key(baseline, name, NULL);
    return ggscope_intern_find(&baseline->devices, key, strlen(key)) != GGSCOPE_NO_ID;
}

enum ggscope_baseline_state ggscope_baseline_compare(struct ggscope_verify_baseline *baseline,
                                                     const struct ggscope_verify_record *record)
{
    if (baseline->devices.count == 0)
        return GGSCOPE_BASELINE_NONE;
    const char *key = make_key(baseline, record->device->name, record);
    bool had_failed = ggscope_intern_find(&baseline->failures, key, strlen(key)) != GGSCOPE_NO_ID;
    if (ggscope_verify_record_is_finding(record))
        return had_failed ? GGSCOPE_BASELINE_OLD : GGSCOPE_BASELINE_NEW;
    return had_failed && record->outcome.result == GGSCOPE_ROW_PASS ? GGSCOPE_BASELINE_MENDED : GGSCOPE_BASELINE_NONE;
}

void ggscope_baseline_free(struct ggscope_verify_baseline *baseline)
{
    ggscope_intern_free(&baseline->failures);
    ggscope_intern_free(&baseline->devices);
    ggscope_text_free(&baseline->key);
}
