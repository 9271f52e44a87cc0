"""What `make demo` does on machines that have something other than the usual."""

import os
import re
import shutil
import sys

import harness


class Demo(harness.Case):
    def demo(self, status=0, **settings):
        """Runs it with a build folder and a .deps of its own, and a PATH without conda or llama.cpp."""
        for name in ("build", "bin"):
            (self.folder / name).mkdir(exist_ok=True)
        (self.folder / "build/ggscope").symlink_to(harness.PROGRAM)
        (self.folder / "bin/ldd").symlink_to(shutil.which("ldd"))
        env = {"GGSCOPE_BUILD": "build", "GGSCOPE_DEPS": "deps", "PATH": self.folder / "bin"}
        env |= {"MAMBA_EXE": None, "CONDA_EXE": None, "OMP_WAIT_POLICY": "passive"} | settings
        return self.execute([sys.executable, "-B", harness.ROOT / "tools/demo.py"], status=status, env=env)

    def test_it_stays_on_a_ggml_that_has_no_llama_bench(self):
        path = os.pathsep.join([str(self.folder / "bin"), str(harness.ggml().prefix / "bin")])
        shown = self.demo(GGSCOPE_GGML=harness.ggml("ollama-0.24.0").prefix, PATH=path).stdout
        self.assertRegex(shown, r"\nCPU +ADD +full ")
        self.assertIn("No llama-bench uses this ggml", shown)
        self.assertRegex(shown, r"\nIM2COL +CPU +[1-9]")
        self.assertRegex(shown, r"\nCPU: \d+ cases: [1-9]\d* pass")
        self.assertFalse((self.folder / "deps").exists())

    def test_it_traces_the_builds_own_llama_bench(self):
        shown = self.demo(GGSCOPE_GGML=harness.ggml("llama-5649").prefix).stdout
        self.assertIn("llama-5649/bin/llama-bench", shown)
        slow, wrong, supported = re.split(r"\n== \d\. .*", shown)[1:]
        self.assertRegex(slow, r"\nROPE +CPU +[1-9]")
        self.assertIn("not finite, first in: MUL_MAT ffn_up-1 (layer 1)", wrong)
        self.assertRegex(supported, r"\nCPU +FLASH_ATTN_EXT +full ")
        found = self.execute(["sh", "-c", ". build/demo/env.sh && command -v ggscope"]).stdout
        self.assertEqual(found, f"{self.folder.resolve()}/build/ggscope\n")

    def test_without_ggml_or_conda_it_says_in_two_lines_what_to_install(self):
        if self.ggscope("devices", build=None, env={"PATH": "absent"}, status=None).returncode == 0:
            self.skipTest("the system has a ggml")
        lines = self.demo(status=1).stderr.splitlines()
        self.assertEqual(len(lines), 2)
        self.assertIn("micromamba, mamba or conda", lines[0])
        self.assertFalse((self.folder / "deps").exists())

    def test_a_named_ggml_that_is_not_there_is_not_replaced(self):
        self.assertIn("cannot find ggml at 'absent'", self.demo(status=1, GGSCOPE_GGML="absent").stderr)
        self.assertFalse((self.folder / "deps").exists())
