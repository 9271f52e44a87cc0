#include "os/origin.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/process.h"

enum {
    CHUNK_SIZE = 1 << 17, /* also the most that a buffered stream is taken to have read ahead */
    TAIL_SIZE = 256
};

bool ggscope_os_read_at(int descriptor, uint64_t offset, void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)to + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

struct search {
    const char *bytes;
    size_t size;
    uint64_t offset;
    char chunk[CHUNK_SIZE];
    char behind[CHUNK_SIZE];
};

static bool holds(struct search *search, int descriptor, uint64_t offset)
{
    for (size_t done = 0; done < search->size; done += CHUNK_SIZE) {
        size_t size = search->size - done < CHUNK_SIZE ? search->size - done : CHUNK_SIZE;
        if (!ggscope_os_read_at(descriptor, offset + done, search->chunk, size) ||
            memcmp(search->chunk, search->bytes + done, size) != 0)
            return false;
    }
    search->offset = offset;
    return true;
}

static int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return ggscope_os_descriptor_raise(open(path, O_RDONLY | O_CLOEXEC));
}

static int keep_if(bool is_found, int descriptor)
{
    if (!is_found && descriptor >= 0)
        close(descriptor);
    return is_found ? descriptor : -1;
}

/* A line is "START-END rwxp OFFSET DEVICE INODE PATH". */
static int find_mapped(struct search *search)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t address = (uintptr_t)search->bytes;
    char *line = NULL;
    size_t capacity = 0;
    int descriptor = -1;
    while (maps && descriptor < 0 && getline(&line, &capacity, maps) > 0) {
        char *rest = NULL, *path = strchr(line, '/');
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (!path || address < start || address >= end)
            continue;
        uint64_t offset = strtoull(rest + strlen(" rwxp"), NULL, 16) + (address - start);
        path[strcspn(path, "\n")] = '\0';
        descriptor = open_regular(path);
        descriptor = keep_if(descriptor >= 0 && holds(search, descriptor, offset), descriptor);
    }
    free(line);
    if (maps)
        (void)fclose(maps);
    return descriptor;
}

static bool ends_shortly_before(struct search *search, int descriptor, uint64_t position)
{
    size_t size = position < CHUNK_SIZE ? (size_t)position : CHUNK_SIZE;
    size_t tail_size = search->size < TAIL_SIZE ? search->size : TAIL_SIZE;
    if (!ggscope_os_read_at(descriptor, position - size, search->behind, size))
        return false;
    for (size_t end = size; end >= tail_size && position - size + end >= search->size; end--) {
        if (memcmp(search->behind + end - tail_size, search->bytes + search->size - tail_size, tail_size) == 0 &&
            holds(search, descriptor, position - size + end - search->size))
            return true;
    }
    return false;
}

static int find_open(struct search *search)
{
    DIR *folder = opendir("/proc/self/fd");
    int descriptor = -1;
    for (const struct dirent *entry; folder && descriptor < 0 && (entry = readdir(folder));) {
        char path[32];
        int theirs = (int)strtol(entry->d_name, NULL, 10);
        off_t position = lseek(theirs, 0, SEEK_CUR);
        if (position < (off_t)search->size || (fcntl(theirs, F_GETFL) & O_ACCMODE) == O_WRONLY)
            continue;
        snprintf(path, sizeof path, "/proc/self/fd/%d", theirs);
        descriptor = open_regular(path);
        descriptor =
            keep_if(descriptor >= 0 && ends_shortly_before(search, descriptor, (uint64_t)position), descriptor);
    }
    if (folder)
        closedir(folder);
    return descriptor;
}

int ggscope_os_origin_open(const void *bytes, size_t size, uint64_t *offset)
{
    struct search *search = size ? malloc(sizeof *search) : NULL;
    if (!search)
        return -1;
    search->bytes = bytes;
    search->size = size;
    int descriptor = find_mapped(search);
    if (descriptor < 0)
        descriptor = find_open(search);
    if (descriptor >= 0)
        *offset = search->offset;
    free(search);
    return descriptor;
}
