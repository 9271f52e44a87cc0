"""The library inside real applications, and `tune --workload` on their traces."""

import re
import signal

import harness
from harness import module
from test_tune import SHAPE

APP = harness.BUILD / "tests/tune-app"
DECODER = harness.BUILD / "examples/decoder"
VALID, CRASHED = 1, 8


class Case(harness.Case):
    def setUp(self):
        super().setUp()
        harness.ggml()


class InAnApplication(Case):
    def app(self, faults, status=0, **env):
        return self.execute([APP, "Test0", "conv2d", SHAPE], status, module(faults) | {"GGML_NO_BACKTRACE": 1} | env)

    def test_a_candidate_that_killed_the_process_twice_is_off_at_the_next_start(self):
        for _ in range(2):
            self.app("abort:CONV_2D", -signal.SIGABRT)
        for cached in (0, 1):
            done = self.app("abort:CONV_2D")
            self.assertIn(f"choice im2col cached={cached} off={VALID} on={CRASHED} direct crashed", done.stdout)
            self.assertRegex(done.stdout, "log 1 conv2d .*a process died")
        self.assertEqual(list(self.folder.glob("cache/ggscope/*running*")), [])
        self.ggscope("tune", "--clear")
        self.assertIn(f"cached=0 off={VALID} on={VALID}", self.app("").stdout)

    def test_a_death_in_the_default_does_not_call_it_wrong(self):
        for _ in range(2):
            self.app("abort:IM2COL", -signal.SIGABRT)
        self.assertIn("only direct is left, as im2col crashed: for the second time", self.app("").stdout)

    def test_both_may_kill_it_but_only_twice_each(self):
        for _ in range(4):
            self.app("abort:*", -signal.SIGABRT)
        self.assertRegex(self.app("abort:*").stdout, "log 2 conv2d .*NO CANDIDATE IS RIGHT")

    def test_a_file_tuned_ahead_of_time_is_used_and_left_alone(self):
        words = ["tune", "conv2d", "--shape", SHAPE, "-b", "Test0", "--threads", 1, "--cache", "shipped.txt"]
        self.ggscope(*words, env=module("slow:IM2COL:60"))
        done = self.app("abort:*", PRESET="shipped.txt")
        self.assertIn("choice direct cached=1", done.stdout)
        self.assertNotIn("has no choice for", done.stdout)
        self.assertFalse((self.folder / "cache").exists())
        done = self.app("", PRESET="shipped.txt", GGSCOPE_TEST_DESCRIPTION="another")
        self.assertEqual(done.stdout.count('log 0 the preset shipped.txt has no choice for device="Test: another"'), 1)

    def test_lengths_that_keep_changing_are_probed_once_for_each_bucket(self):
        shapes = [f"head=32,heads=1,q=1,kv={length}" for length in range(20, 258)]
        for probes in ([20, 33, 65, 129, 256, 257], []):
            said = self.execute([APP, "Test0", "attention", *shapes], env=module("refuse:FLASH_ATTN_EXT")).stdout
            choices = [line for line in said.splitlines() if line.startswith("choice")]
            self.assertEqual([20 + i for i, line in enumerate(choices) if "cached=0" in line], probes)
            self.assertIn("as measured at head=32,heads=1,q=1,kv=65", choices[100 - 20])

    def test_the_library_prints_nothing(self):
        (self.folder / "cache").write_text("a file where the folder should be")
        done = self.execute([APP, "CPU", "conv2d", SHAPE])
        self.assertRegex(done.stdout, r"\A(log .*\n)+choice .*\n\Z")
        self.assertIn("will not be remembered", done.stdout)
        self.assertEqual([line for line in done.stderr.splitlines() if not line.startswith("ggml_vulkan")], [])

    def test_public_headers_stand_alone_in_c_and_cpp(self):
        includes = ["-I", harness.ROOT / "include", "-I", harness.BUILD / "include"]
        headers = sorted((harness.ROOT / "include/ggscope").glob("*.h"))
        together = self.folder / "together.h"
        together.write_text("".join(f"#include <ggscope/{path.name}>\n" for path in headers) + "#include <ggml.h>\n")
        for language in (["cc", "-x", "c", "-std=c11"], ["c++", "-x", "c++", "-std=c++11"]):
            words = [*language, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *includes]
            self.execute([*words, *headers])
            self.execute([*words, "-isystem", harness.ggml().include, together])

    def test_a_moved_field_stops_the_compiler(self):
        for path in harness.ggml().include.glob("gg*.h"):
            text = re.sub(r"(define GGML_MAX_SRC +)10", r"\g<1>12", path.read_text())
            (self.folder / path.name).write_text(text)
        words = ["cc", "-fsyntax-only", "-I.", "-I", harness.ROOT / "include", "-I", harness.BUILD / "include"]
        done = self.execute([*words, harness.ROOT / "include/ggscope/static.h"], status=1)
        self.assertIn("it has moved ggml_tensor.view_src", done.stderr)


class Workloads(Case):
    def workload(self, *program, env=None):
        done = self.ggscope("trace", "--counts", "--save", "run.trace", "--", *program, env=env)
        return done, self.json("tune", "--workload", "run.trace", "-b", "cpu", "--threads", 1, "--time-limit", 0.2)

    def test_the_example_and_its_trace(self):
        done = self.execute([DECODER, "Test0", 1, 8], env=module())
        rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines()[2:]}
        self.assertEqual((list(rows), rows["off"][0], rows["on"][0]), (["off", "on", "auto"], "0", "8"))
        self.assertLess(float(rows["on"][-1]) - float(rows["off"][-1]), 0.01 * float(rows["off"][-1]))
        if harness.SANITIZED:
            return  # AddressSanitizer does not let a library be preloaded

        _, document = self.workload(DECODER, "Test0", 1, 8, env=module())
        choices = {choice["shape"]: choice for choice in document["choices"]}
        self.assertEqual(len(choices), 8)
        last = choices["w=8,h=8,ic=1,oc=3,k=3"]
        self.assertEqual((last["runs"], sorted(last["traced_runs"].values())), (18, [6, 12]))

        def total(form_of):
            return sum(
                runs * next(c["median_us"] for c in choice["candidates"] if c["name"] == form_of(choice, form))
                for choice in choices.values()
                for form, runs in choice["traced_runs"].items()
            )

        (verdict,) = document["verdicts"]
        saved_us = total(lambda _, form: form) - total(lambda choice, _: choice["choice"])
        self.assertAlmostEqual(verdict["saved_us"], saved_us, delta=0.01)
        done = self.ggscope("tune", "--workload", "run.trace", "-b", "cpu", "--threads", 1, "--time-limit", 0.2)
        self.assertRegex(done.stdout, "The choices would (save|add) ")
        self.assertIn("no flash-attn", self.ggscope("tune", "flash-attn", "--workload", "run.trace", status=2).stderr)

    def test_attention_is_the_same_shape_in_either_form(self):
        bench = [harness.ggml().program("llama-bench"), "-m", harness.model(), "-p", 0, "-n", 3, "-r", 1, "-t", 1]
        found = {}
        for form, flag in (("plain", 0), ("flash", 1)):
            _, document = self.workload(*bench, "--no-warmup", "-fa", flag)
            (choice,) = document["choices"]
            self.assertEqual(choice["traced_runs"], {"plain": 0, "flash": 0} | {form: 2 * 3})
            found[form] = choice["shape"]
        self.assertEqual(found["plain"], found["flash"])
        self.assertRegex(found["plain"], r"q=1,kv=256,.*mask=1,open=2,kv_cache=1$")
