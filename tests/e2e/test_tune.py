"""`ggscope tune` on the CPU, on lavapipe, and on a backend that is faulty on purpose."""

import os
import subprocess

import harness
from harness import module

SHAPE = "w=6,h=6,ic=3,oc=4,k=3"
ATTENTION = "head=32,heads=2,q=3,kv=1024,mask=1"


def outcomes(choice):
    return [candidate["outcome"] for candidate in choice["candidates"]]


class Case(harness.Case):
    def tune(self, *arguments, family="conv2d", shape=SHAPE, device="CPU", **options):
        words = ["tune", family, "--shape", shape, "-b", device, "--threads", 1, *arguments]
        return self.json(*words, **options)["choices"][0]

    def with_fault(self, faults, *arguments, **options):
        return self.tune(*arguments, device="Test0", env=module(faults), **options)


class Choosing(Case):
    def test_each_family_is_validated_and_timed(self):
        rows = [
            ("conv2d", "w=9,h=7,ic=3,oc=5,k=3x2,n=2,stride=2x1,dilation=1x2,type=f32", ["im2col", "direct"]),
            ("conv3d", "w=5,h=6,d=4,ic=2,oc=3,k=3,n=2,pad=1x1x0", ["im2col", "direct"]),
            ("flash-attn", "head=64,heads=4,q=3,kv=20,kv_heads=2,v_head=32,n=2,type=q8_0,mask=1", ["plain", "flash"]),
            ("flash-attn", "head=32,heads=2,q=1,kv=64,kv_cache=1", ["plain", "flash"]),
        ]
        for family, shape, names in rows:
            choice = self.tune(family=family, shape=shape)
            self.assertEqual((choice["family"], choice["shape"], choice["device"]), (family, shape, "CPU"))
            self.assertEqual([(c["name"], c["valid"]) for c in choice["candidates"]], [(n, True) for n in names])
            self.assertTrue(all(c["median_us"] > 0 and c["memory_bytes"] > 0 for c in choice["candidates"]))
            self.assertIn(choice["choice"], names)

    def test_on_lavapipe(self):
        choice = self.tune("--time-limit", 0.001, device="vulkan", env=harness.lavapipe())  # stored, however busy
        self.assertEqual((choice["device"], outcomes(choice)), ("Vulkan0", ["valid", "valid"]))
        self.assertIn("Mesa", self.json("tune", "--list")["choices"][0]["driver"])
        choice = self.tune(
            "--mode", "on", family="conv3d", shape=SHAPE + ",d=3", device="vulkan", env=harness.lavapipe()
        )
        self.assertEqual((choice["choice"], outcomes(choice)), ("im2col", ["not-run", "unsupported"]))

    def test_outputs_that_vulkan_leaves_out_are_told_from_wrong_ones(self):
        # With 256-bit vectors, lavapipe's product for this shape writes only some of its outputs.
        choice = self.tune(shape="w=2,h=2,ic=80,oc=80,k=3", device="vulkan", env=harness.lavapipe())
        im2col = choice["candidates"][0]
        self.assertRegex(im2col["detail"] or im2col["outcome"], "^valid$|were not written")
        self.assertTrue(im2col["valid"] or choice["choice"] == "direct")

    def test_the_faster_one_is_chosen_and_compiling_does_not_count(self):
        choice = self.with_fault("slow:IM2COL:60,compile:CONV_2D:400", "--no-cache")
        self.assertEqual((choice["choice"], choice["basis"]), ("direct", "faster"))
        self.assertGreater(choice["compile_ms"], 300)
        self.assertEqual(self.with_fault("slow:CONV_2D:60", "--no-cache")["choice"], "im2col")
        choice = self.with_fault("slow:IM2COL:60,slow:CONV_2D:30", "--min-gain", 90)
        self.assertEqual(choice["basis"], "no-gain")

    def test_modes_other_than_auto_run_no_kernel(self):
        def choose(mode, backend, fault="abort:*"):
            return self.tune("--mode", mode, device="Test0", env=module(fault, backend=backend))

        self.assertEqual(choose("on", "Test")["choice"], "direct")
        self.assertEqual(choose("on", "Test", "refuse:CONV_2D")["choice"], "im2col")
        self.assertEqual(choose("off", "Test")["candidates"][0]["valid"], None)
        self.assertEqual(choose("supported", "OpenCL")["choice"], "direct")
        self.assertEqual(choose("supported", "OpenCL", "refuse:CONV_2D")["choice"], "im2col")
        for backend, why in (("CUDA", "scalar loop"), ("Test", "no rule")):
            choice = choose("supported", backend)
            self.assertEqual(choice["choice"], "im2col")
            self.assertIn(why, choice["why"])

    def test_a_memory_limit_rules_a_candidate_out(self):
        choice = self.with_fault("abort:IM2COL", "--memory-limit", "1K")
        self.assertEqual((choice["choice"], outcomes(choice)), ("direct", ["over-limit", "valid"]))

    def test_stated_sets_and_the_verdict(self):
        document = self.json("tune", "--mode", "on", env=module())
        sources = {(verdict["device"], verdict["family"]): verdict["source"] for verdict in document["verdicts"]}
        self.assertEqual(len(sources), 6)
        self.assertEqual((sources["Test0", "conv3d"], sources["CPU", "conv3d"]), ("real", "small"))

        words = ["tune", "conv2d", "-b", "cpu", "--threads", 1, "--shape", SHAPE, "--shape", SHAPE + ",n=2"]
        self.assertRegex(self.ggscope(*words).stdout, r"(?s)conv2d on CPU.*With one switch for all of these: ")
        document = self.json(*words)
        total = sum(choice["candidates"][0]["median_us"] for choice in document["choices"])
        self.assertAlmostEqual(document["verdicts"][0]["candidates"][0]["median_us"] / total, 1, places=5)
        self.assertEqual([row["candidate"] for row in self.csv(*words)], ["im2col", "direct"] * 2)

    def test_threads_follow_the_processors_and_a_surplus_is_warned_of(self):
        pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
        words = [*pinned, *self.command("tune", "conv2d", "-b", "cpu", "--shape", SHAPE)]
        self.assertEqual(self.execute(words).stderr, "")
        self.assertEqual(self.json("tune", "--list")["choices"][0]["threads"], 1)
        done = self.execute([*words, "--threads", 0, "--memory-limit", 1])
        self.assertIn("4 threads are more than the processors available (1)", done.stderr)

    def test_bad_calls(self):
        rows = [
            (["conv2"], "did you mean conv2d"),
            (["--shape", SHAPE], "needs its family"),
            (["conv2d", SHAPE], "put --shape before"),
            (["conv2d", "--shape", "w=4"], "h is missing"),
            (["conv2d", "-b", "nothing"], "nothing"),
            (["conv2d", "--memory-limit", "lots"], "such as 512M"),
            (["--list", "--clear"], "cannot go with"),
            (["--workload", "absent.trace"], "absent.trace"),
        ]
        for words, message in rows:
            done = self.ggscope("tune", *words, status=2)
            self.assertIn(message, done.stderr)
            self.assertEqual(done.stdout, "")


