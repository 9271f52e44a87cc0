/* Unfolding an input into one row of patches for each output position, and folding back. */
#include "reference/op.h"

enum {
    IS_2D = 6,
    CHANNELS_3D = 9
};

/* Splits a place in a patch into its tap on each axis, and returns its channel. */
static int64_t split_patch(const struct ggscope_job *job, int axes, int64_t place, int64_t *taps)
{
    for (int axis = 0; axis < axes; axis++) {
        taps[axis] = place % job->window[axis].size;
        place /= job->window[axis].size;
    }
    return place;
}

/* `from` holds the output position on its first axes, and is already right on the others. */
static inline struct ggscope_term tap_input(struct ggscope_job *job, int axes, const int64_t *taps, int64_t *from)
{
    for (int axis = 0; axis < axes; axis++) {
        from[axis] = ggscope_window_input(&job->window[axis], from[axis], taps[axis]);
        if (!ggscope_within(from[axis], job->src[1].ne[axis]))
            return ggscope_exact(0);
    }
    return ggscope_exact(ggscope_tensor_get(&job->src[1], from));
}

static bool plan_im2col(struct ggscope_job *job)
{
    return ggscope_plan_window(job, &job->src[0], 2);
}

/* Counts through the taps, since dividing each place into them would cost more than all the rest. */
static void im2col(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    int axes = job->integer[IS_2D] ? 2 : 1;
    int64_t taps[2] = { 0 };
    int64_t channel = split_patch(job, axes, at[0], taps);
    for (int64_t i = 0; i < count; i++) {
        int64_t from[4] = { at[1], at[2] };
        from[axes] = channel;
        from[axes + 1] = at[axes + 1];
        out[i] = tap_input(job, axes, taps, from);
        int axis = 0;
        while (axis < axes && ++taps[axis] == job->window[axis].size)
            taps[axis++] = 0;
        channel += axis == axes;
    }
}

static bool plan_im2col_3d(struct ggscope_job *job)
{
    job->cost = 50;
    int64_t channels = job->integer[CHANNELS_3D];
    return ggscope_plan_window(job, &job->src[0], 3) && channels > 0 && job->src[1].ne[3] >= channels &&
           job->dst.ne[3] >= job->src[1].ne[3] / channels;
}

static struct ggscope_term im2col_3d(struct ggscope_job *job, const int64_t *at)
{
    int64_t channels = job->integer[CHANNELS_3D];
    int64_t depth = job->dst.ne[3] / (job->src[1].ne[3] / channels);
    int64_t taps[3];
    int64_t from[4] = { at[1], at[2], at[3] % depth, at[3] / depth * channels + split_patch(job, 3, at[0], taps) };
    return tap_input(job, 3, taps, from);
}

static bool plan_im2col_back(struct ggscope_job *job)
{
    bool is_valid = ggscope_plan_window(job, &job->src[1], 2);
    if (!job->integer[IS_2D])
        job->window[1].size = 1;
    job->terms = job->window[0].size * job->window[1].size;
    job->cost = 15 * job->terms + 6;
    return is_valid;
}

static struct ggscope_term im2col_back(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_tensor *patches = &job->src[0];
    const struct ggscope_window *window = job->window;
    bool is_2d = job->integer[IS_2D];
    struct ggscope_sum sum = { 0 };
    for (int64_t row = 0; row < window[1].size; row++) {
        int64_t y = is_2d ? ggscope_window_output(&window[1], at[1], row, patches->ne[2]) : at[2];
        for (int64_t tap = 0; y >= 0 && tap < window[0].size; tap++) {
            int64_t x = ggscope_window_output(&window[0], at[0], tap, patches->ne[1]);
            int64_t place = at[is_2d ? 2 : 1] * job->terms + row * window[0].size + tap;
            if (x >= 0)
                ggscope_sum_add(&sum, GGSCOPE_AT(patches, place, x, y, at[3]));
        }
    }
    return ggscope_sum_times(&sum, 1);
}

static bool plan_col2im(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[0] / job->dst.ne[1];
    job->window[0] = (struct ggscope_window){ job->terms, job->integer[0], job->integer[1], 1 };
    job->cost = 10 * job->terms + 6;
    return true;
}

static struct ggscope_term col2im(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_sum sum = { 0 };
    for (int64_t tap = 0; tap < job->terms; tap++) {
        int64_t x = ggscope_window_output(&job->window[0], at[0], tap, job->src[0].ne[1]);
        if (x >= 0)
            ggscope_sum_add(&sum, GGSCOPE_AT(&job->src[0], at[1] * job->terms + tap, x));
    }
    return ggscope_sum_times(&sum, 1);
}

static const ggscope_domains image_domains = { [1] = { -1, 1, .has_outliers = true } };

const struct ggscope_definition ggscope_reference_im2col_ops[] = {
    { "IM2COL", GGSCOPE_TOLERANCE_EXACT, image_domains, .integers = "s0 s1 p0 p1 d0 d1 is_2D", .plan = plan_im2col,
      .span = im2col },
    { "IM2COL_3D", GGSCOPE_TOLERANCE_EXACT, .integers = "s0 s1 s2 p0 p1 p2 d0 d1 d2 ic", .plan = plan_im2col_3d,
      .element = im2col_3d },
    { "IM2COL_BACK", GGSCOPE_TOLERANCE_SUM, .integers = "s0 s1 p0 p1 d0 d1 is_2D", .plan = plan_im2col_back,
      .element = im2col_back },
    { "COL2IM_1D", GGSCOPE_TOLERANCE_SUM, .integers = "s0 p0", .plan = plan_col2im, .element = col2im },
    { 0 },
};
