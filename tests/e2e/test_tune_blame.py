"""The cache does not blame a candidate for what happened to the process."""

import json
import os
import signal
import subprocess
import time

import harness
from harness import module
from test_tune import SHAPE, outcomes
from test_tune_library import APP

TUNE = ["tune", "conv2d", "--shape", SHAPE, "-b", "Test0", "--output", "json"]


class Case(harness.Case):
    def stored(self):
        return [(choice["choice"], *outcomes(choice)) for choice in self.json("tune", "--list")["choices"]]

    def start(self, words, env=None, **options):
        words = [str(word) for word in words]
        options |= {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        child = subprocess.Popen(words, env=self.environment(env), start_new_session=True, **options)
        self.addCleanup(child.communicate)
        self.addCleanup(child.kill)
        return child


class Command(Case):
    def suspended(self, faults, seconds, *words):
        child = self.start(self.command(*TUNE, *words), module(faults))
        self.assertTrue(os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1]))
        time.sleep(seconds)
        os.killpg(child.pid, signal.SIGCONT)
        return json.loads(child.communicate()[0])["choices"][0]

    def test_a_suspension_is_no_hang_and_no_compiling(self):
        choice = self.suspended("slow:IM2COL:60,suspend:CONV_2D", 2.5, "--timeout", 2)
        self.assertEqual(self.stored(), [("direct", "valid", "valid")])
        self.assertLess(choice["compile_ms"], 2000)

    def test_a_suspension_spoils_no_sample_and_uses_no_time(self):
        self.suspended("slow:IM2COL:60,pause:CONV_2D:2", 2, "--time-limit", 1.5)
        self.assertEqual(self.stored(), [("direct", "valid", "valid")])

    def test_what_happens_once_is_not_stored(self):
        for fault in ("kill", "term", "segv", "sleep"):
            with self.subTest(fault):
                env = module(f"slow:IM2COL:60,{fault}:CONV_2D", once=fault)
                self.assertIn(
                    "trying that shape again", self.ggscope(*TUNE, "--timeout", 2, "--retune", env=env).stderr
                )
                self.assertEqual(self.stored(), [("direct", "valid", "valid")])

    def test_a_signal_from_outside_is_not_stored_even_if_it_repeats(self):
        for fault in ("kill:CONV_2D", "term:CONV_2D", "kill:IM2COL"):
            with self.subTest(fault):
                (choice,) = json.loads(self.ggscope(*TUNE, env=module(fault)).stdout)["choices"]
                self.assertEqual((choice["choice"], sorted(outcomes(choice))), ("im2col", ["failed", "valid"]))
                self.assertIn("ended from outside", choice["why"])
                self.assertEqual(self.stored(), [])

    def test_a_machine_too_busy_to_decide_stores_nothing(self):
        cores = sorted(os.sched_getaffinity(0))[:2]
        if len(cores) < 2:
            self.skipTest("it needs two processors")
        loops = [self.start(["taskset", "-c", core, "sh", "-c", "while :; do :; done"]) for core in cores * 3]
        words = ["tune", "conv2d", "--shape", "w=32,h=32,ic=32,oc=32,k=3", "-b", "cpu", "--threads", 2]
        pinned = ["taskset", "-c", f"{cores[0]},{cores[1]}"]
        done = self.execute([*pinned, *self.command(*words, "--time-limit", 0.3)])
        for loop in loops:
            loop.kill()
        self.assertIn("too busy to tell", done.stderr)
        self.assertEqual(self.stored(), [])


class Application(Case):
    def app(self, faults, status=0):
        harness.ggml()
        return self.execute([APP, "Test0", "conv2d", SHAPE], status, module(faults)).stdout

    def test_one_that_was_killed_during_a_probe_tries_again(self):
        self.app("kill:CONV_2D", -signal.SIGKILL)
        self.assertEqual(self.stored(), [(None, "not-run", "not-run")])
        self.assertIn("choice direct cached=0", self.app("slow:IM2COL:60"))
        self.assertEqual(self.stored(), [("direct", "valid", "valid")])

    def test_being_asked_to_end_never_counts(self):
        for _ in range(2):
            self.app("term:CONV_2D", -signal.SIGTERM)
        self.assertEqual(self.stored(), [])

    def test_deaths_count_only_in_a_row_and_in_one_candidate(self):
        self.app("kill:CONV_2D", -signal.SIGKILL)
        self.app("fail:CONV_2D")
        self.assertEqual(self.stored(), [])
        self.app("kill:CONV_2D", -signal.SIGKILL)
        self.app("kill:IM2COL", -signal.SIGKILL)
        self.assertEqual(self.stored(), [(None, "not-run", "not-run")])
