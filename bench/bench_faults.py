"""Faults of many kinds and sizes in every op, judged by `ggscope verify` and by Debian's `test-backend-ops test`.

Both get the same faulty backend (tests/backends), the same libraries and the same cases: a few of the peer's own for
each op. A fault in an op counts as caught if any of that op's cases fails. Single cases that only the peer fails are
tried at more seeds, to tell chance from a tolerance that is too wide. Then the catalogue's products and attention are
held to a stricter target: each case by itself must show a small fault, at each of several seeds.
"""

from __future__ import annotations

import csv
import io
import re
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import common

MODULE = common.BUILD / "libggscope-test-backend-debian.so"
# tests/backends/module.h says what each kind does with its size.
FAULTS = {
    "scale": (0.001, 0.003, 0.01, -0.01, 0.03, 0.1),
    "rowscale": (0.01, 0.1),
    "bias": (0.001, 0.01, 0.03),
    "noise": (0.001, 0.01, 0.03),
    "row": (0.01, 0.1, 1),
    "column": (0.1, 1),
    "point": (0.1, 1),
    "zeros": (1, 32),
    "clip": (2,),
    "bits": (8, 4),
    "swap": (0,),
    "nan": (0,),
    "unwritten": (0,),
    "overrun": (0,),
}
# The peer quantises every weight anew and computes each case twice, for each fault.
LARGEST_CASE_BYTES = 1 << 20
# `verify` repeats each failure in a fresh worker. For a backend of this name that is a fork, and not a new process.
FORKING = {"GGSCOPE_TEST_BACKEND": "BLAS"}
SWEEP = {
    "false alarms": "",
    "misses of a scale that is 1% too large": "scale:*:0.01",
    "misses of a scale that is 1% too small": "scale:*:-0.01",
    "misses of one row of the result": "row:*:1",
    "misses of one element of each row": "column:*:1",
}
SWEEP_STRIDE = 23
RETRY_SEEDS = (2, 3)
Case = tuple[str, str]


def rows_of(output: str) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(output[output.index('"backend_name"') :])))


class Testers:
    def __init__(self, build: common.builds.Build, folder: Path) -> None:
        self.build = build
        self.file = folder / "cases.txt"
        cpu = min(build.modules.glob("libggml-cpu*.so"), key=lambda path: "haswell" not in path.name)
        self.env = {**common.builds.NO_VULKAN, "GGML_BACKEND_PATH": str(MODULE), "GGSCOPE_TEST_CPU": str(cpu)}
        self.env |= FORKING | {"OMP_THREAD_LIMIT": "1"}
        # The peer makes the labels of its cross entropy with a SOFT_MAX, which is not the op under test.
        self.env["GGSCOPE_TEST_WHEN"] = "other:labels_normalized"

    def peer(self, fault: str, *words: str) -> list[dict[str, str]]:
        command = [
            *self.build.launcher,
            self.build.program("test-backend-ops"),
            *words,
            "-b",
            "Test0",
            "--output",
            "csv",
        ]
        return rows_of(common.run(command, self.env | {"GGSCOPE_TEST_FAULT": fault}, self.build.modules, (0, 1)).stdout)

    def ours(self, fault: str, cases: list[Case], seed: int = 1) -> list[dict[str, str]]:
        self.file.write_text("".join(f"{op}({params})\n" for op, params in cases))
        command = [*self.build.launcher, common.PROGRAM, "--ggml", self.build.prefix, "verify", "-b", "Test0"]
        command += ["--cases", self.file, "--memory-limit", LARGEST_CASE_BYTES, "--seed", seed, "--output", "csv"]
        return rows_of(common.run(command, self.env | {"GGSCOPE_TEST_FAULT": fault}, statuses=(0, 1)).stdout)

    def always_passed(self, fault: str, cases: set[Case]) -> set[Case]:
        for seed in RETRY_SEEDS:
            rows = self.ours(fault, sorted(cases), seed) if cases else []
            cases = {case_of(row) for row in rows if row["result"] != "wrong"}
        return cases

    def failures(self, fault: str, cases: list[Case]) -> tuple[set[Case], set[Case]]:
        """The peer's, then ours."""
        theirs = self.peer(fault, "test", "-o", ",".join(f"{op}({params})" for op, params in cases))
        if len({case_of(row) for row in theirs}) != len(cases):
            sys.exit(f"the peer did not run all {len(cases)} cases")
        ours = self.ours(fault, cases)
        return {case_of(row) for row in theirs if row["error_message"]}, {
            case_of(row) for row in ours if row["result"] == "wrong"
        }


def case_of(row: dict[str, str]) -> Case:
    return row["op_name"], row["op_params"]


def family_of(case: Case) -> str:
    """The op, but one that quantises counts apart: its result is judged in another way."""
    op, params = case
    quantises = op in ("CPY", "SET_ROWS") and re.search(r"type_src=b?f\d+,type_dst=i?q", params)
    return f"{op}-quantising" if quantises else op


