/* A build and its devices as plain data: what a command knows of the ggml that only its workers load. */
#ifndef GGSCOPE_WORKER_MACHINE_H
#define GGSCOPE_WORKER_MACHINE_H

#include "ggml/build.h"
#include "ggml/driver.h"

struct ggscope_machine_device {
    char name[128];    /* "Vulkan0" */
    char backend[128]; /* the registry's name: "Vulkan" */
    char description[256];
    enum ggscope_device_type type;
    bool is_remote;        /* then its description is its server's HOST:PORT */
    bool accepts_anything; /* see ggml/rpc.h */
    size_t lone_index;     /* its index in a worker that is connected to no server but its own */
    /* Only with `details`: */
    uint64_t free_bytes, total_bytes;
    struct ggscope_driver driver;
    char warning[256]; /* what would surprise a user, or "" */
};

struct ggscope_machine {
    struct ggscope_identity ggml;
    struct ggscope_machine_device devices[GGSCOPE_MAX_DEVICES]; /* in the order of ggscope_build.devices */
    size_t device_count;
    char warnings[8192];     /* a line for each module that did not load */
    char idle_backends[512]; /* a line with the name of each backend that found no device */
};

void ggscope_machine_describe(const struct ggscope_build *build, bool details, struct ggscope_machine *out);

/* Reads -b: comma-separated devices or backends in any letter case; NULL selects all. A name that matches nothing is
 * an error with a suggestion. */
enum ggscope_status ggscope_machine_select(const struct ggscope_machine *machine, const char *names,
                                           bool selected[GGSCOPE_MAX_DEVICES], struct ggscope_error *err);
/* The first GPU, or else the last device, which is the CPU. */
const struct ggscope_machine_device *ggscope_machine_main_device(const struct ggscope_machine *machine);

#endif
