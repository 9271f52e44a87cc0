#include "tune/sampler.h"

#include <math.h>

#include "os/processors.h"

#define MOST_RETAKES 8

void ggscope_sampler_start(struct ggscope_sampler *sampler, const struct ggscope_run_graph *run)
{
    int threads = run->thread_count ? run->thread_count : GGSCOPE_GGML_DEFAULT_THREADS;
    bool is_cpu = ggscope_ggml_device_type(run->ggml, run->device) == GGSCOPE_DEVICE_CPU;

    *sampler = (struct ggscope_sampler){ 0 };
    if (is_cpu && (threads == 1 || threads <= ggscope_os_usable_processors("")))
        sampler->threads = threads;
    ggscope_os_suspension_start(&sampler->suspension);
}

void ggscope_sampler_stop(struct ggscope_sampler *sampler)
{
    ggscope_os_suspension_stop(&sampler->suspension);
}

/* With one thread, the CPU backend computes on the caller's, whose own clock leaves out all waiting. */
static bool take_alone(struct ggscope_run_graph *run, int repeats, uint64_t *elapsed_ns)
{
    uint64_t start_ns = ggscope_os_thread_time_ns(CLOCK_THREAD_CPUTIME_ID);
    bool succeeded = ggscope_run_repeat(run, repeats, elapsed_ns);
    uint64_t used_ns = ggscope_os_thread_time_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

    /* Some sandboxes advance that clock only in ticks of several milliseconds. */
    if (used_ns > 0 && used_ns % 1000000 != 0 && used_ns < *elapsed_ns)
        *elapsed_ns = used_ns;
    return succeeded;
}

static bool take_once(const struct ggscope_sampler *sampler, struct ggscope_run_graph *run, int repeats,
                      uint64_t *elapsed_ns, double *waited_ns)
{
    if (sampler->threads <= 1)
        return (sampler->threads ? take_alone : ggscope_run_repeat)(run, repeats, elapsed_ns);

    double before_ns = (double)ggscope_os_processor_wait_ns();
    bool succeeded = ggscope_run_repeat(run, repeats, elapsed_ns);
    *waited_ns = fmax(0, (double)ggscope_os_processor_wait_ns() - before_ns) / sampler->threads;
    return succeeded;
}

bool ggscope_sampler_take(struct ggscope_sampler *sampler, struct ggscope_run_graph *run, int side, int repeats,
                          uint64_t *elapsed_ns)
{
    struct ggscope_times *unhindered = &sampler->unhindered[side];
    double waited_ns = 0;
    uint64_t suspended_ns;

    do {
        suspended_ns = ggscope_os_suspension_ns(&sampler->suspension);
        if (!take_once(sampler, run, repeats, elapsed_ns, &waited_ns))
            return false;
    } while (ggscope_os_suspension_ns(&sampler->suspension) != suspended_ns && ++sampler->retakes <= MOST_RETAKES);

    unhindered->us[sampler->taken[side]++ % GGSCOPE_MAX_SAMPLES] =
        fmax(0, (double)*elapsed_ns - waited_ns) / 1e3 / repeats;
    unhindered->count += unhindered->count < GGSCOPE_MAX_SAMPLES;
    return true;
}

/* A candidate's true time lies between its usual time without the waiting, and its best sample. Threads wait for each
 * other at every node, so on a busy machine the candidate with fewer nodes would otherwise win every pair. */
bool ggscope_sampler_doubts(const struct ggscope_sampler *sampler, const struct ggscope_times series[2],
                            enum ggscope_comparison comparison, double min_gain)
{
    if (sampler->retakes > MOST_RETAKES)
        return true;
    if (sampler->threads <= 1)
        return false;

    double off_low_us = ggscope_times_summarize(&sampler->unhindered[0]).median_us;
    double on_low_us = ggscope_times_summarize(&sampler->unhindered[1]).median_us;
    double off_high_us = ggscope_times_summarize(&series[0]).least_us;
    double on_high_us = ggscope_times_summarize(&series[1]).least_us;
    bool may_be_faster = on_low_us < off_high_us * (1 - min_gain - GGSCOPE_CLOSE_CALL);
    bool may_be_slower = on_high_us >= off_low_us;

    if (comparison == GGSCOPE_UNCLEAR)
        return off_low_us < 0.8 * off_high_us || on_low_us < 0.8 * on_high_us; /* the waiting used up the time */
    return comparison == GGSCOPE_FASTER ? may_be_slower : may_be_faster;
}
