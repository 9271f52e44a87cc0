"""The HTML pages, in headless Chromium."""

import json
import re

import checking
import harness
from browser import Browser
from result_files import Case, row, timed, verified

MARKUP = "</script><img src=x onerror=alert(1)><!--"
TEST_BACKEND = harness.module(name=MARKUP)
TYPES = ("f32", "f16", "q4_0", "q8_0")


def luminance(colour):
    channels = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    linear = [each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


class Page(Case):
    browser = None

    @classmethod
    def setUpClass(cls):
        if not Page.browser:
            Page.browser = Browser()

    def show(self, *arguments, scheme="light", **options):
        self.save("page.html", self.ggscope(*arguments, "--output", "html", **options).stdout)
        self.browser.open(self.folder / "page.html", scheme)

    def assert_sound(self):
        """Nothing failed, nothing was fetched, no name became an element, and no value was lost on the way."""
        self.assertEqual(self.browser.problems(), [])
        self.assertEqual(self.browser.texts("main :is(img, b, script)"), [])
        self.assertNotRegex(self.browser.texts("main")[0], r"undefined|NaN|\bnull\b|\[object")

    def focused(self):
        return self.browser.evaluate("document.activeElement.getAttribute('aria-label')")


def tearDownModule():
    if Page.browser:
        Page.browser.close()


class Table(Page):
    def setUp(self):
        super().setUp()
        cases = [f"type={type_},ne=[{n},2]" for type_ in TYPES for n in range(40)]
        rows = [row("CPU", op, case, True) for op in ("ADD", "MUL", "__proto__") for case in cases]
        rows += [row(MARKUP, "ADD", case, "=f" in case, reason="" if "=f" in case else MARKUP) for case in cases]
        rows += [row(MARKUP, "MUL", cases[0], False), verified("CPU", "MUL", cases[7], "wrong", detail="off by one")]
        self.show("table", self.save("a.csv", rows))

    def test_every_state_has_its_own_sign(self):
        self.assertEqual(self.browser.texts(".heat .name"), [MARKUP, "CPU"])
        self.assertEqual(self.browser.texts(".cell"), ["50%", "✓", "✕", "✓!", "?", "✓"])
        self.assert_sound()

    def test_a_claim_does_not_look_better_than_a_verified_cell(self):
        rows = [row("BLAS", "ADD", f"n={n}", True) for n in range(4)]
        rows += [verified("CPU", "ADD", f"n={n}", "pass" if n else "wrong") for n in range(4)]
        self.show("table", self.save("b.csv", rows))
        self.assertEqual(self.browser.texts(".proof"), ["not verified", "75% of 4 passed"])
        self.assertEqual(self.browser.texts(".cell.claim"), ["✓"])
        widths = "[...document.querySelectorAll('.cell .stack span')].map(each => each.style.width)"
        self.assertEqual(self.browser.evaluate(widths), ["75%", "25%"])
        self.assert_sound()

    def test_keyboard(self):
        browser = self.browser
        browser.press("/", *["Tab"] * 5)
        self.assertEqual(self.focused(), f"ADD on {MARKUP}: partial, 80 of 160 accepted, not verified")
        browser.press("ArrowDown", "End", "Enter")
        self.assertEqual(browser.texts(".panel h2"), ["MUL on CPU"])
        self.assertEqual(browser.texts(".cases li")[0], "wrongtype=f32,ne=[7,2]off by one")
        browser.press("Tab")
        self.assertEqual(browser.texts(":focus"), ["Close"])
        browser.press("Escape")
        self.assertEqual(self.focused(), "MUL on CPU: full, 160 of 160 accepted, 1 proved false")
        self.assertEqual(browser.texts(".panel h2"), ["Backends"])

    def test_a_cell_shows_its_reasons_and_cases(self):
        self.browser.click(".cell.partial")
        self.assertEqual(self.browser.texts(".reasons li"), [f"80{MARKUP}"])
        self.browser.click(".panel .more")
        refused = sorted(f"type={type_},ne=[{n},2]" for type_ in TYPES[2:] for n in range(40))
        self.assertEqual(self.browser.texts(".cases code")[:80], refused)
        self.assert_sound()

    def test_search_and_filters(self):
        browser = self.browser
        browser.press("/")
        browser.type("ad")
        self.assertEqual(browser.texts(".heat tbody th"), ["ADD"])
        browser.press("Tab")
        browser.type("q4_0")
        self.assertEqual(browser.texts(".cell"), ["✕", "✓"])
        browser.type(" ne=[1")
        browser.click(".cell.none")
        self.assertEqual(browser.texts(".panel h3"), ["11 cases"])
        browser.click(".toolbar .toggle")
        self.assertEqual(browser.texts(".cell"), ["✓"])
        browser.open(self.folder / "page.html")
        browser.press("/", "Tab", "Tab", "End")
        self.assertEqual(browser.texts(".heat tbody th"), ["MUL"])

    def test_both_schemes_are_legible(self):
        colours = """[...document.querySelectorAll('body, .swatch:not(.unprobed)')]
                     .map(each => getComputedStyle(each)).map(style => [style.color, style.backgroundColor])"""
        for scheme in ("light", "dark"):
            self.browser.open(self.folder / "page.html", scheme)
            pairs = [[luminance(each) + 0.05 for each in pair] for pair in self.browser.evaluate(colours)]
            self.assertEqual(pairs[0][0] > pairs[0][1], scheme == "dark")
            self.assertGreater(min(max(pair) / min(pair) for pair in pairs), 4.5)
        self.browser.click("#scheme")
        self.assertGreater(luminance(self.browser.evaluate(colours)[0][1]), 0.5)

    def test_the_policy_forbids_requests_and_markup(self):
        violated = """new Promise(resolve => {
            addEventListener('securitypolicyviolation', event => resolve(event.effectiveDirective));
            fetch('data:,x').then(() => resolve('allowed'), () => {}); })"""
        self.assertEqual(self.browser.evaluate(violated), "connect-src")
        with self.assertRaisesRegex(RuntimeError, "TrustedHTML"):
            self.browser.evaluate("document.body.innerHTML = 'x'")

    def test_a_page_that_was_cut_off_says_so(self):
        self.save("page.html", (self.folder / "page.html").read_bytes()[:-200])
        self.browser.open(self.folder / "page.html")
        self.assertEqual(self.browser.texts("h1"), ["This page is cut off"])


class OtherPages(Page):
    def test_upstreams_files(self):
        self.show("table", harness.upstream_ops("current"))
        self.assertLess((self.folder / "page.html").stat().st_size, 1_500_000)
        self.assertIn("210,666 answers", self.browser.texts(".intro p")[0])
        self.browser.click("[title^='ABS on CUDA']")
        self.assertEqual(self.browser.texts(".panel p code"), ["v=1"])
        self.assert_sound()

    def test_verify(self):
        cases = [word for op in ("ADD", "SQR") for word in ("--case", f"{op}(type=f32,ne=[8,2,1,1])")]
        faulty = harness.module("wrong:SQR", name=MARKUP)
        self.show("verify", "-b", "Test", *cases, build=harness.builds.DEFAULT, env=faulty, status=1)
        self.assertEqual(self.browser.texts("h1"), ["1 of 2 claims proved false"])
        self.assertEqual(self.browser.texts(".cards h3"), [MARKUP])
        self.assertEqual(self.browser.texts(".cell"), ["✓ 1", "! 1 of 1"])
        self.assertIn("--case 'SQR(", self.browser.texts(".failure .copyable code")[0])
        self.browser.click(".cell.failed")
        self.assertEqual(self.browser.texts(".cases .badge"), ["wrong"])
        self.assert_sound()

    def test_verify_a_program(self):
        quiet = ["sh", "-c", '"$@" 2>&1', "sh", *checking.small("rms_norm_back")]
        self.save("page.html", self.ggscope("verify", "--output", "html", "--", *quiet, build=None, status=1).stderr)
        self.browser.open(self.folder / "page.html", "light")
        self.assertEqual(self.browser.texts("h1"), ["First failure: RMS_NORM_BACK node_0 on CPU, graph 1"])
        self.assertRegex(self.browser.texts("main")[0], "(?s)1 of 1 node and 4 of 4 outputs.*memory of its own")
        self.assert_sound()

    def record(self, what, mode="time"):
        settings = {"GGSCOPE_TRACE": self.folder / what, "GGSCOPE_TRACE_MODE": mode}
        self.execute([harness.BUILD / "tests" / "trace-sample", what], env=settings)
        return what

    def test_report(self):
        trace = self.record("markup")
        document = self.json("report", trace)
        self.show("report", trace, scheme="dark")
        browser = self.browser
        self.assertEqual(
            browser.texts("h2")[:6], ["Findings", "Wall time", "Where the ops ran", "Fallbacks", "Time by op", "Splits"]
        )
        self.assertEqual(browser.texts(".failure strong"), [each["op"] for each in document["fallbacks"]])
        self.assertEqual(len(browser.texts(".strip button")), len(document["splits"]))
        browser.evaluate("document.querySelector('.strip button').focus()")
        readouts = []
        for _ in document["splits"]:
            readouts += browser.texts(".readout")[:1]
            browser.press("ArrowRight")
        for readout, split in zip(readouts, document["splits"]):
            self.assertIn(f"Split {split['split']} {split['device']}", readout)
        self.assertTrue(any("<b>" in name for name in browser.texts(".lane-names div")))
        self.assertTrue(any("<b>" in tensors for tensors in browser.texts(".data .hint, .failure dd")))
        self.assert_sound()

    def test_the_report_leads_with_the_findings_and_the_wall_time(self):
        trace = harness.FIXTURES / "gpu/h200-vulkan-fallback.trace"
        document, browser = self.json("report", trace), self.browser
        self.show("report", trace)
        self.assertEqual(browser.texts(".finding h3"), [each["id"] for each in document["findings"]])
        self.assertEqual(browser.texts(".fix code"), ["-ctk q8_0 -ctv q8_0"])
        self.assertEqual(browser.texts(".copyable code")[0], document["command"])
        boxes = (
            "[...document.querySelectorAll('.wall .stack > span')].map(each => each.getBoundingClientRect().toJSON())"
        )
        pieces = browser.evaluate(boxes)
        self.assertEqual(len(pieces), len(document["wall"]))
        for piece, part in zip(pieces, document["wall"]):
            self.assertAlmostEqual(piece["width"] / sum(each["width"] for each in pieces), part["share"], delta=0.01)
            self.assertLess(piece["bottom"], 900)  # on the first screen
        self.assertIn("Computing on Vulkan0about", " ".join(browser.texts(".wall li")))
        self.assert_sound()
        self.show("report", harness.FIXTURES / "gpu/h100-cuda-q8_0.trace")
        self.assertEqual(browser.texts("h2")[0], "Wall time")
        self.assertIn("Nothing to mend", browser.texts(".intro p")[0])

    def test_work_that_is_no_kernel_or_no_node_is_explained(self):
        self.show("report", harness.FIXTURES / "gpu/h200-cuda.trace")
        table = "section:nth-of-type(4)"
        (copying,) = [each for each in json.loads(self.browser.texts("#data")[0])["ops"] if each["op"] == "CONT"]
        cells = self.browser.texts(f"{table} td")
        shown = dict(zip(self.browser.texts(f"{table} th"), cells[cells.index("CONT") :]))
        self.assertEqual((shown["Launches"], shown["Copies/fills"]), ("0", str(copying["transfers"])))
        self.assertIn("belongs to no node", " ".join(self.browser.texts(f"{table} .hint")))

    def test_only_what_casts_doubt_is_shown_as_a_warning(self):
        self.show("report", self.record("partial"))
        self.assertEqual(self.browser.texts(".notices li"), ["A graph is missing."])
        self.assertIn("A detail.", self.browser.texts(".remark"))

    def test_a_counted_trace_shows_no_times(self):
        self.show("report", self.record("before", "counts"))
        self.assertIn("Runs by op", self.browser.texts("h2"))
        self.assertNotIn("Total", self.browser.texts("th"))
        self.assert_sound()

    def test_tune_of_a_program(self):
        words = ["tune", "--output", "html", "--", *checking.llama(4, 0, "-ngl", 99)]
        env = harness.module("slow:SOFT_MAX:400,slow:GLU:30")
        self.save("page.html", self.ggscope(*words, build=None, env=env).stdout)
        self.browser.open(self.folder / "page.html", "light")
        self.assertIn("-fa 1 ✓ kept", self.browser.texts(".candidates tbody th"))
        self.assertIn("-fa 1", self.browser.texts("p.mono")[0])
        self.assert_sound()

    def test_tune(self):
        words = ["tune", "conv2d", "-b", "Test", "--shape", "w=8,h=8,ic=4,oc=4,k=3", "--cache", "cache.txt"]
        self.show(*words, build=harness.builds.DEFAULT, env=harness.module("wrong:CONV_2D", name=MARKUP))
        (choice,) = json.loads(self.browser.texts("#data")[0])["choices"]
        self.assertEqual(self.browser.texts(".candidates tbody th"), ["im2col ✓ chosen", "direct "])
        self.assertIn("wrong result", self.browser.texts(".candidates .badge"))
        self.assertEqual(self.browser.texts("h2")[0], f"conv2d on {MARKUP}")
        self.assertEqual(choice["choice"], "im2col")
        self.assert_sound()

        self.show(*words[:-2], "--cache", "other.txt", build=harness.builds.DEFAULT, env=TEST_BACKEND)
        self.assertEqual(len(self.browser.texts(".whisker")), 2)
        self.assertRegex(self.browser.texts(".candidates tbody tr")[1], r"direct.*\d\s[µm]s ± .*\sKiB")
        self.assert_sound()

    def test_other_documents_get_plain_tables(self):
        self.show("devices", build=harness.builds.DEFAULT, env=TEST_BACKEND)
        self.assertIn(MARKUP, self.browser.texts("td"))
        self.assertEqual(self.browser.texts("dd p"), json.loads(self.browser.texts("#data")[0])["warnings"])
        self.assert_sound()
        self.show("report", self.record("before"), self.record("after"))
        first_column = "section:last-of-type td:first-child"
        names = self.browser.texts(first_column)
        for descending in (False, True):
            self.browser.click("section:last-of-type th button")
            self.assertEqual(self.browser.texts(first_column), sorted(names, reverse=descending))
        self.assertGreater(len(set(names)), 1)
        self.assert_sound()


class Times(Page):
    def test_each_point_lies_where_its_figures_put_it(self):
        peaks = {"peak_gflop_per_s": 100, "peak_gb_per_s": 10, "device_description": MARKUP}
        rows = [
            timed(MARKUP, 5, gflop_per_s=100, gb_per_s=10, **peaks),
            timed("n=2", 5, gflop_per_s=10, gb_per_s=10, **peaks),
            timed("n=3", 5, gflop_per_s=0, gb_per_s=10, **peaks),
        ]
        self.show("table", self.save("a.csv", rows))
        browser = self.browser
        points = browser.evaluate(
            "[...document.querySelectorAll('.point')].map(each => [each.cx.baseVal.value, each.cy.baseVal.value])"
        )
        foot, ridge, _ = browser.evaluate("[...document.querySelector('.roof').points].map(each => [each.x, each.y])")
        self.assertEqual((len(points), len(browser.texts("tbody tr"))), (2, 3))
        self.assertEqual(points[0], ridge)
        slopes = [(y - ridge[1]) / (x - ridge[0]) for x, y in (points[1], foot)]
        self.assertAlmostEqual(*slopes, 3)
        browser.evaluate("document.querySelector('.point').focus()")
        self.assertIn(f"MUL_MAT({MARKUP})", browser.texts(".readout")[0])
        self.assert_sound()

    def test_a_gpu_s_file(self):
        self.show("table", harness.FIXTURES / "gpu/perf.csv", scheme="dark")
        self.assertEqual(len(self.browser.texts(".roofline")), 2)
        self.assertGreater(len(self.browser.texts(".point")), 30)
        self.assert_sound()

    def test_a_diff_names_both_builds(self):
        rates = {"gflop_per_s": 1, "gb_per_s": 1}
        for make in (
            lambda n, **build: timed("n=1", n, **rates, **build),
            lambda n, **build: row("CPU", "ADD", "", n < 20, **build),
        ):
            old = self.save("old.csv", [make(10, ggml_version="0.9.5", build_commit="aaa")])
            self.show("diff", old, self.save("new.csv", [make(20, ggml_version=MARKUP)]))
            for name in ("old.csv, ggml 0.9.5 (aaa)", f"new.csv, ggml {MARKUP}"):
                self.assertIn(name, self.browser.texts(".intro")[0])
            self.assert_sound()
        self.show(
            "diff", self.save("old.csv", [timed("n=1", 10, **rates)]), self.save("new.csv", [timed("n=1", 20, **rates)])
        )
        self.assertEqual((len(self.browser.texts(".point.slower")), self.browser.texts(".badge")), (1, ["slower"]))
