"""The file of `verify --keep`, and `verify --replay`."""

import struct

import checking
import harness
from checking import llama, small
from harness import module

KEPT = harness.FIXTURES / "verify" / "kept-1.gguf"


class Replay(checking.Case):
    def results(self, *arguments, **options):
        return {row["backend_name"]: row["result"] for row in self.csv("verify", "--replay", *arguments, **options)}

    def test_nothing_is_written_unless_asked_for(self):
        env = {"TMPDIR": self.folder, "HOME": self.folder}
        self.ggscope("verify", "--", *small("rms_norm_back"), build=None, status=1, env=env)
        self.ggscope("verify", "--keep", "node.gguf", "--", *small("state"), build=None, env=env)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_fault_that_needs_its_inputs_repeats_and_shrinks(self):
        env = module("wrong:MUL_MAT", when="above:4.1")
        row = self.first_failure(llama(256, 0), "--keep", "node.gguf", env=env)
        self.assertIn("holds weights of the model and activations", self.summary)
        self.assertIn("--replay node.gguf", row["command"])
        self.ggscope("verify", "-b", "Test", "--case", f"MUL_MAT({row['op_params']})", env=env)  # seeded, it passes
        self.assertEqual(
            self.results("node.gguf", "-b", "Test,CPU", env=env, status=1), {"Test0": "wrong", "CPU": "pass"}
        )
        self.assertEqual(self.results("node.gguf", "-b", "CPU", build="llama-5649"), {"CPU": "pass"})

        options = ["-b", "Test", "--shrink", "--keep", "small.gguf", "--output", "md"]
        report = self.ggscope("verify", "--replay", "node.gguf", *options, env=env, status=1).stdout
        self.assertRegex(report, r"(?s)in graph 1 of a program.*A smaller case.*```.*--replay node.gguf")
        self.assertLess((self.folder / "small.gguf").stat().st_size, (self.folder / "node.gguf").stat().st_size / 4)
        self.assertEqual(self.results("small.gguf", "-b", "Test", env=env, status=1), {"Test0": "wrong"})

    def test_a_group_is_shrunk_for_a_bug_report(self):
        env = module("wrong:FUSED", fuse=1)
        self.first_failure(llama(), "--keep", "group.gguf", "--shrink", "--output", "md", env=env)
        self.assertRegex(self.summary, r"(?s)# First failure: .*A smaller case.*```.*FUSED\(RMS_NORM\(dst=f32\[1\]")
        self.assertEqual(self.results("group.gguf", "-b", "Test", env=env, status=1), {"Test0": "wrong"})
        self.assertEqual(self.results("group.gguf", "-b", "Test", env=module("wrong:FUSED")), {"Test0": "pass"})

    def test_views_of_a_cache(self):
        for fault, when in (("wrong:SET_ROWS", "token:2"), ("wrong:MUL_MAT", "name:kqv-1,token:2")):
            self.first_failure(llama(), "--keep", "node.gguf", env=module(fault, when=when))
            results = self.results("node.gguf", "-b", "Test,CPU", env=module(fault), status=1)
            self.assertEqual(results, {"Test0": "wrong", "CPU": "pass"})

    def test_a_file_of_version_1_keeps_its_values_and_ggml_reads_it(self):
        (row,) = self.csv("verify", "--replay", KEPT, "-b", "CPU", status=1)
        self.assertIn("is -3.997602 and should be 0.0007995202", row["detail"])
        self.first_failure(small("flash_attention"), "--keep", "node.gguf")
        self.assertEqual(self.execute([*small("read_gguf"), "node.gguf"]).stdout, "3 tensors\n")

    def test_a_fused_gate_and_value_that_are_both_near_zero(self):
        """From a run on CUDA, where the product of their two errors was once taken for a fault."""
        kept = harness.FIXTURES / "verify" / "gate-near-zero.gguf"
        self.assertEqual(self.results(kept, "-b", "Test", env=module("erase:MUL_MAT")), {"Test0": "pass"})
        faulty = module("erase:MUL_MAT,wrong:SWIGLU")
        self.assertEqual(self.results(kept, "-b", "Test", env=faulty, status=1), {"Test0": "wrong"})

    def test_a_replay_that_no_device_computes_is_an_error(self):
        env = module("refuse:*")
        done = self.ggscope("verify", "--replay", KEPT, "-b", "Test", env=env, status=2)
        self.assertIn("was not replayed: each device refused it", done.stderr)
        results = self.results(KEPT, "-b", "Test,CPU", env=env, status=1)
        self.assertEqual(results, {"Test0": "unsupported", "CPU": "wrong"})

    def test_damaged_files(self):
        good = KEPT.read_bytes()
        version = good.index(b"ggscope.format_version") + len("ggscope.format_version") + 4
        kind = good.index(b"0.src0") + len("0.src0") + 4 + 32
        for why, data in {
            "not a GGUF file": b"",
            "not one that `verify --keep` wrote": harness.model().read_bytes(),
            "format version 2": good[:version] + struct.pack("<I", 2) + good[version + 4 :],
            "cut short": good[:200],
            "cut short in its tensor": good[:-20],
            "more than 512 tensors": good[:8] + struct.pack("<Q", 1 << 60) + good[16:],
            "more than 1024 keys": good[:16] + struct.pack("<Q", 1 << 60) + good[24:],
            "another type": good[:kind] + struct.pack("<I", 9999) + good[kind + 4 :],
            "no input of this case": good.replace(b"0.src1", b"7.src1"),
            "cannot replay bad.gguf": good.replace(b"dst=f32[4]", b"dst=f32[[["),
        }.items():
            with self.subTest(why):
                (self.folder / "bad.gguf").write_bytes(data)
                self.assertIn(why, self.ggscope("verify", "--replay", "bad.gguf", "-b", "CPU", status=2).stderr)
