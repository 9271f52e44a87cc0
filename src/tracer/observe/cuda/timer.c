#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/timer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "tracer/observe/cuda/names.h"
#include "tracer/observe/cuda/replay.h"

#define BUFFER_BYTES ((size_t)256 << 10)

struct ggscope_cuda_timer {
    struct ggscope_cuda_timer *next;
    struct ggscope_cuda_call *calls;
    size_t call_count;
    size_t call_capacity;
    struct ggscope_cuda_activity *activities;
    size_t activity_count;
    size_t activity_capacity;
    bool is_running;        /* the device is not known to have finished the run */
    uint64_t flush_count;   /* as it was when that became known */
    uint64_t dropped_count; /* as it was when the run began */
    uint64_t shift_ns;      /* from CUPTI's clock to ours */
};

static const struct ggscope_cupti *cupti;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the timers and all that they hold */
static struct ggscope_cuda_timer *timers;
static _Atomic uint64_t dropped_count;

/* For what follows, and the timers' `is_running`. It is never taken inside `lock`. */
static pthread_mutex_t switch_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t period;
static size_t running_count;
static uint64_t flush_count; /* of those that were forced */

/* MEMCPY2 is a copy from one device to another. */
static const CUpti_ActivityKind kinds[] = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                            CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET };

