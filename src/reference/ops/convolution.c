/* Convolutions, direct and transposed. As everywhere in ggml, the kernel is not flipped. */
#include "reference/op.h"

#include <string.h>

enum conv_form {
    CONV_PLANAR,    /* kernel [w, h, in, out], input [w, h, in, batch] */
    CONV_DEPTHWISE, /* kernel [w, h, 1, channel] */
    CONV_VOLUME     /* kernel [w, h, d, in * out], input [w, h, d, in * batch] */
};

enum {
    CONV_3D_CHANNELS = 9,
    CONV_3D_OUT_CHANNELS
};

static int64_t reach(const struct ggscope_window *window, int64_t outputs)
{
    return (outputs - 1) * window->stride + (window->size - 1) * window->dilation + 1;
}

static bool plan_conv(struct ggscope_job *job, int axes, int64_t channels)
{
    job->window[2] = (struct ggscope_window){ 1, 1, 0, 1 };
    if (!ggscope_plan_window(job, &job->src[0], axes))
        return false;
    job->terms = job->window[0].size * job->window[1].size * job->window[2].size * channels;
    job->cost = job->terms + 6;
    job->scratch_size = job->terms + reach(&job->window[0], ggscope_min(job->dst.ne[0], GGSCOPE_SPAN));
    return job->terms > 0;
}

/* Adds one row of the kernel, slid along the input's row that `from` is in. */
GGSCOPE_VECTORISED static void slide(struct ggscope_job *job, const double *taps, int64_t *from, int64_t first_output,
                                     int64_t count, struct ggscope_term *restrict sums)
{
    const struct ggscope_window *window = &job->window[0];
    double *line = job->scratch + job->terms;
    int64_t start = ggscope_window_input(window, first_output, 0);
    from[0] = ggscope_max(start, 0);
    int64_t inside = ggscope_min(start + reach(window, count), job->src[1].ne[0]) - from[0];
    if (inside <= 0)
        return;
    ggscope_tensor_line(&job->src[1], from, 0, inside, line + (from[0] - start));

    const int64_t stride = window->stride;
    for (int64_t tap = 0; tap < window->size; tap++) {
        const double *inputs = line + tap * window->dilation;
        const double weight = taps[tap];
        for (int64_t i = 0; i < count; i++) {
            double term = weight * inputs[i * stride];
            sums[i].value += term;
            sums[i].size += term * term;
        }
    }
}

static void convolve(struct ggscope_job *job, enum conv_form form, const int64_t *at, int64_t count,
                     struct ggscope_term *out)
{
    const struct ggscope_window *window = job->window;
    const int64_t *input = job->src[1].ne;
    int64_t channels = job->terms / (window[0].size * window[1].size * window[2].size);
    int64_t filter = form == CONV_VOLUME ? at[3] % job->integer[CONV_3D_OUT_CHANNELS] : at[2];
    int64_t first_volume = form == CONV_VOLUME ? at[3] / job->integer[CONV_3D_OUT_CHANNELS] * channels : 0;

    const double *taps = job->scratch;
    ggscope_tensor_flat(&job->src[0], filter * job->terms, job->terms, job->scratch);
    /* The padding stays zero while row after row is read between its two sides. */
    memset(job->scratch + job->terms, 0, (size_t)reach(window, count) * sizeof(double));
    memset(out, 0, (size_t)count * sizeof *out);

    for (int64_t channel = 0; channel < channels; channel++) {
        for (int64_t z = 0; z < window[2].size; z++) {
            for (int64_t y = 0; y < window[1].size; y++, taps += window[0].size) {
                int64_t from[4] = { 0, ggscope_window_input(&window[1], at[1], y), channel, at[3] };
                if (form == CONV_DEPTHWISE)
                    from[2] = at[2];
                if (form == CONV_VOLUME) {
                    from[2] = ggscope_window_input(&window[2], at[2], z);
                    from[3] = first_volume + channel;
                }
                if (ggscope_within(from[1], input[1]) && ggscope_within(from[2], input[2]))
                    slide(job, taps, from, at[0], count, out);
            }
        }
    }
    for (int64_t i = 0; i < count; i++)
        out[i].size = sqrt(out[i].size);
}

static bool plan_conv_2d(struct ggscope_job *job)
{
    job->filters = (struct ggscope_filters){ job->dst.ne[2], .weights_axis = 3, .result_axis = 2 };
    return plan_conv(job, 2, job->src[0].ne[2]);
}

static bool plan_depthwise(struct ggscope_job *job)
{
    return plan_conv(job, 2, job->src[0].ne[2]);
}

static void conv_2d(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    convolve(job, CONV_PLANAR, at, count, out);
}

static void conv_2d_depthwise(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    convolve(job, CONV_DEPTHWISE, at, count, out);
}

