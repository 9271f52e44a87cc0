/* Both ends of `ggscope tune`'s worker. A candidate that kills or hangs it is ruled out, and the rest goes on. */
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "cli/tune/tune.h"
#include "tune/tuner.h"

#define POLL_MS 50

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
};

/* In the memory that both sides share. The command zeroes it for each request. */
struct progress {
    atomic_uint steps;
    atomic_int running; /* an enum ggscope_side */
    atomic_bool on_has_run;
};

static void note_step(void *user, const struct ggscope_decision *so_far, enum ggscope_side side)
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
    (*tuner)->setup.watch = note_step;
    (*tuner)->setup.watch_user = ggscope_channel_shared(channel);
    if (ggscope_tuner_answer(*tuner, &request->shape, options.mode, request->deaths, &answer, &reply->err) ==
        GGSCOPE_OK)
        reply->decision = answer->decision;
}

void ggscope_tune_job(const struct ggscope_build *build, struct ggscope_channel *channel)
{
    struct ggscope_tuner *tuners[GGSCOPE_MAX_DEVICES] = { NULL };
    struct ggscope_text message = { 0 };
    struct request request;

    while (ggscope_channel_receive(channel, &message) && message.size == sizeof request) {
        struct reply reply = { 0 };
        memcpy(&request, message.data, sizeof request);
        if (request.device < build->device_count)
            serve(build, channel, &request, &tuners[request.device], &reply);
        else
            ggscope_error_set(&reply.err, GGSCOPE_ERR_GGML, "the device is gone since the worker was restarted");
        ggscope_channel_send(channel, &reply, sizeof reply);
    }
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES; i++)
        ggscope_tuner_close(tuners[i]);
    ggscope_text_free(&message);
}

static void warn_once(struct ggscope_tune_session *session, const char *line)
{
    bool is_new = true;

    ggscope_intern_add_string(&session->warnings, line, &is_new);
    if (is_new)
        ggscope_warn("%s", line);
}

/* The timeout is for one step, so that a long probe is not taken for a hang. */
static enum ggscope_worker_event exchange(struct ggscope_tune_session *session, const struct request *request,
                                          struct reply *reply)
{
    struct progress *progress = ggscope_worker_shared(session->worker);
    struct ggscope_text message = { 0 };
    enum ggscope_worker_event event;
    uint64_t step_start_ns = ggscope_now_ns();
    unsigned steps = 0;

    memset(progress, 0, sizeof *progress);
    ggscope_worker_send(session->worker, request, sizeof *request);
    while ((event = ggscope_worker_receive(session->worker, POLL_MS, &message)) != GGSCOPE_WORKER_ENDED) {
        if (event == GGSCOPE_WORKER_MESSAGE && message.size == sizeof *reply) {
            memcpy(reply, message.data, sizeof *reply);
            if (!reply->is_warning)
                break;
            warn_once(session, reply->err.message);
        } else if (progress->steps != steps) {
            steps = progress->steps;
            step_start_ns = ggscope_now_ns();
        } else if ((double)(ggscope_now_ns() - step_start_ns) / 1e9 > session->settings->timeout_s) {
            event = GGSCOPE_WORKER_TIMEOUT;
            break;
        }
    }
    ggscope_text_free(&message);
    return event;
}

/* Returns the side to blame, or -1 if no candidate had been started. */
static int examine_death(struct ggscope_tune_session *session, enum ggscope_worker_event event,
                         struct ggscope_finding *death)
{
    const struct progress *progress = ggscope_worker_shared(session->worker);

    if (event == GGSCOPE_WORKER_TIMEOUT)
        ggscope_finding_set(death, GGSCOPE_OUTCOME_HUNG, "a run did not end within %g s (--timeout)",
                            session->settings->timeout_s);
    else
        ggscope_finding_set(death, GGSCOPE_OUTCOME_CRASHED, "%s", ggscope_worker_end(session->worker)->text);
    if (progress->steps == 0)
        return -1;
    return event == GGSCOPE_WORKER_TIMEOUT ? progress->running != GGSCOPE_OFF : progress->on_has_run;
}

static void give_up(const struct ggscope_tune_shape *shape, const struct ggscope_finding *death,
                    struct ggscope_decision *out)
{
    *out = (struct ggscope_decision){ .shape = *shape };
    ggscope_finding_set(&out->findings[GGSCOPE_OFF], GGSCOPE_OUTCOME_FAILED, "the worker ended while setting it up: %s",
                        death->detail);
    ggscope_decide_measured(out, GGSCOPE_NOT_FASTER, 0);
}

enum ggscope_status ggscope_tune_ask(struct ggscope_tune_session *session, size_t device,
                                     const struct ggscope_tune_shape *shape, struct ggscope_decision *out,
                                     struct ggscope_error *err)
{
    const struct ggscope_worker_options restart = { session->call->command->name, session->call->ggml_path, NULL,
                                                    false };
    struct request request = { .settings = *session->settings, .device = device, .shape = *shape };
    struct reply reply = { 0 };

    for (;;) {
        enum ggscope_status status =
            session->worker ? GGSCOPE_OK : ggscope_worker_start(&restart, &session->worker, err);
        if (status != GGSCOPE_OK)
            return status;
        enum ggscope_worker_event event = exchange(session, &request, &reply);
        if (event == GGSCOPE_WORKER_MESSAGE)
            break;

        /* An earlier shape may have damaged the heap, so a crash counts only in a fresh worker. */
        struct ggscope_finding death = { 0 };
        bool counts = event == GGSCOPE_WORKER_TIMEOUT || !session->worker_has_probed;
        int side = examine_death(session, event, &death);
        ggscope_worker_free(session->worker);
        session->worker = NULL;
        session->worker_has_probed = false;
        if (!counts) {
            ggscope_warn("the worker died (%s); trying that shape again in a fresh one", death.detail);
        } else if (side < 0 || ggscope_finding_is_broken(&request.deaths[side])) {
            give_up(shape, &death, out);
            return GGSCOPE_OK;
        } else {
            request.deaths[side] = death;
        }
    }
    if (reply.err.status != GGSCOPE_OK)
        return ggscope_fail(err, reply.err.status, "%s", reply.err.message);
    session->worker_has_probed = session->worker_has_probed || !reply.decision.cached;
    *out = reply.decision;
    return GGSCOPE_OK;
}

void ggscope_tune_session_end(struct ggscope_tune_session *session)
{
    ggscope_worker_free(session->worker);
    ggscope_intern_free(&session->warnings);
}
