#include "os/executable.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

bool ggscope_os_executable_contains(const struct ggscope_os_executable *executable, const char *text)
{
    return memmem(executable->bytes, executable->size, text, strlen(text)) != NULL;
}

static bool is_static(const struct ggscope_os_executable *file)
{
    const ElfW(Ehdr) *header = (const void *)file->bytes;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        if (header->e_phoff > file->size || (i + 1) * sizeof segment > file->size - header->e_phoff)
            break;
        memcpy(&segment, file->bytes + header->e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return !ggscope_os_executable_contains(file, "--library-path"); /* the loader itself names no loader either */
}

bool ggscope_os_executable_map(const char *path, struct ggscope_os_executable *out)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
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
    out->has_other_word_size = out->is_binary && bytes[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32);
    out->is_static = out->is_binary && !out->has_other_word_size && is_static(out);
    return true;
}
