"""The CUDA observer, on the mock of tests/backends/cuda, whose times are known: 50 us a run, 20 of them in MUL_MAT."""

import re
import sys

import harness
import tracing

MOCK = harness.BUILD / "libggscope-mock-cuda.so"
RECORD_US = 2


class Mock(tracing.Case):
    def setUp(self):
        super().setUp()
        if b"cuptiSubscribe" not in tracing.TRACER.read_bytes():
            self.skipTest("this build has no CUDA observer; tools/setup.py cupti fetches the headers")

    def run_mock(self, *options, mode="default", **settings):
        """Gives the report, and keeps in self.attached the count of runs in which CUPTI was."""
        words = [sys.executable, "-S", tracing.PROGRAMS / "devices_guest.py", harness.ggml().libraries, MOCK, *options]
        env = {"GGSCOPE_CUPTI": MOCK} | {f"MOCK_{name.upper()}": value for name, value in settings.items()}
        done = self.ggscope("trace", "--save", "run.trace", *tracing.MODES[mode], "--", *words, build=None, env=env)
        self.attached = int(re.search(r"attached in (\d+) runs", done.stderr)[1])
        return self.json("report", "run.trace", "--by", "kernel", build=None)

    def times(self, report, target="CUDA0", key="total_us"):
        return {row["op"]: row[key] for row in report["ops"] if row["target"] == target and row["runs"]}

    def check_times(self, times, runs, extra_us=0):
        self.assertEqual(set(times), set(tracing.GUEST_OPS))
        for op, elapsed_us in times.items():
            self.assertAlmostEqual(elapsed_us / runs, (20 if op == "MUL_MAT" else 5) + extra_us, delta=0.01, msg=op)

    def test_estimated_runs_add_up_to_the_busy_time_without_the_cost_of_timing(self):
        report = self.run_mock("--runs", 2000, graphs=1)
        self.check_runs(report, 2000, "CUDA0")
        self.assertEqual(set(self.times(report, key="launches").values()), {2000})
        total, estimated = self.times(report), self.times(report, key="estimated_us")
        timed_runs = round((total["ADD"] - estimated["ADD"]) / (5 + RECORD_US))
        self.assertLess(timed_runs, 200)
        self.check_times({op: total[op] - estimated[op] for op in total}, timed_runs, RECORD_US)
        self.check_times(estimated, 2000 - timed_runs)
        self.assertEqual({row["kernel"]: round(row["total_us"]) for row in report["kernels"]}, {
            op: round(elapsed_us) for op, elapsed_us in total.items()
        })  # fmt: skip
        self.assertLess(self.attached, 2 * timed_runs)

    def test_cupti_stays_once_it_has_rewritten_the_programs_own_graph(self):
        self.check_runs(self.run_mock("--runs", 300, graphs=1, no_twins=1), 300, "CUDA0")
        self.assertEqual(self.attached, 300)

    def test_a_run_that_is_not_sampled_still_has_its_own_time(self):
        report = self.run_mock("--runs", 400, slower=201)
        self.assertAlmostEqual(sum(self.times(report).values()), 200 * 50 + 200 * 100, delta=150 * 7 * RECORD_US)

    def test_counting_needs_cupti_only_at_first(self):
        for graphs in (0, 1):
            report = self.run_mock("--runs", 100, mode="counts", graphs=graphs)
            self.assertEqual(self.times(report, key="launches"), dict.fromkeys(tracing.GUEST_OPS, 100))
            self.assertEqual(self.attached, 2)

    def test_a_launch_that_passes_the_hooks_by_is_no_fallback(self):
        report = self.run_mock("--runs", 100, mode="counts", bypass=1)
        self.assertEqual((self.times(report, key="launches")["MUL_MAT"], self.attached), (100, 100))
        report = self.run_mock("--runs", 100, mode="counts", bypass=50)
        self.assertEqual((self.times(report, key="launches")["MUL_MAT"], report["fallbacks"]), (99, []))
        self.assertEqual(tracing.table(report, "runs")["MUL_MAT", "unobserved"], (1,))

    def test_a_node_that_never_launches_is_a_fallback_in_every_run(self):
        report = self.run_mock("--runs", 100, mode="counts", host=1)
        self.assertEqual([(row["op"], row["runs"]) for row in report["fallbacks"]], [("MUL_MAT", 100)])

    def test_an_upload_before_a_replay_is_no_new_capture(self):
        report = self.run_mock("--runs", 300, graphs=1, set_up=1)
        self.assertEqual(report["fallbacks"], [])
        self.assertEqual(self.times(report, key="launches"), dict.fromkeys(tracing.GUEST_OPS, 300))
        self.assertNotIn("could not be timed", " ".join(report["notes"]))
        self.assertAlmostEqual(self.times(report)["MUL_MAT"] / 300, 20, delta=RECORD_US)
        self.assertLess(self.attached, 150)

    def test_cupti_stays_once_it_has_rewritten_a_graph_that_passed_the_hooks_by(self):
        self.run_mock("--devices", 2, "--unequal", "--runs", 300, graphs=1, bypass_graphs=1)
        self.assertEqual(self.attached, 600)

    def test_waiting_for_one_device_loses_no_time_of_the_other(self):
        for graphs in (0, 1):
            report = self.run_mock("--devices", 2, "--runs", 5, graphs=graphs)
            for device in ("CUDA0", "CUDA1"):
                self.check_times(self.times(report, device), 5, RECORD_US)
            self.assertNotIn("could not be timed", " ".join(report["notes"]))

    def test_kernels_that_overlap_count_their_time_once(self):
        self.check_times(self.times(self.run_mock(graphs=1, overlap=1)), 3, RECORD_US)

    def test_a_copy_to_another_device_is_timed(self):
        report = self.run_mock(peer=1)
        self.assertEqual(self.times(report, key="transfers")["CONT"], 3)
        self.check_times(self.times(report), 3, RECORD_US)

    def test_dropped_records_are_noted(self):
        notes = " ".join(self.run_mock(drop=1)["notes"])
        self.assertIn("Launches on CUDA0 could not be timed (CUPTI dropped records)", notes)

    def test_a_copy_is_not_charged_for_the_graph_that_it_waits_for(self):
        (copy,) = self.run_mock("--devices", 2, "--copy", "across", wait_ms=100)["copies"]
        self.assertEqual((copy["from"], copy["to"], copy["bytes"]), ("CUDA0", "CUDA1", 3 * 1024))
        self.assertTrue(0 < copy["total_us"] < 300_000, copy)  # the waits took 600 ms
        report = self.run_mock("--copy", "download", wait_ms=2)
        self.assertEqual([(copy["bytes"], bool(copy["total_us"])) for copy in report["copies"]], [(3 * 1024, False)])
        self.assertIn("may have waited for a graph", " ".join(report["notes"]))

    def test_a_copy_of_several_rows_is_one_copy(self):
        (copy,) = self.run_mock("--copy", "rows")["copies"]
        self.assertEqual((copy["count"], copy["bytes"]), (3, 3 * 8 * 16))
