/* Substitutes for ggml's functions that only call through a backend's tables or read a field. The slots vary between
 * releases, so each is found by looking for the CPU backend's function of that name in the CPU backend's own tables. */
#include <string.h>

#include "ggml/embedded.h"

#define MOST_WORDS 32
#define BUFFER_SIZE 192

/* Each counts words from 1, so that 0 means not found. */
static struct {
    const struct ggscope_embedded *embedded;
    int reg_name, reg_count, reg_device, reg_proc;
    int device_name, device_description, device_memory, device_type, device_init, device_supports, device_reg;
    int device_buffer_type;
    int backend_name, backend_synchronize, backend_compute, backend_device;
    int type_name, type_is_host, buffer_type, buffer_usage;
    void *reg; /* the CPU's */
    /* Functions of ggml's that the shorthands below call. */
    void (*tensor_set)(struct ggml_tensor *, const void *, size_t, size_t);
    void *(*gallocr_new_n)(void **, int);
    bool (*gallocr_reserve_n)(void *, void *, const int *, const int *);
    int has_tensor_set, has_gallocr;
} slots;

static void *word(const void *table, int slot)
{
    return ((void *const *)table)[slot - 1];
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CALL(result, table, slot, parameters) ((result(*) parameters)word(table, slots.slot))

static void *backend_cpu_reg(void)
{
    return slots.reg;
}

static const char *backend_reg_name(void *reg)
{
    return CALL(const char *, reg, reg_name, (void *))(reg);
}

static size_t backend_reg_dev_count(void *reg)
{
    return CALL(size_t, reg, reg_count, (void *))(reg);
}

static void *backend_reg_dev_get(void *reg, size_t index)
{
    return CALL(void *, reg, reg_device, (void *, size_t))(reg, index);
}

static void *backend_reg_get_proc_address(void *reg, const char *name)
{
    return word(reg, slots.reg_proc) ? CALL(void *, reg, reg_proc, (void *, const char *))(reg, name) : NULL;
}

static const char *backend_dev_name(void *device)
{
    return CALL(const char *, device, device_name, (void *))(device);
}

static const char *backend_dev_description(void *device)
{
    return CALL(const char *, device, device_description, (void *))(device);
}

static void backend_dev_memory(void *device, size_t *free_bytes, size_t *total_bytes)
{
    CALL(void, device, device_memory, (void *, size_t *, size_t *))(device, free_bytes, total_bytes);
}

static int backend_dev_type(void *device)
{
    return CALL(int, device, device_type, (void *))(device);
}

static void *backend_dev_init(void *device, const char *parameters)
{
    return CALL(void *, device, device_init, (void *, const char *))(device, parameters);
}

static bool backend_dev_supports_op(void *device, const struct ggml_tensor *node)
{
    return CALL(bool, device, device_supports, (void *, const struct ggml_tensor *))(device, node);
}

static void *backend_dev_buffer_type(void *device)
{
    return CALL(void *, device, device_buffer_type, (void *))(device);
}

static void *backend_dev_backend_reg(void *device)
{
    return word(device, slots.device_reg);
}

static const char *backend_name(void *backend)
{
    return CALL(const char *, backend, backend_name, (void *))(backend);
}

static void backend_synchronize(void *backend)
{
    if (word(backend, slots.backend_synchronize))
        CALL(void, backend, backend_synchronize, (void *))(backend);
}

static int backend_graph_compute(void *backend, void *graph)
{
    int status = CALL(int, backend, backend_compute, (void *, void *))(backend, graph);
    backend_synchronize(backend);
    return status;
}

static void *backend_get_device(void *backend)
{
    return word(backend, slots.backend_device);
}

static void *backend_buffer_get_type(void *buffer)
{
    return word(buffer, slots.buffer_type);
}

static const char *backend_buffer_name(void *buffer)
{
    void *type = backend_buffer_get_type(buffer);
    return CALL(const char *, type, type_name, (void *))(type);
}

static bool backend_buffer_is_host(void *buffer)
{
    void *type = backend_buffer_get_type(buffer);
    return word(type, slots.type_is_host) && CALL(bool, type, type_is_host, (void *))(type);
}

static int backend_buffer_get_usage(void *buffer)
{
    return *(const int *)((void *const *)buffer + slots.buffer_usage - 1);
}

/* The CPU's buffer type names no device, so there is nothing to find that field by. Callers name the buffer instead. */
static void *backend_buft_get_device(void *type)
{
    (void)type;
    return NULL;
}

/* ---- Shorthands for functions that the linker kept ---- */

static void backend_tensor_memset(struct ggml_tensor *tensor, uint8_t value, size_t offset, size_t size)
{
    uint8_t bytes[1 << 16];
    memset(bytes, value, sizeof bytes);
    for (size_t done = 0; done < size; done += sizeof bytes)
        slots.tensor_set(tensor, bytes, offset + done, size - done < sizeof bytes ? size - done : sizeof bytes);
}

static void *gallocr_new(void *type)
{
    return slots.gallocr_new_n(&type, 1);
}

static bool gallocr_reserve(void *allocator, void *graph)
{
    return slots.gallocr_reserve_n(allocator, graph, NULL, NULL);
}

/* ---- A program that calls ggml_graph_compute alone keeps no backend, and is given a CPU device of our own ---- */

static const char *name_cpu(void *self)
{
    (void)self;
    return "CPU";
}

static void *give_nothing(void *self)
{
    (void)self;
    return NULL;
}

static int type_cpu(void *self)
{
    (void)self;
    return GGSCOPE_DEVICE_CPU;
}

/* Any address will do for the device and its registration. */
static void *own_cpu(void)
{
    return &slots;
}

static const struct ggscope_substitute without_backends[] = {
    { "ggml_backend_cpu_reg", (void (*)(void))own_cpu, { 0 } },
    { "ggml_backend_reg_name", (void (*)(void))name_cpu, { 0 } },
    { "ggml_backend_reg_dev_get", (void (*)(void))own_cpu, { 0 } },
    { "ggml_backend_reg_get_proc_address", (void (*)(void))give_nothing, { 0 } },
    { "ggml_backend_dev_name", (void (*)(void))name_cpu, { 0 } },
    { "ggml_backend_dev_description", (void (*)(void))name_cpu, { 0 } },
    { "ggml_backend_dev_type", (void (*)(void))type_cpu, { 0 } },
    { "ggml_backend_dev_backend_reg", (void (*)(void))give_nothing, { 0 } },
    { "ggml_backend_name", (void (*)(void))name_cpu, { 0 } },
    { "ggml_backend_get_device", (void (*)(void))own_cpu, { 0 } },
    { "ggml_backend_synchronize", (void (*)(void))give_nothing, { 0 } },
    { 0 },
};

/* ---- Finding the slots ---- */

static int slot_holding(const void *table, const void *value)
{
    for (int slot = 1; value && slot <= MOST_WORDS; slot++) {
        if (word(table, slot) == value)
            return slot;
    }
    return 0;
}

static int slot_of(const void *table, const char *function)
{
    return slot_holding(table, ggscope_embedded_address(slots.embedded, function));
}

static void examine_backend(void *device)
{
    void *backend = slots.device_init ? backend_dev_init(device, NULL) : NULL;
    void (*release)(void *) = ggscope_embedded_address(slots.embedded, "ggml_backend_cpu_free");
    if (!backend)
        return;
    slots.backend_name = slot_of(backend, "ggml_backend_cpu_get_name");
    slots.backend_compute = slot_of(backend, "ggml_backend_cpu_graph_compute");
    slots.backend_device = slot_holding(backend, device);
    /* The CPU has no function to wait with. Its empty slot comes just before the one that makes a plan. */
    int plan = slot_of(backend, "ggml_backend_cpu_graph_plan_create");
    slots.backend_synchronize = plan > 1 && !word(backend, plan - 1) ? plan - 1 : 0;
    if (release)
        release(backend);
}

/* A buffer's table is followed by its type, context, size and usage. */
static void examine_buffer(void *device)
{
    const struct ggscope_embedded *embedded = slots.embedded;
    void *(*get_type)(void *) = ggscope_embedded_address(embedded, "ggml_backend_cpu_device_get_buffer_type");
    void *(*allocate)(void *, size_t) = ggscope_embedded_address(embedded, "ggml_backend_cpu_buffer_type_alloc_buffer");
    void (*release)(void *) = ggscope_embedded_address(embedded, "ggml_backend_buffer_free");
    void *type = get_type ? get_type(device) : NULL;
    void *buffer = type && allocate ? allocate(type, BUFFER_SIZE) : NULL;
    if (!buffer)
        return;
    slots.type_name = slot_of(type, "ggml_backend_cpu_buffer_type_get_name");
    slots.type_is_host = slot_of(type, "ggml_backend_cpu_buffer_type_is_host");
    slots.buffer_type = slot_holding(buffer, type);
    if (slots.buffer_type && (uintptr_t)word(buffer, slots.buffer_type + 2) == BUFFER_SIZE)
        slots.buffer_usage = slots.buffer_type + 3;
    if (release)
        release(buffer);
}

/* Where the function was inlined, its static variable of the same name remains. */
static void *cpu_reg(void)
{
    const struct ggscope_embedded_symbol *symbol = ggscope_embedded_find(slots.embedded, "ggml_backend_cpu_reg");
    if (!symbol)
        return NULL;
    return symbol->is_function ? ((void *(*)(void))symbol->address)() : symbol->address;
}

static bool has_backend_functions(const struct ggscope_embedded *embedded)
{
    for (size_t i = 0; i < embedded->count; i++) {
        const char *name = embedded->symbols[i].name;
        if (ggscope_starts_with(name, "ggml_backend_dev_") || ggscope_starts_with(name, "ggml_backend_reg_") ||
            (ggscope_starts_with(name, "ggml_backend_") && ggscope_ends_with(name, "_graph_compute")))
            return true;
    }
    return false;
}

static void examine_cpu(void *reg)
{
    slots.reg_name = slot_of(reg, "ggml_backend_cpu_reg_get_name");
    slots.reg_count = slot_of(reg, "ggml_backend_cpu_reg_get_device_count");
    slots.reg_device = slot_of(reg, "ggml_backend_cpu_reg_get_device");
    slots.reg_proc = slot_of(reg, "ggml_backend_cpu_get_proc_address");
    void *device = slots.reg_device ? backend_reg_dev_get(reg, 0) : NULL;
    if (!device)
        return;
    slots.device_name = slot_of(device, "ggml_backend_cpu_device_get_name");
    slots.device_description = slot_of(device, "ggml_backend_cpu_device_get_description");
    slots.device_memory = slot_of(device, "ggml_backend_cpu_device_get_memory");
    slots.device_type = slot_of(device, "ggml_backend_cpu_device_get_type");
    slots.device_init = slot_of(device, "ggml_backend_cpu_device_init_backend");
    slots.device_supports = slot_of(device, "ggml_backend_cpu_device_supports_op");
    slots.device_buffer_type = slot_of(device, "ggml_backend_cpu_device_get_buffer_type");
    slots.device_reg = slot_holding(device, reg);
    examine_backend(device);
    examine_buffer(device);
}

const struct ggscope_substitute *ggscope_backend_substitutes(const struct ggscope_embedded *embedded)
{
    static const struct ggscope_substitute rows[] = {
        GGSCOPE_SUBSTITUTE(backend_reg_name, &slots.reg_name),
        GGSCOPE_SUBSTITUTE(backend_reg_dev_count, &slots.reg_count),
        GGSCOPE_SUBSTITUTE(backend_reg_dev_get, &slots.reg_device),
        GGSCOPE_SUBSTITUTE(backend_reg_get_proc_address, &slots.reg_proc),
        GGSCOPE_SUBSTITUTE(backend_dev_name, &slots.device_name),
        GGSCOPE_SUBSTITUTE(backend_dev_description, &slots.device_description),
        GGSCOPE_SUBSTITUTE(backend_dev_memory, &slots.device_memory),
        GGSCOPE_SUBSTITUTE(backend_dev_type, &slots.device_type),
        GGSCOPE_SUBSTITUTE(backend_dev_init, &slots.device_init),
        GGSCOPE_SUBSTITUTE(backend_dev_supports_op, &slots.device_supports),
        GGSCOPE_SUBSTITUTE(backend_dev_backend_reg, &slots.device_reg),
        GGSCOPE_SUBSTITUTE(backend_name, &slots.backend_name),
        GGSCOPE_SUBSTITUTE(backend_synchronize, &slots.backend_synchronize),
        GGSCOPE_SUBSTITUTE(backend_get_device, &slots.backend_device),
        GGSCOPE_SUBSTITUTE(backend_buffer_get_type, &slots.buffer_type),
        GGSCOPE_SUBSTITUTE(backend_buffer_name, &slots.buffer_type, &slots.type_name),
        GGSCOPE_SUBSTITUTE(backend_buffer_is_host, &slots.buffer_type, &slots.type_is_host),
        GGSCOPE_SUBSTITUTE(backend_buffer_get_usage, &slots.buffer_usage),
        GGSCOPE_SUBSTITUTE(backend_buft_get_device, &slots.buffer_type),
        GGSCOPE_SUBSTITUTE(backend_dev_buffer_type, &slots.device_buffer_type),
        GGSCOPE_SUBSTITUTE(backend_graph_compute, &slots.backend_compute, &slots.backend_synchronize),
        GGSCOPE_SUBSTITUTE(backend_tensor_memset, &slots.has_tensor_set),
        GGSCOPE_SUBSTITUTE(gallocr_new, &slots.has_gallocr),
        GGSCOPE_SUBSTITUTE(gallocr_reserve, &slots.has_gallocr),
        GGSCOPE_SUBSTITUTE(backend_cpu_reg, &slots.reg_device),
        { 0 },
    };
    if (slots.embedded != embedded) {
        memset(&slots, 0, sizeof slots);
        slots.embedded = embedded;
        slots.tensor_set = ggscope_embedded_address(embedded, "ggml_backend_tensor_set");
        slots.gallocr_new_n = ggscope_embedded_address(embedded, "ggml_gallocr_new_n");
        slots.gallocr_reserve_n = ggscope_embedded_address(embedded, "ggml_gallocr_reserve_n");
        slots.has_tensor_set = slots.tensor_set != NULL;
        slots.has_gallocr = slots.gallocr_new_n && slots.gallocr_reserve_n;
        slots.reg = cpu_reg();
        if (slots.reg)
            examine_cpu(slots.reg);
    }
    return slots.reg || has_backend_functions(embedded) ? rows : without_backends;
}
