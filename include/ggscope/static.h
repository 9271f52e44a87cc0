/* Binding to a ggml that is linked statically, where dlsym cannot find it. It works with a shared ggml too.
 *
 * Include this in one source file that is compiled with the application's own ggml headers and flags. Without those
 * headers on the include path it declares nothing. */
#ifndef GGSCOPE_STATIC_H
#define GGSCOPE_STATIC_H

#include <ggscope/ggscope.h>

#if __has_include(<ggml-backend.h>)

#include <assert.h>
#include <stddef.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>
#include <gguf.h>

#define GGSCOPE_OFFSET_IS(field, offset)                           \
    static_assert(offsetof(struct ggml_tensor, field) == (offset), \
                  "ggscope does not know this ggml: it has moved ggml_tensor." #field)
GGSCOPE_OFFSET_IS(type, 0);
GGSCOPE_OFFSET_IS(buffer, 8);
GGSCOPE_OFFSET_IS(ne, 16);
GGSCOPE_OFFSET_IS(nb, 48);
GGSCOPE_OFFSET_IS(op, 80);
GGSCOPE_OFFSET_IS(op_params, 84);
GGSCOPE_OFFSET_IS(flags, 148);
GGSCOPE_OFFSET_IS(src, 152);
GGSCOPE_OFFSET_IS(view_src, 232);
GGSCOPE_OFFSET_IS(view_offs, 240);
GGSCOPE_OFFSET_IS(data, 248);
GGSCOPE_OFFSET_IS(name, 256);
#undef GGSCOPE_OFFSET_IS
static_assert(sizeof(struct ggml_init_params) == 24, "ggscope does not know this ggml: ggml_init_params has changed");

/* A function that only some releases have is a weak reference, which is null where ggml lacks it. The others are
 * ordinary references, so that the linker takes every part of the archive that the library needs. */
#define GGSCOPE_REQUIRED(name)
#define GGSCOPE_OPTIONAL(name) static void ggscope_weak_##name(void) __attribute__((weakref(#name)));
#include <ggscope/ggml-functions.def>
#undef GGSCOPE_REQUIRED
#undef GGSCOPE_OPTIONAL

/* A ggscope_lookup for the ggml that this source file is linked with. */
static inline void *ggscope_static_lookup(const char *symbol, void *user)
{
    static const struct {
        const char *name;
        void (*address)(void);
    } functions[] = {
#define GGSCOPE_REQUIRED(name) { #name, (void (*)(void))(name) },
#define GGSCOPE_OPTIONAL(name) { #name, ggscope_weak_##name },
#include <ggscope/ggml-functions.def>
        GGSCOPE_REQUIRED(gguf_init_from_file) GGSCOPE_REQUIRED(gguf_free)
#undef GGSCOPE_REQUIRED
#undef GGSCOPE_OPTIONAL
    };
    void *address = NULL;

    (void)user;
    for (size_t i = 0; i < sizeof functions / sizeof functions[0] && !address; i++) {
        if (strcmp(functions[i].name, symbol) == 0)
            memcpy(&address, &functions[i].address, sizeof address);
    }
    return address;
}

/* Like ggscope_open. */
static inline enum ggscope_status ggscope_open_static(struct ggscope **out, struct ggscope_error *err)
{
    return ggscope_open_lookup(ggscope_static_lookup, NULL, out, err);
}

#endif

#endif
