#include "report/phases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report/work.h"
#include "results/peaks.h"

/* llama.cpp's programs warm up with graphs of so many tokens. */
#define TRIAL_TOKENS 2

/* While they are added up, phases lie at these places. Graph N is at FIRST_GRAPH + N - 1, and the others come last. */
enum {
    PROMPT,
    GENERATION,
    ENCODE,
    DECODE,
    FIRST_GRAPH
};

static const char *const names[] = { "prompt", "generation", "encode", "decode" };

static bool has_argument(const struct ggscope_trace *trace, const char *wanted)
{
    for (const char **word = trace->words[GGSCOPE_WORDS_PROCESS_ARGUMENTS]; word && *word; word++)
        if (strcmp(*word, wanted) == 0)
            return true;
    return false;
}

/* llama.cpp's benchmarks run each test once untimed. Its other programs compute a trial with nothing after it. */
static bool opens_with_warm_up(const struct ggscope_trace *trace)
{
    const char *program = trace->process_count ? trace->processes[0].name : "";
    bool has_trial = false, goes_on = trace->header->ending != GGSCOPE_ENDING_EXIT;
    if (strcmp(program, "llama-bench") == 0 || strcmp(program, "llama-batched-bench") == 0)
        return !has_argument(trace, "--no-warmup");
    for (size_t i = 0; i < trace->phase_count; i++) {
        const struct ggscope_record_phase *phase = trace->phases[i].stored;
        if (phase->is_opening && (phase->kind != GGSCOPE_PHASE_PROMPT || phase->tokens != TRIAL_TOKENS * phase->graphs))
            return false;
        has_trial |= phase->is_opening;
        goes_on |= !phase->is_opening;
    }
    return has_trial && goes_on;
}

static uint32_t count_graphs(const struct ggscope_trace *trace)
{
    uint32_t count = 0;
    for (size_t i = 0; i < trace->split_count; i++)
        count = trace->splits[i].graph_number > count ? trace->splits[i].graph_number : count;
    return count;
}

/* Gives each graph's number its place. whisper.cpp encodes in three graphs: the first makes "embd_conv", the second
 * reads it, and the next fills the decoder's cache. Its decoder is the graph that looks up tokens. */
static void place_graphs(const struct ggscope_trace *trace, uint32_t graph_count, uint32_t *places)
{
    bool is_whisper = false;
    for (uint32_t number = 0; number <= graph_count; number++)
        places[number] = FIRST_GRAPH + (number ? number - 1 : graph_count);
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++) {
        uint32_t number = site->split->graph_number;
        if (!number || !ggscope_starts_with(site->name, "embd_conv"))
            continue;
        is_whisper = true;
        places[number] = ENCODE;
        if (strcmp(site->name, "embd_conv") != 0 && number < graph_count)
            places[number + 1] = ENCODE;
    }
    for (const struct ggscope_trace_site *site = trace->sites; is_whisper && site < trace->sites + trace->site_count;
         site++)
        if (site->split->graph_number && site->split->stored->index == 0 && site->stored->position == 0 &&
            strcmp(site->op, "GET_ROWS") == 0)
            places[site->split->graph_number] = DECODE;
}

static double measured_bandwidth(const struct ggscope_trace_device *device, uint64_t threads)
{
    const struct ggscope_peaks_key key = { .backend = device->backend,
                                           .description = device->description,
                                           .thread_count = threads < INT32_MAX ? (int)threads : 0 };
    struct ggscope_peaks peaks;
    return ggscope_peaks_read(&key, &peaks) && peaks.memory_bytes_per_s > 0 ? peaks.memory_bytes_per_s : NAN;
}

