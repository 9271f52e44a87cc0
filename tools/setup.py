#!/usr/bin/env python3
"""Puts ggml builds, models, CUPTI's headers or the linters into .deps (or $GGSCOPE_DEPS), unless they are there."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import builds
import models

# Debian's ggml needs a newer glibc than many systems have, so these are unpacked beside it.
DEBIAN_RUNTIME = ["libc6", "libstdc++6", "libgomp1", "libgcc-s1"]
LINTERS = ["ruff=0.16", "mypy=2.3", "actionlint"]
# cupti.h, and the two packages whose headers it includes.
CUPTI = ["nvidia-cuda-cupti==13.0.*", "nvidia-cuda-runtime==13.0.*", "nvidia-cuda-crt==13.0.*"]
CONVERTER = ["numpy==2.*", "gguf==0.19.*", "huggingface_hub"]
# pip compiles this package. Its C++ goes unoptimised for the time that saves, and each function gets a section of its
# own so that --gc-sections can drop it. pip's cache of wheels does not tell such options apart.
SECTIONS = "-ffunction-sections -fdata-sections"
STABLE_DIFFUSION_OPTIONS = [
    "--no-cache-dir",
    f"--config-settings=cmake.args=-DCMAKE_C_FLAGS_RELEASE=-O2 {SECTIONS};-DCMAKE_CXX_FLAGS_RELEASE=-O0 {SECTIONS};"
    "-DGGML_NATIVE=OFF;-DSD_WEBP=OFF;-DSD_WEBM=OFF",
]
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def find_conda(packages: list[str]) -> str:
    candidates = [os.environ.get("MAMBA_EXE"), "micromamba", "mamba", os.environ.get("CONDA_EXE"), "conda"]
    tool = next((path for name in candidates if name and (path := shutil.which(name))), None)
    if not tool:
        sys.exit(
            f"ggscope fetches {' and '.join(name.split('=')[0] for name in packages)} from conda-forge with micromamba,"
            " mamba or conda, and none is here.\n"
            "Install one of those, or for the demo set GGSCOPE_GGML to a llama.cpp built with shared libraries."
        )
    return tool


def conda_create(prefix: Path, packages: list[str]) -> None:
    options = ["--yes", "--quiet", "--prefix", str(prefix), "--override-channels", "--channel", "conda-forge"]
    subprocess.run([find_conda(packages), "create", *options, *packages], check=True, stdout=sys.stderr)


def apt_sources(condition: str) -> list[str]:
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", condition]
    return subprocess.run(query, capture_output=True, text=True).stdout.split() if shutil.which("apt-get") else []


def debian_mirror() -> str:
    if mirror := os.environ.get("GGSCOPE_DEBIAN_MIRROR"):
        return mirror
    listed = apt_sources("Label: Debian")
    if not listed:  # labels are known only after apt-get update, which a fresh container has not had
        listed = [source for source in apt_sources("--no-release-info") if source.endswith("/debian/")]
    if not listed or not DEBIAN_KEYRING.exists():
        sys.exit(
            "Debian's ggml comes from the Debian mirror that apt uses, and it knows none.\n"
            "Run apt-get update; or install debian-archive-keyring and set GGSCOPE_DEBIAN_MIRROR to a mirror's address."
        )
    return listed[0]


def debian_extract(prefix: Path, suites: list[str], request: list[str], architecture: str | None = None) -> None:
    """Unpacks what `apt-get REQUEST` downloads. It has an apt state of its own, so the system's stays as it is."""
    source = f"deb [signed-by={DEBIAN_KEYRING}] {debian_mirror()}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("lists/partial", "archives/partial"):
            (folder / part).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text("".join(f"{source} {suite} main\n" for suite in suites))
        settings = {
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": folder / "lists",
            "Dir::State::Status": folder / "status",
            "Dir::Cache": folder,
            "Acquire::Languages": "none",
            "APT::Sandbox::User": "root",
            **({"APT::Architecture": architecture, "APT::Architectures": architecture} if architecture else {}),
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, *request], check=True, cwd=folder)
        for archive in folder.rglob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, prefix], check=True)


def debian_unpack(prefix: Path, packages: list[str]) -> None:
    wanted = [*(f"{package}/trixie-backports" for package in packages), *DEBIAN_RUNTIME]
    debian_extract(prefix, ["trixie", "trixie-backports"], ["download", *wanted])


