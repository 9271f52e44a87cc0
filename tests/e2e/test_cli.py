"""What every command shares: help, suggestions, exit statuses and output formats."""

import contextlib
import fcntl
import os
import pty
import re
import shlex
import sqlite3
import struct
import subprocess
import termios

import harness

AWKWARD = '=1+1 "x" \'); DROP TABLE devices; -- | <b>*y*</b> \x1b[31m\nnext'
SHOWN = AWKWARD.replace("\x1b", r"\x1b")


class Calls(harness.Case):
    def commands(self):
        listed = self.ggscope("--help", build=None).stdout.split("Commands:\n")[1].split("\n\n")[0]
        return [line.split()[0] for line in listed.splitlines()]

    def test_every_command_has_help_whose_examples_use_real_options(self):
        self.assertIn("devices", self.commands())
        for command in self.commands():
            text = self.ggscope(command, "--help", build=None).stdout
            self.assertEqual(text, self.ggscope("help", command, build=None).stdout)
            examples = re.findall(r"^  (ggscope .*)", text.split("Examples:")[1], re.MULTILINE)
            self.assertTrue(examples, command)
            for example in examples:
                words = shlex.split(re.split(r" [|>&]| 2>", example)[0])
                self.ggscope("--help", *words[1:], build=None)

    def test_bad_calls(self):
        causes = {
            ("devcies",): "did you mean devices?",
            ("devices", "--ouput", "csv"): "did you mean --output?",
            ("devices", "--output", "jsno"): "did you mean json?",
            ("devices", "--output"): "--output needs a value",
            ("trace", "--save", "--", "true"): "--save needs a value",
            ("verify", "--save", "-b", "CPU"): "--save needs a value",
            ("table", "--write", "--output=json", "a.csv"): "--write needs a value",
            ("tune", "--"): "name a program after --",
            ("devices", "--help=1"): "takes no value",
            ("devices", "-b", "a", "-bb"): "given twice",
            ("devices", "extra"): "takes only options",
            ("-b", "cpu", "devices"): "go after its name",
        }
        for arguments, cause in causes.items():
            done = self.ggscope(*arguments, build=None, status=2)
            self.assertIn(cause, done.stderr)
            self.assertEqual(done.stdout, "")

    def test_a_full_disk_is_an_error(self):
        done = self.execute(["sh", "-c", '"$@" >/dev/full', "sh", *self.command("devices")], status=2)
        self.assertIn("No space left", done.stderr)

    def test_a_narrow_terminal_gets_every_word_and_no_line_that_is_too_long(self):
        trace = harness.FIXTURES / "gpu/h200-cuda.trace"
        for words in ((), ("support", "-b", "BLAS", "-o", "MUL_MAT"), ("report", trace, "--by", "layer", "--top", 3)):
            ours, theirs = pty.openpty()
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
            subprocess.run(self.command(*words), stdout=theirs, env=self.environment({"NO_COLOR": "1"}), check=True)
            os.close(theirs)
            shown = ""
            with os.fdopen(ours, "rb") as screen, contextlib.suppress(OSError):  # which is how a terminal ends
                while chunk := screen.read1():
                    shown += chunk.decode()
            self.assertEqual(set(shown.split()), set(self.ggscope(*words).stdout.split()))
            for line in shown.splitlines():
                self.assertTrue(len(line) <= 60 or len(line.split()) == 1 or line.startswith("ggscope "), line)

    def test_colour_only_on_a_terminal_that_wants_it(self):
        def on_terminal(env):
            ours, theirs = pty.openpty()
            subprocess.run(self.command("devices"), stdout=theirs, env=self.environment(env), check=True)
            os.close(theirs)
            with os.fdopen(ours, "rb") as screen:
                return screen.read1()

        self.assertIn(b"\x1b[1m", on_terminal({"TERM": "xterm"}))
        self.assertNotIn(b"\x1b", on_terminal({"TERM": "xterm", "NO_COLOR": "1"}))
        self.assertNotIn("\x1b", self.ggscope("devices", env={"TERM": "xterm"}).stdout)


class TextStaysText(harness.Case):
    arguments = ("devices", "-b", "test")
    env = harness.module(description=AWKWARD)

    def output(self, name):
        return self.ggscope(*self.arguments, "--output", name, env=self.env).stdout

    def test_json(self):
        self.assertEqual(self.json(*self.arguments, env=self.env)["devices"][0]["description"], AWKWARD)

    def test_csv_disarms_a_formula(self):
        self.assertEqual(self.csv(*self.arguments, env=self.env)[0]["description"], "'" + SHOWN)

    def test_sql(self):
        database = sqlite3.connect(":memory:")
        self.addCleanup(database.close)
        database.executescript(self.output("sql") * 2)
        self.assertEqual(database.execute("SELECT description FROM devices").fetchall(), [(SHOWN,)] * 2)

    def test_console_and_markdown(self):
        self.assertIn(r"<b>*y*</b> \x1b[31m next", self.output("console"))
        self.assertIn(r"\| &lt;b&gt;\*y\*&lt;/b&gt; \x1b[31m next |", self.output("md"))


class Overview(harness.Case):
    def test_it_fits_a_screen_and_agrees_with_support(self):
        text = self.ggscope(env=harness.lavapipe()).stdout
        self.assertLessEqual(len(text.splitlines()), 24)
        for part in ("ggml 0.12.0", "software driver", "ggscope support -b Vulkan0"):
            self.assertIn(part, text)

        claimed = {device["name"]: device["accepted_cases"] for device in self.json()["devices"]}
        rows = self.csv("support", "-b", "BLAS", "--no-reasons")
        self.assertEqual(claimed["BLAS"], sum(row["supported"] == "1" for row in rows))
        self.assertGreater(claimed["CPU"], claimed["BLAS"])
