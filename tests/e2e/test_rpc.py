"""--rpc, against ggml's own server and against stand-ins that misbehave."""

import contextlib
import csv
import shlex
import socket
import struct
import threading
import time

import harness
import rpc
import tracing

ADD = "ADD(type=f32,ne=[8,2,1,1],nr=[1,1,1,1])"
SUB = "SUB(type=f32,ne=[8,2,1,1],nr=[1,1,1,1])"
ABORTS_THE_CPU = "ADD(type=i32,ne=[8,2,1,1],nr=[1,1,1,1])"
LONG_REPLY = 64  # bytes; only the content of a tensor is that long
CONVOLUTION = ["conv2d", "--shape", "w=32,h=32,ic=64,oc=64,k=3", "--time-limit", 0.2]


class Case(tracing.Case):
    def command(self, *arguments, build=rpc.BUILD):
        return super().command(*arguments, build=rpc.BUILD if build == harness.builds.DEFAULT else build)

    def stand_in(self, serve):
        """The endpoint of a listener that passes each connection to `serve`, one at a time."""
        holder = rpc.reserve_port(self)
        holder.listen()

        def run():
            with contextlib.suppress(OSError):  # the test's end
                while True:
                    with holder.accept()[0] as connection, contextlib.suppress(OSError):
                        serve(connection)

        thread = threading.Thread(target=run)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(holder.shutdown, socket.SHUT_RDWR)
        return rpc.endpoint_of(holder)

    def relay(self, server, change=bytes, seconds_per_byte=0.0):
        """A stand-in for `server` whose every reply goes through change(bytes), and is withheld if that gives None."""
        host, port = server.endpoint.split(":")

        def forward(client, upstream):
            with contextlib.suppress(OSError):
                while data := client.recv(1 << 16):
                    time.sleep(len(data) * seconds_per_byte)
                    upstream.sendall(data)
            with contextlib.suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)

        def serve(client):
            with socket.create_connection((host, int(port))) as upstream:
                for end in (client, upstream):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=forward, args=(client, upstream)).start()
                while size := upstream.recv(8, socket.MSG_WAITALL):
                    reply = change(upstream.recv(struct.unpack("Q", size)[0], socket.MSG_WAITALL))
                    client.sendall(b"" if reply is None else size + reply)

        def serve_or_hang_up(client):
            try:
                serve(client)
            finally:
                client.shutdown(socket.SHUT_RDWR)

        return self.stand_in(serve_or_hang_up)


class Working(Case):
    def test_devices_of_two_servers_follow_the_local_ones(self):
        first, second = rpc.Server(self).endpoint, rpc.Server(self).endpoint
        found = self.json("devices", "--rpc", f"{first}, {second},{first}")["devices"]
        self.assertEqual([(each["name"], each["backend"]) for each in found[1:]], [("RPC0", "RPC"), ("RPC1", "RPC")])
        self.assertEqual([each["description"] for each in found[1:]], [first, second])
        self.assertGreater(found[1]["memory_total_bytes"], 0)
        self.assertIn("without asking the server", found[1]["warning"])
        self.assertEqual([each["name"] for each in self.json("devices")["devices"]], ["CPU"])

    def test_a_yes_that_the_server_never_gave_is_marked(self):
        options = ["support", "--rpc", rpc.Server(self).endpoint, "-o", "MUL_MAT"]
        rows = self.csv(*options)
        self.assertEqual({row["supported"] for row in rows if row["backend_name"] == "CPU"}, {"0", "1"})
        remote = {(row["supported"], row["reason"]) for row in rows if row["backend_name"] == "RPC0"}
        self.assertEqual(remote, {("1", "ggml's RPC backend says yes to every node, without asking the server")})
        text = self.ggscope(*options, "-b", "rpc").stdout
        self.assertIn("What RPC0 can run is not known", text)
        self.assertNotIn("full", text)

    def test_verify_computes_on_the_server_with_one_client_at_a_time(self):
        rows = self.csv("verify", "--rpc", rpc.Server(self).endpoint, "-j", 2, "--quick", "-o", "ADD,SOFT_MAX")
        remote = [row for row in rows if row["backend_name"] == "RPC0"]
        self.assertEqual(len(remote), len(rows) / 2)
        self.assertEqual({(row["result"], row["target"]) for row in remote}, {("pass", "unobserved")})

    def test_tune_times_the_work_and_not_its_sending(self):
        rows = self.csv("tune", *CONVOLUTION, "--no-cache", "-b", "rpc", "--rpc", rpc.Server(self).endpoint)
        self.assertEqual([(row["device"], row["valid"]) for row in rows], [("RPC0", "1")] * 2)
        for row in rows:  # 75 million operations, on one thread that does less than 200 billion a second
            self.assertGreater(float(row["median_us"]), 375)

    def test_a_traced_upload_lasts_until_the_server_has_it(self):
        endpoint = self.relay(rpc.Server(self), seconds_per_byte=2e-6)
        options = ("--backends", endpoint, "cpu", "--way", "scheduler", "--rows", 20000, "--runs", 1)
        report = self.trace(tracing.guest(*options, build=rpc.BUILD))
        upload = next(row for row in report["copies"] if row["to"] == "RPC0")
        self.assertEqual(upload["bytes"], 80000)
        self.assertGreater(upload["total_us"], 2 * upload["bytes"])


