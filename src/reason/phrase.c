/* A list of changes as a sentence. reason/rules.c takes these sentences apart, so their forms are fixed:
 *
 *   refused for SUBJECT VALUE; VALUE is accepted
 *   refused unless ... contiguous
 *   refused with ...
 *
 * That tells of the first change. Any others follow as ", together with CHANGE, CHANGE and CHANGE". */
#include <string.h>

#include "reason/changes.h"
#include "reason/reason.h"

struct sentence {
    const struct ggscope_draft *draft;
    char *text;
    size_t size, capacity;
};

static void say(struct sentence *sentence, const char *words)
{
    size_t length = strnlen(words, sentence->capacity - 1 - sentence->size);
    memcpy(sentence->text + sentence->size, words, length);
    sentence->size += length;
    sentence->text[sentence->size] = '\0';
}

static void say_number(struct sentence *sentence, int64_t number)
{
    char digits[24] = "";
    size_t start = sizeof digits - 1;
    do
        digits[--start] = (char)('0' + number % 10);
    while (number /= 10);
    say(sentence, digits + start);
}

static void say_tensors(struct sentence *sentence, unsigned tensors)
{
    if (tensors == 1)
        say(sentence, "a result");
    for (unsigned left = tensors & ~1U; left; left &= left - 1) {
        unsigned later = left & (left - 1);
        say(sentence, ggscope_op_role(sentence->draft->op, __builtin_ctz(left) - 1));
        say(sentence, !later ? "" : later & (later - 1) ? ", " : " and ");
    }
}

static bool is_every_source(const struct sentence *sentence, unsigned tensors)
{
    return (tensors | 1) == sentence->draft->present && tensors != 1;
}

/* "K of type ", "head size " or "max_bias ". */
static void say_subject(struct sentence *sentence, const struct ggscope_change *change)
{
    const struct ggscope_draft *draft = sentence->draft;
    if (change->kind == GGSCOPE_CHANGE_SIZE) {
        say(sentence, ggscope_size_name(draft->sizes[change->index].kind));
    } else if (change->kind == GGSCOPE_CHANGE_PARAM) {
        say(sentence, draft->op->params[change->index].name);
    } else if (is_every_source(sentence, change->tensors)) {
        say(sentence, "type");
    } else {
        say_tensors(sentence, change->tensors);
        say(sentence, " of type");
    }
    say(sentence, " ");
}

static void say_value(struct sentence *sentence, const struct ggscope_change *change, bool is_new)
{
    const struct ggscope_draft *draft = sentence->draft;
    if (change->kind == GGSCOPE_CHANGE_PARAM) {
        char value[GGSCOPE_PARAM_TEXT_SIZE];
        ggscope_param_text(&draft->op->params[change->index], is_new ? 0 : draft->live[0]->op_params[change->index],
                           value);
        say(sentence, value);
        return;
    }
    int64_t value = is_new ? change->value : ggscope_change_present_value(draft, change);
    if (change->kind == GGSCOPE_CHANGE_TYPE)
        say(sentence, draft->ggml->type_name((int)value));
    else
        say_number(sentence, value);
}

static bool has_value(const struct ggscope_change *change)
{
    return change->kind == GGSCOPE_CHANGE_TYPE || change->kind == GGSCOPE_CHANGE_PARAM ||
           change->kind == GGSCOPE_CHANGE_SIZE;
}

/* A clause that stands for several sizes has no index. */
static void say_broadcasting(struct sentence *sentence, const struct ggscope_change *change)
{
    say(sentence, change->index < 0 ? "broadcasting" : "broadcasting along ");
    if (change->index >= 0)
        say(sentence, ggscope_size_name(sentence->draft->sizes[change->index].kind));
}

