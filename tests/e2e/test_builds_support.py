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
                done = self.execute(program, env={"GGSCOPE_TEST_BUILD": name, "GGSCOPE_DEPS": harness.builds.DEPS})
                self.assertNotIn("SKIPPED", done.stdout + done.stderr)

    def test_a_node_crosses_builds_that_encode_it_differently(self):
        nodes = {
            "PAD(dst=f32[7,4],src0=f32[4,3],rp0=3,rp1=1)": [],
            "GELU_ERF(dst=f32[4],dst.view=0,src0=f32[4],src0.shares=dst)": [],
            "CLAMP(dst=f32[4],dst.view=0,src0=f32[4],src0.shares=dst,max=1)": [],
            "MUL_MAT(dst=f32[2,3],src0=f16[4,2],src1=f32[4,3],prec=f32)": [],
            "SET_ROWS(dst=f16[8,9],dst.view=0,src0=f32[8,2],src1=i64[2],src2=f16[8,9],src2.shares=dst)": ["llama-5649"],
        }
        for name in harness.MATRIX:
            with self.subTest(name):
                rows = self.csv("support", "-b", "cpu", "-o", ",".join(nodes), build=name)
                expected = ["unprobed" if name in lacking else "yes" for lacking in nodes.values()]
                self.assertEqual([row["error_message"] for row in rows], expected)
