"""The commands in docs/known-faults.md fail in the way that the page says, and `verify` marks them with its ids."""

import re

import harness
import known_faults
from known_faults import PAGE, ROW, listed_faults


class KnownFaults(known_faults.Case):
    def test_cpu(self):
        self.check("CPU")
        self.check("CPU", "CPU in ggml 1.1.1", build="debian-1")

    def test_vulkan(self):
        # A sanitized ggscope loads the system's libstdc++, in which this build's std::cerr crashes before the abort.
        (self.folder / "libstdc++.so.6").symlink_to(harness.ggml().libraries / "libstdc++.so.6")
        env = harness.lavapipe() | ({"LD_LIBRARY_PATH": self.folder} if harness.SANITIZED else {})
        self.check("Vulkan", env=env)
        for case, name in (
            ("GET_ROWS(layout=offset)", "vulkan-offset-abort"),  # it words its assertion unlike the other ops
            ("MUL_MAT_ID(n_mats=4,n_used=2,m=32,n=17,layout_b=rows)", "vulkan-expert-gaps"),
        ):
            plain = env | {"GGML_VK_DISABLE_COOPMAT2": "1"}  # whatever a later Mesa offers
            (row,) = self.csv("verify", "-b", "Vulkan", "--case", case, env=plain, status=1)
            self.assertEqual(row["known"], name)

    def test_wrong_results_that_need_a_gpu_are_recognised(self):
        """On a backend with that name, which gets everything wrong."""
        mended = {"cuda-latent-offset"}  # before the version that this backend is loaded into
        for backend, heading in [("CUDA", "CUDA"), ("Vulkan", "Vulkan on an H200")]:
            faults = {name: words[-1] for name, allowed, words in listed_faults(heading) if "wrong" in allowed}
            for fault, is_overflow in (("unwritten:*", False), ("nan:*", True)):
                chosen = {name: case for name, case in faults.items() if ("values=large" in case) == is_overflow}
                words = [word for case in chosen.values() for word in ("--case", case)]
                rows = self.csv("verify", "-b", "Test0", *words, env=harness.module(fault, backend=backend), status=1)
                self.assertEqual([row["known"] for row in rows], ["" if name in mended else name for name in chosen])

    def test_a_product_that_is_wrong_only_after_another_is_recognised(self):
        env = harness.module("stale:ADD", backend="CUDA")
        rows = self.csv("verify", "-b", "Test0", "--case", "ADD", "--case", "MUL_MAT(type_a=q4_K)", env=env, status=1)
        self.assertEqual([row["known"] for row in rows], ["", "cuda-graph-update"])

    def test_the_page_and_the_table_have_the_same_faults(self):
        table = (harness.ROOT / "src/verify/known.def").read_text()
        rows = {(name, kind.lower()) for kind, name in re.findall(r'^([A-Z]+)\("([\w-]+)"', table, re.MULTILINE)}
        self.assertEqual(sorted(rows), sorted(row[:2] for row in ROW.findall(PAGE)))
        self.assertEqual(len(rows), len(re.findall(r"\| (wrong|crash|timeout) \|", PAGE)))

    def test_every_failure_of_a_healthy_cpu_is_known(self):
        """Of every op's cases, a few; and all those of some ops that fail in several ways."""
        for selection in (["--quick"], ["-o", "CLAMP,CONV_2D_DW,CPY,POOL_2D,SET,SUB"]):
            rows = self.csv("verify", "-b", "CPU", "--threads", 1, *selection, status=1)
            failures = [row for row in rows if row["result"] in ("wrong", "crash", "timeout")]
            self.assertGreater(len(failures), 20)
            self.assertEqual([row["command"] for row in failures if not row["known"]], [])

    def test_innermost_channels_are_no_fault_of_strides(self):
        cases = ("CONV_2D_DW(cwhn=1,type_kernel=f16)", "CONV_2D_DW(cwhn=1)", "CONV_2D_DW(layout_kernel=rows)")
        words = [word for case in cases for word in ("--case", case)]
        for backend, f16 in (("CPU", "cpu-16-bit-as-f32"), ("CUDA", ""), ("Vulkan", "")):
            env = harness.module("unwritten:*", backend=backend)
            rows = self.csv("verify", "-b", "Test0", *words, env=env, status=1)
            self.assertEqual([row["known"] for row in rows], [f16, "", f"{backend.lower()}-strides-ignored"])

    def test_a_fault_of_another_kind_is_not_known(self):
        """On a backend that calls itself Vulkan, whose GROUP_NORM is known to be wrong for a short last group."""
        short, even = (f"GROUP_NORM(ne=[5,7,{channels},1],num_groups=4)" for channels in (11, 12))

        def marks(fault, backend="Vulkan"):
            env = harness.module(fault, backend=backend)
            rows = self.csv("verify", "-b", "Test0", "--case", short, "--case", even, env=env, status=1)
            return [row["known"] for row in rows]

        self.assertEqual(marks("wrong:*"), ["vulkan-short-group", ""])
        self.assertEqual(marks("abort:*"), ["", ""])
        self.assertEqual(marks("wrong:*", "Test"), ["", ""])
