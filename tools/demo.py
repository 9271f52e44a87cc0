#!/usr/bin/env python3
"""Shows ggscope's three jobs on the user's ggml, or on one fetched into .deps if there is none."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import builds
import make_model
import setup

BUILD = Path(os.path.relpath(os.environ.get("GGSCOPE_BUILD") or builds.ROOT / "build"))
PROGRAM = BUILD / "ggscope"
FILES = BUILD / "demo"
OPS = "ADD,CONV_2D,CONV_3D,FLASH_ATTN_EXT,GET_ROWS,IM2COL,MUL,MUL_MAT,RMS_NORM,ROPE,SET_ROWS,SOFT_MAX,SWIGLU"


def heading(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m== {text}\033[0m" if bold else f"\n== {text}", flush=True)


def show(*arguments: object, into: Path | None = None) -> None:
    command = [str(word) for word in (PROGRAM, *arguments)]
    print(f"$ {shlex.join(command)}{f' > {shlex.quote(str(into))}' if into else ''}", flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE if into else None, stderr=sys.stdout)
    if done.returncode != 0:
        sys.exit(f"The demo stopped: that command ended with status {done.returncode}.")
    if into:
        into.write_bytes(done.stdout)


def find_users_library() -> Path | None:
    found = subprocess.run([PROGRAM, "devices", "--output", "json"], capture_output=True, text=True)
    if found.returncode == 0:
        return Path(json.loads(found.stdout)["ggml"]["path"])
    if os.environ.get("GGSCOPE_GGML"):
        sys.exit(found.stderr.strip())
    return None


def find_llama_bench(library: Path) -> Path | None:
    nearby = os.pathsep.join(str(folder) for folder in (library.parent, library.parents[1] / "bin"))
    found = shutil.which("llama-bench", path=nearby) or shutil.which("llama-bench")
    return Path(found) if found else None


def fetched_settings(build: builds.Build) -> dict[str, str]:
    return {"GGSCOPE_GGML": str(build.prefix), **builds.vulkan_environment(build.lavapipe())}


def main() -> None:
    FILES.mkdir(parents=True, exist_ok=True)
    library = find_users_library()
    llama_bench = find_llama_bench(library) if library else None
    settings: dict[str, str] = {}
    if not library:
        settings = fetched_settings(setup.install(builds.DEFAULT))
        os.environ.update(settings)
    if not llama_bench:
        llama_bench = Path(os.path.relpath(setup.install(builds.DEFAULT).program("llama-bench")))

    heading("This machine")
    show()

    heading("1. What each device can run")
    show("support", "-o", OPS, "--output", "csv", into=FILES / "support.csv")
    show("table", FILES / "support.csv")

    heading("2. Where a program's ops really ran, with a KV cache type that few GPU backends take")
    model = FILES / "model.gguf"
    make_model.write(model, layers=2, embedding=256, feed_forward=512, vocabulary=512)
    cache = ["-fa", "1", "-ctk", "iq4_nl", "-ctv", "iq4_nl"]
    run = [llama_bench, "-m", model, "-ngl", "99", *cache, "-p", "0", "-n", "16", "-r", "1"]
    show("trace", "--save", FILES / "llama.trace", "--", *run, into=FILES / "llama-bench.txt")

    heading("3. Which convolution is faster")
    show("tune", "conv2d", "--shape", "w=16,h=16,ic=32,oc=32,k=3", "--cache", FILES / "tuning.txt")

    if settings:
        script = FILES / "env.sh"
        script.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()))
        print(f"\nTo go on with this ggml and its software Vulkan driver:  . {shlex.quote(str(script))}")


if __name__ == "__main__":
    main()
