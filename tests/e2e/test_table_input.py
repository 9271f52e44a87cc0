"""`table` on files as they really arrive."""

import csv
import gzip
import json
import os

import harness
from result_files import UPSTREAM, Case, row, text

ROWS = [
    row("CPU", "ADD", "type=f32,ne=[4,2]", True, device_description="Core™ i7 😀"),
    row("CPU", "ADD", "type=f16,ne=[4,2]", True, device_description="Core™ i7 😀"),
    row("Vulkan0", "ADD", "type=f32,ne=[4,2]", True),
    row("Vulkan0", "ADD", "type=f16,ne=[4,2]", False),
    row("Vulkan0", "SUM", "type=f32,ne=[4,2]", False),
]
CLEAN = text(ROWS)
LINES = CLEAN.splitlines(keepends=True)
OPS = {
    "ADD": {
        "CPU": {"status": "full", "supported": 2, "probed": 2},
        "Vulkan": {"status": "partial", "supported": 1, "probed": 2},
    },
    "SUM": {
        "CPU": {"status": "unprobed", "supported": 0, "probed": 0},
        "Vulkan": {"status": "none", "supported": 0, "probed": 1},
    },
}
OLD_HEADER = (
    "test_time,build_commit,backend_name,op_name,op_params,test_mode,supported,passed,error_message,time_us,flops,"
    "bandwidth_gb_s,memory_kb,n_runs,device_description,backend_reg_name"
)
OLD_LAYOUT = OLD_HEADER.split(",")
SHEET = {"quoting": csv.QUOTE_MINIMAL, "lineterminator": "\r\n"}


class Forms(Case):
    def read(self, content):
        done = self.ggscope("table", self.save("a.csv", content), "--output", "json")
        document = json.loads(done.stdout)
        self.assertEqual(document["ops"], OPS)
        return document, done.stderr

    def test_saved_forms_read_like_the_clean_file(self):
        words = [each | {"supported": ["FALSE", "TRUE"][each["supported"]]} for each in ROWS]
        forms = {
            "clean": CLEAN,
            "bom": "\ufeff" + CLEAN,
            "powershell": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode("utf-16-le"),
            "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
            "utf-16 without a mark": CLEAN.encode("utf-16-le"),
            "lone cr": CLEAN.replace("\n", "\r"),
            "no last line break": CLEAN.rstrip(),
            "gzip in two members": gzip.compress(CLEAN[:200].encode()) + gzip.compress(CLEAN[200:].encode()),
            "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
            "semicolons": "sep=;\r\n" + text(words, delimiter=";", **SHEET) + ";;;;;;;\r\n",
            "tabs": text(ROWS, delimiter="\t", **SHEET),
            "empty columns": text(ROWS, **SHEET).replace("\r\n", ",,\r\n"),
            "dropped empty fields": text(ROWS, **SHEET).replace(",\r\n", "\r\n"),
            "header spelling": LINES[0].title().replace("_", " ").replace(",", " , ") + "".join(LINES[1:]),
            "formatted numbers": CLEAN.replace('"1"', '"1,00"').replace('"0"', '"0.0E+00"'),
            "no-break spaces": CLEAN.replace(" ", "\xa0").replace('"ADD"', '"ADD\xa0"'),
            "blank lines": "\n".join(LINES),
            "old layout": text(ROWS, OLD_LAYOUT),
            "joined files": text(ROWS[:2], OLD_LAYOUT) + "\ufeff" + text(ROWS[2:], UPSTREAM, delimiter=";"),
            "repeated header": text(ROWS[:2]) + text(ROWS[2:], list(ROWS[0])[::-1]),
            "no backend column": text(ROWS, [key for key in ROWS[0] if key != "backend_reg_name"]),
        }
        for name, content in forms.items():
            with self.subTest(name):
                document, warnings = self.read(content)
                self.assertEqual(warnings, "")
                self.assertEqual(document["devices"][0]["description"], "Core™ i7 😀")

    def test_excels_legacy_encoding(self):
        document, _ = self.read(CLEAN.replace(" 😀", "").encode("cp1252"))
        self.assertEqual(document["devices"][0]["description"], "Core™ i7")

    def test_skipped_lines_are_named(self):
        lines = ["Results, March\n", LINES[0], 'ggml_vulkan: 0 = "llvmpipe | uma: 0\n', LINES[1], '"an open quote\n']
        _, warnings = self.read("".join([*lines, *LINES[2:], "Backend 2/2: done"]))
        self.assertEqual([line.split(": ")[2] for line in warnings.splitlines()], [f"a.csv:{n}" for n in (1, 3, 5, 10)])

    def test_many_skipped_lines_are_listed_briefly(self):
        _, warnings = self.read("log\n" * 500 + CLEAN + "log\n")
        self.assertEqual(len(warnings.splitlines()), 21)
        self.assertIn("a.csv: further lines skipped (481): 21-500, 507\n", warnings)

    def test_a_log_line_inside_a_row_makes_no_case(self):
        torn = LINES[1].replace("f32", "f3ggml_vulkan: a message\n2")
        _, warnings = self.read(LINES[0] + torn + "".join(LINES[1:]))
        self.assertIn("a.csv:2: line skipped: the row is incomplete", warnings)

    def test_rows_of_other_modes_do_not_count(self):
        _, warnings = self.read(
            [*ROWS, row("CPU", "MUL", "", True, test_mode="perf"), row("CPU", "BUILD_ERROR", "", 0)]
        )
        self.assertIn("a.csv:7: line skipped: its test_mode is not support", warnings)

    def test_standard_input(self):
        self.assertEqual(self.json("table", "-", input=CLEAN)["ops"], OPS)

    def test_folders(self):
        self.save("ops/deep/er/any name.CSV.gz", gzip.compress(text(ROWS[:2]).encode()))
        self.save("ops/gpu.txt", ROWS[2:])
        for name in ("README.txt", "ops.md", "._gpu.csv", ".git/old.csv"):
            self.save(f"ops/{name}", "not results\n")
        os.symlink("..", self.folder / "ops/deep/loop")
        done = self.ggscope("table", "ops", "ops/gpu.txt", "--output", "json")
        self.assertEqual(json.loads(done.stdout)["ops"], OPS)
        self.assertEqual(done.stderr, "ggscope: warning: ops/README.txt: file skipped: it holds no results\n")


