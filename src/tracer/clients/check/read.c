/* Reading a tensor. One that its buffer cannot give back is read from where the program got it. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "os/origin.h"
#include "tracer/clients/check/checker.h"
#include "tracer/clients/check/memory.h"

#define MOST_COPIED_BYTES ((size_t)64 << 20) /* of tensors that came from no file */
#define MOST_FILES 64
#define CACHE_BYTES ((size_t)8 << 20)
#define LARGEST_CACHED (CACHE_BYTES / 8)

struct origin {
    size_t size; /* 0 if it is not known */
    char *copy;  /* or else: */
    int descriptor;
    uint64_t offset;
};

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ggscope_intern addresses;
static struct origin *origins; /* by address */
static size_t origin_capacity, copied_bytes;

bool ggscope_check_is_write_only(const struct ggml_tensor *owner)
{
    if (!owner->buffer || ggml->backend_buffer_is_host(owner->buffer))
        return false;

    /* A buffer that spreads rows over several GPUs gives back only whole tensors. */
    return ggscope_ggml_is_host_memory(ggml, owner->buffer) ||
           strstr(ggml->backend_buffer_name(owner->buffer), "_Split");
}

/* Takes over `descriptor`, and gives the one that is kept for its file; -1 if there are too many. */
static int share_file(int descriptor)
{
    static int files[MOST_FILES];
    static size_t file_count;
    struct stat wanted, known;
    int found = -1;

    for (size_t i = 0; i < file_count && found < 0 && fstat(descriptor, &wanted) == 0; i++) {
        if (fstat(files[i], &known) == 0 && known.st_dev == wanted.st_dev && known.st_ino == wanted.st_ino)
            found = files[i];
    }
    if (found < 0 && file_count < MOST_FILES)
        return files[file_count++] = descriptor;
    close(descriptor);
    return found;
}

static struct origin find_origin(const void *bytes, size_t size)
{
    struct origin origin = { .size = size };
    int descriptor = ggscope_os_origin_open(bytes, size, &origin.offset);

    if (descriptor >= 0 && (origin.descriptor = share_file(descriptor)) >= 0)
        return origin;
    if (size > MOST_COPIED_BYTES - copied_bytes || !(origin.copy = malloc(size)))
        return (struct origin){ 0 };
    memcpy(origin.copy, bytes, size);
    copied_bytes += size;
    return origin;
}

void ggscope_check_remember(const struct ggml_tensor *owner, const void *bytes, size_t offset, size_t size)
{
    pthread_mutex_lock(&lock);
    uint32_t id = GGSCOPE_RESERVE(origins, origin_capacity, addresses.count + 1)
                      ? ggscope_intern_add(&addresses, (const void *)&owner->data, sizeof owner->data, NULL)
                      : GGSCOPE_NO_ID;
    if (id != GGSCOPE_NO_ID) {
        copied_bytes -= origins[id].copy ? origins[id].size : 0;
        free(origins[id].copy);
        origins[id] = offset == 0 && size == ggml->nbytes(owner) ? find_origin(bytes, size) : (struct origin){ 0 };
    }
    pthread_mutex_unlock(&lock);
}

static struct origin origin_of(const struct ggml_tensor *owner)
{
    pthread_mutex_lock(&lock);
    uint32_t id = ggscope_intern_find(&addresses, (const void *)&owner->data, sizeof owner->data);
    struct origin origin =
        id != GGSCOPE_NO_ID && origins[id].size == ggml->nbytes(owner) ? origins[id] : (struct origin){ 0 };
    pthread_mutex_unlock(&lock);
    return origin;
}

bool ggscope_check_can_read(const struct ggml_tensor *owner)
{
    return owner->data && (!ggscope_check_is_write_only(owner) || origin_of(owner).size);
}

bool ggscope_check_read(void *owner, size_t offset, size_t size, void *to)
{
    const struct ggml_tensor *tensor = owner;

    if (offset + size > ggml->nbytes(tensor))
        return false;
    if (ggscope_check_is_write_only(tensor)) {
        struct origin origin = origin_of(tensor);
        if (!origin.copy)
            return origin.size && ggscope_os_read_at(origin.descriptor, origin.offset + offset, to, size);
        memcpy(to, origin.copy + offset, size);
    } else if (ggscope_check_range_of(tensor).space) {
        pthread_mutex_lock(&ggscope_checker.device_lock);
        ggml->backend_tensor_get(tensor, to, offset, size);
        pthread_mutex_unlock(&ggscope_checker.device_lock);
    } else {
        memcpy(to, (const char *)tensor->data + offset, size);
    }
    return true;
}

bool ggscope_check_read_range(struct ggscope_check_cache *cache, const struct ggscope_check_range *range, void *to)
{
    const uintptr_t key[] = { (uintptr_t)range->owner, (uintptr_t)range->space, range->start, range->end };
    size_t size = range->end - range->start;
    uint32_t id = cache ? ggscope_intern_find(&cache->ranges, key, sizeof key) : GGSCOPE_NO_ID;

    if (id != GGSCOPE_NO_ID && cache->bytes[id]) {
        memcpy(to, cache->bytes[id], size);
        return true;
    }
    if (!ggscope_check_read(range->owner, range->start - (uintptr_t)range->owner->data, size, to))
        return false;
    if (!cache || !range->space || size > LARGEST_CACHED || cache->size + size > CACHE_BYTES ||
        !GGSCOPE_RESERVE(cache->bytes, cache->capacity, cache->ranges.count + 1))
        return true;
    id = ggscope_intern_add(&cache->ranges, key, sizeof key, NULL);
    if (id != GGSCOPE_NO_ID && (cache->bytes[id] = malloc(size + 1))) {
        memcpy(cache->bytes[id], to, size);
        cache->size += size;
    }
    return true;
}

void ggscope_check_cache_clear(struct ggscope_check_cache *cache)
{
    for (uint32_t id = 0; id < cache->ranges.count; id++)
        free(cache->bytes[id]);
    free((void *)cache->bytes);
    ggscope_intern_free(&cache->ranges);
    *cache = (struct ggscope_check_cache){ 0 };
}
