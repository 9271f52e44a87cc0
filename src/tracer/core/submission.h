/* A submission is a run from the backend's call until its times are known, which for a GPU is some time later. */
#ifndef GGSCOPE_TRACER_CORE_SUBMISSION_H
#define GGSCOPE_TRACER_CORE_SUBMISSION_H

#include "tracer/core/plan.h"
#include "tracer/observe/observer.h"

enum ggscope_urgency {
    GGSCOPE_WHEN_CONVENIENT, /* the device is idle, so what can wait until it has work again does */
    GGSCOPE_WHEN_READY,
    GGSCOPE_LAST_CHANCE /* times that are not ready are lost */
};

struct ggscope_submission {
    struct ggscope_submission *next;
    struct ggscope_watch watch;
    const struct ggscope_tracer_device *device;
    struct ggscope_client_data data; /* of this run; a client sets it when the split begins */
    /* The plan's, as they were for this run. The plan may change while the run is queued, so then they are copies. */
    struct ggscope_client_data plan_data;
    const struct ggscope_client_data *node_data;
    struct ggscope_client_data *node_data_copy;
    size_t node_data_capacity;
    struct ggscope_plans *plans;
    struct ggscope_plan *plan; /* gone if `plans` has a later generation */
    uint64_t plans_generation;
    uint64_t compile_ns; /* on the host, during the call */
    bool is_complete;    /* the device has finished it */
};

/* One backend's. Start from { 0 }. */
struct ggscope_submissions {
    struct ggscope_submission *oldest;
    struct ggscope_submission *newest;
    struct ggscope_submission *spare;
    size_t count;
    size_t launch_count;
};

/* The submission to use next, which stays the same until it is queued. NULL if memory ran out. */
struct ggscope_submission *ggscope_submissions_next(struct ggscope_submissions *submissions, size_t node_count);
void ggscope_submissions_queue(struct ggscope_submissions *submissions, struct ggscope_plans *plans,
                               struct ggscope_plan *plan);

/* Whether so much is queued that the program should wait for the device. */
bool ggscope_submissions_are_full(const struct ggscope_submissions *submissions);
bool ggscope_submissions_are_pending(const struct ggscope_submissions *submissions);
void ggscope_submissions_complete(struct ggscope_submissions *submissions);
/* Tells the clients the times of those that are complete, as far as the observer has them. */
void ggscope_submissions_collect(struct ggscope_submissions *submissions, enum ggscope_urgency urgency);
void ggscope_submissions_free(struct ggscope_submissions *submissions);

/* Tells the clients the launches' times, and as untied what they leave of `span_ns`, or if that is 0 of their own span.
 */
void ggscope_submission_emit_times(const struct ggscope_submission *submission, uint64_t span_ns);
/* The same for the compiling that was timed on the device, and gives its time. */
uint64_t ggscope_submission_emit_compiling(const struct ggscope_submission *submission);

#endif
