/* How much processor a process may use, and has used. */
#ifndef GGSCOPE_OS_PROCESSORS_H
#define GGSCOPE_OS_PROCESSORS_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* How many processors any of this process's threads may run on, since a runtime may pin each to one; 0 if unknown. */
int ggscope_os_processors_of_threads(void);

/* The tightest CPU quota of this process's cgroups, in thousandths of a processor; 0 if there is none. `root` stands
 * before /proc and /sys, and is "" outside tests. */
uint64_t ggscope_os_processor_quota(const char *root);

/* How many threads can run all the time: the processors allowed, or the quota's whole ones if fewer; 0 if unknown. */
int ggscope_os_usable_processors(const char *root);

/* How long this process's living threads have been ready to run with no processor free, summed; 0 if unknown. */
uint64_t ggscope_os_processor_wait_ns(void);

/* The clock of this thread's processor time, which other threads can read for as long as it lives. */
bool ggscope_os_thread_clock(clockid_t *out);
/* 0 if the thread has ended. */
uint64_t ggscope_os_thread_time_ns(clockid_t clock);

#endif
