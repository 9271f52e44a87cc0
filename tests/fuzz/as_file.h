/* For the readers that take a path. */
#ifndef GGSCOPE_TESTS_AS_FILE_H
#define GGSCOPE_TESTS_AS_FILE_H

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

static inline const char *as_file(const void *data, size_t size)
{
    static int descriptor = -1;
    static char path[64];
    if (descriptor < 0) {
        descriptor = memfd_create("results", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    require(ftruncate(descriptor, 0) == 0 && lseek(descriptor, 0, SEEK_SET) == 0 &&
            ggscope_write_all(descriptor, data, size));
    return path;
}

#endif
