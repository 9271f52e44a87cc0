/* Judging a group of nodes, step by step and with growing effort. */
#include "reference/group.h"

#include <stdlib.h>

/* A nonlinear op may enlarge a common factor of its inputs. */
#define SCALE_GROWTH 1.25

static int origin_of(const struct ggscope_reference_group *group, size_t index, uintptr_t id)
{
    while (id && index-- > 0) {
        const struct ggscope_operands *earlier = &group->steps[index].operands;
        if (earlier->storage[earlier->node->dst.storage].id == id)
            return (int)index;
    }
    return -1;
}

static bool has_valid_storages(const struct ggscope_node *node)
{
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i].type[0] && node->src[i].storage >= GGSCOPE_MAX_STORAGES)
            return false;
    return node->dst.storage < GGSCOPE_MAX_STORAGES;
}

static enum ggscope_status open_member(struct ggscope_reference_group *group, size_t index)
{
    const struct ggscope_reference_step *step = &group->steps[index];
    struct ggscope_reference_member *member = &group->members[index];
    member->node = *step->operands.node;
    member->operands = step->operands;
    member->operands.node = &member->node;
    if (!has_valid_storages(&member->node))
        return ggscope_fail(group->err, GGSCOPE_ERR_INPUT, "%s has too many storages", member->node.op);
    if (step->stored_columns > 0 && step->stored_columns < member->node.dst.ne[0])
        member->node.dst.ne[0] = step->stored_columns;

    bool is_open = true;
    for (size_t i = 0; i < GGSCOPE_MAX_STORAGES; i++) {
        int origin = member->origins[i] = origin_of(group, index, step->operands.storage[i].id);
        if (origin < 0) {
            member->opened[i] = step->operands.storage[i];
            is_open &= ggscope_pages_open(&member->opened[i]);
        }
        member->operands.storage[i] = origin < 0 ? member->opened[i] : group->members[origin].result;
    }
    member->result = step->result;
    member->is_stored = step->result.bytes || step->result.read;
    if (member->is_stored) {
        is_open &= ggscope_pages_open(&member->result);
    } else {
        size_t size =
            ggscope_reference_storage_size(group->reference->ggml, step->operands.node, member->node.dst.storage);
        size_t given = member->operands.storage[member->node.dst.storage].size;
        member->result.size = size > given ? size : given;
        member->result.bytes = calloc(member->result.size + 1, 1);
        member->bounds = calloc(member->result.size + 1, 1);
        is_open &= member->result.bytes && member->bounds;
    }
    return is_open ? ggscope_scan_cache_gather(group, index) : ggscope_fail_memory(group->err);
}

/* False if a read has failed. */
static bool close_member(struct ggscope_reference_member *member)
{
    if (member->without_states.bytes) {
        free(member->result.bytes);
        member->result = member->without_states;
    }
    bool is_read = ggscope_pages_close(&member->result);
    for (size_t i = 0; i < GGSCOPE_MAX_STORAGES; i++)
        is_read &= ggscope_pages_close(&member->opened[i]);
    if (!member->is_stored)
        free(member->result.bytes);
    free(member->bounds);
    free(member->scattered);
    return is_read;
}

/* The bytes of a member's result from before it ran, or NULL. */
static const struct ggscope_storage *previous_of(const struct ggscope_reference_member *member)
{
    const struct ggscope_storage *storage = &member->operands.storage[member->node.dst.storage];
    return storage->bytes && !ggscope_pages_of(storage) && !member->scattered ? storage : NULL;
}

/* Plans and binds a member's job, and works out what it inherits. Returns its own tolerance in `own`. */
static enum ggscope_status prepare(struct ggscope_reference_group *group, struct ggscope_reference_member *member,
                                   struct ggscope_job *job, struct ggscope_tolerance *own)
{
    const struct ggscope_ggml *ggml = group->reference->ggml;
    enum ggscope_status status = ggscope_job_plan(job, ggml, &member->node, group->err);
    if (status == GGSCOPE_OK)
        status = ggscope_job_bind(job, &member->operands, group->err);
    if (status != GGSCOPE_OK)
        return status;

    /* The finer tests count on the values that were drawn. Noise that is worked out from them suits any style. */
    job->is_seeded = group->options->is_seeded && (member->operands.style == GGSCOPE_INPUTS_USUAL ||
                                                   ggscope_tolerance_rules(job->op->tolerance)->gives_noise);
    for (int source = 0; source < GGSCOPE_MAX_SRC; source++)
        if (ggscope_tolerance_rules(job->op->tolerance)->scale > 0 && ggscope_job_reads(job, source) &&
            !ggscope_type_is_integer(&job->src[source].type) && member->origins[member->node.src[source].storage] >= 0)
            job->is_seeded = false;
    job->is_thorough = group->effort == GGSCOPE_EFFORT_THOROUGH && !job->is_seeded;
    member->tolerance = *own = ggscope_job_tolerance(job, ggml);
    member->row_noise = (struct ggscope_row_noise){ 0 };
    member->is_seeded = job->is_seeded;

