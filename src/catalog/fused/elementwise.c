/* Fused runs of activations and arithmetic. */
#include "catalog/fused/parts.h"

/* In the order of the keys' choices. */
enum operands {
    PACKED,
    SAME_SHAPE,
    PADDED_UNARY,
    PADDED_OTHER,
    HALVES,
    STRIDED_PLANES,
    BROADCAST_ROW,
    REPEATED_QUARTER,
    VIEW_BETWEEN,
    GATE
};

enum tail {
    NO_TAIL,
    CONSUMER,
    REUSE
};

/* With `swap` the activation is the MUL's second operand. A `tail` adds to the product its other operand (`consumer`)
 * or a result from inside the run (`reuse`), which then must be stored. */
#define TAIL_KEY KEY_OF("tail", CHOICE, NULL, "/consumer/reuse")

static const struct ggscope_key unary_mul_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[128,2,2,2]"),
    KEY("swap", FLAG, "0"),
    KEY_OF("layout", CHOICE, "packed",
           "packed/same_shape/pad_unary/pad_other/halves/strided_dim1/bcast/rep_ne0/view_mid/gate"),
    TAIL_KEY,
    END,
};

static const char *const unary_mul_rows[] = {
    "type=f32/f16 ne=[128,2,2,2]/[5,7,11,13] swap=0/1",
    "layout=pad_unary/pad_other/halves/bcast/rep_ne0/view_mid/gate",
    "needs=gated_delta_net layout=strided_dim1", /* older builders assert that all rows are evenly spaced */
    "tail=consumer/reuse",
    "ne=[1025,3,1,1] overwrite=src0/src1",
    NULL,
};

static struct ggml_tensor *make_second_operand(struct ggscope_recipe *recipe, enum operands operands)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggscope_shape stored = shape;
    REQUIRE(recipe, operands != REPEATED_QUARTER || shape.ne[0] % 4 == 0, "rep_ne0 needs rows that 4 divides");
    if (operands == BROADCAST_ROW)
        stored = shape = SHAPE(shape.ne[0], 1, 1, 1);
    else if (operands == REPEATED_QUARTER)
        stored.ne[0] = shape.ne[0] /= 4;
    else if (operands == PADDED_OTHER || operands == VIEW_BETWEEN)
        stored.ne[0] *= operands == PADDED_OTHER ? 3 : 2;
    return ggscope_corner(recipe, ggscope_make(recipe, number(recipe, "type"), stored), shape);
}

static struct ggml_tensor *multiply_and_finish(struct ggscope_recipe *recipe, struct ggml_tensor *activation,
                                               struct ggml_tensor *other, bool swapped, struct ggml_tensor *reused)
{
    struct ggml_tensor *product = swapped ? mul(recipe, other, activation) : mul(recipe, activation, other);
    enum tail tail = number(recipe, "tail");
    return tail == NO_TAIL ? product : add(recipe, product, tail == CONSUMER ? other : reused);
}

static struct ggml_tensor *build_unary_mul(struct ggscope_recipe *recipe)
{
    enum operands operands = number(recipe, "layout");
    struct ggscope_shape shape = list(recipe, "ne");
    if (operands == GATE)
        shape.ne[0] = 1;
    struct ggscope_shape growth =
        SHAPE(operands == PADDED_UNARY ? 3 : 1 + (operands == HALVES), operands == STRIDED_PLANES ? 3 : 1, 1, 1);
    struct ggml_tensor *whole = ggscope_make(recipe, number(recipe, "type"), scaled(shape, growth));
    struct ggml_tensor *input = ggscope_corner(recipe, whole, shape);
    struct ggml_tensor *other = operands == HALVES ? input : make_second_operand(recipe, operands);
    if (operands == HALVES) {
        ggscope_check_shape(recipe, whole->type, shape);
        input = ggscope_view(recipe, whole, shape, whole->nb[1] / 2);
    }
    /* Only a second operand is broadcast. */
    bool is_smaller = operands == BROADCAST_ROW || operands == REPEATED_QUARTER;
    struct ggml_tensor *activation = ggscope_apply(recipe, input);
    return multiply_and_finish(recipe, activation, other, operands == GATE || (number(recipe, "swap") && !is_smaller),
                               activation);
}

static const struct ggscope_key add_unary_mul_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[32,7,1,1]"),
    KEY("swap", FLAG, "0"),
    KEY_OF("layout", CHOICE, "bcast", "same_shape=1/bcast=6/rep_ne0=7"),
    TAIL_KEY,
    END,
};

