"""What tracing costs a program whose ggml is static, beside the same program and objects linked as shared libraries."""

from __future__ import annotations

import tempfile
from pathlib import Path

import common

LAYERS, NODES_PER_LAYER, RUNS = 100, 5, 1000


def link(site: Path, folder: Path) -> dict[str, Path]:
    # Tensors this small leave little but the tracer to measure.
    compile_words = ["cc", "-O2", "-DWIDTH=4", common.ROOT / "tests/programs/static_guest.c"]
    words = common.builds.static_link_words(site)
    archives = [word for word in words if word.endswith(".a")]
    rest = [word for word in words if word not in archives]
    libraries = [folder / Path(archive).with_suffix(".so").name for archive in archives]
    for index in reversed(range(len(archives))):
        whole = ["-Wl,--whole-archive", archives[index], "-Wl,--no-whole-archive"]
        common.run(["cc", "-shared", *whole, *libraries[index + 1 :], *rest, "-o", libraries[index]])
    common.run([*compile_words, *libraries, *rest, "-o", folder / "shared"])
    common.run([*compile_words, *words, "-o", folder / "static"])
    return {name: folder / name for name in ("shared", "static")}


def added_seconds(programs: dict[str, Path], options: list[str], runs: int, rounds: int) -> dict[str, float]:
    """Processor time, traced less untraced. Each is the least of its rounds, which take turns."""
    tracers: list[list[object]] = [[], [common.PROGRAM, "trace", *options, "--"]]
    calls = {
        (name, bool(tracer)): [*tracer, program, "scheduler", runs, LAYERS]
        for name, program in programs.items()
        for tracer in tracers
    }
    times = [{key: common.run(words).cpu_seconds for key, words in calls.items()} for _ in range(rounds)]
    least = {key: min(each[key] for each in times) for key in calls}
    return {name: least[name, True] - least[name, False] for name in programs}


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="how often to run each program (default: 9)")
    options = parser.parse_args()
    site = common.builds.site_packages(common.builds.STABLE_DIFFUSION)
    if not site:
        common.skip("tracing a static program", "tools/setup.py stable-diffusion installs its ggml")
        return
    with tempfile.TemporaryDirectory() as folder:
        programs = link(site, Path(folder))
        for mode, words in (("default", []), ("--counts", ["--counts"])):
            once = added_seconds(programs, words, 1, options.rounds)
            often = added_seconds(programs, words, RUNS + 1, options.rounds)
            node_ns = {name: (often[name] - once[name]) * 1e9 / (RUNS * LAYERS * NODES_PER_LAYER) for name in programs}
            detail = "the target is the same program linked shared"
            what = f"static program, {mode}"
            common.report(
                f"{what}, each node", node_ns["static"], "ns", at_most=round(node_ns["shared"], 1), detail=detail
            )
            detail = f"linked shared, {once['shared'] * 1000:.1f} ms"
            common.report(f"{what}, start and report", once["static"] * 1000, "ms", detail=detail)


if __name__ == "__main__":
    main()
