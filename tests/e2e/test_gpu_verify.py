"""ggscope verify on a real GPU. GGSCOPE_TEST_GPU names the prefix of a Vulkan or CUDA build."""

import os

import harness
from test_verify import cases


class Gpu(harness.Case):
    def test_sound_cases_pass_on_the_device(self):
        if not os.environ.get("GGSCOPE_TEST_GPU"):
            self.skipTest("GGSCOPE_TEST_GPU is not set")
        ggml = ("--ggml", os.environ["GGSCOPE_TEST_GPU"])
        kept = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "GGML_VK_VISIBLE_DEVICES", "GGSCOPE_CUPTI")
        options = {"build": None, "env": {name: os.environ.get(name) for name in kept}}
        devices = self.json(*ggml, "devices", **options)["devices"]
        name = next(device["name"] for device in devices if device["type"] in ("gpu", "igpu"))
        texts = cases(
            "NORM(eps=0.000001)",
            "NORM(eps=0.1)",  # differs from the last in a parameter alone, which a replayed CUDA graph would miss
            "ADD(ne=[64,5,4,3],nf=3)",
            "MUL(after=rms_norm)",
            "MUL_MAT(type_a=q8_0,m=16,n=1,k=256)",
        )
        rows = self.csv(*ggml, "verify", "-b", name, *texts, **options)
        self.assertEqual([(row["result"], row["target"]) for row in rows], [("pass", name)] * 5)
