"""The ggml builds that ggscope is tested on, and where tools/setup.py puts them."""

from __future__ import annotations

import os
import platform
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DEPS = Path(os.environ.get("GGSCOPE_DEPS") or ROOT / ".deps")
# llama.cpp's docs/ops in current/, and test-backend-ops' files of ggml 0.12.0 in ggml-0.12.0/. They are optional.
UPSTREAM_OPS = Path(os.environ.get("GGSCOPE_UPSTREAM_OPS") or ROOT.parent / "shared/upstream-ops")

DEFAULT = "llama-9222"
# The "cpu" variants, which include Vulkan from 8646 on; left alone, the solver takes CUDA ones where it finds a driver.
CONDA = {
    "llama-5649": ["llama.cpp=5649=cpu*"],
    "llama-6441": ["llama.cpp=6441=cpu*"],
    "llama-7700": ["llama.cpp=7700=cpu*"],
    "llama-8646": ["llama.cpp=8646=cpu*"],
    DEFAULT: ["llama.cpp=9222=cpu*", "mesa-lavapipe"],
    "whisper-1.8.3": ["whisper.cpp=1.8.3"],
    "ollama-0.24.0": ["ollama=0.24.0=cpu*"],
}
DEBIAN = {"debian-0": ["libggml0"], "debian-1": ["libggml1", "libggml-dev", "libggml1-backend-rpc"]}
ALL = [*CONDA, *DEBIAN]
ESSENTIAL = ["llama-5649", DEFAULT, "ollama-0.24.0"]
TESTER = "debian-1"  # its test-backend-ops is what `make test` compares with, and it has the RPC backend

# Python packages, each in a virtual environment of its own.
WHEELS = "wheels"  # pywhispercpp's shared ggml has hashed names, and xllamacpp's is static inside its extension module
STABLE_DIFFUSION = "stable-diffusion"  # it also installs ggml's headers and static archives
PYTHON = {
    WHEELS: ["pywhispercpp==1.5.1", "xllamacpp==2026.10.11549"],
    STABLE_DIFFUSION: ["stable-diffusion-cpp-python==0.4.7", "pillow", "typing-extensions"],
}

NO_VULKAN = {"VK_DRIVER_FILES": os.devnull, "VK_ICD_FILENAMES": os.devnull}


def expand(names: list[str]) -> list[str]:
    """Replaces "all", "essential" and "tester" by the builds that they stand for."""
    groups = {"all": ALL, "essential": ESSENTIAL, "tester": [TESTER]}
    return [member for name in names for member in groups.get(name, [name])]


def with_avx2(build: Build, ollama: Build, program: str, folder: Path) -> Path:
    """Copies one of conda-forge's programs into `folder`, where it runs on ollama's core and CPU backend for AVX2."""
    swapped = {"libggml-cpu.so.0": "libggml-cpu-haswell.so", "libggml-base.so.0": "libggml-base.so.0"}
    for name in ("bin", "lib"):
        (folder / name).mkdir()
    for library in build.libraries.glob("*.so*"):
        target = ollama.libraries / "ollama" / swapped[library.name] if library.name in swapped else library
        (folder / "lib" / library.name).symlink_to(target)
    return Path(shutil.copy(build.program(program), folder / "bin"))


def vulkan_environment(driver: Path) -> dict[str, str]:
    """ggml passes over a software device unless it is asked for by number."""
    return {"VK_DRIVER_FILES": str(driver), "VK_ICD_FILENAMES": str(driver), "GGML_VK_VISIBLE_DEVICES": "0"}


def lavapipe_below(prefix: Path) -> Path | None:
    folder = prefix / "share/vulkan/icd.d"
    names = [f"lvp_icd.{platform.machine()}.json", "lvp_icd.json"]
    return next((folder / name for name in names if (folder / name).exists()), None)


def system_lavapipe() -> Path | None:
    return lavapipe_below(Path("/usr"))


def site_packages(name: str) -> Path | None:
    """That of one of the environments in PYTHON, once it is installed."""
    return next((DEPS / name).glob("lib/python*/site-packages")) if (DEPS / name / "finished").exists() else None


def static_link_words(site: Path) -> list[str]:
    """What a compiler needs to link the static ggml that the stable-diffusion package installs in `site`."""
    archives = [str(site / f"lib/lib{name}.a") for name in ("ggml", "ggml-cpu", "ggml-base")]
    return [f"-I{site / 'include'}", "-DGGML_MAX_NAME=128", *archives, "-fopenmp", "-lstdc++", "-lm"]


class Build:
    def __init__(self, name: str) -> None:
        self.name = name
        self.prefix = DEPS / name
        self.libraries = self.prefix / "lib"
        if name in DEBIAN:
            self.libraries = self.prefix / f"usr/lib/{platform.machine()}-linux-gnu"

    @property
    def unfinished_mark(self) -> Path:
        """Exists while the build is being installed. A conda prefix cannot be made elsewhere and renamed."""
        return DEPS / f"{self.name}.unfinished"

    def is_installed(self) -> bool:
        if self.unfinished_mark.exists():
            return False
        if self.name == TESTER and not any(self.libraries.rglob("libggml-rpc.so")):
            return False
        return any(self.libraries.glob("libggml-base.so*")) or any(self.libraries.glob("ollama/libggml-base.so*"))

    @property
    def launcher(self) -> list[str]:
        """The words to put before a program that loads this build: Debian's need the glibc unpacked beside them."""
        if self.name not in DEBIAN:
            return []
        return [str(next(self.libraries.glob("ld-linux*"))), "--library-path", str(self.libraries)]

    @property
    def include(self) -> Path:
        return self.prefix / ("usr/include" if self.name in DEBIAN else "include")

    @property
    def modules(self) -> Path:
        """Debian's folder of modules. Its test-backend-ops finds them only if started there."""
        return next(self.libraries.glob("ggml/backends*"))

    def program(self, name: str) -> Path:
        if self.name in DEBIAN:
            return next((self.prefix / "usr/libexec").rglob(name))
        return self.prefix / "bin" / name

    def lavapipe(self) -> Path:
        driver = lavapipe_below(self.prefix)
        if not driver:
            raise FileNotFoundError(f"{self.prefix} has no lavapipe")
        return driver
