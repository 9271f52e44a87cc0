"""Where the ops of real programs ran: on lavapipe, BLAS, and a backend that computes some of them on the host."""

import json

import harness
import rpc
import tracing
from tracing import causes, guest, llama_bench, table

DECODE = ["-p", 0, "-n", 1, "-ngl", 99]


class Vulkan(tracing.Case):
    def test_a_cache_type_that_moves_attention_to_the_cpu(self):
        words = llama_bench(*DECODE, "-fa", 1, "-ctk", "iq4_nl", "-ctv", "iq4_nl")
        report = self.trace(words, env=harness.lavapipe())
        self.assertEqual(causes(report), {("FLASH_ATTN_EXT", "unsupported"), ("GET_ROWS", "placement")})
        refused = next(row for row in report["fallbacks"] if row["cause"] == "unsupported")
        self.assertRegex(refused["reason"], r"iq4_nl.*q8_0 is accepted")
        self.assertIn("src1=q8_0", refused["nearest"])
        self.assertEqual(table(report, "runs")["FLASH_ATTN_EXT", "CPU"], (4,))
        self.assertEqual(report["run"]["splits"], 2 * 6)
        copies = {(row["from"], row["to"]): row for row in report["copies"]}
        self.assertEqual(copies["Vulkan0", "host"]["bytes"], 2 * 512 * 4)  # the logits
        self.assertGreaterEqual(copies["Vulkan0", "CPU"]["count"], 4 * 3)  # Q, K and V
        self.assertGreater(copies["Vulkan0", "CPU"]["total_us"], 0)

    def test_a_cache_type_that_does_not(self):
        words = llama_bench(*DECODE, "-fa", 1, "-ctk", "q8_0", "-ctv", "q8_0")
        report = self.trace(words, "counts", harness.lavapipe())
        self.assertEqual(causes(report), {("GET_ROWS", "placement")})
        self.assertEqual(table(report, "runs")["FLASH_ATTN_EXT", "Vulkan0"], (4,))

    def test_launches_equal_an_independent_count_and_fusion_stays_on(self):
        witness = self.witness(llama_bench(*DECODE), harness.lavapipe())
        for mode in ("default", "counts"):
            with self.subTest(mode):
                report = self.trace(llama_bench(*DECODE), mode, harness.lavapipe())
                total = next(row for row in report["targets"] if row["target"] == "Vulkan0")
                self.assertEqual(total["launches"] + total["transfers"], sum(witness.values()))
                self.assertEqual(table(report, "runs", "launches", "fused")["MUL", "Vulkan0"], (10, 0, 10))
                self.assertEqual(causes(report), {("GET_ROWS", "placement")})
                self.assertFalse(tracing.device(report, "Vulkan0")["stepped"])

    def test_without_fusion_all_modes_agree(self):
        env = harness.lavapipe() | {"GGML_VK_DISABLE_FUSION": 1}
        tables = [table(self.trace(llama_bench(*DECODE), mode, env), "runs", "launches") for mode in tracing.MODES]
        self.assertEqual(tables[0]["MUL", "Vulkan0"], (10, 10))
        self.assertEqual(tables, [tables[2]] * 3)

    def test_results_are_identical_on_both_drivers_and_compiling_is_kept_apart(self):
        for env in (harness.lavapipe(), harness.debian_lavapipe()):
            with self.subTest(env["VK_DRIVER_FILES"]):
                report = self.trace_unchanged(guest("--backends", "vulkan", "--errno"), env=env)["default"]
                self.check_runs(report, 3, "Vulkan0")
                self.assertEqual(tracing.untimed(report), [])
                vulkan = tracing.device(report, "Vulkan0")
                self.assertGreaterEqual(vulkan["compilations"], 6)
                self.assertLess(0, vulkan["compile_us"])
                self.assertLess(vulkan["compile_us"], report["run"]["wall_us"])


