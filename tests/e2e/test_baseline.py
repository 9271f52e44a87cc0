"""`verify --baseline`, and the order in which failures are listed."""

import re

import harness

CASES = [word for op in ("ABS", "ADD", "MUL", "NEG", "SQR") for word in ("--case", op)]


class Baseline(harness.Case):
    def verify(self, fault, *more, **options):
        return self.json("verify", "-b", "Test0", *CASES, *more, env=harness.module(fault), **options)

    def test_only_new_failures_count(self):
        self.verify("wrong:ADD,abort:MUL", "--save", "base.csv", status=1)
        (self.folder / "lower.csv").write_text((self.folder / "base.csv").read_text().replace('"Test0"', '"test0"'))
        self.verify("abort:MUL", "--baseline", "lower.csv")
        rows = self.verify("wrong:ADD", "--baseline", "base.csv")["results"]
        self.assertEqual([row["baseline"] for row in rows], [None, "old", "mended", None, None])
        failures = self.verify("wrong:ADD,abort:SQR", "--baseline", "base.csv", "--save", "b.csv", status=1)["failures"]
        self.assertEqual([(each["op_name"], each["baseline"]) for each in failures], [("ADD", "old"), ("SQR", "new")])
        self.verify("", "--resume", "b.csv", "--baseline", "base.csv", status=1)
        self.verify("", "--resume", "base.csv", "--baseline", "b.csv", status=1)

    def test_passes_that_are_now_refused_or_unverified_are_lost(self):
        self.verify("wrong:ADD,refuse:NEG", "--save", "base.csv", status=1)
        for fault in ("refuse:*", "alloc:*:1"):
            document = self.verify(fault, "--baseline", "base.csv")
            self.assertEqual([row["baseline"] for row in document["results"]], ["lost", None, "lost", None, "lost"])
            self.assertEqual([row["lost"] for row in document["summary"]], [1, 0, 1, 0, 1])
            self.verify(fault, "--baseline", "base.csv", "--fail-on-regression", status=1)
        self.verify("refuse:ADD,refuse:NEG", "--baseline", "base.csv", "--fail-on-regression")
        env = harness.module("refuse:MUL")
        output = self.ggscope("verify", "-b", "Test0", *CASES, "--baseline", "base.csv", env=env).stdout
        self.assertRegex(output, r"MUL\(.*\) passed in the baseline, and is now unsupported")
        self.assertIn("1 mended, 1 lost", output)
        self.assertIn("needs --baseline", self.ggscope("verify", *CASES, "--fail-on-regression", status=2).stderr)

    def test_a_gate_that_compares_nothing_is_an_error(self):
        self.ggscope("verify", *CASES, "--save", "base.csv", env=harness.module(""))
        gate = ["verify", "--baseline", "base.csv", "--fail-on-regression"]
        self.assertNotIn("base.csv", self.ggscope(*gate, *CASES, env=harness.module("")).stderr)
        self.assertIn("device test0, which this ggml does not find", self.ggscope(*gate, *CASES, status=2).stderr)
        self.assertIn("lacks 1 of these cases", self.ggscope(*gate, "-b", "CPU", *CASES, "--case", "SUB").stderr)
        self.assertIn("nothing was compared", self.ggscope(*gate, "-b", "CPU", "--case", "SUB", status=2).stderr)
        renamed = harness.module("refuse:*", name="Test1")
        self.assertIn("nothing was compared", self.ggscope(*gate, "-b", "Test1", *CASES, env=renamed, status=2).stderr)
        self.ggscope(*gate, "-b", "Test0", "--case", "SUB", env=harness.module("wrong:SUB"), status=1)

    def test_an_assertion_excuses_only_an_assertion(self):
        self.verify("abort:ABS,abort:ADD,abort:MUL,abort:NEG,overrun:SQR", "--save", "base.csv", status=1)
        later = "abort:ABS,wrong:ADD,overrun:MUL,segv:NEG,segv:SQR"
        rows = self.verify(later, "--baseline", "base.csv", status=1)["results"]
        self.assertEqual([row["baseline"] for row in rows], ["old", "new", "new", "new", "old"])

    def test_an_overrun_s_abort_is_no_assertion(self):
        self.verify("abort:ADD", "--save", "base.csv", status=1)
        saved = (self.folder / "base.csv").read_text()
        for ending, status in (
            ("SIGABRT: ops.cpp:9: fatal error", 1),
            ("SIGABRT: free(): invalid pointer", 0),
            ("SIGABRT: Fatal glibc error: malloc.c:2599 (sysmalloc): assertion failed", 0),
            ("SIGABRT: ggml-cuda.cu:96: CUDA error; CUDA error: an illegal memory access was encountered", 0),
            ("SIGSEGV", 0),
        ):
            (self.folder / "base.csv").write_text(re.sub(r'SIGABRT[^"]*', ending, saved))
            self.verify("overrun:ADD", "--baseline", "base.csv", status=status)

    def test_a_case_is_known_however_it_is_written(self):
        self.verify("wrong:ADD", "--case", "ADD(type=f16,ne=[8,2])", "--save", "base.csv", status=1)
        later = ("--case", "ADD(ne=8x2,nf=1,type=f16)", "--case", "ADD(type=f16,ne=[8,2],layout=rows)")
        rows = self.verify("wrong:ADD", *later, "--baseline", "base.csv", status=1)["results"]
        self.assertEqual([row["baseline"] for row in rows if "f16" in row["op_params"]], ["old", "new"])

    def test_another_device_s_failures_excuse_nothing(self):
        self.verify("wrong:ADD", "--save", "base.csv", status=1)
        env = harness.module("wrong:ADD", name="Test1")
        done = self.ggscope("verify", "-b", "Test1", *CASES, "--baseline", "base.csv", env=env, status=1)
        self.assertIn("no results of Test1", done.stderr)
        self.assertIn("against the baseline 1 new, 0 old, 0 mended", done.stdout)

    def test_a_file_of_claims_or_times_is_no_baseline(self):
        for name in ("released/support.csv", "gpu/perf.csv"):
            done = self.ggscope("verify", *CASES, "--baseline", harness.FIXTURES / name, status=2)
            self.assertIn("no results of verify", done.stderr)

    def test_the_gravest_failures_come_first(self):
        faults = "abort:ABS,segv:ADD,wrong:MUL,input:NEG,overrun:SQR"
        self.assertEqual([each["gravity"] for each in self.verify(faults, status=1)["failures"]], [4, 3, 2, 1, 0])
        output = self.ggscope("verify", "-b", "Test0", *CASES, env=harness.module(faults), status=1).stdout
        self.assertEqual(re.findall(r"--case '(\w+)", output), ["SQR", "NEG", "MUL", "ADD", "ABS"])
