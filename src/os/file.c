#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/linux.h"
#include "os/process.h"

int ggscope_os_memory_file(char path[32])
{
    int descriptor = ggscope_os_descriptor_raise((int)syscall(SYS_memfd_create, "ggscope", MFD_CLOEXEC));
    if (path)
        snprintf(path, 32, "/proc/self/fd/%d", descriptor);
    return descriptor;
}

void ggscope_os_descriptor_path(int descriptor, char path[48])
{
    snprintf(path, 48, "/proc/%d/fd/%d", (int)getpid(), descriptor);
}

void *ggscope_os_map_shared(int descriptor, size_t size)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return address == MAP_FAILED ? NULL : address;
}

void ggscope_os_unmap(void *address, size_t size)
{
    if (address)
        munmap(address, size);
}

int ggscope_os_file_allocate(int descriptor, size_t size)
{
    /* Without this flag, Btrfs needs fresh space for every page that is written twice. */
    int flags[2] = { 0 }; /* declared as a long, used as an int */
    if (ioctl(descriptor, FS_IOC_GETFLAGS, flags) == 0) {
        flags[0] |= FS_NOCOW_FL;
        ioctl(descriptor, FS_IOC_SETFLAGS, flags);
    }
    int failure = EINTR;
    while (failure == EINTR)
        failure = posix_fallocate(descriptor, 0, (off_t)size);
    return failure;
}

bool ggscope_os_file_lock(int descriptor, bool waits)
{
    return flock(descriptor, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0;
}

void ggscope_os_file_unlock(int descriptor)
{
    flock(descriptor, LOCK_UN);
}

void ggscope_os_file_mark_in_use(int descriptor, int mark)
{
    fcntl(descriptor, F_OFD_SETLK,
          &(struct flock){ .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = mark, .l_len = 1 });
}

bool ggscope_os_file_is_used_by_others(int descriptor, int mark)
{
    struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = mark, .l_len = 1 };
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool ggscope_os_file_is_surely_unused(int descriptor)
{
    struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}
