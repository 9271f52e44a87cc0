/* The devices that the program uses, each with its observer. They are kept to the end. */
#ifndef GGSCOPE_TRACER_CORE_DEVICE_H
#define GGSCOPE_TRACER_CORE_DEVICE_H

#include "tracer/core/client.h"
#include "tracer/observe/observer.h"

struct ggscope_tracer_device {
    struct ggscope_tracer_device *next; /* in order of first use */
    struct ggml_backend_device *handle;
    const char *name;
    enum ggscope_device_type type;

    /* Set by ggscope_devices_prepare. */
    struct ggscope_observer_choice choice;
    atomic_bool is_stepped;
    atomic_bool has_footnote; /* its observer's was passed on */
    struct ggscope_client_data data;
};

/* ggml's Meta device hands its work and its copies on to real ones, where they are traced. */
bool ggscope_device_is_meta(struct ggml_backend_device *handle);
void ggscope_device_note_hidden_by_meta(void);

/* Adds the device if it is new. NULL for a Meta device, or if memory ran out. */
struct ggscope_tracer_device *ggscope_device_get(struct ggml_backend_device *handle);

/* Chooses observers for the devices added so far, and tells the clients. The session must be open. */
void ggscope_devices_prepare(void);

/* From now on the device is stepped. */
void ggscope_device_step(struct ggscope_tracer_device *device, const char *why);

/* Every device, in order of first use. Pass NULL for the first. */
const struct ggscope_tracer_device *ggscope_device_after(const struct ggscope_tracer_device *previous);
/* The GPUs that the program has initialised, freed or not. Pass NULL for the first. */
const struct ggscope_tracer_device *ggscope_gpu_after(const struct ggscope_tracer_device *previous);

#endif
