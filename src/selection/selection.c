#include "selection/selection.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/suggest.h"
#include "catalog/catalog.h"
#include "node/op_list.h"
#include "node/pairs.h"
#include "record/read/workload.h"
#include "results/reader.h"
#include "selection/op_filter.h"
#include "selection/test_file.h"

/* Followed by the -o list, by nothing, or by a NUL and a test file's path and text. The reply is a struct
 * ggscope_error, warnings that end with a NUL, and an encoded list. */
#define CATALOG_REQUEST "catalogue"

/* Adds a case, or only its count if it is there already. Earlier sources brought `earlier_count` distinct ones. */
static bool add_item(struct ggscope_selection *selection, const struct ggscope_case *item, uint32_t earlier_count,
                     struct ggscope_text *key)
{
    bool added = false;
    ggscope_text_truncate(key, 0);
    ggscope_text_add_bytes(key, item->op, strlen(item->op) + 1);
    ggscope_text_add(key, item->params);
    uint32_t id = key->failed ? GGSCOPE_NO_ID : ggscope_intern_add(&selection->seen, key->data, key->size, &added);
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(selection->places, selection->place_capacity, (size_t)id + 1))
        return false;
    if (added)
        selection->places[id] = selection->cases.count;
    if (added || (selection->keeps_repeats && id >= earlier_count))
        return ggscope_case_list_add(&selection->cases, item->op, item->params, item->count);
    selection->cases.items[selection->places[id]].count += item->count;
    return true;
}

/* Takes over `list`, even after an earlier failure, which it passes on. */
static enum ggscope_status add_list(struct ggscope_selection *selection, struct ggscope_case_list *list,
                                    enum ggscope_status status, struct ggscope_error *err)
{
    struct ggscope_text key = { 0 };
    uint32_t earlier_count = selection->seen.count;
    selection->has_source = true;
    for (size_t i = 0; i < list->count && status == GGSCOPE_OK; i++)
        if (!add_item(selection, &list->items[i], earlier_count, &key))
            status = ggscope_fail_memory(err);
    ggscope_text_free(&key);
    ggscope_case_list_free(list);
    return status;
}

enum ggscope_status ggscope_selection_add_case(struct ggscope_selection *selection, const char *text,
                                               struct ggscope_error *err)
{
    struct ggscope_case_list list = { 0 };
    struct ggscope_error cause;
    enum ggscope_status status = ggscope_case_list_add_text(&list, text, err);
    for (size_t i = 0; status == GGSCOPE_OK && i < list.count; i++)
        if (ggscope_catalog_check(list.items[i].op, list.items[i].params, &cause) != GGSCOPE_OK)
            status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot read the case %s(%.300s): %s", list.items[i].op,
                                  list.items[i].params, cause.message);
    /* A pasted log names its failures a second time. */
    bool keeps_repeats = selection->keeps_repeats;
    selection->keeps_repeats = false;
    status = add_list(selection, &list, status, err);
    selection->keeps_repeats = keeps_repeats;
    return status;
}

enum ggscope_status ggscope_selection_set_ops(struct ggscope_selection *selection, const char *value,
                                              struct ggscope_error *err)
{
    struct ggscope_text cases = { 0 };
    ggscope_op_filter_split(value, &selection->op_names, &cases);
    enum ggscope_status status = cases.failed || selection->op_names.failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
    if (cases.size == 0)
        selection->ops = ggscope_text_string(&selection->op_names);
    else if (status == GGSCOPE_OK)
        status = ggscope_selection_add_case(selection, cases.data, err);
    ggscope_text_free(&cases);
    return status;
}

static void add_warning(void *context, const char *message)
{
    struct ggscope_selection *selection = context;
    ggscope_text_printf(&selection->warnings, "%s\n", message);
}

static void drop_unreadable(struct ggscope_selection *selection, const char *path, struct ggscope_case_list *list)
{
    size_t kept = 0, dropped = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct ggscope_case *item = &list->items[i];
        struct ggscope_error cause;
        if (selection->ops && !ggscope_op_list_has(selection->ops, item->op))
            continue;
        if (ggscope_catalog_check(item->op, item->params, &cause) == GGSCOPE_OK) {
            list->items[kept++] = *item;
        } else {
            ggscope_text_printf(&selection->warnings, "cannot read %s(%s): %s\n", item->op, item->params,
                                cause.message);
            dropped++;
        }
    }
    if (dropped)
        ggscope_text_printf(&selection->warnings, "%s: %zu of %zu cases could not be read, and are left out\n", path,
                            dropped, kept + dropped);
    selection->unreadable_count += dropped;
    list->count = kept;
}

