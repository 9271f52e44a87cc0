#include "search/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "os/file.h"
#include "os/process.h"
#include "worker/worker.h"

#define POLL_MS 20
#define LOG_LIMIT_BYTES (4 << 20)
#define LOG_TAIL_BYTES 16384
#define FEW_PAGE_FAULTS 64

static bool has_adopted;
static off_t input_start = -1; /* where standard input stood, if it is a file */
static atomic_bool was_continued;
static uint64_t suspended_ns;

/* SIGCHLD only ends a poll early. */
static void on_signal(int number)
{
    if (number == SIGCONT)
        was_continued = true;
}

void ggscope_quiet_process_prepare(void)
{
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    struct stat input;
    sigaction(SIGCHLD, &action, NULL);
    sigaction(SIGCONT, &action, NULL);
    has_adopted = ggscope_os_adopt_orphans();
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode))
        input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
}

uint64_t ggscope_quiet_process_now_ns(void)
{
    return ggscope_now_ns() - suspended_ns;
}

enum ggscope_status ggscope_quiet_process_start(struct ggscope_quiet_process *process,
                                                const struct ggscope_strings *words, char *const *settings,
                                                struct ggscope_error *err)
{
    if (words->failed)
        return ggscope_fail_memory(err);
    int output = process->output_file = process->output
                                            ? ggscope_os_memory_file(NULL)
                                            : ggscope_os_descriptor_raise(open("/dev/null", O_WRONLY | O_CLOEXEC));
    process->log = output < 0 ? -1 : ggscope_os_memory_file(NULL);
    int failure = process->log < 0 || fcntl(process->log, F_SETFL, O_APPEND) != 0 ? errno : 0;
    bool has_input = input_start >= 0 && lseek(STDIN_FILENO, input_start, SEEK_SET) >= 0;
    const struct ggscope_os_command command = { .arguments = GGSCOPE_STRINGS_ITEMS(words),
                                                .settings = (const char *const *)settings,
                                                .descriptors = { has_input ? STDIN_FILENO : -1, output, process->log },
                                                .descriptor_count = 3 };
    was_continued = false;
    process->polled_ns = ggscope_now_ns();
    if (!failure)
        failure = ggscope_os_spawn(&command, &process->pid);
    if (failure && output >= 0)
        close(output);
    if (failure && process->log >= 0)
        close(process->log);
    return failure ? ggscope_fail(err, GGSCOPE_ERR_IO, "cannot run %s: %s", words->items[0], strerror(failure))
                   : GGSCOPE_OK;
}

static void advance_clock(struct ggscope_quiet_process *process)
{
    uint64_t now_ns = ggscope_now_ns();
    bool was_suspended = atomic_exchange(&was_continued, false);
    *(was_suspended ? &suspended_ns : &process->elapsed_ns) += now_ns - process->polled_ns;
    process->was_suspended |= was_suspended;
    process->polled_ns = now_ns;

    struct stat output;
    uint64_t graphs = process->graph_count ? *(const volatile uint64_t *)process->graph_count : 0;
    if (process->output && fstat(process->output_file, &output) == 0)
        graphs = (uint64_t)output.st_size;
    if (graphs == process->graphs)
        return;
    if (!process->graphs)
        process->first_graph_ns = process->elapsed_ns;
    process->graphs = graphs;
    process->latest_graph_ns = process->elapsed_ns;
    process->cpu_ns = ggscope_os_cpu_time_ns(process->pid);
}

static bool is_hung(const struct ggscope_quiet_process *process)
{
    uint64_t limit_ns = process->limits.stall_ns, stall_ns = process->elapsed_ns - process->latest_graph_ns;
    return limit_ns && stall_ns > limit_ns &&
           (stall_ns > 2 * limit_ns || ggscope_os_cpu_time_ns(process->pid) < process->cpu_ns + limit_ns / 4);
}

static bool reap(struct ggscope_quiet_process *process, int options)
{
    struct rusage usage;
    if (wait4(process->pid, &process->wait_status, options, &usage) != process->pid)
        return false;
    process->pid = 0;
    process->peak_bytes = (uint64_t)usage.ru_maxrss * 1024;
    process->read_disk = usage.ru_majflt > FEW_PAGE_FAULTS;
    return true;
}

