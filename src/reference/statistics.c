#include "reference/statistics.h"

#include "reference/vector.h"

/* A tolerance below this leaves no room for a fault that matters. */
#define LOOSE_TOLERANCE 2e-4
/* An element's limit is at least this many standard deviations of a random error. */
#define SIGMAS_IN_LIMIT 6
#define SHORTEST_TESTED_ROW 16
#define SHORTEST_CENTRED_ROW 8
/* Inputs repeat, in tiles or in real data, so more elements than these are not taken as more evidence. */
#define MOST_SCALE_FREEDOM 4096
#define MOST_ENERGY_FREEDOM 256
/* One row may have a common factor that averages out over the whole, such as attention's divisor in f16. */
#define ROW_SCALE_ALLOWANCE 5e-3
/* Real inputs are correlated in ways that no model foresees. This share of the noise may look like a scale. */
#define REAL_SCALE_ALLOWANCE 0.25

bool ggscope_statistics_apply(const struct ggscope_tolerance *tolerance, bool is_seeded)
{
    return tolerance->is_random || (is_seeded && tolerance->growing > 0 && tolerance->relative > LOOSE_TOLERANCE);
}

/* No less than the quantile of Student's t that is as rare as `sigmas` of a normal variable. */
static double student(double sigmas, double freedom)
{
    return freedom < 1 ? INFINITY : sqrt(freedom * expm1(sigmas * sigmas / (freedom - 0.5)));
}

/* The same for the root mean square of normal variables, by Wilson and Hilferty's cube root. */
static double largest_rms(double sigmas, double freedom)
{
    double variance = 2 / (9 * ggscope_larger(freedom, 1));
    double root = 1 - variance + sigmas * sqrt(variance);
    return root * sqrt(root);
}

/* How far a mean may stray, in limits, times the root of the count. The errors that were seen usually bound it far
 * better than the model, which must allow for the least precise device. */
static double chance(const struct ggscope_statistics *statistics, double residual_squares, double count)
{
    double seen = student(statistics->sigmas, count - 1) * sqrt(ggscope_larger(residual_squares, 0) / (count - 1));
    double modelled = statistics->tolerance.is_random ? statistics->sigmas / SIGMAS_IN_LIMIT : INFINITY;
    return ggscope_smaller(seen, modelled) * sqrt(ggscope_larger(count / MOST_SCALE_FREEDOM, 1));
}

/* What one test is run on. */
struct sample {
    const struct ggscope_moments *moments;
    bool is_row;
    double freedom;
    double scale_noise;
    double scale_allowance;
};

static void note(struct ggscope_statistics *statistics, const struct sample *sample, enum ggscope_symptom symptom,
                 double found, double allowed)
{
    struct ggscope_deviation *worst = &statistics->deviation;
    if (!(fabs(found) > allowed))
        return;
    /* A fault of the whole shows in its rows too, and a wrong scale or a bias also adds energy. */
    bool is_telling = worst->is_row && !sample->is_row;
    if (worst->symptom && !is_telling &&
        (!sample->is_row || fabs(found) * worst->allowed <= fabs(worst->found) * allowed))
        return;
    *worst =
        (struct ggscope_deviation){ symptom, found, allowed, (uint64_t)sample->moments->count, sample->is_row, { 0 } };
    memcpy(worst->row + 1, statistics->at + 1, 3 * sizeof *worst->row);
}

static void test(struct ggscope_statistics *statistics, const struct sample *sample)
{
    const struct ggscope_moments *m = sample->moments;
    const struct ggscope_tolerance *tolerance = &statistics->tolerance;
    /* The values are so far inside their limits that they are all noise. */
    if (!(m->value_value > 1e-6 * m->count))
        return;
    double per_limit = sqrt(m->count / m->value_value);

    double scale = m->error_value / m->value_value;
    double residual = ggscope_larger(m->error_error - scale * m->error_value, 0);
    double noise = ggscope_smaller(sqrt(residual / m->count), 1.0 / SIGMAS_IN_LIMIT) * per_limit;
    double allowed = (scale > 0 ? tolerance->growing : tolerance->shrinking) + sample->scale_allowance +
                     (statistics->is_seeded ? 0 : REAL_SCALE_ALLOWANCE * noise);
    if (fabs(scale) > allowed) {
        double own = chance(statistics, residual, m->count) / sqrt(m->value_value);
        /* What gives a row a common factor also gives it other errors, so a device with few of those has little of it.
         */
        double share = m->count < SHORTEST_TESTED_ROW ? 1 : 3 * SIGMAS_IN_LIMIT * sqrt(residual / m->count);
        double common = statistics->sigmas * sample->scale_noise * fmin(fmax(share, 0.25), 1);
        note(statistics, sample, GGSCOPE_SYMPTOM_SCALE, scale, allowed + hypot(own, common));
    }

    double bias = m->error / m->count;
    allowed = (tolerance->is_random ? 0.1 : 0.3) + tolerance->shrinking * fabs(m->value) / m->count;
    if (statistics->is_seeded && fabs(bias) > allowed) {
        double own = chance(statistics, m->error_error - bias * m->error, m->count) / sqrt(sample->freedom);
        note(statistics, sample, GGSCOPE_SYMPTOM_BIAS, bias * per_limit, (allowed + own) * per_limit);
    }

    if (tolerance->is_random) {
        allowed = largest_rms(statistics->sigmas, ggscope_smaller(sample->freedom, MOST_ENERGY_FREEDOM));
        note(statistics, sample, GGSCOPE_SYMPTOM_ENERGY, sqrt(m->error_error / m->count) * per_limit,
             (allowed / SIGMAS_IN_LIMIT) * per_limit + tolerance->shrinking);
    } else if (tolerance->energy > 0 && !sample->is_row) {
        note(statistics, sample, GGSCOPE_SYMPTOM_ENERGY, sqrt(m->error_error / m->value_value),
             tolerance->energy * largest_rms(statistics->sigmas, m->count));
    }
}

