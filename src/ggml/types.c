/* Which tensor types a build has. ggml exports no count, and ggml_type_name does not check its argument. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "ggml/binding.h"
#include "os/file.h"

/* Every supported build's table reaches this far; its holes have a block size of 0. */
#define OLDEST_TYPE_COUNT 39

/* A GGUF file that declares one tensor. ggml's reader accepts it if the type is live. */
struct __attribute__((packed)) probe_file {
    char magic[4];
    uint32_t version;
    uint64_t tensor_count, key_count;
    uint64_t name_length;
    char name[1];
    uint32_t dimension_count;
    uint64_t ne;
    uint32_t type;
    uint64_t offset;
    char padding[71];
};

enum ggscope_status ggscope_ggml_list_types(struct ggscope_ggml *ggml, struct ggscope_error *err)
{
    if (!ggml->gguf_init_from_file || !ggml->gguf_free)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "it has no gguf_init_from_file, which tells its types");
    char path[32];
    int descriptor = ggscope_os_memory_file(path);
    bool written = descriptor >= 0;

    for (uint32_t type = 0; written && type < GGSCOPE_MAX_TYPES; type++) {
        struct probe_file file = { { 'G', 'G', 'U', 'F' }, 3, 1, 0, 1, { 't' }, 1, 1024, type, 0, { 0 } };
        written = pwrite(descriptor, &file, sizeof file, 0) == (ssize_t)sizeof file;
        struct gguf_context *context = ggml->gguf_init_from_file(path, (struct gguf_init_params){ .no_alloc = true });
        if (context) {
            ggml->type_names[type] = ggml->type_name((int)type);
            ggml->gguf_free(context);
        }
    }
    int error = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (!written)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write a file in memory: %s", strerror(error));
    if (!ggml->type_names[GGSCOPE_TYPE_F32])
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "it cannot read a GGUF header from %s; is /proc mounted?", path);
    return GGSCOPE_OK;
}

static const char *type_name(const struct ggscope_ggml *ggml, int type)
{
    if (ggml->type_names[GGSCOPE_TYPE_F32])
        return ggml->type_names[type];
    return type < OLDEST_TYPE_COUNT && ggml->get_type_traits(type)->blck_size > 0 ? ggml->type_name(type) : NULL;
}

int ggscope_ggml_find_type(const struct ggscope_ggml *ggml, const char *name)
{
    for (int type = 0; type < GGSCOPE_MAX_TYPES; type++) {
        const char *known = type_name(ggml, type);
        if (known && (known[0] | 0x20) == (name[0] | 0x20) && strcasecmp(known, name) == 0)
            return type;
    }
    return -1;
}
