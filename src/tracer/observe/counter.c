/* Any backend that counts its own launches. One total says nothing about nodes, so the backend is stepped, unless it
 * also names the nodes of each launch. */
#include "base/clock.h"
#include "tracer/observe/observer.h"

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device);
    void *counter = reg ? ggml->backend_reg_get_proc_address(reg, "ggscope_backend_launch_count") : NULL;

    (void)timed;
    if (!counter)
        return false;

    void *set = ggml->backend_reg_get_proc_address(reg, "ggscope_backend_set_launch_callback");
    choice->observer = &ggscope_observer_counter;
    choice->counter = (uint64_t(*)(struct ggml_backend *))ggscope_os_function_at(counter);
    choice->set_launch_callback = (ggscope_launch_callback_setter)ggscope_os_function_at(set);
    choice->must_step = !set;
    choice->why = set ? NULL : "it counts its launches, but does not offer ggscope_backend_set_launch_callback";
    return true;
}

static void on_launch(void *user, struct ggml_tensor *const *nodes, int node_count, uint64_t elapsed_ns)
{
    struct ggscope_watch *watch = user;
    struct ggscope_launch *launch = ggscope_run_launch_naming(&watch->run, nodes, node_count);

    if (launch && watch->run.timed && elapsed_ns > 0) {
        launch->end_ns = ggscope_now_ns();
        launch->start_ns = launch->end_ns - elapsed_ns;
    }
}

static bool names_nodes(const struct ggscope_watch *watch)
{
    return watch->choice->set_launch_callback && watch->run.attribution == GGSCOPE_ATTRIBUTION_NAMES;
}

static void begin(struct ggscope_watch *watch)
{
    watch->mark = watch->choice->counter(watch->backend);
    if (names_nodes(watch))
        watch->choice->set_launch_callback(watch->backend, on_launch, watch, watch->run.timed);
}

static void end(struct ggscope_watch *watch)
{
    uint64_t total = watch->choice->counter(watch->backend);
    uint64_t named = watch->mark + ggscope_run_total(&watch->run);

    if (names_nodes(watch))
        watch->choice->set_launch_callback(watch->backend, NULL, NULL, false);
    /* A node that was not named may then have launched all the same. */
    if (total < named || (total > named && watch->run.attribution == GGSCOPE_ATTRIBUTION_NAMES))
        watch->run.incomplete = true;
    if (watch->run.incomplete && names_nodes(watch))
        watch->trouble = "the launches that it names differ from its count, or are for nodes that it was not given";
    if (total <= named)
        return;

    struct ggscope_launch *launch = watch->run.attribution == GGSCOPE_ATTRIBUTION_NAMES
                                        ? ggscope_run_launch_naming(&watch->run, NULL, 0)
                                        : ggscope_run_launch(&watch->run, GGSCOPE_LAUNCH_KERNEL);
    if (launch)
        launch->count = total - named;
}

const struct ggscope_observer ggscope_observer_counter = {
    .name = "counter",
    .attribution = GGSCOPE_ATTRIBUTION_NAMES,
    .needs_wait = true,
    .claim = claim,
    .begin = begin,
    .end = end,
};
