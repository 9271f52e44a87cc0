/* Noticing that this process stood still, as after Ctrl-Z or in a paused container. A library may not take over its
 * application's signals, so a thread reads the clock now and then, and a long gap is a suspension. */
#ifndef GGSCOPE_OS_SUSPENSION_H
#define GGSCOPE_OS_SUSPENSION_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* It must not be moved while it runs. */
struct ggscope_os_suspension_watch {
    pthread_mutex_t lock;
    pthread_cond_t stopping;
    pthread_t thread;
    bool is_running;
    uint64_t last_ns, suspended_ns;
};

/* If no thread can be started, the watch sees nothing. */
void ggscope_os_suspension_start(struct ggscope_os_suspension_watch *watch);
/* The sum of the suspensions so far that lasted over a quarter of a second. */
uint64_t ggscope_os_suspension_ns(struct ggscope_os_suspension_watch *watch);
void ggscope_os_suspension_stop(struct ggscope_os_suspension_watch *watch);

#endif
