/* Where a worker starts: in this program, or in a host that has libggscope-worker.so preloaded. */
#include <string.h>

#include "cli/options.h"
#include "os/takeover.h"
#include "worker/host.h"

void ggscope_serve_if_worker(int argc, char **argv)
{
    if (argc < 4 || strcmp(argv[1], GGSCOPE_WORKER_OPTION) != 0)
        return;
    const struct ggscope_command *command = strcmp(argv[2], ggscope_command_overview.name) == 0
                                                ? &ggscope_command_overview
                                                : ggscope_command_find(argv[2], NULL);
    ggscope_job job = command ? command->job : NULL;
    struct ggscope_build_use use = { job ? GGSCOPE_FEATURES_TUNING : GGSCOPE_FEATURES_DEVICES, argv[2] };
    if (job && command->features)
        use.features = command->features;
    ggscope_channel_serve(job, &use, argv + 1);
}

void ggscope_os_before_main(int argc, char **argv)
{
    if (ggscope_host_is_reached())
        ggscope_serve_if_worker(argc, argv);
}
