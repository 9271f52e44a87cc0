#include "worker/self.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/file.h"

#define TRACER_NAME "libggscope-trace.so"
#define MAX_LOADER_WORDS 16
#define LONGEST_COMMAND_LINE (16U << 20)

static char executable[PATH_MAX]; /* what the kernel started: this program, or the loader */
static char program[PATH_MAX];
static const char *command[MAX_LOADER_WORDS + 2];
static struct ggscope_text command_line;

/* A build that needs a newer glibc than the system's is used through that glibc's loader: "ld.so OPTIONS ggscope ...".
 * The kernel's copy of the command line still has the words that the loader took for itself. */
static size_t keep_loader_words(int argc)
{
    if (getauxval(AT_BASE) != 0 && !strstr(strrchr(executable, '/'), "/ld-"))
        return 0;
    if (ggscope_file_read("/proc/self/cmdline", LONGEST_COMMAND_LINE, &command_line, NULL) != GGSCOPE_OK)
        return 0;
    size_t count = 0;
    for (size_t at = 0; at < command_line.size; at += strlen(command_line.data + at) + 1, count++)
        if (count <= MAX_LOADER_WORDS)
            command[count] = command_line.data + at;
    return count > (size_t)argc && count - (size_t)argc <= MAX_LOADER_WORDS ? count - (size_t)argc : 0;
}

void ggscope_self_init(int argc, char **argv)
{
    if (!realpath("/proc/self/exe", executable))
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

enum ggscope_status ggscope_self_tracer(char *path, size_t capacity, struct ggscope_error *err)
{
    static const char *const folders[] = { ".", TRACER_FOLDER };
    const char *slash = strrchr(program, '/');
    int folder_length = slash ? (int)(slash - program) : 0;
    for (size_t i = 0; i < 2; i++) {
        char candidate[2 * PATH_MAX];
        char resolved[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%.*s/%s/" TRACER_NAME, folder_length, program, folders[i]);
        if (realpath(candidate, resolved) && ggscope_copy_string(path, capacity, resolved))
            return GGSCOPE_OK;
    }
    return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot find " TRACER_NAME " beside %s or in %s from there", program,
                        TRACER_FOLDER);
}

static void extend_list(struct ggscope_text *setting, const char *name, const char *item)
{
    const char *list = getenv(name);
    ggscope_text_printf(setting, "%s=%s%s%s", name, list ? list : "", list && list[0] ? ":" : "", item);
}

void ggscope_self_preload_settings(const char *tracer, struct ggscope_text *preload, struct ggscope_text *sanitizer)
{
    extend_list(preload, "LD_PRELOAD", tracer);
    /* ASan refuses to start after any preloaded library, lest that replace malloc. Ours does not. */
    extend_list(sanitizer, "ASAN_OPTIONS", "verify_asan_link_order=0");
}
