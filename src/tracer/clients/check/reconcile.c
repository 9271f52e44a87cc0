/* The program gets the results of the whole run, and the pieces are what is judged, so the two must agree. They do in
 * every bit, unless the backend does something in one call that it cannot do in several: a fusion that was not
 * observed, a race, or the replay of a stored graph. */
#include "tracer/clients/check/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/group.h"

/* Differences, as root mean squares over that of the values. Rounding grows from layer to layer, most where
 * activations are quantised, so only the first result that differs is held to the finer limit, block by block. */
#define FIRST_LIMIT 0.1
#define LATER_LIMIT 0.25

enum {
    BLOCK_ELEMENTS = 256,
    MOST_ROUNDS = 12,  /* of narrowing, for one split */
    MOST_FRUITLESS = 3 /* after so many failures on a device, differences within rounding are not narrowed down */
};

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;

struct difference {
    double overall, in_a_block;
    double expected, found; /* of the element that differs most */
};

struct disagreement {
    int32_t node;     /* the first whose result differs, or -1 */
    int32_t agreeing; /* the last one before it whose result could be compared, or -1 */
    bool is_gross;    /* then `node` is the first that differs too much */
    struct difference difference;
};

static bool is_same(const struct ggscope_check_split *split, const struct ggscope_check_node *node, const char *cut,
                    const char *whole)
{
    for (size_t i = 0; i < node->write_count; i++) {
        const struct ggscope_check_range *range = &split->writes.items[node->first_write + i];
        if (memcmp(cut + range->place, whole + range->place, range->end - range->start) != 0)
            return false;
    }
    return true;
}

static void to_floats(int type, const char *bytes, size_t count, float *out)
{
    const struct ggml_type_traits *traits = ggml->get_type_traits(type);

    if (type == GGSCOPE_TYPE_F32) {
        memcpy(out, bytes, count * sizeof *out);
    } else if (traits->to_float) {
        traits->to_float(bytes, out, (int64_t)count);
    } else {
        for (size_t i = 0; i < count; i++) {
            int32_t value = 0;
            memcpy(&value, bytes + i * traits->type_size, traits->type_size < 4 ? traits->type_size : 4);
            out[i] = (float)value;
        }
    }
}

struct sums {
    double values, differences, count;
};

static struct difference measure(const struct ggscope_check_split *split, const struct ggscope_check_node *node,
                                 const char *cut, const char *whole)
{
    int type = node->tensor->type;
    size_t block_bytes = ggml->row_size(type, BLOCK_ELEMENTS);
    struct difference out = { 0 };
    struct sums all = { 0 }, block = { 0 }, worst = { .count = 1 };
    double largest = -1;

    for (size_t write = 0; write < node->write_count; write++) {
        const struct ggscope_check_range *range = &split->writes.items[node->first_write + write];
        for (size_t at = range->place, end = at + (range->end - range->start); at < end; at += block_bytes) {
            size_t count = (end - at < block_bytes ? end - at : block_bytes) * BLOCK_ELEMENTS / block_bytes;
            float expected[BLOCK_ELEMENTS], found[BLOCK_ELEMENTS];
            to_floats(type, cut + at, count, expected);
            to_floats(type, whole + at, count, found);
            for (size_t i = 0; i < count; i++) {
                bool are_alike = expected[i] == found[i] || (isnan(expected[i]) && isnan(found[i]));
                double gap = are_alike ? 0 : fmin(fabs((double)expected[i] - found[i]), INFINITY);
                double square = isfinite(expected[i]) ? (double)expected[i] * expected[i] : 0;
                if (gap > largest)
                    out = (struct difference){ .expected = expected[i], .found = found[i] };
                largest = fmax(largest, gap);
                all = (struct sums){ all.values + square, all.differences + gap * gap, all.count + 1 };
                block = (struct sums){ block.values + square, block.differences + gap * gap, block.count + 1 };
            }
            if (block.differences > worst.differences)
                worst = block;
            if (block.count >= BLOCK_ELEMENTS)
                block = (struct sums){ 0 };
        }
    }
    if (all.differences > 0) {
        out.overall = sqrt(all.differences / all.values);
        out.in_a_block = sqrt(worst.differences / fmax(worst.values, all.values / all.count * worst.count));
    }
    return out;
}

