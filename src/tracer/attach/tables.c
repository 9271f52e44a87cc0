/* The way in through ggml's tables of functions, for a core whose own calls no hook can see: ollama's, which is inside
 * its executable, and one that was built by clang or linked with -Bsymbolic. Each backend and device buffer that turns
 * up gets thunks in its table. Where hooks see everything, no table is touched. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/loader.h"
#include "tracer/attach/tables_slots.h"
#include "tracer/attach/tables_thunks.h"
#include "tracer/core/copies.h"
#include "tracer/core/session.h"

#define LEAVE_ALONE_VARIABLE "GGSCOPE_NO_TABLES"

typedef struct ggml_backend *backend_t;
typedef struct ggml_backend_buffer *buffer_t;
typedef struct ggml_backend_buffer_type *buffer_type_t;
typedef struct ggml_backend_device *device_t;
typedef struct ggml_backend_reg *reg_t;

static struct ggscope_table_wrappers wrappers;
static struct ggscope_table_slots slots;
static struct ggscope_error refusal; /* why `slots` is not to be used, unless its status is GGSCOPE_OK */

static void find_slots(void)
{
    const char *setting = getenv(LEAVE_ALONE_VARIABLE);
    bool was_busy = ggscope_thread_is_busy;

    ggscope_thread_is_busy = true; /* the wrappers may call hooks */
    if (setting && strcmp(setting, "1") == 0)
        ggscope_error_set(&refusal, GGSCOPE_ERR_INPUT, "%s is set", LEAVE_ALONE_VARIABLE);
    else
        ggscope_table_slots_find(&ggscope_session.ggml, &wrappers, &slots, &refusal);
    ggscope_thread_is_busy = was_busy;
}

static bool has_slots(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_slots);
    return refusal.status == GGSCOPE_OK;
}

static void *read_slot(const void *object, int slot)
{
    return slot == GGSCOPE_NO_SLOT ? NULL : __atomic_load_n((void *const *)object + slot, __ATOMIC_ACQUIRE);
}

static bool is_wrapped(const void *object, int slot)
{
    return ggscope_os_code_is_ours(read_slot(object, slot));
}

/* False if the slot holds something other than a function, or cannot be written. */
static bool replace(void *object, int slot, ggscope_os_function handler)
{
    void *real = read_slot(object, slot);

    if (slot == GGSCOPE_NO_SLOT || ggscope_os_code_is_ours(real))
        return true;

    int saved_errno = errno;
    void **place = (void **)object + slot;
    void *thunk = ggscope_os_word_is_writable((void *)place) ? ggscope_thunk_get(handler, real) : NULL;
    if (thunk)
        __atomic_store_n(place, thunk, __ATOMIC_RELEASE);
    errno = saved_errno;
    return thunk != NULL;
}

/* An empty slot stays empty, since ggml then does something else. */
#define WRAP(object, slot, handler) \
    (!read_slot(object, slots.slot) || replace(object, slots.slot, (ggscope_os_function)(handler)))

static void note_refused(const char *kind, const char *name, const char *missing)
{
    int saved_errno = errno;
    char text[400];

    (void)snprintf(text, sizeof text,
                   "The table of the %s %s is read-only or not laid out as ggml calls it, so it was left alone. Its %s "
                   "are missing from this trace.",
                   kind, name, missing);
    if (ggscope_session_enter(GGSCOPE_BOUND_CALLER))
        ggscope_session_note(text);
    errno = saved_errno;
}

/* ---- Buffers ---- */

static void wrap_buffer(buffer_t buffer)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    if (!buffer || !read_slot(buffer, slots.set_tensor) || is_wrapped(buffer, slots.set_tensor) ||
        ggml->backend_buffer_is_host(buffer))
        return;
    if (!WRAP(buffer, get_tensor, ggscope_on_buffer_get_tensor) ||
        !WRAP(buffer, copy_tensor, ggscope_on_buffer_copy_tensor) ||
        !WRAP(buffer, set_tensor, ggscope_on_buffer_set_tensor))
        note_refused("buffer", ggml->backend_buffer_name(buffer), "copies");
}

