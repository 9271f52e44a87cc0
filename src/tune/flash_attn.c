/* Attention: two matrix products around a softmax, or the one op FLASH_ATTN_EXT. */
#include "tune/flash_attn.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ggml/variants.h"

enum {
    HEAD,
    HEADS,
    QUERIES,
    KEYS,
    KV_HEADS,
    V_HEAD,
    BATCH,
    TYPE,
    MASK,
    KV_CACHE, /* V is kept from run to run, laid out for whichever path is used */
    V_TYPE,
    OPEN /* how many keys the mask leaves open to a query, on average; 0 for a random mask */
};

enum {
    FIRST_QUANTIZED = 3,
    BLOCK_SIZE = 32, /* of every quantized type below */
    F16_MINUS_INFINITY = 0xfc00,
    LEAST_KEY_BUCKET = 32,
    ALIGNED_KEYS = 256 /* GPUs have other kernels for multiples of this */
};

static const char *const types[] = { "f16", "f32", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl", NULL };

static const struct ggscope_shape_key keys[] = {
    { "head", HEAD, 1, 1, 65536, false, NULL },
    { "heads", HEADS, 1, 1, 65536, false, NULL },
    { "q", QUERIES, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    { "kv", KEYS, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    { "kv_heads", KV_HEADS, 1, 1, 65536, true, NULL },
    { "v_head", V_HEAD, 1, 1, 65536, true, NULL },
    { "n", BATCH, 1, 1, 65536, true, NULL },
    { "type", TYPE, 1, 0, sizeof types / sizeof types[0] - 2, true, types },
    { "v_type", V_TYPE, 1, 0, sizeof types / sizeof types[0] - 2, true, types },
    { "mask", MASK, 1, 0, 1, true, NULL },
    { "open", OPEN, 1, 0, GGSCOPE_SHAPE_MAX_SIZE, true, NULL },
    { "kv_cache", KV_CACHE, 1, 0, 1, true, NULL },
    { 0 },
};

/* As of ggml 0.21. The fast kind works on tiles of queries with matrix instructions or shared memory. */
static const struct ggscope_kernel_rule rules[] = {
    { "CUDA", true, "is tiled, on tensor cores where there are any (fattn.cu)" },
    { "ROCm", true, "is tiled, on matrix cores where there are any (fattn.cu)" },
    { "MUSA", true, "is tiled (fattn.cu)" },
    { "MTL", true, "is accepted only with simdgroup matrices (ggml-metal-device.m)" },
    { "Metal", true, "is accepted only with simdgroup matrices (ggml-metal-device.m)" },
    { "Vulkan", true, "is tiled, on cooperative matrices where there are any (flash_attn*.comp)" },
    { "CPU", false, "takes one query at a time, except for some shapes in newer builds (ops.cpp)" },
    { 0 },
};

static const char *const real_set[] = {
    "head=40,heads=8,q=4096,kv=4096",                              /* Stable Diffusion 1.5 */
    "head=64,heads=20,q=1024,kv=1024",                             /* SDXL */
    "head=64,heads=20,q=1024,kv=77",                               /* its cross-attention */
    "head=128,heads=24,q=1280,kv=1280",                            /* Flux at 512 x 512 */
    "head=64,heads=8,q=1500,kv=1500",                              /* Whisper base's encoder */
    "head=128,heads=32,q=512,kv=512,kv_heads=8,mask=1,kv_cache=1", /* an 8 B language model's prompt */
    "head=128,heads=32,q=1,kv=4096,kv_heads=8,mask=1,kv_cache=1",  /* and its decoding */
    NULL,
};

/* With more than 64 queries, lavapipe takes minutes to compile plain attention's products. */
static const char *const small_set[] = {
    "head=64,heads=2,q=64,kv=256",
    "head=64,heads=4,q=64,kv=77",
    "head=64,heads=4,q=1,kv=512,kv_heads=2,mask=1,kv_cache=1",
    NULL,
};

static int64_t usual(const struct ggscope_tune_shape *shape, int slot)
{
    if (slot == KV_HEADS)
        return shape->value[HEADS];
    if (slot == V_HEAD)
        return shape->value[HEAD];
    if (slot == V_TYPE)
        return shape->value[TYPE];
    return slot == BATCH;
}

static enum ggscope_status check(const struct ggscope_tune_shape *shape, struct ggscope_error *err)
{
    const int64_t *value = shape->value;
    double scores = (double)value[QUERIES] * (double)value[KEYS];
    double vectors = (double)(value[QUERIES] + value[KEYS]) * (double)(value[HEAD] + value[V_HEAD]);

    if (value[HEADS] % value[KV_HEADS] != 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "heads must be a multiple of kv_heads");
    for (int is_v = 0; is_v < 2; is_v++) {
        int64_t type = value[is_v ? V_TYPE : TYPE];
        if (type >= FIRST_QUANTIZED && value[is_v ? V_HEAD : HEAD] % BLOCK_SIZE != 0)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "with type %s, head sizes must be multiples of %d", types[type],
                                BLOCK_SIZE);
    }
    if (value[OPEN] && (!value[MASK] || value[OPEN] > value[KEYS]))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "open needs mask=1, and must be at most kv");
    if ((scores + vectors) * (double)value[HEADS] * (double)value[BATCH] > GGSCOPE_MAX_ELEMENTS)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "its tensors would have more than 10^13 elements");
    return GGSCOPE_OK;
}

