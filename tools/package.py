#!/usr/bin/env python3
"""Makes a wheel, a tarball and a .deb that need only glibc 2.17, checks them, and leaves them in the build folder."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import builds
import setup
from toolchain import ARCHITECTURES, GLIBC, Toolchain

BUILD = Path(os.environ.get("GGSCOPE_BUILD") or builds.ROOT / "build").absolute()
# uv and pipx are for the tests of the packages.
PYTHON_TOOLS = ["build", "scikit-build-core==1.*", "auditwheel==6.*", "patchelf", "uv", "pipx"]
GLIBC_LIBRARIES = re.compile(r"lib(c|m|dl|pthread|rt)\.so\.\d|ld-linux.*")
PARTS = ["ggscope", "libggscope.so.0", "libggscope.a", "libggscope-trace.so.0", "ggscope.1", "tune.h"]
PARTS += [f"libggscope-{name}.so" for name in ("check", "apply", "worker")]
PARTS += [f"{name}.txt" for name in ("jansson", "zlib", "vulkan-headers", "cupti-headers")]


def python_tools() -> Path:
    """The folder of their programs."""
    if not builds.site_packages("packaging"):
        with setup.fetching("packaging"):
            setup.python_with("packaging", PYTHON_TOOLS)
    return builds.DEPS / "packaging/bin"


def run(*words: object, **settings: str) -> None:
    """Shows the output only of a failure."""
    env = {**os.environ, "PATH": f"{python_tools()}:{os.environ['PATH']}", **settings}
    # An activated conda environment's would name its own files.
    for name in ("CFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS"):
        env.pop(name, None)
    command = [str(word) for word in words]
    done = subprocess.run(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )
    if done.returncode != 0:
        sys.exit(f"{done.stdout[-20000:]}\n{Path(command[0]).name} ended with status {done.returncode}.")


def make_wheel(toolchain: Toolchain, tree: Path, out: Path, flags: list[str]) -> None:
    definitions = [f"-D{name}={value}" for name, value in toolchain.cmake_definitions().items()]
    settings = [f"build-dir={tree}", *(f"cmake.define.{each.removeprefix('-D')}" for each in definitions + flags)]
    with tempfile.TemporaryDirectory() as plain:
        build = [python_tools() / "python", "-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check"]
        options = [f"--config-setting={setting}" for setting in settings]
        run(*build, *options, "--outdir", plain, builds.ROOT, _PYTHON_HOST_PLATFORM=f"linux-{toolchain.machine}")
        # It has nothing to copy in, and gives the wheel the oldest tag that it deserves.
        run("auditwheel", "repair", "--plat", "auto", "--wheel-dir", out, *Path(plain).iterdir())
    (wheel,) = out.glob("*.whl")
    if f"manylinux_{GLIBC.replace('.', '_')}_{toolchain.machine}" not in wheel.name:
        sys.exit(f"auditwheel does not find {wheel.name} fit for glibc {GLIBC}.")


def make_archives(toolchain: Toolchain, tree: Path, out: Path) -> None:
    """From the wheel's build folder, so that nearly nothing is compiled again."""
    definitions = {
        "GGSCOPE_WHEEL": "OFF",
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CPACK_DEBIAN_PACKAGE_ARCHITECTURE": toolchain.debian_name,
        "CPACK_DEBIAN_PACKAGE_DEPENDS": f"libc6 (>= {GLIBC})",
    }
    run("cmake", "-S", builds.ROOT, "-B", tree, *(f"-D{name}={value}" for name, value in definitions.items()))
    run("cmake", "--build", tree, "--parallel", os.cpu_count())
    run("cpack", "--config", tree / "CPackConfig.cmake", "-G", "TGZ;DEB", "-B", out)


def unpack(package: Path, folder: Path) -> None:
    if package.suffix == ".whl":
        with zipfile.ZipFile(package) as archive:
            archive.extractall(folder)
    elif package.suffix == ".deb":
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    else:
        subprocess.run(["tar", "-xf", package, "-C", folder], check=True)


def binary_faults(file: Path) -> list[str]:
    words = ["readelf", "--wide", "--dynamic", "--version-info", str(file)]
    listing = subprocess.run(
        words, capture_output=True, text=True, check=True, env={**os.environ, "LC_ALL": "C"}
    ).stdout
    needed = [name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", listing) if not GLIBC_LIBRARIES.fullmatch(name)]
    oldest = int(GLIBC.split(".")[1])
    needed += [f"glibc 2.{minor}" for minor in re.findall(r"Name: GLIBC_2\.(\d+)", listing) if int(minor) > oldest]
    faults = [f"{file.name} needs {name}" for name in needed]
    return faults + [f"{file.name} searches {path}" for path in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", listing)]


def faults_of(folder: Path) -> list[str]:
    """What is wrong with an unpacked package."""
    files = [file for file in sorted(folder.rglob("*")) if file.is_file()]
    faults = [f"{name} is missing" for name in PARTS if name not in {file.name for file in files}]
    for file in files:
        content = file.read_bytes()
        if content.startswith(b"\x7fELF"):
            faults += binary_faults(file)
        if file.name.startswith("libggscope-trace.so") and b"cuptiSubscribe" not in content:
            faults.append(f"{file.name} has no CUDA observer")
    return faults


def make(machine: str, flags: list[str]) -> None:
    toolchain = Toolchain(machine)
    toolchain.install()
    setup.install_cupti()

    print(f"Building for {machine} and glibc {GLIBC}", flush=True)
    tree = BUILD / f"package-{machine}"
    tree.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD, prefix="unfinished-") as name:
        make_wheel(toolchain, tree, Path(name), flags)
        make_archives(toolchain, tree, Path(name))
        packages = sorted(file for file in Path(name).iterdir() if file.is_file())
        for package in packages:
            with tempfile.TemporaryDirectory() as folder:
                unpack(package, Path(folder))
                if faults := faults_of(Path(folder)):
                    sys.exit(f"{package.name} is not fit to ship: {'; '.join(faults)}.")
        for package in packages:
            print(os.path.relpath(package.replace(BUILD / package.name)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machine", nargs="?", choices=ARCHITECTURES, default=platform.machine())
    parser.add_argument("-D", dest="flags", action="append", default=[], metavar="NAME=VALUE", help="is given to CMake")
    options = parser.parse_args()
    make(options.machine, options.flags)


if __name__ == "__main__":
    main()
