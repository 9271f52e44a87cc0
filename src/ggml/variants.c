#include "ggml/variants.h"

#include <stdalign.h>
#include <string.h>

#include "ggml/guard.h"

/* Room for the few tensors of a trial, which must not land in the caller's context. */
struct scratch {
    alignas(64) char bytes[8192];
};

static struct ggml_context *open_scratch(const struct ggscope_ggml *ggml, struct scratch *scratch)
{
    return ggml->init((struct ggml_init_params){ sizeof scratch->bytes, scratch->bytes, true });
}

bool ggscope_ggml_ssm_scan_has_ids(const struct ggscope_ggml *ggml)
{
    return ggml->geglu_erf != NULL; /* a day younger than `ids` */
}

struct ggml_tensor *ggscope_ggml_ssm_scan(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                          const struct ggscope_ssm_scan *sources, int64_t snapshots)
{
    if (!ggml->ssm_scan || ggscope_ggml_ssm_scan_has_ids(ggml) != (sources->ids != NULL))
        return NULL;
    /* An older builder does not see the arguments that were appended since. */
    struct ggml_tensor *result = ggml->ssm_scan(context, sources->state, sources->x, sources->dt, sources->a,
                                                sources->b, sources->c, sources->ids, snapshots);
    return snapshots == 1 || result->op_params[0] == snapshots ? result : NULL;
}

/* With every dimension 1, all the shapes that the state has had are the same one. */
static bool delta_net_takes_snapshots(const struct ggscope_ggml *ggml)
{
    struct scratch scratch;
    struct ggml_context *context = ggml->gated_delta_net ? open_scratch(ggml, &scratch) : NULL;
    if (!context)
        return false;
    struct ggml_tensor *one = ggml->new_tensor_1d(context, GGSCOPE_TYPE_F32, 1);
    bool understood = ggml->gated_delta_net(context, one, one, one, one, one, one, 2)->op_params[0] == 2;
    ggml->free(context);
    return understood;
}

void ggscope_ggml_delta_net_state_shape(const struct ggscope_ggml *ggml, int64_t head_size, int64_t heads,
                                        int64_t sequences, int64_t snapshots, int64_t ne[4])
{
    const int64_t square[4] = { head_size, head_size, heads, sequences };
    const int64_t flat[4] = { head_size * head_size * heads, snapshots, sequences, 1 };
    memcpy(ne, delta_net_takes_snapshots(ggml) ? square : flat, sizeof flat);
}

struct ggml_tensor *ggscope_ggml_gated_delta_net(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                 const struct ggscope_delta_net *sources, int64_t snapshots)
{
    if (!ggml->gated_delta_net)
        return NULL;
    struct ggml_tensor *result = ggml->gated_delta_net(context, sources->q, sources->k, sources->v, sources->gate,
                                                       sources->beta, sources->state, snapshots);
    const int64_t *v = sources->v->ne;
    return result->ne[1] == (v[2] + snapshots * v[0]) * v[3] ? result : NULL;
}

bool ggscope_ggml_has_conv_3d_direct(const struct ggscope_ggml *ggml)
{
    return ggml->conv_3d_direct || ggml->conv_3d;
}

static bool has_conv_3d_im2col(const struct ggscope_ggml *ggml)
{
    return ggml->conv_3d_direct && ggml->conv_3d;
}

struct ggml_tensor *ggscope_ggml_conv_3d_direct(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                struct ggml_tensor *kernel, struct ggml_tensor *input,
                                                const struct ggscope_conv_3d *conv)
{
    typedef __typeof__(ggml->conv_3d_direct) direct_builder;
    /* Until the direct op got a name of its own, ggml_conv_3d was that op. */
    direct_builder build = ggml->conv_3d_direct ? ggml->conv_3d_direct : (direct_builder)(void (*)(void))ggml->conv_3d;
    int channels = conv->input_channels;
    if (!build || channels < 1)
        return NULL;
    return build(context, kernel, input, conv->stride[0], conv->stride[1], conv->stride[2], conv->pad[0], conv->pad[1],
                 conv->pad[2], conv->dilation[0], conv->dilation[1], conv->dilation[2], channels,
                 (int)(input->ne[3] / channels), (int)(kernel->ne[3] / channels));
}

