#include "launch/diagnose.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"

#define REBUILD_ADVICE \
    "Build it with shared libraries (cmake -DBUILD_SHARED_LIBS=ON), or link the tracer in: see <ggscope/trace.h>."

static const struct ggscope_diagnosis ollama = {
    "carries its own static copy of ggml, which a preloaded tracer cannot see into",
    "Trace llama.cpp on the same model instead: `ollama show --modelfile MODEL` names its GGUF file. To ask what "
    "ollama's backends support, run `ggscope --ggml PREFIX/lib/ollama support`.",
    true,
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

struct image {
    const char *bytes;
    size_t size;
};

static bool contains(struct image image, const char *text)
{
    return memmem(image.bytes, image.size, text, strlen(text)) != NULL;
}

static bool has_interpreter(struct image image)
{
    const ElfW(Ehdr) *header = (const void *)image.bytes;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        if (header->e_phoff > image.size || (i + 1) * sizeof segment > image.size - header->e_phoff)
            break;
        memcpy(&segment, image.bytes + header->e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static struct ggscope_diagnosis diagnose_image(struct image image)
{
    if (memcmp(image.bytes, ELFMAG, SELFMAG) != 0)
        return unseen;
    if (image.bytes[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32))
        return other_word_size;
    /* A message of ggml's allocator, which no stripping or garbage collection of sections removes. */
    if (contains(image, "not enough space in the context's memory pool"))
        return contains(image, "github.com/ollama/ollama") ? ollama : static_ggml;
    if (!has_interpreter(image) && !contains(image, "--library-path")) /* the loader itself has none either */
        return static_program;
    return contains(image, "libggml-base.so") || contains(image, "libllama.so") || contains(image, "libwhisper.so")
               ? idle
               : unseen;
}

static bool gains_privileges(int descriptor, const struct stat *status)
{
    return (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
           (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
           (getuid() != 0 && fgetxattr(descriptor, "security.capability", NULL, 0) > 0);
}

struct ggscope_diagnosis ggscope_trace_diagnose(const char *program)
{
    char path[PATH_MAX];
    int descriptor = ggscope_program_find(program, path, sizeof path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return unseen;
    struct ggscope_diagnosis diagnosis = unseen;
    struct stat status;
    if (fstat(descriptor, &status) == 0 && (size_t)status.st_size >= sizeof(ElfW(Ehdr))) {
        size_t size = (size_t)status.st_size;
        void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (bytes != MAP_FAILED) {
            diagnosis =
                gains_privileges(descriptor, &status) ? privileged : diagnose_image((struct image){ bytes, size });
            munmap(bytes, size);
        }
    }
    close(descriptor);
    return diagnosis;
}
