"""A program for the tracer to be a guest in. It opens ggml as Python bindings do, with RTLD_LOCAL, computes one small
graph in the way that the options say, and prints a digest of each result."""

import argparse
import ctypes
import hashlib
import math
import os
import sys
import threading
import time
from ctypes import CFUNCTYPE, c_bool, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

F32, I32, WEIGHTS = 0, 26, 1
WIDTH = 64
STARTING = threading.Lock()  # ggml's Vulkan backend cannot be started by two threads at once


class Parameters(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_alloc", c_bool))


class Plan(ctypes.Structure):
    _fields_ = (("work_size", c_size_t), ("work", c_void_p), ("rest", c_void_p * 14))


class Ggml:
    """ggml.add(...) calls ggml_add. Python's integers go as 64 bits, which also suits ggml's narrower ones."""

    def __init__(self, folder, modes=None):
        self.folder, self.modes = folder, modes or {}
        self.libraries = [self.open("base"), self.open("cpu")]

    def open(self, name):
        files = [
            path for end in (".so*", "-x64.so", "-armv8.0_1.so") for path in self.folder.rglob(f"libggml-{name}{end}")
        ]
        return ctypes.CDLL(str(files[0]), mode=self.modes.get(name, os.RTLD_LOCAL), use_errno=True)

    def backend(self, name):
        """`name` is "cpu", "vulkan" or the like, a module's file, or an RPC server's HOST:PORT."""
        if ":" in name and "/" not in name:
            connect = self.open("rpc").ggml_backend_rpc_init
            connect.restype = c_void_p
            return connect(name.encode(), 0)
        library = ctypes.CDLL(name) if "/" in name else self.open(name)
        function = getattr(library, f"ggml_backend_{'vk' if name == 'vulkan' else name}_reg", None)
        function = function or library.ggml_backend_init
        function.restype = c_void_p
        backend = self.backend_dev_init(self.backend_reg_dev_get(function(), 0), None)
        if name == "cpu":
            self.backend_cpu_set_n_threads(backend, 1)
        return backend

    def plan(self, graph):
        function = self.libraries[1].ggml_graph_plan
        function.restype = Plan
        plan = function(c_void_p(graph), 2, None)
        plan.memory = ctypes.create_string_buffer(plan.work_size)
        plan.work = ctypes.addressof(plan.memory)
        return plan

    def unhooked(self, name):
        dlsym = ctypes.CDLL("libdl.so.2").dlsym
        dlsym.restype = c_void_p
        return CFUNCTYPE(c_int, c_void_p, c_void_p, c_int)(dlsym(c_void_p(self.libraries[0]._handle), name.encode()))

    def __getattr__(self, name):
        function = next(getattr(each, f"ggml_{name}") for each in self.libraries if hasattr(each, f"ggml_{name}"))
        function.restype = c_int if "compute" in name else c_void_p
        return lambda *words: function(*(c_int64(word) if isinstance(word, int) else word for word in words))


class Model:
    def __init__(self, ggml, backends):
        self.ggml, self.backends = ggml, backends
        context = ggml.init(Parameters(1 << 16, None, True))
        self.table, self.matrix = (ggml.new_tensor_2d(context, F32, WIDTH, WIDTH) for _ in range(2))
        self.scale = ggml.new_tensor_1d(context, F32, WIDTH)
        ggml.backend_buffer_set_usage(ggml.backend_alloc_ctx_tensors(context, backends[0]), WEIGHTS)
        for tensor in (self.table, self.matrix, self.scale):
            count = ggml.nelements(tensor)
            ggml.backend_tensor_set(tensor, (c_float * count)(*(math.sin(i * i) for i in range(count))), 0, 4 * count)
        self.context = ggml.init(Parameters(1 << 22, None, True))
        self.allocator = ggml.gallocr_new(ggml.backend_get_default_buffer_type(backends[0]))
        self.scheduler = None
        self.has_other_scheduler = False

    def build(self, rows, name):
        ggml, context = self.ggml, self.context
        ggml.reset(context)
        self.rows = rows
        self.ids = ggml.new_tensor_1d(context, I32, rows)
        ggml.set_input(self.ids)
        x = ggml.get_rows(context, self.table, self.ids)
        x = ggml.mul(context, ggml.rms_norm(context, x, c_float(1e-5)), self.scale)
        x = ggml.soft_max(context, ggml.mul_mat(context, self.matrix, x))
        x = ggml.cont(context, ggml.transpose(context, x))
        self.result = ggml.set_name(ggml.add(context, x, x), name.encode())
        ggml.set_output(self.result)
        self.graph = ggml.new_graph_custom(context, 64, False)
        ggml.build_forward_expand(self.graph, self.result)

    def schedule(self, callback):
        ggml = self.ggml
        if not self.scheduler:
            array = (c_void_p * len(self.backends))(*self.backends)
            self.scheduler = ggml.backend_sched_new(array, None, len(array), 64, False, True)
        ggml.backend_sched_reset(self.scheduler)
        ggml.backend_sched_set_eval_callback(self.scheduler, callback, None)
        if self.has_other_scheduler:  # which is given a callback later, and never computes
            other = ggml.backend_sched_new((c_void_p * 1)(self.backends[-1]), None, 1, 64, False, True)
            ggml.backend_sched_set_eval_callback(other, callback, None)
        ggml.backend_sched_alloc_graph(self.scheduler, self.graph)

    def compute(self, way, callback=None):
        ggml = self.ggml
        if way == "scheduler":
            self.schedule(callback)
        else:
            ggml.gallocr_alloc_graph(self.allocator, self.graph)
        ggml.backend_tensor_set(self.ids, (c_int * self.rows)(*(i % WIDTH for i in range(self.rows))), 0, 4 * self.rows)
        ctypes.set_errno(77)
        if way == "scheduler":
            status = ggml.backend_sched_graph_compute(self.scheduler, self.graph)
        elif way == "plain":
            status = ggml.graph_compute_with_ctx(self.context, self.graph, 2)
        elif way == "async":
            status = ggml.backend_graph_compute_async(self.backends[0], self.graph, -1)
            ggml.backend_synchronize(self.backends[0])
        elif way == "planned":
            status = ggml.graph_compute(self.graph, ctypes.byref(ggml.plan(self.graph)))
        elif way == "hidden":  # as in ollama: nothing that the tracer hooks stands between here and the backend
            status = ggml.unhooked("ggml_backend_graph_compute_async")(self.backends[0], self.graph, -1)
        else:
            status = ggml.backend_graph_compute(self.backends[0], self.graph)
        self.errno = ctypes.get_errno()
        data = ctypes.create_string_buffer(4 * WIDTH * self.rows)
        ggml.backend_tensor_get(self.result, data, 0, len(data))
        return f"status {status}" if status else hashlib.sha256(data.raw).hexdigest()


def pause(ggml, model, options):
    """What a program does between two graphs."""
    if options.sleep_ms:
        time.sleep(options.sleep_ms / 1000)
    until = time.thread_time() + options.busy_ms / 1000
    while time.thread_time() < until:
        pass
    data = ctypes.create_string_buffer(4 * WIDTH * model.rows if options.download_ms else 0)
    until = time.monotonic() + options.download_ms / 1000
    while time.monotonic() < until:
        ggml.backend_tensor_get(model.result, data, 0, len(data))


def work(ggml, options, lines):
    with STARTING:
        model = Model(ggml, [ggml.backend(name) for name in options.backends])
    model.has_other_scheduler = options.other_scheduler
    calls = []
    callback = CFUNCTYPE(c_bool, c_void_p, c_bool, c_void_p)(lambda *_: calls.append(1) or True)
    stopper = CFUNCTYPE(c_bool, c_void_p)(lambda _: calls.append(1) or len(calls) >= options.abort_after)
    if options.abort_after:
        ggml.backend_cpu_set_abort_callback(model.backends[0], stopper, None)
    digests = {}
    for run in range(options.runs):
        model.build(options.rows[run * len(options.rows) // options.runs], f"run-{run}" if options.rename else "result")
        digests[model.compute(options.way, callback if options.callback else None)] = True
        pause(ggml, model, options)
    lines.append(f"{' '.join(digests)} {len(calls)} callbacks" + (f" errno {model.errno}" if options.errno else ""))
    for backend in model.backends if options.free else []:
        ggml.backend_free(backend)


def work_in_threads(ggml, options):
    lines = []
    threads = [threading.Thread(target=work, args=(ggml, options, lines)) for _ in range(options.threads)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if len(lines) < options.threads:
        sys.exit("a thread failed")
    print(*lines, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each holds a ggml, and they are used in turn")
    parser.add_argument("--backends", nargs="+", default=["cpu"])
    parser.add_argument(
        "--way", choices=["backend", "async", "scheduler", "plain", "planned", "hidden"], default="backend"
    )
    parser.add_argument("--deepbind", nargs="+", default=[], help="open these libraries, such as blas, in that way")
    parser.add_argument("--rows", nargs="+", type=int, default=[4], help="the runs are shared out among these")
    for number, default in {"--runs": 3, "--threads": 1, "--abort-after": 0}.items():
        parser.add_argument(number, type=int, default=default)
    for length in ("--sleep-ms", "--busy-ms", "--download-ms"):
        parser.add_argument(length, type=int, default=0, help="after each graph")
    for switch in ("--callback", "--other-scheduler", "--rename", "--errno", "--free", "--fork", "--exec", "--memory"):
        parser.add_argument(switch, action="store_true")
    options = parser.parse_args()

    for ggml in [Ggml(folder, dict.fromkeys(options.deepbind, os.RTLD_DEEPBIND)) for folder in options.folders]:
        work_in_threads(ggml, options)
    if options.fork:
        if os.fork() == 0:
            work_in_threads(ggml, options)
            sys.exit(0)
        os.wait()
    if options.memory:
        print(next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")))
    if options.exec:
        os.execv(sys.executable, [sys.executable, *(word for word in sys.argv if word != "--exec")])


if __name__ == "__main__":
    main()
