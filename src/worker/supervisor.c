#include "worker/supervisor.h"

#include <string.h>

#define POLL_S (GGSCOPE_WORKER_POLL_MS / 1e3)
/* A worker counts as busy for this long after a poll in which it used a twentieth of a processor. */
#define BUSY_S 0.5

/* Time is counted in polls, which leave out any suspension of this process. */
struct timing {
    uint64_t step, cpu_ns;
    double busy_left_s, compile_s, phase_s[GGSCOPE_SUPERVISOR_PHASES];
};

enum ggscope_status ggscope_supervisor_start(struct ggscope_supervisor *supervisor, struct ggscope_error *err)
{
    enum ggscope_status status =
        supervisor->worker ? GGSCOPE_OK : ggscope_worker_start(&supervisor->options, &supervisor->worker, err);
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES && status == GGSCOPE_OK; i++) {
        const struct ggscope_machine_device *wanted = supervisor->devices[i];
        const struct ggscope_machine_device *found = &ggscope_worker_machine(supervisor->worker)->devices[i];
        /* When a GPU drops out, the next one takes over its name too. A remote device's number depends on which
         * other servers this worker has. */
        if (wanted && ((!wanted->is_remote && strcmp(wanted->name, found->name) != 0) ||
                       strcmp(wanted->description, found->description) != 0))
            status = ggscope_fail(err, GGSCOPE_ERR_GGML, "the device %s (%s) is gone since the worker was restarted",
                                  wanted->name, wanted->description);
    }
    if (status != GGSCOPE_OK)
        ggscope_supervisor_stop(supervisor);
    return status;
}

/* Counts one poll that brought nothing. */
static bool is_overdue(struct timing *timing, struct ggscope_supervisor_limit limit, uint64_t cpu_ns)
{
    if (limit.step != timing->step)
        *timing = (struct timing){ .step = limit.step };
    bool used_processor = timing->cpu_ns && (double)(cpu_ns - timing->cpu_ns) > POLL_S * 1e9 / 20;
    timing->busy_left_s = used_processor ? BUSY_S : timing->busy_left_s - POLL_S;
    timing->cpu_ns = cpu_ns;
    if (timing->busy_left_s > 0 && timing->compile_s < limit.compile_seconds)
        timing->compile_s += POLL_S;
    else
        timing->phase_s[limit.phase] += POLL_S;
    return timing->phase_s[limit.phase] > limit.seconds;
}

enum ggscope_worker_event ggscope_supervisor_receive(struct ggscope_supervisor *supervisor,
                                                     struct ggscope_supervisor_limit (*limit)(const void *context),
                                                     const void *context)
{
    struct ggscope_worker *worker = supervisor->worker;
    for (struct timing timing = { 0 };;) {
        enum ggscope_worker_event event = ggscope_worker_receive(worker, GGSCOPE_WORKER_POLL_MS, &supervisor->message);
        /* Ctrl-C may have reached the worker too, and that is no crash. */
        if (supervisor->interrupted && *supervisor->interrupted)
            return GGSCOPE_WORKER_INTERRUPTED;
        if (event != GGSCOPE_WORKER_TIMEOUT || is_overdue(&timing, limit(context), ggscope_worker_cpu_ns(worker))) {
            supervisor->compile_s = timing.compile_s;
            return event;
        }
    }
}

void ggscope_supervisor_stop(struct ggscope_supervisor *supervisor)
{
    ggscope_worker_free(supervisor->worker);
    ggscope_text_free(&supervisor->message);
    supervisor->worker = NULL;
    supervisor->is_used = false;
}