enum ggscope_status ggscope_selection_add_results(struct ggscope_selection *selection, const char *path,
                                                  struct ggscope_error *err)
{
    struct ggscope_case_list list = { 0 };
    enum ggscope_status status = ggscope_results_read_cases(path, add_warning, selection, &list, err);
    if (status == GGSCOPE_OK)
        drop_unreadable(selection, path, &list);
    return add_list(selection, &list, status, err);
}

enum ggscope_status ggscope_selection_add_workload(struct ggscope_selection *selection, const char *path,
                                                   struct ggscope_error *err)
{
    struct ggscope_workload workload = { 0 };
    struct ggscope_case_list list = { 0 };
    enum ggscope_status status = ggscope_workload_load(path, &workload, err);
    if (status == GGSCOPE_OK)
        status = ggscope_workload_cases(&workload, &list, err);
    if (status == GGSCOPE_OK && !selection->only_asks)
        status = ggscope_workload_groups(&workload, &list, err);
    if (workload.lacks_groups && !selection->only_asks)
        add_warning(selection,
                    "the trace has fused nodes but not their groups, so each node runs alone; trace again to get them");
    if (workload.warning[0])
        add_warning(selection, workload.warning);
    ggscope_workload_free(&workload);
    return add_list(selection, &list, status, err);
}

enum ggscope_status ggscope_selection_add_test_file(struct ggscope_selection *selection, const char *path,
                                                    struct ggscope_error *err)
{
    selection->has_source = true;
    ggscope_text_add_bytes(&selection->test_files, path, strlen(path) + 1);
    enum ggscope_status status = ggscope_test_file_load(path, &selection->test_files, err);
    ggscope_text_add_char(&selection->test_files, '\0');
    return status == GGSCOPE_OK && selection->test_files.failed ? ggscope_fail_memory(err) : status;
}

static enum ggscope_status list_catalog(const struct ggscope_ggml *ggml, const char *ops, struct ggscope_case_list *out,
                                        struct ggscope_error *err)
{
    enum ggscope_status status = ops[0] ? GGSCOPE_OK : ggscope_catalog_list(ggml, NULL, out, err);
    const char *op;
    for (size_t i = 0; ops[0] && status == GGSCOPE_OK && (op = ggscope_catalog_op_at(i)); i++)
        if (ggscope_op_list_has(ops, op) && ggscope_catalog_has_op(ggml, op))
            status = ggscope_catalog_list(ggml, op, out, err);
    return status;
}

bool ggscope_selection_serve(const struct ggscope_build *build, struct ggscope_channel *channel,
                             const struct ggscope_text *message)
{
    if (!ggscope_starts_with(ggscope_text_string(message), CATALOG_REQUEST))
        return false;
    const char *ops = message->data + strlen(CATALOG_REQUEST);
    struct ggscope_case_list list = { 0 };
    struct ggscope_error error = { 0 };
    struct ggscope_text warnings = { 0 }, reply = { 0 };
    if (message->size == strlen(message->data))
        error.status = list_catalog(&build->ggml, ops, &list, &error);
    else
        error.status =
            ggscope_test_file_read(&build->ggml, ops + 1, ops + strlen(ops + 1) + 2, &list, &warnings, &error);

    ggscope_text_add_bytes(&reply, &error, sizeof error);
    ggscope_text_add_bytes(&reply, ggscope_text_string(&warnings), warnings.size + 1);
    ggscope_case_list_encode(&list, &reply);
    /* A reply that is too short says that memory ran out. */
    (void)ggscope_channel_send(channel, ggscope_text_string(&reply), reply.failed ? 0 : reply.size);
    ggscope_text_free(&reply);
    ggscope_text_free(&warnings);
    ggscope_case_list_free(&list);
    return true;
}

