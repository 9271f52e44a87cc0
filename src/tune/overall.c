/* One choice for many shapes, for applications that have a single switch. */
#include "tune/decision.h"

#include <math.h>

/* How many standard errors the summed gain must be away from none. */
#define CERTAINTY 3.0
/* The standard error of a median, in units of the mean's. */
#define MEDIAN_ERROR 1.2533

/* Which of two findings about a candidate stands for all the shapes. */
static int gravity(const struct ggscope_finding *finding)
{
    if (ggscope_finding_forces_on(finding))
        return 3 + ggscope_finding_is_broken(finding);
    if (finding->outcome == GGSCOPE_OUTCOME_VALID)
        return 0;
    return finding->outcome == GGSCOPE_OUTCOME_NOT_RUN ? 1 : 2;
}

/* Returns the variance of the summed median. */
static double sum_findings(const struct ggscope_decision *const *decisions, const uint64_t *runs, size_t count,
                           int side, struct ggscope_finding *sum)
{
    double variance = 0;

    *sum = (struct ggscope_finding){ .outcome = GGSCOPE_OUTCOME_VALID, .samples = GGSCOPE_MAX_SAMPLES };
    for (size_t i = 0; i < count; i++) {
        const struct ggscope_finding *finding = &decisions[i]->findings[side];
        double weight = runs ? (double)runs[i] : 1;
        if (gravity(finding) > gravity(sum)) {
            char shape[GGSCOPE_SHAPE_TEXT_SIZE];
            ggscope_shape_format(&decisions[i]->shape, shape);
            ggscope_finding_set(sum, finding->outcome, "at %s", shape);
        }
        if (finding->error * sum->tolerance >= sum->error * finding->tolerance && finding->tolerance > 0) {
            sum->error = finding->error;
            sum->tolerance = finding->tolerance;
        }
        sum->samples = finding->samples < sum->samples ? finding->samples : sum->samples;
        sum->memory_bytes = finding->memory_bytes > sum->memory_bytes ? finding->memory_bytes : sum->memory_bytes;
        sum->median_us += weight * finding->median_us;
        sum->spread_us = hypot(sum->spread_us, weight * finding->spread_us);
        if (finding->samples)
            variance += pow(MEDIAN_ERROR * weight * finding->spread_us, 2) / finding->samples;
    }
    if (sum->outcome == GGSCOPE_OUTCOME_NOT_RUN)
        sum->detail[0] = '\0';
    if (sum->samples == 0)
        sum->median_us = sum->spread_us = 0;
    return variance;
}

/* How far the undecided shapes could move the summed gain. */
static double undecided_us(const struct ggscope_decision *const *decisions, const uint64_t *runs, size_t count)
{
    double total_us = 0;

    for (size_t i = 0; i < count; i++) {
        const struct ggscope_finding *findings = decisions[i]->findings;
        if (decisions[i]->is_undecided)
            total_us += (runs ? (double)runs[i] : 1) * fmax(findings[0].median_us, findings[1].median_us);
    }
    return total_us;
}

static void follow_unmeasured(const struct ggscope_decision *const *decisions, size_t count,
                              struct ggscope_decision *out)
{
    const struct ggscope_decision *model = decisions[0];

    for (size_t i = 0; i < count && model->choice == GGSCOPE_ON; i++)
        model = decisions[i];
    out->choice = model->choice;
    out->basis = model->basis;
    ggscope_copy_string(out->why, sizeof out->why, model->why);
}

void ggscope_decide_overall(const struct ggscope_decision *const *decisions, const uint64_t *runs, size_t count,
                            enum ggscope_mode mode, double min_gain, struct ggscope_decision *out)
{
    bool any_faster = false;

    *out = (struct ggscope_decision){ .shape.family = decisions[0]->shape.family, .cached = true };
    for (size_t i = 0; i < count; i++) {
        out->cached = out->cached && decisions[i]->cached;
        out->probe_ms += decisions[i]->probe_ms;
        out->compile_ms += decisions[i]->compile_ms;
        out->ran_out_at_s = fmax(out->ran_out_at_s, decisions[i]->ran_out_at_s);
        any_faster = any_faster || decisions[i]->basis == GGSCOPE_BASIS_FASTER;
    }
    double variance = sum_findings(decisions, runs, count, GGSCOPE_OFF, &out->findings[GGSCOPE_OFF]) +
                      sum_findings(decisions, runs, count, GGSCOPE_ON, &out->findings[GGSCOPE_ON]);
    if (mode != GGSCOPE_MODE_AUTO) {
        follow_unmeasured(decisions, count, out);
        return;
    }

    /* A few samples can understate the spread, so some shape must also have won by itself. */
    double gain_us = out->findings[GGSCOPE_OFF].median_us - out->findings[GGSCOPE_ON].median_us;
    bool is_faster =
        any_faster && gain_us > min_gain * out->findings[GGSCOPE_OFF].median_us && gain_us > CERTAINTY * sqrt(variance);
    enum ggscope_comparison comparison = is_faster ? GGSCOPE_FASTER : GGSCOPE_NOT_FASTER;
    /* Undecided shapes matter unless those that were decided carry the sum. */
    if (undecided_us(decisions, runs, count) > fabs(gain_us))
        comparison = GGSCOPE_TOO_NOISY;
    ggscope_decide_measured(out, out->ran_out_at_s > 0 ? GGSCOPE_UNCLEAR : comparison, min_gain);
}
