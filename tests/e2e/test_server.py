"""A trace that goes on and on: its buckets, its last seconds, its metrics, and `top`."""

import contextlib
import os
import re
import resource
import shlex
import shutil
import signal
import subprocess
import time

import harness
import tracing

SERVER = harness.BUILD / "tests" / "trace-server"
SAMPLE = harness.BUILD / "tests" / "trace-sample"
METRIC = re.compile(r'(\w+)(\{\w+="(?:[^"\\\n]|\\["\\n])*"(?:,\w+="(?:[^"\\\n]|\\["\\n])*")*\})? ([\d.e+-]+)')


def wait_for(condition):
    for _ in range(3000):
        if result := condition():
            return result
        time.sleep(0.02)
    raise AssertionError("it never came to pass")


class Case(tracing.Case):
    def report(self, *options):
        return self.json("report", "run.trace", *options, build=None)

    def metrics(self, *options):
        """Checks the format, and gives {sample with labels: value}."""
        lines = self.ggscope("report", "run.trace", "--output", "openmetrics", *options, build=None).stdout.splitlines()
        self.assertEqual(lines.pop(), "# EOF")
        samples = {}
        for line in lines:
            if line.startswith("# TYPE "):
                _, _, family, kind = line.split()
            elif not line.startswith(f"# HELP {family} "):
                name, labels, value = METRIC.fullmatch(line).groups("")
                self.assertEqual(name, family + "_total" * (kind == "counter"))
                self.assertNotIn(name + labels, samples)
                samples[name + labels] = float(value)
        return samples

    def llama_server(self):
        return [harness.ggml().program("llama-server"), "-m", harness.model(tokenizer=True), "-t", 1, "-c", 256]


class LongRuns(Case):
    def serve(self, requests, layers, longest, size=3 << 20):
        """A request every 10 s, into a small file. Gives the totals of prompt tokens, graphs and nanoseconds."""
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
        done = self.execute(
            [SERVER, requests, layers, longest, 10], env={"GGSCOPE_TRACE": "run.trace"}, preexec_fn=limit
        )
        return [int(word) for word in done.stdout.split()]

    def test_lengths_go_into_buckets_and_names_stay(self):
        tokens, graphs, nanoseconds = self.serve(600, 2, 8192)
        report = self.report("--by", "shape")
        self.assertEqual((report["phases"][0]["tokens"], report["run"]["graphs"]), (tokens, graphs))
        self.assertAlmostEqual(sum(row["total_us"] for row in report["shapes"]) / nanoseconds, 1e-3)
        self.assertNotIn("(not kept)", [row["shape"] for row in report["shapes"]])
        buckets = [row for row in report["shapes"] if row["shape"].startswith("about ")]
        self.assertEqual({(row["gb_per_s"], bool(row["tensors"])) for row in buckets}, {(None, True)})
        self.assertEqual([row["layer"] for row in self.report("--by", "layer")["layers"]], [0, 1])
        self.assertIn("kept in buckets", " ".join(report["notes"]))
        done = self.ggscope("report", "run.trace", "--by", "request", "--output", "csv", build=None)
        self.assertEqual([int(line.split(",")[0]) for line in done.stdout.splitlines()[1:]], list(range(345, 601)))
        self.assertIn("keeps the last 256 of the run's 600 requests", done.stderr)

    def test_a_window_is_what_the_counters_gained(self):
        """A shorter run has the same first requests, so it tells what the counters held at the cut."""
        whole = self.serve(300, 2, 2000)
        windows = {seconds: self.report("--last", seconds, "--by", "request") for seconds in (25, 700, 2500, 1e6)}
        self.assertEqual(len(windows[25]["requests"]), 3)
        self.assertGreaterEqual(windows[700]["run"]["wall_us"], 700e6)
        for seconds, window in windows.items():
            with self.subTest(seconds):
                requests = min(int(window["run"]["wall_us"] / 1e7) + 1, 300)
                gained = [a - b for a, b in zip(whole, self.serve(300 - requests, 2, 2000), strict=True)]
                self.assertEqual([window["phases"][0]["tokens"], window["run"]["graphs"]], gained[:2])
                self.assertAlmostEqual(window["targets"][0]["total_us"] / gained[2], 1e-3)
                self.assertEqual(window["targets"][0]["runs"], gained[1] * 2 * 21)

    def test_a_window_longer_than_the_history_says_so(self):
        self.serve(600, 1, 2000, size=384 << 10)
        report = self.report("--last", 5000)
        self.assertLess(report["run"]["wall_us"], 5000e6)
        self.assertIn("history goes no further back", report["warnings"][0])
        self.assertEqual(report["phases"][1]["tokens"], 4 * (int(report["run"]["wall_us"] / 1e7) + 1))

    def test_a_released_trace_has_no_window(self):
        done = self.ggscope("report", harness.FIXTURES / "trace" / "version-1.trace", "--last", 5, build=None, status=2)
        self.assertIn("keeps no history", done.stderr)

    def test_names_stay_text_in_metrics(self):
        self.trace([SAMPLE, "markup"])
        samples = self.metrics()
        self.assertEqual(samples['ggscope_graphs_total{phase="1"}'], 10)
        self.assertNotIn("\033", "".join(samples))


