/* What a file under families/ is written with: an op's keys, rows and builder. Private to the catalogue. */
#ifndef GGSCOPE_CATALOG_FAMILY_H
#define GGSCOPE_CATALOG_FAMILY_H

#include <setjmp.h>

#include "catalog/params.h"
#include "node/ops.h"

struct ggscope_recipe;

struct ggscope_case_op {
    const char *name;
    size_t function; /* FUNCTION(name): a build has the op if it has this function */
    const struct ggscope_key *keys;
    struct ggml_tensor *(*build)(struct ggscope_recipe *recipe); /* NULL if this ggml cannot make the case */
    const char *const *rows;                                     /* ends with NULL; see rows.h for the syntax */
    const char *variant_of; /* for a name that upstream gives to a use of another op: it is read, and never listed */
    bool (*exists)(const struct ggscope_ggml *ggml); /* for an op whose function is not enough to tell */
    bool is_fused;                                   /* the name is that of a run of nodes, and no op of ggml's */
};

/* Each family is an array of ops that ends with one that has no name. */
#define FAMILY(name) extern const struct ggscope_case_op ggscope_##name##_family[];
#include "catalog/families.def"
#undef FAMILY

#define FUNCTION(name) GGSCOPE_BUILDER(name)

/* clang-format off */
#define OP(name, function, keys, build, rows) { name, FUNCTION(function), keys, build, rows, NULL, NULL, false }
#define OP_IF(name, exists, keys, build, rows) { name, 0, keys, build, rows, NULL, exists, false }
#define VARIANT(name, of, function, keys, build) { name, FUNCTION(function), keys, build, NULL, of, NULL, false }
#define FUSED(name, function, keys, build, rows) { name, FUNCTION(function), keys, build, rows, NULL, NULL, true }
#define FUSED_IF(name, exists, keys, build, rows) { name, 0, keys, build, rows, NULL, exists, true }

/* KEY is for what ggml 0.12's tester prints, in its order. Later keys and our own are EXTRA. */
#define KEY(name, kind, fallback) { name, GGSCOPE_KEY_##kind, false, fallback, NULL, false }
#define KEY_OF(name, kind, fallback, choices) { name, GGSCOPE_KEY_##kind, false, fallback, choices, false }
#define EXTRA(name, kind, fallback) { name, GGSCOPE_KEY_##kind, true, fallback, NULL, false }
#define EXTRA_OF(name, kind, fallback, choices) { name, GGSCOPE_KEY_##kind, true, fallback, choices, false }
#define SHORTHAND(name, kind, fallback) { name, GGSCOPE_KEY_##kind, true, fallback, NULL, true }
#define IGNORED(name) EXTRA(name, IGNORED, NULL)
#define LAYOUT(name) EXTRA_OF(name, CHOICE, "dense", "dense/offset/rows/planes/swapped/transposed")
#define END { 0 }
/* clang-format on */

/* What `verify` fills the op's main source with. No builder reads it. */
#define VALUES_KEY EXTRA_OF("values", CHOICE, "usual", "usual/outliers/large")

/* With `type` and `ne`, what ggscope_make_input reads. */
#define INPUT_KEYS EXTRA("permute", AXES, "0"), LAYOUT("layout")

/* With `type` and `layout`, what ggscope_make_after reads. `type_a` and `k` are for after=mul_mat. */
#define AFTER_KEYS                                                                                  \
    EXTRA_OF("after", CHOICE, "none", "none/add/silu/norm/norm_mul/rms_norm/rms_norm_mul/mul_mat"), \
        EXTRA("type_a", TYPE, "f32"), EXTRA("k", SIZE, "256")

/* Alternatives that many rows share. */
#define FLOATS "f32/f16/bf16"
#define CACHE_TYPES "f16/f32/bf16/q8_0/q4_0/q4_1/q5_0/q5_1/iq4_nl"
#define ROW_LAYOUTS "offset/rows/planes/swapped" /* each row stays contiguous */
#define ALL_LAYOUTS ROW_LAYOUTS "/transposed"
#define ROW_PERMUTATIONS "[0,2,1,3]/[0,1,3,2]/[0,2,3,1]"
#define ALL_PERMUTATIONS ROW_PERMUTATIONS "/[1,0,2,3]/[1,2,0,3]"
/* Each dimension in turn passes 65535, the most workgroups that many devices launch along one axis. */
#define LONG_SHAPES "[65537,1,1,1]/[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537]"

