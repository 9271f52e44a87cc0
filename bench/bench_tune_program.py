"""`tune -- llama-bench` from the defaults and from bad starting commands, beside a llama-bench sweep of the same
settings. All speeds are llama-bench's own, from runs without ggscope."""

from __future__ import annotations

import json
import os
import shlex
import statistics
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import common

# llama-bench's options, and their names in its output.
SETTINGS = {"-fa": "flash_attn", "-ub": "n_ubatch", "-t": "n_threads", "-ngl": "n_gpu_layers", "-nkvo": "no_kv_offload"}
SAMPLE_LIMIT_S = 8
Row = Mapping[str, Any]


@dataclass
class Plan:
    shape: Sequence[int]  # of the model, as for tools/make_model.py
    work: str
    starts: list[str]  # options, after any variables
    sweep: list[str]  # its parts, of which the first holds the best


def cpu_plan(shape: Sequence[int] | None) -> Plan:
    cores = len(os.sched_getaffinity(0))
    threads = ",".join(map(str, sorted({1, max(cores // 2, 1), max(cores * 3 // 4, 1), cores})))
    starts = ["", "-t 1", f"-t {cores} -ub 4", f"-t {2 * cores}", "-t 1 -ub 8", f"-t {cores} -b 8"]
    starts += [f"-t {cores} -fa 1 -ub 4", f"-t {cores + 1} -ub 8", "-t 1 -fa 1"]
    grid = "-fa 0,1 -ub 4,8,32,64,128,256"
    return Plan(
        shape or (3, 512, 1536, 4096), "-p 256 -n 32", starts, [f"{grid} -t {threads}", f"{grid} -t {2 * cores}"]
    )


def gpu_plan(shape: Sequence[int] | None) -> Plan:
    shape = shape or (22, 2048, 5632, 32000)
    most, fewer = shape[0] - 1, shape[0] - 3
    starts = ["", "-ub 64", f"-ngl {most}", "-b 128", "GGML_CUDA_DISABLE_FUSION=1 GGML_VK_DISABLE_FUSION=1 -ub 256"]
    starts += ["-fa 1 -ub 32", f"-ngl {fewer} -ub 256 -t 1", "-ot blk.[01].ffn_up=CPU", "-ub 2048", "-nkvo 1"]
    grid = "-fa 0,1 -ub 32,64,128,256,512,1024,2048"
    parts = [grid, f"{grid} -ngl {most},{fewer}", f"{grid} -ngl 99,{most},{fewer} -nkvo 1"]
    return Plan(shape, "-p 2048 -n 32", starts, parts)


def count_settings(part: str) -> int:
    count = 1
    for values in part.split()[1::2]:
        count *= len(values.split(","))
    return count


def settings_of(row: Row) -> str:
    return " ".join(f"{option} {int(row[name])}" for option, name in SETTINGS.items())


def seconds(rows: Sequence[Row]) -> float:
    """Of the prompt and the generation together."""
    return sum(float(statistics.median(row["samples_ns"])) for row in rows) / 1e9


@dataclass
class Bench:
    words: list[str]
    env: Mapping[str, str]
    layers: int
    swept: dict[str, float] = field(default_factory=dict)  # the time of each of the sweep's settings
    defaults: dict[str, str] = field(default_factory=dict)
    threads: int = 0  # for a command that gives none; 0 leaves llama-bench's default
    loading_s: float = 0  # a whole run with the defaults, which is little more

    def command(self, options: str) -> list[str]:
        given = options.split()
        given += ["-t", str(self.threads)] if self.threads and "-t" not in given else []
        variables = [word for word in given if word.startswith("GGML_")]
        return [*(["env", *variables] if variables else []), *self.words, *given[len(variables) :]]

    def run(self, words: Sequence[str], repeats: int) -> list[Row]:
        return list(json.loads(common.run([*words, "-r", repeats, "-o", "json"], self.env).stdout))

    def sweep(self, options: str, limit_s: float) -> float:
        rows = defaultdict(list)
        start = time.perf_counter()
        words, env = [*self.command(options), "-o", "jsonl"], {**os.environ, **self.env}
        with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            timer = threading.Timer(limit_s, child.kill)
            timer.start()
            for line in child.stdout or []:
                if line.endswith(b"}\n"):
                    rows[settings_of(json.loads(line))].append(json.loads(line))
            timer.cancel()
        elapsed = time.perf_counter() - start
        if child.returncode and elapsed < limit_s:
            raise SystemExit(f"the sweep failed: {shlex.join(words)}")
        self.swept |= {key: seconds(both) for key, both in rows.items() if len(both) == 2}
        return elapsed

    def essence(self, words: Sequence[str]) -> str:
        """The options and variables of a command, the same for two that differ only in spelling: in their order, in
        giving a default, or in values beyond the model's layers or the prompt's length."""
        given = list(words[list(words).index(self.words[0]) + len(self.words) :])
        options = self.defaults | dict(zip(given[::2], given[1::2]))
        prompt = int(self.words[self.words.index("-p") + 1])
        options["-ub"] = str(min(int(options["-ub"]), int(options.get("-b", prompt)), prompt))
        if int(options.get("-b", 0)) >= prompt:
            del options["-b"]
        if int(options["-ngl"]) > self.layers:
            options["-ngl"] = self.defaults["-ngl"]
        variables = [word for word in words if word.startswith("GGML_") and "=" in word]
        variables = [word for word in variables if word.split("=")[0] not in os.environ]
        return " ".join([*variables, *(f"{option} {value}" for option, value in options.items())])

    def in_turn(self, essences: Sequence[str], rounds: int) -> dict[str, list[float]]:
        times: dict[str, list[float]] = {essence: [] for essence in essences}
        for index in range(rounds):
            for essence in sorted(times, reverse=index % 2 == 1):
                times[essence].append(seconds(self.run(self.command(essence), 3)))
        return times

    def start_seconds(self, start: str) -> float:
        """From the sweep, where that has it."""
        essence = self.essence(self.command(start))
        return self.swept.get(essence) or seconds(self.run(self.command(start), 1))


def search(bench: Bench, start: str, log: Path | None) -> Any:
    for line in log.read_text(encoding="utf-8").splitlines() if log and log.exists() else []:
        if json.loads(line)["start"] == start:
            return json.loads(line)
    run = common.run([common.PROGRAM, "tune", "--output", "json", "--", *bench.command(start)], bench.env)
    result = json.loads(run.stdout)["program"] | {"seconds": run.seconds}
    if log:
        with log.open("a", encoding="utf-8") as file:
            print(json.dumps({"start": start, "progress": run.stderr, **result}), file=file)
    return result


def compare(bench: Bench, firsts: Sequence[str], results: Mapping[str, Any], rounds: int) -> None:
    """One run's noise can crown the wrong setting, so the sweep's first two run again, in turn with the winners."""
    leaders = [bench.essence(bench.command(key)) for key in firsts]
    winners = {start: bench.essence(shlex.split(result["command"])) for start, result in results.items()}
    series = bench.in_turn([*leaders, *winners.values()], rounds)
    times = {essence: statistics.median(each) for essence, each in series.items()}
    for essence, each in series.items():
        print(f"{'':10}{essence}: {' '.join(f'{1000 * one:.1f}' for one in each)} ms")
    best = min(leaders, key=times.__getitem__)
    common.report("the sweep's best", 1000 * times[best], "ms", detail=best)
    for start, result in results.items():
        tuned_s = times[winners[start]]
        kept = ", ".join(trial["change"] for trial in result["trials"] if trial["kept"]) or "no change"
        kept += "" if result["checked"] or not result["changed"] else "; not checked"
        name = start or "the defaults"
        common.report(f"from {name}: of the best speed", 100 * times[best] / tuned_s, "%", at_least=97, detail=kept)
        gain = bench.start_seconds(start) / tuned_s if result["changed"] else 1
        common.report("  over the start", gain, "", at_least=1, detail=f"it said {result['speedup']:.3g}")


def sample_of(part: str) -> str:
    """Both kinds of attention, at the default micro-batch and the first, fastest value of the other options."""
    options = dict(zip(part.split()[::2], part.split()[1::2])) | {"-ub": "512"}
    return " ".join(
        f"{option} {values if option == '-fa' else values.split(',')[0]}" for option, values in options.items()
    )


def finish_sweep(bench: Bench, plan: Plan, results: Mapping[str, Any], first_s: float, way: str) -> None:
    sweep_s = first_s
    limit_s = 3.1 * max(result["seconds"] for result in results.values()) if way == "cut" else 1e6
    for part in plan.sweep[1:]:
        if way == "sample":
            sample = sample_of(part)
            elapsed, loading = bench.sweep(sample, SAMPLE_LIMIT_S), bench.loading_s
            sweep_s += loading + max(elapsed - loading, 0) * count_settings(part) / count_settings(sample)
            stopped = " until it was stopped" if elapsed >= SAMPLE_LIMIT_S else ""
            print(f"{'':10}{sample}: {elapsed:.1f} s{stopped}, for {count_settings(part)} settings")
        elif sweep_s < limit_s:
            sweep_s += bench.sweep(part, limit_s - sweep_s)
    done, count = len(bench.swept), sum(map(count_settings, plan.sweep))
    kind = "" if done == count else ", a low estimate" if way == "sample" else ", until it was stopped"
    common.report(f"the sweep{kind}", sweep_s, "s", detail=f"{done} of {count} settings ran")
    for start, result in results.items():
        common.report(
            f"from {start or 'the defaults'}: of the sweep's time{kind}",
            100 * result["seconds"] / sweep_s,
            "%",
            at_most=round(100 / 3, 1),
            detail=f"{result['seconds']:.1f} s, {result['runs']} runs",
        )


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--cpu", action="store_true", help="take the CPU of the build that --ggml names")
    parser.add_argument("--shape", type=int, nargs=4, metavar="N", help="of the model, as for tools/make_model.py")
    parser.add_argument("--work", help="instead of llama-bench's -p and -n of the plan")
    parser.add_argument("--starts", help="only these, by number from 0, comma-separated")
    parser.add_argument("--rounds", type=int, default=5, help="of the final comparison")
    parser.add_argument(
        "--slow-settings",
        choices=("all", "cut", "sample"),
        default="all",
        help="of the sweep: stop them at three times the longest search, or time a few and estimate the rest",
    )
    parser.add_argument("--log", type=Path, help="keep each search's JSON in this file, and repeat none that it has")
    parser.add_argument("--search-limit", type=float, default=1e6, help="seconds after which no search is begun")
    options = parser.parse_args()
    is_gpu = bool(options.ggml) and not options.cpu
    plan = (gpu_plan if is_gpu else cpu_plan)(options.shape)
    prefix = options.ggml or common.builds.Build(common.builds.DEFAULT).prefix
    if not (prefix / "bin" / "llama-bench").exists():
        common.skip("tune -- PROGRAM", f"{prefix} has no llama-bench; tools/setup.py fetches one")
        return

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        common.make_model.write(model, *plan.shape)
        words = [str(prefix / "bin" / "llama-bench"), "-m", str(model), *(options.work or plan.work).split(), "-r", "1"]
        bench = Bench(words, {} if is_gpu else common.builds.NO_VULKAN, plan.shape[0])
        # llama-bench counts the machine's cores and not its own, which would make the slow settings slower still.
        if is_gpu and len(os.sched_getaffinity(0)) != os.cpu_count():
            bench.threads = len(os.sched_getaffinity(0))
        if is_gpu:
            bench.sweep(plan.sweep[0], 1e6)  # so that neither side pays for compiling
        began = time.perf_counter()
        usual = bench.run(bench.command(""), 1)[0]
        bench.loading_s = time.perf_counter() - began
        bench.defaults = {option: str(int(usual[name])) for option, name in SETTINGS.items()}
        first_s = bench.sweep(plan.sweep[0], 1e6)
        common.report(f"the sweep's part {plan.sweep[0]}", first_s, "s")

        numbers = map(int, options.starts.split(",")) if options.starts else range(len(plan.starts))
        results = {}
        for start in (plan.starts[number] for number in numbers):
            if time.perf_counter() - began < options.search_limit:
                results[start] = search(bench, start, options.log)
            else:
                common.skip(f"from {start}", "--search-limit has passed")
        leaders = sorted(bench.swept, key=bench.swept.__getitem__)[:2]
        compare(bench, leaders, results, options.rounds)
        finish_sweep(bench, plan, results, first_s, options.slow_settings)


if __name__ == "__main__":
    main()
