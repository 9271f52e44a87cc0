/* Ops that pick or scatter rows by index, and the windows and relative positions of image encoders. */
#include "reference/op.h"

#include <stdlib.h>
#include <string.h>

static void copy_from(struct ggscope_tensor *source, const int64_t *from, int64_t count, struct ggscope_term *out)
{
    double values[GGSCOPE_SPAN];
    ggscope_tensor_line(source, from, 0, count, values);
    ggscope_exact_all(values, count, out);
}

static void get_rows(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    int64_t row = (int64_t)GGSCOPE_AT(&job->src[1], at[1], at[2], at[3]);
    copy_from(&job->src[0], GGSCOPE_INDEX(at[0], row, at[2], at[3]), count, out);
}

static bool plan_search(struct ggscope_job *job)
{
    job->terms = job->src[1].ne[0];
    job->cost += job->terms / ggscope_min(job->dst.ne[0], GGSCOPE_SPAN);
    job->scratch_size = job->terms;
    return job->src[1].ne[1] > 0 && job->src[1].ne[2] > 0;
}

/* The scratch holds the latest plane's number plus one, and for each of its rows the last source row that names it,
 * plus one and negative if it is not the only one. */
static bool plan_set_rows(struct ggscope_job *job)
{
    job->scratch_size = 1 + job->dst.ne[1];
    return job->src[1].ne[1] > 0 && job->src[1].ne[2] > 0;
}

static double row_named(struct ggscope_job *job, int64_t source_row, const int64_t *at)
{
    struct ggscope_tensor *indices = &job->src[1];
    return GGSCOPE_AT(indices, source_row, at[2] % indices->ne[1], at[3] % indices->ne[2]);
}

static int64_t writer_of(struct ggscope_job *job, const int64_t *at)
{
    double *writers = job->scratch + 1;
    double plane = (double)(at[2] + at[3] * job->dst.ne[2] + 1);
    if (job->scratch[0] != plane) {
        job->scratch[0] = plane;
        memset(writers, 0, (size_t)job->dst.ne[1] * sizeof *writers);
        for (int64_t i = 0; i < job->src[1].ne[0]; i++) {
            double row = row_named(job, i, at);
            if (row >= 0 && row < (double)job->dst.ne[1])
                writers[(int64_t)row] = (double)(writers[(int64_t)row] != 0 ? -i - 1 : i + 1);
        }
    }
    return (int64_t)writers[at[1]];
}

/* Rows that no index names keep what they held, which builds before September 2025 do not list as a source. Where
 * indices repeat, each element may come from any of their rows. */
static void set_rows(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    int64_t writer = writer_of(job, at);
    if (writer != 0)
        copy_from(&job->src[0], GGSCOPE_INDEX(at[0], llabs(writer) - 1, at[2], at[3]), count, out);
    else if (job->src[2].data)
        copy_from(&job->src[2], at, count, out);
    for (int64_t i = 0; writer == 0 && !job->src[2].data && i < count; i++)
        out[i] = GGSCOPE_UNPROMISED;

    for (int64_t row = 0; job->dst.data && row < -writer - 1; row++) {
        for (int64_t i = 0; i < count && row_named(job, row, at) == (double)at[1]; i++) {
            double given = GGSCOPE_AT(&job->dst, at[0] + i, at[1], at[2], at[3]);
            double other = GGSCOPE_AT(&job->src[0], at[0] + i, row, at[2], at[3]);
            if (job->dst.type.block > 1)
                out[i].value = NAN;
            else if (fabs(other - given) < fabs(out[i].value - given))
                out[i].value = other;
        }
    }
}

static void get_rows_back(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    struct ggscope_sum sums[GGSCOPE_SPAN];
    memset(sums, 0, (size_t)count * sizeof *sums);
    ggscope_tensor_flat(&job->src[1], 0, job->terms, job->scratch);
    for (int64_t row = 0; row < job->terms; row++)
        for (int64_t i = 0; job->scratch[row] == (double)at[1] && i < count; i++)
            ggscope_sum_add(&sums[i], GGSCOPE_AT(&job->src[0], at[0] + i, row));
    for (int64_t i = 0; i < count; i++)
        out[i] = ggscope_sum_times(&sums[i], 1);
}

