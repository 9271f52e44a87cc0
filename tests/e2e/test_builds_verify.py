"""ggscope verify on each build of the matrix."""

import harness
from test_verify import GOOD_SUM, cases


class EveryBuild(harness.Case):
    def test_a_crash_keeps_its_text_and_the_run_goes_on(self):
        texts = cases(GOOD_SUM, "SUM_ROWS(type=i32)", "MUL_MAT(type_a=q4_0)", "MUL(after=rms_norm)")
        for build in harness.MATRIX:
            with self.subTest(build):
                rows = self.csv("verify", "-b", "CPU", *texts, build=build, status=1)
                self.assertEqual([row["result"] for row in rows], ["pass", "crash", "pass", "pass"])
                self.assertRegex(rows[1]["detail"], r"^SIGABRT: ops\.cpp:\d+: ")
