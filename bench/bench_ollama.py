"""What tracing costs `ollama serve`, and whether the trace agrees with ollama's own figures, in both engines. With
--ggml naming ollama's CUDA package, also whether its launches equal an independent count."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import common
from bench_trace import MODES

ENGINES = common.ollama_server.ENGINES
UNTRACED, WITNESS = "untraced", "witness"
IN_GGML = ("computing", "copying", "tracer")  # parts of the wall time


@dataclass
class Subject:
    """A server that stays up with one model loaded, so that the ways of running it can take turns."""

    server: common.ollama_server.Server
    trace: Path
    model: str
    options: Mapping[str, object]

    def generate(self, tokens: int) -> Any:
        answer = self.server.generate(self.model, tokens, **self.options)
        time.sleep(0.05)  # ollama's own engine may still be at a graph that it began early
        return answer

    def token_us(self, tokens: int) -> float:
        answer = self.generate(tokens)
        return float(answer["eval_duration"] / answer["eval_count"] / 1000)

    def report(self) -> Any:
        return json.loads(common.run([common.PROGRAM, "report", self.trace, "--output", "json"]).stdout)

    def graph_period_us(self, graphs: int) -> float:
        """From one graph's start to the next's, over the last so many, as far as the timeline has kept them."""
        timeline = json.loads(common.run([common.PROGRAM, "report", self.trace, "--output", "perfetto"]).stdout)
        starts = sorted(event["ts"] for event in timeline["traceEvents"] if event["name"].endswith(", split 0"))
        gaps = [later - earlier for earlier, later in zip(starts, starts[1:])][1 - graphs :]
        longest = 20 * statistics.median(gaps[-10:])
        return float(statistics.mean(itertools.takewhile(lambda gap: gap < longest, reversed(gaps))))

    def traced_launches(self) -> tuple[int, int]:
        """Graphs and kernels so far."""
        report = self.report()
        return report["run"]["graphs"], sum(row["launches"] or 0 for row in report["targets"])

    def witnessed_launches(self, layers: int) -> tuple[int, int]:
        """The same from bench/trace_peer.c. It knows nothing of graphs, but each has two norms a layer and one more."""
        start = self.server.log.stat().st_size
        ask = Path(self.server.env["WITNESS_ASK"])
        ask.touch()
        for _ in range(100):
            if ask.exists():
                time.sleep(0.05)
        time.sleep(0.05)  # the server passes its runner's output on
        lines = re.findall(rb"^witness (\d+) \d+ (.*)$", self.server.log.read_bytes()[start:], re.MULTILINE)
        norms = sum(int(count) for count, name in lines if b"rms_norm" in name)
        return norms // (2 * layers + 1), sum(int(count) for count, _ in lines)


class Servers(contextlib.ExitStack):
    def __init__(self, program: Path, folder: Path, cupti: str, options: Mapping[str, object]) -> None:
        super().__init__()
        self.program, self.folder, self.cupti, self.options = program, folder, cupti, options

    def create(self, name: str, sizes: Sequence[int]) -> None:
        path = self.folder / f"{name}.gguf"
        layers, embedding, feed_forward, vocabulary = sizes
        common.make_model.write(path, layers, embedding, feed_forward, vocabulary, tokenizer=True)
        with common.ollama_server.serve(self.program, self.folder, {**os.environ, "OLLAMA_NOPRUNE": "1"}) as server:
            server.create(name, path)
        path.unlink()

    def start(self, model: str, engine: str, way: str) -> Subject:
        """Also loads the model, with a short request."""
        trace = self.folder / f"{model}-{engine.split()[0]}-{way.strip('-')}.trace"
        env = {**os.environ, **ENGINES[engine], "OLLAMA_NOPRUNE": "1"}
        if way == WITNESS:
            library = str(common.BUILD / "libggscope-trace-witness.so")
            env |= {"LD_PRELOAD": library, "WITNESS_CUPTI": self.cupti, "WITNESS_ASK": str(trace.with_suffix(".ask"))}
        before = [common.PROGRAM, "trace", "--save", trace, *MODES[way], "--"] if way in MODES else []
        server = self.enter_context(common.ollama_server.serve(self.program, self.folder, env, before))
        subject = Subject(server, trace, model, self.options)
        subject.generate(8)
        return subject

    def start_all(self, model: str, sizes: Sequence[int], ways: Sequence[str]) -> dict[str, dict[str, Subject]]:
        """By engine and way. They start together, since each may spend a minute compiling PTX."""
        self.create(model, sizes)
        with ThreadPoolExecutor(len(ENGINES) * len(ways)) as pool:
            started = {engine: {way: pool.submit(self.start, model, engine, way) for way in ways} for engine in ENGINES}
        return {engine: {way: each.result() for way, each in row.items()} for engine, row in started.items()}


def measure_cost(
    name: str, subjects: Mapping[str, Subject], limits: Mapping[str, float], tokens: int, rounds: int
) -> None:
    ways = [UNTRACED, *limits]
    orders = [ways[turn % len(ways) :] + ways[: turn % len(ways)] for turn in range(rounds)]
    times = [{way: subjects[way].token_us(tokens) for way in order} for order in orders]
    untraced_us = statistics.median(each[UNTRACED] for each in times)
    for way, limit in limits.items():
        ratios = sorted(each[way] / each[UNTRACED] for each in times)
        low, high = common.median_interval(ratios)
        detail = f"{low:.3f} to {high:.3f} from {rounds} rounds; untraced, {untraced_us:.0f} us a token"
        if low <= limit < high:
            detail += "; too noisy to be sure"
        common.report(f"{name}, {way}", statistics.median(ratios), "times the untraced", at_most=limit, detail=detail)


def compare_time(name: str, subject: Subject, tokens: int) -> None:
    """The prompt is in ollama's cache by now, so each graph of a request is one token's.

    ollama has two figures. What its total leaves after loading and the prompt is all the time from token to token.
    eval_duration is less: its own engine subtracts sampling, and the llama.cpp engine times only decoding and
    the wait for it."""
    before = subject.report()
    answer = subject.generate(tokens)
    after = subject.report()
    graphs = after["run"]["graphs"] - before["run"]["graphs"]

    def in_ggml_us(report: Any) -> float:
        return float(sum(row["total_us"] or 0 for row in report["wall"] if row["part"] in IN_GGML))

    def compare(what: str, ours_us: float, theirs_ns: float) -> None:
        theirs_us = theirs_ns / (answer["eval_count"] - 1) / 1000  # the prompt's graph gave the first token
        gap, detail = 100 * abs(ours_us / theirs_us - 1), f"{ours_us:.0f} us against {theirs_us:.0f} us"
        common.report(f"{name}, {what}", gap, "% apart", at_most=10, detail=detail)

    period_us = subject.graph_period_us(graphs)
    whole_ns = answer["total_duration"] - answer["load_duration"] - answer["prompt_eval_duration"]
    compare("token to token against ollama's total", period_us, whole_ns)
    if subject.server.env["OLLAMA_NEW_ENGINE"] == "1":
        compare("token to token against eval_duration", period_us, answer["eval_duration"])
    else:
        calls_us = (in_ggml_us(after) - in_ggml_us(before)) / graphs
        compare("time in ggml against eval_duration", calls_us, answer["eval_duration"])


def compare_launches(name: str, subjects: Mapping[str, Subject], layers: int, tokens: int) -> None:
    """Request by request, leaving out any in which the two servers computed a different number of graphs."""
    totals: dict[str, list[tuple[int, int]]] = {way: [(0, 0)] for way in (WITNESS, "default", "--counts")}
    for request in range(4):
        for way, so_far in totals.items():
            subject = subjects[way]
            if request > 0:
                subject.generate(tokens)
            so_far.append(subject.witnessed_launches(layers) if way == WITNESS else subject.traced_launches())
    added = {way: [(b[0] - a[0], b[1] - a[1]) for a, b in zip(row, row[1:])] for way, row in totals.items()}
    for way in ("default", "--counts"):
        pairs = [(ours[1], theirs[1]) for ours, theirs in zip(added[way], added[WITNESS]) if ours[0] == theirs[0]]
        if not pairs:
            common.skip(f"{name}, {way}, launches", f"graphs and launches {added[way]} against {added[WITNESS]}")
            continue
        detail = (
            f"{sum(ours for ours, _ in pairs)} against {sum(theirs for _, theirs in pairs)} in {len(pairs)} requests"
        )
        gap = sum(abs(ours - theirs) for ours, theirs in pairs)
        common.report(f"{name}, {way}, launches", gap, "off the witness", at_most=0, detail=detail)


def on_gpu(servers: Servers, rounds: int) -> None:
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(servers.start_all, "large", (32, 4096, 11008, 32000), [UNTRACED, "default"])
        small = servers.start_all("small", (22, 2048, 5632, 32000), [UNTRACED, "default", "--counts", WITNESS])
    gpu = next((each for each in small["own engine"]["default"].report()["devices"] if each["type"] == "gpu"), None)
    if not gpu:
        common.skip("ollama on CUDA", "it used no GPU")
        return
    for engine, subjects in small.items():
        name = f"ollama's {engine}, {gpu['description']}, 1.26 B model"
        compare_launches(name, subjects, 22, 64)
        compare_time(name, subjects["default"], 200)
        measure_cost(name, subjects, {"default": 1.05, "--counts": 1.02}, 200, rounds)
    for engine, subjects in starting.result().items():
        name = f"ollama's {engine}, {gpu['description']}, 7 B model"
        measure_cost(name, subjects, {"default": 1.02}, 100, rounds)
        compare_time(name, subjects["default"], 200)


def on_cpu(servers: Servers, rounds: int) -> None:
    """The model and the limits are those of llama-bench in bench_trace.py."""
    for engine, subjects in servers.start_all(
        "small", (30, 576, 1536, 2048), [UNTRACED, "default", "--counts"]
    ).items():
        name = f"ollama's {engine}, CPU, 0.12 B model"
        measure_cost(name, subjects, {"default": 1.03, "--counts": 1.03}, 16, rounds)
        compare_time(name, subjects["default"], 64)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--cupti", default="libcupti.so", help="the CUPTI library for the independent count")
    parser.add_argument("--rounds", type=int, help="how often to run each way (default: 24, or 3 on a GPU)")
    parser.add_argument("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))))
    parser.add_argument("--folder", type=Path, help="keep the traces and logs here")
    options = parser.parse_args()
    program = (options.ggml or common.builds.Build("ollama-0.24.0").prefix) / "bin/ollama"
    if not program.exists():
        common.skip("tracing ollama", f"there is no {program}")
        return
    request = {"num_thread": options.threads}
    with (
        tempfile.TemporaryDirectory() as folder,
        Servers(program, options.folder or Path(folder), options.cupti, request) as servers,
    ):
        if options.ggml:
            on_gpu(servers, options.rounds or 3)
        else:
            on_cpu(servers, options.rounds or 24)


if __name__ == "__main__":
    main()
