/* What the system knows of this process and this machine. */
#ifndef GGSCOPE_OS_SYSTEM_H
#define GGSCOPE_OS_SYSTEM_H

#include <limits.h>

#include "base/text.h"

/* This program's name, without its folder. */
const char *ggscope_os_program_name(void);
/* The first word of its command line. For a script, that is the interpreter as the script names it. */
const char *ggscope_os_program_as_started(void);
/* The file that the kernel started: this program, or a dynamic loader that was given its name. */
bool ggscope_os_program_path(char path[PATH_MAX]);
/* Appends the words that started it, each ending in a NUL. */
bool ggscope_os_command_line(struct ggscope_text *words);
/* If it was started as "ld.so OPTIONS PROGRAM ARGUMENTS", appends all those words, each ending in a NUL. */
bool ggscope_os_loader_command_line(struct ggscope_text *words);
/* Changes the name that ps and pkill see. */
void ggscope_os_rename_process(const char *name);
/* For the last moments of a process: it also keeps debuggers out. */
void ggscope_os_disable_core_dumps(void);

/* How many processors this process may run on; 0 if unknown. */
int ggscope_os_processor_count(void);
/* How often the system has taken a processor from one of this process's threads; 0 if unknown. */
uint64_t ggscope_os_preemption_count(void);
/* The size of the third-level caches of this process's processors together; 0 if unknown. */
uint64_t ggscope_os_cache_bytes(void);
/* As malloc, for memory that will be written from its start on. Huge pages are asked for, which spare page faults. */
void *ggscope_os_allocate_large(size_t size);
/* Whether the processor has the instructions that ggml's CPU backend calls `feature`, such as "AVX2" or "DOTPROD". */
bool ggscope_os_processor_has(const char *feature);
/* A device file that shows that the kernel has a driver for some GPU. False if there is none. */
bool ggscope_os_gpu_device_file(char path[PATH_MAX]);
/* The release of NVIDIA's kernel module, such as "580.65.06", or "". */
void ggscope_os_nvidia_release(char release[32]);

#endif
