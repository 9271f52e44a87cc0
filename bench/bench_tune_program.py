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
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import common

# llama-bench's names for the settings in its output, and its options for them.
SETTINGS = {
    "flash_attn": "-fa",
    "n_ubatch": "-ub",
    "n_threads": "-t",
    "n_gpu_layers": "-ngl",
    "no_kv_offload": "-nkvo",
}


@dataclass
class Plan:
    shape: tuple[int, int, int, int]
    work: str
    starts: list[str]  # options, after any variables
    core: str  # the part of the sweep in which the best must lie
    rest: list[str]


def cpu_plan() -> Plan:
    cores = len(os.sched_getaffinity(0))
    threads = sorted({1, max(cores // 2, 1), max(cores * 3 // 4, 1), cores})
    starts = ["", "-t 1", "-ub 4", f"-t {2 * cores}", "-t 1 -ub 8", "-b 8", "-fa 1 -ub 4", f"-t {cores + 1} -ub 8"]
    grid = "-fa 0,1 -ub 4,8,32,64,128,256"
    core = f"{grid} -t {','.join(map(str, threads))}"
    return Plan((4, 512, 1536, 4096), "-p 256 -n 32", [*starts, "-t 1 -fa 1"], core, [f"{grid} -t {2 * cores}"])


def gpu_plan() -> Plan:
    starts = ["", "-ub 64", "-ngl 21", "-b 128", "GGML_CUDA_DISABLE_FUSION=1 GGML_VK_DISABLE_FUSION=1 -ub 256"]
    starts += ["-fa 1 -ub 32", "-ngl 19 -ub 256 -t 1", "-ot blk.[01].ffn_up=CPU", "-nkvo 1"]
    grid = "-fa 0,1 -ub 32,64,128,256,512,1024,2048"
    return Plan(
        (22, 2048, 5632, 32000), "-p 2048 -n 32", starts, grid, [f"{grid} -ngl 19,21", f"{grid} -ngl 19,21,99 -nkvo 1"]
    )


def configuration(row: Mapping[str, Any]) -> str:
    return " ".join(f"{option} {int(row[name])}" for name, option in SETTINGS.items())


def seconds(rows: Sequence[Mapping[str, Any]]) -> float:
    """Of the prompt and the generation together."""
    return sum(float(statistics.median(row["samples_ns"])) for row in rows) / 1e9


@dataclass
class Bench:
    words: list[str]
    env: Mapping[str, str]

    def command(self, options: str) -> list[str]:
        given = options.split()
        variables = [word for word in given if word.startswith("GGML_")]
        return [*(["env", *variables] if variables else []), *self.words, *given[len(variables) :]]

    def sweep(self, options: str, limit_s: float | None) -> tuple[dict[str, float], float, bool]:
        """Each configuration's time, the sweep's own, and whether it came to its end."""
        rows = defaultdict(list)
        start = time.perf_counter()
        words, env = [*self.command(options), "-o", "jsonl"], {**os.environ, **self.env}
        with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            timer = threading.Timer(1e6 if limit_s is None else limit_s, child.kill)
            timer.start()
            for line in child.stdout or []:
                if line.endswith(b"}\n"):
                    rows[configuration(json.loads(line))].append(json.loads(line))
            timer.cancel()
        times = {key: seconds(both) for key, both in rows.items() if len(both) == 2}
        return times, time.perf_counter() - start, child.returncode == 0

    def measure(self, words: Sequence[str], repeats: int) -> float:
        return seconds(json.loads(common.run([*words, "-r", repeats, "-o", "json"], self.env).stdout))

    def in_turn(self, commands: Sequence[Sequence[str]], rounds: int) -> list[float]:
        times = [[self.measure(words, 5) for words in commands] for _ in range(rounds)]
        return [statistics.median(column) for column in zip(*times)]


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--model", type=Path, help="instead of a new one with random weights")
    parser.add_argument("--work", help="instead of llama-bench's -p and -n of the plan")
    parser.add_argument("--starts", help="only these, by number from 0, comma-separated")
    parser.add_argument("--rounds", type=int, default=3, help="of the final comparison")
    parser.add_argument(
        "--sweep-limit", type=float, help="seconds for each part of the sweep that cannot hold the best"
    )
    parser.add_argument("--log", type=Path, help="append each search's JSON to this file")
    options = parser.parse_args()
    plan = gpu_plan() if options.ggml else cpu_plan()
    prefix = options.ggml or common.builds.Build(common.builds.DEFAULT).prefix
    if not (prefix / "bin" / "llama-bench").exists():
        common.skip("tune -- PROGRAM", f"{prefix} has no llama-bench; tools/setup.py fetches one")
        return

    with tempfile.TemporaryDirectory() as folder:
        model = options.model or Path(folder) / "model.gguf"
        if not options.model:
            common.make_model.write(model, *plan.shape)
        words = [str(prefix / "bin" / "llama-bench"), "-m", str(model), *(options.work or plan.work).split(), "-r", "1"]
        bench = Bench(
            words, {} if options.ggml else {key: str(value) for key, value in common.builds.NO_VULKAN.items()}
        )
        if options.ggml:
            bench.sweep(plan.core, None)  # so that neither side pays for compiling
        times, core_s, is_whole = bench.sweep(plan.core, None)
        if not is_whole:
            raise SystemExit(f"the sweep failed: {shlex.join(bench.command(plan.core))}")
        rest = [bench.sweep(part, options.sweep_limit) for part in plan.rest]
        sweep_s = core_s + sum(part[1] for part in rest)
        is_whole = all(part[2] for part in rest)
        common.report("the sweep", sweep_s, "s", detail="whole" if is_whole else "cut short, so it takes longer")
        common.report(f"its part {plan.core}", core_s, "s")
        # One run's noise can crown the wrong one.
        leaders = sorted(times, key=times.__getitem__)[:2]
        again = bench.in_turn([bench.command(leader) for leader in leaders], options.rounds)
        best = leaders[again.index(min(again))]
        common.report("its best", 1000 * min(again), "ms", detail=best)

        for number in map(int, options.starts.split(",")) if options.starts else range(len(plan.starts)):
            name, start = plan.starts[number] or "the defaults", bench.command(plan.starts[number])
            run = common.run([common.PROGRAM, "tune", "--output", "json", "--", *start], bench.env)
            result = json.loads(run.stdout)["program"]
            if options.log:
                with options.log.open("a", encoding="utf-8") as log:
                    print(json.dumps({"start": name, "progress": run.stderr, **result}), file=log)
            tuned_s, best_s = bench.in_turn([shlex.split(result["command"]), bench.command(best)], options.rounds)
            start_s = bench.measure(start, options.rounds) if result["changed"] else tuned_s
            kept = ", ".join(trial["change"] for trial in result["trials"] if trial["kept"]) or "no change"
            checked = "" if result["checked"] or not result["changed"] else "; not checked"
            common.report(
                f"from {name}: of the best speed", 100 * best_s / tuned_s, "%", at_least=97, detail=kept + checked
            )
            common.report(
                "  over the start", start_s / tuned_s, "", at_least=1, detail=f"it said {result['speedup']:.3g}"
            )
            common.report(
                "  of the sweep's time",
                100 * run.seconds / sweep_s,
                "%",
                at_most=round(100 / 3, 1),
                detail=f"{run.seconds:.1f} s, {result['runs']} runs",
            )


if __name__ == "__main__":
    main()
