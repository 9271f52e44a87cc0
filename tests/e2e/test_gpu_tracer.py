"""The tracer on a real GPU. GGSCOPE_TEST_GPU names the prefix of a Vulkan or CUDA build."""

import os
import sys
from pathlib import Path

import tracing
from tracing import table


class Gpu(tracing.Case):
    def setUp(self):
        super().setUp()
        if not os.environ.get("GGSCOPE_TEST_GPU"):
            self.skipTest("GGSCOPE_TEST_GPU is not set")
        libraries = Path(os.environ["GGSCOPE_TEST_GPU"]) / "lib"
        backend = "cuda" if any(libraries.glob("libggml-cuda.so*")) else "vulkan"
        self.device = {"cuda": "CUDA0", "vulkan": "Vulkan0"}[backend]
        self.guest = [sys.executable, tracing.PROGRAMS / "guest.py", libraries, "--backends", backend, "cpu"]
        names = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "GGML_VK_VISIBLE_DEVICES", "GGSCOPE_CUPTI")
        self.env = {name: os.environ.get(name) for name in names}

    def check(self, runs, *options):
        reports = self.trace_unchanged([*self.guest, *options], env=self.env)
        for report in reports.values():
            self.check_runs(report, runs, self.device)
            self.assertEqual(report["fallbacks"], [])
        counts = [table(report, "launches", "transfers", "fused") for report in reports.values()]
        self.assertEqual(counts[0], counts[1])
        times = table(reports["default"], "total_us", "fused")
        self.assertEqual([key for key, (us, fused) in times.items() if bool(us) == bool(fused)], [])
        self.assertLess(sum(us for us, _ in times.values()), reports["default"]["run"]["wall_us"])
        return reports["default"]

    def test_a_short_run_is_timed_in_full(self):
        self.assertNotIn("is estimated", " ".join(self.check(3)["notes"]))

    def test_a_long_run_whose_shapes_change(self):
        report = self.check(3000, "--runs", 3000, "--rows", 4, 2, 3, "--way", "scheduler")
        self.assertIn("is estimated", " ".join(report["notes"]))

    def test_threads_with_a_backend_each(self):
        self.check(3000, "--runs", 1000, "--threads", 3, "--rows", 4, 2, "--free")
