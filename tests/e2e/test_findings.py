"""Findings in real runs. Where one has a fix, the printed command is run by a shell, and the finding must be gone."""

import os
import shlex
import shutil
import sqlite3

import harness
import test_tracer_ollama
import tracing
from harness import ollama_server

LAYERS = 4
GPU = harness.module(host="none")  # a device that takes every node, and compiles nothing
ONE_PROCESSOR = ["taskset", "-c", min(os.sched_getaffinity(0))]


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def finding(report, name):
    (found,) = [each for each in report["findings"] if each["id"] == name]
    return found


def wall(report):
    """{part, or the device that computed: seconds}"""
    return {part["device"] or part["part"]: part["total_us"] / 1e6 for part in report["wall"]}


def bench(*options, build=harness.builds.DEFAULT):
    words = [harness.ggml(build).program("llama-bench"), "-m", harness.model(LAYERS, tokenizer=True)]
    return [*words, "-p", 0, "-n", 2, "-r", 1, *([] if "-t" in options else ["-t", 1]), *options]


def completion(*options, build=harness.builds.DEFAULT):
    program = harness.ggml(build).program("llama-cli" if build == "llama-5649" else "llama-completion")
    words = [program, "-m", harness.model(LAYERS, tokenizer=True), "-c", 256, "-n", 2, "-no-cnv", "--no-warmup"]
    return [*words, *([] if "-t" in options else ["-t", 1]), *([] if "-p" in options else ["-p", "a"]), *options]


def completion_on_gpu(*options):
    """Its parser loads the test device's module only when a device is named."""
    return completion("-dev", "Test0", *options)


def has_avx2():
    with open("/proc/cpuinfo", encoding="utf-8") as features:
        return " avx2 " in features.read()


class Case(tracing.Case):
    def follow(self, report, env=None):
        return self.trace(["sh", "-c", report["command"]], env=env)

    def ollama(self, program, model, line, *settings, **options):
        """One token on one processor, with that line in the Modelfile."""
        tracer = [*self.command("trace", "--save", "run.trace", "--", build=None), *ONE_PROCESSOR]
        with ollama_server.serve(program, self.folder, self.environment(*settings), tracer) as server:
            server.create("model", model, line)
            server.generate("model", 1, **options)
        return self.json("report", "run.trace", build=None)

    def check_mended(self, words, name, fix, text, env=None):
        """Gives the reports from before and after."""
        report = self.trace(words, env=env)
        found = finding(report, name)
        self.assertEqual(found["fix"], fix)
        self.assertRegex(found["text"], text)
        self.assertTrue(0 < found["share"] < 1, found)
        shares = [each["share"] for each in report["findings"]]
        self.assertEqual(shares, sorted(shares, reverse=True))
        mended = self.follow(report, env)
        self.assertNotIn(name, ids(mended))
        return report, mended