class Blas(tracing.Case):
    def test_a_prompt_goes_to_blas_and_decoding_to_the_cpu(self):
        reports = [self.trace(llama_bench("-p", 64, "-n", 1), mode) for mode in tracing.MODES]
        tables = [table(report, "runs", "launches") for report in reports]
        # Twice 11 products with weights, and the 2 of attention in the first layer, which make a call for each head.
        self.assertEqual(tables[0]["MUL_MAT", "BLAS"], (26, 38))
        self.assertEqual(tables[0]["MUL_MAT", "CPU"][1], 0)
        self.assertEqual(tables, [tables[2]] * 3)
        self.assertEqual([report["fallbacks"] for report in reports], [[]] * 3)
        self.assertGreater(table(reports[0], "total_us")["MUL_MAT", "BLAS"][0], 0)

    def test_results_are_identical(self):
        words = guest("--backends", "blas", "cpu", "--way", "scheduler", "--rows", 40)
        for report in self.trace_unchanged(words).values():
            self.assertEqual(table(report, "runs", "launches")["MUL_MAT", "BLAS"], (3, 3))


class Module(tracing.Case):
    def run_module(self, mode="default", **settings):
        return self.trace(llama_bench(*DECODE), mode, harness.module(**settings))

    def test_what_launches_nothing_is_on_the_cpu_in_every_mode(self):
        on_host = {"GET_ROWS", "SOFT_MAX", "CONT"}
        for mode in tracing.MODES:
            with self.subTest(mode):
                report = self.run_module(mode, fuse=1)
                self.assertEqual(causes(report), {(op, "host") for op in on_host} | {("GET_ROWS", "placement")})
                rows = [row for row in report["ops"] if row["assigned"] == "Test0" and row["runs"]]
                self.assertEqual({row["op"] for row in rows if row["target"] == "CPU"}, on_host)
                launching = {row["op"] for row in rows if row["target"] == "Test0" and row["launches"] == row["runs"]}
                self.assertLessEqual({"ADD", "MUL", "RMS_NORM", "MUL_MAT", "SWIGLU"}, launching)
                self.assertEqual({row["op"] for row in rows if row["target"] == "none"}, {"VIEW", "RESHAPE", "PERMUTE"})
                self.assertTrue(tracing.device(report, "Test0")["stepped"])

    def test_relabelling_changes_no_count(self):
        def runs(report):
            return sorted((row["op"], row["assigned"], row["runs"]) for row in report["ops"] if row["runs"])

        self.assertEqual(runs(self.run_module()), runs(self.run_module(host="ADD")))

    def test_without_the_counter_it_is_unobserved(self):
        for mode in tracing.MODES:
            with self.subTest(mode):
                report = self.run_module(mode, no_counter=1)
                self.assertEqual(table(report, "runs", "launches")["SOFT_MAX", "unobserved"], (4, None))
                self.assertEqual(causes(report), {("GET_ROWS", "placement")})
                self.assertEqual(tracing.device(report, "Test0")["stepped"], mode == "step")

    def test_a_refusal_is_unsupported_except_for_a_table_in_host_memory(self):
        report = self.run_module(fault="refuse:ROPE,refuse:GET_ROWS", host="none")
        expected = {("ROPE", "unsupported"), ("GET_ROWS", "unsupported"), ("GET_ROWS", "placement")}
        self.assertEqual(causes(report), expected)

    def test_time_goes_to_the_node_that_took_it(self):
        times = table(self.run_module(fault="slow:SOFT_MAX:20"), "total_us")
        self.assertGreaterEqual(times["SOFT_MAX", "CPU"][0], 4 * 20_000)

    def test_the_verdict_says_that_stepping_hid_a_faulty_fused_kernel(self):
        words = guest("--backends", harness.TEST_BACKEND)
        env = harness.module("wrong:FUSED", fuse=1)
        faulty = self.execute(words, env=env).stdout
        for mode in tracing.MODES:
            with self.subTest(mode):
                report = self.trace(words, mode, env)
                self.assertNotEqual(self.output, faulty)
                self.assertIn("fusion off on Test0, which may have changed the program's results", report["verdict"])

    def test_a_backend_that_names_its_nodes_keeps_its_fusion_and_its_evidence(self):
        env = harness.module("wrong:FUSED,slow:ADD:5", fuse=1, names=1)
        reports = self.trace_unchanged(guest("--backends", harness.TEST_BACKEND), env=env)
        for report in reports.values():
            self.assertEqual(causes(report), {("GET_ROWS", "host"), ("SOFT_MAX", "host"), ("CONT", "host")})
            launched = {
                op: row for (op, target), row in table(report, "launches", "fused").items() if target == "Test0"
            }
            self.assertEqual(launched, {"RMS_NORM": (3, 0), "MUL": (0, 3), "MUL_MAT": (3, 0), "ADD": (3, 0)})
            self.assertNotIn("stepping", report["verdict"])
        self.assertGreaterEqual(table(reports["default"], "total_us")["ADD", "Test0"][0], 3 * 5000)

    def test_a_launch_that_it_forgets_to_name_is_no_fallback(self):
        report = self.trace(guest("--backends", harness.TEST_BACKEND), env=harness.module(names=2, host="none"))
        self.assertEqual(causes(report), set())
        runs = table(report, "runs")
        self.assertEqual((runs["ADD", "unobserved"], runs["ADD", "Test0"]), ((1,), (2,)))
        self.assertIn("differ from its count", tracing.device(report, "Test0")["why"])

    def test_an_unobserved_backend_has_its_time_by_split(self):
        report = self.run_module(no_counter=1, fault="slow:SOFT_MAX:20")
        split = next(row for row in report["splits"] if row["device"] == "Test0")
        self.assertGreaterEqual(split["total_us"], 4 * 20_000)


