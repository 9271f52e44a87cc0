/* A probe: rule out, validate, time, decide. */
#include "tune/probe.h"

#include <math.h>

#include "base/clock.h"
#include "tune/candidates.h"
#include "tune/sampler.h"
#include "tune/timing.h"

/* NVIDIA's Vulkan driver lowers the clock to a sixth after a second or two with little work, as while inputs are made
 * and results judged. That changes which candidate wins, and a few samples are too little work to raise it again. */
#define WARM_UP_S 0.4
#define STAYS_WARM_NS 1000000000U

struct probe {
    const struct ggscope_probe_setup *setup;
    struct ggscope_decision *decision;
    struct ggscope_tune_candidates pair;
    struct ggscope_sampler sampler;
    uint64_t first_run_ns[2];
};

static void announce(const struct probe *probe, int side)
{
    if (probe->setup->watch)
        probe->setup->watch(probe->setup->watch_user, probe->decision, (enum ggscope_side)side);
}

static void apply_memory_limit(struct ggscope_finding *finding, uint64_t limit)
{
    struct ggscope_text size = { 0 };

    if (finding->outcome != GGSCOPE_OUTCOME_NOT_RUN || limit == 0 || finding->memory_bytes <= limit)
        return;
    ggscope_text_add_size(&size, finding->memory_bytes);
    ggscope_finding_set(finding, GGSCOPE_OUTCOME_OVER_LIMIT, "it needs %s", ggscope_text_string(&size));
    ggscope_text_free(&size);
}

static void validate(struct probe *probe, int side)
{
    struct ggscope_finding *finding = &probe->decision->findings[side];

    if (finding->outcome != GGSCOPE_OUTCOME_NOT_RUN)
        return;
    announce(probe, side);
    uint64_t suspended_ns = ggscope_os_suspension_ns(&probe->sampler.suspension);
    uint64_t elapsed_ns = ggscope_candidates_validate(&probe->pair, side, finding);
    suspended_ns = ggscope_os_suspension_ns(&probe->sampler.suspension) - suspended_ns;
    probe->first_run_ns[side] = elapsed_ns > suspended_ns ? elapsed_ns - suspended_ns : 0;
}

static bool run_sample(void *user, int side, int repeats, uint64_t *elapsed_ns)
{
    struct probe *probe = user;

    announce(probe, side);
    if (ggscope_sampler_take(&probe->sampler, &probe->pair.runs[side], side, repeats, elapsed_ns))
        return true;
    ggscope_finding_set(&probe->decision->findings[side], GGSCOPE_OUTCOME_FAILED, "ggml reported a failed run");
    return false;
}

static enum ggscope_comparison time_valid(struct probe *probe)
{
    struct ggscope_decision *decision = probe->decision;
    const struct ggscope_tuner_options *options = &probe->setup->options;
    struct ggscope_tune_timing timing = {
        .run = run_sample, .user = probe, .min_gain = options->min_gain, .time_limit_s = options->time_limit_s
    };
    bool off_is_valid = decision->findings[GGSCOPE_OFF].outcome == GGSCOPE_OUTCOME_VALID;
    bool on_is_valid = decision->findings[GGSCOPE_ON].outcome == GGSCOPE_OUTCOME_VALID;
    enum ggscope_comparison comparison = GGSCOPE_NOT_FASTER;

    if ((off_is_valid || on_is_valid) && !ggscope_candidates_prepare_timing(&probe->pair)) {
        ggscope_finding_set(&decision->findings[GGSCOPE_OFF], GGSCOPE_OUTCOME_NO_MEMORY, "%s", "");
        return comparison;
    }
    uint64_t *warmed_ns = probe->setup->warmed_ns;
    if ((off_is_valid || on_is_valid) && warmed_ns && ggscope_now_ns() - *warmed_ns > STAYS_WARM_NS) {
        ggscope_timing_warm_up(&timing, !off_is_valid, fmin(WARM_UP_S, options->time_limit_s));
        *warmed_ns = ggscope_now_ns();
    }
    if (off_is_valid && on_is_valid)
        comparison = ggscope_timing_compare(&timing);
    else if (off_is_valid || on_is_valid)
        ggscope_timing_alone(&timing, on_is_valid);
    if (timing.has_failed)
        return GGSCOPE_NOT_FASTER;
    if (off_is_valid && on_is_valid &&
        ggscope_sampler_doubts(&probe->sampler, timing.series, comparison, options->min_gain))
        comparison = GGSCOPE_TOO_NOISY;
    if (comparison == GGSCOPE_UNCLEAR)
        decision->ran_out_at_s = options->time_limit_s;

    for (int side = 0; side < 2; side++) {
        struct ggscope_times_summary summary = ggscope_times_summarize(&timing.series[side]);
        struct ggscope_finding *finding = &decision->findings[side];
        finding->samples = (int)timing.series[side].count;
        finding->median_us = summary.median_us;
        finding->spread_us = summary.spread_us;
        if (finding->samples)
            decision->compile_ms += fmax(0, (double)probe->first_run_ns[side] / 1e6 - summary.median_us / 1e3);
    }
    return comparison;
}

static void start_afresh(struct ggscope_decision *decision, struct ggscope_finding planned[2], uint64_t memory_limit)
{
    for (int side = 0; side < 2; side++) {
        const struct ggscope_finding *known = &decision->findings[side];
        apply_memory_limit(&planned[side], memory_limit);
        planned[side].deaths = known->deaths;
        if (ggscope_finding_is_fatal(known) && planned[side].outcome == GGSCOPE_OUTCOME_NOT_RUN)
            ggscope_finding_set(&planned[side], known->outcome, "%s", known->detail);
    }
    *decision = (struct ggscope_decision){ .shape = decision->shape,
                                           .findings = { planned[0], planned[1] },
                                           .is_pending = true };
}

static void decide(struct probe *probe, enum ggscope_mode mode)
{
    const struct ggscope_probe_setup *setup = probe->setup;

    if (mode == GGSCOPE_MODE_AUTO) {
        ggscope_sampler_start(&probe->sampler, &probe->pair.runs[GGSCOPE_OFF]);
        validate(probe, GGSCOPE_OFF);
        validate(probe, GGSCOPE_ON);
        ggscope_decide_measured(probe->decision, time_valid(probe), setup->options.min_gain);
        ggscope_sampler_stop(&probe->sampler);
        probe->decision->findings[GGSCOPE_OFF].deaths = probe->decision->findings[GGSCOPE_ON].deaths = 0;
    } else {
        const char *backend = setup->ggml->backend_reg_name(setup->ggml->backend_dev_backend_reg(setup->device));
        ggscope_decide_unmeasured(probe->decision, mode, backend);
    }
}

enum ggscope_status ggscope_decide_shape(const struct ggscope_probe_setup *setup, enum ggscope_mode mode,
                                         struct ggscope_decision *decision, struct ggscope_error *err)
{
    struct probe probe = { .setup = setup, .decision = decision };
    struct ggscope_finding planned[2] = { 0 };
    uint64_t start_ns = ggscope_now_ns();

    struct ggscope_run_graph run = { setup->ggml, setup->device, .thread_count = setup->options.threads };
    enum ggscope_status status = ggscope_candidates_open(&probe.pair, run, &decision->shape, planned, err);
    if (status == GGSCOPE_OK) {
        start_afresh(decision, planned, setup->options.memory_limit);
        decide(&probe, mode);
    }
    ggscope_candidates_close(&probe.pair);
    decision->probe_ms = (double)(ggscope_now_ns() - start_ns) / 1e6 - decision->compile_ms;
    return status;
}
