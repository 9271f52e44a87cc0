"""`ggscope table` on llama.cpp's result files, beside a bare pass of Python's csv.DictReader."""

from __future__ import annotations

import csv
import gzip
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import common

SOURCE = common.builds.UPSTREAM_OPS / "current"
ROUNDS = 7
SCALE = 10
MIB = 1 << 20


def unpack(folder: Path) -> None:
    folder.mkdir()
    for packed in SOURCE.glob("*.csv.gz"):
        with gzip.open(packed) as source, (folder / packed.stem).open("wb") as target:
            shutil.copyfileobj(source, target)


def with_more_backends(line: bytes, copy: int) -> bytes:
    return line.rstrip()[:-1] + b'-%d"\n' % copy


def with_more_cases(line: bytes, copy: int) -> bytes:
    return line.replace(b'","support",', b',copy=%d","support",' % copy)


def enlarge(source: Path, folder: Path, change: Callable[[bytes, int], bytes]) -> None:
    """Every copy of a row is a new answer to remember. Rows are streamed, since a child inherits our peak memory."""
    folder.mkdir()
    for file in source.iterdir():
        for copy in range(SCALE):
            with file.open("rb") as lines, (folder / f"{copy}-{file.name}").open("wb") as target:
                target.write(next(lines))
                target.writelines(change(line, copy) for line in lines)


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def dict_reader_seconds(folder: Path) -> float:
    """The loop alone: Python's start-up is not held against it."""
    start = time.perf_counter()
    for file in folder.iterdir():
        with file.open(newline="", encoding="utf-8") as text:
            for _ in csv.DictReader(text):
                pass
    return time.perf_counter() - start


def table(folder: Path) -> common.Run:
    return common.run([common.PROGRAM, "table", folder])


def measure_speed(folder: Path) -> None:
    rounds = [(table(folder).seconds, dict_reader_seconds(folder)) for _ in range(ROUNDS)]
    ours, peer = (statistics.median(times) for times in zip(*rounds))
    detail = f"{size_of(folder) / 1e6:.1f} MB in {ours * 1e3:.1f} ms against {peer * 1e3:.0f} ms"
    common.report("table, speed over csv.DictReader", peer / ours, "x", at_least=10, detail=detail)


def measure_growth(small: Path, large: Path, what: str) -> None:
    small_runs, large_runs = zip(*[(table(small), table(large)) for _ in range(ROUNDS)])
    seconds = common.median_seconds(large_runs)
    growth = seconds / size_of(large) / (common.median_seconds(small_runs) / size_of(small))
    detail = f"{size_of(large) / 1e6:.0f} MB in {seconds * 1e3:.0f} ms; 1 is linear"
    common.report(f"table with {SCALE} times the {what}, time per byte", growth, "x", at_most=1.2, detail=detail)
    peak = max(each.peak_bytes for each in large_runs)
    common.report(f"table with {SCALE} times the {what}, peak memory", peak / MIB, "MiB", at_most=64)


def main() -> None:
    if common.parser(__doc__).parse_args().ggml:
        return
    if not SOURCE.is_dir():
        common.skip("table", f"it needs llama.cpp's docs/ops/*.csv, gzipped, in {SOURCE}")
        return
    with tempfile.TemporaryDirectory(prefix="ggscope-bench-") as scratch:
        small, large = Path(scratch) / "small", Path(scratch) / "large"
        unpack(small)
        measure_speed(small)
        for what, change in (("backends", with_more_backends), ("cases", with_more_cases)):
            enlarge(small, large, change)
            measure_growth(small, large, what)
            shutil.rmtree(large)


if __name__ == "__main__":
    main()
