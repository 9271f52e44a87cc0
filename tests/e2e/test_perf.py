"""`ggscope perf`, and `diff` and `table` on its files."""

import csv
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import harness
import rpc
from result_files import Case, timed, verified

PRODUCT = "MUL_MAT(type_a=q8_0,m=256,n=1,k=1024)"
SMALL = "ADD(ne=[256,4,1,1])"
FIXED = ["backend_name", "op_name", "op_params", "median_us", "spread_us", "gflop_per_s", "gb_per_s", "share_of_peak"]
QUICK = ["--threads", 1, "--time", 0.005]


class Perf(harness.Case):
    def setUp(self):
        super().setUp()
        self.peaks = self.folder / "cache/ggscope/peaks.txt"

    def know_peaks(self, backend, env=None, rates="1e15\t1e14\t2e14", more=(), **options):
        """Spares a test the measuring of them."""
        machine = self.json("devices", *more, env=env, **options)
        device = next(each for each in machine["devices"] if each["backend"] == backend)
        key = [
            backend,
            device["description"],
            device["driver"] or "unknown",
            str(int(backend == "CPU")),
            machine["ggml"]["commit"],
        ]
        self.peaks.parent.mkdir(parents=True, exist_ok=True)
        self.peaks.write_text("ggscope-peaks 1\n" + "\t".join([*key, rates]) + "\n")

    def perf(self, device, *cases, more=(), **options):
        words = [word for case in cases for word in ("--case", case)]
        return self.csv("perf", "-b", device, *QUICK, *words, *more, **options)


