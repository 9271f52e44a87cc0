/* Shrinking knows no op. It lowers numbers, alone and together with their equals, and lets the builders refuse what
 * makes no sense. A step counts if the tensors get smaller and the symptom stays. */
#include "verify/shrink.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "catalog/catalog.h"
#include "node/group.h"
#include "node/ops.h"
#include "node/pairs.h"

#define BUDGET_NS 60000000000U

enum {
    MAX_NUMBERS = 256,
    PLACES_PER_NODE = 4 * (GGSCOPE_MAX_SRC + 1)
};

/* The extents of a node or group, or the whole numbers in a case's text. */
struct numbers {
    int64_t values[MAX_NUMBERS];
    size_t places[MAX_NUMBERS]; /* a position in the text, or 4 times the layout's number plus the axis */
    size_t count;
};

struct shrinking {
    struct ggscope_verify_runner *runner;
    const char *op;
    struct ggscope_group *nodes; /* those of `best`, and then a copy to change; NULL for a case */
    struct ggscope_text best;
    struct ggscope_text candidate;
    struct ggscope_verify_outcome failure; /* of `best` */
    struct ggscope_intern tried;
    uint64_t deadline_ns;
};

static void add_number(struct numbers *numbers, int64_t value, size_t place)
{
    if (value > 1 && numbers->count < MAX_NUMBERS) {
        numbers->values[numbers->count] = value;
        numbers->places[numbers->count++] = place;
    }
}

static void list_text_numbers(const char *text, struct numbers *numbers)
{
    for (const char *rest = text; rest;) {
        struct ggscope_pair pair = ggscope_pair_read(&rest);
        struct ggscope_span list = pair.value;
        if (list.size > 1 && list.start[0] == '[')
            list = (struct ggscope_span){ list.start + 1, list.size - 2 };
        while (list.start && !ggscope_starts_with(pair.key.start, "per")) {
            struct ggscope_span number = ggscope_span_take(&list, ',');
            int64_t value = 0;
            if (isdigit((unsigned char)number.start[0]) && ggscope_parse_integer(number.start, number.size, &value))
                add_number(numbers, value, (size_t)(number.start - text));
        }
    }
}

static void write_text(const char *text, const struct numbers *numbers, struct ggscope_text *out)
{
    size_t copied = 0;
    for (size_t i = 0; i < numbers->count; i++) {
        ggscope_text_add_bytes(out, text + copied, numbers->places[i] - copied);
        ggscope_text_add_integer(out, numbers->values[i]);
        copied = numbers->places[i] + strspn(text + numbers->places[i], "0123456789");
    }
    ggscope_text_add(out, text + copied);
}

static struct ggscope_layout *layout_at(struct ggscope_group *group, size_t place)
{
    return GGSCOPE_NODE_TENSOR(&group->members[place / PLACES_PER_NODE].node, place % PLACES_PER_NODE / 4);
}

static bool is_group(const struct shrinking *shrinking)
{
    return strcmp(shrinking->op, GGSCOPE_GROUP_OP) == 0;
}

/* A node is taken as a group of one. */
static void list_node_numbers(struct shrinking *shrinking, const char *params, struct numbers *numbers)
{
    struct ggscope_group *group = shrinking->nodes;
    group->count = 1;
    if ((is_group(shrinking) ? ggscope_group_parse(params, group, NULL)
                             : ggscope_node_parse(shrinking->op, params, &group->members[0].node, NULL)) != GGSCOPE_OK)
        return;
    for (size_t place = 0; place < group->count * PLACES_PER_NODE; place++)
        if (layout_at(group, place)->type[0])
            add_number(numbers, layout_at(group, place)->ne[place % 4], place);
}

/* The strides that step over the axis shrink with it, which keeps a packed tensor packed and a permuted one permuted.
 */
static void set_extent(struct ggscope_layout *layout, size_t axis, int64_t extent)
{
    uint64_t old_extent = (uint64_t)layout->ne[axis];
    for (size_t other = 0; other < 4; other++) {
        uint64_t scaled = layout->nb[other] * (uint64_t)extent;
        if (layout->nb[other] > layout->nb[axis] && scaled % old_extent == 0)
            layout->nb[other] = scaled / old_extent;
    }
    layout->ne[axis] = extent;
}

static void write_nodes(struct shrinking *shrinking, const struct numbers *numbers)
{
    struct ggscope_group *group = &shrinking->nodes[1];
    *group = shrinking->nodes[0];
    for (size_t i = 0; i < numbers->count; i++)
        set_extent(layout_at(group, numbers->places[i]), numbers->places[i] % 4, numbers->values[i]);
    if (is_group(shrinking))
        ggscope_group_format(group, &shrinking->candidate);
    else
        ggscope_node_format(&group->members[0].node, &shrinking->candidate);
}

