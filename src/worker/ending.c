/* Putting into words how a process ended. */
#include "worker/worker.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/array.h"

/* NULL for an unusual one. */
static const char *signal_name(int number)
{
    static const char *const names[] = {
        [SIGABRT] = "SIGABRT", [SIGALRM] = "SIGALRM", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",
        [SIGHUP] = "SIGHUP",   [SIGILL] = "SIGILL",   [SIGINT] = "SIGINT",   [SIGKILL] = "SIGKILL",
        [SIGPIPE] = "SIGPIPE", [SIGQUIT] = "SIGQUIT", [SIGSEGV] = "SIGSEGV", [SIGSYS] = "SIGSYS",
        [SIGTERM] = "SIGTERM", [SIGTRAP] = "SIGTRAP", [SIGXCPU] = "SIGXCPU", [SIGXFSZ] = "SIGXFSZ",
    };
    return number > 0 && (size_t)number < GGSCOPE_COUNT(names) ? names[number] : NULL;
}

/* The last line that is not blank and holds `part`, or NULL. */
static const char *last_line_with(const char *log, const char *part)
{
    const char *found = NULL;
    while (*(log += strspn(log, " \t\r\n"))) {
        size_t length = strcspn(log, "\n");
        if (memmem(log, length, part, strlen(part)))
            found = log;
        log += length;
    }
    return found;
}

static void add_line(struct ggscope_text *text, const char *separator, const char *line)
{
    if (!line)
        return;
    /* An assertion starts with its source file's whole path on the machine that built it. */
    size_t word = strcspn(line, ": \n");
    const char *slash = line[word] == ':' && strspn(line + word + 1, "0123456789") ? memrchr(line, '/', word) : NULL;
    if (slash)
        line = slash + 1;
    ggscope_text_printf(text, "%s%.*s", separator, (int)strcspn(line, "\r\n"), line);
}

void ggscope_ending_describe(int wait_status, const char *log, struct ggscope_worker_end *out)
{
    struct ggscope_text text = { 0 };
    out->signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    out->exit_status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
    if (signal_name(out->signal))
        ggscope_text_add(&text, signal_name(out->signal));
    else if (out->signal)
        ggscope_text_printf(&text, "signal %d", out->signal);
    else
        ggscope_text_printf(&text, "exit status %d", out->exit_status);

    /* Only an abort or an exit is announced. After any other signal, the last line is about something else. */
    if (out->signal == SIGABRT || out->exit_status != 0) {
        const char *sanitizer = last_line_with(log, "SUMMARY: ");
        const char *last = sanitizer ? sanitizer : last_line_with(log, "");
        add_line(&text, ": ", last);
        /* CUDA's abort says only "CUDA error", after a line that says which. */
        const char *cuda = last_line_with(log, "CUDA error: ");
        if (cuda != last)
            add_line(&text, "; ", cuda);
    }
    ggscope_copy_string(out->text, sizeof out->text, ggscope_text_string(&text));
    ggscope_text_free(&text);
}
