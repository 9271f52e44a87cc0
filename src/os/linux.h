/* Numbers of Linux's interface that the headers of glibc 2.17 lack. The packages are built against those, to run on any
 * later glibc; the calls themselves need Linux 3.17. */
#ifndef GGSCOPE_OS_LINUX_H
#define GGSCOPE_OS_LINUX_H

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifndef F_OFD_GETLK
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#endif

#ifndef MFD_CLOEXEC
#define MFD_CLOEXEC 1U
#endif

#if defined(__x86_64__) && !defined(SYS_memfd_create)
#define SYS_memfd_create 319
#elif defined(__aarch64__) && !defined(SYS_memfd_create)
#define SYS_memfd_create 279
#endif

#ifndef AT_HWCAP2
#define AT_HWCAP2 26
#endif

#if defined(__aarch64__) && !defined(HWCAP_ASIMDDP)
#define HWCAP_ASIMDDP (1 << 20)
#endif
#if defined(__aarch64__) && !defined(HWCAP2_I8MM)
#define HWCAP2_I8MM (1 << 13)
#endif

#endif
