/* Results that a device never stored: our own in their place, and their error bounds carried through the ops that read
 * them. An op is run again on sources that are moved by their bounds, so no definition needs a derivative. */
#include "reference/group.h"

#include <stdlib.h>

/* An unstored product that costs too much is computed in pieces of this length only. */
#define SAMPLED_PIECE 32

/* The directions in which the elements of a source are moved. */
enum pattern {
    ALL_UP,
    ALL_DOWN,
    HALVES_APART,
    AT_RANDOM,
    PATTERN_COUNT
};

static double direction(enum pattern pattern, int64_t place, int64_t row_length)
{
    switch (pattern) {
    case ALL_UP:
        return 1;
    case HALVES_APART:
        return 2 * (place % row_length) < row_length ? 1 : -1;
    case AT_RANDOM:
        return ((uint64_t)place * (uint64_t)(place + 12345) * 0x9e3779b97f4a7c15U) >> 63 ? 1 : -1;
    default:
        return -1;
    }
}

/* Whether an output may depend on several elements of one source. */
static bool mixes(const struct ggscope_job *job)
{
    if (job->op->function)
        return job->src[0].ne[0] != job->dst.ne[0];
    return job->op->tolerance != GGSCOPE_TOLERANCE_EXACT && job->op->tolerance != GGSCOPE_TOLERANCE_CONVERSION;
}

static enum ggscope_status evaluate(struct ggscope_reference_group *group, struct ggscope_job *job, double *out)
{
    struct ggscope_term *terms;
    enum ggscope_status status = ggscope_job_start(job, group->reference, &terms, group->err);
    if (status != GGSCOPE_OK)
        return status;
    int64_t width = ggscope_job_width(job);
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < job->dst.ne[0]; at[0] += width) {
            int64_t count = ggscope_min(width, job->dst.ne[0] - at[0]);
            const struct ggscope_term *piece = ggscope_job_piece(job, at, count, terms);
            double *values = out + ggscope_tensor_place(&job->dst, at);
            for (int64_t i = 0; i < count; i++)
                values[i] = piece[i].value;
        }
    } while (ggscope_job_next_row(job, at));
    return GGSCOPE_OK;
}

static struct ggscope_tensor bounds_of(const struct ggscope_reference_member *origin,
                                       const struct ggscope_tensor *source)
{
    struct ggscope_tensor bounds = *source;
    bounds.data = origin->bounds + (source->data - (char *)origin->result.bytes);
    bounds.decoded_from = NULL;
    return bounds;
}

static void move_source(struct ggscope_tensor *source, struct ggscope_tensor *bounds, enum pattern pattern, double *out)
{
    int64_t elements = ggscope_tensor_elements(source);
    ggscope_tensor_flat(source, 0, elements, out);
    for (int64_t first = 0; first < elements; first += GGSCOPE_SPAN) {
        double distances[GGSCOPE_SPAN];
        int64_t count = ggscope_min(elements - first, GGSCOPE_SPAN);
        ggscope_tensor_flat(bounds, first, count, distances);
        for (int64_t i = 0; i < count; i++)
            if (isfinite(out[first + i]))
                out[first + i] += direction(pattern, first + i, source->ne[0]) * distances[i];
    }
}

/* In some outputs the moves of any one pattern cancel by chance. Those get what is typical of their row. */
static void add_typical(double *moves, int64_t count, int64_t row_length)
{
    for (double *row = moves; row < moves + count; row += row_length) {
        double squares = 0;
        double finite = 0;
        for (int64_t i = 0; i < row_length; i++) {
            squares += isfinite(row[i]) ? row[i] * row[i] : 0;
            finite += isfinite(row[i]) ? 1 : 0;
        }
        for (int64_t i = 0; finite > 0 && i < row_length; i++)
            row[i] += sqrt(squares / finite) / 2;
    }
}

