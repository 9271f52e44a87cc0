#include "verify/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "ggml/traits.h"
#include "verify/environment.h"

static enum ggscope_status take_record(struct ggscope_verify_session *session,
                                       const struct ggscope_verify_record *record, bool is_new,
                                       struct ggscope_error *err)
{
    enum ggscope_status status = session->show(session, record, is_new, err);
    if (status == GGSCOPE_OK &&
        !ggscope_verify_summary_add(&session->summaries[record->device - session->machine.devices], record))
        return ggscope_fail_memory(err);
    return status;
}

static enum ggscope_status take_new_record(void *context, const struct ggscope_verify_record *unmarked,
                                           struct ggscope_error *err)
{
    struct ggscope_verify_session *session = context;
    struct ggscope_verify_record marked = *unmarked, *record = &marked;
    record->known = ggscope_known_identify(&record->outcome, record->device, &session->machine.ggml);
    record->baseline = ggscope_baseline_compare(&session->baseline, record);
    if (record->outcome.is_mistyped && session->has_typed_cases)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s(%.300s) %s", record->op, record->params,
                            record->outcome.detail);
    session->done_count++;
    enum ggscope_status status = session->journal ? ggscope_journal_add(session->journal, record, err) : GGSCOPE_OK;
    return status != GGSCOPE_OK ? status : take_record(session, record, true, err);
}

static const char *make_key(struct ggscope_verify_session *session, const char *device, const char *op,
                            const char *params)
{
    ggscope_text_truncate(&session->scratch, 0);
    ggscope_text_printf(&session->scratch, "%s\n%s\n%s", device, op, params);
    return ggscope_text_string(&session->scratch);
}

static bool has_key(const struct ggscope_intern *set, const char *key)
{
    return ggscope_intern_find(set, key, strlen(key)) != GGSCOPE_NO_ID;
}

static enum ggscope_status take_old_record(void *context, const struct ggscope_verify_record *record,
                                           struct ggscope_error *err)
{
    struct ggscope_verify_session *session = context;
    if (!session->is_selected[record->device - session->machine.devices] ||
        !has_key(&session->wanted, make_key(session, "", record->op, record->params)))
        return GGSCOPE_OK;
    bool is_new;
    const char *key = make_key(session, record->device->name, record->op, record->params);
    if (ggscope_intern_add_string(&session->resumed, key, &is_new) == GGSCOPE_NO_ID)
        return ggscope_fail_memory(err);
    struct ggscope_verify_record marked = *record;
    marked.baseline = ggscope_baseline_compare(&session->baseline, record);
    return is_new ? take_record(session, &marked, false, err) : GGSCOPE_OK;
}

enum ggscope_status ggscope_verify_session_open(struct ggscope_verify_session *session,
                                                struct ggscope_journal_options options, struct ggscope_error *err)
{
    options.seed = &session->run.setup.settings.seed;
    options.machine = &session->machine;
    options.record = take_old_record;
    options.warn = session->warn;
    options.context = session;
    const struct ggscope_case_list *cases = &session->selection.cases;
    for (size_t i = 0; options.resume && i < cases->count; i++) {
        const char *key = make_key(session, "", cases->items[i].op, cases->items[i].params);
        if (ggscope_intern_add_string(&session->wanted, key, NULL) == GGSCOPE_NO_ID)
            return ggscope_fail_memory(err);
    }
    return ggscope_journal_open(&options, &session->journal, err);
}

static int compare_texts(const void *left, const void *right)
{
    const struct ggscope_case *a = *(const struct ggscope_case *const *)left;
    const struct ggscope_case *b = *(const struct ggscope_case *const *)right;
    int by_op = strcmp(a->op, b->op);
    return by_op ? by_op : strcmp(a->params, b->params);
}

static enum ggscope_status verify_device(struct ggscope_verify_session *session, uint32_t index,
                                         struct ggscope_error *err)
{
    const struct ggscope_case_list *all = &session->selection.cases;
    const struct ggscope_machine_device *device = &session->machine.devices[index];
    struct ggscope_verify_run *run = &session->run;
    const struct ggscope_case **cases = calloc(all->count, sizeof *cases);
    struct ggscope_verify_environment environment;
    if (!ggscope_verify_environment_make(&environment, device) || !cases) {
        free(cases);
        ggscope_verify_environment_free(&environment);
        return ggscope_fail_memory(err);
    }
    if (environment.warning.status != GGSCOPE_OK) {
        ggscope_text_truncate(&session->scratch, 0);
        ggscope_text_printf(&session->scratch, "%s will be unobserved: %s", device->name, environment.warning.message);
        session->warn(session, ggscope_text_string(&session->scratch));
    }

    run->case_count = 0;
    for (const struct ggscope_case *item = all->items; item < all->items + all->count; item++)
        if (!session->resumed.count ||
            !has_key(&session->resumed, make_key(session, device->name, item->op, item->params)))
            cases[run->case_count++] = item;
    run->cases = cases;
    run->record = take_new_record;
    run->setup.device = device;
    run->setup.device_index = index;
    run->setup.environment = environment.settings;
    session->done_count = 0;
    session->start_ns = ggscope_now_ns();

    size_t job_count = run->job_count;
    run->job_count = device->is_remote ? 1 : job_count;
    /* Each worker compiles kernels for itself. A case's text starts with what chooses its kernel, such as the weights'
     * type or a head's size, so in this order a worker's stretch of the cases needs few. */
    if (run->job_count > 1 && ggscope_traits_of_backend(device->backend)->compiles_kernels)
        qsort(cases, run->case_count, sizeof *cases, compare_texts);
    enum ggscope_status status = ggscope_verify_run(run, err);
    run->job_count = job_count;
    ggscope_verify_environment_free(&environment);
    free(cases);
    return status;
}

enum ggscope_status ggscope_verify_session_run(struct ggscope_verify_session *session, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    for (uint32_t i = 0; i < session->machine.device_count && !*session->run.setup.stop; i++) {
        struct ggscope_error problem;
        if (!session->is_selected[i] || verify_device(session, i, &problem) == GGSCOPE_OK)
            continue;
        if (status != GGSCOPE_OK)
            session->warn(session, err->message);
        status = ggscope_fail(err, problem.status, "%s", problem.message);
        if (status != GGSCOPE_ERR_GGML)
            break;
    }
    for (size_t i = 0; i < session->machine.device_count; i++)
        ggscope_verify_summary_finish(&session->summaries[i]);
    return status;
}

void ggscope_verify_session_free(struct ggscope_verify_session *session)
{
    ggscope_journal_close(session->journal);
    ggscope_baseline_free(&session->baseline);
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES; i++)
        ggscope_verify_summary_free(&session->summaries[i]);
    ggscope_intern_free(&session->resumed);
    ggscope_intern_free(&session->wanted);
    ggscope_text_free(&session->scratch);
    ggscope_selection_free(&session->selection);
}
