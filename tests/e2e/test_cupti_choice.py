"""Which libcupti the tracer takes, among mocks, and what it says when none will do."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import tracing

# Stands in for libcupti, libcudart and libcuda. The file beside a copy holds what its cuptiSubscribe returns.
MOCK = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef CUDA
int cudaRuntimeGetVersion(int *version) { return !(*version = atoi(getenv("MOCK_RUNTIME"))); }
int cuDriverGetVersion(int *version) { return !(*version = atoi(getenv("MOCK_DRIVER"))); }
#else
static int is_subscribed;
int cuptiSubscribe(void **subscriber)
{
    Dl_info self;
    char path[4200];
    int result = 0;
    dladdr(&is_subscribed, &self);
    fprintf(stderr, "asked %s\n", self.dli_fname);
    snprintf(path, sizeof path, "%s.result", self.dli_fname);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%d", &result) == 1 && result)
        return result;
    *subscriber = &is_subscribed;
    return is_subscribed++ ? 39 : 0;
}
int cuptiUnsubscribe(void) { return is_subscribed = 0; }
int cuptiEnableCallback(void) { return 0; }
int cuptiGetCallbackName(int domain, int id, const char **name) { *name = "cuLaunchKernel"; return id != 307; }
int cuptiGetResultString(int result, const char **name) { *name = "CUPTI_ERROR_NOT_INITIALIZED"; return result != 15; }
#endif
"""
NOT_INITIALIZED, NO_PRIVILEGES, OTHER_SUBSCRIBER = 15, 35, 39
WHEEL_12 = "lib/python3.11/site-packages/nvidia/cuda_cupti/lib"


