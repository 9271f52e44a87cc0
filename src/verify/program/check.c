#include "verify/program/check.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "launch/launch.h"
#include "node/group.h"
#include "node/names.h"
#include "os/file.h"
#include "worker/self.h"

#define END(array) ((array)[sizeof(array) - 1] = '\0')

static enum ggscope_status open_log(struct ggscope_program_check *check, const struct ggscope_check_settings *settings,
                                    struct ggscope_error *err)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return ggscope_fail(err, GGSCOPE_ERR_IO,
                            "results pass through files in memory, so lift the limit of ulimit -f");
    check->log_descriptor = ggscope_os_memory_file(NULL);
    check->kept_descriptor = ggscope_os_memory_file(NULL);
    if (check->log_descriptor < 0 || check->kept_descriptor < 0 ||
        ftruncate(check->log_descriptor, sizeof *check->log) != 0 ||
        !(check->log = ggscope_os_map_shared(check->log_descriptor, sizeof *check->log)))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot make room for the results: %s", strerror(errno));
    check->log->settings = *settings;
    check->log->text_size = 1;
    ggscope_os_descriptor_path(check->kept_descriptor, check->log->settings.kept_path);
    return GGSCOPE_OK;
}

static enum ggscope_status launch(struct ggscope_program_check *check, char *const *arguments,
                                  struct ggscope_error *err)
{
    struct ggscope_text texts[3] = { 0 };
    char path[48];
    ggscope_os_descriptor_path(check->log_descriptor, path);
    ggscope_text_printf(&texts[2], GGSCOPE_CHECK_VARIABLE "=%s", path);
    enum ggscope_status status = ggscope_self_preload_settings(&texts[0], &texts[1], err);
    if (status == GGSCOPE_OK && (texts[0].failed || texts[1].failed || texts[2].failed))
        status = ggscope_fail_memory(err);
    char *settings[] = { texts[0].data, texts[1].data, texts[2].data, NULL };
    if (status == GGSCOPE_OK)
        status = check->launch ? check->launch(check, settings, err)
                               : ggscope_launch(arguments, settings, 0, &check->wait_status, err);
    for (size_t i = 0; i < GGSCOPE_COUNT(texts); i++)
        ggscope_text_free(&texts[i]);
    return status;
}

/* A dying program may have written over anything. */
static void make_safe(struct ggscope_check_log *log)
{
    log->process_count = log->process_count < GGSCOPE_CHECK_PROCESSES ? log->process_count : GGSCOPE_CHECK_PROCESSES;
    END(log->text);
    for (size_t i = 0; i < GGSCOPE_CHECK_NOTES; i++)
        END(log->notes[i]);
    for (struct ggscope_check_process *process = log->processes; process < log->processes + log->process_count;
         process++) {
        END(process->name);
        END(process->environment);
        END(process->ggml.version);
        END(process->ggml.commit);
        END(process->ggml.path);
        END(process->progress.tensor);
        END(process->progress.layer_name);
        END(process->progress.node.op);
        process->device_count %= GGSCOPE_CHECK_DEVICES + 1;
        for (struct ggscope_check_device *device = process->devices; device < process->devices + process->device_count;
             device++) {
            END(device->name);
            END(device->backend);
            END(device->description);
            END(device->library);
        }
    }
}

static const struct ggscope_machine_device *find_device(struct ggscope_machine *machine,
                                                        const struct ggscope_check_device *logged)
{
    struct ggscope_machine_device *device = machine->devices;
    while (device < machine->devices + machine->device_count &&
           (strcmp(device->name, logged->name) != 0 || strcmp(device->description, logged->description) != 0))
        device++;
    if (device < machine->devices + machine->device_count)
        return device;
    if (machine->device_count == GGSCOPE_MAX_DEVICES)
        return NULL;
    machine->device_count++;
    *device = (struct ggscope_machine_device){ .type = logged->type, .driver.version = "unknown" };
    ggscope_copy_string(device->name, sizeof device->name, logged->name);
    ggscope_copy_string(device->backend, sizeof device->backend, logged->backend);
    ggscope_copy_string(device->description, sizeof device->description, logged->description);
    return device;
}

static const char *keep_text(struct ggscope_program_check *check, struct ggscope_text *text)
{
    const char *kept = ggscope_intern_keep(&check->strings, ggscope_text_string(text), text->size);
    ggscope_text_free(text);
    return kept ? kept : "";
}

static const char *text_at(const struct ggscope_check_log *log, uint32_t place)
{
    return log->text + place % GGSCOPE_CHECK_TEXT_SIZE;
}

