/* Files that processes share: in memory, mapped, and locked. */
#ifndef GGSCOPE_OS_FILE_H
#define GGSCOPE_OS_FILE_H

#include <stdbool.h>
#include <stddef.h>

/* A raised descriptor of an empty file that lives in memory, or -1. `path`, unless NULL, gets a name that opens it. */
int ggscope_os_memory_file(char path[32]);
/* A name by which this user's other processes can open it, for as long as this one keeps it open. */
void ggscope_os_descriptor_path(int descriptor, char path[48]);
/* For reading and writing; NULL with errno set. */
void *ggscope_os_map_shared(int descriptor, size_t size);
void ggscope_os_unmap(void *address, size_t size);
/* Gives an empty file all its blocks, so that no store into its mapping can meet a full disk. Returns 0 or an errno. */
int ggscope_os_file_allocate(int descriptor, size_t size);

/* An exclusive lock, which ends with its holder. False with errno set: EWOULDBLOCK if another has it. */
bool ggscope_os_file_lock(int descriptor, bool waits);
void ggscope_os_file_unlock(int descriptor);
/* Another kind of lock, which many can hold and anyone can see without taking it. It lasts until the file is closed
 * and unmapped. Marks of different numbers are independent. */
void ggscope_os_file_mark_in_use(int descriptor, int mark);
bool ggscope_os_file_is_used_by_others(int descriptor, int mark);
/* No other has any mark on it. False where the file system has no locks to tell by. */
bool ggscope_os_file_is_surely_unused(int descriptor);

#endif
