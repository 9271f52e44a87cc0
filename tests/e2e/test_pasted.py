"""What test-backend-ops prints and reads, given to the commands that choose cases and to table."""

import csv
import gzip
import io
import re

import harness
import result_files

TESTER = "debian-1"
ADD = "ADD(type=f32,ne=[8,2,1,1])"
SUM = "SUM(type=f32,ne=[33,2,1,1])"
LOG = f"""load_backend: loaded CUDA backend (arch=90)
Testing 2 devices

Backend 1/2: CUDA0
  Device memory: 24102 MB (24102 MB free)

  {ADD}: \x1b[1;32mOK\x1b[0m
[SUM] NMSE = 0.250000000 > 0.000000100   {SUM}: \x1b[1;31mFAIL\x1b[0m
  SOFTCAP(type=f32,ne=[10,10,10,10],softcap=50.000000): not supported [CUDA0]
  1/2 tests passed

Failing tests:
  {SUM}
  Backend CUDA0: \x1b[1;31mFAIL\x1b[0m
\x1b[1;31mFAIL\x1b[0m
"""
LOGGED = [ADD, SUM, "SOFTCAP(type=f32,ne=[10,10,10,10],softcap=50.000000)"]

# In ggml 1.1.1's numbers: MUL_MAT of a view, UNARY as SILU and as GELU, and MUL.
TEST_FILE = """28 0 4 2 1 1 1 10 2 1 8 4 1 1 2 32 128 128 0 8 2 1 1 4 32 64 64 kq-0
89 0 8 2 1 1 16 10 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 1 0 8 2 1 1 4 32 64 64 ffn_silu-0 (view)
89 0 8 2 1 1 1 8 1 0 8 2 1 1 0 0 0 0 -
6 0 8 2 1 1 0 2 0 8 2 1 1 4 32 64 64 0 8 1 1 1 4 32 32 32 attn_norm-0
"""


def cases_of(rows):
    return [f"{row['op_name']}({row['op_params']})" for row in rows]


class Case(result_files.Case):
    def chosen(self, *arguments, build=harness.builds.DEFAULT, **options):
        done = self.ggscope("support", "-b", "CPU", *arguments, "--output", "csv", build=build, **options)
        self.errors = done.stderr
        return cases_of(csv.DictReader(io.StringIO(done.stdout)))

    def run_tester(self, *arguments):
        build = harness.ggml(TESTER)
        words = [*build.launcher, build.program("test-backend-ops"), *arguments, "-b", "CPU"]
        return self.execute(words, cwd=build.modules).stdout


class Lines(Case):
    def test_case_and_o_take_whole_lines(self):
        for option in ("--case", "-o"):
            self.assertEqual(self.chosen(option, f"  {ADD}: not supported [CUDA0, CPU] "), [ADD])
            self.assertEqual(self.chosen(option, f"[SUM] NMSE = 0.2 > 0.1   {SUM}: \x1b[1;31mFAIL\x1b[0m"), [SUM])
        self.assertEqual(self.chosen("--case", LOG), LOGGED)

    def test_o_takes_names_expressions_and_cases_together(self):
        self.assertEqual(self.chosen("-o", f"{ADD},{SUM}"), [ADD, SUM])
        self.assertEqual(self.chosen("-o", f"arange,{ADD}"), [ADD, *self.chosen("-o", "ARANGE")])
        self.assertEqual({case.split("(")[0] for case in self.chosen("-o", "POOL_[12]D")}, {"POOL_1D", "POOL_2D"})

    def test_cases_takes_a_log_or_a_list_however_it_was_saved(self):
        for name, content in {
            "run.log": LOG,
            "windows.txt": LOG.replace("\n", "\r\n").encode("utf-16"),
            "run.log.gz": gzip.compress(LOG.encode()),
            "list": "# mine\n" + "\n\n".join(LOGGED),
        }.items():
            self.assertEqual(self.chosen("--cases", self.save(name, content)), LOGGED, name)
            self.assertEqual(self.errors, "", name)
        self.assertEqual(self.chosen("--cases", "-", input=LOG), LOGGED)

    def test_a_line_that_is_no_whole_case_is_named(self):
        self.assertEqual(self.chosen("--cases", self.save("list", f"{ADD}\nMUL_MTA\nSUM(type=f32,ne=[3\n")), [ADD])
        self.assertIn('list: lines skipped, whose case does not end with ")" (1): 3', self.errors)
        self.assertIn("did you mean MUL_MAT?", self.errors)
        self.chosen("--cases", self.save("notes", "nothing here\n"), status=2)
        self.assertIn("no line with a case", self.errors)

    def test_the_testers_own_output_in_each_form(self):
        arguments = ["-o", "SOFTCAP,ARANGE"]
        expected = cases_of(csv.DictReader(io.StringIO(self.run_tester("test", *arguments, "--output", "csv"))))
        self.assertGreater(len(expected), 1)
        for output in ("console", "sql"):
            name = self.save("saved", self.run_tester("test", *arguments, "--output", output))
            self.assertEqual(self.chosen("--cases", name), expected)

    def test_a_unary_view_is_that_of_the_builds_own_tester(self):
        """ollama's ggml is 0.9.5, whose builder asserts evenly spaced rows."""
        for build in ("llama-5649", "ollama-0.24.0", harness.builds.DEFAULT):
            (row,) = self.csv("verify", "-b", "CPU", "--case", "ABS(type=f32,ne_a=[5,7,11,13],v=1)", build=build)
            self.assertEqual(row["result"], "pass", build)


