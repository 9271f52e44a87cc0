"""Reading docs/known-faults.md, and running its commands."""

import os
import re
import shlex

import harness

PAGE = (harness.ROOT / "docs" / "known-faults.md").read_text(encoding="utf-8")
ROW = re.compile(r"^\| `([\w-]+)` \| (wrong|crash|timeout) \|(.*)\| `(ggscope .*)` \|$", re.MULTILINE)


def listed_faults(heading):
    """The id, the allowed results and the command of each row under a heading. An overrun may end in either way."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [
        (name, {result, "crash"} if "past the end" in fault else {result}, shlex.split(command))
        for name, result, fault, command in ROW.findall(section)
    ]


class Case(harness.Case):
    def environment(self, *settings):
        """A crash is recognised by its signal, which AddressSanitizer would turn into an exit status."""
        options = os.environ.get("ASAN_OPTIONS", "") + ":handle_segv=0:handle_sigfpe=0:handle_sigbus=0"
        return super().environment({"ASAN_OPTIONS": options}, *settings)

    def check(self, backend, heading=None, *more, **options):
        faults = listed_faults(heading or backend)
        arguments = []
        for _, _, words in faults:
            self.assertEqual(words[:-1], ["ggscope", "verify", "-b", backend, "--case"])
            arguments += words[-2:]
        self.assertTrue(arguments)
        rows = self.csv("verify", "-b", backend, *arguments, *more, status=1, **options)
        results = {f"{row['op_name']}({row['op_params']})": row for row in rows}
        for name, allowed, words in faults:
            self.assertIn(results[words[-1]]["result"], allowed, words[-1])
            self.assertEqual(results[words[-1]]["known"], name, results[words[-1]])
