#include "record/kept/kept.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define FLUSH_SIZE ((size_t)1 << 20)

/* Little-endian, as GGUF is on all the machines that ggscope runs on. */
#define ADD(text, type, value) ggscope_text_add_bytes(text, &(type){ value }, sizeof(type))

void ggscope_kept_name(size_t step, int source, char name[GGSCOPE_KEPT_NAME_SIZE])
{
    snprintf(name, GGSCOPE_KEPT_NAME_SIZE, "%zu.src%d", step, source);
}

static void add_string(struct ggscope_text *out, const char *text)
{
    ADD(out, uint64_t, strlen(text));
    ggscope_text_add(out, text);
}

static void add_key(struct ggscope_text *out, const char *key, enum ggscope_gguf_type type)
{
    add_string(out, key);
    ADD(out, uint32_t, type);
}

static void add_text(struct ggscope_text *out, const char *key, const char *text)
{
    add_key(out, key, GGSCOPE_GGUF_STRING);
    add_string(out, text);
}

static void add_indices(struct ggscope_text *out, const char *key, const int64_t values[4])
{
    add_key(out, key, GGSCOPE_GGUF_ARRAY);
    ADD(out, uint32_t, GGSCOPE_GGUF_INT64);
    ADD(out, uint64_t, 4);
    ggscope_text_add_bytes(out, values, 4 * sizeof *values);
}

static void add_description(struct ggscope_text *out, const struct ggscope_kept_description *description)
{
    uint64_t key_count = 5;
#define X(name, size) key_count++;
    GGSCOPE_KEPT_TEXTS(X)
#undef X
    ADD(out, uint64_t, key_count);
    add_text(out, "general.architecture", "ggscope");
    add_key(out, "ggscope.format_version", GGSCOPE_GGUF_UINT32);
    ADD(out, uint32_t, GGSCOPE_KEPT_VERSION);
#define X(name, size) add_text(out, "ggscope." #name, description->name);
    GGSCOPE_KEPT_TEXTS(X)
#undef X
    add_key(out, "ggscope.graph", GGSCOPE_GGUF_UINT64);
    ADD(out, uint64_t, description->graph);
    add_indices(out, "ggscope.shape", description->shape);
    add_indices(out, "ggscope.focus", description->focus);
}

static size_t padding(uint64_t size)
{
    return -size % GGSCOPE_KEPT_ALIGNMENT;
}

static void pad(struct ggscope_text *out, uint64_t size)
{
    ggscope_text_add_bytes(out, (char[GGSCOPE_KEPT_ALIGNMENT]){ 0 }, padding(size));
}

static size_t row_count(const struct ggscope_layout *layout)
{
    return (size_t)(layout->ne[1] * layout->ne[2] * layout->ne[3]);
}

static bool flush(int descriptor, struct ggscope_text *out)
{
    if (out->failed)
        errno = ENOMEM;

    bool is_written = !out->failed && ggscope_write_all(descriptor, out->data, out->size);
    ggscope_text_truncate(out, 0);
    return is_written;
}

static bool write_source(int descriptor, const struct ggscope_ggml *ggml, const struct ggscope_kept_source *source,
                         struct ggscope_text *out)
{
    const struct ggscope_layout *layout = &source->layout;
    int type = ggscope_ggml_find_type(ggml, layout->type);
    size_t block_size = ggml->type_size(type), block_count = (size_t)(layout->ne[0] / ggml->blck_size(type));
    size_t part_size = layout->nb[0] == block_size ? block_count * block_size : block_size;
    size_t span = (block_count - 1) * layout->nb[0] + block_size;

    if (ggscope_layout_elements(layout) == 0)
        return true;
    for (int axis = 1; axis < 4; axis++)
        span += (size_t)(layout->ne[axis] - 1) * layout->nb[axis];

    char *copy = source->storage.bytes ? NULL : malloc(span);
    bool is_fine =
        source->storage.bytes || (copy && source->storage.read(source->storage.context, layout->offset, span, copy));
    const char *bytes = copy ? copy : (const char *)source->storage.bytes + layout->offset;
    for (size_t row = 0; is_fine && row < row_count(layout); row++) {
        const char *at = bytes;
        for (size_t axis = 1, index = row; axis < 4; index /= (size_t)layout->ne[axis++])
            at += index % (size_t)layout->ne[axis] * layout->nb[axis];
        for (size_t part = 0; part * part_size < block_count * block_size; part++)
            ggscope_text_add_bytes(out, at + part * layout->nb[0], part_size);
        is_fine = out->size < FLUSH_SIZE || flush(descriptor, out);
    }
    free(copy);
    pad(out, row_count(layout) * block_count * block_size);
    return is_fine;
}

enum ggscope_status ggscope_kept_write(int descriptor, const struct ggscope_ggml *ggml,
                                       const struct ggscope_kept_description *description,
                                       const struct ggscope_kept_source *sources, size_t count,
                                       struct ggscope_error *err)
{
    struct ggscope_text out = { 0 };
    uint64_t offset = 0;

    ggscope_text_add(&out, "GGUF");
    ADD(&out, uint32_t, 3);
    ADD(&out, uint64_t, count);
    add_description(&out, description);
    for (const struct ggscope_kept_source *source = sources; source < sources + count; source++) {
        char name[GGSCOPE_KEPT_NAME_SIZE];
        int type = ggscope_ggml_find_type(ggml, source->layout.type);
        ggscope_kept_name(source->step, source->source, name);
        add_string(&out, name);
        ADD(&out, uint32_t, 4);
        ggscope_text_add_bytes(&out, source->layout.ne, sizeof source->layout.ne);
        ADD(&out, uint32_t, (uint32_t)type);
        ADD(&out, uint64_t, offset);
        offset += ggml->row_size(type, source->layout.ne[0]) * row_count(&source->layout);
        offset += padding(offset);
    }
    pad(&out, out.size);

    bool is_written = ftruncate(descriptor, 0) == 0 && lseek(descriptor, 0, SEEK_SET) == 0;
    for (size_t i = 0; i < count && is_written; i++)
        is_written = write_source(descriptor, ggml, &sources[i], &out);
    is_written = is_written && flush(descriptor, &out);

    int cause = errno;
    ggscope_text_free(&out);
    return is_written ? GGSCOPE_OK : ggscope_fail(err, GGSCOPE_ERR_IO, "cannot keep the inputs: %s", strerror(cause));
}
