#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/cupti_library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/interpose.h"
#include "os/loader.h"
#include "tracer/observe/cuda/cupti_search.h"

#define MAX_LISTED_REFUSALS 3
#define RANK_UNSUITABLE 100 /* above any major version */

/* The program's CUDA. Versions are as CUDA gives them, 12040 for 12.4, and 0 if unknown. */
struct cuda {
    int runtime, driver;
    char runtime_folder[PATH_MAX];
};

struct attempts {
    struct ggscope_cupti *cupti;
    struct cuda cuda;
    struct ggscope_text refusals; /* "PATH lacks cuptiSubscribe; PATH gives ..." */
    size_t refusal_count;
    bool has_worked;
    bool has_other_profiler;
    bool is_forbidden; /* by this system, whichever library asks */
    bool runtimes_major_failed;
    bool commands_library_failed; /* in the version that would be advised last */
};

static int call_for_version(void *function)
{
    int version = 0;

    return function && ((int (*)(int *))ggscope_os_function_at(function))(&version) == 0 ? version : 0;
}

/* A runtime that is linked statically stays unknown. */
static void describe_cuda(const void *module, struct cuda *out)
{
    void *get_runtime = ggscope_os_symbol("cudaRuntimeGetVersion", ggscope_os_object_pin(module));
    void *driver = ggscope_os_library_open("libcuda.so.1", GGSCOPE_OS_IF_LOADED);
    struct ggscope_os_object runtime;

    out->runtime = call_for_version(get_runtime);
    out->driver = driver ? call_for_version(ggscope_os_symbol("cuDriverGetVersion", driver)) : 0;
    ggscope_os_library_close(driver);
    if (ggscope_os_object_at(get_runtime ? get_runtime : module, &runtime))
        (void)snprintf(out->runtime_folder, PATH_MAX, "%.*s", (int)(basename(runtime.path) - runtime.path),
                       runtime.path);
}

GGSCOPE_PRINTF(3) static void refuse(struct attempts *attempts, const char *path, const char *format, ...)
{
    va_list arguments;

    if (attempts->refusal_count++ >= MAX_LISTED_REFUSALS)
        return;
    ggscope_text_printf(&attempts->refusals, "%s%s ", attempts->refusals.size ? "; " : "", path);
    va_start(arguments, format);
    ggscope_text_vprintf(&attempts->refusals, format, arguments);
    va_end(arguments);
}

