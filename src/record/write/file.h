/* Making and finding the file that a recording lives in. Both the tracer and `ggscope trace` use this. */
#ifndef GGSCOPE_RECORD_WRITE_FILE_H
#define GGSCOPE_RECORD_WRITE_FILE_H

#include "record/format.h"

/* Set by `ggscope trace` to the header's `run`, in hexadecimal. */
#define GGSCOPE_ENV_TRACE_RUN "GGSCOPE_TRACE_RUN"
#define GGSCOPE_TRACE_PATH_SIZE 4200

/* Where the parts of a live file lie. Anyone can write to the file, so a writer never takes these from it. */
struct ggscope_live_layout {
    uint32_t timeline_start, timeline_capacity, records_start, index_start, index_capacity;
    struct ggscope_stored_ring rings[GGSCOPE_RING_COUNT];
};

/* A shared mapping of the whole file. Its lock tells other processes that the recording is live. */
struct ggscope_live_file {
    struct ggscope_trace_header *header;
    size_t size;
    int descriptor;
    uint64_t run;
    enum ggscope_trace_mode mode;
    struct ggscope_live_layout layout;
};

/* "time", "counts" or "step". */
const char *ggscope_trace_mode_name(enum ggscope_trace_mode mode);

/* Where a recording waits until its first graph, so that a program that never gets there leaves `path` as it was. */
void ggscope_live_file_pending_path(const char *path, uint64_t run, char out[GGSCOPE_TRACE_PATH_SIZE]);

/* Makes the pending file for `path`, with all its space allocated: a store into a mapping cannot report a full disk
 * except by SIGBUS. Where space or the file size limit is short it makes a smaller one. Returns 0 or an errno. */
int ggscope_live_file_create(const char *path, enum ggscope_trace_mode mode, struct ggscope_live_file *out);

/* Opens the recording with this `run`, or with 0 any that is live. Returns 0 or an errno; ESTALE for another file. */
int ggscope_live_file_join(const char *path, uint64_t run, struct ggscope_live_file *out);

/* Maps the recording, pending or not, for a process that has computed nothing yet. `out` stays on failure. */
void ggscope_live_file_attend(const char *path, uint64_t run, struct ggscope_live_file *out);
/* Whether such a process, or one that it forked, still runs. */
bool ggscope_live_file_is_attended(const struct ggscope_live_file *file);

/* Whether another process has joined the recording and still runs. */
bool ggscope_live_file_is_shared(const struct ggscope_live_file *file);

/* The same of any open file, with the launcher counted too. */
bool ggscope_live_file_is_in_use(int descriptor);

/* Whether the file still has its size and its `run`. It does not touch the mapping. */
bool ggscope_live_file_is_intact(const struct ggscope_live_file *file);

void ggscope_live_file_close(struct ggscope_live_file *file);

#endif
