#include "search/profile.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "report/work.h"

/* A GPU backend may replay a stored graph from its third run on. */
#define CHECKED_TOKEN 3
/* The place of that flag among the parameters. Speech models have only the other kind, which cannot be swapped. */
#define IM2COL_IS_2D 6

static enum ggscope_search_phase phase_of(const struct ggscope_record_phase *stored)
{
    return stored->kind == GGSCOPE_PHASE_PROMPT       ? GGSCOPE_SEARCH_PROMPT
           : stored->kind == GGSCOPE_PHASE_GENERATION ? GGSCOPE_SEARCH_GENERATION
                                                      : GGSCOPE_SEARCH_GRAPHS;
}

const char *ggscope_search_phase_name(size_t phase)
{
    static const char *const names[] = { "prompt", "generation", "encode", "decode", "graphs" };
    return names[phase];
}

bool ggscope_search_sample_read(const struct ggscope_trace *trace, struct ggscope_search_sample *out)
{
    struct ggscope_phases phases;
    bool is_made = ggscope_phases_make(trace, &phases);
    for (size_t i = 0; i < phases.count; i++) {
        const struct ggscope_phase *item = &phases.items[i];
        size_t phase = 0;
        while (phase < GGSCOPE_SEARCH_GRAPHS && strcmp(item->name, ggscope_search_phase_name(phase)) != 0)
            phase++;
        out->phases[phase].count += !item->wall_ns ? 0 : item->tokens ? item->tokens : item->graphs;
        out->phases[phase].elapsed_ns += item->wall_ns;
    }
    ggscope_phases_free(&phases);
    out->gpu_bytes = NAN;
    for (const struct ggscope_trace_device *device = trace->devices; device < trace->devices + trace->device_count;
         device++) {
        uint64_t total = ggscope_trace_number(trace, device->name, GGSCOPE_FACT_TOTAL_BYTES);
        uint64_t available = ggscope_trace_number(trace, device->name, GGSCOPE_FACT_FREE_BYTES);
        out->compile_ns += device->compile_ns;
        /* A driver that keeps no account says that all is free. */
        if (total > available)
            out->gpu_bytes = fmax(out->gpu_bytes, 0) + (double)(total - available);
    }
    return is_made;
}

static void read_devices(const struct ggscope_trace *trace, struct ggscope_search_profile *out)
{
    for (const struct ggscope_trace_device *device = trace->devices; device < trace->devices + trace->device_count;
         device++) {
        if (!ggscope_trace_device_is_gpu(device))
            continue;
        out->has_unobserved_gpu |= !device->observer[0];
        if (!device->used || out->gpu_backend[0])
            continue;
        ggscope_copy_string(out->gpu_backend, sizeof out->gpu_backend, device->backend);
        out->gpu_shares_host =
            ggscope_trace_number(trace, device->name, GGSCOPE_FACT_DRIVER) || strcasecmp(device->type, "igpu") == 0;
    }
    for (const struct ggscope_trace_fact *fact = trace->facts; fact < trace->facts + trace->fact_count; fact++)
        if (strcmp(fact->name, GGSCOPE_FACT_BACKEND) == 0 && ggscope_starts_with(fact->subject, "libggml-") &&
            strcasecmp(fact->subject + strlen("libggml-"), out->gpu_backend) == 0)
            ggscope_copy_string(out->gpu_library, sizeof out->gpu_library, fact->text);
    if (trace->process_count)
        ggscope_copy_string(out->ggml_path, sizeof out->ggml_path, trace->processes[0].path);

    uint64_t quota = ggscope_trace_number(trace, "", GGSCOPE_FACT_QUOTA);
    out->threads = ggscope_trace_number(trace, "", GGSCOPE_FACT_THREADS);
    out->processors = ggscope_trace_number(trace, "", GGSCOPE_FACT_PROCESSORS);
    if (quota && quota / 1000 < out->processors)
        out->processors = quota < 1000 ? 1 : quota / 1000;
}

