/* From findings to a choice, and the sentence that explains it. */
#include "tune/decision.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

const char *const ggscope_mode_names[] = { "auto", "on", "off", "supported", NULL };
const char *const ggscope_outcome_names[] = { "not-run",   "valid",  "wrong",   "unsupported", "missing", "over-limit",
                                              "no-memory", "failed", "crashed", "hung",        NULL };
const char *const ggscope_basis_names[] = { "requested", "rule",       "faster",     "no-gain",
                                            "ruled-out", "incomplete", "none-right", NULL };

static const char *const outcome_phrases[] = {
    [GGSCOPE_OUTCOME_NOT_RUN] = "was not run",
    [GGSCOPE_OUTCOME_VALID] = "is right",
    [GGSCOPE_OUTCOME_WRONG] = "is wrong",
    [GGSCOPE_OUTCOME_UNSUPPORTED] = "is unsupported",
    [GGSCOPE_OUTCOME_MISSING] = "is not in this ggml",
    [GGSCOPE_OUTCOME_OVER_LIMIT] = "is over the memory limit",
    [GGSCOPE_OUTCOME_NO_MEMORY] = "ran out of memory",
    [GGSCOPE_OUTCOME_FAILED] = "failed",
    [GGSCOPE_OUTCOME_CRASHED] = "crashed",
    [GGSCOPE_OUTCOME_HUNG] = "timed out",
};

void ggscope_finding_set(struct ggscope_finding *finding, enum ggscope_candidate_outcome outcome, const char *format,
                         ...)
{
    va_list arguments;

    finding->outcome = outcome;
    finding->samples = 0;
    va_start(arguments, format);
    vsnprintf(finding->detail, sizeof finding->detail, format, arguments);
    va_end(arguments);
}

bool ggscope_finding_is_broken(const struct ggscope_finding *finding)
{
    return finding->outcome == GGSCOPE_OUTCOME_WRONG || finding->outcome == GGSCOPE_OUTCOME_CRASHED ||
           finding->outcome == GGSCOPE_OUTCOME_HUNG;
}

bool ggscope_finding_is_fatal(const struct ggscope_finding *finding)
{
    return finding->outcome == GGSCOPE_OUTCOME_CRASHED || finding->outcome == GGSCOPE_OUTCOME_HUNG ||
           finding->outcome == GGSCOPE_OUTCOME_FAILED;
}

/* A first run that never ends may only be compiling, which says nothing against the off candidate. */
static bool is_disproved(const struct ggscope_finding *off)
{
    return ggscope_finding_is_broken(off) && off->outcome != GGSCOPE_OUTCOME_HUNG;
}

bool ggscope_finding_forces_on(const struct ggscope_finding *off)
{
    return is_disproved(off) || off->outcome == GGSCOPE_OUTCOME_OVER_LIMIT || off->outcome == GGSCOPE_OUTCOME_MISSING;
}

void ggscope_finding_describe(const struct ggscope_finding *finding, const char *name, struct ggscope_text *out)
{
    bool continues_phrase = ggscope_starts_with(finding->detail, "at ") || ggscope_starts_with(finding->detail, "or ");

    ggscope_text_printf(out, "%s %s", name, outcome_phrases[finding->outcome]);
    if (finding->detail[0])
        ggscope_text_printf(out, "%s %s", continues_phrase ? "" : ":", finding->detail);
}

void ggscope_text_add_microseconds(struct ggscope_text *text, double us)
{
    double value = us >= 1e6 ? us / 1e6 : us >= 1e3 ? us / 1e3 : us;
    const char *unit = us >= 1e6 ? "s" : us >= 1e3 ? "ms" : "us";

    ggscope_text_printf(text, "%.*f %s", value >= 100 ? 0 : value >= 10 ? 1 : 2, value, unit);
}

static void describe(const struct ggscope_decision *decision, enum ggscope_side side, struct ggscope_text *why)
{
    ggscope_finding_describe(&decision->findings[side], ggscope_shape_family(&decision->shape)->candidates[side], why);
}

static void describe_both(const struct ggscope_decision *decision, struct ggscope_text *why)
{
    describe(decision, GGSCOPE_OFF, why);
    ggscope_text_add(why, "; ");
    describe(decision, GGSCOPE_ON, why);
}

static void conclude(struct ggscope_decision *decision, enum ggscope_side choice, enum ggscope_basis basis,
                     struct ggscope_text *why)
{
    decision->choice = choice;
    decision->basis = basis;
    decision->is_pending = false;
    ggscope_copy_string(decision->why, sizeof decision->why, ggscope_text_string(why));
    ggscope_text_free(why);
}

static void decide_by_speed(struct ggscope_decision *decision, enum ggscope_comparison comparison, double min_gain)
{
    const char *name = ggscope_shape_family(&decision->shape)->candidates[GGSCOPE_ON];
    double ratio = decision->findings[GGSCOPE_ON].median_us / decision->findings[GGSCOPE_OFF].median_us;
    double percent = 100 * (1 - ratio);
    struct ggscope_text why = { 0 };

    if (comparison == GGSCOPE_TOO_NOISY) {
        ggscope_text_add(&why, "the machine was too busy to tell, so this will be measured again");
        decision->is_undecided = true;
        conclude(decision, GGSCOPE_OFF, GGSCOPE_BASIS_INCOMPLETE, &why);
    } else if (comparison == GGSCOPE_UNCLEAR) {
        ggscope_text_printf(&why, "the time limit of %g s ran out before the answer was clear", decision->ran_out_at_s);
        conclude(decision, GGSCOPE_OFF, GGSCOPE_BASIS_INCOMPLETE, &why);
    } else if (comparison == GGSCOPE_FASTER) {
        ggscope_text_printf(&why, "%s takes %.0f%% less time", name, percent);
        conclude(decision, GGSCOPE_ON, GGSCOPE_BASIS_FASTER, &why);
    } else {
        if (ratio >= 2)
            ggscope_text_printf(&why, "%s takes %.1f times as long", name, ratio);
        else if (ratio >= 1)
            ggscope_text_printf(&why, "%s takes %.0f%% more time", name, 100 * (ratio - 1));
        else if (percent <= 100 * min_gain)
            ggscope_text_printf(&why, "%s gains %.1f%%, which is not above %g%%", name, percent, 100 * min_gain);
        else
            ggscope_text_printf(&why, "%s gains %.0f%%, which noise could explain", name, percent);
        conclude(decision, GGSCOPE_OFF, GGSCOPE_BASIS_NO_GAIN, &why);
    }
}

