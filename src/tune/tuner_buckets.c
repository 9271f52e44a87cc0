/* Lengths that keep changing, as in decoding: the first shape that is measured in a bucket answers for the others. */
#include "tune/tuner.h"

/* False if the shape's family has no buckets. */
static bool pose(const struct ggscope_decision *decision, struct ggscope_question *question)
{
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);

    *question = (struct ggscope_question){ .shape = decision->shape, .mode = GGSCOPE_MODE_AUTO, .bucket = 1 };
    for (int side = 0; side < 2; side++)
        question->bucket |= decision->findings[side].outcome == GGSCOPE_OUTCOME_OVER_LIMIT ? 2U << side : 0;
    if (family->to_bucket)
        family->to_bucket(&question->shape);
    return family->to_bucket != NULL;
}

void ggscope_tuner_add_to_bucket(struct ggscope_tuner *tuner, const struct ggscope_decision *decision)
{
    struct ggscope_question question;

    if (!pose(decision, &question))
        return;
    struct ggscope_decision known = *decision;
    known.cached = true;
    known.probe_ms = known.compile_ms = 0;
    ggscope_answers_add(&tuner->answers, &question, &known);
}

static struct ggscope_tune_answer *find_in_bucket(struct ggscope_tuner *tuner, const struct ggscope_tune_shape *shape)
{
    struct ggscope_decision planned = { .shape = *shape };
    struct ggscope_question question;

    if (!ggscope_shape_family(shape)->to_bucket)
        return NULL;
    /* A bucket can lie across the limit. Building the graphs tells on which side this shape is, and runs nothing. */
    if (tuner->setup.options.memory_limit &&
        ggscope_decide_shape(&tuner->setup, GGSCOPE_MODE_OFF, &planned, NULL) != GGSCOPE_OK)
        return NULL;
    pose(&planned, &question);
    return ggscope_answers_find(&tuner->answers, &question);
}

static struct ggscope_tune_answer *copy_for(struct ggscope_tuner *tuner, const struct ggscope_question *question,
                                            const struct ggscope_tune_answer *measured)
{
    struct ggscope_decision decision = measured->decision;
    struct ggscope_text why = { 0 };

    decision.shape = question->shape;
    ggscope_text_printf(&why, "%s, as measured at %s", decision.why, measured->shape);
    ggscope_copy_string(decision.why, sizeof decision.why, ggscope_text_string(&why));
    ggscope_text_free(&why);
    return ggscope_answers_add(&tuner->answers, question, &decision);
}

enum ggscope_status ggscope_tuner_answer_by_bucket(struct ggscope_tuner *tuner, const struct ggscope_tune_shape *shape,
                                                   bool as_its_own, struct ggscope_tune_answer **out,
                                                   struct ggscope_error *err)
{
    const struct ggscope_question question = { .shape = *shape, .mode = tuner->modes[shape->family] };
    bool is_auto = question.mode == GGSCOPE_MODE_AUTO;

    if ((*out = ggscope_answers_find(&tuner->answers, &question)))
        return GGSCOPE_OK;
    if (is_auto && (*out = find_in_bucket(tuner, shape)))
        return !as_its_own || (*out = copy_for(tuner, &question, *out)) ? GGSCOPE_OK : ggscope_fail_memory(err);

    enum ggscope_status status = ggscope_tuner_answer(tuner, shape, (enum ggscope_mode)question.mode, NULL, out, err);
    if (status == GGSCOPE_OK && is_auto)
        ggscope_tuner_add_to_bucket(tuner, &(*out)->decision);
    return status;
}
