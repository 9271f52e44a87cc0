/* ggml's own loader searches the current directory and passes over a broken module in silence, so it is not used. */
#include "ggml/build.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ggml/traits.h"
#include "os/loader.h"

#define PREFIX "libggml-"
#define MAX_FAMILIES 32

typedef struct ggml_backend_reg *(*registration_getter)(void);

/* The best variant so far of one backend: libggml-cpu-haswell.so is of the family "cpu". */
struct family {
    char name[32];
    char *path;
    void *handle;
    int score;
};

struct loader {
    struct ggscope_build *build;
    /* From libggml; NULL without it. */
    size_t (*registered_count)(void);
    struct ggml_backend_reg *(*registered_at)(size_t index);
    struct ggml_backend_reg *(*register_module)(const char *path);
    struct family families[MAX_FAMILIES];
    size_t family_count;
};

static void warn(struct loader *loader, const char *path, const char *cause)
{
    if (ggscope_starts_with(cause, path) && ggscope_starts_with(cause + strlen(path), ": "))
        cause += strlen(path) + 2;
    ggscope_text_printf(&loader->build->warnings, "cannot load %s: %s\n", path, cause);
}

static void add_device(struct ggscope_build *build, struct ggml_backend_device *device)
{
    const char *name = build->ggml.backend_dev_name(device);
    for (size_t i = 0; i < build->device_count; i++)
        if (build->devices[i] == device) /* GGML_BACKEND_PATH may name a module that was found anyway */
            return;
    for (size_t i = 0; i < build->device_count; i++) {
        if (strcmp(build->ggml.backend_dev_name(build->devices[i]), name) == 0) {
            ggscope_text_printf(&build->warnings, "two modules offer a device %s, so results by that name mix both\n",
                                name);
            break;
        }
    }
    build->devices[build->device_count++] = device;
}

static void add_devices(struct loader *loader, struct ggml_backend_reg *registration)
{
    struct ggscope_build *build = loader->build;
    size_t count = build->ggml.backend_reg_dev_count(registration);
    for (size_t i = 0; i < count; i++) {
        if (build->device_count == GGSCOPE_MAX_DEVICES) {
            ggscope_text_printf(&build->warnings, "only the first %d devices are used\n", GGSCOPE_MAX_DEVICES);
            return;
        }
        add_device(build, build->ggml.backend_reg_dev_get(registration, i));
    }
    /* A build with a GPU backend and no GPU in the list is what many of its users come to ask about. */
    const char *name = build->ggml.backend_reg_name(registration);
    if (ggscope_traits_of_backend(name)->is_remote)
        build->rpc = registration;
    if (count == 0 && !ggscope_traits_of_backend(name)->starts_without_devices)
        ggscope_text_printf(&build->idle_backends, "%s\n", name);
}

static void load_linked(struct loader *loader, const char *folder, const char *suffix)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/libggml%s", folder, suffix);
    if (access(path, F_OK) != 0)
        return;
    void *handle = ggscope_os_library_open(path, GGSCOPE_OS_GLOBAL);
    if (!handle) {
        warn(loader, path, ggscope_os_loader_error());
        return;
    }
    loader->registered_count = (size_t(*)(void))ggscope_os_symbol("ggml_backend_reg_count", handle);
    loader->registered_at = (struct ggml_backend_reg * (*)(size_t)) ggscope_os_symbol("ggml_backend_reg_get", handle);
    if (!loader->registered_count || !loader->registered_at)
        return;
    loader->register_module =
        (struct ggml_backend_reg * (*)(const char *)) ggscope_os_symbol("ggml_backend_load", handle);
    for (size_t i = 0; i < loader->registered_count(); i++)
        add_devices(loader, loader->registered_at(i));
    for (const struct ggscope_backend_traits *traits = ggscope_traits_table; traits->name; traits++) {
        bool is_idle = traits->registry_symbol && ggscope_os_symbol(traits->registry_symbol, handle);
        for (size_t i = 0; is_idle && i < loader->registered_count(); i++)
            is_idle = strcmp(loader->build->ggml.backend_reg_name(loader->registered_at(i)), traits->name) != 0;
        if (is_idle)
            ggscope_text_printf(&loader->build->idle_backends, "%s\n", traits->name);
    }
}

/* A module's entry point; or, where libggml is not there to do it, that of a backend meant to be linked. */
static registration_getter find_entry(const struct loader *loader, void *handle, const char *family)
{
    void *entry = ggscope_os_symbol("ggml_backend_init", handle);
    if (!entry && !loader->register_module) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "ggml_backend_%s_reg",
                 strcmp(family, "vulkan") == 0 ? "vk"
                 : strcmp(family, "hip") == 0  ? "cuda"
                                               : family);
        entry = ggscope_os_symbol(symbol, handle);
    }
    return (registration_getter)entry;
}

static int score_of(void *handle)
{
    int (*score)(void) = (int (*)(void))ggscope_os_symbol("ggml_backend_score", handle);
    return score ? score() : 1;
}

static struct family *find_family(struct loader *loader, const char *name)
{
    for (size_t i = 0; i < loader->family_count; i++)
        if (strcmp(loader->families[i].name, name) == 0)
            return &loader->families[i];
    if (loader->family_count == MAX_FAMILIES)
        return NULL;
    struct family *family = &loader->families[loader->family_count++];
    ggscope_copy_string(family->name, sizeof family->name, name);
    return family;
}

