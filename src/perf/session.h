/* One run of `perf`: the chosen cases on each chosen device, with the device's peaks, as rows. */
#ifndef GGSCOPE_PERF_SESSION_H
#define GGSCOPE_PERF_SESSION_H

#include "perf/measure.h"
#include "selection/selection.h"

/* Start from { 0 }, and fill in the first group. */
struct ggscope_perf_session {
    struct ggscope_perf_settings settings;
    const char *ggml_paths[2]; /* this build's, which may be NULL, and the other's, or NULL if there is none */
    struct ggscope_machine machines[2];
    bool is_selected[GGSCOPE_MAX_DEVICES]; /* of the first machine */
    struct ggscope_selection selection;
    bool has_shapes;      /* the selection is of perf/shapes.h */
    bool has_typed_cases; /* a case that makes no sense is then an error */
    bool has_workload;    /* so the cases' counts mean something */
    bool renews_peaks;
    void (*warn)(void *context, const char *message);
    void (*progress)(const char *line);

    struct ggscope_perf_rows rows;
};

/* Adds the shapes of common models that the selection's -o allows, if there are any. */
enum ggscope_status ggscope_perf_session_add_shapes(struct ggscope_perf_session *session, struct ggscope_error *err);
/* A device that does not start is an error, but the others still run. An interruption keeps the rows so far. */
enum ggscope_status ggscope_perf_session_run(struct ggscope_perf_session *session, struct ggscope_error *err);
void ggscope_perf_session_free(struct ggscope_perf_session *session);

#endif
