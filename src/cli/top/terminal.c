#include "cli/top/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/array.h"

/* The other screen, no cursor, and no wrapping of lines; and the reverse. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static const int handled[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                               SIGALRM, SIGTSTP, SIGSEGV, SIGBUS,  SIGABRT };
static struct sigaction earlier[GGSCOPE_COUNT(handled)];
static struct termios callers_modes;
static int key_descriptor = -1; /* -1 if no keys come */
static bool has_modes, is_entered;
static volatile sig_atomic_t was_cleared;

static void set_screen(bool is_full)
{
    struct termios modes = callers_modes;
    if (is_full) {
        modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        modes.c_iflag &= ~(tcflag_t)IXON;
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
    }
    if (has_modes)
        tcsetattr(STDOUT_FILENO, TCSANOW, &modes);
    _Static_assert(sizeof ENTER == sizeof LEAVE, "they share a call");
    if (write(STDOUT_FILENO, is_full ? ENTER : LEAVE, sizeof ENTER - 1) < 0)
        return; /* the terminal is gone */
}

/* Lets the signal have its usual effect with the terminal as it was. Only a stop comes back. */
static void on_signal(int number)
{
    int saved_errno = errno;
    struct sigaction own;
    set_screen(false);
    sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &own);
    raise(number);
    sigaction(number, &own, NULL);
    set_screen(true);
    was_cleared = true;
    errno = saved_errno;
}

bool ggscope_terminal_is_there(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(kind && strcmp(kind, "dumb") == 0);
}

void ggscope_terminal_enter(int keys)
{
    has_modes = tcgetattr(STDOUT_FILENO, &callers_modes) == 0;
    key_descriptor = isatty(keys) ? keys : -1;
    for (size_t i = 0; i < GGSCOPE_COUNT(handled); i++)
        if (sigaction(handled[i], NULL, &earlier[i]) == 0 && earlier[i].sa_handler != SIG_IGN)
            sigaction(handled[i], &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_NODEFER | SA_RESTART },
                      NULL);
    set_screen(true);
    is_entered = true;
}

void ggscope_terminal_leave(void)
{
    if (!is_entered)
        return;
    set_screen(false);
    for (size_t i = 0; i < GGSCOPE_COUNT(handled); i++)
        sigaction(handled[i], &earlier[i], NULL);
    is_entered = false;
}

struct ggscope_terminal_size ggscope_terminal_size(void)
{
    struct winsize window = { 0 };
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    return (struct ggscope_terminal_size){ window.ws_col ? window.ws_col : 80, window.ws_row ? window.ws_row : 24 };
}

bool ggscope_terminal_was_cleared(void)
{
    if (!was_cleared)
        return false;
    was_cleared = false;
    return true;
}

char ggscope_terminal_key(int wait_ms)
{
    struct pollfd keys = { .fd = key_descriptor, .events = POLLIN };
    char key = 0;
    if (poll(&keys, 1, wait_ms) > 0 && read(key_descriptor, &key, 1) != 1)
        key_descriptor = -1;
    return key;
}