/* `request` is what follows CATALOG_REQUEST. */
static enum ggscope_status fetch(struct ggscope_selection *selection, struct ggscope_worker *worker,
                                 struct ggscope_span request, struct ggscope_case_list *out, struct ggscope_error *err)
{
    struct ggscope_text message = { 0 };
    struct ggscope_error error = { 0 };
    ggscope_text_add(&message, CATALOG_REQUEST);
    ggscope_text_add_bytes(&message, request.start, request.size);
    if (message.failed)
        return ggscope_fail_memory(err);
    (void)ggscope_worker_send(worker, message.data, message.size);
    if (ggscope_worker_receive(worker, GGSCOPE_WAIT_FOREVER, &message) != GGSCOPE_WORKER_MESSAGE) {
        ggscope_error_set(&error, GGSCOPE_ERR_GGML, "ggml crashed while listing the cases: %s",
                          ggscope_worker_end(worker)->text);
    } else if (message.size > sizeof error) {
        const char *warnings = message.data + sizeof error, *cases = warnings + strlen(warnings) + 1;
        memcpy(&error, message.data, sizeof error);
        ggscope_text_add(&selection->warnings, warnings);
        if (!ggscope_case_list_decode(out, cases, (size_t)(message.data + message.size - cases)))
            (void)ggscope_fail_memory(&error);
    } else {
        (void)ggscope_fail_memory(&error);
    }
    ggscope_text_free(&message);
    return error.status == GGSCOPE_OK ? GGSCOPE_OK : ggscope_fail(err, error.status, "%s", error.message);
}

static enum ggscope_status fetch_catalog(struct ggscope_selection *selection, struct ggscope_worker *worker,
                                         const char *ops, struct ggscope_case_list *out, struct ggscope_error *err)
{
    enum ggscope_status status = fetch(selection, worker, ggscope_span_of(ops ? ops : ""), out, err);
    if (!selection->only_asks)
        return status;
    size_t kept = 0;
    bool is_left_out = false;
    const char *op = NULL;
    for (size_t i = 0; i < out->count; i++) {
        if (out->items[i].op != op)
            is_left_out = !ops && ggscope_catalog_is_fused(out->items[i].op, "");
        op = out->items[i].op;
        if (!is_left_out && !ggscope_catalog_is_placed(out->items[i].params))
            out->items[kept++] = out->items[i];
    }
    out->count = kept;
    return status;
}

static enum ggscope_status fetch_test_files(struct ggscope_selection *selection, struct ggscope_worker *worker,
                                            struct ggscope_error *err)
{
    const struct ggscope_text *files = &selection->test_files;
    struct ggscope_text request = { 0 };
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t at = 0; at < files->size && status == GGSCOPE_OK; at += request.size - 1) {
        const char *path = files->data + at, *text = path + strlen(path) + 1;
        struct ggscope_case_list list = { 0 };
        ggscope_text_truncate(&request, 0);
        ggscope_text_add_char(&request, '\0');
        ggscope_text_add_bytes(&request, path, (size_t)(text - path) + strlen(text) + 1);
        status = request.failed
                     ? ggscope_fail_memory(err)
                     : fetch(selection, worker, (struct ggscope_span){ request.data, request.size }, &list, err);
        if (status == GGSCOPE_OK)
            drop_unreadable(selection, path, &list);
        status = add_list(selection, &list, status, err);
    }
    ggscope_text_free(&request);
    return status;
}

/* A name that selects nothing is a warning if it is an op's, and otherwise an error. */
static enum ggscope_status check_op(struct ggscope_selection *selection, const char *name, struct ggscope_error *err)
{
    struct ggscope_suggestion suggestion = { .typed = name };
    const char *op = NULL;
    for (size_t i = 0; i < selection->cases.count; i++) {
        if (selection->cases.items[i].op == op)
            continue;
        op = selection->cases.items[i].op;
        if (strcasecmp(op, name) == 0)
            return GGSCOPE_OK;
    }
    for (size_t i = 0; selection->unknown_ops && i < selection->unknown_ops->count; i++) {
        op = selection->unknown_ops->items[i].op;
        if (strcasecmp(op, name) == 0)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o: %s is not probed: %s", op,
                                selection->unknown_ops->items[i].params);
    }
    for (size_t i = 0; (op = ggscope_catalog_op_at(i)); i++) {
        if (strcasecmp(op, name) == 0) {
            ggscope_text_printf(&selection->warnings,
                                selection->has_source ? "none of the cases is a %s\n" : "this ggml has no %s\n", op);
            return GGSCOPE_OK;
        }
        ggscope_suggestion_offer(&suggestion, op);
    }
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o: there are no cases of an op '%s'%s", name,
                        suggestion.phrase[0] ? suggestion.phrase : "; `ggscope support --list-ops` shows the ops");
}

