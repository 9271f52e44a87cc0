"""The GitHub Action's steps, run as a runner would run them."""

import re
from pathlib import Path

import harness
from result_files import Case, row

AWKWARD = "my ops; $(touch owned)"


class Action(Case):
    def step(self, mode, status=0, **inputs):
        """Returns the step's log and outputs."""
        files = {"GITHUB_OUTPUT": self.save("output", ""), "GITHUB_STEP_SUMMARY": self.save("summary", "")}
        defaults = {"RESULTS": f"{AWKWARD}\n-b.csv\n", "PAGE": "the page.md", "UPSTREAM": "false", "MODE": mode}
        words = [harness.ROOT / ".github/action/table", harness.PROGRAM]
        log = self.execute(words, status=status, env=files | defaults | inputs).stdout
        return log, (self.folder / "output").read_text()

    def test_regenerate_then_check(self):
        self.save(f"{AWKWARD}/a.csv", [row("CPU", "ADD", "a=1", True)])
        self.save("-b.csv", [row("BLAS", "ADD", "a=1", True)])
        self.assertEqual(self.step("regenerate")[1], "changed=true\n")
        self.assertEqual(self.step("regenerate")[1], "changed=false\n")
        self.assertEqual(self.step("check")[1], "changed=false\n")

        self.save("-b.csv", [row("BLAS", "ADD", "a=1", False)])
        log, outputs = self.step("check", status=1)
        self.assertEqual(outputs, "changed=true\n")
        self.assertRegex(log, r"(?s)\A::stop-commands::(\w{32})\n.*ADD +BLAS.*\n::\1::\n::error::")
        self.assertIn("| ADD | BLAS | ✅ | ❌ |", (self.folder / "summary").read_text())
        self.assertFalse((self.folder / "owned").exists())

    def test_bad_inputs(self):
        self.assertIn("mode must be", self.step("commit", status=2)[0])
        self.assertIn("upstream must be", self.step("check", status=2, UPSTREAM="yes")[0])
        self.assertIn("cannot open", self.step("regenerate", status=2)[0])


class Gate(Case):
    def step(self, mode, fault="", status=0, **inputs):
        """Returns the step's log, its summary and its results. The fault strikes the build under test alone."""
        build = self.folder / AWKWARD
        if not build.exists():
            build.symlink_to(harness.ggml().prefix)
        files = {"GITHUB_OUTPUT": self.save("output", ""), "GITHUB_STEP_SUMMARY": self.save("summary", "")}
        defaults = {"MODE": mode, "GGML": build, "BASELINE": "", "AGAINST": "", "RUNNER_TEMP": self.folder}
        defaults["ARGUMENTS"] = "-b\nTest0\n--case\nADD(ne=[256, 4, 1, 1])\n\n--case\nSQR\n"
        declared = (harness.ROOT / "action.yml").read_text().split("id: gate")[1]
        self.assertEqual(set(re.findall(r"(\w+): \$\{\{ inputs", declared)), set(defaults) - {"RUNNER_TEMP"})
        env = harness.module(f"refuse:MUL_MAT,refuse:CPY,{fault}", fault_build=AWKWARD) | files | defaults | inputs
        log = self.execute([harness.ROOT / ".github/action/gate", harness.PROGRAM], status=status, env=env).stdout
        self.assertFalse((self.folder / "owned").exists())
        results = (self.folder / "output").read_text().strip().removeprefix("results=")
        return log, (self.folder / "summary").read_text(), results

    def test_verify_fails_only_on_what_the_baseline_lacks(self):
        baseline = self.save("-base.csv", Path(self.step("verify", "wrong:ADD", status=1)[2]).read_text())
        self.step("verify", "wrong:ADD", BASELINE=baseline)
        log, summary, _ = self.step("verify", "wrong:ADD,abort:SQR", status=1, BASELINE=baseline)
        self.assertRegex(log, r"(?s)\A::stop-commands::(\w{32})\n.*SQR crash.*\n::\1::\n::error::")
        self.assertIn("1 new, 1 old", summary)
        log, summary, _ = self.step("verify", "wrong:ADD,refuse:SQR", status=1, BASELINE=baseline)
        self.assertIn("is now refused or unverified", log)
        self.assertIn("1 lost", summary)

    def test_perf_fails_on_a_slower_case(self):
        other = harness.ggml().prefix
        baseline = self.step("perf")[2]
        self.assertIn("2 faster", self.step("perf", "slow:*:1", AGAINST=other, GGSCOPE_TEST_FAULT_BUILD=other.name)[1])
        log, summary, _ = self.step("perf", "drag:SQR:300", status=1, AGAINST=other)
        self.assertIn("::error::A case is slower", log)
        self.assertRegex(summary, r"\| slower \|.*SQR")
        self.assertRegex(self.step("perf", "slow:SQR:5", status=1, BASELINE=baseline)[1], r"\| slower \|.*SQR")

    def test_bad_inputs(self):
        self.assertIn("needs ggml", self.step("verify", status=2, GGML="")[0])
        self.assertIn("cannot open", self.step("verify", status=2, BASELINE="none.csv")[0])
        self.assertIn("perf` alone", self.step("perf", status=2, BASELINE=self.step("verify")[2])[0])
        self.assertIn("not both", self.step("perf", status=2, BASELINE="a", AGAINST="b")[0])
        self.assertIn("--against: ", self.step("perf", status=2, AGAINST="nothing")[0])
