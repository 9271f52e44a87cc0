#include "results/diff.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "results/pairing.h"

/* One matrix's part in a comparison; `backend` and `device` are NULL where it has no counterpart. */
struct side {
    const struct ggscope_matrix *matrix;
    const struct ggscope_matrix_backend *backend;
    const struct ggscope_matrix_device *device;
};

enum likeness {
    SAME_NAME_AND_DESCRIPTION,
    SAME_DESCRIPTION,
    SAME_NAME,
    ONLY_DEVICE,
    UNLIKE
};

static bool has_verdict(const struct ggscope_matrix_case *answer)
{
    return answer->verdict != GGSCOPE_ROW_NOT_RUN && answer->verdict != GGSCOPE_ROW_UNSUPPORTED;
}

const char *ggscope_answer_name(const struct ggscope_matrix_case *answer, const struct ggscope_matrix_case *other)
{
    bool is_telling = answer->verdict != GGSCOPE_ROW_UNVERIFIED || (other && other->claim == answer->claim);
    if (answer->claim == GGSCOPE_CLAIM_YES)
        return has_verdict(answer) && is_telling ? ggscope_row_verdict_name(answer->verdict) : "yes";
    if (answer->claim == GGSCOPE_CLAIM_UNKNOWN)
        return "crashed";
    return answer->claim == GGSCOPE_CLAIM_NO ? "no" : "both";
}

/* 2 if it works, 1 if only some rows say so, 0 if not. */
static int standing(const struct ggscope_matrix_case *answer)
{
    if (!(answer->claim & GGSCOPE_CLAIM_YES) || ggscope_row_verdict_is_failure(answer->verdict))
        return 0;
    return answer->claim == GGSCOPE_CLAIM_YES ? 2 : 1;
}

bool ggscope_diff_is_regression(const struct ggscope_diff_change *change)
{
    return change->before && change->after && standing(change->after) < standing(change->before);
}

/* A verdict is compared only with a verdict: that a case was not computed last time is no change in the device. */
static bool differ(const struct ggscope_matrix_case *before, const struct ggscope_matrix_case *after)
{
    return before->claim != after->claim ||
           (has_verdict(before) && has_verdict(after) && before->verdict != after->verdict);
}

static bool record(struct ggscope_diff *diff, const struct side sides[2], const char *op,
                   const struct ggscope_matrix_case *before, const struct ggscope_matrix_case *after)
{
    if (before && after && !differ(before, after)) {
        diff->unchanged_count++;
        return true;
    }
    enum ggscope_diff_kind kind = !before  ? GGSCOPE_CHANGE_ADDED
                                  : !after ? GGSCOPE_CHANGE_REMOVED
                                           : GGSCOPE_CHANGE_ANSWER;
    if (!GGSCOPE_RESERVE(diff->lists[kind].items, diff->lists[kind].capacity, diff->lists[kind].count + 1))
        return false;
    const struct side *named = &sides[sides[1].device != NULL];
    struct ggscope_diff_change *change = &diff->lists[kind].items[diff->lists[kind].count++];
    *change = (struct ggscope_diff_change){
        .backend = named->backend->name,
        .device = named->device->name,
        .op = op,
        .before = before,
        .after = after,
        .latest = after ? after : before,
    };
    diff->regression_count += ggscope_diff_is_regression(change);
    return true;
}

static bool compare_op(struct ggscope_diff *diff, const struct side sides[2], const char *op,
                       struct ggscope_pairing_side lists[2])
{
    bool fine = ggscope_pair_cases(lists);
    for (size_t i = 0; fine && i < lists[1].count; i++) {
        size_t partner = lists[1].partners[i];
        fine =
            record(diff, sides, op, partner == GGSCOPE_UNPAIRED ? NULL : &lists[0].cases[partner], &lists[1].cases[i]);
    }
    for (size_t i = 0; fine && i < lists[0].count; i++) {
        if (lists[0].partners[i] == GGSCOPE_UNPAIRED)
            fine = record(diff, sides, op, &lists[0].cases[i], NULL);
    }
    free(lists[0].partners);
    free(lists[1].partners);
    return fine;
}

static bool compare_devices(struct ggscope_diff *diff, const struct side sides[2])
{
    size_t at[2] = { 0, 0 };
    for (;;) {
        const char *ops[2];
        for (size_t side = 0; side < 2; side++)
            ops[side] = sides[side].device && at[side] < sides[side].matrix->op_count
                            ? sides[side].matrix->ops[at[side]]
                            : NULL;
        const char *op = !ops[0] || (ops[1] && strcmp(ops[1], ops[0]) < 0) ? ops[1] : ops[0];
        if (!op)
            return true;
        struct ggscope_pairing_side lists[2] = { { 0 }, { 0 } };
        for (size_t side = 0; side < 2; side++) {
            if (!ops[side] || strcmp(ops[side], op) != 0)
                continue;
            const struct ggscope_matrix_entry *entry = &sides[side].device->entries[at[side]++];
            lists[side] = (struct ggscope_pairing_side){ .cases = entry->cases, .count = entry->case_count };
        }
        if (!compare_op(diff, sides, op, lists))
            return false;
    }
}

