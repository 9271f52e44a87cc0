/* From a captured piece to its verdict in the log. The first failure is handed to the command with its inputs. */
#include "tracer/clients/check/job.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/file.h"
#include "record/kept/kept.h"

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;

static size_t list_sources(const struct ggscope_check_job *job, struct ggscope_kept_source *out)
{
    size_t count = 0;

    for (size_t step = 0; step < job->step_count; step++) {
        const struct ggscope_operands *operands = &job->steps[step].operands;
        const struct ggml_tensor *tensor = job->split->nodes[job->nodes[step].position].tensor;
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
            const struct ggscope_layout *layout = &operands->node->src[i];
            const struct ggscope_storage *storage = &operands->storage[layout->storage];
            if (tensor->src[i] && tensor->src[i] != tensor && layout->type[0] && (storage->bytes || storage->read))
                out[count++] = (struct ggscope_kept_source){ step, i, *layout, *storage };
        }
    }
    return count;
}

static void describe(const struct ggscope_check_finding *finding, struct ggscope_kept_description *out)
{
    const struct ggscope_identity *build = &ggscope_checker.process->ggml;
    const struct ggscope_check_device *device = finding->device->logged;
    struct ggscope_text params = { 0 };

    ggscope_copy_string(out->op, sizeof out->op, ggscope_check_format_case(finding, &params));
    ggscope_copy_string(out->params, sizeof out->params, ggscope_text_string(&params));
    ggscope_copy_string(out->tensor, sizeof out->tensor, ggml->get_name(finding->subject));
    ggscope_copy_string(out->detail, sizeof out->detail, finding->detail);
    (void)snprintf(out->device, sizeof out->device, "%s (%s)", device->name, device->description);
    (void)snprintf(out->ggml, sizeof out->ggml, "%s (commit %s)", build->version, build->commit);
    out->graph = finding->moment.graph;
    memcpy(out->shape, finding->subject->ne, sizeof out->shape);
    memcpy(out->focus, finding->verdict->worst, sizeof out->focus);
    ggscope_text_free(&params);
}

/* Where most outputs are wrong, the worst one says little about the cause, and the largest activation may say more. */
static void aim_at_largest(const struct ggscope_kept_source *source, float *largest,
                           struct ggscope_kept_description *out)
{
    const struct ggscope_layout *layout = &source->layout;

    if (strcmp(layout->type, "f32") != 0 || !source->storage.bytes || source->storage.constant_key)
        return;
    for (int64_t i = 0; i < ggscope_layout_elements(layout); i++) {
        const char *at = (const char *)source->storage.bytes + layout->offset;
        int64_t index[4];
        for (int64_t axis = 0, rest = i; axis < 4; rest /= layout->ne[axis++])
            at += (uint64_t)(index[axis] = rest % layout->ne[axis]) * layout->nb[axis];
        if (!(fabsf(*(const float *)at) > *largest) || isinf(*(const float *)at))
            continue;
        *largest = fabsf(*(const float *)at);
        memcpy(out->shape, layout->ne, sizeof out->shape);
        memcpy(out->focus, index, sizeof out->focus);
    }
}

static bool is_earliest(uint64_t order)
{
    uint64_t kept = ggscope_checker.log->kept_order;

    return kept == 0 || order < kept;
}

static void keep(const struct ggscope_check_job *job)
{
    struct ggscope_check_log *log = ggscope_checker.log;
    struct ggscope_kept_description *description = calloc(1, sizeof *description);
    struct ggscope_kept_source *sources = calloc(job->step_count * GGSCOPE_MAX_SRC, sizeof *sources);
    int descriptor = open(log->settings.kept_path, O_WRONLY | O_CLOEXEC);

    if (description && sources && descriptor >= 0 && ggscope_os_file_lock(descriptor, true) &&
        is_earliest(job->finding.moment.order)) {
        const struct ggscope_reference_verdict *verdict = job->finding.verdict;
        size_t count = list_sources(job, sources);
        float largest = 0;
        log->kept_order = 0;
        describe(&job->finding, description);
        for (size_t i = 0; i < count && verdict->wrong > verdict->checked / 2; i++)
            aim_at_largest(&sources[i], &largest, description);
        if (ggscope_kept_write(descriptor, ggml, description, sources, count, NULL) == GGSCOPE_OK)
            log->kept_order = job->finding.moment.order;
    }
    if (descriptor >= 0)
        close(descriptor);
    free(sources);
    free(description);
}

