/* ggscope run: run a program with the cached convolution choices applied. */
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "cli/command.h"
#include "launch/diagnose.h"
#include "launch/launch.h"
#include "tune/cache.h"
#include "tune/command/apply.h"

static const char *const reasons[GGSCOPE_SWAP_COUNT] = {
    [GGSCOPE_SWAP_NOT_CHOSEN] = "im2col is the cached choice",
    [GGSCOPE_SWAP_NOT_TUNED] = "the shape is not in the cache",
    [GGSCOPE_SWAP_OTHER_SETTING] = "the shape was tuned for another device, driver, ggml or GGML_ variables",
    [GGSCOPE_SWAP_DISPUTED] = "the choices for different thread counts or thresholds disagree; see --threads",
    [GGSCOPE_SWAP_LAYOUT] = "only a contiguous f32 input with a contiguous f16 or f32 kernel is safe to swap",
    [GGSCOPE_SWAP_DEVICE_UNKNOWN] = "the kernel's memory does not tell which device will compute it",
    [GGSCOPE_SWAP_REFUSED] = "the device refuses direct for these tensors",
    [GGSCOPE_SWAP_TRAINING] = "the program trains, and direct has no gradient",
    [GGSCOPE_SWAP_OUT_OF_REACH] = "the program's ggml cannot be used for this",
};

static void summarize(const struct ggscope_apply *apply, const char *program)
{
    const struct ggscope_applied *shared = apply->shared;
    size_t shapes = ggscope_apply_shape_count(apply);
    uint64_t total = 0;

    for (int i = 0; i < GGSCOPE_SWAP_COUNT; i++)
        total += shared->counts[i];
    ggscope_inform("swapped %" PRIu64 " of %" PRIu64 " convolution%s from im2col to direct, in %zu shape%s",
                   shared->counts[GGSCOPE_SWAP_MADE], total, ggscope_plural(total), shapes, ggscope_plural(shapes));
    for (int i = 0; i < GGSCOPE_SWAP_COUNT; i++) {
        if (reasons[i] && shared->counts[i])
            ggscope_inform("left %" PRIu64 " alone: %s", shared->counts[i], reasons[i]);
    }
    if (shared->counts[GGSCOPE_SWAP_NOT_TUNED] || shared->counts[GGSCOPE_SWAP_OTHER_SETTING])
        ggscope_inform("to tune them, keep a trace of the program (trace --save FILE), and give it to "
                       "tune --workload with the program's --ggml");

    struct ggscope_diagnosis diagnosis = { 0 };
    if (!shared->has_note && !shared->has_met_ggml)
        diagnosis = ggscope_trace_diagnose(program);
    if (shared->has_note)
        ggscope_inform("%.*s", (int)sizeof shared->note, shared->note);
    else if (diagnosis.is_out_of_reach)
        ggscope_inform("%s %s. %s", program, diagnosis.why, diagnosis.advice);
    else if (!shared->has_met_ggml)
        ggscope_inform("no ggml was seen in %s, or in a process that it passed its environment on to", program);
    else if (total == 0)
        ggscope_inform("%s called neither ggml_conv_2d nor ggml_conv_3d", program);
}

static enum ggscope_status find_cache(const struct ggscope_call *call, char path[PATH_MAX], struct ggscope_error *err)
{
    const char *given = ggscope_call_value(call, "--cache");

    if (given && (!ggscope_copy_string(path, PATH_MAX, given) || access(given, F_OK) != 0))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "there is no cache at \"%s\"", given);
    if (!given && ggscope_cache_default_path(path, PATH_MAX, err) != GGSCOPE_OK) {
        ggscope_warn("%s", err->message);
        path[0] = '\0';
    }
    return GGSCOPE_OK;
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    struct ggscope_apply apply = { 0 };
    char cache_path[PATH_MAX];
    int64_t threads = 0;
    int wait_status = 0;

    if (!call->operand_count)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "name a program, as in: ggscope run -- sd-cli -m MODEL -p TEXT");
    if (ggscope_call_integer(call, "--threads", 1, 512, &threads, err) != GGSCOPE_OK ||
        find_cache(call, cache_path, err) != GGSCOPE_OK)
        return err->status;

    enum ggscope_status status = ggscope_apply_start(&apply, cache_path, (int)threads, err);
    if (apply.cache_trouble.status != GGSCOPE_OK)
        ggscope_warn("%s; what cannot be read is not applied", apply.cache_trouble.message);
    if (status == GGSCOPE_OK) {
        status = ggscope_launch(call->operands, apply.settings, 0, &wait_status, err);
        if (status == GGSCOPE_OK) {
            summarize(&apply, call->operands[0]);
            call->exit_status = ggscope_launch_pass_status(wait_status);
        }
        ggscope_launch_unblock();
    }
    ggscope_apply_free(&apply);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "--cache", .value = "FILE", .help = "the choices to apply (default ~/.cache/ggscope/tune.txt)" },
    { .name = "--threads", .value = "N", .help = "on the CPU, only the choices that were made with this many threads" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Apply what tune has chosen", "ggscope run -- sd-cli -m model.gguf -p 'a red barn'" },
    { "See what that changes", "ggscope trace -- ggscope run -- sd-cli -m model.gguf -p 'a red barn'" },
    { 0 },
};

const struct ggscope_command ggscope_command_run = {
    .name = "run",
    .operands = "-- PROGRAM [ARGUMENT...]",
    .summary = "run a program with tune's convolution choices applied",
    .description =
        "Runs an unmodified program, on its own ggml, shared or static. Where it builds a convolution through im2col "
        "and tune has chosen direct for that shape on that device, it gets direct. Nothing is measured, and a shape "
        "that is unknown or doubtful is left alone. At the end, standard error says how many were swapped.\n"
        "The program's output, signals and exit status pass through.",
    .options = options,
    .examples = examples,
    .runs_program = true,
    .run = run,
};
