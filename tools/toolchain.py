"""What the packages are built with: a compiler for an old glibc, and the libraries that go inside."""

from __future__ import annotations

import platform
import shutil
import subprocess
from pathlib import Path

import builds
import setup

GLIBC = "2.17"
GCC = "15"
# Debian 12's archives call nothing that glibc 2.17 lacks. Debian 13's do.
LIBRARY_SUITE = "bookworm"
# Each package, the name of its licence in ours, and what is taken from its usr/include and its folder of libraries.
LIBRARIES = {
    "libjansson-dev": ("jansson", ["jansson.h", "jansson_config.h"], ["libjansson.a"]),
    "zlib1g-dev": ("zlib", ["zlib.h", "zconf.h"], ["libz.a"]),
    "libvulkan-dev": ("vulkan-headers", ["vulkan", "vk_video"], []),
}
# The names of each architecture in Debian and in conda.
ARCHITECTURES = {"x86_64": ("amd64", "linux-64"), "aarch64": ("arm64", "linux-aarch64")}


class Toolchain:
    def __init__(self, machine: str) -> None:
        self.machine = machine
        self.debian_name, self.conda_name = ARCHITECTURES[machine]
        self.is_cross = machine != platform.machine()
        self.prefix = builds.DEPS / f"toolchain-{machine}"
        self.triplet = f"{machine}-conda-linux-gnu"
        self.sysroot = self.prefix / self.triplet / "sysroot"
        self.bundled = self.prefix / "bundled"

    def tool(self, name: str) -> Path:
        return self.prefix / "bin" / f"{self.triplet}-{name}"

    def install(self) -> None:
        if self.bundled.exists():  # it comes last
            return
        shutil.rmtree(self.prefix, ignore_errors=True)
        with setup.fetching(self.prefix.name), setup.scratch_folder() as folder:
            setup.conda_create(self.prefix, [f"gcc_impl_{self.conda_name}={GCC}", f"sysroot_{self.conda_name}={GLIBC}"])
            self._drop_run_path()
            setup.debian_extract(folder / "debian", [LIBRARY_SUITE], ["download", *LIBRARIES], self.debian_name)
            self._gather(folder / "debian/usr", folder / "bundled")
            self._drop_stdin(folder / "bundled/lib/libjansson.a")
            (folder / "bundled").rename(self.bundled)

    def _drop_run_path(self) -> None:
        """conda's compiler would have all that it links look for libraries in the compiler's own environment."""
        for specs in self.prefix.glob(f"lib/gcc/{self.triplet}/*/specs"):
            text = specs.read_text().replace(f"-rpath {self.prefix}/lib", "")
            specs.unlink()  # it may be a hard link into conda's cache
            specs.write_text(text)

    def _gather(self, usr: Path, bundled: Path) -> None:
        for part in ("include", "lib", "licenses"):
            (bundled / part).mkdir(parents=True)
        for package, (name, headers, archives) in LIBRARIES.items():
            (usr / "share/doc" / package / "copyright").rename(bundled / "licenses" / f"{name}.txt")
            for header in headers:
                next((usr / "include").rglob(header)).rename(bundled / "include" / header)
            for archive in archives:
                next((usr / "lib").rglob(archive)).rename(bundled / "lib" / archive)

    def _drop_stdin(self, archive: Path) -> None:
        """Debian compiled Jansson for programs. One reference to `stdin`, in a function that ggscope never calls,
        keeps it out of a shared library such as the worker, so that is pointed at a variable of its own."""
        variable = archive.with_name("no_stdin.o")
        compile_it = [str(self.tool("gcc")), "-c", "-fPIC", "-xc", "-", "-o", str(variable)]
        subprocess.run(compile_it, input=b"void *jansson_no_stdin;", check=True)
        subprocess.run([self.tool("objcopy"), "--redefine-sym", "stdin=jansson_no_stdin", archive], check=True)
        subprocess.run([self.tool("ar"), "rs", archive, variable], check=True)
        variable.unlink()

    def cmake_definitions(self) -> dict[str, object]:
        cupti = builds.DEPS / "cupti/include"
        definitions: dict[str, object] = {
            "CMAKE_C_COMPILER": self.tool("gcc"),
            "GGSCOPE_BUNDLED": self.bundled,
            "GGSCOPE_CUPTI_INCLUDE_DIR": cupti,
            "GGSCOPE_CUDA_INCLUDE_DIR": cupti,
        }
        if shutil.which("ccache"):
            definitions["CMAKE_C_COMPILER_LAUNCHER"] = "ccache"
        if self.is_cross:  # the build runs one program of its own, which writes the man page
            definitions["CMAKE_SYSTEM_NAME"] = "Linux"
            definitions["CMAKE_SYSTEM_PROCESSOR"] = self.machine
            definitions["CMAKE_CROSSCOMPILING_EMULATOR"] = f"qemu-{self.machine}-static;-L;{self.sysroot}"
        return definitions