static void say_cause(struct sentence *sentence, const struct ggscope_change *change)
{
    if (has_value(change)) {
        say(sentence, "refused for ");
        say_subject(sentence, change);
        say_value(sentence, change, false);
    } else if (change->kind == GGSCOPE_CHANGE_DROP) {
        say(sentence, "refused with ");
        say_tensors(sentence, change->tensors);
    } else if (change->kind == GGSCOPE_CHANGE_BROADCAST) {
        say(sentence, "refused with ");
        say_broadcasting(sentence, change);
    } else if (change->kind == GGSCOPE_CHANGE_MASK) {
        say(sentence, "refused with a mask for each head or batch");
    } else if (is_every_source(sentence, change->tensors)) {
        say(sentence, GGSCOPE_REASON_LAYOUT);
    } else {
        say(sentence, "refused unless ");
        say_tensors(sentence, change->tensors);
        bool is_plural = change->tensors & (change->tensors - 1) || sentence->text[sentence->size - 1] == 's';
        say(sentence, is_plural ? " are contiguous" : " is contiguous");
    }
}

static void say_remedy(struct sentence *sentence, const struct ggscope_change *change)
{
    if (has_value(change)) {
        say_subject(sentence, change);
        say_value(sentence, change, true);
    } else if (change->kind == GGSCOPE_CHANGE_BROADCAST) {
        say(sentence, "no ");
        say_broadcasting(sentence, change);
    } else if (change->kind == GGSCOPE_CHANGE_MASK) {
        say(sentence, "one mask for all");
    } else {
        say(sentence, change->kind == GGSCOPE_CHANGE_DROP ? "no " : "contiguous ");
        say_tensors(sentence, change->tensors);
    }
}

/* Whether one clause can speak for both, as "K and V of type q4_1" and "head size 40" do. */
static bool say_the_same(const struct ggscope_draft *draft, const struct ggscope_change *first,
                         const struct ggscope_change *second)
{
    if (first->kind != second->kind || first->kind == GGSCOPE_CHANGE_PARAM)
        return false;
    if (!has_value(first))
        return true;
    if (first->value != second->value ||
        ggscope_change_present_value(draft, first) != ggscope_change_present_value(draft, second))
        return false;
    if (first->kind == GGSCOPE_CHANGE_TYPE)
        return first->tensors > 1 && second->tensors > 1;
    return draft->sizes[first->index].kind == GGSCOPE_SIZE_HEAD_SIZE &&
           draft->sizes[second->index].kind == GGSCOPE_SIZE_V_HEAD_SIZE;
}

static void gather_clauses(const struct ggscope_draft *draft, const struct ggscope_changes *changes,
                           struct ggscope_changes *clauses)
{
    clauses->count = 0;
    for (enum ggscope_change_kind kind = GGSCOPE_CHANGE_TYPE; kind <= GGSCOPE_CHANGE_SIZE; kind++) {
        for (size_t i = 0; i < changes->count; i++) {
            const struct ggscope_change *change = &changes->items[i];
            if (change->kind != kind)
                continue;
            struct ggscope_change *clause = clauses->items, *end = clauses->items + clauses->count;
            while (clause < end && !say_the_same(draft, clause, change) && !say_the_same(draft, change, clause))
                clause++;
            if (clause == end)
                clauses->items[clauses->count++] = *change;
            else if (kind == GGSCOPE_CHANGE_BROADCAST)
                clause->index = -1;
            else if (say_the_same(draft, clause, change))
                clause->tensors |= change->tensors;
            else
                clause->index = change->index;
        }
    }
}

void ggscope_changes_phrase(const struct ggscope_draft *draft, const struct ggscope_changes *changes, char *out,
                            size_t capacity)
{
    struct sentence sentence = { .draft = draft, .text = out, .capacity = capacity };
    struct ggscope_changes clauses;
    gather_clauses(draft, changes, &clauses);
    if (clauses.count == 0)
        return;
    const struct ggscope_change *first = &clauses.items[0];
    say_cause(&sentence, first);
    if (has_value(first)) {
        say(&sentence, "; ");
        say_value(&sentence, first, true);
        say(&sentence, " is accepted");
    } else if (first->kind != GGSCOPE_CHANGE_LAYOUT) {
        say(&sentence, first->kind == GGSCOPE_CHANGE_MASK ? "; one mask for all is accepted" : "; accepted without");
    }
    for (size_t i = 1; i < clauses.count; i++) {
        say(&sentence, i == 1 ? GGSCOPE_REASON_FURTHER : i + 1 < clauses.count ? ", " : " and ");
        say_remedy(&sentence, &clauses.items[i]);
    }
}
