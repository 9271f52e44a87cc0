/* Private temporary folders. One is locked while it is in use, so that a later command can remove what a killed one
 * has left. */
#ifndef GGSCOPE_LAUNCH_TEMPORARY_H
#define GGSCOPE_LAUNCH_TEMPORARY_H

#include <limits.h>

/* Returns 0, or an errno and an empty `path`. */
int ggscope_temporary_folder(char path[PATH_MAX], int *lock);
/* With all that is in it, following no link. Does nothing if `path` is empty. */
void ggscope_temporary_folder_remove(const char *path, int lock);

#endif
