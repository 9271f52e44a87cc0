"""Finding a build, refusing a bad one, and what `devices` says."""

import os
import shutil
from pathlib import Path

import harness


class Finding(harness.Case):
    def path_for(self, *arguments, **options):
        return Path(self.json("devices", *arguments, build=None, **options)["ggml"]["path"])

    def test_every_way_to_name_a_build(self):
        build = harness.ggml()
        expected = (build.libraries / "libggml-base.so").resolve()
        odd = self.folder / "a [b] *c"
        odd.symlink_to(build.prefix)
        for path in (build.prefix, odd, build.libraries, build.libraries / "libggml.so", build.program("llama-bench")):
            self.assertEqual(self.path_for("--ggml", path), expected, path)
        on_path = {"PATH": f"{build.prefix / 'bin'}:{os.defpath}"}
        self.assertEqual(self.path_for(env=on_path), expected)
        self.assertEqual(self.path_for("--ggml", "llama-bench", env=on_path), expected)

    def test_option_then_variable_then_path(self):
        old = harness.ggml("llama-5649")
        env = {"PATH": f"{harness.ggml().prefix / 'bin'}:{os.defpath}", "GGSCOPE_GGML": old.prefix}
        self.assertIn("llama-5649", str(self.path_for(env=env)))
        ollama = harness.ggml("ollama-0.24.0").program("ollama")
        self.assertIn("lib/ollama", str(self.path_for("--ggml", ollama, env=env)))

    def test_what_is_not_a_build(self):
        (self.folder / "text").mkdir()
        (self.folder / "text/libggml-base.so").write_text("not a library, but long enough to have a header" * 4)
        causes = {
            "absent": "No such file",
            ".": "no libggml-base.so in",
            shutil.which("ls"): "is not linked to libggml-base.so",
            "text": "invalid ELF header",
        }
        for path, cause in causes.items():
            done = self.ggscope("devices", "--ggml", path, build=None, status=2)
            self.assertIn(cause, done.stderr)
            self.assertEqual(done.stdout, "")
        done = self.ggscope("devices", build=None, env={"GGSCOPE_GGML": "absent"}, status=2)
        self.assertIn("GGSCOPE_GGML: cannot find", done.stderr)


