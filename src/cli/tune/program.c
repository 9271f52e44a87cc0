/* ggscope tune -- PROGRAM */
#include <signal.h>
#include <string.h>

#include "cli/tune/tune.h"
#include "search/search.h"

#define DEFAULT_BUDGET_S 120
#define DEFAULT_GAIN_PERCENT 2
#define MOST_TOKENS (1 << 20)
#define OWN_OPTIONS "--budget --lower-precision --model --tokens"

enum ggscope_status ggscope_tune_check_kind(const struct ggscope_call *call, struct ggscope_error *err)
{
    for (size_t i = 0; i < call->given_count; i++) {
        const char *name = call->given[i].option->name;
        if (!call->program && ggscope_program_lists(OWN_OPTIONS, name))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                                "%s is for a program, as in: ggscope tune -- llama-bench -m MODEL", name);
        if (call->program && !ggscope_program_lists(OWN_OPTIONS " --min-gain --timeout --ggml --output", name))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is for shapes, not for a program", name);
    }
    return call->program && call->operand_count
               ? ggscope_fail(err, GGSCOPE_ERR_INPUT, "tune takes a family or a program, but got both '%s' and '%s'",
                              call->operands[0], call->program[0])
               : GGSCOPE_OK;
}

static enum ggscope_status read_request(const struct ggscope_call *call, struct ggscope_search_request *out,
                                        struct ggscope_error *err)
{
    const char *tokens = ggscope_call_value(call, "--tokens"), *comma = tokens ? strchr(tokens, ',') : NULL;
    double gain_percent = DEFAULT_GAIN_PERCENT;
    *out = (struct ggscope_search_request){ .arguments = call->program,
                                            .budget_s = DEFAULT_BUDGET_S,
                                            .may_lower_precision = ggscope_call_has(call, "--lower-precision"),
                                            .model = ggscope_call_value(call, "--model"),
                                            .prompt_tokens = -1,
                                            .stop = ggscope_interruption(),
                                            .inform = ggscope_inform,
                                            .progress = ggscope_progress };
    if (ggscope_call_real(call, "--budget", 0.1, 86400, &out->budget_s, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--timeout", 0.1, 86400, &out->timeout_s, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--min-gain", 0, 99, &gain_percent, err) != GGSCOPE_OK)
        return err->status;
    out->min_gain = gain_percent / 100;
    if (tokens && (!comma || !ggscope_parse_integer(tokens, (size_t)(comma - tokens), &out->prompt_tokens) ||
                   !ggscope_parse_integer(comma + 1, strlen(comma + 1), &out->generation_tokens) ||
                   out->prompt_tokens < 0 || out->generation_tokens < 0 || out->prompt_tokens > MOST_TOKENS ||
                   out->generation_tokens > MOST_TOKENS || out->prompt_tokens + out->generation_tokens == 0))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "--tokens takes the lengths of a prompt and its answer, such as 2048,64, not '%s'", tokens);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_tune_program(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_search search = { 0 };
    enum ggscope_status status = read_request(call, &search.request, err);
    if (status != GGSCOPE_OK)
        return status;
    /* A closed terminal, too, must not leave a server behind. */
    struct sigaction action;
    ggscope_catch_interruptions();
    if (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN && sigaction(SIGINT, NULL, &action) == 0)
        sigaction(SIGHUP, &action, NULL);
    status = ggscope_search_run(&search, err);
    ggscope_progress("");
    if (status == GGSCOPE_OK) {
        ggscope_tune_print_search(call->printer, &search);
        call->exit_status = *search.request.stop                         ? 128 + *search.request.stop
                            : ggscope_trial_is_dropped(search.trials[0]) ? GGSCOPE_EXIT_FINDING
                                                                         : GGSCOPE_EXIT_FINE;
    }
    ggscope_search_free(&search);
    return status;
}
