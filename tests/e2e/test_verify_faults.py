"""ggscope verify against the backend of tests/backends, which is faulty on purpose."""

import csv
import gzip
import os
import pty
import signal
import subprocess
import time

import harness
from harness import module
from test_verify import VerifyCase, cases

ADD = "ADD(type=f32,ne=[33,5,4,3])"
MUL = "MUL(type=f32,ne=[33,5,4,3])"
FUSABLE = "MUL(after=rms_norm)"


def sizes(op, count):
    return [f"{op}(type=f32,ne=[{size},2,1,1])" for size in range(1, count + 1)]


class FaultCase(VerifyCase):
    def verify(self, env, *arguments, **options):
        return self.csv("verify", "-b", "Test0", *arguments, env=env, **options)


class Faults(FaultCase):
    def test_a_refusal_points_to_support(self):
        def shown(fault):
            return self.ggscope("verify", "-b", "Test0", "--case", "ADD", env=harness.module(fault)).stdout

        self.assertIn("Test0 refuses 1 case; `ggscope support` says why.", shown("refuse:ADD"))
        self.assertNotIn("refuses", shown(""))

    def test_each_fault_is_caught_and_spares_its_neighbours(self):
        for kind, result, detail in (
            ("wrong", "wrong", "wrong values: "),
            ("element", "wrong", "wrong values: "),
            ("nan", "wrong", "NaN or infinity: "),
            ("unwritten", "wrong", "unwritten output: "),
            ("overrun", "wrong", "write out of bounds: 4 bytes changed, up to 4 past the end of the result"),
            ("underrun", "wrong", "write out of bounds: 4 bytes changed, up to 4 before the start of the result"),
            ("input", "wrong", "changed input: 1 bytes of src0 changed"),
            ("abort", "crash", "SIGABRT: faults.c:1: GGML_ASSERT(ADD is not faulty) failed"),
            ("segv", "crash", "SIGSEGV"),
            ("fail", "crash", "ggml_backend_graph_compute returned status -1"),
            ("spin", "timeout", "no result after 0.3 s"),
            ("sleep", "timeout", "no result after 0.3 s"),
        ):
            with self.subTest(kind):
                limit = ("--timeout", 0.3) if result == "timeout" else ()
                rows = self.verify(module(f"{kind}:ADD"), *cases(MUL, ADD, "SQR"), *limit, status=1)
                self.assertEqual([row["result"] for row in rows], ["pass", result, "pass"])
                self.assertTrue(rows[1]["detail"].startswith(detail), rows[1]["detail"])
                self.assertIn(ADD, rows[1]["command"])

    def test_one_wrong_element_of_a_large_product_is_caught(self):
        case = "MUL_MAT(type_a=f32,type_b=f32,m=512,n=256,k=512)"
        (row,) = self.verify(module("element:MUL_MAT"), "--case", case, status=1)
        self.assertEqual(row["result"], "wrong")

    def test_a_busy_first_run_gets_more_time_and_a_sleeping_one_does_not(self):
        (row,) = self.verify(module("compile:ADD:1300"), "--case", ADD, "--timeout", 1)
        self.assertEqual(row["result"], "pass")
        (row,) = self.verify(module("slow:ADD:1300"), "--case", ADD, "--timeout", 0.5, status=1)
        self.assertEqual((row["result"], row["detail"]), ("timeout", "no result after 0.5 s"))
        (row,) = self.verify(module("spin:ADD"), "--case", ADD, "--timeout", 1, status=1)
        self.assertIn("after 1 s, and 2 s more of using the processor; if it was compiling", row["detail"])

    def test_refusal_and_lack_of_memory_are_no_findings(self):
        (row,) = self.verify(module("refuse:ADD"), "--case", ADD)
        self.assertEqual((row["result"], row["supported"]), ("unsupported", "0"))
        large, small = self.verify(module("alloc:*:100000"), *cases("SQR(type=f32,ne=[1024,64,1,1])", ADD))
        self.assertEqual((large["result"], small["result"]), ("unverified", "pass"))
        self.assertIn("could not allocate", large["detail"])

    def test_targets_come_from_launches(self):
        texts = cases(ADD, "SOFT_MAX", "GET_ROWS", "CONT")
        seen = [(row["result"], row["target"], row["host"]) for row in self.verify(module(), *texts)]
        self.assertEqual(seen, [("pass", "Test0", "0")] + [("pass", "CPU", "1")] * 3)
        unseen = {(row["target"], row["host"]) for row in self.verify(module(no_counter=1), *texts)}
        self.assertEqual(unseen, {("unobserved", "0")})
        idle = cases("SOFT_MAX", "SQR(dst=f32[0],src0=f32[0])")
        rows = self.verify(module("unwritten:SOFT_MAX"), *idle, status=1)
        seen = [(row["result"], row["target"], row["host"]) for row in rows]
        self.assertEqual(seen, [("wrong", "CPU", "0"), ("pass", "none", "0")])
        text = self.ggscope("verify", "-b", "Test0", *texts, env=module()).stdout
        self.assertIn("3 accepted but computed on the host", text)

    def test_a_case_of_several_nodes_is_computed_as_one_graph(self):
        (row,) = self.verify(module("wrong:FUSED"), "--case", FUSABLE)
        self.assertEqual(row["result"], "pass")
        (row,) = self.verify(module("wrong:FUSED", fuse=1), "--case", FUSABLE, status=1)
        self.assertTrue(row["detail"].startswith("wrong values from the MUL"), row["detail"])

    def test_a_result_that_was_fused_away_is_not_missed(self):
        (row,) = self.verify(module("erase:RMS_NORM"), "--case", FUSABLE)
        self.assertEqual(row["result"], "pass")
        (row,) = self.verify(module("erase:RMS_NORM,wrong:RMS_NORM"), "--case", FUSABLE, status=1)
        self.assertEqual(row["result"], "wrong")

    def test_a_result_is_followed_when_the_backend_moves_it(self):
        texts = cases("ADD(nf=3)", "ADD_ADD(overwrite=src1)", "RMS_NORM_MUL_ADD(ne=[256,4,1,1],alias_rms_input=1)")
        self.assertEqual([row["result"] for row in self.verify(module("move:ADD"), *texts)], ["pass"] * 3)
        (row,) = self.verify(module("move:ADD,element:ADD"), "--case", "ADD(nf=3)", status=1)
        self.assertEqual(row["result"], "wrong")

    def test_the_cpu_can_judge_other_devices(self):
        (row,) = self.verify(module(), "--case", ADD, "--reference", "cpu")
        self.assertEqual((row["result"], row["reference"]), ("pass", "cpu"))
        (row,) = self.verify(module("wrong:*"), "--case", ADD, "--reference", "cpu", status=1)
        self.assertEqual((row["result"], row["reference"]), ("wrong", "cpu"))

    def test_a_crash_of_the_cpu_reference_is_not_the_devices(self):
        case = "NORM(type=f16,ne=[64,5,4,3])"
        (row,) = self.verify(module("unwritten:*"), "--case", case, "--reference", "cpu")
        self.assertEqual(row["result"], "unverified")
        self.assertTrue(row["detail"].startswith("the CPU reference crashed: SIGABRT"), row["detail"])

    def test_a_crash_that_needs_a_series_blames_the_series(self):
        env = module("damage:ADD:1000")
        rows = self.verify(env, *cases(*sizes("ADD", 3), ADD, *sizes("ADD", 8)[3:], MUL, "SQR"), status=1)
        self.assertEqual({row["result"] for row in rows}, {"pass"})
        (victim,) = [row for row in rows if row["series"]]
        self.assertEqual((victim["op_name"], victim["series"]), ("MUL", "1"))
        self.assertIn(f"not alone: SIGSEGV; after {ADD}", victim["detail"])
        again = self.repeat(victim["command"], env=env, status=1)
        self.assertEqual([(row["op_name"], row["series"]) for row in again], [("ADD", ""), ("MUL", "1")])

    def test_a_long_series_goes_into_a_file(self):
        env = module("wear:ADD:17") | {"TMPDIR": self.folder}
        victim = self.verify(env, *cases(*sizes("ADD", 17)), status=1)[-1]
        (path,) = self.folder.glob("ggscope-series-*.csv")
        self.assertEqual((victim["series"], victim["command"].split()[-2:]), ("16", ["--cases", str(path)]))
        with path.open(newline="") as file:
            self.assertEqual([f"ADD({row['op_params']})" for row in csv.DictReader(file)], sizes("ADD", 17))

    def test_wrong_values_that_need_a_series_come_with_it(self):
        env = module("stale:ADD")
        rows = self.verify(env, *cases(ADD, MUL, "SQR"), status=1)
        self.assertEqual([(row["result"], row["series"]) for row in rows], [("pass", ""), ("wrong", "1"), ("pass", "")])
        self.assertEqual(self.repeat(rows[1]["command"], env=env, status=1)[-1]["result"], "wrong")

    def test_a_backend_that_knows_graphs_by_their_addresses_is_not_misled(self):
        rows = self.verify(module("replay:*"), *cases(ADD, MUL))
        self.assertEqual([row["result"] for row in rows], ["pass", "pass"])

    def test_shrinking_stops_where_the_fault_does(self):
        for kind in ("wrong", "abort"):
            (row,) = self.verify(
                module(f"{kind}:SQR:8"), "--case", "SQR(type=f32,ne=[100,3,1,1])", "--shrink", status=1
            )
            self.assertRegex(row["shrunk_params"], r"ne=\[(8,1|4,2|3,3),1,1\]")

    def test_a_node_shrinks_too(self):
        node = "MUL_MAT(dst=f32[48,7],src0=q8_0[512,48],src1=f32[512,7])"
        (row,) = self.verify(module("nan:MUL_MAT"), "--case", node, "--shrink", status=1)
        (small,) = self.verify(module("nan:MUL_MAT"), "--case", f"MUL_MAT({row['shrunk_params']})", status=1)
        self.assertEqual(int(small["bytes"]), 34 + 32 * 4 + 4)

    def test_a_bug_report_names_everything_and_keeps_text_as_text(self):
        env = module("nan:ADD", name="it's <b>0", description="<script>*a|b*")
        text = self.ggscope("verify", "-b", "Test", "--case", ADD, "--output", "md", env=env, status=1).stdout
        prose, command, rest = text.split("```")
        for part in ("0.12.0", "3c585b3", "Test backend", "NaN", "seed 1"):
            self.assertIn(part, prose)
        self.assertNotRegex(prose + rest, r"(?<!\\)<(script|b)>|(?<!\\)\*a")
        self.assertEqual(self.repeat(command.split("\n", 1)[1], env=env, status=1)[0]["result"], "wrong")

    def test_several_workers_give_the_same_results(self):
        texts = cases(*sizes("ADD", 12), *sizes("MUL", 12))
        results = [
            sorted((row["op_name"], row["op_params"], row["result"], row["error"]) for row in rows)
            for rows in (self.verify(module("abort:ADD:23"), *texts, "-j", jobs, status=1) for jobs in (1, 3))
        ]
        self.assertEqual(results[0], results[1])

    def test_a_traced_programs_nodes_are_verified(self):
        bench = [harness.ggml().program("llama-bench"), "-m", harness.model(), "-p", 0, "-n", 1, "-r", 1, "-t", 1]
        self.ggscope("trace", "--counts", "--save", "run.trace", "--", *bench)
        rows = self.verify(module("wrong:ROPE"), "--workload", "run.trace", status=1)
        self.assertEqual({row["op_name"] for row in rows if row["result"] != "pass"}, {"ROPE"})
        self.assertIn("MUL_MAT", {row["op_name"] for row in rows})


