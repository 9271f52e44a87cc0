"""What happens to ggscope's files does not hurt the program, and ggscope hurts no file that is not its own."""

import gzip
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import zlib

import harness
import result_files
import tracing

SAMPLE = harness.BUILD / "tests" / "trace-sample"
RELEASED = harness.ROOT / "tests" / "fixtures" / "released"
MODEL = b"GGUF\3\0\0\0" + bytes(range(256))


def limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


class LiveFile(tracing.Case):
    def run_traced(self, *words, status):
        small = limit(resource.RLIMIT_FSIZE, 400_000)
        (self.folder / "run.trace").unlink(missing_ok=True)
        done = self.ggscope("trace", "--save", "run.trace", "--", *words, build=None, status=status, preexec_fn=small)
        self.assertEqual(done.stdout, "computed\n")
        return done.stderr

    def test_nothing_done_to_it_hurts_the_program(self):
        program = self.compile("cc", "file_guest.c")
        (self.folder / "noise").write_bytes(random.Random(1).randbytes(393_216))
        (self.folder / "model").write_bytes(MODEL)
        overwrite = "dd if=noise of=run.trace conv=notrunc status=none bs=64K oflag=seek_bytes count=5 seek="
        shows_status = ["sh", "-c", '"$@" || echo failed', "sh", program]
        for command, *habit in (
            [": > run.trace"],
            [": > run.trace", "blocks"],
            ["truncate -s 8192 run.trace"],
            ["cp noise run.trace"],
            [overwrite + "32"],  # all but the magic and the run
            [overwrite + "6144"],
            ["cp model run.trace"],
        ):
            with self.subTest(command, habit=habit):
                self.assertIn("the trace is lost", self.run_traced(*shows_status, command, *habit, status=2))
        self.assertEqual((self.folder / "run.trace").read_bytes(), MODEL)
        with self.subTest("the index"):
            self.run_traced(*shows_status, overwrite.replace("count=5", "count=2") + "262144", status=0)

        with self.subTest("the program's own faults are still its own"):
            self.run_traced(program, ": > run.trace", "handles", status=100 + signal.SIGBUS)
            self.run_traced(program, "true", "faults", status=-signal.SIGBUS)

        for command in ("mv run.trace moved", "rm run.trace"):
            with self.subTest(command):
                self.run_traced(program, command, status=0)
                report = self.json("report", "run.trace", build=None)
                self.assertEqual(report["run"]["graphs"], 218)
                self.assertIn("moved, removed or replaced", " ".join(report["notes"]))

        with self.subTest("replaced"):
            self.assertIn("left alone", self.run_traced(program, "mv model run.trace", status=2))
            self.assertEqual((self.folder / "run.trace").read_bytes(), MODEL)
            (beside,) = self.folder.glob("run.trace.*")
            self.assertEqual(self.json("report", beside, build=None)["run"]["graphs"], 218)

        with self.subTest("preloaded by hand"):
            env = {"LD_PRELOAD": self.preloadable(tracing.TRACER), "GGSCOPE_TRACE": "run.trace"}
            self.assertIn("is not a trace", self.execute([program, "true"], env=env).stderr)
            self.assertEqual((self.folder / "run.trace").read_bytes(), MODEL)
            shutil.copy(beside, self.folder / "run.trace")
            self.assertIn("truncated or overwrote", self.execute([program, ": > run.trace"], env=env).stderr)


