"""The commands in docs/known-faults.md fail in the way that the page says."""

import re
import shlex

import harness


def listed_faults(heading):
    """The allowed results and the command of each row under a heading. An overrun may end in either way."""
    page = (harness.ROOT / "docs" / "known-faults.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (wrong|crash) \|(.*)\| `(ggscope .*)` \|$", section, re.MULTILINE)
    return [
        ({result, "crash"} if "past the end" in fault else {result}, shlex.split(command))
        for result, fault, command in rows
    ]


class KnownFaults(harness.Case):
    def check(self, backend, **options):
        faults = listed_faults(backend)
        self.assertGreater(len(faults), 5)
        arguments = []
        for _, words in faults:
            self.assertEqual(words[:-1], ["ggscope", "verify", "-b", backend, "--case"])
            arguments += words[-2:]
        rows = self.csv("verify", "-b", backend, *arguments, status=1, **options)
        results = {f"{row['op_name']}({row['op_params']})": row["result"] for row in rows}
        for allowed, words in faults:
            self.assertIn(results[words[-1]], allowed, words[-1])

    def test_cpu(self):
        self.check("CPU")

    def test_vulkan(self):
        self.check("Vulkan", env=harness.lavapipe())
