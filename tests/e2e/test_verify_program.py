"""`verify -- PROGRAM` names the first node that goes wrong, and what would avoid it."""

import json
import os
import signal
import subprocess
import time

import checking
import harness
from checking import llama, small
from harness import module


class Faults(checking.Case):
    """None of these shows in single nodes on seeded inputs."""

    def test_a_scan_may_write_its_states_to_the_cache_alone(self):
        for switches in ({"names": 1}, {"no_counter": 1}):
            self.check_unchanged(small("delta_net"), env=module(fuse=1, **switches))
            row = self.first_failure(small("delta_net"), env=module("scale:FUSED:0.01", fuse=1, **switches))
            self.check_row(row, op_name="GATED_DELTA_NET", fused_with="CPY")

    def test_a_scan_must_store_states_that_have_another_reader(self):
        for reader in ("node", "output"):
            self.check_unchanged(small("delta_net", reader), env=module(names=1))
            row = self.first_failure(small("delta_net", reader), env=module(fuse=1, names=1))
            self.check_row(row, op_name="GATED_DELTA_NET", result="wrong")

    def test_a_fused_pair_whose_nodes_are_right_alone(self):
        for seen, switches in (("by its name", {"names": 1}), ("by its result", {}), ("by nothing", {"no_counter": 1})):
            with self.subTest(seen):
                row = self.first_failure(llama(), env=module("wrong:FUSED", fuse=1, **switches))
                self.check_row(row, backend_name="Test0", op_name="MUL", fused_with="RMS_NORM", result="wrong")
                self.check_row(row, tensor="attn_norm-0", layer=0, graph=1)
                words = "in one call with" if "no_counter" in switches else "fused with"
                self.assertIn(
                    f"\nFirst failure: MUL attn_norm-0 (layer 0) on Test0, graph 1, tokens 0 to 7, {words}",
                    self.summary,
                )
                for remedy in ("with fusion off", "on CPU", "with GGML_TEST_DISABLE_FUSION=1"):
                    self.assertIn(f"It passes {remedy}", self.summary)
                self.assertEqual({row["op_name"] for row in self.failures()}, {"MUL"})  # the rest only inherit

        self.verify(llama(), env=module("wrong:FUSED", fuse=1) | {"GGML_TEST_DISABLE_FUSION": 1})
        self.check_all_passed()

    def test_a_product_with_a_large_activation(self):
        failures = self.verify(llama(256, 0), status=1, env=module("wrong:MUL_MAT", when="above:4.1"))
        self.assertEqual({row["op_name"] for row in failures}, {"MUL_MAT"})
        self.assertIn("pass", {row["result"] for row in self.rows if row["op_name"] == "MUL_MAT"})

    def test_rope_from_position_1024(self):
        model = harness.model(1, 64, 64, 64)
        row = self.first_failure(llama(1024, 0, "-d", 8, model=model), env=module("point:ROPE:1", when="from:1024"))
        self.check_row(row, op_name="ROPE", tensor="Qcur-0", layer=0, graph=3)
        self.assertIn(int(row["token"]), range(520, 1032))

    def test_a_sum_that_lies_on_its_source(self):
        row = self.first_failure(llama(), env=module("wrong:ADD", when="shared"))
        self.check_row(row, op_name="ADD", tensor="ffn_inp-0")
        self.assertRegex(row["detail"], "^result shares memory with a source: ")
        self.assertIn("It passes with memory of its own", self.summary)

    def test_a_quantised_product_that_is_too_large_by_a_twentieth(self):
        for prompt, tokens in ((8, 0), (0, 1)):
            row = self.first_failure(llama(prompt, tokens), env=module("scale:MUL_MAT:0.05", when="quantised"))
            self.check_row(row, op_name="MUL_MAT", tensor="Qcur-0", graph=1)

    def test_one_layer_one_token_and_one_row(self):
        for fault, when, expected in (
            ("wrong:MUL_MAT", "name:ffn_up-1", {"tensor": "ffn_up-1", "layer": 1, "graph": 1}),
            ("wrong:SWIGLU", "token:1", {"tensor": "ffn_swiglu-0", "graph": 3, "token": 1, "runs": 1}),
            ("row:MUL_MAT:0.5", "name:ffn_gate-0", {"tensor": "ffn_gate-0", "graph": 1}),
            ("point:SOFT_MAX:0.1", "token:2,name:kq_soft_max-1", {"layer": 1, "graph": 4, "token": 2}),
            ("element:SET_ROWS", "token:63", {"op_name": "SET_ROWS", "layer": 0}),
            ("wrong:FUSED", "token:2,name:ffn_norm-1", {"tensor": "ffn_norm-1", "graph": 4, "fused_with": "RMS_NORM"}),
        ):
            with self.subTest(fault=fault, when=when):
                failures = self.verify(llama(64), status=1, env=module(fault, when=when, fuse=1))
                self.check_row(failures[0], **expected)
                self.assertEqual({row["op_name"] for row in failures}, {failures[0]["op_name"]})

    def test_a_mixture_of_experts(self):
        words = llama(model=harness.model(feed_forward=256, experts=8))
        self.verify(words)
        self.check_all_passed()
        for op, tensor in (("MUL_MAT_ID", "ffn_moe_gate-0"), ("ARGSORT", "ffn_moe_argsort-0")):
            failures = self.verify(words, status=1, env=module(f"element:{op}", when="token:1"))
            self.check_row(failures[0], tensor=tensor, graph=3)
            self.assertEqual({row["op_name"] for row in failures}, {op})

    def test_a_nan_from_an_unchecked_node_is_not_blamed_on_the_model(self):
        for options in (("-o", "ADD"), ("--graphs", "3-")):
            self.verify(llama(), *options, env=module("nan:MUL_MAT", when="name:Vcur-0,token:0"))
            self.assertIn("NaN or infinity of unknown origin, first seen in: ", self.summary)
            self.assertNotIn("model's own values", self.summary)

    def test_kinds(self):
        for fault, op, kind in (
            ("unwritten:MUL_MAT", "MUL_MAT", "unwritten output"),
            ("nan:SWIGLU", "SWIGLU", "NaN or infinity"),
            ("unwritten:SET_ROWS", "SET_ROWS", "unwritten output"),
            ("input:RMS_NORM", "RMS_NORM", "write outside its result"),
        ):
            with self.subTest(fault):
                row = self.first_failure(llama(), env=module(fault, when="name:norm-1" if "input" in fault else None))
                self.assertEqual((row["op_name"], row["detail"].split(":")[0]), (op, kind))
                self.assertEqual({row["op_name"] for row in self.failures()}, {op})
                self.assertNotIn("model's own values", self.summary)

    def test_a_source_that_is_destroyed_at_a_late_token(self):
        """The sum that reads it afterwards is right on what it gets."""
        (row,) = self.verify(llama(), status=1, env=module("clobber:RMS_NORM", when="token:2,name:norm-1"))
        self.check_row(row, op_name="RMS_NORM", layer=1, graph=4)
        self.assertRegex(row["detail"], "^write outside its result: it changed l_out-0")

    def test_precision_as_a_remedy(self):
        self.first_failure(llama(), env=module("bits:MUL_MAT:2", when="imprecise"))
        self.assertIn("It passes with f32 precision", self.summary)