/* For the ops that ggml's allocator runs in place. */
#define OVERWRITING "overwrite=src0 "
#define OVERWRITING_EITHER "overwrite=src0/src1 "

/* The most equal parts that a case repeats, which keeps it within GGSCOPE_CASE_MAX_TENSORS. */
#define GGSCOPE_MAX_REPEATS 32

/* ROPE's modes. */
enum {
    ROPE_NEOX = 2,
    ROPE_MULTI = 8, /* a bit that the two below have too */
    ROPE_VISION = 24,
    ROPE_INTERLEAVED = 40
};

/* enum ggml_prec */
#define PRECISIONS "def=0/f32=10/bf16=15/f16=20/q8=30/q4=40"

/* Before July 2025, the mask of SOFT_MAX and FLASH_ATTN_EXT was one matrix. */
#define BATCHED_MASKS "needs=geglu_erf "

/* How a tensor of a given shape lies in memory, in the order of LAYOUT's choices. */
enum ggscope_arrangement {
    GGSCOPE_DENSE,
    GGSCOPE_OFFSET,    /* contiguous, but starts one block into its storage */
    GGSCOPE_ROWS,      /* a gap after each row */
    GGSCOPE_PLANES,    /* contiguous matrices with gaps between them */
    GGSCOPE_SWAPPED,   /* dimensions 1 and 2 change places */
    GGSCOPE_TRANSPOSED /* dimensions 0 and 1 change places */
};

struct ggscope_shape {
    int64_t ne[4];
};

#define SHAPE(...) ((struct ggscope_shape){ { __VA_ARGS__ } })
#define SHAPE_OF(tensor) SHAPE((tensor)->ne[0], (tensor)->ne[1], (tensor)->ne[2], (tensor)->ne[3])
#define ONES SHAPE(1, 1, 1, 1)

/* One case while it is being built. Builders own no memory, so every helper below leaves by ggscope_refuse. */
struct ggscope_recipe {
    const struct ggscope_ggml *ggml;
    struct ggml_context *context;
    const struct ggscope_case_op *op;
    struct ggscope_case_params params;
    struct ggscope_error *err;
    enum ggscope_status status;
    struct ggml_tensor *result;
    bool is_fused; /* so the result may be of any op */
    jmp_buf exit;
};

GGSCOPE_PRINTF(3)
_Noreturn void ggscope_refuse(struct ggscope_recipe *recipe, enum ggscope_status status, const char *format, ...);

/* For a rule that ggml's builder does not check, or checks by dividing. */
#define REQUIRE(recipe, condition, ...) ((condition) ? (void)0 : ggscope_refuse(recipe, GGSCOPE_ERR_INPUT, __VA_ARGS__))
#define NEED(recipe, function)          \
    ((recipe)->ggml->function ? (void)0 \
                              : ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml has no ggml_" #function))

const struct ggscope_value *ggscope_recipe_value(struct ggscope_recipe *recipe, const char *key);

/* A whole number, a flag, a choice or a type's number. */
static inline int number(struct ggscope_recipe *recipe, const char *key)
{
    return (int)ggscope_recipe_value(recipe, key)->numbers[0];
}

static inline float real(struct ggscope_recipe *recipe, const char *key)
{
    return ggscope_recipe_value(recipe, key)->real;
}

static inline struct ggscope_shape list(struct ggscope_recipe *recipe, const char *key)
{
    const int64_t *numbers = ggscope_recipe_value(recipe, key)->numbers;
    return SHAPE(numbers[0], numbers[1], numbers[2], numbers[3]);
}

static inline bool given(struct ggscope_recipe *recipe, const char *key)
{
    return ggscope_recipe_value(recipe, key)->given;
}

/* A shape that must agree with another in one dimension. If the key was left out, its fallback is made to. */
static inline struct ggscope_shape fitted(struct ggscope_recipe *recipe, const char *key, int dimension,
                                          const char *other_key, int other_dimension)
{
    struct ggscope_shape shape = list(recipe, key);
    if (!given(recipe, key))
        shape.ne[dimension] = list(recipe, other_key).ne[other_dimension];
    return shape;
}

/* A number with a limit. If the key was left out, its fallback is kept within it. */
static inline int capped(struct ggscope_recipe *recipe, const char *key, int64_t limit)
{
    int value = number(recipe, key);
    return given(recipe, key) || value <= limit ? value : (int)limit;
}

/* A count of equal parts, from its key. */
static inline int repeats(struct ggscope_recipe *recipe, const char *key)
{
    int count = number(recipe, key);
    REQUIRE(recipe, count >= 1 && count <= GGSCOPE_MAX_REPEATS, "%s must be from 1 to %d", key, GGSCOPE_MAX_REPEATS);
    return count;
}

/* A product of sizes. One that overflows becomes a size that no tensor may have. */
static inline int64_t times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > INT64_MAX / 4 ? INT64_MAX / 4 : product;
}

