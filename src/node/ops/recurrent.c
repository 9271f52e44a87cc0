/* State-space models and linear attention. Their results pack the outputs and the new state into one tensor. */
#include "node/family.h"

#include <string.h>

static const ggscope_params scan_params = { NAMED("snapshots") };
static const ggscope_params linear_params = { NAMED_REAL("scale") };
static const ggscope_params delta_params = { NAMED("snapshots"), NAMED("n_pend"), NAMED("keep") };

/* Builds without this parameter keep one snapshot. */
static void decode_scan(struct ggscope_node *node)
{
    if (!node->params[0])
        node->params[0] = 1;
}

static bool derive_scan(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params)
{
    const int64_t *state = ne[1], *x = ne[2];
    ne[0][0] = x[0] * x[1] * x[2] * x[3] + (params[0] > 1 ? params[0] : 1) * state[0] * state[1] * state[2] * x[3];
    if (ne[4][0] != 1)
        ne[4][0] = state[0];
    return ne[7] != NULL; /* the op without `ids` has other shapes */
}

/* The state is the last source: a row for each sequence. */
static bool derive_linear(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params)
{
    (void)params;
    int last = GGSCOPE_MAX_SRC;
    while (!ne[last])
        last--;
    int64_t head_size = ne[1][0], heads = ne[1][1], tokens = ne[1][2];
    int64_t *state = ne[last];
    state[0] = head_size * head_size * heads;
    state[2] = state[3] = 1;
    ne[0][0] = head_size * heads;
    ne[0][1] = tokens + head_size * state[1];
    return true;
}

static struct ggml_tensor *build_delta(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    struct ggml_tensor *const *src = call->src;
    if (src[6] || call->params[2]) {
        if (!ggml->gated_delta_net_ext)
            return NULL;
        return ggml->gated_delta_net_ext(call->context, src[0], src[1], src[2], src[3], src[4], src[5], src[6], src[7],
                                         src[8], src[9], call->params[2] != 0);
    }

    struct ggml_tensor *state = src[5];
    const int64_t *v = src[2]->ne;
    int64_t ne[4];
    if (call->params[0] == 1) {
        ggscope_ggml_delta_net_state_shape(ggml, v[0], v[1], v[3], 1, ne);
        if (ggml->nelements(state) != ne[0] * ne[1] * ne[2] * ne[3] || !ggml->is_contiguous(state))
            return NULL;
        memcpy(state->ne, ne, sizeof ne);
        for (int i = 1; i < 4; i++)
            state->nb[i] = state->nb[i - 1] * (size_t)ne[i - 1];
    }
    if (!call->params[0])
        return ggml->gated_delta_net(call->context, src[0], src[1], src[2], src[3], src[4], state, 0);
    const struct ggscope_delta_net sources = { src[0], src[1], src[2], src[3], src[4], state };
    return ggscope_ggml_gated_delta_net(ggml, call->context, &sources, call->params[0]);
}

/* An older build's state for one snapshot is the same bytes in another shape. With more snapshots it is not, and such
 * a node keeps its flat state and a count of 0. */
static void decode_delta(struct ggscope_node *node)
{
    const int64_t *v = node->src[2].ne;
    struct ggscope_layout square = node->src[5];
    square.ne[0] = square.ne[1] = v[0];
    square.ne[2] = v[1];
    square.ne[3] = v[3];
    if (node->params[0] || ggscope_layout_elements(&square) != ggscope_layout_elements(&node->src[5]) ||
        !ggscope_layout_packed_strides(&square, square.nb))
        return;
    node->src[5] = square;
    node->params[0] = 1;
}

static bool derive_delta(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params)
{
    const int64_t *v = ne[3];
    int64_t *gate = ne[4], *state = ne[6];
    int64_t snapshots = params[0];
    if (gate[0] != 1)
        gate[0] = v[0];
    if (snapshots) {
        const int64_t square[4] = { v[0], v[0], v[1], v[3] };
        memcpy(state, square, sizeof square);
    } else {
        snapshots = state[0] == state[1] ? 1 : state[1];
        const int64_t flat[4] = { v[0] * v[0] * v[1], snapshots, v[3], 1 };
        memcpy(state, flat, sizeof flat);
    }
    ne[0][0] = v[0] * v[1];
    ne[0][1] = (v[2] + snapshots * v[0]) * v[3];
    if (ne[9])
        ne[9][0] = gate[0];
    return true;
}

