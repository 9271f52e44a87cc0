#include "record/kept/kept.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "os/file.h"

#define MAX_KEYS 1024
#define MAX_ELEMENTS ((int64_t)1 << 40)

struct reader {
    const char *at, *end;
    const char *trouble; /* once it is set, all that is read is zero */
    uint64_t version, alignment;
};

static void refuse(struct reader *reader, const char *why)
{
    reader->trouble = reader->trouble ? reader->trouble : why;
}

static const char *take(struct reader *reader, uint64_t size)
{
    if (size > (uint64_t)(reader->end - reader->at))
        refuse(reader, "it is cut short");
    return reader->trouble ? NULL : (reader->at += size) - size;
}

static uint64_t take_number(struct reader *reader, size_t size)
{
    const char *bytes = take(reader, size);
    uint64_t value = 0;
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

/* False, with "" in `out`, if the text does not fit or holds a NUL. */
static bool take_string(struct reader *reader, char *out, size_t capacity)
{
    uint64_t size = take_number(reader, 8);
    const char *bytes = take(reader, size);
    bool fits = bytes && size < capacity && !memchr(bytes, 0, size);
    if (fits)
        memcpy(out, bytes, size);
    out[fits ? size : 0] = '\0';
    return fits;
}

/* 0 for a string, an array or an unknown type. */
static size_t size_of(uint64_t type)
{
    static const unsigned char sizes[] = { 1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8 };
    return type < GGSCOPE_COUNT(sizes) ? sizes[type] : 0;
}

/* Other tools may write a whole number in another width. */
static uint64_t take_integer(struct reader *reader, uint64_t type)
{
    if (type > 5 && type != GGSCOPE_GGUF_UINT64 && type != GGSCOPE_GGUF_INT64)
        refuse(reader, "a key has another type than a whole number");
    return take_number(reader, size_of(type));
}

static void take_indices(struct reader *reader, uint64_t type, int64_t out[4])
{
    uint64_t element_type = take_number(reader, 4);
    if (type != GGSCOPE_GGUF_ARRAY || take_number(reader, 8) != 4)
        refuse(reader, "a shape or an index does not have four numbers");
    for (size_t i = 0; i < 4; i++)
        out[i] = (int64_t)(take_integer(reader, element_type) % MAX_ELEMENTS);
}

static void skip_value(struct reader *reader, uint64_t type)
{
    uint64_t count = 1;
    if (type == GGSCOPE_GGUF_ARRAY) {
        type = take_number(reader, 4);
        count = take_number(reader, 8);
    }
    if (type != GGSCOPE_GGUF_STRING && !size_of(type))
        refuse(reader, "a key has an unknown type");
    if (type != GGSCOPE_GGUF_STRING)
        take(reader, count < MAX_ELEMENTS ? count * size_of(type) : UINT64_MAX);
    for (; type == GGSCOPE_GGUF_STRING && count > 0 && !reader->trouble; count--)
        take(reader, take_number(reader, 8));
}

static void take_text(struct reader *reader, uint64_t type, char *out, size_t capacity)
{
    if (type != GGSCOPE_GGUF_STRING || !take_string(reader, out, capacity))
        refuse(reader, "a text is too long, or is none");
}

static void take_key(struct reader *reader, struct ggscope_kept_description *description)
{
    char key[64];
    take_string(reader, key, sizeof key);
    uint64_t type = take_number(reader, 4);

#define X(name, size)                                     \
    if (strcmp(key, "ggscope." #name) == 0) {             \
        take_text(reader, type, description->name, size); \
        return;                                           \
    }
    GGSCOPE_KEPT_TEXTS(X)
#undef X
    if (strcmp(key, "ggscope.format_version") == 0)
        reader->version = take_integer(reader, type);
    else if (strcmp(key, "general.alignment") == 0)
        reader->alignment = take_integer(reader, type);
    else if (strcmp(key, "ggscope.graph") == 0)
        description->graph = take_integer(reader, type);
    else if (strcmp(key, "ggscope.shape") == 0)
        take_indices(reader, type, description->shape);
    else if (strcmp(key, "ggscope.focus") == 0)
        take_indices(reader, type, description->focus);
    else
        skip_value(reader, type);
}

/* Leaves the offset in `room`. */
static void take_input(struct reader *reader, struct ggscope_kept_input *input)
{
    int64_t element_count = 1;
    if (!take_string(reader, input->name, sizeof input->name))
        refuse(reader, "a tensor's name is too long");

    uint64_t axis_count = take_number(reader, 4);
    if (axis_count > 4)
        refuse(reader, "a tensor has more than four axes");
    for (size_t axis = 0; axis < 4; axis++) {
        input->ne[axis] = axis < axis_count ? (int64_t)take_number(reader, 8) : 1;
        if (input->ne[axis] < 0 || input->ne[axis] > MAX_ELEMENTS / element_count)
            refuse(reader, "a tensor is too large");
        else if (input->ne[axis] > 0)
            element_count *= input->ne[axis];
    }
    input->type = (uint32_t)take_number(reader, 4);
    input->room = take_number(reader, 8);
}

static void take_inputs(struct reader *reader, const char *start, uint64_t count, struct ggscope_kept *out)
{
    if (count > GGSCOPE_KEPT_MAX_INPUTS)
        refuse(reader, "it has more than 512 tensors");
    if (reader->alignment == 0 || reader->alignment > 65536)
        refuse(reader, "its alignment is not from 1 to 65536");
    while (out->input_count < count && !reader->trouble)
        take_input(reader, &out->inputs[out->input_count++]);
    if (count > 0 && !reader->trouble)
        take(reader, (reader->alignment - (uint64_t)(reader->at - start) % reader->alignment) % reader->alignment);
    for (struct ggscope_kept_input *input = out->inputs; input < out->inputs + out->input_count; input++) {
        struct reader data = *reader;
        take(&data, input->room);
        input->bytes = data.at;
        input->room = (size_t)(data.end - data.at);
        refuse(reader, data.trouble);
    }
}

enum ggscope_status ggscope_kept_parse(const void *bytes, size_t size, struct ggscope_kept *out,
                                       struct ggscope_error *err)
{
    memset(out, 0, sizeof *out);
    if (size < 4 || memcmp(bytes, "GGUF", 4) != 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "it is not a GGUF file, as `verify --keep` writes one");

    struct reader reader = { (const char *)bytes + 4, (const char *)bytes + size, .alignment = GGSCOPE_KEPT_ALIGNMENT };
    uint64_t gguf_version = take_number(&reader, 4);
    uint64_t input_count = take_number(&reader, 8), key_count = take_number(&reader, 8);
    if (gguf_version != 2 && gguf_version != 3)
        refuse(&reader, "its version of GGUF is not 2 or 3");
    if (key_count > MAX_KEYS)
        refuse(&reader, "it has more than 1024 keys");
    for (; key_count > 0 && !reader.trouble; key_count--)
        take_key(&reader, &out->description);
    if (reader.version > GGSCOPE_KEPT_VERSION)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "it has format version %" PRIu64 ", and this ggscope reads up to %d; use a newer one",
                            reader.version, GGSCOPE_KEPT_VERSION);
    if (!reader.trouble && reader.version == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "it is a GGUF file, but not one that `verify --keep` wrote");
    if (!out->description.op[0] || !out->description.params[0])
        refuse(&reader, "it names no node");
    take_inputs(&reader, bytes, input_count, out);
    return reader.trouble ? ggscope_fail(err, GGSCOPE_ERR_INPUT, "it is damaged: %s", reader.trouble) : GGSCOPE_OK;
}

static enum ggscope_status map_and_parse(int descriptor, struct ggscope_kept *kept, struct ggscope_error *err)
{
    struct stat file;
    if (descriptor < 0 || fstat(descriptor, &file) != 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(file.st_mode))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "it is not a regular file");

    size_t size = (size_t)file.st_size;
    void *mapping = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (mapping == MAP_FAILED)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s", strerror(errno));

    enum ggscope_status status = ggscope_kept_parse(mapping, size, kept, err);
    kept->mapping = mapping;
    kept->size = size;
    return status;
}

enum ggscope_status ggscope_kept_open(const char *path, struct ggscope_kept **out, struct ggscope_error *err)
{
    struct ggscope_kept *kept = calloc(1, sizeof *kept);
    struct ggscope_error cause;
    if (!kept)
        return ggscope_fail_memory(err);

    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    enum ggscope_status status = map_and_parse(descriptor, kept, &cause);
    if (descriptor >= 0)
        close(descriptor);
    if (status != GGSCOPE_OK) {
        ggscope_kept_free(kept);
        return ggscope_fail(err, status, "cannot replay %s: %s", path, cause.message);
    }
    *out = kept;
    return GGSCOPE_OK;
}

void ggscope_kept_free(struct ggscope_kept *kept)
{
    if (kept)
        ggscope_os_unmap(kept->mapping, kept->size);
    free(kept);
}

const struct ggscope_kept_input *ggscope_kept_find(const struct ggscope_kept *kept, size_t step, int source)
{
    char name[GGSCOPE_KEPT_NAME_SIZE];
    ggscope_kept_name(step, source, name);
    for (size_t i = 0; i < kept->input_count; i++)
        if (strcmp(kept->inputs[i].name, name) == 0)
            return &kept->inputs[i];
    return NULL;
}
