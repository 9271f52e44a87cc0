"""How good tune's choices are, how often noise fools it, and what a decision costs.

Without --ggml it runs scaled-down shapes on the CPU and on lavapipe; with it, the real shapes on that build's GPU.
"""

from __future__ import annotations

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import common

Row = dict[str, Any]

FAMILIES = {"conv2d": ("im2col", "direct"), "flash-attn": ("plain", "flash")}
# What each size is divided by for a processor, and the least that is left of it.
SCALES = {"w": (4, 2), "h": (4, 2), "ic": (16, 3), "oc": (16, 3), "q": (64, 1), "kv": (16, 16)}
SCALES |= {"heads": (4, 1), "kv_heads": (4, 1)}
SMALL_TRIAL = "w=8,h=8,ic=8,oc=8,k=3,n={}"


@dataclass
class Target:
    label: str
    ggml: Path
    device: str
    env: dict[str, str]
    is_gpu: bool
    # The convolution of the trials; its batch size is filled in.
    trial_shape: str

    def measure(self, *words: object) -> list[Row]:
        # One thread, so that a busy machine costs a share of the time rather than a time slice at each barrier.
        run = common.run([common.BUILD / "tune-bench", self.ggml, self.device, 1, *words], self.env)
        return [json.loads(line) for line in run.stdout.splitlines()]

    def ggscope(self, *words: object) -> Any:
        return json.loads(
            common.run([common.PROGRAM, "--ggml", self.ggml, *words, "--output", "json"], self.env).stdout
        )


def scaled_down(shape: str) -> str:
    pairs = (pair.split("=") for pair in shape.split(","))
    return ",".join(f"{k}={max(int(v) // SCALES[k][0], SCALES[k][1]) if k in SCALES else v}" for k, v in pairs)


def shapes_of(target: Target, family: str) -> list[str]:
    stated = target.ggscope("tune", family, "-b", target.device, "--set", "real", "--mode", "off", "--no-cache")
    return [choice["shape"] if target.is_gpu else scaled_down(choice["shape"]) for choice in stated["choices"]]


def time_us(row: Row, is_on: bool) -> float:
    """A candidate that is wrong or unsupported has no time, and a rule is charged for the other one instead."""
    return float((row["on_us"] or row["off_us"]) if is_on else (row["off_us"] or row["on_us"]))


def total_us(rows: Sequence[Row], sides: Sequence[bool]) -> float:
    return sum(time_us(row, is_on) for row, is_on in zip(rows, sides))


def describe(name: str, us: float) -> str:
    return f"{name} {us:9.1f} us" if us else f"{name} {'not valid':>12}"


def report_choices(target: Target, family: str, rows: Sequence[Row]) -> None:
    off, on = FAMILIES[family]
    for row in rows:
        print(
            f"{'':10}{row['shape']:62} {describe(off, row['off_us'])}, {describe(on, row['on_us'])}:"
            f" {FAMILIES[family][row['is_on']]:6} after {row['pairs']:2} pairs, {row['cold_ms']:.0f} ms"
        )
    rules = {f"always {off}": False, f"always {on}": True}
    if family == "conv2d":
        is_on = target.measure("small-probe")[0]["is_on"]
        rules[f"the small-probe rule ({FAMILIES[family][is_on]})"] = bool(is_on)
    best = total_us(rows, [row["on_us"] < row["off_us"] for row in rows])
    peers = ", ".join(f"{name} {total_us(rows, [side] * len(rows)) / best:.3f}" for name, side in rules.items())
    common.report(
        f"{target.label}, {len(rows)} {family} shapes: the chosen paths' total",
        total_us(rows, [row["is_on"] for row in rows]) / best,
        "of the best",
        at_most=1.03,
        detail=peers,
    )