class TestFile(Case):
    def test_its_nodes_get_the_text_that_the_tester_gives_them(self):
        name = self.save("ops.txt", TEST_FILE)
        printed = re.findall(
            r"^  (\w+\(.*\)): ", self.run_tester("test", "--test-file", self.folder / name), re.MULTILINE
        )
        self.assertEqual([case.split("(")[0] for case in printed], ["MUL_MAT", "SILU", "GELU", "MUL"])
        rows = self.csv("verify", "-b", "CPU", "--test-file", name, build=TESTER)
        self.assertEqual(cases_of(rows), printed)
        self.assertEqual({row["result"] for row in rows}, {"pass"})
        # The printed form has names, so any build takes it.
        rows = self.csv(
            "verify", "-b", "CPU", "--test-file", self.save("printed", "\n".join(printed)), build="llama-5649"
        )
        self.assertEqual([row["result"] for row in rows], ["pass"] * 4)
        windows = self.save("windows.txt", TEST_FILE.replace("\n", "\r\n").encode("utf-16"))
        self.assertEqual(self.chosen("--test-file", windows, "-o", "silu", build=TESTER), printed[1:2])

    def test_what_is_wrong_with_a_file_is_said(self):
        lines = TEST_FILE + "9999 0 8 1 1 1 0 0 -\n6 99 8 1 1 1 0 0 -\n6 0 8 1\n"
        self.assertEqual(len(self.chosen("--test-file", self.save("ops.txt", lines), build=TESTER)), 4)
        for part in (
            "5: line skipped: no op of this ggml",
            "6: line skipped: this ggml has no type",
            "7: line skipped",
        ):
            self.assertIn(part, self.errors)
        self.chosen("--test-file", self.save("ops.txt", TEST_FILE), status=None)
        self.assertIn("hold only for the ggml that exported it", self.errors)
        self.chosen("--cases", "ops.txt", status=2)
        self.assertIn("a file for --test-file", self.errors)
        self.chosen("--test-file", self.save("empty", ""), status=2)
        self.assertIn("holds no node", self.errors)


class Table(Case):
    def test_the_test_mode_gives_claims_and_failures(self):
        def line(device, op, number, supported, message=""):
            return f'"{device}","{op}","ne=[{number}]","test","{supported}","{message}",""\n'

        content = (
            result_files.text([]) + line("CUDA0", "ADD", 1, 1) + line("CUDA0, CUDA0", "ADD", 2, 0, "not supported")
        )
        content += "[SUM] ERR = 0.25 > 0.0000001 " + line("CUDA0", "SUM", 1, 1, "test failed")
        content += line("CPU", "SQR", 1, 0, "not supported") + line("CUDA0, CPU", "SQR", 2, 0, "not supported")
        done = self.ggscope("table", self.save("test.csv", content), "--output", "csv")
        self.assertEqual(done.stderr, "")
        cells = {row["op"]: row for row in csv.DictReader(io.StringIO(done.stdout))}
        found = {
            op: (row["backend"], row["supported"], row["probed"], row["false_claims"] or "0")
            for op, row in cells.items()
        }
        self.assertEqual(
            found, {"ADD": ("CUDA", "1", "2", "0"), "SQR": ("CUDA", "1", "2", "0"), "SUM": ("CUDA", "1", "1", "1")}
        )

    def test_the_testers_own_test_mode(self):
        name = self.save(
            "test.csv", self.run_tester("test", "-o", "CPY", "-p", "src=f32,type_dst=(iq2_s|q8_0)", "--output", "csv")
        )
        (row,) = self.csv("table", name)
        self.assertEqual((row["op"], row["backend"], row["status"]), ("CPY", "CPU", "partial"))

    def test_an_op_in_lower_case_is_the_same_op(self):
        rows = [result_files.row("CPU", "MUL_MAT", "m=1", True), result_files.row("CPU", "mul_mat", "m=2", False)]
        (row,) = self.csv("table", self.save("cpu.csv", rows))
        self.assertEqual((row["op"], row["supported"], row["probed"]), ("MUL_MAT", "1", "2"))
