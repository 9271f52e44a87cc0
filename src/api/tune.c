/* The public calls that ask for a choice. */
#include <ggscope/tune.h>

#include <stdlib.h>
#include <string.h>

#include "api/handle.h"
#include "base/hash.h"
#include "tune/tuner.h"

/* What the options had in the first release, and so the least that any caller gives. */
#define FIRST_OPTIONS_SIZE (offsetof(struct ggscope_tuner_options, log_user) + sizeof(void *))

static enum ggscope_status check_mode(enum ggscope_mode mode, struct ggscope_error *err)
{
    if ((unsigned)mode > GGSCOPE_MODE_SUPPORTED)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%d is not a mode", (int)mode);
    return GGSCOPE_OK;
}

static enum ggscope_status read_options(const struct ggscope_tuner_options *given,
                                        struct ggscope_tuner_options *options, struct ggscope_error *err)
{
    if (given->size < FIRST_OPTIONS_SIZE)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the options' size is not set; start from GGSCOPE_TUNER_DEFAULTS");
    memcpy(options, given, given->size < sizeof *options ? given->size : sizeof *options);
    if (options->threads < 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "threads must not be negative");
    if (!(options->min_gain >= 0 && options->min_gain < 1))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "min_gain is a share such as 0.05, at least 0 and below 1");
    if (!(options->time_limit_s > 0))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "time_limit_s must be above 0");
    return check_mode(options->mode, err);
}

enum ggscope_status ggscope_tuner_open(const struct ggscope *scope, struct ggml_backend *backend,
                                       const struct ggscope_tuner_options *options, struct ggscope_tuner **out,
                                       struct ggscope_error *err)
{
    struct ggscope_tuner_options whole = GGSCOPE_TUNER_DEFAULTS;

    if (!scope || !backend || !out)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot open a tuner: an argument is NULL");
    if (ggscope_ggml_require(&scope->ggml, GGSCOPE_FEATURES_TUNING, "tuning", err) != GGSCOPE_OK)
        return GGSCOPE_ERR_LOAD;
    struct ggml_backend_device *device = scope->ggml.backend_get_device(backend);
    if (!device)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot open a tuner: the backend has no device");

    enum ggscope_status status = options ? read_options(options, &whole, err) : GGSCOPE_OK;
    if (status == GGSCOPE_OK)
        status = ggscope_tuner_create(&scope->ggml, device, &whole, out, err);
    if (status == GGSCOPE_OK && whole.mode == GGSCOPE_MODE_AUTO)
        ggscope_tuner_load(*out);
    return status;
}

enum ggscope_status ggscope_tuner_set_mode(struct ggscope_tuner *tuner, const char *family, enum ggscope_mode mode,
                                           struct ggscope_error *err)
{
    const struct ggscope_family *only = NULL;

    if (!tuner)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot set the mode: the tuner is NULL");
    enum ggscope_status status = check_mode(mode, err);
    if (status == GGSCOPE_OK && family)
        status = ggscope_family_find(family, &only, err);
    for (size_t i = 0; status == GGSCOPE_OK && ggscope_families[i]; i++) {
        if (!only || only == ggscope_families[i])
            tuner->modes[i] = (int)mode;
    }
    return status;
}

