"""A run of stable-diffusion.cpp that needs no download: an ESRGAN upscaler of one block, with seeded random weights.

    PYTHON upscaler.py MODEL SIDE PIXELS

with the Python that has stable-diffusion-cpp-python, enlarges a pattern of that side and writes the raw RGB bytes.
"""

from __future__ import annotations

import importlib
import json
import math
import random
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

FEATURES, GROWTH = 64, 32


def convolutions() -> Iterator[tuple[str, int, int]]:
    """Each one's name, and its channels in and out."""
    yield "conv_first", 3, FEATURES
    for index in range(15):
        dense, depth = divmod(index, 5)
        yield f"body.0.rdb{dense + 1}.conv{depth + 1}", FEATURES + depth * GROWTH, GROWTH if depth < 4 else FEATURES
    for name in ("conv_body", "conv_up1", "conv_up2", "conv_hr"):
        yield name, FEATURES, FEATURES
    yield "conv_last", FEATURES, 3


def write(path: Path) -> Path:
    """Writes the model in the safetensors format. The last bias puts the pixels around grey."""
    generator = random.Random(0)
    index: dict[str, object] = {}
    body = b""
    for name, inputs, outputs in convolutions():
        reach = math.sqrt(3 / (9 * inputs))
        cycle = struct.pack("<4099f", *(generator.uniform(-reach, reach) for _ in range(4099)))
        size = 4 * 9 * inputs * outputs
        tensors = {
            "weight": ([outputs, inputs, 3, 3], (cycle * (size // len(cycle) + 1))[:size]),
            "bias": ([outputs], struct.pack("<f", 0.5 * (outputs == 3)) * outputs),
        }
        for kind, (shape, data) in tensors.items():
            index[f"{name}.{kind}"] = {"dtype": "F32", "shape": shape, "data_offsets": [len(body), len(body + data)]}
            body += data
    head = json.dumps(index).encode()
    path.write_bytes(len(head).to_bytes(8, "little") + head + body)
    return path


def main() -> None:
    model, side, pixels = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    package, image = importlib.import_module("stable_diffusion_cpp"), importlib.import_module("PIL.Image")
    pattern = image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side))
    upscaler = package.StableDiffusion(upscaler_path=model, n_threads=1, verbose=False)
    pixels.write_bytes(upscaler.upscale(pattern)[0].tobytes())


if __name__ == "__main__":
    main()