def bench_choices(target: Target, seconds: float) -> None:
    cold_ms: list[float] = []
    cached: list[Row] = []
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as folder:
            *rows, last = target.measure(
                "choices", Path(folder, "tune.txt"), seconds, family, *shapes_of(target, family)
            )
        report_choices(target, family, rows)
        cold_ms += [row["cold_ms"] for row in rows]
        cached.append(last)
    common.report(
        f"{target.label}: a cold decision, shaders compiled, median",
        statistics.median(cold_ms),
        "ms",
        at_most=150 if target.is_gpu else None,
        detail=f"from {min(cold_ms):.0f} to {max(cold_ms):.0f} ms, with writing the cache",
    )
    slowest = {key: max(row[key] for row in cached) for key in cached[0]}
    common.report(
        f"{target.label}: a cached decision",
        slowest["later_us"],
        "us",
        at_most=5,
        detail=f"{slowest['first_us']:.2f} us the first time, after {slowest['open_ms']:.1f} ms to open the tuner",
    )


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    loop = "import os, sys\nos.sched_setaffinity(0, [int(sys.argv[1])])\nparent = os.getppid()\n"
    loop += "while os.getppid() == parent: sum(range(100000))"
    loops = [subprocess.Popen([sys.executable, "-c", loop, str(core)]) for core in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for child in loops:
            child.kill()
            child.wait()


def bench_trials(target: Target, count: int) -> None:
    whole, four_fifths = target.trial_shape.format(5), target.trial_shape.format(4)
    with busy_cores():
        (same,) = target.measure("trials", count, whole, whole)
    common.report(
        f"{target.label}: switches between identical candidates, every core busy",
        same["switches"],
        f"of {count}",
        at_most=count / 100,
        detail=f"medians of five switch in {same['usual_switches']}",
    )
    (faster,) = target.measure("trials", count, whole, four_fifths)
    common.report(
        f"{target.label}: a candidate with 20% less work is found",
        faster["switches"],
        f"of {count}",
        at_least=count * 0.95,
        detail=f"it takes {faster['ratio']:.3f} of the time; medians of five find it in {faster['usual_switches']}",
    )


def find_targets(prefix: Path | None, only: str | None) -> list[Target]:
    if prefix and only == "CPU":
        return [Target("CPU", prefix, "CPU", common.builds.NO_VULKAN, False, SMALL_TRIAL)]
    if prefix:
        target = Target("", prefix, "", {}, True, "w=128,h=128,ic=128,oc=128,k=3,n={}")
        gpus = [device for device in target.ggscope("devices")["devices"] if device["type"] in ("gpu", "igpu")]
        if not gpus:
            sys.exit(f"{prefix} has no GPU")
        target.device = gpus[0]["name"]
        target.label = f"{gpus[0]['name']} ({gpus[0]['description']})"
        return [target]

    build = common.builds.Build(common.builds.DEFAULT)
    if not build.is_installed():
        common.skip("tune", f"{build.name} is not installed")
        return []
    vulkan = common.builds.vulkan_environment(build.lavapipe())
    vulkan["MESA_SHADER_CACHE_DIR"] = str(common.builds.DEPS / "shader-cache")
    # ggml spins on one core while it waits, so a thread for every core would make even a quiet machine busy.
    vulkan["LP_NUM_THREADS"] = str(max(1, len(os.sched_getaffinity(0)) - 1))
    return [
        Target("CPU", build.prefix, "CPU", common.builds.NO_VULKAN, False, SMALL_TRIAL),
        Target("lavapipe", build.prefix, "Vulkan0", vulkan, False, SMALL_TRIAL),
    ]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="of exhaustive timing for each shape")
    parser.add_argument("--trials", type=int, default=200, help="of each noise experiment; 0 leaves them out")
    parser.add_argument("--only", help="CPU or lavapipe; the first also goes with --ggml")
    options = parser.parse_args()
    for target in find_targets(options.ggml, options.only):
        if options.only not in (None, target.label):
            continue
        bench_choices(target, options.seconds)
        if options.trials:
            bench_trials(target, options.trials)


if __name__ == "__main__":
    main()
