#include "record/write/store.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "os/mapping_guard.h"
#include "os/system.h"
#include "record/write/history.h"
#include "record/write/recognise.h"

#define PROBE_LIMIT 512

struct ggscope_trace_header *ggscope_store;
struct ggscope_live_file ggscope_store_file;

static bool is_open;

/* As they were when the tracer was loaded; NULL if they were not set then. */
static struct {
    char *path, *mode, *run;
} kept;

static const char *setting(const char *kept_value, const char *variable)
{
    const char *value = getenv(variable);
    return value ? value : kept_value;
}

static char *copy_of(const char *variable)
{
    const char *value = getenv(variable);
    return value ? strdup(value) : NULL;
}

bool ggscope_record_is_asked_for(void)
{
    const char *path = setting(kept.path, GGSCOPE_ENV_TRACE);
    return path && *path;
}

void ggscope_record_prepare(void)
{
    int saved_errno = errno;
    kept.path = copy_of(GGSCOPE_ENV_TRACE);
    kept.mode = copy_of(GGSCOPE_ENV_TRACE_MODE);
    kept.run = copy_of(GGSCOPE_ENV_TRACE_RUN);
    uint64_t run = kept.path && kept.run && !is_open ? strtoull(kept.run, NULL, 16) : 0;
    if (run)
        ggscope_live_file_attend(kept.path, run, &ggscope_store_file);
    ggscope_store = ggscope_store_file.header;
    errno = saved_errno;
}

bool ggscope_store_is_open(void)
{
    static _Thread_local uint32_t guarded_before_epoch;
    static struct ggscope_trace_header *_Atomic guarded, *_Atomic detached;
    struct ggscope_trace_header *header = __atomic_load_n(&ggscope_store, __ATOMIC_ACQUIRE);
    if (!header)
        return false;
    if (guarded_before_epoch <= ggscope_history_epoch || guarded != header) {
        guarded_before_epoch = ggscope_history_epoch + 1;
        ggscope_os_mapping_guard(header, ggscope_store_file.size);
        guarded = header;
    }
    if (__atomic_load_n(&header->run, __ATOMIC_RELAXED) == ggscope_store_file.run || detached == header ||
        atomic_exchange(&detached, header) == header)
        return true;
    int saved_errno = errno;
    ggscope_os_mapping_detach(header, ggscope_store_file.size);
    if (!setting(kept.run, GGSCOPE_ENV_TRACE_RUN)) /* or else the launcher tells */
        fputs("ggscope: something truncated or overwrote the trace file, so nothing more is recorded\n", stderr);
    errno = saved_errno;
    return true;
}

/* `ggscope trace` made the file. The first process to get here moves it into place, and the others find it there. */
static int join_launcher(const char *path, uint64_t run, struct ggscope_live_file *file)
{
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    ggscope_live_file_pending_path(path, run, pending);
    if (ggscope_live_file_join(pending, run, file) != 0)
        return ggscope_live_file_join(path, run, file);
    if (ggscope_trace_may_replace(path))
        rename(pending, path); /* without this the launcher still has the file open */
    return 0;
}

static int join_or_create(const char *path, enum ggscope_trace_mode mode, struct ggscope_live_file *file)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    if (ggscope_live_file_join(path, 0, file) == 0)
        return 0;
    if (!ggscope_trace_may_replace(path))
        return EEXIST;
    int failure = ggscope_live_file_create(path, mode, file);
    if (failure)
        return failure;
    snprintf(file->header->command, sizeof file->header->command, "%s", ggscope_os_program_name());

    char pending[GGSCOPE_TRACE_PATH_SIZE];
    ggscope_live_file_pending_path(path, file->run, pending);
    /* A link fails if the name is taken, so of two processes that start together the second joins the first. */
    struct ggscope_live_file other;
    if (link(pending, path) != 0) {
        if (ggscope_live_file_join(path, 0, &other) == 0) {
            ggscope_live_file_close(file);
            *file = other;
        } else if (rename(pending, path) != 0) {
            failure = errno;
            ggscope_live_file_close(file);
        }
    }
    unlink(pending);
    return failure;
}

static bool read_mode(enum ggscope_trace_mode *mode)
{
    const char *name = setting(kept.mode, GGSCOPE_ENV_TRACE_MODE);
    for (int candidate = GGSCOPE_TRACE_TIME; candidate <= GGSCOPE_TRACE_STEP; candidate++) {
        *mode = (enum ggscope_trace_mode)candidate;
        if (!name || !*name || strcmp(name, ggscope_trace_mode_name(*mode)) == 0)
            return true;
    }
    return false;
}