class StoppedRuns(FaultCase):
    TEXTS = cases(MUL, "SQR", ADD, "SIN")

    def start(self, *arguments, **options):
        words = self.command("verify", "-b", "Test0", *self.TEXTS, *arguments)
        env = self.environment(module("sleep:ADD"), {"TERM": "xterm"})
        process = subprocess.Popen(
            words, env=env, cwd=self.folder, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def stop_with(self, number, *arguments):
        """Signals the process group, as a terminal does, while the third case hangs."""
        process = self.start("--output", "csv", *arguments, stderr=subprocess.DEVNULL)
        text = "".join(process.stdout.readline() for _ in range(3))
        os.killpg(process.pid, number)
        return process.wait(), text + process.stdout.read()

    def saved(self, name, opener=open):
        with opener(self.folder / name, "rt", newline="") as file:
            return [(row["op_name"], row["result"], row["seed"]) for row in csv.DictReader(file)]

    def test_ctrl_c_is_no_crash_and_resume_runs_only_the_rest(self):
        status, text = self.stop_with(signal.SIGINT, "--save", "run.csv", "--seed", 5)
        self.assertEqual(status, 130)
        self.assertEqual(text, (self.folder / "run.csv").read_text())
        rows = self.verify(module("abort:MUL,abort:SQR"), *self.TEXTS, "--resume", "run.csv")
        whole = [(op, "pass", "5") for op in ("MUL", "SQR", "ADD", "SIN")]
        self.assertEqual([(row["op_name"], row["result"], row["seed"]) for row in rows], whole)
        self.assertEqual(self.saved("run.csv"), whole)

    def test_a_killed_runs_cut_off_row_is_run_again(self):
        _, text = self.stop_with(signal.SIGKILL)
        (self.folder / "run.csv").write_text(text[:-30])
        self.verify(module("wrong:MUL,wrong:SQR"), *self.TEXTS, "--resume", "run.csv", status=1)
        self.assertEqual([row[1] for row in self.saved("run.csv")], ["pass", "wrong", "pass", "pass"])
        self.verify(module(), *self.TEXTS, "--resume", "run.csv", status=1)

    def test_a_gzipped_file_resumes_even_after_a_kill(self):
        self.stop_with(signal.SIGKILL, "--save", "run.csv.gz")
        self.verify(module("abort:MUL"), *self.TEXTS, "--resume", "run.csv.gz")
        self.assertEqual([row[1] for row in self.saved("run.csv.gz", gzip.open)], ["pass"] * 4)

    def test_a_terminal_shows_the_time_left(self):
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        process = self.start(stderr=terminal)
        os.close(terminal)
        shown = ""
        while "2 of 4" not in shown or not shown.endswith("ADD"):
            shown += os.read(reader, 4096).decode()
        self.assertRegex(shown, r"Test0: 2 of 4, 0 failed, about \d+ s left")
        for _ in range(2):  # as timeout(1) does
            process.send_signal(signal.SIGINT)
            time.sleep(0.002)
        self.assertIn("Test0: 2 cases: 2 pass", process.stdout.read())

    def test_version_1_opens_and_what_does_not_fit_is_refused_untouched(self):
        first = (harness.FIXTURES / "verify" / "version-1.csv").read_text()
        path = self.folder / "run.csv"
        path.write_text(first)
        rows = self.verify(module(), *cases(MUL, ADD), "--resume", path, status=1)
        self.assertEqual([row["result"] for row in rows], ["pass", "crash"])
        path.write_text(first.replace(',1,"",', ',1.0,"",').replace("5.72804526e-08", '"5,72804526E-08"'))
        self.assertEqual(self.verify(module(), *cases(MUL, ADD), "--resume", path, status=1), rows)
        for text, words, part in (
            (first.replace(",1\n", ",2\n"), ("--resume", path), "newer ggscope"),
            (first.replace("3c585b3", "0123abc"), ("--resume", path), "commit 0123abc"),
            (first.replace("ggscope test device", "other"), ("--resume", path), "(other)"),
            (first, ("--resume", path, "--seed", 9), "not 9"),
            ("my notes\n", ("--resume", path), "cannot resume"),
            (first, ("--save", path), "--resume"),
            (first, ("--resume", "absent.csv"), "absent.csv"),
        ):
            path.write_text(text)
            done = self.ggscope("verify", "--case", ADD, *words, env=module(), status=2)
            self.assertIn(part, done.stderr)
            self.assertEqual((path.read_text(), os.listdir(self.folder)), (text, ["run.csv"]))

    def test_a_full_disk_is_an_error(self):
        done = self.ggscope("verify", "-b", "CPU", "--case", ADD, "--save", "/dev/full", status=2)
        self.assertIn("cannot write /dev/full", done.stderr)
