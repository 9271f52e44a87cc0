/* CUDA records a graph's launches once and replays them with one call, and it reports their times later, by call.
 * This ties both back to nodes. It is logic alone, and needs no CUDA. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_REPLAY_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_REPLAY_H

#include "tracer/observe/run.h"

/* The last captures, by the executable graph that replays them. Start from { 0 }. */
struct ggscope_captures {
    struct ggscope_capture *newest;
    size_t size_bytes;
};

/* An executable graph is being launched. ggml launches a graph in the same run that captures it, so the run's launches
 * so far are its new content. If it has only made a dry run, the run gets those of the last capture. */
void ggscope_captures_launch(struct ggscope_captures *captures, const void *executable, struct ggscope_run *run);
void ggscope_captures_free(struct ggscope_captures *captures);

/* One call to the driver, and the launches that it stands for. */
struct ggscope_cuda_call {
    uint32_t id;
    uint32_t first_launch;
    uint32_t launch_count;
};

/* Something that the device did. */
struct ggscope_cuda_activity {
    uint32_t call_id;
    uint64_t order; /* among those of one replay: rises in the order of capture */
    uint64_t start_ns;
    uint64_t end_ns;
    const char *name; /* as a launch's */
};

/* Gives the run's launches their times, which do not overlap: each ends when its activity does, and starts no sooner
 * than the one before it has ended. Within a replay it starts just then, since the gap is the cost of starting it.
 *
 * `calls` rise by id; `activities` get changed. Where a replay's activities do not match its launches in number, their
 * time is left untied. The result is false if a kernel got no time. */
bool ggscope_activities_match(struct ggscope_run *run, const struct ggscope_cuda_call *calls, size_t call_count,
                              struct ggscope_cuda_activity *activities, size_t activity_count);

#endif
