/* ggscope tune */
#include "cli/tune/tune.h"

#include <string.h>

#include "base/array.h"
#include "os/processors.h"
#include "record/read/trace.h"
#include "tune/cache.h"

#define DEFAULT_TIMEOUT_S 120

/* An option, and others that make no sense beside it. */
static const struct {
    const char *option;
    const char *others[14];
} conflicts[] = {
#define MEASURING                                                                                                \
    "-b", "--rpc", "--workload", "--set", "--mode", "--threads", "--min-gain", "--memory-limit", "--time-limit", \
        "--timeout", "--retune", "--no-cache"
    { "--list", { "--clear", MEASURING } },   { "--clear", { MEASURING } },
#undef MEASURING
    { "--shape", { "--workload", "--set" } }, { "--workload", { "--set" } }, { "--no-cache", { "--cache" } },
};

static enum ggscope_status check_call(const struct ggscope_call *call, struct ggscope_error *err)
{
    if (call->operand_count > 1)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "tune takes one family, or none for all, but also got '%s'%s",
                            call->operands[1], strchr(call->operands[1], '=') ? "; put --shape before a shape" : "");
    if (call->operand_count == 0 && ggscope_call_has(call, "--shape"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--shape needs its family, as in: ggscope tune conv2d --shape %s",
                            ggscope_family_conv2d.real_set[0]);
    for (size_t i = 0; i < GGSCOPE_COUNT(conflicts); i++) {
        for (const char *const *other = conflicts[i].others; *other; other++) {
            if (ggscope_call_has(call, conflicts[i].option) && ggscope_call_has(call, *other))
                return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s cannot go with %s", conflicts[i].option, *other);
        }
    }
    return GGSCOPE_OK;
}

static enum ggscope_status read_cache_path(const struct ggscope_call *call, char path[PATH_MAX],
                                           struct ggscope_error *err)
{
    const char *given = ggscope_call_value(call, "--cache");

    if (given && (!given[0] || !ggscope_copy_string(path, PATH_MAX, given)))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the path after --cache is %s", given[0] ? "too long" : "empty");
    if (given || ggscope_call_has(call, "--no-cache") || ggscope_cache_default_path(path, PATH_MAX, err) == GGSCOPE_OK)
        return GGSCOPE_OK;
    if (ggscope_call_has(call, "--list") || ggscope_call_has(call, "--clear"))
        return err->status;
    ggscope_warn("choices will not be remembered: %s", err->message);
    path[0] = '\0';
    return GGSCOPE_OK;
}

static enum ggscope_status read_settings(const struct ggscope_call *call, struct ggscope_tune_settings *settings,
                                         struct ggscope_error *err)
{
    struct ggscope_tuner_options *options = &settings->options;
    const char *mode = ggscope_call_value(call, "--mode");
    int64_t threads = settings->processors;
    double gain_percent = 100 * options->min_gain;

    if ((mode && ggscope_mode_parse(mode, &options->mode, err) != GGSCOPE_OK) ||
        ggscope_call_size(call, "--memory-limit", &options->memory_limit, err) != GGSCOPE_OK ||
        ggscope_call_integer(call, "--threads", 0, 512, &threads, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--min-gain", 0, 99, &gain_percent, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--time-limit", 0.001, 86400, &options->time_limit_s, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--timeout", 0.1, 86400, &settings->timeout_s, err) != GGSCOPE_OK)
        return err->status;
    options->threads = (int)threads;
    options->min_gain = gain_percent / 100;
    settings->measures_again = ggscope_call_has(call, "--retune");
    return read_cache_path(call, settings->cache_path, err);
}

static enum ggscope_status read_workload(const struct ggscope_call *call, const char *path,
                                         struct ggscope_tune_run *run, struct ggscope_error *err)
{
    enum ggscope_status status = ggscope_tune_add_workload(run, path, err);
    uint64_t threads = status == GGSCOPE_OK ? ggscope_trace_number(run->workload.trace, "", GGSCOPE_FACT_THREADS) : 0;

    if (threads && threads <= (uint64_t)run->settings.processors && !ggscope_call_has(call, "--threads"))
        run->settings.options.threads = (int)threads;
    return status;
}

static enum ggscope_status read_run(const struct ggscope_call *call, struct ggscope_tune_run *run,
                                    struct ggscope_error *err)
{
    const char *text = ggscope_call_value(call, "--workload");

    if (check_call(call, err) != GGSCOPE_OK ||
        (call->operand_count && ggscope_family_find(call->operands[0], &run->family, err) != GGSCOPE_OK) ||
        read_settings(call, &run->settings, err) != GGSCOPE_OK)
        return err->status;
    if (text)
        return read_workload(call, text, run, err);
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; status == GGSCOPE_OK && (text = ggscope_call_value_at(call, "--shape", i)); i++)
        status = ggscope_tune_add_text(&run->given, run->family, text, err);
    return status;
}

static enum ggscope_status tune_shapes(struct ggscope_call *call, struct ggscope_error *err)
{
    int processors = ggscope_os_usable_processors("");
    struct ggscope_tune_run run = {
        .settings = { .options = GGSCOPE_TUNER_DEFAULTS,
                      .timeout_s = DEFAULT_TIMEOUT_S,
                      .processors = processors ? processors : GGSCOPE_GGML_DEFAULT_THREADS },
        .ggml_path = call->ggml_path,
        .devices = ggscope_call_value(call, "-b"),
        .set = ggscope_call_value(call, "--set"),
        .given.source = "given",
        .warn = ggscope_warn,
        .progress = ggscope_progress,
        .decided = ggscope_tune_print_group,
        .context = call->printer,
    };

