/* Rotary and sinusoidal position embeddings, and ranges. */
#include "reference/op.h"

enum {
    DIMS,
    MODE,
    TRAINED_CONTEXT,
    FIRST_DIM,
    KEEPS_FRACTIONS,
    SECTIONS /* four of them */
};

enum {
    FREQ_BASE,
    FREQ_SCALE,
    EXT_FACTOR,
    ATTN_FACTOR,
    BETA_FAST,
    BETA_SLOW
};

enum {
    MODE_NORMAL = 0,
    MODE_NEOX = 2,
    MODE_MULTI = 8,
    MODE_VISION = 24,
    MODE_INTERLEAVED = 40
};

/* The scratch holds the latest token's number plus one, then these for each pair. */
enum {
    COSINE,
    SINE,
    ANGLE_ERROR,
    PAIR_FIELDS
};

/* An angle in f32 is off by a few parts in 10^7, which near this many radians is as much as a coarse sine. */
#define COARSE_ANGLE 512
/* The inverse of such a sine's error, in whose units sizes are given. */
#define SINES_IN_ONE 2000
/* A pair's frequency is a power of a number in f32, whose error the exponent multiplies. GPUs take the power through a
 * logarithm that may be off by 2^-21. */
#define ERROR_PER_EXPONENT 0.35
#define LAST_POSITION 131071

static int64_t pair_count(const struct ggscope_job *job)
{
    return job->integer[MODE] == MODE_VISION ? job->integer[DIMS] : job->integer[DIMS] / 2;
}

static int64_t section_total(const struct ggscope_job *job)
{
    const int64_t *sections = job->integer + SECTIONS;
    return sections[0] + sections[1] + sections[2] + sections[3];
}

static bool plan_rope(struct ggscope_job *job)
{
    int64_t mode = job->integer[MODE];
    bool has_sections = mode == MODE_MULTI || mode == MODE_VISION || mode == MODE_INTERLEAVED;
    job->terms = job->dst.ne[0];
    job->cost = 8 + 30 / job->dst.ne[1];
    job->scratch_size = job->terms + 1 + PAIR_FIELDS * pair_count(job);
    return (has_sections ? section_total(job) > 0 : mode == MODE_NORMAL || mode == MODE_NEOX) &&
           job->integer[DIMS] > 0 && job->integer[DIMS] % 2 == 0 && job->integer[FIRST_DIM] >= 0 &&
           job->integer[FIRST_DIM] + 2 * pair_count(job) <= job->terms;
}

/* Which of a token's four positions turns this pair. In vision mode each section starts again at the first frequency.
 */
static int64_t position_of(const struct ggscope_job *job, int64_t pair, int64_t *frequency)
{
    const int64_t *sections = job->integer + SECTIONS;
    *frequency = pair;
    if (!(job->integer[MODE] & MODE_MULTI))
        return 0;
    int64_t place = pair % section_total(job);
    if (job->integer[MODE] == MODE_INTERLEAVED)
        return place / 3 < sections[place % 3] ? place % 3 : 3;
    int64_t section = 0;
    while (section < 3 && place >= sections[section])
        place -= sections[section++];
    if (job->integer[MODE] == MODE_VISION)
        *frequency = place;
    return section;
}

/* The pair that turns so many times over the trained context. */
static double pair_with_turns(const struct ggscope_job *job, double turns)
{
    const double full_turn = 6.283185307179586;
    double wavelength = (double)job->integer[TRAINED_CONTEXT] / (turns * full_turn);
    return (double)job->integer[DIMS] / 2 * log(wavelength) / log(job->real[FREQ_BASE]);
}

/* YaRN: fast pairs keep their trained frequency, slow ones are scaled, and those in between are blended. */
static double frequency_scale(const struct ggscope_job *job, int64_t pair)
{
    double scale = job->real[FREQ_SCALE];
    if (job->real[EXT_FACTOR] == 0)
        return scale;
    double low = pair_with_turns(job, job->real[BETA_FAST]);
    double high = pair_with_turns(job, job->real[BETA_SLOW]);
    if (isnan(low) || isnan(high))
        return NAN;
    low = fmax(job->integer[KEEPS_FRACTIONS] ? low : floor(low), 0);
    high = fmin(job->integer[KEEPS_FRACTIONS] ? high : ceil(high), (double)job->integer[DIMS] - 1);
    double progress = fmin(fmax(((double)pair - low) / fmax(high - low, 0.001), 0), 1);
    return scale + (1 - scale) * (1 - progress) * job->real[EXT_FACTOR];
}

static double gain_of(const struct ggscope_job *job)
{
    return job->real[ATTN_FACTOR] * (job->real[EXT_FACTOR] != 0 ? 1 - 0.1 * log(job->real[FREQ_SCALE]) : 1);
}

