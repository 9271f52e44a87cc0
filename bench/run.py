#!/usr/bin/env python3
"""Runs every bench_*.py, one after another, and counts the targets met and missed. A miss is reported, not an error."""

from __future__ import annotations

import subprocess
import sys
from collections import Counter
from pathlib import Path

import common


def main() -> None:
    scripts = {path.stem.removeprefix("bench_"): path for path in sorted(Path(__file__).parent.glob("bench_*.py"))}
    parser = common.parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these of: {', '.join(scripts)}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(scripts):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")

    counts: Counter[str] = Counter()
    for name in options.names or scripts:
        print(f"\n== {name}", flush=True)
        command = [sys.executable, str(scripts[name]), *(["--ggml", str(options.ggml)] if options.ggml else [])]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            for line in child.stdout or []:
                print(line, end="", flush=True)
                counts[line.split(" ")[0]] += 1
        counts["failed"] += child.returncode != 0
    print(
        f"\n{counts['met']} targets met, {counts['MISSED']} missed, {counts['skipped']} skipped;"
        f" {counts['failed']} benchmarks did not finish"
    )
    sys.exit(1 if counts["failed"] else 0)


if __name__ == "__main__":
    main()
