"""The files that release ec4ebc8 wrote open whole, and programs compiled against its headers still run."""

import csv
import gzip
import json
import shutil

import harness
from harness import module

RELEASED = harness.FIXTURES / "released"
FILES = ["support.csv", "verify.csv", "finished.trace", "live.trace.gz", "tune.txt"]

# reported/NAME.json is what the release printed for the command.
READERS = {
    "support-table": "table support.csv",
    "support-gaps": "gaps support.csv -b vulkan",
    "verify-table": "table verify.csv",
    "support-verify-diff": "diff support.csv verify.csv",  # no case is in both, so it lists every row of each
    "finished": "report finished.trace",
    "finished-shapes": "report finished.trace --by shape",
    "finished-layers": "report finished.trace --by layer",
    "finished-timeline": "report finished.trace --output perfetto",
    "live": "report live.trace",
    "live-shapes": "report live.trace --by shape",
    "live-layers": "report live.trace --by layer",
    "live-timeline": "report live.trace --output perfetto",
    "tune-list": "tune --list --cache tune.txt",
}
READERS_WITH_GGML = {
    "support-cases": "support -b Test0 --cases support.csv",
    "verify-resume": "verify -b Test0 --cases verify.csv --resume verify.csv",
    "finished-workload": "support -b Test0 --workload finished.trace",
    "live-workload": "support -b Test0 --workload live.trace",
}


def is_prose(key, row):
    """Sentences that the reader composes may be reworded. Those that the file holds are data."""
    return key in ("verdict", "notes", "warnings") or (key == "reason" and row.get("cause") in ("host", "placement"))


