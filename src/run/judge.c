/* From the two images of a graph's memory to a verdict. Each result that was stored is judged on the inputs that the
 * device really had, and then copied into `before`; at the end the images must agree. */
#include "run/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What has no checksum is sampled only past this many budgets: some seconds, which only huge attention takes. */
#define BUDGETS_BEFORE_SAMPLING 1024

struct judging {
    struct ggscope_run_check *check;
    struct ggscope_run_memory *memory;
    struct ggscope_run_verdict *out;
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

static bool overlaps(const struct judging *judging, const struct ggml_tensor *a, const struct ggml_tensor *b)
{
    size_t from_a = ggscope_run_offset_of(judging->memory, a);
    size_t from_b = ggscope_run_offset_of(judging->memory, b);
    return from_a < from_b + judging->memory->ggml->nbytes(b) && from_b < from_a + judging->memory->ggml->nbytes(a);
}

/* The longest row of any later step's source that lies in this step's result; 0 if nothing reads it. */
static int64_t columns_read(const struct judging *judging, size_t index)
{
    const struct ggscope_run_check *check = judging->check;
    const struct ggml_tensor *result = check->steps[index].tensor;
    int64_t columns = 0;
    for (size_t i = index + 1; i < check->step_count; i++) {
        for (size_t slot = 0; slot < GGSCOPE_MAX_SRC; slot++) {
            const struct ggml_tensor *source = check->steps[i].tensor->src[slot];
            if (!source || !overlaps(judging, source, result))
                continue;
            bool is_start = source->data == result->data && source->nb[1] == result->nb[1];
            int64_t read = is_start ? source->ne[0] : result->ne[0];
            columns = read > columns ? read : columns;
        }
    }
    return columns;
}

/* A backend need not store a result that it fuses into the next node, and an in-place node overwrites one. */
static bool is_result_stored(const struct judging *judging, size_t index)
{
    const struct ggscope_run_check *check = judging->check;
    const struct ggml_tensor *result = check->steps[index].tensor;
    for (size_t i = index + 1; i < check->step_count; i++)
        if (overlaps(judging, check->steps[i].tensor, result))
            return false;
    size_t offset = ggscope_run_offset_of(judging->memory, result);
    return columns_read(judging, index) == 0 ||
           memcmp(judging->memory->before + offset, judging->memory->after + offset,
                  judging->memory->ggml->nbytes(result)) != 0;
}

/* Whether this step copies the states of the scan before it, and no other step reads them. */
static bool is_sole_reader_of_states(const struct judging *judging, size_t index)
{
    const struct ggscope_run_step *steps = judging->check->steps;
    const struct ggml_tensor *states = steps[index].tensor->src[0];
    if (index == 0 || !ggscope_reference_copies_states(&steps[index - 1].node, &steps[index].node) ||
        !overlaps(judging, states, steps[index - 1].tensor))
        return false;
    for (size_t i = index + 1; i < judging->check->step_count; i++)
        for (size_t slot = 0; slot < GGSCOPE_MAX_SRC; slot++)
            if (steps[i].tensor->src[slot] && overlaps(judging, steps[i].tensor->src[slot], states))
                return false;
    return true;
}

/* Judges a run of steps by the reference, as one group. */
static enum ggscope_status judge_group(struct judging *judging, size_t first, size_t count,
                                       struct ggscope_reference_verdict *verdict, struct ggscope_error *err)
{
    struct ggscope_run_check *check = judging->check;
    struct ggscope_reference_step *steps = calloc(count, sizeof *steps);
    if (!steps)
        return ggscope_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const struct ggscope_run_step *step = &check->steps[first + i];
        const struct ggscope_run_region *region = ggscope_run_region_of(judging->memory, step->tensor);
        steps[i].operands = ggscope_run_operands(check, step);
        if (is_result_stored(judging, first + i))
            steps[i].result = (struct ggscope_storage){ .bytes = (char *)judging->memory->after +
                                                                 ggscope_run_offset_of(judging->memory, step->tensor) -
                                                                 step->node.dst.offset,
                                                        .size = region->size };
        if (strcmp(step->node.op, "ARGSORT") == 0)
            steps[i].stored_columns = columns_read(judging, first + i);
        steps[i].is_sole_reader = is_sole_reader_of_states(judging, first + i);
    }
    const struct ggscope_reference_options options = { check->budget, BUDGETS_BEFORE_SAMPLING * check->budget,
                                                       check->seed, .is_seeded = !check->has_real_inputs,
                                                       .thread_count = check->thread_count };
    enum ggscope_status status = ggscope_reference_judge_group(check->reference, steps, count, &options, verdict, err);
    verdict->step += first;
    free(steps);
    return status;
}

