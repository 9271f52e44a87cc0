"""Programs and Python extensions whose ggml is linked in statically."""

import shutil
import sys
import tempfile
from pathlib import Path

import harness
import tracing
from tracing import table

OPS = ["RMS_NORM", "MUL", "MUL_MAT", "SILU", "ADD"]
GC = "-Wl,--gc-sections"
LIBRARY = ["-shared", "-fPIC", "-DEXTENSION"]
HIDDEN = "-Wl,--exclude-libs,ALL"
CALL = "import ctypes, sys\nfor path in sys.argv[1:]: ctypes.CDLL(path).run(b'scheduler', 3, 1)"


class Static(tracing.Case):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="ggscope-test-")
        cls.addClassCleanup(scratch.cleanup)
        cls.linked = Path(scratch.name)

    def link(self, name, *options):
        """Made once for all of a class's tests."""
        words = harness.builds.static_link_words(harness.packages(harness.builds.STABLE_DIFFUSION))
        if not (self.linked / name).exists():
            self.execute(["cc", "-O1", *options, tracing.PROGRAMS / "static_guest.c", *words, "-o", self.linked / name])
        return self.linked / name

    def check(self, report, runs=3, ops=OPS):
        self.assertEqual(table(report, "runs"), {(op, "CPU"): (runs,) for op in ops})
        self.assertFalse(tracing.device(report, "CPU")["stepped"])


