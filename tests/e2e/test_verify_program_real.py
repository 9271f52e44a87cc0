"""`verify -- PROGRAM` raises no alarm on real programs and weights, changes nothing, and works by every way in."""

import re
import sys

import checking
import harness
import rpc
import test_static
import test_tracer_hidden
import test_tracer_ollama
from harness import module, ollama_server
from tracing import PROGRAMS, guest

PROMPT = "The capital of France is Paris, which lies on the Seine. Write a short story about a cat who lives there, and"


def complete(model, *options):
    words = [harness.ggml().program("llama-completion"), "-m", model, "-t", 1, "-c", 256, "-no-cnv", "--no-warmup"]
    return [*words, "--temp", 0, "-n", 3, "-p", PROMPT, *options]


def transcribe(positions):
    model, speech = harness.whisper_tiny()
    words = [harness.ggml("whisper-1.8.3").program("whisper-cli"), "-m", model, "-f", speech, "-t", 1, "-bs", 1]
    return [*words, "--no-timestamps", "--audio-ctx", positions]


class RealWeights(checking.Case):
    def test_smollm2(self):
        for kind, options in (
            ("f16", ["-fa", "off", "-p", "The capital of France is"]),
            ("Q8_0", ["-ctk", "q8_0", "-ctv", "q8_0"]),
            ("Q4_K_M", []),
        ):
            with self.subTest(kind):
                (self.check_unchanged if kind == "Q8_0" else self.verify)(complete(harness.smollm2(kind), *options))
                self.check_all_passed()
                self.assertIn("RMS_NORM", {row["fused_with"] for row in self.rows})

    def test_a_small_fault_among_real_outliers(self):
        env = module("scale:MUL_MAT:0.05", when="quantised,name:ffn_out-11")
        failures = self.verify(checking.llama(4, 0, model=harness.smollm2()), status=1, env=env)
        self.assertEqual([(row["tensor"], row["layer"]) for row in failures], [("ffn_out-11", "11")])

    def test_whisper(self):
        self.verify(transcribe(256))
        self.check_all_passed()
        self.assertEqual(*(re.findall(r"\w+", text.lower()) for text in (self.output, harness.models.SPEECH_TEXT)))

    def test_whisper_s_longer_attention_meets_a_known_fault(self):
        row = self.first_failure(transcribe(512), "-o", "FLASH_ATTN_EXT", "--graphs", 2, "--keep", "node.gguf")
        self.check_row(row, op_name="FLASH_ATTN_EXT", result="wrong", known="cpu-attention-drift")
        (later,) = self.csv("verify", "-b", "CPU", "--replay", "node.gguf")
        self.assertEqual(later["result"], "pass")


