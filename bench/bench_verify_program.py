#!/usr/bin/env python3
"""Times `ggscope verify -- llama-bench` on a prompt of 512 and 32 generated tokens, beside the unchecked run."""

from __future__ import annotations

import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import common

LARGE = (22, 2048, 5632, 32000)  # 1.26 B parameters
MIB = 1 << 20


def q8_0_bytes(rows: int, columns: int) -> int:
    return rows * columns // common.make_model.BLOCK_WEIGHTS * common.make_model.BLOCK_BYTES


def run_both(words: list[object], env: Mapping[str, str]) -> tuple[common.Run, common.Run]:
    """A time counts only if every output of every node was compared."""
    alone = common.run(words, env)
    checked = common.run([common.PROGRAM, "verify", "--", *words], env)
    if not re.search(r"No node went wrong: 100% of \d+ nodes and 100% of their outputs", checked.stderr):
        sys.exit(f"the run was not checked whole:\n{checked.stderr[-3000:]}")
    return alone, checked


def describe(alone: common.Run, checked: common.Run) -> str:
    nodes = re.findall(r"of (\d+) nodes", checked.stderr)[0]
    return (
        f"{nodes} nodes in {checked.seconds:.1f} s ({checked.cpu_seconds:.1f} s of CPU) against {alone.seconds:.1f} s"
    )


def report_memory(what: str, alone: common.Run, checked: common.Run, largest_bytes: int) -> None:
    added = checked.peak_bytes - alone.peak_bytes
    detail = f"{added / MIB:.0f} MiB on top of {alone.peak_bytes / MIB:.0f}, and a tensor of {largest_bytes / MIB:.0f}"
    common.report(
        f"{what}, added memory over the largest tensor", added / largest_bytes, "times", at_most=8, detail=detail
    )


def llama_bench(prefix: Path, model: Path, *options: object) -> list[object]:
    return [prefix / "bin/llama-bench", "-m", model, "--no-warmup", *options]


def on_gpu(prefix: Path, model: Path) -> None:
    words = llama_bench(prefix, model, "-ngl", 99, "-p", 512, "-n", 32, "-r", 1)
    common.run(words)  # fills the driver's cache of compiled kernels
    alone, checked = run_both(words, {})
    common.report("verify a program on the GPU", checked.seconds, "s", at_most=60, detail=describe(alone, checked))
    # The mapped model is the program's peak, and is unmapped before the first graph.
    alone, checked = run_both([*llama_bench(prefix, model, "-ngl", 99, "-p", 512, "-n", 1, "-r", 1), "-mmp", 0], {})
    report_memory("verify a program on the GPU", alone, checked, q8_0_bytes(LARGE[3], LARGE[1]))


def on_cpu(name: str, model: Path, largest_bytes: int) -> None:
    prefix = common.builds.Build(common.builds.DEFAULT).prefix
    what = f"verify {name} on the CPU"
    alone, checked = run_both(llama_bench(prefix, model, "-p", 512, "-n", 32, "-r", 1), common.builds.NO_VULKAN)
    common.report(
        f"{what}, time over the unchecked run's",
        checked.seconds / alone.seconds,
        "times",
        at_most=5,
        detail=describe(alone, checked),
    )
    report_memory(what, alone, checked, largest_bytes)


def measure_growth(model: Path) -> None:
    prefix = common.builds.Build(common.builds.DEFAULT).prefix
    short, long = (
        run_both(llama_bench(prefix, model, "-p", 0, "-n", 64, "-r", repeats), common.builds.NO_VULKAN)[1].peak_bytes
        for repeats in (1, 50)
    )
    detail = f"{long / MIB:.1f} MiB after 3,200 tokens and {short / MIB:.1f} after 64"
    common.report(
        "verify a program, peak memory of a long run over a short one's",
        long / short,
        "times",
        at_most=1.05,
        detail=detail,
    )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--large", action="store_true", help="run the model of 1.26 B parameters on the CPU too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        large, small = Path(folder) / "large.gguf", Path(folder) / "small.gguf"
        if options.ggml or options.large:
            common.make_model.write(large, *LARGE)
        if options.ggml:
            on_gpu(options.ggml, large)
            return
        if options.large:
            on_cpu("1.26 B parameters", large, q8_0_bytes(LARGE[3], LARGE[1]))
        if common.models.smollm2("Q8_0").exists():
            on_cpu("SmolLM2-135M", common.models.smollm2("Q8_0"), q8_0_bytes(49152, 576))
        else:
            common.skip("verify SmolLM2-135M on the CPU", "tools/setup.py smollm2 makes it")
        common.make_model.write(small, 2, 256, 512, 512)
        measure_growth(small)


if __name__ == "__main__":
    main()