static const char *const add_unary_mul_rows[] = {
    "type=f32/f16 ne=[32,7,1,1]/[5,7,11,13] layout=bcast/same_shape",
    "layout=same_shape swap=1",
    "layout=rep_ne0",
    "tail=consumer/reuse",
    "ne=[1025,3,1,1] overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_add_unary_mul(struct ggscope_recipe *recipe)
{
    enum operands operands = number(recipe, "layout");
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggml_tensor *input = ggscope_make(recipe, number(recipe, "type"), shape);
    REQUIRE(recipe, operands != REPEATED_QUARTER || shape.ne[0] % 4 == 0, "rep_ne0 needs rows that 4 divides");
    if (operands != SAME_SHAPE)
        shape = SHAPE(shape.ne[0] / (operands == REPEATED_QUARTER ? 4 : 1), 1, 1, 1);
    struct ggml_tensor *sum = add(recipe, input, ggscope_make(recipe, input->type, shape));
    struct ggml_tensor *activation = ggscope_apply(recipe, sum);
    return multiply_and_finish(recipe, activation, ggscope_make(recipe, input->type, shape),
                               number(recipe, "swap") && operands == SAME_SHAPE, sum);
}

enum scaling {
    BEFORE_AND_AFTER,
    BEFORE,
    AFTER,
    BEFORE_A_PRODUCT,
    INSIDE_A_GRAPH
};

/* `glu_guard` multiplies the activation by another tensor, and `lower` has a REPEAT before the run and an ADD after. */
static const struct ggscope_key unary_scale_keys[] = {
    KEY_OF("op_name", CHOICE, "SIGMOID", "EXP/GELU/GELU_ERF/GELU_QUICK/RELU/SIGMOID/SILU/SOFTPLUS/TANH"),
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[256,16,1,1]"),
    KEY("in_scale", REAL, "0.25"),
    KEY("in_bias", REAL, "0"),
    KEY("out_scale", REAL, "2"),
    KEY("out_bias", REAL, "0"),
    KEY_OF("mode_str", CHOICE, "pre_post", "pre_post/pre/post/glu_guard/lower"),
    END,
};

static const char *const unary_scale_rows[] = {
    "op_name=SIGMOID/EXP/GELU/SILU/TANH mode_str=pre_post/pre/post",
    "op_name=SILU mode_str=glu_guard/lower",
    "needs=scale_bias ne=[133,7,1,1] in_bias=0.1 out_bias=-0.1",
    "overwrite=src0",
    NULL,
};

static struct ggml_tensor *activate(struct ggscope_recipe *recipe, struct ggml_tensor *input)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    __typeof__(ggml->exp) const functions[] = { ggml->exp,     ggml->gelu, ggml->gelu_erf, ggml->gelu_quick, ggml->relu,
                                                ggml->sigmoid, ggml->silu, ggml->softplus, ggml->tanh };
    if (!functions[number(recipe, "op_name")])
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml has no such activation");
    return functions[number(recipe, "op_name")](recipe->context, input);
}

static struct ggml_tensor *build_unary_scale(struct ggscope_recipe *recipe)
{
    enum scaling scaling = number(recipe, "mode_str");
    struct ggscope_shape shape = list(recipe, "ne");
    const int64_t *ne = shape.ne;
    int type = number(recipe, "type");
    ggscope_check_shape(recipe, type, shape);
    struct ggml_tensor *x = ggscope_make(recipe, type, scaling == INSIDE_A_GRAPH ? SHAPE(ne[0], 1, 1, 1) : shape);
    if (scaling == INSIDE_A_GRAPH)
        x = recipe->ggml->repeat_4d(recipe->context, x, ne[0], ne[1], ne[2], ne[3]);
    if (scaling != AFTER)
        x = ggscope_fused_scale(recipe, x, real(recipe, "in_scale"), real(recipe, "in_bias"));
    x = activate(recipe, x);
    if (scaling == BEFORE_A_PRODUCT)
        return mul(recipe, x, ggscope_make(recipe, type, shape));
    if (scaling != BEFORE)
        x = ggscope_fused_scale(recipe, x, real(recipe, "out_scale"), real(recipe, "out_bias"));
    return scaling == INSIDE_A_GRAPH ? add(recipe, x, ggscope_make(recipe, type, shape)) : x;
}

