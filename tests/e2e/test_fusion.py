"""Fused cases, the groups that a trace saw, results in a source's memory, and repacked weights."""

import collections
import re
import shlex
import sys

import harness
import tracing
from harness import module

TESTER = "debian-1"
FAMILIES = [
    "ADD_RMS_NORM",
    "GROUP_NORM_MUL_ADD",
    "MUL_MAT_ID_FUSION",
    "MUL_MAT_VEC_FUSION",
    "NORM_MUL_ADD",
    "RELU_SQR",
    "RMS_NORM_MUL_ADD",
    "RMS_NORM_MUL_ROPE",
    "ROPE_SET_ROWS",
    "SNAKE_FUSE",
    "SOFTCAP",
    "SSM_CONV_BIAS_SILU",
    "TOPK_MOE",
]
WRONG_WHEN_FUSED = module("wrong:FUSED", fuse=1)


class Peer(harness.Case):
    def test_each_of_its_cases_is_built_and_a_fused_one_has_its_very_graph(self):
        build = harness.ggml(TESTER)
        loader, *path = build.launcher
        (self.folder / "peer.so").symlink_to(harness.BUILD / "libpeer-graphs.so")
        words = [loader, "--preload", self.folder / "peer.so", *path, build.program("test-backend-ops"), "-b", "CPU"]
        log = self.execute(words, status=None, cwd=build.modules).stdout
        theirs = re.findall(r"^  (\w+\(.*\)): not supported.*\ngraph: (.*)$", log, re.MULTILINE)
        words = [*build.launcher, harness.BUILD / "tests" / "case-graphs", build.prefix]
        ours = self.execute(words, input="".join(case + "\n" for case, _ in theirs)).stdout.splitlines()
        self.assertEqual([line for line in ours if line.startswith("error")][:3], [])

        ops = {row["op"] for row in self.json("support", "--list-ops", build=TESTER)["ops"]}
        compared = collections.Counter()
        for (case, graph), our_graph in zip(theirs, ours, strict=True):
            name = case.split("(")[0]
            is_variant = re.search("HADAMARD|PREC_SRC1|MAT(_ID)?_W4A", name)
            if (name in ops or is_variant) and not re.search(r"wtype=|k_dim=|^ADD.*,n=|POST.*gated=1", case):
                continue
            if name == "UNARY_SCALE_FUSION":  # the text has six decimals of its factors
                graph, our_graph = (re.sub(r"(p0=\d{6})\d+", r"\1", each) for each in (graph, our_graph))
            self.assertEqual(our_graph, graph, case)
            compared[name] += 1
        self.assertGreater(compared.total(), 4000)
        self.assertLessEqual(set(FAMILIES) - {"MUL_MAT_VEC_FUSION"} | {"MUL_MAT_FUSION"}, set(compared))