    struct ggscope_tolerance *all = &member->tolerance;
    for (int source = 0; job->dst.type.encoding <= GGSCOPE_F64 && source < GGSCOPE_MAX_SRC; source++) {
        const struct ggscope_reference_member *origin = ggscope_member_unstored_origin(group, member, source);
        if (!origin || group->effort == GGSCOPE_EFFORT_QUICK || !ggscope_job_reads(job, source))
            continue;
        all->growing = (all->growing > 0 ? all->growing : own->relative) + SCALE_GROWTH * origin->tolerance.shrinking;
        all->shrinking =
            (all->shrinking > 0 ? all->shrinking : own->relative) + SCALE_GROWTH * origin->tolerance.shrinking;
        all->is_random |= origin->tolerance.is_random;
        member->row_noise = ggscope_row_noise_merge(member->row_noise, origin->row_noise);
        member->is_seeded &= origin->is_seeded;
    }
    return GGSCOPE_OK;
}

/* An op that works in place leaves the rest of its storage as it was. */
static void start_from_previous(const struct ggscope_reference_group *group, struct ggscope_reference_member *member)
{
    const struct ggscope_storage *previous = previous_of(member);
    int origin = member->origins[member->node.dst.storage];
    if (!previous || !member->node.dst.is_view)
        return;
    memcpy(member->result.bytes, previous->bytes, previous->size);
    if (origin >= 0 && group->members[origin].bounds)
        memcpy(member->bounds, group->members[origin].bounds, previous->size);
}

static enum ggscope_status review_result(struct ggscope_reference_group *group, struct ggscope_reference_member *member,
                                         struct ggscope_job *job, struct ggscope_storage result, const float *carried,
                                         struct ggscope_reference_verdict *out)
{
    struct ggscope_operands after = { .node = &member->node };
    after.storage[member->node.dst.storage] = result;
    enum ggscope_status status = ggscope_reference_place(&after, &member->node.dst, &job->dst, group->err);
    if (status != GGSCOPE_OK)
        return status;

    struct ggscope_review review = { group->reference, group->options, job, .inherited = member->row_noise,
                                     .constant_key =
                                         member->operands.storage[member->node.src[0].storage].constant_key };
    ggscope_tally_start(&review.tally, &job->dst, member->tolerance, member->is_seeded, out);
    const struct ggscope_storage *previous = previous_of(member);
    if (previous && previous->size >= member->node.dst.offset + ggscope_tensor_span(&job->dst))
        review.tally.previous = (const char *)previous->bytes + member->node.dst.offset;
    review.tally.carried = carried;
    if (group->effort == GGSCOPE_EFFORT_THOROUGH && !member->is_seeded &&
        !(review.tally.seen = calloc(GGSCOPE_SEEN_BYTES, 1)))
        return ggscope_fail_memory(group->err);
    status = ggscope_review_run(&review, group->err);
    free(review.tally.seen);
    return status;
}

/* Judges a member if `out` is given, and else computes it. GGSCOPE_ERR_MISSING if there is no reference. */
static enum ggscope_status run_member(struct ggscope_reference_group *group, struct ggscope_reference_member *member,
                                      struct ggscope_reference_verdict *out)
{
    struct ggscope_job job;
    struct ggscope_tolerance own;
    struct ggscope_tensor slack;
    float *carried = NULL;
    enum ggscope_status status = GGSCOPE_OK;
    if (out && strcmp(member->node.op, "SET_ROWS") == 0 && !previous_of(member))
        status = ggscope_scatter_gather(group, member);
    if (status == GGSCOPE_OK)
        status = prepare(group, member, &job, &own);
    if (status != GGSCOPE_OK)
        return status;
    if (!out && job.dst.type.block > 1)
        return ggscope_fail(group->err, GGSCOPE_ERR_MISSING, "a fused %s has a quantised result", member->node.op);
    if (group->effort != GGSCOPE_EFFORT_QUICK)
        status = ggscope_carry_bounds(group, member, &job, &slack, &carried);

    if (status == GGSCOPE_OK && out) {
        struct ggscope_storage rows = { .bytes = member->scattered, .size = member->node.dst.nb[1] };
        status = review_result(group, member, &job, member->scattered ? rows : member->result, carried, out);
    } else if (status == GGSCOPE_OK) {
        start_from_previous(group, member);
        if ((status = ggscope_carry_compute(group, member, &job, own, carried)) == GGSCOPE_OK)
            status = ggscope_job_finish(&job, group->err);
    }
    group->peak = ggscope_larger(job.peak, group->peak);
    free(carried);
    return status;
}

