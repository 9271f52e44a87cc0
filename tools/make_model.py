#!/usr/bin/env python3
"""Writes a llama model with seeded random Q8_0 weights, which llama-bench can run, and with --tokenizer ollama."""

from __future__ import annotations

import argparse
import math
import os
import random
import struct
from collections.abc import Iterator
from pathlib import Path

HEAD_SIZE = 64
ALIGNMENT = 32
F32, Q8_0 = 0, 8
BLOCK_WEIGHTS, BLOCK_BYTES = 32, 34
POOL_BLOCKS = 8191  # a prime, so that rows differ


def counted(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode("ascii")


def tokenizer_metadata(vocabulary: int) -> list[bytes]:
    """Three special tokens, one for each byte, and made-up words."""
    special = {"<unk>": 2, "<s>": 3, "</s>": 3}  # with their kinds
    kinds = special | {f"<0x{byte:02X}>": 6 for byte in range(256)}
    kinds |= {f"w{number}": 1 for number in range(len(kinds), vocabulary)}
    arrays = {
        "tokens": (8, b"".join(map(counted, kinds))),
        "scores": (6, bytes(4 * vocabulary)),
        "token_type": (5, struct.pack(f"<{vocabulary}i", *kinds.values())),
    }
    return [
        *(
            counted(f"tokenizer.ggml.{key}") + struct.pack("<IIQ", 9, kind, vocabulary) + items
            for key, (kind, items) in arrays.items()
        ),
        counted("tokenizer.ggml.bos_token_id") + struct.pack("<II", 4, 1),
        counted("tokenizer.ggml.eos_token_id") + struct.pack("<II", 4, 2),
    ]


def metadata(
    layers: int, embedding: int, feed_forward: int, vocabulary: int, tokenizer: bool, experts: int = 0
) -> list[bytes]:
    names = {"general.architecture": "llama", "tokenizer.ggml.model": "llama" if tokenizer else "no_vocab"}
    sizes = {
        "block_count": layers,
        "context_length": 4096,
        "embedding_length": embedding,
        "feed_forward_length": feed_forward,
        "vocab_size": vocabulary,
        "attention.head_count": embedding // HEAD_SIZE,
        "attention.head_count_kv": embedding // HEAD_SIZE,
    }
    if experts:
        sizes |= {"expert_count": experts, "expert_used_count": 2}
    return [
        *(counted(key) + struct.pack("<I", 8) + counted(value) for key, value in names.items()),
        *(counted(f"llama.{key}") + struct.pack("<II", 4, value) for key, value in sizes.items()),
        counted("llama.attention.layer_norm_rms_epsilon") + struct.pack("<If", 6, 1e-5),
        *(tokenizer_metadata(vocabulary) if tokenizer else []),
    ]


def tensors(
    layers: int, embedding: int, feed_forward: int, vocabulary: int, experts: int = 0
) -> Iterator[tuple[str, tuple[int, ...]]]:
    suffix, stacked = ("_exps", (experts,)) if experts else ("", ())
    yield "token_embd", (embedding, vocabulary)
    for layer in range(layers):
        yield f"blk.{layer}.attn_norm", (embedding,)
        for part in ("q", "k", "v", "output"):
            yield f"blk.{layer}.attn_{part}", (embedding, embedding)
        yield f"blk.{layer}.ffn_norm", (embedding,)
        if experts:
            yield f"blk.{layer}.ffn_gate_inp", (embedding, experts)
        yield f"blk.{layer}.ffn_gate{suffix}", (embedding, feed_forward, *stacked)
        yield f"blk.{layer}.ffn_up{suffix}", (embedding, feed_forward, *stacked)
        yield f"blk.{layer}.ffn_down{suffix}", (feed_forward, embedding, *stacked)
    yield "output_norm", (embedding,)
    yield "output", (embedding, vocabulary)


def padded_size(shape: tuple[int, ...]) -> int:
    size = 4 * shape[0] if len(shape) == 1 else math.prod(shape) // BLOCK_WEIGHTS * BLOCK_BYTES
    return size + -size % ALIGNMENT


def write(
    path: Path,
    layers: int,
    embedding: int,
    feed_forward: int,
    vocabulary: int,
    *,
    tokenizer: bool = False,
    experts: int = 0,
    damaged: str | None = None,
) -> None:
    """The first block of the matrix that is named `damaged` gets a scale of NaN."""
    entries = metadata(layers, embedding, feed_forward, vocabulary, tokenizer, experts)
    listed = list(tensors(layers, embedding, feed_forward, vocabulary, experts))
    header = bytearray(b"GGUF" + struct.pack("<IQQ", 3, len(listed), len(entries)) + b"".join(entries))
    offset = 0
    for name, shape in listed:
        header += counted(f"{name}.weight") + struct.pack(f"<I{len(shape)}Q", len(shape), *shape)
        header += struct.pack("<IQ", F32 if len(shape) == 1 else Q8_0, offset)
        offset += padded_size(shape)

    generator = random.Random(0)
    scale = struct.pack("<e", 1 / (128 * math.sqrt(embedding)))  # keeps activations near 1
    pool = b"".join(scale + generator.randbytes(BLOCK_WEIGHTS) for _ in range(POOL_BLOCKS))

    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    with temporary.open("wb") as file:
        file.write(header + bytes(-len(header) % ALIGNMENT))
        for name, shape in listed:
            start = generator.randrange(POOL_BLOCKS) * BLOCK_BYTES
            pattern = struct.pack("<f", 1) if len(shape) == 1 else pool[start:] + pool[:start]
            whole, rest = divmod(padded_size(shape), len(pattern))
            data = pattern * whole + pattern[:rest]
            file.write(struct.pack("<e", math.nan) + data[2:] if name == damaged else data)
    temporary.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="22 2048 5632 32000 gives 1.26 B parameters.")
    parser.add_argument("out", type=Path)
    for name, default in (("layers", 2), ("embedding", 256), ("feed_forward", 512), ("vocabulary", 512)):
        parser.add_argument(name, type=int, nargs="?", default=default)
    parser.add_argument("--tokenizer", action="store_true", help="add one, so that the model takes text")
    sizes = parser.parse_args()
    if sizes.tokenizer and sizes.vocabulary < 259:
        parser.error("a tokenizer needs a vocabulary of at least 259")
    if min(sizes.layers, sizes.embedding, sizes.feed_forward, sizes.vocabulary) < 1:
        parser.error("sizes must be positive")
    if sizes.embedding % HEAD_SIZE or sizes.feed_forward % BLOCK_WEIGHTS:
        parser.error(f"embedding must be a multiple of {HEAD_SIZE}, and feed_forward of {BLOCK_WEIGHTS}")
    write(sizes.out, sizes.layers, sizes.embedding, sizes.feed_forward, sizes.vocabulary, tokenizer=sizes.tokenizer)


if __name__ == "__main__":
    main()