/* NULL if the row names no device, or memory ran out. */
static struct ggscope_program_result *add_result(struct ggscope_program_check *check,
                                                 const struct ggscope_check_row *row)
{
    static const enum ggscope_row_verdict verdicts[] = { GGSCOPE_ROW_PASS, GGSCOPE_ROW_UNVERIFIED, GGSCOPE_ROW_WRONG,
                                                         GGSCOPE_ROW_CRASH };
    const struct ggscope_check_log *log = check->log;
    const struct ggscope_check_process *process = &log->processes[row->process % GGSCOPE_CHECK_PROCESSES];
    const struct ggscope_machine_device *device =
        row->process < log->process_count && row->device < process->device_count
            ? find_device(&check->machine, &process->devices[row->device])
            : NULL;
    if (!device || (size_t)row->result >= GGSCOPE_COUNT(verdicts) ||
        !GGSCOPE_RESERVE(check->results, check->result_capacity, check->result_count + 1))
        return NULL;

    struct ggscope_program_result *result = &check->results[check->result_count++];
    memcpy(&result->row, row, sizeof *row);
    result->process = process;
    result->device = &process->devices[row->device];
    result->group = text_at(log, row->group);
    result->place = (struct ggscope_verify_place){ .tensor = text_at(log, row->tensor),
                                                   .layer = ggscope_name_layer(text_at(log, row->layer_name)),
                                                   .graph = row->moment.graph,
                                                   .position = row->moment.first_position,
                                                   .runs = row->runs,
                                                   .partners = text_at(log, row->partners) };
    result->record = (struct ggscope_verify_record){ device,        text_at(log, row->op), text_at(log, row->params),
                                                     .command = "", .shrunk = "",          .time = check->time };

    struct ggscope_verify_outcome *outcome = &result->record.outcome;
    *outcome = (struct ggscope_verify_outcome){ .claim = GGSCOPE_CLAIM_YES,
                                                .error = row->error,
                                                .tolerance = row->tolerance,
                                                .outputs = row->outputs,
                                                .compared = row->compared,
                                                .checksummed = row->checksummed };
    ggscope_outcome_set(outcome, verdicts[row->result], "%s", text_at(log, row->detail));
    ggscope_copy_string(outcome->target, sizeof outcome->target,
                        device->type == GGSCOPE_DEVICE_CPU ? "CPU" : "unobserved");
    ggscope_copy_string(outcome->reference, sizeof outcome->reference,
                        row->compared + row->checksummed ? "double" : "");
    return result;
}

/* The signal by which code dies, also as a shell reports it of its child; or NULL. */
static const char *crash_signal(int wait_status)
{
    static const struct {
        int number;
        const char *name;
    } signals[] = { { SIGSEGV, "SIGSEGV" }, { SIGABRT, "SIGABRT" }, { SIGBUS, "SIGBUS" },
                    { SIGILL, "SIGILL" },   { SIGFPE, "SIGFPE" },   { SIGTRAP, "SIGTRAP" } };
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128;
    for (size_t i = 0; i < GGSCOPE_COUNT(signals); i++)
        if (signals[i].number == number)
            return signals[i].name;
    return NULL;
}

static void add_node_under_way(struct ggscope_program_check *check, uint16_t index)
{
    const struct ggscope_check_process *process = &check->log->processes[index];
    const struct ggscope_check_progress *progress = &process->progress;
    enum ggscope_check_activity activity = progress->activity;
    bool is_alive = kill(process->pid, 0) == 0;
    const char *signal = activity == GGSCOPE_CHECK_JUDGING || is_alive ? NULL : crash_signal(check->wait_status);
    const struct ggscope_check_row row = { .runs = 1,
                                           .nodes = 1,
                                           .moment = progress->moment,
                                           .process = index,
                                           .device = progress->device,
                                           .result = signal ? GGSCOPE_CHECK_FAILED : GGSCOPE_CHECK_UNVERIFIED,
                                           .shared_source = -1,
                                           .error = NAN,
                                           .tolerance = NAN };
    struct ggscope_program_result *result = activity == GGSCOPE_CHECK_IDLE ? NULL : add_result(check, &row);
    if (!result)
        return;

    struct ggscope_node node = progress->node;
    struct ggscope_text text = { 0 };
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        END(node.src[i].type);
    END(node.dst.type);
    ggscope_node_decode(&node);
    ggscope_node_format(&node, &text);
    result->was_under_way = true;
    result->record.op = progress->node.op;
    result->record.params = keep_text(check, &text);
    result->place.tensor = progress->tensor;
    result->place.layer = ggscope_name_layer(progress->layer_name);

    ggscope_text_printf(&text, "%s: %s %s ", signal ? signal : "under way", process->name,
                        signal     ? "died"
                        : is_alive ? "was still running"
                                   : "ended");
    if (activity == GGSCOPE_CHECK_JUDGING)
        ggscope_text_add(&text, "while ggscope was at work, near this node");
    else if (progress->node_count == 1)
        ggscope_text_add(&text, "in this node");
    else
        ggscope_text_printf(&text, "in %s %d nodes that start with this one",
                            activity == GGSCOPE_CHECK_IN_NODE ? "a group of" : "one of the", (int)progress->node_count);
    ggscope_outcome_set(&result->record.outcome, result->record.outcome.result, "%s", ggscope_text_string(&text));
    ggscope_text_free(&text);
}

