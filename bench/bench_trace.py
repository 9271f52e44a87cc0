"""What tracing costs llama-bench, beside the untraced run. With --ggml on a GPU, also whether the trace is right."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import common

MODES = {"default": [], "--counts": ["--counts"], "--step": ["--step"]}
MIB = 1 << 20
SMALL, LARGE = (22, 2048, 5632, 32000), (32, 4096, 11008, 32000)

# The op that each of the CUDA backend's kernels serves in a llama model, by a part of the kernel's name.
CUDA_KERNELS = {
    "flash_attn": "FLASH_ATTN_EXT",
    "mul_mat": "MUL_MAT",
    "quantize_q8_1": "MUL_MAT",
    "gemm": "MUL_MAT",
    "rms_norm": "RMS_NORM",
    "rope": "ROPE",
    "soft_max": "SOFT_MAX",
    "set_rows": "SET_ROWS",
    "get_rows": "GET_ROWS",
    "cpy": "CONT",
    "op_add": "ADD",
    "gated": "SWIGLU",
}


@dataclass
class Decoding:
    """One llama-bench command, run in different ways."""

    words: Sequence[object]
    folder: Path

    def run(self, mode: str | None = None, env: Mapping[str, str] | None = None) -> common.Run:
        tracer = [common.PROGRAM, "trace", "--save", self.folder / "run.trace", *MODES[mode], "--"] if mode else []
        return common.run([*tracer, *self.words, "-o", "json"], env)

    def report(self) -> Any:
        return json.loads(common.run([common.PROGRAM, "report", self.folder / "run.trace", "--output", "json"]).stdout)


def token_us(run: common.Run) -> float:
    """The time of a token in the median repetition."""
    result = json.loads(run.stdout)[0]
    return float(statistics.median(result["samples_ns"]) / result["n_gen"] / 1000)


def measure_cost(name: str, decoding: Decoding, limits: Mapping[str, float | None], rounds: int) -> float:
    """Runs the modes in turn, round after round, and compares each with the untraced run of its round. The order
    rotates, so that a machine that warms up or slows down favours none."""
    modes = [None, *limits]
    orders = [modes[turn % len(modes) :] + modes[: turn % len(modes)] for turn in range(rounds)]
    runs = [{mode: decoding.run(mode) for mode in order} for order in orders]
    untraced_us = statistics.median(token_us(each[None]) for each in runs)
    for mode, limit in limits.items():
        ratios = sorted(token_us(each[mode]) / token_us(each[None]) for each in runs)
        low, high = common.median_interval(ratios)
        detail = f"{low:.3f} to {high:.3f} from {rounds} rounds; untraced, {untraced_us:.0f} us a token"
        if limit is not None and low <= limit < high:
            detail += "; too noisy to be sure"
        common.report(f"{name}, {mode}", statistics.median(ratios), "times the untraced", at_most=limit, detail=detail)
    return untraced_us


def resident_bytes(decoding: Decoding, mode: str | None) -> int:
    """The program's memory late in its run. Its peak comes while it loads, and would hide the tracer's."""
    id_file = decoding.folder / "pid"
    id_file.unlink(missing_ok=True)
    announced = Decoding(["sh", "-c", 'echo $$ >"$0"; exec "$@"', id_file, *decoding.words], decoding.folder)
    samples = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(announced.run, mode)
        while not running.done():
            with contextlib.suppress(OSError, ValueError):
                pages = Path(f"/proc/{int(id_file.read_text())}/statm").read_text().split()[1]
                samples.append(int(pages) * os.sysconf("SC_PAGE_SIZE"))
            time.sleep(0.01)
        running.result()
    return statistics.median_high(samples[len(samples) * 2 // 3 :])


def measure_memory(name: str, decoding: Decoding) -> None:
    untraced = resident_bytes(decoding, None)
    for mode in ("default", "--counts"):
        added = (resident_bytes(decoding, mode) - untraced) / MIB
        common.report(f"{name}, {mode}, added memory", added, "MiB", at_most=32, detail=f"to {untraced // MIB} MiB")


def witness(decoding: Decoding, env: Mapping[str, str]) -> list[tuple[str, int, float]]:
    """Names, counts and microseconds from bench/trace_peer.c."""
    run = decoding.run(env={"LD_PRELOAD": str(common.BUILD / "libggscope-trace-witness.so"), **env})
    lines = re.findall(r"^witness (\d+) (\d+) (.*)$", run.stderr, re.MULTILINE)
    return [(name, int(count), int(elapsed_ns) / 1000) for count, elapsed_ns, name in lines]


def compare_times(name: str, report: Any, device: str, peer: Counter[str], peer_name: str) -> None:
    ours = {row["op"]: row["total_us"] for row in report["ops"] if row["target"] == device}
    for op, peer_us in peer.most_common():
        our_us = ours.get(op, 0)
        if peer_us > 0.05 * sum(peer.values()) or our_us > 0.05 * sum(ours.values()):
            detail = f"{our_us:.0f} us against {peer_us} us, {peer_us / sum(peer.values()):.0%} of its time"
            gap = 100 * abs(our_us / peer_us - 1)
            common.report(f"{name}, {op} against {peer_name}", gap, "% apart", at_most=15, detail=detail)


def compare_launches(name: str, decoding: Decoding, device: str, expected: int, keys: Sequence[str]) -> Any:
    """Gives the default mode's report."""
    for mode in ("--counts", "default"):
        decoding.run(mode)
        report = decoding.report()
        seen = sum(row[key] for row in report["targets"] if row["target"] == device for key in keys)
        detail = f"{seen} against {expected}"
        common.report(f"{name}, {mode}, launches", abs(seen - expected), "off the witness", at_most=0, detail=detail)
    return report


