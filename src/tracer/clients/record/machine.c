#include "tracer/clients/record/machine.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "ggml/cpu_features.h"
#include "ggml/driver.h"
#include "os/loader.h"
#include "os/processors.h"
#include "os/system.h"
#include "record/write/facts.h"
#include "record/write/store.h"
#include "tracer/core/session.h"

static void record_number(const char *subject, const char *name, const char *text, uint64_t number)
{
    ggscope_record_fact_raise(ggscope_record_fact(subject, name, text), number);
}

static struct ggscope_text command_line;

void ggscope_machine_keep_command(void)
{
    if (!command_line.size)
        ggscope_os_command_line(&command_line);
}

static bool has_argument(const char *word)
{
    for (size_t at = 0; at < command_line.size; at += strlen(command_line.data + at) + 1) {
        if (strcmp(command_line.data + at, word) == 0)
            return true;
    }
    return false;
}

/* ollama takes its CPU modules from the first of these folders. */
static bool lacks_cpu_module(const char *folders)
{
    char path[PATH_MAX];
    bool lacks = true;
    snprintf(path, sizeof path, "%.*s", (int)strcspn(folders, ":"), folders);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && lacks && (entry = readdir(folder));)
        lacks = !ggscope_starts_with(entry->d_name, "libggml-cpu");
    if (folder)
        closedir(folder);
    return lacks;
}

static struct ggscope_record_fact *unseen_runners; /* while this process counts among them */

/* Such a runner may compute a whole model inside its executable. It is killed in the end, so it cannot say so then. */
void ggscope_machine_count_unseen_runner(void)
{
    const char *folders = getenv("OLLAMA_LIBRARY_PATH");
    if (!folders || !has_argument("runner") || !has_argument("--model") || !lacks_cpu_module(folders))
        return;
    unseen_runners = ggscope_record_fact(NULL, GGSCOPE_FACT_UNSEEN_RUNNERS, NULL);
    ggscope_record_fact_add(unseen_runners, 1);
}

static void record_command(void)
{
    ggscope_machine_keep_command();
    const char **words = calloc(command_line.size + 1, sizeof *words);
    for (size_t at = 0, count = 0; words && at < command_line.size; at += strlen(command_line.data + at) + 1)
        words[count++] = command_line.data + at;
    if (words && words[0])
        ggscope_record_words(ggscope_store, GGSCOPE_WORDS_PROCESS_ARGUMENTS, words);
    ggscope_record_variables(ggscope_store, GGSCOPE_WORDS_PROCESS_VARIABLES, NULL);
    free((void *)words);
}

/* If the file is the library of a backend that drives a GPU. */
static void record_backend(const char *path, bool is_loaded)
{
    static const char *const names[] = { "cann", "cuda", "hip", "metal", "musa", "opencl", "sycl", "vulkan", "webgpu" };
    for (size_t i = 0; i < GGSCOPE_COUNT(names); i++) {
        char library[32];
        int size = snprintf(library, sizeof library, "libggml-%s", names[i]);
        const char *file = basename(path);
        if (ggscope_starts_with(file, library) && strchr("-.", file[size]) && strstr(file, ".so"))
            record_number(library, GGSCOPE_FACT_BACKEND, path, is_loaded);
    }
}

/* The backends in the folder of `file`, and with `depth` 1 in its subfolders, where ollama keeps them. */
static void record_backends_beside(const char *file, int depth) /* NOLINT(misc-no-recursion) */
{
    char path[PATH_MAX];
    int size = (int)(basename(file) - file);
    snprintf(path, sizeof path, "%.*s", size, file);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        bool enters = depth && entry->d_name[0] != '.' && !strstr(entry->d_name, ".so");
        if (!enters && !ggscope_starts_with(entry->d_name, "libggml-"))
            continue;
        snprintf(path, sizeof path, "%.*s%s%s", size, file, entry->d_name, enters ? "/" : "");
        if (enters)
            record_backends_beside(path, depth - 1);
        else
            record_backend(path, false);
    }
    if (folder)
        closedir(folder);
}