struct ggml_tensor *ggscope_ggml_conv_3d_im2col(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                struct ggml_tensor *kernel, struct ggml_tensor *input,
                                                const struct ggscope_conv_3d *conv)
{
    if (!has_conv_3d_im2col(ggml) || conv->input_channels < 1)
        return NULL;
    return ggml->conv_3d(context, kernel, input, conv->input_channels, conv->stride[0], conv->stride[1],
                         conv->stride[2], conv->pad[0], conv->pad[1], conv->pad[2], conv->dilation[0],
                         conv->dilation[1], conv->dilation[2]);
}

bool ggscope_ggml_set_precision(const struct ggscope_ggml *ggml, struct ggml_tensor *node, int precision)
{
    if (precision == 0)
        return true;
    if (ggml->prec_set_acc)
        return ggml->prec_set_acc(node, precision);
    if (precision != GGSCOPE_PREC_F32)
        return false;
    const char *op = ggml->op_desc(node);
    if (ggml->mul_mat_set_prec && strcmp(op, "MUL_MAT") == 0)
        ggml->mul_mat_set_prec(node, precision);
    else if (ggml->flash_attn_ext_set_prec && strcmp(op, "FLASH_ATTN_EXT") == 0)
        ggml->flash_attn_ext_set_prec(node, precision);
    else
        return false;
    return true;
}

int64_t ggscope_ggml_mask_rows(const struct ggscope_ggml *ggml, int64_t queries)
{
    /* Circular padding is three days younger than the end of the rule. */
    return ggml->pad_circular ? queries : (queries + 63) / 64 * 64;
}

struct ggml_tensor *ggscope_ggml_interpolate(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                             struct ggml_tensor *input, const int64_t ne[4], uint32_t mode)
{
    if (ggml->interpolate)
        return ggml->interpolate(context, input, ne[0], ne[1], ne[2], ne[3], mode);
    if (!ggml->upscale_ext || mode > 1)
        return NULL;
    return ggml->upscale_ext(context, input, (int)ne[0], (int)ne[1], (int)ne[2], (int)ne[3], (int)mode);
}

bool ggscope_ggml_has_top_k(const struct ggscope_ggml *ggml)
{
    struct scratch scratch;
    struct ggml_context *context = open_scratch(ggml, &scratch);
    if (!context)
        return false;
    bool is_op = ggscope_ggml_top_k(ggml, context, ggml->new_tensor_1d(context, GGSCOPE_TYPE_F32, 2), 1) != NULL;
    ggml->free(context);
    return is_op;
}

struct ggml_tensor *ggscope_ggml_top_k(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       struct ggml_tensor *input, int k)
{
    struct ggml_tensor *result = ggml->top_k ? ggml->top_k(context, input, k) : NULL;
    return result && !result->view_src ? result : NULL;
}

struct ggml_tensor *ggscope_ggml_pad(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                     struct ggml_tensor *input, const int widths[8], bool circular)
{
    const int *w = widths;
    __typeof__(ggml->pad_ext) build = circular ? ggml->pad_ext_circular : ggml->pad_ext;
    if (build)
        return build(context, input, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7]);
    if (!ggml->pad || circular || w[0] || w[2] || w[4] || w[6])
        return NULL;
    return ggml->pad(context, input, w[1], w[3], w[5], w[7]);
}

struct ggml_tensor *ggscope_ggml_clamp_in_place(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                struct ggml_tensor *input, float least, float most)
{
    if (ggml->clamp_inplace)
        return ggml->clamp_inplace(context, input, least, most);
    struct ggml_tensor *result = ggml->clamp ? ggml->clamp(context, input, least, most) : NULL;
    return result && result->view_src ? result : NULL;
}

struct attempt {
    const struct ggscope_ggml *ggml;
    struct ggml_context *context;
};

static void negate_uneven_rows(void *user)
{
    const struct attempt *attempt = user;
    const struct ggscope_ggml *ggml = attempt->ggml;
    struct ggml_tensor *whole = ggml->new_tensor_1d(attempt->context, GGSCOPE_TYPE_F32, 16);
    ggml->neg(attempt->context, ggml->view_4d(attempt->context, whole, 2, 2, 2, 1, 8, 32, 64, 0));
}

bool ggscope_ggml_unary_takes_uneven_rows(const struct ggscope_ggml *ggml)
{
    struct scratch scratch;
    struct attempt attempt = { ggml, ggml->neg ? open_scratch(ggml, &scratch) : NULL };
    if (!attempt.context)
        return false;
    bool is_taken = ggscope_guard_call(negate_uneven_rows, &attempt, NULL) == GGSCOPE_OK;
    ggml->free(attempt.context);
    return is_taken;
}
