#include "os/system.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "os/linux.h"

#define LONGEST_COMMAND_LINE (16U << 20)

const char *ggscope_os_program_name(void)
{
    return program_invocation_short_name;
}

const char *ggscope_os_program_as_started(void)
{
    return program_invocation_name;
}

bool ggscope_os_program_path(char path[PATH_MAX])
{
    return realpath("/proc/self/exe", path) != NULL;
}

bool ggscope_os_command_line(struct ggscope_text *words)
{
    return ggscope_file_read("/proc/self/cmdline", LONGEST_COMMAND_LINE, words, NULL) == GGSCOPE_OK;
}

bool ggscope_os_loader_command_line(struct ggscope_text *words)
{
    char path[PATH_MAX];
    /* The kernel's copy of the command line still has the words that the loader took for itself. */
    return (getauxval(AT_BASE) == 0 || (ggscope_os_program_path(path) && strstr(strrchr(path, '/'), "/ld-"))) &&
           ggscope_os_command_line(words);
}

void ggscope_os_rename_process(const char *name)
{
    prctl(PR_SET_NAME, name);
    memset(program_invocation_name, ' ', strlen(program_invocation_name));
}

void ggscope_os_disable_core_dumps(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}

int ggscope_os_processor_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

uint64_t ggscope_os_preemption_count(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? (uint64_t)usage.ru_nivcsw : 0;
}

/* -1 if there is none. */
static long read_cache_number(int processor, const char *name)
{
    char path[96], text[32] = "";
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cache/index3/%s", processor, name);
    FILE *file = fopen(path, "re");
    bool was_read = file && fgets(text, sizeof text, file);
    if (file)
        fclose(file);
    return was_read ? strtol(text, NULL, 10) : -1;
}

/* sysconf is the fallback, since it may give a whole package's caches to a guest that has one of them. */
uint64_t ggscope_os_cache_bytes(void)
{
    cpu_set_t allowed, counted;
    uint64_t bytes = 0;
    CPU_ZERO(&counted);
    for (int i = 0, end = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_SETSIZE : 0; i < end; i++) {
        long id = CPU_ISSET(i, &allowed) ? read_cache_number(i, "id") : -1;
        long kibibytes = id >= 0 && id < CPU_SETSIZE && !CPU_ISSET(id, &counted) ? read_cache_number(i, "size") : 0;
        if (kibibytes > 0) {
            CPU_SET(id, &counted);
            bytes += (uint64_t)kibibytes << 10;
        }
    }
    long reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return bytes || reported < 0 ? bytes : (uint64_t)reported;
}

void *ggscope_os_allocate_large(size_t size)
{
    const size_t huge_page = (size_t)2 << 20;
    void *memory = NULL;
    if (size < 4 * huge_page)
        return malloc(size);
    if (posix_memalign(&memory, huge_page, size) != 0)
        return NULL;
    (void)madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

bool ggscope_os_processor_has(const char *feature)
{
#if defined(__x86_64__)
    return (strcmp(feature, "AVX") == 0 && __builtin_cpu_supports("avx")) ||
           (strcmp(feature, "AVX2") == 0 && __builtin_cpu_supports("avx2")) ||
           (strcmp(feature, "FMA") == 0 && __builtin_cpu_supports("fma")) ||
           (strcmp(feature, "AVX512") == 0 && __builtin_cpu_supports("avx512f"));
#elif defined(__aarch64__)
    return (strcmp(feature, "DOTPROD") == 0 && getauxval(AT_HWCAP) & HWCAP_ASIMDDP) ||
           (strcmp(feature, "MATMUL_INT8") == 0 && getauxval(AT_HWCAP2) & HWCAP2_I8MM);
#else
    (void)feature;
    return false;
#endif
}

bool ggscope_os_gpu_device_file(char path[PATH_MAX])
{
    static const char *const files[] = { "/dev/nvidiactl", "/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129",
                                         "/dev/dxg" };
    for (size_t i = 0; i < GGSCOPE_COUNT(files); i++)
        if (access(files[i], F_OK) == 0)
            return ggscope_copy_string(path, PATH_MAX, files[i]);
    return false;
}

void ggscope_os_nvidia_release(char release[32])
{
    char word[64];
    FILE *stream = fopen("/proc/driver/nvidia/version", "re");
    release[0] = '\0';
    while (stream && !release[0] && fscanf(stream, "%63s", word) == 1)
        if (strchr(word, '.') && !word[strspn(word, "0123456789.")])
            ggscope_copy_string(release, 32, word);
    if (stream)
        fclose(stream);
}
