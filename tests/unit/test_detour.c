#include "harness.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "tracer/attach/detour.h"

#define ADDRESS 0x10000000
#define PAGE 0x0f000000

static const char *make(const char *(*maker)(struct ggscope_detour_code *), const void *bytes, size_t size,
                        struct ggscope_detour_code *code)
{
    *code =
        (struct ggscope_detour_code){ .function = bytes, .size = size, .address = ADDRESS, .page = PAGE, .target = 1 };
    const char *refusal = maker(code);
    return refusal ? refusal : "";
}

static void test_x86_64_prologues(void **state)
{
    (void)state;
#define ROW(bytes, refusal)               \
    {                                     \
        bytes, sizeof(bytes) - 1, refusal \
    }
#define CALL "\xe8\0\1\0\0"
    static const struct {
        const char *bytes;
        size_t size;
        const char *refusal;
    } rows[] = {
        ROW("\xf3\x0f\x1e\xfa\x41\x57\x41\x56\x53" CALL "\xc3", ""),
        /* The store to -8(%rbp) holds the bytes of a jump back. */
        ROW("\x55\x48\x89\xe5\x48\x83\xec\x20\x48\x89\x7d\xf8" CALL "\xc3", ""),
        ROW("\x53\xc5\xf9\xef\xc0\x62\xf1\x7c\x48\x11\x44\x24\x01\x48\xb8\1\2\3\4\5\6\7\x8" CALL, ""),
        ROW("\xff\x67\x58", GGSCOPE_DETOUR_TOO_SHORT),
        ROW("\x31\xc0\x48\xff\xc0" CALL "\x75\xf6\xc3", GGSCOPE_DETOUR_LOOPS),
        ROW("\x48\x8b\x47\x10\x48\x01\xf0\xc3", GGSCOPE_DETOUR_LEAF),
        ROW("\xe3\x05\x53\x53\x53" CALL, GGSCOPE_DETOUR_UNKNOWN),  /* jrcxz */
        ROW("\xff\xd7\x53\x53\x53" CALL, GGSCOPE_DETOUR_UNKNOWN),  /* a call that would return into the jump */
        ROW("\x53\xff\x54\x24\x08" CALL, GGSCOPE_DETOUR_UNKNOWN),  /* a call through the stack */
        ROW("\x53\x53\x53\x53\x53\xe8\0", GGSCOPE_DETOUR_UNKNOWN), /* cut off */
    };
    struct ggscope_detour_code code;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++)
        assert_string_equal(make(ggscope_detour_code_x86_64, rows[i].bytes, rows[i].size, &code), rows[i].refusal);
}

#define PUSH_FRAME 0xa9bf7bfd
#define NOP 0xd503201f
#define BL_AHEAD 0x94000100
#define RET 0xd65f03c0

static void test_aarch64_prologues(void **state)
{
    (void)state;
    static const struct {
        uint32_t words[5];
        const char *refusal;
    } rows[] = {
        { { 0xd503233f, PUSH_FRAME, 0x910003fd, BL_AHEAD, RET }, "" }, /* paciasp */
        { { PUSH_FRAME, 0x910003fd, BL_AHEAD, NOP, RET }, "" },
        { { PUSH_FRAME, BL_AHEAD, NOP, NOP, RET }, GGSCOPE_DETOUR_UNKNOWN },
        { { 0x58000040, PUSH_FRAME, NOP, BL_AHEAD, RET }, GGSCOPE_DETOUR_UNKNOWN }, /* a literal */
        { { 0xd2800031, PUSH_FRAME, NOP, BL_AHEAD, RET }, GGSCOPE_DETOUR_UNKNOWN }, /* mov x17, 1 */
        { { PUSH_FRAME, NOP, NOP, BL_AHEAD, 0x54ffffa1 }, GGSCOPE_DETOUR_LOOPS },
        { { NOP, NOP, NOP, NOP, RET }, GGSCOPE_DETOUR_LEAF },
    };
    struct ggscope_detour_code code;
    for (size_t i = 0; i < GGSCOPE_COUNT(rows); i++)
        assert_string_equal(make(ggscope_detour_code_aarch64, rows[i].words, sizeof rows[i].words, &code),
                            rows[i].refusal);

    /* cbz x0 to the ret; adrp x1 of the next page; nop */
    static const uint32_t relative[] = { 0xb4000080, 0xb0000001, NOP, BL_AHEAD, RET };
    static const uint32_t moved[] = { 0xb4000040, 0x14000002, 0x143ffffd, 0xd2820001, 0xf2a20001,
                                      0xf2c00001, 0xf2e00001, NOP,        0x143ffff6 };
    assert_string_equal(make(ggscope_detour_code_aarch64, relative, sizeof relative, &code), "");
    assert_int_equal(code.stub_size - code.original_offset, sizeof moved);
    assert_memory_equal(code.stub + code.original_offset, moved, sizeof moved);
}

