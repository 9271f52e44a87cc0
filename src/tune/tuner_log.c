/* What a tuner tells the application's callback. */
#include "tune/tuner.h"

#include <stdarg.h>
#include <stdio.h>

void ggscope_tuner_log(const struct ggscope_tuner *tuner, enum ggscope_log_level level, const char *format, ...)
{
    const struct ggscope_tuner_options *options = &tuner->setup.options;
    char line[2048];
    va_list arguments;

    if (!options->log)
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    options->log(level, line, options->log_user);
}

static void add_figures(struct ggscope_text *line, const struct ggscope_finding *finding)
{
    if (finding->samples) {
        ggscope_text_add(line, "; median ");
        ggscope_text_add_microseconds(line, finding->median_us);
        ggscope_text_add(line, ", spread ");
        ggscope_text_add_microseconds(line, finding->spread_us);
        ggscope_text_printf(line, " (%d samples)", finding->samples);
    }
    if (finding->outcome == GGSCOPE_OUTCOME_VALID || finding->outcome == GGSCOPE_OUTCOME_WRONG)
        ggscope_text_printf(line, "; error %.2g of %.2g allowed", finding->error, finding->tolerance);
    if (finding->memory_bytes) {
        ggscope_text_add(line, "; memory ");
        ggscope_text_add_size(line, finding->memory_bytes);
    }
}

static void log_answer(const struct ggscope_tuner *tuner, const struct ggscope_tune_answer *answer)
{
    const struct ggscope_choice *choice = &answer->first;
    const char *shape = choice->shape[0] ? choice->shape : "overall";
    struct ggscope_text line = { 0 };

    for (int side = 0; side < 2 && !choice->cached; side++) {
        const struct ggscope_finding *finding = &answer->decision.findings[side];
        ggscope_text_truncate(&line, 0);
        ggscope_finding_describe(finding, answer->candidates[side].name, &line);
        add_figures(&line, finding);
        if (finding->outcome != GGSCOPE_OUTCOME_NOT_RUN)
            ggscope_tuner_log(tuner, GGSCOPE_LOG_INFO, "%s %s: %s", choice->family, shape, ggscope_text_string(&line));
    }
    ggscope_text_free(&line);
    ggscope_tuner_log(tuner, ggscope_decision_level(&answer->decision), "%s %s: using %s%s: %s", choice->family, shape,
                      choice->name, choice->cached ? " (cached)" : "", choice->why);
}

const struct ggscope_choice *ggscope_tuner_give(const struct ggscope_tuner *tuner, struct ggscope_tune_answer *answer)
{
    if (atomic_exchange(&answer->was_given, true))
        return &answer->again;
    if (tuner->setup.options.log)
        log_answer(tuner, answer);
    return &answer->first;
}
