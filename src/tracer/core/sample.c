#include "tracer/core/sample.h"

#include <stdlib.h>

#include "base/array.h"

/* Of one split. CUDA can make tens of thousands of launches for the experts of a prompt. */
#define MOST_SAMPLES 64
#define MOST_LAUNCHES ((size_t)1 << 18)
/* The first run of new sizes may find cold caches. */
#define FIRST_TIMED_RUNS 2
/* Every run is timed until that has cost so much, which covers a short program. */
#define ALLOWANCE_NS 2000000
/* Every run is timed if that costs at most one part in so many of the run. */
#define NEGLIGIBLE_SHARE 50
/* Otherwise timing may cost one part in so many of the device's time. */
#define BUDGET_SHARE 250
#define MOST_TIMESTAMP_NS 5000.0

struct sampled_launch {
    const char *name;
    int32_t node;
    enum ggscope_launch_kind kind;
    float measured_ns;
    float trusted_ns; /* less, if it was held up by something else */
};

struct ggscope_sample {
    struct ggscope_sample *older;
    uint64_t size_class;
    uint32_t timed_count; /* up to FIRST_TIMED_RUNS */
    uint64_t total_ns;    /* of the launches' trusted times */
    uint64_t untimed_ns;  /* about the device's time since the last timed run */
    struct sampled_launch *launches;
    size_t launch_count, launch_capacity;
};

static void free_from(struct ggscope_sample **link)
{
    while (*link) {
        struct ggscope_sample *sample = *link;

        *link = sample->older;
        free(sample->launches);
        free(sample);
    }
}

void ggscope_samples_free(struct ggscope_samples *samples)
{
    free_from(&samples->newest);
}

/* Makes an empty one if there is none. NULL if memory ran out. */
static struct ggscope_sample *get(struct ggscope_samples *samples, uint64_t size_class)
{
    struct ggscope_sample **link = &samples->newest;

    for (size_t i = 1, launch_count = 0; *link && (*link)->size_class != size_class; i++) {
        launch_count += (*link)->launch_count;
        if (i == MOST_SAMPLES || (i > 1 && launch_count > MOST_LAUNCHES))
            free_from(link);
        else
            link = &(*link)->older;
    }

    struct ggscope_sample *sample = *link ? *link : calloc(1, sizeof *sample);
    if (!sample)
        return NULL;
    *link = sample->older;
    sample->size_class = size_class;
    sample->older = samples->newest;
    return samples->newest = sample;
}

bool ggscope_samples_are_due(struct ggscope_samples *samples, uint64_t size_class,
                             uint64_t (*timing_cost_ns)(size_t launch_count), uint64_t *spent_ns)
{
    struct ggscope_sample *sample = get(samples, size_class);

    if (!sample)
        return true;

    uint64_t cost_ns = timing_cost_ns(sample->launch_count);
    bool is_needed = sample->timed_count < FIRST_TIMED_RUNS || sample->total_ns == 0;
    bool is_affordable = *spent_ns + cost_ns <= ALLOWANCE_NS || cost_ns * NEGLIGIBLE_SHARE <= sample->total_ns ||
                         cost_ns * BUDGET_SHARE <= sample->untimed_ns;
    if (!is_needed && !is_affordable) {
        sample->untimed_ns += sample->total_ns;
        return false;
    }
    sample->timed_count += sample->timed_count < FIRST_TIMED_RUNS;
    sample->untimed_ns = 0;
    *spent_ns += cost_ns;
    return true;
}

void ggscope_samples_keep(struct ggscope_samples *samples, const struct ggscope_run *run)
{
    struct ggscope_sample *sample = get(samples, run->size_class);
    size_t count = 0;

    if (!sample || !GGSCOPE_RESERVE(sample->launches, sample->launch_capacity, run->launch_count + 1))
        return;
    sample->total_ns = 0;
    for (const struct ggscope_launch *launch = run->launches; launch < run->launches + run->launch_count; launch++) {
        if (launch->kind == GGSCOPE_LAUNCH_COMPILE)
            continue;

        struct sampled_launch *kept = &sample->launches[count];
        float elapsed_ns = (float)(launch->end_ns - launch->start_ns), trusted_ns = elapsed_ns;
        /* One launch that waited for another process must not stand for hundreds. Sizes in a class at most double. */
        if (count++ < sample->launch_count && kept->node == launch->node && kept->measured_ns > 0 &&
            elapsed_ns > 2 * kept->measured_ns)
            trusted_ns = 2 * kept->measured_ns;
        *kept = (struct sampled_launch){ launch->name, launch->node, launch->kind, elapsed_ns, trusted_ns };
        sample->total_ns += (uint64_t)trusted_ns;
    }
    sample->launch_count = count;
}

/* No launch is taken to have been all timestamp. */
static double without_timestamp(const struct sampled_launch *launch, double timestamp_ns)
{
    double elapsed_ns = launch->trusted_ns;

    return elapsed_ns - timestamp_ns > elapsed_ns / 4 ? elapsed_ns - timestamp_ns : elapsed_ns / 4;
}

void ggscope_samples_divide(struct ggscope_samples *samples, struct ggscope_run *run)
{
    const struct ggscope_sample *sample = samples ? get(samples, run->size_class) : NULL;

    run->launch_count = 0;
    if (!sample || sample->total_ns == 0 || !GGSCOPE_RESERVE(run->launches, run->launch_capacity, sample->launch_count))
        return;

    bool is_measured = run->busy_ns > 0 && !(run->busy_is_upper_bound && run->busy_ns > sample->total_ns);
    double busy_ns = (double)(is_measured ? run->busy_ns : sample->total_ns);
    /* What the sample took longer than this run is the cost of its timestamps, which is the same for each launch. */
    double timestamp_ns = ((double)sample->total_ns - busy_ns) / (double)sample->launch_count;
    double total_ns = 0;

    timestamp_ns = timestamp_ns < 0 ? 0 : timestamp_ns > MOST_TIMESTAMP_NS ? MOST_TIMESTAMP_NS : timestamp_ns;
    for (size_t i = 0; i < sample->launch_count; i++)
        total_ns += without_timestamp(&sample->launches[i], timestamp_ns);

    double scale = busy_ns / total_ns;
    for (const struct sampled_launch *kept = sample->launches; kept < sample->launches + sample->launch_count; kept++) {
        run->launches[run->launch_count++] = (struct ggscope_launch){
            .node = kept->node,
            .kind = kept->kind,
            .count = 1,
            .end_ns = (uint64_t)(without_timestamp(kept, timestamp_ns) * scale),
            .name = kept->name,
        };
    }
}
