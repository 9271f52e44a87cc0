/* ggscope top: the last seconds of a traced program, again and again. It only reads the trace, so the program does
 * nothing more for being watched. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/top/screen.h"
#include "os/file.h"
#include "os/mapping_guard.h"
#include "os/process.h"

#define KEY_WAIT_MS 100
/* Of the program's output, while the screen is top's. */
#define KEPT_OUTPUT_BYTES 4096
#define MOST_OUTPUT_BYTES (1 << 20)

struct watcher {
    uint64_t window_ns, interval_ns, next_ns;
    bool is_terminal, is_entered;
    struct ggscope_terminal_size size; /* that was drawn last */
    struct ggscope_top_frame frame;
    int write_error;

    char *const *program;
    const struct ggscope_recording *recording;
    int keys, errors; /* this process's standard input and error, while the program has others; or -1 */
    int output;       /* the file that the program writes to, or -1 */
    char tail[KEPT_OUTPUT_BYTES + 1];
};

static void draw(struct watcher *watcher, bool is_screen)
{
    struct ggscope_text text = { 0 };
    watcher->size = ggscope_terminal_size();
    ggscope_top_draw(&watcher->frame, is_screen ? &watcher->size : NULL, watcher->tail, &text);
    if (fputs(ggscope_text_string(&text), stdout) < 0 || fflush(stdout) != 0)
        watcher->write_error = errno;
    ggscope_text_free(&text);
}

static bool is_due(struct watcher *watcher)
{
    uint64_t now_ns = ggscope_now_ns();
    if (now_ns < watcher->next_ns)
        return false;
    watcher->next_ns = now_ns + watcher->interval_ns;
    return true;
}

/* Redraws a screen that has changed its size or was cleared, and gives whether the user wants to quit. */
static bool attend(struct watcher *watcher, int wait_ms)
{
    char key = ggscope_terminal_key(wait_ms);
    struct ggscope_terminal_size size = ggscope_terminal_size();
    if (watcher->is_terminal &&
        (ggscope_terminal_was_cleared() || size.columns != watcher->size.columns || size.rows != watcher->size.rows))
        draw(watcher, true);
    return key == 'q' || key == 'Q';
}

/* ---- A trace file ---- */

static enum ggscope_status load(struct watcher *watcher, const char *path, struct ggscope_error *err)
{
    struct ggscope_trace *trace = NULL;
    enum ggscope_status status = ggscope_trace_load(path, &trace, err);
    if (status == GGSCOPE_OK)
        status = ggscope_top_frame_fill(&watcher->frame, trace, watcher->window_ns, err);
    ggscope_trace_free(trace);
    return status;
}

static enum ggscope_status watch_file(struct watcher *watcher, const char *operand, struct ggscope_error *err)
{
    char path[GGSCOPE_TRACE_PATH_SIZE];
    enum ggscope_status status = ggscope_trace_locate(operand, path, err);
    bool quits = false;
    while (status == GGSCOPE_OK && !quits && !watcher->write_error) {
        if (!is_due(watcher)) {
            quits = attend(watcher, KEY_WAIT_MS);
            continue;
        }
        /* A trace that was not to be saved goes with its program. */
        if (watcher->frame.window && access(path, F_OK) != 0) {
            ggscope_terminal_leave();
            ggscope_inform("%s is gone, so the program has probably ended", path);
            break;
        }
        if ((status = load(watcher, path, err)) != GGSCOPE_OK)
            break;
        quits = !watcher->frame.window->is_live;
        if (quits)
            ggscope_terminal_leave();
        else if (watcher->is_terminal && !watcher->is_entered)
            ggscope_terminal_enter(STDIN_FILENO);
        watcher->is_entered = true;
        draw(watcher, watcher->is_terminal && !quits);
    }
    ggscope_terminal_leave();
    if (status == GGSCOPE_OK && watcher->write_error)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write: %s", strerror(watcher->write_error));
    return status;
}

/* ---- A program ---- */

/* A file never holds the program up, as a pipe would. It is emptied now and then. */
static void read_output(struct watcher *watcher)
{
    struct stat status;
    if (watcher->output < 0 || fstat(watcher->output, &status) != 0 || !status.st_size)
        return;
    off_t start = status.st_size > KEPT_OUTPUT_BYTES ? status.st_size - KEPT_OUTPUT_BYTES : 0;
    ssize_t size = pread(watcher->output, watcher->tail, KEPT_OUTPUT_BYTES, start);
    watcher->tail[size > 0 ? size : 0] = '\0';
    const char *line_end = start ? strchr(watcher->tail, '\n') : NULL;
    if (line_end)
        memmove(watcher->tail, line_end + 1, strlen(line_end));
    if (status.st_size > MOST_OUTPUT_BYTES && ftruncate(watcher->output, 0) != 0)
        watcher->output = -1;
}

/* The program inherits what is put in the place of standard input and error here. */
static void take_terminal(struct watcher *watcher)
{
    int nothing = watcher->is_terminal && isatty(STDIN_FILENO) ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    if (nothing >= 0 && (watcher->keys = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, GGSCOPE_OS_MAX_DESCRIPTORS)) >= 0)
        dup2(nothing, STDIN_FILENO);
    if (nothing >= 0)
        close(nothing);
    watcher->output = watcher->is_terminal && isatty(STDERR_FILENO) ? ggscope_os_memory_file(NULL) : -1;
    if (watcher->output >= 0 && fcntl(watcher->output, F_SETFL, O_APPEND) == 0 &&
        (watcher->errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, GGSCOPE_OS_MAX_DESCRIPTORS)) >= 0)
        dup2(watcher->output, STDERR_FILENO);
}