/* Compares the results that are needed after the nodes up to `end`. */
static struct disagreement compare(const struct ggscope_check_split *split, int32_t end, const char *cut,
                                   const char *whole)
{
    struct disagreement out = { .node = -1, .agreeing = -1 };

    for (int32_t i = 0; i < end && !out.is_gross; i++) {
        if (!ggscope_check_is_live(split, i, end))
            continue;
        if (is_same(split, &split->nodes[i], cut, whole)) {
            out.agreeing = out.node < 0 ? i : out.agreeing;
            continue;
        }

        struct difference difference = measure(split, &split->nodes[i], cut, whole);
        out.is_gross = difference.overall > LATER_LIMIT || (out.node < 0 && difference.in_a_block > FIRST_LIMIT);
        if (out.node < 0 || out.is_gross)
            out.node = i;
        if (out.is_gross || difference.overall > out.difference.overall)
            out.difference = difference;
    }
    return out;
}

/* Trials start from the state before the node `base`, so that they need not repeat the layers that agreed. */
struct search {
    struct ggscope_check_split *split;
    int32_t base;
};

/* Runs the pieces up to `joined`, and from there up to `end` in one call. */
static void run_into(struct search search, int32_t joined, int32_t end, enum ggscope_check_image image)
{
    const struct ggscope_check_split *split = search.split;

    ggscope_check_restore(&split->written, split->images[search.base ? GGSCOPE_IMAGE_BASE : GGSCOPE_IMAGE_START]);
    if (ggscope_check_compute_pieces(split, search.base, joined))
        ggscope_check_compute(split, joined, end);
    ggscope_check_save_results(split, end, image);
}

/* The cut image must be that of the pieces up to `end`. */
static struct disagreement try_joining(struct search search, int32_t joined, int32_t end)
{
    run_into(search, joined, end, GGSCOPE_IMAGE_TRIAL);
    return compare(search.split, end, search.split->images[GGSCOPE_IMAGE_CUT],
                   search.split->images[GGSCOPE_IMAGE_TRIAL]);
}

static struct disagreement try_from_base(struct search search, int32_t end)
{
    run_into(search, end, end, GGSCOPE_IMAGE_CUT);
    return try_joining(search, search.base, end);
}

/* The shortest run from the base that disagrees with its pieces, as its end; 0 if none does. Layers repeat, so it is
 * most often short. */
static int32_t find_end(struct search search)
{
    const struct ggscope_check_split *split = search.split;
    int32_t agrees = ggscope_check_next_piece(split, ggscope_check_next_piece(split, search.base - 1)), differs = 0;

    while (agrees < (differs ? ggscope_check_previous_piece(split, differs) : split->count)) {
        int32_t guess = differs ? (agrees + differs) / 2 : search.base + 4 * (agrees - search.base);
        int32_t end = ggscope_check_next_piece(split, (guess < split->count ? guess : split->count) - 1);
        if (end == differs)
            end = ggscope_check_previous_piece(split, end);
        end = end > agrees ? end : ggscope_check_next_piece(split, agrees);
        *(try_from_base(search, end).node >= 0 ? &differs : &agrees) = end;
    }
    return differs;
}

/* Where the shortest series of pieces starts that ends at `end`, and gives other bits in one call; -1 if none does. */
static int32_t find_start(struct search search, int32_t end)
{
    int32_t start = ggscope_check_previous_piece(search.split, end);

    while ((start = ggscope_check_previous_piece(search.split, start)) >= search.base &&
           end - start <= GGSCOPE_GROUP_MAX_NODES) {
        if (try_joining(search, start, end).node >= 0)
            return start;
    }
    return -1;
}

static void record(struct ggscope_check_split *split, const struct disagreement *disagreement, const char *where)
{
    int32_t piece = ggscope_check_previous_piece(split, disagreement->node + 1);
    struct ggscope_check_finding finding = ggscope_check_finding_of(split, piece);
    const struct difference *difference = &disagreement->difference;
    struct ggscope_reference_verdict verdict = { .error = fmax(difference->overall, difference->in_a_block),
                                                 .tolerance = FIRST_LIMIT };
    char detail[640];

    (void)snprintf(detail, sizeof detail,
                   "whole and cut runs disagree: computed node by node this result is right, and in the program's one "
                   "call it has %.6g where %.6g belongs; %s",
                   difference->found, difference->expected, where);
    finding.subject = split->nodes[disagreement->node].tensor;
    finding.result = GGSCOPE_CHECK_WRONG;
    finding.verdict = &verdict;
    finding.detail = detail;
    ggscope_check_retract(&split->nodes[piece].receipt);
    ggscope_check_record(&finding);
}

