/* Standard error: warnings, remarks and the progress line. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/command.h"
#include "output/escape.h"

#define ERASE_LINE "\r\033[K"

static bool progress_shown;
static bool is_holding;
static struct ggscope_text held;

static void say(const char *prefix, const char *format, va_list arguments)
{
    struct ggscope_text text = { 0 };
    struct ggscope_text line = { 0 };
    ggscope_progress("");
    ggscope_text_vprintf(&text, format, arguments);
    ggscope_escape_console(&line, ggscope_text_string(&text));
    const char *said = text.failed || line.failed ? "out of memory" : ggscope_text_string(&line);
    if (is_holding)
        ggscope_text_printf(&held, "%s%s\n", prefix, said);
    if (!is_holding || held.failed)
        fprintf(stderr, "%s%s\n", prefix, said);
    ggscope_text_free(&text);
    ggscope_text_free(&line);
}

void ggscope_messages_hold(void)
{
    is_holding = true;
}

void ggscope_messages_release(void)
{
    is_holding = false;
    fputs(ggscope_text_string(&held), stderr);
    ggscope_text_free(&held);
}

void ggscope_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("ggscope: warning: ", format, arguments);
    va_end(arguments);
}

void ggscope_warn_callback(void *context, const char *message)
{
    (void)context;
    ggscope_warn("%s", message);
}

void ggscope_warn_lines(const char *lines)
{
    for (const char *line = lines; *(line += strspn(line, "\n")); line += strcspn(line, "\n"))
        ggscope_warn("%.*s", (int)strcspn(line, "\n"), line);
}

void ggscope_inform(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say("ggscope: ", format, arguments);
    va_end(arguments);
}

void ggscope_progress(const char *line)
{
    const char *terminal = getenv("TERM");
    if ((!line[0] && !progress_shown) || !isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    /* A line that wraps cannot be overwritten. */
    struct winsize window = { 0 };
    size_t width = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1 ? window.ws_col - 1U : 79;
    struct ggscope_text shown = { 0 };
    ggscope_escape_console(&shown, line);
    while (width > 0 && width < shown.size && (shown.data[width] & 0xc0) == 0x80)
        width--;
    ggscope_text_truncate(&shown, width);
    fprintf(stderr, ERASE_LINE "%s", ggscope_text_string(&shown));
    ggscope_text_free(&shown);
    progress_shown = line[0] != '\0';
}
