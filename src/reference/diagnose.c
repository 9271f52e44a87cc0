/* Why a result is not finite, or is wrong: what the inputs held, and whether anything came near f16's limit. */
#include "reference/group.h"

#include <float.h>
#include <stdio.h>
#include <string.h>

/* Our own sums are noted only now and then, so a kernel's may have been somewhat larger. */
#define NEAR_F16_MAX (0.75 * GGSCOPE_F16_MAX)

struct survey {
    double largest;
    bool has_nan; /* or +infinity */
    bool has_minus_infinity;
    bool has_poison;
    const char *role;
};

/* Whether it was read from bytes 0xff: the sign, the exponent and bf16's seven bits of mantissa are all ones. */
static bool is_from_poison(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ~bits >> 45 == 0;
}

static void survey_tensor(struct ggscope_tensor *tensor, const char *role, struct survey *survey)
{
    bool is_mask = strstr(role, "mask");
    int64_t elements = ggscope_tensor_elements(tensor);
    for (int64_t first = 0; first < elements; first += GGSCOPE_SPAN) {
        double values[GGSCOPE_SPAN];
        int64_t count = ggscope_min(elements - first, GGSCOPE_SPAN);
        ggscope_tensor_flat(tensor, first, count, values);
        for (int64_t i = 0; i < count; i++) {
            if (isfinite(values[i])) {
                survey->largest = is_mask ? survey->largest : ggscope_larger(fabs(values[i]), survey->largest);
            } else if (values[i] != -INFINITY) {
                survey->role = survey->has_nan ? survey->role : role;
                survey->has_nan = true;
                survey->has_poison |= is_from_poison(values[i]);
            } else {
                survey->has_minus_infinity |= !is_mask;
            }
        }
    }
}

/* Of the sources that came from outside the group or were stored, up to the member at `last`. */
static struct survey survey_inputs(struct ggscope_reference_group *group, size_t last, bool of_constants)
{
    struct survey survey = { 0 };
    for (struct ggscope_reference_member *member = group->members; member <= group->members + last; member++) {
        struct ggscope_job job;
        if (ggscope_job_plan(&job, group->reference->ggml, &member->node, NULL) != GGSCOPE_OK ||
            ggscope_job_bind(&job, &member->operands, NULL) != GGSCOPE_OK)
            continue;
        for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
            if (ggscope_job_reads(&job, source) && !ggscope_member_unstored_origin(group, member, source) &&
                job.src[source].data && !ggscope_type_is_integer(&job.src[source].type) &&
                (member->operands.storage[member->node.src[source].storage].constant_key != 0) == of_constants)
                survey_tensor(&job.src[source], ggscope_node_role(&member->node, (size_t)source), &survey);
    }
    return survey;
}

void ggscope_verdict_diagnose(struct ggscope_reference_group *group, struct ggscope_reference_verdict *verdict)
{
    bool is_wrong = verdict->judgement == GGSCOPE_JUDGED_WRONG;
    if (!is_wrong && !verdict->excuse)
        return;
    struct survey survey = survey_inputs(group, verdict->step, false);
    verdict->largest_input = survey.largest;
    bool is_undefined = verdict->excuse == GGSCOPE_NOT_FINITE_RESULT;
    /* Weights are large, and are read only if nothing else explains it. */
    if (is_undefined && !survey.has_nan && !survey.has_minus_infinity)
        survey = survey_inputs(group, verdict->step, true);
    if (survey.has_nan || (is_undefined && survey.has_minus_infinity))
        verdict->excuse = GGSCOPE_NOT_FINITE_INPUT;

    /* Kernels differ in how far NaN spreads, and in what a maximum or a sort makes of it. They pass its bits on, so
     * poison in a result shows nothing if it was in an input. */
    if (is_wrong && verdict->excuse == GGSCOPE_NOT_FINITE_INPUT &&
        (verdict->fault != GGSCOPE_FAULT_UNWRITTEN || survey.has_poison)) {
        verdict->judgement = GGSCOPE_JUDGED_NO_REFERENCE;
        verdict->fault = GGSCOPE_FAULT_NONE;
        verdict->checked = verdict->checksummed = 0;
    }
    if (verdict->judgement == GGSCOPE_JUDGED_NO_REFERENCE && verdict->excuse == GGSCOPE_NOT_FINITE_INPUT)
        snprintf(verdict->detail, sizeof verdict->detail, "its input%s%s already holds NaN or infinity",
                 survey.role ? " " : "", survey.role ? survey.role : "");

    /* Vulkan's shaders clamp a sum to the largest number of its type. */
    bool is_clamped = verdict->fault == GGSCOPE_FAULT_VALUES && verdict->wrong &&
                      (fabs(verdict->actual) == GGSCOPE_F16_MAX || fabs(verdict->actual) == FLT_MAX);
    double largest = fmax(fmax(verdict->largest_input, group->peak), fabs(verdict->expected));
    if ((verdict->fault == GGSCOPE_FAULT_NOT_FINITE || is_clamped) && isfinite(verdict->expected) &&
        largest >= NEAR_F16_MAX) {
        verdict->fault = GGSCOPE_FAULT_F16_OVERFLOW;
        ggscope_tally_describe(verdict);
    }
}
