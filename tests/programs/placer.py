"""A program whose tensors lie where it says, before ggml's scheduler sees them: placer.py LIBRARIES GPU SCENE CALL...

GPU is a backend as guest.py names it. Each CALL, such as reserve, ends the name of a scheduler's function."""

import ctypes
import os
import sys
from ctypes import CFUNCTYPE, POINTER, c_void_p
from pathlib import Path

from guest import F32, WEIGHTS, Ggml, Parameters

Q4_0, Q4_K, I64 = 2, 12, 27


def cache(ggml, gpu, stored, context):
    """Rows are written into a q4_K tensor in the GPU's memory."""
    rows = ggml.set_name(ggml.new_tensor_2d(stored, Q4_K, 256, 16), b"cache")
    ggml.backend_alloc_ctx_tensors(stored, gpu)
    result = ggml.set_rows(context, rows, ggml.new_tensor_2d(context, F32, 256, 2), ggml.new_tensor_1d(context, I64, 2))
    return result, ggml.backend("cpu")


def repacking(ggml):
    """The device of the best CPU module, and its first extra buffer type."""
    modules = [ctypes.CDLL(str(path), mode=os.RTLD_LOCAL) for path in ggml.folder.rglob("libggml-cpu-*.so")]
    start = max(modules, key=lambda module: module.ggml_backend_score()).ggml_backend_init
    start.restype = c_void_p
    device = ggml.backend_reg_dev_get(start(), 0)
    extras = ggml.backend_reg_get_proc_address(start(), b"ggml_backend_dev_get_extra_bufts")
    return device, CFUNCTYPE(POINTER(c_void_p), c_void_p)(extras)(device)[0]


def repacked(ggml, _gpu, stored, context):
    """A product with weights in such a buffer."""
    device, buffer_type = repacking(ggml)
    weights = ggml.new_tensor_2d(stored, Q4_0, 256, 32)
    buffer = ggml.backend_alloc_ctx_tensors_from_buft(stored, buffer_type)
    ggml.backend_buffer_set_usage(buffer, WEIGHTS)
    ggml.backend_tensor_set(weights, bytes(ggml.nbytes(weights)), 0, ggml.nbytes(weights))
    print(ctypes.string_at(ggml.backend_buffer_name(buffer)).decode(), (ggml.backend_buffer_is_host(buffer) or 0) & 1)
    activations = ggml.new_tensor_2d(context, F32, 256, 4)
    ggml.set_input(activations)
    return ggml.mul_mat(context, weights, activations), ggml.backend_dev_init(device, None)


def main():
    libraries, name, scene, *calls = sys.argv[1:]
    ggml = Ggml(Path(libraries))
    gpu = ggml.backend(name)
    stored, context = (ggml.init(Parameters(1 << 20, None, True)) for _ in range(2))
    result, cpu = {"cache": cache, "repacked": repacked}[scene](ggml, gpu, stored, context)
    graph = ggml.new_graph_custom(context, 64, False)
    ggml.build_forward_expand(graph, result)
    scheduler = ggml.backend_sched_new((c_void_p * 2)(gpu, cpu), None, 2, 64, False, True)
    for call in calls:
        if call == "choose":
            ggml.backend_sched_set_tensor_backend(scheduler, result, gpu)
        else:
            getattr(ggml, f"backend_sched_{call}")(scheduler, graph, (c_void_p * 2)())
    print("done")


if __name__ == "__main__":
    main()
