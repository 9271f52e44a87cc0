"""`tune --workload` gives no advice that the trace contradicts."""

import re

import harness
from harness import module
from test_run import GUEST


class Case(harness.Case):
    def advise(self, device, *words, env=None):
        return self.json("tune", "--workload", "run.trace", "-b", device, *words, env=env)

    def trace(self, *words, env=None):
        self.ggscope("trace", "--save", "run.trace", *words, env=env)


class Masks(Case):
    def shapes(self, *words, env=None):
        bench = [harness.ggml().program("llama-bench"), "-m", harness.model(), "-r", 1, "-t", 1, "--no-warmup"]
        self.trace("--counts", "--", *bench, *words, env=env)
        return [choice["shape"] for choice in self.advise("cpu", "--mode", "off")["choices"]]

    def test_the_open_keys_are_recorded_on_the_cpu_and_on_the_way_to_a_gpu(self):
        for env in (None, module()):
            for flash in (0, 1):
                with self.subTest(gpu=bool(env), flash=flash):
                    prompt, generation = self.shapes("-p", 96, "-n", 9, "-fa", flash, env=env)
                    self.assertRegex(prompt, r"q=96,kv=256,.*mask=1,open=49,")
                    self.assertRegex(generation, r"q=1,kv=256,.*mask=1,open=5,")

    def test_keys_and_values_of_different_types(self):
        for words, types in ((["-ctk", "q8_0"], "type=q8_0,v_type=f16"), (["-ctv", "q4_0", "-fa", 1], "v_type=q4_0")):
            (shape,) = self.shapes("-p", 0, "-n", 1, *words)
            self.assertRegex(shape, rf"\d,{types},mask=1")
            choice = self.json("tune", "attention", "-b", "cpu", "--threads", 1, "--shape", shape)["choices"][0]
            self.assertEqual([candidate["valid"] for candidate in choice["candidates"]], [True, True])
            self.assertEqual(choice["family"], "flash-attn")

    def test_a_nearly_empty_cache_is_no_reason_to_leave_flash_attention(self):
        bench = [harness.ggml().program("llama-bench"), "-m", harness.model(), "-r", 1, "-t", 1]
        self.trace("--", *bench, "-p", 0, "-n", 8, "-fa", 1)
        document = self.advise("cpu")
        (choice,), (verdict,) = document["choices"], document["verdicts"]
        self.assertEqual((choice["choice"], verdict["choice"], verdict["saved_us"]), ("flash", "flash", 0))
        self.assertEqual(document["settings"]["threads"], 1)

        # The probe's time follows the key. With one thread it is processor time, which a busy machine leaves alone.
        full = re.sub(r"open=\d+", "open=256", choice["shape"])
        slower = self.json("tune", "attention", "-b", "cpu", "--threads", 1, "--shape", full)["choices"][0]
        self.assertGreater(slower["candidates"][1]["median_us"], 2 * choice["candidates"][1]["median_us"])


class Agreement(Case):
    def test_a_probe_that_the_trace_bears_out_promises_no_more_than_it_spent(self):
        self.trace("--", GUEST, "Test0", "usual", "usual", env=module("slow:IM2COL:60"))
        document = self.advise("Test0", env=module("slow:IM2COL:150"))
        (choice,), (verdict,) = document["choices"], document["verdicts"]
        self.assertEqual((choice["choice"], choice["agrees"], choice["advised"]), ("direct", True, True))
        self.assertAlmostEqual(verdict["traced_us"], 2 * choice["traced_run_us"]["im2col"], delta=1)
        self.assertTrue(0.9 * verdict["traced_us"] < verdict["saved_us"] <= verdict["traced_us"], verdict)

    def test_one_that_it_contradicts_gives_no_advice_and_is_not_kept(self):
        self.trace("--", GUEST, "Test0", *["usual"] * 8, env=module())
        probing = module("slow:IM2COL:100,slow:CONV_2D:50")
        document = self.advise("Test0", env=probing)
        (choice,), (verdict,) = document["choices"], document["verdicts"]
        self.assertEqual((choice["choice"], choice["agrees"], choice["advised"]), ("im2col", False, False))
        self.assertRegex(choice["why"], r"^no advice: im2col took .* in the trace and 1\d\d ms in the probe")
        self.assertEqual((verdict["advised"], verdict["saved_us"], verdict["saved_by_switch_us"]), (False, 0, 0))
        self.assertEqual(self.json("tune", "--list")["choices"], [])

    def test_a_wrong_candidate_is_left_whatever_the_times(self):
        self.trace("--", GUEST, "Test0", "usual", env=module("slow:IM2COL:60"))
        (choice,) = self.advise("Test0", env=module("wrong:MUL_MAT"))["choices"]
        self.assertEqual((choice["choice"], choice["advised"]), ("direct", True))

    def test_another_device_cannot_be_checked(self):
        self.trace("--", GUEST, "CPU", "usual")
        done = self.ggscope("tune", "--workload", "run.trace", "-b", "Test0", env=module("slow:IM2COL:60"))
        self.assertIn("no times on this device to check", done.stdout)
        (verdict,) = self.advise("Test0", env=module())["verdicts"]
        self.assertTrue(0 < verdict["saved_us"] <= verdict["traced_us"], verdict)
