"""Building the committed source from a git URL, away from this checkout."""

import harness
import shipped

URL = harness.ROOT.as_uri()


class FromGit(shipped.Case):
    def setUp(self):
        super().setUp()
        if not (harness.ROOT / ".git").exists():
            self.skipTest("this is not a git checkout")

    def test_a_plain_make_in_a_clone(self):
        self.execute(["git", "clone", "--quiet", URL, "clone"])
        outer_make = {"MAKEFLAGS": None, "BUILD": "x86_64-conda-linux-gnu", "CMAKE_FLAGS": None}
        self.execute(["make", "-C", "clone", "TARGETS=ggscope", "CMAKE_FLAGS=-DCMAKE_BUILD_TYPE=None"], env=outer_make)
        self.assertEqual(self.execute(["git", "-C", "clone", "status", "--porcelain"]).stdout, "")
        self.assertFalse((self.folder / "clone/.deps").exists())
        self.check_three_jobs(self.folder / "clone/build/ggscope")
        self.execute(["cmake", "--install", "clone/build", "--prefix", "prefix"])  # `make demo` builds no more either
        self.assertIn("ggscope verify", self.execute(["prefix/bin/ggscope", "verify", "--help"]).stdout)

    def test_fetch_content(self):
        commit = self.execute(["git", "-C", harness.ROOT, "rev-parse", "HEAD"]).stdout.strip()
        self.check_cmake_consumer(f"-DGGSCOPE_URL={URL}", f"-DGGSCOPE_TAG={commit}")