    enum ggscope_status status = read_run(call, &run, err);
    if (status == GGSCOPE_OK && ggscope_call_has(call, "--list")) {
        status = ggscope_tune_list(call->printer, &run, err);
    } else if (status == GGSCOPE_OK && ggscope_call_has(call, "--clear")) {
        status = ggscope_tune_clear(call->printer, &run, err);
    } else if (status == GGSCOPE_OK) {
        status = ggscope_tune_run(&run, err);
        if (status == GGSCOPE_OK && !ggscope_printer_is_for_people(call->printer))
            ggscope_tune_print_data(call->printer, &run);
    }
    if (run.has_error)
        call->exit_status = GGSCOPE_EXIT_FINDING;
    ggscope_tune_run_free(&run);
    return status;
}

static enum ggscope_status run_tune(struct ggscope_call *call, struct ggscope_error *err)
{
    const struct ggscope_family *family;

    /* "--" before a family's name only ends the options. */
    if (call->program && ggscope_family_find(call->program[0], &family, NULL) == GGSCOPE_OK) {
        while (*call->program)
            call->operands[call->operand_count++] = *call->program++;
        call->program = NULL;
    }
    if (ggscope_tune_check_kind(call, err) != GGSCOPE_OK)
        return err->status;
    return call->program ? ggscope_tune_program(call, err) : tune_shapes(call, err);
}

static const struct ggscope_option options[] = {
    { .name = "-b", .value = "NAMES", .help = "only these devices or backends, comma-separated" },
    GGSCOPE_RPC_OPTION,
    { .name = "--shape", .value = "TEXT", .help = "a shape to decide; may be given again", .repeats = true },
    { .name = "--workload", .value = "TRACE", .help = "the shapes that a traced program ran, weighted by their runs" },
    { .name = "--set",
      .value = "NAME",
      .help = "the stated shapes (default: real on a GPU, small on a processor)",
      .choices = "real|small" },
    { .name = "--mode",
      .value = "MODE",
      .help = "measure, force, or go by the backend's kind of kernel (default auto)",
      .choices = "auto|on|off|supported" },
    { .name = "--threads", .value = "N", .help = "for the CPU backend (default: the workload's, or all usable)" },
    { .name = "--min-gain", .value = "PERCENT", .help = "switch only for a larger gain (default 5; with a program 2)" },
    { .name = "--memory-limit", .value = "SIZE", .help = "rule out a candidate that needs more, such as 512M" },
    { .name = "--time-limit", .value = "S", .help = "seconds for timing one shape (default 30)" },
    { .name = "--timeout", .value = "S", .help = "seconds after which one run counts as hung (default 120)" },
    { .name = "--cache", .value = "FILE", .help = "where choices are kept (default ~/.cache/ggscope/tune.txt)" },
    { .name = "--no-cache", .help = "neither read nor write a cache" },
    { .name = "--retune", .help = "measure again, and replace what the cache has" },
    { .name = "--list", .help = "show the cached choices, of the family and shapes if given" },
    { .name = "--clear", .help = "forget them" },
    { .name = "--budget", .value = "S", .help = "with a program: seconds for the whole search (default 120)" },
    { .name = "--lower-precision", .help = "with a program: also try a smaller cache type, and less exact kernels" },
    { .name = "--tokens", .value = "P,N", .help = "with a server: measure a prompt of P tokens, and N generated" },
    { .name = "--model", .value = "NAME", .help = "with ollama serve: the model to measure" },
    { 0 },
};

const struct ggscope_command ggscope_command_tune = {
    .name = "tune",
    .operands = "[conv2d|conv3d|flash-attn]",
    .summary = "find a program's fastest command, or choose convolution and attention paths",
    .description =
        "Checks both candidates against a double-precision reference, times them at each shape, and remembers the "
        "choice. It switches to direct or flash only for a gain that noise cannot explain, or when the usual path is "
        "wrong. It also gives one choice for all the shapes, for programs that have a single switch. The exit status "
        "is 1 if no candidate is right for some shape.\n"
        "With a program, it traces that, tries other flags and variables in real runs, and prints the fastest command "
        "whose gain is beyond the noise and whose results pass verify's check. The program is run several times. "
        "llama-server is measured with llama-bench, and ollama, whisper-server and llama_cpp.server on a private "
        "port.\n"
        "A convolution's shape is like w=64,h=64,ic=320,oc=320,k=3, with optional n, stride, dilation, pad and type; "
        "conv3d adds d. Attention's is like head=128,heads=8,q=512,kv=512, with optional kv_heads, v_head, n, type, "
        "v_type, mask, open and kv_cache. Its family is also called attention.",
    .options = options,
    .examples =
        (const struct ggscope_example[]){
            { "A faster command for a program", "ggscope tune -- llama-bench -m model.gguf -p 64 -n 16 -r 1" },
            { "Typical convolutions, on every device", "ggscope tune conv2d" },
            { "One shape", "ggscope tune flash-attn -b cpu --shape head=64,heads=8,q=256,kv=256" },
            { "What a traced program would save", "ggscope tune --workload run.trace" },
            { "A file to ship with an application", "ggscope tune conv2d --cache tuned.txt" },
            { 0 },
        },
    .may_run_program = true,
    .run = run_tune,
    .job = ggscope_tune_job,
};
