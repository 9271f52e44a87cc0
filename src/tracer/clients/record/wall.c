#include "tracer/clients/record/wall.h"

#include "base/clock.h"
#include "os/processors.h"
#include "record/write/facts.h"
#include "tracer/core/session.h"

#define MOST_BACKENDS 64
/* A gap between calls that is shorter than this counts as work, unasked: reading a thread's clock is a system call. */
#define SHORT_GAP_NS 5000000
#define CLOCK_READING_AGE_NS 1000000
/* One that is longer is no step between two tokens or images, but something else that the program does. */
#define LONG_GAP_NS 100000000

struct occupied {
    const struct ggscope_backend *backend;
    const struct ggscope_tracer_device *device;
    struct ggscope_record_fact *fact;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct wall {
    uint64_t mark_ns; /* all time before it is counted; 0 before the first graph */
    /* The first `occupied_count` have work. The rest are kept for their facts. */
    struct occupied occupied[MOST_BACKENDS];
    size_t occupied_count;
    bool is_tracing;
    struct ggscope_record_fact *last_call, *copying, *tracer, *between, *program, *idle;
    /* The processor time of the thread that made the last call, read at most CLOCK_READING_AGE_NS before that. */
    pthread_t thread;
    clockid_t clock;
    uint64_t read_at_ns, thread_ns;
} wall;

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    wall = (struct wall){ 0 };
}

static void start(uint64_t now_ns)
{
    static bool watches_forks;
    if (!watches_forks)
        watches_forks = pthread_atfork(NULL, NULL, after_fork) == 0;
    ggscope_record_fact_set(ggscope_record_fact(NULL, GGSCOPE_FACT_FIRST_GRAPH, NULL), now_ns);
    ggscope_record_fact_add(ggscope_record_fact(NULL, GGSCOPE_FACT_EARLY_COMPILE_NS, NULL), ggscope_compile_total_ns());
    wall.last_call = ggscope_record_fact(NULL, GGSCOPE_FACT_LAST_CALL, NULL);
    wall.copying = ggscope_record_fact(NULL, GGSCOPE_FACT_COPYING_NS, NULL);
    wall.tracer = ggscope_record_fact(NULL, GGSCOPE_FACT_TRACER_NS, NULL);
    wall.between = ggscope_record_fact(NULL, GGSCOPE_FACT_BETWEEN_NS, NULL);
    wall.program = ggscope_record_fact(NULL, GGSCOPE_FACT_PROGRAM_NS, NULL);
    wall.idle = ggscope_record_fact(NULL, GGSCOPE_FACT_IDLE_NS, NULL);
    wall.mark_ns = now_ns;
}

static void add_gap(uint64_t gap_ns)
{
    uint64_t worked_ns = gap_ns;
    if (gap_ns >= SHORT_GAP_NS) {
        uint64_t thread_ns = wall.thread_ns ? ggscope_os_thread_time_ns(wall.clock) : 0;
        thread_ns = thread_ns > wall.thread_ns ? thread_ns - wall.thread_ns : 0;
        worked_ns = thread_ns < gap_ns ? thread_ns : gap_ns;
        ggscope_record_fact_add(wall.idle, gap_ns - worked_ns);
    }
    ggscope_record_fact_add(gap_ns < LONG_GAP_NS ? wall.between : wall.program, worked_ns);
}

/* A GPU that was given work may have finished long ago, so a device that computes on the host comes first. Devices that
 * work at the same time share that time. */
static void add_occupied(uint64_t elapsed_ns)
{
    size_t on_cpu = 0;
    for (size_t i = 0; i < wall.occupied_count; i++)
        on_cpu += wall.occupied[i].device->type == GGSCOPE_DEVICE_CPU;
    for (size_t i = 0; i < wall.occupied_count; i++)
        if (!on_cpu || wall.occupied[i].device->type == GGSCOPE_DEVICE_CPU)
            ggscope_record_fact_add(wall.occupied[i].fact, elapsed_ns / (on_cpu ? on_cpu : wall.occupied_count));
}

static void advance(uint64_t until_ns, bool is_copying)
{
    if (!wall.mark_ns)
        start(until_ns);
    if (until_ns <= wall.mark_ns)
        return;
    uint64_t elapsed_ns = until_ns - wall.mark_ns;
    wall.mark_ns = until_ns;
    ggscope_record_tick(until_ns);
    if (wall.occupied_count)
        add_occupied(elapsed_ns);
    else if (is_copying || wall.is_tracing)
        ggscope_record_fact_add(is_copying ? wall.copying : wall.tracer, elapsed_ns);
    else
        add_gap(elapsed_ns);
    ggscope_record_fact_raise(wall.last_call, until_ns);
}

/* Call it after a change, which may begin a gap. */
static void read_thread_clock(void)
{
    bool is_fresh = wall.read_at_ns && pthread_equal(wall.thread, pthread_self()) &&
                    wall.mark_ns - wall.read_at_ns <= CLOCK_READING_AGE_NS;
    if (wall.occupied_count || wall.is_tracing || is_fresh)
        return;
    wall.thread = pthread_self();
    wall.read_at_ns = wall.mark_ns;
    wall.thread_ns = ggscope_os_thread_clock(&wall.clock) ? ggscope_os_thread_time_ns(wall.clock) : 0;
}

void ggscope_wall_tracing(bool is_tracing)
{
    if (!ggscope_session.is_timed)
        return;
    pthread_mutex_lock(&lock);
    if (wall.is_tracing != is_tracing) {
        advance(ggscope_now_ns(), false);
        wall.is_tracing = is_tracing;
        read_thread_clock();
    }
    pthread_mutex_unlock(&lock);
}

static size_t find_occupied(const struct ggscope_backend *backend)
{
    size_t i = 0;
    while (i < wall.occupied_count && wall.occupied[i].backend != backend)
        i++;
    return i;
}

void ggscope_wall_occupy(const struct ggscope_backend *backend)
{
    if (!ggscope_session.is_timed)
        return;
    pthread_mutex_lock(&lock);
    advance(ggscope_now_ns(), false);
    struct occupied *slot = &wall.occupied[wall.occupied_count];
    if (find_occupied(backend) == wall.occupied_count && wall.occupied_count < MOST_BACKENDS) {
        if (slot->device != backend->device)
            slot->fact = ggscope_record_fact(backend->device->name, GGSCOPE_FACT_OCCUPIED_NS, NULL);
        slot->backend = backend;
        slot->device = backend->device;
        wall.occupied_count++;
    }
    wall.is_tracing = false;
    pthread_mutex_unlock(&lock);
}

void ggscope_wall_release(const struct ggscope_backend *backend)
{
    if (!ggscope_session.is_timed)
        return;
    pthread_mutex_lock(&lock);
    size_t i = find_occupied(backend);
    if (i < wall.occupied_count) { /* programs also wait for backends that have no work */
        advance(ggscope_now_ns(), false);
        wall.occupied[i] = wall.occupied[--wall.occupied_count];
        wall.is_tracing = true;
    }
    pthread_mutex_unlock(&lock);
}

void ggscope_wall_copied(uint64_t start_ns, uint64_t elapsed_ns)
{
    if (!start_ns)
        return;
    pthread_mutex_lock(&lock);
    if (wall.mark_ns) {
        advance(start_ns, false);
        advance(start_ns + elapsed_ns, true);
        read_thread_clock();
    }
    pthread_mutex_unlock(&lock);
}