class WholeAgainstCut(checking.Case):
    def test_a_node_that_is_wrong_only_after_its_neighbours(self):
        row = self.first_failure(llama(), env=module("wrong:SWIGLU", when="after:2,name:ffn_swiglu-0"))
        self.check_row(row, op_name="SWIGLU", layer=0, graph=1, fused_with="MUL_MAT,MUL_MAT")

    def test_a_fusion_that_goes_wrong_in_a_late_layer(self):
        row = self.first_failure(
            llama(model=harness.model(4)), env=module("wrong:FUSED", fuse=1, when="name:ffn_norm-3")
        )
        self.check_row(row, tensor="ffn_norm-3", graph=1, fused_with="RMS_NORM")

    def test_a_node_that_is_wrong_only_in_a_long_call(self):
        row = self.first_failure(llama(), env=module("wrong:SWIGLU", when="after:40"))
        self.check_row(row, op_name="SWIGLU", layer=1, graph=1)
        self.assertRegex(row["detail"], "^whole and cut runs disagree: .* many nodes before it")

    def test_a_graph_that_the_programs_backend_replays_wrongly(self):
        row = self.first_failure(llama(0, 4), env=module("unwritten:SWIGLU", when="repeated,name:ffn_swiglu-0"))
        self.check_row(row, op_name="SET_ROWS", layer=1, graph=2)
        self.assertRegex(row["detail"], "^whole and cut runs disagree: .* cache_._l0.* still agreed.* replayed")
        self.assertNotIn("Expected 0, found 0", self.summary)

    def test_a_fault_that_the_programs_own_call_did_not_have(self):
        self.verify(llama(), env=module("wrong:SWIGLU", when="name:ffn_swiglu-0,once"))
        self.check_all_passed()
        self.assertIn("wrong in ggscope's own run of a graph, and right when that was repeated", self.summary)

    def test_the_program_gets_the_whole_run_even_if_that_is_wrong(self):
        words = checking.tracing.guest("--backends", harness.TEST_BACKEND)
        for switches in ({}, {"names": 1}):
            env = module("wrong:MUL_MAT", when="after:2", **switches)
            self.first_failure(words, env=env)
            self.assertEqual(self.output, self.execute(words, env=env).stdout)
            self.assertNotEqual(self.output, self.execute(words, env=module()).stdout)


