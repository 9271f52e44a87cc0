"""Libraries that are linked or opened so that their calls do not come to the hooks as usual."""

import shutil
import struct

import harness
import tracing
from tracing import causes, guest, table

DECODE = ["-m", "model.gguf", "-r", 1, "-t", 1, "-p", 0, "-n", 1, "-ngl", 99]
PT_DYNAMIC, DT_SYMBOLIC, DT_RELACOUNT = 2, 16, 0x6FFFFFF9


def make_symbolic(library):
    """Has the loader bind a library's calls to its own functions, as -Bsymbolic does. The tag replaces a hint."""
    data = bytearray(library.read_bytes())
    start, size, count = *struct.unpack_from("<Q", data, 32), *struct.unpack_from("<HH", data, 54)
    headers = [struct.unpack_from("<IIQQQQ", data, start + index * size) for index in range(count)]
    offset, length = next((header[2], header[5]) for header in headers if header[0] == PT_DYNAMIC)
    hint = next(
        at for at in range(offset, offset + length, 16) if struct.unpack_from("<Q", data, at)[0] == DT_RELACOUNT
    )
    struct.pack_into("<QQ", data, hint, DT_SYMBOLIC, 0)
    library.unlink()
    library.write_bytes(data)


def hidden_build(folder):
    """Lays out a build whose core and CPU backend hide their calls, and gives its llama-bench."""
    for name in ("lib", "bin"):
        (folder / name).mkdir()
    for path in harness.ggml().libraries.glob("*.so*"):
        (folder / "lib" / path.name).symlink_to(path.readlink() if path.is_symlink() else path)
    for name in ("base", "cpu"):
        make_symbolic(next(folder.glob(f"lib/libggml-{name}.so.*.*")))
    return shutil.copy(harness.ggml().program("llama-bench"), folder / "bin")


def counts(report):
    copies = {(row["from"], row["to"]): (row["count"], row["bytes"]) for row in report["copies"]}
    run = report["run"]["graphs"], report["run"]["splits"]
    return table(report, "runs", "launches", "transfers", "fused"), causes(report), copies, run


class Symbolic(tracing.Case):
    def setUp(self):
        super().setUp()
        self.libraries = self.folder / "lib"
        self.bench = hidden_build(self.folder)
        (self.folder / "model.gguf").symlink_to(harness.model())

    def guest(self, *options):
        return [self.libraries if word == harness.ggml().libraries else word for word in guest(*options)]

    def test_vulkan_with_a_fallback_is_seen_as_with_hooks(self):
        options = [*DECODE, "-fa", 1, "-ctk", "iq4_nl", "-ctv", "iq4_nl"]
        hooked = self.trace([harness.ggml().program("llama-bench"), *options], env=harness.lavapipe())
        report = self.trace([self.bench, *options], env=harness.lavapipe())
        self.assertIn(self.folder.name, report["ggml"]["path"])
        self.assertEqual(counts(report), counts(hooked))
        self.assertEqual([each["name"] for each in report["devices"] if each["stepped"]], [])
        self.assertEqual(tracing.untimed(report), tracing.untimed(hooked))

    def test_support_sees_the_same_graphs_as_with_hooks(self):
        hooked, hidden = (
            self.ggscope("support", "--output", "csv", "--", bench, *DECODE, build=None, env={"SOURCE_DATE_EPOCH": 0})
            for bench in (harness.ggml().program("llama-bench"), self.bench)
        )
        self.assertIn("ROPE", hidden.stdout)
        self.assertEqual(hidden.stdout, hooked.stdout)

    def test_the_programs_callbacks_are_kept(self):
        self.check_runs(self.trace_unchanged(self.guest("--way", "scheduler", "--callback"), ["default"])["default"], 3)
        self.trace_unchanged(self.guest("--abort-after", 9, "--runs", 3), ["default"])
        self.assertIn("status 1", self.output)

    def test_time_goes_to_the_node_that_took_it(self):
        report = self.trace(self.guest("--rows", 4000))
        self.assertEqual(tracing.untimed(report), [])
        self.assertIn(report["ops"][0]["op"], ("MUL_MAT", "SOFT_MAX"))

    def test_a_table_that_cannot_be_written_is_refused(self):
        words = self.guest("--way", "scheduler", "--backends", harness.TEST_BACKEND, "cpu")
        report = self.trace_unchanged(words, ["default"], harness.module("refuse:ADD", read_only=1))["default"]
        self.assertEqual(table(report, "runs"), {("ADD", "CPU"): (3,)})
        self.assertRegex(" ".join(report["warnings"]), "Test0 is read-only .* missing from this trace")
        self.assertIn("of the part that was recorded", report["verdict"])

    def test_without_tables_it_is_stepped_and_each_schedulers_callback_is_kept(self):
        env = {"GGSCOPE_NO_TABLES": 1}
        report = self.trace(self.guest("--way", "scheduler"), env=env)
        self.check_runs(report, 3)
        self.assertIn("stepping turned fusion off on CPU", report["verdict"])
        words = self.guest("--way", "scheduler", "--callback", "--other-scheduler")
        untraced = self.execute(words).stdout
        self.assertEqual(self.ggscope("trace", "--", *words, build=None, env=env, status=None).stdout, untraced)
        self.assertIn(" 48 callbacks", untraced)


