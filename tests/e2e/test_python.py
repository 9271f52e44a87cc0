"""The Python package, laid out in a virtual environment as its wheel is. tests/packages installs the wheel itself."""

import json
import shutil
import signal
import subprocess
import tempfile
import textwrap
import venv
from pathlib import Path

import harness
import tracing

SHAPE = "w=8,h=8,ic=4,oc=4,k=3"
# A ggml and a backend in Python's own process, opened as bindings open them.
WITH_BACKEND = """
sys.path.insert(0, os.environ["PROGRAMS"])
import guest, pathlib
ggml = guest.Ggml(pathlib.Path(os.environ["GGSCOPE_GGML"], "lib"))
backend = ggml.backend("cpu")
context = ggml.init(guest.Parameters(1 << 20, None, True))
"""
# Gives what a call raised.
PRELUDE = """
import ggscope, json, os, sys
def raised(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        return [type(error).__name__, getattr(error, "status", None), str(error)]
"""


class Case(harness.Case):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="ggscope test ")
        cls.addClassCleanup(scratch.cleanup)
        cls.prefix = Path(scratch.name)
        venv.create(cls.prefix, symlinks=True)
        subprocess.run(["cmake", "--install", harness.BUILD, "--prefix", cls.prefix], check=True, capture_output=True)
        (site,) = cls.prefix.glob("lib/python*/site-packages")
        shutil.copytree(harness.ROOT / "python/ggscope", site / "ggscope")
        cls.python = cls.prefix / "bin/python"

    def evaluate(self, *code, env=None):
        """Runs the code there, and gives its variable `result`. self.done has its output."""
        script = PRELUDE + "".join(map(textwrap.dedent, code)) + "\njson.dump(result, open('result.json', 'w'))"
        settings = {"GGSCOPE_GGML": harness.ggml().prefix, "PROGRAMS": tracing.PROGRAMS} | (env or {})
        self.done = self.execute([self.python, "-c", script], env=settings)
        return json.loads((self.folder / "result.json").read_text())