static void on_start(void *context, const struct ggscope_recording *recording)
{
    struct watcher *watcher = context;
    watcher->recording = recording;
    ggscope_call_prepare_trace(watcher->program, recording);
}

static bool on_poll(void *context)
{
    struct watcher *watcher = context;
    const struct ggscope_live_file *file = &watcher->recording->file;
    struct ggscope_trace *trace = NULL;
    struct stat status;
    /* Not before now, so that the program has inherited nothing of it. */
    if (watcher->is_terminal && !watcher->is_entered)
        ggscope_terminal_enter(watcher->keys);
    watcher->is_entered = true;
    if (!watcher->write_error && is_due(watcher)) {
        ggscope_os_mapping_guard(file->header, file->size); /* the program would die with us */
        if (file->header && fstat(file->descriptor, &status) == 0 && (size_t)status.st_size >= file->size &&
            ggscope_trace_parse(file->header, file->size, &trace, NULL) == GGSCOPE_OK) {
            trace->is_live = true;
            ggscope_top_frame_fill(&watcher->frame, trace, watcher->window_ns, NULL);
        }
        ggscope_trace_free(trace);
        read_output(watcher);
        draw(watcher, watcher->is_terminal);
    }
    if (attend(watcher, 0))
        kill(getpid(), SIGINT); /* which the launcher passes on */
    return false;
}

static enum ggscope_status watch_program(struct watcher *watcher, struct ggscope_call *call, struct ggscope_error *err)
{
    take_terminal(watcher);
    const struct ggscope_launch_watch watch = { on_poll, watcher };
    const struct ggscope_launch_request request = {
        .arguments = watcher->program = call->program,
        .output = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, GGSCOPE_OS_MAX_DESCRIPTORS),
        .save_path = ggscope_call_value(call, "--save"),
        .starting = on_start,
        .context = watcher,
        .watch = &watch,
    };
    struct ggscope_launch_result result;
    if (!watcher->is_terminal)
        watcher->next_ns = ggscope_now_ns() + watcher->interval_ns;
    enum ggscope_status status = ggscope_launch_traced(&request, &result, err);
    ggscope_terminal_leave();
    read_output(watcher);
    if (watcher->errors >= 0)
        dup2(watcher->errors, STDERR_FILENO);
    fputs(watcher->tail, stderr);
    if (!watcher->is_terminal && result.trace && result.trace->split_count &&
        ggscope_top_frame_fill(&watcher->frame, result.trace, watcher->window_ns, NULL) == GGSCOPE_OK)
        draw(watcher, false);
    return ggscope_call_finish_trace(call, call->program, status, &result, err);
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    double last_s = 10, interval_s = 1;
    if (ggscope_call_real(call, "--last", 0.1, 1e9, &last_s, err) != GGSCOPE_OK ||
        ggscope_call_real(call, "--interval", 0.1, 86400, &interval_s, err) != GGSCOPE_OK)
        return err->status;
    if (call->operand_count + (call->program != NULL) != 1)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "top takes a trace, the id of a process, or a program, as in: ggscope top -- llama-server "
                            "-m MODEL");
    if (ggscope_printer_format(call->printer) != GGSCOPE_FORMAT_CONSOLE)
        return ggscope_fail(
            err, GGSCOPE_ERR_INPUT,
            "top is for people; `ggscope report TRACE --last %g --output %s` gives the same window once", last_s,
            call->output);
    if (!call->program && ggscope_call_has(call, "--save"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--save is for a program that top starts");
    struct watcher watcher = { .window_ns = (uint64_t)(last_s * 1e9),
                               .interval_ns = (uint64_t)(interval_s * 1e9),
                               .is_terminal = ggscope_terminal_is_there(),
                               .keys = -1,
                               .errors = -1,
                               .output = -1 };
    enum ggscope_status status =
        call->program ? watch_program(&watcher, call, err) : watch_file(&watcher, call->operands[0], err);
    ggscope_top_frame_free(&watcher.frame);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "--last", .value = "S", .help = "show the last S seconds (default 10)" },
    { .name = "--interval", .value = "S", .help = "refresh every S seconds (default 1)" },
    { .name = "--save", .value = "FILE", .help = "keep the program's trace" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Start a server and watch it", "ggscope top -- llama-server -m model.gguf" },
    { "Watch one that `ggscope trace --save` is running", "ggscope top run.trace" },
    { "Keep a log, with a block each minute", "ggscope top run.trace --last 60 --interval 60 > top.log" },
    { 0 },
};

const struct ggscope_command ggscope_command_top = {
    .name = "top",
    .operands = "TRACE | PID | -- PROGRAM [ARGUMENT...]",
    .summary = "watch a running program: its tokens per second, devices, ops and findings",
    .description =
        "Shows the last seconds of a traced program on a live screen, or as one plain block per interval when "
        "standard output is no terminal. It only reads the trace. Given the id of a process that is not "
        "traced, it says how to restart it.\nA program after -- is run as by `ggscope trace`, with its output "
        "on standard error; if that is the screen, only its last lines are shown. q or Ctrl-C ends top, and "
        "such a program too.",
    .options = options,
    .examples = examples,
    .may_run_program = true,
    .reports_beside_program = true,
    .run = run,
};