class DeepBind(tracing.Case):
    def test_blas_is_unobserved_and_no_fallback(self):
        words = guest("--backends", "blas", "cpu", "--way", "scheduler", "--rows", 40, "--deepbind", "blas")
        for mode in ("default", "step"):
            report = self.trace(words, mode)
            self.assertEqual(table(report, "runs")["MUL_MAT", "unobserved"], (3,))
            self.assertEqual(report["fallbacks"], [])
            self.assertIn("RTLD_DEEPBIND", " ".join(report["notes"]))

    def test_vulkan_too(self):
        report = self.trace(guest("--backends", "vulkan", "--deepbind", "vulkan"), env=harness.lavapipe())
        self.check_runs(report, 3, "unobserved")
        self.assertIn("RTLD_DEEPBIND", tracing.device(report, "Vulkan0")["why"])


class Versions(tracing.Case):
    def build(self, output, source, *more):
        (self.folder / "source.c").write_text(source)
        self.execute(["cc", "-fPIC", "source.c", "-o", output, "-L.", f"-Wl,-rpath,{self.folder}", *more])

    def test_each_caller_gets_the_version_that_it_was_linked_to(self):
        for function in ("ggml_is_empty", "vkCmdDispatch"):
            for major in (12, 13):
                (self.folder / "map").write_text(f"runtime.{major} {{ global: *; }};\n")
                source = f'#include <stdio.h>\nvoid {function}(void) {{ puts("{major}"); }}\n'
                self.build(f"libruntime{major}.so", source, "-shared", "-Wl,--version-script=map")
            call = f"int {function}(void);\nint call(void) {{ return {function}() + 1; }}\n"
            self.build("module.so", call, "-shared", "-lruntime13")
            main = '((int (*)(void))dlsym(dlopen("./module.so", RTLD_NOW), "call"))();'
            source = f"#include <dlfcn.h>\n{call}int main(void) {{ call(); {main} call(); return 0; }}\n"
            self.build("program", source, "-lruntime12", "-ldl")
            for env in ({}, {"LD_PRELOAD": self.preloadable(tracing.TRACER)}):
                self.assertEqual(self.execute(["./program"], env=env).stdout, "12\n13\n12\n", function)


class TensorParallel(tracing.Case):
    def test_only_the_real_devices_are_listed(self):
        words = tracing.llama_bench("-p", 0, "-n", 1, "-ngl", 99, "-sm", "tensor", "-fa", 1)
        report = self.trace(words, "counts", harness.lavapipe() | {"GGML_VK_VISIBLE_DEVICES": "0,0"})
        self.assertEqual({row["target"] for row in report["targets"]}, {"CPU", "Vulkan0", "Vulkan1"})
        self.assertEqual({each["name"] for each in report["devices"]} - {"BLAS"}, {"CPU", "Vulkan0", "Vulkan1"})
        self.assertEqual(
            {row[end] for row in report["copies"] for end in ("from", "to")}, {"host", "Vulkan0", "Vulkan1"}
        )
