#include "os/suspension.h"

#include <signal.h>
#include <time.h>

#include "base/clock.h"

#define PERIOD_NS 50000000
/* Longer than a busy scheduler or a cgroup's quota keeps a waking thread waiting. */
#define LEAST_GAP_NS 250000000

static void read_clock(struct ggscope_os_suspension_watch *watch)
{
    uint64_t now_ns = ggscope_now_ns();

    if (watch->is_running && now_ns - watch->last_ns > LEAST_GAP_NS)
        watch->suspended_ns += now_ns - watch->last_ns;
    watch->last_ns = now_ns;
}

static void *keep_watch(void *user)
{
    struct ggscope_os_suspension_watch *watch = user;

    pthread_mutex_lock(&watch->lock);
    while (watch->is_running) {
        read_clock(watch);
        uint64_t until_ns = watch->last_ns + PERIOD_NS;
        pthread_cond_timedwait(&watch->stopping, &watch->lock,
                               &(struct timespec){ (time_t)(until_ns / 1000000000), (long)(until_ns % 1000000000) });
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

void ggscope_os_suspension_start(struct ggscope_os_suspension_watch *watch)
{
    pthread_condattr_t attributes;
    sigset_t all, before;

    *watch = (struct ggscope_os_suspension_watch){ PTHREAD_MUTEX_INITIALIZER, .is_running = true,
                                                   .last_ns = ggscope_now_ns() };
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&watch->stopping, &attributes);
    pthread_condattr_destroy(&attributes);

    /* The application's signals stay with its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&watch->thread, NULL, keep_watch, watch) != 0)
        watch->is_running = false;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

uint64_t ggscope_os_suspension_ns(struct ggscope_os_suspension_watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    read_clock(watch); /* after a suspension, this thread may be the first to wake */
    uint64_t suspended_ns = watch->suspended_ns;
    pthread_mutex_unlock(&watch->lock);
    return suspended_ns;
}

void ggscope_os_suspension_stop(struct ggscope_os_suspension_watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    bool was_running = watch->is_running;
    watch->is_running = false;
    pthread_cond_signal(&watch->stopping);
    pthread_mutex_unlock(&watch->lock);
    if (was_running)
        pthread_join(watch->thread, NULL);
    pthread_cond_destroy(&watch->stopping);
}