class OnVulkan(Case):
    def check(self, words, name, fix, text):
        report, mended = self.check_mended(words, name, fix, text, harness.lavapipe())
        others = {"software-driver", "compilation", "cpu-features"}  # true of lavapipe and of this build
        self.assertEqual([each for each in ids(report) if each not in others], [name])
        self.assertLessEqual(set(ids(mended)), others)
        self.assertIn("llvmpipe", finding(mended, "software-driver")["text"])
        self.assertEqual(tracing.causes(mended), {("GET_ROWS", "placement")})
        self.assertEqual(mended["run"]["splits"], 2 * mended["run"]["graphs"])
        return report

    def test_layers_on_the_cpu(self):
        text = (
            r"^3 of 4 layers .* Vulkan0: layers 0 to 2\. That cost .* needs 2.7 MiB more of GPU memory, and .* was free"
        )
        self.check(bench("-ngl", 2), "layers-on-cpu", "-ngl 5", text)

    def test_a_cache_in_host_memory(self):
        self.check(bench("-nkvo", 1), "cache-on-host", "-nkvo 0", r"4 layers.* 10 splits per graph.* needs 1.0 MiB")

    def test_a_cache_type_that_turns_flash_attention_off(self):
        text = "K of type iq4_nl, and flash attention was not in use.* 16 bits a value instead of 4.5; it needs 368 KiB"
        self.check(completion("-fa", "auto", "-ctk", "iq4_nl"), "cache-type", "-ctk f16", text)

    def test_a_cache_type_that_flash_attention_refuses(self):
        words = bench("-fa", 1, "--cache-type-k", "iq4_nl", "-ctv", "iq4_nl")
        self.check(words, "cache-type", "--cache-type-k q8_0 -ctv q8_0", "accepts K and V of type q8_0")

    def test_no_layers_or_no_device_asked_for(self):
        self.check(bench("-ngl", 0), "no-gpu", "-ngl 5", "had Vulkan0 .* asks for no layers.* will not be faster")
        self.check(bench("-dev", "none"), "no-gpu", "remove -dev", "had Vulkan0 .* asks for no device")


