"""The pretrained models that tests and benchmarks run, and where tools/setup.py puts them."""

from __future__ import annotations

from pathlib import Path

import builds

FOLDER = builds.DEPS / "models"

SMOLLM2_SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2_TYPES = ["f16", "Q8_0", "Q4_K_M"]

WHISPER_SOURCE = "openai/whisper-tiny"
WHISPER = FOLDER / "whisper-tiny.bin"
SPEECH = FOLDER / "speech.wav"
SPEECH_TEXT = "Hello, this is a test. Thank you."


def smollm2(kind: str) -> Path:
    return FOLDER / f"smollm2-135m-{kind}.gguf"
