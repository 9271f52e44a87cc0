/* The terminal as a full screen. It is put back whatever signal ends or stops the process. */
#ifndef GGSCOPE_CLI_TOP_TERMINAL_H
#define GGSCOPE_CLI_TOP_TERMINAL_H

#include <stdbool.h>
#include <stddef.h>

struct ggscope_terminal_size {
    size_t columns, rows;
};

/* Whether standard output is a terminal that can move its cursor. */
bool ggscope_terminal_is_there(void);
/* `keys` is the descriptor to read keys from, which need not be a terminal. */
void ggscope_terminal_enter(int keys);
/* Does nothing unless it was entered. */
void ggscope_terminal_leave(void);

struct ggscope_terminal_size ggscope_terminal_size(void);
/* True once after the process was stopped, since the screen is blank then. */
bool ggscope_terminal_was_cleared(void);
/* Waits so long for a key, and gives it or 0. */
char ggscope_terminal_key(int wait_ms);

#endif
