/* From the two images of a case's memory to its outcome. `before` is brought forward step by step, so each step is
 * judged on the inputs that the device really had, and at the end the images must agree. */
#include "verify/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    JUDGE_BUDGET = 8 * 1000 * 1000 /* about the nanoseconds to spend on a step; past it, outputs are sampled */
};

struct judging {
    struct ggscope_trial *trial;
    struct ggscope_arena *arena;
    struct ggscope_verify_outcome *outcome;
    double fused_tolerance; /* the sum over the steps so far whose results were never stored */
    bool used_cpu;
};

/* "the result", "src1" or "src0 of the MUL". */
static void name_region(const struct judging *judging, const struct ggscope_region *region, char *name, size_t capacity)
{
    const struct ggscope_trial *trial = judging->trial;
    snprintf(name, capacity, "a tensor");
    for (size_t i = trial->step_count; i-- > 0;) {
        const struct ggscope_step *step = &trial->steps[i];
        const char *of = trial->step_count > 1 ? " of the " : "";
        const char *op = trial->step_count > 1 ? step->node.op : "";
        for (size_t source = GGSCOPE_MAX_SRC; source-- > 0;)
            if (step->tensor->src[source] && ggscope_arena_region(judging->arena, step->tensor->src[source]) == region)
                snprintf(name, capacity, "src%zu%s%s", source, of, op);
        if (ggscope_arena_region(judging->arena, step->tensor) == region)
            snprintf(name, capacity, "the result%s%s", of, op);
    }
}

static bool check_guards(struct judging *judging)
{
    const struct ggscope_arena *arena = judging->arena;
    for (size_t i = 0; i < arena->region_count; i += 2) {
        const struct ggscope_region *guard = &arena->regions[i];
        struct ggscope_difference change = ggscope_arena_difference(arena, guard);
        if (change.count == 0)
            continue;
        size_t ahead = guard->size - change.last;
        bool is_past_end = i > 0 && (i + 1 == arena->region_count || change.first < ahead);
        char name[64];
        name_region(judging, is_past_end ? guard - 1 : guard + 1, name, sizeof name);
        ggscope_outcome_set(judging->outcome, GGSCOPE_ROW_WRONG,
                            "write out of bounds: %zu bytes changed, up to %zu %s %s", change.count,
                            is_past_end ? change.last + 1 : guard->size - change.first,
                            is_past_end ? "past the end of" : "before the start of", name);
        judging->trial->is_damaged = true;
        return false;
    }
    return true;
}

static bool is_written_from(const struct judging *judging, size_t first_step, const struct ggscope_region *region)
{
    for (size_t i = first_step; i < judging->trial->step_count; i++)
        if (ggscope_arena_region(judging->arena, judging->trial->steps[i].tensor) == region)
            return true;
    return false;
}

/* First the inputs; once the results are in `before`, the gaps around results that are views. */
static bool check_unchanged(struct judging *judging, bool of_results)
{
    const struct ggscope_arena *arena = judging->arena;
    for (size_t i = 1; i < arena->region_count; i += 2) {
        const struct ggscope_region *region = &arena->regions[i];
        if (region->may_differ || is_written_from(judging, 0, region) != of_results)
            continue;
        struct ggscope_difference change = ggscope_arena_difference(arena, region);
        if (change.count == 0)
            continue;
        char name[64];
        name_region(judging, region, name, sizeof name);
        ggscope_outcome_set(judging->outcome, GGSCOPE_ROW_WRONG, "%s: %zu bytes %s %s changed, the first at byte %zu",
                            of_results ? "write outside the view" : "changed input", change.count,
                            of_results ? "around" : "of", name, change.first);
        return false;
    }
    return true;
}

static void excuse_changing_sources(struct judging *judging)
{
    for (size_t i = 0; i < judging->trial->step_count; i++) {
        const struct ggscope_step *step = &judging->trial->steps[i];
        for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
            if (step->tensor->src[source] && ggscope_reference_may_change(&step->node, source))
                ggscope_arena_region(judging->arena, step->tensor->src[source])->may_differ = true;
    }
}

/* A backend need not store a result that it fuses into the next node, and an in-place node overwrites one. */
static bool is_result_stored(const struct judging *judging, size_t index)
{
    const struct ggscope_trial *trial = judging->trial;
    const struct ggscope_region *region = ggscope_arena_region(judging->arena, trial->steps[index].tensor);
    return index + 1 == trial->step_count ||
           (!region->is_taken_over && !is_written_from(judging, index + 1, region) &&
            memcmp(judging->arena->before + region->offset, judging->arena->after + region->offset, region->size) != 0);
}

