#include "reference/threads.h"

#include <pthread.h>
#include <stdbool.h>

struct share {
    void (*work)(void *context, int share, size_t first, size_t end);
    void *context;
    size_t first, end;
    pthread_t thread;
    int number;
    bool has_thread;
};

static void *run_share(void *argument)
{
    const struct share *share = argument;
    share->work(share->context, share->number, share->first, share->end);
    return NULL;
}

void ggscope_share_work(int thread_count, size_t count,
                        void (*work)(void *context, int share, size_t first, size_t end), void *context)
{
    struct share shares[GGSCOPE_MOST_SHARES];
    size_t parts = thread_count < 1                     ? 1
                   : thread_count > GGSCOPE_MOST_SHARES ? GGSCOPE_MOST_SHARES
                                                        : (size_t)thread_count;
    parts = parts < count ? parts : count;
    for (size_t i = 0; i < parts; i++) {
        shares[i] = (struct share){ work, context, count * i / parts, count * (i + 1) / parts, .number = (int)i };
        shares[i].has_thread = i > 0 && pthread_create(&shares[i].thread, NULL, run_share, &shares[i]) == 0;
    }
    for (size_t i = 0; i < parts; i++) {
        if (shares[i].has_thread)
            pthread_join(shares[i].thread, NULL);
        else
            run_share(&shares[i]);
    }
}