static enum ggscope_status open_store(const char *path, enum ggscope_trace_mode mode, struct ggscope_error *err)
{
    uint64_t run = 0;
    if (!path) {
        path = setting(kept.path, GGSCOPE_ENV_TRACE);
        if (!path || !*path)
            return ggscope_fail(err, GGSCOPE_ERR_MISSING, GGSCOPE_ENV_TRACE " is not set");
        if (!read_mode(&mode))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, GGSCOPE_ENV_TRACE_MODE " must be time, counts or step");
        const char *text = setting(kept.run, GGSCOPE_ENV_TRACE_RUN);
        run = text ? strtoull(text, NULL, 16) : 0;
    }
    struct ggscope_live_file file = { 0 };
    int failure = run ? join_launcher(path, run, &file) : join_or_create(path, mode, &file);
    /* A process that has changed its user or root folder cannot open the file again, but has it mapped. */
    if (failure && ggscope_store_is_open() && ggscope_store->run == run &&
        ggscope_store->ending == GGSCOPE_ENDING_UNKNOWN)
        return GGSCOPE_OK;
    if (run && (failure == ESTALE || failure == ENOENT))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "the recording in %s has ended", path);
    if (failure == EEXIST)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s exists, and is not a trace; name another", path);
    if (failure)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot record to %s: %s", path, strerror(failure));
    close(file.descriptor); /* the mapping keeps the lock, and the program its descriptor numbers */
    if (ggscope_store && ggscope_store_file.run == file.run) /* records are in use in the mapping that it has */
        return GGSCOPE_OK;
    ggscope_store_file = file;
    __atomic_store_n(&ggscope_store, file.header, __ATOMIC_RELEASE);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_record_open(const char *path, enum ggscope_trace_mode mode, struct ggscope_error *err)
{
    int saved_errno = errno;
    enum ggscope_status status = is_open ? GGSCOPE_OK : open_store(path, mode, err);
    is_open = status == GGSCOPE_OK;
    errno = saved_errno;
    return status;
}

static struct ggscope_record_head *record_at(uint32_t offset)
{
    return (struct ggscope_record_head *)((char *)ggscope_store + offset);
}

static bool lies_within(uint32_t offset, uint32_t size, uint32_t start, uint32_t end)
{
    return offset % 8 == 0 && offset >= start && (uint64_t)offset + size <= end;
}

/* Size first and kind last: whenever the process dies, a reader can step over what it left. */
uint32_t ggscope_store_append(struct ggscope_trace_header *header, const struct ggscope_record_head *record,
                              enum ggscope_room room)
{
    /* Any other file is the launcher's own, before the program starts. */
    uint32_t start = header == ggscope_store ? ggscope_store_file.layout.records_start : header->records_start;
    uint32_t end = header == ggscope_store ? ggscope_store_file.layout.index_start : header->index_start;
    uint32_t limit = start + (end - start) / 100 * room;
    uint32_t offset = __atomic_load_n(&header->records_end, __ATOMIC_RELAXED);
    do {
        if (!lies_within(offset, record->size, start, limit))
            return 0;
    } while (!__atomic_compare_exchange_n(&header->records_end, &offset, offset + record->size, true, __ATOMIC_RELAXED,
                                          __ATOMIC_RELAXED));
    struct ggscope_record_head *copy = (struct ggscope_record_head *)((char *)header + offset);
    copy->size = record->size;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    copy->key_size = record->key_size;
    memcpy(copy + 1, record + 1, record->size - sizeof *record);
    __atomic_store_n(&copy->kind, record->kind, __ATOMIC_RELEASE);
    return offset;
}

void *ggscope_store_record(const struct ggscope_record_head *record, enum ggscope_room room)
{
    if (!ggscope_store_is_open())
        return NULL;
    const struct ggscope_live_layout *layout = &ggscope_store_file.layout;
    uint32_t *index = (uint32_t *)record_at(layout->index_start);
    uint32_t mask = layout->index_capacity - 1;
    size_t compared = sizeof *record + record->key_size;
    uint32_t slot = (uint32_t)ggscope_hash(record, compared, 0);
    uint32_t added = 0;
    for (uint32_t probe = 0; probe < PROBE_LIMIT; probe++) {
        slot = (slot + probe) & mask;
        uint32_t found = __atomic_load_n(&index[slot], __ATOMIC_ACQUIRE);
        if (!found) {
            if (!added && !(added = ggscope_store_append(ggscope_store, record, room)))
                break;
            if (__atomic_compare_exchange_n(&index[slot], &found, added, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
                return record_at(added);
        }
        if (!lies_within(found, sizeof *record, layout->records_start, layout->index_start))
            break;
        if (lies_within(found, record->size, layout->records_start, layout->index_start) &&
            record_at(found)->size == record->size && memcmp(record_at(found), record, compared) == 0) {
            if (added) /* another thread added the same record first */
                __atomic_store_n(&record_at(added)->kind, GGSCOPE_RECORD_UNFINISHED, __ATOMIC_RELAXED);
            return record_at(found);
        }
    }
    if (room == GGSCOPE_ROOM_TOTALS)
        __atomic_fetch_or(&ggscope_store->flags, GGSCOPE_TRACE_LOST, __ATOMIC_RELAXED);
    return NULL;
}

bool ggscope_store_text(const char *text, enum ggscope_room room, uint32_t *offset)
{
    *offset = 0;
    if (!text || !*text)
        return true;
    struct {
        struct ggscope_record_head head;
        char bytes[GGSCOPE_TRACE_TEXT_LIMIT];
    } record;
    size_t size = strnlen(text, sizeof record.bytes - 1);
    size_t padded = (size + 8) & ~(size_t)7;
    record.head = (struct ggscope_record_head){ .size = (uint32_t)(sizeof record.head + padded),
                                                .kind = GGSCOPE_RECORD_TEXT,
                                                .key_size = (uint16_t)size };
    memset(record.bytes + padded - 8, 0, 8);
    memcpy(record.bytes, text, size);
    *offset = ggscope_store_offset(ggscope_store_record(&record.head, room));
    return *offset != 0;
}
