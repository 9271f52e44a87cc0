/* Judging a source that an op writes to besides its result, as an optimiser does to its moments. */
#include "reference/job.h"
#include "reference/tally.h"

enum ggscope_status ggscope_reference_judge_update(struct ggscope_reference *reference,
                                                   const struct ggscope_operands *operands, int source,
                                                   const void *updated, struct ggscope_reference_verdict *out,
                                                   struct ggscope_error *err)
{
    struct ggscope_job job;
    enum ggscope_status status = ggscope_job_plan(&job, reference->ggml, operands->node, err);
    if (status == GGSCOPE_OK)
        status = ggscope_job_bind(&job, operands, err);
    if (status != GGSCOPE_OK)
        return status;

    struct ggscope_tensor actual = job.src[source];
    actual.data = (char *)updated;
    struct ggscope_reference_tally tally;
    ggscope_tally_start(&tally, &actual,
                        ggscope_tolerance_for(reference->ggml, job.node, job.tolerance, &actual.type, 1), true, out);
    tally.previous = job.src[source].data;
    int64_t row[4] = { 0 };
    for (bool has_row = out->total > 0; has_row; has_row = ggscope_tensor_next_row(&actual, row)) {
        for (int64_t first = 0; first < actual.ne[0]; first += GGSCOPE_SPAN) {
            struct ggscope_term terms[GGSCOPE_SPAN];
            int64_t count = ggscope_min(actual.ne[0] - first, GGSCOPE_SPAN);
            for (int64_t i = 0; i < count; i++)
                terms[i] = job.op->update(&job, source, GGSCOPE_INDEX(first + i, row[1], row[2], row[3]));
            ggscope_tally_piece(&tally, GGSCOPE_INDEX(first, row[1], row[2], row[3]), count, terms,
                                (struct ggscope_row_noise){ 0 });
        }
    }
    ggscope_tally_finish(&tally);
    return ggscope_job_finish(&job, err);
}
