"""On each build of the matrix, every case is probed, and rebuilds from its node."""

import harness


class Support(harness.Case):
    def test_every_case_gets_an_answer(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                found = self.json("support", "-b", "cpu", build=name)
                self.assertEqual(found["unprobed_ops"], ["FLASH_ATTN_BACK"])
                self.assertGreater(len(found["results"]), 5000)
                self.assertEqual([row for row in found["results"] if row["supported"] is None], [])

    def test_nodes_and_reasons(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                program = [*harness.ggml(name).launcher, harness.BUILD / "tests" / "test_node_catalog"]
                done = self.execute(program, env={"GGSCOPE_TEST_BUILD": name})
                self.assertNotIn("SKIPPED", done.stdout + done.stderr)
