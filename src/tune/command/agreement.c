/* Holding a workload's probes to its trace. A probe is a stand-in, so where the two disagree the trace is believed. */
#include <math.h>

#include "tune/command/run.h"

/* How many standard errors of a median make a difference real. */
#define CERTAINTY (3 * 1.2533)

static bool is_timed(const struct ggscope_decision *decision)
{
    return ggscope_tune_median_us(&decision->findings[GGSCOPE_OFF]) > 0 &&
           ggscope_tune_median_us(&decision->findings[GGSCOPE_ON]) > 0;
}

static double factor_between(double a, double b)
{
    return fmax(a, b) / fmin(a, b);
}

/* The factor by which one candidate beat the other, and at least the threshold's. */
static double margin_of(const struct ggscope_decision *decision, double min_gain)
{
    return fmax(factor_between(decision->findings[GGSCOPE_OFF].median_us, decision->findings[GGSCOPE_ON].median_us),
                1 / (1 - min_gain));
}

static void keep_form(struct ggscope_decision *decision, enum ggscope_side form, enum ggscope_basis basis,
                      struct ggscope_text *why)
{
    decision->choice = form;
    decision->basis = basis;
    ggscope_copy_string(decision->why, sizeof decision->why, ggscope_text_string(why));
    ggscope_text_free(why);
}

/* Off is the tuner's default, but a program that uses on needs a reason to change. */
static void demand_gain(struct ggscope_decision *decision, enum ggscope_side form, double min_gain)
{
    const struct ggscope_finding *off = &decision->findings[GGSCOPE_OFF], *on = &decision->findings[GGSCOPE_ON];
    double gain_us = on->median_us - off->median_us;
    double noise_us = CERTAINTY * hypot(off->spread_us / sqrt(off->samples), on->spread_us / sqrt(on->samples));
    struct ggscope_text why = { 0 };

    if (form != GGSCOPE_ON || decision->choice != GGSCOPE_OFF ||
        (decision->basis == GGSCOPE_BASIS_NO_GAIN && gain_us > fmax(min_gain * on->median_us, noise_us)))
        return;
    ggscope_text_printf(&why, "it is in use, and %s is not clearly faster: %s",
                        ggscope_shape_family(&decision->shape)->candidates[GGSCOPE_OFF], decision->why);
    keep_form(decision, GGSCOPE_ON, decision->basis, &why);
}

static enum ggscope_side usual_form(const uint64_t runs[2])
{
    return runs[GGSCOPE_ON] > runs[GGSCOPE_OFF] ? GGSCOPE_ON : GGSCOPE_OFF;
}

void ggscope_tune_check_item(struct ggscope_tune_item *item, double min_gain)
{
    struct ggscope_decision *decision = &item->decision;
    struct ggscope_text why = { 0 };

    /* A candidate that is ruled out stays so, however fast it is. */
    if (!is_timed(decision))
        return;
    for (int side = 0; side < 2 && item->agreement != GGSCOPE_DISAGREES; side++) {
        double probe_us = decision->findings[side].median_us;
        if (item->traced_us[side] <= 0)
            continue;
        item->agreement = GGSCOPE_AGREES;
        if (factor_between(probe_us, item->traced_us[side]) <= margin_of(decision, min_gain))
            continue;
        item->agreement = GGSCOPE_DISAGREES;
        ggscope_text_printf(&why, "no advice: %s took ", ggscope_shape_family(&item->shape)->candidates[side]);
        ggscope_text_add_microseconds(&why, item->traced_us[side]);
        ggscope_text_add(&why, " in the trace and ");
        ggscope_text_add_microseconds(&why, probe_us);
        ggscope_text_add(&why, " in the probe, which disagree by more than the candidates differ");
    }
    if (item->agreement == GGSCOPE_UNCHECKED && item->has_unknown_mask)
        ggscope_text_add(&why, "no advice: the trace says neither how full the mask was nor how long this took here");

    item->lacks_advice = why.size > 0;
    if (item->lacks_advice)
        keep_form(decision, usual_form(item->traced_runs), GGSCOPE_BASIS_INCOMPLETE, &why);
    else
        demand_gain(decision, usual_form(item->traced_runs), min_gain);
}

void ggscope_tune_check_group(struct ggscope_tune_group *group, double min_gain)
{
    const struct ggscope_finding *findings = group->overall.findings;
    uint64_t runs[2] = { 0 };
    double doubt_us = 0;
    size_t doubted = 0;
    struct ggscope_text why = { 0 };

    if (!is_timed(&group->overall))
        return;
    for (const struct ggscope_tune_item *item = group->shapes.items; item < group->shapes.items + group->shapes.count;
         item++) {
        const struct ggscope_finding *probed = item->decision.findings;
        double larger_us = fmax(probed[GGSCOPE_OFF].median_us, probed[GGSCOPE_ON].median_us);
        doubted += item->lacks_advice;
        for (int side = 0; side < 2; side++) {
            runs[side] += item->traced_runs[side];
            if (item->lacks_advice)
                doubt_us += (double)item->traced_runs[side] * fmax(larger_us, item->traced_us[side]);
        }
    }
    /* The shapes that can be believed must decide by themselves. */
    group->lacks_advice = doubted && doubt_us >= fabs(findings[GGSCOPE_OFF].median_us - findings[GGSCOPE_ON].median_us);
    if (group->lacks_advice) {
        ggscope_text_printf(&why, "no advice, since the trace does not bear out the probes of %zu of %zu shapes",
                            doubted, group->shapes.count);
        keep_form(&group->overall, usual_form(runs), GGSCOPE_BASIS_INCOMPLETE, &why);
    } else {
        demand_gain(&group->overall, usual_form(runs), min_gain);
    }
}

/* The probes give the share that is saved, and it is taken of the trace's time if that is less than theirs. */
static double saved_us(const struct ggscope_tune_item *item, int side, enum ggscope_side choice)
{
    double before_us = ggscope_tune_median_us(&item->decision.findings[side]);
    double share = 1 - ggscope_tune_median_us(&item->decision.findings[choice]) / before_us;
    double total_us = (double)item->traced_runs[side] * before_us;

    if (item->lacks_advice && share > 0)
        return 0;
    return share * (item->spent_us[side] > 0 && share > 0 ? fmin(total_us, item->spent_us[side]) : total_us);
}

struct ggscope_tune_saving ggscope_tune_saving(const struct ggscope_tune_group *group)
{
    struct ggscope_tune_saving saving = { .is_traced = true, .is_checked = true };

    for (const struct ggscope_tune_item *item = group->shapes.items; item < group->shapes.items + group->shapes.count;
         item++) {
        saving.is_checked &= item->agreement != GGSCOPE_UNCHECKED || !is_timed(&item->decision);
        for (int side = 0; side < 2; side++) {
            double probed_us = (double)item->traced_runs[side] * ggscope_tune_median_us(&item->decision.findings[side]);
            if (item->traced_runs[side] == 0)
                continue;
            saving.is_traced &= item->spent_us[side] > 0;
            saving.traced_us += item->spent_us[side] > 0 ? item->spent_us[side] : probed_us;
            saving.by_choices_us += item->lacks_advice ? 0 : saved_us(item, side, item->decision.choice);
            saving.by_switch_us += group->lacks_advice ? 0 : saved_us(item, side, group->overall.choice);
        }
    }
    return saving;
}
