#include "launch/diagnose.h"

#include <limits.h>

#include "base/file.h"
#include "os/executable.h"
#include "os/file.h"

#define REBUILD_ADVICE \
    "Build it with shared libraries (cmake -DBUILD_SHARED_LIBS=ON), or link the tracer in: see <ggscope/trace.h>."

static const struct ggscope_diagnosis ollama = {
    "gave no graph to any of its backend modules",
    "Trace `ollama serve`, and send it a request. If it did answer one, it used the CPU backend inside its executable "
    "alone, whose work and time are unseen; a package with lib/ollama/libggml-cpu-*.so shows them.",
    false,
};
static const struct ggscope_diagnosis static_ggml = {
    "has ggml linked in statically, where a preloaded tracer cannot see its graphs",
    REBUILD_ADVICE,
    true,
};
static const struct ggscope_diagnosis static_program = {
    "is statically linked, so it loads no tracer",
    REBUILD_ADVICE,
    true,
};
static const struct ggscope_diagnosis privileged = {
    "gains privileges when it starts, so the loader ignores LD_PRELOAD",
    "Trace a copy that has no setuid or setgid bit and no capabilities.",
    true,
};
static const struct ggscope_diagnosis other_word_size = {
    "is built for another word size than the tracer",
    "Use a ggscope that was built for the same architecture.",
    true,
};
static const struct ggscope_diagnosis idle = {
    "uses shared ggml libraries, but computed no graph",
    "Give it a model and some work to do. A server computes when it gets a request.",
    false,
};
static const struct ggscope_diagnosis unseen = {
    "computed no ggml graph that the tracer could see",
    "If it did compute, either its ggml is static (build with -DBUILD_SHARED_LIBS=ON, or link the tracer in: see "
    "<ggscope/trace.h>), or the work ran in a server, a container or a process without LD_PRELOAD (trace that one).",
    false,
};

static struct ggscope_diagnosis diagnose_file(const struct ggscope_os_executable *file)
{
    if (file->gains_privileges)
        return privileged;
    if (!file->is_binary)
        return unseen;
    if (file->has_other_word_size)
        return other_word_size;
    /* A message of ggml's allocator, which no stripping or garbage collection of sections removes. */
    if (ggscope_os_executable_contains(file, "not enough space in the context's memory pool"))
        return ggscope_os_executable_contains(file, "github.com/ollama/ollama") ? ollama : static_ggml;
    if (file->is_static)
        return static_program;
    bool uses_ggml = ggscope_os_executable_contains(file, "libggml-base.so") ||
                     ggscope_os_executable_contains(file, "libllama.so") ||
                     ggscope_os_executable_contains(file, "libwhisper.so");
    return uses_ggml ? idle : unseen;
}

struct ggscope_diagnosis ggscope_trace_diagnose(const char *program)
{
    char path[PATH_MAX];
    struct ggscope_os_executable file;
    if (!ggscope_program_find(program, path, sizeof path) || !ggscope_os_executable_map(path, &file))
        return unseen;
    struct ggscope_diagnosis diagnosis = diagnose_file(&file);
    ggscope_os_unmap((void *)file.bytes, file.size);
    return diagnosis;
}