class OnTheCpu(checking.Case):
    def test_rms_norm_back_in_the_place_of_its_source(self):
        row = self.first_failure(small("rms_norm_back"))
        self.assertEqual(self.output, "-3.9976\n")
        self.check_row(row, backend_name="CPU", op_name="RMS_NORM_BACK", graph=1, layer="")
        self.assertRegex(row["detail"], "^result shares memory with a source: ")
        self.assertIn("Expected 0.00079952, found -3.9976", self.summary)

    def test_attention_that_sums_in_f16(self):
        row = self.first_failure(small("flash_attention"))
        self.assertEqual(self.output, "inf\n")
        self.assertRegex(row["detail"], "^overflow of f16: .* largest input is 200")
        self.assertIn("Expected 200, found inf", self.summary)
        self.assertIn(f"matches the known fault {row['known']},", self.summary)

    def test_the_models_own_values(self):
        self.assertEqual(self.verify(small("division_by_zero")), [])
        self.assertIn("The model's own values are not finite, first in: DIV quotient", self.summary)
        self.assertEqual(self.verify(small("nan_in_input")), [])
        self.assertRegex(self.summary, "not finite, first in: SCALE(.|\n)*came from the weights, the program's input")

    def test_nan_with_every_bit_set_is_inherited_like_any_other(self):
        self.assertEqual(self.verify(small("all_ones_in_input"), status=2), [])

    def test_state_is_updated_once(self):
        self.check_unchanged(small("state"))
        self.assertEqual(self.output, "5\n")

    def test_the_programs_own_op_runs_once_and_is_unverified(self):
        self.verify(small("custom_op"))
        self.assertEqual(self.output, "9\n")
        (row,) = (row for row in self.rows if row["result"] != "pass")
        self.check_row(row, op_name="MAP_CUSTOM1", result="unverified")
        self.assertRegex(row["detail"], "^no reference")
        self.assertIn("80.0% of 5 nodes and 80.0% of their outputs", self.summary)

    def test_a_graph_that_overwrites_too_much_is_left_alone(self):
        self.verify(small("state"), "--memory-limit", 64, status=2)
        self.assertEqual(self.output, "5\n")
        self.assertEqual({row["detail"].split(":")[0] for row in self.rows}, {"over the memory limit"})
        self.assertIn("Nothing could be checked: 0% of", self.summary)