/* Keeps the verdict that says most: a wrong one, then one with no reference, then the nearest to its tolerance. */
static void merge(struct ggscope_reference_verdict *all, const struct ggscope_reference_verdict *one, bool is_first)
{
    struct ggscope_reference_verdict sum = *all;
    if (is_first || one->judgement == GGSCOPE_JUDGED_WRONG ||
        (all->judgement == GGSCOPE_JUDGED_PASS && !all->excuse &&
         (one->judgement != GGSCOPE_JUDGED_PASS || one->excuse ||
          one->error * all->tolerance >= all->error * one->tolerance)))
        *all = *one;
    if (is_first)
        return;
    all->total = sum.total + one->total;
    all->checked = sum.checked + one->checked;
    all->checksummed = sum.checksummed + one->checksummed;
}

static enum ggscope_status run_members(struct ggscope_reference_group *group, enum ggscope_effort effort,
                                       struct ggscope_reference_verdict *out)
{
    group->effort = effort;
    ggscope_verdict_none(out, "no result was stored");
    bool is_first = true;
    for (size_t i = 0; i < group->count && out->judgement != GGSCOPE_JUDGED_WRONG; i++) {
        struct ggscope_reference_member *member = &group->members[i];
        struct ggscope_reference_verdict verdict;
        enum ggscope_status status = run_member(group, member, member->is_stored ? &verdict : NULL);
        if (status == GGSCOPE_ERR_MISSING)
            ggscope_verdict_none(&verdict, group->err->message);
        else if (status != GGSCOPE_OK)
            return status;
        else if (!member->is_stored)
            continue;
        else if (member->scattered)
            ggscope_scatter_translate(group, i, &verdict);
        verdict.step = i;
        if (status == GGSCOPE_OK)
            ggscope_verdict_diagnose(group, &verdict);
        merge(out, &verdict, is_first);
        is_first = false;
        /* Later members can be judged on what the device stored, but not on what nobody knows. */
        if (status != GGSCOPE_OK && !member->is_stored)
            break;
    }
    return GGSCOPE_OK;
}

/* Whether a member adds something from outside the group to all of the result of the member before it. */
static bool adds_bias(const struct ggscope_reference_group *group, size_t index)
{
    const struct ggscope_reference_member *member = &group->members[index];
    const struct ggscope_layout *before = &member[-1].node.dst;
    const struct ggscope_node *node = &member->node;
    int uses = 0;
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++) {
        const struct ggscope_layout *source = &node->src[i];
        int origin = source->type[0] ? member->origins[source->storage] : -1;
        bool is_whole = origin == (int)index - 1 && source->offset == before->offset &&
                        ggscope_layout_is_packed(source) &&
                        ggscope_layout_elements(source) == ggscope_layout_elements(before);
        uses += origin < 0 ? 0 : is_whole ? 1 : 2;
    }
    return (strcmp(node->op, "ADD") == 0 || strcmp(node->op, "ADD_ID") == 0) && uses == 1 && !member[-1].is_stored &&
           strcmp(node->dst.type, "f32") == 0 && strcmp(before->type, "f32") == 0 &&
           ggscope_layout_is_packed(&node->dst) && ggscope_layout_is_packed(before) &&
           ggscope_layout_elements(&node->dst) == ggscope_layout_elements(before);
}

/* A product with only biases after it is the group's result less those biases, and so can be covered by checksums. The
 * biases are what the group gives for a product of zeros. Leaves `out` without a reference for any other group. */
static enum ggscope_status judge_biased_product(struct ggscope_reference_group *group,
                                                struct ggscope_reference_verdict *out)
{
    struct ggscope_reference_member *product = group->members;
    struct ggscope_reference_member *last = &group->members[group->count - 1];
    ggscope_verdict_none(out, "");
    bool suits = group->count > 1 && last->is_stored;
    for (size_t i = 1; suits && i < group->count; i++)
        suits = adds_bias(group, i);
    struct ggscope_job job;
    struct ggscope_tolerance own;
    group->effort = GGSCOPE_EFFORT_QUICK;
    if (!suits || prepare(group, product, &job, &own) != GGSCOPE_OK ||
        !ggscope_checksum_suits(&job, group->options,
                                product->operands.storage[product->node.src[0].storage].constant_key))
        return GGSCOPE_OK;