/* Cuts [channel, x, y] into square windows, numbered along x first, with zeros past the edges. */
static void window_part(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    const int64_t *image = job->src[0].ne;
    int64_t side = job->dst.ne[1];
    int64_t across = (image[1] + side - 1) / side;
    int64_t x = at[3] % across * side + at[1];
    int64_t y = at[3] / across * side + at[2];
    if (x < image[1] && y < image[2])
        copy_from(&job->src[0], GGSCOPE_INDEX(at[0], x, y), count, out);
    else
        memset(out, 0, (size_t)count * sizeof *out);
}

static bool plan_window_unpart(struct ggscope_job *job)
{
    return job->integer[0] > 0;
}

static void window_unpart(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    int64_t side = job->integer[0];
    int64_t across = (job->dst.ne[1] + side - 1) / side;
    copy_from(&job->src[0], GGSCOPE_INDEX(at[0], at[1] % side, at[2] % side, at[2] / side * across + at[1] / side),
              count, out);
}

/* The table's rows are distances from key to query, from the most negative up. */
static void get_relative_positions(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    copy_from(&job->src[0], GGSCOPE_INDEX(at[0], at[2] - at[1] + job->dst.ne[1] - 1), count, out);
}

/* Keys form a square; each takes one bias for its column and one for its row. */
static struct ggscope_term add_relative_positions(struct ggscope_job *job, const int64_t *at)
{
    const int64_t *biases = job->src[1].ne;
    int64_t x = at[1] % biases[1];
    int64_t y = at[1] / biases[1];
    int64_t plane = at[2] + at[3] * job->dst.ne[2];
    struct ggscope_sum sum = { 0 };
    ggscope_sum_add(&sum, ggscope_tensor_get(&job->src[0], at));
    ggscope_sum_add(&sum, GGSCOPE_AT(&job->src[1], at[0] % biases[0], x, y, plane));
    ggscope_sum_add(&sum, GGSCOPE_AT(&job->src[2], at[0] / biases[0], x, y, plane));
    return ggscope_sum_times(&sum, 1);
}

GGSCOPE_UNIT(src0_rows, src[0], 1)
GGSCOPE_UNIT(dst_rows, dst, 1)

static const ggscope_domains get_rows_domains = { [1] = { 0, 1, .unit = src0_rows } };
static const ggscope_domains set_rows_domains = {
    [0] = { -1, 1, .unit = ggscope_unit_of_cast }, [1] = { 0, 1, .unit = dst_rows, .arrange = ggscope_arrange_distinct }
};
static const ggscope_domains get_rows_back_domains = { [1] = { 0, 1, .unit = dst_rows } };

const struct ggscope_definition ggscope_reference_gather_ops[] = {
    { "GET_ROWS", GGSCOPE_TOLERANCE_CONVERSION, get_rows_domains, .span = get_rows },
    { "SET_ROWS", GGSCOPE_TOLERANCE_EXACT, set_rows_domains, .plan = plan_set_rows, .span = set_rows, .unread = 1U << 2,
      .takes_empty_source = true },
    { "GET_ROWS_BACK", GGSCOPE_TOLERANCE_SUM, get_rows_back_domains, .plan = plan_search, .span = get_rows_back,
      .takes_empty_source = true },
    { "WIN_PART", GGSCOPE_TOLERANCE_EXACT, .span = window_part },
    { "WIN_UNPART", GGSCOPE_TOLERANCE_EXACT, .integers = "w", .plan = plan_window_unpart, .span = window_unpart },
    { "GET_REL_POS", GGSCOPE_TOLERANCE_EXACT, .span = get_relative_positions },
    { "ADD_REL_POS", GGSCOPE_TOLERANCE_ARITHMETIC, .element = add_relative_positions },
    { 0 },
};
