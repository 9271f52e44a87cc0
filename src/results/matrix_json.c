#include "results/matrix_json.h"

#include <stdlib.h>

#include "output/escape.h"
#include "results/page.h"
#include "results/pattern.h"
#include "results/words.h"

/* These take over both references and pass a failure on, so that one check at the end is enough. */
static json_t *with(json_t *object, const char *key, json_t *value)
{
    json_t *name = ggscope_json_text(key);
    if (json_object_set_new(object, json_string_value(name), value) != 0) {
        json_decref(object);
        object = NULL;
    }
    json_decref(name);
    return object;
}

static json_t *take_text(struct ggscope_text *text)
{
    json_t *string = text->failed ? NULL : ggscope_json_text(ggscope_text_string(text));
    ggscope_text_free(text);
    return string;
}

static json_t *text_or_null(const char *text)
{
    return ggscope_json_text(*text ? text : NULL);
}

json_t *ggscope_matrix_backends_json(const struct ggscope_matrix *matrix)
{
    json_t *names = json_array();
    for (size_t i = 0; i < matrix->backend_count; i++)
        names = ggscope_json_append(names, ggscope_json_text(matrix->backends[i].name));
    return names;
}

json_t *ggscope_matrix_devices_json(const struct ggscope_matrix *matrix)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < matrix->backend_count; i++) {
        for (size_t k = 0; k < matrix->backends[i].device_count; k++) {
            const struct ggscope_matrix_device *device = &matrix->backends[i].devices[k];
            devices = ggscope_json_append(
                devices, json_pack("{so so so so so so}", "backend", ggscope_json_text(matrix->backends[i].name),
                                   "name", ggscope_json_text(device->name), "description",
                                   text_or_null(device->description), "ggml", text_or_null(device->build), "first_date",
                                   text_or_null(device->first_date), "date", text_or_null(device->last_date)));
        }
    }
    return devices;
}

static json_t *tally_json(const struct ggscope_matrix_tally *tally, bool upstream)
{
    json_t *object = json_pack("{ss sI sI}", "status", ggscope_support_name(ggscope_page_support(tally, upstream)),
                               "supported", (json_int_t)tally->supported, "probed", (json_int_t)tally->probed);
    if (tally->passed + ggscope_tally_failed(tally) == 0)
        return object;
    object = with(object, "false_claims", json_integer((json_int_t)ggscope_tally_failed(tally)));
    return with(object, "verified",
                json_pack("{sI sI sI sI}", "pass", (json_int_t)tally->passed, "wrong", (json_int_t)tally->wrong,
                          "crash", (json_int_t)tally->crashed, "timeout", (json_int_t)tally->timed_out));
}

static json_t *rules_json(const struct ggscope_matrix_cell *cell)
{
    struct ggscope_rule rules[GGSCOPE_MATRIX_MAX_RULES];
    size_t count = 0;
    json_t *list = ggscope_matrix_rules(cell, rules, &count) ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        list = ggscope_json_append(list, json_pack("{so sI}", "reason", ggscope_json_text(rules[i].text), "cases",
                                                   (json_int_t)rules[i].count));
    return list;
}

/* Only if the matrix kept its cases. */
static json_t *with_pattern(json_t *object, const struct ggscope_matrix_backend *backend, size_t op)
{
    size_t count = 0;
    struct ggscope_matrix_case *cases = ggscope_matrix_cases(backend, op, &count);
    struct ggscope_text phrase = { 0 };
    if (!cases || count > 0) {
        phrase.failed = !cases || !ggscope_describe_refusals(cases, count, NULL, &phrase);
        object = with(object, "pattern", take_text(&phrase));
    }
    free(cases);
    return object;
}

static json_t *cell_json(const struct ggscope_matrix_backend *backend, size_t op, bool upstream)
{
    const struct ggscope_matrix_cell *cell = &backend->cells[op];
    json_t *object = tally_json(&cell->tally, upstream);
    if (cell->failed_params)
        object = with(object, "failing_params", ggscope_json_text(cell->failed_params));
    if (cell->reason_count > 0)
        object = with(object, "reasons", rules_json(cell));
    if (ggscope_tally_support(&cell->tally) == GGSCOPE_SUPPORT_PARTIAL)
        object = with_pattern(object, backend, op);
    if (backend->device_count < 2)
        return object;
    json_t *devices = json_array();
    for (size_t i = 0; i < backend->device_count; i++)
        devices = ggscope_json_append(devices, tally_json(&backend->devices[i].entries[op].tally, upstream));
    return with(object, "devices", devices);
}

