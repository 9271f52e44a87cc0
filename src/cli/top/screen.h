/* What `top` shows of one window of a trace. */
#ifndef GGSCOPE_CLI_TOP_SCREEN_H
#define GGSCOPE_CLI_TOP_SCREEN_H

#include "cli/report/view.h"
#include "cli/top/terminal.h"

/* Start from { 0 }. */
struct ggscope_top_frame {
    struct ggscope_trace *window; /* NULL until there is one */
    struct ggscope_report report;
    struct ggscope_advice advice;
    struct ggscope_summary ops;
};

/* Replaces the frame's content with the last `window_ns` of the trace. */
enum ggscope_status ggscope_top_frame_fill(struct ggscope_top_frame *frame, const struct ggscope_trace *trace,
                                           uint64_t window_ns, struct ggscope_error *err);
void ggscope_top_frame_free(struct ggscope_top_frame *frame);

/* Appends what redraws a terminal of that size, or with a NULL `size` a block of plain lines. `output` is the end of
 * what the program wrote, or NULL. */
void ggscope_top_draw(const struct ggscope_top_frame *frame, const struct ggscope_terminal_size *size,
                      const char *output, struct ggscope_text *out);

#endif
