/* Ctrl-C, for commands that stop in good order. */
#include <signal.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/command.h"

static atomic_int stop_signal;

/* A second signal exits at once, unless it comes within half a second: timeout(1) sends each signal twice. */
static void on_signal(int number)
{
    static _Atomic uint64_t first_ns;
    if (atomic_exchange(&stop_signal, number) == 0)
        first_ns = ggscope_now_ns();
    else if (first_ns && ggscope_now_ns() - first_ns > 500000000)
        _Exit(128 + number);
}

void ggscope_catch_interruptions(void)
{
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

const atomic_int *ggscope_interruption(void)
{
    return &stop_signal;
}