class Faults(Case):
    def test_a_bad_alternative_is_off_however_fast(self):
        rows = [
            ("wrong", "wrong", "are wrong"),
            ("element", "wrong", "1 of "),
            ("nan", "wrong", "NaN"),
            ("unwritten", "wrong", "not written"),
            ("abort", "crashed", "SIGABRT"),
            ("segv", "crashed", "SIGSEGV"),
            ("refuse", "unsupported", "CONV_2D is refused"),
            ("fail", "failed", "status"),
        ]
        for fault, outcome, why in rows:
            with self.subTest(fault):
                choice = self.with_fault(f"slow:IM2COL:6,{fault}:CONV_2D", "--no-cache")
                self.assertEqual((choice["choice"], outcomes(choice)), ("im2col", ["valid", outcome]))
                self.assertIn(why, choice["why"])

    def test_a_wrong_default_gives_way(self):
        for fault in ("wrong:MUL_MAT", "unwritten:MUL_MAT", "unwritten:CONT", "nan:CONT", "abort:IM2COL"):
            with self.subTest(fault):
                choice = self.with_fault(f"slow:CONV_2D:6,{fault}", "--no-cache")
                self.assertEqual((choice["choice"], choice["candidates"][0]["valid"]), ("direct", False))
                self.assertIn(
                    "only direct is " + ("left" if outcomes(choice)[0] == "crashed" else "right"), choice["why"]
                )

    def test_wrong_attention_is_caught_with_many_keys(self):
        for fault, expected in (("wrong:FLASH_ATTN_EXT", ["valid", "wrong"]), ("wrong:SOFT_MAX", ["wrong", "valid"])):
            choice = self.with_fault(fault, "--no-cache", family="flash-attn", shape=ATTENTION)
            self.assertEqual(outcomes(choice), expected)

    def test_neither_right_is_loud_and_stays_so(self):
        for _ in range(2):
            done = self.ggscope("tune", "conv2d", "--shape", SHAPE, "-b", "test", env=module("nan:*"), status=1)
            self.assertIn("NO CANDIDATE IS RIGHT", done.stderr)
        self.assertEqual(outcomes(self.with_fault("abort:*", "--no-cache", status=1)), ["crashed", "crashed"])

    def test_a_hang_is_ended(self):
        choice = self.with_fault("sleep:CONV_2D", "--timeout", 2)
        self.assertEqual((choice["choice"], outcomes(choice)), ("im2col", ["valid", "hung"]))

    def test_passing_failures_are_off_and_not_remembered(self):
        for fault, words in (("alloc:*:2000", []), ("fail:MUL_MAT", []), ("sleep:IM2COL", ["--timeout", 2])):
            choice = self.with_fault(fault, *words)
            self.assertEqual((choice["choice"], choice["basis"], choice["cached"]), ("im2col", "incomplete", False))
        self.assertEqual(self.json("tune", "--list")["choices"], [])
        choice = self.tune(shape="w=100000,h=100000,ic=16,oc=16,k=3")
        self.assertEqual((choice["choice"], outcomes(choice)), ("im2col", ["no-memory", "no-memory"]))

    def test_running_out_of_time_is_off_until_there_is_more(self):
        for cached in (False, True):
            choice = self.with_fault("slow:IM2COL:60", "--time-limit", 0.05)
            self.assertEqual((choice["choice"], choice["cached"]), ("im2col", cached))
            self.assertIn("time limit", choice["why"])
        self.assertEqual(self.with_fault("slow:IM2COL:60")["choice"], "direct")
        self.assertEqual(len(self.json("tune", "--list")["choices"]), 1)

    def test_a_crash_costs_only_its_own_shape(self):
        words = ["--shape", SHAPE, "--shape", SHAPE + ",n=8", "--shape", SHAPE + ",n=2"]
        choices = self.json("tune", "conv2d", "-b", "test", *words, env=module("segv:CONV_2D:1000"))["choices"]
        self.assertEqual([outcomes(choice)[1] for choice in choices], ["valid", "crashed", "valid"])


