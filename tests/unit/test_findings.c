/* Findings on machines and models that the tests cannot have: the traces are written here. */
#include "harness.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "advice/advice.h"
#include "advice/invocation.h"
#include "base/file.h"
#include "os/processors.h"
#include "record/write/facts.h"
#include "record/write/file.h"
#include "record/write/store.h"

#define MIB (1U << 20)
#define SECOND 1000000000ULL

static struct ggscope_live_file file;
static struct ggscope_record_split *on_cpu, *on_gpu;
static struct ggscope_trace *trace;
static struct ggscope_report report;
static struct ggscope_advice advice;

static void fact(const char *subject, const char *name, const char *text, uint64_t number)
{
    ggscope_record_fact_add(ggscope_record_fact(subject, name, text), number);
}

static void words(enum ggscope_word_list list, const char *text)
{
    struct ggscope_strings strings = { 0 };
    ggscope_strings_add_command(&strings, text);
    ggscope_record_words(file.header, list, GGSCOPE_STRINGS_ITEMS(&strings));
    ggscope_strings_free(&strings);
}

static struct ggscope_record_split *device(const char *name, enum ggscope_device_type type, const char *observer)
{
    struct ggscope_device_facts facts = { name, observer ? "CUDA" : "CPU", .type = type, .observer = observer };
    return ggscope_record_split(&(struct ggscope_split_facts){ ggscope_record_device(&facts), .node_count = 1 });
}

/* A run of 10 s, whose first graph comes after 1 s. With a GPU, that has 8 GiB, of which 1 GiB is never offered. */
static void begin(const char *command, bool has_gpu, uint64_t room_mib)
{
    assert_int_equal(ggscope_live_file_create(harness_scratch("trace"), GGSCOPE_TRACE_TIME, &file), 0);
    ggscope_store_file = file;
    ggscope_store = file.header;
    file.header->end_ns = file.header->start_ns + 10 * SECOND;
    file.header->graph_count = 1;
    words(GGSCOPE_WORDS_ARGUMENTS, command);
    fact(NULL, GGSCOPE_FACT_PROCESSES, NULL, 1);
    fact(NULL, GGSCOPE_FACT_FIRST_GRAPH, NULL, file.header->start_ns + SECOND);
    fact(NULL, GGSCOPE_FACT_LAST_CALL, NULL, file.header->end_ns);
    on_cpu = device("CPU", GGSCOPE_DEVICE_CPU, NULL);
    on_gpu = has_gpu ? device("CUDA0", GGSCOPE_DEVICE_GPU, "cuda") : NULL;
    if (has_gpu) {
        fact("CUDA0", GGSCOPE_FACT_TOTAL_BYTES, NULL, 8192ULL * MIB);
        fact("CUDA0", GGSCOPE_FACT_FREE_BYTES, NULL, (1024 + room_mib) * MIB);
    }
}

/* A node that takes 1 s, and whose first source has 1 MiB. */
static void node(struct ggscope_record_split *split, const char *op, const char *source, enum ggscope_cause cause)
{
    const struct ggscope_layout layout = { "f32", { 512, 512, 1, 1 }, { 4, 2048, MIB, MIB }, .is_view = false };
    struct ggscope_node described = { .dst = layout, .src = { layout, layout, layout } };
    ggscope_copy_string(described.op, sizeof described.op, op);
    struct ggscope_record_site *site =
        ggscope_record_site(&(struct ggscope_site_facts){ split, &described, "node_1", source, .cause = cause });
    ggscope_record_runs(site, GGSCOPE_EVIDENCE_RAN, 1, 1, 0);
    ggscope_record_time(site, GGSCOPE_EVIDENCE_RAN, 0, SECOND);
    ggscope_record_split_run(split, 0, 0);
    fact(split == on_cpu ? "CPU" : "CUDA0", GGSCOPE_FACT_OCCUPIED_NS, NULL, SECOND);
}

static void finish(void)
{
    struct ggscope_error err;
    ggscope_advice_free(&advice);
    ggscope_report_free(&report);
    ggscope_trace_free(trace);
    assert_ok(ggscope_trace_parse(file.header, file.size, &trace, &err), &err);
    assert_ok(ggscope_report_make(trace, &report, &err), &err);
    assert_ok(ggscope_advice_make(&report, &advice, &err), &err);
    ggscope_store = NULL;
    ggscope_live_file_close(&file);
}