class OneBuild(Perf):
    def test_judging_in_threads_gives_the_verdict_of_verify(self):
        """One product is compared whole, and one by checksums."""
        words = [word for n in (1, 8) for word in ("--case", f"MUL_MAT(type_a=q8_0,m=2000,n={n},k=8192)")]
        for fault in ("point:*:1", "scale:*:0.01"):
            options = {"env": harness.module(fault), "status": 1}
            alone, shared = (
                [row["detail"] for row in self.csv(command, "-b", "Test0", "--threads", 3, *words, **options)]
                for command in ("verify", "perf")
            )
            self.assertEqual(shared, alone)
            self.assertTrue(all(alone))

    def test_a_time_on_a_shared_processor_comes_with_a_warning(self):
        self.know_peaks("CPU")
        one = {min(os.sched_getaffinity(0))}
        pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, one)}
        rival = subprocess.Popen([sys.executable, "-c", "while True: pass"], **pinned)
        self.addCleanup(rival.wait)
        self.addCleanup(rival.kill)
        words = ["perf", "-b", "CPU", *QUICK, "--cached", "--case", "MUL_MAT(type_a=q8_0,m=1024,n=256,k=2048)"]
        self.assertIn("In 1 case, other work interrupted every sample", self.ggscope(*words, **pinned).stdout)

    def test_rates_follow_from_the_time_and_the_peaks_are_measured_once(self):
        product, small = self.perf("CPU", PRODUCT, SMALL)
        self.assertEqual(list(product)[:8], FIXED)
        self.assertNotIn("ratio", product)
        self.assertEqual((product["weights"], small["weights"]), ("cold", ""))
        self.assertNotEqual(small["bound"], "memory")
        seconds = float(product["median_us"]) / 1e6
        self.assertAlmostEqual(float(product["gflop_per_s"]) * 1e9 * seconds / (2 * 256 * 1024), 1, 5)
        self.assertAlmostEqual(float(product["gb_per_s"]) * 1e9 * seconds / (256 * 32 * 34 + 4096 + 1024), 1, 5)
        shares = [float(product[rate]) / float(product[f"peak_{rate}"]) for rate in ("gflop_per_s", "gb_per_s")]
        self.assertAlmostEqual(float(product["share_of_peak"]), max(shares), 5)
        self.assertLess(max(shares), 1.05)

        stored = self.peaks.read_text()
        self.assertRegex(stored, r"\Aggscope-peaks 1\n#.*\nCPU\t.*\t1\t\w+(\t[1-9]\d{7,}){3}\n\Z")
        self.assertGreaterEqual(float(self.perf("CPU", SMALL)[0]["peak_gb_per_s"]), float(small["peak_gb_per_s"]))
        self.assertEqual(self.peaks.read_text(), stored)

    def test_the_time_is_that_of_one_run_without_the_first(self):
        env = harness.module("slow:ADD:2,compile:ADD:300")
        self.know_peaks("Test", env)
        (row,) = self.perf("Test0", SMALL, env=env)
        self.assertTrue(2000 <= float(row["median_us"]) < 100_000, row)
        self.assertEqual((row["clock"], row["peak_gflop_per_s"]), ("host", "1000000"))

    def test_a_vulkan_device_that_was_idle_is_brought_up_to_speed(self):
        def median_us(backend):
            env = harness.module("compile:ADD:1100,cold:ADD:10", backend=backend)
            self.know_peaks(backend, env)
            (row,) = self.perf("Test0", SMALL, more=["--clock", "host"], env=env)
            return float(row["median_us"])

        self.assertGreaterEqual(median_us("Test"), 10_000)
        self.assertLess(median_us("Vulkan"), 10_000)

    def test_weights_stay_cached_on_request_or_over_the_limit(self):
        self.know_peaks("CPU")
        for more in (["--cached"], ["--memory-limit", "8M"]):
            self.assertEqual(self.perf("CPU", PRODUCT, more=more)[0]["weights"], "cached")

    def test_views_and_several_nodes_are_repeated(self):
        self.know_peaks("CPU")
        cases = [
            "MUL_MAT(type_a=f16,m=256,n=2,k=512,bs=[2,2],per=[0,2,1,3])",
            "FLASH_ATTN_EXT(hs=64,kv=512,nb=1,permute=[0,2,1,3])",
            "MUL_MAT_ID(type_a=q8_0,m=256,n=1,k=1024)",
            "MUL_MAT(type_a=q4_0,m=512,n=1,k=1024,repack=1)",
            "RMS_NORM_MUL_ADD",
            "MUL(ne=[64,4,1,1],after=rms_norm)",
            "CPY(type_dst=f16)",
        ]
        rows = self.perf("CPU", *cases)
        self.assertEqual([row["weights"] for row in rows], ["cold"] * 4 + [""] * 3)
        self.assertTrue(all(float(row["median_us"]) > 0 for row in rows))

    def test_only_a_right_result_is_timed(self):
        env = harness.module("wrong:ADD,abort:MUL,refuse:SUB,wear:SQR:20,sleep:NEG")
        self.know_peaks("Test", env)
        rows = self.perf("Test0", "ADD", "MUL", "SUB", "SQR", "NEG", "ABS", more=["--timeout", 1], env=env, status=1)
        self.assertEqual(
            [(row["result"], bool(row["median_us"])) for row in rows],
            [(result, result == "pass") for result in ("wrong", "crash", "unsupported", "crash", "timeout", "pass")],
        )

    def test_vulkan_is_timed_by_its_own_clock(self):
        env = harness.lavapipe()
        self.know_peaks("Vulkan", env)
        (row,) = self.perf("Vulkan", "ADD(ne=[4096,8,1,1])", env=env)
        self.assertEqual(row["clock"], "device")
        self.assertTrue(0.02 < float(row["median_us"]) / float(row["wall_us"]) <= 1, row)
        (row,) = self.perf("Vulkan", "ADD(ne=[4096,8,1,1])", more=["--clock", "host"], env=env)
        self.assertEqual((row["clock"], row["median_us"]), ("host", row["wall_us"]))

    def test_a_remote_device_s_work_is_timed_and_not_its_sending(self):
        server = ["--rpc", rpc.Server(self).endpoint]
        self.know_peaks("RPC", more=server, build=rpc.BUILD)
        (row,) = self.perf("RPC0", "MUL_MAT(m=512,n=512,k=1024)", more=[*server, "--cached"], build=rpc.BUILD)
        self.assertLess(float(row["gflop_per_s"]), 2000)

    def test_with_no_case_it_takes_the_shapes_of_models(self):
        env = harness.module("refuse:*")
        rows = self.perf("Test0", env=env)
        self.assertGreater(len(rows), 30)
        self.assertEqual({(row["result"], bool(row["model"])) for row in rows}, {("unsupported", True)})
        self.assertEqual({row["op_name"] for row in self.perf("Test0", more=["-o", "rope"], env=env)}, {"ROPE"})
        self.assertEqual({row["model"] for row in self.perf("Test0", more=["-o", "TANH"], env=env)}, {""})

    def test_a_workload_keeps_its_counts(self):
        self.know_peaks("CPU")
        trace = harness.FIXTURES / "released/finished.trace"
        rows = self.perf("CPU", more=["--workload", trace])
        self.assertTrue(rows and all(int(row["runs"]) > 0 and row["op_params"].startswith("dst=") for row in rows))

    def test_other_lines_of_the_peaks_file_survive(self):
        self.know_peaks("CPU", rates="1\t1\t1")
        other = "CUDA\tH100\t580\t0\tabc\t7\t8\t9\n"
        self.peaks.write_text(self.peaks.read_text().replace("\n", "\r\n") + "damaged\t1\n" + other)
        self.perf("CPU", PRODUCT)
        self.assertRegex(self.peaks.read_text(), rf"\n{other}CPU\t.*(\t\d{{8,}}){{3}}\n\Z")

    def test_a_newer_peaks_file_is_left_alone(self):
        self.know_peaks("CPU")
        self.peaks.write_text("ggscope-peaks 2\n")
        words = ["perf", "-b", "Test0", "--case", SMALL]
        done = self.ggscope(*words, env=harness.module("refuse:MUL_MAT,refuse:CPY"))
        self.assertIn("newer ggscope", done.stderr)
        self.assertEqual(self.peaks.read_text(), "ggscope-peaks 2\n")

    def test_an_interruption_keeps_the_rows_so_far(self):
        words = self.command("perf", "-b", "Test0", "--case", "SUB", "--case", "ADD", "--output", "csv")
        env = self.environment(harness.module("refuse:SUB,suspend:ADD"))
        with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True) as child:
            deadline = time.monotonic() + 60
            while Path(f"/proc/{child.pid}/stat").read_text().split()[2] != "T" and time.monotonic() < deadline:
                time.sleep(0.02)
            child.send_signal(signal.SIGINT)
            child.send_signal(signal.SIGCONT)
            output = child.communicate()[0]
        self.assertEqual(child.returncode, 130)
        self.assertEqual([row["op_name"] for row in csv.DictReader(io.StringIO(output))], ["SUB"])

    def test_bad_calls(self):
        for words, message in [
            (["--fail-on-regression"], "needs --against"),
            (["--against", self.folder / "nothing"], "--against: "),
            (["--case", "MUL_MAT(type_a=q9_9)", "-b", "CPU"], "q9_9"),
            (["--time", "0"], "--time takes"),
        ]:
            self.assertIn(message, self.ggscope("perf", *words, status=2).stderr)