class Live(Case):
    def test_the_last_seconds_of_a_running_server(self):
        words = self.command("trace", "--save", "run.trace", "--", *self.llama_server(), "-dev", "Test0", build=None)
        with harness.llama_server.serve(
            words, self.folder, self.environment(harness.module("refuse:SWIGLU"))
        ) as server:
            server.complete(range(5, 25), 3)
            wait_for(lambda: not self.report("--last", 0.1)["ops"])
            idle = self.report("--last", 0.1)
            self.assertEqual(
                ([row["part"] for row in idle["wall"]], idle["findings"], idle["phases"]), (["idle"], [], [])
            )
            server.complete(range(30, 41), 5)
            second = self.report("--by", "request")["requests"][-1]
            since_s = self.report("--last", 1e6)["run"]["wall_us"] / 1e6 - second["start_s"]
            window = self.report("--last", since_s + 0.05 + 1, "--by", "request")
            self.assertEqual(window["requests"][-1]["prompt_tokens"], 11)
            self.assertIn("op-refused", [finding["id"] for finding in window["findings"]])
            self.assertEqual(window["warnings"][1:], [])  # but that the device is stepped

            samples = self.metrics()
            self.assertEqual(
                [samples[f'ggscope_tokens_total{{phase="{name}"}}'] for name in ("prompt", "generation")], [31, 6]
            )
            self.assertEqual((samples["ggscope_live"], samples['ggscope_finding{id="op-refused"}']), (1, 1))
            self.assertEqual(self.metrics("--last", 1000)['ggscope_window_tokens{phase="prompt"}'], 31)

            words = self.command("top", second["process"], "--interval", 0.1, "--last", 1000, build=None)
            top = subprocess.Popen(words, cwd="/", env=self.environment(), stdout=subprocess.PIPE, text=True)
            self.addCleanup(top.kill)
            self.assertIn("llama-server", top.stdout.readline())
        blocks = top.stdout.read().strip().split("\n\n")
        top.communicate()
        self.assertEqual((top.returncode, self.metrics()["ggscope_live"]), (0, 0))
        self.assertRegex(blocks[0], r"^Running for .*\nprompt +[\d.]+ tokens/s: 31 tokens .*\ngeneration .* 6 tokens")
        self.assertRegex(
            blocks[-1], r"\nEnded after (.|\n)*computing on Test0(.|\n)*op-refused(.|\n)*\nMUL_MAT +Test0 "
        )
        self.assertNotIn("\033", "".join(blocks))

    def test_a_program_keeps_its_output_and_status(self):
        program = ["sh", "-c", f"{shlex.join(map(str, tracing.guest()))} >/dev/null; echo its own; exit 3"]
        done = self.ggscope("top", "--", *program, build=None, status=3)
        self.assertRegex(done.stdout, r"Ended after (.|\n)*\nMUL_MAT +CPU ")
        self.assertNotIn("\nits own", done.stdout)
        self.assertRegex(done.stderr, r"^its own\n(.|\n)*Verdict: ")

    def test_an_untraced_process_gets_the_command_that_restarts_it(self):
        words = ["sh", "-c", "read x", "it's", "--api-key", "sesame"]
        env = self.environment({"GGML_VK_VISIBLE_DEVICES": "1"})
        with subprocess.Popen(words, cwd=self.folder, env=env, stdin=subprocess.PIPE) as process:
            answers = [self.ggscope(name, process.pid, build=None, status=2).stderr for name in ("top", "report")]
        self.assertEqual(*answers)
        [line] = [line for line in answers[0].splitlines() if line.startswith("    ")]
        expected = ["cd", os.path.realpath(self.folder), "&&", "env", "GGML_VK_VISIBLE_DEVICES=1", "ggscope", "top"]
        self.assertEqual(shlex.split(line), [*expected, "--save", "run.trace", "--", *words[:-1], "HIDDEN"])
        self.assertIn("neither a file nor", self.ggscope("top", process.pid, build=None, status=2).stderr)

    def test_bad_calls(self):
        for words, cause in (
            ([], "top takes a trace"),
            (["missing"], "No such file"),
            (["x", "--output", "json"], "report TRACE --last 10 --output json"),
            (["x", "--save", "y"], "--save is for a program"),
            (["--", "no-such-program"], "cannot run no-such-program"),
        ):
            self.assertIn(cause, self.ggscope("top", *words, build=None, status=2).stderr)


