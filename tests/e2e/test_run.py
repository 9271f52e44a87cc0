"""`ggscope run`: cached convolution choices inside programs that know nothing of them."""

import re
import signal
import sys

import harness
import tracing
from harness import module, upscaler

GUEST = harness.BUILD / "tests/conv-guest"
SHAPE = "w=6,h=6,ic=3,oc=4,k=3"
SHAPE_3D = "w=6,h=6,d=3,ic=2,oc=2,k=3,stride=1x2x1,pad=1x1x0"


class Case(tracing.Case):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "cache/ggscope/tune.txt"
        self.kept = []

    def choose(self, choice, *words, device="CPU", ggml=None, env=None):
        """Has tune check the shapes, and then sets the choice by hand, as the manual allows."""
        ggml = ggml or harness.ggml().prefix
        self.ggscope(
            "tune", *words, "-b", device, "--threads", 1, "--time-limit", 0.001, "--ggml", ggml, build=None, env=env
        )
        for line in self.cache.read_text().splitlines(keepends=True)[len(self.kept) :]:
            self.kept.append(re.sub(r" ran_out_at_s=\S+", "", re.sub(r"choice=\w+", f"choice={choice}", line)))
        self.cache.write_text("".join(self.kept))

    def run_guest(self, *words, **options):
        done = self.ggscope("run", "--", *words, build=None, **options)
        return [line.split()[1] for line in done.stdout.splitlines()], done

    def assert_same_sums(self, swapped, untouched):
        for ours, theirs in zip(swapped.stdout.splitlines(), untouched.stdout.splitlines(), strict=True):
            self.assertAlmostEqual(float(ours.split()[2]), float(theirs.split()[2]), delta=0.5)


class Shared(Case):
    def test_only_what_is_chosen_and_safe_is_swapped(self):
        self.choose("direct", "conv2d", "--shape", SHAPE, "--shape", SHAPE + ",type=f32")
        self.choose("direct", "conv3d", "--shape", SHAPE_3D)
        before = self.cache.read_bytes()
        cases = ["usual", "3d", "wider", "cropped", "bf16", "unplaced", "f32", "trained", "usual"]
        ops, done = self.run_guest(GUEST, "CPU", *cases)
        self.assertEqual(ops, ["CONV_2D", "CONV_3D"] + ["CONT"] * 7)
        self.assert_same_sums(done, self.execute([GUEST, "CPU", *cases]))
        self.assertIn("swapped 2 of 9 convolutions from im2col to direct, in 2 shapes", done.stderr)
        left = re.findall(r"left (\d) alone: (\w+ \w+)", done.stderr)
        self.assertEqual(left, [("1", "the shape"), ("2", "only a"), ("2", "the kernel"), ("2", "the program")])
        self.assertEqual(self.cache.read_bytes(), before)

    def test_a_choice_holds_only_on_its_device_and_the_device_is_asked(self):
        self.choose("direct", "conv2d", "--shape", SHAPE, device="Test0", env=module())
        self.assertEqual(self.run_guest(GUEST, "Test0", "usual", env=module("abort:IM2COL"))[0], ["CONV_2D"])
        rows = [
            (["Test0", "usual"], module("refuse:CONV_2D"), "the device refuses"),
            (["Test0", "usual"], module(description="another"), "tuned for another device"),
            (["Test0", "usual"], module() | {"GGML_SOME_SWITCH": 1}, "tuned for another device"),
            (["Test0", "host"], module(), "does not tell which device"),
            (["CPU", "usual"], None, "tuned for another device"),
        ]
        for words, env, why in rows:
            with self.subTest(why):
                ops, done = self.run_guest(GUEST, *words, env=env)
                self.assertEqual(ops, ["CONT"])
                self.assertRegex(done.stderr, f"swapped 0 of 1 .*\n.*left 1 alone: .*{why}")

    def test_on_lavapipe(self):
        self.choose("direct", "conv2d", "--shape", SHAPE, device="Vulkan0", env=harness.lavapipe())
        ops, done = self.run_guest(GUEST, "Vulkan0", "usual", env=harness.lavapipe())
        self.assertEqual(ops, ["CONV_2D"])
        self.assert_same_sums(done, self.execute([GUEST, "CPU", "usual"]))

    def test_choices_that_disagree_or_that_a_limit_made(self):
        self.choose("direct", "conv2d", "--shape", SHAPE)
        head, direct = self.kept
        im2col = direct.replace("choice=direct", "choice=im2col")
        rows = [
            (im2col + direct, [], "im2col is the cached choice"),
            (direct + im2col.replace("threads=1", "threads=2"), [], "disagree"),
            (direct + im2col.replace("threads=1", "threads=2"), ["--threads", 1], "swapped 1 of 1"),
            (direct.replace("im2col.outcome=valid", "im2col.outcome=over-limit"), [], "not in the cache"),
            (direct.replace("direct.outcome=valid", "direct.outcome=wrong"), [], "swapped 0 of 1"),
            ("garbage\n" + direct, [], "(?s)damaged at line 2.*swapped 1 of 1"),
        ]
        for text, words, said in rows:
            with self.subTest(said):
                (self.folder / "a cache").write_text(head + text)
                done = self.ggscope("run", "--cache", "a cache", *words, "--", GUEST, "CPU", "usual", build=None)
                self.assertRegex(done.stderr, said)

    def test_under_trace_and_verify_and_around_them(self):
        self.choose("direct", "conv2d", "--shape", SHAPE)
        run, guest = [harness.PROGRAM, "run", "--"], [GUEST, "CPU", "usual"]
        trace = [harness.PROGRAM, "trace", "--save", "run.trace", "--"]
        for words in ([*trace, *run, *guest], [*run, *trace, *guest]):
            self.assertIn("swapped 1 of 1", self.execute(words).stderr)
            self.assertEqual(
                list(tracing.table(self.json("report", "run.trace", build=None), "runs")), [("CONV_2D", "CPU")]
            )

        self.choose("direct", "conv2d", "--shape", SHAPE, device="Test0", env=module())
        verify = [harness.PROGRAM, "verify", "--", *run, GUEST, "Test0", "usual"]
        self.assertIn("swapped 1 of 1", self.execute(verify, env=module()).stderr)
        self.assertIn("CONV_2D", self.execute(verify, status=1, env=module("wrong:CONV_2D")).stderr)

    def test_output_and_status_pass_through_and_children_are_counted(self):
        self.choose("direct", "conv2d", "--shape", SHAPE)
        script = f"{GUEST} CPU usual; {GUEST} CPU usual; cat; exit 7"
        done = self.ggscope("run", "--", "sh", "-c", script, build=None, status=7, input="typed\n")
        self.assertRegex(done.stdout, r"\A(usual CONV_2D \S+\n){2}typed\n\Z")
        self.assertIn("swapped 2 of 2 convolutions from im2col to direct, in 1 shape\n", done.stderr)
        done = self.ggscope("run", "--", "sh", "-c", "kill -TERM $$", build=None, status=-signal.SIGTERM)
        self.assertIn("no ggml was seen in sh", done.stderr)

    def test_bad_calls(self):
        for words, said in (
            ([], "name a program"),
            (["absent"], "cannot run"),
            (["--cache", "absent", "true"], "no cache"),
        ):
            self.assertIn(said, self.ggscope("run", *words, build=None, status=2).stderr)