class TwoBuilds(Perf):
    def against(self, fault, faulty, *cases, status):
        """Compares a build with itself under another name. The fault strikes `faulty`, "this" or "other"."""
        this, other = (self.folder / name for name in ("this", "other"))
        for link in (this, other):
            link.unlink(missing_ok=True)
            link.symlink_to(harness.ggml().prefix)
        env = harness.module(fault, fault_build=faulty)
        self.know_peaks("Test", env)
        more = ["--ggml", this, "--against", other, "--fail-on-regression"]
        return self.perf("Test0", *cases, more=more, build=None, env=env, status=status)

    def test_only_the_changed_op_is_called_changed(self):
        slower, same = self.against("drag:ADD:300", "this", SMALL, "SQR(ne=[4096,32,1,1])", status=1)
        self.assertEqual(list(slower)[:11], [*FIXED, "other_median_us", "ratio", "change"])
        self.assertEqual((slower["change"], same["change"]), ("slower", "same"), (slower, same))
        self.assertAlmostEqual(float(slower["ratio"]), float(slower["median_us"]) / float(slower["other_median_us"]), 5)
        self.assertEqual(self.against("drag:ADD:300", "other", SMALL, status=0)[0]["change"], "faster")

    def test_a_case_that_only_the_other_computes_is_a_regression(self):
        (row,) = self.against("refuse:ADD", "this", SMALL, status=1)
        self.assertEqual((row["change"], row["other_result"], bool(row["other_median_us"])), ("", "pass", True))
        (row,) = self.against("wrong:ADD", "other", SMALL, status=2)
        self.assertEqual((row["change"], row["other_result"], bool(row["median_us"])), ("", "wrong", True))

    def test_two_releases(self):
        self.know_peaks("CPU")
        other = harness.ggml("llama-5649").prefix
        document = self.json("perf", "-b", "CPU", *QUICK, "--case", SMALL, "--against", other)
        self.assertNotEqual(document["ggml"]["commit"], document["other_ggml"]["commit"])
        self.assertEqual(document["results"][0]["other_build_commit"], document["other_ggml"]["commit"])