static inline struct ggscope_shape scaled(struct ggscope_shape shape, struct ggscope_shape factors)
{
    for (int i = 0; i < 4; i++)
        shape.ne[i] = times(shape.ne[i], factors.ne[i]);
    return shape;
}

/* Refuses a shape that is negative, too large, or not whole blocks of the type. */
void ggscope_check_shape(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape);

struct ggml_tensor *ggscope_make(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape);
struct ggml_tensor *ggscope_make_f32(struct ggscope_recipe *recipe, struct ggscope_shape shape);
/* The tensor has this shape whatever the arrangement. */
struct ggml_tensor *ggscope_make_arranged(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                          enum ggscope_arrangement arrangement);
/* The same, with the type and the arrangement that two keys give. */
struct ggml_tensor *ggscope_make_keyed(struct ggscope_recipe *recipe, const char *type_key, struct ggscope_shape shape,
                                       const char *layout_key);
/* A contiguous view that starts some blocks into a fresh tensor. */
struct ggml_tensor *ggscope_make_shifted(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                         int64_t blocks);
/* The one input of an op, from `type`, `ne` and INPUT_KEYS, as the corner of a tensor `growth` times as large. */
struct ggml_tensor *ggscope_make_input(struct ggscope_recipe *recipe, struct ggscope_shape growth);

/* An operand that is fresh, or the result of the ops that `after` names. A product shares its columns with `sibling`,
 * an earlier result of this call, unless that is NULL. */
struct ggml_tensor *ggscope_make_after(struct ggscope_recipe *recipe, struct ggscope_shape shape,
                                       const struct ggml_tensor *sibling);

/* A view with its parent's strides. */
struct ggml_tensor *ggscope_view(struct ggscope_recipe *recipe, struct ggml_tensor *parent, struct ggscope_shape shape,
                                 size_t offset_bytes);
/* The parent itself if it has this shape, and otherwise a view at its start. */
struct ggml_tensor *ggscope_corner(struct ggscope_recipe *recipe, struct ggml_tensor *parent,
                                   struct ggscope_shape shape);
/* The tensor itself if the axes are all zero or in order. */
struct ggml_tensor *ggscope_permute(struct ggscope_recipe *recipe, struct ggml_tensor *tensor,
                                    struct ggscope_shape axes);
/* A tensor of this shape that came from ggml_permute with these axes. */
struct ggml_tensor *ggscope_make_permuted(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                          struct ggscope_shape axes);

/* How many places a window takes along one dimension. Refuses one that does not fit. */
int64_t ggscope_window_count(struct ggscope_recipe *recipe, int64_t size, int64_t window, int stride, int padding,
                             int dilation);

/* Refuses a mode of ROPE that the build does not know, and a number of rotated elements that does not fit a row. */
void ggscope_check_rotation(struct ggscope_recipe *recipe, int mode, int rotated, int64_t room);
/* DSV4_HC_POST's weights from their logits, as models make them. */
struct ggml_tensor *ggscope_make_stream_gates(struct ggscope_recipe *recipe, struct ggml_tensor *logits);

/* A builder for any op whose function takes one tensor and nothing else, with INPUT_KEYS. */
struct ggml_tensor *ggscope_build_plain(struct ggscope_recipe *recipe);
/* Calls the op's function, which takes one tensor or two. */
struct ggml_tensor *ggscope_apply(struct ggscope_recipe *recipe, struct ggml_tensor *a);
struct ggml_tensor *ggscope_apply_pair(struct ggscope_recipe *recipe, struct ggml_tensor *a, struct ggml_tensor *b);

#endif