json_t *ggscope_matrix_ops_json(const struct ggscope_matrix *matrix, bool upstream)
{
    json_t *ops = json_object();
    for (size_t op = 0; op < matrix->op_count; op++) {
        json_t *cells = json_object();
        for (size_t i = 0; i < matrix->backend_count; i++)
            cells = with(cells, matrix->backends[i].name, cell_json(&matrix->backends[i], op, upstream));
        ops = with(ops, matrix->ops[op], cells);
    }
    return ops;
}

static void add_number(struct ggscope_text *out, uint32_t number)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    for (; number >= 32; number >>= 5)
        ggscope_text_add_char(out, letters[32 + (number & 31)]);
    ggscope_text_add_char(out, letters[number]);
}

static json_t *members_json(const struct ggscope_intern *set)
{
    json_t *list = json_array();
    for (uint32_t id = 0; id < set->count; id++)
        list = ggscope_json_append(list, ggscope_json_text(ggscope_intern_key(set, id)));
    return list;
}

static json_t *with_params(json_t *object, const struct ggscope_matrix_case *cases, size_t count)
{
    struct ggscope_words words = { 0 };
    struct ggscope_text packed = { 0 };
    for (size_t i = 0; i < count && !packed.failed; i++) {
        size_t word_count = 0;
        packed.failed = !ggscope_words_add(&words, cases[i].params);
        const uint32_t *list = packed.failed ? NULL : ggscope_words_of(&words, i, &word_count);
        ggscope_text_add(&packed, i > 0 ? " " : "");
        for (size_t k = 0; k < word_count; k++)
            add_number(&packed, list[k]);
    }
    object = with(with(object, "words", members_json(&words.words)), "params", take_text(&packed));
    ggscope_words_free(&words);
    return object;
}

static char answer_letter(const struct ggscope_matrix_case *answer)
{
    if (ggscope_row_verdict_is_failure(answer->verdict) ||
        (answer->verdict == GGSCOPE_ROW_PASS && answer->claim == GGSCOPE_CLAIM_YES))
        return ggscope_row_verdict_name(answer->verdict)[0];
    return ".ynb"[answer->claim];
}

/* `all` is sorted like the entry's cases and includes them, and equal texts are one string. */
static void pack_answers(const struct ggscope_matrix_entry *entry, const struct ggscope_matrix_case *all, size_t count,
                         struct ggscope_intern *reasons, struct ggscope_text *letters, struct ggscope_text *why)
{
    bool has_reason = false;
    for (size_t i = 0, next = 0; i < count && entry->case_count > 0; i++) {
        bool asked = next < entry->case_count && entry->cases[next].params == all[i].params;
        const struct ggscope_matrix_case *answer = asked ? &entry->cases[next++] : NULL;
        uint32_t reason = answer && *answer->reason ? ggscope_intern_add_string(reasons, answer->reason, NULL) : 0;
        why->failed |= reason == GGSCOPE_NO_ID;
        has_reason |= reason != 0;
        ggscope_text_add_char(letters, answer ? answer_letter(answer) : '.');
        add_number(why, reason);
    }
    if (!has_reason)
        ggscope_text_truncate(why, 0);
}

static json_t *op_cases_json(const struct ggscope_matrix *matrix, size_t op)
{
    const struct ggscope_matrix_backend everyone = { .devices = matrix->devices, .device_count = matrix->device_count };
    size_t count = 0;
    struct ggscope_matrix_case *all = ggscope_matrix_cases(&everyone, op, &count);
    struct ggscope_intern reasons = { 0 };
    if (!all || ggscope_intern_add_string(&reasons, "", NULL) == GGSCOPE_NO_ID) {
        free(all);
        ggscope_intern_free(&reasons);
        return NULL;
    }
    json_t *answers = json_array();
    json_t *whys = json_array();
    for (size_t i = 0; i < matrix->device_count; i++) {
        struct ggscope_text letters = { 0 };
        struct ggscope_text why = { 0 };
        pack_answers(&matrix->devices[i].entries[op], all, count, &reasons, &letters, &why);
        answers = ggscope_json_append(answers, take_text(&letters));
        whys = ggscope_json_append(whys, take_text(&why));
    }
    json_t *object = with(with_params(json_object(), all, count), "answers", answers);
    object = with(with(object, "reasons", members_json(&reasons)), "why", whys);
    free(all);
    ggscope_intern_free(&reasons);
    return object;
}

json_t *ggscope_matrix_cases_json(const struct ggscope_matrix *matrix)
{
    json_t *ops = json_object();
    for (size_t op = 0; op < matrix->op_count; op++)
        ops = with(ops, matrix->ops[op], op_cases_json(matrix, op));
    return ops;
}