static void expect(enum ggscope_finding_id id, double share, const char *text, const char *command)
{
    finish();
    assert_true(advice.count > 0);
    assert_string_equal(ggscope_finding_name(advice.findings[0].id), ggscope_finding_name(id));
    assert_int_equal(1000 * advice.findings[0].share + 0.5, 1000 * share + 0.5);
    assert_contains(advice.findings[0].text.data, text);
    assert_string_equal(ggscope_text_string(&advice.command), command);
}

static void experts(uint64_t room_mib, const char *build)
{
    begin("llama-server -cmoe", true, room_mib);
    words(GGSCOPE_WORDS_BUILD_MARKERS, build);
    for (int layer = 0; layer < 3; layer++) {
        char name[64];
        snprintf(name, sizeof name, "blk.%d.attn_q.weight", layer);
        node(on_gpu, "MUL_MAT", name, GGSCOPE_CAUSE_NONE);
        snprintf(name, sizeof name, "blk.%d.ffn_up_exps.weight", layer);
        node(on_cpu, "MUL_MAT_ID", name, GGSCOPE_CAUSE_PLACEMENT);
    }
}

static void experts_move_as_far_as_they_fit(void **state)
{
    (void)state;
    experts(3, "--cpu-moe --n-cpu-moe");
    expect(GGSCOPE_FINDING_WEIGHTS_ON_CPU, 0.3, "layers 0 to 2 are in host memory", "llama-server");
    experts(2, "--cpu-moe --n-cpu-moe");
    expect(GGSCOPE_FINDING_WEIGHTS_ON_CPU, 0.3, "from layer 1 on needs 2.0 MiB", "llama-server --n-cpu-moe 1");
    experts(2, "--cpu-moe");
    expect(GGSCOPE_FINDING_WEIGHTS_ON_CPU, 0.3, "3.0 MiB more of GPU memory, too much", "");
}

static void stable_diffusion_loses_the_switch_that_is_at_fault(void **state)
{
    (void)state;
    begin("sd-cli --vae-on-cpu -p cat", true, 9);
    node(on_gpu, "MUL_MAT", "model.diffusion_model.out.weight", GGSCOPE_CAUSE_NONE);
    node(on_cpu, "IM2COL", "first_stage_model.decoder.conv_in.weight", GGSCOPE_CAUSE_PLACEMENT);
    expect(GGSCOPE_FINDING_WEIGHTS_ON_CPU, 0.1, "decoder.conv_in.weight", "sd-cli -p cat");
    begin("sd-cli --diffusion-conv-direct -p cat", true, 9);
    node(on_gpu, "MUL_MAT", "model.diffusion_model.out.weight", GGSCOPE_CAUSE_NONE);
    node(on_cpu, "CONV_2D", "model.diffusion_model.in.weight", GGSCOPE_CAUSE_UNSUPPORTED);
    expect(GGSCOPE_FINDING_OP_REFUSED, 0.1, "CONV_2D ran on the CPU", "sd-cli -p cat");
}

static void threads(const char *command, uint64_t count, uint64_t quota)
{
    begin(command, false, 0);
    node(on_cpu, "MUL_MAT", "a", GGSCOPE_CAUSE_NONE);
    fact(NULL, GGSCOPE_FACT_THREADS, NULL, count);
    fact(NULL, GGSCOPE_FACT_PROCESSORS, NULL, 64);
    fact(NULL, GGSCOPE_FACT_QUOTA, NULL, quota);
}

static void a_quota_counts_as_processors(void **state)
{
    (void)state;
    threads("llama-server", 32, 2500);
    expect(GGSCOPE_FINDING_THREADS, 0.1, "a quota of 2.5 processors", "llama-server -t 2");
    threads("llama-server -t 1 -tb 32", 32, 500);
    expect(GGSCOPE_FINDING_THREADS, 0.1, "ran 32 threads", "llama-server -t 1 -tb 1");
    threads("llama-server -t 99", 0, 0);
    expect(GGSCOPE_FINDING_THREADS, 0.1, "was asked for 99 threads", "llama-server -t 64");
    threads("llama-server -t 3", 3, 2500);
    finish();
    assert_true(advice.is_healthy);
}

static void put(const char *path, const char *text)
{
    char folder[PATH_MAX];
    path = harness_scratch(path);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') - path), path);
    assert_int_equal(ggscope_folder_create(folder, NULL), GGSCOPE_OK);
    assert_int_equal(ggscope_file_replace(path, text, strlen(text), NULL), GGSCOPE_OK);
}