static void record_registry(const char *path)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    void *library = ggscope_os_library_open(path, GGSCOPE_OS_IF_LOADED);
    void *count = library ? ggscope_os_symbol("ggml_backend_dev_count", library) : NULL;
    void *get = library ? ggscope_os_symbol("ggml_backend_dev_get", library) : NULL;
    for (size_t i = 0; count && get && i < ((size_t(*)(void))count)(); i++) {
        struct ggml_backend_device *device = ((struct ggml_backend_device * (*)(size_t)) get)(i);
        enum ggscope_device_type type = ggscope_ggml_device_type(ggml, device);
        if (type == GGSCOPE_DEVICE_GPU || type == GGSCOPE_DEVICE_IGPU)
            ggscope_record_fact(ggml->backend_dev_name(device), GGSCOPE_FACT_OFFERED,
                                ggml->backend_dev_description(device));
    }
    if (count && get)
        ggscope_record_fact(NULL, GGSCOPE_FACT_REGISTRY, NULL);
    ggscope_os_library_close(library);
}

static void record_libraries(void)
{
    static const char *const known[] = { "libllama", "libwhisper", "libstable-diffusion" };
    struct ggscope_text registry = { 0 };
    struct ggscope_os_object object;
    bool is_known = false;
    for (size_t i = 0; ggscope_os_object_get(i, &object); i++) {
        const char *file = basename(object.path);
        record_backend(object.path, true);
        if (ggscope_starts_with(file, "libggml.so") && !registry.size)
            ggscope_text_add(&registry, object.path);
        if (ggscope_starts_with(file, "libggml-cpu")) {
            ggscope_record_fact(NULL, GGSCOPE_FACT_SHARED_BACKENDS, NULL);
            record_backends_beside(object.path, strstr(object.path, "/ollama/") != NULL);
        }
        for (size_t j = 0; j < GGSCOPE_COUNT(known); j++)
            if (ggscope_starts_with(file, known[j]))
                is_known |= ggscope_record_fact(NULL, GGSCOPE_FACT_LIBRARY, known[j]) != NULL;
    }
    /* The first question to the registry starts every driver, so it is asked only where it is known to be in use. */
    if (is_known && registry.size)
        record_registry(registry.data);
    ggscope_text_free(&registry);
}

void ggscope_machine_record_process(void)
{
    char driver[PATH_MAX];
    if (ggscope_record_fact_add(ggscope_record_fact(NULL, GGSCOPE_FACT_PROCESSES, NULL), 1) == 0)
        record_command();
    ggscope_record_fact_add(unseen_runners, (uint64_t)-1);
    unseen_runners = NULL;
    record_libraries();
    if (ggscope_os_gpu_device_file(driver))
        ggscope_record_fact(NULL, GGSCOPE_FACT_GPU_DRIVER, driver);
}

void ggscope_machine_record_device(const struct ggscope_tracer_device *device)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    if (device->type == GGSCOPE_DEVICE_CPU) {
        struct ggscope_text unused = { 0 };
        ggscope_cpu_unused_features(ggml, device->handle, &unused);
        ggscope_record_fact(device->name, GGSCOPE_FACT_UNUSED_FEATURES, unused.data);
        ggscope_text_free(&unused);
    } else if (device->type == GGSCOPE_DEVICE_GPU || device->type == GGSCOPE_DEVICE_IGPU) {
        struct ggscope_driver driver;
        size_t free_bytes = 0, total_bytes = 0;
        ggscope_driver_query(ggml, device->handle, &driver);
        record_number(device->name, GGSCOPE_FACT_DRIVER, driver.version, driver.is_software);
        if (ggml->backend_dev_memory)
            ggml->backend_dev_memory(device->handle, &free_bytes, &total_bytes);
        /* A driver whose use exceeds its budget makes ggml's subtraction wrap around. */
        if (total_bytes && total_bytes < (size_t)1 << 48) {
            ggscope_record_fact_set(ggscope_record_fact(device->name, GGSCOPE_FACT_FREE_BYTES, NULL),
                                    free_bytes <= total_bytes ? free_bytes : 0);
            record_number(device->name, GGSCOPE_FACT_TOTAL_BYTES, NULL, total_bytes);
        }
    }
}

void ggscope_machine_record_threads(int thread_count)
{
    static atomic_int most = -1;
    if (thread_count <= most)
        return;
    most = thread_count;
    record_number(NULL, GGSCOPE_FACT_THREADS, NULL, (uint64_t)thread_count);
    record_number(NULL, GGSCOPE_FACT_PROCESSORS, NULL, (uint64_t)ggscope_os_processors_of_threads());
    record_number(NULL, GGSCOPE_FACT_QUOTA, NULL, ggscope_os_processor_quota(""));
}