class Files(Case):
    def setUp(self):
        super().setUp()
        self.old = [timed(f"n={n}", 100) for n in range(7)]
        self.new = [timed("n=0", 104), timed("n=1", 110), timed("n=2", 80), timed("n=3", 120, spread_us=10)]
        self.new += [timed("n=4", "", result="wrong"), timed("n=5", 100, threads=8), timed("n=9", 1)]
        self.save("old.csv", self.old)

    def test_diff_calls_a_change_only_beyond_the_noise(self):
        rows = self.csv("diff", "old.csv", self.save("new.csv", self.new), "--fail-on-regression", status=1)
        self.assertEqual([row["change"] for row in rows], ["same", "slower", "faster", "same", "", "same", "", ""])
        self.assertEqual((rows[1]["ratio"], rows[1]["other_median_us"]), ("1.1", "100"))
        self.assertEqual(
            [row["detail"] for row in rows[5:]],
            ["measured with different thread counts", "only in the new results", "only in the old results"],
        )
        self.assertEqual(self.json("diff", "old.csv", "new.csv")["regressions"], 2)
        self.assertEqual((rows[0]["detail"], rows[3]["detail"]), ("", "too noisy to rule out a change"))
        shown = self.ggscope("diff", "old.csv", "new.csv").stdout
        self.assertIn("1 slower, 1 faster, 3 the same", shown)
        self.assertIn("Of those counted as the same, 1 was too noisy", shown)
        self.ggscope("diff", "old.csv", "old.csv", "--fail-on-regression")

    def test_diff_knows_a_case_however_it_is_written(self):
        self.save("old.csv", [timed("type_a=f16,m=256,n=8,k=256", 100), timed("m=512", 100)])
        self.save("new.csv", [timed("k=256,N=8,m=256,type_a=f16,type_b=f32", 200), timed("m=512,n=512", 900)])
        rows = self.csv("diff", "old.csv", "new.csv", "--fail-on-regression", status=1)
        self.assertEqual([row["change"] for row in rows], ["slower", "", ""])

    def test_a_gate_needs_times_alone_on_both_sides(self):
        judged = self.save("mixed/verify.csv", [verified("CPU", "MUL_MAT", "n=1", "pass")])
        self.save("mixed/perf.csv", self.old)
        for other in (judged, "mixed", harness.ggml().prefix):
            for sides in (("old.csv", other), (other, "old.csv")):
                done = self.ggscope("diff", *sides, "--fail-on-regression", status=2)
                self.assertIn(f"`ggscope perf` alone, and {other} is not", done.stderr)
        self.assertIn("times are compared only if", self.ggscope("diff", judged, "old.csv").stderr)

    def test_a_spreadsheet_s_copy_with_few_columns(self):
        self.save("new.csv", "backend_name;op_name;op_params;median_us\r\ncpu;MUL_MAT;n=1;150,5\r\n")
        self.assertEqual(self.csv("diff", "old.csv", "new.csv")[0]["ratio"], "1.505")

    def test_unusable_files(self):
        for row, message in [
            (timed("n=1", "fast"), "not a time"),
            (timed("n=1", 1, spread_us="1 us"), "not a time"),
            (timed("n=1", 1, format_version=2), "newer"),
        ]:
            self.assertIn(message, self.ggscope("diff", "old.csv", self.save("new.csv", [row]), status=2).stderr)

    def test_table_shows_a_saved_file_again(self):
        path = harness.FIXTURES / "gpu/perf.csv"
        self.assertEqual(self.ggscope("table", path, "--output", "csv").stdout, path.read_text())
        self.assertIn("by the device's own clock", self.ggscope("table", path).stdout)
