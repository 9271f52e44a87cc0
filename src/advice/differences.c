#include "advice/differences.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "advice/advice.h"
#include "advice/invocation.h"
#include "base/array.h"
#include "record/write/file.h"

/* Amounts that are closer than this factor count as the same. */
#define LEAST_FACTOR 1.1
#define LEAST_COMPILING_NS 100000000

struct run {
    const struct ggscope_report *report;
    const struct ggscope_trace *trace;
    struct ggscope_invocation invocation;
    struct ggscope_advice advice;
};

/* Lists the run's items of one kind. `amount` starts as NaN; if both runs set it, it decides whether they differ. */
typedef void (*lister)(const struct run *run, struct ggscope_strings *out, double *amount);

#define ADD(out, ...) ggscope_strings_insert(out, (out)->count, __VA_ARGS__)
#define LISTER(name) \
    static void name(const struct run *run, struct ggscope_strings *out, double *amount __attribute__((unused)))

LISTER(list_program)
{
    const struct ggscope_invocation *invocation = &run->invocation;
    if (invocation->program_at < invocation->arguments.count)
        ADD(out, "%s", invocation->arguments.items[invocation->program_at]);
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]);
}

/* An option and its values are one item, so that their order does not matter. */
LISTER(list_flags)
{
    const struct ggscope_strings *words = &run->invocation.arguments;
    struct ggscope_text item = { 0 };
    for (size_t i = 0; i < words->count; i++) {
        if (i == run->invocation.program_at)
            continue;
        ggscope_text_add(&item, item.size ? " " : "");
        ggscope_text_add_shell_word(&item, words->items[i]);
        if (i + 1 == words->count || i + 1 == run->invocation.program_at || is_option(words->items[i + 1])) {
            ADD(out, "%s", ggscope_text_string(&item));
            ggscope_text_truncate(&item, 0);
        }
    }
    ggscope_text_free(&item);
}

LISTER(list_variables)
{
    ggscope_strings_add_all(out, GGSCOPE_STRINGS_ITEMS(&run->invocation.variables));
}

LISTER(list_build)
{
    for (size_t i = 0; i < run->trace->process_count; i++) {
        const struct ggscope_trace_process *process = &run->trace->processes[i];
        ADD(out, "ggml %s, commit %s", process->version, process->commit);
        ADD(out, "%s", process->path);
    }
}

LISTER(list_devices)
{
    for (size_t i = 0; i < run->trace->device_count; i++)
        if (run->trace->devices[i].used)
            ADD(out, "%s (%s)", run->trace->devices[i].name, run->trace->devices[i].description);
}

LISTER(list_drivers)
{
    for (const struct ggscope_trace_fact *fact = run->trace->facts; fact < run->trace->facts + run->trace->fact_count;
         fact++)
        if (strcmp(fact->name, GGSCOPE_FACT_DRIVER) == 0 && *fact->text)
            ADD(out, "%s", fact->text);
}

/* A CPU that only looks up embeddings runs one thread, however many the program was given. */
LISTER(list_threads)
{
    const struct ggscope_trace *trace = run->trace;
    uint64_t threads = ggscope_trace_number(trace, "", GGSCOPE_FACT_THREADS);
    bool computes = false;
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++)
        computes |= ggscope_trace_device_is_cpu(site->split->device) && strcmp(site->op, "GET_ROWS") != 0 &&
                    site->stored->seen[GGSCOPE_EVIDENCE_RAN].runs;
    if (threads && computes)
        ADD(out, "%llu", (unsigned long long)threads);
}

LISTER(list_mode)
{
    ADD(out, "%s", ggscope_trace_mode_name((enum ggscope_trace_mode)run->trace->header->mode));
}

LISTER(list_tokens)
{
    const struct ggscope_phases *phases = &run->report->phases;
    for (size_t i = 0; i < phases->count; i++)
        if (phases->items[i].counts_tokens)
            ADD(out, "%llu in %s", (unsigned long long)phases->items[i].tokens, phases->items[i].name);
}

static double per_graph(const struct run *run, uint64_t total)
{
    return run->trace->header->graph_count ? (double)total / (double)run->trace->header->graph_count : 0;
}

LISTER(list_splits)
{
    *amount = per_graph(run, run->report->split_runs);
    ADD(out, "%.3g per graph", *amount);
}

LISTER(list_copies)
{
    uint64_t count = 0, bytes = 0;
    for (size_t i = 0; i < run->report->route_count; i++) {
        count += run->report->routes[i].count;
        bytes += run->report->routes[i].bytes;
    }
    *amount = per_graph(run, bytes);
    if (count)
        ADD(out, "%.3g per graph, %s", per_graph(run, count), ggscope_quantity_size(*amount).text);
}

