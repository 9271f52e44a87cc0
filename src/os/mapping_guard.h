/* Surviving the truncation of a mapped file, which makes every access to the mapping raise SIGBUS. */
#ifndef GGSCOPE_OS_MAPPING_GUARD_H
#define GGSCOPE_OS_MAPPING_GUARD_H

#include <stddef.h>

/* After this, a SIGBUS of the calling thread inside the range detaches the mapping, and any other SIGBUS goes where it
 * went before. There is one range in a process. Call it again now and then, in case the program has set a handler. */
void ggscope_os_mapping_guard(void *address, size_t size);
/* Puts private zeros in the place of the mapping, so that every pointer into it stays valid. */
void ggscope_os_mapping_detach(void *address, size_t size);

#endif
