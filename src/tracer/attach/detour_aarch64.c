/* A detour on AArch64 is three instructions: a landing pad for indirect calls, and a jump through x16. Any call may
 * destroy x16 and x17. */
#include <string.h>

#include "tracer/attach/detour.h"

#define PATCH_SIZE 12
#define BTI_C 0xd503245fU
#define B 0x14000000U
#define BR(n) (0xd61f0000U | (n) << 5)
#define RET(n) (0xd65f0000U | (n) << 5)

/* Of an instruction that leads somewhere relative to itself. */
struct branch {
    int bits, shift; /* its distance, in instructions; 0 bits if it is no such branch */
    bool calls;
};

static struct branch branch_of(uint32_t word)
{
    if ((word & 0x7c000000) == B) /* b, bl */
        return (struct branch){ 26, 0, word >> 31 };
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz, cbnz */
        return (struct branch){ 19, 5, false };
    if ((word & 0x7e000000) == 0x36000000) /* tbz, tbnz */
        return (struct branch){ 14, 5, false };
    return (struct branch){ 0 };
}

static uint64_t sign_extend(uint32_t value, int bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);

    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

static uint32_t word_at(const struct ggscope_detour_code *code, size_t at)
{
    uint32_t word;

    memcpy(&word, code->function + at, sizeof word);
    return word;
}

/* br, blr and their authenticating forms, but not ret. */
static bool is_indirect(uint32_t word)
{
    return (word & 0xfe000000) == 0xd6000000 && (word >> 21 & 7) < 2;
}

/* Arithmetic, loads and stores and hints do the same anywhere. A load of a literal does not. */
static bool is_position_independent(uint32_t word)
{
    bool is_data =
        (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000 || (word & 0x0e000000) == 0x0e000000;
    bool is_memory = (word & 0x0a000000) == 0x08000000 && (word & 0x3b000000) != 0x18000000;

    return is_data || is_memory || (word & 0xfffff01f) == 0xd503201f;
}

static void emit(struct ggscope_detour_code *code, uint32_t word)
{
    memcpy(code->stub + code->stub_size, &word, sizeof word);
    code->stub_size += sizeof word;
}

/* A movz and three movk. */
static void emit_constant(struct ggscope_detour_code *code, uint32_t target_register, uint64_t value)
{
    for (uint32_t part = 0; part < 4; part++)
        emit(code, (part ? 0xf2800000 : 0xd2800000) | part << 21 | (uint32_t)(value >> 16 * part & 0xffff) << 5 |
                       target_register);
}

/* Into the middle of a function, where there is no landing pad for br. */
static void emit_jump(struct ggscope_detour_code *code, uint64_t target)
{
    uint64_t distance = target - (code->page + code->stub_size);

    if (sign_extend((uint32_t)distance, 28) == distance) {
        emit(code, B | ((uint32_t)distance >> 2 & 0x3ffffff));
    } else {
        emit_constant(code, 17, target);
        emit(code, RET(17));
    }
}

/* The condition leads over a jump that leads over the jump to the target. */
static void emit_conditional(struct ggscope_detour_code *code, uint32_t word, struct branch branch, uint64_t target)
{
    emit(code, (word & ~(((1U << branch.bits) - 1) << branch.shift)) | 2U << branch.shift);

    size_t skip = code->stub_size;
    emit(code, 0);
    emit_jump(code, target);
    word = B | (uint32_t)(code->stub_size - skip) / 4;
    memcpy(code->stub + skip, &word, sizeof word);
}

static bool move(struct ggscope_detour_code *code, size_t at)
{
    uint32_t word = word_at(code, at);
    uint64_t address = code->address + at;
    struct branch branch = branch_of(word);

    if (branch.bits) {
        uint64_t target = address + 4 * sign_extend(word >> branch.shift, branch.bits);

        /* A call must return into the function itself, which exceptions can unwind through. */
        if (branch.calls)
            emit_constant(code, 30, address + 4);
        if (branch.bits == 26)
            emit_jump(code, target);
        else
            emit_conditional(code, word, branch, target);
        return !branch.calls || at + 4 == PATCH_SIZE;
    }
    if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
        uint64_t distance = sign_extend((word >> 3 & 0x1ffffc) | (word >> 29 & 3), 21);
        emit_constant(code, word & 31,
                      word >> 31 ? (address & ~UINT64_C(0xfff)) + (distance << 12) : address + distance);
    } else if (is_position_independent(word) || (word & ~0x3e0U) == BR(0)) {
        emit(code, word);
    } else {
        return false;
    }
    return (word & 31) != 17; /* the jump back may need that register */
}

static const char *examine(const struct ggscope_detour_code *code)
{
    bool leaves = false;

    for (size_t at = 0; at + 4 <= code->size; at += 4) {
        uint32_t word = word_at(code, at);
        struct branch branch = branch_of(word);
        uint64_t target = branch.bits ? at + 4 * sign_extend(word >> branch.shift, branch.bits) : 0;

        if (branch.bits && !branch.calls && target < PATCH_SIZE)
            return GGSCOPE_DETOUR_LOOPS;
        leaves |= branch.calls || target >= code->size || is_indirect(word);
    }
    return leaves ? NULL : GGSCOPE_DETOUR_LEAF;
}

const char *ggscope_detour_code_aarch64(struct ggscope_detour_code *code)
{
    uint32_t pages = (uint32_t)((code->page >> 12) - ((code->address + 4) >> 12));
    const uint32_t patch[] = { BTI_C, 0x90000010 | (pages & 3) << 29 | (pages & 0x1ffffc) << 3, BR(16) }; /* adrp x16 */

    if (code->size < PATCH_SIZE)
        return GGSCOPE_DETOUR_TOO_SHORT;
    memcpy(code->patch, patch, sizeof patch);
    code->patch_size = sizeof patch;
    if (code->user)
        emit_constant(code, code->is_leaf ? 17 : 5, code->user);
    emit_constant(code, 16, code->target);
    emit(code, BR(16));
    if (code->is_leaf)
        return NULL;

    code->original_offset = code->stub_size;
    for (size_t at = 0; at < PATCH_SIZE; at += 4) {
        if (!move(code, at))
            return GGSCOPE_DETOUR_UNKNOWN;
    }
    emit_jump(code, code->address + PATCH_SIZE);
    return examine(code);
}