class Tracing(Static):
    def test_every_way_to_compute_and_to_link(self):
        programs = [self.link("whole"), self.link("collected", GC), self.link("exported", "-no-pie", "-rdynamic")]
        for program in programs:
            for way in ("backend", "scheduler", "plain"):
                with self.subTest(program=program.name, way=way):
                    report = self.trace_unchanged([program, way], ["default"])["default"]
                    self.check(report)
                    self.assertEqual((report["run"]["graphs"], report["run"]["splits"], report["warnings"]), (3, 3, []))
                    self.assertEqual(report["ggml"]["path"], str(program))
                    self.assertGreater(table(report, "total_us")["MUL_MAT", "CPU"][0], 0)

    def test_the_linker_did_drop_what_the_tracer_reads(self):
        kept = self.execute(["nm", self.link("collected", GC)]).stdout
        for name in ("ggml_graph_nodes", "ggml_get_name", "ggml_graph_add_node"):
            self.assertNotRegex(kept, rf" {name}\n")

    def test_a_name_longer_than_the_default_allows(self):
        self.trace([self.link("collected", GC), "backend"])
        self.assertIn(
            "63 characters of a default build",
            self.ggscope("report", "run.trace", "--output", "json", build=None).stdout,
        )

    def test_stepping_without_ggmls_functions_for_it(self):
        report = self.trace([self.link("collected", GC), "scheduler"], "step")
        self.assertEqual(table(report, "runs", "fused"), {(op, "CPU"): (3, 0) for op in OPS})
        self.assertNotIn("incomplete", str(report["notes"]))

    def test_a_program_with_no_backends_and_the_advice_on_its_names(self):
        report = self.trace([self.link("bare", "-DONLY_PLAIN", GC), "plain"])
        self.check(report, ops=[op.replace("SILU", "UNARY") for op in OPS])
        self.assertIn("link with -Wl,-u,ggml_op_desc", str(report["notes"]))
        report = self.trace([self.link("named", "-DONLY_PLAIN", GC, "-Wl,-u,ggml_op_desc"), "plain"])
        self.check(report)
        self.assertNotIn("ggml_op_desc", str(report["notes"]))

    def test_a_library_that_is_opened_later(self):
        for name, options in (("hidden.so", [HIDDEN, GC]), ("symbolic.so", ["-Wl,-Bsymbolic"]), ("open.so", [])):
            with self.subTest(name):
                words = [sys.executable, "-S", "-c", CALL, self.link(name, *LIBRARY, *options)]
                report = self.trace_unchanged(words, ["default"])["default"]
                self.check(report)
                self.assertEqual((report["run"]["splits"], report["warnings"]), (3, []))

    def test_of_two_the_first_to_be_used_is_traced(self):
        first = self.link("hidden.so", *LIBRARY, HIDDEN, GC)
        unused = f"import ctypes; ctypes.CDLL({str(shutil.copy(first, self.folder))!r}).run\n"
        report = self.trace([sys.executable, "-S", "-c", unused + CALL, first, self.folder / first.name])
        self.check(report)
        self.assertEqual(report["ggml"]["path"], str(first))
        self.assertIn("more than one ggml", str(report["warnings"]))

    def test_what_is_out_of_reach_is_refused_with_its_cure(self):
        for program, cause, cure in (
            (self.link("stripped", "-s"), "was stripped of its symbol table", "link it without -s,"),
            (self.link("alone", "-static"), "is statically linked (-static)", "Link it without -static"),
        ):
            calls = [["trace", "--", program, "plain"], ["trace", "--", "sh", "-c", f"{program} plain; true"]]
            for words in (*calls, ["devices", "--ggml", program]):
                with self.subTest(program=program.name, words=words):
                    said = self.ggscope(*words, build=None, status=2).stderr
                    self.assertEqual((said.count(cause), said.count(cure)), (1, 1), said)

            report = self.trace(["sh", "-c", f"{program} plain; {self.link('whole')} plain"])
            self.check(report)
            self.assertRegex(str(report["warnings"]), f"{program.name} .* could not be traced")

    def test_support_asks_about_its_nodes_before_it_computes(self):
        for program in (self.link("whole"), self.link("collected", GC)):
            for way in ("backend", "scheduler", "plain"):
                done = self.ggscope("support", "--output", "csv", "--", program, way, build=None)
                self.assertEqual([line.split('"')[3] for line in done.stdout.splitlines()[1:]], OPS)
                self.assertNotIn("0x", done.stderr)
        said = self.ggscope("support", "--", self.link("stripped", "-s"), "plain", build=None, status=2).stderr
        self.assertRegex(said, r"^ggscope: .* was stripped .* so it was not started")

    def test_a_function_that_takes_no_detour_is_named_and_the_rest_is_traced(self):
        (self.folder / "short.c").write_text("void ggml_backend_tensor_get_async(void) {}")
        report = self.trace([self.link("short", "short.c", "-Wl,--allow-multiple-definition"), "scheduler"])
        self.check(report)
        self.assertIn(
            "calls of ggml_backend_tensor_get_async are not seen, as it is too short", str(report["warnings"])
        )

    def test_a_system_that_forbids_changing_code_is_named(self):
        """As systemd's MemoryDenyWriteExecute does. The stand-in serves on kernels that lack PR_SET_MDWE."""
        (self.folder / "deny.c").write_text(
            "#include <unistd.h>\n#include <sys/syscall.h>\n"
            "int mprotect(void *at, size_t size, int how)"
            "{ return how == 7 ? -1 : syscall(SYS_mprotect, at, size, how); }"
        )
        done = self.ggscope("trace", "--", self.link("denied", "deny.c"), "plain", build=None, status=2)
        self.assertIn("the system does not let this process change its code", done.stderr)
        self.assertNotIn("computed no graph", done.stderr)
        self.assertIn("0x", done.stdout)

    def test_an_idle_one_is_not_called_unreachable(self):
        said = self.ggscope("trace", "--", self.link("whole"), "plain", 0, build=None, status=2).stderr
        self.assertIn("uses ggml, but computed no graph", said)


