#include "launch/probed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "launch/launch.h"
#include "os/process.h"
#include "worker/self.h"

#define READ_CHUNK 65536
#define PATIENCE_MS 15000

struct reader {
    const struct ggscope_probed_request *request;
    struct ggscope_probed_result *result;
    const char *path;
    int file;
    struct ggscope_text unread;    /* the start of a message */
    enum ggscope_answer_kind last; /* 0 before the first */
    int quiet_ms;                  /* counted in polls, which leave out any suspension */
    bool is_over;
};

/* Gives the bytes that a whole message at `start` takes, or 0. */
static size_t take_message(struct reader *reader, const char *start, const char *end)
{
    const char *parts[1 + GGSCOPE_ANSWER_FIELDS];
    const char *at = start;
    for (size_t i = 0; i < GGSCOPE_COUNT(parts); i++, at++) {
        parts[i] = at;
        if (!(at = memchr(at, '\0', (size_t)(end - at))))
            return 0;
    }
    enum ggscope_answer_kind kind = reader->last = (unsigned char)start[0];
    reader->unread.failed |= !reader->request->take(reader->request->context, kind, parts + 1);
    reader->is_over |= kind == GGSCOPE_ANSWER_COMPUTES || kind == GGSCOPE_ANSWER_IDLE || kind == GGSCOPE_ANSWER_ABORTED;
    reader->quiet_ms = 0;
    return (size_t)(at - start);
}

static void read_messages(struct reader *reader)
{
    struct ggscope_text *unread = &reader->unread;
    ssize_t count;
    while (ggscope_text_reserve(unread, READ_CHUNK) &&
           (count = read(reader->file, unread->data + unread->size, READ_CHUNK)) > 0) {
        const char *at = unread->data, *end = at + unread->size + count;
        for (size_t size; (size = take_message(reader, at, end)) > 0;)
            at += size;
        unread->size = (size_t)(end - at);
        memmove(unread->data, at, unread->size);
    }
}

static bool has_lost_messages(const struct reader *reader)
{
    return access(reader->path, F_OK) != 0;
}

static bool is_over(void *context)
{
    struct reader *reader = context;
    reader->quiet_ms += reader->quiet_ms < INT_MAX / 2 ? GGSCOPE_LAUNCH_POLL_MS : 0;
    read_messages(reader);
    if (!reader->last && reader->quiet_ms == PATIENCE_MS)
        reader->request->still_waiting(reader->request->arguments[0]);
    reader->result->timed_out =
        reader->last == GGSCOPE_ANSWER_QUESTION && reader->quiet_ms > reader->request->timeout_ms;
    return reader->result->was_ended =
               reader->is_over || reader->result->timed_out || reader->unread.failed || has_lost_messages(reader);
}

/* What a launcher that was killed has left. */
static void sweep_file(const char *path, const char *suffix, double age_s)
{
    if (strlen(suffix) == strlen("XXXXXX") && age_s > 24 * 3600)
        unlink(path);
}

static int create_file(char path[PATH_MAX])
{
    const char *folders[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
    int file = -1;
    for (size_t i = 0; i < GGSCOPE_COUNT(folders) && file < 0; i++) {
        if (!folders[i] || folders[i][0] != '/' ||
            snprintf(path, PATH_MAX, "%s/ggscope-answers-", folders[i]) >= PATH_MAX)
            continue;
        ggscope_file_find_own(path, sweep_file);
        if (snprintf(path, PATH_MAX, "%s/ggscope-answers-XXXXXX", folders[i]) < PATH_MAX)
            file = mkostemp(path, O_CLOEXEC);
    }
    return file;
}

static enum ggscope_status launch(struct reader *reader, char *const *settings, struct ggscope_error *err)
{
    /* An interactive program turns the terminal's echo off, and gets no chance to turn it on again. */
    struct termios before, after;
    bool has_terminal = tcgetattr(STDIN_FILENO, &before) == 0;
    bool adopts_orphans = ggscope_os_adopt_orphans();
    const struct ggscope_launch_watch watch = { is_over, reader };
    enum ggscope_status status = ggscope_launch_watched(reader->request->arguments, settings, STDERR_FILENO, &watch,
                                                        &reader->result->wait_status, err);
    if (adopts_orphans)
        ggscope_os_kill_descendants();
    bool is_incomplete = has_lost_messages(reader);
    unlink(reader->path); /* before a signal can end this process */
    ggscope_launch_unblock();
    if (has_terminal && tcgetattr(STDIN_FILENO, &after) == 0 && after.c_lflag != before.c_lflag &&
        tcgetpgrp(STDIN_FILENO) == getpgrp())
        tcsetattr(STDIN_FILENO, TCSANOW, &before);
    read_messages(reader);
    if (status == GGSCOPE_OK && is_incomplete && !reader->is_over)
        return ggscope_fail(err, GGSCOPE_ERR_IO,
                            "%s could not write all its devices' answers to %s; check the room there (TMPDIR moves "
                            "it), and the limits on the size and number of files",
                            reader->request->arguments[0], reader->path);
    return status == GGSCOPE_OK && reader->unread.failed ? ggscope_fail_memory(err) : status;
}

enum ggscope_status ggscope_launch_probed(const struct ggscope_probed_request *request,
                                          struct ggscope_probed_result *out, struct ggscope_error *err)
{
    char path[PATH_MAX];
    *out = (struct ggscope_probed_result){ 0 };
    struct reader reader = { .request = request, .result = out, .path = path, .file = create_file(path) };
    if (reader.file < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot make a temporary file: %s", strerror(errno));

    struct ggscope_text preload = { 0 }, sanitizer = { 0 }, file = { 0 };
    enum ggscope_status status = ggscope_self_preload_settings(&preload, &sanitizer, err);
    ggscope_text_printf(&file, GGSCOPE_ENV_ANSWERS "=%s", path);
    if (status == GGSCOPE_OK && (preload.failed || sanitizer.failed || file.failed))
        status = ggscope_fail_memory(err);
    char all[] = GGSCOPE_ENV_ANSWERS_ALL "=1";
    char no_debugger[] = "GGML_NO_BACKTRACE=1";
    if (!request->asks_all)
        all[sizeof all - 2] = '\0';
    if (status == GGSCOPE_OK)
        status = launch(&reader, (char *[]){ preload.data, sanitizer.data, file.data, all, no_debugger, NULL }, err);
    else
        unlink(path);
    close(reader.file);
    ggscope_text_free(&reader.unread);
    ggscope_text_free(&preload);
    ggscope_text_free(&sanitizer);
    ggscope_text_free(&file);
    return status;
}
