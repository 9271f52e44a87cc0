/* The test backend's deliberate faults. module.h lists them. */
#include "module.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SEGV_FILE "test-backend-crashed"

/* Those of distortions.c, whose N is a size. They come first. */
#define DISTORTIONS(X) X(scale) X(rowscale) X(bias) X(noise) X(row) X(column) X(point) X(zeros) X(clip) X(swap) X(bits)

#define KINDS(X)   \
    DISTORTIONS(X) \
    X(wrong)       \
    X(element)     \
    X(nan)         \
    X(unwritten)   \
    X(overrun)     \
    X(underrun)    \
    X(input)       \
    X(clobber)     \
    X(moment)      \
    X(abort)       \
    X(segv)        \
    X(spin)        \
    X(sleep)       \
    X(damage)      \
    X(fail)        \
    X(refuse)      \
    X(slow)        \
    X(drag)        \
    X(cold)        \
    X(compile)     \
    X(alloc)       \
    X(erase)       \
    X(stale)       \
    X(replay) X(move) X(wear) X(askabort) X(asksegv) X(asksleep) X(suspend) X(asksuspend) X(pause) X(kill) X(term)

enum kind {
#define X(name) KIND_##name,
    KINDS(X)
#undef X
    KIND_COUNT
};

struct fault {
    enum kind kind;
    char op[32];
    double amount;
    bool has_struck;
};

enum {
    MAX_FAULTS = 32
};

static const struct test_ggml *const ggml = &ggscope_test_ggml;
static struct fault faults[MAX_FAULTS];
static size_t fault_count;
static const char *damaged_by;
static const char *staled_by;
static double started_ms;

#define X(name) #name,
static const char *const names[] = { KINDS(X) };
#undef X

static bool read_fault(const char *text, struct fault *fault)
{
    char kind[16];
    int used = 0;
    *fault = (struct fault){ .kind = KIND_COUNT };
    if (sscanf(text, "%15[a-z]:%31[^:,]%n", kind, fault->op, &used) != 2)
        return false;
    if (text[used] == ':')
        fault->amount = strtod(text + used + 1, NULL);
    for (int i = 0; i < KIND_COUNT; i++)
        if (strcmp(kind, names[i]) == 0)
            fault->kind = (enum kind)i;
    return fault->kind != KIND_COUNT;
}

/* A worker's last argument is the path of its build. */
static bool is_for_this_build(void)
{
    const char *ending = getenv("GGSCOPE_TEST_FAULT_BUILD");
    char words[8192];
    FILE *file = ending ? fopen("/proc/self/cmdline", "r") : NULL;
    if (!file)
        return true;
    size_t size = fread(words, 1, sizeof words, file);
    fclose(file);
    return size > strlen(ending) && memcmp(words + size - strlen(ending) - 1, ending, strlen(ending)) == 0;
}

bool ggscope_test_faults_read(void)
{
    char *after_segv = getenv("GGSCOPE_TEST_AFTER_SEGV");
    if (after_segv && access(SEGV_FILE, F_OK) == 0)
        putenv(after_segv);
    const char *text = is_for_this_build() ? getenv("GGSCOPE_TEST_FAULT") : NULL;
    for (fault_count = 0; text && *text; fault_count++) {
        if (fault_count == MAX_FAULTS || !read_fault(text, &faults[fault_count])) {
            fprintf(stderr, "GGSCOPE_TEST_FAULT: cannot read %s\n", text);
            return false;
        }
        text += strcspn(text, ",");
        text += *text == ',';
    }
    return true;
}

static bool is_spent(enum kind kind)
{
    const char *once = getenv("GGSCOPE_TEST_ONCE");

    return once && strcmp(once, names[kind]) == 0 && mkdir(once, 0700) != 0;
}

static struct fault *find(enum kind kind, const struct ggml_tensor *node, bool is_fused)
{
    for (struct fault *fault = faults; fault < faults + fault_count; fault++) {
        if (fault->kind != kind)
            continue;
        bool is_named = strcmp(fault->op, "*") == 0 || strcmp(fault->op, ggml->op_desc(node)) == 0 ||
                        strcmp(fault->op, ggml->op_name(node->op)) == 0 ||
                        (is_fused && strcmp(fault->op, "FUSED") == 0);
        if (is_named &&
            (kind < KIND_wrong || kind == KIND_slow || kind == KIND_drag || kind == KIND_cold || kind == KIND_wear ||
             kind == KIND_compile || kind == KIND_pause || (double)ggml->nelements(node) >= fault->amount))
            return is_spent(kind) ? NULL : fault;
    }
    return NULL;
}