static void add_work(const struct ggscope_trace *trace, const struct ggscope_trace_phase_device *work,
                     struct ggscope_phase *phase, bool has_limit)
{
    phase->device_ns += work->stored->elapsed_ns;
    phase->estimated_ns += work->stored->estimated_ns;
    phase->read_bytes += (double)work->stored->read_bytes;
    if (!has_limit || !work->stored->read_bytes || phase->unmeasured)
        return;
    uint64_t threads =
        ggscope_trace_device_is_cpu(work->device) ? ggscope_trace_number(trace, "", GGSCOPE_FACT_THREADS) : 0;
    phase->least_ns += 1e9 * (double)work->stored->read_bytes / measured_bandwidth(work->device, threads);
    phase->unmeasured_threads = threads;
    phase->unmeasured = isnan(phase->least_ns) ? work->device : NULL;
}

static struct ggscope_phase *phase_at(struct ggscope_phases *phases, uint32_t place)
{
    return place == UINT32_MAX ? &phases->warm_up : &phases->items[place];
}

static void add_recorded(const struct ggscope_trace *trace, const uint32_t *places, struct ggscope_phases *out)
{
    bool has_warm_up = opens_with_warm_up(trace);
    for (size_t i = 0; i < trace->phase_count; i++) {
        const struct ggscope_record_phase *stored = trace->phases[i].stored;
        uint32_t place = stored->kind == GGSCOPE_PHASE_PROMPT       ? PROMPT
                         : stored->kind == GGSCOPE_PHASE_GENERATION ? GENERATION
                                                                    : places[trace->phases[i].graph_number];
        out->places[i] = stored->is_opening && has_warm_up ? UINT32_MAX : place;
        struct ggscope_phase *phase = phase_at(out, out->places[i]);
        phase->graphs += stored->graphs;
        phase->tokens += phase->counts_tokens ? stored->tokens : 0;
        phase->wall_ns += stored->wall_ns;
        phase->between_ns += stored->between_ns;
    }
    for (size_t i = 0; i < trace->phase_device_count; i++) {
        uint32_t place = out->places[trace->phase_devices[i].phase - trace->phases];
        add_work(trace, &trace->phase_devices[i], phase_at(out, place), place == GENERATION);
    }
}

/* A trace of version 1 knows only how often each graph ran, and its nodes' time. */
static void add_splits(const struct ggscope_trace *trace, const uint32_t *places, struct ggscope_phase *items)
{
    items[DECODE].counts_tokens = false;
    for (const struct ggscope_trace_split *split = trace->splits; split < trace->splits + trace->split_count; split++) {
        struct ggscope_phase *phase = &items[places[split->graph_number]];
        phase->graphs += split->stored->index == 0 ? split->stored->runs : 0;
        phase->device_ns += split->stored->untied_ns;
        phase->estimated_ns += split->estimated_ns;
    }
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++) {
        struct ggscope_phase *phase = &items[places[site->split->graph_number]];
        for (size_t i = 0; i < GGSCOPE_EVIDENCE_COUNT; i++)
            phase->device_ns += site->stored->seen[i].elapsed_ns;
        phase->estimated_ns += site->estimated_ns;
    }
}

/* `moved` has room for a number for each place. */
static void drop_empty(const struct ggscope_trace *trace, size_t place_count, uint32_t *moved,
                       struct ggscope_phases *out)
{
    for (size_t i = 0; i < place_count; i++) {
        const struct ggscope_phase *phase = &out->items[i];
        moved[i] = phase->graphs || phase->tokens || phase->device_ns ? (uint32_t)out->count : UINT32_MAX;
        if (moved[i] != UINT32_MAX)
            out->items[out->count++] = *phase;
    }
    for (size_t i = 0; i < trace->phase_count; i++)
        out->places[i] = out->places[i] == UINT32_MAX ? UINT32_MAX : moved[out->places[i]];
}