class Files(harness.Case):
    def test_no_option_replaces_another_kind_of_file(self):
        others = {"model.gguf": MODEL, "notes.txt": b"# notes\n", "results.csv.gz": gzip.compress(b"a,b\n" * 99)}
        for name, content in others.items():
            (self.folder / name).write_bytes(content)
            for words in (
                ["trace", "--save", name, "--", "echo", "ran"],
                ["top", "--save", name, "--", "echo", "ran"],
                ["verify", "--save", name, "--", "echo", "ran"],
                ["verify", "--keep", name, "--", "echo", "ran"],
                ["table", RELEASED / "support.csv", "--write", name],
                ["tune", "--clear", "--cache", name],
            ):
                with self.subTest(words):
                    done = self.ggscope(*words, build=None, status=2)
                    self.assertEqual((done.stdout, name in done.stderr), ("", True))
        for option in ("--save", "--resume"):
            self.assertIn(
                "model.gguf", self.ggscope("verify", "-b", "CPU", "-o", "ARANGE", option, "model.gguf", status=2).stderr
            )
        self.assertEqual({path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}, others)

    def test_a_file_that_appears_before_the_first_graph_stays(self):
        script = f'echo mine > run.trace; "{SAMPLE}" before'
        self.ggscope("trace", "--save", "run.trace", "--", "sh", "-c", script, build=None, status=2)
        self.assertEqual((self.folder / "run.trace").read_text(), "mine\n")

    def test_a_trace_is_known_however_it_was_compressed(self):
        content = gzip.decompress((RELEASED / "finished.trace").read_bytes())
        path = self.folder / "run.trace"
        for level, strategy in ((0, zlib.Z_DEFAULT_STRATEGY), (9, zlib.Z_DEFAULT_STRATEGY), (6, zlib.Z_FIXED)):
            packer = zlib.compressobj(level, wbits=31, strategy=strategy)
            packed = packer.compress(content) + packer.flush()
            path.write_bytes(packed[:3] + struct.pack("B", 8) + packed[4:10] + b"name\0" + packed[10:])
            self.assertNotIn(
                "not a trace", self.ggscope("trace", "--save", path, "--", "false", build=None, status=1).stderr
            )

    def test_what_kill_9_leaves_is_swept_once_nothing_uses_it(self):
        def start(*words):
            command = self.command("trace", *words, build=None)
            process = subprocess.Popen(command, env=self.environment(env), cwd=self.folder, stdout=subprocess.PIPE)
            self.addCleanup(process.stdout.close)
            self.addCleanup(process.wait)
            self.addCleanup(process.kill)
            process.stdout.readline()
            return process

        def files_after_other_traces():
            for words in ([], ["--save", "other.trace"]):
                self.ggscope("trace", *words, "--", "false", build=None, env=env, status=1)
            return [path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink()]

        env = {"TMPDIR": self.folder}
        running = [start("--", SAMPLE, "wait"), start("--save", "run.trace", "--", "sh", "-c", "echo; exec sleep 99")]
        self.assertEqual(len(files_after_other_traces()), 2)
        for process in running:
            process.kill()
            process.stdout.read()
        self.assertTrue(any(not files_after_other_traces() for _ in range(20)))  # a dying process may hold on a moment
        self.assertEqual(list(self.folder.glob("ggscope-temporary-*")), [])

    def test_a_page_leaves_no_temporary_file(self):
        words = ["table", RELEASED / "support.csv", "--write", "page.md"]
        done = self.ggscope(*words, build=None, status=2, preexec_fn=limit(resource.RLIMIT_FSIZE, 100))
        self.assertIn("cannot write page.md: File too large", done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])
        (self.folder / "page.md.ggscope-1-a.tmp").touch()
        (self.folder / "page.md.ggscope-2-b.tmp").touch()
        os.utime(self.folder / "page.md.ggscope-1-a.tmp", (0, 0))
        self.ggscope(*words, build=None)
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["page.md", "page.md.ggscope-2-b.tmp"])

    def test_too_few_descriptors_are_named_at_once(self):
        for count in range(5, 12):
            with self.subTest(count):
                words = ["verify", "-b", "CPU", "-o", "ARANGE"]
                done = self.ggscope(*words, status=2, timeout=100, preexec_fn=limit(resource.RLIMIT_NOFILE, count))
                self.assertIn("Too many open files", done.stderr)

    def test_cache_folders_are_private(self):
        words = ["tune", "conv2d", "-b", "cpu", "--threads", 1, "--shape", "w=6,h=6,ic=3,oc=4,k=3"]
        self.ggscope(*words, env={"XDG_CACHE_HOME": self.folder / "new"})
        self.assertEqual([(self.folder / name).stat().st_mode & 0o777 for name in ("new", "new/ggscope")], [0o700] * 2)

    def test_too_many_columns_are_named(self):
        extra = [f"extra{i}" for i in range(256)]
        for columns in (result_files.UPSTREAM + extra, extra + result_files.UPSTREAM):
            (self.folder / "wide.csv").write_text(result_files.text([], columns))
            self.assertIn("limit of 256 columns", self.ggscope("table", "wide.csv", build=None, status=2).stderr)
