#include "verify/baseline.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "results/perf_rows.h"

enum ending {
    UNJUDGED = 0,
    PASSED = 1,
    ASSERTED = 2,
    FAILED = 4 /* otherwise; one overrun can be a wrong result in one run and a signal in the next */
};

static enum ending ending_of(const struct ggscope_verify_record *record)
{
    if (ggscope_verify_record_is_finding(record))
        return ggscope_outcome_is_assertion(&record->outcome) ? ASSERTED : FAILED;
    return record->outcome.result == GGSCOPE_ROW_PASS ? PASSED : UNJUDGED;
}

/* Without a record, the device's own key. */
static const char *make_key(struct ggscope_verify_baseline *baseline, const char *device,
                            const struct ggscope_verify_record *record)
{
    ggscope_text_truncate(&baseline->key, 0);
    ggscope_text_add_folded(&baseline->key, device);
    if (record) {
        ggscope_text_add(&baseline->key, "\n");
        ggscope_catalog_add_key(record->op, record->params, &baseline->key);
    }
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
    uint32_t id = ggscope_intern_add_string(&baseline->cases, make_key(baseline, row->device, &record), NULL);
    if (!fine || baseline->key.failed || id == GGSCOPE_NO_ID ||
        !GGSCOPE_RESERVE(baseline->endings, baseline->capacity, (size_t)id + 1))
        return ggscope_fail_memory(err);
    baseline->endings[id] |= (uint8_t)ending_of(&record);
    return GGSCOPE_OK;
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

const char *ggscope_baseline_absent_device(struct ggscope_verify_baseline *baseline,
                                           const struct ggscope_machine *machine)
{
    for (uint32_t id = 0; id < baseline->devices.count; id++) {
        const char *name = ggscope_intern_key(&baseline->devices, id);
        bool is_there = false;
        for (size_t i = 0; i < machine->device_count; i++)
            is_there |= strcmp(make_key(baseline, machine->devices[i].name, NULL), name) == 0;
        if (!is_there)
            return name;
    }
    return NULL;
}

enum ggscope_baseline_state ggscope_baseline_compare(struct ggscope_verify_baseline *baseline,
                                                     const struct ggscope_verify_record *record)
{
    if (baseline->devices.count == 0)
        return GGSCOPE_BASELINE_NONE;
    const char *key = make_key(baseline, record->device->name, record);
    uint32_t id = ggscope_intern_find(&baseline->cases, key, strlen(key));
    unsigned before = id == GGSCOPE_NO_ID ? UNJUDGED : baseline->endings[id];
    enum ending now = ending_of(record);
    baseline->matched_count += before != UNJUDGED;
    baseline->unmatched_count += id == GGSCOPE_NO_ID;
    if (now == UNJUDGED)
        return before & PASSED ? GGSCOPE_BASELINE_LOST : GGSCOPE_BASELINE_NONE;
    if (now == PASSED)
        return before & (ASSERTED | FAILED) ? GGSCOPE_BASELINE_MENDED : GGSCOPE_BASELINE_NONE;
    return before & (now | FAILED) ? GGSCOPE_BASELINE_OLD : GGSCOPE_BASELINE_NEW;
}

void ggscope_baseline_free(struct ggscope_verify_baseline *baseline)
{
    ggscope_intern_free(&baseline->cases);
    free(baseline->endings);
    ggscope_intern_free(&baseline->devices);
    ggscope_text_free(&baseline->key);
}
