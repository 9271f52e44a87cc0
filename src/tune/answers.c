/* A hash map from questions to answers, under a lock that is held only for moments. */
#include "tune/answers.h"

#include <stdlib.h>

#include "base/array.h"

static void publish(struct ggscope_tune_answer *answer)
{
    const struct ggscope_decision *decision = &answer->decision;
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);

    for (int side = 0; side < 2; side++) {
        const struct ggscope_finding *finding = &decision->findings[side];
        answer->candidates[side] = (struct ggscope_candidate){
            .name = family->candidates[side],
            .outcome = finding->outcome,
            .samples = finding->samples,
            .detail = finding->detail,
            .median_us = finding->median_us,
            .spread_us = finding->spread_us,
            .error = finding->error,
            .tolerance = finding->tolerance,
            .memory_bytes = finding->memory_bytes,
        };
    }
    answer->again = (struct ggscope_choice){
        .family = family->name,
        .shape = answer->shape,
        .name = family->candidates[decision->choice],
        .why = decision->why,
        .is_on = decision->choice == GGSCOPE_ON,
        .cached = true,
        .basis = decision->basis,
        .off = &answer->candidates[GGSCOPE_OFF],
        .on = &answer->candidates[GGSCOPE_ON],
    };
    answer->first = answer->again;
    answer->first.cached = decision->cached;
    answer->first.probe_ms = decision->probe_ms;
    answer->first.compile_ms = decision->compile_ms;
}

struct ggscope_tune_answer *ggscope_answers_find(struct ggscope_answers *answers,
                                                 const struct ggscope_question *question)
{
    pthread_mutex_lock(&answers->lock);
    uint32_t id = ggscope_intern_find(&answers->questions, question, sizeof *question);
    struct ggscope_tune_answer *answer = id == GGSCOPE_NO_ID ? NULL : answers->items[id];
    pthread_mutex_unlock(&answers->lock);
    return answer;
}

static struct ggscope_tune_answer *add_locked(struct ggscope_answers *answers, const struct ggscope_question *question,
                                              const struct ggscope_decision *decision)
{
    if (!GGSCOPE_RESERVE(answers->items, answers->capacity, answers->questions.count + (size_t)1))
        return NULL;
    uint32_t id = ggscope_intern_add(&answers->questions, question, sizeof *question, NULL);
    if (id == GGSCOPE_NO_ID)
        return NULL;
    if (answers->items[id])
        return answers->items[id];

    struct ggscope_tune_answer *answer = calloc(1, sizeof *answer);
    if (!answer)
        return NULL;
    answer->decision = *decision;
    if (question->set_hash == 0)
        ggscope_shape_format(&decision->shape, answer->shape);
    publish(answer);
    answers->items[id] = answer;
    return answer;
}

struct ggscope_tune_answer *ggscope_answers_add(struct ggscope_answers *answers,
                                                const struct ggscope_question *question,
                                                const struct ggscope_decision *decision)
{
    pthread_mutex_lock(&answers->lock);
    struct ggscope_tune_answer *answer = add_locked(answers, question, decision);
    pthread_mutex_unlock(&answers->lock);
    return answer;
}

void ggscope_answers_free(struct ggscope_answers *answers)
{
    for (size_t i = 0; i < answers->questions.count; i++)
        free(answers->items[i]);
    free(answers->items);
    ggscope_intern_free(&answers->questions);
    pthread_mutex_destroy(&answers->lock);
}
