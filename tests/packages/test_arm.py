"""The Arm build, under qemu-user on Debian's arm64 ggml: its unit tests, and the jobs from each package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import made
import make_model
import package
import roots
import tracing

MACHINE = "aarch64"
TREE = harness.BUILD / f"package-{MACHINE}"
# qemu's processors, each of which makes ggml take another variant of its CPU backend.
PLAIN, WITH_DOTPROD, WITH_SVE = "cortex-a72", "neoverse-n1", "max,sve256=on"
GUEST = ["python3", "-S", tracing.PROGRAMS / "guest.py", f"/usr/lib/{MACHINE}-linux-gnu", "--way", "scheduler"]
# llama.cpp, linked statically into this package's module.
STATIC = next(name for name in harness.builds.PYTHON[harness.builds.WHEELS] if name.startswith("xllamacpp"))
GENERATE = """
import xllamacpp
options = xllamacpp.CommonParams()
options.model.path, options.n_ctx, options.n_parallel, options.warmup = "model.gguf", 256, 1, False
options.cpuparams.n_threads = options.cpuparams_batch.n_threads = 2
answer = xllamacpp.Server(options).handle_completions({"prompt": "a b", "max_tokens": 3, "temperature": 0})
print(answer["choices"][0]["text"])
"""


class Emulated(harness.Case):
    def emulate(self, *words, env=None, **options):
        inside = roots.entering(roots.arm_system(), self.folder, [harness.ROOT, harness.BUILD], is_arm=True)
        settings = {"QEMU_CPU": WITH_DOTPROD, "HOME": self.folder, "TMPDIR": self.folder, "VIRTUAL_ENV": None}
        return self.execute([*inside, *words], env=settings | (env or {}), **options)

    def document(self, *words, **options):
        return json.loads(self.emulate(*words, "--output", "json", **options).stdout)


class BuildTree(Emulated):
    UNIT_TESTS = tuple(sorted(path.stem for path in (harness.ROOT / "tests/unit").glob("test_*.c")))

    @classmethod
    def setUpClass(cls):
        """Adds the tests' programs to the tree that made the packages."""
        super().setUpClass()
        root = roots.arm_system()
        (TREE / "cmocka").mkdir(exist_ok=True)  # apart from the root's other headers, which are of another glibc
        shutil.copy2(root / "usr/include/cmocka.h", TREE / "cmocka")
        definitions = {
            "GGSCOPE_TESTS": "ON",
            "GGSCOPE_CMOCKA_INCLUDE_DIR": TREE / "cmocka",
            "GGSCOPE_CMOCKA_LIBRARY": root / f"usr/lib/{MACHINE}-linux-gnu/libcmocka.so",
            "CMAKE_EXE_LINKER_FLAGS": "-Wl,--allow-shlib-undefined",
        }
        package.run(
            "cmake", "-S", harness.ROOT, "-B", TREE, *(f"-D{key}={value}" for key, value in definitions.items())
        )
        targets = ["trace-sample", *cls.UNIT_TESTS]
        package.run("cmake", "--build", TREE, "--parallel", os.cpu_count(), "--target", *targets)

    def test_unit_tests(self):
        for name in self.UNIT_TESTS:
            with self.subTest(name):
                program = TREE / name if (TREE / name).exists() else TREE / "tests" / name
                self.emulate(program, env={"GGSCOPE_DEPS": "/", "GGSCOPE_TEST_BUILD": "usr"})

    def test_the_tests_that_every_ggml_build_must_pass(self):
        (self.folder / harness.builds.TESTER).symlink_to("/")
        settings = {"GGSCOPE_DEPS": self.folder, "GGSCOPE_BUILD": TREE, "GGSCOPE_TEST_BUILDS": harness.builds.TESTER}
        tracer = ["results_are_identical_and_every_node_is_timed", "a_core_and_a_cpu_backend_that_hide_all_their_calls"]
        names = [f"test_builds_tracer.Builds.test_{name}" for name in (*tracer, "stepping")]
        names += [f"test_builds_{job}" for job in ("support", "verify", "tune")]
        self.emulate("python3", "-B", harness.ROOT / "tests/e2e/run.py", *names, env=settings)


