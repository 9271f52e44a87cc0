#include "selection/selection.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/suggest.h"
#include "catalog/catalog.h"
#include "node/op_list.h"
#include "record/read/workload.h"
#include "results/reader.h"

/* Followed by the -o list, or by nothing. The reply is a struct ggscope_error and an encoded list. */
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
    if (status == GGSCOPE_OK && ggscope_catalog_check(list.items[0].op, list.items[0].params, &cause) != GGSCOPE_OK)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot read the case %.300s: %s", text, cause.message);
    return add_list(selection, &list, status, err);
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
    if (workload.warning[0])
        add_warning(selection, workload.warning);
    ggscope_workload_free(&workload);
    return add_list(selection, &list, status, err);
}

bool ggscope_selection_serve(const struct ggscope_build *build, struct ggscope_channel *channel,
                             const struct ggscope_text *message)
{
    if (!ggscope_starts_with(ggscope_text_string(message), CATALOG_REQUEST))
        return false;
    const char *ops = message->data + strlen(CATALOG_REQUEST);
    struct ggscope_case_list list = { 0 };
    struct ggscope_error error = { 0 };
    const char *op;
    for (size_t i = 0; ops[0] && error.status == GGSCOPE_OK && (op = ggscope_catalog_op_at(i)); i++)
        if (ggscope_op_list_has(ops, op) && ggscope_catalog_has_op(&build->ggml, op))
            error.status = ggscope_catalog_list(&build->ggml, op, &list, &error);
    if (!ops[0])
        error.status = ggscope_catalog_list(&build->ggml, NULL, &list, &error);

    struct ggscope_text reply = { 0 };
    ggscope_text_add_bytes(&reply, &error, sizeof error);
    ggscope_case_list_encode(&list, &reply);
    if (reply.failed)
        (void)ggscope_fail_memory(&error);
    (void)ggscope_channel_send(channel, reply.failed ? (void *)&error : reply.data,
                               reply.failed ? sizeof error : reply.size);
    ggscope_text_free(&reply);
    ggscope_case_list_free(&list);
    return true;
}

static enum ggscope_status fetch_catalog(struct ggscope_selection *selection, struct ggscope_worker *worker,
                                         struct ggscope_error *err)
{
    struct ggscope_text message = { 0 };
    struct ggscope_error error = { 0 };
    ggscope_text_printf(&message, CATALOG_REQUEST "%s", selection->ops ? selection->ops : "");
    if (message.failed)
        return ggscope_fail_memory(err);
    (void)ggscope_worker_send(worker, message.data, message.size);
    if (ggscope_worker_receive(worker, GGSCOPE_WAIT_FOREVER, &message) != GGSCOPE_WORKER_MESSAGE) {
        ggscope_error_set(&error, GGSCOPE_ERR_GGML, "ggml crashed while listing the catalogue: %s",
                          ggscope_worker_end(worker)->text);
    } else if (message.size >= sizeof error &&
               ggscope_case_list_decode(&selection->cases, message.data + sizeof error, message.size - sizeof error)) {
        memcpy(&error, message.data, sizeof error);
    } else {
        (void)ggscope_fail_memory(&error);
    }
    ggscope_text_free(&message);
    return error.status == GGSCOPE_OK ? GGSCOPE_OK : ggscope_fail(err, error.status, "%s", error.message);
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
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o: %s is not probed: the catalogue has no case of it", op);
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

static enum ggscope_status check_ops(struct ggscope_selection *selection, struct ggscope_error *err)
{
    const char *list = selection->ops;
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
    enum ggscope_status status = selection->has_source ? GGSCOPE_OK : fetch_catalog(selection, worker, err);
    ggscope_intern_free(&selection->seen);
    if (status == GGSCOPE_OK && selection->ops)
        status = check_ops(selection, err);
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
    ggscope_intern_free(&selection->seen);
    free(selection->places);
    selection->places = NULL;
    selection->place_capacity = 0;
}