static void record_unrepeated(struct ggscope_check_split *split, const struct disagreement *disagreement)
{
    const struct ggml_tensor *agreeing =
        disagreement->agreeing < 0 ? NULL : split->nodes[disagreement->agreeing].tensor;
    char where[400];

    (void)snprintf(where, sizeof where,
                   "it is the first lasting result that shows this%s%.100s%s. The difference did not come again, as "
                   "with a race, or a stored graph that the program's backend replayed",
                   agreeing ? ", and " : "", agreeing ? ggml->get_name(agreeing) : "", agreeing ? " still agreed" : "");
    record(split, disagreement, where);
}

enum finding {
    LEARNT,    /* a group, which is a piece from now on */
    FAR_APART, /* a node that needs a long run before it to differ */
    NOT_REPEATED
};

static enum finding narrow_from(struct search search, struct disagreement *at_node)
{
    int32_t end = find_end(search);

    if (!end)
        return NOT_REPEATED;
    *at_node = try_from_base(search, end);
    if (at_node->node < 0 || try_joining(search, end, end).node >= 0)
        return NOT_REPEATED;

    int32_t start = find_start(search, end);
    return start >= 0 && ggscope_check_learn(search.split, start, end) ? LEARNT : FAR_APART;
}

static bool has_image(struct ggscope_check_split *split, enum ggscope_check_image image)
{
    return split->images[image] || (split->images[image] = malloc(split->written.size));
}

/* `agreeing` is a node whose result was the same in both runs, or -1. */
static enum finding narrow(struct ggscope_check_split *split, int32_t agreeing, struct disagreement *at_node)
{
    int32_t base = agreeing > GGSCOPE_GROUP_MAX_NODES
                       ? ggscope_check_previous_piece(split, agreeing - GGSCOPE_GROUP_MAX_NODES)
                       : 0;

    if (base > 0 && has_image(split, GGSCOPE_IMAGE_BASE)) {
        ggscope_check_rewind(split);
        ggscope_check_compute_pieces(split, 0, base);
        ggscope_check_save(&split->written, split->images[GGSCOPE_IMAGE_BASE]);

        enum finding finding = narrow_from((struct search){ split, base }, at_node);
        if (finding != NOT_REPEATED)
            return finding;
    }
    return narrow_from((struct search){ split, 0 }, at_node);
}

/* A failure that the program's own call did not have may come from our way of calling, so it must happen twice. CUDA in
 * ggml 0.9 can spoil the first few unlike graphs that a backend gets. True if the pieces were run again. */
static bool confirm_failure(struct ggscope_check_split *split)
{
    char **images = split->images;

    if (!split->has_failure ||
        compare(split, split->count, images[GGSCOPE_IMAGE_CUT], images[GGSCOPE_IMAGE_WHOLE]).node < 0)
        return false;
    if (ggscope_check_judge_pieces(split) && !split->has_failure)
        ggscope_check_note(
            "On %s a node was wrong in ggscope's own run of a graph, and right when that was repeated. It "
            "is not counted as a failure.",
            split->device->logged->name);
    return true;
}

bool ggscope_check_reconcile(struct ggscope_check_split *split)
{
    struct ggscope_checked_device *device = split->device;
    char **images = split->images;
    struct disagreement at_node = { .node = -1 }, at_end;
    enum finding finding = LEARNT;
    bool has_run = confirm_failure(split);

    for (int round = 0;; round++) {
        at_end = compare(split, split->count, images[GGSCOPE_IMAGE_CUT], images[GGSCOPE_IMAGE_WHOLE]);
        if (at_end.node < 0 || round == MOST_ROUNDS ||
            (!at_end.is_gross && device->fruitless_count >= MOST_FRUITLESS) || !has_image(split, GGSCOPE_IMAGE_TRIAL))
            break;
        has_run = true;
        if ((finding = narrow(split, at_end.agreeing, &at_node)) != LEARNT) {
            device->fruitless_count++;
            break;
        }
        if (!ggscope_check_judge_pieces(split))
            return true;
    }

    bool is_at_node = finding == FAR_APART && (at_node.is_gross || at_end.is_gross);
    if (at_end.node < 0) {
        device->logged->same_splits++;
    } else if (!at_end.is_gross && !is_at_node) {
        device->logged->rounded_splits++;
        device->logged->largest_rounding = fmax(device->logged->largest_rounding, at_end.difference.overall);
    } else {
        device->logged->other_splits++;
        /* After a wrong node, what the two runs make of its result says nothing more. */
        if (!split->has_failure && is_at_node && at_node.is_gross)
            record(split, &at_node, "it differs only when many nodes before it are in the same call, as with a race");
        else if (!split->has_failure)
            record_unrepeated(split, &at_end);
    }
    return has_run;
}
