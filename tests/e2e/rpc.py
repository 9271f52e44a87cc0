"""RPC servers for tests. Each is on 127.0.0.1, on a port that the test holds until it ends."""

import socket
import subprocess
import sys
import time

import harness
import tracing

BUILD = harness.builds.TESTER


def reserve_port(case):
    """A bound socket that does not listen, so connections to it are refused. ggml's server can bind it as well."""
    holder = socket.socket()
    case.addCleanup(holder.close)
    for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):  # the second is for llama-server
        holder.setsockopt(socket.SOL_SOCKET, option, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def endpoint_of(holder):
    return "{}:{}".format(*holder.getsockname())


class Server:
    """ggml's own server, with the devices of `modules` or else the CPU. It has .endpoint and .process."""

    def __init__(self, case, *modules, env=None):
        build, holder = harness.ggml(BUILD), reserve_port(case)
        self.endpoint = endpoint_of(holder)
        script = tracing.PROGRAMS / "rpc_server.py"
        words = [*build.launcher, sys.executable, "-SB", script, build.libraries, holder.getsockname()[1], *modules]
        self.process = subprocess.Popen(
            [str(word) for word in words],
            env=case.environment({"GGML_NO_BACKTRACE": 1}, env),
            cwd=case.folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        case.addCleanup(self.stop)
        while True:
            with socket.socket() as client:
                if client.connect_ex(holder.getsockname()) == 0:
                    return
            case.assertIsNone(self.process.poll(), "the RPC server did not start")
            time.sleep(0.02)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def guest(self, *options):
        """The words that run tests/programs/guest.py as its client, with the backends RPC0 and CPU."""
        return tracing.guest("--backends", self.endpoint, "cpu", *options, build=BUILD)
