#include "os/processors.h"

#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "os/system.h"

#define LARGEST_FILE 65536

int ggscope_os_processors_of_threads(void)
{
    cpu_set_t all, one;
    if (sched_getaffinity(0, sizeof all, &all) != 0)
        return 0;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (sched_getaffinity((pid_t)strtol(entry->d_name, NULL, 10), sizeof one, &one) == 0)
            CPU_OR(&all, &all, &one);
    if (threads)
        closedir(threads);
    return CPU_COUNT(&all);
}

/* The file's first two words as numbers; 0 for one that is absent, negative or "max". */
static void read_numbers(const char *folder, const char *name, double numbers[2])
{
    char path[PATH_MAX + 32], *end = NULL;
    struct ggscope_text text = { 0 };
    snprintf(path, sizeof path, "%s/%s", folder, name);
    ggscope_file_read(path, LARGEST_FILE, &text, NULL);
    long long first = strtoll(ggscope_text_string(&text), &end, 10);
    numbers[0] = first > 0 ? (double)first : 0;
    numbers[1] = (double)strtoll(end, NULL, 10);
    ggscope_text_free(&text);
}

static uint64_t quota_of(const char *folder, bool is_version_2)
{
    double quota[2], period[2];
    read_numbers(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (!is_version_2) {
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[1] > 0 ? (uint64_t)(1000 * quota[0] / quota[1]) : 0;
}

/* Whether a line of /proc/self/cgroup, "3:cpu,cpuacct:/path", is about the CPU controller of version 1. */
static bool controls_cpu(const char *line, const char *path)
{
    for (const char *at = line; (at = strstr(at, "cpu")) && at < path; at++)
        if (at > line && strchr(":,", at[-1]) && strchr(":,", at[strlen("cpu")]))
            return true;
    return false;
}

uint64_t ggscope_os_processor_quota(const char *root)
{
    char folder[PATH_MAX], *rest = NULL;
    struct ggscope_text groups = { 0 };
    uint64_t least = 0;
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    ggscope_file_read(folder, LARGEST_FILE, &groups, NULL);
    for (char *line = groups.data ? strtok_r(groups.data, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest)) {
        char *path = strchr(line, '/');
        bool is_version_2 = ggscope_starts_with(line, "0::");
        if (!path || !(is_version_2 || controls_cpu(line, path)))
            continue;
        /* A parent's quota binds too, and in a container the mount's top is the process's own group. */
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, is_version_2 ? "" : "/cpu", path);
            uint64_t quota = quota_of(folder, is_version_2);
            least = quota && (!least || quota < least) ? quota : least;
        }
    }
    ggscope_text_free(&groups);
    return least;
}

int ggscope_os_usable_processors(const char *root)
{
    int count = ggscope_os_processor_count();
    uint64_t quota = ggscope_os_processor_quota(root);
    if (!quota || (count && quota / 1000 >= (uint64_t)count))
        return count;
    return quota < 1000 ? 1 : (int)(quota / 1000);
}

uint64_t ggscope_os_processor_wait_ns(void)
{
    char folder[32 + NAME_MAX];
    double total_ns = 0, running_and_waiting_ns[2];
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        if (entry->d_name[0] == '.')
            continue;
        snprintf(folder, sizeof folder, "/proc/self/task/%s", entry->d_name);
        read_numbers(folder, "schedstat", running_and_waiting_ns);
        total_ns += running_and_waiting_ns[1];
    }
    if (threads)
        closedir(threads);
    return (uint64_t)total_ns;
}

bool ggscope_os_thread_clock(clockid_t *out)
{
    return pthread_getcpuclockid(pthread_self(), out) == 0;
}

uint64_t ggscope_os_thread_time_ns(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec : 0;
}
