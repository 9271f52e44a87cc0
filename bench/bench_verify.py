"""`ggscope verify` beside Debian's `test-backend-ops test` on the same cases and libraries, and --quick's time."""

from __future__ import annotations

import csv
import io
import sys
import tempfile
from pathlib import Path

import common

OPS = ("ADD", "SOFT_MAX", "ROPE", "RMS_NORM", "MUL_MAT")
# The peer takes many minutes over all its MUL_MAT cases. These are its sweeps over types and over batch sizes.
# The others need gigabytes, or would flatter ggscope, which covers large outputs by checksums and does
# not quantise each weight.
USUAL_PRODUCTS = "m=16,n=[0-9]{1,6},"
MIB = 1 << 20


def computed_cases(output: str) -> list[tuple[str, str]]:
    """What was computed and judged. The peer has no `result`, and computes a case as often as it lists it."""
    rows = csv.DictReader(io.StringIO(output[output.index('"backend_name"') :]))
    return [
        (row["op_name"], row["op_params"])
        for row in rows
        if row["supported"] == "1" and row.get("result", "pass") in ("pass", "wrong")
    ]


def run_both(build: common.builds.Build, op: str, pattern: str, folder: Path) -> tuple[common.Run, common.Run]:
    """The peer, then ggscope on the cases that the peer printed. Both have as many threads."""
    words = [build.program("test-backend-ops"), "test", "-b", "CPU", "-o", op, "-p", pattern, "--output", "csv"]
    peer = common.run([*build.launcher, *words], common.builds.NO_VULKAN, build.modules, statuses=(0, 1))
    cases = folder / f"{op}.csv"
    cases.write_text(peer.stdout)
    threads = common.TESTER_THREADS
    words = [common.PROGRAM, "--ggml", build.prefix, "verify", "-b", "CPU", "--cases", cases, "--threads", threads]
    words += ["--memory-limit", "1024G"]  # the peer has no limit
    ours = common.run([*build.launcher, *words, "--output", "csv"], common.builds.NO_VULKAN, statuses=(0, 1))
    different = set(computed_cases(peer.stdout)) ^ set(computed_cases(ours.stdout))
    if different:
        sys.exit(f"only one of the two judged {len(different)} cases, such as {min(different)}")
    return peer, ours


def compare(what: str, pairs: list[tuple[common.Run, common.Run]], at_least: float | None) -> None:
    peers, ours = zip(*pairs, strict=True)
    peer_count, our_count = (sum(len(computed_cases(run.stdout)) for run in runs) for runs in (peers, ours))
    peer_seconds, our_seconds = (sum(run.seconds for run in runs) for runs in (peers, ours))
    peer_cpu, our_cpu = (sum(run.cpu_seconds for run in runs) for runs in (peers, ours))
    peer_mib, our_mib = (max(run.peak_bytes for run in runs) / MIB for runs in (peers, ours))
    common.report(
        f"verify, {what}, cases per second over test-backend-ops's",
        our_count / our_seconds / (peer_count / peer_seconds),
        "times",
        at_least=at_least,
        detail=f"{our_count} cases in {our_seconds:.2f} s and {our_mib:.0f} MiB "
        f"against {peer_count} in {peer_seconds:.2f} s and {peer_mib:.0f} MiB; "
        f"{our_count / our_cpu / (peer_count / peer_cpu):.3g} times by CPU time",
    )


def compare_with_peer(all_products: bool) -> None:
    build = common.builds.Build("debian-0")
    if not build.is_installed():
        common.skip("verify beside test-backend-ops", "tools/setup.py debian-0 fetches the peer")
        return
    pairs = []
    with tempfile.TemporaryDirectory() as folder:
        for op in OPS:
            pattern = USUAL_PRODUCTS if op == "MUL_MAT" and not all_products else "."
            pairs.append(run_both(build, op, pattern, Path(folder)))
            compare(op, pairs[-1:], None)
    compare("all five ops", pairs, 5)
    peer_bytes, our_bytes = (max(run.peak_bytes for run in runs) for runs in zip(*pairs))
    common.report(
        "verify, peak memory over test-backend-ops's",
        our_bytes / peer_bytes,
        "times",
        at_most=1,
        detail=f"{our_bytes / MIB:.0f} MiB against {peer_bytes / MIB:.0f} MiB, in the largest process of each",
    )


def time_quick() -> None:
    prefix = common.builds.Build(common.builds.DEFAULT).prefix
    words = [common.PROGRAM, "--ggml", prefix, "verify", "-b", "CPU", "--quick", "--output", "csv"]
    runs = [common.run(words, common.builds.NO_VULKAN, statuses=(0, 1)) for _ in range(3)]
    rows = list(csv.DictReader(io.StringIO(runs[0].stdout)))
    detail = f"{len(rows)} cases of {len({row['op_name'] for row in rows})} ops"
    common.report("verify --quick on the CPU", common.median_seconds(runs), "s", at_most=10, detail=detail)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--all-products", action="store_true", help="take every MUL_MAT case of the peer")
    arguments = parser.parse_args()
    if arguments.ggml:
        common.skip("verify", "it has no GPU target")
        return
    compare_with_peer(arguments.all_products)
    time_quick()


if __name__ == "__main__":
    main()
