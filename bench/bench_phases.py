"""Whether a trace's tokens per second agree with the program's own. With --ggml, llama-bench's on that GPU build.
llama-completion and ollama leave sampling out, so theirs are held against the rate without the time between graphs."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import common

LIMIT = 3  # percent
TOKENS = 96


def report(trace: Path, *options: object) -> Any:
    return json.loads(common.run([common.PROGRAM, "report", trace, "--output", "json", *options]).stdout)


def phases(trace: Path) -> dict[str, Any]:
    return {row["name"]: row for row in report(trace)["phases"]}


def tracer(trace: Path) -> list[object]:
    return [common.PROGRAM, "trace", "--save", trace, "--"]


def compare(what: str, ours: float, theirs: float, unit: str = "tokens/s") -> None:
    detail = f"{ours:.5g} against its own {theirs:.5g} {unit}"
    common.report(f"{what}, difference", 100 * abs(ours / theirs - 1), "%", at_most=LIMIT, detail=detail)


def measure_benchmark(trace: Path, words: Sequence[object], env: dict[str, str]) -> None:
    tests = json.loads(common.run([*tracer(trace), *words, "-r", 3, "-o", "json"], env).stdout)
    for name, test in zip(("prompt", "generation"), tests, strict=True):
        rate = 1e9 * (test["n_prompt"] + test["n_gen"]) / test["avg_ns"]
        compare(f"llama-bench, {name}", phases(trace)[name]["tokens_per_s"], rate)


def measure_completion(trace: Path, program: Path, model: Path) -> None:
    words = [program, "-m", model, "-t", 1, "-c", 512, "-no-cnv", "--ignore-eos", "-n", TOKENS, "-p", "abc" * 20]
    log = common.run([*tracer(trace), *words], common.builds.NO_VULKAN).stderr
    for name, rate in zip(("prompt", "generation"), re.findall(r"([\d.]+) tokens per second", log), strict=True):
        compare(f"llama-completion, {name}", phases(trace)[name]["graph_tokens_per_s"], float(rate))


def measure_server(trace: Path, program: Path, model: Path) -> None:
    words = [*tracer(trace), program, "-m", model, "-t", 1, "-c", 1024]
    with common.llama_server.serve(words, trace.parent, {**os.environ, **common.builds.NO_VULKAN}) as server:
        timings = server.complete(range(5, 69), TOKENS)
    request = report(trace, "--by", "request")["requests"][-1]
    compare("llama-server, prompt", request["prompt_tokens_per_s"], timings["prompt_per_second"])
    compare("llama-server, generation", request["generation_tokens_per_s"], timings["predicted_per_second"])


def measure_ollama(trace: Path, program: Path, model: Path) -> None:
    for engine, env in common.ollama_server.ENGINES.items():
        with common.ollama_server.serve(program, trace.parent, {**os.environ, **env}, tracer(trace)) as server:
            server.create("model", model)
            options = {"num_predict": TOKENS, "seed": 1, "num_ctx": 1024, "num_thread": 1}
            answer = server.post("/api/generate", model="model", prompt="abc" * 100, raw=True, options=options)
        for name, key in (("prompt", "prompt_eval"), ("generation", "eval")):
            rate = 1e9 * answer[f"{key}_count"] / answer[f"{key}_duration"]
            compare(f"ollama's {engine}, {name}", phases(trace)[name]["graph_tokens_per_s"], rate)


def measure_whisper(trace: Path, program: Path) -> None:
    words = [program, "-m", common.models.WHISPER, "-f", common.models.SPEECH, "-t", 1, "-bs", 1, "--audio-ctx", 256]
    log = common.run([*tracer(trace), *words], common.builds.NO_VULKAN).stderr
    own = {name: float(ms) for name, ms in re.findall(r"(\w+) time = +([\d.]+) ms", log)}
    own["decode"] += own["batchd"] + own["prompt"]
    for name in ("encode", "decode"):
        compare(f"whisper-cli, {name}", phases(trace)[name]["wall_us"] / 1000, own[name], "ms")


def main() -> None:
    options = common.parser(__doc__).parse_args()
    llama, ollama, whisper = map(common.builds.Build, (common.builds.DEFAULT, "ollama-0.24.0", "whisper-1.8.3"))
    with tempfile.TemporaryDirectory() as scratch:
        trace, model = Path(scratch) / "run.trace", Path(scratch) / "model.gguf"
        if options.ggml:
            common.make_model.write(model, 22, 2048, 5632, 32000)
            measure_benchmark(trace, [options.ggml / "bin" / "llama-bench", "-m", model, "-p", 512, "-n", 256], {})
            return
        common.make_model.write(model, 8, 768, 2048, 4096, tokenizer=True)
        if llama.is_installed():
            words = [llama.program("llama-bench"), "-m", model, "-t", 1, "-p", 64, "-n", 16]
            measure_benchmark(trace, words, common.builds.NO_VULKAN)
            measure_completion(trace, llama.program("llama-completion"), model)
            measure_server(trace, llama.program("llama-server"), model)
        if ollama.is_installed():
            measure_ollama(trace, ollama.program("ollama"), model)
        if whisper.is_installed() and common.models.WHISPER.exists():
            measure_whisper(trace, whisper.program("whisper-cli"))
        if not (all(each.is_installed() for each in (llama, ollama, whisper)) and common.models.WHISPER.exists()):
            common.skip("some programs", "`make test-deps` fetches them")


if __name__ == "__main__":
    main()
