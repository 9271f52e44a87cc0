/* Diagonal and triangular matrices. */
#include "reference/op.h"

static struct ggscope_term kept_if(struct ggscope_job *job, const int64_t *at, bool is_kept, double otherwise)
{
    return ggscope_exact(is_kept ? ggscope_tensor_get(&job->src[0], at) : otherwise);
}

static struct ggscope_term diagonal(struct ggscope_job *job, const int64_t *at)
{
    return kept_if(job, GGSCOPE_INDEX(at[0], 0, at[2], at[3]), at[0] == at[1], 0);
}

static struct ggscope_term future_to_infinity(struct ggscope_job *job, const int64_t *at)
{
    return kept_if(job, at, at[0] <= at[1] + job->integer[0], -INFINITY);
}

static struct ggscope_term future_to_zero(struct ggscope_job *job, const int64_t *at)
{
    return kept_if(job, at, at[0] <= at[1] + job->integer[0], 0);
}

/* The types are: upper with the diagonal, upper, lower with the diagonal, lower. */
static struct ggscope_term triangle(struct ggscope_job *job, const int64_t *at)
{
    int64_t type = job->integer[0];
    return kept_if(job, at, at[0] == at[1] ? type % 2 == 0 : (at[0] > at[1]) == (type < 2), 0);
}

static bool plan_solve(struct ggscope_job *job)
{
    job->terms = job->scratch_size = job->dst.ne[1];
    /* CUDA and Vulkan solve a system this small directly, in f32. */
    if (job->dst.ne[1] <= 64 && job->dst.ne[0] <= 32)
        job->tolerance = GGSCOPE_TOLERANCE_RECURRENCE;
    return true;
}

/* Solves A X = B for a lower triangular A, one row of X after another. */
static void solve_triangular(struct ggscope_job *job, struct ggscope_term *out)
{
    int64_t columns = job->dst.ne[0];
    double *coefficients = job->scratch;
    int64_t at[4] = { 0 };
    do {
        const struct ggscope_term *solved = out - at[1] * columns;
        ggscope_tensor_line(&job->src[0], at, 0, at[1] + 1, coefficients);
        for (int64_t column = 0; column < columns; column++) {
            struct ggscope_sum sum = { 0 };
            ggscope_sum_add(&sum, GGSCOPE_AT(&job->src[1], column, at[1], at[2], at[3]));
            for (int64_t row = 0; row < at[1]; row++)
                ggscope_sum_add(&sum, -coefficients[row] * solved[row * columns + column].value);
            *out++ = ggscope_sum_times(&sum, 1 / coefficients[at[1]]);
        }
    } while (ggscope_tensor_next_row(&job->dst, at));
}

/* A heavy diagonal keeps the solution from growing. */
static void arrange_triangle(struct ggscope_draw *draw)
{
    int64_t row[4] = { 0 };
    do {
        if (row[1] < draw->tensor->ne[0])
            ggscope_draw_set(draw, row[1], row, 1 + ggscope_random_fraction(&draw->random));
        ggscope_draw_set_run(draw, row[1] + 1, draw->tensor->ne[0], row, 0);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

static const ggscope_domains solve_tri_domains = { [0] = { -1, 1, .unit = ggscope_unit_per_root_of_row,
                                                           .arrange = arrange_triangle } };

const struct ggscope_definition ggscope_reference_triangle_ops[] = {
    { "DIAG", GGSCOPE_TOLERANCE_EXACT, .element = diagonal },
    { "DIAG_MASK_INF", GGSCOPE_TOLERANCE_EXACT, .integers = "n_past", .element = future_to_infinity },
    { "DIAG_MASK_ZERO", GGSCOPE_TOLERANCE_EXACT, .integers = "n_past", .element = future_to_zero },
    { "TRI", GGSCOPE_TOLERANCE_EXACT, .integers = "tri_type", .element = triangle },
    { "SOLVE_TRI", GGSCOPE_TOLERANCE_CHUNKED, solve_tri_domains, .plan = plan_solve, .whole = solve_triangular },
    { 0 },
};