class Refusals(Case):
    def refusal(self, *paths):
        done = self.ggscope("table", *paths, status=2)
        self.assertEqual(done.stdout, "")
        return done.stderr

    def test_unusable_files(self):
        for content, message in [
            ("", "a.csv is empty"),
            (LINES[0], "a.csv has a header but no usable row"),
            ("name,age\nx,3\n", "a.csv has no header"),
            (CLEAN[:-25], "a.csv:6: the file is cut off"),
            (CLEAN[:-25] + "Aborted (core dumped)\n", "a.csv:6: the file is cut off"),
            (gzip.compress(CLEAN.encode())[:-12], "a.csv: the gzip data is cut off"),
            (CLEAN.encode("utf-16")[:-1], "a.csv is cut off"),
            (CLEAN.replace('"support"', '"perf"'), "its test_mode is not support"),
            (text(ROWS, UPSTREAM[:4]), "a.csv:1: the header has no supported column"),
            (text(ROWS, [*UPSTREAM, "supported"]), "two columns named supported"),
            ([ROWS[0] | {"format_version": 2, "supported": "maybe"}], "a.csv:2: format_version 2 is from a newer"),
            ("INSERT INTO t (a, backend_name, op_name, supported, b) VALUES (1);\n", "a.csv has no header"),
            (b"PK\3\4 and so on", "save the sheet as CSV"),
            ("x" * (2 << 20), "a.csv:1: the line is longer than 1 MiB"),
            ([row("CPU", f"OP{n}", "", True) for n in range(2049)], "more than 2048 ops"),
            ([row(f"GPU{n}", "ADD", "", True) for n in range(1025)], "more than 1024 devices"),
        ]:
            with self.subTest(message):
                self.assertIn(message, self.refusal(self.save("a.csv", content)))

    def test_missing_input(self):
        self.assertIn("cannot open gone.csv", self.refusal("gone.csv"))
        self.assertIn(". holds no result file", self.refusal("."))
        self.assertIn("needs result files", self.refusal())

    def test_saved_console_output(self):
        ours = self.ggscope("support", "-o", "ADD", build=harness.builds.DEFAULT).stdout
        self.save("ops/good.csv", CLEAN)
        for content in (ours, "Testing 2 devices\n\n  ADD(type=f32,ne=[4,2]): \x1b[1;32mSUPPORTED\x1b[0m\n"):
            self.save("ops/saved.txt", content)
            self.assertRegex(self.refusal("ops"), "saved.txt is saved console output.*--output csv")