/* The name of a function that the library lacks, or NULL. */
static const char *bind_functions(void *library, struct ggscope_cupti *cupti)
{
    const char *missing = NULL;

#define X(name)                                                                                               \
    cupti->name = (__typeof__(cupti->name))ggscope_os_function_at(ggscope_os_symbol("cupti" #name, library)); \
    missing = missing || cupti->name ? missing : "cupti" #name;
    GGSCOPE_CUPTI_FUNCTIONS(X)
#undef X
    return missing;
}

static void CUPTIAPI ignore_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    (void)user;
    (void)domain;
    (void)id;
    (void)data;
}

/* A CUPTI that does not suit the driver or the GPU loads all the same. It shows only when it is asked for callbacks. */
static CUptiResult ask_for_launches(const struct ggscope_cupti *cupti)
{
    CUpti_SubscriberHandle subscriber = NULL;
    CUptiResult result = cupti->Subscribe(&subscriber, ignore_call, NULL);

    if (result != CUPTI_SUCCESS)
        return result;
    result = cupti->EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    cupti->Unsubscribe(subscriber);
    return result;
}

/* A library that has been called stays loaded even if it failed, since the driver may hold pointers into it. */
static void try_library(struct attempts *attempts, const char *path)
{
    void *library = ggscope_os_library_open(path, GGSCOPE_OS_LOCAL);
    const char *missing = library ? bind_functions(library, attempts->cupti) : NULL;

    if (!library) {
        const char *cause = ggscope_os_loader_error();
        bool repeats_path = cause && ggscope_starts_with(cause, path) && cause[strlen(path)] == ':';
        refuse(attempts, path, "does not load: %s", repeats_path ? cause + strlen(path) + 2 : cause ? cause : "");
        return;
    }
    if (missing) {
        refuse(attempts, path, "lacks %s", missing);
        ggscope_os_library_close(library);
        return;
    }

    CUptiResult result = ask_for_launches(attempts->cupti);
    const char *name = NULL;
    attempts->has_worked = result == CUPTI_SUCCESS;
    attempts->has_other_profiler = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    attempts->is_forbidden |= result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES ||
                              result == CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED ||
                              result == CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES;
    attempts->runtimes_major_failed |= ggscope_cupti_major(path) == attempts->cuda.runtime / 1000;
    attempts->commands_library_failed |=
        (!attempts->cuda.driver || ggscope_cupti_major(path) == attempts->cuda.driver / 1000) &&
        ggscope_cupti_is_from_command(path);
    if (!attempts->has_worked && attempts->cupti->GetResultString(result, &name) == CUPTI_SUCCESS && name)
        refuse(attempts, path, "gives %s", name);
    else if (!attempts->has_worked)
        refuse(attempts, path, "gives error %d", (int)result);
}

static bool is_over(const struct attempts *attempts)
{
    return attempts->has_worked || attempts->has_other_profiler;
}

/* The runtime's own version comes first. CUPTI works with the driver, though, so any other that the driver takes will
 * often do, the newest first. Lower is better. */
static int rank_of(const struct cuda *cuda, int major)
{
    if (major < GGSCOPE_CUPTI_OLDEST_MAJOR || (cuda->driver && major > cuda->driver / 1000))
        return RANK_UNSUITABLE;
    return major == cuda->runtime / 1000 ? 0 : RANK_UNSUITABLE - major;
}

static void try_found(struct attempts *attempts, const char *path)
{
    int major = ggscope_cupti_major(path);
    int driver = attempts->cuda.driver;

    if (rank_of(&attempts->cuda, major) != RANK_UNSUITABLE)
        try_library(attempts, path);
    else if (major < GGSCOPE_CUPTI_OLDEST_MAJOR)
        refuse(attempts, path, "is older than CUDA %d", GGSCOPE_CUPTI_OLDEST_MAJOR);
    else
        refuse(attempts, path, "is too new for a driver of CUDA %d.%d", driver / 1000, driver % 1000 / 10);
}

static void try_all(struct attempts *attempts, const char *loaded)
{
    struct ggscope_text paths = { 0 };

    /* Only the CUPTI that the program has loaded itself can tell whether the program is using it. */
    if (ggscope_cupti_major(loaded)) {
        try_found(attempts, loaded);
        ggscope_text_add_bytes(&paths, loaded, strlen(loaded) + 1);
    }

    size_t start = paths.size;
    if (!is_over(attempts))
        ggscope_cupti_search(attempts->cuda.runtime_folder, &paths);
    for (int rank = 0; rank <= RANK_UNSUITABLE; rank++) {
        for (size_t at = start; at < paths.size && !is_over(attempts); at += strlen(paths.data + at) + 1) {
            if (rank_of(&attempts->cuda, ggscope_cupti_major(paths.data + at)) == rank)
                try_found(attempts, paths.data + at);
        }
    }
    ggscope_text_free(&paths);
}

static bool find_loaded(struct ggscope_os_object *out)
{
    for (size_t i = 0; ggscope_os_object_get(i, out); i++) {
        if (ggscope_starts_with(basename(out->path), "libcupti."))
            return true;
    }
    out->path[0] = '\0';
    return false;
}

static int major_to_install(const struct attempts *attempts)
{
    const struct cuda *cuda = &attempts->cuda;

    if (rank_of(cuda, cuda->runtime / 1000) == 0 && !(attempts->runtimes_major_failed && cuda->driver))
        return cuda->runtime / 1000;
    return cuda->driver ? cuda->driver / 1000 : GGSCOPE_CUPTI_OLDEST_MAJOR;
}

static void explain(const struct attempts *attempts, bool is_named, struct ggscope_text *why)
{
    int driver = attempts->cuda.driver;

    if (attempts->has_other_profiler) {
        ggscope_text_add(why, "another profiler is using CUPTI in this process");
    } else if (is_named) {
        ggscope_text_printf(why, "GGSCOPE_CUPTI: %s", ggscope_text_string(&attempts->refusals));
    } else if (driver && driver / 1000 < GGSCOPE_CUPTI_OLDEST_MAJOR) {
        ggscope_text_printf(why, "that takes a driver of CUDA %d or later, and this one is of CUDA %d.%d",
                            GGSCOPE_CUPTI_OLDEST_MAJOR, driver / 1000, driver % 1000 / 10);
    } else {
        ggscope_text_add(why, attempts->refusal_count ? ggscope_text_string(&attempts->refusals)
                                                      : "NVIDIA's libcupti was not found");
        if (attempts->refusal_count > MAX_LISTED_REFUSALS)
            ggscope_text_printf(why, "; %zu more will not do either", attempts->refusal_count - MAX_LISTED_REFUSALS);
        if (attempts->is_forbidden || attempts->commands_library_failed)
            return;
        ggscope_text_add(why, attempts->refusal_count ? "; to get another, run `" : "; to get it, run `");
        ggscope_cupti_install_command(major_to_install(attempts), driver, why);
        ggscope_text_add_char(why, '`');
    }
}

bool ggscope_cupti_open(const void *module, struct ggscope_cupti *cupti)
{
    struct attempts attempts = { .cupti = cupti };
    struct ggscope_text why = { 0 };
    struct ggscope_os_object loaded;
    const char *named = getenv("GGSCOPE_CUPTI");
    bool is_named = named && *named;

    cupti->is_shared = find_loaded(&loaded) || ggscope_os_symbol("cuptiSubscribe", NULL);
    describe_cuda(module, &attempts.cuda);
    if (is_named)
        try_library(&attempts, named);
    else
        try_all(&attempts, loaded.path);
    if (!attempts.has_worked)
        explain(&attempts, is_named, &why);
    ggscope_copy_string(cupti->failure, sizeof cupti->failure, ggscope_text_string(&why));
    ggscope_text_free(&why);
    ggscope_text_free(&attempts.refusals);
    ggscope_os_loader_error();
    return attempts.has_worked;
}

#endif
