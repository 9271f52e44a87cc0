#include "results/gaps.h"

#include <stdlib.h>

#include "results/pairing.h"
#include "results/pattern.h"

/* The search for one op's gap. */
struct search {
    struct ggscope_gap *gap;
    struct ggscope_matrix_case *cases;
    size_t count;
    bool *wanted; /* by case: refused here, accepted elsewhere */
    bool others_were_asked;
};

static bool compare_cases(struct search *search, const struct ggscope_matrix_backend *other, double *share)
{
    struct ggscope_pairing_side sides[2] = { { .cases = search->cases, .count = search->count }, { 0 } };
    struct ggscope_matrix_case *theirs = ggscope_matrix_cases(other, search->gap->op, &sides[1].count);
    sides[1].cases = theirs;
    bool fine = theirs && ggscope_pair_cases(sides);
    size_t accepted = 0;
    for (size_t i = 0; fine && i < search->count; i++) {
        size_t partner = sides[0].partners[i];
        if (!(search->cases[i].claim & GGSCOPE_CLAIM_NO) || partner == GGSCOPE_UNPAIRED)
            continue;
        search->others_were_asked = true;
        if ((theirs[partner].claim & GGSCOPE_CLAIM_YES) && !ggscope_row_verdict_is_failure(theirs[partner].verdict)) {
            search->wanted[i] = true;
            accepted++;
        }
    }
    *share = (double)accepted / (double)search->count;
    free(sides[0].partners);
    free(sides[1].partners);
    free(theirs);
    return fine;
}

static bool compare_backend(struct search *search, bool whole_op, const struct ggscope_matrix_backend *other)
{
    struct ggscope_gap *gap = search->gap;
    const struct ggscope_matrix_tally *tally = &other->cells[gap->op].tally;
    if (tally->probed == 0)
        return true;
    double share = (double)tally->supported / (double)tally->probed;
    search->others_were_asked |= whole_op;
    if (!whole_op && !compare_cases(search, other, &share))
        return false;
    if (share > 0)
        gap->others[gap->other_count++] = other->name;
    gap->score += share;
    return true;
}

static bool describe(struct search *search, bool whole_op)
{
    struct ggscope_gap *gap = search->gap;
    const bool *wanted = !whole_op && gap->other_count > 0 ? search->wanted : NULL;
    gap->probed_cases = search->count;
    for (size_t i = 0; i < search->count; i++) {
        if ((search->cases[i].claim & GGSCOPE_CLAIM_NO) && (!wanted || wanted[i])) {
            gap->missing_cases++;
            gap->example = ggscope_plainer_params(gap->example, search->cases[i].params);
        }
    }
    if (!whole_op)
        return ggscope_describe_refusals(search->cases, search->count, wanted, &gap->missing);
    ggscope_text_add(&gap->missing, "the whole op");
    return !gap->missing.failed;
}

static void gap_free(struct ggscope_gap *gap)
{
    ggscope_text_free(&gap->missing);
    free(gap->others);
}

static bool find_gap(const struct ggscope_matrix *matrix, const struct ggscope_matrix_backend *backend, size_t op,
                     struct ggscope_gaps *out)
{
    struct ggscope_gap gap = { .op = op, .others = calloc(matrix->backend_count + 1, sizeof(const char *)) };
    struct search search = { .gap = &gap };
    search.cases = ggscope_matrix_cases(backend, op, &search.count);
    search.wanted = calloc(search.count + 1, sizeof *search.wanted);
    bool whole_op = backend->cells[op].tally.supported == 0;
    bool fine = gap.others && search.cases && search.wanted;
    for (size_t i = 0; fine && i < matrix->backend_count; i++)
        fine = &matrix->backends[i] == backend || compare_backend(&search, whole_op, &matrix->backends[i]);
    if (fine && gap.other_count == 0 && search.others_were_asked) {
        out->refused_by_all[out->refused_by_all_count++] = op;
    } else if (fine && (fine = describe(&search, whole_op))) {
        out->items[out->count++] = gap;
        gap = (struct ggscope_gap){ 0 };
    }
    gap_free(&gap);
    free(search.cases);
    free(search.wanted);
    return fine;
}

static int compare_gaps(const void *first, const void *second)
{
    const struct ggscope_gap *a = first;
    const struct ggscope_gap *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    uint64_t a_share = (uint64_t)a->missing_cases * b->probed_cases;
    uint64_t b_share = (uint64_t)b->missing_cases * a->probed_cases;
    if (a_share != b_share)
        return a_share > b_share ? -1 : 1;
    return (a->op > b->op) - (a->op < b->op);
}

bool ggscope_gaps_find(const struct ggscope_matrix *matrix, const struct ggscope_matrix_backend *backend,
                       struct ggscope_gaps *out)
{
    out->items = calloc(matrix->op_count + 1, sizeof *out->items);
    out->refused_by_all = calloc(matrix->op_count + 1, sizeof *out->refused_by_all);
    if (!out->items || !out->refused_by_all)
        return false;
    for (size_t op = 0; op < matrix->op_count; op++) {
        const struct ggscope_matrix_tally *tally = &backend->cells[op].tally;
        if (tally->supported < tally->probed && !find_gap(matrix, backend, op, out))
            return false;
    }
    qsort(out->items, out->count, sizeof *out->items, compare_gaps);
    return true;
}

void ggscope_gaps_free(struct ggscope_gaps *gaps)
{
    for (size_t i = 0; i < gaps->count; i++)
        gap_free(&gaps->items[i]);
    free(gaps->items);
    free(gaps->refused_by_all);
    *gaps = (struct ggscope_gaps){ 0 };
}
