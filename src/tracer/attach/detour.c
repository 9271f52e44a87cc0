#include "tracer/attach/detour.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REACH (UINT64_C(1) << 30)
#define SEARCH_STEP (UINT64_C(1) << 20)

/* Entered in a leaf function's place, with the replacement in a scratch register. It saves every register that a call
 * may destroy, but for the result's. The caller need not have aligned the stack. */
void ggscope_detour_keep_registers(void);

#if defined(__x86_64__) && defined(__LP64__)
#define MAKE_CODE ggscope_detour_code_x86_64
__asm__(".pushsection .text\n.globl ggscope_detour_keep_registers\n.hidden ggscope_detour_keep_registers\n"
        ".type ggscope_detour_keep_registers, @function\n"
        "ggscope_detour_keep_registers:\n"
        "endbr64; push %rbp; mov %rsp, %rbp\n"
        ".irp r, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n push %\\r\n.endr\n"
        "sub $256, %rsp; and $-16, %rsp\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movaps %xmm\\n, 16*\\n(%rsp)\n.endr\n"
        "mov 8(%rbp), %rsi; call *%rax\n"
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n movaps 16*\\n(%rsp), %xmm\\n\n.endr\n"
        "lea -64(%rbp), %rsp\n"
        ".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx\n pop %\\r\n.endr\n"
        "pop %rbp; ret\n.popsection");
#elif defined(__aarch64__) && defined(__LP64__)
#define MAKE_CODE ggscope_detour_code_aarch64
#define EACH_INTEGER ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18,30\n"
#define EACH_VECTOR ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
__asm__(".pushsection .text\n.balign 4\n.globl ggscope_detour_keep_registers\n.hidden ggscope_detour_keep_registers\n"
        ".type ggscope_detour_keep_registers, %function\n"
        "ggscope_detour_keep_registers:\n"
        "hint 34\n sub sp, sp, 768\n" /* hint 34 is bti c */
        EACH_INTEGER "str x\\n, [sp, 8*\\n]\n.endr\n" EACH_VECTOR "str q\\n, [sp, 256+16*\\n]\n.endr\n"
        "mov x1, x30\n blr x17\n" EACH_INTEGER "ldr x\\n, [sp, 8*\\n]\n.endr\n" EACH_VECTOR
        "ldr q\\n, [sp, 256+16*\\n]\n.endr\n"
        "add sp, sp, 768\n ret\n.popsection");
#else
#define MAKE_CODE(code) "ggscope patches code on x86-64 and AArch64 only"
void ggscope_detour_keep_registers(void)
{
}
#endif

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static uint8_t *map_within_reach(uint64_t hint, uint64_t address, size_t size)
{
    uint8_t *page = mmap((void *)(uintptr_t)hint, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return NULL;
    if (distance((uintptr_t)page, address) < REACH)
        return page;
    munmap(page, size);
    return NULL;
}

/* Below the function if there is room, since a program's heap grows above it. */
static uint8_t *map_near(uint64_t address, size_t size)
{
    static _Atomic uint64_t last;
    uint64_t start = address & ~(SEARCH_STEP - 1);
    uint8_t *page = last ? map_within_reach(last - size, address, size) : NULL;

    for (uint64_t step = SEARCH_STEP; !page && step < REACH && step < start; step += SEARCH_STEP)
        page = map_within_reach(start - step, address, size);
    for (uint64_t step = REACH - 2 * SEARCH_STEP; !page && step > 0; step -= SEARCH_STEP)
        page = map_within_reach(start + step, address, size);
    last = (uintptr_t)page;
    return page;
}

/* The pages stay executable throughout, since other threads may be running other functions there. */
static bool write_code(uint8_t *place, const uint8_t *bytes, size_t size, size_t page_size)
{
    uint8_t *first = place - (uintptr_t)place % page_size;
    size_t length = (size_t)(place - first) + size;

    if (mprotect(first, length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    memcpy(place, bytes, size);
    __builtin___clear_cache((char *)place, (char *)place + size);
    mprotect(first, length, PROT_READ | PROT_EXEC);
    return true;
}

static const char *install(uint8_t *function, struct ggscope_detour_code *code, void **original)
{
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *page = map_near((uintptr_t)function, page_size);

    if (!page)
        return "there is no free memory near it";
    code->function = function;
    code->address = (uintptr_t)function;
    code->page = (uintptr_t)page;

    const char *refusal = MAKE_CODE(code);
    if (!refusal) {
        *original = page + code->original_offset;
        if (!write_code(page, code->stub, code->stub_size, page_size) ||
            !write_code(function + code->patch_offset, code->patch, code->patch_size, page_size))
            refusal = "the system does not let this process change its code";
    }
    if (refusal) {
        *original = NULL;
        munmap(page, page_size);
    }
    return refusal;
}

const char *ggscope_detour_install(void *function, size_t size, void (*replacement)(void), void *user, void **original)
{
    struct ggscope_detour_code code = { .size = size, .target = (uintptr_t)replacement, .user = (uintptr_t)user };

    return install(function, &code, original);
}

const char *ggscope_detour_replace_leaf(void *function, size_t size,
                                        uintptr_t (*replacement)(const void *argument, const void *caller))
{
    struct ggscope_detour_code code = {
        .size = size,
        .target = (uintptr_t)ggscope_detour_keep_registers,
        .user = (uintptr_t)replacement,
        .is_leaf = true,
    };
    void *unused;

    return install(function, &code, &unused);
}