/* Puts our own result in the place of one that the device did not store, for the CPU backend to read. */
static bool compute_unstored(struct judging *judging, size_t index)
{
    const struct ggscope_run_step *step = &judging->check->steps[index];
    struct ggscope_run_region *region = ggscope_run_region_of(judging->memory, step->tensor);
    struct ggscope_operands operands = ggscope_run_operands(judging->check, step);
    struct ggscope_error err = { .message = "out of memory" };
    char *before = judging->memory->before + region->offset;
    char *result = malloc(region->size);
    bool is_computed =
        result && ggscope_reference_compute(judging->check->reference, &operands,
                                            (char *)memcpy(result, before, region->size) + step->node.dst.offset,
                                            &err) == GGSCOPE_OK;
    if (is_computed)
        memcpy(before, result, region->size);
    else
        conclude(judging, GGSCOPE_JUDGED_NO_REFERENCE, "no reference for a fused %s: %s", step->node.op, err.message);
    region->may_differ = true;
    free(result);
    return is_computed;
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

/* Adds up the outputs, and keeps the error of the step that came nearest to its tolerance. False if it is wrong. */
static bool record(struct judging *judging, const struct ggscope_reference_verdict *verdict)
{
    struct ggscope_run_verdict *out = judging->out;
    out->outputs += verdict->total;
    out->compared += verdict->checked;
    out->checksummed += verdict->checksummed;
    if (isnan(out->tolerance) || verdict->judgement == GGSCOPE_JUDGED_WRONG ||
        verdict->error * out->tolerance >= out->error * verdict->tolerance) {
        out->error = verdict->error;
        out->tolerance = verdict->tolerance;
    }
    bool has_several = judging->check->step_count > 1;
    return verdict->judgement == GGSCOPE_JUDGED_PASS ||
           conclude(judging, GGSCOPE_JUDGED_WRONG, "%s%s%s: %s", ggscope_fault_name(verdict->fault),
                    has_several ? " from the " : "", has_several ? judging->check->steps[verdict->step].node.op : "",
                    verdict->detail);
}

/* False once the graph is wrong. A step that nothing can judge leaves it unverified, but a later one may still fail. */
static bool judge_step(struct judging *judging, size_t index)
{
    struct ggscope_reference_verdict verdict = { .judgement = GGSCOPE_JUDGED_NO_REFERENCE };
    struct ggscope_error err;
    enum ggscope_status status =
        judging->check->prefers_cpu ? GGSCOPE_OK : judge_group(judging, index, 1, &verdict, &err);
    if (status == GGSCOPE_OK && verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE)
        status = judge_by_cpu(judging, &judging->check->steps[index], &verdict, &err);
    if (status != GGSCOPE_OK || verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE) {
        conclude(judging, GGSCOPE_JUDGED_NO_REFERENCE, "no reference: %s",
                 status == GGSCOPE_OK ? verdict.detail : err.message);
        return true;
    }
    verdict.step = index;
    return record(judging, &verdict);
}

/* Copies the device's result into `before`. */
static void adopt_result(struct judging *judging, size_t index)
{
    struct ggscope_run_memory *memory = judging->memory;
    const struct ggml_tensor *tensor = judging->check->steps[index].tensor;
    size_t offset = ggscope_run_offset_of(memory, tensor);
    if (!tensor->view_src && index + 1 == judging->check->step_count &&
        offset == ggscope_run_region_of(memory, tensor)->offset) {
        /* It has no gaps, and nothing reads it. */
        ggscope_run_region_of(memory, tensor)->may_differ = true;
        return;
    }
    ggscope_run_copy_elements(judging->memory->ggml, tensor, memory->after + offset, memory->before + offset,
                              tensor->nb);
}

/* Whether a scan wrote its states straight to the result of the copy after it. Only the two together can be judged. */
static bool has_bypassed_states(const struct judging *judging, size_t index)
{
    const struct ggscope_run_step *copy = &judging->check->steps[index + 1];
    struct ggscope_run_memory *memory = judging->memory;
    if (index + 1 == judging->check->step_count || !is_sole_reader_of_states(judging, index + 1))
        return false;
    size_t offset = ggscope_run_offset_of(memory, copy->tensor->src[0]);
    return memcmp(memory->before + offset, memory->after + offset, memory->ggml->nbytes(copy->tensor->src[0])) == 0;
}

/* False if the reference cannot judge these steps. Otherwise their results are adopted. */
static bool judge_together(struct judging *judging, size_t first, size_t count, bool *is_right)
{
    struct ggscope_reference_verdict verdict = { .judgement = GGSCOPE_JUDGED_NO_REFERENCE };
    if (judge_group(judging, first, count, &verdict, NULL) != GGSCOPE_OK ||
        verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE)
        return false;
    for (size_t i = first; i < first + count; i++)
        adopt_result(judging, i);
    *is_right = record(judging, &verdict);
    return true;
}

/* One by one, where the CPU backend has to be the reference for some. */
static bool judge_steps(struct judging *judging)
{
    bool is_right = true;
    for (size_t i = 0; is_right && i < judging->check->step_count; i++) {
        if (has_bypassed_states(judging, i) && judge_together(judging, i, 2, &is_right))
            i++;
        else if (!is_result_stored(judging, i))
            is_right = compute_unstored(judging, i);
        else if ((is_right = judge_step(judging, i)))
            adopt_result(judging, i);
    }
    return is_right;
}

static bool judge_results(struct judging *judging)
{
    size_t count = judging->check->step_count;
    bool is_right = true;
    if (count == 0 || judging->check->prefers_cpu || !judge_together(judging, 0, count, &is_right))
        return judge_steps(judging);
    return is_right;
}

/* A node that has no reference is unverified already. */
static bool judge_updates(struct judging *judging, const struct ggscope_run_step *step)
{
    for (int source = 0; source < GGSCOPE_MAX_SRC; source++) {
        if (!step->tensor->src[source] || !ggscope_reference_may_change(&step->node, source))
            continue;
        struct ggscope_operands operands = ggscope_run_operands(judging->check, step);
        const char *updated =
            judging->memory->after + ggscope_run_offset_of(judging->memory, step->tensor->src[source]);
        struct ggscope_reference_verdict verdict;
        if (ggscope_reference_judge_update(judging->check->reference, &operands, source, updated, &verdict, NULL) !=
            GGSCOPE_OK)
            continue;
        verdict.step = (size_t)(step - judging->check->steps);
        if (!record(judging, &verdict))
            return conclude(judging, GGSCOPE_JUDGED_WRONG, "%s in src%d: %s", ggscope_fault_name(verdict.fault), source,
                            verdict.detail);
    }
    return true;
}

void ggscope_run_judge_steps(struct ggscope_run_check *check, struct ggscope_run_verdict *out)
{
    struct judging judging = { .check = check, .memory = &check->memory, .out = out };
    *out = (struct ggscope_run_verdict){ GGSCOPE_JUDGED_PASS, .error = NAN, .tolerance = NAN };
    *check->phase = GGSCOPE_PHASE_JUDGE;
    excuse_changing_sources(&judging);
    bool is_right = check_guards(&judging) && check_unchanged(&judging, false) && judge_results(&judging) &&
                    check_unchanged(&judging, true);
    for (size_t i = 0; is_right && i < check->step_count; i++)
        is_right = judge_updates(&judging, &check->steps[i]);
}
