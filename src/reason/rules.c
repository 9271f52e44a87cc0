/* Reasons that differ only in their values, as reason/phrase.c words them, become one rule that lists the values. */
#include "reason/rules.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define VALUE_LEAD "refused for "
#define VALUE_END " is accepted"

enum {
    SHOWN_VALUES = 4,
    SHOWN_REMEDIES = 3
};

enum kind {
    TYPE,
    LAYOUT,
    SIZE,
    OPTION,
    UNKNOWN
};

struct span {
    const char *start;
    size_t size;
};

/* "refused for " "K of type " "iq4_nl" "; " "q8_0" " is accepted". A reason of another form is all `subject`. */
struct cause {
    enum kind kind;
    struct span subject, value, remedy;
    int64_t size, accepted_size; /* the value and the remedy, if they are sizes */
    bool is_limit;               /* all causes with this subject have this remedy, and lie on this side of it */
    uint64_t count;
    uint32_t rule;
};

/* A distinct rule, value or remedy. */
struct tally {
    struct span text;
    int64_t size;
    uint64_t count;
    uint32_t id;
};

bool ggscope_rules_add(struct ggscope_rules *rules, const char *reason, uint64_t count)
{
    if (!reason[0] || !count)
        return true;
    if (!GGSCOPE_RESERVE(rules->counts, rules->count_capacity, (size_t)rules->reasons.count + 1))
        return false;
    const char *further = strstr(reason + 1, GGSCOPE_REASON_FURTHER);
    uint32_t id =
        ggscope_intern_add(&rules->reasons, reason, further ? (size_t)(further - reason) : strlen(reason), NULL);
    if (id != GGSCOPE_NO_ID)
        rules->counts[id] += count;
    return id != GGSCOPE_NO_ID;
}

void ggscope_rules_free(struct ggscope_rules *rules)
{
    ggscope_intern_free(&rules->reasons);
    free(rules->counts);
    *rules = (struct ggscope_rules){ 0 };
}

static struct span span_between(const char *start, const char *end)
{
    return (struct span){ start, (size_t)(end - start) };
}