static void wrap_buffer_of(const struct ggml_tensor *tensor)
{
    wrap_buffer(tensor->view_src ? tensor->view_src->buffer : tensor->buffer);
}

static buffer_t on_alloc_buffer(buffer_t (*real)(buffer_type_t, size_t), const void *caller, buffer_type_t type,
                                size_t size)
{
    buffer_t buffer = real(type, size);

    (void)caller;
    wrap_buffer(buffer);
    return buffer;
}

/* If this fails, buffers are still met in copies and graphs. */
static void wrap_buffer_type(device_t device)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    bool has_own =
        device && ggml->backend_dev_buffer_type && ggscope_ggml_device_type(ggml, device) != GGSCOPE_DEVICE_CPU;
    buffer_type_t type = has_own ? ggml->backend_dev_buffer_type(device) : NULL;

    if (type)
        (void)WRAP(type, alloc_buffer, on_alloc_buffer);
}

/* The CPU's buffers for repacked weights, whose bytes cannot be read back later. */
static void wrap_extra_buffer_types(reg_t reg, device_t device)
{
    void *get = ggscope_session.ggml.backend_reg_get_proc_address(reg, "ggml_backend_dev_get_extra_bufts");
    bool is_wanted = false;

    for (const struct ggscope_client **client = ggscope_clients; *client; client++)
        is_wanted = is_wanted || (*client)->uploading;

    buffer_type_t *type =
        get && is_wanted ? ((buffer_type_t * (*)(device_t)) ggscope_os_function_at(get))(device) : NULL;
    for (; type && *type; type++)
        (void)WRAP(*type, alloc_buffer, on_alloc_buffer);
}

/* ---- Backends ---- */

static bool wrap_backend(backend_t backend);

static int on_graph_compute(ggscope_real_backend_graph_compute_async real, const void *caller, backend_t backend,
                            struct ggml_cgraph *graph, intptr_t extra)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    int node_count = graph ? ggml->graph_n_nodes(graph) : 0;

    /* Its buffer may be older than the thunk in the buffer's type. */
    if (node_count > 0)
        wrap_buffer_of(ggml->graph_nodes(graph)[node_count - 1]);
    if (slots.copy_tensor_async == GGSCOPE_NO_SLOT && ggscope_gpu_after(NULL) && ggscope_session_is_open())
        ggscope_session_footnote("Copies that a backend made asynchronously were not seen.");
    return ggscope_on_backend_graph_compute_async(real, caller, backend, graph, extra);
}

/* The scheduler offers each input of a split here first. That is also how a backend turns up that no module made, such
 * as the CPU backend inside ollama. */
static bool on_copy_tensor_async(ggscope_real_copy_tensor_async real, const void *caller, backend_t from, backend_t to,
                                 const struct ggml_tensor *source, struct ggml_tensor *destination)
{
    if (from && !ggscope_thread_is_busy)
        wrap_backend(from);
    wrap_buffer_of(source);
    wrap_buffer_of(destination);
    return ggscope_on_copy_tensor_async(real, caller, from, to, source, destination);
}

static bool wrap_backend(backend_t backend)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    if (is_wrapped(backend, slots.graph_compute))
        return true;
    if (!read_slot(backend, slots.graph_compute) || !WRAP(backend, free, ggscope_on_backend_free) ||
        !WRAP(backend, synchronize, ggscope_on_backend_synchronize) ||
        !WRAP(backend, set_tensor_async, ggscope_on_backend_tensor_set_async) ||
        !WRAP(backend, get_tensor_async, ggscope_on_backend_tensor_get_async) ||
        !replace(backend, slots.copy_tensor_async, (ggscope_os_function)on_copy_tensor_async) ||
        !WRAP(backend, graph_compute, on_graph_compute)) {
        note_refused("backend", ggml->backend_name(backend), "graphs");
        return false;
    }

    int saved_errno = errno;
    ggscope_device_get(ggml->backend_get_device(backend));
    wrap_buffer_type(ggml->backend_get_device(backend));
    errno = saved_errno;
    return true;
}