static enum likeness likeness_of(const struct side sides[2], size_t before, size_t after)
{
    const struct ggscope_matrix_device *a = &sides[0].backend->devices[before];
    const struct ggscope_matrix_device *b = &sides[1].backend->devices[after];
    bool same_name = strcasecmp(a->name, b->name) == 0;
    if (strcmp(a->description, b->description) == 0 && (same_name || *a->description))
        return same_name ? SAME_NAME_AND_DESCRIPTION : SAME_DESCRIPTION;
    if (same_name)
        return SAME_NAME;
    return sides[0].backend->device_count == 1 && sides[1].backend->device_count == 1 ? ONLY_DEVICE : UNLIKE;
}

/* Devices are compared one with one, since in a merged column a loss on one could hide behind a gain on another. */
static bool compare_backends(struct ggscope_diff *diff, struct side sides[2])
{
    size_t counts[2];
    for (size_t side = 0; side < 2; side++)
        counts[side] = sides[side].backend ? sides[side].backend->device_count : 0;
    const struct ggscope_matrix_device *partners[GGSCOPE_MATRIX_MAX_DEVICES] = { 0 };
    bool taken[GGSCOPE_MATRIX_MAX_DEVICES] = { 0 };
    for (enum likeness wanted = 0; wanted < UNLIKE; wanted++) {
        for (size_t after = 0; after < counts[1]; after++) {
            for (size_t before = 0; before < counts[0] && !partners[after]; before++) {
                if (!taken[before] && likeness_of(sides, before, after) == wanted) {
                    partners[after] = &sides[0].backend->devices[before];
                    taken[before] = true;
                }
            }
        }
    }
    bool fine = true;
    for (size_t after = 0; fine && after < counts[1]; after++) {
        sides[0].device = partners[after];
        sides[1].device = &sides[1].backend->devices[after];
        fine = compare_devices(diff, sides);
    }
    for (size_t before = 0; fine && before < counts[0]; before++) {
        sides[0].device = &sides[0].backend->devices[before];
        sides[1].device = NULL;
        fine = taken[before] || compare_devices(diff, sides);
    }
    return fine;
}

static const struct ggscope_matrix_backend *same_backend(const struct ggscope_matrix *matrix, const char *name)
{
    const struct ggscope_matrix_backend *found = ggscope_matrix_find_backend(matrix, name);
    return found && strcasecmp(found->name, name) == 0 ? found : NULL;
}

bool ggscope_diff_matrices(const struct ggscope_matrix *before, const struct ggscope_matrix *after, const char *backend,
                           struct ggscope_diff *out)
{
    struct side sides[2] = { { .matrix = before }, { .matrix = after } };
    if (backend) {
        sides[0].backend = same_backend(before, backend);
        sides[1].backend = same_backend(after, backend);
        return compare_backends(out, sides);
    }
    bool fine = true;
    for (size_t i = 0; fine && i < after->backend_count; i++) {
        sides[0].backend = same_backend(before, after->backends[i].name);
        sides[1].backend = &after->backends[i];
        fine = compare_backends(out, sides);
    }
    for (size_t i = 0; fine && i < before->backend_count; i++) {
        sides[0].backend = &before->backends[i];
        sides[1].backend = NULL;
        fine = same_backend(after, before->backends[i].name) || compare_backends(out, sides);
    }
    return fine;
}

struct ggscope_diff_group ggscope_diff_group(const struct ggscope_diff_change *first,
                                             const struct ggscope_diff_change *end)
{
    struct ggscope_diff_group group = { 0 };
    const char *examples[2] = { NULL, NULL };
    for (const struct ggscope_diff_change *at = first;
         at < end && at->device == first->device && at->backend == first->backend && at->op == first->op; at++) {
        bool is_bad =
            at->before && at->after ? ggscope_diff_is_regression(at) : !(at->latest->claim & GGSCOPE_CLAIM_YES);
        group.count++;
        group.bad_count += is_bad;
        examples[is_bad] = ggscope_plainer_params(examples[is_bad], at->latest->params);
    }
    group.example = examples[group.bad_count > 0];
    return group;
}

void ggscope_diff_free(struct ggscope_diff *diff)
{
    for (size_t kind = 0; kind < GGSCOPE_CHANGE_KINDS; kind++)
        free(diff->lists[kind].items);
    *diff = (struct ggscope_diff){ 0 };
}
