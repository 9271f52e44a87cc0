"""support -- PROGRAM, and the abort that it shares with trace."""

import json
import os
import pty
import signal
import sys
import termios

import harness
import rpc
import tracing

REFUSAL = "refused for destination of type q4_K; q8_0 is accepted"
SMALL_CACHE = ("-ctk", "iq4_nl", "-ctv", "iq4_nl")


def placer(scene, *calls, gpu="vulkan", build=harness.builds.DEFAULT):
    found = harness.ggml(build)
    return [*found.launcher, sys.executable, "-SB", tracing.PROGRAMS / "placer.py", found.libraries, gpu, scene, *calls]


def llama(program, *options, build=harness.builds.DEFAULT):
    return [harness.ggml(build).program(program), "-m", harness.smollm2(), "-c", 256, "-t", 1, *options]


def rows(document, device, **wanted):
    return [row for row in document["results"] if row["backend_name"] == device and wanted.items() <= row.items()]


def ops(found):
    return {row["op_name"] for row in found}


class Case(tracing.Case):
    def support(self, words, *options, **settings):
        self.done = self.ggscope("support", "--output", "json", *options, "--", *words, build=None, **settings)
        return json.loads(self.done.stdout)


class RealPrograms(Case):
    def test_the_refusals_are_the_fallbacks_of_the_real_run(self):
        words = tracing.llama_bench("-p", 8, "-n", 1)
        env = harness.module("refuse:ROPE")
        document = self.support(words, env=env)
        self.assertEqual(ops(rows(document, "Test0", supported=False)), {"ROPE"})
        self.assertEqual((document["notes"], document["abort"]), ([], None))
        self.assertEqual({row["runs"] for row in document["results"]}, {None})
        self.assertNotIn("pp8", self.done.stderr)  # its table has no result
        report = self.trace(words, "counts", env)
        self.assertEqual({op for op, cause in tracing.causes(report) if cause == "unsupported"}, {"ROPE"})
        self.assertEqual({op for op, _ in tracing.table(report)}, ops(document["results"]))

    def test_a_cache_type_that_vulkan_refuses_in_the_prompt_and_the_token_graph(self):
        words = tracing.llama_bench("-p", 8, "-n", 0, "-fa", 1, *SMALL_CACHE)
        refused = rows(self.support(words, env=harness.lavapipe()), "Vulkan0", supported=False)
        self.assertEqual([row["op_name"] for row in refused], ["FLASH_ATTN_EXT"] * 2)
        self.assertEqual({row["reason"] for row in refused}, {"refused for K and V of type iq4_nl; q8_0 is accepted"})
        again = self.csv("support", "-b", "vulkan", "--case", refused[0]["nearest"], env=harness.lavapipe())
        self.assertEqual(again[0]["supported"], "1")
        text = self.ggscope("support", "--", *words, build=None, env=harness.lavapipe()).stdout
        self.assertRegex(text, r"FLASH_ATTN_EXT +2 +__fattn__-0 .* q8_0 is accepted")
        self.assertRegex(text, r"BLAS accepts \d+ of")

    def test_an_op_that_the_program_tries_and_drops_is_a_note(self):
        words = llama("llama-completion", "-p", "hi", "-ctk", "iq4_nl", "-ngl", 10)
        document = self.support(words, env=harness.lavapipe())
        self.assertNotIn("FLASH_ATTN_EXT", ops(document["results"]))
        self.assertRegex(document["notes"][0], "tried a graph with FLASH_ATTN_EXT.*K of type iq4_nl")
        self.assertRegex(document["notes"][1], r"^5\d\.\d% of the weights are in host memory")

    def test_a_server_that_waits_for_a_request_is_ended(self):
        port = rpc.reserve_port(self).getsockname()[1]
        options = ("--no-warmup", "--host", "127.0.0.1", "--port", port)
        document = self.support(llama("llama-server", *options, build="llama-5649"))  # later ones compute regardless
        self.assertIn("MUL_MAT", ops(rows(document, "CPU", supported=True)))
        self.assertEqual(
            [note.partition(",")[0] for note in document["notes"]],
            ["The program started no GPU", "The program went idle"],
        )

    def test_all_the_schedulers_of_whisper(self):
        model, speech = harness.whisper_tiny()
        document = self.support([harness.ggml("whisper-1.8.3").program("whisper-cli"), "-m", model, "-f", speech])
        self.assertLessEqual({"IM2COL", "GET_ROWS"}, ops(document["results"]))  # the first graph's, and the last's
        self.assertNotIn(harness.models.SPEECH_TEXT[:12], self.done.stderr)

    def test_the_oldest_build(self):
        document = self.support(tracing.llama_bench("-p", 8, "-n", 0, build="llama-5649"), "-o", "rope", "-b", "cpu")
        self.assertEqual(ops(document["results"]), {"ROPE"})
        self.assertIn("llama-5649", document["ggml"]["path"])

    def test_a_device_that_the_program_has_only_loaded_is_asked_by_name(self):
        words = tracing.llama_bench("-p", 8, "-n", 0, "-dev", "none")
        self.assertEqual(rows(self.support(words, env=harness.module()), "Test0"), [])
        self.assertIn("ROPE", ops(rows(self.support(words, "-b", "test", env=harness.module()), "Test0")))


