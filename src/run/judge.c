/* From the two images of a graph's memory to a verdict. `before` is brought forward step by step, so each step is
 * judged on the inputs that the device really had, and at the end the images must agree. */
#include "run/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct judging {
    struct ggscope_run_check *check;
    struct ggscope_run_memory *memory;
    struct ggscope_run_verdict *out;
    double fused_tolerance; /* the sum over the steps so far whose results were never stored */
};

/* Returns false, for a check that has failed to pass on. */
GGSCOPE_PRINTF(3)
static bool conclude(struct judging *judging, enum ggscope_judgement judgement, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(judging->out->detail, sizeof judging->out->detail, format, arguments);
    va_end(arguments);
    judging->out->judgement = judgement;
    return false;
}

/* "the result", "src1" or "src0 of the MUL". */
static void name_region(const struct judging *judging, const struct ggscope_run_region *region, char *name,
                        size_t capacity)
{
    const struct ggscope_run_check *check = judging->check;
    snprintf(name, capacity, "a tensor");
    for (size_t i = check->step_count; i-- > 0;) {
        const struct ggscope_run_step *step = &check->steps[i];
        const char *of = check->step_count > 1 ? " of the " : "";
        const char *op = check->step_count > 1 ? step->node.op : "";
        for (size_t source = GGSCOPE_MAX_SRC; source-- > 0;)
            if (step->tensor->src[source] &&
                ggscope_run_region_of(judging->memory, step->tensor->src[source]) == region)
                snprintf(name, capacity, "src%zu%s%s", source, of, op);
        if (ggscope_run_region_of(judging->memory, step->tensor) == region)
            snprintf(name, capacity, "the result%s%s", of, op);
    }
}

static bool check_guards(struct judging *judging)
{
    const struct ggscope_run_memory *memory = judging->memory;
    for (size_t i = 0; i < memory->region_count; i += 2) {
        const struct ggscope_run_region *guard = &memory->regions[i];
        struct ggscope_run_difference change = ggscope_run_compare(memory, guard);
        if (change.count == 0)
            continue;
        size_t ahead = guard->size - change.last;
        bool is_past_end = i > 0 && (i + 1 == memory->region_count || change.first < ahead);
        judging->out->is_out_of_bounds = true;
        char name[64];
        name_region(judging, is_past_end ? guard - 1 : guard + 1, name, sizeof name);
        return conclude(judging, GGSCOPE_JUDGED_WRONG, "write out of bounds: %zu bytes changed, up to %zu %s %s",
                        change.count, is_past_end ? change.last + 1 : guard->size - change.first,
                        is_past_end ? "past the end of" : "before the start of", name);
    }
    return true;
}

static bool is_written_from(const struct judging *judging, size_t first_step, const struct ggscope_run_region *region)
{
    for (size_t i = first_step; i < judging->check->step_count; i++)
        if (ggscope_run_region_of(judging->memory, judging->check->steps[i].tensor) == region)
            return true;
    return false;
}

/* First the inputs; once the results are in `before`, the gaps around results that are views. */
static bool check_unchanged(struct judging *judging, bool of_results)
{
    const struct ggscope_run_memory *memory = judging->memory;
    for (size_t i = 1; i < memory->region_count; i += 2) {
        const struct ggscope_run_region *region = &memory->regions[i];
        if (region->may_differ || is_written_from(judging, 0, region) != of_results)
            continue;
        struct ggscope_run_difference change = ggscope_run_compare(memory, region);
        if (change.count == 0)
            continue;
        char name[64];
        name_region(judging, region, name, sizeof name);
        return conclude(judging, GGSCOPE_JUDGED_WRONG, "%s: %zu bytes %s %s changed, the first at byte %zu",
                        of_results ? "write outside the view" : "changed input", change.count,
                        of_results ? "around" : "of", name, change.first);
    }
    return true;
}

static void excuse_changing_sources(struct judging *judging)
{
    for (size_t i = 0; i < judging->check->step_count; i++) {
        const struct ggscope_run_step *step = &judging->check->steps[i];
        for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
            if (step->tensor->src[source] && ggscope_reference_may_change(&step->node, source))
                ggscope_run_region_of(judging->memory, step->tensor->src[source])->may_differ = true;
    }
}

