#include "reference/flash_attention.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    SINKS
};

enum {
    SCALE,
    MAX_BIAS,
    SOFTCAP
};

/* The running sum is noted after every so many keys, since its size decides what rounding it to f16 costs. */
#define SEGMENT 32
/* A logit is rounded a few times even at f32 precision, where the CPU of an Arm machine still sums it in f16. */
#define LOGIT_NOISE 4e-4
/* A weight is rounded to f16, and so is each factor that rescales the sum when a larger logit comes. */
#define WEIGHT_NOISE 6e-4
/* GPUs keep weights at an eighth of the largest, so that the small ones are subnormal in f16. */
#define SUBNORMAL_WEIGHT_NOISE 1.4e-7
/* Smaller weights count for nothing, and their squares would be subnormal and slow. */
#define LEAST_WEIGHT 1e-12
/* A kernel with few rows splits a longer run of keys among its workgroups. */
#define LONGEST_DIVISOR 512

/* The errors of a real row have been seen to follow two or three directions, however many keys there are. */
#define REAL_FREEDOM 2

#define SQUARE(x) ((x) * (x))

/* One query, and the job's memory as it is used here. Keys and values are decoded when a query first meets them, and
 * kept while the queries share their head. */
struct query {
    struct ggscope_job *job;
    int64_t head;
    int64_t token;
    int64_t stream;
    int64_t key_size;
    int64_t value_size;
    int64_t open_count;
    bool is_precise;

    /* For each cell of the cache */
    double *tags; /* the head and stream that it was decoded for, plus one */
    float *keys;
    float *values;
    float *value_squares; /* their mean */
    /* For each key that the mask leaves open */
    int32_t *cells;
    double *weights; /* first the biases, then the logits */
    double *logit_variances;
    struct ggscope_noisy_sum *products;
    float *factors;
    float *variances;
    /* For each element of the query or of the result */
    float *vector;
    float *vector_variances;
    double *sums;
    double *noise;
    double *lowest; /* that a conversion of the query gives */
    double *highest;
};

static bool has(const struct ggscope_job *job, int source)
{
    return job->node->src[source].type[0];
}

bool ggscope_attention_plan(struct ggscope_job *job)
{
    int64_t cells = job->src[KEYS].ne[1];
    int64_t key_size = job->src[KEYS].ne[0];
    int64_t value_size = job->dst.ne[0];
    job->terms = has(job, GGSCOPE_ATTENTION_ROWS) ? job->src[GGSCOPE_ATTENTION_ROWS].ne[0] : cells;
    job->rounding = ggscope_rounding_for(&job->src[KEYS].type, &job->src[QUERIES].type);
    job->cost = job->terms * (key_size + value_size + 30) / (10 * value_size) + 6;
    job->scratch_size = cells + 2 * job->terms + 4 * value_size;
    job->cache_size = cells * (key_size + value_size + 1) + 5 * job->terms + 2 * key_size;
    return job->src[VALUES].ne[0] == value_size && job->src[QUERIES].ne[0] == key_size && cells <= INT32_MAX;
}

/* The result is [value, head, token, stream], where the queries are [key, token, head, stream]. */
static struct query query_at(struct ggscope_job *job, const int64_t *at)
{
    struct query q = { job,
                       .head = at[1],
                       .token = at[2],
                       .stream = at[3],
                       .key_size = job->src[KEYS].ne[0],
                       .value_size = job->dst.ne[0],
                       .is_precise = job->integer[0] == GGSCOPE_PREC_F32 };
    int64_t cells = job->src[KEYS].ne[1];
    q.tags = job->scratch;
    q.weights = q.tags + cells;
    q.logit_variances = q.weights + job->terms;
    q.sums = q.logit_variances + job->terms;
    q.noise = q.sums + q.value_size;
    q.lowest = q.noise + q.value_size;
    q.highest = q.lowest + q.value_size;
    q.keys = job->cache;
    q.values = q.keys + cells * q.key_size;
    q.value_squares = q.values + cells * q.value_size;
    q.factors = q.value_squares + cells;
    q.variances = q.factors + job->terms;
    q.vector = q.variances + job->terms;
    q.vector_variances = q.vector + q.key_size;
    q.products = (struct ggscope_noisy_sum *)(q.vector_variances + q.key_size);
    q.cells = (int32_t *)(q.products + job->terms);
    return q;
}

