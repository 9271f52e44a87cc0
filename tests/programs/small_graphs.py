"""Small programs for `verify -- PROGRAM`, with ggml's allocator. Each prints its first result.
They run on the CPU, or on the backend that GGML_BACKEND_PATH names."""

import ctypes
import math
import os
import struct
import sys
from ctypes import CFUNCTYPE, c_float, c_int, c_void_p
from pathlib import Path

from guest import F32, I32, Ggml, Parameters

F16, PRECISION_F32 = 1, 10
ggml = Ggml(Path(sys.argv[1]))
backend = ggml.backend(os.environ.get("GGML_BACKEND_PATH", "cpu"))
context = ggml.init(Parameters(1 << 22, None, True))
inputs = []
calls = []


def tensor(values, *shape, kind=F32):
    made = ggml.new_tensor_4d(context, kind, *shape, *[1] * (4 - len(shape)))
    ggml.set_input(made)
    code = {F32: "f", F16: "e", I32: "i"}[kind]
    inputs.append((made, struct.pack(f"{len(values)}{code}", *values) * (math.prod(shape) // len(values))))
    return made


def rms_norm_back():
    return ggml.rms_norm_back(context, tensor([1, 0, 0, 0], 4), tensor([1, 0, 0, 0], 4), c_float(1e-4))


def flash_attention():
    query, keys, values = tensor([0], 64), tensor([1], 64, 4096, kind=F16), tensor([200], 64, 4096, kind=F16)
    result = ggml.flash_attn_ext(context, query, keys, values, None, c_float(0.125), c_float(0), c_float(0))
    ggml.flash_attn_ext_set_prec(result, PRECISION_F32)
    return result


def division_by_zero():
    quotient = ggml.set_name(ggml.div(context, tensor([1, 2], 8), tensor([0, 1], 8)), b"quotient")
    return ggml.rms_norm(context, ggml.sqr(context, quotient), c_float(1e-5))


def nan_in_input():
    return ggml.sqr(context, ggml.scale(context, tensor([1, math.nan], 8), c_float(2)))


def all_ones_in_input():
    """These bits are also the reference's mark of an unwritten result."""
    values = tensor([0], 8)
    inputs[-1] = (values, struct.pack("fi", 1, -1) * 4)
    return ggml.sqr(context, ggml.scale(context, values, c_float(2)))


@CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_int, c_void_p)
def count_calls(result, *_):
    calls.append(1)
    ctypes.memmove(ggml.get_data(result), struct.pack("8f", *[len(calls)] * 8), 32)


def custom_op():
    x = ggml.sqr(context, ggml.scale(context, tensor([1, 2], 8), c_float(2)))
    return ggml.sqr(context, ggml.scale(context, ggml.map_custom1(context, x, count_calls, 1, None), c_float(3)))


def state():
    """Reads a tensor and then updates it in place, twice over, so a run too many would show."""
    counter, table = tensor([1, 2], 8), tensor([3], 8, 64)
    counter = ggml.add_inplace(context, counter, ggml.sqr(context, counter))
    row = ggml.add(context, ggml.get_rows(context, table, tensor([5], 1, kind=I32)), counter)
    table = ggml.set_rows(context, table, row, tensor([5], 1, kind=I32))
    return ggml.get_rows(context, table, tensor([5], 1, kind=I32))


def delta_net():
    """A scan whose states go into a cache, as in Qwen3.5. A further argument gives them a second reader."""
    size, heads, tokens = 16, 2, 3
    query, key, value = (tensor([0.1 * i, -0.2, 0.3], size, heads, tokens) for i in range(3))
    gate, beta = (tensor([each], 1, heads, tokens) for each in (-0.1, 0.5))
    state_size, output_size = size * size * heads, size * heads * tokens
    scan = ggml.gated_delta_net(context, query, key, value, gate, beta, tensor([1, -2], state_size))
    cache = ggml.view_1d(context, tensor([0], 3 * state_size), state_size, 4 * state_size)
    stored = ggml.cpy(context, ggml.view_1d(context, scan, state_size, 4 * output_size), cache)
    if "output" in sys.argv[3:]:
        ggml.set_output(scan)
    read = ggml.view_1d(context, scan, output_size + ("node" in sys.argv[3:]), 0)
    return ggml.add(context, ggml.sum(context, stored), ggml.sum(context, read))


class GgufParameters(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", c_void_p))


def read_gguf():
    """Has ggml's own reader load a file with its data."""
    library, loaded = ggml.libraries[0], c_void_p()
    library.gguf_init_from_file.restype = c_void_p
    file = library.gguf_init_from_file(sys.argv[3].encode(), GgufParameters(False, ctypes.addressof(loaded)))
    print(library.gguf_get_n_tensors(c_void_p(file)) if file else "no", "tensors")
    sys.exit(0)


result = globals()[sys.argv[2]]()
graph = ggml.new_graph_custom(context, 64, False)
ggml.build_forward_expand(graph, result)
ggml.gallocr_alloc_graph(ggml.gallocr_new(ggml.backend_get_default_buffer_type(backend)), graph)
for made, data in inputs:
    ggml.backend_tensor_set(made, data, 0, len(data))
ggml.backend_graph_compute(backend, graph)
first = c_float()
ggml.backend_tensor_get(result, ctypes.byref(first), 0, 4)
print(f"{first.value:.5g}")
