/* Both ends of `ggscope tune`'s worker. A candidate that kills or hangs it is ruled out, and the rest goes on. */
#include <string.h>

#include "tune/command/run.h"

struct request {
    struct ggscope_tune_settings settings;
    size_t device;
    struct ggscope_tune_shape shape;
    struct ggscope_finding deaths[2];
};

struct reply {
    bool is_warning; /* then `err` has its text, and another reply follows */
    struct ggscope_error err;
    struct ggscope_decision decision;
    struct ggscope_setting setting;
};

/* In the memory that both sides share. The command zeroes it for each request. */
struct progress {
    atomic_uint steps;
    atomic_int running; /* an enum ggscope_side */
    atomic_bool on_has_run;
};

static void record_step(void *user, const struct ggscope_decision *so_far, enum ggscope_side side)
{
    struct progress *progress = user;

    (void)so_far;
    progress->running = side;
    progress->on_has_run = progress->on_has_run || side == GGSCOPE_ON;
    progress->steps++;
}

static void send_warning(enum ggscope_log_level level, const char *line, void *user)
{
    struct reply reply = { .is_warning = true };

    (void)level;
    ggscope_copy_string(reply.err.message, sizeof reply.err.message, line);
    ggscope_channel_send(user, &reply, sizeof reply);
}

static void serve(const struct ggscope_build *build, struct ggscope_channel *channel, const struct request *request,
                  struct ggscope_tuner **tuner, struct reply *reply)
{
    struct ggscope_tuner_options options = request->settings.options;
    struct ggscope_tune_answer *answer = NULL;

    options.cache_path = request->settings.cache_path;
    options.log = send_warning;
    options.log_user = channel;
    if (!*tuner &&
        ggscope_tuner_create(&build->ggml, build->devices[request->device], &options, tuner, &reply->err) != GGSCOPE_OK)
        return;
    (*tuner)->measures_again = request->settings.measures_again;
    (*tuner)->warms_up = true;
    (*tuner)->setup.watch = record_step;
    (*tuner)->setup.watch_user = ggscope_channel_shared(channel);
    if (ggscope_tuner_answer(*tuner, &request->shape, options.mode, request->deaths, &answer, &reply->err) ==
        GGSCOPE_OK)
        reply->decision = answer->decision;
    reply->setting = (*tuner)->setting;
}

void ggscope_tune_job(const struct ggscope_build *build, struct ggscope_channel *channel)
{
    struct ggscope_tuner *tuners[GGSCOPE_MAX_DEVICES] = { NULL };
    struct ggscope_text message = { 0 };
    struct request request;

    while (ggscope_channel_receive(channel, &message) && message.size == sizeof request) {
        struct reply reply = { 0 };
        memcpy(&request, message.data, sizeof request);
        serve(build, channel, &request, &tuners[request.device], &reply);
        ggscope_channel_send(channel, &reply, sizeof reply);
    }
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES; i++)
        ggscope_tuner_close(tuners[i]);
    ggscope_text_free(&message);
}

/* The timeout is for one step, so that a long probe is not taken for a hang. */
static struct ggscope_supervisor_limit time_limit(const void *context)
{
    const struct ggscope_tune_run *run = context;
    const struct progress *progress = ggscope_worker_shared(run->supervisor.worker);

    return (struct ggscope_supervisor_limit){ .seconds = run->settings.timeout_s, .step = progress->steps };
}

static enum ggscope_worker_event exchange(struct ggscope_tune_run *run, const struct request *request,
                                          struct reply *reply)
{
    struct ggscope_supervisor *supervisor = &run->supervisor;
    enum ggscope_worker_event event;

    memset(ggscope_worker_shared(supervisor->worker), 0, sizeof(struct progress));
    ggscope_worker_send(supervisor->worker, request, sizeof *request);
    while ((event = ggscope_supervisor_receive(supervisor, time_limit, run)) == GGSCOPE_WORKER_MESSAGE) {
        bool is_new = true;
        if (supervisor->message.size != sizeof *reply)
            continue;
        memcpy(reply, supervisor->message.data, sizeof *reply);
        if (!reply->is_warning)
            break;
        ggscope_intern_add_string(&run->warnings, reply->err.message, &is_new);
        if (is_new)
            run->warn("%s", reply->err.message);
    }
    return event;
}

static void describe_death(const struct ggscope_tune_run *run, bool has_hung, struct ggscope_finding *death)
{
    const struct ggscope_worker_end *end = has_hung ? NULL : ggscope_worker_end(run->supervisor.worker);

    if (has_hung)
        ggscope_finding_set(death, GGSCOPE_OUTCOME_HUNG, "a run did not end within %g s (--timeout)",
                            run->settings.timeout_s);
    else if (end->is_external)
        ggscope_finding_set(death, GGSCOPE_OUTCOME_FAILED, "the worker was ended from outside (%s)", end->text);
    else
        ggscope_finding_set(death, GGSCOPE_OUTCOME_CRASHED, "%s", end->text);
}

/* After a death or a hang, decides how to go on: a candidate is ruled out once the same has happened to it twice.
 * `first` has a bit for each outcome that has happened once, by side and then before either ran. False if the shape is
 * given up, and `out` then says so. */
static bool assign_blame(struct ggscope_tune_run *run, bool has_hung, struct request *request, unsigned first[3],
                         struct ggscope_decision *out)
{
    const struct progress *progress = ggscope_worker_shared(run->supervisor.worker);
    int side = has_hung ? progress->running != GGSCOPE_OFF : progress->on_has_run;
    bool is_in_candidate = progress->steps > 0 && !ggscope_finding_is_fatal(&request->deaths[side]);
    unsigned *seen = &first[is_in_candidate ? side : 2];
    struct ggscope_finding death = { 0 };

    describe_death(run, has_hung, &death);
    if (!(*seen & 1U << death.outcome)) {
        *seen |= 1U << death.outcome;
        run->warn("%s%s; trying that shape again in a fresh worker",
                  death.outcome == GGSCOPE_OUTCOME_CRASHED ? "the worker died of " : "", death.detail);
    } else if (is_in_candidate) {
        request->deaths[side] = death;
    } else {
        *out = (struct ggscope_decision){ .shape = request->shape };
        ggscope_finding_set(&out->findings[GGSCOPE_OFF], GGSCOPE_OUTCOME_FAILED,
                            "the worker ended while setting it up: %s", death.detail);
        ggscope_decide_measured(out, GGSCOPE_NOT_FASTER, 0);
        return false;
    }
    return true;
}

enum ggscope_status ggscope_tune_ask(struct ggscope_tune_run *run, size_t device, struct ggscope_tune_item *item,
                                     struct ggscope_setting *setting, struct ggscope_error *err)
{
    struct request request = { .settings = run->settings, .device = device, .shape = item->shape };
    struct reply reply = { 0 };
    unsigned first[3] = { 0 };

    for (;;) {
        if (ggscope_supervisor_start(&run->supervisor, err) != GGSCOPE_OK)
            return err->status;
        enum ggscope_worker_event event = exchange(run, &request, &reply);
        if (event == GGSCOPE_WORKER_MESSAGE)
            break;
        bool can_retry = assign_blame(run, event == GGSCOPE_WORKER_TIMEOUT, &request, first, &item->decision);
        ggscope_supervisor_stop(&run->supervisor);
        if (!can_retry)
            return GGSCOPE_OK;
    }
    if (reply.err.status != GGSCOPE_OK)
        return ggscope_fail(err, reply.err.status, "%s", reply.err.message);
    item->decision = reply.decision;
    *setting = reply.setting;
    return GGSCOPE_OK;
}
