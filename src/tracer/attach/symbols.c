/* The way in for a ggml that is linked statically into a program or a library. The file's symbol table gives the
 * functions of hooks.def and of each backend, and they are detoured before anything calls them. */
#include "tracer/attach/start.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "ggml/embedded.h"
#include "os/system.h"
#include "tracer/attach/detour.h"
#include "tracer/core/device.h"
#include "tracer/core/session.h"

/* A program or library with a ggml of its own. */
struct image {
    struct image *next;
    struct ggscope_embedded embedded;
    struct site *sites;
    size_t backend_count;          /* whose graphs are seen */
    const char *refused, *refusal; /* the first function whose lack costs the trace something, and why; or NULL */
    bool misses_a_backend;
    atomic_bool is_bound;
};

/* A function that has a detour. */
struct site {
    struct site *next;
    struct image *image;
    void *function, *original;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct image *) images;

/* ---- The replacements. The arguments of every hook travel in registers, so one signature serves them all. ---- */

#define ARGUMENTS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e
typedef intptr_t (*any_function)(ARGUMENTS);
typedef intptr_t (*any_handler)(void *real, const void *caller, ARGUMENTS);

static bool is_traced(struct image *image)
{
    if (!image->is_bound &&
        ggscope_session_bind_with(ggscope_embedded_resolve, &image->embedded, " (" GGSCOPE_EMBEDDED_ADVICE ")") &&
        !image->is_bound)
        ggscope_session_note(GGSCOPE_NOTE_SECOND_GGML);
    return image->is_bound;
}

static intptr_t enter(const struct site *site, ggscope_os_function handler, ARGUMENTS)
{
    if (!is_traced(site->image))
        return ((any_function)site->original)(a, b, c, d, e);
    return ((any_handler)handler)(site->original, GGSCOPE_BOUND_CALLER, a, b, c, d, e);
}