class Commands(Case):
    def test_the_data_is_the_commands_json(self):
        for name in ("finished.trace", "support.csv", "verify.csv"):
            shutil.copy(harness.FIXTURES / "released" / name, self.folder)
        shutil.copy(self.folder / "finished.trace", self.folder / "-odd name")
        calls = {
            "report(pathlib.Path('-odd name'), by='shape', last=None)": "report finished.trace --by shape",
            "report('finished.trace', 'finished.trace')": "report finished.trace finished.trace",
            "table('support.csv', 'verify.csv', by_build=True)": "table support.csv verify.csv --by-build",
            "diff('support.csv', 'verify.csv', all=False)": "diff support.csv verify.csv",
            "gaps('support.csv', backends='vulkan')": "gaps support.csv -b vulkan",
        }
        found = self.evaluate(f"import pathlib\nresult = [{', '.join(f'ggscope.{call}' for call in calls)}]")
        self.assertEqual(found, [self.json(*command.split(), build=None) for command in calls.values()])

    def test_the_jobs(self):
        found = self.evaluate(f"""
            result = [
                [device["name"] for device in ggscope.devices(backends=["CPU", "BLAS"])["devices"]],
                ggscope.overview()["ggml"]["version"],
                [row["op_name"] for row in ggscope.support(backends="CPU", case=["ADD", "MUL"])["results"]],
                [row["result"] for row in ggscope.verify(backends="CPU", case="ADD", jobs=1)["results"]],
                ggscope.perf(backends="CPU", case="ADD", threads=1, time=0.001)["results"][0]["median_us"] > 0,
                ggscope.tune("conv2d", backends="CPU", shape=["{SHAPE}"], mode="on")["choices"][0]["shape"],
            ]""")
        self.assertEqual(found, [["BLAS", "CPU"], "0.12.0", ["ADD", "MUL"], ["pass"], True, SHAPE])

    def test_a_finding_is_data_and_a_bad_call_is_an_error(self):
        found = self.evaluate(
            """
            result = [
                ggscope.verify(backends="Test0", case="ADD")["results"][0]["result"],
                ggscope.call("verify", backends="Test0", case="ADD").status,
                raised(ggscope.report, "absent.trace"),
                raised(ggscope.devices, backend="CPU")[:2],
                raised(ggscope.devices, env={"GGSCOPE_GGML": "absent"})[:2],
                raised(ggscope.trace, "llama-bench -m model.gguf")[0],
                raised(ggscope.support, ops=[])[0],
            ]""",
            env=harness.module("wrong:ADD"),
        )
        self.assertIn("cannot read absent.trace", found[2].pop())
        error = ["CommandError", 2]
        self.assertEqual(found, ["wrong", 1, error, error, error, "TypeError", "ValueError"])

    def test_a_value_of_the_wrong_kind_changes_no_other_word(self):
        shutil.copy(harness.FIXTURES / "released/support.csv", self.folder)
        found = self.evaluate("""
            result = {
                "--counts takes no value": raised(ggscope.trace, ["true"], counts=1),
                "--write needs a value": raised(ggscope.table, "page.md", "support.csv", write=True),
                "not b'shape'": raised(ggscope.report, "run.trace", by=b"shape"),
                "not {'w': 8}": raised(ggscope.tune, "conv2d", shape={"w": 8}),
            }""")
        for cause, (_, _, message) in found.items():
            self.assertIn(cause, message)

    def test_a_program_keeps_its_output_and_its_own_json_is_not_taken_for_the_report(self):
        noise = ["sh", "-c", r"""printf '{\n  "mine": 1\n}\nno newline' >&2; "$@"; exit $STATUS""", "-"]
        found = self.evaluate(f"""
            program = {[*noise, *map(str, tracing.guest())]}
            result = [
                ggscope.trace(program, save="run.trace")["ops"] == ggscope.report("run.trace")["ops"],
                sorted({{row["result"] for row in ggscope.verify(program)["results"]}}),
                ggscope.call("trace", program=program[:4] + ["true"]).data,
            ]
            for options in ({{"env": {{"STATUS": "7"}}}}, {{"fail_on": ["no-gpu"]}}):
                try:
                    ggscope.trace(program, **options)
                except ggscope.CommandError as error:
                    result.append([error.status, error.data["run"]["graphs"]])
            """)
        self.assertEqual(found, [True, ["pass"], None, [7, 3], [1, 3]])
        self.assertEqual(self.done.stdout, self.execute(tracing.guest()).stdout * 4)
        self.assertEqual(self.done.stderr.count('"mine": 1\n}\nno newline'), 2)

    def test_the_module_becomes_the_program(self):
        command = [self.python, "-m", "ggscope"]
        self.assertEqual(
            self.execute([*command, "--version"]).stdout, f"ggscope {self.evaluate('result = ggscope.version()')}\n"
        )
        self.execute([*command, "report", "absent"], status=2)
        self.execute([*command, "trace", "--", "sh", "-c", "kill -TERM $$"], status=-signal.SIGTERM)
        ignored = ["grep", "SigIgn", "/proc/self/status"]
        self.assertEqual(self.execute([*command, "run", "--", *ignored]).stdout, self.execute(ignored).stdout)