static void read_biases(const struct query *q)
{
    struct ggscope_job *job = q->job;
    struct ggscope_tensor *mask = &job->src[MASK];
    if (has(job, MASK))
        ggscope_tensor_line(mask, GGSCOPE_INDEX(0, q->token, q->head % mask->ne[2], q->stream % mask->ne[3]), 0,
                            job->terms, q->weights);
    else
        memset(q->weights, 0, (size_t)job->terms * sizeof *q->weights);

    double slope = ggscope_mask_slope(job->real[MAX_BIAS], q->head, job->src[QUERIES].ne[2]);
    for (int64_t i = 0; slope != 1 && i < job->terms; i++)
        q->weights[i] *= slope;
    int64_t place = q->token + q->stream * job->src[QUERIES].ne[1];
    for (int64_t i = 0; has(job, GGSCOPE_ATTENTION_BIAS_TABLE) && i < job->terms; i++) {
        int64_t entry = (int64_t)GGSCOPE_AT(&job->src[GGSCOPE_ATTENTION_BIAS_INDICES], i, place);
        q->weights[i] += GGSCOPE_AT(&job->src[GGSCOPE_ATTENTION_BIAS_TABLE], entry, q->head, place);
    }
}

/* Lists the keys that are not masked, with their biases, and decodes those that are new. */
static void find_open_keys(struct query *q)
{
    struct ggscope_job *job = q->job;
    const int64_t *queries = job->src[QUERIES].ne;
    int64_t at[VALUES + 1][4] = { { 0 } };
    double tag = 0;
    for (int source = KEYS; source <= VALUES; source++) {
        const int64_t *ne = job->src[source].ne;
        at[source][2] = ggscope_shared_index(q->head, queries[2], ne[2]);
        at[source][3] = ggscope_shared_index(q->stream, queries[3], ne[3]);
        tag = tag * (double)(ne[2] * ne[3] + 1) + (double)(at[source][2] + ne[2] * at[source][3] + 1);
    }
    struct ggscope_tensor *rows = has(job, GGSCOPE_ATTENTION_ROWS) ? &job->src[GGSCOPE_ATTENTION_ROWS] : NULL;
    const int64_t terms = job->terms;
    int64_t count = 0;
    for (int64_t i = 0; i < terms; i++) {
        if (q->weights[i] == -INFINITY)
            continue;
        int64_t cell = rows ? (int64_t)GGSCOPE_AT(rows, i, q->stream) : i;
        if (rows && !ggscope_within(cell, job->src[KEYS].ne[1])) {
            job->src[KEYS].read_outside = true;
            continue;
        }
        q->weights[count] = q->weights[i];
        q->cells[count++] = (int32_t)cell;
        if (q->tags[cell] == tag)
            continue;
        q->tags[cell] = tag;
        at[KEYS][1] = at[VALUES][1] = cell;
        float *value = q->values + cell * q->value_size;
        ggscope_tensor_floats(&job->src[KEYS], at[KEYS], q->key_size, q->keys + cell * q->key_size);
        ggscope_tensor_floats(&job->src[VALUES], at[VALUES], q->value_size, value);
        q->value_squares[cell] = ggscope_dot_floats(value, value, q->value_size) / (float)q->value_size;
    }
    q->open_count = count;
}

/* Adds the scaled products to the biases. Without f32 precision, a kernel may sum and keep them in f16. */
GGSCOPE_VECTORISED static void add_logits(const struct query *q)
{
    struct ggscope_job *job = q->job;
    const double of_product =
        SQUARE(LOGIT_NOISE) + (q->is_precise ? 0 : SQUARE(GGSCOPE_F16_NOISE) * (double)q->key_size / 8);
    const double of_logit = q->is_precise ? SQUARE(2e-7) : 2 * SQUARE(GGSCOPE_F16_NOISE);
    struct ggscope_rounding rounding = job->rounding;
    rounding.trusts_steps = job->is_seeded;
    if (job->is_seeded && job->src[KEYS].type.encoding == GGSCOPE_BF16)
        rounding.is_bf16 = !ggscope_noise_fits_bf16(q->vector, q->key_size);
    ggscope_noise_of_factors(rounding, of_product, q->vector, q->key_size, q->vector_variances);
    ggscope_noisy_dots(q->keys, q->key_size, q->cells, q->open_count, q->vector, q->vector_variances, q->key_size,
                       q->products);

    const double scale = job->real[SCALE];
    const double cap = job->real[SOFTCAP];
    for (int64_t i = 0; cap != 0 && i < q->open_count; i++)
        q->weights[i] += cap * tanh(scale * q->products[i].value / cap);
    GGSCOPE_SIMD()
    for (int64_t i = 0; i < q->open_count; i++) {
        double product = scale * q->products[i].value;
        q->weights[i] += cap != 0 ? 0 : product;
        q->logit_variances[i] =
            SQUARE(scale) * q->products[i].variance + of_product * SQUARE(product) + of_logit * SQUARE(q->weights[i]);
    }
}

