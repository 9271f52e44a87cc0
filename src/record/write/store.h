/* The open recording as a set of records that every thread and process adds to without a lock. */
#ifndef GGSCOPE_RECORD_WRITE_STORE_H
#define GGSCOPE_RECORD_WRITE_STORE_H

#include "record/write/file.h"

/* How full the file may be, in hundredths, for each kind of fact still to get in. */
enum ggscope_room {
    GGSCOPE_ROOM_NONE = 0, /* only finds what is there */
    GGSCOPE_ROOM_LENGTHS = 15,
    GGSCOPE_ROOM_NAMES = 60,
    GGSCOPE_ROOM_SHAPES = 85,
    GGSCOPE_ROOM_REASONS = 90,
    GGSCOPE_ROOM_TOTALS = 100
};

/* The key is everything before the field `after_key`. */
#define GGSCOPE_STORE_HEAD(type, record_kind, after_key)                           \
    {                                                                              \
        .size = sizeof(type), .kind = (record_kind),                               \
        .key_size = offsetof(type, after_key) - sizeof(struct ggscope_record_head) \
    }

/* NULL until a recording is open. */
extern struct ggscope_trace_header *ggscope_store;
/* What this process knows of it by itself. Nothing that is read from the file may become an address unchecked. */
extern struct ggscope_live_file ggscope_store_file;

/* Whether a recording is open. A thread asks before it touches the file, which guards it against truncation. If the
 * file has become something else, the process goes on recording into memory of its own. */
bool ggscope_store_is_open(void);

/* The record with this one's kind and key. If there is none, a copy of this one is added; NULL if that has no room. */
void *ggscope_store_record(const struct ggscope_record_head *record, enum ggscope_room room);

/* Adds a record that is never looked up, to any live file. Gives its offset, or 0 if it has no room. */
uint32_t ggscope_store_append(struct ggscope_trace_header *header, const struct ggscope_record_head *record,
                              enum ggscope_room room);

/* The offset of the text's record, which is 0 for an empty text. False if it has no room. */
bool ggscope_store_text(const char *text, enum ggscope_room room, uint32_t *offset);

static inline void ggscope_store_add(uint64_t *total, uint64_t amount)
{
    if (amount)
        __atomic_fetch_add(total, amount, __ATOMIC_RELAXED);
}

static inline uint32_t ggscope_store_offset(const void *record)
{
    return record ? (uint32_t)((const char *)record - (const char *)ggscope_store) : 0;
}

#endif
