"""A server that runs for a week: what its trace keeps, its size, the time to read it, and what `top` costs."""

from __future__ import annotations

import json
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import common

LAYERS = 32
TOP_ROUNDS = 40


def report(trace: Path, *options: object) -> common.Run:
    return common.run([common.PROGRAM, "report", trace, *options])


def share(rows: list[Any], key: str, lost: object) -> float:
    timed = [row for row in rows if row["runs"] and row["total_us"]]
    return float(
        100 * sum(row["total_us"] for row in timed if row[key] != lost) / sum(row["total_us"] for row in timed)
    )


def judge(name: str, trace: Path) -> None:
    shapes = json.loads(report(trace, "--by", "shape", "--output", "json").stdout)["shapes"]
    exact = share([row | {"shape": (row["shape"] or "").startswith("about ")} for row in shapes], "shape", True)
    kept = share(shapes, "shape", "(not kept)")
    common.report(
        f"{name}: time with a shape or bucket", kept, "%", at_least=95, detail=f"{exact:.0f}% not in a bucket"
    )
    layers = json.loads(report(trace, "--by", "layer", "--output", "json").stdout)["layers"]
    common.report(f"{name}: time with a layer", share(layers, "layer", None), "%")
    common.report(f"{name}: the live file", trace.stat().st_size / 2**20, "MiB", at_most=64)
    for options in ([], ["--last", 60], ["--by", "request"], ["--output", "json"]):
        runs = [report(trace, *options) for _ in range(3)]
        detail = f"{min(run.cpu_seconds for run in runs):.2f} s of processor time, {runs[0].peak_bytes >> 20} MiB"
        what = " ".join(map(str, ["report", *options]))
        common.report(f"{name}: {what}", common.median_seconds(runs), "s", at_most=1, detail=detail)


def measure_week(folder: Path, requests: int) -> None:
    trace = folder / "week.trace"
    common.run([common.BUILD / "tests" / "trace-server", requests, LAYERS, 8192, 6], {"GGSCOPE_TRACE": str(trace)})
    judge(f"{requests} simulated requests", trace)


def processor_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def measure_top(server: common.llama_server.Server, trace: Path, pid: int) -> None:
    """In turn with and without it, since the machine's speed drifts."""
    ratios, loads = [], []
    for turn in range(TOP_ROUNDS):
        costs = {}
        for is_watched in (False, True) if turn % 2 else (True, False):
            words = [str(common.PROGRAM), "top", str(trace)] if is_watched else ["sleep", "1000"]
            with subprocess.Popen(words, stdout=subprocess.DEVNULL) as top:
                before, start = processor_seconds(pid), time.perf_counter()
                server.complete([5], 200)
                costs[is_watched] = processor_seconds(pid) - before
                loads += [processor_seconds(top.pid) / math.ceil(time.perf_counter() - start)] * is_watched
                top.terminate()
        ratios.append(costs[True] / costs[False])
    screen_ms = 1000 * statistics.median(loads)
    low, high = common.median_interval(sorted(ratios))
    detail = f"{low:.3f} to {high:.3f} from {TOP_ROUNDS} rounds; top itself takes {screen_ms:.0f} ms a screen"
    detail += "; too noisy to be sure" if low <= 1.02 < high else ""
    common.report(
        "the server's processor time under top", statistics.median(ratios), "times", at_most=1.02, detail=detail
    )


def measure_real(folder: Path, program: Path, requests: int) -> None:
    trace, model = folder / "real.trace", folder / "model.gguf"
    common.make_model.write(model, LAYERS, 64, 64, 512, tokenizer=True)
    words = [
        common.PROGRAM,
        "trace",
        "--save",
        trace,
        "--",
        program,
        "-m",
        model,
        "-t",
        1,
        "-c",
        1024,
        "-np",
        1,
        "-cram",
        0,
    ]
    lengths = random.Random(1).choices(range(3, 300), k=requests)
    with common.llama_server.serve(words, folder, {**os.environ, **common.builds.NO_VULKAN}) as server:
        answers = [server.complete(range(5, 5 + length), 3) for length in lengths]
        rows = json.loads(report(trace, "--by", "request", "--output", "json").stdout)["requests"]
        ours = [(row["prompt_tokens"], row["output_tokens"]) for row in rows if not row["warm_up"]]
        equal = sum(a == (b["prompt_n"], b["predicted_n"]) for a, b in zip(ours, answers, strict=True))
        common.report("llama-server: requests with its own counts of tokens", equal, "", at_least=requests)
        judge(f"{requests} requests to llama-server", trace)
        measure_top(server, trace, rows[0]["process"])
    common.report("llama-server: the finished file", trace.stat().st_size / 2**20, "MiB", at_most=64)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--simulated", type=int, default=100_000, metavar="N", help="requests; 0 for none")
    parser.add_argument("--real", type=int, default=300, metavar="N", help="requests to llama-server; 0 for none")
    options = parser.parse_args()
    llama = common.builds.Build(common.builds.DEFAULT)
    with tempfile.TemporaryDirectory() as scratch:
        if options.simulated:
            measure_week(Path(scratch), options.simulated)
        if options.real and llama.is_installed():
            measure_real(Path(scratch), llama.program("llama-server"), options.real)
        elif options.real:
            common.skip("llama-server", "`make test-deps` fetches it")


if __name__ == "__main__":
    main()
