"""The layouts in which --ggml finds a build."""

import os
import shutil
from pathlib import Path

import harness

# A module whose backend has one device or none, and which prints its name when it is started.
MODULE = """
#include <stdio.h>
static const char *name(void *self) { return "Vendor"; }
static unsigned long count(void *self) { return 0; }
static struct { int version; void *table[5]; } idle = { 2, { name, count } };
void *vendor_start(void);
void *ggml_backend_init(void) { fputs("started " NAME "\\n", stderr); return WORKS ? vendor_start() : &idle; }
"""


class Layouts(harness.Case):
    def found(self, *arguments, **options):
        answer = self.json("devices", *arguments, build=None, **options)
        self.assertNotIn("cannot load", str(answer["warnings"]))
        return Path(answer["ggml"]["path"]), [device["name"] for device in answer["devices"]]

    def place(self, folder, name):
        """Copies one of ollama's libraries: its modules are real loadable ones."""
        (self.folder / folder).mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(harness.ggml("ollama-0.24.0").libraries / "ollama" / name, self.folder / folder))

    def lay_out(self, core_folder, module_folder):
        self.place(module_folder, "libggml-cpu-x64.so")
        return self.place(core_folder, "libggml-base.so.0")

    def environment(self, *settings):
        return super().environment({"VIRTUAL_ENV": None, "CONDA_PREFIX": None}, *settings)

    def test_build_trees_and_prefixes_with_modules_apart(self):
        for top, core, modules, names in (
            ("ggml", "build/src", "build/bin", ["", "build", "build/src", "build/bin"]),
            ("whisper", "build-cpu/ggml/src", "build-cpu/bin", ["", "build-cpu", "build-cpu/bin"]),
            ("multiarch", "lib/x86_64-linux-gnu", "bin", ["", "bin"]),
        ):
            expected = self.lay_out(f"{top}/{core}", f"{top}/{modules}")
            for name in names:
                with self.subTest(top=top, name=name):
                    self.assertEqual(self.found("--ggml", f"{top}/{name}"), (expected, ["CPU"]))

    def test_a_wheel_with_hashed_names(self):
        site = harness.packages(harness.builds.WHEELS)
        (core,) = site.glob("pywhispercpp.libs/libggml-base-*")
        for path in (core, core.parent, site / "pywhispercpp", next(site.glob("_pywhispercpp*.so"))):
            with self.subTest(path):
                found, devices = self.found("--ggml", path)
                self.assertEqual((found, devices), (core.resolve(), ["CPU"]))

    def test_the_environment_that_ggscope_is_installed_in_need_not_be_activated(self):
        site = harness.packages(harness.builds.STABLE_DIFFUSION)
        (self.folder / "own/bin").mkdir(parents=True)
        (self.folder / "own/lib").symlink_to(site.parents[1])
        for file in (harness.PROGRAM, harness.BUILD / "libggscope-worker.so"):
            shutil.copy(file, self.folder / "own/bin")
        (self.folder / "link").symlink_to("own/bin/ggscope")  # as pipx makes

        def found(**settings):
            return self.execute(["./link", "devices", "--output", "json"], env=settings).stdout

        other = {"PATH": f"{harness.ggml().prefix / 'bin'}:{os.defpath}"}
        self.assertIn("libstable-diffusion.so", found(PATH=os.defpath))
        self.assertIn("llama-9222", found(**other))
        (self.folder / "own/pyvenv.cfg").touch()
        self.assertIn("libstable-diffusion.so", found(**other, VIRTUAL_ENV=harness.builds.DEPS / "wheels"))

    def test_a_virtual_environment_by_every_name(self):
        site = harness.packages(harness.builds.STABLE_DIFFUSION)
        venv = site.parents[2]
        expected = ((site / "stable_diffusion_cpp/lib/libstable-diffusion.so").resolve(), ["CPU"])
        for path in (venv, venv / "bin/python", site, site / "stable_diffusion_cpp"):
            self.assertEqual(self.found("--ggml", path), expected, path)
        activated = {"VIRTUAL_ENV": venv, "PATH": f"{venv / 'bin'}:{harness.ggml().prefix / 'bin'}:{os.defpath}"}
        self.assertEqual(self.found(env=activated), expected)
        self.assertEqual(self.found("--ggml", "python", env=activated), expected)
        self.assertIn("llama-9222", str(self.found(env=activated | {"VIRTUAL_ENV": self.folder})[0]))

    def choices(self, *arguments, **options):
        said = self.ggscope("devices", *arguments, build=None, status=2, **options).stderr
        self.assertIn("2 builds of ggml are in reach; name one", said)
        _, first, second = said.strip().replace(" or --ggml ", " --ggml ").split(" --ggml ")
        return [first, second]

    def test_several_builds_are_listed_and_each_can_be_named(self):
        venv = harness.packages(harness.builds.WHEELS).parents[2]
        self.lay_out("build/bin", "build/bin")
        self.lay_out("build-vulkan/bin", "build-vulkan/bin")
        self.assertEqual(self.choices(env={"VIRTUAL_ENV": venv}), self.choices("--ggml", venv))
        for choice in self.choices("--ggml", venv) + self.choices("--ggml", "."):
            self.assertEqual(self.found("--ggml", choice), ((self.folder / choice).resolve(), ["CPU"]))

    def gpu_module(self, folder, works):
        """As ollama ships one: with no run path, beside a vendor's library that needs another."""
        folder = self.place(f"lib/ollama/{folder}", "libggml-base.so.0").parent
        real = harness.ggml("ollama-0.24.0").libraries / "ollama/libggml-cpu-x64.so"
        driver = "#include <dlfcn.h>\nvoid *driver(void) { return ((void *(*)(void))dlsym(dlopen(REAL, 2), ENTRY))(); }"
        v = folder.name
        for name, source, flags in (
            (f"libdriver_{v}.so", driver, [f'-DREAL="{real}"', '-DENTRY="ggml_backend_init"']),
            (
                f"libvendor_{v}.so",
                "void *driver(void); void *vendor_start(void) { return driver(); }",
                [f"-ldriver_{v}"],
            ),
            ("libggml-cuda.so", MODULE, [f'-DNAME="{v}"', f"-DWORKS={works}", f"-lvendor_{v}"]),
        ):
            words = [
                "cc",
                "-shared",
                "-fPIC",
                "-x",
                "c",
                "-",
                "-o",
                folder / name,
                f"-Wl,-soname,{name},--no-as-needed",
            ]
            self.execute([*words, f"-L{folder}", *flags], input=source)
        return folder

    def test_ollamas_gpu_package_whose_only_core_is_beside_its_module(self):
        folder = self.gpu_module("cuda_v13", 1)
        (self.folder / "bin").mkdir()
        shutil.copy(shutil.which("true"), self.folder / "bin/ollama")
        for path in (".", "bin/ollama", "lib/ollama", folder):
            self.assertEqual(self.found("--ggml", path), (folder / "libggml-base.so.0", ["CPU"]), path)

    def test_a_variant_that_finds_no_device_gives_way(self):
        for works, expected in ((0, ["cuda_v13", "cuda_v12"]), (1, ["cuda_v13"])):
            self.gpu_module("cuda_v13", works)
            self.gpu_module("cuda_v12", 1)
            done = self.ggscope("devices", "--ggml", ".", build=None, env={"GGSCOPE_VERBOSE": 1})
            self.assertEqual([line[8:] for line in done.stderr.splitlines() if line.startswith("started ")], expected)
            self.assertNotIn("found no device", done.stdout)

    def test_an_archive_and_a_python_with_no_ggml(self):
        (self.folder / "a.whl").write_text("PK")
        (self.folder / "venv/bin").mkdir(parents=True)
        (self.folder / "venv/bin/python").symlink_to(shutil.which("true"))
        for path, cause in (("a.whl", "install or unzip it"), ("venv/bin/python", "no package of venv/bin/python has")):
            self.assertIn(cause, self.ggscope("devices", "--ggml", path, build=None, status=2).stderr)
