"""What `table` makes of its rows: the matrix, the page, and checking and writing the page."""

import csv
import gzip
import json
import sqlite3
from collections import Counter

import harness
from result_files import Case, row, verified

BUILD = {"ggml_version": "0.12.0", "build_commit": "0ce7ad3", "test_time": "2026-03-01T10:00:00Z"}
ROWS = [
    row("CPU", "ADD", "type=f32", True, device_description="A processor", **BUILD),
    row("Vulkan0", "ADD", "type=f32", True),
    row("Vulkan0", "ADD", "type=f16", True),
    row("Vulkan0", "ADD", "type=q8_0", False, reason="refused unless contiguous"),
    row("Vulkan0", "SUM", "type=f32", False),
]


def table_rows(page):
    return [line for line in page.splitlines() if line.startswith("|")]


class Matrix(Case):
    def cell(self, rows, warning=""):
        done = self.ggscope("table", self.save("a.csv", rows), "--output", "json")
        self.assertRegex(done.stderr, warning or r"\A\Z")
        (cell,) = json.loads(done.stdout)["ops"]["ADD"].values()
        return cell["status"], cell["supported"], cell["probed"]

    def test_spellings_merge_and_backends_sort_bytewise(self):
        names = ["cpu", "zDNN", "Cpu", "ZenDNN", "CPU", "blas"]
        document = self.json("table", self.save("a.csv", [row(name, "ADD", name, True) for name in names]))
        self.assertEqual(document["backends"], ["CPU", "ZenDNN", "blas", "zDNN"])
        self.assertEqual(document["ops"]["ADD"]["CPU"]["probed"], 3)

    def test_devices_merge_without_contradicting(self):
        self.assertEqual(self.cell([row("GPU0", "ADD", "a=1", 1), row("GPU1", "ADD", "a=1", 0)]), ("partial", 1, 2))
        two_machines = [row("GPU0", "ADD", "a=1", n, device_description=f"model {n}") for n in (0, 1)]
        self.assertEqual(self.cell(two_machines), ("partial", 1, 2))
        self.assertEqual(self.cell([row("GPU0", "ADD", "a=1", 1), row("GPU1", "SUM", "a=1", 0)]), ("full", 1, 1))

    def test_both_answers_of_a_contradiction_count(self):
        itself = [row("CPU", "ADD", "a=1", True, error_message="no")]
        self.assertEqual(self.cell(itself, "a.csv:2: the row contradicts itself"), ("partial", 1, 2))
        each_other = [row("CPU", "ADD", "a=1", True), row("cpu", "ADD", "a=1", False)]
        self.assertEqual(self.cell(each_other, r"a.csv:3: contradicts .*ADD\(a=1\)"), ("partial", 1, 2))

    def test_a_contradiction_is_found_among_many_cases(self):
        rows = [row(name, "ADD", f"type=f32,ne=[{n},1,1,1]", True) for name in ("GPU0", "GPU1") for n in range(6000)]
        late = row("GPU0", "ADD", "type=f32,ne=[17,1,1,1]", False)
        self.assertEqual(
            self.cell([*rows, late], r"\A[^\n]*a.csv:12002: contradicts[^\n]*\n\Z"), ("partial", 12000, 12001)
        )

    def test_a_case_that_was_not_asked_is_not_refused(self):
        unasked = row("CPU", "ADD", "a=1", False) | {"supported": "", "error_message": "the builder aborted"}
        self.assertEqual(self.cell([unasked]), ("unprobed", 0, 0))

    def test_verify_marks_false_claims_and_counts_no_case_twice(self):
        results = {"type=f32": "wrong", "type=f16": "pass", "type=q8_0": "unsupported", "type=bf16": "crash"}
        self.save("verify.csv", [verified("Vulkan0", "ADD", params, result) for params, result in results.items()])
        self.save("support.csv", ROWS)
        for order in (["verify.csv", "support.csv"], ["support.csv", "verify.csv"]):
            cell = self.json("table", *order)["ops"]["ADD"]["Vulkan"]
            self.assertEqual((cell["supported"], cell["probed"], cell["false_claims"]), (3, 4, 2))
        page = self.ggscope("table", ".").stdout
        self.assertIn("| ADD | ✅ | 🟡 75% ⚠️ 2 |", page)
        self.assertIn("**ADD on Vulkan**: 1 wrong, 1 crashed, 1 passed; one that fails is ADD(type=f32)", page)

    def test_a_case_verified_several_times_is_one_false_claim(self):
        runs = {"a.csv": ("pass", "crash"), "b.csv": ("wrong", "crash"), "c.csv": ("timeout", "unverified")}
        for name, results in runs.items():
            self.save(name, [verified("CPU", "ADD", f"n={n}", result) for n, result in enumerate(results)])
        for order in (list(runs), reversed(runs)):
            page = self.ggscope("table", *order).stdout
            self.assertIn("| ADD | ✅ ⚠️ 2 |", page)
            self.assertIn("**ADD on CPU**: 1 wrong, 1 crashed; ", page)

    def test_other_formats(self):
        self.save("a.csv", ROWS)
        self.assertEqual([each["status"] for each in self.csv("table", ".")], ["full", "partial", "unprobed", "none"])
        database = sqlite3.connect(":memory:")
        self.addCleanup(database.close)
        database.executescript(self.ggscope("table", ".", "--output", "sql").stdout)
        self.assertEqual(database.execute("select sum(supported), sum(probed) from cells").fetchone(), (3, 5))
        self.assertRegex(self.ggscope("table", ".", "--output", "console").stdout, r"ADD +full +67%\nSUM +\? +none\n")


