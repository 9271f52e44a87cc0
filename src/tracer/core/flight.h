/* A flight is a run from the backend's call until its times are recorded, which for a GPU is some time later. */
#ifndef GGSCOPE_TRACER_CORE_FLIGHT_H
#define GGSCOPE_TRACER_CORE_FLIGHT_H

#include "tracer/core/plan.h"
#include "tracer/observe/observer.h"

struct ggscope_flight {
    struct ggscope_flight *next;
    struct ggscope_watch watch; /* each launch's `owner` is its node's site */
    struct ggscope_record_device *device;
    struct ggscope_record_split *split;
    struct ggscope_plans *plans;
    struct ggscope_plan *plan; /* gone if `plans` has a later generation */
    uint64_t plans_generation;
    uint64_t plan_version;
    uint64_t compile_ns; /* on the host, during the call */
    bool has_landed;     /* the device has finished it */
};

/* One backend's. Start from { 0 }. */
struct ggscope_flights {
    struct ggscope_flight *oldest;
    struct ggscope_flight *newest;
    struct ggscope_flight *spare;
    size_t count;
    size_t launch_count;
};

/* The flight to use next, which stays the same until it is queued. NULL if memory ran out. */
struct ggscope_flight *ggscope_flights_next(struct ggscope_flights *flights);
void ggscope_flights_queue(struct ggscope_flights *flights);

/* Whether so much is queued that the program should wait for the device. */
bool ggscope_flights_are_full(const struct ggscope_flights *flights);
bool ggscope_flights_are_airborne(const struct ggscope_flights *flights);
void ggscope_flights_land(struct ggscope_flights *flights);
/* Records those that have landed, as far as the observer has their times. */
void ggscope_flights_collect(struct ggscope_flights *flights, bool urgent);
void ggscope_flights_free(struct ggscope_flights *flights);

/* Records the launches' times, and as untied what they leave of `span_ns`, or if that is 0 of their own span. Gives
 * the untied time. */
uint64_t ggscope_flight_record(const struct ggscope_flight *flight, uint64_t span_ns);
/* Records the compiling that was timed on the device, and gives its time. */
uint64_t ggscope_flight_record_compiling(const struct ggscope_flight *flight);

#endif