static enum ggscope_process_state find_state(struct ggscope_quiet_process *process)
{
    const struct ggscope_process_limits *limits = &process->limits;
    if (*limits->stop)
        return GGSCOPE_PROCESS_INTERRUPTED;
    if (reap(process, WNOHANG))
        return *limits->stop ? GGSCOPE_PROCESS_INTERRUPTED : GGSCOPE_PROCESS_ENDED;
    if (limits->last_graph && process->graphs > limits->last_graph)
        return GGSCOPE_PROCESS_DONE;
    if (limits->computing_ns && process->latest_graph_ns - process->first_graph_ns > limits->computing_ns)
        return GGSCOPE_PROCESS_SLOW;
    if (is_hung(process))
        return GGSCOPE_PROCESS_HUNG;
    return limits->total_ns && process->elapsed_ns > limits->total_ns ? GGSCOPE_PROCESS_OUT_OF_TIME
                                                                      : GGSCOPE_PROCESS_RUNNING;
}

bool ggscope_quiet_process_poll(struct ggscope_quiet_process *process, int descriptor)
{
    struct stat log;
    if (process->state != GGSCOPE_PROCESS_RUNNING)
        return false;
    poll(&(struct pollfd){ .fd = descriptor, .events = POLLIN }, 1, POLL_MS);
    advance_clock(process);
    if (fstat(process->log, &log) == 0 && log.st_size > LOG_LIMIT_BYTES && ftruncate(process->log, 0) != 0)
        errno = 0; /* then it only grows */
    process->state = find_state(process);
    return process->state == GGSCOPE_PROCESS_RUNNING;
}

static void read_last_words(struct ggscope_quiet_process *process)
{
    static const char *const signs[] = { "out of memory",          "OutOfDeviceMemory",  "OutOfHostMemory",
                                         "failed to alloc",        "unable to allocate", "bad_alloc",
                                         "Cannot allocate memory", "more system memory" };
    char tail[LOG_TAIL_BYTES + 1];
    off_t size = lseek(process->log, 0, SEEK_END);
    ssize_t count = pread(process->log, tail, LOG_TAIL_BYTES, size > LOG_TAIL_BYTES ? size - LOG_TAIL_BYTES : 0);
    struct ggscope_worker_end end;
    tail[count > 0 ? count : 0] = '\0';
    ggscope_ending_describe(process->wait_status, tail, &end);
    ggscope_copy_string(process->ending, sizeof process->ending, end.text);
    for (size_t i = 0; i < GGSCOPE_COUNT(signs); i++)
        process->lacked_memory |= strcasestr(tail, signs[i]) != NULL;
}

static void read_output(struct ggscope_quiet_process *process)
{
    char bytes[4096];
    for (ssize_t count = 1, at = 0; count > 0 && at < LOG_LIMIT_BYTES; at += count)
        if ((count = pread(process->output_file, bytes, sizeof bytes, at)) > 0)
            ggscope_text_add_bytes(process->output, bytes, (size_t)count);
}

void ggscope_quiet_process_stop(struct ggscope_quiet_process *process)
{
    if (process->pid && kill(process->pid, SIGKILL) == 0)
        while (!reap(process, 0) && errno == EINTR)
            continue;
    if (has_adopted)
        ggscope_os_kill_descendants();
    if (process->state == GGSCOPE_PROCESS_RUNNING)
        process->state = GGSCOPE_PROCESS_DONE;
    process->pid = 0;
    read_last_words(process);
    if (process->output)
        read_output(process);
    close(process->output_file);
    close(process->log);
}

enum ggscope_status ggscope_quiet_process_run(struct ggscope_quiet_process *process,
                                              const struct ggscope_strings *words, char *const *settings,
                                              struct ggscope_error *err)
{
    enum ggscope_status status = ggscope_quiet_process_start(process, words, settings, err);
    if (status != GGSCOPE_OK)
        return status;
    while (ggscope_quiet_process_poll(process, -1))
        continue;
    ggscope_quiet_process_stop(process);
    return GGSCOPE_OK;
}
