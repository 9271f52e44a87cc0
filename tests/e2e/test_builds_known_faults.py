"""Other versions' CPU backends fail only in ways that `verify` marks as known."""

import harness
import known_faults

# Cases of which some fail in that build, and not in the default one.
SELECTIONS = [
    ("llama-5649", ["--case", "FLASH_ATTN_EXT(hs=32,type_KV=f32)", "--case", "CONV_TRANSPOSE_2D(kernel_type=f32)"]),
    ("llama-6441", ["-o", "CPY,ROPE", "-p", "layout_dst=rows|layout=transposed"]),
    ("llama-7700", ["--quick", "-o", "CONV_TRANSPOSE_2D,LOG,MUL,POOL_1D,SQR"]),
    ("debian-0", ["-o", "CONV_2D_DW,SWIGLU_CLAMP"]),
    ("debian-1", ["-o", "SIGMOID_BACK"]),
    ("debian-1", ["--case", "LIGHTNING_INDEXER(layout=transposed)"]),
]


class EachBuild(known_faults.Case):
    def test_every_failure_is_known(self):
        for build, selection in SELECTIONS:
            if build not in (*harness.MATRIX, harness.builds.TESTER):
                continue
            with self.subTest(build):
                rows = self.csv("verify", "-b", "CPU", "--threads", 1, *selection, build=build, status=1)
                self.assertEqual([row["command"] for row in rows if row["command"] and not row["known"]], [])
                if build == "llama-6441":
                    self.check("CPU", "CPU before ggml 0.9.10", "--timeout", 5, build=build)