void ggscope_decide_measured(struct ggscope_decision *decision, enum ggscope_comparison comparison, double min_gain)
{
    const struct ggscope_finding *off = &decision->findings[GGSCOPE_OFF];
    const struct ggscope_finding *on = &decision->findings[GGSCOPE_ON];
    struct ggscope_text why = { 0 };

    if (off->outcome == GGSCOPE_OUTCOME_VALID && on->outcome == GGSCOPE_OUTCOME_VALID) {
        decide_by_speed(decision, comparison, min_gain);
    } else if (off->outcome == GGSCOPE_OUTCOME_VALID) {
        describe(decision, GGSCOPE_ON, &why);
        conclude(decision, GGSCOPE_OFF,
                 ggscope_decision_is_lasting(decision) ? GGSCOPE_BASIS_RULED_OUT : GGSCOPE_BASIS_INCOMPLETE, &why);
    } else if (on->outcome == GGSCOPE_OUTCOME_VALID && ggscope_finding_forces_on(off)) {
        ggscope_text_printf(&why, "only %s %s, as ", ggscope_shape_family(&decision->shape)->candidates[GGSCOPE_ON],
                            off->outcome == GGSCOPE_OUTCOME_WRONG ? "is right" : "is left");
        describe(decision, GGSCOPE_OFF, &why);
        conclude(decision, GGSCOPE_ON, GGSCOPE_BASIS_RULED_OUT, &why);
    } else {
        bool none_right = is_disproved(off);
        ggscope_text_add(&why, none_right ? "NO CANDIDATE IS RIGHT: " : "");
        describe_both(decision, &why);
        conclude(decision, GGSCOPE_OFF, none_right ? GGSCOPE_BASIS_NONE_RIGHT : GGSCOPE_BASIS_INCOMPLETE, &why);
    }
}

static void decide_by_rule(struct ggscope_decision *decision, const char *backend)
{
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);
    const struct ggscope_kernel_rule *rule = family->rules;
    struct ggscope_text why = { 0 };

    while (rule->backend && strcasecmp(rule->backend, backend) != 0)
        rule++;
    ggscope_text_printf(&why, "%s is supported, ", family->candidates[GGSCOPE_ON]);
    if (rule->backend)
        ggscope_text_printf(&why, "%s the %s kernel %s", rule->is_fast ? "and" : "but", backend, rule->kernel);
    else
        ggscope_text_printf(&why, "but no rule says that the %s kernel is the fast kind", backend);
    conclude(decision, rule->is_fast ? GGSCOPE_ON : GGSCOPE_OFF, GGSCOPE_BASIS_RULE, &why);
}

void ggscope_decide_unmeasured(struct ggscope_decision *decision, enum ggscope_mode mode, const char *backend)
{
    struct ggscope_text why = { 0 };

    if (mode != GGSCOPE_MODE_OFF && decision->findings[GGSCOPE_ON].outcome != GGSCOPE_OUTCOME_NOT_RUN) {
        describe(decision, GGSCOPE_ON, &why);
        conclude(decision, GGSCOPE_OFF, GGSCOPE_BASIS_RULED_OUT, &why);
    } else if (mode == GGSCOPE_MODE_SUPPORTED) {
        decide_by_rule(decision, backend);
    } else {
        ggscope_text_printf(&why, "the mode is %s", ggscope_mode_names[mode]);
        conclude(decision, mode == GGSCOPE_MODE_ON ? GGSCOPE_ON : GGSCOPE_OFF, GGSCOPE_BASIS_REQUESTED, &why);
    }
}

bool ggscope_decision_is_lasting(const struct ggscope_decision *decision)
{
    for (int side = 0; side < 2; side++) {
        enum ggscope_candidate_outcome outcome = decision->findings[side].outcome;
        if (outcome == GGSCOPE_OUTCOME_NO_MEMORY || outcome == GGSCOPE_OUTCOME_FAILED)
            return false;
    }
    return !decision->is_undecided && decision->findings[GGSCOPE_OFF].outcome != GGSCOPE_OUTCOME_HUNG;
}

enum ggscope_log_level ggscope_decision_level(const struct ggscope_decision *decision)
{
    if (decision->basis == GGSCOPE_BASIS_NONE_RIGHT)
        return GGSCOPE_LOG_ERROR;
    bool is_troubled = ggscope_finding_is_broken(&decision->findings[GGSCOPE_OFF]) ||
                       ggscope_finding_is_broken(&decision->findings[GGSCOPE_ON]) ||
                       decision->findings[decision->choice].outcome == GGSCOPE_OUTCOME_OVER_LIMIT ||
                       !ggscope_decision_is_lasting(decision) || decision->ran_out_at_s > 0;
    return is_troubled ? GGSCOPE_LOG_WARNING : GGSCOPE_LOG_INFO;
}