static enum ggscope_status check_ops(struct ggscope_selection *selection, const char *list, struct ggscope_error *err)
{
    char name[GGSCOPE_LISTED_OP_SIZE];
    if (!ggscope_op_list_next(&list, name))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o names no op");
    enum ggscope_status status = check_op(selection, name, err);
    while (status == GGSCOPE_OK && ggscope_op_list_next(&list, name))
        status = check_op(selection, name, err);
    return status;
}

static enum ggscope_status filter(struct ggscope_selection *selection, struct ggscope_error *err)
{
    regex_t pattern;
    int failure = selection->pattern ? regcomp(&pattern, selection->pattern, REG_EXTENDED | REG_NOSUB) : 0;
    struct ggscope_case_list *cases = &selection->cases;
    size_t kept = 0;
    for (size_t i = 0; i < cases->count; i++) {
        const struct ggscope_case *item = &cases->items[i];
        /* People paste ne=[64,5,4,3], which as an expression means something else, and ne=[64, which is none. */
        if ((!selection->ops || ggscope_op_list_has(selection->ops, item->op)) &&
            (!selection->pattern || strstr(item->params, selection->pattern) ||
             (!failure && regexec(&pattern, item->params, 0, NULL, 0) == 0)))
            cases->items[kept++] = *item;
    }
    cases->count = kept;
    if (selection->pattern && !failure)
        regfree(&pattern);
    if (!failure || kept > 0)
        return GGSCOPE_OK;
    char why[128];
    (void)regerror(failure, &pattern, why, sizeof why);
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-p: no case has the text '%s', and it is not a regular expression: %s",
                        selection->pattern, why);
}

static enum ggscope_status fail_empty(const struct ggscope_selection *selection, struct ggscope_error *err)
{
    if (selection->pattern)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-p: no case%s%s has parameters that match '%s'",
                            selection->ops ? " of " : "", selection->ops ? selection->ops : "", selection->pattern);
    if (selection->unreadable_count || !selection->ops)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "none of the cases could be read");
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o: %s %s",
                        selection->has_source ? "none of the cases is a" : "this ggml has no", selection->ops);
}

enum ggscope_status ggscope_selection_finish(struct ggscope_selection *selection, struct ggscope_worker *worker,
                                             struct ggscope_error *err)
{
    const char *ops = selection->ops ? selection->ops : selection->op_names.data;
    enum ggscope_status status = fetch_test_files(selection, worker, err);
    if (status == GGSCOPE_OK && !selection->has_source) {
        status = fetch_catalog(selection, worker, ops, &selection->cases, err);
    } else if (status == GGSCOPE_OK && ops && !selection->ops) {
        struct ggscope_case_list named = { 0 };
        status = add_list(selection, &named, fetch_catalog(selection, worker, ops, &named, err), err);
    }
    ggscope_intern_free(&selection->seen);
    if (status == GGSCOPE_OK && ops)
        status = check_ops(selection, ops, err);
    if (status == GGSCOPE_OK)
        status = filter(selection, err);
    if (status == GGSCOPE_OK && selection->warnings.failed)
        status = ggscope_fail_memory(err);
    return status == GGSCOPE_OK && selection->cases.count == 0 ? fail_empty(selection, err) : status;
}

void ggscope_selection_free(struct ggscope_selection *selection)
{
    ggscope_case_list_free(&selection->cases);
    ggscope_text_free(&selection->warnings);
    ggscope_text_free(&selection->op_names);
    ggscope_text_free(&selection->test_files);
    ggscope_intern_free(&selection->seen);
    free(selection->places);
    selection->places = NULL;
    selection->place_capacity = 0;
}
