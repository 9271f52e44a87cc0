"""What the tests of `verify -- PROGRAM` share."""

import csv
import sys

import harness
import tracing


def llama(prompt=8, tokens=3, *options, model=None):
    """A short run of a model of two layers, all of them on Test0 if that is there."""
    words = [harness.ggml().program("llama-bench"), "-m", model or harness.model(), "-r", 1, "-t", 1, "--no-warmup"]
    return [*words, "-p", prompt, "-n", tokens, *options]


def small(*words):
    return [sys.executable, "-SB", tracing.PROGRAMS / "small_graphs.py", harness.ggml().libraries, *words]


class Case(tracing.Case):
    def verify(self, words, *options, status=0, **more):
        """Gives the rows that are neither a pass nor unverified. Keeps self.rows, self.output and self.summary."""
        done = self.ggscope("verify", "--save", "run.csv", *options, "--", *words, build=None, status=status, **more)
        self.output, self.summary = done.stdout, done.stderr
        return self.failures()

    def failures(self):
        with (self.folder / "run.csv").open(encoding="utf-8") as file:
            self.rows = list(csv.DictReader(file))
        return [row for row in self.rows if row["result"] not in ("pass", "unverified")]

    def first_failure(self, words, *options, **more):
        return self.verify(words, *options, status=1, **more)[0]

    def check_all_passed(self):
        """Every output of every node was compared, and each whole run agreed with its pieces."""
        self.assertEqual({row["result"] for row in self.rows}, {"pass"})
        self.assertRegex(self.summary, r"No node went wrong: 100% of \d+ nodes and 100% of their outputs")
        self.assertNotIn("within rounding", self.summary)

    def check_unchanged(self, words, *options, **more):
        alone = self.execute(words, **more).stdout
        self.verify(words, *options, **more)
        self.assertEqual(self.output, alone)
        self.check_all_passed()

    def check_row(self, row, **expected):
        self.assertEqual({key: row[key] for key in expected}, {key: str(value) for key, value in expected.items()})

    def runs(self, op):
        return sum(int(row["runs"]) for row in self.rows if row["op_name"] == op)
