/* Ops that give indices by value. Equal values may come in any order, so the output under judgement has a say. */
#include "reference/op.h"

#include <stdlib.h>

struct entry {
    double key;
    double index;
};

/* The scratch holds a row of keys, a mark for each index already given, and the entries in order. */
struct ranking {
    const double *keys;
    double *is_given;
    struct entry *entries;
    int64_t count;
};

static bool plan_ranking(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[0];
    job->scratch_size = 4 * job->terms;
    job->cost = 120 * job->terms / job->dst.ne[0];
    return job->dst.ne[0] <= job->terms;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : (a->index > b->index) - (a->index < b->index);
}

static struct ranking rank_row(struct ggscope_job *job, const int64_t *at, bool is_descending)
{
    double *keys = ggscope_read_row(job, 0, at, 0);
    struct ranking ranking = { keys, keys + job->terms, (struct entry *)(keys + 2 * job->terms), job->terms };
    for (int64_t i = 0; i < ranking.count; i++) {
        keys[i] = is_descending ? -keys[i] : keys[i];
        ranking.is_given[i] = 0;
        ranking.entries[i] = (struct entry){ keys[i], (double)i };
    }
    qsort(ranking.entries, (size_t)ranking.count, sizeof *ranking.entries, compare_entries);
    return ranking;
}

static int64_t given_index(struct ggscope_job *job, int64_t column, const int64_t *at)
{
    return job->dst.data ? (int64_t)GGSCOPE_AT(&job->dst, column, at[1], at[2], at[3]) : -1;
}

/* Keeps each given index that is new and whose key lies in its place's range. An unordered result allows any key from
 * the first to the last, but no more of the last key's than fit. Other places get the first right index left over. */
static void adopt(struct ggscope_job *job, const int64_t *at, struct ranking *ranking, bool is_ordered,
                  struct ggscope_term *out)
{
    int64_t count = job->dst.ne[0];
    double last_key = ranking->entries[count - 1].key;
    int64_t ties_left = 0;
    for (int64_t i = 0; i < count; i++)
        ties_left += ranking->entries[i].key == last_key;

    for (int64_t i = 0; i < count; i++) {
        int64_t index = given_index(job, i, at);
        out[i] = ggscope_exact(-1);
        if (!ggscope_within(index, ranking->count) || ranking->is_given[index] != 0)
            continue;
        double key = ranking->keys[index];
        if (is_ordered ? key == ranking->entries[i].key : key < last_key || (key == last_key && ties_left-- > 0)) {
            out[i].value = (double)index;
            ranking->is_given[index] = 1;
        }
    }
    const struct entry *spare = ranking->entries;
    for (int64_t i = 0; i < count; i++) {
        if (out[i].value >= 0)
            continue;
        while (ranking->is_given[(int64_t)spare->index] != 0)
            spare++;
        out[i].value = spare++->index;
    }
}

static void argsort(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    struct ranking ranking = rank_row(job, at, job->integer[0] != 0);
    adopt(job, at, &ranking, true, out);
}

static void top_k(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    struct ranking ranking = rank_row(job, at, true);
    adopt(job, at, &ranking, false, out);
}

static bool plan_argmax(struct ggscope_job *job)
{
    ggscope_plan_rows(job);
    job->cost = 2 * job->terms + 20;
    return job->terms > 0;
}

static struct ggscope_term argmax(struct ggscope_job *job, const int64_t *at)
{
    const double *values = ggscope_read_row(job, 0, GGSCOPE_INDEX(0, at[0]), 0);
    int64_t given = given_index(job, at[0], at);
    int64_t best = ggscope_within(given, job->terms) ? given : 0;
    for (int64_t i = 0; i < job->terms; i++)
        best = values[i] > values[best] ? i : best;
    return ggscope_exact((double)best);
}

const struct ggscope_definition ggscope_reference_sort_ops[] = {
    { "ARGSORT", .integers = "order", .plan = plan_ranking, .row = argsort },
    { "TOP_K", .plan = plan_ranking, .row = top_k },
    { "ARGMAX", .plan = plan_argmax, .element = argmax },
    { 0 },
};