/* Takes out what is the same for all of a row. On real activations CUDA's block sums give a row such an offset. */
static void centre(struct ggscope_moments *m)
{
    m->error_error -= m->error_one * m->error_one / m->one_one;
    m->error_value -= m->error_one * m->value_one / m->one_one;
    m->value_value -= m->value_one * m->value_one / m->one_one;
    m->count--;
}

static void end_row(struct ggscope_statistics *statistics)
{
    struct ggscope_moments *row = &statistics->row;
    struct ggscope_moments *whole = &statistics->whole;
    if (row->count == 0)
        return;
    double freedom = statistics->row_noise.freedom > 0 ? statistics->row_noise.freedom : INFINITY;
    if (!statistics->is_seeded && row->count >= SHORTEST_CENTRED_ROW)
        centre(row);
    else if (!statistics->is_seeded)
        freedom = 1;
    freedom = ggscope_smaller(freedom, row->count);
    double noise = statistics->row_noise.scale;
    if (row->count >= SHORTEST_TESTED_ROW)
        test(statistics, &(struct sample){ row, true, freedom, noise, ROW_SCALE_ALLOWANCE });

    whole->count += row->count;
    whole->error += row->error;
    whole->value += row->value;
    whole->error_error += row->error_error;
    whole->error_value += row->error_value;
    whole->value_value += row->value_value;
    statistics->freedom += freedom;
    statistics->scale_noise += noise * row->value_value;
    statistics->scale_squares += noise * row->value_value * noise * row->value_value;
    *row = (struct ggscope_moments){ 0 };
}

GGSCOPE_VECTORISED static void add_moments(struct ggscope_moments *m, int64_t count, const double *expected,
                                           const double *actual, const double *limits)
{
    double n = 0, e = 0, v = 0, ee = 0, ev = 0, vv = 0, e1 = 0, v1 = 0, ones = 0;
    GGSCOPE_SIMD(reduction(+ : n, e, v, ee, ev, vv, e1, v1, ones))
    for (int64_t i = 0; i < count; i++) {
        double distance = actual[i] - expected[i];
        bool counts = fabs(distance) + limits[i] < 1e100;
        double one = counts ? 1 / (limits[i] + 1e-100) : 0;
        double error = (counts ? distance : 0) * one;
        double value = (counts ? expected[i] : 0) * one;
        n += counts ? 1.0 : 0.0;
        e += error;
        v += value;
        ee += error * error;
        ev += error * value;
        vv += value * value;
        e1 += error * one;
        v1 += value * one;
        ones += one * one;
    }
    *m = (struct ggscope_moments){ m->count + n,        m->error + e,        m->value + v,
                                   m->error_error + ee, m->error_value + ev, m->value_value + vv,
                                   m->error_one + e1,   m->value_one + v1,   m->one_one + ones };
}

void ggscope_statistics_add(struct ggscope_statistics *statistics, const int64_t *at, int64_t count,
                            const double *expected, const double *actual, const double *limits,
                            struct ggscope_row_noise noise)
{
    if (at[1] != statistics->at[1] || at[2] != statistics->at[2] || at[3] != statistics->at[3])
        end_row(statistics);
    memcpy(statistics->at, at, sizeof statistics->at);
    statistics->row_noise = noise;
    add_moments(&statistics->row, count, expected, actual, limits);
}

void ggscope_statistics_finish(struct ggscope_statistics *statistics)
{
    end_row(statistics);
    double weight = statistics->whole.value_value;
    /* Real rows may be nearly equal, and then their common factors do not average out. */
    double allowance = statistics->is_seeded ? 0 : statistics->scale_noise / weight;
    if (weight > 0)
        test(statistics, &(struct sample){ &statistics->whole, false, statistics->freedom,
                                           sqrt(statistics->scale_squares) / weight, allowance });
}
