/* How an op's definition is written. Each family of node/families.def has a file in reference/ops/ with its rows. */
#ifndef GGSCOPE_REFERENCE_OP_H
#define GGSCOPE_REFERENCE_OP_H

#include "reference/domain.h"
#include "reference/noise.h"
#include "reference/tolerance.h"
#include "reference/vector.h"

/* The most elements that a `span` function is asked for at once. A multiple of every block. */
#define GGSCOPE_SPAN 512

/* An output's true value, and the size of the terms behind it. An error is measured against the larger of the two, so
 * that cancellation raises no alarm. Where the op's rule says so, `size` is the standard deviation of a correct
 * kernel's error instead. Any value may stand for NaN, but it must be written. */
struct ggscope_term {
    double value;
    double size;
};

/* An output that ggml does not promise to write. */
#define GGSCOPE_UNPROMISED ((struct ggscope_term){ NAN, INFINITY })

/* FLASH_ATTN_EXT's sources after the sinks. */
enum {
    GGSCOPE_ATTENTION_ROWS = 5,
    GGSCOPE_ATTENTION_BIAS_TABLE = 6,
    GGSCOPE_ATTENTION_BIAS_INDICES = 7
};

/* One axis of a kernel that slides over an input. */
struct ggscope_window {
    int64_t size;
    int64_t stride;
    int64_t pad;
    int64_t dilation;
};

/* Where each of an op's filters (rows of weights, output channels) lies in its first source and in its result. The
 * result is linear in them, so a sum of filters gives the same sum of their results. */
struct ggscope_filters {
    int64_t count; /* 0 if the op has none */
    int weights_axis;
    int result_axis;
    int count_param; /* the place in `integer` that repeats the count, or 0 */
};

struct ggscope_job {
    const struct ggscope_node *node;
    const struct ggscope_definition *op;
    struct ggscope_tensor src[GGSCOPE_MAX_SRC];
    struct ggscope_tensor
        dst; /* its `data` is the output under judgement, if any, for ops with several right answers */
    int64_t integer[GGSCOPE_MAX_OP_PARAMS];
    double real[GGSCOPE_MAX_OP_PARAMS];

    struct ggscope_rounding rounding; /* of a product's second source, or of attention's queries */
    struct ggscope_tensor *slack;     /* how far each element of the first source may be off; NULL if it is exact */
    bool is_seeded;
    bool is_sampled;  /* only scattered outputs are asked for, so inputs are not worth keeping */
    bool is_thorough; /* a second look, at a result that failed: allow for what is too dear to work out every time */

    /* For the op's `plan` to set. */
    enum ggscope_tolerance_class tolerance; /* starts as the op's own */
    int64_t cost;                           /* nanoseconds, roughly, for each output element */
    int64_t terms;                          /* in the longest sum, whose rounding errors add up */
    int64_t scratch_size;                   /* in doubles */
    int64_t cache_size;                     /* in floats */
    struct ggscope_window window[3];
    struct ggscope_filters filters;

    double *scratch; /* starts as zeros */
    float *cache;    /* is not cleared */

    /* For the op's computation to set. */
    struct ggscope_row_noise row_noise; /* of the latest piece */
    double peak;                        /* the largest number so far that a kernel might keep in f16 */
};

/* By source. One that is left out gets values in [-1, 1), or [-100, 100) if its type is an integer. */
typedef struct ggscope_domain ggscope_domains[GGSCOPE_MAX_SRC];

struct ggscope_definition {
    const char *name;
    enum ggscope_tolerance_class tolerance;
    const struct ggscope_domain *domains; /* a ggscope_domains, or NULL */
    bool is_product;         /* it sums products of its first two sources, so grid.h can make the sums exact */
    bool takes_empty_source; /* the result is defined even then, as a sum of no terms is */
    bool walks_planes_first; /* it is cheaper to go through its rows along axis 2 before axis 1 */
    int main_source;         /* the one that gets outliers or large values; a product's is its second */
    unsigned unread;         /* a bit for each source that only names where the result goes */
    unsigned updates;        /* a bit for each source that it writes to, besides its result */
    /* Space-separated names of the parameters that fill job->integer and job->real, in that order. */
    const char *integers;
    const char *reals;
    /* Optional. It reads no tensor's data, and returns false for a form of the op that is not defined here. */
    bool (*plan)(struct ggscope_job *job);
    /* Optional. Rewrites seeded sources that must suit each other, once all are filled. */
    void (*fit_inputs)(struct ggscope_job *job);

