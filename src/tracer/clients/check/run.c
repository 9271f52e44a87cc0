#include "tracer/clients/check/run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ggml/graph_view.h"
#include "tracer/clients/check/job.h"
#include "tracer/core/session.h"

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;

void ggscope_check_mark(const struct ggscope_check_split *split, int32_t first, int32_t end,
                        enum ggscope_check_activity activity)
{
    struct ggscope_check_progress *progress = &ggscope_checker.process->progress;

    while (first + 1 < end && !split->nodes[first].has_work)
        first++;

    const struct ggml_tensor *tensor = split->nodes[first].tensor;
    progress->activity = GGSCOPE_CHECK_JUDGING;
    progress->device = split->device->index;
    progress->moment = split->moment;
    progress->moment.order += (uint64_t)(split->first + first);
    progress->node_count = 0;
    for (int32_t i = first; i < end; i++)
        progress->node_count += split->nodes[i].has_work;
    ggscope_node_capture_placed(ggml, tensor, &progress->node);
    ggscope_copy_string(progress->tensor, sizeof progress->tensor, ggml->get_name(tensor));
    ggscope_copy_string(progress->layer_name, sizeof progress->layer_name, ggscope_check_layer_name(tensor));
    progress->activity = progress->node_count == 1 ? GGSCOPE_CHECK_IN_NODE : activity;
}

static void wait_for(struct ggml_backend *backend)
{
    if (backend)
        ggml->backend_synchronize(backend);
}