class Page(Case):
    def setUp(self):
        super().setUp()
        self.save("ops/a.csv", ROWS)
        self.page = self.ggscope("table", "ops").stdout

    def test_content(self):
        self.assertEqual(table_rows(self.page)[2:], ["| ADD | ✅ | 🟡 67% |", "| SUM | ❔ | ❌ |"])
        self.assertIn("- **CPU**: CPU, A processor; ggml 0.12.0 (0ce7ad3); 2026-03-01\n", self.page)
        self.assertIn("- **ADD on Vulkan**: 2 of 3 accepted. 1 refused unless contiguous.\n", self.page)

    def test_order_and_file_names_leave_no_mark(self):
        names = [self.save(f"{index}.csv", [each]) for index, each in enumerate(ROWS)]
        self.assertEqual(self.ggscope("table", *reversed(names)).stdout, self.page)

    def test_a_share_never_rounds_to_all_or_nothing(self):
        rows = [row(name, "ADD", f"n={n}", (n == 0) == (name == "A")) for name in "AB" for n in range(400)]
        self.assertIn("| ADD | 🟡 1% | 🟡 99% |", self.ggscope("table", self.save("b.csv", rows)).stdout)

    def test_names_stay_text(self):
        self.save("b.csv", [row("<b>|x\\", "A|B", "a=1", True, device_description="[a](b)\n# c")])
        self.ggscope("table", "b.csv", "--write", "page.md")
        page = (self.folder / "page.md").read_text()
        self.assertEqual(table_rows(page)[::2], [r"| Operation | &lt;b&gt;\|x\\ |", r"| A\|B | ✅ |"])
        self.assertIn(r"[a\](b) # c;", page)
        self.ggscope("table", "b.csv", "--check", "page.md")

    def test_check_ignores_layout_and_prose(self):
        formatted = self.page.replace(" |", "   |").replace("\n", "\r\n").replace("Legend", "Key")
        self.ggscope("table", "ops", "--check", self.save("page.md", formatted.encode("utf-16")))

    def test_check_shows_what_differs(self):
        self.save("page.md", self.page.replace("| SUM | ❔ | ❌ |", "| SUM | ❔ | ✅ |\n| GONE | ❌ |"))
        self.assertRegex(self.ggscope("table", "ops", "--check", "page.md", status=1).stdout, "SUM +Vulkan +✅ +❌")
        found = self.json("table", "ops", "--check", "page.md", status=1)["differences"]
        self.assertEqual(
            [list(each.values()) for each in found],
            [["SUM", "Vulkan", "✅", "❌", None], ["GONE", "CPU", "❌", None, None]],
        )

    def test_check_notices_other_stale_facts(self):
        self.save("page.md", self.page.replace("2026-03-01", "2025-01-01"))
        self.assertIn("2025-01-01", self.ggscope("table", "ops", "--check", "page.md", status=1).stdout)
        self.assertIn(
            "no support table", self.ggscope("table", "ops", "--check", self.save("e.md", ""), status=1).stderr
        )
        self.ggscope("table", "ops", "--check", "gone.md", status=2)

    def test_write_loses_nothing(self):
        self.ggscope("table", "ops", "--write", "page.md")
        self.ggscope("table", "ops", self.save("bad.csv", "broken"), "--write", "page.md", status=2)
        self.assertEqual((self.folder / "page.md").read_text(), self.page)
        self.assertIn("left alone", self.ggscope("table", "ops", "--write", "ops/a.csv", status=2).stderr)
        self.assertEqual(self.ggscope("table", "ops").stdout, self.page)


