"""`diff` and `gaps`."""

import harness
from result_files import Case, row, verified

KINDS = ("changed", "added", "removed")


def rows(device, answers, op="ADD"):
    return [row(device, op, params, supported) for params, supported in answers.items()]


class Diff(Case):
    def diff(self, old, new, key="params"):
        sides = [rows("CPU", side) if isinstance(side, dict) else side for side in (old, new)]
        document = self.json("diff", self.save("old.csv", sides[0]), self.save("new.csv", sides[1]))
        return tuple([item[key] for item in document[kind]] for kind in KINDS)

    def test_changed_added_and_removed_are_apart(self):
        found = self.diff({"a=1": 1, "a=2": 1, "a=3": 0}, {"a=1": 1, "a=2": 0, "a=4": 1})
        self.assertEqual(found, (["a=2"], ["a=4"], ["a=3"]))
        self.assertEqual([each["change"] for each in self.csv("diff", "old.csv", "new.csv")], list(KINDS))
        console = self.ggscope("diff", "old.csv", "new.csv", "--fail-on-regression", status=1).stdout
        self.assertIn("1 changed (1 for the worse), 1 added, 1 removed, 1 unchanged.", console)
        self.ggscope("diff", "new.csv", "old.csv", "--fail-on-regression")

    def test_a_key_that_one_side_has(self):
        old = {"ne=[1,2],a=1": 1, "ne=[1,2],a=2": 1}
        new = {"a=1,ne=[1,2],v=-2": 0, "a=1,ne=[1,2],v=0": 1, "a=2,ne=[1,2],v=0": 0}
        self.assertEqual(self.diff(old, new), (["a=2,ne=[1,2],v=0"], ["a=1,ne=[1,2],v=-2"], []))
        self.assertEqual(self.diff(new, old), (["ne=[1,2],a=2"], [], ["a=1,ne=[1,2],v=-2"]))

    def test_a_key_that_was_split(self):
        old = {"n=1,KV=f16": 1, "n=1,KV=q4_0": 0, "n=1,KV=q5_0": 0}
        new = {"n=1,K=f16,V=f16": 1, "n=1,K=f16,V=q4_0": 0, "n=1,K=q4_0,V=q4_0": 1, "n=1,K=bf16,V=bf16": 1}
        added = ["n=1,K=bf16,V=bf16", "n=1,K=f16,V=q4_0"]
        self.assertEqual(self.diff(old, new), (["n=1,K=q4_0,V=q4_0"], added, ["n=1,KV=q5_0"]))

    def test_cases_with_nothing_in_common_are_not_paired(self):
        self.assertEqual(self.diff({"a=1": 1}, {"b=1": 0}), ([], ["b=1"], ["a=1"]))

    def test_devices_are_compared_one_with_one(self):
        old = rows("GPU0", {"a=1": 1}) + rows("GPU1", {"a=1": 0}) + rows("BLAS", {"a=1": 0})
        new = rows("gpu0", {"a=1": 0}) + rows("gpu1", {"a=1": 1}) + rows("gpu2", {"a=1": 1})
        self.assertEqual(self.diff(old, new, "device"), (["gpu0", "gpu1"], ["gpu2"], ["BLAS"]))
        self.assertEqual(self.json("diff", "old.csv", "new.csv", "-b", "gpu")["removed"], [])
        self.assertIn("did you mean BLAS", self.ggscope("diff", "old.csv", "new.csv", "-b", "BLSA", status=2).stderr)

    def test_verdicts_are_compared_only_with_verdicts(self):
        passing, wrong = ([verified("CPU", "ADD", "a=1", result)] for result in ("pass", "wrong"))
        self.assertEqual(self.diff(passing, wrong, "new"), (["wrong"], [], []))
        self.assertEqual(self.diff({"a=1": 1}, wrong), ([], [], []))
        unverified = [verified("CPU", "ADD", "a=1", "unverified")]
        self.assertEqual(self.diff({"a=1": 1}, unverified), ([], [], []))
        self.assertEqual(self.diff(passing, unverified, "new"), (["unverified"], [], []))
        self.ggscope("diff", "old.csv", "new.csv", "--fail-on-regression")

    def test_a_crash_when_asked_is_a_regression(self):
        lost = {"supported": "", "test_mode": ""}
        new = [
            row("CPU", "ADD", "a=1", False) | lost | {"error_message": "crashed"},
            row("CPU", "ADD", "a=2", False) | lost | {"error_message": "unprobed"},
            verified("CPU", "ADD", "a=3", "crash") | lost,
        ]
        self.assertEqual(self.diff({"a=1": 1, "a=2": 1, "a=3": 1}, new, "new"), (["crashed"] * 2, [], [None]))
        self.ggscope("diff", "old.csv", "new.csv", "--fail-on-regression", status=1)

    def test_builds(self):
        old, new = harness.ggml("llama-5649"), harness.ggml()
        self.save("new.csv", self.ggscope("support", "-b", "BLAS", "--output", "csv", build=new.name).stdout)
        same = self.json("diff", "new.csv", new.program("llama-bench"), "-b", "BLAS")
        self.assertEqual([same[kind] for kind in KINDS], [[], [], []])
        self.assertGreater(same["unchanged"], 1000)
        added = {each["op"] for each in self.json("diff", old.prefix, new.prefix, "-b", "CPU")["added"]}
        self.assertIn("CONV_3D", added)


class Gaps(Case):
    def setUp(self):
        super().setUp()
        cases = [f"type={type_},v={v}" for type_ in ("f32", "f16", "q4_0", "q8_0") for v in (0, 1)]
        accepts = {
            "ADD": {"CPU": "type", "CUDA": "type", "New": "type=f"},
            "MUL": {"CPU": "type", "CUDA": "-", "New": "type=f32 v=0"},
            "SUM": {"CPU": "type", "CUDA": "type", "New": "-"},
            "ODD": {"CPU": "v=0", "CUDA": "-", "New": "v=0"},
            "ROPE": {"CPU": "type"},
        }
        for op, backends in accepts.items():
            for name, parts in backends.items():
                answers = {case: any(part in case for part in parts.split()) for case in cases}
                self.save(f"{name}-{op}.csv", rows(name, answers, op))

    def test_ranking_and_phrases(self):
        document = self.json("gaps", ".", "-b", "new")
        self.assertEqual(
            [(gap["op"], gap["missing"], gap["others"], gap["score"]) for gap in document["gaps"]],
            [
                ("SUM", "the whole op", ["CPU", "CUDA"], 2),
                ("ADD", "type=q4_0 or q8_0", ["CPU", "CUDA"], 1),
                ("MUL", "type=f16, q4_0 or q8_0 with v=1", ["CPU"], 0.375),
            ],
        )
        self.assertEqual((document["unprobed"], document["refused_by_all"]), (["ROPE"], ["ODD"]))
        self.assertRegex(self.ggscope("gaps", ".", "-b", "New").stdout, "SUM .* CPU, CUDA +the whole op")

    def test_a_backend_alone(self):
        gaps = self.json("gaps", "New-ADD.csv", "-b", "New")["gaps"]
        self.assertEqual([(gap["missing"], gap["others"]) for gap in gaps], [("type=q4_0 or q8_0", [])])

    def test_bad_calls(self):
        self.assertIn("did you mean CUDA", self.ggscope("gaps", ".", "-b", "cdua", status=2).stderr)
        self.assertIn("-b NAME", self.ggscope("gaps", ".", status=2).stderr)