static bool make_inputs(struct ggscope_problem *problem, struct ggml_context *context, int32_t *params)
{
    const struct ggscope_ggml *ggml = problem->ggml;
    const int64_t *value = problem->shape->value;
    int type = ggscope_ggml_find_type(ggml, types[value[TYPE]]);
    int v_type = ggscope_ggml_find_type(ggml, types[value[V_TYPE]]);

    if (type < 0 || v_type < 0)
        return false;
    problem->inputs[0] =
        ggml->new_tensor_4d(context, GGSCOPE_TYPE_F32, value[HEAD], value[QUERIES], value[HEADS], value[BATCH]);
    problem->inputs[1] = ggml->new_tensor_4d(context, type, value[HEAD], value[KEYS], value[KV_HEADS], value[BATCH]);
    problem->inputs[2] =
        ggml->new_tensor_4d(context, v_type, value[V_HEAD], value[KEYS], value[KV_HEADS], value[BATCH]);
    if (value[MASK])
        problem->inputs[3] =
            ggml->new_tensor_2d(context, GGSCOPE_TYPE_F16, value[KEYS], ggscope_ggml_mask_rows(ggml, value[QUERIES]));
    problem->scale = 1.0F / sqrtf((float)value[HEAD]);
    memcpy(&params[0], &problem->scale, sizeof problem->scale);
    params[3] = GGSCOPE_PREC_F32;
    return true;
}

/* A causal mask with that mean: each query has one key more than the one before, as far as the keys allow. Kernels skip
 * what is closed, so flash attention's time follows this and not kv. */
static bool prepare_timing(const struct ggscope_problem *problem)
{
    const int64_t *value = problem->shape->value;
    struct ggml_tensor *mask = problem->inputs[3];

    if (!value[OPEN])
        return true;
    uint16_t *cells = malloc(problem->ggml->nbytes(mask));
    if (!cells)
        return false;
    double middle = (double)(value[QUERIES] - 1) / 2;
    double reach = fmin(middle, fmin((double)value[OPEN] - 1, (double)(value[KEYS] - value[OPEN])));
    for (int64_t row = 0; row < mask->ne[1]; row++) {
        int64_t open = row < value[QUERIES] ? value[OPEN] : 0;
        if (open && middle > 0)
            open += (int64_t)floor(reach * ((double)row - middle) / middle);
        for (int64_t key = 0; key < value[KEYS]; key++)
            cells[row * value[KEYS] + key] = key < open ? 0 : F16_MINUS_INFINITY;
    }
    problem->ggml->backend_tensor_set(mask, cells, 0, problem->ggml->nbytes(mask));
    free(cells);
    return true;
}

static int64_t power_of_two_from(int64_t least, int64_t value)
{
    while (least < value)
        least *= 2;
    return least;
}

static void to_bucket(struct ggscope_tune_shape *shape)
{
    int64_t *value = shape->value;

    value[QUERIES] = power_of_two_from(1, value[QUERIES]);
    value[KEYS] = power_of_two_from(LEAST_KEY_BUCKET, value[KEYS]) - (value[KEYS] % ALIGNED_KEYS != 0);
    value[OPEN] = value[OPEN] ? power_of_two_from(LEAST_KEY_BUCKET, value[OPEN]) : 0;
}