@contextlib.contextmanager
def fetching(name: str) -> Iterator[None]:
    print(f"Fetching {name} into {builds.DEPS}", file=sys.stderr)
    try:
        yield
    except subprocess.CalledProcessError as error:
        sys.exit(f"Could not fetch {name}: {Path(error.cmd[0]).name} ended with status {error.returncode}.")


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """One from which finished work can be renamed into .deps."""
    builds.DEPS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=builds.DEPS, prefix="unfinished-") as name:
        yield Path(name)


def install(name: str) -> builds.Build:
    build = builds.Build(name)
    if build.is_installed():
        return build
    if name in builds.CONDA:
        find_conda(builds.CONDA[name])  # before anything is announced or made
    builds.DEPS.mkdir(parents=True, exist_ok=True)
    if build.unfinished_mark.exists():
        shutil.rmtree(build.prefix, ignore_errors=True)
    build.unfinished_mark.touch()
    with fetching(name):
        if name in builds.CONDA:
            conda_create(build.prefix, builds.CONDA[name])
        else:
            debian_unpack(build.prefix, builds.DEBIAN[name])
    build.unfinished_mark.unlink()
    return build


def install_cupti() -> None:
    """Keeps the headers alone: the tracer takes the library from the machine that it runs on."""
    headers = builds.DEPS / "cupti/include"
    if headers.exists():
        return
    with fetching("cupti"), scratch_folder() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "--dest", str(folder), *CUPTI], check=True, stdout=sys.stderr)
        for wheel in folder.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder, [name for name in archive.namelist() if "/include/" in name])
        headers.parent.mkdir(exist_ok=True)
        (folder / "nvidia/cu13/include").rename(headers)


def install_linters() -> None:
    if not (builds.DEPS / "lint/bin/actionlint").exists():
        with fetching("lint"):
            conda_create(builds.DEPS / "lint", LINTERS)


def python_with(name: str, pip_words: list[str]) -> Path:
    """The Python of a virtual environment in which pip has installed these."""
    prefix = builds.DEPS / name
    python, finished_mark = prefix / "bin/python", prefix / "finished"
    if not (python.exists() and finished_mark.exists()):
        subprocess.run([sys.executable, "-m", "venv", "--clear", prefix], check=True, stdout=sys.stderr)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *pip_words], check=True)
        finished_mark.touch()
    return python


def install_packages(name: str, *pip_options: str) -> None:
    if not builds.site_packages(name):
        with fetching(name):
            python_with(name, ["--no-deps", *pip_options, *builds.PYTHON[name]])


def convert(source: str, out: Path) -> None:
    if out.exists():
        return
    with fetching(source):
        out.parent.mkdir(parents=True, exist_ok=True)
        env = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", **os.environ}
        subprocess.run(
            [python_with("converter", CONVERTER), builds.ROOT / "tools/convert_model.py", source, out],
            check=True,
            env=env,
        )


def make_file(out: Path, command: Callable[[Path], list[str | Path]]) -> None:
    """Runs the command for a temporary path, and renames what it wrote there."""
    if out.exists():
        return
    with scratch_folder() as folder:
        words = command(folder / out.name)
        if not shutil.which(words[0]):
            sys.exit(f"Could not make {out.name}: {words[0]} is not installed.")
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            sys.exit(f"Could not make {out.name}:\n{done.stderr[-2000:]}")
        (folder / out.name).rename(out)


def quantize(source: Path, out: Path, kind: str) -> None:
    program = install(builds.DEFAULT).program("llama-quantize")
    make_file(out, lambda path: [program, source, path, kind])


def install_smollm2() -> None:
    original, *kinds = models.SMOLLM2_TYPES
    convert(models.SMOLLM2_SOURCE, models.smollm2(original))
    for kind in kinds:
        quantize(models.smollm2(original), models.smollm2(kind), kind)


def install_whisper_tiny() -> None:
    convert(models.WHISPER_SOURCE, models.WHISPER)
    make_file(models.SPEECH, lambda path: ["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, models.SPEECH_TEXT])


OTHERS: dict[str, Callable[[], None]] = {
    "smollm2": install_smollm2,
    "whisper-tiny": install_whisper_tiny,
    builds.WHEELS: lambda: install_packages(builds.WHEELS, "--only-binary=:all:"),
    builds.STABLE_DIFFUSION: lambda: install_packages(builds.STABLE_DIFFUSION, *STABLE_DIFFUSION_OPTIONS),
    "cupti": install_cupti,
    "lint": install_linters,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*builds.ALL, "essential", "all", "tester", *OTHERS])
    for name in builds.expand(parser.parse_args().names):
        if name in OTHERS:
            OTHERS[name]()
        else:
            install(name)


if __name__ == "__main__":
    main()
