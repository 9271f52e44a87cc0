#include "worker/self.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/loader.h"
#include "os/process.h"
#include "os/system.h"

#define TRACER_NAME "libggscope-trace.so"
#define MAX_LOADER_WORDS 16

static char executable[PATH_MAX]; /* what the kernel started: this program, or the loader */
static char program[PATH_MAX];
static const char *command[MAX_LOADER_WORDS + 2];
static struct ggscope_text command_line;

/* A build that needs a newer glibc than the system's is used through that glibc's loader: "ld.so OPTIONS ggscope ...".
 * Returns how many words come before this program's name. */
static size_t keep_loader_words(int argc)
{
    if (!ggscope_os_loader_command_line(&command_line))
        return 0;
    size_t count = 0;
    for (size_t at = 0; at < command_line.size; at += strlen(command_line.data + at) + 1, count++)
        if (count <= MAX_LOADER_WORDS)
            command[count] = command_line.data + at;
    return count > (size_t)argc && count - (size_t)argc <= MAX_LOADER_WORDS ? count - (size_t)argc : 0;
}

void ggscope_self_init(int argc, char **argv)
{
    if (!ggscope_os_program_path(executable))
        snprintf(executable, sizeof executable, "./%s", argv[0]);
    size_t loader_words = keep_loader_words(argc);
    if (loader_words == 0 || !realpath(command[loader_words], program))
        ggscope_copy_string(program, sizeof program, executable);
    command[0] = executable;
    command[loader_words] = program;
    command[loader_words + 1] = NULL;
}

const char *const *ggscope_self_command(void)
{
    return command;
}

enum ggscope_status ggscope_self_preload_settings(struct ggscope_text *preload, struct ggscope_text *sanitizer,
                                                  struct ggscope_error *err)
{
    return ggscope_self_preload_library(TRACER_NAME, false, preload, sanitizer, err);
}

enum ggscope_status ggscope_self_preload_library(const char *name, bool is_for_self, struct ggscope_text *preload,
                                                 struct ggscope_text *sanitizer, struct ggscope_error *err)
{
    static const char *const folders[] = { ".", TRACER_FOLDER };
    const char *slash = strrchr(program, '/');
    int folder_length = slash ? (int)(slash - program) : 0;
    for (size_t i = 0; i < 2; i++) {
        char candidate[2 * PATH_MAX];
        char resolved[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%.*s/%s/%s", folder_length, program, folders[i], name);
        if (!realpath(candidate, resolved))
            continue;
        ggscope_os_preload_setting(resolved, is_for_self, preload);
        /* ASan refuses to start after a preloaded library, which might replace malloc. Ours does not. */
        ggscope_os_extend_setting("ASAN_OPTIONS", "verify_asan_link_order=0", sanitizer);
        return GGSCOPE_OK;
    }
    return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot find %s beside %s or in %s from there", name, program,
                        TRACER_FOLDER);
}