#define SHAPE_KEYS(shape) KEY("type", TYPE, "f32"), KEY("ne", SHAPE, shape)

static const struct ggscope_key softcap_keys[] = { SHAPE_KEYS("[10,10,10,10]"), KEY("softcap", REAL, "30"), END };

static const char *const softcap_rows[] = { "ne=[10,10,10,10]/[1025,3,1,1] softcap=30/0.5 overwrite=none/src0", NULL };

static struct ggml_tensor *build_softcap(struct ggscope_recipe *recipe)
{
    float cap = real(recipe, "softcap");
    REQUIRE(recipe, cap != 0, "softcap must not be 0");
    struct ggml_tensor *input = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    return ggscope_fused_scale(recipe, ggscope_apply(recipe, ggscope_fused_scale(recipe, input, 1 / cap, 0)), cap, 0);
}

static const struct ggscope_key shape_keys[] = { SHAPE_KEYS("[128,2,2,2]"), END };

static const char *const shape_rows[] = {
    "type=f32/f16 ne=[128,2,2,2]/[5,7,11,13]/[1025,13,1,1]",
    "overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_relu_sqr(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    return recipe->ggml->sqr(recipe->context, ggscope_apply(recipe, input));
}

/* x + sin(a x)^2 / b, with an a and a b for each row. */
static struct ggml_tensor *build_snake(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *x = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    struct ggscope_shape channels = SHAPE(1, x->ne[1], 1, 1);
    struct ggml_tensor *sine = ggscope_apply(recipe, mul(recipe, x, ggscope_make_f32(recipe, channels)));
    struct ggml_tensor *square = recipe->ggml->sqr(recipe->context, sine);
    return add(recipe, x, mul(recipe, square, ggscope_make_f32(recipe, channels)));
}

static const struct ggscope_key add_add_keys[] = {
    KEY("type", TYPE, "f32"),       KEY("type_addend", TYPE, "=type"),
    KEY("ne", SHAPE, "[64,5,4,3]"), KEY("broadcast", FLAG, "0"),
    KEY("view", FLAG, "0"),         END,
};

static const char *const add_add_rows[] = {
    "ne=[64,5,4,3]/[1025,5,2,1] broadcast=0/1 view=0/1",
    "type=f16 type_addend=f16/f32",
    "overwrite=src0/src1",
    NULL,
};

static struct ggml_tensor *build_add_add(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    int type = number(recipe, "type_addend");
    struct ggscope_shape stored = scaled(shape, number(recipe, "view") ? SHAPE(3, 2, 1, 1) : ONES);
    struct ggml_tensor *sum = ggscope_corner(recipe, ggscope_make(recipe, number(recipe, "type"), stored), shape);
    sum = add(recipe, sum, ggscope_make(recipe, type, shape));
    return add(recipe, sum,
               ggscope_make(recipe, type, number(recipe, "broadcast") ? SHAPE(shape.ne[0], 1, 1, 1) : shape));
}

#define UNARY_MUL(name, function) FUSED(name "_MUL", function, unary_mul_keys, build_unary_mul, unary_mul_rows)
#define ADD_UNARY_MUL(name, function) \
    FUSED("ADD_" name "_MUL", function, add_unary_mul_keys, build_add_unary_mul, add_unary_mul_rows)

const struct ggscope_case_op ggscope_fused_elementwise_family[] = {
    UNARY_MUL("GELU", gelu),
    UNARY_MUL("RELU", relu),
    UNARY_MUL("SIGMOID", sigmoid),
    UNARY_MUL("SILU", silu),
    UNARY_MUL("SOFTPLUS", softplus),
    ADD_UNARY_MUL("GELU", gelu),
    ADD_UNARY_MUL("SIGMOID", sigmoid),
    ADD_UNARY_MUL("SILU", silu),
    ADD_UNARY_MUL("SOFTPLUS", softplus),
    FUSED("UNARY_SCALE_FUSION", scale, unary_scale_keys, build_unary_scale, unary_scale_rows),
    FUSED("SOFTCAP", tanh, softcap_keys, build_softcap, softcap_rows),
    FUSED("RELU_SQR", relu, shape_keys, build_relu_sqr, shape_rows),
    FUSED("SNAKE_FUSE", sin, shape_keys, build_snake, shape_rows),
    FUSED("ADD_ADD", add, add_add_keys, build_add_add, add_add_rows),
    END,
};