static void the_tightest_quota_of_either_cgroup_version_is_read(void **state)
{
    (void)state;
    put("2/proc/self/cgroup", "0::/pod/app\n");
    put("2/sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
    assert_int_equal(ggscope_os_processor_quota(harness_scratch("2")), 0);
    put("2/sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
    put("2/sys/fs/cgroup/cpu.max", "400000 100000\n");
    assert_int_equal(ggscope_os_processor_quota(harness_scratch("2")), 1500);
    assert_int_equal(ggscope_os_usable_processors(harness_scratch("2")), 1);

    put("1/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/x\n");
    put("1/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(ggscope_os_processor_quota(harness_scratch("1")), 0);
    put("1/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(ggscope_os_processor_quota(harness_scratch("1")), 2000);
}

static void a_cpu_build_matters_on_a_machine_with_a_gpu(void **state)
{
    (void)state;
    threads("whisper-cli", 1, 0);
    fact(NULL, GGSCOPE_FACT_SHARED_BACKENDS, NULL, 0);
    fact(NULL, GGSCOPE_FACT_GPU_DRIVER, "/dev/kfd", 0);
    expect(GGSCOPE_FINDING_NO_GPU, 0.1, "has no GPU backend. The machine does have a GPU's driver", "");
    assert_false(advice.is_healthy);
    threads("whisper-cli -ng", 1, 0);
    fact("CUDA0", GGSCOPE_FACT_OFFERED, "a GPU", 0);
    expect(GGSCOPE_FINDING_NO_GPU, 0.1, "the command turns it off", "whisper-cli");
}

static void a_gap_in_the_trace_is_not_taken_for_no_gpu(void **state)
{
    (void)state;
    threads("ollama serve", 1, 0);
    ggscope_record_note("Some graphs are missing.", false);
    finish();
    assert_string_equal(advice.summary.data, "No cause was found, but this trace cannot show them all.");
}

/* The GPU had work for 4 s and computed for 1 s of that; the host spent 2 s launching, and 3 s between graphs. */
static void a_gpu_runs_dry_only_while_the_host_launches(void **state)
{
    (void)state;
    begin("llama-server", true, 9);
    node(on_gpu, "MUL_MAT", "a", GGSCOPE_CAUSE_NONE);
    ggscope_record_split_run(on_gpu, 0, 2 * SECOND);
    fact("CUDA0", GGSCOPE_FACT_OCCUPIED_NS, NULL, 3 * SECOND);
    fact(NULL, GGSCOPE_FACT_BETWEEN_NS, NULL, 3 * SECOND);
    fact(NULL, GGSCOPE_FACT_IDLE_NS, NULL, 2 * SECOND);
    expect(GGSCOPE_FINDING_HOST_BOUND, 0.5, "computed for 1.00 s and waited 5.00 s", "");
    assert_int_equal(report.wall.kind_ns[GGSCOPE_WALL_OTHER], SECOND);
    assert_int_equal(report.wall.whole_ns, 10 * SECOND);
    assert_false(report.wall.overlaps);
}

static void a_split_that_never_finished_is_not_taken_for_waiting(void **state)
{
    (void)state;
    begin("llama-server", true, 9);
    node(on_gpu, "MUL_MAT", "a", GGSCOPE_CAUSE_NONE);
    ggscope_record_enter(on_gpu);
    ggscope_record_split_run(on_gpu, file.header->start_ns + 2 * SECOND, 8 * SECOND);
    fact("CUDA0", GGSCOPE_FACT_OCCUPIED_NS, NULL, 8 * SECOND);
    finish();
    assert_int_equal(advice.count, 0);
    assert_int_equal(report.wall.kind_ns[GGSCOPE_WALL_OTHER], 8 * SECOND);
}

static void processes_side_by_side_make_no_share_above_the_whole(void **state)
{
    (void)state;
    threads("sh -c both", 99, 0);
    fact("CPU", GGSCOPE_FACT_OCCUPIED_NS, NULL, 18 * SECOND);
    expect(GGSCOPE_FINDING_THREADS, 0.95, "99 threads", "");
    assert_true(report.wall.overlaps);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(experts_move_as_far_as_they_fit),
        cmocka_unit_test(stable_diffusion_loses_the_switch_that_is_at_fault),
        cmocka_unit_test(a_quota_counts_as_processors),
        cmocka_unit_test(the_tightest_quota_of_either_cgroup_version_is_read),
        cmocka_unit_test(a_cpu_build_matters_on_a_machine_with_a_gpu),
        cmocka_unit_test(a_gap_in_the_trace_is_not_taken_for_no_gpu),
        cmocka_unit_test(a_gpu_runs_dry_only_while_the_host_launches),
        cmocka_unit_test(a_split_that_never_finished_is_not_taken_for_waiting),
        cmocka_unit_test(processes_side_by_side_make_no_share_above_the_whole),
    };
    return HARNESS_RUN(tests);
}
