/* Device times from CUPTI's activity records, which arrive later and on any thread. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_TIMER_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_TIMER_H

#include "tracer/observe/cuda/cupti_library.h"
#include "tracer/observe/run.h"

/* Call it once. It leaves the records on. `cupti` must last. */
bool ggscope_cuda_timing_start(const struct ggscope_cupti *cupti);

/* Records slow every launch. This turns them off until the next timer begins, unless a timed run is under way. */
void ggscope_cuda_timing_pause(void);
/* Rises each time that they are turned on or off, and is odd while they are on. */
uint64_t ggscope_cuda_timing_period(void);

/* The calls and records of one run at a time. */
struct ggscope_cuda_timer;

struct ggscope_cuda_timer *ggscope_cuda_timer_new(void);
void ggscope_cuda_timer_free(struct ggscope_cuda_timer *timer);

void ggscope_cuda_timer_begin(struct ggscope_cuda_timer *timer);

/* The driver call with this correlation id made the run's last launch. */
void ggscope_cuda_timer_launch(struct ggscope_cuda_timer *timer, uint32_t id, const struct ggscope_run *run);
/* This call replays the run's launches, but for copies before its first node. Earlier calls only captured them. */
void ggscope_cuda_timer_replay(struct ggscope_cuda_timer *timer, uint32_t id, const struct ggscope_run *run);

/* As ggscope_observer.collect. */
bool ggscope_cuda_timer_read(struct ggscope_cuda_timer *timer, struct ggscope_run *run, bool is_last_chance);

#endif