static bool plan_conv_3d(struct ggscope_job *job)
{
    job->filters = (struct ggscope_filters){ job->integer[CONV_3D_OUT_CHANNELS], 3, 3, CONV_3D_OUT_CHANNELS };
    return job->integer[CONV_3D_OUT_CHANNELS] > 0 && plan_conv(job, 3, job->integer[CONV_3D_CHANNELS]);
}

static void conv_3d(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    convolve(job, CONV_VOLUME, at, count, out);
}

/* Kernel [taps..., out, in] and input [positions..., in, batch], with one or two axes of taps and positions. */
static bool plan_transposed(struct ggscope_job *job, int axes)
{
    const int64_t *kernel = job->src[0].ne;
    int64_t stride = job->integer[0];
    if (stride <= 0)
        return false;
    job->filters = (struct ggscope_filters){ kernel[axes], .weights_axis = axes, .result_axis = axes };
    job->terms = kernel[axes + 1];
    job->scratch_size = 2 * job->terms;
    job->window[1] = (struct ggscope_window){ 1, 1, 0, 1 };
    for (int axis = 0; axis < axes; axis++) {
        job->window[axis] = (struct ggscope_window){ kernel[axis], stride, 0, 1 };
        job->terms *= (kernel[axis] + stride - 1) / stride;
    }
    job->cost = 4 * job->terms + 10 * job->window[0].size * job->window[1].size;
    return true;
}

static void add_channels(struct ggscope_job *job, int axes, const int64_t *tap, const int64_t *position,
                         struct ggscope_sum *sum)
{
    int64_t channels = job->src[0].ne[axes + 1];
    double *weights = job->scratch;
    double *inputs = weights + channels;
    ggscope_tensor_line(&job->src[0], tap, axes + 1, channels, weights);
    ggscope_tensor_line(&job->src[1], position, axes, channels, inputs);
    for (int64_t i = 0; i < channels; i++)
        ggscope_sum_add(sum, weights[i] * inputs[i]);
}

static bool plan_transposed_1d(struct ggscope_job *job)
{
    /* No backend gives this one to its matrix units. */
    if (job->src[0].type.encoding == GGSCOPE_F32 && job->src[1].type.encoding == GGSCOPE_F32)
        job->tolerance = GGSCOPE_TOLERANCE_SUM;
    return plan_transposed(job, 1);
}

static struct ggscope_term transposed_1d(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_sum sum = { 0 };
    for (int64_t tap = 0; tap < job->window[0].size; tap++) {
        int64_t x = ggscope_window_output(&job->window[0], at[0], tap, job->src[1].ne[0]);
        if (x >= 0)
            add_channels(job, 1, GGSCOPE_INDEX(tap, at[1]), GGSCOPE_INDEX(x, 0, at[2]), &sum);
    }
    return ggscope_sum_times(&sum, 1);
}

static bool plan_transposed_2d(struct ggscope_job *job)
{
    return plan_transposed(job, 2);
}

static struct ggscope_term transposed_2d(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_sum sum = { 0 };
    for (int64_t row = 0; row < job->window[1].size; row++) {
        int64_t y = ggscope_window_output(&job->window[1], at[1], row, job->src[1].ne[1]);
        for (int64_t tap = 0; y >= 0 && tap < job->window[0].size; tap++) {
            int64_t x = ggscope_window_output(&job->window[0], at[0], tap, job->src[1].ne[0]);
            if (x >= 0)
                add_channels(job, 2, GGSCOPE_INDEX(tap, row, at[2]), GGSCOPE_INDEX(x, y, 0, at[3]), &sum);
        }
    }
    return ggscope_sum_times(&sum, 1);
}

const struct ggscope_definition ggscope_reference_convolution_ops[] = {
    { "CONV_2D", GGSCOPE_TOLERANCE_PRODUCT, .integers = "s0 s1 p0 p1 d0 d1", .plan = plan_conv_2d, .span = conv_2d,
      .is_product = true },
    { "CONV_2D_DW", GGSCOPE_TOLERANCE_SUM, .integers = "s0 s1 p0 p1 d0 d1", .plan = plan_depthwise,
      .span = conv_2d_depthwise },
    { "CONV_3D", GGSCOPE_TOLERANCE_PRODUCT, .integers = "s0 s1 s2 p0 p1 p2 d0 d1 d2 ic oc", .plan = plan_conv_3d,
      .span = conv_3d, .is_product = true },
    { "CONV_TRANSPOSE_1D", GGSCOPE_TOLERANCE_PRODUCT, .integers = "s0", .plan = plan_transposed_1d,
      .element = transposed_1d, .is_product = true },
    { "CONV_TRANSPOSE_2D", GGSCOPE_TOLERANCE_PRODUCT, .integers = "stride", .plan = plan_transposed_2d,
      .element = transposed_2d, .is_product = true },
    { 0 },
};
