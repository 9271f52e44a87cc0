#include "launch/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/secrets.h"
#include "launch/temporary.h"
#include "record/write/facts.h"
#include "record/write/recognise.h"
#include "worker/self.h"

/* Absolute, because the program may change its directory. */
static enum ggscope_status resolve_save_path(const char *path, char out[PATH_MAX], struct ggscope_error *err)
{
    struct stat status;
    if (!*path)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--save needs a file name");
    if (stat(path, &status) == 0) {
        if (!S_ISREG(status.st_mode))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot save to %s: it is not a regular file", path);
        if (access(path, R_OK) == 0 && !ggscope_trace_may_replace(path))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s exists, and is not a trace; name another", path);
        if (access(path, R_OK | W_OK) == 0 && realpath(path, out))
            return GGSCOPE_OK;
    } else if (errno == ENOENT) {
        char folder[PATH_MAX] = "";
        if (path[0] == '/' || getcwd(folder, sizeof folder)) {
            if (snprintf(out, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", path) < PATH_MAX)
                return GGSCOPE_OK;
            errno = ENAMETOOLONG;
        }
    }
    return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot save to %s: %s", path, strerror(errno));
}

static enum ggscope_status create_file(struct ggscope_recording *recording, enum ggscope_trace_mode mode,
                                       struct ggscope_error *err)
{
    if (recording->save_path[0]) {
        ggscope_copy_string(recording->path, sizeof recording->path, recording->save_path);
        int failure = ggscope_live_file_create(recording->path, mode, &recording->file);
        if (failure == ENOENT || failure == ENOTDIR || failure == EACCES || failure == EROFS)
            return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot save to %s: %s", recording->path, strerror(failure));
        struct stat earlier;
        if (!failure && stat(recording->path, &earlier) == 0)
            fchmod(recording->file.descriptor, (earlier.st_mode & 0777) | S_IRUSR | S_IWUSR);
        if (!failure)
            return GGSCOPE_OK;
        /* That disk is full, or cannot map files. The finished trace is far smaller, and is written in the usual way.
         */
    }
    if (!(recording->failure = ggscope_temporary_folder(recording->folder, &recording->folder_lock))) {
        snprintf(recording->path, sizeof recording->path, "%s/trace", recording->folder);
        recording->failure = ggscope_live_file_create(recording->path, mode, &recording->file);
    }
    return GGSCOPE_OK;
}

/* The header's text is for people and for older readers. */
static void store_command(struct ggscope_trace_header *header, const char *const *arguments)
{
    struct ggscope_text text = { 0 };
    ggscope_secrets_add_command(arguments, &text);
    if (!ggscope_copy_string(header->command, sizeof header->command, ggscope_text_string(&text)))
        memcpy(header->command + sizeof header->command - sizeof "...", "...", sizeof "...");
    ggscope_text_free(&text);
    ggscope_record_words(header, GGSCOPE_WORDS_ARGUMENTS, arguments);
}

static enum ggscope_status make_settings(struct ggscope_recording *recording, struct ggscope_error *err)
{
    struct ggscope_text texts[GGSCOPE_SETTING_COUNT] = { 0 };
    enum ggscope_status status = ggscope_self_preload_settings(&texts[0], &texts[1], err);
    if (status != GGSCOPE_OK)
        return status;
    ggscope_text_printf(&texts[2], GGSCOPE_ENV_TRACE "=%s", recording->path);
    ggscope_text_printf(&texts[3], GGSCOPE_ENV_TRACE_RUN "=%" PRIx64, recording->file.header->run);
    ggscope_text_printf(&texts[4], GGSCOPE_ENV_TRACE_MODE "=%s", ggscope_trace_mode_name(recording->file.header->mode));
    for (size_t i = 0; i < GGSCOPE_SETTING_COUNT; i++) {
        recording->settings[i] = texts[i].data;
        if (texts[i].failed)
            status = ggscope_fail_memory(err);
    }
    return status;
}

enum ggscope_status ggscope_recording_start(struct ggscope_recording *recording, const char *save_path,
                                            enum ggscope_trace_mode mode, char *const *arguments,
                                            struct ggscope_error *err)
{
    enum ggscope_status status = save_path ? resolve_save_path(save_path, recording->save_path, err) : GGSCOPE_OK;
    if (status == GGSCOPE_OK)
        status = create_file(recording, mode, err);
    if (status != GGSCOPE_OK || !recording->file.header)
        return status;
    store_command(recording->file.header, (const char *const *)arguments);
    return make_settings(recording, err);
}

static bool is_at(const struct ggscope_recording *recording, const char *path)
{
    struct stat live, named;
    return fstat(recording->file.descriptor, &live) == 0 && stat(path, &named) == 0 && live.st_dev == named.st_dev &&
           live.st_ino == named.st_ino;
}

enum ggscope_status ggscope_recording_finish(struct ggscope_recording *recording, int wait_status,
                                             struct ggscope_trace **out, struct ggscope_error *err)
{
    struct ggscope_trace_header *header = recording->file.header;
    if (!header)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "there was no room for a trace: %s", strerror(recording->failure));
    if (!ggscope_live_file_is_intact(&recording->file))
        return ggscope_fail(err, GGSCOPE_ERR_IO,
                            "the trace is lost: something truncated or overwrote %s during the run", recording->path);
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    ggscope_live_file_pending_path(recording->path, recording->file.run, pending);
    if (!is_at(recording, recording->path) && !is_at(recording, pending))
        __atomic_fetch_or(&header->flags, GGSCOPE_TRACE_DISPLACED, __ATOMIC_RELAXED);
    if (ggscope_live_file_is_shared(&recording->file))
        __atomic_fetch_or(&header->flags, GGSCOPE_TRACE_OUTLIVED, __ATOMIC_RELAXED);
    else if (ggscope_live_file_is_attended(&recording->file))
        __atomic_fetch_or(&header->flags, GGSCOPE_TRACE_LEFT_RUNNING, __ATOMIC_RELAXED);
    header->end_ns = ggscope_now_ns();
    header->ending_code = (uint32_t)(WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
    header->ending = WIFSIGNALED(wait_status) ? GGSCOPE_ENDING_SIGNAL : GGSCOPE_ENDING_EXIT;
    struct ggscope_error cause;
    enum ggscope_status status = ggscope_trace_parse(header, recording->file.size, out, &cause);
    if (status == GGSCOPE_ERR_MEMORY)
        return ggscope_fail_memory(err);
    return status == GGSCOPE_OK
               ? status
               : ggscope_fail(err, status, "the trace is lost: something overwrote %s during the run (%s)",
                              recording->path, cause.message);
}

enum ggscope_status ggscope_recording_save(struct ggscope_recording *recording, const struct ggscope_trace *trace,
                                           struct ggscope_error *err)
{
    bool in_place = is_at(recording, recording->save_path);
    /* An earlier file at the save path is kept if no process came to a graph. */
    if (!in_place && !trace->split_count && !trace->process_count && access(recording->save_path, F_OK) == 0)
        return GGSCOPE_OK;
    if (!recording->save_path[0] || (in_place && trace->header->flags & GGSCOPE_TRACE_OUTLIVED))
        return GGSCOPE_OK;
    if (!in_place && !ggscope_trace_may_replace(recording->save_path)) {
        char beside[PATH_MAX + 32];
        snprintf(beside, sizeof beside, "%s.%016" PRIx64, recording->save_path, recording->file.run);
        if (ggscope_trace_save(trace, beside, err) != GGSCOPE_OK)
            return GGSCOPE_ERR_IO;
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s has become another file, which is left alone; the trace is in %s",
                            recording->save_path, beside);
    }
    enum ggscope_status status = ggscope_trace_save(trace, recording->save_path, in_place ? NULL : err);
    return in_place ? GGSCOPE_OK : status; /* with no room for the compressed copy, the live file is as good */
}

void ggscope_recording_free(struct ggscope_recording *recording)
{
    if (recording->file.header) {
        char pending[GGSCOPE_TRACE_PATH_SIZE];
        ggscope_live_file_pending_path(recording->path, recording->file.run, pending);
        unlink(pending);
        ggscope_live_file_close(&recording->file);
    }
    ggscope_temporary_folder_remove(recording->folder, recording->folder_lock);
    for (size_t i = 0; i < GGSCOPE_SETTING_COUNT; i++)
        free(recording->settings[i]);
    *recording = (struct ggscope_recording){ 0 };
}
