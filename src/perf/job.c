/* The worker's side of `perf`: it verifies a case as `verify` does, and then gives samples of its time. */
#include <string.h>

#include "base/clock.h"
#include "ggml/traits.h"
#include "os/system.h"
#include "perf/loop.h"
#include "perf/protocol.h"
#include "selection/selection.h"
#include "verify/trial.h"

#define MIB ((uint64_t)1 << 20)
/* A timing is one graph. It should fit between two interruptions by the system, and dwarf the cost of starting it. */
#define TIMING_US 1000.0
/* By the host's clock, that cost includes handing the graph to a GPU and waiting for it. Vulkan records a hundred nodes
 * before the GPU starts, and submits some forty times for a graph of any length. */
#define SUBMITTED_TIMING_US 20000.0
/* A sample is the best of this many timings, and of more while all were disturbed, as far as they fit in this time:
 * other work only ever adds time. */
#define TIMINGS_PER_SAMPLE 3
#define LONG_SAMPLE_US 20000.0
/* Even an idle system takes a processor away now and then, but not as often as this. */
#define QUIET_PERIOD_US 50000.0
#define MOST_CALIBRATIONS 4
/* Weights of this size lie in a processor's last cache, which may take hundreds of passes to give them its room. They
 * are read in stretches, until some in a row are no faster than the best before. */
#define SETTLING_BYTES (8 * MIB)
#define STRETCH_S 0.04
#define STEADY_STRETCHES 3
#define MOST_STRETCHES 15
#define LEAST_GAIN 0.98
/* NVIDIA's Vulkan driver lowers the clock to a sixth after some 1.5 s with little work, as while a large result is
 * judged. It starts to raise it after up to 0.3 s of work, in steps that are 0.2 s apart. */
#define STAYS_WARM_NS 1000000000U
#define WARM_STEADY_STRETCHES 8
#define WARM_MOST_STRETCHES 50
/* Host memory costs nothing until it is touched, and much at the first touch, so most cases share one buffer. */
#define HOST_CAPACITY (256 * MIB)

struct job {
    struct ggscope_trial *trial;
    uint64_t cold_bytes;
    double least_us;    /* for a run of the current case */
    uint64_t warmed_ns; /* when the device was started, or last brought up to speed */
    uint64_t busy_ns;   /* in timings since then */
    struct ggscope_perf_loop loop;
    struct ggscope_perf_reply reply;
};

static bool is_on_processor(const struct ggscope_trial *trial)
{
    return trial->check.is_cpu || ggscope_traits_of_device(trial->run.ggml, trial->run.device)->survives_fork;
}

/* So many bytes, read in a cycle, leave next to nothing of themselves in a cache. ggml does not tell a GPU's. */
static uint64_t cold_bytes(const struct ggscope_trial *trial)
{
    if (!is_on_processor(trial))
        return 256 * MIB;
    uint64_t bytes = 3 * ggscope_os_cache_bytes();
    return bytes < 128 * MIB ? 128 * MIB : bytes > 1024 * MIB ? 1024 * MIB : bytes;
}

static struct ggscope_launches read_launches(const struct ggscope_trial *trial)
{
    struct ggscope_launches launches = { 0 };
    if (trial->launches)
        trial->launches(trial->run.backend, &launches);
    return launches;
}

static bool time_graph(struct job *job, struct ggscope_perf_sample *out)
{
    uint64_t elapsed_ns, before_ns = read_launches(job->trial).device_ns, preemptions = ggscope_os_preemption_count();
    if (!ggscope_perf_loop_compute(&job->loop, &elapsed_ns)) {
        ggscope_outcome_set(&job->reply.outcome, GGSCOPE_ROW_CRASH, "ggml_backend_graph_compute failed");
        return false;
    }
    preemptions = ggscope_os_preemption_count() - preemptions;
    struct ggscope_launches after = read_launches(job->trial);
    job->reply.is_timed = after.is_timed;
    job->trial->note->number++;
    job->busy_ns += elapsed_ns;
    out->wall_us = fmax((double)elapsed_ns, 1) / 1e3 / job->loop.repeats;
    out->device_us = after.is_timed ? (double)(after.device_ns - before_ns) / 1e3 / job->loop.repeats : 0;
    out->is_disturbed = (double)preemptions * QUIET_PERIOD_US > (double)elapsed_ns / 1e3;
    return true;
}

