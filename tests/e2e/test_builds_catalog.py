"""On each build of the matrix, the catalogue covers every op, all its cases build, and upstream's tester agrees."""

import csv
import re

import harness

NEVER_PROBED_UPSTREAM = {
    "ADD_REL_POS",
    "GET_REL_POS",
    "IM2COL_BACK",
    "POOL_2D_BACK",
    "WIN_PART",
    "WIN_UNPART",
}
# What is in ggml's lists of ops, and is nothing that a backend could implement.
NOT_COMPUTE = {"NONE", "COUNT", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE", "UNARY", "GLU", "FLASH_ATTN_BACK", "CUSTOM"}
NOT_COMPUTE |= {"MAP_CUSTOM1", "MAP_CUSTOM2", "MAP_CUSTOM3"}


def ops_in_header(build):
    enums = re.findall(r"enum ggml_(?:unary_|glu_)?op \{(.*?)\}", (build.include / "ggml.h").read_text(), re.DOTALL)
    return set(re.findall(r"^\s*GGML_(?:UNARY_|GLU_)?OP_(\w+)", "".join(enums), re.MULTILINE)) - NOT_COMPUTE


class Catalogue(harness.Case):
    def test_every_op_is_covered_and_every_case_builds(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                rows = self.csv("support", "-b", "CPU", "--no-reasons", build=name)
                self.assertEqual([row for row in rows if row["supported"] not in ("0", "1")][:3], [])
                probed = {row["op_name"] for row in rows}
                self.assertLessEqual(NEVER_PROBED_UPSTREAM, probed)

                listed = self.json("support", "--list-ops", build=name)["ops"]
                self.assertEqual({op["op"] for op in listed} - probed, {"FLASH_ATTN_BACK"})
                if (harness.ggml(name).include / "ggml.h").exists():
                    self.assertEqual(probed, ops_in_header(harness.ggml(name)))

    def compare_with_tester(self, name):
        build = harness.ggml(name)
        words = [*build.launcher, build.program("test-backend-ops"), "support", "-b", "CPU", "--output", "csv"]
        output = self.execute(words, cwd=build.modules).stdout
        (self.folder / "theirs.csv").write_text(output)
        theirs = {(row["op_name"], row["op_params"]): row["supported"] for row in csv.DictReader(output.splitlines())}
        self.assertEqual(set(theirs.values()), {"0", "1"})

        rows = self.csv("support", "--cases", "theirs.csv", "-b", "CPU", "--no-reasons", build=name)
        ours = {(row["op_name"], row["op_params"]): row["supported"] for row in rows if row["supported"]}
        # Unread: cases of several ops, and kernels with no elements.
        self.assertGreater(len(ours), 0.99 * len(theirs))
        self.assertEqual([case for case, answer in ours.items() if theirs[case] != answer][:3], [])

    def test_the_packaged_tester_gives_the_same_answers(self):
        for name in [name for name in harness.MATRIX if name in harness.builds.DEBIAN] or [harness.builds.TESTER]:
            with self.subTest(name):
                self.compare_with_tester(name)