/* On seeded inputs, which is all that a command can carry. */
static void add_command(struct ggscope_program_check *check, struct ggscope_program_result *result)
{
    struct ggscope_verify_setup setup = { .ggml_path = result->process->ggml.path,
                                          .device = result->record.device,
                                          .settings = GGSCOPE_VERIFY_DEFAULTS };
    struct ggscope_text command = { 0 };
    if (!ggscope_outcome_is_failure(&result->record.outcome) || !*result->record.params)
        return;
    ggscope_verify_command(&command, &setup);
    ggscope_verify_command_add_case(&command, *result->group ? GGSCOPE_GROUP_OP : result->record.op,
                                    *result->group ? result->group : result->record.params);
    result->record.command = keep_text(check, &command);
}

/* A node under way comes after the verdicts of its split, which were reached before. */
static int compare_results(const void *first, const void *second)
{
    const struct ggscope_program_result *a = first, *b = second;
    uint64_t a_order = a->row.moment.order | (a->was_under_way ? GGSCOPE_CHECK_SPLIT_ORDERS - 1 : 0);
    uint64_t b_order = b->row.moment.order | (b->was_under_way ? GGSCOPE_CHECK_SPLIT_ORDERS - 1 : 0);
    return (a_order > b_order) - (a_order < b_order);
}

enum ggscope_status ggscope_program_check_run(struct ggscope_program_check *check,
                                              const struct ggscope_check_settings *settings, char *const *arguments,
                                              struct ggscope_error *err)
{
    ggscope_date_now(check->time);
    enum ggscope_status status = open_log(check, settings, err);
    if (status == GGSCOPE_OK)
        status = launch(check, arguments, err);
    if (status != GGSCOPE_OK)
        return status;

    struct ggscope_check_log *log = check->log;
    make_safe(log);
    if (!GGSCOPE_RESERVE(check->results, check->result_capacity,
                         (log->row_count < GGSCOPE_CHECK_ROWS ? log->row_count : GGSCOPE_CHECK_ROWS) +
                             log->process_count + 1))
        return ggscope_fail_memory(err);
    for (size_t i = 0; i < log->row_count && i < GGSCOPE_CHECK_ROWS; i++)
        if (log->rows[i].runs)
            add_result(check, &log->rows[i]);
    for (uint32_t i = 0; i < log->process_count; i++)
        add_node_under_way(check, (uint16_t)i);
    qsort(check->results, check->result_count, sizeof *check->results, compare_results);
    for (size_t i = 0; i < check->result_count; i++)
        add_command(check, &check->results[i]);
    check->machine.ggml = (check->result_count ? check->results[0].process : log->processes)->ggml;
    return GGSCOPE_OK;
}

struct ggscope_program_result *ggscope_program_first_failure(const struct ggscope_program_check *check)
{
    for (size_t i = 0; i < check->result_count; i++)
        if (ggscope_outcome_is_failure(&check->results[i].record.outcome))
            return &check->results[i];
    return NULL;
}

struct ggscope_program_result *ggscope_program_kept_failure(const struct ggscope_program_check *check)
{
    struct ggscope_program_result *first = ggscope_program_first_failure(check);
    return first && first->row.has_values && first->row.moment.order == check->log->kept_order ? first : NULL;
}

void ggscope_program_check_free(struct ggscope_program_check *check)
{
    ggscope_os_unmap(check->log, sizeof *check->log);
    if (check->log_descriptor > 0)
        close(check->log_descriptor);
    if (check->kept_descriptor > 0)
        close(check->kept_descriptor);
    free(check->results);
    ggscope_intern_free(&check->strings);
}
