/* The ggscope library: its version, and the handle through which it calls the application's own ggml.
 *
 * The library links to no ggml. It never prints or exits, and every function may be called from any thread. */
#ifndef GGSCOPE_GGSCOPE_H
#define GGSCOPE_GGSCOPE_H

#include <ggscope/error.h>

#define GGSCOPE_VERSION_MAJOR 0
#define GGSCOPE_VERSION_MINOR 2
#define GGSCOPE_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

/* ggml's own types, so that these headers need none of ggml's. A ggml_backend_t is a struct ggml_backend *, and a
 * ggml_backend_dev_t a struct ggml_backend_device *. */
struct ggml_backend;
struct ggml_backend_device;
struct ggml_context;
struct ggml_tensor;

/* The version of the library in use, as "0.2.0". */
GGSCOPE_API const char *ggscope_version(void);

/* One ggml's functions, with its tensor layout checked. It never changes once open, so threads may share it. */
struct ggscope;

/* Binds to a shared ggml. `library` is a dlopen handle through which ggml's functions can be found, or NULL for the
 * ggml that the process has loaded, even with RTLD_LOCAL. It loads nothing: without a ggml it is GGSCOPE_ERR_LOAD.
 * For a static ggml, see ggscope/static.h. */
GGSCOPE_API enum ggscope_status ggscope_open(void *library, struct ggscope **out, struct ggscope_error *err);

/* Gives the address of "ggml_add" and its like, or NULL for a function that this ggml lacks. */
typedef void *(*ggscope_lookup)(const char *symbol, void *user);

/* Binds to whichever ggml `lookup` knows. It is not called again after this returns. */
GGSCOPE_API enum ggscope_status ggscope_open_lookup(ggscope_lookup lookup, void *user, struct ggscope **out,
                                                    struct ggscope_error *err);

/* Close whatever was opened on the handle first. Accepts NULL. */
GGSCOPE_API void ggscope_close(struct ggscope *scope);

#ifdef __cplusplus
}
#endif

#endif
