#include "os/executable.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "os/file.h"
#include "os/symbols.h"

bool ggscope_os_executable_contains(const struct ggscope_os_executable *executable, const char *text)
{
    return memmem(executable->bytes, executable->size, text, strlen(text)) != NULL;
}

static bool names_loader(const struct ggscope_os_executable *file)
{
    const ElfW(Ehdr) *header = (const void *)file->bytes;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        if (header->e_phoff > file->size || (i + 1) * sizeof segment > file->size - header->e_phoff)
            break;
        memcpy(&segment, file->bytes + header->e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static bool is_foreign(const ElfW(Ehdr) * header)
{
    /* The linker's name for this program's or library's own header. */
    extern const ElfW(Ehdr) own __asm__("__ehdr_start") __attribute__((visibility("hidden")));
    return header->e_ident[EI_CLASS] != own.e_ident[EI_CLASS] || header->e_machine != own.e_machine;
}

void ggscope_os_executable_unmap(struct ggscope_os_executable *executable)
{
    ggscope_os_unmap((void *)executable->bytes, executable->size);
    *executable = (struct ggscope_os_executable){ 0 };
}

bool ggscope_os_executable_map(const char *path, struct ggscope_os_executable *out)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    bool has_header = fstat(descriptor, &status) == 0 && (size_t)status.st_size >= sizeof(ElfW(Ehdr));
    char *bytes = has_header ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
    bool has_capabilities = getuid() != 0 && fgetxattr(descriptor, "security.capability", NULL, 0) > 0;
    close(descriptor);
    if (bytes == MAP_FAILED)
        return false;
    *out = (struct ggscope_os_executable){ .bytes = bytes, .size = (size_t)status.st_size };
    out->gains_privileges = (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                            (status.st_mode & S_ISGID && status.st_gid != getgid()) || has_capabilities;
    out->is_binary = memcmp(bytes, ELFMAG, SELFMAG) == 0;
    out->is_foreign = out->is_binary && is_foreign((const void *)bytes);
    if (out->is_binary && !out->is_foreign && !names_loader(out)) {
        out->is_library = ggscope_os_needed_library(out, 0) != NULL;
        /* The loader itself names no loader either. */
        out->is_static = !out->is_library && !ggscope_os_executable_contains(out, "--library-path");
    }
    return true;
}
