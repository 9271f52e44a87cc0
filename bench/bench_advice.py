"""Whether a finding's fix helps: each slow run beside the command that its report printed, both traced."""

from __future__ import annotations

import json
import os
import shlex
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

import common

PROMPT, TOKENS = ["-p", "512", "-n", "0", "-r", "2"], ["-p", "0", "-r", "1", "-t", "8", "-n"]
ON_A_GPU = {
    "cache-type": [["-fa", "1", "-ctk", "q5_1", "-ctv", "q5_1", *PROMPT], ["-ctk", "iq4_nl", *TOKENS, "64"]],
    "layers-on-cpu": [["-ngl", "15", *TOKENS, "32"]],
    "cache-on-host": [["-nkvo", "1", *TOKENS, "64"]],
}


def trace(words: Sequence[object], folder: Path) -> tuple[str, dict[str, float], str | None]:
    """The program's output, the findings with their shares, and the mended command."""
    output = common.run([common.PROGRAM, "trace", "--save", folder / "run.trace", "--", *words]).stdout
    report = json.loads(common.run([common.PROGRAM, "report", folder / "run.trace", "--output", "json"]).stdout)
    return output, {each["id"]: each["share"] for each in report["findings"]}, report["command"]


def follow(name: str, start: Sequence[object], options: Sequence[str], folder: Path, rounds: int) -> None:
    what = f"{name}, {' '.join(options)}"
    rates: list[tuple[float, float]] = []
    for _ in range(rounds):
        slow, findings, command = trace([*start, *options, "-o", "json"], folder)
        if name not in findings or not command:
            common.skip(what, "it is not slow in that way on this build")
            return
        mended, left, _ = trace(shlex.split(command), folder)
        rates.append((json.loads(slow)[0]["avg_ts"], json.loads(mended)[0]["avg_ts"]))
    before, after = (statistics.median(each) for each in zip(*rates))
    detail = f"{before:.4g} to {after:.4g} tokens/s; the finding is {'still there' if name in left else 'gone'}"
    common.report(what, after / before, "times as fast", at_least=1, detail=detail)


def change_build(folder: Path) -> None:
    """cpu-features has no flag: its advice is another build."""
    whisper, ollama = common.builds.Build("whisper-1.8.3"), common.builds.Build("ollama-0.24.0")
    if not (whisper.is_installed() and ollama.is_installed() and common.models.WHISPER.exists()):
        common.skip("cpu-features", "`make test-deps` fetches whisper.cpp, ollama and whisper-tiny")
        return
    options = ["-m", common.models.WHISPER, "-f", common.models.SPEECH, "-t", 1, "-bs", 1, "--audio-ctx", 256]
    if "cpu-features" not in trace([whisper.program("whisper-cli"), *options], folder)[1]:
        common.skip("cpu-features", "this processor has no more than the build")
        return
    programs = [whisper.program("whisper-cli"), common.builds.with_avx2(whisper, ollama, "whisper-cli", folder)]
    before, after = (common.run([program, *options]).cpu_seconds for program in programs)
    detail = f"{before:.3g} to {after:.3g} s of processor time"
    common.report("cpu-features, whisper-tiny", before / after, "times as fast", at_least=1, detail=detail)


def main() -> None:
    prefix = common.parser(__doc__).parse_args().ggml
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if prefix:
            common.make_model.write(folder / "model.gguf", 22, 2048, 5632, 32000)
            for name, runs in ON_A_GPU.items():
                for options in runs:
                    follow(name, [prefix / "bin/llama-bench", "-m", folder / "model.gguf"], options, folder, 1)
            return
        common.make_model.write(folder / "model.gguf", 12, 512, 1536, 4096)
        os.environ.update(common.builds.NO_VULKAN)
        start = [common.builds.Build(common.builds.DEFAULT).program("llama-bench"), "-m", folder / "model.gguf"]
        threads = str(4 * len(os.sched_getaffinity(0)))
        follow("threads", start, ["-dev", "none", "-p", "0", "-n", "16", "-r", "1", "-t", threads], folder, 3)
        change_build(folder)


if __name__ == "__main__":
    main()