static int compare_spans(struct span a, struct span b)
{
    int order = memcmp(a.start, b.start, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static void add_span(struct ggscope_text *out, struct span span)
{
    ggscope_text_add_bytes(out, span.start, span.size);
}

/* 0 if it is none. A parameter's remedy is 0, which tells it from a size. */
static int64_t read_size(struct span text)
{
    int64_t size = 0;
    return ggscope_parse_integer(text.start, text.size, &size) && size > 0 ? size : 0;
}

static struct cause take_apart(const char *reason, uint64_t count)
{
    const char *end = reason + strlen(reason), *middle = strstr(reason, "; ");
    struct cause cause = { UNKNOWN, span_between(reason, end), { end, 0 }, { end, 0 }, .count = count };
    if (ggscope_starts_with(reason, "refused unless ") && ggscope_ends_with(reason, " contiguous"))
        cause.kind = LAYOUT;
    else if (ggscope_starts_with(reason, "refused with "))
        cause.kind = OPTION;
    else if (ggscope_starts_with(reason, GGSCOPE_REASON_TOO_LARGE))
        cause.kind = SIZE;
    if (!middle || !middle[2] || !ggscope_starts_with(reason, VALUE_LEAD) || !ggscope_ends_with(middle + 3, VALUE_END))
        return cause;

    const char *value = middle;
    while (value[-1] != ' ')
        value--;
    cause.subject = span_between(reason + strlen(VALUE_LEAD), value);
    cause.value = span_between(value, middle);
    cause.remedy = span_between(middle + 2, end - strlen(VALUE_END));
    cause.accepted_size = read_size(cause.value) ? read_size(cause.remedy) : 0;
    cause.size = cause.accepted_size ? read_size(cause.value) : 0;
    cause.kind = cause.size ? SIZE : memcmp(value - strlen("type "), "type ", strlen("type ")) == 0 ? TYPE : OPTION;
    return cause;
}

static bool have_one_subject(const struct cause *a, const struct cause *b)
{
    return a->kind == b->kind && !a->remedy.size == !b->remedy.size && compare_spans(a->subject, b->subject) == 0;
}

/* A total order, so that the order in which reasons came leaves no mark on the rules. */
static int compare_causes(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    int order = compare_spans(a->subject, b->subject);
    order = order ? order : (a->size > b->size) - (a->size < b->size);
    order = order ? order : compare_spans(a->value, b->value);
    return order ? order : compare_spans(a->remedy, b->remedy);
}

/* One past the last of the sorted causes that have `first`'s subject. */
static size_t end_of_subject(const struct cause *causes, size_t count, size_t first)
{
    size_t end = first + 1;
    while (end < count && have_one_subject(&causes[first], &causes[end]))
        end++;
    return end;
}

static void mark_limits(struct cause *causes, size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        end = end_of_subject(causes, count, first);
        int64_t limit = causes[first].accepted_size;
        bool is_limit = causes[first].kind == SIZE && (causes[first].size > limit || causes[end - 1].size < limit);
        for (size_t i = first; i < end; i++)
            is_limit &= causes[i].accepted_size == limit;
        for (size_t i = first; i < end; i++)
            causes[i].is_limit = is_limit;
    }
}

/* Sizes go upwards. Of the rest the commonest comes first. */
static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Adds `more` to the tally of its text. `tallies` has room for every cause. */
static uint32_t count_in(struct ggscope_intern *texts, struct tally *tallies, struct tally more)
{
    bool added = false;
    more.id = ggscope_intern_add(texts, more.text.start, more.text.size, &added);
    if (more.id == GGSCOPE_NO_ID)
        return more.id;
    more.count += added ? 0 : tallies[more.id].count;
    tallies[more.id] = more;
    return more.id;
}

static const char *list_separator(size_t index, size_t count, const char *last)
{
    return index == 0 ? "" : index + 1 < count ? ", " : last;
}

/* Appends "a, b or c" or "a, b, c or 7 others": the values, or the remedies, of one rule's causes. */
static void add_list(struct ggscope_text *out, const struct cause *causes, size_t count, uint32_t rule, bool remedies)
{
    struct ggscope_intern words = { 0 };
    struct tally *tallies = calloc(count, sizeof *tallies);
    out->failed |= !tallies;
    for (const struct cause *cause = causes; cause < causes + count && tallies; cause++) {
        const struct tally word = { remedies ? cause->remedy : cause->value,
                                    remedies ? cause->accepted_size : cause->size, cause->count, 0 };
        out->failed |= cause->rule == rule && count_in(&words, tallies, word) == GGSCOPE_NO_ID;
    }
    if (tallies && !out->failed) {
        qsort(tallies, words.count, sizeof *tallies, compare_tallies);
        uint32_t most = remedies ? SHOWN_REMEDIES : SHOWN_VALUES;
        uint32_t shown = words.count > most ? most - 1 : words.count;
        for (uint32_t i = 0; i < shown; i++) {
            ggscope_text_add(out, list_separator(i, words.count, " or "));
            add_span(out, tallies[i].text);
        }
        if (shown < words.count && remedies)
            ggscope_text_add(out, " or another");
        else if (shown < words.count)
            ggscope_text_printf(out, " or %u others", words.count - shown);
    }
    ggscope_intern_free(&words);
    free(tallies);
}

/* "K of type iq4_nl or q2_K", or of several sizes with one limit, "m from 1 to 17, or n 1". */
static void add_subjects(struct ggscope_text *out, const struct cause *causes, size_t count, const struct cause *first)
{
    size_t subject_count = 0, written = 0;
    for (size_t i = 0; i < count; i = end_of_subject(causes, count, i))
        subject_count += causes[i].rule == first->rule;
    for (size_t i = 0, end; i < count; i = end) {
        end = end_of_subject(causes, count, i);
        if (causes[i].rule != first->rule && !have_one_subject(&causes[i], first))
            continue;
        ggscope_text_add(out, list_separator(written++, subject_count, ", or "));
        add_span(out, causes[i].subject);
        if (first->is_limit && end - i > 2)
            ggscope_text_printf(out, "from %lld to %lld", (long long)causes[i].size, (long long)causes[end - 1].size);
        else
            add_list(out, &causes[i], end - i, first->rule, false);
    }
}

static void word_rule(const struct cause *causes, size_t count, const struct tally *rule, struct ggscope_text *out)
{
    const struct cause *first = causes;
    while (first->rule != rule->id)
        first++;
    if (first->remedy.size) {
        ggscope_text_add(out, VALUE_LEAD);
        add_subjects(out, causes, count, first);
        ggscope_text_add(out, "; ");
        add_list(out, causes, count, rule->id, true);
        ggscope_text_add(out, VALUE_END);
    } else if (first->count == rule->count) {
        add_span(out, first->subject);
    } else {
        ggscope_text_add(out, GGSCOPE_REASON_LAYOUT); /* of different sources */
    }
}

/* "refused for other types or sizes", of all the rules that there was no room for. */
static void word_rest(const struct cause *causes, size_t count, const struct tally *worded, size_t worded_count,
                      struct ggscope_text *out)
{
    static const char *const names[] = {
        [TYPE] = "types", [LAYOUT] = "layouts", [SIZE] = "sizes", [OPTION] = "options", [UNKNOWN] = "reasons"
    };
    enum kind kinds[GGSCOPE_COUNT(names)];
    size_t kind_count = 0;
    for (const struct cause *cause = causes; cause < causes + count; cause++) {
        bool is_told = kind_count > 0 && kinds[kind_count - 1] == cause->kind;
        for (size_t i = 0; i < worded_count; i++)
            is_told |= worded[i].id == cause->rule;
        if (!is_told)
            kinds[kind_count++] = cause->kind;
    }
    ggscope_text_add(out, VALUE_LEAD "other ");
    for (size_t i = 0; i < kind_count; i++)
        ggscope_text_printf(out, "%s%s", list_separator(i, kind_count, " or "), names[kinds[i]]);
}

/* Valid until the next call. */
static struct span make_key(struct ggscope_text *key, const struct cause *cause, struct span word)
{
    ggscope_text_truncate(key, 0);
    ggscope_text_printf(key, "%d%d", cause->kind, cause->remedy.size > 0);
    if (cause->is_limit)
        ggscope_text_printf(key, "%c%lld", cause->size < cause->accepted_size ? '<' : '>',
                            (long long)cause->accepted_size);
    else if (cause->kind != LAYOUT)
        ggscope_text_printf(key, "=%.*s%.*s", (int)cause->subject.size, cause->subject.start, (int)word.size,
                            word.start);
    return (struct span){ ggscope_text_string(key), key->failed ? 0 : key->size };
}

/* Sets each cause's rule, and counts the rules in `tallies`. Returns their number, or GGSCOPE_NO_ID. */
static uint32_t group(struct cause *causes, size_t count, struct tally *tallies)
{
    struct ggscope_intern keys = { 0 }, refused = { 0 };
    struct ggscope_text text = { 0 };
    bool fine = true;
    for (struct cause *cause = causes; cause < causes + count && fine; cause++) {
        struct span key = make_key(&text, cause, cause->value);
        fine = ggscope_intern_add(&refused, key.start, key.size, NULL) != GGSCOPE_NO_ID;
    }
    for (struct cause *cause = causes; cause < causes + count && fine; cause++) {
        /* A remedy that other cases were refused for gets a rule of its own, or one rule would say both of it. */
        struct span key = make_key(&text, cause, cause->remedy);
        if (ggscope_intern_find(&refused, key.start, key.size) == GGSCOPE_NO_ID)
            key = make_key(&text, cause, (struct span){ "", 0 });
        cause->rule = count_in(&keys, tallies, (struct tally){ .text = key, .count = cause->count });
        fine = cause->rule != GGSCOPE_NO_ID;
    }
    uint32_t rule_count = fine && !text.failed ? keys.count : GGSCOPE_NO_ID;
    ggscope_text_free(&text);
    ggscope_intern_free(&refused);
    ggscope_intern_free(&keys);
    return rule_count;
}

bool ggscope_rules_sum(const struct ggscope_rules *rules, struct ggscope_rule *out, size_t capacity, size_t *written)
{
    *written = 0;
    uint32_t count = rules->reasons.count, rule_count = GGSCOPE_NO_ID;
    if (!count || !capacity)
        return true;
    struct ggscope_text text = { 0 };
    struct cause *causes = calloc(count, sizeof *causes);
    struct tally *tallies = calloc(count, sizeof *tallies);
    if (causes && tallies) {
        for (uint32_t i = 0; i < count; i++)
            causes[i] = take_apart(ggscope_intern_key(&rules->reasons, i), rules->counts[i]);
        qsort(causes, count, sizeof *causes, compare_causes);
        mark_limits(causes, count);
        rule_count = group(causes, count, tallies);
    }
    bool fine = rule_count != GGSCOPE_NO_ID;
    if (fine)
        qsort(tallies, rule_count, sizeof *tallies, compare_tallies);

    size_t worded = rule_count > capacity ? capacity - 1 : rule_count;
    for (size_t i = 0; i < rule_count && fine; i++) {
        if (i > worded) {
            out[worded].count += tallies[i].count;
            continue;
        }
        ggscope_text_truncate(&text, 0);
        if (i < worded)
            word_rule(causes, count, &tallies[i], &text);
        else
            word_rest(causes, count, tallies, worded, &text);
        ggscope_copy_string(out[i].text, sizeof out[i].text, ggscope_text_string(&text));
        out[i].count = tallies[i].count;
        fine = !text.failed;
        *written = i + 1;
    }
    ggscope_text_free(&text);
    free(tallies);
    free(causes);
    return fine;
}
