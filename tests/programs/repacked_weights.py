"""A product with repacked weights, which come from a mapped file, a file that is read, or memory. The source is gone
before the graph runs."""

import ctypes
import mmap
import random
import struct
import sys
from pathlib import Path

from guest import F32, WEIGHTS, Ggml, Parameters
from placer import Q4_0, repacking

COLUMNS = 8192
ggml = Ggml(Path(sys.argv[1]))
source, rows = sys.argv[2], int(sys.argv[3])
device, buffer_type = repacking(ggml)
stored, context = (ggml.init(Parameters(1 << 20, None, True)) for _ in range(2))
weights = ggml.new_tensor_2d(stored, Q4_0, COLUMNS, rows)
ggml.backend_buffer_set_usage(ggml.backend_alloc_ctx_tensors_from_buft(stored, buffer_type), WEIGHTS)

size = ggml.nbytes(weights)
blocks = b"".join(struct.pack("<e", 0.01) + random.Random(i).randbytes(16) for i in range(509))
data = (blocks * (size // len(blocks) + 1))[:size]
if source == "memory":
    ggml.backend_tensor_set(weights, data, 0, size)
else:
    Path("weights").write_bytes(b"head" + data + b"tail")
    with open("weights", "rb") as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as mapping:
        where = (
            ctypes.addressof(ctypes.c_char.from_buffer(mapping, 4)) if source == "mapped" else file.read(4 + size)[4:]
        )
        ggml.backend_tensor_set(weights, where, 0, size)
    Path("weights").unlink()

backend = ggml.backend_dev_init(device, None)
activations = ggml.new_tensor_1d(context, F32, COLUMNS)
graph = ggml.new_graph_custom(context, 64, False)
ggml.build_forward_expand(graph, ggml.mul_mat(context, weights, activations))
ggml.backend_alloc_ctx_tensors(context, backend)
ggml.backend_tensor_set(activations, struct.pack("<4f", 1, -2, 0.5, 3) * (COLUMNS // 4), 0, 4 * COLUMNS)
ggml.backend_graph_compute(backend, graph)