BUILD_VARIANT(build_scan, ggscope_ggml_ssm_scan,
              &(struct ggscope_ssm_scan){ src[0], src[1], src[2], src[3], src[4], src[5], src[6] }, p[0])
BUILD(build_wkv6, rwkv_wkv6, src[0], src[1], src[2], src[3], src[4], src[5])
BUILD(build_wkv7, rwkv_wkv7, src[0], src[1], src[2], src[3], src[4], src[5], src[6])
BUILD(build_linear, gated_linear_attn, src[0], src[1], src[2], src[3], src[4], REAL_PARAM(0))
COST(ssm_conv_cost, ELEMENTS(*dst) * src[1].ne[0])

/* clang-format off */
const struct ggscope_op ggscope_ops_recurrent[] = {
    { "SSM_CONV", ggscope_op_build_2, BUILDER(ssm_conv), .required = 2, .roles = { "input", "kernel" },
      .types = { KEPT, TYPE_A, TYPE_B }, .shapes = { { CHANNELS }, { FIXED, CHANNELS }, { FIXED, CHANNELS } },
      .multiply_adds = ssm_conv_cost },
    { "SSM_SCAN", build_scan, BUILDER(ssm_scan), .required = 6, .roles = { "state", "x", "dt", "A", "B", "C", "ids" },
      .params = scan_params, .types = { KEPT, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32 },
      .shapes = { { FIXED }, { STATE_SIZE, HEAD_SIZE, HEADS, NE3 }, { HEAD_SIZE, HEADS, TOKENS, NE3 },
                  { HEADS, TOKENS, NE3 }, { A_COLUMNS, HEADS }, { STATE_SIZE, FIXED, TOKENS, NE3 },
                  { STATE_SIZE, FIXED, TOKENS, NE3 }, { NE3 } }, .derive = derive_scan, .decode = decode_scan },
    { "RWKV_WKV6", build_wkv6, BUILDER(rwkv_wkv6), .required = 6, .roles = { "k", "v", "r", "tf", "td", "state" },
      .types = { KEPT, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32 },
      .shapes = { { FIXED }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE } },
      .derive = derive_linear },
    { "RWKV_WKV7", build_wkv7, BUILDER(rwkv_wkv7), .required = 7, .roles = { "r", "w", "k", "v", "a", "b", "state" },
      .types = { KEPT, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32 },
      .shapes = { { FIXED }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE } },
      .derive = derive_linear },
    { "GATED_LINEAR_ATTN", build_linear, BUILDER(gated_linear_attn), .required = 5,
      .roles = { "k", "v", "q", "gate", "state" }, .params = linear_params,
      .types = { KEPT, TO_F32, TO_F32, TO_F32, TO_F32, TO_F32 },
      .shapes = { { FIXED }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE }, { HEAD_SIZE } }, .derive = derive_linear },
    { "GATED_DELTA_NET", build_delta, BUILDER(gated_delta_net), .required = 6, .roles = { "q", "k", "v", "gate", "beta",
      "state", "pending k", "pending v", "pending gates", "replay counts" }, .params = delta_params,
      .shapes = { { FIXED }, { HEAD_SIZE, DIVIDES(HEADS), TOKENS, DIVIDES(NE3) },
                  { HEAD_SIZE, DIVIDES(HEADS), TOKENS, DIVIDES(NE3) }, { HEAD_SIZE, HEADS, TOKENS, NE3 },
                  { FIXED, HEADS, TOKENS, NE3 }, { FIXED, HEADS, TOKENS, NE3 }, { FIXED },
                  { HEAD_SIZE, DIVIDES(HEADS), FIXED, NE3 }, { HEAD_SIZE, HEADS, FIXED, NE3 },
                  { FIXED, HEADS, FIXED, NE3 }, { NE3 } }, .derive = derive_delta, .decode = decode_delta },
    { 0 },
};