    int64_t count = ggscope_tensor_elements(&job.dst);
    size_t size = (size_t)count * sizeof(float);
    float *biases = malloc(size);
    enum ggscope_status status = biases ? GGSCOPE_OK : ggscope_fail_memory(group->err);
    for (struct ggscope_reference_member *member = product + 1; status == GGSCOPE_OK && member < last; member++)
        status = run_member(group, member, NULL);
    if (status == GGSCOPE_OK)
        status = ggscope_reference_compute(group->reference, &last->operands, biases, group->err);
    if (status == GGSCOPE_OK && biases && last->result.size >= last->node.dst.offset + size) {
        const char *sums = (const char *)last->result.bytes + last->node.dst.offset;
        if (ggscope_pages_of(&last->result))
            ggscope_pages_need(ggscope_pages_of(&last->result), sums, size);
        float *products = memcpy((char *)product->result.bytes + product->node.dst.offset, sums, size);
        ggscope_add_scaled_floats(products, biases, -1, count);
        status = review_result(group, product, &job, product->result, NULL, out);
        out->step = group->count - 1;
    }
    free(biases);
    return status == GGSCOPE_ERR_MISSING ? GGSCOPE_OK : status;
}

static enum ggscope_status judge(struct ggscope_reference_group *group, struct ggscope_reference_verdict *out)
{
    enum ggscope_status status = judge_biased_product(group, out);
    if (status != GGSCOPE_OK || (out->judgement == GGSCOPE_JUDGED_PASS && !out->excuse))
        return status;

    bool has_unstored = false;
    bool has_unstored_noise = false;
    for (size_t i = 0; i < group->count; i++) {
        const struct ggscope_definition *op = ggscope_reference_find(group->members[i].node.op);
        has_unstored |= !group->members[i].is_stored;
        has_unstored_noise |= !group->members[i].is_stored && op && ggscope_tolerance_rules(op->tolerance)->scale > 0;
    }
    if (!has_unstored_noise)
        status = run_members(group, GGSCOPE_EFFORT_QUICK, out);
    if (status == GGSCOPE_OK && (has_unstored_noise || (has_unstored && out->judgement == GGSCOPE_JUDGED_WRONG)))
        status = run_members(group, GGSCOPE_EFFORT_CARRIED, out);
    const struct ggscope_reference_member *failed = &group->members[out->step];
    if (status != GGSCOPE_OK || out->fault != GGSCOPE_FAULT_VALUES || failed->is_seeded || !failed->tolerance.is_random)
        return status;

    /* The second look bends the true values toward the device's, so a fault is reported as the first one saw it. */
    struct ggscope_reference_verdict second;
    status = run_members(group, GGSCOPE_EFFORT_THOROUGH, &second);
    if (status == GGSCOPE_OK && (second.judgement != GGSCOPE_JUDGED_WRONG || second.step != out->step))
        *out = second;
    return status;
}

enum ggscope_status ggscope_reference_judge_group(struct ggscope_reference *reference,
                                                  const struct ggscope_reference_step *steps, size_t count,
                                                  const struct ggscope_reference_options *options,
                                                  struct ggscope_reference_verdict *out, struct ggscope_error *err)
{
    struct ggscope_error why;
    struct ggscope_reference_group group = { reference, options, steps, .count = count, .err = &why };
    if (count == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "a group needs at least one node");
    if (!(group.members = calloc(count, sizeof *group.members)))
        return ggscope_fail_memory(err);
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; status == GGSCOPE_OK && i < count; i++)
        status = open_member(&group, i);
    if (status == GGSCOPE_OK)
        status = judge(&group, out);
    for (size_t i = 0; i < count; i++)
        if (!close_member(&group.members[i]))
            status =
                ggscope_fail(&why, GGSCOPE_ERR_INPUT, "a tensor of %s could not be read", steps[i].operands.node->op);
    free(group.members);
    return status == GGSCOPE_OK ? GGSCOPE_OK : ggscope_fail(err, status, "%s", why.message);
}

enum ggscope_status ggscope_reference_judge(struct ggscope_reference *reference,
                                            const struct ggscope_operands *operands, const void *output,
                                            uint64_t budget, uint64_t seed, struct ggscope_reference_verdict *out,
                                            struct ggscope_error *err)
{
    size_t offset = operands->node->dst.offset;
    /* Nothing before the offset is read. */
    struct ggscope_reference_step step = {
        *operands, .result = { .bytes = (void *)((uintptr_t)output - offset),
                               .size = SIZE_MAX } /* NOLINT(performance-no-int-to-ptr) */
    };
    const struct ggscope_reference_options options = { budget, budget, seed, .is_seeded = true };
    return ggscope_reference_judge_group(reference, &step, 1, &options, out, err);
}