class Loading(harness.Case):
    def library(self, name, source, *flags):
        self.execute(["cc", "-shared", "-fPIC", "-o", name, "-x", "c", "-", "-x", "none", *flags], input=source)
        return self.folder / name

    def copy_of_ollama(self):
        for file in (harness.ggml("ollama-0.24.0").libraries / "ollama").iterdir():
            shutil.copy(file, self.folder, follow_symlinks=False)

    def test_an_altered_layout_is_refused_with_the_reason(self):
        real = harness.ggml().libraries
        source = "const char *ggml_get_name(const char *tensor) { return tensor + 272; }"
        self.library("libggml-base.so", source, "-Wl,--no-as-needed", real / "libggml-base.so", f"-Wl,-rpath,{real}")
        done = self.ggscope("devices", "--ggml", ".", build=None, status=2)
        self.assertIn("incompatible: a tensor's name is not at byte 256", done.stderr)

    def test_a_library_that_is_not_ggml(self):
        self.library("libggml-base.so", "int unrelated;")
        self.assertIn("this ggml has no ggml_", self.ggscope("devices", "--ggml", ".", build=None, status=2).stderr)

    def test_a_broken_module_is_reported_with_the_loaders_message(self):
        self.copy_of_ollama()
        self.library(
            "libggml-npu.so", "void *vendor_open(void); void *ggml_backend_init(void) { return vendor_open(); }"
        )
        done = self.ggscope("devices", "--ggml", ".", build=None)
        self.assertRegex(done.stderr, "cannot load .*libggml-npu.so: undefined symbol: vendor_open")
        self.assertIn("CPU", done.stdout)

    def test_a_module_that_crashes_is_an_error_and_not_our_crash(self):
        module = self.library("crash.so", "void *ggml_backend_init(void) { __builtin_trap(); }")
        done = self.ggscope("devices", env={"GGML_BACKEND_PATH": module}, status=2)
        self.assertRegex(done.stderr, r"died while loading \(SIG(ILL|TRAP)")

    def test_linked_backends_load_where_libggml_does_not(self):
        for name in ("libggml-base.so", "libggml-cpu.so"):
            (self.folder / name).symlink_to(harness.ggml("llama-5649").libraries / name)
        (self.folder / "libggml.so").write_text("damaged")
        found = self.json("devices", "--ggml", ".", build=None, env={"LD_LIBRARY_PATH": harness.ggml().libraries})
        self.assertEqual([device["name"] for device in found["devices"]], ["CPU"])
        self.assertIn("libggml.so: file too short", " ".join(found["warnings"]))

    def test_modules_in_libexec_of_a_package_that_is_linked_into_a_prefix(self):
        real = harness.ggml("ollama-0.24.0").libraries / "ollama"
        for folder in ("package/lib", "package/libexec", "prefix/lib"):
            (self.folder / folder).mkdir(parents=True)
        core = shutil.copy(real / "libggml-base.so.0", self.folder / "package/lib")
        (self.folder / "prefix/lib/libggml-base.so").symlink_to(core)
        options = {"build": None, "env": {"LD_LIBRARY_PATH": real.parent}}
        self.assertIn("GGML_BACKEND_PATH", self.ggscope("devices", "--ggml", "prefix", status=2, **options).stderr)
        for module in real.glob("libggml-cpu*.so"):
            (self.folder / "package/libexec" / module.name).symlink_to(module)
        for path in ("package", "prefix"):
            self.assertEqual([row["name"] for row in self.csv("devices", "--ggml", path, **options)], ["CPU"])

    def test_a_module_that_is_named_again_and_a_rival_to_it(self):
        real = harness.ggml("ollama-0.24.0").libraries / "ollama"
        for name in ("libggml-base.so", "libggml-cpu-x64.so"):
            (self.folder / name).symlink_to(real / name)
        rival = shutil.copy(real / "libggml-cpu-x64.so", self.folder / "rival.so")
        for module, count in ((real / "libggml-cpu-x64.so", 1), (rival, 2)):
            env = {"GGML_BACKEND_PATH": module, "LD_LIBRARY_PATH": real.parent}
            found = self.json("devices", "--ggml", ".", build=None, env=env)
            self.assertEqual([device["name"] for device in found["devices"]], ["CPU"] * count)
            self.assertEqual("two modules offer a device CPU" in " ".join(found["warnings"]), count == 2)

    def test_the_current_folder_is_not_searched(self):
        self.library("libggml-cuda.so", "void *ggml_backend_init(void) { __builtin_trap(); }")
        self.assertEqual(self.ggscope("devices", build="ollama-0.24.0").stderr, "")


class Surprises(harness.Case):
    def test_software_vulkan(self):
        (device,) = self.json("devices", "-b", "VULKAN", env=harness.lavapipe())["devices"]
        self.assertEqual((device["name"], device["backend"], device["type"]), ("Vulkan0", "Vulkan", "gpu"))
        self.assertIn("software", device["warning"])
        self.assertIn("Mesa", device["driver"])
        self.assertGreater(device["memory_total_bytes"], 0)

    def test_unused_vector_instructions(self):
        has_avx2 = " avx2" in Path("/proc/cpuinfo").read_text()
        self.assertEqual("AVX2" in self.ggscope("devices").stdout, has_avx2)
        self.assertNotIn("AVX2", self.ggscope("devices", build="ollama-0.24.0").stdout)

    def test_a_backend_with_no_device(self):
        env = harness.lavapipe() | {"GGML_VK_VISIBLE_DEVICES": None}
        self.assertIn("Vulkan: this backend is loaded, but found no device", self.ggscope("devices", env=env).stdout)
        self.assertIn("found no device", self.ggscope("devices", "-b", "vulkan0", env=env, status=2).stderr)

    def test_a_vulkan_build_with_no_driver(self):
        self.assertIn("Vulkan: this backend is loaded, but found no device", self.ggscope("devices").stdout)
        self.assertNotIn("Vulkan", self.ggscope("devices", build="llama-5649").stdout)

    def test_a_mistyped_device(self):
        self.assertIn("did you mean BLAS?", self.ggscope("devices", "-b", "cpu, blsa", status=2).stderr)