class Packages(Emulated):
    def check_jobs(self, program):
        supported = self.document(program, "support", "-o", "MUL_MAT")["devices"][0]
        self.assertGreater(supported["supported"], 100)
        verified = self.document(program, "verify", "--quick", "-o", "MUL_MAT,SILU")["summary"]
        self.assertEqual([row["pass"] > 0 for row in verified], [True, True])
        timed = self.document(program, "perf", "--case", "ADD", "--threads", "1", "--time", "0.001")
        self.assertGreater(timed["results"][0]["median_us"], 0)
        tuned = self.document(program, "tune", "conv2d", "--shape", "w=8,h=8,ic=4,oc=4,k=3", "--threads", "1")
        self.assertEqual([candidate["valid"] for candidate in tuned["choices"][0]["candidates"]], [True, True])

        self.emulate(program, "trace", "--save", "run.trace", "--", *GUEST)
        report = self.document(program, "report", "run.trace")
        self.assertEqual(tracing.table(report, "runs"), {(op, "CPU"): (3,) for op in tracing.GUEST_OPS})
        self.assertIn("No node went wrong: 100%", self.emulate(program, "verify", "--", *GUEST).stderr)

    def unpack(self, file):
        (self.folder / "unpacked").mkdir()
        package.unpack(file, self.folder / "unpacked")
        return next(self.folder.glob("unpacked/*/bin/ggscope"))

    def test_tarball(self):
        self.check_jobs(self.unpack(made.tarball(MACHINE)))

    def test_deb(self):
        self.assertEqual(self.emulate("dpkg-deb", "--field", made.deb(MACHINE), "Architecture").stdout, "arm64\n")
        self.check_jobs(self.unpack(made.deb(MACHINE)))

    def test_the_catalogue_meets_only_known_faults_on_each_kind_of_processor(self):
        program = self.unpack(made.tarball(MACHINE))
        for processor in (PLAIN, WITH_DOTPROD, WITH_SVE):
            with self.subTest(processor):
                said = self.emulate(
                    program, "verify", "--quick", "--threads", "1", env={"QEMU_CPU": processor}, status=1
                )
                self.assertRegex(said.stdout, r"cases: \d{3,} pass.* known faults match (\d+) of the \1 failures")

    def test_wheel_with_a_static_llama_cpp(self):
        fetch = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", STATIC]
        subprocess.run(
            [*fetch, f"--platform=manylinux2014_{MACHINE}", "--python-version=3.13"], check=True, cwd=self.folder
        )
        self.emulate("python3", "-m", "venv", "--without-pip", "venv")
        pip = Path("/", next(roots.arm_system().glob("usr/share/python-wheels/pip-*")).relative_to(roots.arm_system()))
        options = ["install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
        self.emulate("venv/bin/python", pip / "pip", *options, made.wheel(MACHINE), *self.folder.glob("*.whl"))

        script = "import ggscope; print(ggscope.version(), ggscope.devices()['ggml']['path'])"
        self.assertRegex(self.emulate("venv/bin/python", "-c", script).stdout, f"^{made.VERSION} .*xllamacpp")
        make_model.write(self.folder / "model.gguf", 2, 256, 512, 512, tokenizer=True)
        generate = ["venv/bin/python", "-c", GENERATE]
        traced = self.emulate("venv/bin/ggscope", "trace", "--save", "run.trace", "--", *generate)
        self.assertEqual(traced.stdout, self.emulate(*generate).stdout)
        report = self.document("venv/bin/ggscope", "report", "run.trace")
        self.assertEqual(tracing.table(report, "runs")["MUL_MAT", "CPU"], (15 * report["run"]["graphs"],))
        self.assertIn("No node went wrong: 100%", self.emulate("venv/bin/ggscope", "verify", "--", *generate).stderr)
