#include "launch/diagnose.h"

#include "base/file.h"
#include "ggml/embedded.h"
#include "record/facts.h"

static const struct ggscope_diagnosis ollama = {
    "gave no graph to any of its backend modules",
    "Trace `ollama serve`, and send it a request. " GGSCOPE_UNSEEN_RUNNER_ADVICE,
    false,
    false,
};
static const struct ggscope_diagnosis idle = {
    "uses ggml, but computed no graph",
    "Give it a model and some work to do. A server computes when it gets a request.",
    false,
    false,
};
static const struct ggscope_diagnosis unseen = {
    "computed no ggml graph that the tracer could see",
    "If it did compute, the work ran in a server, a container or a process without LD_PRELOAD: trace that one.",
    false,
    false,
};

static struct ggscope_diagnosis diagnose_file(const struct ggscope_os_executable *file)
{
    const struct ggscope_obstacle *obstacle = ggscope_obstacle_to_preloading(file);
    enum ggscope_embedding embedding = ggscope_embedding_of(file);
    if (!obstacle && embedding == GGSCOPE_EMBEDDING_STRIPPED)
        obstacle = &ggscope_obstacle_stripped;
    if (obstacle)
        return (struct ggscope_diagnosis){ obstacle->why, obstacle->cure, true, ggscope_file_uses_ggml(file) };
    if (embedding == GGSCOPE_EMBEDDING_OLLAMA)
        return ollama;
    return ggscope_file_uses_ggml(file) ? idle : unseen;
}

struct ggscope_diagnosis ggscope_trace_diagnose(const char *program)
{
    char path[PATH_MAX];
    struct ggscope_os_executable file;
    if (!ggscope_program_find(program, path, sizeof path) || !ggscope_os_executable_map(path, &file))
        return unseen;
    struct ggscope_diagnosis diagnosis = diagnose_file(&file);
    ggscope_os_executable_unmap(&file);
    return diagnosis;
}