/* Kernels take any strides between rows, but not within one. */
static struct ggml_tensor *with_packed_rows(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                            struct ggml_tensor *tensor)
{
    return tensor->nb[0] == ggml->type_size(tensor->type) ? tensor : ggml->cont(context, tensor);
}

static struct ggscope_built build_flash(const struct ggscope_problem *problem, struct ggml_context *context,
                                        struct ggml_tensor *q, struct ggml_tensor *k)
{
    const struct ggscope_ggml *ggml = problem->ggml;
    struct ggml_tensor *mask = problem->inputs[3];

    if (!ggml->flash_attn_ext || (mask && mask->ne[1] < ggscope_ggml_mask_rows(ggml, q->ne[1])))
        return (struct ggscope_built){ 0 };
    struct ggml_tensor *v = with_packed_rows(ggml, context, problem->inputs[2]);
    struct ggml_tensor *result = ggml->flash_attn_ext(context, q, k, v, mask, problem->scale, 0.0F, 0.0F);
    ggscope_ggml_set_precision(ggml, result, GGSCOPE_PREC_F32);
    return (struct ggscope_built){ .result = result };
}

static struct ggscope_built build_plain(const struct ggscope_problem *problem, struct ggml_context *context,
                                        struct ggml_tensor *q, struct ggml_tensor *k)
{
    const struct ggscope_ggml *ggml = problem->ggml;
    struct ggml_tensor *v = problem->inputs[2];

    /* Blocks cannot be transposed. */
    if (ggml->is_quantized(v->type))
        v = ggml->cast(context, v, GGSCOPE_TYPE_F32);
    v = with_packed_rows(ggml, context, ggml->transpose(context, v));

    struct ggml_tensor *scores = ggml->mul_mat(context, k, q);
    ggscope_ggml_set_precision(ggml, scores, GGSCOPE_PREC_F32);
    scores = ggml->soft_max_ext(context, scores, problem->inputs[3], problem->scale, 0.0F);
    struct ggml_tensor *mixed = ggml->mul_mat(context, v, scores);
    return (struct ggscope_built){
        .result = ggml->cont(context, ggml->permute(context, mixed, 0, 2, 1, 3)),
        .setup = problem->shape->value[KV_CACHE] ? v : NULL,
    };
}

static struct ggscope_built build(const struct ggscope_problem *problem, struct ggml_context *context,
                                  enum ggscope_side side)
{
    struct ggml_tensor *q = with_packed_rows(problem->ggml, context, problem->inputs[0]);
    struct ggml_tensor *k = with_packed_rows(problem->ggml, context, problem->inputs[1]);

    return (side == GGSCOPE_ON ? build_flash : build_plain)(problem, context, q, k);
}

void ggscope_attention_describe(struct ggscope_tune_shape *shape, const int64_t *q_ne, const int64_t *k_ne,
                                int64_t v_head, bool has_mask)
{
    shape->value[HEAD] = q_ne[0];
    shape->value[QUERIES] = q_ne[1];
    shape->value[HEADS] = q_ne[2];
    shape->value[BATCH] = q_ne[3];
    shape->value[KEYS] = k_ne[1];
    shape->value[KV_HEADS] = k_ne[2];
    shape->value[V_HEAD] = v_head;
    shape->value[MASK] = has_mask;
}

bool ggscope_attention_set_type(struct ggscope_tune_shape *shape, const char *k_type, const char *v_type)
{
    int k_index = ggscope_word_index(types, k_type, strlen(k_type));
    int v_index = ggscope_word_index(types, v_type, strlen(v_type));

    shape->value[TYPE] = k_index < 0 ? 0 : k_index;
    shape->value[V_TYPE] = v_index < 0 ? 0 : v_index;
    return k_index >= 0 && v_index >= 0;
}

static void set_open_keys(struct ggscope_family_use *use, const struct ggscope_seen *masked)
{
    int64_t *value = use->shape.value;

    use->has_unknown_mask = value[MASK] && masked->open_keys == 0;
    if (value[MASK] && masked->open_keys > 0)
        value[OPEN] = (int64_t)fmax(1, fmin(round(masked->open_keys), (double)value[KEYS]));
}

static bool is_op(const struct ggscope_node *node, const char *op)
{
    return node && strcmp(node->op, op) == 0;
}

