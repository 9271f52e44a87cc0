#!/usr/bin/env python3
"""Shows three symptoms and their causes on the user's ggml, or on one fetched into .deps if there is none."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import builds
import make_model
import setup

BUILD = Path(os.path.relpath(os.environ.get("GGSCOPE_BUILD") or builds.ROOT / "build"))
PROGRAM = BUILD / "ggscope"
FILES = BUILD / "demo"
OPS = "ADD,CONV_2D,CONV_3D,FLASH_ATTN_EXT,GET_ROWS,IM2COL,MUL,MUL_MAT,RMS_NORM,ROPE,SET_ROWS,SOFT_MAX,SWIGLU"
SHAPE = "w=16,h=16,ic=32,oc=32,k=3"
SIZES = (2, 256, 512, 512)
REFUSED_CACHE = ["-fa", "1", "-ctk", "iq4_nl", "-ctv", "iq4_nl"]


def heading(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m== {text}\033[0m" if bold else f"\n== {text}", flush=True)


def show(*arguments: object, into: Path | None = None, may_find: bool = False) -> bool:
    command = [str(word) for word in (PROGRAM, *arguments)]
    print(f"$ {shlex.join(command)}{f' > {shlex.quote(str(into))}' if into else ''}", flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE if into else None, stderr=sys.stdout)
    if into:
        into.write_bytes(done.stdout)
    if done.returncode != 0:
        print(f"That command ended with status {done.returncode}.", flush=True)
    return done.returncode == 0 or (may_find and done.returncode == 1)


def describe(*options: object) -> dict[str, Any]:
    """The document of `ggscope devices`, or {"error": why there is none}."""
    command = [str(word) for word in (PROGRAM, "devices", *options, "--output", "json")]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    return dict(json.loads(done.stdout)) if done.returncode == 0 else {"error": done.stderr.strip()}


def find_llama_bench(library: Path) -> str | None:
    """One that runs on this very library: the one on PATH may be static, or of another build."""
    for folder in (library.parent, library.parents[1] / "bin", None):
        found = shutil.which("llama-bench", path=folder)
        if found and describe("--ggml", found).get("ggml", {}).get("path") == str(library):
            return os.path.relpath(found) if Path(found).is_relative_to(builds.ROOT) else found
    return None


def fetch_ggml() -> dict[str, str]:
    """Returns the settings that select it."""
    build = setup.install(builds.DEFAULT)
    return {"GGSCOPE_GGML": str(build.prefix), **builds.vulkan_environment(build.lavapipe())}


def show_on_llama_bench(llama_bench: str) -> list[bool]:
    model, damaged = FILES / "model.gguf", FILES / "damaged.gguf"
    make_model.write(model, *SIZES)
    make_model.write(damaged, *SIZES, damaged="blk.1.ffn_up")
    decode = ["-p", "0", "-n", "16", "-r", "1"]
    slow: list[object] = [llama_bench, "-m", model, *REFUSED_CACHE, *decode]

    heading("1. It is slow")
    print("This run has a KV cache type that few GPU backends take. A GPU first compiles its kernels.", flush=True)
    traced = show("trace", "--save", FILES / "run.trace", "--", *slow, into=FILES / "run.txt")
    heading("2. Its output is wrong")
    print("Two bytes of this model are damaged, in blk.1.ffn_up.weight.", flush=True)
    verified = show("verify", "--", llama_bench, "-m", damaged, *decode, into=FILES / "damaged.txt")
    heading("3. Will it run?")
    print("This asks about the first command again, and ends it before it computes.", flush=True)
    return [traced, verified, show("support", "--", *slow)]


def show_on_devices(machine: dict[str, Any]) -> list[bool]:
    device = next((each["name"] for each in machine["devices"] if each["type"] in ("gpu", "igpu")), "CPU")
    convolve: list[object] = [PROGRAM, "tune", "conv2d", "-b", device, "--shape", SHAPE, "--no-cache"]

    heading("1. It is slow")
    print("No llama-bench uses this ggml, so the program is ggscope itself, running convolutions.", flush=True)
    traced = show("trace", "--save", FILES / "run.trace", "--", *convolve, into=FILES / "run.txt")
    heading("2. Its output is wrong")
    verified = show("verify", "-b", device, "--quick", "-o", "MUL_MAT,RMS_NORM,ROPE", may_find=True)
    heading("3. Will it run?")
    return [traced, verified, show("support", "-b", device, "-o", OPS, "--no-reasons")]


def main() -> None:
    FILES.mkdir(parents=True, exist_ok=True)
    machine = describe()
    settings: dict[str, str] = {}
    if "error" in machine and not os.environ.get("GGSCOPE_GGML"):
        if "found no ggml" not in machine["error"]:
            print(f"{machine['error']}\nThe demo takes another ggml instead.", file=sys.stderr)
        settings = fetch_ggml()
        os.environ.update(settings)
        machine = describe()
    if "error" in machine:
        sys.exit(machine["error"])

    heading("This machine")
    worked = [show()]
    llama_bench = find_llama_bench(Path(machine["ggml"]["path"]))
    worked += show_on_llama_bench(llama_bench) if llama_bench else show_on_devices(machine)

    script = FILES / "env.sh"
    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()]
    if settings:  # for llama-bench, and last, so that the build's other programs hide none of the user's
        exports.append(f'export PATH="$PATH":{shlex.quote(settings["GGSCOPE_GGML"])}/bin\n')
    script.write_text("".join([f'export PATH={shlex.quote(str(BUILD.resolve()))}:"$PATH"\n', *exports]))
    more = ", with this ggml, its llama-bench and its software Vulkan driver" if settings else ""
    print(f"\nTo have ggscope on this shell's PATH{more}:\n  . {shlex.quote(str(script))}")
    if not all(worked):
        sys.exit("A command of the demo failed; see above.")


if __name__ == "__main__":
    main()