#define X(result, name, ...)                                                       \
    static intptr_t enter_##name(ARGUMENTS, const struct site *site)               \
    {                                                                              \
        return enter(site, (ggscope_os_function)ggscope_on_##name, a, b, c, d, e); \
    }
/* These have no register to spare for their site, so only the first image's are detoured. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WIDE(name, parameters, arguments)                                                                \
    static struct site site_of_##name;                                                                   \
    static void enter_##name parameters                                                                  \
    {                                                                                                    \
        ggscope_real_##name real = (ggscope_real_##name)ggscope_os_function_at(site_of_##name.original); \
        if (is_traced(site_of_##name.image))                                                             \
            ggscope_on_##name(real, GGSCOPE_BOUND_CALLER, GGSCOPE_UNWRAP arguments);                     \
        else                                                                                             \
            real arguments;                                                                              \
    }
#include "tracer/hooks.def"
/* NOLINTEND(bugprone-macro-parentheses) */

/* A program may start a backend by that backend's own function, which ggml_backend_dev_init never hears of. */
static struct ggml_backend *enter_backend_init(ARGUMENTS, const struct site *site)
{
    struct ggml_backend *backend = (struct ggml_backend *)((any_function)site->original)(a, b, c, d, e);
    int saved_errno = errno;

    if (backend && is_traced(site->image) && ggscope_session_bind(GGSCOPE_BOUND_CALLER))
        ggscope_device_get(ggscope_session.ggml.backend_get_device(backend));
    errno = saved_errno;
    return backend;
}

static uintptr_t replace_is_empty(const void *tensor, const void *caller)
{
    return ggscope_on_is_empty(ggscope_tensor_is_empty, caller, tensor);
}

/* ---- Installing them ---- */

static bool detour(struct image *image, const struct ggscope_embedded_symbol *symbol, ggscope_os_function replacement)
{
    for (const struct site *other = image->sites; other; other = other->next) {
        if (other->function == symbol->address) /* the linker folded two equal functions */
            return true;
    }

    struct site *site = malloc(sizeof *site);
    const char *refusal = "memory ran out";
    if (site) {
        *site = (struct site){ image->sites, image, symbol->address, NULL };
        refusal = ggscope_detour_install(symbol->address, symbol->size, replacement, site, &site->original);
    }
    if (!refusal) {
        image->sites = site;
        return true;
    }
    free(site);
    /* The scheduler's callback matters only where splits are missed, and each backend's own function stands for the
     * others of these. */
    if (!image->refusal && !strstr(symbol->name, "eval_callback") &&
        strcmp(symbol->name, "ggml_backend_graph_compute_async") != 0) {
        image->refused = symbol->name;
        image->refusal = refusal;
    }
    return false;
}

static void detour_core(struct image *image)
{
    static const struct {
        const char *name;
        ggscope_os_function replacement;
        struct site *only_site;
    } hooks[] = {
#define X(result, name, ...) { "ggml_" #name, (ggscope_os_function)enter_##name, NULL },
#define WIDE(name, ...) { "ggml_" #name, (ggscope_os_function)enter_##name, &site_of_##name },
#include "tracer/hooks.def"
    };

    for (size_t i = 0; i < GGSCOPE_COUNT(hooks); i++) {
        const struct ggscope_embedded_symbol *symbol = ggscope_embedded_find(&image->embedded, hooks[i].name);

        /* Compilers inline the barrier that ends a node, and those that remain lie within ops. */
        if (!symbol || symbol->is_mangled || hooks[i].replacement == (ggscope_os_function)enter_barrier)
            continue;
        if (hooks[i].replacement == (ggscope_os_function)enter_is_empty) {
            ggscope_detour_replace_leaf(symbol->address, symbol->size, replace_is_empty);
        } else if (!hooks[i].only_site) {
            detour(image, symbol, hooks[i].replacement);
        } else if (!hooks[i].only_site->image) {
            hooks[i].only_site->image = image;
            ggscope_detour_install(symbol->address, symbol->size, hooks[i].replacement, NULL,
                                   &hooks[i].only_site->original);
        }
    }
}

/* Compilers inline ggml's calls through a backend's table into the scheduler, so the backends' own functions are
 * needed. */
static void detour_backends(struct image *image)
{
    const struct ggscope_embedded *embedded = &image->embedded;
    char word[32];

    for (const struct ggscope_embedded_symbol *symbol = embedded->symbols; symbol < embedded->symbols + embedded->count;
         symbol++) {
        if (ggscope_embedded_backend_of(embedded, symbol, "graph_compute", word)) {
            bool is_seen = detour(image, symbol, (ggscope_os_function)enter_backend_graph_compute_async);
            image->backend_count += is_seen;
            image->misses_a_backend |= !is_seen;
        }
        if (ggscope_embedded_backend_of(embedded, symbol, "synchronize", word) &&
            symbol->size > 16) /* or it is empty */
            detour(image, symbol, (ggscope_os_function)enter_backend_synchronize);
        if (ggscope_embedded_backend_of(embedded, symbol, "init", word) && !symbol->is_mangled &&
            strcmp(word, "cpu") != 0)
            detour(image, symbol, (ggscope_os_function)enter_backend_init);
    }
}

static struct image *image_at(const void *address)
{
    struct image *image = images;

    while (image && ((uintptr_t)address < image->embedded.start || (uintptr_t)address >= image->embedded.end))
        image = image->next;
    return image;
}

/* With no detour at all, no later call comes that could say so. */
static void note_if_unreached(const struct image *image, const char *name)
{
    char text[600];

    if (image->sites || !image->refusal)
        return;
    snprintf(text, sizeof text,
             "Calls of the ggml inside %s are not seen, as %s. Build it with -DBUILD_SHARED_LIBS=ON, or link the "
             "tracer in.",
             name, image->refusal);
    ggscope_session_note(text);
}

static void add_image(const struct ggscope_os_object *object, const struct ggscope_os_executable *file,
                      const char *name)
{
    /* Before the lock is taken, since a thread that holds the loader's may be waiting for ours. */
    ggscope_os_object_pin((const void *)object->start);
    pthread_mutex_lock(&lock);

    struct image *image = image_at((const void *)object->start) ? NULL : calloc(1, sizeof *image);
    if (image && ggscope_embedded_read(object, file, &image->embedded)) {
        detour_backends(image);
        detour_core(image);
        note_if_unreached(image, name);
        image->next = images;
        images = image;
    } else {
        free(image);
    }
    pthread_mutex_unlock(&lock);
}

static void examine(const struct ggscope_os_object *object)
{
    const void *start = (const void *)object->start;
    const char *name = object->path[0] ? basename(object->path) : ggscope_os_program_name();
    struct ggscope_os_executable file;
    char text[600];

    /* Searching the C library, which names execlp as ggml does, would cost each process most of a millisecond. */
    if (ggscope_starts_with(name, "libggml") || ggscope_starts_with(name, "libc.so") ||
        ggscope_os_code_is_ours(start) || !ggscope_os_object_map_file(object, &file))
        return;

    enum ggscope_embedding embedding = ggscope_embedding_of(&file);
    /* A library that calls its own ggml through the loader needs no detours. */
    if (embedding == GGSCOPE_EMBEDDING_NAMED && !ggscope_preload_sees_splits(start))
        add_image(object, &file, name);
    if (embedding == GGSCOPE_EMBEDDING_STRIPPED) {
        snprintf(text, sizeof text, "%s %s, so it could not be traced. %s", name, ggscope_obstacle_stripped.why,
                 ggscope_obstacle_stripped.cure);
        ggscope_session_note(text);
    }
    ggscope_os_executable_unmap(&file);
}

void ggscope_symbols_examine_new_objects(void)
{
    static struct ggscope_os_seen_objects seen;

    if (ggscope_thread_is_busy)
        return;
    ggscope_thread_is_busy = true;
    ggscope_os_objects_visit_new(&seen, examine);
    ggscope_thread_is_busy = false;
}

/* ---- Binding ---- */

/* The tracer's own calls of ggml must not come back to it. */
static void call_originals(const struct image *image, struct ggscope_ggml *ggml)
{
    for (size_t at = 0; at < offsetof(struct ggscope_ggml, missing); at += sizeof(void *)) {
        for (const struct site *site = image->sites; site; site = site->next) {
            if (memcmp((char *)ggml + at, &site->function, sizeof site->function) == 0)
                memcpy((char *)ggml + at, &site->original, sizeof site->original);
        }
    }
    ggml->is_empty = ggscope_tensor_is_empty;
}

static bool attach(const struct ggscope_ggml *ggml)
{
    struct image *image = image_at(ggml->type_name(GGSCOPE_TYPE_F32));
    char text[300];

    if (!image)
        return false;
    call_originals(image, &ggscope_session.ggml);
    ggscope_session.cpu_reg = ggscope_embedded_resolve("ggml_backend_cpu_reg", &image->embedded);
    if (image->sites && image->refusal) {
        snprintf(text, sizeof text, "This trace is incomplete: calls of %s are not seen, as %s.", image->refused,
                 image->refusal);
        ggscope_session_note(text);
    }
    if (!ggml->unary_op_name && !ggscope_embedded_find(&image->embedded, "ggml_op_desc") &&
        !ggscope_embedded_find(&image->embedded, "GGML_UNARY_OP_NAME"))
        ggscope_session_footnote(
            "The linker dropped ggml's names for the kinds of UNARY and GLU, such as SILU. To keep "
            "them, link with -Wl,-u,ggml_op_desc.");
    image->is_bound = true;
    /* A program that has no backend calls ggml_graph_compute. */
    return image->backend_count > 0 ? !image->misses_a_backend
                                    : !ggscope_embedded_find(&image->embedded, "ggml_backend_sched_new");
}

/* A static ggml that opens a backend module is bound first, so that the module's own copy of the core is not. The way
 * in through tables then answers. */
static bool wants_symbol(const char *symbol, const void *caller)
{
    struct image *image = image_at(caller);

    if (image && strcmp(symbol, "ggml_backend_init") == 0)
        is_traced(image);
    return false;
}

const struct ggscope_way_in ggscope_way_in_symbols = { .attach = attach, .wants_symbol = wants_symbol };