static void consider(struct loader *loader, const char *folder, const char *file, const char *suffix)
{
    char name[sizeof loader->families[0].name];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(file + strlen(PREFIX), "-."), file + strlen(PREFIX));
    char plain[2 * PATH_MAX];
    snprintf(plain, sizeof plain, "%s/%.*s.so", folder, (int)(strstr(file, ".so") - file), file);
    /* Of a library's several names take one: the plain, or failing that the one that is versioned like the core. */
    bool is_chosen_name = ggscope_ends_with(file, ".so") || (ggscope_ends_with(file, suffix) && access(plain, F_OK));
    struct family *family = is_chosen_name && strcmp(name, "base") != 0 ? find_family(loader, name) : NULL;
    char *path = NULL;
    if (!family || asprintf(&path, "%s/%s", folder, file) < 0)
        return;

    void *handle = ggscope_os_library_open(path, GGSCOPE_OS_LOCAL);
    if (!handle)
        warn(loader, path, ggscope_os_loader_error());
    int score = handle && find_entry(loader, handle, name) ? score_of(handle) : 0;
    if (score > family->score) {
        struct family beaten = *family;
        family->path = path;
        family->handle = handle;
        family->score = score;
        path = beaten.path;
        handle = beaten.handle;
    }
    ggscope_os_library_close(handle);
    free(path);
}

static int is_backend_file(const struct dirent *entry)
{
    return ggscope_starts_with(entry->d_name, PREFIX) && strstr(entry->d_name, ".so");
}

static int is_subfolder(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !strstr(entry->d_name, ".so");
}

static void scan(struct loader *loader, const char *parent, const char *subfolder, const char *suffix)
{
    char folder[PATH_MAX];
    struct dirent **entries = NULL;
    if (snprintf(folder, sizeof folder, "%s%s", parent, subfolder) >= (int)sizeof folder)
        return;
    int count = scandir(folder, &entries, is_backend_file, alphasort);
    for (int i = 0; i < count; i++) {
        consider(loader, folder, entries[i]->d_name, suffix);
        free(entries[i]);
    }
    free(entries);
}

static void scan_everywhere(struct loader *loader, const char *folder, const char *suffix)
{
    char subfolder[NAME_MAX + 2];
    scan(loader, folder, "", suffix);
    scan(loader, folder, "/ggml", suffix);
    /* Debian keeps a folder for each soname. */
    snprintf(subfolder, sizeof subfolder, "/ggml/backends%ld", strtol(loader->build->identity.version, NULL, 10));
    scan(loader, folder, subfolder, suffix);
    /* cmake --install puts modules beside the programs, and some packagers move them to libexec. */
    if (ggscope_ends_with(folder, "/lib") || ggscope_ends_with(folder, "/lib64")) {
        scan(loader, folder, "/../bin", suffix);
        scan(loader, folder, "/../libexec", suffix);
    }
    /* ollama keeps each GPU module in a folder of its own, with the vendor's libraries. */
    struct dirent **entries = NULL;
    int count = ggscope_ends_with(folder, "/ollama") ? scandir(folder, &entries, is_subfolder, alphasort) : 0;
    for (int i = count - 1; i >= 0; i--) {
        snprintf(subfolder, sizeof subfolder, "/%s", entries[i]->d_name);
        scan(loader, folder, subfolder, suffix);
        free(entries[i]);
    }
    free(entries);
}

static void start_module(struct loader *loader, const char *path, void *handle, const char *family)
{
    registration_getter entry = find_entry(loader, handle, family);
    if (!entry) {
        warn(loader, path, "it does not export ggml_backend_init");
        return;
    }
    if (score_of(handle) == 0) {
        warn(loader, path, "it says that it cannot run on this machine");
        return;
    }
    struct ggml_backend_reg *registration = loader->register_module ? loader->register_module(path) : entry();
    if (registration)
        add_devices(loader, registration);
    else
        warn(loader, path, "it did not start, or was built for another version of ggml's backend interface");
}

static void start_families(struct loader *loader, bool cpu)
{
    for (size_t i = 0; i < loader->family_count; i++) {
        struct family *family = &loader->families[i];
        if (family->handle && (strcmp(family->name, "cpu") == 0) == cpu) {
            start_module(loader, family->path, family->handle, family->name);
            free(family->path);
        }
    }
}

/* Returns the file name's ending from ".so" on, or NULL. */
static const char *split_path(const char *library, char folder[PATH_MAX])
{
    const char *slash = strrchr(library, '/');
    snprintf(folder, PATH_MAX, "%.*s", slash ? (int)(slash - library) : 0, library);
    return slash ? strstr(slash, ".so") : NULL;
}

void ggscope_backends_load(struct ggscope_build *build, const char *library)
{
    struct loader loader = { .build = build };
    char folder[PATH_MAX];
    const char *suffix = split_path(library, folder);
    if (!suffix)
        return;

    load_linked(&loader, folder, suffix);
    scan_everywhere(&loader, folder, suffix);
    /* A package manager may link the libraries into a common prefix, and leave the modules with the real files. */
    if (build->device_count == 0 && loader.family_count == 0 && (suffix = split_path(build->identity.path, folder)))
        scan_everywhere(&loader, folder, suffix);
    start_families(&loader, false);
    start_families(&loader, true); /* last, as in ggml's own list */

    const char *extra = getenv("GGML_BACKEND_PATH");
    if (extra && extra[0]) {
        void *handle = ggscope_os_library_open(extra, GGSCOPE_OS_LOCAL);
        if (handle)
            start_module(&loader, extra, handle, "");
        else
            warn(&loader, extra, ggscope_os_loader_error());
    }
}