static void unlock(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* The program's abort callback is for its own run alone. */
struct muted {
    struct ggscope_cpu_callback *place, saved;
};

static struct muted mute(struct ggscope_cpu_callback *place)
{
    struct muted muted = { .place = place };

    if (place) {
        muted.saved = *place;
        place->function = NULL;
    }
    return muted;
}

static void unmute(struct muted *muted)
{
    if (muted->place && !muted->place->function)
        *muted->place = muted->saved;
}

static int compute_view(const struct ggscope_check_split *split, bool is_programs, int32_t first, int32_t end)
{
    const struct ggscope_split_call *call = split->call;
    struct ggml_backend *own = is_programs ? NULL : split->device->backend;
    GGSCOPE_CLEANUP(unmute)
    __attribute__((unused)) struct muted muted = mute(is_programs ? NULL : split->abort_callback);
    struct ggscope_graph_view view;
    struct ggml_cgraph *graph = ggscope_graph_view(ggml, call->graph, split->first + first, split->first + end, &view);
    GGSCOPE_CLEANUP(unlock) pthread_mutex_t *lock = &ggscope_checker.device_lock;

    pthread_mutex_lock(lock);
    ggscope_check_mark(split, first, end,
                       ggscope_check_next_piece(split, first) < end ? GGSCOPE_CHECK_IN_SPLIT : GGSCOPE_CHECK_IN_NODE);

    int status = own ? ggml->backend_graph_compute(own, graph) : call->compute(graph, call->user);
    wait_for(own ? NULL : call->split->backend->handle);
    ggscope_checker.process->progress.activity = GGSCOPE_CHECK_JUDGING;
    return status;
}

bool ggscope_check_compute(const struct ggscope_check_split *split, int32_t first, int32_t end)
{
    return first == end || compute_view(split, false, first, end) == GGSCOPE_GGML_SUCCESS;
}

bool ggscope_check_compute_pieces(const struct ggscope_check_split *split, int32_t first, int32_t end)
{
    bool is_done = true;

    for (int32_t piece = ggscope_check_next_piece(split, first - 1); piece < end && is_done;) {
        int32_t next = ggscope_check_next_piece(split, piece);
        is_done = ggscope_check_compute(split, piece, next);
        piece = next;
    }
    return is_done;
}

void ggscope_check_rewind(const struct ggscope_check_split *split)
{
    ggscope_check_restore(&split->written, split->images[GGSCOPE_IMAGE_START]);
}

void ggscope_check_save_results(const struct ggscope_check_split *split, int32_t end, enum ggscope_check_image image)
{
    for (int32_t i = 0; i < end; i++) {
        struct ggscope_check_ranges writes = { .items = split->writes.items + split->nodes[i].first_write,
                                               .count = split->nodes[i].write_count };
        if (ggscope_check_is_live(split, i, end))
            ggscope_check_save(&writes, split->images[image]);
    }
}

static bool is_all_of_call(const struct ggscope_check_split *split)
{
    return split->count == split->call->split->node_count;
}

/* The program's own call. */
static int compute_whole(struct ggscope_check_split *split)
{
    if (!is_all_of_call(split))
        return compute_view(split, true, 0, split->count);
    ggscope_check_mark(split, 0, split->count, GGSCOPE_CHECK_IN_SPLIT);

    int status = split->call->compute_whole(split->call);
    ggscope_check_mark(split, 0, split->count, GGSCOPE_CHECK_IN_SPLIT); /* a GPU is not where the walk ended */
    wait_for(split->call->split->backend->handle);
    ggscope_checker.process->progress.activity = GGSCOPE_CHECK_JUDGING;
    ggscope_check_split_refresh(split);
    return status;
}

static void record(struct ggscope_check_split *split, int32_t piece, enum ggscope_check_result result,
                   const char *detail)
{
    struct ggscope_check_finding finding = ggscope_check_finding_of(split, piece);

    finding.result = result;
    finding.detail = detail;
    ggscope_check_retract(&split->nodes[piece].receipt);
    split->nodes[piece].receipt = ggscope_check_record(&finding);
    split->has_failure |= result >= GGSCOPE_CHECK_WRONG;
}

static void leave_unverified(struct ggscope_check_split *split, int32_t first, const char *why)
{
    for (int32_t piece = first; piece < split->count; piece = ggscope_check_next_piece(split, piece)) {
        if (ggscope_check_is_selected(split, piece))
            record(split, piece, GGSCOPE_CHECK_UNVERIFIED, why);
    }
}

/* A positive status says that the program's own callback stopped the graph. */
static void record_status(struct ggscope_check_split *split, int32_t piece, int status)
{
    char detail[80];

    (void)snprintf(detail, sizeof detail, "ggml_backend_graph_compute returned status %d", status);
    if (status < 0)
        record(split, piece, GGSCOPE_CHECK_FAILED, detail);
}

static uint64_t launch_count(const struct ggscope_check_split *split)
{
    const struct ggscope_backend *theirs = split->call->split->backend;

    if (!theirs->device->choice.counter)
        return 0;
    return theirs->device->choice.counter(split->device->backend ? split->device->backend : theirs->handle);
}

static int judge_piece(struct ggscope_check_split *split, int32_t piece, int32_t end)
{
    struct ggscope_check_job *job = ggscope_check_job_begin(split, piece);
    uint64_t launches_before = launch_count(split);
    int status = split->work_count == 1 ? compute_whole(split) : compute_view(split, false, piece, end);
    uint64_t launches = launch_count(split) - launches_before;

    if (!job || status != GGSCOPE_GGML_SUCCESS) {
        ggscope_check_job_free(job);
        record(split, piece, GGSCOPE_CHECK_UNVERIFIED,
               job ? "not computed: the backend stopped here" : "out of memory: the host has no room to judge it");
        return status;
    }
    if (launches == 1 && job->step_count > 1) {
        job->finding.is_fused = true;
        job->finding.fused_count = (uint32_t)job->step_count;
    }
    ggscope_check_job_add_results(job);
    ggscope_check_pool_add(job);
    return status;
}

static void forget_hashes(struct ggscope_check_split *split, int32_t first, int32_t end)
{
    for (int32_t i = first; i < end; i++) {
        if (split->nodes[i].has_work)
            split->nodes[i].target->hashed_by = -1;
    }
}

/* Runs the pieces again, to see which of them changes a result that is not its own. */
static void find_stray_write(struct ggscope_check_split *split)
{
    const struct ggscope_check_node *victim = &split->nodes[split->changed_result];
    int32_t piece = ggscope_check_next_piece(split, split->changed_result);
    size_t size = ggml->nbytes(victim->range.owner);
    char *bytes = malloc(2 * size), detail[320];

    ggscope_check_rewind(split);
    bool goes_on = bytes && ggscope_check_compute_pieces(split, 0, piece) &&
                   ggscope_check_read(victim->range.owner, 0, size, bytes);
    for (int32_t next; goes_on && piece < split->changed_until; piece = next) {
        next = ggscope_check_next_piece(split, piece);
        goes_on =
            ggscope_check_compute(split, piece, next) && ggscope_check_read(victim->range.owner, 0, size, bytes + size);
        if (!goes_on || memcmp(bytes, bytes + size, size) == 0)
            continue;

        bool is_planned = ggscope_check_is_written(split, &victim->range, piece, next);
        (void)snprintf(detail, sizeof detail, "%s: it changed %s, the result of an earlier %s, which is read later",
                       is_planned ? "result in a tensor that is in use" : "write outside its result",
                       ggml->get_name(victim->tensor), ggml->op_desc(victim->tensor));
        record(split, piece, GGSCOPE_CHECK_WRONG, detail);
        break;
    }
    free(bytes);
}

/* The status is that of the first piece that failed, which `stopped` is then set to. */
static int judge_each(struct ggscope_check_split *split, int32_t *stopped)
{
    int status = GGSCOPE_GGML_SUCCESS;
    uint64_t kept = ggscope_checker.log->kept_order;

    for (int32_t i = 0; i < split->count; i++)
        ggscope_check_retract(&split->nodes[i].receipt);
    if (kept - split->moment.order - (uint64_t)split->first < (uint64_t)split->count)
        atomic_compare_exchange_strong(&ggscope_checker.log->kept_order, &kept, 0);
    forget_hashes(split, 0, split->count);
    split->has_failure = false;
    split->changed_until = 0;
    for (int32_t piece = ggscope_check_next_piece(split, -1), end; piece < split->count && !status; piece = end) {
        end = ggscope_check_next_piece(split, piece);
        bool is_selected = ggscope_check_is_selected(split, piece) && !ggscope_check_skips_repeat(split, piece, end);
        status = is_selected ? judge_piece(split, piece, end) : compute_view(split, false, piece, end);
        if (!is_selected)
            forget_hashes(split, piece, end);
        *stopped = piece;
    }
    ggscope_check_pool_finish();
    return status;
}

static int judge_and_save(struct ggscope_check_split *split, int32_t *stopped)
{
    if (split->trusts_memory)
        memcpy(split->images[GGSCOPE_IMAGE_CUT], split->images[GGSCOPE_IMAGE_START], split->written.size);

    int status = judge_each(split, stopped);
    bool is_in_doubt = split->trusts_memory && split->has_failure;

    split->trusts_memory = false;
    split->device->has_failed |= split->has_failure;
    /* The node may be right, and some other have changed its source. */
    if (is_in_doubt) {
        ggscope_check_rewind(split);
        status = judge_each(split, stopped);
    }
    ggscope_check_save_results(split, split->count, GGSCOPE_IMAGE_CUT);
    if (split->changed_until)
        find_stray_write(split);
    if (status != GGSCOPE_GGML_SUCCESS)
        leave_unverified(split, ggscope_check_next_piece(split, *stopped),
                         "not computed: the backend stopped at an earlier node");
    return status;
}

bool ggscope_check_judge_pieces(struct ggscope_check_split *split)
{
    int32_t stopped = 0;

    ggscope_check_rewind(split);
    return judge_and_save(split, &stopped) == GGSCOPE_GGML_SUCCESS;
}

/* What ties the launches of the program's own call to nodes. */
static enum ggscope_attribution attribution_of(const struct ggscope_check_split *split)
{
    const struct ggscope_observer *observer = split->call->split->backend->device->choice.observer;

    return observer && is_all_of_call(split) ? observer->attribution : GGSCOPE_ATTRIBUTION_NONE;
}

/* True if the pieces have changed. */
static bool join_observed(struct ggscope_check_split *split)
{
    bool is_observed = attribution_of(split) != GGSCOPE_ATTRIBUTION_NONE;

    return ggscope_check_join_fused(split, is_observed ? split->call->split->backend->outcomes : NULL);
}

/* For a split that is new, on a backend that will show its groups. */
static int run_whole_first(struct ggscope_check_split *split)
{
    const struct ggscope_backend *backend = split->call->split->backend;

    /* A GPU dies some time after it was given the node that kills it. This unjudged run has a crash in the right place.
     */
    if (backend->device->choice.observer->collect) {
        ggscope_check_compute_pieces(split, 0, split->count);
        ggscope_check_rewind(split);
    }

    int status = compute_whole(split);
    int32_t first = ggscope_check_next_piece(split, -1), stopped = first;
    if (status != GGSCOPE_GGML_SUCCESS) {
        while (stopped < split->count && backend->outcomes[stopped].execution != GGSCOPE_EXECUTION_NOT_RUN)
            stopped = ggscope_check_next_piece(split, stopped);
        leave_unverified(split, first, "not computed: the backend did not finish the graph");
        record_status(split, stopped < split->count ? stopped : first, status);
        return status;
    }
    ggscope_check_save(&split->written, split->images[GGSCOPE_IMAGE_WHOLE]);
    join_observed(split);
    if (ggscope_check_judge_pieces(split))
        ggscope_check_reconcile(split);
    ggscope_check_restore(&split->written, split->images[GGSCOPE_IMAGE_WHOLE]);
    return status;
}

/* With the pieces first, a crash has its node, and the nodes before it are judged. */
static int run_pieces_first(struct ggscope_check_split *split)
{
    int32_t stopped = 0;
    int cut_status = judge_and_save(split, &stopped);

    ggscope_check_rewind(split);

    int status = compute_whole(split);
    record_status(split, cut_status ? stopped : ggscope_check_next_piece(split, -1), status);
    if (cut_status != GGSCOPE_GGML_SUCCESS || status != GGSCOPE_GGML_SUCCESS)
        return status;
    ggscope_check_save(&split->written, split->images[GGSCOPE_IMAGE_WHOLE]);

    bool has_run = join_observed(split);
    if (!has_run || ggscope_check_judge_pieces(split))
        has_run |= ggscope_check_reconcile(split);
    if (has_run)
        ggscope_check_restore(&split->written, split->images[GGSCOPE_IMAGE_WHOLE]);
    return status;
}

/* NULL if the starting state was saved. */
static const char *save_start(struct ggscope_check_split *split)
{
    struct ggscope_graph_view view;

    if (!ggscope_graph_view(ggml, split->call->graph, 0, 0, &view))
        return "cannot be cut: this ggml lays out its graphs in an unknown way";
    if (split->written.size > ggscope_checker.log->settings.memory_limit_bytes)
        return "over the memory limit: its graph overwrites more than --memory-limit, which must be saved to run it "
               "twice";
    for (size_t i = 0; i < split->written.count; i++) {
        const struct ggml_tensor *owner = split->written.items[i].owner;
        if (!owner->data || ggscope_check_is_write_only(owner))
            return "cannot be cut: its graph writes to memory that cannot be read";
    }
    for (size_t i = 0; i <= GGSCOPE_IMAGE_CUT; i++) {
        if (!(split->images[i] = malloc(split->written.size + 1)))
            return "out of memory: the host has no room to save what its graph overwrites";
    }
    ggscope_check_save(&split->written, split->images[GGSCOPE_IMAGE_START]);
    return NULL;
}

int ggscope_check_split_run(struct ggscope_check_split *split)
{
    int32_t first = ggscope_check_next_piece(split, -1), selected = first;

    while (selected < split->count && !ggscope_check_is_selected(split, selected))
        selected = ggscope_check_next_piece(split, selected);
    if (selected == split->count)
        return compute_whole(split);
    if (split->work_count == 1) {
        int status = judge_each(split, &first);
        record_status(split, first, status);
        return status;
    }

    const char *obstacle = save_start(split);
    if (obstacle) {
        leave_unverified(split, first, obstacle);
        return compute_whole(split);
    }

    bool is_walked =
        attribution_of(split) == GGSCOPE_ATTRIBUTION_WALK || attribution_of(split) == GGSCOPE_ATTRIBUTION_SPANS;
    bool is_known = ggscope_check_join_known(split);
    split->trusts_memory = is_known && split->written.items[0].space && !split->device->has_failed &&
                           !*ggscope_checker.log->settings.ops && !ggscope_checker.log->settings.repeats_ns;
    return is_known || !is_walked ? run_pieces_first(split) : run_whole_first(split);
}