class Ending(Case):
    def test_each_way_of_computing_is_stopped_first(self):
        for way in ("backend", "async", "scheduler", "plain", "planned"):
            with self.subTest(way):
                document = self.support(tracing.guest("--way", way))
                self.assertEqual(ops(document["results"]), set(tracing.GUEST_OPS))
                self.assertNotIn("callbacks", self.done.stderr)
                self.assertEqual("later graphs are not known" in str(document["notes"]), way != "scheduler")

    def test_a_script_and_all_that_it_started_are_ended(self):
        script = 'echo loading; sleep 600 & echo $! > sleeper; "$@"; touch went-on'
        self.support(["sh", "-c", script, "sh", *tracing.guest()], env={"TMPDIR": self.folder})
        self.assertIn("loading", self.done.stderr)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["sleeper"])
        self.assertFalse(os.path.exists(f"/proc/{(self.folder / 'sleeper').read_text().strip()}"))

    def test_the_terminal_gets_its_echo_back(self):
        leader, follower = pty.openpty()
        self.addCleanup(os.close, leader)
        self.addCleanup(os.close, follower)
        words = self.command("support", "--", "sh", "-c", 'stty -echo; "$@"', "sh", *tracing.guest(), build=None)
        self.execute(["setsid", "--ctty", "--wait", *words], stdin=follower)
        self.assertTrue(termios.tcgetattr(follower)[3] & termios.ECHO)

    def test_a_device_that_fails_when_asked_is_no_refusal(self):
        words = tracing.guest("--backends", harness.TEST_BACKEND)
        for fault, reason, later in (
            ("askabort", "", True),
            ("asksegv", "SIGSEGV", None),
            ("asksleep", "in time", None),
        ):
            with self.subTest(fault):
                document = self.support(words, "--timeout", 0.5, env=harness.module(f"{fault}:SOFT_MAX"))
                found = {row["op_name"]: row for row in rows(document, "Test0")}
                self.assertEqual(found["SOFT_MAX"]["error_message"], "crashed")
                self.assertIn(reason, found["SOFT_MAX"]["reason"])
                self.assertEqual((found["MUL"]["supported"], found["ADD"]["supported"]), (True, later))

    def test_answers_that_were_cut_short_are_no_result(self):
        for size in (100, 500, 1000):
            with self.subTest(size):
                script = ["sh", "-c", f'prlimit --fsize={size} "$@"; sleep 99', "sh", *tracing.guest()]
                done = self.ggscope("support", "--", *script, build=None, status=2, timeout=60)
                self.assertIn("could not write all its devices' answers", done.stderr)
                self.assertEqual(done.stdout, "")

    def test_bad_calls_and_programs_without_a_graph(self):
        for words, message in (
            (["--"], "name a program"),
            (["true"], "a program goes after --"),
            (["--", "./absent"], "cannot run ./absent"),
            (["--", "true"], "there is no graph to ask about"),
            (["--", "false"], "false ended (exit status 1) before any ggml graph"),
            (["--list-ops", "--", "true"], "cannot go with a program"),
            (["--rpc", "127.0.0.1:0", "--", "true"], "give --rpc to the program"),
            (["-b", "cuda", "--", *tracing.guest()], "no device or backend 'cuda' among CPU"),
        ):
            done = self.ggscope("support", *words, build=None, status=2)
            self.assertIn(message, done.stderr)
            self.assertEqual(done.stdout, "")


class Unplaceable(Case):
    def environment(self, *settings):
        return super().environment(harness.lavapipe(), {"GGML_NO_BACKTRACE": 1}, *settings)

    def test_support_names_the_node_and_a_type_that_is_accepted(self):
        for call in ("reserve", "alloc_graph", "reserve_size", "split_graph", "graph_compute"):
            with self.subTest(call):
                document = self.support(placer("cache", call))
                self.assertIn("pre-allocated tensor", self.done.stderr)
                self.assertRegex(document["abort"], rf'SET_ROWS "cache \(view\)".*Vulkan0: {REFUSAL}')
                self.assertEqual([row["reason"] for row in rows(document, "Vulkan0")], [REFUSAL])

    def test_trace_says_the_same_and_saves_the_node(self):
        report = self.trace(placer("cache", "reserve"), status=-signal.SIGABRT)
        self.assertIn("SET_ROWS", report["verdict"])
        self.assertRegex(" ".join(report["warnings"]), rf'SET_ROWS "cache \(view\)".*Vulkan0: {REFUSAL}')
        self.assertEqual(
            [row["reason"] for row in self.csv("support", "--workload", "run.trace", "-b", "vulkan")], [REFUSAL]
        )

    def test_no_abort_is_claimed_where_the_program_chose_the_backend(self):
        document = self.support(placer("cache", "choose", "reserve"))
        self.assertIn("done", self.done.stderr)
        self.assertIsNone(document["abort"])
        self.assertEqual([row["reason"] for row in rows(document, "Vulkan0")], [REFUSAL])


class Remote(Case):
    def test_a_yes_that_the_server_never_gave_is_marked(self):
        document = self.support(rpc.Server(self).guest("--way", "scheduler"))
        self.assertEqual(ops(rows(document, "RPC0", supported=True)), set(tracing.GUEST_OPS))
        self.assertIn("What RPC0 can run is not known", self.done.stderr)

    def test_repacked_weights_are_in_host_memory(self):
        words = placer("repacked", "alloc_graph", "graph_compute", gpu=rpc.Server(self).endpoint, build=rpc.BUILD)
        report = self.trace(words)
        self.assertRegex(self.output, r"^(CPU_REPACK|AMX) 0\n")
        self.assertEqual(
            [row["reason"] for row in report["fallbacks"]], ["RPC0 accepts it, but its weights are in host memory"]
        )
        self.assertRegex(self.support(words)["notes"][0], "^100% of the weights are in host memory")
