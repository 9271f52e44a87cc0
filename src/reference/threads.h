/* Sharing a range of work among threads that last for one call. */
#ifndef GGSCOPE_REFERENCE_THREADS_H
#define GGSCOPE_REFERENCE_THREADS_H

#include <stddef.h>

#define GGSCOPE_MOST_SHARES 16

/* Calls `work` on about equal parts of [0, count), numbered from 0, and returns when all are done. The caller's thread
 * takes the first part, and any for which no thread could be started. */
void ggscope_share_work(int thread_count, size_t count,
                        void (*work)(void *context, int share, size_t first, size_t end), void *context);

#endif
