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

/* The size of the "FILE:LINE: " or "FILE:LINE:COLUMN: " with which an assertion starts, or 0. */
static size_t place_size(const char *line)
{
    size_t word = strcspn(line, ": \n");
    size_t digits = line[word] == ':' ? strspn(line + word + 1, "0123456789") : 0;
    size_t size = digits ? word + strspn(line + word, ":0123456789") : 0;
    return size + (size && line[size] == ' ');
}

struct words {
    const char *line, *text;
    size_t place_size, text_size;
};

/* An older ggml writes an assertion's place, its text and the newline one by one, so several threads mix them. */
static struct words read_words(const char *line)
{
    struct words words = { .line = line, .place_size = place_size(line), .text = line };
    size_t writer_count = 0;
    for (; words.place_size && strncmp(words.text, line, words.place_size) == 0; writer_count++)
        words.text += words.place_size;
    words.text_size = strcspn(words.text, "\r\n");
    const char *again = words.place_size ? memmem(words.text, words.text_size, line, words.place_size) : NULL;
    if (again)
        words.text_size = (size_t)(again - words.text);
    for (; writer_count > 1; writer_count--) {
        size_t part = words.text_size / writer_count;
        if (part * writer_count == words.text_size &&
            memcmp(words.text, words.text + part, words.text_size - part) == 0)
            words.text_size = part;
    }
    return words;
}

/* The last line that is not blank, nor what another thread wrote of the assertion before it. */
static struct words last_words(const char *log)
{
    struct words found = { 0 };
    for (; *(log += strspn(log, " \t\r\n")); log += strcspn(log, "\n")) {
        struct words next = read_words(log);
        if (!found.place_size || !found.text_size || (next.text_size && strncmp(log, found.text, found.text_size) != 0))
            found = next;
    }
    return found;
}

static void add_words(struct ggscope_text *text, const char *separator, struct words words)
{
    if (!words.line)
        return;
    /* An assertion starts with its source file's whole path on the machine that built it. */
    const char *slash = memrchr(words.line, '/', words.place_size);
    const char *place = slash ? slash + 1 : words.line;
    ggscope_text_printf(text, "%s%.*s%.*s", separator, (int)(words.line + words.place_size - place), place,
                        (int)words.text_size, words.text);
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
        struct words last = sanitizer ? read_words(sanitizer) : last_words(log);
        add_words(&text, ": ", last);
        /* CUDA's abort says only "CUDA error", after a line that says which. */
        const char *cuda = last_line_with(log, "CUDA error: ");
        if (cuda && cuda != last.line)
            add_words(&text, "; ", read_words(cuda));
    }
    ggscope_copy_string(out->text, sizeof out->text, ggscope_text_string(&text));
    ggscope_text_free(&text);
}