enum ggscope_status ggscope_mode_parse(const char *text, enum ggscope_mode *out, struct ggscope_error *err)
{
    if (!text || !out)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot read a mode: an argument is NULL");
    int index = ggscope_word_index(ggscope_mode_names, text, strlen(text));
    if (index < 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "\"%.100s\" is not a mode (auto, on, off, supported)", text);
    *out = (enum ggscope_mode)index;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_choose(struct ggscope_tuner *tuner, const char *family, const char *shape,
                                   const struct ggscope_choice **out, struct ggscope_error *err)
{
    const struct ggscope_family *found = NULL;
    struct ggscope_tune_shape parsed;
    struct ggscope_tune_answer *answer = NULL;

    if (!tuner || !family || !shape || !out)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot choose: an argument is NULL");
    enum ggscope_status status = ggscope_family_find(family, &found, err);
    if (status == GGSCOPE_OK)
        status = ggscope_shape_parse(found, shape, &parsed, err);
    if (status == GGSCOPE_OK)
        status = ggscope_tuner_answer_by_bucket(tuner, &parsed, true, &answer, err);
    if (status == GGSCOPE_OK)
        *out = ggscope_tuner_give(tuner, answer);
    return status;
}

/* Reads every shape before any is measured, and sums them up as one question. */
static enum ggscope_status pose_overall(const struct ggscope_family *family, const char *const *texts,
                                        const uint64_t *runs, size_t count, struct ggscope_tune_shape *shapes,
                                        struct ggscope_question *question, struct ggscope_error *err)
{
    ggscope_shape_init(&question->shape, family);
    for (size_t i = 0; i < count; i++) {
        if (!texts[i] || (runs && runs[i] == 0))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot choose: shape %zu is NULL or has no runs", i);
        enum ggscope_status status = ggscope_shape_parse(family, texts[i], &shapes[i], err);
        if (status != GGSCOPE_OK)
            return status;
    }
    question->set_hash =
        ggscope_hash(shapes, count * sizeof *shapes, runs ? ggscope_hash(runs, count * sizeof *runs, 0) : 0) | 1;
    return GGSCOPE_OK;
}

static enum ggscope_status answer_overall(struct ggscope_tuner *tuner, const struct ggscope_question *question,
                                          const struct ggscope_tune_shape *shapes, const uint64_t *runs, size_t count,
                                          const struct ggscope_choice **out, struct ggscope_error *err)
{
    const struct ggscope_decision **decisions = calloc(count, sizeof *decisions);
    enum ggscope_mode mode = (enum ggscope_mode)question->mode;
    struct ggscope_tune_answer *answer = NULL;
    struct ggscope_decision overall;
    struct ggscope_decision spent = { .cached = true };

    if (!decisions)
        return ggscope_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        enum ggscope_status status = ggscope_tuner_answer(tuner, &shapes[i], mode, NULL, &answer, err);
        if (status != GGSCOPE_OK) {
            free(decisions);
            return status;
        }
        const struct ggscope_choice *choice = ggscope_tuner_give(tuner, answer);
        spent.cached = spent.cached && choice->cached;
        spent.probe_ms += choice->probe_ms;
        spent.compile_ms += choice->compile_ms;
        decisions[i] = &answer->decision;
    }
    ggscope_decide_overall(decisions, runs, count, mode, tuner->setup.options.min_gain, &overall);
    free(decisions);

    /* Shapes that an earlier call measured cost this one nothing. */
    overall.cached = spent.cached;
    overall.probe_ms = spent.probe_ms;
    overall.compile_ms = spent.compile_ms;
    if (!(answer = ggscope_answers_add(&tuner->answers, question, &overall)))
        return ggscope_fail_memory(err);
    *out = ggscope_tuner_give(tuner, answer);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_choose_overall(struct ggscope_tuner *tuner, const char *family, const char *const *shapes,
                                           const uint64_t *runs, size_t count, const struct ggscope_choice **out,
                                           struct ggscope_error *err)
{
    const struct ggscope_family *found = NULL;
    struct ggscope_question question = { 0 };

    if (!tuner || !family || (count && !shapes) || !out)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot choose: an argument is NULL");
    enum ggscope_status status = ggscope_family_find(family, &found, err);
    if (status != GGSCOPE_OK)
        return status;
    if (count == 0) {
        shapes = ggscope_tuner_shapes(tuner, found);
        runs = NULL;
        do
            count++;
        while (shapes[count]);
    }

    struct ggscope_tune_shape *parsed = calloc(count, sizeof *parsed);
    if (!parsed)
        return ggscope_fail_memory(err);
    status = pose_overall(found, shapes, runs, count, parsed, &question, err);
    question.mode = tuner->modes[question.shape.family];
    if (status == GGSCOPE_OK)
        status = answer_overall(tuner, &question, parsed, runs, count, out, err);
    free(parsed);
    return status;
}