LISTER(list_compilation)
{
    uint64_t elapsed_ns = run->report->wall.kind_ns[GGSCOPE_WALL_COMPILING];
    *amount = fmax((double)elapsed_ns, LEAST_COMPILING_NS);
    if (elapsed_ns)
        ADD(out, "%s", ggscope_quantity_duration(elapsed_ns).text);
}

LISTER(list_findings)
{
    for (size_t i = 0; i < run->advice.count; i++)
        if (!run->advice.findings[i].is_harmless)
            ADD(out, "%s", ggscope_finding_name(run->advice.findings[i].id));
}

static const struct aspect {
    const char *what, *separator;
    lister list;
    bool needs_both;  /* an empty list says that it is not known */
    bool needs_facts; /* which a trace of version 1 lacks */
} aspects[] = {
    { "program", " ", list_program, true, false },     { "flags", " ", list_flags, false, false },
    { "variables", " ", list_variables, false, true }, { "build", ", ", list_build, true, false },
    { "device", ", ", list_devices, false, false },    { "driver", ", ", list_drivers, true, true },
    { "threads", "", list_threads, true, true },       { "mode", "", list_mode, false, false },
    { "tokens", ", ", list_tokens, false, true },      { "splits", "", list_splits, false, false },
    { "copies", "", list_copies, false, false },       { "compilation", "", list_compilation, false, false },
    { "findings", ", ", list_findings, false, true },
};

/* Appends the items that the other run lacks, each once. */
static void add_own(const struct ggscope_strings *own, const struct ggscope_strings *other, const char *separator,
                    struct ggscope_text *out)
{
    struct ggscope_intern seen = { 0 };
    for (size_t i = 0; i < other->count; i++)
        ggscope_intern_add_string(&seen, other->items[i], NULL);
    for (size_t i = 0; i < own->count; i++) {
        bool is_new = false;
        ggscope_intern_add_string(&seen, own->items[i], &is_new);
        if (is_new)
            ggscope_text_printf(out, "%s%s", out->size ? separator : "", own->items[i]);
    }
    ggscope_intern_free(&seen);
}

/* False if memory ran out. */
static bool add_aspect(const struct aspect *aspect, const struct run runs[2], struct ggscope_differences *out)
{
    struct ggscope_strings lists[2] = { 0 };
    struct ggscope_difference difference = { .what = aspect->what };
    double amounts[2] = { NAN, NAN };
    bool is_known = true, failed = false;
    for (size_t side = 0; side < 2; side++) {
        aspect->list(&runs[side], &lists[side], &amounts[side]);
        is_known &=
            (lists[side].count || !aspect->needs_both) && (runs[side].trace->fact_count || !aspect->needs_facts);
    }
    bool is_close = amounts[0] <= amounts[1] * LEAST_FACTOR && amounts[1] <= amounts[0] * LEAST_FACTOR;
    for (size_t side = 0; is_known && !is_close && side < 2; side++)
        add_own(&lists[side], &lists[!side], aspect->separator, &difference.sides[side]);
    bool differs = difference.sides[0].size || difference.sides[1].size;
    bool is_kept = differs && GGSCOPE_RESERVE(out->items, out->capacity, out->count + 1);
    if (is_kept)
        out->items[out->count++] = difference;
    for (size_t side = 0; side < 2; side++) {
        failed |= lists[side].failed || difference.sides[side].failed;
        ggscope_strings_free(&lists[side]);
        if (!is_kept)
            ggscope_text_free(&difference.sides[side]);
    }
    return !failed && differs == is_kept;
}

enum ggscope_status ggscope_differences_find(const struct ggscope_report reports[2], struct ggscope_differences *out,
                                             struct ggscope_error *err)
{
    struct run runs[2];
    bool is_fine = true;
    for (size_t side = 0; side < 2; side++) {
        runs[side] = (struct run){ .report = &reports[side], .trace = reports[side].trace };
        ggscope_invocation_from_trace(&runs[side].invocation, runs[side].trace);
        is_fine &= ggscope_advice_make(&reports[side], &runs[side].advice, NULL) == GGSCOPE_OK &&
                   !ggscope_invocation_failed(&runs[side].invocation);
    }
    for (size_t i = 0; is_fine && i < GGSCOPE_COUNT(aspects); i++)
        is_fine = add_aspect(&aspects[i], runs, out);
    for (size_t side = 0; side < 2; side++) {
        ggscope_invocation_free(&runs[side].invocation);
        ggscope_advice_free(&runs[side].advice);
    }
    return is_fine ? GGSCOPE_OK : ggscope_fail_memory(err);
}

void ggscope_differences_free(struct ggscope_differences *differences)
{
    for (size_t i = 0; i < differences->count; i++)
        for (size_t side = 0; side < 2; side++)
            ggscope_text_free(&differences->items[i].sides[side]);
    free(differences->items);
}
