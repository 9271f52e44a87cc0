"""`report`, on traces whose numbers are known: those of tests/programs/trace_sample.c."""

import gzip
import json
import sqlite3

import harness

SAMPLE = harness.BUILD / "tests" / "trace-sample"
VERSION_1 = harness.FIXTURES / "trace" / "version-1.trace"


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


class Report(harness.Case):
    def record(self, what, mode="time"):
        path = self.folder / f"{what}-{mode}.trace"
        self.execute([SAMPLE, what], env={"GGSCOPE_TRACE": path, "GGSCOPE_TRACE_MODE": mode})
        return path

    def report(self, *arguments, **options):
        return self.ggscope("report", *arguments, build=None, **options)

    def document(self, *arguments):
        return self.json("report", *arguments, build=None)

    def test_the_screen(self):
        self.assertEqual(self.report(VERSION_1).stdout, VERSION_1.with_suffix(".txt").read_text())

    def test_targets_follow_the_evidence(self):
        for trace in (VERSION_1, self.record("before")):
            self.assertEqual(
                pick(self.document(trace)["ops"], "op", "target", "assigned", "runs", "launches", "fused", "total_us"),
                [
                    ("SQR", "CPU", "CPU", 10, 0, 0, 5000),
                    ("MUL_MAT", "GPU0", "GPU0", 20, 40, 0, 4000),
                    ("SOFT_MAX", "CPU", "GPU0", 10, 0, 0, 500),
                    ("RMS_NORM", "GPU0", "GPU0", 10, 10, 0, 200),
                    ("(untied)", "GPU0", "GPU0", 0, 10, 0, 150),
                    ("GET_ROWS", "CPU", "CPU", 10, 0, 0, 100),
                    ("CONT", "GPU0", "GPU0", 10, 0, 0, 50),
                    ("MUL", "GPU0", "GPU0", 10, 0, 10, 0),
                    ("MUL", "CPU", "CPU", 10, 0, 10, 0),
                    ("SQRT", "unobserved", "NPU0", 10, None, 0, None),
                    ("RESHAPE", "none", "GPU0", 10, 0, 0, 0),
                ],
            )

    def test_the_document_has_fallbacks_targets_copies_and_compilation(self):
        report = self.document(VERSION_1)
        self.assertEqual(
            pick(report["fallbacks"], "op", "runs", "cause", "share"),
            [("SQR", 10, "unsupported", 0.5), ("SOFT_MAX", 10, "host", 0.05), ("GET_ROWS", 10, "placement", 0.01)],
        )
        self.assertEqual(report["fallbacks"][0]["nearest"], "SQR(dst=f32[100,10],src0=f32[100,10])")
        self.assertEqual(
            pick(report["targets"], "target", "share"), [("CPU", 0.56), ("GPU0", 0.44), ("unobserved", None)]
        )
        self.assertEqual(
            pick(report["copies"], "from", "to", "count", "bytes", "total_us"), [("CPU", "GPU0", 10, 40000, 30)]
        )
        self.assertEqual(pick(report["devices"], "name", "compile_us")[0], ("GPU0", 2000000))
        self.assertEqual((report["run"]["graphs"], report["run"]["splits"]), (10, 40))

    def test_counts_have_no_times(self):
        trace = self.record("before", "counts")
        report = self.document(trace)
        self.assertEqual({row["total_us"] for row in report["ops"] + report["fallbacks"] + report["copies"]}, {None})
        self.assertIn("50.0% of 100 runs on GPU0", report["verdict"])
        self.assertIn("--counts", self.report(trace, "--output", "perfetto", status=2).stderr)

    def test_every_view_tells_estimated_time_from_measured(self):
        trace = self.record("sampled")
        report = self.document(trace, "--by", "layer")
        estimated = [row for row in report["ops"] if row["estimated_us"]]
        self.assertEqual(
            pick(estimated, "op", "total_us", "estimated_us"), [("SOFT_MAX", 2000, 1500), ("(untied)", 600, 450)]
        )
        for table in ("targets", "splits", "layers"):
            self.assertEqual(sum(row["estimated_us"] for row in report[table]), 1950, table)
        sentence = "40.2% of the time on GPU0 is estimated"
        self.assertIn(sentence, " ".join(report["notes"]))
        for by in ("op", "shape", "layer", "split"):
            self.assertRegex(self.report(trace, "--by", by).stdout, f"(?s){sentence}.*Estimated us")
        self.assertIn(sentence, self.report(VERSION_1, trace).stdout)
        self.assertEqual(sum(row["estimated_us_b"] for row in self.document(VERSION_1, trace)["ops"]), 1950)
        events = json.loads(self.report(trace, "--output", "perfetto").stdout)["traceEvents"]
        tracks = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
        self.assertEqual({track for track in tracks if "sampled" in track}, {"GPU0 (sampled runs only)"})
        self.assertEqual({row["estimated_us"] for row in self.document(VERSION_1)["ops"]}, {0, None})

    def test_stepping_says_that_times_include_waiting(self):
        self.assertIn("times include waiting", self.report(self.record("before", "step")).stdout)

    def test_a_gap_in_the_trace_qualifies_the_verdict_and_the_gate(self):
        done = self.report(self.record("partial"), "--fail-on-fallback")
        self.assertRegex(done.stdout, r"(?s)\nVerdict: of the part that was recorded.*is missing.*Launches.*A detail")
        self.assertIn("judged only what was recorded. A graph is missing.", done.stderr)
        self.assertNotIn("A detail", done.stderr)
        self.assertIn("A detail", self.report(self.record("partial"), "--by", "shape").stdout)
        self.assertIn("B: A detail", self.report(VERSION_1, self.record("partial")).stdout)

    def test_every_view_adds_up_to_the_same_time(self):
        for by in ("op", "shape", "layer", "split"):
            rows = self.csv("report", VERSION_1, "--by", by, build=None)
            self.assertEqual(sum(float(row["total_us"] or 0) for row in rows), 10000, by)

    def test_a_shape_has_rates_and_names(self):
        # 2 x 100 x 100 x 10 operations, and 20,000 + 4,000 + 4,000 bytes, in 200 us
        shapes = self.document(VERSION_1, "--by", "shape", "-o", "mul_mat")["shapes"]
        self.assertEqual(
            pick(shapes, "shape", "gflop_per_s", "gb_per_s", "tensors"),
            [("f16[100,100], f32[100,10] -> f32[100,10]", 1, 0.14, "Qcur-*, blk.*.attn_q.weight")],
        )

    def test_an_unnamed_node_takes_the_layer_of_its_weight_or_its_producer(self):
        layers = self.document(VERSION_1, "--by", "layer")["layers"]
        self.assertEqual(
            pick(layers, "layer", "target", "total_us")[:3], [(0, "GPU0", 2200), (1, "GPU0", 2050), (1, "CPU", 500)]
        )

    def test_splits_come_in_the_order_of_the_graph(self):
        self.assertEqual(
            pick(self.document(VERSION_1)["splits"], "split", "device", "nodes", "runs", "cause"),
            [
                (0, "CPU", 1, 10, "placement"),
                (1, "GPU0", 7, 10, "host"),
                (2, "CPU", 2, 10, "unsupported"),
                (3, "NPU0", 1, 10, None),
            ],
        )

    def test_top_shortens_the_screen_alone(self):
        self.assertIn("and 8 more", self.report(VERSION_1, "--top", "2").stdout)
        self.assertEqual(len(self.document(VERSION_1, "--top", "2")["ops"]), 11)

    def test_the_timeline_has_every_timed_node_and_no_overlap_on_a_track(self):
        events = json.loads(self.report(VERSION_1, "--output", "perfetto").stdout)["traceEvents"]
        slices = [event for event in events if event["ph"] == "X"]
        self.assertEqual(sum(event["dur"] for event in slices if event["name"] == "MUL_MAT"), 4000)
        self.assertEqual({event["cat"] for event in slices}, {"node", "fallback", "split", "copy"})
        free_at = {event["tid"]: 0 for event in events if event["name"] == "thread_name"}
        for event in slices:
            self.assertGreaterEqual(event["ts"], free_at[event["tid"]])
            free_at[event["tid"]] = event["ts"] + event["dur"]

    def test_comparing_two_runs(self):
        after = self.record("after")
        change = self.document(VERSION_1, after)
        self.assertEqual(
            pick(change["ops"], "op", "runs_a", "runs_b", "change_us", "avg_ratio")[:2],
            [("SQR", 10, 0, -5000, None), ("MUL_MAT", 20, 20, -2000, 0.5)],
        )
        self.assertEqual(
            pick(change["fallbacks"], "op", "change"), [("SQR", "gone"), ("SOFT_MAX", "gone"), ("GET_ROWS", "both")]
        )
        self.assertRegex(self.report(after, VERSION_1).stdout, r"SQR +unsupported +new")
        self.assertEqual(self.csv("report", VERSION_1, after, "--by", "layer", build=None)[0]["change_us"], "-5000")

    def test_times_are_not_compared_with_counts(self):
        change = self.document(VERSION_1, self.record("after", "counts"))
        self.assertEqual({row["change_us"] for row in change["ops"]}, {None})
        self.assertIn("different modes", change["notes"][0])

    def test_the_gate(self):
        gate = (VERSION_1, "--fail-on-fallback")
        failed = self.report(*gate, status=1).stderr
        self.assertIn("SQR fell back", failed)
        self.assertIn("SOFT_MAX fell back", failed)
        self.assertNotIn("GET_ROWS", failed)
        self.assertIn("did you mean SOFT_MAX", self.report(*gate, "--allow", "SQR,SOFTMAX", status=1).stderr)
        self.assertIn("could not judge 10", self.report(*gate, "--allow", "sqr, soft_max").stderr)
        self.report(*gate, "--allow", "SQR", "--allow", "SOFT_MAX")
        after = self.record("after")
        self.assertEqual(self.report(VERSION_1, after, "--fail-on-fallback").stderr, "")
        self.report(after, VERSION_1, "--fail-on-fallback", status=1)

    def test_names_stay_text_in_every_format(self):
        trace = self.record("markup")
        name = "=<b>|\x1b[2J'\"\ufffd"
        for by in ("op", "split"):
            self.assertNotIn("\x1b", self.report(trace, "--by", by).stdout)
        markdown = self.report(trace, "--output", "md").stdout
        self.assertNotIn("\x1b", markdown)
        self.assertNotIn("<b>", "".join(markdown.split("```")[::2]))
        self.assertNotIn("=<b>|", self.report(trace, "--output", "html").stdout)
        shown = name.replace("\x1b", r"\x1b")
        self.assertIn("'" + shown, [row["target"] for row in self.csv("report", trace, build=None)])
        self.assertIn(name, [row["target"] for row in self.document(trace)["targets"]])
        events = json.loads(self.report(trace, "--output", "perfetto").stdout)["traceEvents"]
        self.assertIn(name, [event["args"].get("tensor") for event in events])
        database = sqlite3.connect(":memory:")
        self.addCleanup(database.close)
        database.executescript(self.report(trace, "--output", "sql").stdout)
        self.assertEqual(database.execute("SELECT target FROM ops WHERE op = 'MUL_MAT'").fetchall(), [(shown,)])

    def test_a_trace_may_be_unpacked_or_come_through_a_pipe(self):
        expected = self.report(VERSION_1).stdout
        (self.folder / "unpacked").write_bytes(gzip.decompress(VERSION_1.read_bytes()))
        self.assertEqual(self.report("unpacked").stdout, expected)
        piped = self.execute(["sh", "-c", 'cat "$0" | "$1" report /dev/stdin', VERSION_1, harness.PROGRAM])
        self.assertEqual(piped.stdout, expected)

    def test_unusable_files_are_refused_with_the_cause(self):
        packed = VERSION_1.read_bytes()
        plain = gzip.decompress(packed)
        for content, cause in (
            (b"", "empty"),
            (b"backend_name,op_name\n", "not a trace"),
            (packed[:-20], "cut short"),
            (packed[:-8] + b"\0\0\0\0" + packed[-4:], "damaged"),
            (plain[:8] + b"\x7f" + plain[9:], "needs a newer ggscope"),
            (gzip.compress(plain + bytes(49 << 20), 1), "larger than"),
        ):
            (self.folder / "bad").write_bytes(content)
            done = self.report("bad", status=2)
            self.assertRegex(done.stderr, f"cannot read bad: .*{cause}")
            self.assertEqual(done.stdout, "")
        self.assertIn("No such file", self.report("absent", status=2).stderr)
        self.assertIn("directory", self.report(".", status=2).stderr)

    def test_bad_calls(self):
        self.assertIn("one trace", self.report(status=2).stderr)
        self.assertIn("did you mean MUL_MAT", self.report(VERSION_1, "-o", "MULMAT", status=2).stderr)
        self.report(VERSION_1, "--by", "colour", status=2)
        self.report(VERSION_1, VERSION_1, "--by", "split", status=2)
        self.report(VERSION_1, VERSION_1, "--output", "perfetto", status=2)
