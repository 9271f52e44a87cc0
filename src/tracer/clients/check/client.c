/* Takes the tracer's events: joins the command's log, chooses what to check, and hands each split on. */
#include "tracer/clients/check/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ggml/graph_view.h"
#include "ggml/traits.h"
#include "node/op_list.h"
#include "os/file.h"
#include "os/loader.h"
#include "os/system.h"
#include "tracer/clients/check/job.h"
#include "tracer/clients/check/run.h"
#include "tracer/core/session.h"

#define OLDEST_TYPE_COUNT 39

struct ggscope_checker ggscope_checker;

static const struct ggscope_ggml *bound;
static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct ggscope_check_moment moment; /* of the graph that this thread computes */
static _Thread_local const struct ggscope_check_split *open_split;

/* Once, when ggml is bound. */
static void adopt_ggml(void)
{
    ggscope_checker.ggml = *bound;
    ggscope_checker.work_cache.ggml = ggml;
    ggscope_checker.checksums = ggscope_checksums_new();
    for (int type = 0; ggml->get_type_traits && type < OLDEST_TYPE_COUNT; type++) {
        if (ggml->get_type_traits(type)->blck_size > 0)
            ggscope_checker.ggml.type_names[type] = ggml->type_name(type);
    }
}

static bool can_check(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct ggscope_error err;

    pthread_once(&once, adopt_ggml);
    if (ggscope_ggml_require(ggml, GGSCOPE_FEATURE_LAYOUT | GGSCOPE_FEATURE_BUFFERS, "checking", &err) != GGSCOPE_OK)
        ggscope_check_note("%s could not be checked: %s.", ggscope_os_program_name(), err.message);
    else if (!ggml->backend_tensor_get || !ggml->backend_tensor_set)
        ggscope_check_note("%s could not be checked: its ggml cannot read or write a tensor.",
                           ggscope_os_program_name());
    else
        return true;
    return false;
}

static enum ggscope_status start(struct ggscope_error *err)
{
    (void)err;
    return GGSCOPE_OK;
}

/* The command tries the failing node in the environment that the program had, which a script may have changed. */
static void store_environment(struct ggscope_check_process *process)
{
    size_t size = 0;

    for (char **setting = environ; setting && *setting; setting++) {
        size_t length = strlen(*setting) + 1;
        if (length > 1 && size + length < sizeof process->environment) {
            memcpy(process->environment + size, *setting, length);
            size += length;
        }
    }
}

static void process_began(void)
{
    struct ggscope_check_log *log = ggscope_checker.log;
    uint32_t index = can_check() ? log->process_count++ : UINT32_MAX;

    pthread_mutex_init(&lock, NULL);
    pthread_mutex_init(&ggscope_checker.device_lock, NULL);
    memset(ggscope_checker.devices, 0, sizeof ggscope_checker.devices);
    ggscope_checker.process = index < GGSCOPE_CHECK_PROCESSES ? &log->processes[index] : NULL;
    if (index == GGSCOPE_CHECK_PROCESSES)
        ggscope_check_note("Only the first %d processes were checked.", GGSCOPE_CHECK_PROCESSES);
    if (!ggscope_checker.process)
        return;
    ggscope_checker.process->pid = getpid();
    ggscope_copy_string(ggscope_checker.process->name, sizeof ggscope_checker.process->name, ggscope_os_program_name());
    ggscope_ggml_identify(ggml, &ggscope_checker.process->ggml);
    store_environment(ggscope_checker.process);
    ggscope_check_rows_begin();
    ggscope_check_pool_begin(log->settings.thread_count);
}

/* Footnotes are about times and copies. */
static void note(const char *text, bool is_footnote)
{
    if (!is_footnote)
        ggscope_check_note("%s", text);
}

static void graph_began(void)
{
    moment = (struct ggscope_check_moment){ 0, ++ggscope_checker.log->graph_count, -1, -1 };
}

static void node_reached(const struct ggscope_split *split, int32_t position)
{
    if (!open_split || open_split->call->split != split || open_split->count != split->node_count)
        return;
    if (position == GGSCOPE_NO_NODE)
        ggscope_check_mark(open_split, 0, open_split->count, GGSCOPE_CHECK_IN_SPLIT);
    else if (open_split->nodes[position].has_work)
        ggscope_check_mark(open_split, position, position + 1, GGSCOPE_CHECK_IN_NODE);
}

