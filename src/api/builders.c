/* The drop-in builders: from an application's tensors to a shape, a choice, and that candidate's graph. */
#include <ggscope/tune.h>

#include "ggml/variants.h"
#include "tune/convolution.h"
#include "tune/flash_attn.h"
#include "tune/tuner.h"

static struct ggml_tensor *refuse(struct ggscope_error *err, const struct ggscope_family *family, const char *reason)
{
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "cannot build %s: %s", family->name, reason);
    return NULL;
}

static bool has_room(const struct ggscope_ggml *ggml, const struct ggml_context *context)
{
    return ggml->get_mem_size(context) - ggml->used_mem(context) >=
           GGSCOPE_MAX_CANDIDATE_NODES * ggml->tensor_overhead();
}

/* The choice was made on packed tensors. The application's may have strides or a mask that the device refuses. */
static struct ggml_tensor *build_chosen(struct ggscope_tuner *tuner, struct ggml_context *context,
                                        const struct ggscope_problem *problem, const struct ggscope_decision *decision,
                                        struct ggscope_error *err)
{
    const struct ggscope_family *family = ggscope_shape_family(problem->shape);
    struct ggml_tensor *result = NULL;

    if (decision && decision->choice == GGSCOPE_ON) {
        result = family->build(problem, context, GGSCOPE_ON).result;
        if (result && problem->ggml->backend_dev_supports_op(tuner->setup.device, result))
            return result;
        if (ggscope_finding_is_broken(&decision->findings[GGSCOPE_OFF])) {
            ggscope_error_set(err, GGSCOPE_ERR_GGML, "cannot build %s: %s cannot take these tensors, and %s",
                              family->name, family->candidates[GGSCOPE_ON], decision->why);
            return NULL;
        }
        ggscope_tuner_log(tuner, GGSCOPE_LOG_WARNING, "%s: using %s, as %s cannot take these tensors' layout or mask",
                          family->name, family->candidates[GGSCOPE_OFF], family->candidates[GGSCOPE_ON]);
    }
    if (!(result = family->build(problem, context, GGSCOPE_OFF).result))
        ggscope_error_set(err, GGSCOPE_ERR_MISSING, "cannot build %s: this ggml lacks %s", family->name,
                          family->candidates[GGSCOPE_OFF]);
    return result;
}

static struct ggml_tensor *choose_and_build(struct ggscope_tuner *tuner, struct ggml_context *context,
                                            const struct ggscope_problem *problem, bool can_tune,
                                            struct ggscope_error *err)
{
    const struct ggscope_family *family = ggscope_shape_family(problem->shape);
    struct ggscope_tune_answer *answer = NULL;
    struct ggscope_error cause;

    if (ggscope_shape_check(problem->shape, &cause) != GGSCOPE_OK)
        return refuse(err, family, cause.message);
    if (!has_room(problem->ggml, context))
        return refuse(err, family, "the context has no room for 16 more tensors");
    if (!can_tune)
        return build_chosen(tuner, context, problem, NULL, err);

    if (ggscope_tuner_answer_by_bucket(tuner, problem->shape, false, &answer, err) != GGSCOPE_OK)
        return NULL;
    ggscope_tuner_give(tuner, answer);
    return build_chosen(tuner, context, problem, &answer->decision, err);
}

static struct ggml_tensor *convolve(struct ggscope_tuner *tuner, struct ggml_context *context,
                                    struct ggml_tensor *kernel, struct ggml_tensor *input, int axes, int64_t channels,
                                    const int32_t *params, struct ggscope_error *err)
{
    const struct ggscope_family *family = axes == 2 ? &ggscope_family_conv2d : &ggscope_family_conv3d;
    struct ggscope_tune_shape shape;

    if (!tuner || !context || !kernel || !input)
        return refuse(err, family, "an argument is NULL");
    if (axes == 2 && kernel->ne[2] != input->ne[2])
        return refuse(err, family, "the kernel and the input have different numbers of channels");
    if (axes == 3 && (channels < 1 || kernel->ne[3] % channels != 0 || input->ne[3] % channels != 0))
        return refuse(err, family, "the last dimensions of the kernel and the input must be multiples of the channels");

    const struct ggscope_problem problem = { tuner->setup.ggml, &shape, { kernel, input }, 0 };
    ggscope_shape_init(&shape, family);
    bool can_tune = ggscope_conv_describe(&shape, axes, problem.ggml->type_name(kernel->type), kernel->ne, input->ne,
                                          axes == 2 ? input->ne[2] : channels, params) &&
                    input->type == GGSCOPE_TYPE_F32;
    if (problem.ggml->is_quantized(kernel->type) || problem.ggml->is_quantized(input->type))
        return refuse(err, family, "ggml cannot convolve quantized tensors");
    return choose_and_build(tuner, context, &problem, can_tune, err);
}

