/* Getting hold of a program's calls of ggml_conv_2d and ggml_conv_3d. They are detoured in every ggml as it is loaded,
 * which serves a shared one, a static one and bindings that look functions up, all alike. */
#include "tracer/clients/apply/apply.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "os/file.h"
#include "os/interpose.h"
#include "os/system.h"
#include "tracer/attach/detour.h"
#include "tracer/attach/start.h"

typedef struct ggml_tensor tensor_t;
#define PARAMETERS_2D \
    struct ggml_context *context, tensor_t *kernel, tensor_t *input, int s0, int s1, int p0, int p1, int d0, int d1
#define PARAMETERS_3D                                                                                                  \
    struct ggml_context *context, tensor_t *kernel, tensor_t *input, int64_t channels, int s0, int s1, int s2, int p0, \
        int p1, int p2, int d0, int d1, int d2
#define VALUES_2D s0, s1, p0, p1, d0, d1
#define VALUES_3D s0, s1, s2, p0, p1, p2, d0, d1, d2

/* A program or library with a ggml. A detour can pass on no argument beside these, so each has functions of its own. */
#define EACH_IMAGE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
static struct image {
    struct ggscope_embedded embedded;
    void *original_2d, *original_3d;
} images[8];
static size_t image_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct ggscope_applied *ggscope_applied;

void ggscope_apply_note(const char *format, ...)
{
    va_list arguments;

    if (atomic_exchange(&ggscope_applied->has_note, true))
        return;
    va_start(arguments, format);
    vsnprintf(ggscope_applied->note, sizeof ggscope_applied->note, format, arguments);
    va_end(arguments);
}

static tensor_t *convolve_2d(struct image *image, PARAMETERS_2D)
{
    tensor_t *(*original)(PARAMETERS_2D) = (__typeof__(original))ggscope_os_function_at(image->original_2d);
    tensor_t *direct = ggscope_apply_swap(&(struct ggscope_convolution){
        &image->embedded, context, kernel, input, 2, input->ne[2], (const int32_t[]){ VALUES_2D } });

    return direct ? direct : original(context, kernel, input, VALUES_2D);
}

static tensor_t *convolve_3d(struct image *image, PARAMETERS_3D)
{
    tensor_t *(*original)(PARAMETERS_3D) = (__typeof__(original))ggscope_os_function_at(image->original_3d);
    tensor_t *direct = ggscope_apply_swap(&(struct ggscope_convolution){ &image->embedded, context, kernel, input, 3,
                                                                         channels, (const int32_t[]){ VALUES_3D } });

    return direct ? direct : original(context, kernel, input, channels, VALUES_3D);
}

#define DEFINE(n)                                                                    \
    static tensor_t *enter_2d_##n(PARAMETERS_2D)                                     \
    {                                                                                \
        return convolve_2d(&images[n], context, kernel, input, VALUES_2D);           \
    }                                                                                \
    static tensor_t *enter_3d_##n(PARAMETERS_3D)                                     \
    {                                                                                \
        return convolve_3d(&images[n], context, kernel, input, channels, VALUES_3D); \
    }
EACH_IMAGE(DEFINE)

#define ROW(n) { (ggscope_os_function)enter_2d_##n, (ggscope_os_function)enter_3d_##n },
static const ggscope_os_function entries[GGSCOPE_COUNT(images)][2] = { EACH_IMAGE(ROW) };

static void detour(const struct image *image, const char *name, ggscope_os_function replacement, void **original)
{
    const struct ggscope_embedded_symbol *symbol = ggscope_embedded_find(&image->embedded, name);
    const char *refusal = symbol && !symbol->is_mangled
                              ? ggscope_detour_install(symbol->address, symbol->size, replacement, NULL, original)
                              : NULL;

    if (refusal)
        ggscope_apply_note("calls of %s were neither seen nor swapped, as %s", name, refusal);
}

static void add_image(const struct ggscope_os_object *object, const struct ggscope_os_executable *file)
{
    size_t at = 0;

    /* Before the lock is taken, since a thread that holds the loader's may be waiting for ours. */
    ggscope_os_object_pin((const void *)object->start);
    pthread_mutex_lock(&lock);
    while (at < image_count && images[at].embedded.start != object->start)
        at++;
    if (at == GGSCOPE_COUNT(images)) {
        ggscope_apply_note("a process has more than %zu copies of ggml, and the later ones were not seen", at);
    } else if (at == image_count && ggscope_embedded_read(object, file, &images[at].embedded)) {
        image_count++;
        detour(&images[at], "ggml_conv_2d", entries[at][0], &images[at].original_2d);
        /* Until the direct op got a name of its own, ggml_conv_3d was that op, with other parameters. */
        if (ggscope_embedded_find(&images[at].embedded, "ggml_conv_3d_direct"))
            detour(&images[at], "ggml_conv_3d", entries[at][1], &images[at].original_3d);
        ggscope_applied->has_met_ggml = true;
    }
    pthread_mutex_unlock(&lock);
}

static void examine(const struct ggscope_os_object *object)
{
    const char *name = object->path[0] ? basename(object->path) : ggscope_os_program_name();
    struct ggscope_os_executable file;

    /* The C library looks enough like ggml to be searched whole. */
    if (ggscope_starts_with(name, "libc.so") || ggscope_os_code_is_ours((const void *)object->start) ||
        !ggscope_os_object_map_file(object, &file))
        return;
    enum ggscope_embedding embedding = ggscope_embedding_of(&file);
    if (embedding == GGSCOPE_EMBEDDING_NAMED)
        add_image(object, &file);
    else if (embedding == GGSCOPE_EMBEDDING_STRIPPED)
        ggscope_apply_note("%s %s. %s", name, ggscope_obstacle_stripped.why, ggscope_obstacle_stripped.cure);
    ggscope_os_executable_unmap(&file);
}

/* ---- What attach/lookup.c, the hook on dlsym, needs ---- */

void ggscope_start_notice_libraries(void)
{
    static struct ggscope_os_seen_objects seen;

    if (ggscope_applied)
        ggscope_os_objects_visit_new(&seen, examine);
}

const struct ggscope_way_in *ggscope_start_find_way_in(const char *symbol, const void *caller)
{
    (void)symbol;
    (void)caller;
    return NULL;
}

/* ---- Starting ---- */

/* If the launcher has ended, its path may have come to name anything. */
static struct ggscope_applied *open_shared(const char *path)
{
    struct stat info;

    if (!path || stat(path, &info) != 0 || !S_ISREG(info.st_mode) || (size_t)info.st_size < ggscope_applied_size(0, 0))
        return NULL;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct ggscope_applied *applied = ggscope_os_map_shared(descriptor, (size_t)info.st_size);
    close(descriptor);
    if (applied && applied->magic == GGSCOPE_APPLIED_MAGIC &&
        ggscope_applied_size(applied->choice_count, applied->setting_count) == (size_t)info.st_size)
        return applied;
    ggscope_os_unmap(applied, (size_t)info.st_size);
    return NULL;
}

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void start(void)
{
    int saved_errno = errno;

    if ((ggscope_applied = open_shared(getenv(GGSCOPE_ENV_APPLY))))
        pthread_atfork(NULL, NULL, after_fork);
    ggscope_start_notice_libraries();
    errno = saved_errno;
}
