#include "os/mapping_guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

/* A handler that the program sets over ours may pass signals on to ours. Setting the same one over it again would make
 * a circle, so each time it is another function, with an earlier action of its own. */
#define HANDLER_COUNT 4

static struct sigaction earlier[HANDLER_COUNT];
static atomic_size_t used_count;
static void *_Atomic guarded;
static atomic_size_t guarded_size;

static bool replace_with_zeros(void *address, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    return mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
}

void ggscope_os_mapping_detach(void *address, size_t size)
{
    replace_with_zeros(address, size);
}

static void handle(const struct sigaction *action, int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    bool is_fault = info && info->si_code > 0; /* as opposed to one that a process sent */
    bool is_mended = is_fault && (uintptr_t)info->si_addr - (uintptr_t)guarded < guarded_size &&
                     replace_with_zeros(guarded, guarded_size);
    errno = saved_errno;
    if (is_mended || (action->sa_handler == SIG_IGN && !is_fault))
        return;
    bool is_fatal = action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN;
    if (is_fatal || (unsigned)action->sa_flags & SA_RESETHAND)
        signal(number, SIG_DFL);
    if (is_fatal)
        raise(number);
    else if (action->sa_flags & SA_SIGINFO)
        action->sa_sigaction(number, info, context);
    else
        action->sa_handler(number);
}

#define HANDLER(index)                                                     \
    static void handle_##index(int number, siginfo_t *info, void *context) \
    {                                                                      \
        handle(&earlier[index], number, info, context);                    \
    }
HANDLER(0)
HANDLER(1)
HANDLER(2)
HANDLER(3)

static void install(void)
{
    static void (*const handlers[HANDLER_COUNT])(int, siginfo_t *, void *) = { handle_0, handle_1, handle_2, handle_3 };
    struct sigaction action;
    size_t index = used_count;
    if (index == HANDLER_COUNT || sigaction(SIGBUS, NULL, &action) != 0)
        return;
    for (size_t i = 0; i < HANDLER_COUNT; i++)
        if (action.sa_sigaction == handlers[i])
            return;
    if (!atomic_compare_exchange_strong(&used_count, &index, index + 1))
        return;
    earlier[index] = action;
    action.sa_sigaction = handlers[index];
    /* Go ends a program in which any handler lacks SA_ONSTACK. */
    action.sa_flags = (action.sa_flags & (SA_NODEFER | SA_RESTART)) | SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, NULL);
}

void ggscope_os_mapping_guard(void *address, size_t size)
{
    guarded = address;
    guarded_size = size;
    install();
    /* A fault in a thread that blocks the signal kills the process, whatever the handler. */
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
}