class Static(Case):
    def link(self, name, *options):
        words = harness.builds.static_link_words(harness.packages(harness.builds.STABLE_DIFFUSION))
        if not (self.folder / "guest.o").exists():
            self.execute(["cc", "-c", "-fPIC", tracing.PROGRAMS / "conv_guest.c", *words[:2], "-o", "guest.o"])
        self.execute(["cc", *options, "guest.o", *words, "-o", name])
        return self.folder / name

    def test_programs_and_a_library_that_is_opened_later(self):
        whole = self.link("whole")
        self.choose("direct", "conv2d", "--shape", SHAPE, ggml=whole)
        self.choose("direct", "conv3d", "--shape", SHAPE_3D, ggml=whole)
        ops, done = self.run_guest(whole, "CPU", "usual", "3d", "wider")
        self.assertEqual(ops, ["CONV_2D", "CONV_3D", "CONT"])
        self.assert_same_sums(done, self.execute([whole, "CPU", "usual", "3d", "wider"]))

        hidden = self.link("hidden.so", "-shared", "-Wl,--exclude-libs,ALL")
        self.choose("direct", "conv2d", "--shape", SHAPE, ggml=hidden)
        python = [sys.executable, "-S", "-c", f"import ctypes; ctypes.CDLL({str(hidden)!r}).run(b'CPU', b'usual')"]
        run, trace = [harness.PROGRAM, "run", "--"], [harness.PROGRAM, "trace", "--"]
        for words in ([*trace, *run, *python], [*run, *trace, *python]):
            self.assertRegex(self.execute(words).stderr, r"(?s)(?=.*swapped 1 of 1).*CONV_2D +CPU +1 ")

        for option, said in (("-Wl,--gc-sections", "-Wl,-u,ggml_conv_2d_direct"), ("-s", "link it without -s")):
            ops, done = self.run_guest(self.link("lacking", option), "CPU", "usual")
            self.assertEqual(ops, ["CONT"])
            self.assertIn(said, done.stderr)

    def test_stable_diffusion_gives_the_same_picture(self):
        site = harness.packages(harness.builds.STABLE_DIFFUSION)
        venv = site.parents[2]
        words = [venv / "bin/python", upscaler.__file__, upscaler.write(self.folder / "model.safetensors"), 8]
        self.ggscope("trace", "--counts", "--save", "run.trace", "--", *words, "im2col.rgb", build=None)
        self.choose("direct", "--workload", "run.trace", ggml=venv)
        said = self.ggscope("run", "--", *words, "direct.rgb", build=None).stderr
        self.assertRegex(said, r"swapped (\d+) of \1 convolutions from im2col to direct, in 10 shapes")

        before, after = ((self.folder / name).read_bytes() for name in ("im2col.rgb", "direct.rgb"))
        self.assertGreater(len(set(before)), 50)
        self.assertLessEqual(max(abs(a - b) for a, b in zip(before, after, strict=True)), 1)