class Remembering(Case):
    def test_a_cached_choice_stays_put_and_runs_no_kernel(self):
        self.assertEqual(self.with_fault("slow:IM2COL:60")["choice"], "direct")
        choice = self.with_fault("abort:*")
        self.assertEqual((choice["choice"], choice["cached"]), ("direct", True))
        self.assertEqual(self.with_fault("slow:CONV_2D:60", "--retune")["choice"], "im2col")
        self.assertEqual(self.with_fault("abort:*")["choice"], "im2col")
        self.assertFalse(self.tune(device="Test0", env=module(description="another"))["cached"])

    def test_list_and_clear(self):
        self.tune()
        self.tune(family="conv3d", shape=SHAPE + ",d=3")
        self.assertIn(SHAPE, (self.folder / "cache/ggscope/tune.txt").read_text())
        self.assertRegex(self.ggscope("tune", "--list", build=None).stdout, r"(?s)CPU: .*conv3d .*2 choices in ")
        self.assertEqual(self.json("tune", "conv3d", "--clear", build=None)["removed"], 1)
        self.assertEqual([row["shape"] for row in self.csv("tune", "--list", build=None)], [SHAPE])
        self.ggscope("tune", "--clear", build=None)
        self.assertFalse(self.tune()["cached"])

    def test_a_damaged_or_read_only_cache_costs_a_retune_and_a_warning(self):
        cache = self.folder / "tuned.txt"
        words = ["tune", "conv2d", "-b", "cpu", "--threads", 1, "--cache", cache, "--shape"]
        cache.write_bytes(b"\0\xff garbage")
        self.assertIn("is not a tune cache, so it is left alone", self.ggscope(*words, SHAPE).stderr)
        self.assertEqual([path.read_bytes() for path in self.folder.glob("tuned*")], [b"\0\xff garbage"])
        damaged = b"ggscope tune cache, version 1\n\0\xff garbage"
        cache.write_bytes(damaged)
        self.assertIn("copied to *.damaged", self.ggscope(*words, SHAPE).stderr)
        self.assertEqual((self.folder / "tuned.txt.damaged").read_bytes(), damaged)
        cache.write_bytes(b"\xef\xbb\xbf" + cache.read_bytes().replace(b"\n", b" \r\n"))
        cache.chmod(0o444)
        done = self.ggscope(*words, SHAPE)
        self.assertEqual((done.stderr, "(cached)" in done.stdout), ("", True))
        self.assertIn("read-only", self.ggscope(*words, SHAPE + ",n=2").stderr)
        self.assertIn("not a regular file", self.ggscope(*words[:-2], self.folder, "--shape", SHAPE).stderr)

    def test_commands_at_once_lose_no_entry(self):
        words = [
            self.command("tune", "conv2d", "-b", "cpu", "--threads", 1, "--shape", f"{SHAPE},n={n}") for n in "1234"
        ]
        children = [subprocess.Popen(each, env=self.environment(), stdout=subprocess.DEVNULL) for each in words]
        self.assertEqual([child.wait() for child in children], [0] * 4)
        self.assertEqual(len(self.json("tune", "--list")["choices"]), 4)