class Choice(tracing.Case):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="ggscope-test-")
        cls.addClassCleanup(scratch.cleanup)
        cls.mocks = Path(scratch.name)
        header = (harness.ROOT / "src/tracer/observe/cuda/cupti_library.h").read_text()
        others = {name for name in re.findall(r"X\(([A-Z]\w+)\)", header) if f"cupti{name}(" not in MOCK}
        unsupported = "".join(f"int cupti{name}(void) {{ return 27; }}\n" for name in others)
        for name, source, options in (
            ("cupti", MOCK + unsupported, []),
            ("libcuda.so.1", MOCK, ["-DCUDA", "-Wl,-soname,libcuda.so.1"]),
        ):
            words = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", cls.mocks / name, *options, "-ldl"]
            subprocess.run(words, input=source, text=True, check=True)

    def setUp(self):
        super().setUp()
        if b"cuptiSubscribe" not in tracing.TRACER.read_bytes():
            self.skipTest("this build has no CUDA observer; tools/setup.py cupti fetches the headers")
        self.folder = self.folder.resolve()
        self.program = harness.PROGRAM
        self.runtime = self.place("runtime/lib", name="libcuda.so.1", mock="libcuda.so.1")

    def place(self, folder, major=12, result=0, name=None, mock="cupti"):
        path = self.folder / folder / (name or f"libcupti.so.{major}")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.mocks / mock, path)
        Path(f"{path}.result").write_text(str(result))
        return path

    def install(self, prefix, *marks):
        """Lays ggscope out in a prefix that has these files."""
        for file in ("bin/ggscope", *marks):
            (self.folder / prefix / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / prefix / file).touch()
        self.program = Path(shutil.copy(harness.PROGRAM, self.folder / prefix / "bin"))
        shutil.copy(tracing.TRACER, self.program.parent)

    def choose(self, runtime=12040, driver=12040, python=sys.executable, loaded=(), **settings):
        """The mocks that were asked, in order; and why the device is unobserved, or None."""
        env = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "PYTHONPATH"))
        env |= {"HOME": self.folder / "home", "PATH": self.folder / "path/bin"}
        env |= harness.module(backend="CUDA", name="CUDA0", no_counter=1)
        env |= {
            "MOCK_RUNTIME": runtime,
            "MOCK_DRIVER": driver,
            "LD_PRELOAD": ":".join(map(str, (self.runtime, *loaded))),
        }
        env |= {"ASAN_OPTIONS": "verify_asan_link_order=0:intercept_tls_get_addr=0"}
        guest = [python, *tracing.guest("--backends", harness.TEST_BACKEND)[1:]]
        done = self.execute(
            [self.program, "trace", "--counts", "--save", "run.trace", "--", *guest], env=env | settings
        )
        asked = [Path(path).resolve() for path in re.findall(r"^asked (.*)", done.stderr, re.MULTILINE)]
        device = tracing.device(self.json("report", "run.trace", build=None), "CUDA0")
        return list(dict.fromkeys(asked)), None if device["observer"] == "cuda" else device["why"]

    def test_every_place_is_tried_in_order_until_one_works(self):
        self.install("own", "pyvenv.cfg")
        (self.folder / "program/bin").mkdir(parents=True)
        (self.folder / "program/bin/python").symlink_to(sys.executable)
        (self.folder / "path/bin").mkdir(parents=True)
        places = [
            *("first", "second", "runtime/lib", "runtime/extras/CUPTI/lib64"),
            *("app/site-packages/nvidia/cuda_cupti/lib", f"program/{WHEEL_12}", "target/nvidia/cuda_cupti/lib"),
            *(f"venv/{WHEEL_12}", f"conda/{WHEEL_12}", "conda/targets/x86_64-linux/lib", f"own/{WHEEL_12}"),
            *("cache/ggscope/cupti/12/nvidia/cuda_cupti/lib", "toolkit/extras/CUPTI/lib64", f"home/.local/{WHEEL_12}"),
        ]
        failing = [self.place(place, result=NOT_INITIALIZED) for place in places]
        working = self.place("path/lib/x86_64-linux-gnu")
        extension = self.place("app/site-packages/package", name="extension.so", mock="libcuda.so.1")
        named = {"PYTHONPATH": "target", "VIRTUAL_ENV": "venv", "CONDA_PREFIX": "conda", "CUDA_HOME": "toolkit"}
        settings = {name: self.folder / folder for name, folder in named.items()}
        settings["LD_LIBRARY_PATH"] = f"{self.folder}/first:{self.folder}/second:{self.folder}/first/."
        found = self.choose(python=self.folder / "program/bin/python", loaded=[extension], **settings)
        self.assertEqual(found, ([*failing, working], None))

    def test_the_runtimes_version_comes_first_and_then_the_newest_that_the_driver_takes(self):
        # Versions that do not exist yet, so that no real library on this machine comes between them.
        files = {major: self.place("runtime/lib", major, NOT_INITIALIZED) for major in (21, 23, 24)}
        files[22] = self.place("venv/lib/python3.11/site-packages/nvidia/cu22/lib", 22)
        found = self.choose(runtime=21000, driver=23010, VIRTUAL_ENV=self.folder / "venv")
        self.assertEqual(found, ([files[21], files[23], files[22]], None))

    def test_files_that_do_not_load_or_lack_a_function_are_passed_over(self):
        self.place("a").write_text("not a library")
        self.place("b", mock="libcuda.so.1")
        path = f"{self.folder}/a:{self.folder}/b"
        why = self.choose(LD_LIBRARY_PATH=path)[1]
        self.assertRegex(why, r"/a/libcupti.so.12 does not load: file too short; .*/b/libcupti.so.12 lacks cuptiSub")
        working = self.place("runtime/lib")
        self.assertEqual(self.choose(LD_LIBRARY_PATH=path), ([working], None))

    def test_a_cupti_that_the_program_loaded_comes_first_and_its_profiler_is_left_alone(self):
        self.place("runtime/lib")
        own = self.place("torch", result=OTHER_SUBSCRIBER)
        self.assertEqual(self.choose(loaded=[own]), ([own], "another profiler is using CUPTI in this process"))

    def test_a_named_file_is_the_only_one_tried(self):
        self.place("runtime/lib")
        named = self.place("named", result=NOT_INITIALIZED)
        why = f"GGSCOPE_CUPTI: {named} gives CUPTI_ERROR_NOT_INITIALIZED"
        self.assertEqual(self.choose(GGSCOPE_CUPTI=named), ([named], why))

    def test_relative_folders_are_not_searched(self):
        self.place("lib")
        self.assertEqual(self.choose(LD_LIBRARY_PATH="lib", CUDA_HOME=".")[0], [])

    def test_no_command_is_given_where_none_would_help(self):
        self.place("runtime/lib", result=NO_PRIVILEGES)
        self.assertRegex(self.choose()[1], r"^\S+ gives error 35[^`]*$")
        self.assertRegex(self.choose(runtime=11080, driver=11080)[1], r"^[^`]*this one is of CUDA 11.8$")

    def test_a_command_that_did_not_help_is_not_given_again(self):
        self.place("cache/ggscope/cupti/12/nvidia/cuda_cupti/lib", result=NOT_INITIALIZED)
        self.assertRegex(self.choose()[1], r"^\S+ gives CUPTI_ERROR_NOT_INITIALIZED[^`]*$")
        self.place("cache/ggscope/cupti/21/nvidia/cu21/lib", 21, NOT_INITIALIZED)
        self.assertRegex(self.choose(runtime=21000, driver=22010)[1], r" 'nvidia-cuda-cupti==22\.\*,<22\.2'`$")

    def test_the_command_suits_the_driver_and_the_way_ggscope_was_installed(self):
        def command():
            why = self.choose()[1]
            self.assertIn("libcupti.so.13 is too new for a driver of CUDA 12.4", why)
            *words, package = shlex.split(re.search(r"run `(.*)`$", why)[1])
            self.assertEqual(package, "nvidia-cuda-cupti-cu12==12.*,<12.5")
            return words

        self.place("runtime/lib", 13)
        target = ["pip", "install", "--upgrade", "--target", f"{self.folder}/cache/ggscope/cupti/12"]
        self.assertEqual(command(), ["python3", "-m", *target])
        self.install("my venv", "pyvenv.cfg", "bin/pip")
        self.assertEqual(command(), [f"{self.folder}/my venv/bin/pip", "install"])
        self.install("venvs/ggscope", "pyvenv.cfg", "pipx_metadata.json")
        self.assertEqual(command(), ["pipx", "inject", "ggscope"])
        self.install("uv-tool", "pyvenv.cfg")
        (self.folder / "path/bin").mkdir(parents=True)
        (self.folder / "path/bin/uv").symlink_to(shutil.which("true"))
        self.assertEqual(command(), ["uv", *target])