static bool has_size_of(const struct ggscope_layout *a, const struct ggscope_layout *b)
{
    return memcmp(a->ne, b->ne, sizeof a->ne) == 0;
}

/* Equal products of different attentions are one node, which several softmaxes may then follow. */
static bool is_likelier(const struct ggscope_seen *softmax, const struct ggscope_seen *rival,
                        const struct ggscope_node *scores)
{
    bool follows = softmax->producers[0] == scores;

    return !rival || (follows == (rival->producers[0] == scores) ? softmax->runs > rival->runs : follows);
}

/* Plain attention is known by its first product, and its other nodes are matched by shape, as a trace loses the link
 * between nodes that ran on different backends. */
static bool recognise_plain(const struct ggscope_seen *seen, const struct ggscope_seen *all, size_t count,
                            struct ggscope_family_use *out)
{
    const struct ggscope_node *scores = seen->node;
    const struct ggscope_seen *softmax = NULL;
    const struct ggscope_seen *mix = NULL;
    uint64_t softmax_runs = 0;

    for (size_t i = 0; i < count; i++) {
        const struct ggscope_node *node = all[i].node;
        if (is_op(node, "SOFT_MAX") && has_size_of(&node->dst, &scores->dst)) {
            softmax = is_likelier(&all[i], softmax, scores) ? &all[i] : softmax;
            softmax_runs += all[i].runs;
        }
        bool mixes = is_op(node, "MUL_MAT") && has_size_of(&node->src[1], &scores->dst) &&
                     node->src[0].ne[2] == scores->src[0].ne[2] &&
                     (!all[i].producers[1] || is_op(all[i].producers[1], "SOFT_MAX"));
        if (mixes && (!mix || node->src[0].ne[1] == scores->src[0].ne[0]))
            mix = &all[i];
    }
    if (!softmax || !mix)
        return false;

    const struct ggscope_layout *v = &mix->node->src[0];
    out->runs = out->runs < softmax_runs ? out->runs : softmax_runs;
    ggscope_attention_describe(&out->shape, scores->src[1].ne, scores->src[0].ne, v->ne[1],
                               softmax->node->src[1].type[0]);
    out->shape.value[KV_CACHE] = v->is_view && !mix->producers[0];
    out->parts[1] = softmax;
    out->parts[2] = mix;
    out->parts[3] = ggscope_copy_after(mix, all, count);
    set_open_keys(out, softmax);

    /* A V that was quantized has been converted for this product, and its own type is not seen here. */
    bool is_converted = mix->producers[0] && strcmp(v->type, "f32") == 0;
    const char *k_type = scores->src[0].type;
    bool is_quantized = ggscope_word_index(types, k_type, strlen(k_type)) >= FIRST_QUANTIZED;
    return ggscope_attention_set_type(&out->shape, k_type, is_converted && is_quantized ? k_type : v->type);
}

static bool recognise(const struct ggscope_seen *seen, const struct ggscope_seen *all, size_t count,
                      struct ggscope_family_use *out)
{
    const struct ggscope_layout *src = seen->node->src;

    if (is_op(seen->node, "MUL_MAT") && !is_op(seen->producers[1], "SOFT_MAX")) {
        out->side = GGSCOPE_OFF;
        return recognise_plain(seen, all, count, out);
    }
    if (!is_op(seen->node, "FLASH_ATTN_EXT"))
        return false;
    out->side = GGSCOPE_ON;
    ggscope_attention_describe(&out->shape, src[0].ne, src[1].ne, src[2].ne[0], src[3].type[0]);
    out->shape.value[KV_CACHE] = src[2].is_view && !seen->producers[2];
    set_open_keys(out, seen);
    return ggscope_attention_set_type(&out->shape, src[1].type, src[2].type);
}

const struct ggscope_family ggscope_family_flash_attn = {
    .name = "flash-attn",
    .other_name = "attention",
    .candidates = { "plain", "flash" },
    .op = "FLASH_ATTN_EXT",
    .keys = keys,
    .rules = rules,
    .real_set = real_set,
    .small_set = small_set,
    .usual = usual,
    .check = check,
    .make_inputs = make_inputs,
    .build = build,
    .prepare_timing = prepare_timing,
    .to_bucket = to_bucket,
    .recognise = recognise,
};
