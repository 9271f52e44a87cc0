#include "tracer/observe/cpu_spans.h"

#include <string.h>

#include "tracer/observe/work.h"

/* After which nodes ggml's graph loop calls the abort callback. Each makes fewer calls than the one before it, or else
 * the very same ones, so the number tells them apart. */
enum loop {
    AFTER_EVERY_NODE,
    SKIPS_VIEWS,
    FUSES_NORMS, /* skips views too, and makes one call for an RMS_NORM and the MUL that follows it */
    LOOP_COUNT
};

static bool has_work(const struct ggscope_run *run, int32_t node)
{
    return run->work ? run->work[node] : ggscope_has_work(run->nodes[node]);
}

static bool starts_fused_norm(const struct ggscope_run *run, int32_t node)
{
    const struct ggml_tensor *norm = run->nodes[node];
    const struct ggml_tensor *next = node + 1 < run->node_count ? run->nodes[node + 1] : NULL;

    return next && (next->src[0] == norm || next->src[1] == norm) && !(norm->flags & GGSCOPE_FLAG_OUTPUT) &&
           strcmp(ggscope_op_of(norm), "RMS_NORM") == 0 && strcmp(ggscope_op_of(next), "MUL") == 0 &&
           memcmp(norm->ne, next->ne, sizeof norm->ne) == 0;
}

/* Counts the spans that this loop would make, and if `names` is set gives the run's spans their nodes. */
static size_t follow(struct ggscope_run *run, enum loop loop, bool names)
{
    size_t count = 0;

    for (int32_t i = 0; i < run->node_count; i++) {
        bool works = has_work(run, i);

        if (!works && loop != AFTER_EVERY_NODE && !ggscope_is_empty_op(run->nodes[i]))
            continue;
        if (names) {
            run->launches[count].node = works ? i : GGSCOPE_NO_NODE;
            run->reached[i] = true;
        }
        count++;
        i += loop == FUSES_NORMS && starts_fused_norm(run, i);
    }
    return count;
}

bool ggscope_cpu_spans_predict(struct ggscope_run *run)
{
    run->unnamed_spans = 0;
    for (enum loop loop = 0; loop < LOOP_COUNT; loop++) {
        if (follow(run, loop, false) == run->launch_count) {
            follow(run, loop, true);
            return true;
        }
    }
    memset(run->reached, true, (size_t)run->node_count); /* they ran, and nothing says that any was fused */
    return false;
}