    /* Exactly one of these computes: an element, part of a row, a row, or every row in order. */
    struct ggscope_term (*element)(struct ggscope_job *job, const int64_t *at);
    void (*span)(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out);
    void (*row)(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out);
    void (*whole)(struct ggscope_job *job, struct ggscope_term *out);
    /* The new value of an element of a source in `updates`. */
    struct ggscope_term (*update)(struct ggscope_job *job, int source, const int64_t *at);

    /* For ops that share their code and differ by a function of one or two numbers. */
    void (*function)(const double *x, const double *y, const double *real, int64_t count, struct ggscope_term *out);
};

/* Defines an op's `function` by its value and the size of its terms, as expressions in x, y and real[]. */
#define GGSCOPE_FUNCTION(name, value, size)                                                                    \
    GGSCOPE_VECTORISED static void name(const double *xs, const double *ys, const double *real, int64_t count, \
                                        struct ggscope_term *restrict out)                                     \
    {                                                                                                          \
        for (int64_t i = 0; i < count; i++) {                                                                  \
            double x = xs[i];                                                                                  \
            double y = ys[i];                                                                                  \
            (void)y, (void)x, (void)real;                                                                      \
            out[i] = (struct ggscope_term){ (value), (size) };                                                 \
        }                                                                                                      \
    }

static inline double ggscope_sigmoid(double x)
{
    return 1 / (1 + ggscope_exp(-x));
}

static inline double ggscope_softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static inline struct ggscope_term ggscope_exact(double value)
{
    return (struct ggscope_term){ value, 0 };
}

/* A sum that keeps the size of its terms. Start from { 0 }. */
struct ggscope_sum {
    double total;
    double squares;
};

static inline void ggscope_sum_add(struct ggscope_sum *sum, double term)
{
    sum->total += term;
    sum->squares += term * term;
}

static inline struct ggscope_term ggscope_sum_times(const struct ggscope_sum *sum, double factor)
{
    return (struct ggscope_term){ sum->total * factor, sqrt(sum->squares) * fabs(factor) };
}

struct ggscope_sum ggscope_sum_of_values(const double *values, int64_t count);
/* Of `count` elements in logical order. */
struct ggscope_sum ggscope_sum_of(struct ggscope_tensor *tensor, int64_t first, int64_t count);

/* A dot product from its factors' sums of squares. Its size is what the terms would come to if paired at random. */
struct ggscope_term ggscope_product_term(double value, double a_squares, double b_squares, int64_t count);
void ggscope_exact_all(const double *restrict values, int64_t count, struct ggscope_term *restrict out);
/* For a thorough job, where a correct kernel may give anything from `low` to `high` besides its noise: moves the value
 * toward the output under judgement, or widens the noise if there is none. */
struct ggscope_term ggscope_nearest_correct(struct ggscope_job *job, const int64_t *at, struct ggscope_term term,
                                            double low, double high);

/* What a head multiplies its mask by (ALiBi). */
double ggscope_mask_slope(double max_bias, int64_t head, int64_t head_count);

/* The plan of an op that works along each row of its first source, with scratch for two such rows. */
bool ggscope_plan_rows(struct ggscope_job *job);
/* Reads the whole row of a source that `at` is in, into the first or second half of that scratch. */
double *ggscope_read_row(struct ggscope_job *job, int source, const int64_t *at, int half);

/* Reads part of a row of a tensor that repeats along every axis. */
void ggscope_read_repeated(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, double *out);
/* A `span` that applies the op's `function` to the first source and the repeated second. */
void ggscope_span_binary(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out);

/* Fills job->window from the kernel's shape and the integers, given as `axes` strides, then pads, then dilations. */
bool ggscope_plan_window(struct ggscope_job *job, const struct ggscope_tensor *kernel, int axes);

/* Where the window at an output position has one of its taps. It may lie in the padding. */
static inline int64_t ggscope_window_input(const struct ggscope_window *window, int64_t output, int64_t tap)
{
    return output * window->stride + tap * window->dilation - window->pad;
}

/* The output position below `count` whose window has that tap on an input position, or -1. */
int64_t ggscope_window_output(const struct ggscope_window *window, int64_t input, int64_t tap, int64_t count);

static inline bool ggscope_within(int64_t index, int64_t count)
{
    return index >= 0 && index < count;
}

/* The source element that a larger tensor's index takes when each source slice serves several neighbours. */
static inline int64_t ggscope_shared_index(int64_t index, int64_t count, int64_t source_count)
{
    return index * source_count / count;
}

/* Each ends with an empty row. */
#define FAMILY(name) extern const struct ggscope_definition ggscope_reference_##name##_ops[];
#include "node/families.def"
#undef FAMILY

#endif