static bool made_call(const struct ggscope_cuda_timer *timer, uint32_t id)
{
    size_t low = 0;
    size_t high = timer->call_count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int32_t distance = (int32_t)(id - timer->calls[middle].id);

        if (distance == 0)
            return true;
        if (distance < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

/* Later versions of these records only add fields. */
static bool read_record(const CUpti_Activity *record, struct ggscope_cuda_activity *out)
{
#define READ(type)                                                                                                 \
    *out = (struct ggscope_cuda_activity)                                                                          \
    {                                                                                                              \
        ((const type *)record)->correlationId, ((const type *)record)->graphNodeId, ((const type *)record)->start, \
            ((const type *)record)->end, NULL                                                                      \
    }
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        READ(CUpti_ActivityKernel9);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        READ(CUpti_ActivityMemcpy5);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
        READ(CUpti_ActivityMemcpyPtoP4);
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET)
        READ(CUpti_ActivityMemset4);
    else
        return false;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        out->name = ggscope_kernel_name_keep(((const CUpti_ActivityKernel9 *)record)->name);
    return true;
#undef READ
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *record_limit = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    struct ggscope_cuda_timer *timer = NULL;
    struct ggscope_cuda_activity activity;
    CUpti_Activity *record = NULL;
    size_t dropped = 0;

    (void)size;
    if (cupti->ActivityGetNumDroppedRecords(context, stream, &dropped) == CUPTI_SUCCESS)
        dropped_count += dropped;
    pthread_mutex_lock(&lock);
    while (cupti->ActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
        if (!read_record(record, &activity))
            continue;
        if (!timer || !made_call(timer, activity.call_id)) {
            for (timer = timers; timer && !made_call(timer, activity.call_id);)
                timer = timer->next;
        }
        if (timer && GGSCOPE_RESERVE(timer->activities, timer->activity_capacity, timer->activity_count + 1))
            timer->activities[timer->activity_count++] = activity;
    }
    pthread_mutex_unlock(&lock);
    free(buffer);
}

/* CUPTI forgets the callbacks when it is detached. */
static bool turn_on(void)
{
    period++;

    bool is_on = cupti->ActivityRegisterCallbacks(give_buffer, take_buffer) == CUPTI_SUCCESS;
    for (size_t i = 0; is_on && i < GGSCOPE_COUNT(kinds); i++)
        is_on = cupti->ActivityEnable(kinds[i]) == CUPTI_SUCCESS;
    return is_on;
}

bool ggscope_cuda_timing_start(const struct ggscope_cupti *library)
{
    cupti = library;
    ggscope_kernel_names_start();
    return turn_on();
}

/* It hands over the records of every device, finished or not. */
static void force_flush(void)
{
    cupti->ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    flush_count++;
}

void ggscope_cuda_timing_pause(void)
{
    pthread_mutex_lock(&switch_lock);
    if (period % 2 == 1 && running_count == 0) {
        /* Later replays would go on writing their end times into the records that CUPTI still holds. */
        force_flush();
        for (size_t i = 0; i < GGSCOPE_COUNT(kinds); i++)
            cupti->ActivityDisable(kinds[i]);
        period++;
    }
    pthread_mutex_unlock(&switch_lock);
}

uint64_t ggscope_cuda_timing_period(void)
{
    return period;
}

static void set_running(struct ggscope_cuda_timer *timer, bool is_running)
{
    if (timer->is_running && !is_running)
        timer->flush_count = flush_count;
    running_count += (size_t)is_running - (size_t)timer->is_running;
    timer->is_running = is_running;
}

void ggscope_cuda_timer_begin(struct ggscope_cuda_timer *timer)
{
    pthread_mutex_lock(&lock);
    timer->call_count = timer->activity_count = 0;
    pthread_mutex_unlock(&lock);
    cupti->GetTimestamp(&timer->shift_ns);
    timer->shift_ns = ggscope_now_ns() - timer->shift_ns;
    timer->dropped_count = dropped_count;
    pthread_mutex_lock(&switch_lock);
    set_running(timer, true);
    if (period % 2 == 0)
        turn_on();
    pthread_mutex_unlock(&switch_lock);
}

struct ggscope_cuda_timer *ggscope_cuda_timer_new(void)
{
    struct ggscope_cuda_timer *timer = calloc(1, sizeof *timer);

    if (!timer)
        return NULL;
    pthread_mutex_lock(&lock);
    timer->next = timers;
    timers = timer;
    pthread_mutex_unlock(&lock);
    return timer;
}

void ggscope_cuda_timer_free(struct ggscope_cuda_timer *timer)
{
    struct ggscope_cuda_timer **link = &timers;

    if (!timer)
        return;
    pthread_mutex_lock(&switch_lock);
    set_running(timer, false);
    pthread_mutex_unlock(&switch_lock);
    pthread_mutex_lock(&lock);
    while (*link != timer)
        link = &(*link)->next;
    *link = timer->next;
    pthread_mutex_unlock(&lock);
    free(timer->calls);
    free(timer->activities);
    free(timer);
}

static void add_call(struct ggscope_cuda_timer *timer, struct ggscope_cuda_call call)
{
    if (GGSCOPE_RESERVE(timer->calls, timer->call_capacity, timer->call_count + 1))
        timer->calls[timer->call_count++] = call;
}

void ggscope_cuda_timer_launch(struct ggscope_cuda_timer *timer, uint32_t id, const struct ggscope_run *run)
{
    pthread_mutex_lock(&lock);
    add_call(timer, (struct ggscope_cuda_call){ id, (uint32_t)run->launch_count - 1, 1 });
    pthread_mutex_unlock(&lock);
}

void ggscope_cuda_timer_replay(struct ggscope_cuda_timer *timer, uint32_t id, const struct ggscope_run *run)
{
    uint32_t first = 0;

    while (first < run->launch_count && run->launches[first].node == GGSCOPE_NO_NODE &&
           run->launches[first].kind == GGSCOPE_LAUNCH_TRANSFER)
        first++;
    pthread_mutex_lock(&lock);
    timer->call_count = timer->activity_count = 0;
    add_call(timer, (struct ggscope_cuda_call){ id, first, (uint32_t)run->launch_count - first });
    pthread_mutex_unlock(&lock);
}

static void shift_to_our_clock(struct ggscope_run *run, uint64_t shift_ns)
{
    for (size_t i = 0; i < run->launch_count; i++) {
        if (run->launches[i].start_ns != 0) {
            run->launches[i].start_ns += shift_ns;
            run->launches[i].end_ns += shift_ns;
        }
    }
}

static bool has_all_records(const struct ggscope_cuda_timer *timer, const struct ggscope_run *run)
{
    pthread_mutex_lock(&lock);
    bool has_all = timer->activity_count >= run->launch_count;
    pthread_mutex_unlock(&lock);
    return has_all;
}

/* While another timed run is under way, a forced flush would spoil its records. An unforced one holds back each buffer
 * that has any of those, so this run's may have to wait. */
static bool fetch_records(struct ggscope_cuda_timer *timer, const struct ggscope_run *run, bool is_last_chance)
{
    pthread_mutex_lock(&switch_lock);
    set_running(timer, false);

    bool has_all = flush_count > timer->flush_count || has_all_records(timer, run);
    if (!has_all && running_count > 0) {
        cupti->ActivityFlushAll(0);
        has_all = has_all_records(timer, run);
    }
    if (!has_all && (running_count == 0 || is_last_chance)) {
        force_flush();
        has_all = true;
    }
    pthread_mutex_unlock(&switch_lock);
    return has_all;
}

bool ggscope_cuda_timer_read(struct ggscope_cuda_timer *timer, struct ggscope_run *run, bool is_last_chance)
{
    if (!fetch_records(timer, run, is_last_chance))
        return false;
    pthread_mutex_lock(&lock);
    if (!ggscope_activities_match(run, timer->calls, timer->call_count, timer->activities, timer->activity_count))
        run->why_untimed = "CUPTI had no finished record for some of them";
    timer->call_count = timer->activity_count = 0;
    pthread_mutex_unlock(&lock);
    if (dropped_count > timer->dropped_count)
        run->why_untimed = "CUPTI dropped records";
    shift_to_our_clock(run, timer->shift_ns);
    return true;
}

#endif
