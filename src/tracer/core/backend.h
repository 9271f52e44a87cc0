/* What the tracer keeps for each of the program's backends. One thread holds it at a time. */
#ifndef GGSCOPE_TRACER_CORE_BACKEND_H
#define GGSCOPE_TRACER_CORE_BACKEND_H

#include <pthread.h>

#include "tracer/core/device.h"
#include "tracer/core/plan.h"
#include "tracer/core/submission.h"

struct ggscope_backend {
    struct ggscope_backend *next;
    _Atomic(const void *) key; /* NULL while it is spare */
    pthread_mutex_t lock;

    struct ggml_backend *handle; /* NULL for calls to ggml_graph_compute, which has no backend */
    struct ggscope_tracer_device *device;
    struct ggscope_client_data data;

    struct ggscope_plans plans;
    struct ggscope_submissions submissions;
    struct ggscope_node_outcome *outcomes;
    size_t outcome_capacity;
    struct ggml_context *step_context;
    struct ggml_cgraph *step_graph;
};

/* Waits for the backend's state, or makes it. With a NULL `handle`, gives some state of the CPU `device` that no other
 * thread holds. NULL if memory ran out. */
struct ggscope_backend *ggscope_backend_lock(struct ggml_backend *handle, struct ggml_backend_device *device);
/* NULL if the backend has computed nothing, or is computing on another thread. */
struct ggscope_backend *ggscope_backend_try_lock(struct ggml_backend *handle);
/* Accepts a pointer to NULL. */
void ggscope_backend_unlock(struct ggscope_backend **backend);

/* The backend's device has finished all that it was given. */
void ggscope_backend_idle(struct ggscope_backend *backend, enum ggscope_urgency urgency);
/* The program is about to free the backend. */
void ggscope_backend_retire(struct ggscope_backend *backend);

/* A graph of this node alone, good until the next call; NULL if memory ran out. */
struct ggml_cgraph *ggscope_backend_step_graph(struct ggscope_backend *backend, struct ggml_tensor *node);

#endif
