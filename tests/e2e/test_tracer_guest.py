"""The tracer changes nothing for the program, however that uses ggml."""

import re

import harness
import tracing
from tracing import guest, table


class Guest(tracing.Case):
    def test_it_needs_libc_alone(self):
        needed = re.findall(r"NEEDED.*\[(.*)\]", self.execute(["readelf", "-d", tracing.TRACER]).stdout)
        self.assertEqual([name for name in needed if not re.match(r"(libc|libdl|libpthread)\.|ld-linux", name)], [])

    def test_results_are_identical_with_and_without_the_scheduler(self):
        for way in ("backend", "async", "scheduler", "plain", "planned"):
            for mode, report in self.trace_unchanged(guest("--way", way, "--errno")).items():
                with self.subTest(way=way, mode=mode):
                    self.check_runs(report, 3)
                    self.assertEqual((report["run"]["graphs"], report["run"]["splits"]), (3, 3))
                    self.assertEqual([key for key, (n,) in table(report, "fused").items() if n], [("MUL", "CPU")])
                    self.assertEqual(report["fallbacks"], [])
                    self.assertNotIn("missing", " ".join(report["notes"]))

    def test_each_cpu_node_has_a_time_and_stepping_undoes_fusion(self):
        for way, mode, untimed in (("plain", "default", ["MUL"]), ("plain", "step", []), ("backend", "step", [])):
            with self.subTest(way=way, mode=mode):
                report = self.trace(guest("--way", way), mode)
                self.check_runs(report, 3)
                self.assertEqual([op for (op, _), (us,) in table(report, "total_us").items() if not us], untimed)

    def test_threads_with_a_backend_each(self):
        for way in ("scheduler", "plain"):
            with self.subTest(way):
                reports = self.trace_unchanged(guest("--way", way, "--threads", 3, "--runs", 10, "--free"), ["default"])
                self.check_runs(reports["default"], 30)

    def test_fork_and_exec(self):
        report = self.trace_unchanged(guest("--fork", "--exec"), ["default"])["default"]
        self.check_runs(report, 12)

    def test_the_programs_abort_callback_still_stops_the_graph(self):
        report = self.trace_unchanged(guest("--abort-after", 3, "--runs", 1), ["default"])["default"]
        self.assertEqual(self.output, "status 1 3 callbacks\n")
        self.assertEqual({op for op, _ in table(report)}, {"GET_ROWS", "RMS_NORM", "MUL", "MUL_MAT"})

    def test_the_programs_scheduler_callback(self):
        report = self.trace_unchanged(guest("--way", "scheduler", "--callback"), ["default"])["default"]
        self.assertIn(" 48 callbacks", self.output)
        self.check_runs(report, 3)

    def test_two_versions_of_ggml_in_one_process(self):
        for way in ("backend", "planned"):
            words = guest(harness.ggml("llama-5649").libraries, "--way", way)
            report = self.trace_unchanged(words, ["default"])["default"]
            self.check_runs(report, 3)
            self.assertIn("more than one ggml", " ".join(report["notes"]))

    def test_a_backend_called_unseen_is_not_passed_off_as_the_whole_story(self):
        report = self.trace(guest("--way", "hidden"))
        self.check_runs(report, 3)
        self.assertIn("missing from this trace", " ".join(report["notes"]))

    def test_another_preloaded_hook_is_called_with_ollamas_third_argument(self):
        (self.folder / "hook.c").write_text(
            "#include <stdio.h>\nint ggml_backend_graph_compute_async(void *backend, void *graph, int batch)\n"
            '{ printf("batch %d\\n", batch); fflush(stdout); return 5; }\n'
        )
        self.execute(["cc", "-shared", "-fPIC", "hook.c", "-o", "hook.so"])
        env = {"LD_PRELOAD": f"{self.preloadable(tracing.TRACER)}:./hook.so", "GGSCOPE_TRACE": "run.trace"}
        done = self.execute(guest("--runs", 1, build="ollama-0.24.0"), env=env)
        self.assertEqual(done.stdout, "batch -1\nstatus 5 0 callbacks\n")
        self.assertEqual(self.json("report", "run.trace", build=None)["run"]["splits"], 1)

    def test_dlsym_still_searches_from_its_caller(self):
        """From the tracer's place, the next `marker` would be the second library's own."""
        (self.folder / "second.c").write_text(
            "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\nint marker;\n"
            "__attribute__((constructor)) static void ask(void)\n"
            '{ puts(dlsym(RTLD_NEXT, "marker") ? "own" : "none"); }\n'
        )
        self.execute(["cc", "-shared", "-fPIC", "second.c", "-o", "second.so", "-ldl"])
        env = {"LD_PRELOAD": f"{tracing.TRACER}:{self.folder / 'second.so'}", "GGSCOPE_TRACE": "run.trace"}
        self.assertEqual(self.execute(["echo"], env=env).stdout, "none\n\n")

    def test_a_binding_that_calls_a_gpu_backend_directly(self):
        words = guest("--way", "async", "--backends", harness.TEST_BACKEND)
        report = self.trace_unchanged(words, ["default"])["default"]
        self.assertEqual(table(report, "runs", "launches")["MUL_MAT", "Test0"], (3, 3))
        self.assertEqual(tracing.causes(report), {("GET_ROWS", "host"), ("SOFT_MAX", "host"), ("CONT", "host")})
        self.assertEqual({(row["from"], row["to"]) for row in report["copies"]}, {("host", "Test0"), ("Test0", "host")})

    def test_memory_stays_bounded_while_the_graph_keeps_changing(self):
        words = guest("--runs", 3000, "--rename", "--memory", "--rows", *range(1, 60))
        untraced = self.execute(words).stdout
        self.check_runs(self.trace(words), 3000)
        kib = [int(text.split()[-2]) for text in (untraced, self.output)]
        self.assertLess(kib[1] - kib[0], 8 << 10)

    def test_an_exception_passes_through(self):
        report = self.trace_unchanged([self.compile("c++", "throwing_guest.cpp")], ["default"])["default"]
        self.assertEqual(self.output, "caught 7\nstatus 0\n")
        self.assertEqual(table(report, "runs"), {("ADD", "CPU"): (1,)})

    def test_a_missing_function_costs_only_the_part_that_needs_it(self):
        program = self.compile("cc", "linked_tracer.c", "-lggscope-trace")
        both = {("SOFT_MAX", "host"), ("SOFT_MAX", "placement")}
        for hidden, purpose, causes in (
            ("ggml_gallocr_new", None, both),
            ("ggml_backend_sched_get_backend", "following the scheduler", both),
            ("ggml_backend_dev_supports_op", "explaining fallbacks", {("SOFT_MAX", "host")}),
            ("ggml_backend_buffer_is_host", "explaining fallbacks", {("SOFT_MAX", "host")}),
            ("ggml_graph_add_node", "running nodes one at a time", {("SOFT_MAX", "placement")}),
        ):
            with self.subTest(hidden):
                done = self.execute([program, "own.trace"], env={**harness.module(), "HIDE": hidden})
                self.assertEqual(done.stdout, "0 0.1192\n" * 2)
                report = self.json("report", "own.trace", build=None)
                self.assertEqual((report["run"]["graphs"], tracing.causes(report)), (2, causes))
                self.assertEqual(f"has no {hidden}, which {purpose} needs" in str(report), purpose is not None)
        refused = self.execute([program, "own.trace"], env={"HIDE": "ggml_graph_nodes"})
        self.assertIn("this ggml has no ggml_graph_nodes, which tracing needs", refused.stderr)

    def test_linked_in(self):
        """Linked last, the tracer hooks nothing, just as with a static ggml."""
        program = self.compile("cc", "linked_tracer.c", "-lggscope-trace")
        env = harness.module()
        idle = self.execute([program], env=env)
        self.assertEqual(idle.stdout, "0 0.1192\n" * 2)
        self.assertIn("no trace was asked for", idle.stderr)
        self.assertIn("absent/own.trace", self.execute([program, "absent/own.trace"], env=env).stderr)

        self.assertEqual(self.execute([program, "own.trace"], env=env).stdout, idle.stdout)
        alone = self.json("report", "own.trace", build=None)
        for report in (alone, self.trace([program, "unused.trace"], env=env)):
            self.assertEqual(table(report, "runs", "launches")["ADD", "Test0"], (2, 2))
            self.assertEqual(tracing.causes(report), {("SOFT_MAX", "host"), ("SOFT_MAX", "placement")})
            self.assertEqual((report["run"]["graphs"], report["run"]["splits"]), (2, 3))
        self.assertFalse(tracing.device(alone, "CPU")["stepped"])
        self.assertFalse((self.folder / "unused.trace").exists())