/* ---- On this processor. The functions are in assembly, so that no compiler's choice decides what is tested. ---- */

long detoured(long a, long b, long c, long d, long e, long f, long g, long h, long i);
long leaf(long value);
long keeps_registers_around_leaf(void);
long doubled(long value);
extern const char detoured_end[], leaf_end[];

long doubled(long value)
{
    return 2 * value;
}

/* detoured gives 0 for an `a` of 0, and otherwise twice `a`. */
#define NAMES ".globl detoured, detoured_end, leaf, leaf_end, keeps_registers_around_leaf\n"
#if defined(__x86_64__)
__asm__(NAMES ".pushsection .text\n"
              "detoured: test %rdi, %rdi; jz 1f; push %rbx; call doubled; pop %rbx; ret\n"
              "1: xor %eax, %eax; ret\ndetoured_end:\n"
              "leaf: mov $1, %eax; ret\nleaf_end:\n"
              "keeps_registers_around_leaf: mov $5, %edi; mov $30, %r10d; mov $400, %esi; movq %rsi, %xmm0; call leaf\n"
              "movq %xmm0, %rcx; add %rcx, %rax; add %r10, %rax; add %rsi, %rax; add %rdi, %rax; ret\n.popsection");
#elif defined(__aarch64__)
__asm__(NAMES
        ".pushsection .text\n.balign 4\n"
        "detoured: cbz x0, 1f\n stp x29, x30, [sp, -16]!\n bl doubled\n ldp x29, x30, [sp], 16\n"
        "1: ret\ndetoured_end:\n"
        "leaf: mov x0, 1\n nop\n ret\nleaf_end:\n"
        "keeps_registers_around_leaf: mov x15, x30\n mov x0, 5\n mov x9, 35\n mov x1, 400\n fmov d0, x1\n bl leaf\n"
        "fmov x2, d0\n add x0, x0, x2\n add x0, x0, x9\n add x0, x0, x1\n ret x15\n.popsection");
#endif

#if defined(__x86_64__) || defined(__aarch64__)
static void *original;

static long replacement(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
    return ((__typeof__(detoured) *)original)(a, b, c, d, e, f, g, h, i) + 100 * f + 1000 * i;
}

static uintptr_t replacement_of_leaf(const void *argument, const void *caller)
{
    char text[32]; /* formatting a number uses the registers that the caller keeps values in */
    uintptr_t distance = (uintptr_t)caller - (uintptr_t)keeps_registers_around_leaf;
    snprintf(text, sizeof text, "%.1f", (double)(uintptr_t)argument);
    return strcmp(text, "5.0") == 0 && distance < 64 ? 6000 : 0;
}

static void test_a_detour_keeps_arguments_and_the_original(void **state)
{
    (void)state;
    assert_int_equal(detoured(4, 0, 0, 0, 0, 6, 0, 0, 9), 8);
    assert_null(ggscope_detour_install((void *)detoured, (size_t)(detoured_end - (const char *)detoured),
                                       (void (*)(void))replacement, NULL, &original));
    assert_int_equal(detoured(4, 0, 0, 0, 0, 6, 0, 0, 9), 9608);
    assert_int_equal(detoured(0, 0, 0, 0, 0, 6, 0, 0, 9), 9600);
}

static void test_a_leafs_callers_keep_their_registers(void **state)
{
    (void)state;
    size_t size = (size_t)(leaf_end - (const char *)leaf);
    void *unused;
    assert_non_null(ggscope_detour_install((void *)leaf, size, (void (*)(void))replacement, NULL, &unused));
    assert_int_equal(keeps_registers_around_leaf(), 836);
    assert_null(ggscope_detour_replace_leaf((void *)leaf, size, replacement_of_leaf));
    assert_int_equal(keeps_registers_around_leaf(), 6835);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_x86_64_prologues),
        cmocka_unit_test(test_aarch64_prologues),
#if defined(__x86_64__) || defined(__aarch64__)
        cmocka_unit_test(test_a_detour_keeps_arguments_and_the_original),
        cmocka_unit_test(test_a_leafs_callers_keep_their_registers),
#endif
    };
    return HARNESS_RUN(tests);
}
