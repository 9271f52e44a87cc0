#include "os/imports.h"

#include <link.h>
#include <string.h>

#define VERSION_NUMBER_MASK 0x7fff

static const ElfW(Dyn) * dynamic_entry(const struct ggscope_os_object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry;
    }
    return NULL;
}

static uintptr_t dynamic_value(const struct ggscope_os_object *object, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = dynamic_entry(object, tag);

    return entry ? entry->d_un.d_ptr : 0;
}

/* Whether the loader has added the bias to these addresses depends on the architecture. */
static const void *dynamic_table(const struct ggscope_os_object *object, ElfW(Sxword) tag)
{
    uintptr_t address = dynamic_value(object, tag);

    return (const void *)(address && address < object->bias ? address + object->bias : address); /* NOLINT */
}

static const ElfW(Rela) * find_relocation(const struct ggscope_os_object *object, ElfW(Sxword) table_tag,
                                          ElfW(Sxword) size_tag, const char *name)
{
    const ElfW(Rela) *relocations = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);

    if (!relocations || !symbols || !names)
        return NULL;
    for (size_t i = dynamic_value(object, size_tag) / sizeof *relocations; i-- > 0;) {
        size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        if (symbol != 0 && strcmp(names + symbols[symbol].st_name, name) == 0)
            return &relocations[i];
    }
    return NULL;
}

static const char *needed_version(const struct ggscope_os_object *object, size_t symbol)
{
    const ElfW(Versym) *numbers = dynamic_table(object, DT_VERSYM);
    const char *names = dynamic_table(object, DT_STRTAB);
    const char *next_library = numbers ? dynamic_table(object, DT_VERNEED) : NULL;

    for (size_t i = next_library ? dynamic_value(object, DT_VERNEEDNUM) : 0; i > 0; i--) {
        const ElfW(Verneed) *library = (const void *)next_library;
        const char *next_version = next_library + library->vn_aux;

        for (size_t j = 0; j < library->vn_cnt; j++) {
            const ElfW(Vernaux) *version = (const void *)next_version;

            if ((version->vna_other & VERSION_NUMBER_MASK) == (numbers[symbol] & VERSION_NUMBER_MASK))
                return names + version->vna_name;
            next_version += version->vna_next;
        }
        next_library += library->vn_next;
    }
    return NULL;
}

bool ggscope_os_import_find(const struct ggscope_os_object *object, const char *name, struct ggscope_os_import *out)
{
    const ElfW(Rela) *relocation = find_relocation(object, DT_JMPREL, DT_PLTRELSZ, name);

    if (!relocation && !(relocation = find_relocation(object, DT_RELA, DT_RELASZ, name)))
        return false;

    size_t index = ELF64_R_SYM(relocation->r_info);
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)dynamic_table(object, DT_SYMTAB) + index;
    uintptr_t own = symbol->st_shndx == SHN_UNDEF ? 0 : object->bias + symbol->st_value;
    uintptr_t target = *(const uintptr_t *)(object->bias + relocation->r_offset); /* NOLINT */

    /* Until it is bound, a call goes to the object's own stub. */
    if (target >= object->start && target < object->end && target != own) {
        bool prefers_own = dynamic_entry(object, DT_SYMBOLIC) || (dynamic_value(object, DT_FLAGS) & DF_SYMBOLIC);
        target = prefers_own ? own : 0;
    }
    *out = (struct ggscope_os_import){ needed_version(object, index), (const void *)target }; /* NOLINT */
    return true;
}

bool ggscope_os_code_has_versions(const void *address)
{
    struct ggscope_os_object object;

    return ggscope_os_object_at(address, &object) && dynamic_entry(&object, DT_VERDEF);
}
