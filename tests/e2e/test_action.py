"""The GitHub Action's table step, run as a runner would run it."""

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