/* A case is slow only if its best timing is, since one interruption can outlast many timings. */
static bool wants_timing(const struct job *job, int count, bool is_disturbed, double spent_us)
{
    bool has_room = count * job->least_us * job->loop.repeats < LONG_SAMPLE_US && spent_us < 5 * LONG_SAMPLE_US;
    return count == 0 || ((count < TIMINGS_PER_SAMPLE || is_disturbed) && has_room);
}

static bool sample(struct job *job, double seconds)
{
    struct ggscope_perf_sample best = { INFINITY, INFINITY, true }, timing;
    double spent_us = 0;
    for (int count = 0; wants_timing(job, count, best.is_disturbed, spent_us) || spent_us < seconds * 1e6; count++) {
        if (!time_graph(job, &timing))
            return false;
        spent_us += timing.wall_us * job->loop.repeats;
        job->least_us = fmin(job->least_us, timing.wall_us);
        best.wall_us = fmin(best.wall_us, timing.wall_us);
        best.device_us = timing.device_us > 0 ? fmin(best.device_us, timing.device_us) : best.device_us;
        best.is_disturbed &= timing.is_disturbed;
    }
    best.device_us = isinf(best.device_us) ? 0 : best.device_us;
    job->reply.sample = best;
    return true;
}

static bool repeat(struct job *job, double repeats)
{
    if (ggscope_perf_loop_repeat(&job->loop, repeats))
        return true;
    ggscope_outcome_set(&job->reply.outcome, GGSCOPE_ROW_UNVERIFIED, "out of memory: no room to repeat it");
    return false;
}

/* This also warms the device up. A slow case on the processor has had its warm-up in being verified. */
static void calibrate(struct job *job, int repeats)
{
    bool is_near = is_on_processor(job->trial);
    /* A GPU gets all the copies in one graph from the start, since CUDA stops replaying if graphs keep changing. */
    double wanted = is_near || job->reply.outcome.device_ns > 5e6 ? 1 : job->loop.copy_count;
    if (!repeat(job, wanted) || (is_near && (double)job->reply.outcome.device_ns / 1e3 > 5 * LONG_SAMPLE_US))
        return;
    for (int i = 0; sample(job, 0) && i < MOST_CALIBRATIONS; i++) {
        int before = job->loop.repeats;
        wanted = (is_near || job->reply.is_timed ? TIMING_US : SUBMITTED_TIMING_US) / job->reply.sample.wall_us;
        if (!is_near && job->reply.sample.wall_us * job->loop.copy_count < LONG_SAMPLE_US)
            wanted = fmax(wanted, job->loop.copy_count);
        if (wanted < 1.5 * before || !repeat(job, wanted) || job->loop.repeats == before)
            break;
    }
    /* Graphs of one length share the cost of starting equally, but a far slower build would take too long over them. */
    if (job->reply.outcome.result == GGSCOPE_ROW_PASS && repeats && repeats != job->loop.repeats &&
        repeats <= 4 * job->loop.repeats && 4 * repeats >= job->loop.repeats && repeat(job, repeats))
        sample(job, 0);
}

/* Runs the case until `steady_count` stretches in a row are no faster than the best before. Gives how many times as
 * fast it became. */
static double settle(struct job *job, int steady_count, int most_count)
{
    double first_us = job->reply.sample.wall_us, best_us = INFINITY;
    for (int i = 0, steady = 0; i < most_count && steady < steady_count && sample(job, STRETCH_S); i++) {
        bool has_gained = job->reply.sample.wall_us < LEAST_GAIN * best_us;
        best_us = has_gained ? job->reply.sample.wall_us : best_us;
        steady = has_gained ? 0 : steady + 1;
    }
    return first_us / best_us;
}

static void warm_up(struct job *job, int repeats)
{
    if (ggscope_now_ns() - job->warmed_ns - job->busy_ns < STAYS_WARM_NS)
        return;
    /* A graph that was sized at the low clock is now too short. */
    if (settle(job, WARM_STEADY_STRETCHES, WARM_MOST_STRETCHES) > 1.5 && job->reply.outcome.result == GGSCOPE_ROW_PASS)
        calibrate(job, repeats);
    job->warmed_ns = ggscope_now_ns();
    job->busy_ns = 0;
}

