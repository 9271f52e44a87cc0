#include "os/symbols.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"

/* A section whose entries name things by their offset in a section of strings. */
struct table {
    const char *entries, *names;
    size_t size, names_size;
};

static bool holds(const struct ggscope_os_executable *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

static bool read_section(const struct ggscope_os_executable *file, size_t index, ElfW(Shdr) * out)
{
    const ElfW(Ehdr) *header = (const void *)file->bytes;
    if (index >= header->e_shnum || !holds(file, header->e_shoff, (index + 1) * sizeof *out))
        return false;
    memcpy(out, file->bytes + header->e_shoff + index * sizeof *out, sizeof *out);
    return true;
}

/* Empty if there is none. */
static struct table find_table(const struct ggscope_os_executable *file, uint32_t type)
{
    ElfW(Shdr) section, names;
    for (size_t i = 0; file->is_binary && !file->is_foreign && read_section(file, i, &section); i++) {
        if (section.sh_type == type && holds(file, section.sh_offset, section.sh_size) &&
            read_section(file, section.sh_link, &names) && holds(file, names.sh_offset, names.sh_size) &&
            names.sh_size > 0 && file->bytes[names.sh_offset + names.sh_size - 1] == '\0')
            return (struct table){ file->bytes + section.sh_offset, file->bytes + names.sh_offset, section.sh_size,
                                   names.sh_size };
    }
    return (struct table){ 0 };
}

static struct table find_symbols(const struct ggscope_os_executable *file, enum ggscope_os_symbol_table table)
{
    return find_table(file, table == GGSCOPE_OS_ALL_SYMBOLS ? SHT_SYMTAB : SHT_DYNSYM);
}

void ggscope_os_symbols_visit(const struct ggscope_os_executable *file, enum ggscope_os_symbol_table table,
                              void (*visit)(const struct ggscope_os_symbol *symbol, void *user), void *user)
{
    struct table symbols = find_symbols(file, table);
    ElfW(Sym) entry;
    for (size_t at = 0; at + sizeof entry <= symbols.size; at += sizeof entry) {
        memcpy(&entry, symbols.entries + at, sizeof entry);
        int type = ELF64_ST_TYPE(entry.st_info);
        if ((type == STT_FUNC || type == STT_OBJECT) && entry.st_shndx != SHN_UNDEF && entry.st_value != 0 &&
            entry.st_name < symbols.names_size)
            visit(&(struct ggscope_os_symbol){ symbols.names + entry.st_name, entry.st_value, entry.st_size,
                                               type == STT_FUNC },
                  user);
    }
}

bool ggscope_os_symbols_mention(const struct ggscope_os_executable *file, enum ggscope_os_symbol_table table,
                                const char *text)
{
    struct table symbols = find_symbols(file, table);
    return symbols.names && memmem(symbols.names, symbols.names_size, text, strlen(text));
}

const char *ggscope_os_needed_library(const struct ggscope_os_executable *file, size_t index)
{
    struct table dynamic = find_table(file, SHT_DYNAMIC);
    ElfW(Dyn) entry;
    for (size_t at = 0; at + sizeof entry <= dynamic.size; at += sizeof entry) {
        memcpy(&entry, dynamic.entries + at, sizeof entry);
        if (entry.d_tag == DT_NEEDED && entry.d_un.d_val < dynamic.names_size && index-- == 0)
            return dynamic.names + entry.d_un.d_val;
    }
    return NULL;
}

/* The program headers have the size of each segment, and the notes have the build's id. */
static bool is_file_of(const struct ggscope_os_executable *file, const struct ggscope_os_object *object)
{
    const ElfW(Ehdr) *header = (const void *)file->bytes;
    const ElfW(Phdr) *segments = object->segments;
    size_t size = object->segment_count * sizeof *segments;
    bool is_same = file->is_binary && header->e_phnum == object->segment_count && holds(file, header->e_phoff, size) &&
                   memcmp(file->bytes + header->e_phoff, segments, size) == 0;
    for (size_t i = 0; is_same && i < object->segment_count; i++) {
        const void *loaded = (const void *)(object->bias + segments[i].p_vaddr);
        if (segments[i].p_type == PT_NOTE)
            is_same = holds(file, segments[i].p_offset, segments[i].p_filesz) &&
                      memcmp(file->bytes + segments[i].p_offset, loaded, segments[i].p_filesz) == 0;
    }
    return is_same;
}

bool ggscope_os_object_map_file(const struct ggscope_os_object *object, struct ggscope_os_executable *out)
{
    /* The first of these is the loader, if the program was started through that. */
    const char *const program_paths[] = { "/proc/self/exe", program_invocation_name };
    for (size_t i = 0; i < (object->path[0] ? 1 : GGSCOPE_COUNT(program_paths)); i++) {
        if (!ggscope_os_executable_map(object->path[0] ? object->path : program_paths[i], out))
            continue;
        if (is_file_of(out, object))
            return true;
        ggscope_os_executable_unmap(out);
    }
    return false;
}

bool ggscope_os_object_of_file(const char *path, struct ggscope_os_object *out)
{
    struct stat wanted, loaded;
    for (size_t i = 0; stat(path, &wanted) == 0 && ggscope_os_object_get(i, out); i++) {
        if (stat(out->path[0] ? out->path : "/proc/self/exe", &loaded) == 0 && loaded.st_dev == wanted.st_dev &&
            loaded.st_ino == wanted.st_ino)
            return true;
    }
    return false;
}