class OnTheTestDevice(Case):
    def test_only_the_layers_that_fit_are_asked_for(self):
        # A layer has 680 KiB of weights and 256 KiB of cache, and 1 GiB stays free.
        report = self.trace(bench("-ngl", 1), env=GPU | {"GGSCOPE_TEST_FREE_MIB": 1026})
        self.assertEqual(finding(report, "layers-on-cpu")["fix"], "-ngl 3")
        self.assertIn("Not all fit. Moving 2 of them needs 1.8 MiB", finding(report, "layers-on-cpu")["text"])
        full = finding(self.follow(report, GPU | {"GGSCOPE_TEST_FREE_MIB": 1024}), "layers-on-cpu")
        self.assertRegex(full["text"], "^2 of 4 layers.*One more layer needs 936 KiB.*too much")
        self.assertIsNone(full["fix"])

    def test_one_finding_stands_for_the_ops_of_the_layers(self):
        self.assertGreater(len(self.trace(bench("-ngl", 2), env=GPU)["fallbacks"]), 8)
        self.assertNotIn("cause placement", self.ggscope("report", "run.trace", build=None).stdout)
        self.assertIn("cause placement", self.ggscope("report", "run.trace", "--top", 0, build=None).stdout)

    def test_an_override(self):
        text = r"layers 0 to 3 .*: blk\.\*\.ffn_up\.weight\. .* needs 544 KiB"
        report, _ = self.check_mended(bench("-ot", "ffn_up=CPU"), "weights-on-cpu", "remove -ot", text, GPU)
        self.assertNotIn("layers-on-cpu", ids(report))

    def test_the_switch_of_this_build_and_its_variables(self):
        self.check_mended(completion_on_gpu("-nkvo"), "cache-on-host", "--kv-offload", "host memory", GPU)
        env = GPU | {"LLAMA_ARG_N_GPU_LAYERS": 2, "LLAMA_ARG_KV_OFFLOAD": 0}
        _, mended = self.check_mended(completion_on_gpu(), "layers-on-cpu", "-ngl 5", "3 of 4", env)
        self.assertEqual(mended["findings"], [])

    def test_another_refusal(self):
        env = GPU | {"GGSCOPE_TEST_FAULT": "refuse:FLASH_ATTN_EXT"}
        self.check_mended(
            completion_on_gpu("-fa", "on"), "op-refused", "-fa off", "^FLASH_ATTN_EXT.* more of GPU memory", env
        )

    def test_layers_in_ollamas_own_engine_which_names_only_weights(self):
        self.build = harness.ggml("ollama-0.24.0")
        program, package = test_tracer_ollama.Ollama.gpu_package(self)
        model, settings = harness.model(LAYERS, tokenizer=True), package | ollama_server.ENGINES["own engine"]
        found = self.ollama(program, model, "PARAMETER num_gpu 2", settings, num_thread=1)["findings"][0]
        self.assertRegex(found["text"], "^2 of 4 layers .* and also the output layer")
        self.assertEqual(self.ollama(program, model, found["fix"], settings, num_thread=1)["findings"], [])

    def test_an_unknown_program_gets_the_cause_alone(self):
        words = bench("-ngl", 2)
        (self.folder / "mine").symlink_to(words[0])
        report = self.trace(["./mine", *words[1:]], env=GPU)
        self.assertEqual((finding(report, "layers-on-cpu")["fix"], report["command"]), (None, None))

    def test_a_program_in_a_script_gets_its_fix_but_no_command(self):
        report = self.trace(["sh", "-c", '"$@" -ngl 2; true', "sh", *bench()], env=GPU)
        self.assertEqual((finding(report, "layers-on-cpu")["fix"], report["command"]), ("-ngl 5", None))

    def test_a_service_that_preloads_the_tracer_gets_both(self):
        env = GPU | {"LD_PRELOAD": self.preloadable(tracing.TRACER), "GGSCOPE_TRACE": "own.trace"}
        self.execute(bench("-ot", "ffn_up=CPU", "-nkvo", 1), env=env)
        command = shlex.split(self.json("report", "own.trace", build=None)["command"])
        self.assertEqual(command[2:], [str(word) for word in bench("-nkvo", 0)])

    def test_arguments_stay_exact_and_credentials_hidden(self):
        prompt = "$(touch pwned) `touch pwned` 'a' \"b\" \\ -ngl\n\x1b[2J é"
        long = ["--reverse-prompt", "x" * 5000]
        words = completion_on_gpu("-p", prompt, *long, "-hft", "s3cr3t", "-ngl", 2)
        report = self.trace(words, env=GPU | {"LLAMA_ARG_API_KEY": "s3cr3t", "HF_TOKEN": "s3cr3t"})
        expected = completion_on_gpu("-p", prompt, *long, "-hft", "HIDDEN", "-ngl", 5)
        self.assertEqual(shlex.split(report["command"])[-len(expected) :], [str(word) for word in expected])
        self.assertNotIn("s3cr3t", self.execute(["zcat", "run.trace"]).stdout)
        for output in ("console", "md"):
            text = self.ggscope("report", "run.trace", "--output", output, build=None).stdout
            self.assertNotIn("\x1b", text)
            self.assertIn("put your secrets back", text)
        self.assertEqual(self.follow(report, GPU)["findings"], [])
        self.assertFalse((self.folder / "pwned").exists())

    def test_credentials_in_a_script(self):
        script = f"HF_TOKEN=s3cr3t {shlex.join(map(str, completion()))} --hf-token s3cr3t"
        report = self.trace(["sh", "-c", script])
        self.assertEqual(shlex.split(report["run"]["command"])[2], script.replace("s3cr3t", "HIDDEN"))
        self.assertNotIn("s3cr3t", self.execute(["zcat", "run.trace"]).stdout)

    def test_every_format_has_them(self):
        self.trace(bench("-ngl", 2), env=GPU)

        def show(*options):
            return self.ggscope("report", "run.trace", *options, build=None)

        self.assertRegex(
            show().stdout, r"(?s)^Findings\n.*layers-on-cpu: [\d.]+% of the wall time.*Fix: -ngl 5.*Wall time"
        )
        self.assertRegex(show("--output", "md").stdout, r"(?s)^### Findings.*```\nenv .* -ngl 5\n```")
        self.assertRegex(show("--by", "layer").stdout, r"^Findings: .*layers-on-cpu \(")
        self.assertRegex(show("--output", "csv").stderr, "layers-on-cpu: .* Fix: -ngl 5")
        database = sqlite3.connect(":memory:")
        self.addCleanup(database.close)
        database.executescript(show("--output", "sql").stdout)
        self.assertIn(("layers-on-cpu", "-ngl 5"), database.execute("SELECT id, fix FROM findings").fetchall())

    def test_counts_give_causes_without_shares(self):
        report = self.trace(bench("-ngl", 2), "counts", env=GPU)
        self.assertEqual((ids(report)[0], report["findings"][0]["share"], report["wall"]), ("layers-on-cpu", None, []))
        done = self.ggscope("report", "run.trace", "--fail-on", "compilation", build=None)
        self.assertIn("could not judge compilation", done.stderr)

    def test_the_gates(self):
        def gate(*options, status):
            return self.ggscope("trace", *options, "--", *bench("-ngl", 0), build=None, env=GPU, status=status).stderr

        self.assertRegex(
            gate("--fail-on-fallback", status=0), "passes, although .* placed on the CPU.*--fail-on no-gpu"
        )
        self.assertIn(
            "--fail-on no-gpu: Nothing ran", gate("--fail-on", "threads", "--fail-on", "copies,No-GPU", status=1)
        )
        gate("--fail-on", "all", status=1)
        self.assertNotIn("--fail-on", gate("--fail-on", "threads,cache-type", status=0))
        refused = gate("--fail-on", "nogpu", status=2)
        self.assertIn("did you mean no-gpu", refused)
        self.assertNotIn("ggml_vulkan", refused)  # the program was not started
        self.assertIn("host-bound, or all", gate("--fail-on", "slowness", status=2))
        self.assertIn("names no finding", gate("--fail-on", ",", status=2))