class Screen(Case):
    """In a tmux server of the test's own."""

    def setUp(self):
        super().setUp()
        if not shutil.which("tmux"):
            self.skipTest("tmux is not installed")
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", 100, "-y", 30, "sh")
        self.addCleanup(self.tmux, "kill-server")

    def tmux(self, *words):
        return self.execute(["tmux", "-S", self.folder / "tmux", *words], env={"TMUX": None, "ENV": None}).stdout

    def type(self, *words):
        self.tmux("send-keys", "-l", " ".join(words) + "\n")

    def shows(self, pattern):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: re.search(pattern, self.tmux("capture-pane", "-p"), re.MULTILINE))
        screen = self.tmux("capture-pane", "-p")
        self.assertRegex(screen, re.compile(pattern, re.MULTILINE))
        return screen.splitlines()

    def state(self):
        return self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}").split()

    def check_restored(self, mark):
        wait_for(lambda: self.state() == ["0", "1", "1"])
        self.type(f'test "$(stty -g)" = "$modes" && echo {mark}"" restored')
        self.shows(f"{mark} restored")

    def test_it_fits_the_window_and_gives_the_terminal_back(self):
        server = harness.llama_server.Server(self.folder)
        self.type("modes=$(stty -g)")
        top = self.command("top", "--last", 1000, "--interval", 0.1, build=None)
        self.type(shlex.join([*top, "--save", "run.trace", "--", *map(str, self.llama_server()), *server.options]))
        wait_for(server.is_up)
        server.complete(range(5, 25), 3)
        lines = self.shows(r"^generation +[\d.]+ tokens/s: 2 tokens(.|\n)*^MUL_MAT +CPU")
        self.assertEqual(self.state(), ["1", "0", "0"])
        self.assertRegex(lines[1], "^Running for")  # nothing has scrolled
        self.assertRegex("\n".join(lines[-3:]), "srv|slot")  # the server's log
        for columns, rows, last in ((40, 5, "^generation"), (72, 20, "^MUL_MAT"), (150, 50, r"^ADD +CPU")):
            self.tmux("resize-window", "-x", columns, "-y", rows)
            self.shows(rf"\A.*\nRunning for(.|\n)*{last}")

        self.tmux("new-window", "sh")
        self.type("modes=$(stty -g)")
        for key in ("q", "C-c", "TERM", "C-z"):
            with self.subTest(key):
                self.type("sh -c 'echo $$ >pid; exec \"$@\"' sh", shlex.join([*top, "run.trace"]))
                self.shows("q quits")
                if key == "TERM":
                    os.kill(int((self.folder / "pid").read_text()), signal.SIGTERM)
                else:
                    self.tmux("send-keys", key)
                self.check_restored(key)
        self.type("fg")
        self.shows("q quits")
        self.assertTrue(server.is_up())

        self.tmux("send-keys", "-t", ":0", "q")
        self.shows("^Ended after")
        self.check_restored("watcher")
        self.tmux("select-window", "-t", ":0")
        self.check_restored("starter")
        self.assertIn("Verdict: ", self.tmux("capture-pane", "-p", "-S", "-"))
        self.assertFalse(server.is_up())