static bool may_go_on(const struct shrinking *shrinking)
{
    return ggscope_verify_runner_can_run(shrinking->runner) && ggscope_now_ns() < shrinking->deadline_ns;
}

static bool fails_alike(struct shrinking *shrinking, struct ggscope_verify_outcome *outcome)
{
    struct ggscope_case item = { shrinking->op, ggscope_text_string(&shrinking->candidate), 1 };
    *outcome = ggscope_verify_runner_run(shrinking->runner, &item);
    return ggscope_outcomes_alike(outcome, &shrinking->failure) && outcome->bytes < shrinking->failure.bytes;
}

static bool try_candidate(struct shrinking *shrinking)
{
    const char *params = ggscope_text_string(&shrinking->candidate);
    bool is_new = false;
    ggscope_intern_add_string(&shrinking->tried, params, &is_new);
    if (!is_new || !may_go_on(shrinking) || ggscope_catalog_check(shrinking->op, params, NULL) != GGSCOPE_OK)
        return false;

    struct ggscope_verify_outcome outcome;
    bool was_alone = !shrinking->runner->supervisor.is_used;
    if (!fails_alike(shrinking, &outcome))
        return false;
    ggscope_verify_runner_renew(shrinking->runner);
    if (!was_alone && !fails_alike(shrinking, &outcome))
        return false;

    struct ggscope_text replaced = shrinking->best;
    shrinking->best = shrinking->candidate;
    shrinking->candidate = replaced;
    shrinking->failure = outcome;
    return true;
}

/* Which of a number's equals change with it. */
enum scope {
    ALL_EQUALS,
    SAME_AXIS,
    ALONE,
    SCOPE_COUNT
};

static bool try_lowering(struct shrinking *shrinking, struct numbers numbers, size_t index, int64_t lower,
                         enum scope scope)
{
    int64_t value = numbers.values[index];
    for (size_t i = 0; i < numbers.count; i++) {
        bool same_axis = shrinking->nodes && numbers.places[i] % 4 == numbers.places[index] % 4;
        if (i == index || (numbers.values[i] == value && (scope == ALL_EQUALS || (scope == SAME_AXIS && same_axis))))
            numbers.values[i] = lower;
    }
    ggscope_text_truncate(&shrinking->candidate, 0);
    if (shrinking->nodes)
        write_nodes(shrinking, &numbers);
    else
        write_text(ggscope_text_string(&shrinking->best), &numbers, &shrinking->candidate);
    return !shrinking->candidate.failed && try_candidate(shrinking);
}

/* One successful step, the largest reduction first. */
static bool improve(struct shrinking *shrinking)
{
    struct numbers numbers = { 0 };
    const char *params = ggscope_text_string(&shrinking->best);
    if (!shrinking->nodes)
        list_text_numbers(params, &numbers);
    else
        list_node_numbers(shrinking, params, &numbers);

    for (size_t step = 0; step < 7; step++)
        for (size_t i = 0; i < numbers.count; i++) {
            int64_t value = numbers.values[i];
            /* 32 and 256 are the block sizes of quantized rows. */
            int64_t lower = (int64_t[]){ 1, 2, 32, 256, value / 2, value - value / 8, value - 1 }[step];
            for (int scope = 0; lower < value && scope < SCOPE_COUNT; scope++)
                if (try_lowering(shrinking, numbers, i, lower, (enum scope)scope))
                    return true;
        }
    return false;
}

void ggscope_shrink(struct ggscope_verify_runner *runner, const struct ggscope_case *item,
                    const struct ggscope_verify_outcome *failure, struct ggscope_text *params)
{
    struct shrinking shrinking = {
        .runner = runner, .op = item->op, .failure = *failure, .deadline_ns = ggscope_now_ns() + BUDGET_NS
    };
    if ((is_group(&shrinking) || ggscope_is_node_text(item->params)) &&
        !(shrinking.nodes = calloc(2, sizeof *shrinking.nodes)))
        return;
    ggscope_text_add(&shrinking.best, item->params);
    while (may_go_on(&shrinking) && improve(&shrinking))
        continue;
    if (shrinking.failure.bytes < failure->bytes)
        ggscope_text_add(params, ggscope_text_string(&shrinking.best));
    ggscope_verify_runner_renew(runner);
    ggscope_text_free(&shrinking.best);
    ggscope_text_free(&shrinking.candidate);
    ggscope_intern_free(&shrinking.tried);
    free(shrinking.nodes);
}