static void uploading(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size)
{
    const struct ggml_tensor *owner = ggscope_check_owner(tensor);
    int saved_errno = errno;

    if (owner->buffer && can_check()) {
        if (ggscope_check_is_write_only(owner))
            ggscope_check_remember(owner, bytes, offset + tensor->view_offs, size);
        if (ggml->backend_buffer_get_usage(owner->buffer) == GGSCOPE_BUFFER_USAGE_WEIGHTS)
            ggscope_checker.has_new_weights = true;
    }
    errno = saved_errno;
}

/* NULL if the process has too many. */
static struct ggscope_checked_device *find_device(const struct ggscope_tracer_device *traced)
{
    struct ggscope_check_process *process = ggscope_checker.process;
    uint16_t index = 0;

    while (index < process->device_count && ggscope_checker.devices[index].handle != traced->handle)
        index++;
    if (index == GGSCOPE_CHECK_DEVICES) {
        ggscope_check_note("Only the first %d devices of a process were checked.", GGSCOPE_CHECK_DEVICES);
        return NULL;
    }

    struct ggscope_checked_device *device = &ggscope_checker.devices[index];
    if (index < process->device_count)
        return device;

    struct ggscope_check_device *logged = &process->devices[index];
    struct ggml_backend_reg *registry = ggml->backend_dev_backend_reg(traced->handle);
    const char *wanted = ggscope_checker.log->settings.devices;
    struct ggscope_os_object object;
    char path[PATH_MAX];
    *device = (struct ggscope_checked_device){ .handle = traced->handle, .logged = logged, .index = index };
    ggscope_copy_string(logged->name, sizeof logged->name, traced->name);
    ggscope_copy_string(logged->backend, sizeof logged->backend, registry ? ggml->backend_reg_name(registry) : "");
    ggscope_copy_string(logged->description, sizeof logged->description, ggml->backend_dev_description(traced->handle));
    if (registry && ggscope_os_object_at(ggml->backend_reg_name(registry), &object) &&
        realpath(object.path[0] ? object.path : process->ggml.path, path))
        ggscope_copy_string(logged->library, sizeof logged->library, path);
    logged->type = traced->type;
    logged->is_selected =
        !*wanted || ggscope_op_list_has(wanted, logged->name) || ggscope_op_list_has(wanted, logged->backend);
    process->device_count++;
    return device;
}

/* A GPU's backend remembers earlier graphs: CUDA replays them, and Vulkan fuses by what they needed. A server
 * remembers one graph for all of its backends, so there the program's own must know what it was sent. */
static void open_backend(struct ggscope_checked_device *device)
{
    bool is_gpu = device->logged->type == GGSCOPE_DEVICE_GPU || device->logged->type == GGSCOPE_DEVICE_IGPU;

    if (!device->backend && is_gpu && ggml->backend_dev_init && ggml->backend_graph_compute &&
        !ggscope_traits_of_device(ggml, device->handle)->is_remote)
        device->backend = ggml->backend_dev_init(device->handle, NULL);
}

static struct ggscope_cpu_callback *find_abort_callback(const struct ggscope_backend *backend)
{
    bool is_cpu = backend->handle && backend->device->type == GGSCOPE_DEVICE_CPU;
    struct ggml_backend_reg *registry = is_cpu ? ggml->backend_dev_backend_reg(backend->device->handle) : NULL;
    void *address = registry ? ggml->backend_reg_get_proc_address(registry, "ggml_backend_set_abort_callback") : NULL;
    ggscope_cpu_callback_setter set = NULL;

    memcpy((void *)&set, (const void *)&address, sizeof set);
    return set ? ggscope_cpu_callback_find(backend->handle, set) : NULL;
}

static void find_positions(const struct ggscope_check_split *split)
{
    for (int32_t i = 0; i < split->count && moment.first_position < 0; i++) {
        const struct ggml_tensor *node = split->nodes[i].tensor;
        if (!split->nodes[i].has_work || !ggscope_check_is_op(node, "ROPE"))
            continue;

        struct ggml_tensor *positions = ggscope_check_owner(node->src[1]);
        size_t first = node->src[1]->view_offs, last = first + (size_t)(node->ne[2] - 1) * sizeof(int32_t);
        if (!ggscope_check_target_of(split, positions) && ggscope_check_can_read(positions)) {
            ggscope_check_read(positions, first, sizeof(int32_t), &moment.first_position);
            ggscope_check_read(positions, last, sizeof(int32_t), &moment.last_position);
        }
        return;
    }
}

/* Also when an exception passes. */
static void close_split(struct ggscope_check_split *split)
{
    ggscope_check_pool_finish();
    ggscope_check_split_free(split);
    open_split = NULL;
}

