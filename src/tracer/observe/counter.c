/* Any backend that counts its own launches. One total says nothing about nodes, so the backend is stepped. */
#include "tracer/observe/observer.h"

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device);
    void *counter = reg ? ggml->backend_reg_get_proc_address(reg, "ggscope_backend_launch_count") : NULL;

    (void)timed;
    if (!counter)
        return false;
    choice->observer = &ggscope_observer_counter;
    choice->counter = (uint64_t(*)(struct ggml_backend *))ggscope_os_function_at(counter);
    choice->must_step = true;
    choice->why = "its launch counter gives one total, which cannot be tied to nodes otherwise";
    return true;
}

static void begin(struct ggscope_watch *watch)
{
    watch->mark = watch->choice->counter(watch->backend);
}

static void end(struct ggscope_watch *watch)
{
    uint64_t total = watch->choice->counter(watch->backend);

    if (total < watch->mark)
        watch->run.incomplete = true;
    if (total <= watch->mark)
        return;

    struct ggscope_launch *launch = ggscope_run_launch(&watch->run, GGSCOPE_LAUNCH_KERNEL);
    if (launch)
        launch->count = total - watch->mark;
}

const struct ggscope_observer ggscope_observer_counter = {
    .name = "counter",
    .attribution = GGSCOPE_ATTRIBUTION_ALONE,
    .claim = claim,
    .begin = begin,
    .end = end,
};
