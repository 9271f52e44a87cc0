"""`ggscope perf` beside Debian's `test-backend-ops perf`, and how often --against errs on a busy machine."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import common

# The peer's own cases: a token's and a small batch's products, attention, and ops that are bound by memory.
PEER_CASES = {
    "MUL_MAT": r"type_a=(f16|q4_0|q8_0|q4_K),type_b=f32,m=4096,n=(1|8),k=14336,",
    "FLASH_ATTN_EXT": r"^hsk=64,hsv=64,nh=8,nr23=\[8,1\],kv=7680,nb=1,.*type_K=f16",
    "ADD": r"^type=f32,ne=\[4096,1,1,1\],nr=\[1,512,1,1\]",
    "SOFT_MAX": r"ne=\[(1024,1024,10|256,256,20),1\]",
}
PEER_LINE = re.compile(r"^ +(\w+\(.*\)): +\d+ runs - +([\d.]+) us/run", re.MULTILINE)


def rows_of(run: common.Run) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(run.stdout)))


def case_options(cases: Sequence[str]) -> list[str]:
    return [word for case in cases for word in ("--case", case)]


def run_peer(build: common.builds.Build, device: str, env: Mapping[str, str], times: dict[str, list[float]]) -> float:
    """Adds each case's mean time in microseconds, which its CSV lacks. Gives the seconds that it took."""
    pattern = "|".join(f"({each})" for each in PEER_CASES.values())
    words = [build.program("test-backend-ops"), "perf", "-b", device, "-o", ",".join(PEER_CASES), "-p", pattern]
    run = common.run([*build.launcher, *words], env, build.modules, statuses=(0, 1))
    lines = PEER_LINE.findall(run.stdout)
    for case, time in lines:
        times.setdefault(case, []).append(float(time))
    # It lists some cases twice, and ggscope runs those once.
    return run.seconds * len(times) / max(len(lines), 1)


def report_distances(what: str, ratios: Sequence[float], at_most: float | None) -> None:
    distances = [100 * abs(ratio - 1) for ratio in ratios]
    detail = f"median {statistics.median(distances):.1f}%, {sum(each <= 5 for each in distances)} of {len(ratios)}"
    common.report(what, max(distances), "%", at_most=at_most, detail=f"{detail} cases within 5%")


def compare_with_peer(device: str, threads: int | None, peer_runs: int, env: Mapping[str, str]) -> None:
    build = common.builds.Build(common.builds.TESTER)
    if not build.is_installed():
        common.skip("perf beside test-backend-ops", "tools/setup.py tester fetches the peer")
        return
    threads = min(threads or common.TESTER_THREADS, common.TESTER_THREADS)
    peer_env = {**env, "OMP_THREAD_LIMIT": str(threads)}
    peer_times: dict[str, list[float]] = {}
    peer_seconds = run_peer(build, device, peer_env, peer_times)
    if not peer_times:
        common.skip(f"perf beside test-backend-ops on {device}", "Debian's build has no such device")
        return
    words = [*build.launcher, common.PROGRAM, "--ggml", build.prefix, "perf", "-b", device, "--output", "csv"]
    words += ["--threads", threads, *case_options(list(peer_times))]
    first = common.run(words, env)
    runs = {"default": common.run(words, env), "alike": common.run([*words, "--cached", "--clock", "host"], env)}
    for _ in range(peer_runs - 1):
        peer_seconds = min(peer_seconds, run_peer(build, device, peer_env, peer_times))
    theirs = {case: min(times) for case, times in peer_times.items()}  # other work only ever adds time
    ours = {
        name: {f"{row['op_name']}({row['op_params']})": float(row["median_us"]) for row in rows_of(run)}
        for name, run in runs.items()
    }
    for case, time in theirs.items():
        alike, default = (ours[name][case] / time for name in ("alike", "default"))
        each = " ".join(f"{one:.2f}" for one in peer_times[case])
        print(f"{'':8}ours {alike:.3f} alike and {default:.3f} by default of {each} us: {case[:70]}")
    if repeats := [times[-1] / times[0] for times in peer_times.values() if len(times) > 1]:
        report_distances(f"test-backend-ops on {device}, largest distance from itself", repeats, None)
    ratios = [ours["alike"][case] / time for case, time in theirs.items()]
    report_distances(f"perf --cached --clock host on {device}, largest distance from test-backend-ops", ratios, 5)
    common.report(
        f"perf on {device}, time over test-backend-ops's",
        runs["default"].seconds / peer_seconds,
        "times",
        at_most=0.1,
        detail=f"{runs['default'].seconds:.2f} s against {peer_seconds:.1f} s; {runs['alike'].seconds:.2f} s with"
        f" --cached, and {first.seconds:.2f} s the first time, with the peaks",
    )