class OnTheCpu(Case):
    def setUp(self):
        super().setUp()
        self.portable = ["cpu-features"] if has_avx2() else []

    def test_a_build_without_a_gpu_backend(self):
        report = self.trace(bench("-ngl", 99, build="llama-5649"))
        self.assertEqual(ids(report), ["no-gpu", *self.portable])
        self.assertIn("asks for 99 layers there: this build has no GPU backend", report["findings"][0]["text"])
        self.assertEqual((report["findings"][0]["fix"], report["command"]), (None, None))

    def test_a_build_without_a_driver(self):
        report = self.trace(bench())
        self.assertEqual(ids(report)[0], "no-gpu")
        self.assertIn("Vulkan backend found no driver", report["findings"][0]["text"])

    def test_a_module_that_did_not_load(self):
        libraries = harness.ggml("llama-5649").libraries
        for name in ("base", "cpu"):
            shutil.copy(libraries / f"libggml-{name}.so", self.folder)
        (self.folder / "libggml-cuda.so").write_bytes(b"")
        words = [*tracing.guest(build="llama-5649")[:-1], self.folder]
        report = self.trace(words, env={"LD_LIBRARY_PATH": f"{self.folder}:{libraries}"})
        self.assertRegex(finding(report, "no-gpu")["text"], r"CUDA module, \S+/libggml-cuda.so, did not load")

    def test_more_threads_than_processors(self):
        text = "ran 3 threads, but the process has 1 processor"
        report, _ = self.check_mended([*ONE_PROCESSOR, *bench("-t", 3, "-ngl", 0)], "threads", "-t 1", text)
        self.assertEqual(ids(report)[0], "threads")
        words = [*ONE_PROCESSOR, *completion("-t", 1, "--threads-batch", 3, build="llama-5649")]
        self.check_mended(words, "threads", "--threads-batch 1", text)

    def test_threads_that_are_pinned_one_to_a_processor_are_not_too_many(self):
        threads = min(2, len(os.sched_getaffinity(0)))
        report = self.trace(bench("-t", threads), env={"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"})
        self.assertNotIn("threads", ids(report))

    def test_whisper_without_and_with_avx2(self):
        if not self.portable:
            self.skipTest("the processor has no AVX2")
        whisper, (model, speech) = harness.ggml("whisper-1.8.3"), harness.whisper_tiny()
        options = ["-m", model, "-f", speech, "-bs", 1]
        words = [*ONE_PROCESSOR, whisper.program("whisper-cli"), *options, "-nf", "-nt"]
        _, slow = self.check_mended([*words, "--audio-ctx", 128, "-d", 1500, "-t", 2], "threads", "-t 1", "2 threads")
        self.assertEqual(ids(slow)[0], "cpu-features")
        self.assertRegex(slow["findings"][0]["text"], "lacks .*AVX2.*, which the processor has")
        self.assertAlmostEqual(slow["findings"][0]["share"], wall(slow)["CPU"] / sum(wall(slow).values()), places=6)
        fast = harness.builds.with_avx2(whisper, harness.ggml("ollama-0.24.0"), "whisper-cli", self.folder)
        self.check_healthy(self.trace([fast, *options, "--audio-ctx", 256, "-t", 1]))

    def check_healthy(self, report):
        """It is true here that no GPU was used. Whether that is something to mend depends on the machine."""
        self.assertEqual(ids(report), ["no-gpu"])
        if "shows no GPU" in report["findings"][0]["text"]:
            self.assertEqual((report["healthy"], report["command"]), (True, None))
            self.ggscope("report", "run.trace", "--fail-on", "no-gpu", build=None, status=1)
            first, second = self.ggscope("report", "run.trace", "--fail-on", "all", build=None).stdout.splitlines()[:2]
            self.assertRegex(f"{first}\n{second}", r"^Nothing to mend was found\. .*\nWall time")

    def test_smollm2_in_ollama_with_a_line_for_its_modelfile(self):
        program = harness.ggml("ollama-0.24.0").program("ollama")
        report = self.ollama(program, harness.model(1, tokenizer=True), "PARAMETER num_thread 2")
        self.assertEqual((ids(report)[0], report["command"]), ("threads", None))
        self.check_healthy(self.ollama(program, harness.smollm2("Q4_K_M"), report["findings"][0]["fix"]))