def losses(old, new, path="$"):
    """What old has and new lacks or changes. New fields and new rows are no loss; old rows must keep their order."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = []
        for key, value in old.items():
            if key not in new:
                found.append(f"{path}.{key} is gone")
            elif not is_prose(key, old):
                found += losses(value, new[key], f"{path}.{key}")
            elif value and (type(new[key]) is not type(value) or not new[key]):
                found.append(f"{path}.{key} was {value!r} and is {new[key]!r}")
        return found
    if isinstance(old, list) and isinstance(new, list):
        start = 0
        for index, row in enumerate(old):
            match = next((at for at in range(start, len(new)) if not losses(row, new[at])), None)
            if match is None:
                nearest = (losses(row, other, f"{path}[{index}]") for other in new[start:])
                return min(nearest, key=len, default=[f"{path}[{index}] is gone"])
            start = match + 1
        return []
    is_same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if is_same else [f"{path} was {old!r} and is {new!r}"]


class Case(harness.Case):
    def setUp(self):
        super().setUp()
        for name in FILES:
            shutil.copy(RELEASED / name, self.folder)
        (self.folder / "live.trace").write_bytes(gzip.decompress((RELEASED / "live.trace.gz").read_bytes()))

    def check_files_are_unchanged(self):
        for name in FILES:
            if name != "verify.csv":
                self.assertEqual((self.folder / name).read_bytes(), (RELEASED / name).read_bytes(), name)
        # --resume rewrites this one with today's columns. Every cell that it had must stay.
        old, new = (
            list(csv.DictReader((folder / "verify.csv").read_text().splitlines())) for folder in (RELEASED, self.folder)
        )
        self.assertEqual([{column: row[column] for column in old[0]} for row in new], old)


class Files(Case):
    def read(self, command, env):
        words = command.split() + ([] if "--output" in command else ["--output", "json"])
        return json.loads(self.ggscope(*words, build=None, env=env, status=int(words[0] == "verify")).stdout)

    def check(self, readers, env=None):
        for name, command in readers.items():
            with self.subTest(command):
                old = json.loads((RELEASED / "reported" / f"{name}.json").read_text())
                self.assertEqual(losses(old, self.read(command, env)), [])
        self.check_files_are_unchanged()

    def test_all_that_was_reported_still_is(self):
        self.check(READERS)

    def test_their_cases_and_results_are_taken_up(self):
        env = module("abort:*")  # whatever ran again would crash
        self.check(READERS_WITH_GGML, env=env | {"GGSCOPE_GGML": harness.ggml().prefix})

    def test_the_comparison_notices_each_kind_of_loss(self):
        old = {"rows": [{"runs": 1}, {"runs": 2}], "verdict": "fine"}
        self.assertEqual(losses(old, {"rows": [{"runs": 1, "more": 0}, {}, {"runs": 2}], "verdict": "good"}), [])
        for rows in ([{"runs": 1}], [{"runs": 1}, {}], [{"runs": 2}, {"runs": 1}], [{"runs": True}, {"runs": 2}], None):
            self.assertNotEqual(losses(old, old | {"rows": rows}), [], rows)
        self.assertNotEqual(losses(old, old | {"verdict": ""}), [])


class TuningCache(Case):
    def tune(self, family, shape, fault):
        words = ["tune", family, "-b", "Test0", "--shape", shape, "--cache", "tune.txt"]
        (choice,) = self.json(*words, env=module(fault))["choices"]
        return choice["choice"], choice["cached"]

    def test_a_stored_choice_is_used_without_running_anything(self):
        self.assertEqual(self.tune("conv2d", "w=6,h=6,ic=3,oc=4,k=3", "abort:*"), ("direct", True))
        self.assertEqual(self.tune("flash-attn", "head=32,heads=2,q=3,kv=64,mask=1", "abort:*"), ("plain", True))
        self.check_files_are_unchanged()

    def test_a_new_choice_costs_no_old_one(self):
        self.assertEqual(self.tune("conv2d", "w=5,h=5,ic=3,oc=4,k=3", "refuse:CONV_2D"), ("im2col", False))
        old = json.loads((RELEASED / "reported/tune-list.json").read_text())
        self.assertEqual(losses(old, self.json("tune", "--list", "--cache", "tune.txt", build=None)), [])


class Programs(Case):
    def compile(self, name, *libraries):
        ggml = harness.ggml()
        words = ["cc", "-D_GNU_SOURCE", "-I", RELEASED / "source/include", "-isystem", ggml.include]
        words += [RELEASED / "source" / f"{name}.c", "-o", name, *libraries, "-ldl", "-lm", "-pthread"]
        words += [ggml.libraries / "libggml.so", ggml.libraries / "libggml-base.so", "-Wl,--allow-shlib-undefined"]
        if harness.SANITIZED:
            words += ["-fsanitize=address,undefined", "-Wl,--no-as-needed", "-l:libstdc++.so.6"]
        self.execute([*words, f"-Wl,-rpath,{harness.BUILD.resolve()}:{ggml.libraries}"])
        return self.folder / name

    def test_the_example_runs_on_the_shared_library(self):
        decoder = self.compile("decoder", harness.BUILD / "libggscope.so.0")  # the name that its binaries ask for
        (self.folder / "cache/ggscope").mkdir(parents=True)
        shutil.copy(RELEASED / "tune.txt", self.folder / "cache/ggscope")
        # The cache has "direct" for the first layer alone. No other can choose it, as it is slower here.
        done = self.execute([decoder, "Test0", 1, 8], env=module("slow:CONV_2D:5"))
        rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines()[2:]}
        self.assertEqual({mode: row[0] for mode, row in rows.items()}, {"off": "0", "on": "8", "auto": "1"})
        brightness = float(rows["off"][-1])
        self.assertGreater(brightness, 0)
        for mode in ("on", "auto"):
            self.assertAlmostEqual(float(rows[mode][-1]), brightness, delta=0.01 * brightness)

    def test_its_list_of_ggml_functions_still_serves_a_static_ggml(self):
        app = self.compile("tune_app", harness.BUILD / "libggscope.a", "-Wl,--wrap=dlsym")
        shapes = ["w=6,h=6,ic=3,oc=4,k=3", "w=5,h=5,ic=3,oc=4,k=3"]
        done = self.execute([app, "Test0", "conv2d", *shapes], env=module("slow:CONV_2D:5") | {"PRESET": "tune.txt"})
        choices = [line.split()[1:5] for line in done.stdout.splitlines() if line.startswith("choice ")]
        self.assertEqual(choices, [["direct", "cached=1", "off=1", "on=1"], ["im2col", "cached=0", "off=1", "on=1"]])