class Commands(Static):
    def on(self, ggml, *arguments, **options):
        return self.csv(*arguments, "--ggml", ggml, build=None, **options)

    def test_each_command_inside_a_program(self):
        program = self.link("whole")
        done = self.ggscope("devices", "--ggml", program, build=None, env={"GGSCOPE_VERBOSE": 1})
        self.assertIn(str(program), done.stdout)
        self.assertNotIn("main() ran", done.stdout + done.stderr)
        self.assertEqual({row["supported"] for row in self.on(program, "support", "-o", "SILU")}, {"1"})
        self.assertEqual({row["result"] for row in self.on(program, "verify", "--quick", "-o", "SILU")}, {"pass"})
        tune = ["tune", "conv2d", "--shape", "w=6,h=6,ic=3,oc=4,k=3", "--threads", 1]
        self.assertIn("im2col", self.ggscope(*tune, "--ggml", program, build=None).stdout)

    def test_a_dropped_function_costs_only_the_commands_that_need_it(self):
        program = self.link("collected", GC)
        self.assertEqual([row["name"] for row in self.on(program, "devices")], ["CPU"])
        said = self.ggscope(
            "tune", "conv2d", "--shape", "w=6,h=6,ic=3,oc=4,k=3", "--ggml", program, build=None, status=2
        ).stderr
        self.assertRegex(said, r"has no ggml_\w+, which tune needs .*--gc-sections")

    def test_a_dropped_builder_costs_only_its_cases(self):
        program = self.link("collected", GC)
        for command, column, unbuilt in (
            (["support"], "supported", ""),
            (["verify", "--quick"], "result", "unverified"),
        ):
            ours, whole = (
                {row["op_params"]: row[column] for row in self.on(each, *command, "-o", "ADD")}
                for each in (program, self.link("whole"))
            )
            built = {case: answer for case, answer in ours.items() if answer != unbuilt}
            self.assertLess(2, len(built))
            self.assertLess(len(built), len(ours))
            self.assertLessEqual(built.items(), whole.items())
        said = self.ggscope("support", "--ggml", program, build=None).stdout
        self.assertRegex(said, r"ROPE .*not probed: this build lacks its builder")
        self.assertNotIn("crash", said)

    def test_the_substitutes_answer_as_ggml_does(self):
        """With the builders kept and the getters dropped, every case gets the same answer."""
        lists = "".join((harness.ROOT / "src/ggml" / name).read_text() for name in ("builders.def", "core.def"))
        rows = [line.split(", ") for line in lists.splitlines() if line.startswith("X(")]
        kept = [row[1] for row in rows if row[-1][:-1] in ("OPTIONAL", "BUILDERS", "CONTEXTS")] + ["new_graph_custom"]
        program = self.link("partial", GC, *(f"-Wl,-u,ggml_{name}" for name in kept))
        answers = [
            {row["op_params"]: row["supported"] for row in self.on(each, "support", "-o", "CPY,MUL_MAT,SOFT_MAX")}
            for each in (program, self.link("whole"))
        ]
        self.assertGreater(len(answers[0]), 1000)
        self.assertEqual(*answers)

    def test_an_extension_is_used_inside_python_even_behind_a_script(self):
        (self.folder / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (self.folder / "python3").chmod(0o755)
        extension = self.link("extension.so", *LIBRARY, HIDDEN)
        rows = self.on(extension, "verify", "--quick", "-o", "SILU", env={"PATH": self.folder})
        self.assertEqual({row["result"] for row in rows}, {"pass"})
        said = self.ggscope("devices", "--ggml", extension, build=None, env={"PATH": "/absent"}, status=2).stderr
        self.assertIn("no python3 on PATH", said)

    def test_real_packages(self):
        site = harness.packages(harness.builds.WHEELS)
        for package in (site / "xllamacpp", harness.packages(harness.builds.STABLE_DIFFUSION) / "stable_diffusion_cpp"):
            with self.subTest(package.name):
                self.assertEqual(
                    {row["result"] for row in self.on(package, "verify", "--quick", "-o", "SILU")}, {"pass"}
                )

    def test_a_damaged_program_is_refused(self):
        whole = self.link("whole").read_bytes()
        for damaged in (whole[: len(whole) // 2], whole[:-4000] + b"\xff" * 4000, whole[:32] + b"\xff" * 32):
            (self.folder / "damaged").write_bytes(damaged)
            said = self.ggscope("devices", "--ggml", "damaged", build=None, status=2).stderr
            self.assertNotIn("died", said)

    def test_a_static_build_tree(self):
        (self.folder / "build/bin").mkdir(parents=True)
        for name, options in (("whole", []), ("collected", [GC]), ("stripped", ["-s"])):
            shutil.copy(self.link(name, *options), self.folder / "build/bin")
        for path in (".", "build", "build/bin"):
            found = self.json("devices", "--ggml", path, build=None)["ggml"]["path"]
            self.assertEqual(found, str(self.folder / "build/bin/whole"))