bool ggscope_phases_make(const struct ggscope_trace *trace, struct ggscope_phases *out)
{
    uint32_t graph_count = count_graphs(trace);
    size_t place_count = FIRST_GRAPH + graph_count + 1;
    uint32_t *places = calloc(place_count, sizeof *places);
    *out = (struct ggscope_phases){ .items = calloc(place_count, sizeof *out->items),
                                    .warm_up = { .name = "warm-up", .counts_tokens = true },
                                    .places = calloc(trace->phase_count + 1, sizeof *out->places) };
    bool is_allocated = places && out->items && out->places;
    for (size_t i = 0; is_allocated && i < place_count; i++) {
        struct ggscope_phase *phase = &out->items[i];
        phase->is_graph = i >= FIRST_GRAPH;
        phase->counts_tokens = !phase->is_graph && i != ENCODE;
        if (phase->is_graph && i + 1 < place_count)
            snprintf(phase->name, sizeof phase->name, "%u", (unsigned)(i - FIRST_GRAPH + 1));
        else
            ggscope_copy_string(phase->name, sizeof phase->name, phase->is_graph ? "other" : names[i]);
    }
    if (is_allocated) {
        place_graphs(trace, graph_count, places);
        if (trace->phase_count)
            add_recorded(trace, places, out);
        else
            add_splits(trace, places, out->items);
        drop_empty(trace, place_count, places, out);
    }
    free(places);
    return is_allocated;
}

void ggscope_phases_free(struct ggscope_phases *phases)
{
    free(phases->items);
    free(phases->places);
}

const struct ggscope_phase *ggscope_phases_find(const struct ggscope_phases *phases, const char *name)
{
    for (size_t i = 0; i < phases->count; i++)
        if (strcmp(phases->items[i].name, name) == 0)
            return &phases->items[i];
    return NULL;
}

static double rate(uint64_t tokens, double elapsed_us)
{
    return tokens && elapsed_us > 0 ? 1e6 * (double)tokens / elapsed_us : NAN;
}

double ggscope_phase_tokens_per_s(const struct ggscope_phase *phase)
{
    return rate(phase->tokens, (double)phase->wall_ns / 1e3);
}

double ggscope_phase_graph_tokens_per_s(const struct ggscope_phase *phase)
{
    return rate(phase->tokens, ((double)phase->wall_ns - (double)phase->between_ns) / 1e3);
}

static bool is_generation(const struct ggscope_phase *phase)
{
    return strcmp(phase->name, names[GENERATION]) == 0 && phase->tokens && phase->read_bytes > 0;
}

double ggscope_phase_bytes_per_token(const struct ggscope_phase *phase)
{
    return is_generation(phase) ? phase->read_bytes / (double)phase->tokens : NAN;
}

double ggscope_phase_share_of_limit(const struct ggscope_phase *phase)
{
    return is_generation(phase) && phase->wall_ns ? phase->least_ns / (double)phase->wall_ns : NAN;
}

struct ggscope_report_request ggscope_report_request_at(const struct ggscope_trace *trace,
                                                        const struct ggscope_phases *phases, size_t index)
{
    const struct ggscope_stored_request *stored = &trace->requests[index];
    bool is_timed = stored->end_ns > stored->start_ns;
    double generation_ns = (double)(stored->end_ns - stored->prompt_end_ns) - (double)stored->waiting_ns;
    struct ggscope_report_request request = {
        .stored = stored,
        .is_warm_up = stored->flags & GGSCOPE_REQUEST_IS_OPENING && phases->warm_up.graphs,
        .output_tokens = (uint64_t)stored->generation_tokens + !!(stored->flags & GGSCOPE_REQUEST_HAS_PROMPT_OUTPUT),
        .start_s = ((double)stored->start_ns - (double)trace->header->start_ns) / 1e9,
        .prompt_us = is_timed && stored->prompt_tokens ? (double)(stored->prompt_end_ns - stored->start_ns) / 1e3 : NAN,
        .generation_us = is_timed && stored->generation_tokens && generation_ns > 0 ? generation_ns / 1e3 : NAN,
    };
    request.prompt_tokens_per_s = rate(stored->prompt_tokens, request.prompt_us);
    request.generation_tokens_per_s = rate(stored->generation_tokens, request.generation_us);
    return request;
}
