/* threads and cpu-features. */
#include "advice/adviser.h"

#include <stdlib.h>
#include <string.h>

/* The CPU does real work if it has at least one part in so many of the computing. */
#define LEAST_PART 20

/* Whether the CPU does real work, and for how long. */
static bool measure_cpu(const struct ggscope_adviser *adviser, uint64_t *cpu_ns)
{
    const struct ggscope_trace *trace = adviser->trace;
    uint64_t runs = 0, node_ns = 0;
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++) {
        /* llama.cpp looks up its embeddings there in any case, which is no arithmetic. */
        if (ggscope_trace_device_is_cpu(site->split->device) && strcmp(site->op, "GET_ROWS") != 0) {
            runs += site->stored->seen[GGSCOPE_EVIDENCE_RAN].runs;
            node_ns += site->stored->seen[GGSCOPE_EVIDENCE_RAN].elapsed_ns;
        }
    }
    /* Beside a GPU it is measured as the causes that put those nodes on the CPU are, which then come first. */
    *cpu_ns = ggscope_adviser_computing_ns(adviser, ggscope_trace_device_is_cpu);
    if (adviser->gpu && node_ns < *cpu_ns)
        *cpu_ns = node_ns;
    if (!adviser->report->wall.whole_ns)
        return runs && runs >= adviser->report->targets.trace_runs / LEAST_PART;
    return runs && *cpu_ns >= adviser->report->wall.kind_ns[GGSCOPE_WALL_COMPUTING] / LEAST_PART;
}

/* `finding` is the last one. Those before it that put work on the CPU have that time in their shares too. */
static void say_time(const struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding, uint64_t cpu_ns)
{
    bool is_shared = false;
    for (size_t i = 0; i + 1 < adviser->advice->count; i++)
        is_shared |=
            adviser->advice->findings[i].id <= GGSCOPE_FINDING_NO_GPU && adviser->advice->findings[i].elapsed_ns;
    if (cpu_ns)
        ggscope_finding_say(finding, "It computed for %s%s.", ggscope_quantity_duration(cpu_ns).text,
                            is_shared ? ", which another finding counts too" : "");
}

/* Where the tracer cannot see the count, the command's is taken. */
static uint64_t count_threads(const struct ggscope_adviser *adviser, bool *was_seen)
{
    uint64_t threads = ggscope_trace_number(adviser->trace, "", GGSCOPE_FACT_THREADS);
    long asked = strtol(ggscope_invocation_get(&adviser->invocation, GGSCOPE_SETTING_THREADS).text, NULL, 10);
    *was_seen = threads != 0;
    return threads ? threads : asked > 0 ? (uint64_t)asked : 0;
}

/* A setting that is known to be small enough stays. One that follows another, or is not there, needs no option. */
static void limit_threads(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                          enum ggscope_program_setting setting, uint64_t limit, uint64_t wanted)
{
    struct ggscope_setting_value now = ggscope_invocation_get(&adviser->invocation, setting);
    int64_t count = 0;
    bool is_fine = ggscope_parse_integer(now.text, strlen(now.text), &count) && count > 0 && (uint64_t)count <= limit;
    if (!is_fine && (now.text[0] || setting == GGSCOPE_SETTING_THREADS))
        ggscope_adviser_fix_number(adviser, finding, setting, wanted);
}

static void find_threads(struct ggscope_adviser *adviser, uint64_t cpu_ns)
{
    bool was_seen;
    uint64_t threads = count_threads(adviser, &was_seen);
    uint64_t processors = ggscope_trace_number(adviser->trace, "", GGSCOPE_FACT_PROCESSORS);
    uint64_t quota = ggscope_trace_number(adviser->trace, "", GGSCOPE_FACT_QUOTA);
    bool has_quota = quota && quota / 1000 < processors;
    uint64_t limit = has_quota ? (quota + 999) / 1000 : processors;
    if (!limit || threads <= limit)
        return;
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_THREADS, cpu_ns);
    ggscope_finding_say(finding, "The CPU backend %s %llu threads, but ", was_seen ? "ran" : "was asked for",
                        (unsigned long long)threads);
    if (has_quota)
        ggscope_finding_say(finding, "the process's cgroup has a quota of %g processor%s.", (double)quota / 1000,
                            quota == 1000 ? "" : "s");
    else
        ggscope_finding_say(finding, "the process has %s.",
                            ggscope_quantity_count(limit, "processor", "processors").text);
    say_time(adviser, finding, cpu_ns);
    ggscope_finding_say(finding, "After every node, its threads wait for those that were not running.");
    uint64_t wanted = has_quota && quota >= 1000 ? quota / 1000 : limit;
    limit_threads(adviser, finding, GGSCOPE_SETTING_THREADS, limit, wanted);
    limit_threads(adviser, finding, GGSCOPE_SETTING_BATCH_THREADS, limit, wanted);
}

static void find_features(struct ggscope_adviser *adviser, uint64_t cpu_ns)
{
    const struct ggscope_trace_fact *unused = ggscope_trace_fact(adviser->trace, NULL, GGSCOPE_FACT_UNUSED_FEATURES);
    /* A build for AVX2 or DOTPROD is the usual portable one, and the next step gains far less. */
    if (!unused || !unused->text[0] || strcmp(unused->text, "AVX512") == 0 || strcmp(unused->text, "MATMUL_INT8") == 0)
        return;
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_CPU_FEATURES, cpu_ns);
    ggscope_finding_say(finding, "This build's CPU backend lacks %s, which the processor has.", unused->text);
    say_time(adviser, finding, cpu_ns);
    ggscope_finding_say(finding, "No flag helps: take a build that was made with -DGGML_NATIVE=ON on this machine, or "
                                 "with -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON.");
}

void ggscope_find_cpu_causes(struct ggscope_adviser *adviser)
{
    uint64_t cpu_ns;
    if (!measure_cpu(adviser, &cpu_ns))
        return;
    find_threads(adviser, cpu_ns);
    find_features(adviser, cpu_ns);
}
