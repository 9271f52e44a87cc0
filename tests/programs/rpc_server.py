"""ggml's own RPC server on a loopback port: rpc_server.py LIBRARIES PORT [MODULE...]

Debian ships the backend without a server program, but the module offers the function that starts one. It serves the
first device of each module, or else the CPU."""

import sys
from ctypes import CDLL, CFUNCTYPE, c_char_p, c_size_t, c_void_p
from pathlib import Path

from guest import Ggml


def registration(module):
    module.ggml_backend_init.restype = c_void_p
    return module.ggml_backend_init()


def main():
    libraries, port, *paths = sys.argv[1:]
    ggml = Ggml(Path(libraries))
    modules = [CDLL(path) for path in paths] or [ggml.open("cpu")]
    devices = (c_void_p * len(modules))(*(ggml.backend_reg_dev_get(registration(module), 0) for module in modules))
    start = ggml.backend_reg_get_proc_address(registration(ggml.open("rpc")), b"ggml_backend_rpc_start_server")
    serve = CFUNCTYPE(None, c_char_p, c_char_p, c_size_t, c_size_t, c_void_p)(start)
    serve(f"127.0.0.1:{port}".encode(), None, 1, len(devices), devices)
    sys.exit("the server did not start")


if __name__ == "__main__":
    main()
