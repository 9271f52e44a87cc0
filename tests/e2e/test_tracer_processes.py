"""Programs that change their user or environment, go into the background, or start what the tracer cannot follow."""

import os
import sys

import harness
import tracing


def guest_after(statements):
    """The words that run these statements, and then the guest in the same process."""
    _, _, script, *arguments = tracing.guest()
    run = f"exec(compile(source, {str(script)!r}, 'exec'))"
    # After setuid(), Python's own files may be out of reach, and argparse imports more when it is first used.
    imports = "import argparse, ctypes, hashlib, math, os, pathlib, threading; argparse.ArgumentParser().format_help()"
    code = f"{imports}\nsource = open({str(script)!r}).read()\n{statements}\n{run}"
    return [sys.executable, "-S", "-c", code, *arguments]


class Processes(tracing.Case):
    def test_after_clearenv(self):
        report = self.trace(guest_after("ctypes.CDLL(None).clearenv()"), "counts")
        self.check_runs(report, 3)
        self.assertEqual(report["run"]["mode"], "counts")

    def test_after_clearenv_with_no_launcher(self):
        env = {"LD_PRELOAD": self.preloadable(tracing.TRACER), "GGSCOPE_TRACE": "own.trace"}
        self.execute(guest_after("ctypes.CDLL(None).clearenv()"), env=env | {"GGSCOPE_TRACE_MODE": "step"})
        self.assertEqual(self.json("report", "own.trace", build=None)["run"]["mode"], "step")

    def test_after_losing_the_right_to_open_the_trace(self):
        """Only root can change its user; anyone else takes the folder's permissions away."""
        libraries = harness.ggml().libraries
        load = f"[ctypes.CDLL(f'{libraries}/libggml{{name}}.so') for name in ('-base', '-cpu', '')]"
        drop = "os.setuid(65534)" if os.getuid() == 0 else "os.chmod(os.path.dirname(os.environ['GGSCOPE_TRACE']), 0)"
        done = self.ggscope("trace", "--", *guest_after(f"{load}\n{drop}"), build=None, env={"TMPDIR": self.folder})
        self.assertIn("Graphs: 3", done.stderr)
        for folder in self.folder.glob("ggscope-*"):
            folder.chmod(0o700)

    def test_a_fork_beside_a_lookup_leaves_the_loader_usable(self):
        self.execute(["cc", "-O1", tracing.PROGRAMS / "forking_guest.c", "-pthread", "-ldl", "-o", "forking"])
        self.assertEqual(self.ggscope("trace", "--", "./forking", build=None, status=2).stdout, "0\n")

    def start_daemon(self, first):
        """It lives until the test closes its input."""
        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        self.addCleanup(os.close, writer)
        code = f"import ctypes, os; ctypes.CDLL(None).daemon(0, 0); os.read({reader}, 1)"
        words = ["sh", "-c", f'"$@" && "{sys.executable}" -S -c "{code}"', "sh", *first]
        return self.ggscope("trace", "--", *words, build=None, pass_fds=[reader], status=None)

    def test_after_daemon(self):
        done = self.start_daemon(["true"])
        self.assertEqual(done.returncode, 2)
        self.assertIn("left a process running, as a daemon does", done.stderr)
        self.assertNotIn("computed no", done.stderr)
        self.assertIn("Whatever that computes later is not in this trace", self.start_daemon(tracing.guest()).stderr)

    def test_a_child_without_the_variables_gets_a_note(self):
        bench = str(harness.ggml().program("llama-bench"))
        words = f"[{bench!r}, '--help']"
        for call in (
            f"import subprocess; subprocess.run({words}, env={{}})",
            f"os.waitpid(os.posix_spawn({bench!r}, {words}, {{}}), 0)",
            f"os.system('env -u LD_PRELOAD \"{bench}\" --help')",
            f"os.fork() or ctypes.CDLL(None).execle(b{bench!r}, b'llama-bench', b'--help', None, None); os.wait()",
        ):
            with self.subTest(call):
                report = self.trace(guest_after(call))
                self.check_runs(report, 3)
                (warning,) = report["warnings"]
                self.assertIn("llama-bench was started without the tracer's variables", warning)

    def test_other_children_cast_no_doubt(self):
        report = self.trace(guest_after("os.system('true; ls; env -i ls')"))
        self.assertEqual(report["warnings"], [])
        self.assertEqual([note.split()[0] for note in report["notes"]], ["ls"])

    def test_a_note_alone_does_not_replace_an_earlier_trace(self):
        (self.folder / "run.trace").write_text("GGSTRACE earlier")
        said = self.ggscope("trace", "--save", "run.trace", "--", "env", "-i", "sh", "-c", ":", build=None, status=2)
        self.assertIn("sh was started without the tracer's variables", said.stderr)
        self.assertEqual((self.folder / "run.trace").read_text(), "GGSTRACE earlier")
