"""What `ggscope run` gains beside all-im2col and all-direct, and what it costs.

Without --ggml it runs a scaled-down network on lavapipe, and stable-diffusion.cpp on the CPU; with it, the full
network on that build's GPU.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import common

NET = common.BUILD / "tests/conv-net"
MIB = 1 << 20


@dataclass
class Target:
    label: str
    prefix: Path
    device: str
    env: dict[str, str]
    size: Sequence[int]  # conv-net's side, divisor, steps and runs
    trace_options: Sequence[str] = ()


def ggscope(*words: object, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> common.Run:
    return common.run([common.PROGRAM, *words], env, cwd)


def tune(trace: Path, cache: Path, ggml: Path, device: str, env: Mapping[str, str]) -> list[dict[str, Any]]:
    words = ["tune", "conv2d", "--workload", trace, "--ggml", ggml, "-b", device, "--cache", cache, "--output", "json"]
    return list(json.loads(ggscope(*words, env=env).stdout)["choices"])


def largest_error(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> float:
    """Of the sampled outputs, as a share of their root mean square."""
    errors = []
    for name in ("noise", "picture"):
        size = statistics.fmean(value**2 for value in theirs[name]) ** 0.5
        errors += [abs(a - b) / size for a, b in zip(ours[name], theirs[name])]
    return float(max(errors))


def bench_network(target: Target, folder: Path, rounds: int) -> None:
    modules = next(target.prefix.rglob("libggml-cpu*"), None)
    base = next(target.prefix.rglob("libggml-base.so*"), None)
    if not modules or not base:
        sys.exit(f"{target.prefix} has no shared ggml")
    env, cwd = target.env | {"LD_LIBRARY_PATH": str(base.parent)}, modules.parent  # ggml looks there for modules
    trace, cache = folder / "net.trace", folder / "net.txt"

    def net(path: str) -> list[object]:
        return [NET, target.device, path, *target.size]

    # A GPU idles while shaders compile, and would begin the trace at a low clock.
    common.run([*net("im2col")[:-1], 0], env, cwd)
    ggscope("trace", *target.trace_options, "--save", trace, "--", *net("im2col"), env=env, cwd=cwd)
    choices = tune(trace, cache, target.prefix, target.device, target.env)
    for choice in choices:
        times = " ".join(f"{each['name']} {each['median_us'] or 0:9.1f} us," for each in choice["candidates"])
        traced, name = choice["traced_run_us"]["im2col"] or 0, choice["choice"] if choice["advised"] else "no advice"
        print(f"{'':10}{choice['shape']:44} traced {traced:9.1f} us, {times} {name}")

    run = [common.PROGRAM, "run", "--cache", cache, "--"]
    commands = {"all-im2col": net("im2col"), "all-direct": net("direct"), "run": [*run, *net("im2col")]}
    runs: dict[str, list[common.Run]] = {name: [] for name in commands}
    for index in range(rounds):
        for name in sorted(commands, reverse=index % 2 == 1):
            runs[name].append(common.run(commands[name], env, cwd))
    said = {name: [json.loads(each.stdout) for each in runs[name]] for name in commands}
    ms = {name: statistics.median(time for each in said[name] for time in each["ms"]) for name in commands}

    for name, (first, *_) in said.items():
        medians = [statistics.median(each["ms"]) for each in said[name]]
        detail = f"{min(medians):.4g} to {max(medians):.4g} in {rounds} processes; "
        detail += f"compute buffer {first['compute_bytes'] / MIB:.1f} MiB"
        common.report(f"{target.label}, {name}", ms[name], "ms", detail=detail)
    swapped = re.search(r"swapped .*", runs["run"][0].stderr)
    common.report(
        f"{target.label}: run beside the better of the two",
        ms["run"] / min(ms["all-im2col"], ms["all-direct"]),
        "of its time",
        # Where one path wins at every shape, `run` can at best equal it.
        at_most=1 if len({choice["choice"] for choice in choices if choice["advised"]}) > 1 else None,
        detail=f"{swapped[0] if swapped else ''} of {len(choices)}",
    )
    errors = [largest_error(said["run"][0], said[name][0]) for name in ("all-im2col", "all-direct")]
    common.report(
        f"{target.label}: run's outputs differ from im2col's by",
        errors[0],
        "of their size",
        detail=f"from direct's by {errors[1]:.2g}",
    )

    def median(name: str, key: str) -> float:
        return float(statistics.median(each[key] for each in said[name]))

    added_ms = median("run", "building_ms") - median("all-im2col", "building_ms")
    common.report(
        f"{target.label}: run adds to building the graphs",
        100 * added_ms / (ms["run"] * target.size[3]),
        "% of the time",
        at_most=0.5,
        detail=f"{1e3 * added_ms / median('run', 'convolutions'):.2f} us a convolution, and"
        f" {median('run', 'first_building_ms') - median('all-im2col', 'first_building_ms'):.1f} ms once",
    )


def bench_stable_diffusion(folder: Path, rounds: int) -> None:
    site = common.builds.site_packages(common.builds.STABLE_DIFFUSION)
    if not site:
        common.skip("stable-diffusion.cpp", "it is not installed")
        return
    venv, trace, cache, empty = site.parents[2], folder / "sd.trace", folder / "sd.txt", folder / "empty.txt"
    model = common.upscaler.write(folder / "model.safetensors")
    words = [venv / "bin/python", common.upscaler.__file__, model, 16]
    ggscope("trace", "--save", trace, "--", *words, folder / "traced.rgb")
    choices = tune(trace, cache, venv, "CPU", {})
    empty.touch()
    # Where im2col wins everywhere nothing is swapped, so the picture is compared with direct forced.
    forced = folder / "forced.txt"
    forced.write_text(cache.read_text().replace("choice=im2col", "choice=direct"))
    said = ggscope("run", "--cache", forced, "--", *words, folder / "forced.rgb").stderr
    swapped = re.search(r"swapped .*", said)

    before: dict[str, list[object]] = {
        "alone": [],
        "empty": [common.PROGRAM, "run", "--cache", empty, "--"],
        "run": [common.PROGRAM, "run", "--cache", cache, "--"],
    }
    runs: dict[str, list[common.Run]] = {name: [] for name in before}
    for index in range(rounds):
        for name in sorted(before, reverse=index % 2 == 1):
            runs[name].append(common.run([*before[name], *words, folder / f"{name}.rgb"]))
    seconds = {name: sorted(each.cpu_seconds for each in runs[name]) for name in before}

    def report_time(what: str, name: str) -> None:
        ranges = ", ".join(f"{each} {seconds[each][0]:.3f} to {seconds[each][-1]:.3f} s" for each in ("alone", name))
        peaks = " and ".join(f"{runs[each][0].peak_bytes / MIB:.0f}" for each in ("alone", name))
        ratio = statistics.median(seconds[name]) / statistics.median(seconds["alone"])
        common.report(
            f"stable-diffusion.cpp under run, {what}",
            ratio,
            "of its processor time",
            detail=f"{ranges}; peaks {peaks} MiB",
        )

    report_time("nothing cached", "empty")
    report_time(f"direct at {sum(choice['choice'] == 'direct' for choice in choices)} of {len(choices)} shapes", "run")
    pixels = [(folder / f"{name}.rgb").read_bytes() for name in ("alone", "forced")]
    differences = [abs(a - b) for a, b in zip(*pixels)]
    detail = f"{sum(map(bool, differences))} of {len(differences)} values differ; {swapped[0] if swapped else said}"
    common.report("stable-diffusion.cpp: the picture differs by", max(differences), "of 255", at_most=1, detail=detail)


def find_target(prefix: Path | None) -> Target | None:
    if prefix:
        devices = json.loads(ggscope("devices", "--ggml", prefix, "--output", "json").stdout)["devices"]
        gpu = next((device for device in devices if device["type"] in ("gpu", "igpu")), None)
        if not gpu:
            sys.exit(f"{prefix} has no GPU")
        return Target(f"{gpu['name']} ({gpu['description']})", prefix.resolve(), gpu["name"], {}, (64, 1, 20, 3))
    build = common.builds.Build(common.builds.DEFAULT)
    if not build.is_installed():
        return None
    env = common.builds.vulkan_environment(build.lavapipe())
    env["MESA_SHADER_CACHE_DIR"] = str(common.builds.DEPS / "shader-cache")
    env["LP_NUM_THREADS"] = str(max(1, len(os.sched_getaffinity(0)) - 1))
    return Target("lavapipe", build.prefix, "Vulkan0", env, (8, 32, 2, 8))


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of each command")
    parser.add_argument("--size", type=int, nargs=4, metavar="N", help="the side, divisor, steps and runs of conv-net")
    parser.add_argument(
        "--counts", action="store_true", help="trace the network without times, so no choice is checked"
    )
    parser.add_argument("--only", choices=("network", "stable-diffusion"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "stable-diffusion":
            target = find_target(options.ggml)
            if target and NET.exists():
                target.size = options.size or target.size
                target.trace_options = ["--counts"] * options.counts
                bench_network(target, Path(folder), options.rounds)
            else:
                common.skip("run", f"{common.builds.DEFAULT} is not installed, which conv-net is linked against")
        if options.only != "network" and not options.ggml:
            bench_stable_diffusion(Path(folder), 3 * options.rounds)


if __name__ == "__main__":
    main()
