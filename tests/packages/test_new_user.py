"""Each way to install, as an ordinary user of a clean system who has no checkout; and on the oldest glibc."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import made
import package
import roots
import shipped
import tracing
from toolchain import GLIBC, Toolchain

MACHINE = platform.machine()
SYSTEMS = os.environ.get("GGSCOPE_TEST_SYSTEMS", "bullseye trixie").split()
USER = "1000:1000"
# A package with a ggml of its own.
WHISPER = "pywhispercpp"
# For the second and third build from source, which differ from the first only in who asks for them.
QUICKLY = {"SKBUILD_CMAKE_DEFINE": "CMAKE_C_FLAGS_RELEASE=-O0"}


class InRoot(shipped.Case):
    """Commands run in the system of `suite`, which gets `packages` and nothing else."""

    suite = SYSTEMS[-1]
    packages = ()

    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="ggscope-root-")
        cls.addClassCleanup(scratch.cleanup)
        cls.root = Path(scratch.name, "root")
        roots.clean_system(cls.suite, cls.root)
        cls.as_root("useradd", "--uid", USER.split(":")[0], "user")
        if cls.packages:
            cls.as_root("apt-get", "update", "-qq")
            cls.as_root("apt-get", "install", "-qq", "--no-install-recommends", *cls.packages)

    @classmethod
    def as_root(cls, *words):
        with tempfile.TemporaryDirectory() as folder:
            command = [*roots.entering(cls.root, Path(folder), []), "DEBIAN_FRONTEND=noninteractive", *words]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, f"{words}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"

    def setUp(self):
        super().setUp()
        os.chown(self.folder, *map(int, USER.split(":")))

    def download(self, file):
        return Path(shutil.copy(file, self.folder))

    def execute(self, words, env=None, **options):
        shared = [harness.ggml().prefix, harness.model().parent]
        trusting = dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), roots.CERTIFICATES_INSIDE)
        settings = {"HOME": self.folder, "PATH": f"{self.folder}/.local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        settings |= {"XDG_CACHE_HOME": self.folder / "cache", **harness.builds.NO_VULKAN, **trusting, **(env or {})}
        clean = ["env", "-i", *(f"{name}={value}" for name, value in settings.items())]
        return super().execute([*roots.entering(self.root, self.folder, shared, USER), *clean, *words], **options)

    def check_command(self, program):
        self.assertEqual(self.execute([program, "--version"]).stdout, f"ggscope {made.VERSION}\n")
        self.check_three_jobs(program)
        self.check_preloaded_parts(program)

    def check_status(self, *command, **options):
        self.execute([*command, "trace", "--", "sh", "-c", "exit 7"], status=7, **options)
        self.execute([*command, "report", "absent"], status=2, **options)

    def installer(self, name):
        """pipx or uv, from an environment of its own."""
        self.execute(["python3", "-m", "venv", "installer"])
        self.execute(["installer/bin/pip", "install", "--quiet", "--no-compile", "uv" if name == "uvx" else name])
        return self.folder / "installer/bin" / name


class WithoutPython:
    def test_tarball(self):
        self.execute(["tar", "-xf", self.download(made.tarball(MACHINE))])
        self.check_command(next(self.folder.glob("ggscope-*/bin/ggscope")))

    def test_deb(self):
        shutil.copy(made.deb(MACHINE), self.root / "tmp/ggscope.deb")
        self.as_root("apt-get", "install", "-qq", "/tmp/ggscope.deb")
        self.check_command("ggscope")
        self.assertIn("found no ggml", self.execute(["ggscope", "devices"], status=2).stderr)
        self.as_root("apt-get", "purge", "-qq", "ggscope")
        self.assertEqual(list((self.root / "usr").rglob("*ggscope*")), [])


class WithPython:
    packages = ("python3-venv",)

    def test_pip_in_an_environment_that_is_not_activated(self):
        venv = self.folder / "my venv"
        self.execute(["python3", "-m", "venv", venv])
        pip = [venv / "bin/python", "-m", "pip", "--quiet"]
        self.execute([*pip, "install", "--no-deps", "--only-binary=:all:", self.download(made.wheel(MACHINE)), WHISPER])
        self.check_command(venv / "bin/ggscope")
        self.execute([venv / "bin/ggscope", "trace", "--", "sh", "-c", "kill -TERM $$"], status=-signal.SIGTERM)

        script = "import ggscope; print(ggscope.devices()['ggml']['path'], ggscope.version())"
        self.assertRegex(self.execute([venv / "bin/python", "-c", script]).stdout, f"{WHISPER}.* {made.VERSION}\n")
        for command in ([venv / "bin/ggscope"], [venv / "bin/python", "-m", "ggscope"]):
            self.assertIn(WHISPER, self.execute([*command, "devices"]).stdout)
            self.check_status(*command)

        self.execute([*pip, "uninstall", "--yes", "ggscope"])
        self.assertEqual([path for path in venv.rglob("*ggscope*") if not path.is_dir()], [])

    def test_pip_with_a_target_folder(self):
        self.execute(["python3", "-m", "venv", "venv"])
        self.execute(["venv/bin/pip", "install", "--quiet", "--target", "site", self.download(made.wheel(MACHINE))])
        self.check_command("site/bin/ggscope")
        done = self.execute(["python3", "-c", "import ggscope; print(ggscope.version())"], env={"PYTHONPATH": "site"})
        self.assertEqual(done.stdout, f"{made.VERSION}\n")

    def test_pipx(self):
        self.execute([self.installer("pipx"), "install", self.download(made.wheel(MACHINE))])
        self.check_command("ggscope")

    def test_uvx(self):
        uvx = [self.installer("uvx"), "--from", self.download(made.wheel(MACHINE))]
        self.check_status(*uvx, "ggscope")
        self.assertIn(WHISPER, self.execute([*uvx, "--with", WHISPER, "--no-build", "ggscope", "devices"]).stdout)
        bench = tracing.llama_bench("-p", 0, "-n", 2)
        self.assertRegex(self.execute([*uvx, "ggscope", "trace", "--", *bench]).stderr, r"\nMUL_MAT +CPU +[1-9]")


for suite in SYSTEMS:
    for kind in (WithoutPython, WithPython):
        name = f"{suite.capitalize()}{kind.__name__}"
        globals()[name] = type(name, (kind, InRoot), {"suite": suite, "__module__": __name__})


class FromGit(InRoot):
    """The committed source, on a system with a compiler and none of CMake, Jansson, zlib, Vulkan or CUDA."""

    packages = ("python3-venv", "git", "gcc", "libc6-dev")

    def setUp(self):
        super().setUp()
        subprocess.run(["git", "clone", "--quiet", "--bare", harness.ROOT, self.folder / "ggscope.git"], check=True)
        subprocess.run(["chown", "--recursive", USER, self.folder / "ggscope.git"], check=True)
        self.url = f"git+{(self.folder / 'ggscope.git').as_uri()}"
        for header in ("jansson.h", "zlib.h", "vulkan", "cupti.h"):
            self.assertFalse((self.root / "usr/include" / header).exists())

    def test_pip(self):
        self.execute(["python3", "-m", "venv", "my venv"])
        self.execute(["my venv/bin/python", "-m", "pip", "install", "--quiet", self.url], timeout=1800)
        self.check_command("my venv/bin/ggscope")
        self.assertIn(b"cuptiSubscribe", next(self.folder.glob("my venv/lib*/libggscope-trace.so")).read_bytes())
        self.assertIn("Petri Lehtinen", (self.folder / "my venv/share/doc/ggscope/licenses/jansson.txt").read_text())
        # The worker has to find the Jansson that came with it.
        self.execute(["my venv/bin/python", "-m", "pip", "install", "--quiet", "--no-deps", "xllamacpp"])
        self.assertIn("xllamacpp", self.execute(["my venv/bin/ggscope", "devices"]).stdout)

    def test_pipx(self):
        self.execute([self.installer("pipx"), "install", self.url], env=QUICKLY, timeout=1800)
        self.check_command("ggscope")

    def test_uvx(self):
        self.check_status(self.installer("uvx"), "--from", self.url, "ggscope", env=QUICKLY, timeout=1800)


class OnThisSystem(shipped.Case):
    def install(self):
        self.execute([package.python_tools() / "uv", "venv", "--python", sys.executable, "venv"])
        self.execute([package.python_tools() / "uv", "pip", "install", "--python", "venv", made.wheel(MACHINE)])
        return self.folder / "venv"

    def test_applications_build_against_the_wheel(self):
        self.check_cmake_consumer(f"-DCMAKE_PREFIX_PATH={self.install()}")

    def test_the_oldest_glibc(self):
        libraries = Toolchain(MACHINE).sysroot / "lib64"
        build, venv = harness.ggml("llama-5649"), self.install()
        (self.folder / "llama/bin").mkdir(parents=True)
        (self.folder / "llama/lib").symlink_to(build.libraries)
        program = shutil.copy(venv / "bin/ggscope", venv / "bin/copy")
        bench, *arguments = tracing.llama_bench("-p", 0, "-n", 2, build=build.name)
        bench = ["--", shutil.copy(bench, self.folder / "llama/bin"), *arguments]
        # That loader cannot start a position-independent program that is named on its command line.
        for file in (program, bench[1]):
            self.execute([package.python_tools() / "patchelf", "--set-interpreter", libraries / f"ld-{GLIBC}.so", file])

        def output(*arguments):
            words = [program, "--ggml", build.prefix, "--output", "json", *arguments]
            return self.execute(words, env={"LD_LIBRARY_PATH": libraries})

        self.assertEqual(
            json.loads(output("verify", "-b", "CPU", "--case", "ADD").stdout)["results"][0]["result"], "pass"
        )
        tuned = json.loads(output("tune", "flash-attn", "-b", "CPU", "--shape", "head=64,heads=1,q=4,kv=256").stdout)
        self.assertEqual([each["valid"] for each in tuned["choices"][0]["candidates"]], [True, True])
        self.assertIn('"op": "MUL_MAT", "target": "CPU"', output("trace", *bench).stderr)
        self.assertRegex(output("verify", *bench).stderr, r'"op_name": "MUL_MAT".*"result": "pass"')