static void find_token(struct ggscope_check_job *job, const struct ggscope_reference_verdict *verdict)
{
    const struct ggscope_operands *operands = &job->steps[verdict->step].operands;
    const struct ggscope_layout *positions = &operands->node->src[1];
    const struct ggscope_storage *storage = &operands->storage[positions->storage];
    size_t offset = positions->offset + (size_t)verdict->worst[2] * sizeof(int32_t);
    int32_t position = -1;

    if (strcmp(operands->node->op, "ROPE") != 0 || offset + sizeof position > storage->size)
        return;
    if (storage->bytes)
        memcpy(&position, (const char *)storage->bytes + offset, sizeof position);
    else if (storage->read)
        storage->read(storage->context, offset, sizeof position, &position);
    if (position >= 0)
        job->finding.moment.first_position = job->finding.moment.last_position = position;
}

/* A write to a cache is judged without the rest of the cache, so the reference cannot tell this itself. */
static bool is_as_at_start(const struct ggscope_check_split *split, int32_t position)
{
    const struct ggscope_check_node *node = &split->nodes[position];
    const char *start = split->images[GGSCOPE_IMAGE_START];
    bool is_same = start && node->target->producer < 0 &&
                   !ggscope_check_is_written(split, &node->range, position + 1, split->count);

    for (size_t i = 0; i < node->write_count && is_same; i++) {
        const struct ggscope_check_range *range = &split->writes.items[node->first_write + i];
        size_t size = range->end - range->start;
        char *now = malloc(size);
        is_same = now && ggscope_check_read(range->owner, range->start - (uintptr_t)range->owner->data, size, now) &&
                  memcmp(now, start + range->place, size) == 0;
        free(now);
    }
    return is_same;
}

static void explain(const struct ggscope_reference_verdict *verdict, char *detail, size_t capacity)
{
    static const char *const excuses[] = {
        [GGSCOPE_NOT_FINITE_INPUT] = "input not finite: it was given NaN or infinity",
        [GGSCOPE_NOT_FINITE_RESULT] = "not finite: its inputs are finite, and its true result is not",
        [GGSCOPE_NOT_FINITE_IN_TYPE] = "too large for its type: its true result is finite, and does not fit",
    };
    bool tells_size = verdict->fault == GGSCOPE_FAULT_F16_OVERFLOW || verdict->excuse > GGSCOPE_NOT_FINITE_INPUT;
    int size = 0;

    if (verdict->judgement == GGSCOPE_JUDGED_WRONG)
        size = snprintf(detail, capacity, "%s: %s", ggscope_fault_name(verdict->fault), verdict->detail);
    else if (verdict->excuse)
        size = snprintf(detail, capacity, "%s", excuses[verdict->excuse]);
    else if (verdict->judgement == GGSCOPE_JUDGED_NO_REFERENCE)
        size = snprintf(detail, capacity, "no reference: %s", verdict->detail);
    if (tells_size && !strstr(detail, "largest"))
        (void)snprintf(detail + size, capacity - (size_t)size, "; the largest magnitude that went in is %.6g",
                       verdict->largest_input);
}

void ggscope_check_job_judge(struct ggscope_check_job *job, struct ggscope_reference *reference)
{
    const struct ggscope_reference_options options = { .checksum_above = !ggscope_checker.log->settings.compares_all,
                                                       .seed = ggscope_checker.log->settings.seed,
                                                       .checksums = ggscope_checker.checksums };
    struct ggscope_check_finding *finding = &job->finding;
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err = { .message = "out of memory" };
    char detail[640] = "";

    finding->result = GGSCOPE_CHECK_UNVERIFIED;
    finding->detail = job->obstacle ? job->obstacle : detail;
    if (!job->obstacle && reference &&
        ggscope_reference_judge_group(reference, job->steps, job->step_count, &options, &verdict, &err) == GGSCOPE_OK) {
        finding->verdict = &verdict;
        if (verdict.judgement != GGSCOPE_JUDGED_NO_REFERENCE)
            finding->result = verdict.judgement == GGSCOPE_JUDGED_PASS ? GGSCOPE_CHECK_PASS : GGSCOPE_CHECK_WRONG;
        if (finding->result != GGSCOPE_CHECK_PASS)
            finding->subject = job->split->nodes[job->nodes[verdict.step].position].tensor;
        if (verdict.fault == GGSCOPE_FAULT_VALUES && is_as_at_start(job->split, job->nodes[verdict.step].position))
            verdict.fault = GGSCOPE_FAULT_UNWRITTEN;
        explain(&verdict, detail, sizeof detail);
    } else {
        (void)snprintf(detail, sizeof detail, "no reference: %.500s", err.message);
    }
    if (finding->result == GGSCOPE_CHECK_WRONG) {
        job->split->has_failure = true;
        find_token(job, &verdict);
    }
    job->split->nodes[job->first].receipt = ggscope_check_record(finding);
    if (finding->result == GGSCOPE_CHECK_WRONG && is_earliest(finding->moment.order))
        keep(job);
    finding->verdict = NULL;
    finding->detail = "";
}