/* Sums over the keys, in which an error in a logit is a relative error in its weight. */
struct weighing {
    double largest;        /* weight */
    double divisor;        /* the variance of the weights' sum */
    double energy;         /* of the result, if the values are independent */
    double variance;       /* that the weights' errors give an element of the result */
    double concentration;  /* the sum of the squares of each key's part in that */
    double scale_variance; /* that they give the result's scale */
};

GGSCOPE_VECTORISED static struct weighing weigh(const struct query *q)
{
    const double of_weight =
        SQUARE(WEIGHT_NOISE) + (q->job->src[VALUES].type.encoding == GGSCOPE_BF16 ? SQUARE(GGSCOPE_BF16_NOISE) : 0);
    const double of_term = SQUARE(GGSCOPE_F16_NOISE) * SEGMENT / 2;
    double largest = 0;
    double energy = 0;
    for (int64_t i = 0; i < q->open_count; i++)
        q->variances[i] = q->value_squares[q->cells[i]];
    GGSCOPE_SIMD(reduction(max : largest) reduction(+ : energy))
    for (int64_t i = 0; i < q->open_count; i++) {
        largest = ggscope_larger(q->weights[i], largest);
        energy += SQUARE(q->weights[i]) * q->variances[i];
    }
    const double per_energy = energy > 0 ? 1 / energy : 0;
    const double least = SQUARE(SUBNORMAL_WEIGHT_NOISE * largest);
    double divisor = 0, variance = 0, concentration = 0, scale_variance = 0;
    GGSCOPE_SIMD(reduction(+ : divisor, variance, concentration, scale_variance))
    for (int64_t i = 0; i < q->open_count; i++) {
        double weight = q->weights[i] < LEAST_WEIGHT ? 0 : q->weights[i];
        double relative = (weight == 0 ? 0 : q->logit_variances[i]) + of_weight;
        double own = SQUARE(weight) * relative;
        double squares = q->variances[i];
        divisor += own;
        variance += own * squares;
        concentration += SQUARE(own * squares);
        scale_variance += relative * SQUARE(SQUARE(weight) * squares * per_energy - weight);
        q->factors[i] = (float)weight;
        q->variances[i] = (float)(own + of_term * SQUARE(weight) + least);
    }
    return (struct weighing){ largest, divisor, energy, variance, concentration, scale_variance };
}

GGSCOPE_VECTORISED static void add_values(const struct query *q)
{
    memset(q->sums, 0, 2 * (size_t)q->value_size * sizeof *q->sums);
    for (int64_t first = 0; first < q->open_count; first += SEGMENT) {
        int64_t count = ggscope_min(q->open_count - first, SEGMENT);
        ggscope_add_noisy_rows(q->values, q->value_size, q->cells + first, count, q->factors + first,
                               q->variances + first, q->sums, q->noise);
        const double per_square = SQUARE(GGSCOPE_F16_NOISE) * (double)count;
        GGSCOPE_SIMD()
        for (int64_t j = 0; j < q->value_size; j++)
            q->noise[j] += per_square * SQUARE(q->sums[j]);
    }
}

#define UNCONVERTED (-1)

/* Sets the sums and their noise, for the query as it is or converted in one of the backends' ways. */
static struct weighing attend(struct query *q, double sink, int way)
{
    struct ggscope_job *job = q->job;
    ggscope_tensor_floats(&job->src[QUERIES], GGSCOPE_INDEX(0, q->token, q->head, q->stream), q->key_size, q->vector);
    if (way != UNCONVERTED)
        ggscope_noise_convert(job->rounding, way, q->vector, q->key_size, q->vector);
    read_biases(q);
    find_open_keys(q);
    add_logits(q);
    ggscope_soft_max(q->weights, q->open_count, sink);
    struct weighing weighing = weigh(q);
    add_values(q);
    return weighing;
}

