#include "verify/outcome.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ggscope_outcome_set(struct ggscope_verify_outcome *outcome, enum ggscope_row_verdict result, const char *format,
                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->detail, sizeof outcome->detail, format, arguments);
    va_end(arguments);
    outcome->result = result;
}

bool ggscope_outcome_is_failure(const struct ggscope_verify_outcome *outcome)
{
    return outcome->result == GGSCOPE_ROW_WRONG || outcome->result == GGSCOPE_ROW_CRASH ||
           outcome->result == GGSCOPE_ROW_TIMEOUT;
}

bool ggscope_outcome_is_assertion(const struct ggscope_verify_outcome *outcome)
{
    /* A runtime's "CUDA error" or "ROCm error" comes through ggml's abort, and may be a stray access. */
    int text = 0, runtime = 0;
    if (outcome->result == GGSCOPE_ROW_CRASH)
        (void)sscanf(outcome->detail, "SIGABRT: %*[^: ]:%*[0-9]:%n %*1[A-Z]%*[A-Za-z] error%n", &text, &runtime);
    return text > 0 && runtime == 0;
}

int ggscope_outcome_gravity(const struct ggscope_verify_outcome *outcome)
{
    if (outcome->result != GGSCOPE_ROW_WRONG)
        return ggscope_starts_with(outcome->detail, "SIGABRT") ? 4 : 3;
    if (ggscope_starts_with(outcome->detail, "write out of bounds"))
        return 0;
    return ggscope_starts_with(outcome->detail, "write ") || ggscope_starts_with(outcome->detail, "changed ") ? 1 : 2;
}

size_t ggscope_outcome_symptom_size(const struct ggscope_verify_outcome *outcome)
{
    /* A crash is known by its signal and the whole assertion. */
    return outcome->result == GGSCOPE_ROW_CRASH ? strlen(outcome->detail) : strcspn(outcome->detail, ":");
}

bool ggscope_outcomes_alike(const struct ggscope_verify_outcome *a, const struct ggscope_verify_outcome *b)
{
    size_t size = ggscope_outcome_symptom_size(a);
    return a->result == b->result && size == ggscope_outcome_symptom_size(b) &&
           strncmp(a->detail, b->detail, size) == 0;
}
