#include "os/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "os/process.h"

/* dl_iterate_phdr takes a lock that glibc does not reset in a forked child, whose next dlopen then hangs. So a fork
 * waits until none of our calls of it is under way, but no longer than a second. */
static pthread_rwlock_t visiting = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_forking;

static void before_fork(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    is_forking = pthread_rwlock_timedwrlock(&visiting, &deadline) == 0;
}

static void after_fork_in_parent(void)
{
    if (is_forking)
        pthread_rwlock_unlock(&visiting);
    is_forking = false;
}

static void after_fork_in_child(void)
{
    pthread_rwlock_init(&visiting, NULL);
    is_forking = false;
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static int visit_objects(int (*visit)(struct dl_phdr_info *info, size_t size, void *user), void *user)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    bool is_locked = !is_forking && pthread_rwlock_rdlock(&visiting) == 0;
    int result = dl_iterate_phdr(visit, user);
    if (is_locked)
        pthread_rwlock_unlock(&visiting);
    return result;
}

void *ggscope_os_library_open(const char *name, enum ggscope_os_open_mode mode)
{
    static const int flags[] = { RTLD_NOW | RTLD_LOCAL, RTLD_NOW | RTLD_GLOBAL, RTLD_LAZY | RTLD_NOLOAD };
    return dlopen(name[0] ? name : NULL, flags[mode]);
}

void ggscope_os_library_close(void *library)
{
    if (library)
        dlclose(library);
}

void *ggscope_os_symbol(const char *name, void *library)
{
    return dlsym(library ? library : RTLD_DEFAULT, name);
}

const char *ggscope_os_loader_error(void)
{
    return dlerror();
}

/* Finds the object that holds `address` or, if that is 0, the one after `skip` others. */
struct search {
    uintptr_t address;
    size_t skip;
    struct ggscope_os_object *found;
};

static int examine(struct dl_phdr_info *info, size_t size, void *user)
{
    (void)size;
    struct search *search = user;
    struct ggscope_os_object *object = search->found;
    if (!search->address && search->skip-- > 0)
        return 0;
    object->start = UINTPTR_MAX;
    object->end = object->segment_start = object->segment_end = 0;
    object->bias = info->dlpi_addr;
    object->dynamic = NULL;
    object->segments = info->dlpi_phdr;
    object->segment_count = info->dlpi_phnum;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        uintptr_t start = info->dlpi_addr + header->p_vaddr;
        uintptr_t end = start + header->p_memsz;
        if (header->p_type == PT_DYNAMIC)
            object->dynamic = (const void *)start; /* NOLINT(performance-no-int-to-ptr) */
        if (header->p_type != PT_LOAD)
            continue;
        object->start = start < object->start ? start : object->start;
        object->end = end > object->end ? end : object->end;
        if (search->address >= start && search->address < end) {
            object->segment_start = start;
            object->segment_end = end;
        }
    }
    return (!search->address || object->segment_end) &&
           ggscope_copy_string(object->path, sizeof object->path, info->dlpi_name);
}

bool ggscope_os_object_at(const void *address, struct ggscope_os_object *out)
{
    return address && visit_objects(examine, &(struct search){ .address = (uintptr_t)address, .found = out });
}

bool ggscope_os_object_get(size_t index, struct ggscope_os_object *out)
{
    return visit_objects(examine, &(struct search){ .skip = index, .found = out });
}

static int read_changes(struct dl_phdr_info *info, size_t size, void *user)
{
    (void)size;
    uint64_t **counts = user;
    *counts[0] = info->dlpi_adds;
    *counts[1] = info->dlpi_subs;
    return 1;
}

void ggscope_os_object_changes(uint64_t *loaded, uint64_t *unloaded)
{
    visit_objects(read_changes, (uint64_t *[]){ loaded, unloaded });
}

const char *ggscope_os_library_search_path(void)
{
    return getenv("LD_LIBRARY_PATH");
}

void ggscope_os_library_registered_folders(struct ggscope_text *folders)
{
    glob_t files = { 0 };
    char line[PATH_MAX];
    glob("/etc/ld.so.conf{,.d/*.conf}", GLOB_BRACE, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *stream = fopen(files.gl_pathv[i], "re");
        while (stream && fgets(line, sizeof line, stream))
            if (line[0] == '/')
                ggscope_text_printf(folders, "%.*s:", (int)strcspn(line, "#\n"), line);
        if (stream)
            fclose(stream);
    }
    globfree(&files);
}

bool ggscope_os_library_find(const char *soname, char *path, size_t capacity)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    struct link_map *map = NULL;
    bool found =
        library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && ggscope_copy_string(path, capacity, map->l_name);
    ggscope_os_library_close(library);
    return found;
}

/* ldd knows the run paths and LD_LIBRARY_PATH. Its lines read "SONAME => PATH (ADDRESS)" or "SONAME => not found". */
int ggscope_os_library_find_linked(const char *program, const char *prefix, char *path, size_t capacity)
{
    int ends[2];
    if (!ggscope_os_pipe(ends))
        return ENOEXEC;
    const char *arguments[] = { "ldd", program, NULL };
    struct ggscope_os_command ldd = { arguments, .descriptors = { -1, ends[1], ends[1] }, .descriptor_count = 3 };
    pid_t child = 0;
    FILE *stream = ggscope_os_spawn(&ldd, &child) ? NULL : fdopen(ends[0], "r");
    close(ends[1]);
    int failure = stream ? ENOENT : ENOEXEC;
    char line[PATH_MAX + 256];
    while (stream && fgets(line, sizeof line, stream)) {
        char *arrow = strstr(line, " => ");
        if (!arrow || !ggscope_starts_with(line + strspn(line, " \t"), prefix))
            continue;
        char *address = strrchr(arrow, '(');
        if (address)
            address[-1] = '\0';
        failure = address && ggscope_copy_string(path, capacity, arrow + 4) ? 0 : ENOLINK;
    }
    (void)(stream ? fclose(stream) : close(ends[0]));
    ggscope_os_wait(child);
    return failure;
}

void ggscope_os_preload_setting(const char *library, bool is_for_self, struct ggscope_text *setting)
{
    /* LD_PRELOAD has no quoting: the loader splits it at spaces and colons, and expands "$". A path with one of these
     * is named through a descriptor, which stays open until this process ends. It is the folder's, so that the library
     * still finds those beside it. */
    char folder[PATH_MAX], alias[64 + NAME_MAX];
    const char *name = basename(library);
    snprintf(folder, sizeof folder, "%.*s.", (int)(name - library), library);
    int descriptor = strpbrk(folder, " :$") ? open(folder, O_RDONLY | (is_for_self ? 0 : O_CLOEXEC)) : -1;
    snprintf(alias, sizeof alias, "/proc/%ld/fd/%d/%s", (long)getpid(), descriptor, name);
    ggscope_os_extend_setting("LD_PRELOAD", descriptor >= 0 ? alias : library, setting);
}
