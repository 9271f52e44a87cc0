/* Sums, means and counts, and sorting. */
#include "reference/op.h"

#include <stdlib.h>

/* Each output takes an equal run of the source in logical order: a row, or all of it. */
static bool plan_runs(struct ggscope_job *job)
{
    job->terms = ggscope_tensor_elements(&job->src[0]) / ggscope_tensor_elements(&job->dst);
    job->cost = 2 * job->terms + 30;
    return true;
}

static struct ggscope_term sum_times(struct ggscope_job *job, const int64_t *at, double factor)
{
    struct ggscope_sum sum = ggscope_sum_of(&job->src[0], ggscope_tensor_place(&job->dst, at) * job->terms, job->terms);
    return ggscope_sum_times(&sum, factor);
}

static struct ggscope_term sum(struct ggscope_job *job, const int64_t *at)
{
    return sum_times(job, at, 1);
}

static struct ggscope_term mean(struct ggscope_job *job, const int64_t *at)
{
    return sum_times(job, at, 1 / (double)job->terms);
}

static void cumulative_sum(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *values = ggscope_read_row(job, 0, at, 0);
    struct ggscope_sum running = { 0 };
    double largest = 0;
    for (int64_t i = 0; i < job->terms; i++) {
        ggscope_sum_add(&running, values[i]);
        largest = fmax(largest, fabs(running.total));
        /* A parallel scan may reach an early sum by subtracting from a later one, of a few dozen more terms. */
        out[i] = (struct ggscope_term){ running.total, fmax(largest, sqrt(running.squares + 1)) };
    }
}

static struct ggscope_term count_equal(struct ggscope_job *job, const int64_t *at)
{
    (void)at;
    int64_t equal = 0;
    for (int64_t first = 0; first < job->terms; first += GGSCOPE_SPAN) {
        double left[GGSCOPE_SPAN];
        double right[GGSCOPE_SPAN];
        int64_t count = ggscope_min(job->terms - first, GGSCOPE_SPAN);
        ggscope_tensor_flat(&job->src[0], first, count, left);
        ggscope_tensor_flat(&job->src[1], first, count, right);
        for (int64_t i = 0; i < count; i++)
            equal += left[i] == right[i];
    }
    return ggscope_exact((double)equal);
}

/* Ops that give indices by value. Equal values may come in any order, so any valid order is accepted. */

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

/* Whether two keys of a row are equal, or were computed by a fused kernel and lie within their errors of each other. */
static bool may_tie(struct ggscope_job *job, const int64_t *row, const double *keys, int64_t a, int64_t b)
{
    return keys[a] == keys[b] ||
           (job->slack && fabs(keys[a] - keys[b]) <= GGSCOPE_AT(job->slack, a, row[1], row[2], row[3]) +
                                                         GGSCOPE_AT(job->slack, b, row[1], row[2], row[3]));
}

/* Keeps each given index that is new and whose key lies in its place's range. An unordered result allows any key from
 * the first to the last, but no more of the last key's than fit. Other places get the first right index left over. */
static void adopt(struct ggscope_job *job, const int64_t *at, struct ranking *ranking, bool is_ordered,
                  struct ggscope_term *out)
{
    int64_t count = job->dst.ne[0];
    int64_t last = (int64_t)ranking->entries[count - 1].index;
    int64_t ties_left = 0;
    for (int64_t i = 0; i < count; i++)
        ties_left += may_tie(job, at, ranking->keys, (int64_t)ranking->entries[i].index, last);

    for (int64_t i = 0; i < count; i++) {
        int64_t index = given_index(job, i, at);
        out[i] = ggscope_exact(-1);
        if (!ggscope_within(index, ranking->count) || ranking->is_given[index] != 0)
            continue;
        bool ties = may_tie(job, at, ranking->keys, index, is_ordered ? (int64_t)ranking->entries[i].index : last);
        if (is_ordered ? ties : ties ? ties_left-- > 0 : ranking->keys[index] < ranking->keys[last]) {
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
    bool ties = ggscope_within(given, job->terms) && may_tie(job, GGSCOPE_INDEX(0, at[0]), values, given, best);
    return ggscope_exact((double)(ties ? given : best));
}

static const ggscope_domains count_equal_domains = { [0] = { .low = 0, .high = 3 }, [1] = { .low = 0, .high = 3 } };

const struct ggscope_definition ggscope_reference_reduction_ops[] = {
    { "SUM", GGSCOPE_TOLERANCE_SUM, .plan = plan_runs, .element = sum, .takes_empty_source = true },
    { "SUM_ROWS", GGSCOPE_TOLERANCE_SUM, .plan = plan_runs, .element = sum, .takes_empty_source = true },
    { "MEAN", GGSCOPE_TOLERANCE_SUM, .plan = plan_runs, .element = mean },
    { "CUMSUM", GGSCOPE_TOLERANCE_SUM, .plan = ggscope_plan_rows, .row = cumulative_sum },
    { "COUNT_EQUAL", GGSCOPE_TOLERANCE_EXACT, count_equal_domains, .plan = plan_runs, .element = count_equal },
    { "ARGSORT", GGSCOPE_TOLERANCE_EXACT, .integers = "order", .plan = plan_ranking, .row = argsort },
    { "TOP_K", GGSCOPE_TOLERANCE_EXACT, .plan = plan_ranking, .row = top_k },
    { "ARGMAX", GGSCOPE_TOLERANCE_EXACT, .plan = plan_argmax, .element = argmax },
    { 0 },
};