class Failing(Case):
    def refusal(self, endpoint, *command, line_count=1):
        done = self.ggscope(*(command or ["devices"]), "--rpc", endpoint, status=2)
        self.assertEqual((done.stdout, done.stderr.count("\n")), ("", line_count), done.stderr)
        return done.stderr

    def test_a_server_that_is_down(self):
        endpoint = rpc.endpoint_of(rpc.reserve_port(self))
        for command in ("devices", "support", "verify", "tune"):
            self.assertIn(f"RPC server {endpoint}: nothing accepts a connection", self.refusal(endpoint, command))

    def test_the_server_at_fault_is_the_one_named(self):
        good, down = rpc.Server(self).endpoint, rpc.endpoint_of(rpc.reserve_port(self))
        self.assertIn(f"RPC server {down}:", self.refusal(f"{good},{down}"))

    def test_a_server_that_hangs_up(self):
        self.assertIn("it hung up", self.refusal(self.stand_in(lambda connection: None)))

    def test_a_server_that_never_answers(self):
        holder = rpc.reserve_port(self)
        holder.listen()
        self.assertIn("did not answer within 5 s", self.refusal(rpc.endpoint_of(holder)))

    def test_another_version_of_the_protocol(self):
        endpoint = self.relay(rpc.Server(self), lambda reply: bytes([2, 7, 1]) + reply[3:])
        self.assertIn("it speaks version 2.7.1 of the protocol", self.refusal(endpoint))

    def test_a_build_without_the_backend(self):
        endpoint = rpc.endpoint_of(rpc.reserve_port(self))
        done = self.ggscope("devices", "--rpc", endpoint, build="llama-5649", status=2)
        self.assertIn("-DGGML_RPC=ON", done.stderr)

    def test_text_that_names_no_server(self):
        for text in ("", ",", "127.0.0.1", ":1", "127.0.0.1:", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:x"):
            self.assertIn("--rpc takes HOST:PORT", self.refusal(text))

    def test_a_case_that_ends_its_server_costs_that_server_alone(self):
        servers = f"{rpc.Server(self).endpoint},{rpc.Server(self).endpoint}"
        options = ["verify", "-b", "rpc", "--rpc", servers, "--save", "run.csv"]
        done = self.ggscope(*options, "--case", ADD, "--case", ABORTS_THE_CPU, "--case", SUB, status=2)
        self.assertEqual(done.stderr.count("nothing accepts a connection"), 2)
        with (self.folder / "run.csv").open() as file:
            rows = list(csv.DictReader(file))
        results = [(row["backend_name"], row["result"]) for row in rows]
        self.assertEqual(results, [("RPC0", "pass"), ("RPC0", "crash"), ("RPC1", "pass"), ("RPC1", "crash")])
        self.assertIn(servers, shlex.split(rows[1]["command"]))

    def test_a_server_that_hangs_in_a_case_costs_that_case(self):
        endpoint = self.relay(rpc.Server(self), lambda reply: reply if len(reply) < LONG_REPLY else None)
        rows = self.csv("verify", "--rpc", endpoint, "--case", ADD, "--timeout", 1, status=1)
        self.assertEqual([(row["backend_name"], row["result"]) for row in rows], [("CPU", "pass"), ("RPC0", "timeout")])

    def test_a_server_that_dies_while_tuning_leaves_no_choice_in_the_cache(self):
        server = rpc.Server(self)
        endpoint = self.relay(server, lambda reply: reply if len(reply) < LONG_REPLY else server.stop())
        error = self.refusal(endpoint, "tune", *CONVOLUTION, "-b", "rpc", "--cache", "tune.txt", line_count=2)
        self.assertIn("trying that shape again", error)
        self.assertIn(f"cannot use the RPC server {endpoint}", error)
        self.assertFalse((self.folder / "tune.txt").exists())
