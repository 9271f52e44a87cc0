/* Which device will compute a convolution, from its kernel's memory alone: the graph has no backend yet. */
#include "tracer/clients/apply/apply.h"

#include "os/interpose.h"

/* What could compute with weights that are in the host's memory. */
struct host_users {
    struct ggml_backend_device *cpu;
    bool has_gpu; /* a program may upload the weights for each run, and ggml's scheduler does so by itself */
    bool has_blas;
};

/* ggml's registry and its CPU backend are in the core's own file, or in libraries beside it. */
static ggscope_os_function find_function(struct ggscope_embedded *embedded, const char *name)
{
    void *address = ggscope_embedded_resolve(name, embedded);
    struct ggscope_os_object object;

    for (size_t i = 0; !address && ggscope_os_object_get(i, &object); i++) {
        if (!ggscope_starts_with(basename(object.path), "libggml"))
            continue;
        void *library = ggscope_os_library_open(object.path, GGSCOPE_OS_IF_LOADED);
        bool uses_our_core =
            library && ggscope_os_symbol("ggml_init", library) == ggscope_embedded_address(embedded, "ggml_init");
        address = uses_our_core ? ggscope_os_symbol(name, library) : NULL;
        ggscope_os_loader_error();
        if (!address)
            ggscope_os_library_close(library);
    }
    return ggscope_os_function_at(address);
}

/* Without a registry, any backend that is linked in may be in use. */
static void list_linked(const struct ggscope_ggml *ggml, struct ggscope_embedded *embedded, struct host_users *users)
{
    ggscope_os_function cpu_reg = find_function(embedded, "ggml_backend_cpu_reg");
    struct ggscope_os_object object;
    char word[32];

    if (cpu_reg)
        users->cpu = ggml->backend_reg_dev_get(((struct ggml_backend_reg * (*)(void)) cpu_reg)(), 0);
    for (size_t i = 0; i < embedded->count; i++)
        users->has_gpu |= ggscope_embedded_backend_of(embedded, &embedded->symbols[i], "graph_compute", word) &&
                          strcmp(word, "cpu") != 0;
    for (size_t i = 0; ggscope_os_object_get(i, &object); i++) {
        const char *name = basename(object.path);
        users->has_gpu |= ggscope_starts_with(name, "libggml-") && !ggscope_starts_with(name, "libggml-base") &&
                          !ggscope_starts_with(name, "libggml-cpu");
    }
}

/* The registry is read each time, as it can grow. */
static struct host_users list_users(const struct ggscope_ggml *ggml, struct ggscope_embedded *embedded)
{
    static size_t (*count)(void);
    static struct ggml_backend_device *(*get)(size_t);
    static struct host_users linked;
    static bool has_looked;

    if (!has_looked) {
        count = (__typeof__(count))find_function(embedded, "ggml_backend_dev_count");
        get = (__typeof__(get))find_function(embedded, "ggml_backend_dev_get");
        if (!count || !get)
            list_linked(ggml, embedded, &linked);
        has_looked = true;
    }

    struct host_users users = linked;
    for (size_t i = 0; count && get && i < count(); i++) {
        enum ggscope_device_type type = ggscope_ggml_device_type(ggml, get(i));
        users.cpu = type == GGSCOPE_DEVICE_CPU && !users.cpu ? get(i) : users.cpu;
        users.has_blas |= type == GGSCOPE_DEVICE_ACCEL;
        users.has_gpu |= type != GGSCOPE_DEVICE_CPU && type != GGSCOPE_DEVICE_ACCEL;
    }
    return users;
}

struct ggml_backend_device *ggscope_apply_device(const struct ggscope_ggml *ggml, struct ggscope_embedded *embedded,
                                                 const struct ggml_tensor *kernel)
{
    struct ggml_backend_buffer *buffer = kernel->view_src ? kernel->view_src->buffer : kernel->buffer;

    if (!buffer)
        return NULL;
    if (!ggscope_ggml_is_host_memory(ggml, buffer))
        return ggml->backend_buft_get_device(ggml->backend_buffer_get_type(buffer));

    /* BLAS takes im2col's product if the kernel is f32, which no probe has timed. */
    struct host_users users = list_users(ggml, embedded);
    bool is_in_doubt =
        users.has_gpu || (users.has_blas && kernel->type == GGSCOPE_TYPE_F32) || !ggml->backend_buffer_is_host(buffer);
    return is_in_doubt ? NULL : users.cpu;
}
