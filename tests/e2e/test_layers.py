"""What another operating system would have to replace stays in two folders."""

import re

import harness

ALLOWED = ("os/", "tracer/attach/")
HEADERS = (
    r"dlfcn|link|elf|malloc|sched|spawn|execinfo|(?:linux|gnu|asm)/\w+"
    r"|sys/(?:auxv|epoll|eventfd|file|inotify|prctl|ptrace|signalfd|syscall|sysinfo|timerfd|xattr)"
)
CALLS = (
    r"dl(?:m?open|v?sym|close|error|addr1?|info|_iterate_phdr)|v?fork|clone|exec[lv]p?e?|posix_spawnp?|popen|pipe2"
    r"|prctl|ptrace|syscall|gettid|getauxval|sched_[gs]etaffinity|clock_getcpuclockid|pthread_\w+_np"
    r"|memfd_create|mremap|flock|(?:posix_)?fallocate|f?getxattr|mallopt|malloc_trim"
)
NAMES = r"RTLD_\w+|ElfW|Elf(?:32|64)_\w+|Dl_info|O_TMPFILE|F_OFD_\w+|program_invocation_\w+"
PARTICULAR = re.compile(
    rf"<(?:{HEADERS})\.h>|(?<![\w.>])(?:{CALLS})\s*\(|\b(?:{NAMES})\b|\"/(?:proc|sys)/|\"LD_[A-Z_]+[=\"]"
)
STRING_OR_COMMENT = re.compile(r"""'(?:\\.|[^'\\])'|"(?:\\.|[^"\\])*"|/\*.*?\*/""", re.DOTALL)


def particulars(source):
    code = STRING_OR_COMMENT.sub(lambda match: "" if match[0].startswith("/*") else match[0], source)
    return PARTICULAR.findall(code)


class Layers(harness.Case):
    def test_linux_glibc_and_elf_stay_in_their_folders(self):
        root = harness.ROOT / "src"
        found = {str(path.relative_to(root)): particulars(path.read_text()) for path in root.rglob("*.[ch]")}
        self.assertIn("dlopen(", found["os/loader.c"])
        self.assertEqual({name: uses for name, uses in found.items() if uses and not name.startswith(ALLOWED)}, {})

    def test_what_counts_as_a_use(self):
        for code in ("#include <link.h>", "p = fork();", 'open("/proc/self/exe")', 'getenv("LD_PRELOAD")', "RTLD_NEXT"):
            self.assertTrue(particulars(code), code)
        self.assertFalse(particulars('/* dlopen(x) */ ggscope_os_fork(); puts("it ignores LD_PRELOAD");'))