def check_vulkan(name: str, decoding: Decoding, device: str, untraced_us: float) -> None:
    expected = sum(count for _, count, _ in witness(decoding, {}))
    compare_launches(name, decoding, device, expected, ["launches", "transfers"])
    logged = decoding.run(env={"GGML_VK_PERF_LOGGER": "1"})
    common.report(f"{name}, GGML_VK_PERF_LOGGER", token_us(logged) / untraced_us, "times the untraced")


def check_cuda(name: str, decoding: Decoding, device: str, cupti: str) -> None:
    kernels = witness(decoding, {"WITNESS_CUPTI": cupti})
    if not kernels:
        common.skip(f"{name}, against the witness", f"it saw no kernel with {cupti}; name another with --cupti")
        return
    report = compare_launches(name, decoding, device, sum(count for _, count, _ in kernels), ["launches"])
    times: Counter[str] = Counter()
    for kernel, _, elapsed_us in kernels:
        times[next((op for part, op in CUDA_KERNELS.items() if part in kernel), kernel)] += round(elapsed_us)
    compare_times(name, report, device, times, "CUPTI")


def utilisation(decoding: Decoding) -> float | None:
    """The share of an untraced run in which NVIDIA's driver saw the GPU at work. Nothing in the program is touched."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=50"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as sampler:
        decoding.run()
        sampler.terminate()
        shares = [int(word) / 100 for word in sampler.communicate()[0].split() if word.isdigit()]
    decoding_shares = [share for share in shares if share > 0.8 * max(shares)]  # the others are of loading
    return statistics.median(decoding_shares) if decoding_shares else None


def check_sum(name: str, decoding: Decoding, device: str, untraced_us: float) -> None:
    """Holds the sum of the ops' times to the untraced wall time, and to the device's busy time."""
    decoding.run("default")
    report = decoding.report()
    graphs = report["run"]["graphs"]
    ops_us = sum(row["total_us"] for row in report["ops"] if row["target"] == device and row["runs"]) / graphs
    detail = f"{ops_us:.0f} us a token against {untraced_us:.0f}"
    common.report(
        f"{name}, the ops' times", ops_us / untraced_us, "of the untraced wall time", at_most=1, detail=detail
    )
    busy_us = {}
    for kind, count, elapsed_us in witness(decoding, {"WITNESS_BUSY": "1"}):
        if kind == "busy" and count >= graphs // 2:  # a CUDA build may never replay
            busy_us["the witness"] = elapsed_us / min(count, graphs)
    if share := utilisation(decoding):
        busy_us["nvidia-smi"] = share * untraced_us
    for peer, peer_us in busy_us.items():
        what, detail = (
            f"{name}, the ops' times against the busy time by {peer}",
            f"{ops_us:.0f} us against {peer_us:.0f}",
        )
        common.report(what, 100 * abs(ops_us / peer_us - 1), "% apart", at_most=5, detail=detail)


def model(*sizes: int) -> Path:
    path = common.BUILD / "models" / f"llama-{'-'.join(map(str, sizes))}.gguf"
    if not path.exists():
        common.make_model.write(path, *sizes)
    return path


def on_gpu(options: argparse.Namespace, folder: Path) -> None:
    def decode(sizes: Sequence[int], tokens: int, repetitions: int) -> Decoding:
        words = [options.ggml / "bin/llama-bench", "-m", model(*sizes), "-ngl", 99, "-p", 0, *options.flags.split()]
        return Decoding([*words, "-n", tokens, "-r", repetitions], folder)

    # The graph changes every 256 tokens, so a long run includes what a change costs the tracer.
    long, short, rounds = decode(SMALL, 512, 2), decode(SMALL, 48, 1), options.rounds or 3
    short.run("--counts")  # also fills the driver's cache of compiled code
    gpu = next((each for each in short.report()["devices"] if each["type"] in ("gpu", "igpu")), None)
    if not gpu or not gpu["observer"]:
        common.skip("tracing on a GPU", gpu["why"] if gpu else f"{options.ggml} found no GPU")
        return
    device, name = gpu["name"], f"{gpu['name']} ({gpu['description']})"
    untraced_us = measure_cost(f"{name}, 1.26 B", long, {"default": 1.05, "--counts": 1.02}, rounds)
    check_sum(f"{name}, 1.26 B", long, device, untraced_us)
    if "short" not in options.skip:
        measure_cost(f"{name}, 1.26 B, 48 tokens", short, {"default": 1.10}, 2 * rounds + 1)
    if "large" not in options.skip:
        large_us = measure_cost(f"{name}, 7 B", decode(LARGE, 512, 2), {"default": 1.02}, rounds)
        check_sum(f"{name}, 7 B", decode(LARGE, 512, 1), device, large_us)
    if "checks" in options.skip:
        return
    checked = decode(SMALL, 300, 1)
    stepped = decode(SMALL, 16, 2).run("--step")
    common.report(f"{name}, --step", token_us(stepped) / untraced_us, "times the untraced")
    measure_memory(name, checked)
    if gpu["observer"] == "vulkan":
        check_vulkan(name, checked, device, untraced_us)
    elif gpu["observer"] == "cuda":
        check_cuda(name, checked, device, options.cupti)


def on_cpu(folder: Path, rounds: int) -> None:
    build = common.builds.Build(common.builds.DEFAULT)
    if not build.is_installed():
        common.skip("tracing on the CPU", f"{build.name} is not installed")
        return
    # Many small nodes, as in SmolLM2-135M but with a small vocabulary, are the hard case for a tracer.
    threads = min(2, len(os.sched_getaffinity(0)))
    words = [build.program("llama-bench"), "-m", model(30, 576, 1536, 2048), "-dev", "none", "-p", 0, "-t", threads]
    # One process differs from the next by more than its repetitions do, so many short runs resolve more than few long.
    decoding = Decoding([*words, "-n", 3, "-r", 7], folder)
    decoding.run()  # brings the model and the libraries into memory
    measure_cost("CPU, 0.12 B model", decoding, {"default": 1.03, "--counts": 1.03}, rounds)
    measure_memory("CPU, 0.12 B model", Decoding([*words, "-n", 100, "-r", 1], folder))


def main() -> None:
    parser = common.parser(__doc__)
    cupti = os.environ.get("GGSCOPE_CUPTI") or "libcupti.so"
    parser.add_argument("--cupti", default=cupti, help="the CUPTI library for the independent count")
    parser.add_argument("--rounds", type=int, help="how often to run each mode (default: 36, or 3 on a GPU)")
    parser.add_argument("--flags", default="", help="more of llama-bench's flags, on a GPU")
    parser.add_argument("--skip", nargs="+", default=[], choices=["short", "large", "checks"], help="parts, on a GPU")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.ggml:
            on_gpu(options, Path(folder))
        else:
            on_cpu(Path(folder), options.rounds or 36)


if __name__ == "__main__":
    main()
