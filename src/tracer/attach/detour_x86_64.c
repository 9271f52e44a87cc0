/* A detour on x86-64 is a jump of five bytes. The whole function is decoded, since it may jump into those. */
#include <string.h>

#include "tracer/attach/detour.h"

#define JUMP_SIZE 5
#define LONGEST_INSTRUCTION 15

static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

/* What follows each opcode of one byte:
 *   .  nothing           m  a ModRM byte        B  ModRM and 1 byte    Z  ModRM and 2 or 4 bytes
 *   b  1 byte            w  2 bytes             z  2 or 4 bytes        v  2, 4 or 8 bytes
 *   o  an address        j  a short distance    J  a long distance     t  as m, but `test` has an immediate
 *   p  (a prefix)        x  (not known) */
static const char operands[] = "mmmmbzxxmmmmbzxx"
                               "mmmmbzxxmmmmbzxx"
                               "mmmmbzpxmmmmbzpx"
                               "mmmmbzpxmmmmbzpx"
                               "pppppppppppppppp"
                               "................"
                               "xxxmppppzZbBxxxx"
                               "jjjjjjjjjjjjjjjj"
                               "BZxBmmmmmmmmmmmm"
                               "..........x....."
                               "oooo....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.xxBZx.xx.bxx"
                               "mmmmxxx.mmmmmmmm"
                               "xxxxxxxxJJxjxxxx"
                               "pxpp..tt......mm";

struct instruction {
    size_t size;
    size_t modrm;  /* its offset, or 0 */
    size_t offset; /* of a distance from the instruction's end, to data or to code; or 0 */
    int32_t distance;
    int condition; /* of a conditional jump, or -1 */
    bool branches; /* by that distance */
    bool calls;
    bool is_indirect; /* a call or jump */
};

static bool is_among(uint8_t opcode, const char *opcodes)
{
    return opcode && strchr(opcodes, (char)opcode);
}

/* The same letters for the opcodes after 0f, 0f 38 and 0f 3a, which are maps 1 to 3. */
static char operands_in_map(int map, uint8_t opcode)
{
    if (map != 1)
        return map == 2 ? 'm' : map == 3 ? 'B' : 'x';
    if ((opcode & 0xf0) == 0x80)
        return 'J';
    if ((opcode & 0xf8) == 0xc8 || is_among(opcode, "\x05\x0b\x31\x77\xa2"))
        return '.';
    if ((opcode & 0xfc) == 0x70 || is_among(opcode, "\xa4\xac\xba\xc2\xc4\xc5\xc6"))
        return 'B';
    return (opcode >= 0x04 && opcode <= 0x0f && opcode != 0x0d) || (opcode >= 0x20 && opcode <= 0x27) ||
                   (opcode & 0xf0) == 0x30 || is_among(opcode, "\xa0\xa1\xa8\xa9\xaa")
               ? 'x'
               : 'm';
}

/* Steps over an escape, or a VEX or EVEX prefix, and gives the map of the opcode that follows. */
static int read_map(const uint8_t *bytes, size_t *at)
{
    uint8_t first = bytes[*at], second = bytes[*at + 1];

    switch (first) {
    case 0x0f:
        *at += second == 0x38 || second == 0x3a ? 2 : 1;
        return second == 0x38 ? 2 : second == 0x3a ? 3 : 1;
    case 0xc5:
        *at += 2;
        return 1;
    case 0xc4:
    case 0x62:
        *at += first == 0xc4 ? 3 : 4;
        return (second & (first == 0xc4 ? 0x1f : 7)) ? second & (first == 0xc4 ? 0x1f : 7) : -1;
    default:
        return 0;
    }
}

