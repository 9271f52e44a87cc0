"""Phases, requests and kernels agree with the programs' own counts, and two runs are compared by them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import harness
import tracing
from tracing import llama_bench

GPU = harness.FIXTURES / "gpu"


def counts(report, member="phases"):
    return {row["name"]: (row["graphs"], row["tokens"]) for row in report[member]}


class Case(tracing.Case):
    def report(self, *options, trace="run.trace"):
        return self.json("report", trace, *options, build=None)

    def text(self, *arguments, **options):
        return self.ggscope("report", *arguments, build=None, **options).stdout

    def requests(self, *keys):
        rows = self.report("--by", "request")["requests"]
        return [tuple(row[key] for key in keys) for row in rows if not row["warm_up"]]


class Phases(Case):
    def test_a_benchmark_on_the_cpu_and_on_a_gpu(self):
        """Its prompt of 33 ends in a batch of one token, and on a GPU the positions are found behind a copy."""
        for mode, env in (("default", None), ("counts", harness.module()), ("step", harness.module())):
            with self.subTest(mode):
                report = self.trace(llama_bench("-p", 33, "-n", 3, "-ub", 32, "-r", 1), mode, env)
                self.assertEqual(counts(report), {"prompt": (2, 33), "generation": (3, 3)})
                self.assertEqual(counts(report, "warm_up"), {"warm-up": (3, 34)})
                self.assertEqual(
                    self.requests("cached_tokens", "prompt_tokens", "generation_tokens"), [(0, 33, 0), (0, 0, 3)]
                )
                rows = report["phases"] + report["warm_up"]
                if mode == "counts":
                    self.assertEqual(
                        {(row["wall_us"], row["device_us"], row["tokens_per_s"]) for row in rows}, {(None,) * 3}
                    )
                    continue
                total = sum(row["total_us"] or 0 for row in report["targets"])
                self.assertAlmostEqual(sum(row["device_us"] for row in rows), total, delta=1)
                for row in rows:
                    self.assertLess(row["device_us"], row["wall_us"])

    def test_without_a_warm_up_nothing_is_set_apart(self):
        report = self.trace(llama_bench("-p", 2, "-n", 2, "--no-warmup"))
        self.assertEqual((counts(report), report["warm_up"]), ({"prompt": (1, 2), "generation": (2, 2)}, []))

    def test_a_warm_up_of_several_batches_is_set_apart_whole(self):
        report = self.trace(llama_bench("-p", 12, "-n", 0, "-b", 4))
        self.assertEqual((counts(report), counts(report, "warm_up")), ({"prompt": (3, 12)}, {"warm-up": (3, 12)}))

    def test_a_completion_has_the_tokens_that_it_prints(self):
        words = [harness.ggml().program("llama-completion"), "-m", harness.model(tokenizer=True), "-t", 1, "-c", 256]
        words += ["-no-cnv", "--ignore-eos", "-n", 6, "-p", "abcdefg"]
        for _ in range(10):  # llama.cpp can exit before its logging thread has written its figures, also untraced
            done = self.ggscope("trace", "--save", "run.trace", "--", *words, build=None)
            if done.stderr.count("eval time") == 2:
                break
        prompt, runs = (
            int(re.search(rf"eval time = .*/ +(\d+) {unit}", done.stderr)[1]) for unit in ("tokens", "runs")
        )
        self.assertEqual(counts(self.report()), {"prompt": (1, prompt), "generation": (runs, runs)})
        self.assertRegex(
            done.stderr, rf"\nPhases\nPrompt: [\d.]+ tokens/s: {prompt} tokens in 1 graph, .*\nGeneration: "
        )

    def test_a_server_has_the_requests_that_it_answered(self):
        server = [
            harness.ggml().program("llama-server"),
            "-m",
            harness.model(tokenizer=True),
            "-t",
            1,
            "-ub",
            32,
            "-np",
            3,
        ]
        words = self.command("trace", "--save", "run.trace", "--", *server, "-c", 768, "-dev", "Test0", build=None)
        with harness.llama_server.serve(words, self.folder, self.environment(harness.module())) as served:
            answers = [served.complete(range(5, 45), 3), served.complete(range(5, 50), 4, cached=True)]
            with ThreadPoolExecutor() as pool:
                answers += pool.map(lambda n: served.complete(range(n, 2 * n), n), (17, 29, 70))
        self.assertIn("Test0", [row["target"] for row in self.report()["targets"]])
        self.assertGreater(answers[1]["cache_n"], 0)
        found = self.requests("cached_tokens", "prompt_tokens", "output_tokens")
        self.assertCountEqual(found, [(each["cache_n"], each["prompt_n"], each["predicted_n"]) for each in answers])
        tokens = {name: tokens for name, (_, tokens) in counts(self.report()).items()}
        prompt, outputs = (sum(each[key] for each in answers) for key in ("prompt_n", "predicted_n"))
        self.assertEqual(tokens, {"prompt": prompt, "generation": outputs - len(answers)})

    def test_ollama_in_both_engines(self):
        tracer = self.command("trace", "--save", "run.trace", "--", build=None)
        for engine, env in harness.ollama_server.ENGINES.items():
            program = harness.ggml("ollama-0.24.0").program("ollama")
            with self.subTest(engine):
                with harness.ollama_server.serve(program, self.folder, self.environment(env), tracer) as server:
                    server.create("tiny", harness.model(tokenizer=True))
                    answer = server.generate("tiny", 5, num_thread=1)
                [(prompt, outputs)] = self.requests("prompt_tokens", "output_tokens")
                self.assertEqual(prompt, answer["prompt_eval_count"])
                # Its own engine starts a token's graph early, and so may compute one that it does not use.
                self.assertIn(outputs - answer["eval_count"], (0, 1) if engine == "own engine" else (0,))
                self.assertEqual(counts(self.report()), {"prompt": (1, prompt), "generation": (outputs - 1,) * 2})

    def test_whisper_encodes_and_decodes(self):
        model, speech = harness.whisper_tiny()
        words = [
            harness.ggml("whisper-1.8.3").program("whisper-cli"),
            "-m",
            model,
            "-f",
            speech,
            "-t",
            1,
            "-bs",
            1,
            "-nt",
        ]
        done = self.ggscope("trace", "--save", "run.trace", "--", *words, "-nf", "--audio-ctx", 192, build=None)
        runs = {name: int(count) for name, count in re.findall(r"(\w+) time = .*/ +(\d+) runs", done.stderr)}
        expected = {
            "encode": (3 * runs["encode"], None),
            "decode": (runs["decode"] + 1, runs["decode"] + runs["batchd"]),
        }
        self.assertEqual(counts(self.report()), expected)

    def test_other_programs_have_their_graphs_numbers(self):
        report = self.trace(tracing.guest())
        self.assertEqual(counts(report), {"1": (report["run"]["graphs"], None)})
        self.assertIn("No language model was seen", self.text("run.trace", "--by", "request"))
        self.assertIn("Only CUDA gives them", self.text("run.trace", "--by", "kernel"))
        released = self.report(trace=harness.FIXTURES / "trace" / "version-1.trace")
        self.assertEqual(
            [(row["name"], row["graphs"], row["wall_us"]) for row in released["phases"]], [("1", 10, None)]
        )

    def test_generation_is_held_to_the_measured_bandwidth(self):
        report = self.trace(llama_bench("-p", 0, "-n", 2, "-fa", 0))
        [phase], cpu = report["phases"], tracing.device(report, "CPU")
        layer = (4 * 256 * 256 + 3 * 256 * 512) * 34 // 32 + 2 * 256 * 256 * 2  # q8_0 weights; 256 cells of K and V
        self.assertEqual(phase["bytes_per_token"], 2 * layer + 256 * 512 * 34 // 32)
        self.assertIsNone(phase["share_of_limit"])
        self.assertIn("`ggscope perf -b CPU --threads 1` measures the limit", self.text("run.trace"))
        peaks = self.folder / "cache" / "ggscope" / "peaks.txt"
        peaks.parent.mkdir(parents=True)
        entries = [f"CPU\t{cpu['description']}\t\t{threads}\tany\t1\t{threads}e12\t1\n" for threads in (1, 2)]
        peaks.write_text("ggscope-peaks 1\n" + "".join(entries))
        share = phase["bytes_per_token"] * phase["tokens_per_s"] / 1e12
        self.assertAlmostEqual(self.report()["phases"][0]["share_of_limit"] / share, 1, places=5)
        self.assertIn("of the measured 1000 GB/s, which would allow", self.text("run.trace"))

    def test_cuda_kernels_add_up_to_their_ops(self):
        report = self.report("--by", "kernel", trace=GPU / "h100-cuda-ngl15.trace")
        ops = {row["op"]: row["launches"] for row in report["ops"] if row["target"] == "CUDA0" and row["launches"]}
        self.assertEqual({op: sum(row["launches"] for row in report["kernels"] if row["op"] == op) for op in ops}, ops)
        rows = self.csv("report", GPU / "h100-cuda-ngl15.trace", "--by", "kernel", "-o", "ROPE", build=None)
        self.assertEqual({row["kernel"].partition("<")[0] for row in rows}, {"rope_norm"})
        self.assertRegex(rows[0]["signature"], r"^void rope_norm<.*>\(float const\*, .*\)$")

    def test_bad_calls(self):
        trace = GPU / "h100-cuda-q8_0.trace"
        for options, cause in (
            (["--by", "phase", "-o", "ADD"], "has no ops"),
            ([trace, "--by", "request"], "compared by phase, op"),
            ([trace, "--output", "openmetrics"], "takes one whole trace"),
            (["--last", "0"], "--last takes a number"),
        ):
            self.assertIn(cause, self.ggscope("report", trace, *options, build=None, status=2).stderr)


class Comparing(Case):
    def test_it_starts_with_the_winner_and_what_differed(self):
        for name, fault, options in (("slow", "slow:SOFT_MAX:20", ["-ub", 32]), ("fast", "", ["-ub", 64])):
            self.trace(llama_bench("-p", 4, "-n", 16, "-fa", 0, *options), env=harness.module(fault))
            (self.folder / "run.trace").rename(self.folder / name)
        both = self.report("fast", trace="slow")
        sides = [
            {row["name"]: row["wall_us"] / row["tokens"] for row in self.report(trace=name)["phases"]}
            for name in ("slow", "fast")
        ]
        for name in ("prompt", "generation"):
            self.assertAlmostEqual(both["speedup"][name] * sides[1][name] / sides[0][name], 1, places=5)
        self.assertEqual(
            {row["name"]: row["noise"] is None for row in both["phases"]}, {"prompt": True, "generation": False}
        )
        self.assertIn({"what": "flags", "a": "-ub 32", "b": "-ub 64"}, both["differences"])

    def test_recorded_gpu_runs(self):
        slow, fast, first, second = (
            GPU / f"h100-{name}.trace" for name in ("cuda-ngl15", "cuda-no-cache", "vulkan-first", "vulkan-second")
        )
        self.assertRegex(
            self.text(slow, fast), r"^B won: [\d.]+ times as fast in generation\.\n  generation: .* beyond the noise"
        )
        self.assertEqual(
            [self.report(b, trace=a)["winner"] for a, b in ((slow, fast), (fast, slow), (fast, fast))], ["b", "a", None]
        )
        self.assertRegex(self.text(fast, fast), "^Neither run won(.|\n)*What differed\nNothing")
        self.assertIn("compilation", [row["what"] for row in self.report(second, trace=first)["differences"]])
        self.assertLessEqual(
            {"build", "device"}, {row["what"] for row in self.report(second, trace=fast)["differences"]}
        )
        cache = self.report(GPU / "h100-cuda-q8_0.trace", trace=GPU / "h100-cuda-q5_1.trace")
        differences = {row["what"]: (row["a"], row["b"]) for row in cache["differences"]}
        self.assertEqual(differences["flags"], ("-ctk q5_1 -ctv q5_1", "-ctk q8_0 -ctv q8_0"))
        self.assertLessEqual({"splits", "copies"}, set(differences))
        self.assertNotIn("threads", differences)

    def test_runs_with_no_timed_phase_in_common_have_no_winner(self):
        both = json.loads(self.text(GPU / "h200-cuda.trace", GPU / "h100-cuda-q8_0.trace", "--output", "json"))
        self.assertEqual((both["speedup"], both["winner"]), ({}, None))
        self.assertIn("no phase that both timed", both["summary"])
