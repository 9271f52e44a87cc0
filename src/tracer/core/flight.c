#include "tracer/core/flight.h"

#include <stdlib.h>

#include "base/clock.h"
#include "tracer/core/sample.h"

#define FLIGHT_LIMIT 256
#define LAUNCH_LIMIT 32768

struct ggscope_flight *ggscope_flights_next(struct ggscope_flights *flights)
{
    if (!flights->spare)
        flights->spare = calloc(1, sizeof *flights->spare);
    return flights->spare;
}

void ggscope_flights_queue(struct ggscope_flights *flights)
{
    struct ggscope_flight *flight = flights->spare;

    flights->spare = flight->next;
    flight->next = NULL;
    flight->has_landed = false;
    *(flights->oldest ? &flights->newest->next : &flights->oldest) = flight;
    flights->newest = flight;
    flights->count++;
    flights->launch_count += flight->watch.run.launch_count;
}

bool ggscope_flights_are_full(const struct ggscope_flights *flights)
{
    return flights->count >= FLIGHT_LIMIT || flights->launch_count >= LAUNCH_LIMIT;
}

bool ggscope_flights_are_airborne(const struct ggscope_flights *flights)
{
    return flights->oldest && !flights->newest->has_landed;
}

void ggscope_flights_land(struct ggscope_flights *flights)
{
    if (!ggscope_flights_are_airborne(flights))
        return;
    for (struct ggscope_flight *flight = flights->oldest; flight; flight = flight->next)
        flight->has_landed = true;
}

void ggscope_flights_collect(struct ggscope_flights *flights, bool urgent)
{
    struct ggscope_flight *flight;

    /* Once one has been waited for, the others' times are there to be had too. */
    for (; (flight = flights->oldest) && flight->has_landed; urgent = true) {
        if (!flight->watch.sight->observer->collect(&flight->watch, urgent))
            return;
        uint64_t untied_ns = ggscope_flight_record(flight, flight->watch.run.device_ns);
        if (flight->plans->generation == flight->plans_generation && flight->plan->version == flight->plan_version)
            ggscope_sample_keep(flight->plan, &flight->watch.run, untied_ns);
        flights->oldest = flight->next;
        flights->count--;
        flights->launch_count -= flight->watch.run.launch_count;
        flight->next = flights->spare;
        flights->spare = flight;
    }
}

static void free_list(struct ggscope_flight *flight)
{
    while (flight) {
        struct ggscope_flight *next = flight->next;
        ggscope_watch_free(&flight->watch);
        free(flight);
        flight = next;
    }
}

void ggscope_flights_free(struct ggscope_flights *flights)
{
    free_list(flights->oldest);
    free_list(flights->spare);
    *flights = (struct ggscope_flights){ 0 };
}

uint64_t ggscope_flight_record_compiling(const struct ggscope_flight *flight)
{
    const struct ggscope_run *run = &flight->watch.run;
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
    uint64_t run_ns = ggscope_now_ns() - flight->watch.start_ns;
    uint64_t room_ns = run_ns > flight->compile_ns ? run_ns - flight->compile_ns : 0;
    ggscope_record_compile(flight->device, 0, start_ns, total_ns < room_ns ? total_ns : room_ns);
    return total_ns;
}

uint64_t ggscope_flight_record(const struct ggscope_flight *flight, uint64_t span_ns)
{
    const struct ggscope_run *run = &flight->watch.run;
    uint64_t explained_ns = flight->compile_ns + ggscope_flight_record_compiling(flight);
    uint64_t stray_ns = 0;
    uint64_t first_ns = 0;
    uint64_t last_ns = 0;

    for (size_t i = 0; i < run->launch_count;) {
        struct ggscope_record_site *site = run->launches[i].owner;
        uint64_t start_ns = 0;
        uint64_t elapsed_ns = 0;

        /* A node's launches make one event. */
        for (int32_t node = run->launches[i].node; i < run->launch_count && run->launches[i].node == node; i++) {
            const struct ggscope_launch *launch = &run->launches[i];
            first_ns = first_ns ? first_ns : launch->start_ns;
            last_ns = launch->end_ns > last_ns ? launch->end_ns : last_ns;
            start_ns = start_ns ? start_ns : launch->start_ns;
            elapsed_ns += launch->kind == GGSCOPE_LAUNCH_COMPILE ? 0 : launch->end_ns - launch->start_ns;
        }
        ggscope_record_time(site, GGSCOPE_EVIDENCE_RAN, start_ns, elapsed_ns);
        explained_ns += elapsed_ns;
        stray_ns += site ? 0 : elapsed_ns;
    }
    span_ns = span_ns ? span_ns : last_ns - first_ns;
    stray_ns += span_ns > explained_ns ? span_ns - explained_ns : 0;
    ggscope_record_untied(flight->split, 0, 0, stray_ns);
    return stray_ns;
}
