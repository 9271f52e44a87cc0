#include "tracer/observe/compile.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint running;
static uint64_t since_ns;
static _Atomic uint64_t total_ns;
static _Atomic uint64_t claimed_ns;
static struct ggscope_compiled unclaimed;

static void forget_parent(void)
{
    pthread_mutex_init(&lock, NULL);
    running = 0;
    claimed_ns = total_ns;
    unclaimed = (struct ggscope_compiled){ 0 };
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

void ggscope_compile_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&lock);
    if (running++ == 0)
        since_ns = ggscope_now_ns();
    pthread_mutex_unlock(&lock);
}

void ggscope_compile_end(uint64_t shader_count)
{
    pthread_mutex_lock(&lock);
    uint64_t now_ns = ggscope_now_ns();
    if (unclaimed.elapsed_ns == 0)
        unclaimed.start_ns = since_ns;
    unclaimed.count += shader_count;
    unclaimed.elapsed_ns += now_ns - since_ns;
    total_ns += now_ns - since_ns;
    since_ns = now_ns;
    running--;
    pthread_mutex_unlock(&lock);
}

bool ggscope_compile_is_running(void)
{
    return running > 0;
}

uint64_t ggscope_compile_total_ns(void)
{
    return total_ns;
}

struct ggscope_compiled ggscope_compile_claim(void)
{
    struct ggscope_compiled claimed = { 0 };

    if (claimed_ns == total_ns)
        return claimed;
    pthread_mutex_lock(&lock);
    claimed = unclaimed;
    unclaimed = (struct ggscope_compiled){ 0 };
    claimed_ns = total_ns;
    pthread_mutex_unlock(&lock);
    return claimed;
}