struct ggml_tensor *ggscope_conv_2d(struct ggscope_tuner *tuner, struct ggml_context *context,
                                    struct ggml_tensor *kernel, struct ggml_tensor *input, int s0, int s1, int p0,
                                    int p1, int d0, int d1, struct ggscope_error *err)
{
    return convolve(tuner, context, kernel, input, 2, 0, (const int32_t[]){ s0, s1, p0, p1, d0, d1 }, err);
}

struct ggml_tensor *ggscope_conv_3d(struct ggscope_tuner *tuner, struct ggml_context *context,
                                    struct ggml_tensor *kernel, struct ggml_tensor *input, int64_t input_channels,
                                    int s0, int s1, int s2, int p0, int p1, int p2, int d0, int d1, int d2,
                                    struct ggscope_error *err)
{
    const int32_t params[] = { s0, s1, s2, p0, p1, p2, d0, d1, d2 };

    return convolve(tuner, context, kernel, input, 3, input_channels, params, err);
}

static bool divides(int64_t part, int64_t whole)
{
    return part > 0 && whole % part == 0;
}

/* NULL if they fit together. */
static const char *attention_fault(const struct ggscope_ggml *ggml, const struct ggml_tensor *q,
                                   const struct ggml_tensor *k, const struct ggml_tensor *v,
                                   const struct ggml_tensor *mask)
{
    if (q->type != GGSCOPE_TYPE_F32)
        return "q must be f32";
    if (k->ne[0] != q->ne[0] || k->ne[3] != q->ne[3])
        return "k must have the head size and the batch of q";
    if (v->ne[1] != k->ne[1] || v->ne[2] != k->ne[2] || v->ne[3] != k->ne[3])
        return "v must have the length, heads and batch of k, and not be transposed";
    if (!mask)
        return NULL;
    if ((mask->type != GGSCOPE_TYPE_F16 && mask->type != GGSCOPE_TYPE_F32) || !ggml->is_contiguous(mask))
        return "the mask must be contiguous, and f16 or f32";
    if (mask->ne[0] != k->ne[1] || mask->ne[1] < q->ne[1] || !divides(mask->ne[2], q->ne[2]) ||
        !divides(mask->ne[3], q->ne[3]))
        return "the mask must have a column for each key and a row for each query, and repeat over heads and batch";
    if (mask->ne[2] * mask->ne[3] > 1 && ggscope_ggml_mask_rows(ggml, 1) > 1)
        return "a mask for each head or sequence needs a ggml from 2026 on";
    return NULL;
}

struct ggml_tensor *ggscope_attention(struct ggscope_tuner *tuner, struct ggml_context *context, struct ggml_tensor *q,
                                      struct ggml_tensor *k, struct ggml_tensor *v, struct ggml_tensor *mask,
                                      float scale, struct ggscope_error *err)
{
    const struct ggscope_family *family = &ggscope_family_flash_attn;
    struct ggscope_tune_shape shape;

    if (!tuner || !context || !q || !k || !v)
        return refuse(err, family, "an argument is NULL");
    const struct ggscope_problem problem = { tuner->setup.ggml, &shape, { q, k, v, mask }, scale };
    const char *fault = attention_fault(problem.ggml, q, k, v, mask);
    if (fault)
        return refuse(err, family, fault);

    ggscope_shape_init(&shape, family);
    ggscope_attention_describe(&shape, q->ne, k->ne, v->ne[0], mask != NULL);
    bool can_tune =
        ggscope_attention_set_type(&shape, problem.ggml->type_name(k->type), problem.ggml->type_name(v->type)) &&
        (!mask || mask->type == GGSCOPE_TYPE_F16);
    return choose_and_build(tuner, context, &problem, can_tune, err);
}