static void prepare(struct job *job, const struct ggscope_perf_request *request, const char *op)
{
    struct ggscope_trial *trial = job->trial;
    struct ggscope_perf_reply *reply = &job->reply;
    trial->note->outcome = ggscope_outcome_empty();
    ggscope_trial_run(trial, op, op + strlen(op) + 1);
    *reply = (struct ggscope_perf_reply){ .outcome = trial->note->outcome };
    if (reply->outcome.result != GGSCOPE_ROW_PASS)
        return;

    trial->note->phase = GGSCOPE_PHASE_DEVICE;
    uint64_t limit_bytes = request->keeps_cached ? 0 : trial->settings.memory_limit_bytes;
    if (!ggscope_perf_loop_open(&job->loop, job->cold_bytes, limit_bytes)) {
        ggscope_outcome_set(&reply->outcome, GGSCOPE_ROW_UNVERIFIED, "too many tensors: it cannot be repeated");
        return;
    }
    for (size_t i = 0; i < trial->check.step_count; i++) {
        reply->work.flops += ggscope_node_flops(&trial->steps[i].node);
        reply->work.bytes += ggscope_node_bytes(&trial->steps[i].node);
    }
    reply->work.weight_bytes = job->loop.weight_bytes;
    reply->work.are_weights_cold = job->loop.are_weights_cold;
    reply->work.may_be_cached = !job->loop.are_weights_cold && reply->work.bytes < job->cold_bytes;
    reply->is_timed = read_launches(trial).is_timed;
    job->least_us = INFINITY;
    calibrate(job, request->repeats);
    if (request->warms_up && reply->outcome.result == GGSCOPE_ROW_PASS)
        warm_up(job, request->repeats);
    reply->repeats = job->loop.repeats;
    if (reply->outcome.result == GGSCOPE_ROW_PASS && is_on_processor(trial) && reply->work.may_be_cached &&
        reply->work.weight_bytes >= SETTLING_BYTES && job->least_us < LONG_SAMPLE_US)
        settle(job, STEADY_STRETCHES, MOST_STRETCHES);
}

/* Kernels skip masked cells, and a seeded mask closes an arbitrary share of them. Sparse attention needs its mask. */
static void open_masks(struct ggscope_run_check *check)
{
    for (const struct ggscope_run_step *step = check->steps; step < check->steps + check->step_count; step++) {
        bool is_dense =
            strcmp(step->node.op, "FLASH_ATTN_EXT") == 0 && ggscope_node_integer(&step->node, "n_kv_max") == 0;
        const struct ggml_tensor *mask = is_dense ? step->tensor->src[3] : NULL;
        struct ggscope_run_region *region = mask ? ggscope_run_region_of(&check->memory, mask) : NULL;
        if (region && region->tensor->op == 0) {
            memset(check->memory.before + region->offset, 0, region->size);
            region->is_filled = true;
        }
    }
}

static bool open_device(struct job *job, const struct ggscope_build *build, const struct ggscope_request *request,
                        struct ggscope_verify_progress *progress)
{
    progress->phase = GGSCOPE_PHASE_OPEN;
    if (request->device >= build->device_count || !(job->trial = ggscope_trial_new(build, request, progress)))
        return false;
    job->trial->check.memory.least_alignment = GGSCOPE_PERF_ALIGNMENT;
    job->trial->check.thread_count = request->settings.thread_count;
    job->trial->check.memory.least_capacity = is_on_processor(job->trial) ? HOST_CAPACITY : 0;
    job->trial->choose_inputs = open_masks;
    job->cold_bytes = cold_bytes(job->trial);
    job->loop.run = &job->trial->run;
    job->loop.check = &job->trial->check;
    bool is_open = ggscope_run_open(&job->trial->run);
    job->warmed_ns = ggscope_now_ns();
    return is_open;
}

void ggscope_perf_job(const struct ggscope_build *build, struct ggscope_channel *channel)
{
    static struct job job; /* what it holds lasts as long as the process */
    struct ggscope_text message = { 0 };
    struct ggscope_perf_request request;
    while (!job.reply.has_no_device && ggscope_channel_receive(channel, &message)) {
        if (ggscope_selection_serve(build, channel, &message))
            continue;
        if (message.size < sizeof request)
            break;
        memcpy(&request, message.data, sizeof request);
        if (!job.trial && !open_device(&job, build, &request.verify, ggscope_channel_shared(channel)))
            job.reply.has_no_device = true;
        else if (message.size > sizeof request)
            prepare(&job, &request, message.data + sizeof request);
        else
            sample(&job, request.seconds);
        (void)ggscope_channel_send(channel, &job.reply, sizeof job.reply);
    }
    ggscope_text_free(&message);
}
