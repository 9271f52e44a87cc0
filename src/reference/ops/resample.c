/* Maximum and average pooling, the gradient of the two-dimensional kind, and upscaling. */
#include "reference/op.h"

/* The integers are the kind, then the size, stride and padding of each axis. */
#define POOL_MAX 0

/* What a window holds, apart from padding. */
struct contents {
    struct ggscope_sum sum;
    int64_t count;
    double largest;
    int64_t largest_at[2]; /* the first of equals */
};

static bool plan_axes(struct ggscope_job *job, int axes)
{
    job->window[1] = (struct ggscope_window){ 1, 1, 0, 1 };
    for (int axis = 0; axis < axes; axis++) {
        const int64_t *given = job->integer + 1 + 3 * axis;
        job->window[axis] = (struct ggscope_window){ given[0], given[1], given[2], 1 };
    }
    job->terms = job->window[0].size * job->window[1].size;
    job->cost = 8 * job->terms + 10;
    return job->terms > 0;
}

static bool plan_1d(struct ggscope_job *job)
{
    return plan_axes(job, 1);
}

static bool plan_2d(struct ggscope_job *job)
{
    return plan_axes(job, 2);
}

static struct contents look_through(const struct ggscope_window *window, struct ggscope_tensor *input,
                                    const int64_t *at)
{
    struct contents contents = { .largest = -INFINITY };
    for (int64_t row = 0; row < window[1].size; row++) {
        int64_t y = ggscope_window_input(&window[1], at[1], row);
        for (int64_t tap = 0; ggscope_within(y, input->ne[1]) && tap < window[0].size; tap++) {
            int64_t x = ggscope_window_input(&window[0], at[0], tap);
            if (!ggscope_within(x, input->ne[0]))
                continue;
            double value = GGSCOPE_AT(input, x, y, at[2], at[3]);
            ggscope_sum_add(&contents.sum, value);
            if (contents.count++ == 0 || value > contents.largest) {
                contents.largest = value;
                contents.largest_at[0] = x;
                contents.largest_at[1] = y;
            }
        }
    }
    return contents;
}

/* ggml counts the padding in a two-dimensional average, and not in a one-dimensional one. */
static struct ggscope_term pool(struct ggscope_job *job, const int64_t *at, bool counts_padding)
{
    struct contents contents = look_through(job->window, &job->src[0], at);
    if (job->integer[0] == POOL_MAX)
        return ggscope_exact(contents.largest);
    return ggscope_sum_times(&contents.sum, 1 / (double)(counts_padding ? job->terms : ggscope_max(contents.count, 1)));
}

static struct ggscope_term pool_1d(struct ggscope_job *job, const int64_t *at)
{
    return pool(job, at, false);
}

static struct ggscope_term pool_2d(struct ggscope_job *job, const int64_t *at)
{
    return pool(job, at, true);
}

static bool plan_back(struct ggscope_job *job)
{
    bool is_valid = plan_axes(job, 2);
    job->cost *= job->integer[0] == POOL_MAX ? job->terms : 2;
    return is_valid;
}

static bool is_largest(struct ggscope_job *job, const int64_t *output, const int64_t *input)
{
    struct contents contents = look_through(job->window, &job->src[1], output);
    return contents.largest_at[0] == input[0] && contents.largest_at[1] == input[1];
}

static struct ggscope_term pool_2d_back(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_tensor *gradients = &job->src[0];
    bool is_max = job->integer[0] == POOL_MAX;
    struct ggscope_sum sum = { 0 };
    int64_t output[4] = { 0, 0, at[2], at[3] };
    for (int64_t row = 0; row < job->window[1].size; row++) {
        output[1] = ggscope_window_output(&job->window[1], at[1], row, gradients->ne[1]);
        for (int64_t tap = 0; output[1] >= 0 && tap < job->window[0].size; tap++) {
            output[0] = ggscope_window_output(&job->window[0], at[0], tap, gradients->ne[0]);
            if (output[0] >= 0 && (!is_max || is_largest(job, output, at)))
                ggscope_sum_add(&sum, ggscope_tensor_get(gradients, output));
        }
    }
    return ggscope_sum_times(&sum, is_max ? 1 : 1 / (double)job->terms);
}

/* Resizing by nearest neighbour, or by a linear or cubic filter over the first two axes. */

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
    double largest = 1;
    for (int64_t y = down.first; y <= down.last; y++) {
        for (int64_t x = across.first; x <= across.last; x++) {
            double weight = filter(fabs((double)x - across.centre) / across.stretch) *
                            filter(fabs((double)y - down.centre) / down.stretch);
            double pixel = GGSCOPE_AT(&job->src[0], ggscope_min(ggscope_max(x, 0), ne[0] - 1),
                                      ggscope_min(ggscope_max(y, 0), ne[1] - 1), plane[2], plane[3]);
            total += weight * pixel;
            weights += weight;
            largest = fmax(largest, fabs(pixel));
        }
    }
    /* The further out a coordinate, the fewer bits are left for its fraction. */
    return (struct ggscope_term){ total / weights, largest * (1 + (fabs(across.centre) + fabs(down.centre)) / 10) };
}

/* ggml divides by a ratio in f32, so an output exactly on a border between pixels may take the one before it, unless
 * the ratio is a power of two. Whichever choice is nearest to the output being judged is taken. */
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

const struct ggscope_definition ggscope_reference_resample_ops[] = {
    { "POOL_1D", GGSCOPE_TOLERANCE_SUM, .integers = "pool k0 s0 p0", .plan = plan_1d, .element = pool_1d },
    { "POOL_2D", GGSCOPE_TOLERANCE_SUM, .integers = "pool k0 s0 p0 k1 s1 p1", .plan = plan_2d, .element = pool_2d },
    { "POOL_2D_BACK", GGSCOPE_TOLERANCE_SUM, .integers = "pool k0 s0 p0 k1 s1 p1", .plan = plan_back,
      .element = pool_2d_back },
    { "UPSCALE", GGSCOPE_TOLERANCE_COORDINATES, .integers = "mode", .plan = plan_upscale, .element = upscale },
    { 0 },
};
