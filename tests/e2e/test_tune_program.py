"""`tune -- PROGRAM`. The test backend sleeps in chosen ops, so every difference that a test relies on is large."""

import json
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import harness

# Plain attention takes 400 ms a graph, and any graph at least 60 ms.
SLOW_PLAIN = "slow:SOFT_MAX:400,slow:GLU:60"
ONE_PROCESSOR = ["taskset", "-c", min(os.sched_getaffinity(0))]


def model(**options):
    return harness.model(layers=1, **options)


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


class Case(harness.Case):
    def bench(self, *options, program=None):
        program = program or harness.ggml().program("llama-bench")
        return [program, "-m", model(), "-p", 4, "-n", 0, "-r", 1, "-t", 1, "--no-warmup", *options]

    def script(self, name, text):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        return path

    def wrapped(self, cases):
        """A llama-bench that first goes through a shell's `cases` of its arguments."""
        real = harness.ggml().program("llama-bench")
        return self.script("llama-bench", f'case "$*" in {cases} esac\nexec {real} "$@"')

    def tune(self, words, *options, env=None, status=0, gain=30, budget=400):
        arguments = ["tune", "--output", "json", "--min-gain", gain, "--budget", budget, *options, "--", *words]
        temporary = self.folder / "tmp"
        temporary.mkdir(exist_ok=True)
        done = self.ggscope(*arguments, build=None, env={"TMPDIR": temporary} | (env or {}), status=status)
        self.assertEqual(list(temporary.iterdir()), [])
        self.progress = done.stderr
        result = json.loads(done.stdout)["program"]
        self.trials = {trial["change"]: trial for trial in result["trials"]}
        return result

    def check_unchanged(self, result):
        self.assertEqual((result["changed"], result["speedup"]), (False, 1))
        self.assertEqual([trial for trial in result["trials"] if trial["kept"]], [])

    def refusal(self, *arguments, **options):
        return self.ggscope("tune", *arguments, build=None, status=2, **options).stderr

    def start(self, words, env):
        words = self.command("tune", "--output", "json", "--min-gain", 30, "--budget", 400, "--", *words, build=None)
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(words, env=self.environment(env), cwd=self.folder, start_new_session=True, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def await_number(self, name, process):
        path = self.folder / name
        while not (path.exists() and path.read_text().endswith("\n")):
            self.assertIsNone(process.poll())
            time.sleep(0.02)
        return int(path.read_text())


class Gains(Case):
    def test_the_printed_command_is_faster(self):
        env = harness.module(SLOW_PLAIN)
        words = self.bench("-o", "json")
        result = self.tune(words, env=env)
        self.assertIn("will be run several times", self.progress.splitlines()[0])
        self.assertTrue(result["checked"] and result["confirmed"] and self.trials["-fa 1"]["kept"], result)
        self.assertEqual([(phase["name"], phase["count"]) for phase in result["phases"]], [("prompt", 4)])
        self.assertGreater(result["speedup"], 2)
        self.assertGreater(result["memory"]["host_bytes_after"], 1 << 20)
        (before,) = json.loads(self.execute(words, env=env).stdout)
        (after,) = json.loads(self.execute(["sh", "-c", result["command"]], env=env).stdout)
        self.assertGreater(after["avg_ts"], 1.5 * before["avg_ts"])

    def test_a_command_that_is_best_stays(self):
        words = self.bench("-fa", 1)
        env = harness.module(SLOW_PLAIN)
        lines = self.ggscope("tune", "--", *words, build=None, env=env).stdout.strip().splitlines()
        self.assertIn("already the best that was found", "\n".join(lines[-3:]))
        self.assertEqual(shlex.split(lines[-1])[-len(words) :], [str(word) for word in words])

    def test_a_findings_fix_is_tried(self):
        words = self.bench(
            "-nkvo", 1, "-fa", 1, program=self.wrapped("*'-nkvo 1'*) export GGSCOPE_TEST_FAULT=slow:GLU:400;;")
        )
        result = self.tune(words, env=harness.module(SLOW_PLAIN))
        self.assertIn("cache-on-host", result["findings"])
        self.assertTrue(self.trials["-nkvo 0"]["kept"], result)

    def test_a_very_slow_command_is_not_run_in_full_again(self):
        program = self.wrapped("*'-nkvo 1'*) export GGSCOPE_TEST_FAULT=slow:GLU:400;; *'-fa 0'*) exit 1;;")
        words = [*ONE_PROCESSOR, *self.bench("-nkvo", 1, "-fa", 1, "-n", 8, program=program)]
        result = self.tune(words, env=harness.module(), budget=45)
        self.assertTrue(result["confirmed"] and result["checked"], result)
        self.assertIn("ran in full only once", " ".join(result["notes"]))

    def test_precision_is_lowered_only_if_allowed(self):
        words = self.bench(
            "-fa", 1, program=self.wrapped("*q8_0*) export GGSCOPE_TEST_FAULT=slow:GLU:60;; *'-fa 0'*) exit 1;;")
        )
        env = harness.module("slow:GLU:400") | {"GGML_TEST_DISABLE_F16": 1}
        self.check_unchanged(self.tune(words, env=env))
        self.assertEqual(list(self.trials), ["-fa 0"])
        result = self.tune(words, "--lower-precision", env=env)
        self.assertIn("-ctk q8_0 -ctv q8_0", result["command"])
        self.assertIn("from f16 to q8_0", " ".join(result["notes"]))

    def test_a_variable_against_speed_is_unset_for_any_program(self):
        words = shlex.join(str(word) for word in self.bench())
        script = self.script(
            "job", f'[ -z "$GGML_TEST_DISABLE_X" ] || export GGSCOPE_TEST_FAULT=slow:GLU:400\nexec {words}'
        )
        result = self.tune([script], env=harness.module("slow:GLU:60") | {"GGML_TEST_DISABLE_X": 1})
        self.assertIn("env -u GGML_TEST_DISABLE_X", result["command"])
        self.assertTrue(result["checked"])

    def test_convolutions_are_chosen_with_the_programs_variables_and_applied(self):
        words = ["env", "GGML_TEST_ANY=1", harness.BUILD / "tests/conv-guest", "Test0", "usual"]
        result = self.tune(words, env=harness.module("slow:IM2COL:100"))
        self.assertRegex(result["command"], "^ggscope run -- .*GGML_TEST_ANY=1 .*conv-guest Test0 usual$")
        self.assertTrue(result["checked"])
        self.assertGreater(result["speedup"], 3)


class Lists(Case):
    """Each graph sleeps in ROPE, so the largest micro-batch wins. The last layer's GLU runs only for an output."""

    FAULT = "slow:SOFT_MAX:50,slow:ROPE:25"

    def search(self, cases, fault=""):
        program = self.wrapped(f'*jsonl*) echo "$*" >>lists; {cases};;')
        words = [*ONE_PROCESSOR, *self.bench("-b", 16, program=program)]
        words[words.index("-p") + 1] = 64
        result = self.tune(words, env=harness.module(f"{self.FAULT},{fault}".strip(",")), gain=20)
        self.assertEqual(len((self.folder / "lists").read_text().splitlines()), 1)
        self.assertTrue(result["checked"], result)
        return result

    def test_one_run_screens_attention_and_batches(self):
        result = self.search("true")
        self.assertRegex((self.folder / "lists").read_text(), "-b 64 .*-ub 32,64,64,32 -fa 1,0")
        self.assertEqual([change for change, trial in self.trials.items() if trial["kept"]], ["-fa 1 -b 64 -ub 64"])
        self.assertEqual(self.trials["-b 32 -ub 32"]["outcome"], "slower")
        self.assertEqual(result["phases"][0]["count"], 64)

    def test_if_it_fails_single_trials_follow(self):
        self.assertRegex(self.search("exit 1")["command"], "-b 64 -ub 64 -fa 1$")

    def test_a_wrong_leader_keeps_its_right_part(self):
        self.assertRegex(self.search("true", "scale:FLASH_ATTN_EXT:0.5")["command"], "-b 64 -ub 64$")
        self.assertEqual(self.trials["-fa 1"]["outcome"], "wrong")


class Faults(Case):
    def check_dropped(self, fault, outcome, detail, *options, program=None):
        result = self.tune(
            self.bench(program=program), *options, env=harness.module(f"{SLOW_PLAIN},{fault}".strip(","))
        )
        self.check_unchanged(result)
        self.assertNotIn("-fa", shlex.split(result["command"]))
        self.assertEqual((self.trials["-fa 1"]["outcome"], self.trials["-fa 1"]["speedup"]), (outcome, None))
        self.assertIn(detail, self.trials["-fa 1"]["detail"])
        self.assertIn(f"-fa 1: {outcome}", self.progress)

    def test_a_crash(self):
        self.check_dropped("segv:FLASH_ATTN_EXT", "crashed", "SIGSEGV")

    def test_a_hang_leaves_no_process(self):
        program = self.wrapped("*'-fa 1'*) sleep 600 & echo $! >pid; wait;;")
        self.check_dropped("", "hung", "no new graph", "--timeout", 8, program=program)
        self.assertFalse(is_running(int((self.folder / "pid").read_text())))

    def test_a_lack_of_memory(self):
        program = self.wrapped("*'-fa 1'*) export GGSCOPE_TEST_FAULT=alloc:*:1; set -- \"$@\" -v;;")
        self.check_dropped("", "no-memory", "", program=program)

    def test_an_early_end_is_no_gain(self):
        self.check_dropped("", "failed", "without doing the work", program=self.wrapped("*'-fa 1'*) exit 0;;"))

    def test_a_wrong_result(self):
        self.check_dropped("scale:FLASH_ATTN_EXT:0.5", "wrong", "FLASH_ATTN_EXT")

    def test_a_fault_of_the_users_own_command_is_said(self):
        result = self.tune(self.bench(), env=harness.module(f"{SLOW_PLAIN},scale:RMS_NORM:0.5"), status=1)
        self.check_unchanged(result)
        self.assertRegex(" ".join(result["notes"]), "Your own command is at fault .wrong.: RMS_NORM")

    def test_layers_that_do_not_fit_are_bisected(self):
        slow = "export GGSCOPE_TEST_FAULT=slow:MUL_MAT"
        program = self.wrapped(
            f"*'-fa 1'*|*'-t 2'*) exit 1;; *'-ngl 1'*) {slow}:400;; *'-ngl 3'*) {slow}:4;; *) kill -9 $$;;"
        )
        words = self.bench("-ngl", 1, program=program)
        words[2] = harness.model(layers=4)
        result = self.tune(words, env=harness.module())
        self.assertIn("SIGKILL", self.trials["-ngl 5"]["detail"])
        self.assertIn("-ngl 3", result["command"])


class Limits(Case):
    def test_ctrl_c_gives_the_best_so_far(self):
        program = self.wrapped("*'-fa 1'*) [ -z \"$GGSCOPE_CHECK\" ] || { echo $$ >pid; exec sleep 600; };;")
        process = self.start(self.bench(program=program), harness.module(SLOW_PLAIN))
        pid = self.await_number("pid", process)
        os.killpg(process.pid, signal.SIGINT)
        result = json.loads(process.communicate()[0])["program"]
        self.assertEqual((process.returncode, result["checked"], result["complete"]), (130, False, False))
        self.assertIn("-fa 1", result["command"])
        self.assertIn("NOT CHECKED", " ".join(result["notes"]))
        self.assertFalse(is_running(pid))

    def test_the_budget_ends_a_program_that_does_not(self):
        self.assertIn("did not end within the budget", self.refusal("--budget", 0.3, "--", "sleep", 600, timeout=120))

    def test_the_budget_ends_a_trial(self):
        program = self.wrapped("*'-fa 1'*) exec sleep 600;;")
        words = ["tune", "--output", "json", "--budget", 6, "--timeout", 500, "--", *self.bench(program=program)]
        done = self.ggscope(*words, build=None, status=None, timeout=120)
        if done.returncode != 2:  # on a machine too busy for even the first run
            result = json.loads(done.stdout)["program"]
            self.assertFalse(result["complete"] or "-fa" in shlex.split(result["command"]), result)

    def test_a_suspended_run_is_repeated(self):
        program = self.wrapped(
            "*'-fa 1'*) echo >>flash; [ -e pid ] || { echo $$ >pid; until [ -e go ]; do sleep 0.1; done; };;"
        )
        process = self.start(self.bench(program=program), harness.module(SLOW_PLAIN))
        self.await_number("pid", process)
        os.killpg(process.pid, signal.SIGSTOP)
        os.killpg(process.pid, signal.SIGCONT)
        (self.folder / "go").touch()
        result = json.loads(process.communicate()[0])["program"]
        (trial,) = [trial for trial in result["trials"] if trial["change"] == "-fa 1"]
        self.assertTrue(trial["kept"])
        # Besides its samples: the check, and one run that does not count.
        self.assertGreaterEqual(len((self.folder / "flash").read_text()), trial["runs"] + 2)

    def test_bad_calls(self):
        self.assertIn("exit status 3: no model", self.refusal("--", "sh", "-c", "echo no model >&2; exit 3"))
        self.assertIn("nothing to tune", self.refusal("--", "true"))
        self.assertIn("cannot run", self.refusal("--", "./absent"))
        self.assertIn("is for a program", self.refusal("--budget", 5))
        self.assertIn("is for shapes", self.refusal("--retune", "--", "true"))
        self.assertIn("a family or a program", self.refusal("conv2d", "--", "true"))
        self.assertIn("such as 2048,64", self.refusal("--tokens", "5", "--", "llama-server"))
        self.assertIn("does not end by itself", self.refusal("--", "sd-server"))
        self.assertIn("its own work", self.refusal("--tokens", "5,5", "--", "whisper-server"))
        self.assertIn("config file", self.refusal("--", "python3", "-m", "llama_cpp.server", "--config_file=a.json"))
        self.assertIn("give -m", self.refusal("--", "llama-server"))
        self.assertIn("none beside", self.refusal("--", self.script("llama-server", "exit 1"), "-m", "a.gguf"))

    def test_a_family_after_the_dashes_is_no_program(self):
        options = ["tune", "--mode", "off", "--output", "json"]
        expected = json.loads(self.ggscope(*options, "conv2d").stdout)["choices"]
        for words in (["--", "conv2d"], ["conv2d", "--"]):
            choices = json.loads(self.ggscope(*options, *words).stdout)["choices"]
            self.assertEqual([choice["shape"] for choice in choices], [choice["shape"] for choice in expected])


class Servers(Case):
    def test_llama_server_is_measured_with_llama_bench(self):
        build = harness.ggml()
        server = self.script("llama-server", f'echo "$*" >>servers\nexec {build.program("llama-server")} "$@"')
        words = [server, "-m", model(tokenizer=True), "-c", 256, "-t", 1, "-ngl", 1, "--host", "127.0.0.1", "--port", 0]
        env = harness.module("slow:GLU:60")
        self.script(
            "llama-bench",
            f'''echo "$*" >>benches
case "$*" in *'-ngl 1 '*|*'-ngl 1') export GGSCOPE_TEST_FAULT=slow:MUL_MAT:400;; esac
exec {build.program("llama-bench")} --no-warmup "$@"''',
        )
        result = self.tune(words, "--tokens", "4,0", env=env)
        words[8] = 2
        self.assertEqual(shlex.split(result["command"])[-len(words) :], [str(word) for word in words])
        self.assertTrue(result["checked"])
        self.assertRegex((self.folder / "benches").read_text(), r"^-m \S+ -r 1 -p 4 -n 0 .*-t 1 .*-ngl 1\n")
        self.assertRegex((self.folder / "servers").read_text(), r"^[^\n]* -ngl 2 --host 127.0.0.1 --port [1-9]\d+\n$")

    def test_whisper_server_gets_a_request_on_a_private_port(self):
        real, (weights, _) = harness.ggml("whisper-1.8.3").program("whisper-server"), harness.whisper_tiny()
        server = self.script("whisper-server", f'echo "$$ $*" >>servers\nexec {real} "$@"')
        options = ["-m", weights, "-t", 1, "-ac", 32, "-nt", "--host", "127.0.0.1", "--port", 0]
        result = self.tune([*ONE_PROCESSOR, server, *options], gain=99)
        self.assertRegex(result["command"], "--host 127.0.0.1 --port 0$")
        self.assertEqual([phase["name"] for phase in result["phases"]], ["encode", "decode"])
        self.assertGreater(result["memory"]["host_bytes_before"], 1 << 20)
        for line in (self.folder / "servers").read_text().splitlines():
            self.assertRegex(line, r"-nt (-nfa )?--host 127.0.0.1 --port [1-9]\d+$")
            self.assertFalse(is_running(line.split()[0]))

    def test_ollama_runs_privately_and_is_stopped(self):
        ollama = harness.ggml("ollama-0.24.0").program("ollama")
        with harness.ollama_server.serve(ollama, self.folder, self.environment()) as server:
            server.create("tiny", model(tokenizer=True))
            # Two threads that wait for each other crawl on a busy machine.
            server.post("/api/create", model="tiny", parameters={"num_thread": 1, "num_batch": 2}, **{"from": "tiny"})
        store = self.folder / "models"
        (store / "blobs" / f"sha256-{'0' * 64}").write_text("a server that starts would delete this")

        def listing():
            return {path: path.stat().st_mtime_ns for path in store.rglob("*")}

        before = listing()
        script = self.script("ollama", f'echo "$$ $OLLAMA_HOST $OLLAMA_NO_CLOUD" >>servers\nexec {ollama} "$@"')
        env = {"OLLAMA_MODELS": store, "OLLAMA_HOST": f"127.0.0.1:{server.port}", "HOME": self.folder / "home"}
        self.assertIn("no model named big, only tiny:latest", self.refusal("--", script, "run", "big", env=env))
        result = self.tune([*ONE_PROCESSOR, script, "run", "tiny"], "--tokens", "24,4", gain=99, env=env)
        self.assertRegex(result["command"], r"ollama serve$")
        self.assertIn(f"OLLAMA_MODELS={store}", result["command"])
        self.assertRegex(" ".join(self.trials), "OLLAMA_FLASH_ATTENTION=[01]")
        self.assertIn("PARAMETER num_batch 512", self.trials)  # not the length of this short prompt
        self.assertEqual(listing(), before)
        self.assertFalse((self.folder / "home" / ".ollama").exists())
        for line in (self.folder / "servers").read_text().splitlines():
            pid, host, no_cloud = line.split()
            self.assertEqual((is_running(pid), host.partition(":")[0], no_cloud), (False, "127.0.0.1", "1"))
            self.assertNotEqual(host, env["OLLAMA_HOST"])
        (manifest,) = store.glob("manifests/*/*/*/*")
        manifest.write_text(manifest.read_text()[:40])
        self.assertIn(f"{manifest} is damaged at line 1", self.refusal("--", script, "run", "tiny", env=env))
