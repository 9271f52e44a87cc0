/* ggscope perf: verifies cases, times them, and compares the times with the device's peaks or with another build. */
#include <stdlib.h>
#include <string.h>

#include "cli/perf/view.h"
#include "cli/selection.h"
#include "os/system.h"
#include "perf/session.h"

static enum ggscope_status read_options(const struct ggscope_call *call, struct ggscope_perf_session *session,
                                        struct ggscope_error *err)
{
    struct ggscope_perf_settings *settings = &session->settings;
    *settings = (struct ggscope_perf_settings){ .verify = GGSCOPE_VERIFY_DEFAULTS, .seconds = 0.025 };
    int64_t thread_count = ggscope_os_processor_count() ? ggscope_os_processor_count() : settings->verify.thread_count;
    if (ggscope_call_integer(call, "--threads", 1, 512, &thread_count, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--time", 0.001, 3600, &settings->seconds, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--timeout", 0.001, 1e6, &settings->verify.timeout_s, err) != GGSCOPE_OK ||
        ggscope_call_size(call, "--memory-limit", &settings->verify.memory_limit_bytes, err) != GGSCOPE_OK)
        return GGSCOPE_ERR_INPUT;
    if (ggscope_call_has(call, "--fail-on-regression") && !ggscope_call_has(call, "--against"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "--fail-on-regression needs --against GGML; `ggscope diff` compares saved results");
    if (ggscope_call_has(call, "--rpc") && ggscope_call_has(call, "--against"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "--against cannot compare remote devices, which compute with their server's ggml; time "
                            "each server, and compare the results with `ggscope diff`");

    const char *clock = ggscope_call_value(call, "--clock");
    settings->verify.thread_count = (int)thread_count;
    settings->uses_host_clock = clock && strcmp(clock, "host") == 0;
    settings->keeps_cached = ggscope_call_has(call, "--cached");
    session->ggml_paths[0] = call->ggml_path;
    session->ggml_paths[1] = ggscope_call_value(call, "--against");
    session->has_workload = ggscope_call_has(call, "--workload");
    session->renews_peaks = ggscope_call_has(call, "--renew-peaks");
    session->warn = ggscope_warn_callback;
    session->progress = ggscope_progress;
    return GGSCOPE_OK;
}

static enum ggscope_status describe_other_build(struct ggscope_perf_session *session, struct ggscope_error *err)
{
    struct ggscope_worker *worker = NULL;
    struct ggscope_error cause;
    const struct ggscope_worker_options options = { .job = "perf", .ggml_path = session->ggml_paths[1] };
    if (!*options.ggml_path)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--against takes a ggml build, as --ggml does");
    if (ggscope_worker_start(&options, &worker, &cause) != GGSCOPE_OK)
        return ggscope_fail(err, cause.status, "--against: %s", cause.message);
    session->machines[1] = *ggscope_worker_machine(worker);
    ggscope_warn_lines(session->machines[1].warnings);
    ggscope_worker_free(worker);
    return GGSCOPE_OK;
}

static enum ggscope_status choose_work(const struct ggscope_call *call, struct ggscope_perf_session *session,
                                       struct ggscope_error *err)
{
    struct ggscope_worker *worker = NULL;
    enum ggscope_status status = ggscope_call_selection(call, &session->selection, err);
    session->has_typed_cases = ggscope_call_has_typed_cases(call, &session->selection);
    if (status == GGSCOPE_OK && !session->selection.has_source)
        status = ggscope_perf_session_add_shapes(session, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_start_worker(call, NULL, true, &worker, err);
    if (status == GGSCOPE_OK) {
        session->machines[0] = *ggscope_worker_machine(worker);
        status = ggscope_machine_select(session->machines, ggscope_call_value(call, "-b"), session->is_selected, err);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_selection_finish(&session->selection, worker, err);
    ggscope_worker_free(worker);
    ggscope_warn_lines(ggscope_text_string(&session->selection.warnings));
    return status == GGSCOPE_OK && session->ggml_paths[1] ? describe_other_build(session, err) : status;
}

static void conclude(struct ggscope_call *call, const struct ggscope_perf_session *session, bool is_complete)
{
    ggscope_progress("");
    ggscope_printer_value(call->printer, "ggml", ggscope_identity_json(&session->machines[0].ggml));
    if (session->ggml_paths[1])
        ggscope_printer_value(call->printer, "other_ggml", ggscope_identity_json(&session->machines[1].ggml));
    ggscope_printer_value(call->printer, "complete", json_boolean(is_complete));
    ggscope_perf_print(call->printer, &session->rows);
    for (size_t i = 0; i < session->rows.count; i++)
        if (ggscope_row_verdict_is_failure(session->rows.items[i].own.result))
            call->exit_status = GGSCOPE_EXIT_FINDING;
    if (*session->settings.stop)
        call->exit_status = 128 + *session->settings.stop;
}

static enum ggscope_status run_perf(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_perf_session *session = calloc(1, sizeof *session);
    if (!session)
        return ggscope_fail_memory(err);
    enum ggscope_status status = read_options(call, session, err);
    if (status == GGSCOPE_OK)
        status = choose_work(call, session, err);
    if (status == GGSCOPE_OK) {
        ggscope_catch_interruptions();
        session->settings.stop = ggscope_interruption();
        status = ggscope_perf_session_run(session, err);
        if (status == GGSCOPE_OK || session->rows.count > 0)
            conclude(call, session, status == GGSCOPE_OK && !*session->settings.stop);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_perf_gate(call, &session->rows, err);
    ggscope_perf_session_free(session);
    free(session);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "-b", .value = "NAMES", .help = "only these devices or backends, comma-separated" },
    GGSCOPE_SELECTION_OPTIONS,
    GGSCOPE_RPC_OPTION,
    { .name = "--against", .value = "PATH", .help = "also time this other ggml build, in turns, and compare" },
    { .name = "--fail-on-regression", .help = "exit with 1 if a case is slower than there, or works only there" },
    { .name = "--threads", .value = "N", .help = "threads of the CPU and BLAS backends (default: all processors)" },
    { .name = "--time", .value = "S", .help = "seconds of samples for a case that is not noisy (default 0.025)" },
    { .name = "--cached", .help = "let the weights stay in the caches, as test-backend-ops does" },
    { .name = "--clock",
      .value = "KIND",
      .help = "the device's own clock where it can be read (the default), or the host's",
      .choices = "auto|host" },
    { .name = "--renew-peaks", .help = "measure this build's peaks again" },
    { .name = "--timeout", .value = "S", .help = "seconds for one graph, shader compilation apart (default 60)" },
    { .name = "--memory-limit", .value = "SIZE", .help = "for a case, and for the copies of its weights (default 2G)" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Time the shapes of common models", "ggscope perf" },
    { "Compare one product with another build",
      "ggscope perf --case 'MUL_MAT(type_a=q4_K,m=4096,n=1,k=4096)' --against build-master" },
    { "Time what a traced program ran", "ggscope perf --workload run.trace" },
    { "Draw the roofline", "ggscope perf --output html > perf.html" },
    { 0 },
};

const struct ggscope_command ggscope_command_perf = {
    .name = "perf",
    .summary = "time ops on each device, and compare two builds",
    .description =
        "Verifies each case, then times it warm, with weights that do not stay in a cache. It gives the median and the "
        "spread, GFLOP/s and GB/s, and the share of the device's peak, which is measured once and remembered. With no "
        "case named it takes the shapes of common models, or the catalogue's cases of an op that is not among them.\n"
        "With --against, two builds take turns, and a change is called only if it is over 5%, beyond the noise, and "
        "seen again in fresh processes. The exit status is 1 if a case was wrong, crashed or timed out.",
    .options = options,
    .examples = examples,
    .run = run_perf,
    .job = ggscope_perf_job,
};