/* Puts a packed tensor of doubles in the source's place, and gives its memory, which the caller frees. */
static double *stand_in_for(struct ggscope_tensor *source)
{
    source->type = (struct ggscope_type){ .encoding = GGSCOPE_F64, .block = 1, .size = sizeof(double) };
    double *values = malloc(ggscope_tensor_pack(source) + 1);
    source->data = (char *)values;
    return values;
}

/* `work` holds the job's result on its sources as they are, and room for two more. */
static enum ggscope_status add_moves(struct ggscope_reference_group *group, struct ggscope_job *job, int source,
                                     const struct ggscope_reference_member *origin, double *work, float *carried)
{
    int64_t count = ggscope_tensor_elements(&job->dst);
    double *moved = work + count;
    double *moves = memset(moved + count, 0, (size_t)count * sizeof *moves);
    struct ggscope_tensor original = job->src[source];
    struct ggscope_tensor bounds = bounds_of(origin, &original);
    double *values = stand_in_for(&job->src[source]);

    enum ggscope_status status = values ? GGSCOPE_OK : ggscope_fail_memory(group->err);
    for (int pattern = 0; values && pattern < (mixes(job) ? PATTERN_COUNT : HALVES_APART); pattern++) {
        move_source(&original, &bounds, (enum pattern)pattern, values);
        if ((status = evaluate(group, job, moved)) != GGSCOPE_OK)
            break;
        for (int64_t i = 0; i < count; i++) {
            double move = moved[i] == work[i] || isnan(work[i]) ? 0 : fabs(moved[i] - work[i]);
            moves[i] = isnan(move) ? INFINITY : ggscope_larger(move, moves[i]);
        }
    }
    if (mixes(job))
        add_typical(moves, count, job->dst.ne[0]);
    for (int64_t i = 0; i < count; i++)
        carried[i] += (float)moves[i];
    job->src[source] = original;
    free(values);
    return status;
}

/* Where two factors are both near zero, neither moves their product by itself. So two sources are also moved together,
 * to the four corners of their bounds. */
static enum ggscope_status cover_corners(struct ggscope_reference_group *group, struct ggscope_reference_member *member,
                                         struct ggscope_job *job, const int sources[2], double *work, float *carried)
{
    int64_t count = ggscope_tensor_elements(&job->dst);
    struct ggscope_tensor originals[2], bounds[2];
    double *values[2], *moved = work + count;
    for (int i = 0; i < 2; i++) {
        originals[i] = job->src[sources[i]];
        bounds[i] = bounds_of(ggscope_member_unstored_origin(group, member, sources[i]), &originals[i]);
        values[i] = stand_in_for(&job->src[sources[i]]);
    }

    enum ggscope_status status = values[0] && values[1] ? GGSCOPE_OK : ggscope_fail_memory(group->err);
    for (int corner = 0; corner < 4 && status == GGSCOPE_OK; corner++) {
        for (int i = 0; i < 2; i++)
            move_source(&originals[i], &bounds[i], corner >> i & 1 ? ALL_UP : ALL_DOWN, values[i]);
        status = evaluate(group, job, moved);
        for (int64_t i = 0; i < count && status == GGSCOPE_OK; i++)
            carried[i] = fmaxf(carried[i], (float)fabs(moved[i] - work[i]));
    }
    for (int i = 0; i < 2; i++) {
        job->src[sources[i]] = originals[i];
        free(values[i]);
    }
    return status;
}