class Catalogue(harness.Case):
    def test_a_healthy_cpu_passes_every_fused_case(self):
        ops = {row["op"] for row in self.json("support", "--list-ops", build=TESTER)["ops"]}
        fused = {row["op"] for row in self.json("support", "--list-ops", "-o", ".*", build=TESTER)["ops"]} - ops
        self.assertLessEqual(set(FAMILIES), fused)
        rows = self.csv("verify", "-b", "CPU", "-o", ",".join(fused), build=TESTER)
        self.assertGreater(len(rows), 600)
        self.assertEqual({(row["result"], row["reference"]) for row in rows}, {("pass", "double")})

    def test_quick_has_one_of_each_family_and_a_case_in_place(self):
        rows = self.csv("verify", "-b", "CPU", "--quick", "-o", ",".join([*FAMILIES, "SQR"]), status=None)
        counts = collections.Counter(row["op_name"] for row in rows)
        self.assertEqual([counts[name] for name in FAMILIES], [1] * len(FAMILIES))
        self.assertTrue(any("overwrite=src0" in row["op_params"] for row in rows))

    def test_a_wrong_fused_kernel_is_caught_while_each_op_alone_passes(self):
        alone = ["--case", "RMS_NORM", "--case", "MUL(ne=[64,5,4,3])", "--case", "ADD(ne=[64,5,4,3])", "--case", "ROPE"]
        rows = self.csv("verify", "-b", "Test0", *alone, env=WRONG_WHEN_FUSED)
        self.assertEqual([row["result"] for row in rows], ["pass"] * 4)
        arguments = ["verify", "-b", "Test0", "--quick", "-o", "RMS_NORM_MUL_ADD,RMS_NORM_MUL_ROPE,NORM_MUL_ADD"]
        rows = self.csv(*arguments, env=WRONG_WHEN_FUSED, status=1)
        self.assertEqual([row["result"] for row in rows], ["pass", "wrong", "wrong"])
        rows = self.csv(*arguments, env=module("erase:RMS_NORM,erase:MUL", fuse=1))
        self.assertEqual([row["result"] for row in rows], ["pass"] * 3)

    def test_a_scan_may_write_its_states_to_the_cache_alone(self):
        arguments = ["verify", "-b", "Test0", "-o", "GATED_DELTA_NET_CACHE_FUSION"]
        for more in ([], ["--reference", "cpu"]):
            rows = self.csv(*arguments, *more, env=module(fuse=1))
            self.assertEqual({row["result"] for row in rows}, {"pass"})
            for fault in ("scale:FUSED:0.01", "unwritten:FUSED"):
                rows = self.csv(*arguments, *more, env=module(fault, fuse=1), status=1)
                self.assertEqual({row["result"] for row in rows}, {"wrong"})

    def test_support_asks_about_every_node_but_only_when_it_is_named(self):
        rows = self.csv("support", "-b", "CPU", "--no-reasons")
        self.assertFalse([row for row in rows if row["op_name"] in FAMILIES or "overwrite=" in row["op_params"]])
        (row,) = self.csv("support", "-b", "Test0", "--case", "SOFTCAP", env=module("refuse:TANH"))
        self.assertEqual(row["supported"], "0")
        self.assertTrue(row["reason"].startswith("TANH: "), row["reason"])
        rows = self.csv("support", "-b", "Test0", "-o", "softcap", env=module())
        self.assertEqual({row["supported"] for row in rows}, {"1"})

    def test_table_and_gaps_have_only_ops_and_diff_has_fused_cases_too(self):
        cases = ["verify", "-b", "Test0", "--case", "RMS_NORM_MUL_ADD", "--case", "SQR", "--output", "csv"]
        (self.folder / "old.csv").write_text(self.ggscope(*cases, env=module()).stdout)
        (self.folder / "new.csv").write_text(self.ggscope(*cases, env=WRONG_WHEN_FUSED, status=1).stdout)
        for command in (["table"], ["table", "--upstream"], ["gaps", "-b", "Test"]):
            done = self.ggscope(*command, "new.csv", build=None)
            self.assertNotIn("RMS_NORM_MUL_ADD", done.stdout)
            self.assertIn("fused cases are left out, since those are no ops: 1, of which 1 failed", done.stderr)
        self.assertIn("RMS_NORM_MUL_ADD", self.ggscope("diff", "old.csv", "new.csv", build=None, status=None).stdout)