/* ---- From a module to its backends ---- */

static backend_t on_init_backend(ggscope_real_backend_dev_init real, const void *caller, device_t device,
                                 const char *parameters)
{
    backend_t backend = real(device, parameters);

    (void)caller;
    /* A module that was built for another core has its device elsewhere, and so its functions too. */
    if (backend && ggscope_session.ggml.backend_get_device(backend) != device)
        note_refused("backend of", ggscope_session.ggml.backend_dev_name(device), "graphs");
    else if (backend)
        wrap_backend(backend);
    return backend;
}

static device_t on_get_device(device_t (*real)(reg_t, size_t), const void *caller, reg_t reg, size_t index)
{
    device_t device = real(reg, index);

    (void)caller;
    if (!device || is_wrapped(device, slots.init_backend))
        return device;
    if (WRAP(device, init_backend, on_init_backend))
        wrap_extra_buffer_types(reg, device);
    else
        note_refused("device", ggscope_session.ggml.backend_dev_name(device), "graphs");
    return device;
}

/* A module links to a shared copy of the core, which serves to read what the program's own core makes, unless that one
 * is bound already. */
static bool bind_for(const void *module)
{
    struct ggscope_os_object core;

    if (ggscope_session_bind(GGSCOPE_BOUND_CALLER) &&
        ggscope_os_object_at(ggscope_session.ggml.type_name(GGSCOPE_TYPE_F32), &core) && !core.path[0])
        return true;
    return ggscope_session_bind(module);
}

static reg_t on_module_init(reg_t (*real)(void))
{
    reg_t reg = real();
    char text[sizeof refusal.message + 100];

    if (!reg || !bind_for(ggscope_os_function_address((ggscope_os_function)real)))
        return reg;
    ggscope_session.has_own_core = true;
    if (has_slots()) {
        if (!WRAP(reg, get_device, on_get_device))
            note_refused("module", ggscope_session.ggml.backend_reg_name(reg), "graphs");
    } else if (ggscope_session_enter(GGSCOPE_BOUND_CALLER)) {
        (void)snprintf(text, sizeof text, "Work that the program's own core gives to its modules is missing: %s.",
                       refusal.message);
        ggscope_session_note(text);
    }
    return reg;
}

/* A shared libggml loads modules too, but then hooks meet their backends. */
static bool wants_symbol(const char *symbol, const void *caller)
{
    return strcmp(symbol, "ggml_backend_init") == 0 && !ggscope_os_object_imports(caller, "ggml_backend_reg_dev_get");
}

static void *replace_symbol(const char *symbol, void *found)
{
    void *thunk = ggscope_thunk_get((ggscope_os_function)on_module_init, found);

    (void)symbol;
    return thunk ? thunk : found;
}

/* ---- From the hooks to the backends ---- */

static bool attach(const struct ggscope_ggml *ggml)
{
    (void)ggml;
#define FIND(member, name) \
    (wrappers.member = (__typeof__(wrappers.member))ggscope_os_function_at(ggscope_session_lookup(name)))
    FIND(set_async, "ggml_backend_tensor_set_async");
    FIND(get_async, "ggml_backend_tensor_get_async");
    FIND(copy_async, "ggml_backend_tensor_copy_async");
    FIND(copy, "ggml_backend_tensor_copy");
    return ggscope_session.needs_tables = ggscope_session.misses_splits && has_slots();
}

static bool meet_backend(backend_t backend)
{
    return !ggscope_session.needs_tables || wrap_backend(backend);
}

const struct ggscope_way_in ggscope_way_in_tables = {
    .attach = attach,
    .meet_backend = meet_backend,
    .wants_symbol = wants_symbol,
    .replace_symbol = replace_symbol,
};
