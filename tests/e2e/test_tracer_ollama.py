"""ollama, whose core is inside its executable: both engines, with its CPU modules and with a GPU module alone."""

import json
import shutil

import harness
import tracing
from harness import ollama_server
from tracing import causes, table

LAYERS, TOKENS = 4, 4


class Ollama(tracing.Case):
    def setUp(self):
        super().setUp()
        self.build = harness.ggml("ollama-0.24.0")

    def serve(self, program, *settings, traced=True, requests=1, **options):
        """Each request gets a runner of its own. Gives the report, and keeps the texts in self.texts."""
        tracer = self.command("trace", "--save", "run.trace", "--", build=None) if traced else []
        with ollama_server.serve(program, self.folder, self.environment(*settings), tracer) as server:
            server.create("tiny", harness.model(LAYERS, tokenizer=True))
            answers = [
                server.generate("tiny", TOKENS, num_thread=1, num_batch=32 << n, **options) for n in range(requests)
            ]
        self.log = server.log.read_text()
        self.texts = [answer["response"] for answer in answers]
        self.assertEqual([answer["eval_count"] for answer in answers], [TOKENS] * requests)
        return self.json("report", "run.trace", build=None) if (self.folder / "run.trace").exists() else None

    def graphs(self, report, requests=1):
        """ollama's own engine starts a token's graph early, and so may compute one that it does not use."""
        self.assertIn(report["run"]["graphs"], range(requests * TOKENS, requests * (TOKENS + 1) + 1))
        return report["run"]["graphs"]

    def layers(self):
        rows = self.json("report", "run.trace", "--by", "layer", build=None)["layers"]
        return {(row["layer"], row["target"]): row["runs"] for row in rows if row["runs"]}

    def gpu_package(self):
        """Laid out as the CUDA package is: one GPU module, and no CPU backend but the one inside the executable."""
        modules = self.folder / "lib/ollama/test"
        modules.mkdir(parents=True)
        (self.folder / "bin").mkdir()
        shutil.copy(harness.BUILD / "libggscope-test-backend-ollama.so", modules / "libggml-musa.so")
        cpu = next(path for end in ("x64", "armv8.0_1") for path in self.build.libraries.glob(f"ollama/*-cpu-{end}.so"))
        env = {"GGSCOPE_TEST_CPU": cpu, "GGSCOPE_TEST_NAMES": 1, "GGSCOPE_TEST_FUSE": 1, "GGSCOPE_TEST_HOST": "none"}
        env |= {"LD_LIBRARY_PATH": f"{cpu.parent}:{self.build.libraries}"}
        return shutil.copy(self.build.program("ollama"), self.folder / "bin"), env

    def test_on_the_cpu_with_runners_that_come_and_go(self):
        for engine, env in ollama_server.ENGINES.items():
            with self.subTest(engine):
                self.serve(self.build.program("ollama"), env, traced=False)
                untraced = self.texts
                report = self.serve(self.build.program("ollama"), env, requests=2)
                self.assertEqual(self.texts, untraced * 2)
                graphs = self.graphs(report, requests=2)
                self.assertEqual([process["count"] for process in report["run"]["processes"]], [2])
                self.assertGreater(self.log.count('msg="starting runner"'), 2)  # the others only looked for devices
                runs = table(report, "runs")
                self.assertEqual(runs["RMS_NORM", "CPU"], (graphs * (2 * LAYERS + 1),))
                self.assertEqual(tracing.untimed(report), [])
                self.assertEqual(report["warnings"], [])
                layers = self.layers()
                self.assertEqual({layer for layer, _ in layers}, {*range(LAYERS), None})
                self.assertEqual(layers[0, "CPU"], layers[1, "CPU"])

    def test_fallbacks_and_copies_beside_a_cpu_backend_that_is_inside_the_executable(self):
        program, package = self.gpu_package()
        for engine, env in ollama_server.ENGINES.items():
            with self.subTest(engine):
                report = self.serve(program, package, env, {"GGSCOPE_TEST_FAULT": "refuse:SWIGLU"})
                self.assertEqual(causes(report), {("SWIGLU", "unsupported"), ("GET_ROWS", "placement")})
                graphs = self.graphs(report)
                self.assertEqual(report["run"]["splits"], graphs * (2 + 2 * LAYERS))
                rows = table(report, "runs", "fused", "total_us")
                self.assertEqual(rows["GET_ROWS", "unobserved"], (1, 0, None))
                self.assertIn("their time is unseen", " ".join(report["notes"]))
                self.assertEqual(rows["GET_ROWS", "CPU"][0], graphs - 1)
                self.assertEqual(rows["SWIGLU", "CPU"][0], graphs * LAYERS)
                self.assertEqual(rows["MUL", "Test0"][:2], (graphs * (2 * LAYERS + 1),) * 2)
                self.assertEqual(tracing.untimed(report), [("GET_ROWS", "unobserved")])
                self.assertEqual([self.layers()[layer, "CPU"] for layer in range(LAYERS)], [graphs] * LAYERS)
                copies = {(row["from"], row["to"]): row for row in report["copies"]}
                self.assertEqual(copies["Test0", "CPU"]["count"], graphs * LAYERS * 2)  # the gate and its input
                self.assertGreaterEqual(copies["Test0", "host"]["bytes"], TOKENS * 512 * 4)  # the logits
                self.assertGreaterEqual(copies["CPU", "Test0"]["count"], TOKENS * LAYERS)

    def test_support_asks_about_the_whole_first_graph_and_ends_the_server(self):
        program, package = self.gpu_package()
        support = self.command("support", "--output", "json", "--", build=None)
        before = ["sh", "-c", 'exec "$@" > answers', "sh", *support]
        for engine, env in ollama_server.ENGINES.items():
            with self.subTest(engine):
                settings = self.environment(package, env, {"GGSCOPE_TEST_FAULT": "refuse:SWIGLU"})
                with ollama_server.serve(program, self.folder, settings, before) as server:
                    server.create("tiny", harness.model(LAYERS, tokenizer=True))
                    self.assertRaises(ConnectionError, server.generate, "tiny", 1)
                    self.assertEqual(server.process.wait(60), 0)  # or Ctrl-C could cut its answers short
                rows = json.loads((self.folder / "answers").read_text())["results"]
                answers = {(row["op_name"], row["supported"]) for row in rows if row["backend_name"] == "Test0"}
                # Neither the first of these nodes nor the last is in the split that the GPU gets first.
                self.assertLessEqual({("GET_ROWS", True), ("ROPE", True), ("SWIGLU", False)}, answers)

    def test_layers_that_were_left_on_the_cpu(self):
        program, package = self.gpu_package()
        for engine, env in ollama_server.ENGINES.items():
            with self.subTest(engine):
                report = self.serve(program, package, env, num_gpu=2)
                self.assertIn(("MUL_MAT", "placement"), causes(report))
                layers = self.layers()
                self.assertEqual({target for layer, target in layers if layer == 0}, {"CPU", "unobserved"})
                self.assertGreater(layers[LAYERS - 1, "Test0"], 5 * layers.get((LAYERS - 1, "CPU"), 0))

    def test_work_that_is_all_inside_the_executable_is_called_unseen(self):
        program, package = self.gpu_package()
        self.assertEqual(self.serve(program, package, num_gpu=0)["ops"], [])
        self.assertIn("whose work and time are unseen", self.log)

    def test_and_so_it_is_beside_a_runner_that_is_seen(self):
        program, package = self.gpu_package()
        tracer = self.command("trace", "--save", "run.trace", "--", build=None)
        with ollama_server.serve(program, self.folder, self.environment(package), tracer) as server:
            server.create("tiny", harness.model(LAYERS, tokenizer=True))
            for gpu_layers in (99, 0):
                server.generate("tiny", 1, num_thread=1, num_gpu=gpu_layers)
                report = self.json("report", "run.trace", build=None)
                self.assertEqual("inside its executable alone" in str(report["warnings"]), gpu_layers == 0)
                self.assertEqual("of the part that was recorded" in report["verdict"], gpu_layers == 0)


class Recording(tracing.Case):
    def test_cuda(self):
        """ollama 0.17's own engine on an H100: 9 graphs of a model with 22 layers, beside the benchmark's witness."""
        path = harness.FIXTURES / "gpu/h100-ollama-cuda.trace"
        peer = json.loads(path.with_suffix(".json").read_text())
        report = self.json("report", path, "--by", "layer", build=None)
        self.assertEqual(sum(row["launches"] or 0 for row in report["targets"]), peer["launches"])
        for op, peer_us in peer["total_us"].items():
            self.assertAlmostEqual(table(report, "total_us")[op, "CUDA0"][0], peer_us, delta=0.15 * peer_us, msg=op)
        runs = {row["layer"]: row["runs"] for row in report["layers"] if row["target"] == "CUDA0"}
        self.assertEqual([runs[layer] for layer in range(20)], [9 * 22] * 20)
