#include "ggml/guard.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

struct frame {
    sigjmp_buf landing;
    struct frame *outer;
    struct ggscope_error *err;
};

static bool installed;
static _Thread_local struct frame *innermost;

/* ggml's message starts with the source file's whole path on the machine that built it. */
static const char *without_folders(const char *message)
{
    const char *slash = memrchr(message, '/', strcspn(message, ":"));
    return slash ? slash + 1 : message;
}

static void on_ggml_abort(const char *message)
{
    if (!innermost) {
        fprintf(stderr, "%s\n", without_folders(message)); /* with a callback set, ggml prints nothing itself */
        return;
    }
    ggscope_error_set(innermost->err, GGSCOPE_ERR_GGML, "%s", without_folders(message));
    siglongjmp(innermost->landing, 1);
}

/* For builds that have no abort callback, and for builders that divide by a parameter. Both signals are raised by the
 * guarded call itself, so it is safe to format here. */
static void on_signal(int number)
{
    if (!innermost) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    ggscope_error_set(innermost->err, GGSCOPE_ERR_GGML, "ggml %s", number == SIGFPE ? "divided by zero" : "aborted");
    siglongjmp(innermost->landing, 1);
}

void ggscope_guard_install(const struct ggscope_ggml *ggml)
{
    /* SA_NODEFER leaves the signal mask alone, so that a guarded call need not save it. */
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_NODEFER };
    sigaction(SIGFPE, &action, NULL);
    if (ggml->set_abort_callback)
        ggml->set_abort_callback(on_ggml_abort);
    else
        sigaction(SIGABRT, &action, NULL);
    installed = true;
}

static struct sigaction earlier_fault_action;

/* Any other fault comes again on returning, and then has its usual effect. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (innermost && !info->si_addr) {
        ggscope_error_set(innermost->err, GGSCOPE_ERR_GGML, "it needs a function that the linker dropped");
        siglongjmp(innermost->landing, 1);
    }
    sigaction(number, &earlier_fault_action, NULL);
}

void ggscope_guard_catch_dropped_builders(void)
{
    struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER };
    sigaction(SIGSEGV, &action, &earlier_fault_action);
}

enum ggscope_status ggscope_guard_call(void (*run)(void *user), void *user, struct ggscope_error *err)
{
    if (!installed) {
        run(user);
        return GGSCOPE_OK;
    }
    struct frame frame;
    frame.outer = innermost;
    frame.err = err;
    if (sigsetjmp(frame.landing, 0) != 0) {
        innermost = frame.outer;
        return GGSCOPE_ERR_GGML;
    }
    innermost = &frame;
    run(user);
    innermost = frame.outer;
    return GGSCOPE_OK;
}