class RecordedOnAnH100(harness.Case):
    """The mended runs there were started with the commands that the slow ones printed."""

    def report(self, name, *options):
        return self.json("report", harness.FIXTURES / "gpu" / f"h100-{name}.trace", *options, build=None)

    def test_a_cache_type_that_cuda_refuses(self):
        slow, mended = self.report("cuda-q5_1"), self.report("cuda-q8_0")
        first = slow["findings"][0]
        self.assertEqual((first["id"], first["fix"]), ("cache-type", "-ctk q8_0 -ctv q8_0"))
        self.assertAlmostEqual(first["share"], (6.90 + 0.07) / 9.46, places=2)
        # 22 layers of 512 x 2048 values, for K and for V, with 2.5 bits more
        self.assertIn("8.5 bits a value instead of 6; it needs 13.8 MiB", first["text"])
        self.assertIn("which another finding counts too", finding(slow, "cpu-features")["text"])
        self.assertEqual(slow["command"], mended["run"]["command"])
        self.assertEqual((mended["findings"], mended["summary"]), ([], "Nothing to mend was found."))

    def test_layers_come_before_the_slow_cpu_that_they_land_on(self):
        report = self.report("cuda-ngl15")
        self.assertEqual(ids(report), ["layers-on-cpu", "cpu-features"])
        self.assertRegex(report["findings"][0]["text"], "^8 of 22 .* 432 MiB more of GPU memory, and 77.8 GiB was free")
        self.assertEqual(report["findings"][0]["fix"], "-ngl 23")

    def test_a_first_run_compiles_and_the_second_does_not(self):
        first, second = self.report("vulkan-first"), self.report("vulkan-second")
        self.assertEqual((ids(first), ids(second)), (["compilation"], []))
        self.assertRegex(first["findings"][0]["text"], "27.4 s to compile.* paid once")
        self.assertAlmostEqual(first["findings"][0]["share"], 27.4 / 29.1, places=2)
        self.assertIn("besides 27.4 s of compiling", first["verdict"])
        self.assertAlmostEqual(sum(wall(second).values()), second["run"]["wall_us"] / 1e6, places=5)
        self.assertEqual([part["part"] for part in second["wall"] if part["estimated"]], ["computing", "waiting"])
        self.assertEqual(tracing.device(second, "Vulkan0")["driver"], "NVIDIA 580.178.04")

    def test_compiling_is_not_paid_once_without_the_drivers_cache(self):
        report = self.report("cuda-no-cache")
        self.assertIn("paid in every run", finding(report, "compilation")["text"])
        self.assertEqual(report["command"], f"env -u CUDA_CACHE_DISABLE {report['run']['command']}")

    def test_a_window_that_starts_while_a_split_compiles_does_not_blame_the_host(self):
        for name, seconds in (("cuda-no-cache", 26.8), ("vulkan-first", 27.4)):
            report = self.report(name, "--last", 1)
            self.assertEqual(ids(report), ["compilation"])
            self.assertAlmostEqual(wall(report)["compiling"], seconds, places=1)
            self.assertAlmostEqual(sum(wall(report).values()), report["run"]["wall_us"] / 1e6, places=1)

    def test_a_timeline_has_its_findings_on_standard_error(self):
        done = self.ggscope("report", harness.FIXTURES / "gpu/h100-cuda-q5_1.trace", "--output", "perfetto", build=None)
        self.assertRegex(done.stderr, "cache-type: .* Fix: -ctk q8_0 -ctv q8_0")

    def test_a_released_trace_gives_what_it_can(self):
        report = self.json("report", harness.FIXTURES / "gpu/h200-vulkan-fallback.trace", build=None)
        self.assertEqual(ids(report), ["compilation", "cache-type"])
        self.assertIn("how much was free is not recorded", report["findings"][1]["text"])
        self.assertEqual(report["command"], report["run"]["command"].replace("iq4_nl", "q8_0"))
        done = self.ggscope("report", harness.FIXTURES / "gpu/h200-cuda.trace", "--fail-on", "all", build=None)
        self.assertIn("No cause was found, but this trace cannot show them all.", done.stdout)
        self.assertIsNone(self.json("report", harness.FIXTURES / "gpu/h200-cuda.trace", build=None)["healthy"])
        self.assertIn("could not judge threads", done.stderr)