class Library(Case):
    def test_the_structs_are_laid_out_as_the_compiler_has_them(self):
        found = self.evaluate("""
            import ctypes
            from ggscope._library import _declarations
            result = {}
            for name, struct in _declarations().structs.items():
                result[f"sizeof(struct {name})"] = ctypes.sizeof(struct)
                for field, _ in struct._fields_:
                    result[f"offsetof(struct {name}, {field})"] = getattr(struct, field).offset
                    result[f"sizeof(((struct {name} *)0)->{field})"] = getattr(struct, field).size
            options = _declarations().initialised("ggscope_tuner_options", "GGSCOPE_TUNER_DEFAULTS")
            for field, _ in options._fields_:
                result[f"(struct ggscope_tuner_options)GGSCOPE_TUNER_DEFAULTS.{field}"] = getattr(options, field) or 0
            """)
        self.assertIn("offsetof(struct ggscope_choice, compile_ms)", found)
        checks = "".join(f"if ({text} != {value}) return puts({json.dumps(text)});\n" for text, value in found.items())
        source = "#include <ggscope/tune.h>\n#include <ggscope/support.h>\n#include <stdio.h>\n"
        words = ["cc", f"-I{self.prefix / 'include'}", "-xc", "-", "-o", "layout"]
        self.execute(words, input=f"{source}int main(void) {{\n{checks}}}")
        self.execute(["./layout"])

    def test_choices(self):
        measured, command, overall, forced, limited, log = self.evaluate(
            WITH_BACKEND,
            f"""
            import logging
            logging.basicConfig(filename="log", level=logging.INFO)
            with ggscope.Tuner(backend, threads=1, cache_path="") as tuner:
                result = [tuner.choose("conv2d", "{SHAPE}")]
                result.append(ggscope.tune("conv2d", backends="CPU", shape="{SHAPE}", mode="on")["choices"][0])
                tuner.set_mode("on", "conv2d")
                result.append(tuner.choose_overall("conv2d", ["{SHAPE}"] * 2, [2, 3]))
                result.append(tuner.choose("conv2d", "{SHAPE}"))
            with ggscope.Tuner(backend, ggml=ggml.libraries[0], threads=1, memory_limit=2000) as tuner:
                result.append(tuner.choose("conv2d", "{SHAPE}"))
            result.append(open("log").read())
            """,
        )
        for side, other in zip(("off", "on"), command["candidates"]):
            self.assertEqual(measured[side]["outcome"], "valid")
            self.assertGreater(measured[side]["median_us"], 0)
            self.assertEqual(
                (measured[side]["name"], measured[side]["memory_bytes"]), (other["name"], other["memory_bytes"])
            )
        self.assertEqual((forced["name"], forced["is_on"], forced["basis"]), ("direct", True, command["basis"]))
        self.assertEqual((overall["shape"], overall["name"]), ("", "direct"))
        self.assertEqual((limited["off"]["outcome"], limited["basis"]), ("over-limit", "ruled-out"))
        self.assertRegex(log, r"INFO:ggscope:.*im2col")

    def test_builders_and_the_support_query(self):
        found = self.evaluate(
            WITH_BACKEND,
            """
            import ctypes
            def tensor(kind, *sizes):
                return ggml.new_tensor_4d(context, kind, *sizes)
            def describe(node):
                return [ctypes.string_at(ggml.op_desc(node)).decode(), ggml.nelements(node)]
            tuner = ggscope.Tuner(backend, mode="on")
            q, kv = tensor(0, 64, 4, 2, 1), tensor(1, 64, 256, 2, 1)
            nodes = [
                tuner.conv_2d(context, tensor(1, 3, 3, 4, 5), tensor(0, 8, 8, 4, 1), stride=(2, 1), padding=(1, 0)),
                tuner.conv_3d(context, tensor(1, 3, 3, 3, 8), tensor(0, 4, 4, 4, 2), 2),
                tuner.attention(context, q, kv, kv, None, 0.125),
            ]
            result = [*map(describe, nodes)]
            for name in ("cpu", "blas"):
                answer = ggscope.support_query(ggml.backend_get_device(ggml.backend(name)), nodes[0])
                result.append([answer["supported"], bool(answer["reason"])])
            """,
        )
        expected = [["CONV_2D", 4 * 6 * 5], ["CONV_3D", 8 * 4], ["FLASH_ATTN_EXT", 512], [True, False], [False, True]]
        self.assertEqual(found, expected)

    def test_bad_calls(self):
        found = self.evaluate(
            "result = {'load': raised(ggscope.Tuner, 1)}",
            WITH_BACKEND,
            """
            tuner = ggscope.Tuner(backend)
            result |= {
                "NULL": raised(ggscope.Tuner, None),
                "sometimes": raised(ggscope.Tuner, backend, mode="sometimes"),
                "conv9d": raised(tuner.choose, "conv9d", "w=1"),
                "cannot build": raised(tuner.conv_2d, context, None, None),
                "negative": raised(ggscope.Tuner, backend, memory_limit=-1),
                "too large": raised(ggscope.Tuner, backend, threads=2**32 + 1),
                "not '2G'": raised(ggscope.Tuner, backend, memory_limit="2G"),
                "not 'cpu'": raised(ggscope.Tuner, "cpu"),
                "ctypes.CDLL": raised(ggscope.Tuner, backend, ggml="libggml.so"),
                "2 numbers of runs": raised(tuner.choose_overall, "conv2d", ["w=1"], [1, 2]),
            }
            tuner.close()
            tuner.close()
            result["closed"] = raised(tuner.choose, "conv2d", "w=1")
            """,
        )
        self.assertEqual(found.pop("load")[:2], ["LibraryError", "load"])
        for cause, (_, _, message) in found.items():
            self.assertIn(cause, message)
        self.assertEqual(found["conv9d"][:2], ["LibraryError", "input"])