class Guests(checking.Case):
    def test_each_way_to_compute(self):
        for way in ("backend", "async", "scheduler", "plain", "planned", "hidden"):
            with self.subTest(way):
                self.check_unchanged(guest("--way", way, "--errno"))
                self.assertEqual((self.runs("MUL"), self.runs("RMS_NORM")), (3, 0))  # still fused

    def test_builds(self):
        for build in harness.MATRIX:
            with self.subTest(build):
                self.check_unchanged(guest("--way", "scheduler", build=build))

    def test_the_programs_callbacks_are_called_as_often(self):
        self.check_unchanged(guest("--way", "scheduler", "--callback"))
        self.check_unchanged(guest("--abort-after", 1000))
        alone = self.execute(guest("--abort-after", 9)).stdout
        self.assertEqual((self.verify(guest("--abort-after", 9)), self.output), ([], alone))

    def test_threads_and_processes(self):
        self.check_unchanged(guest("--threads", 3, "--fork", "--exec"), "-j", 3)
        self.assertEqual(self.runs("SOFT_MAX"), 3 * 3 * 4)

    def test_memory_does_not_grow_with_the_run(self):
        kib = []
        for runs in (50, 3000):
            self.verify(guest("--runs", runs, "--memory"))
            kib.append(int(self.output.split()[-2]))
        self.assertLess(kib[1] - kib[0], 2 << 10)

    def test_vulkan_keeps_its_fusion(self):
        self.check_unchanged(guest("--backends", "vulkan"), env=harness.lavapipe())
        self.assertIn("RMS_NORM", {row["fused_with"] for row in self.rows if row["backend_name"] == "Vulkan0"})

    def test_repacked_weights(self):
        """16384 rows are more than the checker would copy."""
        build = harness.ggml(harness.builds.TESTER)
        words = [*build.launcher, sys.executable, "-SB", PROGRAMS / "repacked_weights.py", build.libraries]
        for source, rows, result in (
            ("mapped", 16384, "pass"),
            ("read", 16384, "pass"),
            ("memory", 64, "pass"),
            ("memory", 16384, "unverified"),
        ):
            with self.subTest(source=source, rows=rows):
                self.verify([*words, source, rows], status=2 if result == "unverified" else 0)
                self.assertEqual([row["result"] for row in self.rows], [result])
                self.assertIn("src0.repacked=1", self.rows[0]["op_params"])

    def test_an_exception_passes_through(self):
        self.verify([self.compile("c++", "throwing_guest.cpp")])
        self.assertEqual(self.output, "caught 7\nstatus 0\n")

    def test_linked_in(self):
        program = self.compile("cc", "linked_tracer.c", "-lggscope-trace")
        self.check_row(self.first_failure([program], env=module("wrong:ADD")), op_name="ADD", runs=2)


class Remote(checking.Case):
    def test_a_client_of_a_server(self):
        self.check_unchanged(rpc.Server(self).guest("--way", "scheduler"))
        self.assertEqual({row["backend_name"] for row in self.rows if row["op_name"] == "MUL_MAT"}, {"RPC0"})


class Static(checking.Case, test_static.Static):
    def test_a_static_ggml(self):
        for program in (self.link("whole"), self.link("collected", test_static.GC)):
            for way in ("backend", "scheduler", "plain"):
                with self.subTest(program=program.name, way=way):
                    self.check_unchanged([program, way])
                    self.assertEqual(self.runs("MUL_MAT"), 3)


class Hidden(checking.Case):
    def test_a_core_that_hides_its_calls(self):
        bench = test_tracer_hidden.hidden_build(self.folder)
        row = self.first_failure([bench, *checking.llama()[1:]], env=module("wrong:FUSED", fuse=1))
        self.check_row(row, tensor="attn_norm-0", fused_with="RMS_NORM", graph=1)


class Ollama(checking.Case):
    def ask(self, program, model, *settings, checked=True, **options):
        before = self.command("verify", "--save", "run.csv", "--", build=None) if checked else []
        with ollama_server.serve(program, self.folder, self.environment(*settings), before) as server:
            server.create("model", model)
            text = server.generate("model", 3, num_thread=1, **options)["response"]
        self.summary = server.log.read_text(errors="replace")
        return text

    def test_both_engines(self):
        program, model = harness.ggml("ollama-0.24.0").program("ollama"), harness.model(tokenizer=True)
        for engine, env in ollama_server.ENGINES.items():
            with self.subTest(engine):
                self.assertEqual(self.ask(program, model, env, checked=False), self.ask(program, model, env))
                self.assertEqual(self.failures(), [])
                self.assertGreater(self.runs("MUL_MAT"), 40)
                # Its own engine starts a graph early, which the end may cut short.
                self.assertLessEqual({row["detail"].split(":")[0] for row in self.rows}, {"", "under way"})

    def test_a_fault_on_its_gpu(self):
        self.build = harness.ggml("ollama-0.24.0")
        program, env = test_tracer_ollama.Ollama.gpu_package(self)
        env |= {"GGSCOPE_TEST_FAULT": "wrong:SWIGLU", "GGSCOPE_TEST_WHEN": "from:2"}
        self.ask(program, harness.model(tokenizer=True), env, ollama_server.ENGINES["own engine"])
        self.check_row(self.failures()[0], op_name="SWIGLU", layer=0)