def varied_cases(count: int) -> list[str]:
    """Products with cold and with cached weights, and two ops on activations; from 5 to 300 microseconds or so."""
    kinds = [
        "MUL_MAT(type_a=q8_0,m={rows},n=1,k=4096)",
        "MUL_MAT(type_a=q4_0,m={rows},n=8,k=256)",
        "RMS_NORM(ne=[1024,{rows},1,1])",
        "SOFT_MAX(ne=[512,{rows},1,1])",
    ]
    return [kinds[i % len(kinds)].format(rows=32 + i // len(kinds)) for i in range(count)]


@contextlib.contextmanager
def busy_machine(process_count: int) -> Iterator[None]:
    """Processes that work through memory in bursts of random length."""
    work = (
        "import random, time\n"
        "data = bytearray(64 << 20)\n"
        "while True:\n"
        "    end = time.monotonic() + random.random() / 5\n"
        "    while time.monotonic() < end: data.count(1)\n"
        "    time.sleep(random.random() / 20)\n"
    )
    children = [subprocess.Popen([sys.executable, "-c", work]) for _ in range(process_count)]
    try:
        yield
    finally:
        for child in children:
            child.kill()
            child.wait()


def changes(words: Sequence[object], count: int, env: Mapping[str, str]) -> tuple[list[str], str]:
    run = common.run([common.PROGRAM, *words, *case_options(varied_cases(count)), "--output", "csv"], env)
    rows = rows_of(run)
    if uncompared := [row for row in rows if not row["change"]]:
        sys.exit(f"{len(uncompared)} cases were not compared, such as {uncompared[0]}")
    noisy = sum("noisy" in row["detail"] for row in rows)
    ratio = statistics.median(float(row["ratio"]) for row in rows)
    detail = f"median ratio {ratio:.3f}, {noisy} too noisy to tell, {run.seconds / count:.2f} s each"
    detail += f", load {os.getloadavg()[0]:.1f}"
    return [row["change"] for row in rows], detail


def count_errors(count: int, threads: int | None, folder: Path, env: Mapping[str, str]) -> None:
    prefix = common.builds.Build(common.builds.DEFAULT).prefix
    words = ["--ggml", prefix, "perf", "-b", "CPU", "--against", prefix, *(["--threads", threads] if threads else [])]
    found, detail = changes(words, count, env)
    false_count = count - found.count("same")
    detail = f"{false_count} of {count}; {detail}"
    common.report("perf --against itself, false changes", 200 * false_count / count, "in 200", at_most=1, detail=detail)

    # The test backend hands each node to the real CPU backend, and in the slower build then waits a tenth as long.
    slower = folder / "slower"
    slower.symlink_to(prefix)
    faulty = {"GGML_BACKEND_PATH": str(common.BUILD / "libggscope-test-backend.so")}
    faulty["GGSCOPE_TEST_BACKEND"] = "BLAS"  # so that it is timed as a processor is, and not as a GPU
    faulty |= {"GGSCOPE_TEST_FAULT": "drag:*:10", "GGSCOPE_TEST_FAULT_BUILD": slower.name}
    found, detail = changes(
        ["--ggml", slower, "perf", "-b", "Test0", "--against", prefix], count // 2, {**env, **faulty}
    )
    share = 100 * found.count("slower") / len(found)
    detail = f"{found.count('slower')} of {len(found)}; {detail}"
    common.report("perf --against, 10% regressions found", share, "in 100", at_least=95, detail=detail)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--only", choices=["peer", "errors"], help="one half of it")
    parser.add_argument("--device", default="CPU", help="beside the peer; Vulkan0 needs Debian's Vulkan module")
    parser.add_argument("--threads", type=int, help="beside the peer, at most its own: half the processors")
    parser.add_argument("--peer-runs", type=int, default=2, help="with two, it is also compared with itself")
    parser.add_argument("--comparisons", type=int, default=200)
    parser.add_argument("--load", type=int, default=len(os.sched_getaffinity(0)), help="processes to keep it busy")
    arguments = parser.parse_args()
    if arguments.ggml:
        common.skip("perf", "its peer is Debian's build: see --device")
        return
    with tempfile.TemporaryDirectory() as folder:
        env = {"XDG_CACHE_HOME": folder, **(common.builds.NO_VULKAN if arguments.device == "CPU" else {})}
        if arguments.only != "errors":
            compare_with_peer(arguments.device, arguments.threads, arguments.peer_runs, env)
        if arguments.only != "peer":
            with busy_machine(arguments.load):
                count_errors(arguments.comparisons, arguments.threads, Path(folder), env)


if __name__ == "__main__":
    main()
