#include "verify/environment.h"

#include <stdio.h>
#include <stdlib.h>

#include "tracer/launches.h"
#include "worker/self.h"

bool ggscope_verify_environment_make(struct ggscope_verify_environment *out,
                                     const struct ggscope_machine_device *device)
{
    *out = (struct ggscope_verify_environment){ 0 };
    const char **setting = out->settings;
    /* Threads that spin between cases would take the processor from the judging, and from the other workers. */
    if (!getenv("OMP_WAIT_POLICY"))
        *setting++ = "OMP_WAIT_POLICY=passive";
    /* An abort would otherwise start a debugger. */
    *setting++ = "GGML_NO_BACKTRACE=1";
    /* A server takes one client at a time, and its end must not cost the other devices. */
    snprintf(out->server, sizeof out->server, GGSCOPE_RPC_VARIABLE "=%s", device->is_remote ? device->description : "");
    *setting++ = out->server;

    if (device->type == GGSCOPE_DEVICE_CPU ||
        ggscope_self_preload_settings(&out->preload, &out->sanitizer, &out->warning) != GGSCOPE_OK)
        return true;
    *setting++ = out->preload.data;
    *setting++ = out->sanitizer.data;
    *setting = GGSCOPE_OBSERVE_VARIABLE "=1";
    return !out->preload.failed && !out->sanitizer.failed;
}

void ggscope_verify_environment_free(struct ggscope_verify_environment *environment)
{
    ggscope_text_free(&environment->preload);
    ggscope_text_free(&environment->sanitizer);
}