class Workload(tracing.Case):
    def test_a_group_that_the_trace_saw_is_computed_as_one_graph(self):
        self.trace(tracing.llama_bench("-p", 4, "-n", 1, "-ngl", 0), "counts")
        rows = self.csv("verify", "-b", "Test0", "--workload", "run.trace", env=WRONG_WHEN_FUSED, status=1)
        groups = [row for row in rows if row["op_name"] == "FUSED"]
        self.assertEqual({row["result"] for row in rows if row not in groups}, {"pass"})
        self.assertEqual({row["result"] for row in groups}, {"wrong"})
        self.assertRegex(groups[0]["op_params"], r"^RMS_NORM\(dst=.*\)\+MUL\(dst=.*src0.shares=dst.*src0.from=0\)$")
        self.assertTrue(any(row["op_name"] == "ADD" and ".shares=dst" in row["op_params"] for row in rows))

        rows = self.csv("verify", "-b", "CPU", "--workload", "run.trace")
        self.assertEqual({row["result"] for row in rows}, {"pass"})
        self.assertNotIn("FUSED", {row["op_name"] for row in self.csv("support", "--workload", "run.trace")})

        text = f"FUSED({groups[0]['op_params']})"
        report = self.ggscope(
            "verify", "-b", "Test0", "--case", text, "--shrink", env=WRONG_WHEN_FUSED, status=1
        ).stdout
        smallest = [shlex.split(line)[-1] for line in report.splitlines() if "--case 'FUSED(" in line][-1]
        self.assertRegex(smallest, r"^FUSED\(RMS_NORM\(dst=f32\[[12]\],.*\)\+MUL\(dst=f32\[[12]\],")
        self.ggscope("verify", "-b", "Test0", "--case", smallest, env=WRONG_WHEN_FUSED, status=1)

    def test_a_trace_from_before_groups_says_that_it_lacks_them(self):
        trace = harness.FIXTURES / "gpu" / "h200-vulkan.trace"
        done = self.ggscope("verify", "-b", "CPU", "--workload", trace, "-o", "RMS_NORM", "--quick")
        self.assertIn("fused nodes but not their groups", done.stderr)

    def test_a_trace_notes_repacked_weights(self):
        build = harness.ggml(TESTER)
        program = [*build.launcher, sys.executable, "-SB", tracing.PROGRAMS / "placer.py", build.libraries]
        self.trace([*program, "cpu", "repacked", "graph_compute"], "counts")
        (row,) = self.csv("verify", "-b", "CPU", "--workload", "run.trace", build=TESTER)
        self.assertIn("src0.repacked=1", row["op_params"])
        self.assertEqual((row["result"], row["detail"][:11]), ("pass", "weights in "))


class Placement(harness.Case):
    def test_a_kernel_that_is_wrong_only_in_place_is_caught(self):
        """ggml 0.12's CPU kernel copies one source into the result before it reads the other."""
        node = "RMS_NORM_BACK(dst=f32[64],src0=f32[64],src1=f32[64],eps=1e-6,src0.shares=dst)"
        cases = ["--case", "RMS_NORM_BACK", "--case", "RMS_NORM_BACK(overwrite=src0)", "--case", node]
        rows = self.csv("verify", "-b", "CPU", *cases, status=1)
        self.assertEqual([row["result"] for row in rows], ["pass", "wrong", "wrong"])
        self.ggscope("verify", "-b", "CPU", *cases, build=TESTER)

    def test_weights_are_repacked_where_the_device_does_that(self):
        rows = self.csv("verify", "-b", "CPU", "-p", "repack=1", build=TESTER)
        self.assertEqual({row["result"] for row in rows}, {"pass"})
        repacked = {row["op_name"] for row in rows if row["detail"].startswith("weights in ")}
        self.assertEqual(repacked, {"MUL_MAT", "MUL_MAT_ID"})

        node = "MUL_MAT(dst=f32[32,4],src0=q4_0[256,32],src0.repacked=1,src1=f32[256,4])"
        (row,) = self.csv("verify", "-b", "CPU", "--case", node, build=TESTER)
        self.assertTrue(row["detail"].startswith("weights in "), row["detail"])
        (row,) = self.csv("verify", "-b", "Test0", "--case", node, env=module())
        self.assertEqual((row["result"], row["detail"]), ("pass", "weights not repacked by this device"))
        shown = self.ggscope("verify", "-b", "Test0", "--case", node, "--case", "ADD", env=module()).stdout
        self.assertIn("2 pass; 1 passed with weights not repacked", shown)
