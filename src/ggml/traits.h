/* How ggml's backends differ in ways that they cannot be asked about. Code reads a trait instead of comparing names. */
#ifndef GGSCOPE_GGML_TRAITS_H
#define GGSCOPE_GGML_TRAITS_H

#include "ggml/binding.h"

enum ggscope_driver_api {
    GGSCOPE_DRIVER_API_NONE, /* none that ggscope can query */
    GGSCOPE_DRIVER_API_VULKAN,
    GGSCOPE_DRIVER_API_CUDA
};

struct ggscope_backend_traits {
    const char *name; /* the registry's */
    enum ggscope_driver_api driver_api;
    bool survives_fork;          /* a forked process can compute on it, as on any device of the CPU type */
    bool compiles_kernels;       /* on their first use, which can take minutes */
    bool compilation_is_seen;    /* by the tracer, while it observes the backend */
    bool has_partial_clear;      /* ggml_backend_buffer_clear sets only one byte in four */
    bool lowers_clock;           /* its driver may, while the device has little to do */
    bool is_remote;              /* its devices are a server's: see ggml/rpc.h */
    bool starts_without_devices; /* so having none is no sign of trouble */
    const char *registry_symbol; /* of a backend that does not even register without a working driver; or NULL */
    const char *no_device_hint;  /* why it may have found no device; or NULL */
};

/* Ends with a row that has no name and no traits. */
extern const struct ggscope_backend_traits ggscope_traits_table[];

/* Never NULL: a backend that is not listed gets the last row. */
const struct ggscope_backend_traits *ggscope_traits_of_backend(const char *registry_name);
const struct ggscope_backend_traits *ggscope_traits_of_device(const struct ggscope_ggml *ggml,
                                                              struct ggml_backend_device *device);

#endif
