#include "report/speedup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Neighbouring graphs are slow together, so it is whole stretches of a run that count as samples. */
#define STRETCHES 8
/* Two runs of one command differ by this much, for reasons that neither shows within itself. */
#define LEAST_NOISE 0.03

struct samples {
    size_t graph_count, count;
    double values[STRETCHES]; /* logarithms of the time per token or graph */
};

static struct samples find_samples(const struct ggscope_report *report, const struct ggscope_phase *phase,
                                   bool per_token)
{
    const struct ggscope_trace *trace = report->trace;
    struct samples samples = { 0 };
    double units[STRETCHES] = { 0 };
    size_t place = (size_t)(phase - report->phases.items), seen = 0;
    for (size_t i = 0; i < trace->graph_count; i++)
        samples.graph_count += report->phases.places[trace->graphs[i].phase - trace->phases] == place;
    samples.count = samples.graph_count < STRETCHES ? samples.graph_count : STRETCHES;
    for (size_t i = 0; samples.graph_count && i < trace->graph_count; i++) {
        if (report->phases.places[trace->graphs[i].phase - trace->phases] != place)
            continue;
        size_t stretch = seen++ * samples.count / samples.graph_count;
        samples.values[stretch] += (double)trace->graphs[i].stored->wall_ns;
        units[stretch] += per_token ? trace->graphs[i].stored->tokens : 1;
    }
    for (size_t i = 0; i < samples.count; i++)
        samples.values[i] = log(samples.values[i] / units[i]);
    return samples;
}

static double variance_of_mean(const struct samples *samples)
{
    double sum = 0, squares = 0, n = (double)samples->count;
    for (size_t i = 0; i < samples->count; i++) {
        sum += samples->values[i];
        squares += samples->values[i] * samples->values[i];
    }
    return fabs(squares - sum * sum / n) / (n - 1) / n;
}

/* Student's interval at 99%. Runs of the same work are compared stretch by stretch, which takes out what they share: a
 * slow start, and a cache that grows. */
static double find_noise(struct samples a, struct samples b, bool has_same_units)
{
    static const double t_by_count[STRETCHES + 1] = { NAN, NAN, 63.66, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50 };
    bool is_paired = has_same_units && a.graph_count == b.graph_count;
    if (a.count < 2 || b.count < 2)
        return NAN;
    for (size_t i = 0; is_paired && i < a.count; i++)
        a.values[i] -= b.values[i];
    double variance = variance_of_mean(&a) + (is_paired ? 0 : variance_of_mean(&b));
    double noise = expm1(t_by_count[a.count < b.count ? a.count : b.count] * sqrt(variance));
    return !isfinite(noise) ? NAN : noise > LEAST_NOISE ? noise : LEAST_NOISE;
}

/* False unless both runs timed the phase. */
static bool measure(const struct ggscope_phase *const phases[2], struct ggscope_speedup *out)
{
    *out = (struct ggscope_speedup){ .name = phases[0]->name,
                                     .is_graph = phases[0]->is_graph,
                                     .is_per_token = phases[0]->tokens && phases[1]->tokens,
                                     .is_wall_time = phases[0]->wall_ns && phases[1]->wall_ns,
                                     .noise = NAN,
                                     .winner = GGSCOPE_WINNER_NONE };
    for (size_t side = 0; side < 2; side++) {
        out->units[side] = (double)(out->is_per_token ? phases[side]->tokens : phases[side]->graphs);
        out->unit_us[side] =
            (double)(out->is_wall_time ? phases[side]->wall_ns : phases[side]->device_ns) / 1e3 / out->units[side];
    }
    out->ratio = out->unit_us[0] / out->unit_us[1];
    return isfinite(out->ratio) && out->ratio > 0;
}

static void add_phase(const struct ggscope_report reports[2], const struct ggscope_phase *const phases[2],
                      struct ggscope_speedups *out)
{
    struct ggscope_speedup *speedup = &out->items[out->count];
    if (!phases[1] || !measure(phases, speedup))
        return;
    if (speedup->is_wall_time)
        speedup->noise = find_noise(find_samples(&reports[0], phases[0], speedup->is_per_token),
                                    find_samples(&reports[1], phases[1], speedup->is_per_token),
                                    phases[0]->tokens == phases[1]->tokens);
    if (fabs(log(speedup->ratio)) > log1p(speedup->noise))
        speedup->winner = speedup->ratio > 1 ? GGSCOPE_WINNER_B : GGSCOPE_WINNER_A;
    out->count++;
}

static void add_name(const struct ggscope_speedup *speedup, struct ggscope_text *out)
{
    ggscope_text_printf(out, "%s%s", speedup->is_graph ? "graph " : "", speedup->name);
}

