"""`ggscope verify` on a healthy device's whole catalogue: a failure that is no known fault may be a false alarm."""

from __future__ import annotations

import csv
import io
import math
import os
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import common

Row = Mapping[str, str]
FAILURES = ("wrong", "crash", "timeout")
# Their tolerances come from a model of noise. Others are bounds, which sheer rounding may reach.
NOISY_OPS = ("MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT")
MOST_LISTED = 20


def case_text(row: Row) -> str:
    return f"{row['op_name']}({row['op_params']})"


def share_of_tolerance(row: Row) -> float:
    """Infinite for NaN and unwritten outputs, which have no error, and for any error where none is tolerated."""
    error, tolerance = float(row["error"] or math.inf), float(row["tolerance"] or 0)
    return error / tolerance if tolerance else math.inf if error else 0


def report_device(name: str, rows: Sequence[Row]) -> None:
    counts = Counter(row["result"] for row in rows)
    detail = ", ".join(f"{count} {result}" for result, count in counts.most_common())
    detail += f"; {rows[0]['device_description']}, ggml {rows[0]['ggml_version']}"
    unknown = [row for row in rows if (row["result"] in FAILURES or row["series"]) and not row["known"]]
    common.report(f"verify on {name}, failures that are no known fault", len(unknown), "", at_most=0, detail=detail)
    for row in unknown[:MOST_LISTED]:
        print(f"{'':8}{case_text(row)}: {row['detail']}")

    # A known fault's mark would hide a false alarm, which would lie just past its tolerance.
    passed = [row for row in rows if row["result"] == "pass" and row["error"] and row["op_name"] in NOISY_OPS]
    wrong = [row for row in rows if row["result"] == "wrong" and share_of_tolerance(row) > 1]
    for what, nearest in (
        ("largest error of a product or attention that passes", max(passed, key=share_of_tolerance, default=None)),
        ("smallest error of a wrong value", min(wrong, key=share_of_tolerance, default=None)),
    ):
        if nearest:
            share = share_of_tolerance(nearest)
            common.report(f"verify on {name}, {what}", share, "times its tolerance", detail=case_text(nearest))


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--device", help="by default the CPU, or with --ggml that build's GPUs")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--results", type=Path, help="keep them in this file, and go on from what it has")
    arguments = parser.parse_args()
    prefix = arguments.ggml or common.builds.Build(common.builds.DEFAULT).prefix
    words = [common.PROGRAM, "--ggml", prefix]
    device = arguments.device or "CPU"
    if arguments.ggml and not arguments.device:
        found = csv.DictReader(io.StringIO(common.run([*words, "devices", "--output", "csv"]).stdout))
        device = ",".join(row["name"] for row in found if row["type"] in ("gpu", "igpu"))
    if not device:
        common.skip("verify's catalogue", f"{prefix} finds no GPU")
        return
    with tempfile.TemporaryDirectory() as folder:
        results = arguments.results or Path(folder, "results.csv")
        words += ["verify", "-b", device, "-j", arguments.jobs, "--seed", arguments.seed, "--output", "csv"]
        run = common.run([*words, "--resume" if results.exists() else "--save", results], statuses=(0, 1))
    rows = list(csv.DictReader(io.StringIO(run.stdout)))
    for name in dict.fromkeys(row["backend_name"] for row in rows):
        report_device(name, [row for row in rows if row["backend_name"] == name])
    common.report(f"verify's catalogue with {arguments.jobs} workers", run.seconds, "s")


if __name__ == "__main__":
    main()
