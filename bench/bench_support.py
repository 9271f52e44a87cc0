"""Times `ggscope support` beside Debian's test-backend-ops, on the same libraries, from start to exit."""

from __future__ import annotations

import csv
import io
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import common

ROUNDS = 15
PEER_BUILD = "debian-1"


def microseconds_per_case(
    commands: Mapping[str, Sequence[object]], env: Mapping[str, str], cwd: Path | None = None
) -> dict[str, tuple[float, str]]:
    """Runs the commands in turn, so that noise falls on all alike. Each gives its figure and how it came about."""
    runs: dict[str, list[common.Run]] = {name: [] for name in commands}
    rows: dict[str, int] = {}
    for _ in range(ROUNDS):
        for name, words in commands.items():
            run = common.run(words, env, cwd)
            if name not in rows:
                rows[name] = sum(row["test_mode"] == "support" for row in csv.DictReader(io.StringIO(run.stdout)))
            run.stdout = ""
            runs[name].append(run)
    seconds = {name: common.median_seconds(each) for name, each in runs.items()}
    return {name: (1e6 * seconds[name] / rows[name], f"{rows[name]} cases in {seconds[name]:.3f} s") for name in runs}


def beside_the_peer(build: common.builds.Build, folder: Path) -> None:
    peer = [*build.launcher, build.program("test-backend-ops"), "support", "-b", "CPU", "--output", "csv"]
    ours = [*build.launcher, common.PROGRAM, "--ggml", build.prefix, "support", "-b", "CPU", "--output", "csv"]
    peer_cases = folder / "peer.csv"
    peer_cases.write_text(common.run(peer, common.builds.NO_VULKAN, build.modules).stdout)
    commands = {
        "peer": peer,
        "the catalogue, without reasons": [*ours, "--no-reasons"],
        "the catalogue, with reasons": ours,
        "the peer's cases, without reasons": [*ours, "--cases", peer_cases, "--no-reasons"],
        "the peer's cases, with reasons": [*ours, "--cases", peer_cases],
    }
    figures = microseconds_per_case(commands, common.builds.NO_VULKAN, build.modules)
    peer_us, peer_detail = figures.pop("peer")
    common.report("test-backend-ops support on the CPU", peer_us, "us per case", detail=peer_detail)
    for name, (us, detail) in figures.items():
        common.report(
            f"support on {name}",
            us / peer_us,
            "times the peer's time per case",
            at_most=1 if "without" in name else 3,
            detail=f"{us:.2f} us per case, {detail}",
        )


def cost_of_reasons(prefix: Path, env: Mapping[str, str], device: str) -> None:
    """The CPU refuses little, so reasons are also timed on devices that refuse much."""
    ours = [common.PROGRAM, "--ggml", prefix, "support", "-b", device, "--output", "csv"]
    figures = microseconds_per_case({"with": ours, "without": [*ours, "--no-reasons"]}, env)
    ratio = figures["with"][0] / figures["without"][0]
    common.report(f"support on {device} with reasons", ratio, "times without", at_most=3, detail=figures["with"][1])


def main() -> None:
    if common.parser(__doc__).parse_args().ggml:
        return  # nothing here computes, so there is no GPU target
    peer_build = common.builds.Build(PEER_BUILD)
    if peer_build.is_installed():
        with tempfile.TemporaryDirectory() as folder:
            beside_the_peer(peer_build, Path(folder))
    else:
        common.skip("support beside test-backend-ops", f"tools/setup.py {PEER_BUILD} fetches the peer")

    default = common.builds.Build(common.builds.DEFAULT)
    if default.is_installed():
        cost_of_reasons(default.prefix, common.builds.NO_VULKAN, "BLAS")
        cost_of_reasons(default.prefix, common.builds.vulkan_environment(default.lavapipe()), "Vulkan0")
    else:
        common.skip("the cost of reasons", f"tools/setup.py {common.builds.DEFAULT} fetches the build")


if __name__ == "__main__":
    main()