class Endings(checking.Case):
    def test_a_crash_has_its_node_and_what_came_before(self):
        env = module("wrong:ROPE,segv:SWIGLU", when="token:1") | {"GGML_NO_BACKTRACE": 1}
        failures = self.verify(llama(), status=-signal.SIGSEGV, env=env)
        self.check_row(failures[0], op_name="ROPE", result="wrong", graph=3)
        self.check_row(failures[-1], op_name="SWIGLU", result="crash", tensor="ffn_swiglu-0", graph=3)
        self.assertIn("SIGSEGV: llama-bench died in this node", self.summary)

    def test_a_failure_status(self):
        row = self.verify(llama(), status=None, env=module("fail:SWIGLU"))[0]
        self.check_row(row, op_name="SWIGLU", result="crash", layer=0)

    def test_ctrl_c_in_a_node_that_hangs(self):
        words = self.command("verify", "--save", "run.csv", "--", *llama(), build=None)
        env = self.environment(module("suspend:SWIGLU,sleep:SWIGLU", when="token:0"))
        with subprocess.Popen(
            words, env=env, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
        ) as child:
            self.addCleanup(child.kill)
            os.waitid(os.P_PID, child.pid, os.WSTOPPED)  # the backend has reached the node
            time.sleep(0.1)
            os.killpg(child.pid, signal.SIGINT)
            os.killpg(child.pid, signal.SIGCONT)
            summary = child.communicate(timeout=60)[1].decode()
        self.assertEqual(child.returncode, -signal.SIGINT)
        self.assertIn("Under way at the end: SWIGLU ffn_swiglu-0 (layer 0) on Test0, graph 2", summary)
        self.assertEqual(self.failures(), [])
        self.assertGreater(self.runs("MUL_MAT"), 19)

    def test_the_programs_own_status_stands(self):
        self.verify(["sh", "-c", '"$@"; exit 7', "sh", *small("rms_norm_back")], status=7)
        self.assertIn("First failure", self.summary)


class Options(checking.Case):
    def test_narrowing(self):
        env = module("wrong:ROPE")
        self.verify(llama(), "-b", "cpu", env=env)
        self.assertEqual({row["backend_name"] for row in self.rows}, {"CPU"})
        self.verify(llama(), "-o", "add,swiglu", env=env)
        self.assertEqual({row["op_name"] for row in self.rows}, {"ADD", "SWIGLU"})
        self.check_row(self.first_failure(llama(), "--graphs", "3-", "-b", "Test", env=env), graph=3, runs=2)
        self.assertIn("in 2 of 4 graphs", self.summary)

    def test_nothing_to_check_is_an_error(self):
        for options, words, why in (
            (["-b", "CUDA"], small("state"), "-b matches none of the devices that computed, which are CPU"),
            (["-o", "ROPE"], small("state"), "no node of ROPE"),
            (["--graphs", "2"], small("state"), "computed only 1 graph"),
            ([], ["true"], "computed no ggml graph"),
            (["--graphs", "5-2"], ["true"], "--graphs takes a range"),
            (["--quick"], ["true"], "--quick is for cases"),
            (["--save", "absent/run.csv"], ["true"], "cannot write absent/run.csv"),
        ):
            self.assertIn(why, self.ggscope("verify", *options, "--", *words, build=None, status=2).stderr)

    def test_other_files_are_not_overwritten(self):
        (self.folder / "mine").write_text("precious\n")
        for option in ("--save", "--keep"):
            self.ggscope("verify", option, "mine", "--", *small("rms_norm_back"), build=None, status=2)
        self.assertEqual((self.folder / "mine").read_text(), "precious\n")

    def test_json_and_the_table_of_the_csv(self):
        self.first_failure(small("rms_norm_back"), "--output", "json")
        document = json.loads(self.summary)
        first = document["first_failure"]
        self.assertEqual((first["kind"], first["found"][:7]), ("result shares memory with a source", "-3.9976"))
        self.assertEqual(document["results"][first["row"]]["op_name"], "RMS_NORM_BACK")
        self.assertEqual(
            [each["kind"] for each in document["remedies"] if each["result"] == "pass"], ["separate-memory"]
        )
        self.assertEqual([(each["nodes"], each["compared"]) for each in document["coverage"]], [(1, 4)])
        self.assertIn("RMS_NORM_BACK", self.ggscope("table", "run.csv", build=None).stdout)

    def test_threads_that_judge_change_no_result(self):
        found = []
        for count in (1, 4):
            self.verify(llama(512, 1), "-j", count, status=1, env=module("row:MUL_MAT:0.5", when="name:ffn_up-0"))
            found.append([(row["tensor"], row["result"], row["runs"], row["error"]) for row in self.rows])
        self.assertEqual(*found)
