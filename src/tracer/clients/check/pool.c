/* The threads that judge. While a GPU computes, they work beside it. The CPU backend's threads spin as they wait for
 * each other, so there the two take turns. */
#include "tracer/clients/check/job.h"

#include <signal.h>

#include "os/system.h"

enum {
    MOST_THREADS = 8, /* more would wait for room, and each keeps memory of its own */
    SMALL_JOB_BYTES = 1 << 20,
    /* Jobs hold up to this many times the split's largest tensor, or the least room if that is more. */
    ROOM_IN_TENSORS = 3,
    LEAST_ROOM_BYTES = 16 << 20
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_room;
    struct ggscope_check_job *first, *last;
    size_t job_count, held_bytes; /* of those that wait or are being judged */
    bool is_paused;
    int wanted_count, started_count;     /* besides the program's own thread */
    struct ggscope_reference *reference; /* of that one */
} pool;

void ggscope_check_pool_begin(int thread_count)
{
    int count = thread_count ? thread_count : ggscope_os_processor_count();

    pool = (__typeof__(pool)){ .wanted_count = (count > MOST_THREADS && !thread_count ? MOST_THREADS : count) - 1 };
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.has_work, NULL);
    pthread_cond_init(&pool.has_room, NULL);
}

static void judge(struct ggscope_check_job *job, struct ggscope_reference **reference)
{
    if (!*reference)
        *reference = ggscope_reference_new(&ggscope_checker.ggml);
    ggscope_check_job_judge(job, *reference);
    ggscope_check_job_free(job);
}

/* Lets go of the lock meanwhile. */
static void judge_next(struct ggscope_reference **reference)
{
    struct ggscope_check_job *job = pool.first;
    size_t bytes = job->held_bytes;

    pool.first = job->next;
    pthread_mutex_unlock(&pool.lock);
    judge(job, reference);
    pthread_mutex_lock(&pool.lock);
    pool.job_count--;
    pool.held_bytes -= bytes;
    pthread_cond_signal(&pool.has_room);
}

static void *work(void *unused)
{
    struct ggscope_reference *reference = NULL;

    pthread_mutex_lock(&pool.lock);
    for (;;) {
        while (!pool.first || pool.is_paused)
            pthread_cond_wait(&pool.has_work, &pool.lock);
        judge_next(&reference);
    }
    return unused;
}

/* Signals are for the program's own threads. */
static void start_thread(void)
{
    sigset_t all, theirs;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &theirs);
    if (pthread_create(&thread, NULL, work, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &theirs, NULL);
    pool.started_count++;
}

static bool is_on_processor(const struct ggscope_check_split *split)
{
    return split->device->logged->type == GGSCOPE_DEVICE_CPU || split->device->logged->type == GGSCOPE_DEVICE_ACCEL;
}

bool ggscope_check_pool_is_urgent(const struct ggscope_check_split *split, size_t bytes)
{
    return pool.wanted_count <= 0 || split->work_count == 1 || (bytes < SMALL_JOB_BYTES && !is_on_processor(split));
}

static void finish_locked(void)
{
    enum ggscope_check_activity activity = ggscope_checker.process->progress.activity;

    ggscope_checker.process->progress.activity = GGSCOPE_CHECK_JUDGING;
    pool.is_paused = false;
    if (pool.first)
        pthread_cond_broadcast(&pool.has_work);
    while (pool.first)
        judge_next(&pool.reference);
    while (pool.job_count)
        pthread_cond_wait(&pool.has_room, &pool.lock);
    ggscope_checker.process->progress.activity = activity;
}

void ggscope_check_pool_add(struct ggscope_check_job *job)
{
    size_t room = ROOM_IN_TENSORS * job->split->largest_bytes;

    if (job->is_urgent) {
        judge(job, &pool.reference);
        return;
    }
    room = room > LEAST_ROOM_BYTES ? room : LEAST_ROOM_BYTES;
    pthread_mutex_lock(&pool.lock);
    *(pool.first ? &pool.last->next : &pool.first) = job;
    pool.last = job;
    pool.job_count++;
    pool.held_bytes += job->held_bytes;
    pool.is_paused = is_on_processor(job->split);
    if (pool.started_count < pool.wanted_count && (size_t)pool.started_count < pool.job_count)
        start_thread();
    if (!pool.is_paused)
        pthread_cond_signal(&pool.has_work);
    else if (pool.held_bytes > room)
        finish_locked();
    while (pool.held_bytes > room) {
        if (pool.job_count > (size_t)pool.started_count && pool.first)
            judge_next(&pool.reference);
        else
            pthread_cond_wait(&pool.has_room, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
}

void ggscope_check_pool_finish(void)
{
    pthread_mutex_lock(&pool.lock);
    finish_locked();
    pthread_mutex_unlock(&pool.lock);
}
