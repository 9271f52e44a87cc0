#!/usr/bin/env python3
"""Converts a Hugging Face model to f16: SmolLM2 to GGUF, or Whisper to whisper.cpp's format.

It needs numpy, gguf and huggingface_hub. `tools/setup.py smollm2 whisper-tiny` runs it in an environment that has them.
"""

from __future__ import annotations

import argparse
import json
import struct
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import numpy as np
from numpy.typing import NDArray

WHISPER_MAGIC = 0x67676D6C
WHISPER_SIZES = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
]
# whisper.cpp's words for the parts of a tensor's name, replaced in this order.
WHISPER_WORDS = [
    ("model.", ""),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("layers", "blocks"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_weights(folder: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """The tensors of model.safetensors: a JSON header after its length, and then the data."""
    with (folder / "model.safetensors").open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            file.seek(8 + length + start)
            data = file.read(end - start)
            if entry["dtype"] == "BF16":  # the upper half of an f32
                data = (np.frombuffer(data, "<u2").astype("<u4") << 16).tobytes()
            elif entry["dtype"] != "F32":
                sys.exit(f"{name} is of type {entry['dtype']}; only F32 and BF16 are read.")
            yield name, np.frombuffer(data, np.float32).reshape(entry["shape"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = read_json(folder / "tokenizer.json")
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(folder / "tokenizer_config.json")["chat_template"])


def write_llama(folder: Path, config: dict[str, Any], name: str, out: Path) -> None:
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    add_tokenizer(writer, folder, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for theirs, values in read_weights(folder):
        ours = names.get_name(theirs, try_suffixes=(".weight",))
        if not ours:
            sys.exit(f"GGUF has no name for the tensor {theirs}.")
        if ours.endswith(("attn_q.weight", "attn_k.weight")):
            # Hugging Face rotates row i of a head with row i + head_size / 2, and llama.cpp rotates neighbours.
            rows = np.arange(len(values)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1)
            values = values[rows.ravel()]
        writer.add_tensor(ours, values if values.ndim == 1 else values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def byte_of_letter() -> dict[str, int]:
    """Byte-level BPE spells a printable Latin-1 byte as itself, and the others, in order, from U+0100 on."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and chr(byte) != " "]
    others = [byte for byte in range(256) if byte not in printable]
    return {chr(byte): byte for byte in printable} | {chr(256 + index): byte for index, byte in enumerate(others)}


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def write_whisper(folder: Path, config: dict[str, Any], out: Path) -> None:
    filters = np.array(read_json(folder / "preprocessor_config.json")["mel_filters"], "<f4")
    numbers = read_json(folder / "vocab.json")
    letters = byte_of_letter()
    with out.open("wb") as file:
        file.write(integers(WHISPER_MAGIC, *(config[key] for key in WHISPER_SIZES), 1))  # 1: mostly f16
        file.write(integers(*filters.shape) + filters.tobytes())
        file.write(integers(len(numbers)))  # whisper.cpp adds the tokens of languages and times itself
        for token in sorted(numbers, key=numbers.get):
            file.write(integers(len(token)) + bytes(letters[letter] for letter in token))
        for name, values in read_weights(folder):
            for theirs, ours in WHISPER_WORDS:
                name = name.replace(theirs, ours)
            is_f16 = values.ndim > 1 and "positional" not in name
            shape = (*values.shape, 1) if "conv" in name and values.ndim == 1 else values.shape
            file.write(integers(len(shape), len(name), is_f16, *reversed(shape)) + name.encode())
            file.write(values.astype("<f2" if is_f16 else "<f4").tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on Hugging Face such as openai/whisper-tiny")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.out.parent) as scratch:
        folder, unfinished = Path(arguments.model), Path(scratch, "converted")
        if not folder.is_dir():
            folder = Path(scratch, "download")
            wanted = ["*.json", "model.safetensors"]
            huggingface_hub.snapshot_download(arguments.model, allow_patterns=wanted, local_dir=folder)
        config = read_json(folder / "config.json")
        if config["model_type"] == "llama":
            write_llama(folder, config, Path(arguments.model).name, unfinished)
        elif config["model_type"] == "whisper":
            write_whisper(folder, config, unfinished)
        else:
            sys.exit(f"{arguments.model} is of type {config['model_type']}; only llama and whisper are converted.")
        unfinished.replace(arguments.out)


if __name__ == "__main__":
    main()