static const double *rotations_of(struct ggscope_job *job, int64_t token)
{
    double *tag = job->scratch + job->terms;
    double *rotation = tag + 1;
    if (*tag == (double)(token + 1))
        return rotation;
    *tag = (double)(token + 1);

    double gain = gain_of(job);
    double decay = -2 * log(job->real[FREQ_BASE]) / (double)job->integer[DIMS];
    for (int64_t pair = 0; pair < pair_count(job); pair++, rotation += PAIR_FIELDS) {
        int64_t frequency;
        double position = GGSCOPE_AT(&job->src[1], token + job->dst.ne[2] * position_of(job, pair, &frequency));
        double angle = position * exp(decay * (double)frequency) * frequency_scale(job, pair);
        if (job->src[2].data)
            angle /= GGSCOPE_AT(&job->src[2], pair);
        rotation[COSINE] = gain * cos(angle);
        rotation[SINE] = gain * sin(angle);
        rotation[ANGLE_ERROR] = fabs(angle) * (0.6 + ERROR_PER_EXPONENT * (double)frequency) / COARSE_ANGLE;
    }
    return tag + 1;
}

/* Pairs are neighbours in the normal mode, and otherwise lie half the rotated length apart. */
static void rotate(struct ggscope_job *job, const int64_t *at, double direction, struct ggscope_term *out)
{
    const double *values = ggscope_read_row(job, 0, at, 0);
    ggscope_exact_all(values, job->terms, out);
    const double *rotation = rotations_of(job, at[2]);
    bool is_normal = job->integer[MODE] == MODE_NORMAL;
    int64_t pairs = pair_count(job);
    double gain = fabs(gain_of(job));
    for (int64_t pair = 0; pair < pairs; pair++, rotation += PAIR_FIELDS) {
        int64_t x = job->integer[FIRST_DIM] + (is_normal ? 2 * pair : pair);
        int64_t y = x + (is_normal ? 1 : pairs);
        double sine = direction * rotation[SINE];
        double turned_x = values[x] * rotation[COSINE] - values[y] * sine;
        double turned_y = values[y] * rotation[COSINE] + values[x] * sine;
        /* A wrong angle moves the pair along its circle: sideways, and inward by half its square. */
        double error = rotation[ANGLE_ERROR];
        double size = (fabs(values[x]) + fabs(values[y])) * (gain + gain * error * error / (2 * SINES_IN_ONE));
        out[x] = (struct ggscope_term){ turned_x, size + fabs(turned_y) * error };
        out[y] = (struct ggscope_term){ turned_y, size + fabs(turned_x) * error };
    }
}

static void rope(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    rotate(job, at, 1, out);
}

static void rope_back(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    rotate(job, at, -1, out);
}

/* Cosines, then sines, then a zero if the length is odd. Old builds made an odd length even, with a second zero. */
static struct ggscope_term timestep_embedding(struct ggscope_job *job, const int64_t *at)
{
    int64_t half = job->integer[0] / 2;
    if (at[0] >= 2 * half)
        return ggscope_exact(0);
    double angle =
        GGSCOPE_AT(&job->src[0], at[1]) * pow((double)job->integer[1], -(double)(at[0] % half) / (double)half);
    return (struct ggscope_term){ at[0] < half ? cos(angle) : sin(angle), 1 + fabs(angle) / COARSE_ANGLE };
}

#define ROPE_PARAMS                                                                              \
    .integers = "n_dims mode n_ctx_orig n_offs no_truncate section0 section1 section2 section3", \
    .reals = "freq_base freq_scale ext_factor attn_factor beta_fast beta_slow"

static struct ggscope_term arange(struct ggscope_job *job, const int64_t *at)
{
    return (struct ggscope_term){ job->real[0] + job->real[1] * (double)at[0], fabs(job->real[0]) };
}

/* Every other token lies far out, and the last of all in the second half of the longest context. The rest stay near
 * the start, where angles are exact enough to show small faults. */
static void arrange_positions(struct ggscope_draw *draw)
{
    int64_t tokens = ggscope_max(draw->node->dst.ne[2], 1);
    for (int64_t i = 0; i < draw->tensor->ne[0]; i++) {
        int64_t after = tokens - 1 - i % tokens;
        if (after % 2 == 0 && (after == 0 || i % tokens > 0))
            ggscope_draw_set(
                draw, i, GGSCOPE_INDEX(0),
                (double)(LAST_POSITION - ggscope_random_below(&draw->random, LAST_POSITION / (after ? 1 : 2))));
    }
}

static const ggscope_domains rope_domains = {
    [1] = { 0, 1024, .arrange = arrange_positions }, [2] = { .low = 0.5, .high = 2 }
};
static const ggscope_domains timestep_embedding_domains = { [0] = { .low = 0, .high = 1000 } };

const struct ggscope_definition ggscope_reference_position_ops[] = {
    { "ROPE", GGSCOPE_TOLERANCE_SINE, rope_domains, ROPE_PARAMS, .plan = plan_rope, .row = rope },
    { "ROPE_BACK", GGSCOPE_TOLERANCE_SINE, rope_domains, ROPE_PARAMS, .plan = plan_rope, .row = rope_back },
    { "TIMESTEP_EMBEDDING", GGSCOPE_TOLERANCE_SINE, timestep_embedding_domains, .integers = "dim max_period",
      .element = timestep_embedding },
    { "ARANGE", GGSCOPE_TOLERANCE_ARITHMETIC, .reals = "start step", .element = arange },
    { 0 },
};