class Remote(tracing.Case):
    def test_the_servers_time_goes_to_the_split_and_not_to_the_next_copy(self):
        report = self.trace(rpc.Server(self).guest("--way", "scheduler", "--rows", 20000))
        split = next(row for row in report["splits"] if row["device"] == "RPC0")
        self.assertEqual(split["runs"], 3)
        self.assertGreater(split["total_us"], 2 * sum(row["total_us"] for row in report["copies"]))


class Recordings(tracing.Case):
    """Traces of an H200 decoding 9 tokens of a model with 22 layers. Beside each is what the benchmark's witness
    counted in another run, with times from CUPTI's kernel names or from GGML_VK_PERF_LOGGER."""

    def load(self, backend, device):
        path = harness.FIXTURES / "gpu" / f"h200-{backend}.trace"
        report = self.json("report", path, build=None)
        self.assertEqual(causes(report), {("GET_ROWS", "placement")})
        self.assertEqual(table(report, "runs", "fused")["MUL", device], (9 * 45, 9 * 45))
        total = next(row for row in report["targets"] if row["target"] == device)
        return report, total, json.loads(path.with_suffix(".json").read_text())

    def test_a_fallback_on_a_real_gpu(self):
        """The README's picture: 33 tokens with an iq4_nl cache."""
        report = self.json("report", harness.FIXTURES / "gpu/h200-vulkan-fallback.trace", build=None)
        self.assertEqual(causes(report), {("FLASH_ATTN_EXT", "unsupported"), ("GET_ROWS", "placement")})
        self.assertEqual(table(report, "runs", "launches")["FLASH_ATTN_EXT", "CPU"], (33 * 22, 0))
        self.assertIn("q8_0 is accepted", report["fallbacks"][0]["reason"])

    def test_cuda(self):
        report, total, peer = self.load("cuda", "CUDA0")
        self.assertEqual(total["launches"], peer["launches"])
        self.assertEqual(table(report, "launches", "transfers")["CONT", "CUDA0"], (0, 9 * 22))
        for op, peer_us in peer["total_us"].items():
            self.assertAlmostEqual(table(report, "total_us")[op, "CUDA0"][0], peer_us, delta=0.15 * peer_us, msg=op)

    def test_vulkan(self):
        report, total, peer = self.load("vulkan", "Vulkan0")
        self.assertEqual(total["launches"] + total["transfers"], peer["launches"])
        # The logger charges compiling to the nodes that wait for it, which in so short a run is a fifth of the time.
        peer_us = sum(peer["total_us"].values())
        compile_us = tracing.device(report, "Vulkan0")["compile_us"]
        self.assertAlmostEqual(total["total_us"] + compile_us, peer_us, delta=0.15 * peer_us)