class WallTime(Case):
    def guest(self, *options):
        report = self.trace(tracing.guest("--backends", "vulkan", *options), env=harness.lavapipe())
        self.assertAlmostEqual(sum(wall(report).values()), report["run"]["wall_us"] / 1e6, delta=0.001)
        return report

    def test_sleep_is_idle_and_a_long_pause_is_the_programs_own_work(self):
        report = self.guest("--runs", 2, "--sleep-ms", 300, "--busy-ms", 150)
        self.assertAlmostEqual(wall(report)["program"], 0.15, delta=0.04)
        self.assertGreater(wall(report)["idle"], 0.27)
        self.assertGreater(wall(report)["ending"], 0.45)
        self.assertEqual({"host-bound", "copies"} & set(ids(report)), set())

    def test_work_between_graphs_makes_the_gpu_wait(self):
        report = self.guest("--runs", 300, "--busy-ms", 4)
        self.assertGreater(wall(report)["waiting"], 1.15)
        if wall(report)["waiting"] > wall(report)["Vulkan0"]:  # on a busy machine, lavapipe can take even longer
            self.assertIn("between graphs", finding(report, "host-bound")["text"])

    def test_copies(self):
        report = self.guest("--runs", 1, "--rows", 4096, "--download-ms", 600)
        self.assertRegex(finding(report, "copies")["text"], 'from Vulkan0 to host, where "result" is the largest')
        self.assertGreater(wall(report)["copying"], 0.2)
        self.assertIn("of copying", report["verdict"])