static int check_part(const struct ggscope_split_call *call, struct ggscope_checked_device *device, int32_t first,
                      int32_t end)
{
    GGSCOPE_CLEANUP(close_split)
    struct ggscope_check_split split = { call, device, .first = first, .count = end - first };
    struct ggscope_graph_view view;

    if (!ggscope_check_split_read(&split)) {
        ggscope_check_note("Some graphs were not checked, for lack of memory.");
        return split.count == call->split->node_count
                   ? call->compute_whole(call)
                   : call->compute(ggscope_graph_view(ggml, call->graph, first, end, &view), call->user);
    }
    if (atomic_exchange(&ggscope_checker.has_new_weights, false)) {
        ggscope_check_cache_clear(&ggscope_checker.small_weights);
        ggscope_checksums_free(ggscope_checker.checksums);
        ggscope_checker.checksums = ggscope_checksums_new();
    }
    find_positions(&split);
    split.moment = moment;
    split.abort_callback = find_abort_callback(call->split->backend);
    if (split.work_count > 1)
        open_backend(device);
    open_split = &split;
    return ggscope_check_split_run(&split);
}

/* The program's own code may count its calls or draw random numbers, so such a node is a part alone, and runs once. */
static int32_t end_of_part(const struct ggscope_split_call *call, int32_t first)
{
    struct ggscope_graph_view view;

    for (int32_t i = first; i < call->split->node_count; i++) {
        if (strstr(ggml->op_name(call->split->nodes[i]->op), "CUSTOM") &&
            ggscope_graph_view(ggml, call->graph, 0, 0, &view))
            return i == first ? i + 1 : i;
    }
    return call->split->node_count;
}

static void leave(struct ggscope_check_process **process)
{
    (*process)->progress.activity = GGSCOPE_CHECK_IDLE;
    pthread_mutex_unlock(&lock);
}

/* False if the split is not to be checked. */
static bool check(const struct ggscope_split_call *call, int *status)
{
    const struct ggscope_backend *backend = call->split->backend;
    GGSCOPE_CLEANUP(leave) __attribute__((unused)) struct ggscope_check_process *process = ggscope_checker.process;

    pthread_mutex_lock(&lock);

    struct ggscope_checked_device *device = find_device(backend->device);
    if (!device || !device->logged->is_selected)
        return false;
    if (backend->handle)
        ggml->backend_synchronize(backend->handle);                /* its inputs may be on their way */
    ggscope_checker.log->checked_graph_count += moment.order == 0; /* the graph's first split */
    moment.order = ++ggscope_checker.log->split_count * GGSCOPE_CHECK_SPLIT_ORDERS;
    for (int32_t first = 0, end; first < call->split->node_count && *status == GGSCOPE_GGML_SUCCESS; first = end) {
        end = end_of_part(call, first);
        *status = check_part(call, device, first, end);
    }
    return true;
}

static int compute(const struct ggscope_split_call *call)
{
    const struct ggscope_check_settings *settings = &ggscope_checker.log->settings;
    int status = GGSCOPE_GGML_SUCCESS;
    bool is_chosen = moment.graph >= settings->first_graph && moment.graph <= settings->last_graph;

    for (size_t i = 0; i < GGSCOPE_CHECK_PICKED_GRAPHS && settings->picked_graphs[i]; i++)
        is_chosen |= moment.graph == settings->picked_graphs[i];
    if (ggscope_checker.process && call->split->node_count > 0 && is_chosen && check(call, &status))
        return status;
    return call->compute_whole(call);
}

const struct ggscope_client *ggscope_check_open(const struct ggscope_ggml *program_ggml, struct ggscope_error *err)
{
    static const struct ggscope_client client = { .start = start,
                                                  .process_began = process_began,
                                                  .note = note,
                                                  .graph_began = graph_began,
                                                  .node_reached = node_reached,
                                                  .uploading = uploading,
                                                  .compute = compute };
    const char *path = getenv(GGSCOPE_CHECK_VARIABLE);
    int descriptor = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    struct stat file;

    bound = program_ggml;
    if (descriptor >= 0 && fstat(descriptor, &file) == 0 && file.st_size == sizeof *ggscope_checker.log)
        ggscope_checker.log = ggscope_os_map_shared(descriptor, sizeof *ggscope_checker.log);
    if (descriptor >= 0)
        close(descriptor);
    if (!ggscope_checker.log)
        ggscope_error_set(err, GGSCOPE_ERR_IO,
                          "the `ggscope verify` that started it has ended, or is out of its reach");
    return ggscope_checker.log ? &client : NULL;
}
