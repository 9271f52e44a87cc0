/* Which of two runs was faster in each phase, and whether by more than its graphs' times vary. */
#ifndef GGSCOPE_REPORT_SPEEDUP_H
#define GGSCOPE_REPORT_SPEEDUP_H

#include "report/report.h"

enum ggscope_winner {
    GGSCOPE_WINNER_NONE = -1,
    GGSCOPE_WINNER_A = 0,
    GGSCOPE_WINNER_B = 1
};

struct ggscope_speedup {
    const char *name;
    bool is_graph;              /* the name is a graph's number */
    bool is_per_token;          /* otherwise per graph */
    bool is_wall_time;          /* otherwise the nodes' time, which is all that a trace of version 1 has */
    double units[2];            /* tokens or graphs */
    double unit_us[2];          /* by run */
    double ratio;               /* A's over B's */
    double noise;               /* the least change, as a part, that counts; NaN if a run has too few graphs to tell */
    enum ggscope_winner winner; /* beyond that */
};

/* Start from { 0 }, and free it whatever the result. It points into the reports. */
struct ggscope_speedups {
    struct ggscope_speedup *items; /* the phases that both runs timed */
    size_t count;
    enum ggscope_winner winner; /* who won a phase and lost none */
    struct ggscope_text summary;
};

/* False if memory ran out. */
bool ggscope_speedups_make(const struct ggscope_report reports[2], struct ggscope_speedups *out);
void ggscope_speedups_free(struct ggscope_speedups *speedups);

/* Appends "generation: B is 1.52 times as fast (31.0 to 47.1 tokens/s), beyond the noise of 3%". */
void ggscope_speedup_describe(const struct ggscope_speedup *speedup, struct ggscope_text *out);

#endif