static size_t read_modrm(const uint8_t *bytes, size_t at, struct instruction *out)
{
    int mode = bytes[at] >> 6, base = bytes[at] & 7;

    out->modrm = at++;
    if (mode == 0 && base == 5)
        out->offset = at;
    if (mode != 3 && base == 4)
        base = bytes[at++] & 7;
    return at + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static bool decode(const uint8_t *code, size_t available, struct instruction *out)
{
    uint8_t bytes[2 * LONGEST_INSTRUCTION + 2] = { 0 };
    size_t at = 0, word = 4;
    bool is_wide = false;

    memcpy(bytes, code, available < LONGEST_INSTRUCTION ? available : LONGEST_INSTRUCTION);
    *out = (struct instruction){ .condition = -1 };
    for (; operands[bytes[at]] == 'p'; at++) {
        is_wide = (bytes[at] & 0xf8) == 0x48;
        word = is_wide ? 4 : bytes[at] == 0x66 ? 2 : word;
    }

    int map = read_map(bytes, &at);
    uint8_t opcode = bytes[at++];
    char kind = map ? operands_in_map(map, opcode) : operands[opcode];
    int group = bytes[at] >> 3 & 7;
    if (strchr("mBZt", kind))
        at = read_modrm(bytes, at, out);
    if (kind == 'j' || kind == 'J') {
        out->offset = at;
        out->branches = true;
        out->condition = opcode < 0xe0 ? opcode & 15 : -1;
    }
    out->is_indirect = !map && opcode == 0xff && group >= 2 && group <= 5;
    out->calls = (!map && opcode == 0xe8) || (out->is_indirect && group < 4);
    if (kind == 't')
        kind = group > 1 ? '.' : opcode == 0xf6 ? 'b' : 'z';
    out->size = at + (strchr("bBj", kind)                       ? 1
                      : kind == 'w'                             ? 2
                      : kind == 'J'                             ? 4
                      : kind == 'o' || (kind == 'v' && is_wide) ? 8
                      : strchr("zZv", kind)                     ? word
                                                                : 0);
    if (kind == 'j')
        out->distance = (int32_t)(bytes[out->offset] ^ 0x80) - 0x80;
    else if (out->offset)
        memcpy(&out->distance, bytes + out->offset, sizeof out->distance);
    return kind != 'x' && out->size <= available && out->size <= LONGEST_INSTRUCTION;
}

static void emit(struct ggscope_detour_code *code, const void *bytes, size_t size)
{
    memcpy(code->stub + code->stub_size, bytes, size);
    code->stub_size += size;
}

/* Fills in the four bytes at `offset` of the instruction that was emitted last, to lead to `target`. */
static bool aim(struct ggscope_detour_code *code, size_t offset, uint64_t target)
{
    int64_t distance = (int64_t)(target - (code->page + code->stub_size));
    int32_t short_distance = (int32_t)distance;

    memcpy(code->stub + offset, &short_distance, sizeof short_distance);
    return distance == short_distance;
}

static bool emit_jump(struct ggscope_detour_code *code, int condition, uint64_t target)
{
    if (condition < 0)
        emit(code, "\xe9....", 5);
    else
        emit(code, (uint8_t[6]){ 0x0f, (uint8_t)(0x80 | condition) }, 6);
    return aim(code, code->stub_size - 4, target);
}

/* A call becomes a push and a jump, so that it returns into the function itself, which exceptions can unwind through.
 */
static void emit_return_address(struct ggscope_detour_code *code, uint64_t address)
{
    const uint32_t low = (uint32_t)address, high = (uint32_t)(address >> 32);

    emit(code, "\x68", 1); /* push low */
    emit(code, &low, sizeof low);
    emit(code, "\xc7\x44\x24\x04", 4); /* movl high, 4(%rsp) */
    emit(code, &high, sizeof high);
}

static bool move(struct ggscope_detour_code *code, size_t at, const struct instruction *instruction, bool is_last)
{
    const uint8_t *bytes = code->function + at;
    uint64_t end = code->address + at + instruction->size;
    uint64_t target = end + (uint64_t)instruction->distance;

    if (instruction->calls) {
        /* The push would shift an operand on the stack. */
        if (!is_last || (instruction->is_indirect && (bytes[instruction->modrm] & 7) == 4))
            return false;
        emit_return_address(code, end);
    }
    if (instruction->branches)
        return emit_jump(code, instruction->condition, target);

    size_t start = code->stub_size;
    emit(code, bytes, instruction->size);
    if (instruction->calls)
        code->stub[start + instruction->modrm] += 2 << 3;
    return !instruction->offset || aim(code, start + instruction->offset, target);
}

/* Refuses a function whose first `moved_end` bytes cannot be given up. */
static const char *examine(const struct ggscope_detour_code *code, size_t moved_end)
{
    struct instruction instruction;
    bool leaves = false;

    for (size_t at = 0; at < code->size; at += instruction.size) {
        if (!decode(code->function + at, code->size - at, &instruction))
            return GGSCOPE_DETOUR_UNKNOWN;

        uint64_t target = at + instruction.size + (uint64_t)instruction.distance;
        if (instruction.branches && !instruction.calls && target < moved_end)
            return GGSCOPE_DETOUR_LOOPS;
        leaves |= instruction.calls || instruction.is_indirect || (instruction.branches && target >= code->size);
    }
    return leaves ? NULL : GGSCOPE_DETOUR_LEAF;
}

static const char *move_prologue(struct ggscope_detour_code *code)
{
    size_t at = code->patch_offset, needed = at + JUMP_SIZE;

    code->original_offset = code->stub_size;
    emit(code, endbr64, sizeof endbr64);
    for (struct instruction instruction; at < needed; at += instruction.size) {
        if (!decode(code->function + at, code->size - at, &instruction) ||
            !move(code, at, &instruction, at + instruction.size >= needed))
            return GGSCOPE_DETOUR_UNKNOWN;
    }
    emit_jump(code, -1, code->address + at);
    return examine(code, at);
}

const char *ggscope_detour_code_x86_64(struct ggscope_detour_code *code)
{
    bool has_landing_pad = code->size >= sizeof endbr64 && memcmp(code->function, endbr64, sizeof endbr64) == 0;

    code->patch_offset = has_landing_pad ? sizeof endbr64 : 0;
    code->patch_size = JUMP_SIZE;
    if (code->size < code->patch_offset + JUMP_SIZE)
        return GGSCOPE_DETOUR_TOO_SHORT;

    int32_t distance = (int32_t)(code->page - (code->address + code->patch_offset + JUMP_SIZE));
    code->patch[0] = 0xe9;
    memcpy(code->patch + 1, &distance, sizeof distance);
    if (code->user) {
        emit(code, code->is_leaf ? "\x48\xb8" : "\x49\xb9", 2); /* movabs user, %rax or %r9 */
        emit(code, &code->user, sizeof code->user);
    }
    emit(code, "\xff\x25\0\0\0\0", 6); /* jmp *0(%rip) */
    emit(code, &code->target, sizeof code->target);
    return code->is_leaf ? NULL : move_prologue(code);
}
