"""What benchmarks share: options, timing whole programs beside a peer, and the line that holds a figure to a target."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tools"))

import builds as builds  # noqa: E402
import llama_server as llama_server  # noqa: E402
import make_model as make_model  # noqa: E402
import models as models  # noqa: E402
import ollama_server as ollama_server  # noqa: E402
import upscaler as upscaler  # noqa: E402

BUILD = Path(os.environ.get("GGSCOPE_BUILD") or ROOT / "build")
PROGRAM = BUILD / "ggscope"
# What Debian's builds of test-backend-ops give the CPU backend. They have no option for it.
TESTER_THREADS = max(1, (os.cpu_count() or 1) // 2)


def parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that bench/run.py passes to every benchmark."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--ggml", type=Path, help="a prefix with a GPU build: measure the GPU targets on it")
    return result


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # of the largest process, workers included
    stdout: str
    stderr: str


def run(
    words: Sequence[object],
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    statuses: Sequence[int] = (0,),
) -> Run:
    """Runs a program with `env` added to the environment. Its output goes to files, so that no reader slows it."""
    command = [str(word) for word in words]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        child = subprocess.Popen(
            command, env={**os.environ, **(env or {})}, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    if child.returncode not in statuses:
        sys.exit(f"{' '.join(command)} ended with status {child.returncode}:\n{stderr[-2000:]}")
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, stdout, stderr)


def median_seconds(runs: Sequence[Run]) -> float:
    return statistics.median(each.seconds for each in runs)


def median_interval(ordered: Sequence[float]) -> tuple[float, float]:
    """Where the true median lies with about 95% confidence, whatever the noise. Under 9 values, it is their range."""
    outside = max(0, round(len(ordered) / 2 - 0.98 * len(ordered) ** 0.5) - 1)
    return ordered[outside], ordered[-1 - outside]


def report(
    what: str, value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None, detail: str = ""
) -> None:
    """Prints one figure, and whether it meets its target. bench/run.py counts the first words."""
    if at_most is not None:
        verdict, target = "met" if value <= at_most else "MISSED", f" (target: at most {at_most:g})"
    elif at_least is not None:
        verdict, target = "met" if value >= at_least else "MISSED", f" (target: at least {at_least:g})"
    else:
        verdict, target = "", ""
    print(f"{verdict:8}{what}: {value:.4g} {unit}".rstrip() + target + (f"; {detail}" if detail else ""), flush=True)


def skip(what: str, why: str) -> None:
    print(f"{'skipped':8}{what}: {why}", flush=True)