/* Our own result for a step, as a copy of its whole region, which the caller frees. */
static enum ggscope_status compute_region(struct judging *judging, const struct ggscope_step *step, char **out,
                                          struct ggscope_error *err)
{
    const struct ggscope_region *region = ggscope_arena_region(judging->arena, step->tensor);
    struct ggscope_operands operands = ggscope_trial_operands(judging->trial, step);
    if (!(*out = malloc(region->size)))
        return ggscope_fail_memory(err);
    memcpy(*out, judging->arena->before + region->offset, region->size);
    return ggscope_reference_compute(judging->trial->reference, &operands, *out + step->node.dst.offset, err);
}

static bool stand_in_for(struct judging *judging, size_t index)
{
    struct ggscope_trial *trial = judging->trial;
    const struct ggscope_step *step = &trial->steps[index];
    struct ggscope_region *region = ggscope_arena_region(judging->arena, step->tensor);
    struct ggscope_operands operands = ggscope_trial_operands(trial, step);
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;
    char *result = NULL;
    /* Judging our own result tells how far a device's might be from it. */
    bool computed = compute_region(judging, step, &result, &err) == GGSCOPE_OK &&
                    ggscope_reference_judge(trial->reference, &operands, result + step->node.dst.offset, 1, trial->seed,
                                            &verdict, &err) == GGSCOPE_OK;
    if (computed) {
        memcpy(judging->arena->before + region->offset, result, region->size);
        judging->fused_tolerance += verdict.tolerance;
        region->may_differ |= !is_written_from(judging, index + 1, region);
    } else {
        ggscope_outcome_set(judging->outcome, GGSCOPE_ROW_UNVERIFIED, "no reference for a fused %s: %s", step->node.op,
                            err.message);
    }
    free(result);
    return computed;
}

static double value_at(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, const char *start,
                       int64_t index)
{
    for (int axis = 0; axis < 4; index /= tensor->ne[axis++])
        start += (size_t)(index % tensor->ne[axis]) * tensor->nb[axis];
    float value;
    if (tensor->type == GGSCOPE_TYPE_F32)
        memcpy(&value, start, sizeof value);
    else
        ggml->get_type_traits(tensor->type)->to_float(start, &value, 1);
    return value;
}

/* A fused result carries the rounding of the steps folded into it. Where those cancel, it is large against the element
 * itself, so the whole chain's tolerance is applied to the element plus the result's root mean square. */
static enum ggscope_status allow_for_fusion(struct judging *judging, const struct ggscope_step *step,
                                            struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = judging->trial->ggml;
    const struct ggml_tensor *tensor = step->tensor;
    if (tensor->type != GGSCOPE_TYPE_F32 && tensor->type != GGSCOPE_TYPE_F16)
        return GGSCOPE_OK;
    char *region = NULL;
    enum ggscope_status status = compute_region(judging, step, &region, err);
    if (status == GGSCOPE_OK) {
        const char *expected = region + step->node.dst.offset;
        const char *actual = judging->arena->after + ggscope_arena_offset(judging->arena, tensor);
        int64_t count = ggml->nelements(tensor);
        double squares = 0;
        for (int64_t i = 0; i < count; i++)
            squares += pow(value_at(ggml, tensor, expected, i), 2);
        double error = 0;
        for (int64_t i = 0; i < count; i++) {
            double value = value_at(ggml, tensor, expected, i);
            double scale = fabs(value) + sqrt(squares / (double)count);
            error = fmax(error, fabs(value_at(ggml, tensor, actual, i) - value) / scale);
        }
        double tolerance = verdict->tolerance + judging->fused_tolerance;
        if (isfinite(squares) && error <= tolerance)
            *verdict = (struct ggscope_reference_verdict){ GGSCOPE_JUDGED_PASS, .error = error, .tolerance = tolerance,
                                                           .total = (uint64_t)count, .checked = (uint64_t)count };
    }
    free(region);
    return status;
}

static bool is_packed(const struct ggscope_node *node)
{
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i].type[0] && !ggscope_layout_is_packed(&node->src[i]))
            return false;
    return ggscope_layout_is_packed(&node->dst);
}

/* The CPU can be caught disagreeing with itself across layouts, but agreeing with itself proves nothing. */
static enum ggscope_status judge_by_cpu(struct judging *judging, const struct ggscope_step *step,
                                        struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    struct ggscope_trial *trial = judging->trial;
    if (!trial->is_cpu || !is_packed(&step->node)) {
        enum ggscope_status status = ggscope_trial_compare_with_cpu(trial, step, verdict, err);
        if (status != GGSCOPE_OK)
            return status;
        judging->used_cpu = true;
    }
    if (trial->is_cpu && verdict->judgement != GGSCOPE_JUDGED_WRONG)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "%s%sthe CPU backend cannot vouch for itself", verdict->detail,
                            verdict->detail[0] ? ", and " : "");
    return GGSCOPE_OK;
}

