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
