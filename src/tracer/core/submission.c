#include "tracer/core/submission.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "tracer/core/device.h"
#include "tracer/core/session.h"

#define SUBMISSION_LIMIT 256
#define LAUNCH_LIMIT 32768
/* Beside a run of this length, recording its times costs nothing worth putting off. */
#define LONG_RUN_NS 20000000U

struct ggscope_submission *ggscope_submissions_next(struct ggscope_submissions *submissions, size_t node_count)
{
    struct ggscope_submission *next = submissions->spare;

    if (!next)
        next = submissions->spare = calloc(1, sizeof *next);
    return next && GGSCOPE_RESERVE(next->node_data_copy, next->node_data_capacity, node_count + 1) ? next : NULL;
}

void ggscope_submissions_queue(struct ggscope_submissions *submissions, struct ggscope_plans *plans,
                               struct ggscope_plan *plan)
{
    struct ggscope_submission *submission = submissions->spare;

    submission->node_data =
        memcpy(submission->node_data_copy, plan->node_data, plan->key.node_count * sizeof *plan->node_data);
    submission->plans = plans;
    submission->plans_generation = plans->generation;
    submission->plan = plan;
    submission->watch.run.size_class = plan->size_class; /* it may have turned out to be another */
    submissions->spare = submission->next;
    submission->next = NULL;
    submission->is_complete = false;
    *(submissions->oldest ? &submissions->newest->next : &submissions->oldest) = submission;
    submissions->newest = submission;
    submissions->count++;
    submissions->launch_count += submission->watch.run.launch_count;
}

bool ggscope_submissions_are_full(const struct ggscope_submissions *submissions)
{
    return submissions->count >= SUBMISSION_LIMIT || submissions->launch_count >= LAUNCH_LIMIT;
}

bool ggscope_submissions_are_pending(const struct ggscope_submissions *submissions)
{
    return submissions->oldest && !submissions->newest->is_complete;
}

void ggscope_submissions_complete(struct ggscope_submissions *submissions)
{
    if (!ggscope_submissions_are_pending(submissions))
        return;
    for (struct ggscope_submission *submission = submissions->oldest; submission; submission = submission->next)
        submission->is_complete = true;
}

static void note_untimed(const struct ggscope_submission *submission)
{
    char text[300];

    (void)snprintf(text, sizeof text, "Launches on %s could not be timed (%s), so its ops' times are too low.",
                   submission->device->name, submission->watch.run.why_untimed);
    ggscope_session_note(text);
}

static void emit_collected(struct ggscope_submission *submission)
{
    struct ggscope_run *run = &submission->watch.run;
    struct ggscope_samples *samples =
        submission->plans->generation == submission->plans_generation ? &submission->plan->samples : NULL;

    run->busy_is_upper_bound = run->busy_is_upper_bound || submission->compile_ns > 0;
    if (run->measures_busy)
        ggscope_samples_divide(samples, run);
    else if (run->why_untimed)
        note_untimed(submission);
    else if (samples)
        ggscope_samples_keep(samples, run);
    ggscope_submission_emit_times(submission, run->device_ns);
    GGSCOPE_EMIT(submission_timed, submission);
}

static bool can_wait(const struct ggscope_submission *submission)
{
    return submission->watch.run.measures_busy && ggscope_now_ns() - submission->watch.start_ns < LONG_RUN_NS;
}

void ggscope_submissions_collect(struct ggscope_submissions *submissions, enum ggscope_urgency urgency)
{
    struct ggscope_submission *submission;

    while ((submission = submissions->oldest) && submission->is_complete) {
        if ((urgency == GGSCOPE_WHEN_CONVENIENT && can_wait(submission)) ||
            !submission->watch.choice->observer->collect(&submission->watch, urgency == GGSCOPE_LAST_CHANCE))
            return;
        submissions->oldest = submission->next;
        submissions->count--;
        submissions->launch_count -= submission->watch.run.launch_count;
        emit_collected(submission);
        submission->next = submissions->spare;
        submissions->spare = submission;
    }
}

static void free_list(struct ggscope_submission *submission)
{
    while (submission) {
        struct ggscope_submission *next = submission->next;
        ggscope_watch_free(&submission->watch);
        free(submission->node_data_copy);
        free(submission);
        submission = next;
    }
}

void ggscope_submissions_free(struct ggscope_submissions *submissions)
{
    free_list(submissions->oldest);
    free_list(submissions->spare);
    *submissions = (struct ggscope_submissions){ 0 };
}

uint64_t ggscope_submission_emit_compiling(const struct ggscope_submission *submission)
{
    const struct ggscope_run *run = &submission->watch.run;
    uint64_t total_ns = 0;
    uint64_t start_ns = 0;

    for (const struct ggscope_launch *launch = run->launches; launch < run->launches + run->launch_count; launch++) {
        if (launch->kind == GGSCOPE_LAUNCH_COMPILE) {
            start_ns = start_ns ? start_ns : launch->start_ns;
            total_ns += launch->end_ns - launch->start_ns;
        }
    }
    if (total_ns == 0)
        return 0;

    /* The host may have compiled the next shaders meanwhile. Together they cannot have taken longer than the run. */
    uint64_t run_ns = ggscope_now_ns() - submission->watch.start_ns;
    uint64_t room_ns = run_ns > submission->compile_ns ? run_ns - submission->compile_ns : 0;
    GGSCOPE_EMIT(compiled, submission->device,
                 (struct ggscope_compiled){ 0, start_ns, total_ns < room_ns ? total_ns : room_ns });
    return total_ns;
}

void ggscope_submission_emit_times(const struct ggscope_submission *submission, uint64_t span_ns)
{
    const struct ggscope_run *run = &submission->watch.run;
    uint64_t explained_ns = submission->compile_ns + ggscope_submission_emit_compiling(submission);
    uint64_t untied_ns = 0;
    uint64_t first_ns = 0;
    uint64_t last_ns = 0;

    for (size_t i = 0; i < run->launch_count;) {
        int32_t node = run->launches[i].node;
        uint64_t start_ns = 0;
        uint64_t elapsed_ns = 0;

        /* A node's launches make one event. */
        for (; i < run->launch_count && run->launches[i].node == node; i++) {
            const struct ggscope_launch *launch = &run->launches[i];
            first_ns = first_ns ? first_ns : launch->start_ns;
            last_ns = launch->end_ns > last_ns ? launch->end_ns : last_ns;
            start_ns = start_ns ? start_ns : launch->start_ns;
            elapsed_ns += launch->kind == GGSCOPE_LAUNCH_COMPILE ? 0 : launch->end_ns - launch->start_ns;
        }
        if (node == GGSCOPE_NO_NODE)
            untied_ns += elapsed_ns;
        else
            GGSCOPE_EMIT(node_timed, submission, node, GGSCOPE_EXECUTION_RAN, start_ns, elapsed_ns);
        explained_ns += elapsed_ns;
    }
    span_ns = span_ns || run->measures_busy ? span_ns : last_ns - first_ns;
    untied_ns += span_ns > explained_ns ? span_ns - explained_ns : 0;
    GGSCOPE_EMIT(node_timed, submission, GGSCOPE_NO_NODE, GGSCOPE_EXECUTION_RAN, 0, untied_ns);
}