static enum ggscope_status reach_verdict(struct judging *judging, const struct ggscope_step *step,
                                         struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    struct ggscope_trial *trial = judging->trial;
    if (trial->settings.prefers_cpu)
        return judge_by_cpu(judging, step, verdict, err);
    struct ggscope_operands operands = ggscope_trial_operands(trial, step);
    const char *output = judging->arena->after + ggscope_arena_offset(judging->arena, step->tensor);
    enum ggscope_status status =
        ggscope_reference_judge(trial->reference, &operands, output, JUDGE_BUDGET, trial->seed, verdict, err);
    if (status != GGSCOPE_OK)
        return status;
    if (verdict->judgement == GGSCOPE_JUDGED_NO_REFERENCE)
        return judge_by_cpu(judging, step, verdict, err);
    if (verdict->judgement == GGSCOPE_JUDGED_WRONG && judging->fused_tolerance > 0 && isfinite(verdict->error))
        return allow_for_fusion(judging, step, verdict, err);
    return GGSCOPE_OK;
}

/* Adds up the outputs, and keeps the error of the step that came nearest to its tolerance. */
static void record_figures(struct ggscope_verify_outcome *outcome, const struct ggscope_reference_verdict *verdict)
{
    outcome->outputs += verdict->total;
    outcome->compared += verdict->checked;
    if (isnan(outcome->tolerance) || verdict->judgement == GGSCOPE_JUDGED_WRONG ||
        verdict->error * outcome->tolerance >= outcome->error * verdict->tolerance) {
        outcome->error = verdict->error;
        outcome->tolerance = verdict->tolerance;
    }
}

/* False once the case is wrong. A step that nothing can judge leaves it unverified, but a later one may still fail. */
static bool judge_step(struct judging *judging, const struct ggscope_step *step)
{
    struct ggscope_reference_verdict verdict = { 0 };
    struct ggscope_error err;
    bool is_judged = reach_verdict(judging, step, &verdict, &err) == GGSCOPE_OK;
    if (!is_judged || verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE) {
        ggscope_outcome_set(judging->outcome, GGSCOPE_ROW_UNVERIFIED, "no reference: %s",
                            is_judged ? verdict.detail : err.message);
        return true;
    }
    record_figures(judging->outcome, &verdict);
    if (verdict.judgement == GGSCOPE_JUDGED_PASS)
        return true;
    const char *kind = verdict.unwritten ? "unwritten output" : verdict.not_finite ? "NaN or infinity" : "wrong values";
    bool has_several = judging->trial->step_count > 1;
    ggscope_outcome_set(judging->outcome, GGSCOPE_ROW_WRONG, "%s%s%s: %s", kind, has_several ? " from the " : "",
                        has_several ? step->node.op : "", verdict.detail);
    return false;
}

static void adopt_result(struct judging *judging, size_t index)
{
    struct ggscope_arena *arena = judging->arena;
    const struct ggml_tensor *tensor = judging->trial->steps[index].tensor;
    if (!tensor->view_src && index + 1 == judging->trial->step_count) {
        /* It has no gaps, and nothing reads it. */
        ggscope_arena_region(arena, tensor)->may_differ = true;
        return;
    }
    size_t offset = ggscope_arena_offset(arena, tensor);
    ggscope_copy_elements(judging->trial->ggml, tensor, arena->after + offset, arena->before + offset, tensor->nb);
}

static bool judge_steps(struct judging *judging)
{
    for (size_t i = 0; i < judging->trial->step_count; i++) {
        if (!is_result_stored(judging, i)) {
            if (!stand_in_for(judging, i))
                return false;
        } else if (judge_step(judging, &judging->trial->steps[i])) {
            adopt_result(judging, i);
        } else {
            return false;
        }
    }
    return true;
}

void ggscope_trial_judge(struct ggscope_trial *trial)
{
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    struct judging judging = { .trial = trial, .arena = &trial->arena, .outcome = outcome };
    trial->note->phase = GGSCOPE_PHASE_JUDGE;
    excuse_changing_sources(&judging);

    outcome->result = GGSCOPE_ROW_PASS;
    if (check_guards(&judging) && check_unchanged(&judging, false) && judge_steps(&judging))
        check_unchanged(&judging, true);

    if (outcome->result == GGSCOPE_ROW_UNVERIFIED) {
        outcome->error = outcome->tolerance = NAN;
        outcome->outputs = outcome->compared = 0;
        return;
    }
    const char *by_values = judging.used_cpu ? "cpu" : "double";
    ggscope_copy_string(outcome->reference, sizeof outcome->reference,
                        isnan(outcome->tolerance) ? "unchanged" : by_values);
}
