"""ggscope verify on the real CPU, BLAS and Vulkan backends."""

import shlex

import harness

BAD_SUM = "SUM(type=f32,ne=[33,256,1,1],permute=[1,0,2,3])"
GOOD_SUM = "SUM(type=f32,ne=[33,256,1,1])"
ROW_OPS = ("NORM", "RMS_NORM", "L2_NORM", "SCALE")


def cases(*texts):
    return [word for text in texts for word in ("--case", text)]


class VerifyCase(harness.Case):
    def repeat(self, command, **options):
        """Runs a printed command as a shell would read it."""
        name, *words = shlex.split(command)
        self.assertEqual(name, "ggscope")
        return self.csv(*words, build=None, **options)


class Cpu(VerifyCase):
    def verify(self, *arguments, **options):
        return self.csv("verify", "-b", "CPU", *arguments, **options)

    def test_permuted_sum_is_wrong_and_its_command_repeats_it(self):
        bad, good = self.verify(*cases(BAD_SUM, GOOD_SUM), "--seed", 7, status=1)
        self.assertEqual((bad["result"], bad["target"], bad["reference"]), ("wrong", "CPU", "double"))
        self.assertGreater(float(bad["error"]), float(bad["tolerance"]))
        self.assertEqual((good["result"], good["command"]), ("pass", ""))
        self.assertLessEqual(float(good["error"]), float(good["tolerance"]))
        (again,) = self.repeat(bad["command"], status=1)
        self.assertEqual((again["error"], again["detail"]), (bad["error"], bad["detail"]))

    def test_inputs_follow_from_the_seed_and_not_from_earlier_cases(self):
        errors = [
            self.verify(*cases(*texts), "--seed", seed, status=1)[-1]["error"]
            for seed, texts in ((1, [BAD_SUM]), (1, [GOOD_SUM, "ADD", BAD_SUM]), (2, [BAD_SUM]))
        ]
        self.assertEqual(errors[0], errors[1])
        self.assertNotEqual(errors[0], errors[2])

    def test_a_pass_says_how_many_outputs_were_compared(self):
        texts = cases("SQR(ne=[10,5,1,1])", "MUL_MAT(type_a=f32,m=512,n=256,k=512)", "NORM(type=f16)")
        whole, large, crashed = self.verify(*texts, "--save", "run.csv", status=1)
        self.assertEqual((whole["result"], whole["compared"], whole["outputs"]), ("pass", "50", "50"))
        self.assertEqual((large["result"], large["outputs"]), ("pass", "131072"))
        self.assertIn(int(large["compared"]), range(1, 8192))
        self.assertEqual(int(large["compared"]) + int(large["checksummed"]), 131072)
        self.assertEqual((crashed["compared"], crashed["outputs"]), ("", ""))
        resumed = self.ggscope("verify", "-b", "CPU", *texts, "--resume", "run.csv", status=1).stdout
        self.assertIn(f" {large['compared']} of 131072, the rest by checksum ", resumed)
        self.assertIn("2 pass, 1 crash; 1 passed partly by checksum", resumed)
        (full,) = self.verify(*cases("MUL_MAT(type_a=f32,m=512,n=256,k=512)"), "--full")
        self.assertEqual((full["result"], full["compared"], full["checksummed"]), ("pass", "131072", "0"))

    def test_each_abort_costs_one_case_and_keeps_its_text(self):
        texts = [f"{op}(type={kind},ne=[64,5,4,3])" for op in ROW_OPS for kind in ("f16", "f32")]
        rows = self.verify(*cases(*texts), status=1)
        self.assertEqual([row["result"] for row in rows], ["crash", "pass"] * 4)
        for row in rows[::2]:
            self.assertRegex(row["detail"], r"^SIGABRT: ops\.cpp:\d+: fatal error$")
            self.assertEqual((row["supported"], row["series"]), ("1", ""))

    def test_the_catalogue_finds_those_faults_by_itself(self):
        rows = self.verify("-o", ",".join(("SUM", *ROW_OPS)), "-j", 2, status=1)
        found = {(row["op_name"], row["result"]) for row in rows}
        self.assertLessEqual({("SUM", "wrong"), *((op, "crash") for op in ROW_OPS)}, found)
        self.assertEqual(len({(row["op_name"], row["op_params"]) for row in rows}), len(rows))

    def test_quick_touches_every_op(self):
        rows = self.verify("--quick", status=None)
        claimed = self.csv("support", "-b", "CPU", "-o", ".*")
        self.assertEqual({row["op_name"] for row in rows}, {row["op_name"] for row in claimed})
        self.assertLess(len(rows), len(claimed) / 5)

    def test_the_cpu_is_not_passed_by_itself(self):
        harmless = "SUM(type=f32,ne=[33,5,4,3],permute=[0,2,1,3])"
        rows = self.verify(*cases(GOOD_SUM, harmless, BAD_SUM), "--reference", "cpu", status=1)
        judged = [(row["result"], row["reference"]) for row in rows]
        self.assertEqual(judged, [("unverified", ""), ("unverified", ""), ("wrong", "cpu")])

    def test_a_case_over_the_memory_limit_is_unverified_and_says_what_it_needs(self):
        (row,) = self.verify("--case", "SQR(type=f32,ne=[1024,1024,1,1])", "--memory-limit", "7M")
        self.assertEqual(
            (row["result"], row["detail"]), ("unverified", "over the memory limit: it needs --memory-limit 8M")
        )
        (row,) = self.verify("--case", "SQR(type=f32,ne=[1024,1024,1,1])", "--memory-limit", "8M")
        self.assertEqual(row["result"], "pass")
        (row,) = self.verify("--case", "SQR(type=f32,ne=[65536,65536,16,1])")
        self.assertEqual(row["result"], "unverified")

    def test_shrinking_keeps_the_symptom(self):
        (row,) = self.verify("--case", BAD_SUM, "--shrink", status=1)
        (small,) = self.verify("--case", f"SUM({row['shrunk_params']})", status=1)
        self.assertEqual(small["result"], "wrong")
        self.assertLess(int(small["bytes"]), 64)

    def test_the_console_groups_failures(self):
        rows = self.verify("-o", "RMS_NORM", status=1)
        crashes = sum(row["result"] == "crash" for row in rows)
        text = self.ggscope("verify", "-b", "CPU", "-o", "RMS_NORM", status=1).stdout
        self.assertRegex(text, rf"CPU: {len(rows)} cases: \d+ pass, .*{crashes} crash")
        self.assertRegex(text, r"RMS_NORM crash in \d+ cases")
        self.assertLess(text.count("--case"), crashes)
        listed = self.ggscope("verify", "-b", "CPU", "-o", "RMS_NORM", "--all", status=1).stdout
        self.assertEqual(listed.count("--case"), sum(bool(row["command"]) for row in rows))

    def test_json_has_rows_sums_and_the_build(self):
        document = self.json("verify", "-b", "CPU", *cases(BAD_SUM, GOOD_SUM), status=1)
        self.assertEqual([row["result"] for row in document["results"]], ["wrong", "pass"])
        self.assertEqual([(row["op_name"], row["pass"], row["wrong"]) for row in document["summary"]], [("SUM", 1, 1)])
        self.assertEqual(document["failures"][0]["command"], document["results"][0]["command"])
        self.assertEqual((document["ggml"]["commit"], document["complete"]), ("3c585b3", True))

    def test_bad_calls(self):
        for words, part in (
            (("-b", "CPUU"), "CPU"),
            (("-o", "ADDD"), "ADD"),
            (("--case", "ADD(ne=[1,"), "ne"),
            (("--case", "ADD(type=f17)"), "did you mean f16"),
            (("--case", "MUL_MAT(type_a=q4_0,k=33)"), "multiple of 32"),
            (("--timeout", "0"), "--timeout"),
            (("-j", "0"), "-j"),
            (("--seed", "x"), "--seed"),
        ):
            done = self.ggscope("verify", *words, status=2)
            self.assertIn(part, done.stderr)
            self.assertEqual(done.stdout, "")


class Accelerators(VerifyCase):
    def test_blas_is_seen_to_run_what_it_accepts(self):
        product, other = self.csv("verify", "-b", "BLAS", *cases("MUL_MAT(type_a=f16,m=64,n=64,k=64)", "ADD"))
        self.assertEqual((product["result"], product["target"], product["host"]), ("pass", "BLAS", "0"))
        self.assertEqual((other["result"], other["supported"], other["target"]), ("unsupported", "0", ""))

    def test_compiling_a_shader_is_not_a_hang(self):
        cold = harness.lavapipe() | {"MESA_SHADER_CACHE_DISABLE": "true"}
        case = "MUL_MAT(type_a=q4_K,type_b=f32,m=16,n=1,k=256)"
        (row,) = self.csv("verify", "-b", "vulkan", "--case", case, "--timeout", 0.2, env=cold)
        self.assertEqual((row["result"], row["target"]), ("pass", "Vulkan0"))
        self.assertIn("Mesa", row["driver"])
