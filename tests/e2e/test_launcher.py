"""`trace` as the program's parent: status, signals, environment, and the file when things go wrong."""

import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import time

import harness

SAMPLE = harness.BUILD / "tests" / "trace-sample"
TRACER = harness.BUILD / "libggscope-trace.so"


def limit_files(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Launcher(harness.Case):
    def setUp(self):
        super().setUp()
        self.saved = self.folder / "run.trace"
        self.temporary = self.folder / "tmp"
        self.temporary.mkdir()

    def environment(self, *settings):
        return super().environment({"TMPDIR": self.temporary}, *settings)

    def trace(self, *arguments, **options):
        return self.ggscope("trace", *arguments, build=None, **options)

    def report(self):
        return self.json("report", self.saved, build=None)

    def start(self, *program, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | options
        process = subprocess.Popen(
            self.command("trace", "--save", self.saved, "--", *program, build=None),
            env=self.environment(env),
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def start_waiting(self, **options):
        """ggscope, and the pid of a program that stays inside a node."""
        process = self.start(SAMPLE, "wait", **options)
        return process, int(process.stdout.readline())

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def assert_tidy(self, *names):
        self.assertEqual(sorted(path.name for path in self.folder.rglob("*")), sorted(("tmp", *names)))


class Passing(Launcher):
    def test_a_report_that_cannot_be_written_leaves_the_status_alone(self):
        for status in (0, 3):
            words = self.command("trace", "--", "sh", "-c", f'"$0" before; exit {status}', SAMPLE, build=None)
            self.execute(["sh", "-c", '"$@" 2>/dev/full', "sh", *words], status=status)

    def test_input_output_and_status_are_the_programs_own(self):
        done = self.trace("--", "sh", "-c", '"$0" before; cat; echo oops >&2; exit 7', SAMPLE, input="text", status=7)
        self.assertEqual(done.stdout, "text")
        self.assertTrue(done.stderr.startswith("oops\n\nFindings\n1. compilation"), done.stderr)
        self.assert_tidy()

    def test_the_gate_yields_to_the_programs_failure(self):
        self.trace("--fail-on-fallback", "--", SAMPLE, "before", status=1)
        self.trace("--fail-on-fallback", "--allow", "SQR,SOFT_MAX", "--", SAMPLE, "before")
        self.trace("--fail-on-fallback", "--", "sh", "-c", '"$0" before; exit 3', SAMPLE, status=3)

    def test_the_mode_reaches_the_program(self):
        for options, mode in (([], "time"), (["--counts"], "counts"), (["--step"], "step")):
            done = self.trace(*options, "--output", "json", SAMPLE, "before", env={"GGSCOPE_TRACE_MODE": "step"})
            self.assertEqual(json.loads(done.stderr)["run"]["mode"], mode)
        self.trace("--counts", "--step", "--", SAMPLE, "before", status=2)

    def assert_hears_one_interrupt(self, process):
        self.assertEqual(process.stdout.readline(), "SIGINT\n")
        process.send_signal(signal.SIGUSR2)
        output, report = process.communicate()
        self.assertEqual((process.returncode, output), (0, ""))
        self.assertIn("Verdict:", report)

    def test_a_signal_for_ggscope_reaches_the_program(self):
        process, _ = self.start_waiting()
        process.send_signal(signal.SIGINT)
        self.assert_hears_one_interrupt(process)

    def test_a_signal_for_the_group_reaches_it_once(self):
        process, _ = self.start_waiting()
        process.send_signal(signal.SIGSTOP)  # so that a second signal could not merge with the first
        os.killpg(process.pid, signal.SIGINT)
        self.assertEqual(process.stdout.readline(), "SIGINT\n")
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGUSR2)
        self.assertEqual(process.communicate()[0], "")

    def test_ctrl_c_on_a_terminal_reaches_it_once(self):
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        process, _ = self.start_waiting(preexec_fn=lambda: os.close(os.open(os.ttyname(terminal), os.O_RDWR)))
        os.write(keyboard, b"\x03")
        self.assert_hears_one_interrupt(process)

    def test_death_by_a_signal_gives_a_report_and_the_same_death(self):
        process, _ = self.start_waiting()
        process.terminate()
        self.assertIn("ended by signal 15", process.communicate()[1])
        self.assertEqual(process.returncode, -signal.SIGTERM)

    def test_the_program_inherits_what_it_would_have(self):
        probe = ["sh", "-c", "exec ls /proc/self/fd"], ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
        for words in probe:
            options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
            self.assertEqual(self.trace(*words, status=2, **options).stdout, self.execute(words, **options).stdout)

    def test_the_users_preload_stays_first(self):
        env = {"LD_PRELOAD": "libm.so.6", "ASAN_OPTIONS": "verify_asan_link_order=0:verbosity=0"}
        preload, asan = self.trace("printenv", "LD_PRELOAD", "ASAN_OPTIONS", env=env, status=2).stdout.splitlines()
        self.assertRegex(preload, rf"^libm\.so\.6:/[^: ]+/{TRACER.name}(\.0)?$")
        self.assertTrue(asan.startswith(env["ASAN_OPTIONS"]))

    def test_an_install_path_that_the_loader_would_split(self):
        home = self.folder / "my tools: $LIB"
        home.mkdir()
        for file in (harness.PROGRAM, TRACER):
            shutil.copy(file, home)
        done = self.execute([home / "ggscope", "trace", "cat", "/proc/self/maps"], status=2)
        self.assertIn(str(home / TRACER.name), done.stdout)
        self.assertEqual(list(self.temporary.iterdir()), [])


class TheFile(Launcher):
    def test_a_finished_trace_is_small_and_gives_the_same_report(self):
        done = self.trace("--save", "run.trace", "--", "sh", "-c", 'cd / && "$0" before', SAMPLE)
        self.assertLess(self.saved.stat().st_size, 8000)
        self.assertEqual("\n" + self.ggscope("report", self.saved, build=None).stdout, done.stderr)
        self.assert_tidy("run.trace")

    def test_children_share_it(self):
        self.trace("--save", self.saved, "--", "sh", "-c", 'for i in 1 2 3; do "$0" before & done; wait', SAMPLE)
        run = self.report()["run"]
        self.assertEqual((run["graphs"], run["processes"][0]["count"]), (30, 3))

    def test_a_program_with_no_standard_output_does_not_print_into_it(self):
        self.trace("--save", self.saved, "--", "sh", "-c", '"$0" wait >&-', SAMPLE)
        self.assertEqual(self.report()["run"]["graphs"], 10)

    def test_a_child_that_outlives_the_program_is_reported(self):
        os.mkfifo(self.folder / "ready")
        script = '"$0" wait > ready 2>&1 & read pid < ready; echo $pid'
        done = self.trace("--save", self.saved, "--", "sh", "-c", script, SAMPLE)
        os.kill(int(done.stdout), signal.SIGKILL)
        self.assertIn("still recording", done.stderr)

    def test_an_earlier_trace_outlasts_a_program_that_gets_nowhere(self):
        self.saved.write_text("GGSTRACE earlier")
        self.assertIn("cannot run absent", self.trace("--save", self.saved, "--", "absent", status=2).stderr)
        self.trace("--save", self.saved, "--", "false", status=1)
        self.trace("--save", self.saved, "--", "true", status=2)
        self.trace("--save", self.saved, "--", harness.ggml().program("llama-bench"), "-m", "absent.gguf", status=1)
        self.assertEqual(self.saved.read_text(), "GGSTRACE earlier")
        self.assert_tidy("run.trace")

    def test_replacing_keeps_the_link_and_the_mode(self):
        self.saved.touch(0o600)
        (self.folder / "link").symlink_to(self.saved)
        self.trace("--save", "link", "--", SAMPLE, "before")
        self.assertEqual((self.report()["run"]["graphs"], self.saved.stat().st_mode & 0o777), (10, 0o600))

    def test_a_bad_path_is_refused_before_the_program_runs(self):
        os.mkfifo(self.folder / "pipe")
        for path in ("absent/run.trace", "tmp", "pipe", ""):
            self.assertEqual(self.trace("--save", path, "--", "echo", "ran", status=2).stdout, "")

    def test_secrets_are_left_out(self):
        self.trace("--save", self.saved, SAMPLE, "before", "--api-key", "hunter2", "HF_TOKEN=hunter2", "-n", "a b")
        self.assertTrue(self.report()["run"]["command"].endswith("--api-key HIDDEN HF_TOKEN=HIDDEN -n 'a b'"))

    def test_after_kill_9_of_the_program(self):
        process, pid = self.start_waiting()
        os.kill(pid, signal.SIGKILL)
        self.assertIn('Last running: SOFT_MAX "kq-1"', process.communicate()[1])
        self.assertEqual((process.returncode, self.report()["run"]["signal"]), (-signal.SIGKILL, signal.SIGKILL))

    def test_while_it_runs_and_after_kill_9_of_ggscope(self):
        process, pid = self.start_waiting()
        self.assertEqual(self.report()["run"]["graphs"], 10)
        process.kill()
        self.wait_until(lambda: not is_running(pid))
        run = self.report()["run"]
        self.assertEqual((run["graphs"], run["running"][0]["tensor"]), (10, "kq-1"))
        if " " not in str(TRACER):  # else the link that LD_PRELOAD needed is left, with nobody to remove it
            self.assert_tidy("run.trace")

    def test_little_room_gives_a_whole_report(self):
        self.trace("--save", self.saved, "--", SAMPLE, "before", preexec_fn=limit_files(100_000))
        self.assertEqual(self.report()["run"]["graphs"], 10)

    def test_no_room_stops_the_recording_and_not_the_program(self):
        self.saved.write_text("GGSTRACE earlier")
        done = self.trace("--save", self.saved, "--", "echo", "ran", preexec_fn=limit_files(0), status=2)
        self.assertEqual((done.stdout, self.saved.read_text()), ("ran\n", "GGSTRACE earlier"))
        self.assertIn("no room for a trace", done.stderr)
        self.assert_tidy("run.trace")


class RealPrograms(Launcher):
    def bench(self, *options):
        program = harness.ggml().program("llama-bench")
        return [program, "-m", harness.model(), "-p", "0", "-n", "2", "-r", "1", "-t", "1", *options]

    def faulty(self, fault):
        return harness.module(fault) | {"GGML_NO_BACKTRACE": 1}

    def test_a_crash_names_its_node(self):
        done = self.trace(
            *("--save", self.saved, "--", *self.bench("-ngl", "99")),
            env=self.faulty("segv:ROPE"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
            status=-signal.SIGSEGV,
        )
        self.assertRegex(done.stderr, r'Last running: ROPE "Qcur-0".* on Test0')

    def test_ctrl_c_in_a_long_run_gives_a_report(self):
        process = self.start(
            *self.bench("-r", "1000000"), preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        self.wait_until(lambda: self.saved.exists() and self.report()["run"]["graphs"] > 2)
        os.killpg(process.pid, signal.SIGINT)
        self.assertRegex(process.communicate()[1], r"MUL_MAT +CPU")
        self.assertEqual(process.returncode, -signal.SIGINT)

    def test_layers_of_a_real_graph(self):
        self.trace("--save", self.saved, "--", *self.bench())
        layers = self.json("report", self.saved, "--by", "layer", build=None)["layers"]
        self.assertEqual([row["layer"] for row in layers], [0, 1, None])

    def assert_explained(self, words, cause):
        said = self.trace("--", *words, status=2).stderr
        self.assertRegex(said, f"(?s)nothing was traced: .*{cause}")
        self.assertNotIn("Launches", said)

    def test_a_program_that_computes_nothing(self):
        self.assert_explained([harness.ggml().program("llama-bench"), "--help"], "computed no graph")
        self.assert_explained(["true"], "no ggml graph")

    def test_ollama(self):
        self.assert_explained(
            [harness.ggml("ollama-0.24.0").program("ollama"), "--help"], "gave no graph to any of its"
        )

    def compile(self, source, *options):
        self.execute([os.environ.get("CC", "cc"), "-x", "c", "-", "-o", "program", *options], input=source)
        return ["./program"]

    def test_a_static_program(self):
        self.assert_explained(self.compile("int main(void) { return 0; }", "-static"), "statically linked")