bool ggscope_test_fails_to_allocate(size_t size)
{
    for (size_t i = 0; i < fault_count; i++)
        if (faults[i].kind == KIND_alloc && (double)size >= faults[i].amount)
            return true;
    return false;
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void spend(double duration_ms, bool is_busy)
{
    double end_ms = now_ms() + duration_ms;
    for (double left_ms; (left_ms = end_ms - now_ms()) > 0;)
        if (!is_busy)
            nanosleep(&(struct timespec){ .tv_nsec = (long)((left_ms < 500 ? left_ms : 500) * 1e6) }, NULL);
}

static void suspend(struct fault *fault)
{
    if (!fault || fault->has_struck)
        return;
    fault->has_struck = true;
    spend(200, false); /* the command is waiting by now */
    kill(getppid(), SIGSTOP);
    raise(SIGSTOP);
    spend(200, false); /* and looks at its clock before any answer comes */
}

static void segfault(void)
{
    if (getenv("GGSCOPE_TEST_AFTER_SEGV"))
        close(creat(SEGV_FILE, 0600));
    signal(SIGSEGV, SIG_DFL); /* a sanitizer's handler would turn it into an exit status */
    raise(SIGSEGV);
}

bool ggscope_test_refuses(const struct ggml_tensor *node)
{
    suspend(find(KIND_asksuspend, node, false));
    if (find(KIND_askabort, node, false))
        ggml->abort(__FILE__, __LINE__, "%s", "asked to abort");
    if (find(KIND_asksegv, node, false))
        segfault();
    while (find(KIND_asksleep, node, false))
        spend(1000, false);
    return find(KIND_refuse, node, false) != NULL;
}

enum test_step ggscope_test_before(struct ggml_tensor *node, bool is_fused)
{
    const char *op = ggml->op_desc(node);
    suspend(find(KIND_suspend, node, is_fused));
    struct fault *pause = find(KIND_pause, node, is_fused);
    suspend(pause && --pause->amount <= 0 ? pause : NULL);
    if (find(KIND_kill, node, is_fused))
        raise(SIGKILL);
    if (find(KIND_term, node, is_fused))
        raise(SIGTERM);
    if (find(KIND_segv, node, is_fused) || (damaged_by && strcmp(damaged_by, op) != 0))
        segfault();
    if (find(KIND_damage, node, is_fused))
        damaged_by = op;
    if (find(KIND_abort, node, is_fused))
        ggml->abort("faults.c", 1, "GGML_ASSERT(%s is not faulty) failed", op);
    if (find(KIND_spin, node, is_fused))
        spend(INFINITY, true);
    if (find(KIND_sleep, node, is_fused))
        spend(INFINITY, false);

    struct fault *fault = find(KIND_slow, node, is_fused);
    if (fault)
        spend(fault->amount, false);
    fault = find(KIND_wear, node, is_fused);
    if (fault && --fault->amount <= 0)
        segfault();
    fault = find(KIND_compile, node, is_fused);
    if (fault && !fault->has_struck) {
        fault->has_struck = true;
        spend(fault->amount, true);
    }
    if (find(KIND_move, node, is_fused) && node->src[0]->op == node->op && !node->view_src)
        node->data = node->src[0]->data;

    started_ms = now_ms();
    static const void *last_address;
    bool is_repeated = node->data == last_address;
    last_address = node->data;
    if (is_repeated && find(KIND_replay, node, is_fused))
        return TEST_SKIP;
    if (find(KIND_fail, node, is_fused))
        return TEST_FAIL;
    return find(KIND_unwritten, node, is_fused) ? TEST_SKIP : TEST_COMPUTE;
}

/* `index` counts blocks, which are elements in the types that are not quantized. */
static char *block_at(const struct ggml_tensor *node, int64_t index, int64_t row_blocks)
{
    char *at = (char *)node->data + (size_t)(index % row_blocks) * node->nb[0];
    index /= row_blocks;
    for (int axis = 1; axis < 4; axis++) {
        at += (size_t)(index % node->ne[axis]) * node->nb[axis];
        index /= node->ne[axis];
    }
    return at;
}

static void spoil(char *at, int type, bool to_nan)
{
    if (type == GGSCOPE_TYPE_F32) {
        float value;
        memcpy(&value, at, sizeof value);
        value = to_nan ? NAN : value * 1.25F + (value < 0 ? -0.5F : 0.5F);
        memcpy(at, &value, sizeof value);
    } else if (to_nan) {
        memset(at, 0xff, 2); /* NaN as f16 and bf16, and as the scale that most quantized blocks start with */
    } else {
        at[1] ^= 0x44;
    }
}

void ggscope_test_after(struct ggml_tensor *node, bool is_fused)
{
    int64_t row_blocks = node->ne[0] / ggml->blck_size(node->type);
    int64_t count = row_blocks * node->ne[1] * node->ne[2] * node->ne[3];
    static int cold_count;
    const struct fault *cold = find(KIND_cold, node, is_fused);
    if (cold && cold_count++ < 32)
        spend(cold->amount, false);
    const struct fault *drag = find(KIND_drag, node, is_fused);
    /* A node that took over a second was held up by the system, and dragging that out could end in a timeout. */
    if (drag)
        spend(fmin(now_ms() - started_ms, 1000) * drag->amount / 100, true);
    for (int kind = 0; kind < KIND_wrong; kind++) {
        const struct fault *fault = find((enum kind)kind, node, is_fused);
        if (fault)
            ggscope_test_distort(node, names[kind], fault->amount);
    }
    if (find(KIND_stale, node, is_fused))
        staled_by = ggml->op_desc(node);
    if (find(KIND_wrong, node, is_fused) || (staled_by && strcmp(staled_by, ggml->op_desc(node)) != 0))
        for (int64_t i = 0; i < count; i++)
            spoil(block_at(node, i, row_blocks), node->type, false);
    if (find(KIND_element, node, is_fused))
        spoil(block_at(node, count - 1, row_blocks), node->type, false);
    if (find(KIND_nan, node, is_fused))
        spoil(block_at(node, count - 1, row_blocks), node->type, true);
    if (find(KIND_overrun, node, is_fused))
        memset((char *)node->data + ggml->nbytes(node), 0, 4);
    if (find(KIND_underrun, node, is_fused))
        memset((char *)node->data - 4, 0, 4);
    if (find(KIND_clobber, node, is_fused))
        memset(node->src[0]->data, 0, ggml->nbytes(node->src[0]));
    if (find(KIND_moment, node, is_fused) && node->src[3])
        spoil(node->src[3]->data, node->src[3]->type, false);
    if (find(KIND_input, node, is_fused) && node->src[0])
        *(char *)node->src[0]->data ^= 1;
}

void ggscope_test_after_graph(struct ggml_tensor *node)
{
    if (find(KIND_erase, node, false))
        memset(node->data, 0xff, ggml->nbytes(node));
}
