/* Reasons that differ only in their values, as reason/phrase.c words them, become one rule that lists the values. */
#include "reason/rules.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

enum {
    SHOWN_VALUES = 4,
    SHOWN_REMEDIES = 3
};

struct span {
    const char *start;
    size_t size;
};

/* "refused for K of type " "iq4_nl" "; " "q8_0" " is accepted". A reason of another form is all `subject`. */
struct parts {
    struct span subject, value;
    struct span remedy; /* with `among_others`, everything after the semicolon */
    bool among_others;
    uint64_t count;
    uint32_t rule;
};

struct tally {
    uint64_t count;
    uint32_t id;
};

bool ggscope_rules_add(struct ggscope_rules *rules, const char *reason, uint64_t count)
{
    if (!reason[0] || !count)
        return true;
    if (!GGSCOPE_RESERVE(rules->counts, rules->count_capacity, (size_t)rules->reasons.count + 1))
        return false;
    uint32_t id = ggscope_intern_add_string(&rules->reasons, reason, NULL);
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

static struct parts take_apart(const char *reason)
{
    static const char accepted[] = " is accepted";
    struct parts parts = { .subject = { reason, strlen(reason) } };
    const char *several = strstr(reason, GGSCOPE_REASON_SEVERAL "; ");
    const char *end = several ? several : strstr(reason, "; ");
    bool has_value = end && ggscope_starts_with(reason, "refused for ");
    if (several) {
        const char *remedy = several + strlen(GGSCOPE_REASON_SEVERAL "; ");
        parts.among_others = true;
        parts.remedy = (struct span){ remedy, strlen(remedy) };
    } else if (has_value && ggscope_ends_with(end + 2, accepted)) {
        parts.remedy = (struct span){ end + 2, strlen(end + 2) - strlen(accepted) };
    } else {
        return parts;
    }
    const char *value = end;
    while (has_value && value[-1] != ' ')
        value--;
    parts.value = (struct span){ value, (size_t)(end - value) };
    parts.subject.size = (size_t)(value - reason);
    return parts;
}

/* The commonest first, and else in order of arrival. */
static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Counts a key in `tallies`, which has room for every reason. */
static uint32_t count_key(struct ggscope_intern *keys, struct tally *tallies, struct span key, uint64_t count)
{
    bool added = false;
    uint32_t id = ggscope_intern_add(keys, key.start, key.size, &added);
    if (id != GGSCOPE_NO_ID)
        tallies[id] = (struct tally){ count + (added ? 0 : tallies[id].count), id };
    return id;
}

/* Appends "a, b or c" or "a, b, c or 7 others": the values, or the remedies, of one rule's reasons. */
static bool add_list(struct ggscope_text *out, const struct parts *parts, size_t count, uint32_t rule, bool remedies)
{
    struct ggscope_intern words = { 0 };
    struct tally *tallies = calloc(count, sizeof *tallies);
    bool fine = tallies != NULL;
    for (size_t i = 0; i < count && fine; i++) {
        struct span word = remedies ? parts[i].remedy : parts[i].value;
        if (parts[i].rule == rule && word.size)
            fine = count_key(&words, tallies, word, parts[i].count) != GGSCOPE_NO_ID;
    }
    if (fine) {
        qsort(tallies, words.count, sizeof *tallies, compare_tallies);
        uint32_t most = remedies ? SHOWN_REMEDIES : SHOWN_VALUES;
        uint32_t shown = words.count > most ? most - 1 : words.count;
        for (uint32_t i = 0; i < shown; i++) {
            ggscope_text_add(out, i == 0 ? "" : i + 1 < words.count ? ", " : " or ");
            ggscope_text_add(out, ggscope_intern_key(&words, tallies[i].id));
        }
        if (shown < words.count)
            ggscope_text_printf(out, " or %u others", words.count - shown);
    }
    ggscope_intern_free(&words);
    free(tallies);
    return fine;
}

static bool has_one_remedy(const struct parts *first, const struct parts *end)
{
    for (const struct parts *other = first; other < end; other++)
        if (other->rule == first->rule && strcmp(other->remedy.start, first->remedy.start) != 0)
            return false;
    return true;
}

static bool word_rule(const struct parts *parts, size_t count, uint32_t rule, struct ggscope_text *out)
{
    const struct parts *first = parts;
    while (first->rule != rule)
        first++;
    ggscope_text_truncate(out, 0);
    ggscope_text_add_bytes(out, first->subject.start, first->subject.size);
    bool fine = add_list(out, parts, count, rule, false);
    if (first->among_others) {
        ggscope_text_add(out, GGSCOPE_REASON_SEVERAL);
        if (has_one_remedy(first, parts + count))
            ggscope_text_printf(out, "; %s", first->remedy.start);
    } else if (first->remedy.size) {
        ggscope_text_add(out, "; ");
        fine = fine && add_list(out, parts, count, rule, true);
        ggscope_text_add(out, " is accepted");
    }
    return fine && !out->failed;
}

/* The reason's form and subject, and one word more. */
static struct span make_key(struct ggscope_text *key, const struct parts *parts, struct span word)
{
    ggscope_text_truncate(key, 0);
    ggscope_text_add_char(key, (char)(parts->among_others ? 's' : parts->remedy.size ? 'v' : 'w'));
    ggscope_text_add_bytes(key, parts->subject.start, parts->subject.size);
    if (word.size)
        ggscope_text_add_bytes(key, word.start, word.size);
    return (struct span){ ggscope_text_string(key), key->failed ? 0 : key->size };
}

/* Sets each reason's rule, and counts the rules in `tallies`. Returns their number, or GGSCOPE_NO_ID. */
static uint32_t group(const struct ggscope_rules *rules, struct parts *parts, struct tally *tallies)
{
    struct ggscope_intern keys = { 0 }, refused = { 0 };
    struct ggscope_text text = { 0 };
    bool fine = true;
    for (uint32_t i = 0; i < rules->reasons.count && fine; i++) {
        parts[i] = take_apart(ggscope_intern_key(&rules->reasons, i));
        parts[i].count = rules->counts[i];
        struct span key = make_key(&text, &parts[i], parts[i].value);
        fine = ggscope_intern_add(&refused, key.start, key.size, NULL) != GGSCOPE_NO_ID;
    }
    for (uint32_t i = 0; i < rules->reasons.count && fine; i++) {
        /* A remedy that other cases were refused for gets a rule of its own, or one rule would say both of it. */
        struct span key = make_key(&text, &parts[i], parts[i].remedy);
        if (ggscope_intern_find(&refused, key.start, key.size) == GGSCOPE_NO_ID)
            key = make_key(&text, &parts[i], (struct span){ 0 });
        parts[i].rule = count_key(&keys, tallies, key, parts[i].count);
        fine = parts[i].rule != GGSCOPE_NO_ID;
    }
    uint32_t count = fine && !text.failed ? keys.count : GGSCOPE_NO_ID;
    ggscope_text_free(&text);
    ggscope_intern_free(&refused);
    ggscope_intern_free(&keys);
    return count;
}

bool ggscope_rules_sum(const struct ggscope_rules *rules, struct ggscope_rule *out, size_t capacity, size_t *written)
{
    *written = 0;
    size_t reason_count = rules->reasons.count;
    if (!reason_count || !capacity)
        return true;
    struct ggscope_text text = { 0 };
    struct parts *parts = calloc(reason_count, sizeof *parts);
    struct tally *tallies = calloc(reason_count, sizeof *tallies);
    uint32_t rule_count = parts && tallies ? group(rules, parts, tallies) : GGSCOPE_NO_ID;
    bool fine = rule_count != GGSCOPE_NO_ID;
    if (fine)
        qsort(tallies, rule_count, sizeof *tallies, compare_tallies);

    size_t worded = rule_count > capacity ? capacity - 1 : rule_count;
    for (size_t i = 0; i < rule_count && fine; i++) {
        if (i > worded) {
            out[worded].count += tallies[i].count;
            continue;
        }
        fine = i == worded || word_rule(parts, reason_count, tallies[i].id, &text);
        ggscope_copy_string(out[i].text, sizeof out[i].text,
                            i == worded ? "refused for other reasons" : ggscope_text_string(&text));
        out[i].count = tallies[i].count;
        *written = i + 1;
    }
    ggscope_text_free(&text);
    free(tallies);
    free(parts);
    return fine;
}
