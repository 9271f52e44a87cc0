"""The tracer on each build of the matrix."""

import harness
import tracing
from tracing import guest, table


class Builds(tracing.Case):
    def test_results_are_identical_and_every_node_is_timed(self):
        for name in harness.MATRIX:
            for way in ("scheduler", "plain"):
                with self.subTest(name, way=way):
                    report = self.trace_unchanged(guest("--way", way, build=name), ["default"])["default"]
                    self.check_runs(report, 3)
                    self.assertEqual(tracing.untimed(report), [])

    def test_a_core_and_a_cpu_backend_that_hide_all_their_calls(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                words = guest("--way", "scheduler", build=name)
                hooked = self.trace(words)
                hidden = self.trace_unchanged([*words, "--deepbind", "base", "cpu"], ["default"])["default"]
                self.assertEqual(table(hidden, "runs", "fused"), table(hooked, "runs", "fused"))
                self.assertEqual(tracing.untimed(hidden), [])
                self.assertFalse(tracing.device(hidden, "CPU")["stepped"])
                self.assertIn("hides its barriers", " ".join(hidden["notes"]))
                self.assertNotIn("hides its barriers", " ".join(hooked["notes"]))

    def test_stepping(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                self.check_runs(self.trace_unchanged(guest(build=name), ["step"])["step"], 3)

    def test_llama_bench_with_blas(self):
        for name in (name for name in harness.MATRIX if name.startswith("llama")):
            with self.subTest(name):
                words = tracing.llama_bench("-p", 64, "-n", 1, build=name)
                whole, stepped = (table(self.trace(words, mode), "runs", "launches") for mode in ("counts", "step"))
                self.assertGreater(whole["MUL_MAT", "BLAS"][1], 20)
                self.assertEqual(whole, stepped)

    def test_vulkan(self):
        env = harness.lavapipe() | {"GGML_VK_DISABLE_FUSION": 1}
        for name in (name for name in harness.MATRIX if name in ("llama-8646", "llama-9222")):
            with self.subTest(name):
                reports = self.trace_unchanged(guest("--backends", "vulkan", build=name), ["default", "step"], env)
                self.check_runs(reports["default"], 3, "Vulkan0")
                self.assertEqual(table(reports["default"], "launches"), table(reports["step"], "launches"))
