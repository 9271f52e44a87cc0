"""Gives guest.py's graph to each of a backend's devices, and only then waits for them, first to last."""

import argparse
import ctypes
from pathlib import Path

import guest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a ggml")
    parser.add_argument("module", help="a CUDA backend's file")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--unequal", action="store_true", help="give the second device another batch size")
    parser.add_argument("--copy", choices=["download", "across", "rows"], help="made before waiting")
    options = parser.parse_args()

    ggml = guest.Ggml(options.folder)
    ggml.libraries.append(ctypes.CDLL(options.module))
    registration = ggml.backend_cuda_reg()
    backends = [ggml.backend_dev_init(ggml.backend_reg_dev_get(registration, i), None) for i in range(options.devices)]
    models = [guest.Model(ggml, [backend]) for backend in backends]
    for model in models:
        model.build(1 if options.unequal and model is not models[0] else 4, "result")
        ggml.gallocr_alloc_graph(model.allocator, model.graph)
    data = ctypes.create_string_buffer(4 * guest.WIDTH * 4)
    for _ in range(options.runs):
        for backend, model in zip(backends, models, strict=True):
            ggml.backend_graph_compute_async(backend, model.graph, -1)
        if options.copy == "download":
            ggml.backend_tensor_get_async(backends[0], models[0].result, data, 0, len(data))
        elif options.copy == "across":
            ggml.backend_tensor_copy_async(*backends, models[0].result, models[1].result)
        elif options.copy == "rows":  # as ggml's own libraries call it, through the loader
            get_rows = ctypes.CDLL(None).ggml_backend_tensor_get_2d
            get_rows(ctypes.c_void_p(models[0].result), data, *map(ctypes.c_size_t, (0, 16, 8, 32, 16)))
        for backend in backends:
            ggml.backend_synchronize(backend)


if __name__ == "__main__":
    main()
