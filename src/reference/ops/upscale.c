/* Resizing by nearest neighbour, or by a linear or cubic filter over the first two axes. */
#include "reference/op.h"

enum {
    MODE_NEAREST,
    MODE_BILINEAR,
    MODE_BICUBIC,
    MODE_BITS = 0xff,
    ALIGN_CORNERS = 1 << 8,
    ANTIALIAS = 1 << 9
};

/* Source pixels for each output pixel, as a fraction. */
struct ratio {
    int64_t source;
    int64_t output;
};

/* Where a filter lies on one axis, in source pixels. */
struct footprint {
    double centre;
    double stretch;
    int64_t first;
    int64_t last;
};

static struct ratio ratio_of(const struct ggscope_job *job, int axis)
{
    struct ratio ratio = { job->src[0].ne[axis], job->dst.ne[axis] };
    if (axis < 2 && (job->integer[0] & ALIGN_CORNERS) && ratio.source > 1 && ratio.output > 1)
        return (struct ratio){ ratio.source - 1, ratio.output - 1 };
    return ratio;
}

static bool plan_upscale(struct ggscope_job *job)
{
    job->cost = (job->integer[0] & MODE_BITS) == MODE_NEAREST ? 50 : 250;
    return (job->integer[0] & MODE_BITS) <= MODE_BICUBIC && ggscope_tensor_elements(&job->src[0]) > 0;
}

static double triangle(double distance)
{
    return fmax(1 - distance, 0);
}

/* Keys' cubic with a = -0.75, in factors. */
static double cubic(double distance)
{
    if (distance <= 1)
        return (distance - 1) * (1.25 * distance * distance - distance - 1);
    return distance < 2 ? -0.75 * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/* Plain filters repeat the edge pixel. An antialiasing one widens when shrinking, and leaves out what lies outside. */
static struct footprint footprint_of(const struct ggscope_job *job, const int64_t *at, int axis)
{
    int64_t flags = job->integer[0];
    struct ratio ratio = ratio_of(job, axis);
    double step = (double)ratio.source / (double)ratio.output;
    double shift = flags & ALIGN_CORNERS ? 0 : 0.5;
    struct footprint footprint = { .centre = ((double)at[axis] + shift) * step - shift, .stretch = 1 };
    if (flags & ANTIALIAS)
        footprint.stretch = fmax(step, 1);
    double radius = (flags & MODE_BITS) == MODE_BICUBIC ? 2 : footprint.stretch;
    footprint.first = (int64_t)floor(footprint.centre - radius) + 1;
    footprint.last = (int64_t)floor(footprint.centre + radius);
    if (flags & ANTIALIAS) {
        footprint.first = ggscope_max(footprint.first, 0);
        footprint.last = ggscope_min(footprint.last, job->src[0].ne[axis] - 1);
    }
    return footprint;
}

static struct ggscope_term filtered(struct ggscope_job *job, const int64_t *at, const int64_t *plane)
{
    const int64_t *ne = job->src[0].ne;
    double (*filter)(double) = (job->integer[0] & MODE_BITS) == MODE_BICUBIC ? cubic : triangle;
    struct footprint across = footprint_of(job, at, 0);
    struct footprint down = footprint_of(job, at, 1);
    double total = 0;
    double weights = 0;
    for (int64_t y = down.first; y <= down.last; y++) {
        for (int64_t x = across.first; x <= across.last; x++) {
            double weight = filter(fabs((double)x - across.centre) / across.stretch) *
                            filter(fabs((double)y - down.centre) / down.stretch);
            total += weight * GGSCOPE_AT(&job->src[0], ggscope_min(ggscope_max(x, 0), ne[0] - 1),
                                         ggscope_min(ggscope_max(y, 0), ne[1] - 1), plane[2], plane[3]);
            weights += weight;
        }
    }
    /* The further out a coordinate, the fewer bits are left for its fraction. */
    return (struct ggscope_term){ total / weights, 1 + (fabs(across.centre) + fabs(down.centre)) / 10 };
}

/* ggml divides by a ratio in f32, so an output exactly on a border between pixels may take the one before it, unless
 * the ratio is a power of two. Whichever choice is nearest to the output under judgement stands. */
static struct ggscope_term upscale(struct ggscope_job *job, const int64_t *at)
{
    bool is_nearest = (job->integer[0] & MODE_BITS) == MODE_NEAREST;
    int64_t nearest[4] = { 0 };
    unsigned borders = 0;
    for (int axis = is_nearest ? 0 : 2; axis < 4; axis++) {
        struct ratio ratio = ratio_of(job, axis);
        int exponent;
        bool is_exact = frexp((double)ratio.source / (double)ratio.output, &exponent) == 0.5;
        nearest[axis] = at[axis] * ratio.source / ratio.output;
        if (job->dst.data && !is_exact && at[axis] > 0 && at[axis] * ratio.source % ratio.output == 0)
            borders |= 1U << axis;
    }

    double given = borders ? ggscope_tensor_get(&job->dst, at) : 0;
    struct ggscope_term best = { 0 };
    for (unsigned choice = 0; choice <= borders; choice++) {
        if (choice & ~borders)
            continue;
        int64_t from[4];
        for (int axis = 0; axis < 4; axis++)
            from[axis] = nearest[axis] - (choice >> axis & 1);
        struct ggscope_term term =
            is_nearest ? ggscope_exact(ggscope_tensor_get(&job->src[0], from)) : filtered(job, at, from);
        if (choice == 0 || fabs(term.value - given) < fabs(best.value - given))
            best = term;
    }
    return best;
}

const struct ggscope_definition ggscope_reference_upscale_ops[] = {
    { "UPSCALE", .integers = "mode", .plan = plan_upscale, .element = upscale },
    { 0 },
};