class RealFiles(Case):
    def test_upstreams_table(self):
        folder = harness.upstream_ops("current")
        page = self.ggscope("table", folder, "--upstream").stdout
        self.assertEqual(table_rows(page), table_rows((folder / "ops.md").read_text()))
        self.ggscope("table", folder, "--upstream", "--check", folder / "ops.md")
        cells = [cell for cells in self.json("table", folder)["ops"].values() for cell in cells.values()]
        self.assertEqual(sum(cell["probed"] for cell in cells), 210666)
        states = Counter(cell["status"] for cell in cells)
        self.assertEqual((states["unprobed"], states["none"]), (68, 500))

    def test_our_own_page_is_current(self):
        self.ggscope("table", harness.ROOT / "docs/ops", "--check", harness.ROOT / "docs/ops.md")

    def test_our_own_files_count_as_python_counts_them(self):
        expected = Counter()
        for path in (harness.ROOT / "docs/ops").glob("*.csv.gz"):
            with gzip.open(path, "rt", newline="") as file:
                rows = [each for each in csv.DictReader(file) if each["supported"] == "1"]
            expected.update((each["op_name"], each["backend_reg_name"]) for each in rows)
        cells = self.csv("table", harness.ROOT / "docs/ops")
        self.assertEqual(+Counter({(each["op"], each["backend"]): int(each["supported"]) for each in cells}), expected)


class Builds(Case):
    def test_a_grown_catalogue_is_not_a_loss(self):
        def results(accepted, probed):
            return self.save(
                "a.csv",
                [
                    row("Vulkan0", op, f"n={n}", n < accepted[op], reason="too far")
                    for op in accepted
                    for n in range(probed[op])
                ],
            )

        self.ggscope(
            "table", results({"ABS": 7, "ADD": 4, "MUL": 5}, {"ABS": 9, "ADD": 4, "MUL": 9}), "--write", "ops.md"
        )
        results({"ABS": 7, "ADD": 4, "MUL": 3}, {"ABS": 14, "ADD": 5, "MUL": 9})
        notes = [
            "7 of 9 accepted, now 7 of 14: more cases were probed",
            "4 of 4 accepted, now 4 of 5: more cases were probed",
            "5 of 9 accepted, now 3 of 9",
        ]
        self.assertEqual(
            [each["cases"] for each in self.csv("table", "a.csv", "--check", "ops.md", status=1)][:3], notes
        )
        lost, grown = self.ggscope("table", "a.csv", "--check", "ops.md", status=1).stdout.split("More cases, and no")
        self.assertRegex(lost, r"MUL +Vulkan +\S+ 56% +\S+ 33%")
        self.assertNotIn("ABS", lost)
        self.assertIn(notes[0], grown)
        self.assertNotIn("%", grown)

        self.save("ops.md", (self.folder / "ops.md").read_text().split("<!--")[0])
        found = [each["cases"] for each in self.csv("table", "a.csv", "--check", "ops.md", status=1)]
        self.assertEqual(found[:3], [notes[0], "", notes[2]])

    def test_a_column_for_each_build(self):
        rows = [
            row("CPU", "ADD", "a=1", version == "0.12", ggml_version=version, build_commit="c")
            for version in ("0.9", "0.12")
        ]
        paths = [self.save("a.csv", rows), self.save("theirs.csv", [row("CPU", "ADD", "a=1", True)])]
        self.assertIn("--by-build", self.ggscope("table", *paths).stderr)
        cells = [(each["backend"], each["status"]) for each in self.csv("table", *paths, "--by-build")]
        self.assertEqual(cells, [("CPU 0.12 (c)", "full"), ("CPU 0.9 (c)", "none"), ("CPU theirs.csv", "full")])
