"""What the tracer's tests share."""

import sys

import harness

TRACER = harness.BUILD / "libggscope-trace.so"
PROGRAMS = harness.ROOT / "tests" / "programs"
MODES = {"default": [], "counts": ["--counts"], "step": ["--step"]}
GUEST_OPS = ["GET_ROWS", "RMS_NORM", "MUL", "MUL_MAT", "SOFT_MAX", "CONT", "ADD"]


def guest(*options, build=harness.builds.DEFAULT):
    """The words that run tests/programs/guest.py."""
    found = harness.ggml(build)
    return [*found.launcher, sys.executable, "-S", PROGRAMS / "guest.py", found.libraries, *options]


def llama_bench(*options, build=harness.builds.DEFAULT):
    return [harness.ggml(build).program("llama-bench"), "-m", harness.model(), "-r", 1, "-t", 1, *options]


def table(report, *keys):
    """{(op, target): the values of keys}, without views and untied rows."""
    rows = [row for row in report["ops"] if row["target"] != "none" and row["runs"]]
    return {(row["op"], row["target"]): tuple(row[key] for key in keys) for row in rows}


def untimed(report):
    """The rows that have no time and are not fused, or are fused and have one."""
    return [key for key, (us, fused) in table(report, "total_us", "fused").items() if bool(us) == bool(fused)]


def causes(report):
    return {(row["op"], row["cause"]) for row in report["fallbacks"]}


def device(report, name):
    return next(each for each in report["devices"] if each["name"] == name)


class Case(harness.Case):
    def trace(self, words, mode="default", env=None, **options):
        """Gives the report, and keeps the program's standard output in self.output."""
        done = self.ggscope("trace", "--save", "run.trace", *MODES[mode], "--", *words, build=None, env=env, **options)
        self.output = done.stdout
        return self.json("report", "run.trace", build=None)

    def trace_unchanged(self, words, modes=("default", "counts"), env=None):
        """Checks that the output is that of the untraced run, and gives each mode's report."""
        untraced = self.execute(words, env=env).stdout
        reports = {}
        for mode in modes:
            reports[mode] = self.trace(words, mode, env)
            self.assertEqual(self.output, untraced, mode)
        return reports

    def check_runs(self, report, runs, target="CPU"):
        """Each of the guest's ops ran so many times."""
        self.assertEqual(table(report, "runs"), {(op, target): (runs,) for op in GUEST_OPS})

    def compile(self, compiler, source, *more):
        build = harness.ggml()
        includes = [f"-I{folder}" for folder in (build.include, harness.ROOT / "include", harness.BUILD / "include")]
        paths = [f"-L{build.libraries}", f"-L{harness.BUILD}", f"-Wl,-rpath,{build.libraries}:{harness.BUILD}"]
        libraries = ["-lggml", "-lggml-cpu", "-lggml-base", "-Wl,--allow-shlib-undefined", *more]
        self.execute([compiler, "-Wall", "-Werror", PROGRAMS / source, "-o", "program", *includes, *paths, *libraries])
        return self.folder / "program"

    def preloadable(self, library):
        """A link to it in the scratch folder: LD_PRELOAD would split a checkout's path at a space."""
        link = self.folder / library.name
        link.unlink(missing_ok=True)
        link.symlink_to(library)
        return link

    def witness(self, words, env):
        """{name: count} from the benchmark's independent witness."""
        witness = self.preloadable(harness.BUILD / "libggscope-trace-witness.so")
        done = self.execute(words, env={**env, "LD_PRELOAD": witness})
        lines = [line.split(maxsplit=3) for line in done.stderr.splitlines() if line.startswith("witness ")]
        return {name: int(count) for _, count, _, name in lines}
