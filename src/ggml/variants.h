/* Builders whose name has meant different things, behind one meaning each. They go by what the build exports and
 * does, never by its version. One that returns a tensor gives NULL if this build cannot make it. */
#ifndef GGSCOPE_GGML_VARIANTS_H
#define GGSCOPE_GGML_VARIANTS_H

#include "ggml/binding.h"

/* The sources of SSM_SCAN, in Mamba-2's shapes. */
struct ggscope_ssm_scan {
    struct ggml_tensor *state, *x, *dt, *a, *b, *c;
    struct ggml_tensor *ids; /* NULL asks for the older op, which has Mamba-1's shapes */
};

/* Whether SSM_SCAN takes `ids` and Mamba-2's shapes. */
bool ggscope_ggml_ssm_scan_has_ids(const struct ggscope_ggml *ggml);
/* `snapshots` is ggml's K: 1 keeps the final state alone. */
struct ggml_tensor *ggscope_ggml_ssm_scan(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                          const struct ggscope_ssm_scan *sources, int64_t snapshots);

struct ggscope_delta_net {
    struct ggml_tensor *q, *k, *v, *gate, *beta, *state;
};

/* The shape that this build wants for GATED_DELTA_NET's state; any other aborts. */
void ggscope_ggml_delta_net_state_shape(const struct ggscope_ggml *ggml, int64_t head_size, int64_t heads,
                                        int64_t sequences, int64_t snapshots, int64_t ne[4]);
struct ggml_tensor *ggscope_ggml_gated_delta_net(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                 const struct ggscope_delta_net *sources, int64_t snapshots);

/* For a kernel [KW, KH, KD, IC * OC] and an input [W, H, D, IC * N]. */
struct ggscope_conv_3d {
    int stride[3], pad[3], dilation[3];
    int input_channels;
};

bool ggscope_ggml_has_conv_3d_direct(const struct ggscope_ggml *ggml);
struct ggml_tensor *ggscope_ggml_conv_3d_direct(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                struct ggml_tensor *kernel, struct ggml_tensor *input,
                                                const struct ggscope_conv_3d *conv);
struct ggml_tensor *ggscope_ggml_conv_3d_im2col(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                struct ggml_tensor *kernel, struct ggml_tensor *input,
                                                const struct ggscope_conv_3d *conv);

/* Sets the accumulator's precision (such as GGSCOPE_PREC_F32) of a MUL_MAT, MUL_MAT_ID or FLASH_ATTN_EXT. 0 is the
 * default, and always works. False if this build cannot. */
bool ggscope_ggml_set_precision(const struct ggscope_ggml *ggml, struct ggml_tensor *node, int precision);

/* The fewest rows that flash attention's mask may have for this many queries. */
int64_t ggscope_ggml_mask_rows(const struct ggscope_ggml *ggml, int64_t queries);

/* UPSCALE to any shape. `mode` is 0 nearest, 1 bilinear or 2 bicubic, plus 256 to align corners and 512 to antialias.
 */
struct ggml_tensor *ggscope_ggml_interpolate(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                             struct ggml_tensor *input, const int64_t ne[4], uint32_t mode);

/* Whether TOP_K is an op, rather than a view of ARGSORT. */
bool ggscope_ggml_has_top_k(const struct ggscope_ggml *ggml);
struct ggml_tensor *ggscope_ggml_top_k(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       struct ggml_tensor *input, int k);

/* `widths` is before and after, for each dimension in turn. */
struct ggml_tensor *ggscope_ggml_pad(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                     struct ggml_tensor *input, const int widths[8], bool circular);

/* Whether a unary op takes rows that are not evenly spaced. It asks the builder, so it needs ggml/guard.h installed. */
bool ggscope_ggml_unary_takes_uneven_rows(const struct ggscope_ggml *ggml);

/* In place in every build. ggml->clamp is whichever form the build's own programs get. */
struct ggml_tensor *ggscope_ggml_clamp_in_place(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                                struct ggml_tensor *input, float least, float most);

#endif
