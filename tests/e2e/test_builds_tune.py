"""Tuning on each build of the matrix, from the command and through ggscope/static.h."""

import harness

SHAPES = {
    "conv2d": "w=6,h=6,ic=3,oc=4,k=3",
    "conv3d": "w=5,h=5,d=3,ic=2,oc=3,k=3",
    "flash-attn": "head=32,heads=2,q=3,kv=32,mask=1",
}
# What older builds lack. Everything else must be valid.
MISSING = {
    ("llama-5649", "conv2d"): ["valid", "missing"],
    ("llama-5649", "conv3d"): ["missing", "missing"],
}


class EachBuild(harness.Case):
    def test_every_family(self):
        for name in harness.MATRIX:
            for family, shape in SHAPES.items():
                with self.subTest(name, family=family):
                    words = ["tune", family, "--shape", shape, "-b", "cpu", "--threads", 1, "--time-limit", 0.1]
                    (choice,) = self.json(*words, build=name)["choices"]
                    self.assertFalse(choice["cached"])
                    outcomes = [candidate["outcome"] for candidate in choice["candidates"]]
                    self.assertEqual(outcomes, MISSING.get((name, family), ["valid", "valid"]))

    def test_a_cpp_application_with_the_build_s_own_headers(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                build = harness.ggml(name)
                if build.launcher or not (build.include / "ggml.h").exists():
                    continue  # Debian's need another glibc to link, and ollama ships no headers
                words = [
                    "c++",
                    "-Wall",
                    "-Werror",
                    "-x",
                    "c++",
                    harness.ROOT / "tests/programs/tune_app.c",
                    "-x",
                    "none",
                ]
                words += ["-I", harness.ROOT / "include", "-I", harness.BUILD / "include", "-isystem", build.include]
                words += [harness.BUILD / "libggscope.a", *(build.libraries / f"libggml{x}.so" for x in ("", "-base"))]
                words += [f"-Wl,--wrap=dlsym,--allow-shlib-undefined,-rpath,{build.libraries}", "-ldl", "-pthread"]
                self.execute([*words, "-o", "app", *(["-fsanitize=address,undefined"] if harness.SANITIZED else [])])
                done = self.execute(["./app", "CPU", "conv2d", SHAPES["conv2d"]])
                self.assertIn(f"off=1 on={4 if (name, 'conv2d') in MISSING else 1}", done.stdout)