def spread(cases: list[Case], most: int) -> list[Case]:
    """At most so many of each op, from all over its list."""
    by_op = defaultdict(list)
    for case in dict.fromkeys(cases):
        by_op[family_of(case)].append(case)
    return [own[i * len(own) // min(most, len(own))] for own in by_op.values() for i in range(min(most, len(own)))]


def choose_cases(testers: Testers, most: int) -> list[Case]:
    """Small cases of the peer's that both pass while the backend is healthy."""
    listed = spread([case_of(row) for row in testers.peer("", "support")], 6 * most)
    passed = [case_of(row) for row in testers.ours("", listed) if row["result"] == "pass" and row["outputs"]]
    cases = spread(passed, most)
    unhealthy = set.union(*testers.failures("", cases))
    return [case for case in cases if case not in unhealthy]


def compare_with_peer(kinds: list[str], cases_per_op: int) -> None:
    build = common.builds.Build("debian-0")
    if not build.is_installed():
        common.skip("faults beside test-backend-ops", "tools/setup.py debian-0 fetches the peer")
        return
    with tempfile.TemporaryDirectory() as folder:
        testers = Testers(build, Path(folder))
        cases = choose_cases(testers, cases_per_op)
        ops = set(map(family_of, cases))
        injected = ours_count = peer_count = missed_count = peer_cases = missed_cases = lasting_cases = 0
        for kind in kinds:
            for size in FAULTS[kind]:
                theirs, ours = testers.failures(f"{kind}:*:{size}", cases)
                their_ops, our_ops = (set(map(family_of, failed)) for failed in (theirs, ours))
                missed = sorted(their_ops - our_ops)
                detail = f"the peer in {len(their_ops)}; {len(ours)} cases against {len(theirs)}"
                detail += f"; only the peer: {' '.join(missed)}" if missed else ""
                lasting = Counter(map(family_of, testers.always_passed(f"{kind}:*:{size}", theirs - ours)))
                detail += "".join(f"; at every seed, {count} of {op}" for op, count in sorted(lasting.items()))
                common.report(f"fault {kind} {size or ''}".rstrip() + ", caught in", len(our_ops), "ops", detail=detail)
                injected += len(ops)
                ours_count += len(our_ops)
                peer_count += len(their_ops)
                missed_count += len(missed)
                peer_cases += len(theirs)
                missed_cases += len(theirs - ours)
                lasting_cases += lasting.total()
    detail = (
        f"of {injected} in {len(ops)} ops and fused families, ggscope caught {ours_count} and the peer {peer_count}"
    )
    common.report("faults that only test-backend-ops catches", missed_count, "", at_most=0, detail=detail)
    detail = f"of the {peer_cases} that it fails; ggscope passes {lasting_cases} at {len(RETRY_SEEDS)} more seeds too"
    common.report("single cases that only it fails", missed_cases, "", detail=detail)


def sweep(seeds: int) -> None:
    """Leaves out the cases that the CPU gets wrong. Each seed takes its own share of the others."""
    prefix = common.builds.Build(common.builds.DEFAULT).prefix
    env = {**common.builds.NO_VULKAN, **FORKING, "GGML_BACKEND_PATH": str(common.BUILD / "libggscope-test-backend.so")}

    def verify(fault: str, *words: object) -> list[dict[str, str]]:
        command = [common.PROGRAM, "--ggml", prefix, "verify", *words, "--output", "csv"]
        return rows_of(common.run(command, env | {"GGSCOPE_TEST_FAULT": fault}, statuses=(0, 1)).stdout)

    rows = verify("", "-b", "CPU", "--threads", 1, "-o", "MUL_MAT,MUL_MAT_ID,FLASH_ATTN_EXT")
    cases = [case_of(row) for row in rows if row["result"] == "pass" and "repack=" not in row["op_params"]]
    shares = [cases[seed % SWEEP_STRIDE :: SWEEP_STRIDE] for seed in range(seeds)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "cases.txt"
        for what, fault in SWEEP.items():
            others = []
            for seed, share in enumerate(shares, 1):
                file.write_text("".join(f"{op}({params})\n" for op, params in share))
                rows = verify(fault, "-b", "Test0", "--cases", file, "--seed", seed)
                others += [row for row in rows if row["result"] != ("wrong" if fault else "pass")]
            detail = f"in {sum(map(len, shares))} cases, over {seeds} seeds"
            detail += "".join(f"; {row['op_name']} of {row['outputs']} outputs" for row in others[:8])
            common.report(f"products and attention, {what}", len(others), "", at_most=0, detail=detail)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--cases-per-op", type=int, default=6)
    parser.add_argument(
        "--kinds", nargs="*", choices=FAULTS, default=list(FAULTS), help="of the faults beside the peer"
    )
    parser.add_argument("--seeds", type=int, default=2, help=f"of the sweep; {SWEEP_STRIDE} take every case once")
    arguments = parser.parse_args()
    if arguments.ggml:
        common.skip("faults", "it has no GPU target")
        return
    if arguments.kinds:
        compare_with_peer(arguments.kinds, arguments.cases_per_op)
    if arguments.seeds:
        sweep(arguments.seeds)


if __name__ == "__main__":
    main()
