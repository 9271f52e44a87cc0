/* Redirecting a function that is called without the loader, by writing a jump over its first instructions. No thread
 * may be running those meanwhile. A detour lasts as long as the process, so the function must stay loaded. */
#ifndef GGSCOPE_TRACER_ATTACH_DETOUR_H
#define GGSCOPE_TRACER_ATTACH_DETOUR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These return NULL, or why the function was left as it is. `size` is that of its symbol. */

/* Calls of `function` go to `replacement`, with their arguments and return address. `*original` then does what the
 * function did. A `user` other than NULL takes the place of the sixth integer argument.
 *
 * A function that calls no other is refused: a compiler that knows which registers it leaves alone keeps values there.
 */
const char *ggscope_detour_install(void *function, size_t size, void (*replacement)(void), void *user, void **original);

/* For such a function, if it has one argument and an integer result. Other registers are kept; the original is lost. */
const char *ggscope_detour_replace_leaf(void *function, size_t size,
                                        uintptr_t (*replacement)(const void *argument, const void *caller));

/* ---- The part for each architecture, which only computes bytes ---- */

struct ggscope_detour_code {
    /* Given: */
    const uint8_t *function;
    size_t size;
    uint64_t address; /* where the function runs */
    uint64_t page;    /* where `stub` will be: aligned to 4 KiB, and within 1 GiB of the function */
    uint64_t target;
    uint64_t user;
    bool is_leaf; /* `user` then goes into a scratch register, rax or x17, and nothing is moved */

    /* Made: */
    uint8_t patch[16];
    size_t patch_offset, patch_size;
    uint8_t stub[256];
    size_t stub_size;
    size_t original_offset; /* in `stub`: the moved instructions, and a jump to the rest */
};

#define GGSCOPE_DETOUR_TOO_SHORT "it is too short"
#define GGSCOPE_DETOUR_UNKNOWN "it has an instruction that ggscope cannot move or does not know"
#define GGSCOPE_DETOUR_LOOPS "it jumps back to its first instructions"
#define GGSCOPE_DETOUR_LEAF "it calls no function, so its callers may keep values in registers that a call destroys"

const char *ggscope_detour_code_x86_64(struct ggscope_detour_code *code);
const char *ggscope_detour_code_aarch64(struct ggscope_detour_code *code);

#endif
