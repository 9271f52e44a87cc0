/* ggml's own loader searches the current directory and passes over a broken module in silence, so it is not used. */
#include "ggml/build.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ggml/embedded.h"
#include "ggml/locate.h"
#include "ggml/traits.h"

#define PREFIX "libggml-"
#define MAX_MODULES 128
#define HASH_PATTERN                                                                                 \
    "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]" /* that a wheel adds to names \
                                                                        */

typedef struct ggml_backend_reg *(*registration_getter)(void);

/* A file that can start a backend. libggml-cpu-haswell.so is one of the variants of the family "cpu". */
struct module {
    char family[32];
    char *path;
    void *handle;
    int score;
    bool is_done; /* it was tried, or another of its family found a device */
};

struct loader {
    struct ggscope_build *build;
    /* From libggml; NULL without it. */
    size_t (*registered_count)(void);
    struct ggml_backend_reg *(*registered_at)(size_t index);
    struct ggml_backend_reg *(*register_module)(const char *path);
    struct module modules[MAX_MODULES];
    size_t module_count;
    bool has_met_module; /* even one that did not load */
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

/* False if there is no registry. */
static bool add_registered(struct loader *loader, ggscope_resolver resolve, void *handle)
{
    loader->registered_count = (size_t(*)(void))resolve("ggml_backend_reg_count", handle);
    loader->registered_at = (struct ggml_backend_reg * (*)(size_t)) resolve("ggml_backend_reg_get", handle);
    if (!loader->registered_count || !loader->registered_at)
        return false;
    loader->register_module = (struct ggml_backend_reg * (*)(const char *)) resolve("ggml_backend_load", handle);
    for (size_t i = 0; i < loader->registered_count(); i++)
        add_devices(loader, loader->registered_at(i));
    for (const struct ggscope_backend_traits *traits = ggscope_traits_table; traits->name; traits++) {
        bool is_idle = traits->registry_symbol && resolve(traits->registry_symbol, handle);
        for (size_t i = 0; is_idle && i < loader->registered_count(); i++)
            is_idle = strcmp(loader->build->ggml.backend_reg_name(loader->registered_at(i)), traits->name) != 0;
        if (is_idle)
            ggscope_text_printf(&loader->build->idle_backends, "%s\n", traits->name);
    }
    return true;
}

static void load_linked(struct loader *loader, const char *folder, const char *suffix)
{
    char pattern[NAME_MAX + sizeof HASH_PATTERN + 16];
    glob_t matches;
    snprintf(pattern, sizeof pattern, "/libggml{,-" HASH_PATTERN "}%s", suffix);
    ggscope_glob_below(folder, pattern, &matches);
    void *handle = matches.gl_pathc ? ggscope_os_library_open(matches.gl_pathv[0], GGSCOPE_OS_GLOBAL) : NULL;
    if (handle)
        add_registered(loader, ggscope_os_symbol, handle);
    else if (matches.gl_pathc)
        warn(loader, matches.gl_pathv[0], ggscope_os_loader_error());
    globfree(&matches);
}

/* A program that starts its backends by name has no registry. */
static void load_embedded(struct loader *loader, const struct ggscope_embedded *embedded)
{
    char word[32];
    if (add_registered(loader, ggscope_embedded_resolve, (void *)embedded))
        return;
    for (size_t i = 0; i < embedded->count; i++) {
        if (ggscope_embedded_backend_of(embedded, &embedded->symbols[i], "reg", word) && strcmp(word, "cpu") != 0) {
            struct ggml_backend_reg *registration = ((registration_getter)embedded->symbols[i].address)();
            if (registration)
                add_devices(loader, registration);
        }
    }
    void *cpu = ggscope_embedded_resolve("ggml_backend_cpu_reg", (void *)embedded);
    if (cpu)
        add_devices(loader, ((registration_getter)cpu)());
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

/* ollama's modules have no run path, and expect their folder, with the vendor's libraries, on the library path. A
 * library that is loaded beforehand by its path is found by its soname. */
static void *open_with_neighbours(const char *path, int depth)
{
    struct ggscope_os_executable file;
    const char *needed;
    if (depth > 0 && ggscope_os_executable_map(path, &file)) {
        for (size_t i = 0; (needed = ggscope_os_needed_library(&file, i)); i++) {
            char neighbour[2 * PATH_MAX];
            snprintf(neighbour, sizeof neighbour, "%.*s%s", (int)(basename(path) - path), path, needed);
            if (access(neighbour, F_OK) == 0 && !ggscope_os_library_open(needed, GGSCOPE_OS_IF_LOADED))
                open_with_neighbours(neighbour, depth - 1);
        }
        ggscope_os_executable_unmap(&file);
    }
    return ggscope_os_library_open(path, GGSCOPE_OS_LOCAL);
}

static void *open_module(struct loader *loader, const char *path)
{
    void *handle = strstr(path, "/ollama/") ? NULL : ggscope_os_library_open(path, GGSCOPE_OS_LOCAL);
    if (!handle && !(handle = open_with_neighbours(path, 4)))
        warn(loader, path, ggscope_os_loader_error());
    return handle;
}

static void consider(struct loader *loader, const char *folder, const char *file, const char *suffix)
{
    struct module module = { .score = 0 };
    snprintf(module.family, sizeof module.family, "%.*s", (int)strcspn(file + strlen(PREFIX), "-."),
             file + strlen(PREFIX));
    char plain[2 * PATH_MAX];
    snprintf(plain, sizeof plain, "%s/%.*s.so", folder, (int)(strstr(file, ".so") - file), file);
    /* Of a library's several names take one: the plain, or failing that the one that is versioned like the core. */
    bool is_chosen_name = ggscope_ends_with(file, ".so") || (ggscope_ends_with(file, suffix) && access(plain, F_OK));
    if (!is_chosen_name || strcmp(module.family, "base") == 0 || fnmatch(HASH_PATTERN, module.family, 0) == 0 ||
        loader->module_count == MAX_MODULES || asprintf(&module.path, "%s/%s", folder, file) < 0)
        return;

    loader->has_met_module = true;
    void *handle = module.handle = open_module(loader, module.path);
    module.score = handle && find_entry(loader, handle, module.family) ? score_of(handle) : 0;
    if (module.score > 0) {
        loader->modules[loader->module_count++] = module;
    } else {
        ggscope_os_library_close(handle);
        free(module.path);
    }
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
    /* A build tree has them in its bin, and so has a prefix whose libraries are in lib/x86_64-linux-gnu. */
    if (ggscope_ends_with(folder, "/ggml/src") || fnmatch("*-linux-*", basename(folder), 0) == 0)
        scan(loader, folder, "/../../bin", suffix);
    if (ggscope_ends_with(folder, "/src"))
        scan(loader, folder, "/../bin", suffix);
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

/* Of equals, the one that was found first. */
static struct module *best_untried(struct loader *loader, const char *family)
{
    struct module *best = NULL;
    for (struct module *module = loader->modules; module < loader->modules + loader->module_count; module++) {
        if (!module->is_done && strcmp(module->family, family) == 0 && (!best || module->score > best->score))
            best = module;
    }
    return best;
}

/* A variant that finds no device gives way to the next: a driver may be too old for CUDA 13, and do for CUDA 12. */
static void start_family(struct loader *loader, const char *family)
{
    struct ggscope_build *build = loader->build;
    size_t device_count = build->device_count, idle_size = build->idle_backends.size;
    for (struct module *module; (module = best_untried(loader, family));) {
        module->is_done = true;
        if (build->device_count > device_count)
            continue;
        ggscope_text_truncate(&build->idle_backends, idle_size);
        start_module(loader, module->path, module->handle, family);
    }
}

static void start_families(struct loader *loader, bool cpu)
{
    for (size_t i = 0; i < loader->module_count; i++) {
        if ((strcmp(loader->modules[i].family, "cpu") == 0) == cpu)
            start_family(loader, loader->modules[i].family);
    }
}

/* Returns the file name's ending from ".so" on, or NULL. */
static const char *split_path(const char *library, char folder[PATH_MAX])
{
    const char *slash = strrchr(library, '/');
    snprintf(folder, PATH_MAX, "%.*s", slash ? (int)(slash - library) : 0, library);
    return slash ? strstr(slash, ".so") : NULL;
}

static void load_shared(struct loader *loader, const char *core)
{
    struct ggscope_build *build = loader->build;
    char folder[PATH_MAX];
    const char *suffix = split_path(core, folder);
    if (!suffix)
        return;

    load_linked(loader, folder, suffix);
    /* ollama's CUDA package has its only core among the modules of one GPU. */
    if (fnmatch("*/ollama/*", folder, 0) == 0 && ggscope_starts_with(basename(folder) - strlen("/ollama/"), "/ollama/"))
        *strrchr(folder, '/') = '\0';
    scan_everywhere(loader, folder, suffix);
    /* A package manager may link the libraries into a common prefix, and leave the modules with the real files. */
    if (build->device_count == 0 && !loader->has_met_module && (suffix = split_path(build->identity.path, folder)))
        scan_everywhere(loader, folder, suffix);
    start_families(loader, false);
    start_families(loader, true); /* last, as in ggml's own list */
    for (size_t i = 0; i < loader->module_count; i++)
        free(loader->modules[i].path);
}

void ggscope_backends_load(struct ggscope_build *build, const char *core)
{
    struct loader loader = { .build = build };
    if (build->embedded)
        load_embedded(&loader, build->embedded);
    else
        load_shared(&loader, core);

    const char *extra = getenv("GGML_BACKEND_PATH");
    if (extra && extra[0]) {
        void *handle = open_module(&loader, extra);
        if (handle)
            start_module(&loader, extra, handle, "");
    }
}