enum ggscope_status ggscope_carry_bounds(struct ggscope_reference_group *group, struct ggscope_reference_member *member,
                                         struct ggscope_job *job, struct ggscope_tensor *slack, float **out)
{
    *out = NULL;
    size_t count = (size_t)ggscope_tensor_elements(&job->dst);
    double *work = NULL;
    int earlier = -1;
    enum ggscope_status status = GGSCOPE_OK;
    for (int source = 0; status == GGSCOPE_OK && count > 0 && source < GGSCOPE_MAX_SRC; source++) {
        const struct ggscope_reference_member *origin = ggscope_member_unstored_origin(group, member, source);
        if (!origin || !ggscope_job_reads(job, source) || ggscope_type_is_integer(&job->src[source].type))
            continue;
        if (ggscope_type_is_integer(&job->dst.type) && job->op->tolerance == GGSCOPE_TOLERANCE_EXACT) {
            *slack = bounds_of(origin, &job->src[source]);
            job->slack = slack;
            break;
        }
        if (!work) {
            work = malloc(3 * count * sizeof *work);
            *out = calloc(count, sizeof **out);
            if (!work || !*out) {
                status = ggscope_fail_memory(group->err);
                break;
            }
            status = evaluate(group, job, work);
        }
        if (status == GGSCOPE_OK)
            status = add_moves(group, job, source, origin, work, *out);
        if (status == GGSCOPE_OK && earlier >= 0)
            status = cover_corners(group, member, job, (int[]){ earlier, source }, work, *out);
        earlier = source;
    }
    free(work);
    return status;
}

struct targets {
    struct ggscope_tensor values;
    struct ggscope_tensor bounds;
    struct ggscope_tolerance tolerance;
    const float *carried;
};

/* With no `terms`, the piece is left unknown. */
static void write_piece(struct targets *targets, const int64_t *at, int64_t count, const struct ggscope_term *terms)
{
    for (int64_t first = 0; first < count; first += GGSCOPE_SPAN) {
        const int64_t start[4] = { at[0] + first, at[1], at[2], at[3] };
        int64_t taken = ggscope_min(count - first, GGSCOPE_SPAN);
        double values[GGSCOPE_SPAN];
        double limits[GGSCOPE_SPAN];
        if (terms)
            ggscope_tally_limits(&targets->tolerance, terms + first, taken, values, limits);
        for (int64_t i = 0; !terms && i < taken; i++) {
            values[i] = 0;
            limits[i] = INFINITY;
        }
        const float *carried =
            targets->carried ? targets->carried + ggscope_tensor_place(&targets->values, start) : NULL;
        for (int64_t i = 0; carried && i < taken; i++)
            limits[i] += carried[i];
        ggscope_tensor_write(&targets->values, start, taken, values);
        if (targets->bounds.data)
            ggscope_tensor_write(&targets->bounds, start, taken, limits);
    }
}

enum ggscope_status ggscope_carry_compute(struct ggscope_reference_group *group,
                                          struct ggscope_reference_member *member, struct ggscope_job *job,
                                          struct ggscope_tolerance tolerance, const float *carried)
{
    struct ggscope_term *terms;
    enum ggscope_status status = ggscope_job_start(job, group->reference, &terms, group->err);
    if (status != GGSCOPE_OK || ggscope_tensor_elements(&job->dst) == 0)
        return status;
    struct targets targets = { job->dst, job->dst, tolerance, carried };
    targets.values.data = (char *)member->result.bytes + member->node.dst.offset;
    targets.bounds.data = group->effort == GGSCOPE_EFFORT_QUICK ? NULL : member->bounds + member->node.dst.offset;

    /* The choice follows from the place alone, so that a gate and its values are known in the same places. */
    uint64_t budget = group->options->sample_above;
    uint64_t one_in = budget && job->filters.count ? (uint64_t)(ggscope_job_total_cost(job) / (double)budget) + 1 : 1;
    int64_t width = one_in > 1 ? SAMPLED_PIECE : ggscope_job_width(job);
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < job->dst.ne[0]; at[0] += width) {
            int64_t count = ggscope_min(width, job->dst.ne[0] - at[0]);
            uint64_t place = (uint64_t)ggscope_tensor_place(&job->dst, at);
            bool is_chosen = place == 0 || ((place + group->options->seed) * 0x9e3779b97f4a7c15U >> 32) % one_in == 0;
            write_piece(&targets, at, count, is_chosen ? ggscope_job_piece(job, at, count, terms) : NULL);
            member->row_noise = ggscope_row_noise_merge(member->row_noise, job->row_noise);
        }
    } while (ggscope_job_next_row(job, at));
    return GGSCOPE_OK;
}