static void read_ops(const struct ggscope_trace *trace, struct ggscope_search_profile *out)
{
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++) {
        bool is_flash = strcmp(site->op, "FLASH_ATTN_EXT") == 0;
        out->has_flash_attention |= is_flash;
        out->has_plain_attention |= strcmp(site->op, "SOFT_MAX") == 0;
        if (strcmp(site->op, "IM2COL") == 0 && site->shape && site->shape->params[IM2COL_IS_2D])
            ggscope_copy_string(out->convolution_device, sizeof out->convolution_device, site->split->device->name);
        out->cpu_works |=
            ggscope_trace_device_is_host(site->split->device) &&
            (is_flash || ggscope_starts_with(site->op, "MUL_MAT") || ggscope_starts_with(site->op, "CONV"));
    }
    out->cpu_works |= !out->gpu_backend[0];
}

static void pick_graphs(const struct ggscope_trace *trace, struct ggscope_search_profile *out)
{
    const struct ggscope_trace_graph *end = trace->graphs + trace->graph_count;
    const struct ggscope_trace_phase *picked[GGSCOPE_CHECK_PICKED_GRAPHS];
    size_t count = 0, tokens = 0;
    bool has_prompt = false;
    for (const struct ggscope_trace_graph *graph = trace->graphs; graph < end; graph++)
        if (graph->phase && phase_of(graph->phase->stored) == GGSCOPE_SEARCH_PROMPT &&
            graph->stored->tokens > out->largest_batch)
            out->largest_batch = graph->stored->tokens;
    for (const struct ggscope_trace_graph *graph = trace->graphs; graph < end && count < GGSCOPE_CHECK_PICKED_GRAPHS;
         graph++) {
        bool is_picked = graph->phase != NULL;
        if (is_picked && phase_of(graph->phase->stored) == GGSCOPE_SEARCH_PROMPT) {
            is_picked = !has_prompt && graph->stored->tokens == out->largest_batch;
            has_prompt |= is_picked;
        } else if (is_picked && phase_of(graph->phase->stored) == GGSCOPE_SEARCH_GENERATION) {
            tokens++;
            is_picked = tokens == CHECKED_TOKEN || (tokens < CHECKED_TOKEN && graph + 1 == end);
        } else {
            for (size_t i = 0; i < count; i++)
                is_picked &= picked[i] != graph->phase;
        }
        if (is_picked) {
            picked[count] = graph->phase;
            out->checked_graphs[count++] = graph->stored->number;
        }
    }
}

/* llama-bench asks for an output after each of its batches, which makes each a request of its own. */
static uint64_t find_longest_prompt(const struct ggscope_trace *trace)
{
    uint64_t longest = 0, tokens = 0, next_position = 0;
    for (const struct ggscope_stored_request *request = trace->requests;
         request < trace->requests + trace->request_count; request++) {
        tokens = request->prompt_tokens + (next_position && request->first_position == next_position ? tokens : 0);
        next_position = request->generation_tokens ? 0 : (uint64_t)request->first_position + request->prompt_tokens;
        longest = tokens > longest ? tokens : longest;
    }
    return longest;
}

enum ggscope_status ggscope_search_profile_read(const struct ggscope_trace *trace, struct ggscope_search_profile *out,
                                                struct ggscope_error *err)
{
    struct ggscope_report report;
    *out = (struct ggscope_search_profile){ 0 };
    read_devices(trace, out);
    read_ops(trace, out);
    pick_graphs(trace, out);
    out->longest_prompt = find_longest_prompt(trace);
    ggscope_invocation_from_trace(&out->traced, trace);

    enum ggscope_status status = ggscope_report_make(trace, &report, err);
    if (status == GGSCOPE_OK)
        status = ggscope_advice_make(&report, &out->advice, err);
    ggscope_report_free(&report);
    return status;
}

void ggscope_search_profile_free(struct ggscope_search_profile *profile)
{
    ggscope_advice_free(&profile->advice);
    ggscope_invocation_free(&profile->traced);
    *profile = (struct ggscope_search_profile){ 0 };
}

bool ggscope_search_profile_has(const struct ggscope_search_profile *profile, enum ggscope_finding_id id)
{
    for (size_t i = 0; i < profile->advice.count; i++)
        if (profile->advice.findings[i].id == id)
            return true;
    return false;
}