/* Appends "1.52 times as fast in prompt, 1.10 in generation" for the phases that the side won. */
static void add_wins(const struct ggscope_speedups *speedups, enum ggscope_winner side, struct ggscope_text *out)
{
    size_t count = 0;
    for (const struct ggscope_speedup *each = speedups->items; each < speedups->items + speedups->count; each++) {
        if (each->winner != side || count++ > 3)
            continue;
        ggscope_text_printf(out, count > 1 ? ", %.2f in " : "%.2f times as fast in ",
                            fmax(each->ratio, 1 / each->ratio));
        add_name(each, out);
    }
    ggscope_text_add(out, count > 4 ? " and more" : "");
}

static void conclude(struct ggscope_speedups *speedups)
{
    struct ggscope_text *out = &speedups->summary;
    bool has_won[2] = { false, false }, knows_noise = true;
    double total_us[2] = { 0, 0 }; /* for A's amount of work */
    for (const struct ggscope_speedup *each = speedups->items; each < speedups->items + speedups->count; each++) {
        if (each->winner != GGSCOPE_WINNER_NONE)
            has_won[each->winner] = true;
        knows_noise = knows_noise && !isnan(each->noise);
        for (size_t side = 0; side < 2; side++)
            total_us[side] += each->units[0] * each->unit_us[side];
    }
    speedups->winner = has_won[0] == has_won[1] ? GGSCOPE_WINNER_NONE
                       : has_won[0]             ? GGSCOPE_WINNER_A
                                                : GGSCOPE_WINNER_B;
    for (enum ggscope_winner side = GGSCOPE_WINNER_A; side <= GGSCOPE_WINNER_B; side++) {
        if (!has_won[side])
            continue;
        ggscope_text_printf(out, "%s%c %s ",
                            out->size        ? "; "
                            : has_won[!side] ? "Each won a phase: "
                                             : "",
                            'A' + side, has_won[!side] ? "is" : "won:");
        add_wins(speedups, side, out);
    }
    double ratio = total_us[0] / total_us[1];
    if (out->size)
        ggscope_text_add_char(out, '.');
    else if (!speedups->count)
        ggscope_text_add(out, "There is no winner: the runs have no phase that both timed.");
    else if (knows_noise || fabs(log(ratio)) < LEAST_NOISE)
        ggscope_text_add(out, "Neither run won by more than the noise.");
    else
        ggscope_text_printf(out, "%c was %.2f times as fast in all, but these traces cannot tell that from noise.",
                            ratio > 1 ? 'B' : 'A', fmax(ratio, 1 / ratio));
}

bool ggscope_speedups_make(const struct ggscope_report reports[2], struct ggscope_speedups *out)
{
    const struct ggscope_phases *a = &reports[0].phases, *b = &reports[1].phases;
    if (!(out->items = calloc(a->count + 1, sizeof *out->items)))
        return false;
    for (size_t i = 0; i < a->count; i++)
        add_phase(reports, (const struct ggscope_phase *[]){ &a->items[i], ggscope_phases_find(b, a->items[i].name) },
                  out);
    conclude(out);
    return !out->summary.failed;
}

void ggscope_speedups_free(struct ggscope_speedups *speedups)
{
    free(speedups->items);
    ggscope_text_free(&speedups->summary);
}

void ggscope_speedup_describe(const struct ggscope_speedup *speedup, struct ggscope_text *out)
{
    add_name(speedup, out);
    for (size_t side = 0; side < 2; side++) {
        double rate = 1e6 / speedup->unit_us[side];
        ggscope_text_printf(out, "%s%c ", side ? ", " : ": ", side ? 'B' : 'A');
        if (speedup->is_per_token)
            ggscope_text_printf(out, "%.*f", rate < 10 ? 2 : rate < 1000, rate);
        else
            ggscope_text_add(out, ggscope_quantity_duration((uint64_t)(1e3 * speedup->unit_us[side])).text);
    }
    ggscope_text_printf(out, "%s; speedup %.2f, ",
                        speedup->is_per_token   ? " tokens/s"
                        : speedup->is_wall_time ? " per graph"
                                                : " in nodes per graph",
                        speedup->ratio);
    if (isnan(speedup->noise))
        ggscope_text_add(out, speedup->is_wall_time ? "with too few graphs to know the noise" : "with unknown noise");
    else if (speedup->noise > 10)
        ggscope_text_printf(out, "%s a very large noise", speedup->winner == GGSCOPE_WINNER_NONE ? "within" : "beyond");
    else
        ggscope_text_printf(out, "%s the noise of %.0f%%", speedup->winner == GGSCOPE_WINNER_NONE ? "within" : "beyond",
                            100 * speedup->noise);
}
