#include "results/pattern.h"

#include <stdlib.h>
#include <string.h>

#include "results/words.h"

#define MOST_CLAUSES 3
#define MOST_CONDITIONS 16
#define MOST_VALUES_NAMED 4

/* The cases that have `condition` (if any) and, for `key`, a value that no accepted case has along with it. */
struct clause {
    uint32_t condition, key;
    double score;
};

struct word_use {
    size_t remaining; /* cases still to describe that have it */
    bool accepted;
    bool tried; /* as a condition */
};

struct key_use {
    size_t covered, values;
    bool is_list;
};

struct search {
    const struct ggscope_matrix_case *cases;
    struct ggscope_words words;
    bool *remaining; /* by case */
    size_t remaining_count;
    struct word_use *uses;
    struct key_use *keys;
};

static bool has_word(const uint32_t *list, size_t count, uint32_t word)
{
    while (count-- > 0) {
        if (list[count] == word)
            return true;
    }
    return word == GGSCOPE_NO_ID;
}

static void count_words(struct search *search, uint32_t condition)
{
    for (uint32_t word = 0; word < search->words.words.count; word++) {
        search->uses[word].remaining = 0;
        search->uses[word].accepted = false;
    }
    for (size_t i = 0; i < search->words.case_count; i++) {
        size_t count;
        const uint32_t *list = ggscope_words_of(&search->words, i, &count);
        if (!has_word(list, count, condition))
            continue;
        while (count-- > 0) {
            search->uses[list[count]].remaining += search->remaining[i];
            search->uses[list[count]].accepted |= search->cases[i].claim == GGSCOPE_CLAIM_YES;
        }
    }
}

static bool is_missing(const struct search *search, uint32_t word)
{
    return search->uses[word].remaining > 0 && !search->uses[word].accepted;
}

/* A clause scores by the cases it covers. Long lists of values, shapes and conditions fit by chance more easily. */
static void consider(struct search *search, uint32_t condition, struct clause *best)
{
    const struct ggscope_words *words = &search->words;
    count_words(search, condition);
    memset(search->keys, 0, words->keys.count * sizeof *search->keys);
    for (uint32_t word = 0; word < words->words.count; word++) {
        struct key_use *use = &search->keys[words->key_of[word]];
        if (is_missing(search, word)) {
            use->covered += search->uses[word].remaining;
            use->values++;
            use->is_list |= ggscope_word_value(words, word)[0] == '[';
        }
    }
    for (uint32_t key = 0; key < words->keys.count; key++) {
        const struct key_use *use = &search->keys[key];
        bool is_type = strstr(ggscope_intern_key(&words->keys, key), "type") != NULL;
        double score = (double)use->covered / (1 + (double)use->values * (is_type ? 0.005 : use->is_list ? 0.3 : 0.1));
        score *= condition == GGSCOPE_NO_ID ? 1 : 0.6;
        if (score > best->score)
            *best = (struct clause){ .condition = condition, .key = key, .score = score };
    }
}

static struct clause best_clause(struct search *search)
{
    struct clause best = { 0 };
    consider(search, GGSCOPE_NO_ID, &best);
    uint32_t conditions[MOST_CONDITIONS];
    size_t condition_count = 0;
    for (; condition_count < MOST_CONDITIONS; condition_count++) {
        uint32_t commonest = GGSCOPE_NO_ID;
        for (uint32_t word = 0; word < search->words.words.count; word++) {
            const struct word_use *use = &search->uses[word];
            if (use->accepted && !use->tried &&
                use->remaining > (commonest == GGSCOPE_NO_ID ? 0 : search->uses[commonest].remaining))
                commonest = word;
        }
        if (commonest == GGSCOPE_NO_ID)
            break;
        search->uses[commonest].tried = true;
        conditions[condition_count] = commonest;
    }
    for (size_t i = 0; i < condition_count; i++) {
        search->uses[conditions[i]].tried = false;
        consider(search, conditions[i], &best);
    }
    return best;
}

static bool in_clause(const struct search *search, const struct clause *clause, uint32_t word)
{
    return search->words.key_of[word] == clause->key && is_missing(search, word);
}

static void write_clause(const struct search *search, const struct clause *clause, struct ggscope_text *out)
{
    const struct ggscope_words *words = &search->words;
    size_t total = 0;
    for (uint32_t word = 0; word < words->words.count; word++)
        total += in_clause(search, clause, word);
    size_t shown = total > MOST_VALUES_NAMED + 1 ? MOST_VALUES_NAMED : total;
    size_t written = 0;
    for (uint32_t word = 0; word < words->words.count && written < shown; word++) {
        if (!in_clause(search, clause, word))
            continue;
        if (written++ == 0)
            ggscope_text_add(out, ggscope_intern_key(&words->words, word));
        else
            ggscope_text_printf(out, "%s%s", written == total ? " or " : ", ", ggscope_word_value(words, word));
    }
    if (shown < total)
        ggscope_text_printf(out, " or %zu more", total - shown);
    if (clause->condition != GGSCOPE_NO_ID)
        ggscope_text_printf(out, " with %s", ggscope_intern_key(&words->words, clause->condition));
}

static void strike_covered(struct search *search, const struct clause *clause)
{
    for (size_t i = 0; i < search->words.case_count; i++) {
        size_t count;
        const uint32_t *list = ggscope_words_of(&search->words, i, &count);
        if (!has_word(list, count, clause->condition))
            continue;
        while (search->remaining[i] && count-- > 0) {
            search->remaining[i] = !in_clause(search, clause, list[count]);
            search->remaining_count -= !search->remaining[i];
        }
    }
}

static void describe(struct search *search, struct ggscope_text *out)
{
    size_t total = search->remaining_count;
    size_t clause_count = 0;
    for (; clause_count < MOST_CLAUSES && search->remaining_count * 20 > total; clause_count++) {
        struct clause clause = best_clause(search);
        if (clause.score <= 0)
            break;
        count_words(search, clause.condition);
        ggscope_text_add(out, clause_count > 0 ? "; " : "");
        write_clause(search, &clause, out);
        strike_covered(search, &clause);
    }
    size_t rest = search->remaining_count;
    if (rest > 0 && clause_count > 0)
        ggscope_text_printf(out, "; %zu other case%s", rest, ggscope_plural(rest));
    else if (rest > 0)
        ggscope_text_printf(out, "%zu case%s that no parameter sets apart", rest, ggscope_plural(rest));
}

bool ggscope_describe_refusals(const struct ggscope_matrix_case *cases, size_t count, const bool *wanted,
                               struct ggscope_text *out)
{
    struct search search = { .cases = cases, .remaining = calloc(count + 1, sizeof(bool)) };
    bool fine = search.remaining != NULL;
    for (size_t i = 0; fine && i < count; i++) {
        fine = ggscope_words_add(&search.words, cases[i].params);
        search.remaining[i] = (cases[i].claim & GGSCOPE_CLAIM_NO) && (!wanted || wanted[i]);
        search.remaining_count += search.remaining[i];
    }
    search.uses = calloc((size_t)search.words.words.count + 1, sizeof *search.uses);
    search.keys = calloc((size_t)search.words.keys.count + 1, sizeof *search.keys);
    fine = fine && search.uses && search.keys;
    if (fine)
        describe(&search, out);
    free(search.remaining);
    free(search.uses);
    free(search.keys);
    ggscope_words_free(&search.words);
    return fine && !out->failed;
}
