"""What support, verify and tune get from their workers' supervisor."""

import csv
import os
import signal
import subprocess
import time

import harness
from harness import module

CASES = ["--case", "ADD(type=f32,ne=[10,1,1,1])", "--case", "MUL(type=f32,ne=[10,1,1,1])"]
SHAPE = ["conv2d", "--shape", "w=6,h=6,ic=3,oc=4,k=3", "--threads", 1, "--no-cache"]
TIMEOUT_S = 2


class Suspension(harness.Case):
    def suspended(self, fault, column, *words):
        """A column of the output of a command that is stopped, with its worker, for longer than its time limit."""
        command = self.command(*words, "-b", "Test0", "--timeout", TIMEOUT_S, "--output", "csv")
        options = {"env": self.environment(module(fault)), "cwd": self.folder, "start_new_session": True}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
            state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            self.assertEqual(state.si_code, os.CLD_STOPPED)
            time.sleep(TIMEOUT_S + 0.5)
            os.killpg(process.pid, signal.SIGCONT)
            try:
                output, _ = process.communicate(timeout=120)
            finally:
                process.kill()
        self.assertEqual(process.returncode, 0)
        return [row[column] for row in csv.DictReader(output.splitlines())]

    def test_support(self):
        self.assertEqual(self.suspended("asksuspend:ADD", "supported", "support", *CASES), ["1", "1"])

    def test_verify(self):
        self.assertEqual(self.suspended("suspend:ADD", "result", "verify", *CASES), ["pass", "pass"])

    def test_tune(self):
        self.assertEqual(self.suspended("suspend:CONV_2D", "outcome", "tune", *SHAPE), ["valid", "valid"])


class AnotherDeviceAfterARestart(harness.Case):
    def check_refusal(self, fault, *words):
        for change in ("GGSCOPE_TEST_NAME=Test1", "GGSCOPE_TEST_DESCRIPTION=the next GPU"):
            with self.subTest(change):
                (self.folder / "test-backend-crashed").unlink(missing_ok=True)
                done = self.ggscope(*words, "-b", "Test0", env=module(fault, after_segv=change), status=2)
                self.assertIn("the device Test0 (ggscope test device) is gone", done.stderr)

    def test_support(self):
        self.check_refusal("asksegv:ADD", "support", *CASES)

    def test_verify(self):
        self.check_refusal("segv:ADD", "verify", *CASES)

    def test_tune(self):
        self.check_refusal("segv:CONV_2D", "tune", *SHAPE)