/* A backend need not store a result that it fuses into the next node, and an in-place node overwrites one. */
static bool is_result_stored(const struct judging *judging, size_t index)
{
    const struct ggscope_run_check *check = judging->check;
    const struct ggscope_run_region *region = ggscope_run_region_of(judging->memory, check->steps[index].tensor);
    return index + 1 == check->step_count || (!region->is_taken_over && !is_written_from(judging, index + 1, region) &&
                                              memcmp(judging->memory->before + region->offset,
                                                     judging->memory->after + region->offset, region->size) != 0);
}

/* Our own result for a step, as a copy of its whole region, which the caller frees. */
static enum ggscope_status compute_region(struct judging *judging, const struct ggscope_run_step *step, char **out,
                                          struct ggscope_error *err)
{
    const struct ggscope_run_region *region = ggscope_run_region_of(judging->memory, step->tensor);
    struct ggscope_operands operands = ggscope_run_operands(judging->check, step);
    if (!(*out = malloc(region->size)))
        return ggscope_fail_memory(err);
    memcpy(*out, judging->memory->before + region->offset, region->size);
    return ggscope_reference_compute(judging->check->reference, &operands, *out + step->node.dst.offset, err);
}

/* Puts our own result in the place of one that the device did not store, for the steps that read it. */
static bool compute_unstored(struct judging *judging, size_t index)
{
    struct ggscope_run_check *check = judging->check;
    const struct ggscope_run_step *step = &check->steps[index];
    struct ggscope_run_region *region = ggscope_run_region_of(judging->memory, step->tensor);
    struct ggscope_operands operands = ggscope_run_operands(check, step);
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;
    char *result = NULL;
    /* Judging our own result tells how far a device's might be from it. */
    bool computed = compute_region(judging, step, &result, &err) == GGSCOPE_OK &&
                    ggscope_reference_judge(check->reference, &operands, result + step->node.dst.offset, 1, check->seed,
                                            &verdict, &err) == GGSCOPE_OK;
    if (computed) {
        memcpy(judging->memory->before + region->offset, result, region->size);
        judging->fused_tolerance += verdict.tolerance;
        region->may_differ |= !is_written_from(judging, index + 1, region);
    } else {
        conclude(judging, GGSCOPE_JUDGED_NO_REFERENCE, "no reference for a fused %s: %s", step->node.op, err.message);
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
static enum ggscope_status allow_for_fusion(struct judging *judging, const struct ggscope_run_step *step,
                                            struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = judging->memory->ggml;
    const struct ggml_tensor *tensor = step->tensor;
    if (tensor->type != GGSCOPE_TYPE_F32 && tensor->type != GGSCOPE_TYPE_F16)
        return GGSCOPE_OK;
    char *region = NULL;
    enum ggscope_status status = compute_region(judging, step, &region, err);
    if (status == GGSCOPE_OK) {
        const char *expected = region + step->node.dst.offset;
        const char *actual = judging->memory->after + ggscope_run_offset_of(judging->memory, tensor);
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
static enum ggscope_status judge_by_cpu(struct judging *judging, const struct ggscope_run_step *step,
                                        struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    struct ggscope_run_check *check = judging->check;
    if (!check->is_cpu || !is_packed(&step->node)) {
        *check->phase = GGSCOPE_PHASE_CPU_REFERENCE;
        enum ggscope_status status = ggscope_run_judge_by_cpu(check, step, verdict, err);
        *check->phase = GGSCOPE_PHASE_JUDGE;
        if (status != GGSCOPE_OK)
            return status;
        judging->out->used_cpu = true;
    }
    if (check->is_cpu && verdict->judgement != GGSCOPE_JUDGED_WRONG)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "%s%sthe CPU backend cannot vouch for itself", verdict->detail,
                            verdict->detail[0] ? ", and " : "");
    return GGSCOPE_OK;
}

static enum ggscope_status judge_values(struct judging *judging, const struct ggscope_run_step *step,
                                        struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    struct ggscope_run_check *check = judging->check;
    if (check->prefers_cpu)
        return judge_by_cpu(judging, step, verdict, err);
    struct ggscope_operands operands = ggscope_run_operands(check, step);
    const char *output = judging->memory->after + ggscope_run_offset_of(judging->memory, step->tensor);
    enum ggscope_status status =
        ggscope_reference_judge(check->reference, &operands, output, check->budget, check->seed, verdict, err);
    if (status != GGSCOPE_OK)
        return status;
    if (verdict->judgement == GGSCOPE_JUDGED_NO_REFERENCE)
        return judge_by_cpu(judging, step, verdict, err);
    if (verdict->judgement == GGSCOPE_JUDGED_WRONG && judging->fused_tolerance > 0 && isfinite(verdict->error))
        return allow_for_fusion(judging, step, verdict, err);
    return GGSCOPE_OK;
}

/* Adds up the outputs, and keeps the error of the step that came nearest to its tolerance. */
static void record_figures(struct ggscope_run_verdict *out, const struct ggscope_reference_verdict *verdict)
{
    out->outputs += verdict->total;
    out->compared += verdict->checked;
    if (isnan(out->tolerance) || verdict->judgement == GGSCOPE_JUDGED_WRONG ||
        verdict->error * out->tolerance >= out->error * verdict->tolerance) {
        out->error = verdict->error;
        out->tolerance = verdict->tolerance;
    }
}

/* False once the graph is wrong. A step that nothing can judge leaves it unverified, but a later one may still fail. */
static bool judge_step(struct judging *judging, const struct ggscope_run_step *step)
{
    struct ggscope_reference_verdict verdict = { 0 };
    struct ggscope_error err;
    bool is_judged = judge_values(judging, step, &verdict, &err) == GGSCOPE_OK;
    if (!is_judged || verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE) {
        conclude(judging, GGSCOPE_JUDGED_NO_REFERENCE, "no reference: %s", is_judged ? verdict.detail : err.message);
        return true;
    }
    record_figures(judging->out, &verdict);
    if (verdict.judgement == GGSCOPE_JUDGED_PASS)
        return true;
    const char *kind = verdict.unwritten ? "unwritten output" : verdict.not_finite ? "NaN or infinity" : "wrong values";
    bool has_several = judging->check->step_count > 1;
    return conclude(judging, GGSCOPE_JUDGED_WRONG, "%s%s%s: %s", kind, has_several ? " from the " : "",
                    has_several ? step->node.op : "", verdict.detail);
}

/* Copies the device's result into `before`. */
static void adopt_result(struct judging *judging, size_t index)
{
    struct ggscope_run_memory *memory = judging->memory;
    const struct ggml_tensor *tensor = judging->check->steps[index].tensor;
    if (!tensor->view_src && index + 1 == judging->check->step_count) {
        /* It has no gaps, and nothing reads it. */
        ggscope_run_region_of(memory, tensor)->may_differ = true;
        return;
    }
    size_t offset = ggscope_run_offset_of(memory, tensor);
    ggscope_run_copy_elements(judging->memory->ggml, tensor, memory->after + offset, memory->before + offset,
                              tensor->nb);
}

static bool judge_steps(struct judging *judging)
{
    for (size_t i = 0; i < judging->check->step_count; i++) {
        if (!is_result_stored(judging, i)) {
            if (!compute_unstored(judging, i))
                return false;
        } else if (judge_step(judging, &judging->check->steps[i])) {
            adopt_result(judging, i);
        } else {
            return false;
        }
    }
    return true;
}

void ggscope_run_judge_steps(struct ggscope_run_check *check, struct ggscope_run_verdict *out)
{
    struct judging judging = { .check = check, .memory = &check->memory, .out = out };
    *out = (struct ggscope_run_verdict){ GGSCOPE_JUDGED_PASS, .error = NAN, .tolerance = NAN };
    *check->phase = GGSCOPE_PHASE_JUDGE;
    excuse_changing_sources(&judging);
    if (check_guards(&judging) && check_unchanged(&judging, false) && judge_steps(&judging))
        check_unchanged(&judging, true);
}