/* All logits share the query's rounding, and real keys resemble each other, so their errors may add up. */
static void follow_conversions(struct query *q, double sink)
{
    for (int way = 0; way < GGSCOPE_CONVERSIONS; way++) {
        attend(q, sink, way);
        for (int64_t j = 0; j < q->value_size; j++) {
            q->lowest[j] = way == 0 ? q->sums[j] : fmin(q->lowest[j], q->sums[j]);
            q->highest[j] = way == 0 ? q->sums[j] : fmax(q->highest[j], q->sums[j]);
        }
    }
}

/* Real values resemble each other, so a sum of them in f16 drifts, and the keys' parts in the scale must be taken
 * exactly. */
static void look_closer(const struct query *q, const int64_t *at, struct ggscope_term *out)
{
    double energy = ggscope_dot(q->sums, q->sums, q->value_size);
    double scale_variance = 0;
    for (int64_t i = 0; energy > 0 && i < q->open_count; i++) {
        double along = 0;
        for (int64_t j = 0; j < q->value_size; j++)
            along += q->values[q->cells[i] * q->value_size + j] * q->sums[j];
        if (q->factors[i] > 0)
            scale_variance += q->logit_variances[i] * SQUARE(q->factors[i] * (along / energy - 1));
    }
    q->job->row_noise.scale = hypot(q->job->row_noise.scale, sqrt(scale_variance));

    struct ggscope_drift divisor = { .unit = q->is_precise ? 0 : 0x1p-10 / SEGMENT };
    for (int64_t i = 0; i < q->open_count; i++)
        ggscope_drift_add(&divisor, q->factors[i]);
    for (int64_t j = 0; j < q->value_size; j++) {
        struct ggscope_drift drift = { .unit = 0x1p-10 };
        for (int64_t i = 0; i < q->open_count; i++)
            ggscope_drift_add(&drift, (double)q->factors[i] * q->values[q->cells[i] * q->value_size + j]);
        /* What CUDA's block sums add to the logits is shared too, and no conversion shows it. */
        out[j].size *= q->job->rounding.has_offset ? 2 : 1;
        double slack = fabs(drift.lost) + fabs(divisor.lost * out[j].value);
        out[j] = ggscope_nearest_correct(q->job, GGSCOPE_INDEX(j, at[1], at[2], at[3]), out[j],
                                         fmin(out[j].value, q->lowest[j]) - slack,
                                         fmax(out[j].value, q->highest[j]) + slack);
    }
}

void ggscope_attention_row(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    struct query q = query_at(job, at);
    double sink = has(job, SINKS) ? GGSCOPE_AT(&job->src[SINKS], q.head) : -INFINITY;
    if (job->is_thorough)
        follow_conversions(&q, sink);
    struct weighing weighing = attend(&q, sink, UNCONVERTED);

    /* Without f32 precision, the divisor is a sum in f16 too, with a term for each tile of keys. */
    const double per_key = q.is_precise ? 0 : SQUARE(GGSCOPE_F16_NOISE) / (3 * SEGMENT);
    double divisor = weighing.divisor + per_key * (double)q.open_count;
    double mean = ggscope_sum_of_values(q.noise, q.value_size).total / (double)q.value_size;
    /* Dequantising in f16 adds errors that do not shrink with a value. */
    double least = SQUARE(WEIGHT_NOISE) * weighing.energy;
    bool is_undefined = q.open_count == 0 && sink == -INFINITY;
    double largest = 0;
    for (int64_t j = 0; j < q.value_size; j++) {
        out[j] = (struct ggscope_term){ is_undefined ? NAN : q.sums[j],
                                        sqrt(q.noise[j] + divisor * SQUARE(q.sums[j]) + least) };
        largest = ggscope_larger(fabs(q.sums[j]), largest);
    }
    /* Kernels divide by the weights' sum only at the end. */
    job->peak = ggscope_larger(largest / weighing.largest, job->peak);
    job->row_noise = (struct ggscope_row_noise){
        sqrt(weighing.scale_variance + per_key * (double)ggscope_min(q.open_count, LONGEST_DIVISOR)),
        SQUARE(mean) / (weighing.concentration + SQUARE(mean - weighing.variance) / (double)q.value_size),
    };
    if (!isfinite(job->row_noise.scale + job->row_noise.freedom))
        job->row_noise = (struct ggscope_row_noise){ 0 };
    if (!job->is_seeded)
        job->row_noise.freedom = REAL_FREEDOM;
    if (job->is_thorough)
        look_closer(&q, at, out);
}
