"""What must hold of ggscope however it reached the user."""

import json
import os

import harness

CONSUMER = harness.ROOT / "tests/consumer"
JOBS = str(os.cpu_count() or 1)


class Case(harness.Case):
    def check_three_jobs(self, program):
        build = harness.ggml()

        def output(*arguments):
            return self.execute([program, "--ggml", build.prefix, *arguments]).stdout

        (self.folder / "ops.csv").write_text(output("support", "-o", "ADD", "--output", "csv"))
        table = json.loads(output("table", "ops.csv", "--output", "json"))
        self.assertEqual(table["ops"]["ADD"]["BLAS"]["status"], "none")
        self.assertGreater(table["ops"]["ADD"]["CPU"]["supported"], 0)
        self.assertIn('"pass"', output("verify", "-b", "CPU", "--case", "ADD", "--output", "csv"))

        bench = [build.program("llama-bench"), "-m", harness.model(), "-p", "0", "-n", "2", "-r", "1", "-t", "1"]
        output("trace", "--save", "run.trace", "--", *bench)
        rows = json.loads(output("report", "run.trace", "--output", "json"))["ops"]
        self.assertIn(("MUL_MAT", "CPU"), [(row["op"], row["target"]) for row in rows])

        tuned = json.loads(
            output("tune", "conv2d", "-b", "CPU", "--shape", "w=8,h=8,ic=4,oc=4,k=3", "--output", "json")
        )
        self.assertEqual([candidate["valid"] for candidate in tuned["choices"][0]["candidates"]], [True, True])

    def check_preloaded_parts(self, program):
        """The two commands that load libraries of their own into a program, and perf."""
        bench = [
            harness.ggml().program("llama-bench"),
            "-m",
            harness.model(),
            "-p",
            "0",
            "-n",
            "1",
            "-r",
            "1",
            "-t",
            "1",
        ]
        self.execute([program, "verify", "--save", "checked.csv", "--", *bench])
        self.assertRegex((self.folder / "checked.csv").read_text(), r'"MUL_MAT".*"pass"')
        (self.folder / "checked.csv").unlink()
        self.assertIn("libggscope-apply.so", self.execute([program, "run", "--", "cat", "/proc/self/maps"]).stdout)
        timed = ["perf", "-b", "CPU", "--case", "ADD", "--threads", "1", "--time", "0.001", "--output", "json"]
        done = self.execute([program, "--ggml", harness.ggml().prefix, *timed])
        self.assertGreater(json.loads(done.stdout)["results"][0]["median_us"], 0)

    def check_consumer(self, program, env=None):
        done = self.execute([program, harness.ggml().libraries / "libggml.so"], env=env)
        self.assertRegex(done.stdout, r"^(direct|im2col), valid: 1\n$")

    def check_cmake_consumer(self, *definitions):
        self.execute(["cmake", "-S", CONSUMER, "-B", "consumer", *definitions])
        self.execute(["cmake", "--build", "consumer", "-j", JOBS, "--target", "with_shared", "with_static"])
        self.check_consumer("consumer/with_shared")
        self.check_consumer("consumer/with_static")
