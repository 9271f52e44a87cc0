"""Code includes only its own layer and those below it, with no cycle between folders."""

import graphlib
import re
import unittest

import harness

SOURCE = harness.ROOT / "src"
LAYERS = [  # lowest first
    "base os ggml node",
    "results record run worker catalog reason reference output launch selection",
    "tracer",
    "support verify perf tune report advice search",
    "cli api manual",
]
APPLY = "tracer/clients/apply/"
LAYER_OF = {folder: layer for layer, folders in enumerate(LAYERS) for folder in folders.split()}


def includes():
    """(file, header) for each include of the project's own, as paths under src/."""
    return [
        (path.relative_to(SOURCE).as_posix(), header)
        for path in sorted(SOURCE.rglob("*"))
        if path.suffix in (".c", ".h", ".def")
        for header in re.findall(r'^\s*#\s*include\s*"(.*/.*)"', path.read_text(encoding="utf-8"), re.MULTILINE)
    ]


def top_folder(path):
    return path.partition("/")[0]


def upward(pairs):
    # The library that applies tune's choices is no part of the tracer's own.
    pairs = [(file, header) for file, header in pairs if not (file.startswith(APPLY) and header.startswith("tune/"))]
    return [(file, header) for file, header in pairs if LAYER_OF[top_folder(header)] > LAYER_OF[top_folder(file)]]


def cycle(pairs):
    """The folders of one cycle, or an empty list. A folder's subfolders count as part of it."""
    graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for file, header in pairs:
        if top_folder(file) != top_folder(header):
            graph.add(top_folder(file), top_folder(header))
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


class Includes(unittest.TestCase):
    def test_every_folder_has_a_layer(self):
        self.assertEqual({top_folder(path) for pair in includes() for path in pair} - set(LAYER_OF), set())

    def test_nothing_includes_a_higher_layer(self):
        self.assertEqual(upward(includes()), [])

    def test_no_cycle_between_folders(self):
        self.assertEqual(cycle(includes()), [])

    def test_both_faults_are_found(self):
        fault = ("results/diff.c", "support/probe.h")
        self.assertIn(fault, upward([*includes(), fault]))
        self.assertIn("output", cycle([*includes(), ("output/csv.c", "launch/a.h"), ("launch/a.c", "output/a.h")]))
