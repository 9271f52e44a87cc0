"""ggscope support on real devices: choosing cases, reasons, and every output format."""

import collections
import csv
import io
import re
import sqlite3

import harness

COLUMNS = [
    "backend_name",
    "op_name",
    "op_params",
    "test_mode",
    "supported",
    "error_message",
    "backend_reg_name",
    "device_description",
    "build_commit",
    "ggml_version",
    "test_time",
    "reason",
    "unprobed_ops",
    "format_version",
]
ACCEPTED = "MUL_MAT(type_a=q4_0,type_b=f32,m=16,n=4,k=256)"
REFUSED = "MUL_MAT(type_a=q4_0,type_b=f16,m=16,n=4,k=256)"
ABORTS = "MUL_MAT(dst=f32[4,4],src0=f32[8,4],src1=f32[9,4])"


def cases(*texts):
    return [word for text in texts for word in ("--case", text)]


def attention(**keys):
    keys = {"hsk": 64, "hsv": 64, "type_K": "f16", "type_V": "f16"} | keys
    return f"FLASH_ATTN_EXT({','.join(f'{key}={value}' for key, value in keys.items())})"


class Catalogue(harness.Case):
    def test_csv_has_the_fixed_columns_and_names_its_origin(self):
        rows = self.csv("support", env={"SOURCE_DATE_EPOCH": 86400})
        self.assertEqual(list(rows[0]), COLUMNS)
        self.assertEqual({row["format_version"] for row in rows}, {"1"})
        self.assertGreater(len(rows), 20000)
        self.assertEqual(len({(row["backend_name"], row["op_name"], row["op_params"]) for row in rows}), len(rows))
        origins = {tuple(row[key] for key in ("backend_reg_name", "ggml_version", "test_time")) for row in rows}
        self.assertEqual(origins, {(name, "0.12.0", "1970-01-02T00:00:00Z") for name in ("BLAS", "CPU")})
        answers = {(row["test_mode"], row["supported"], row["error_message"], row["reason"][:7]) for row in rows}
        self.assertEqual(answers, {("support", "1", "yes", ""), ("support", "0", "no", "refused")})

    def test_reasons_change_no_answer(self):
        full, bare = (self.csv("support", "-o", "MUL_MAT,CPY", *more) for more in ([], ["--no-reasons"]))
        self.assertEqual([row["supported"] for row in full], [row["supported"] for row in bare])
        self.assertEqual({row["reason"] for row in bare}, {""})

    def test_console_has_one_line_for_each_device_and_op(self):
        found = re.findall(r"^(\w+) +(\w+) +(full|partial|none) +(\d+) +(\d+)", self.ggscope("support").stdout, re.M)
        expected = [
            (device["name"], op["op"], op["status"], str(op["supported"]), str(op["probed"]))
            for device in self.json("support", "--no-reasons")["devices"]
            for op in device["ops"]
        ]
        self.assertEqual(found, expected)
        statuses = {(device, op): status for device, op, status, _, _ in found}
        self.assertEqual(
            [statuses["CPU", "ADD"], statuses["CPU", "CPY"], statuses["BLAS", "ADD"]], ["full", "partial", "none"]
        )

    def test_an_op_without_cases_is_not_probed(self):
        ops = {op["op"]: op for op in self.json("support", "--list-ops")["ops"]}
        self.assertEqual([name for name, op in ops.items() if op["status"] != "probed"], ["FLASH_ATTN_BACK"])
        self.assertEqual(ops["ADD"]["cases"], len(self.csv("support", "-b", "cpu", "-o", "add")))
        self.assertNotIn("TOP_K_MASK", ops)
        self.assertRegex(self.ggscope("support", "-b", "cpu").stdout, r"FLASH_ATTN_BACK +unprobed")

    def test_the_table_shows_that_op_although_it_has_no_row(self):
        text = self.ggscope("support", "--no-reasons", "--output", "csv").stdout
        unprobed = {"status": "unprobed", "supported": 0, "probed": 0}
        ops = self.json("table", "-", input=text)["ops"]
        self.assertEqual(ops.pop("FLASH_ATTN_BACK"), {"BLAS": unprobed, "CPU": unprobed})
        self.assertEqual(set(ops), {row["op_name"] for row in csv.DictReader(io.StringIO(text))})
        self.assertEqual(list(self.json("table", "-", "--upstream", input=text)["ops"]), list(ops))

    def test_a_file_cut_before_its_last_field_is_refused(self):
        text = self.ggscope("support", "-b", "cpu", "-o", "SUM", "--output", "csv").stdout
        self.ggscope("table", "-", input=text.removesuffix("\n"))
        self.assertIn("cut off", self.ggscope("table", "-", input=text.removesuffix('"1"\n'), status=2).stderr)

    def test_filters(self):
        rows = self.csv("support", "-b", "Cpu", "-o", "sum, Mean", "-p", "type=b?f16")
        self.assertEqual({(row["backend_name"], row["op_name"]) for row in rows}, {("CPU", "SUM"), ("CPU", "MEAN")})
        self.assertEqual({re.search(r"type=(\w+)", row["op_params"])[1] for row in rows}, {"f16", "bf16"})
        pasted = self.csv("support", "-b", "cpu", "-o", "SUM", "-p", rows[-1]["op_params"])
        self.assertIn(rows[-1]["op_params"], [row["op_params"] for row in pasted])
        begun = self.csv("support", "-b", "cpu", "-o", "SUM", "-p", "ne=[10,")
        self.assertEqual({re.search(r"ne=\[(\d+)", row["op_params"])[1] for row in begun}, {"10"})

    def test_bad_calls(self):
        for arguments, message in (
            (["-o", "MUL_MATT"], "did you mean MUL_MAT?"),
            (["-o", "TOP_K_MASK"], "this ggml has no TOP_K_MASK"),
            (["-o", "flash_attn_back"], "FLASH_ATTN_BACK is not probed"),
            (["--list-ops", "-b", "cpuu"], "did you mean CPU?"),
            (["-o", ","], "names no op"),
            (["-b", "cpuu"], "did you mean CPU?"),
            (["-p", "("], "not a regular expression"),
            (["-p", "no such thing"], "no case has parameters that match"),
            (cases("ADD(typ=f32)"), "typ"),
            (cases("ADD(type=f33)"), "no type f33"),
            (cases("ADD(dst=f32[4],src0=f32[4"), "does not end with"),
            (cases(ABORTS), "ggml_can_mul_mat"),
            (cases("TOP_K_MASK", ABORTS), "cannot build any of the cases, such as TOP_K_MASK()"),
            (["--cases", "absent.csv"], "absent.csv"),
            (["--workload", "absent.trace"], "absent.trace"),
        ):
            with self.subTest(arguments):
                done = self.ggscope("support", *arguments, status=2)
                self.assertIn(message, done.stderr)
                self.assertEqual(done.stdout, "")


class Cases(harness.Case):
    def test_console_gives_the_answer_and_a_node_to_try(self):
        text = self.ggscope("support", "-b", "cpu", *cases(REFUSED)).stdout
        self.assertRegex(text, r"CPU +no +refused for src1 of type f16; f32 is accepted")
        nearest = re.search(r"MUL_MAT\(dst=.*", text)[0]
        self.assertEqual(nearest, "MUL_MAT(dst=f32[16,4],src0=q4_0[256,16],src1=f32[256,4])")
        self.assertRegex(
            self.ggscope("support", "-b", "cpu", *cases(nearest), "--output", "md").stdout, r"\| CPU +\| yes"
        )

    def test_the_nearest_node_has_its_own_op_whatever_the_case_is_called(self):
        case = "MUL_MAT_HADAMARD(type_a=f32,type_b=f32,m=128,n=1,k=128)"
        nearest = self.json("support", "-b", "blas", *cases(case))["results"][0]["nearest"]
        self.assertEqual(
            [(row["op_name"], row["supported"]) for row in self.csv("support", "-b", "blas", *cases(nearest))],
            [("MUL_MAT", "1")],
        )

    def test_cases_after_o_as_upstream_takes_them(self):
        rows = self.csv("support", "-b", "cpu", "-o", f"{ACCEPTED},{REFUSED}")
        self.assertEqual([row["supported"] for row in rows], ["1", "0"])

    def test_what_cannot_be_built_is_unprobed_and_costs_only_itself(self):
        texts = (ABORTS, "TOP_K_MASK(dst=f32[4],src0=f32[4],src1=i32[2])", "NEW_OP(dst=f32[4],param2=7)", ACCEPTED)
        rows = self.csv("support", "-b", "cpu", *cases(*texts))
        self.assertEqual([f"{row['op_name']}({row['op_params']})" for row in rows], list(texts))
        answers = [(row["test_mode"], row["supported"], row["error_message"]) for row in rows]
        self.assertEqual(answers, [("", "", "unprobed")] * 3 + [("support", "1", "yes")])
        self.assertIn("ggml_can_mul_mat", rows[0]["reason"])

    def test_a_devices_file_comes_back_row_for_row(self):
        texts = ["type=f16", "type=f32", "type=f16"]
        files = self.folder / "files"
        files.mkdir()
        for name, more in (("A", []), ("B", ["type=bf16"])):
            rows = "".join(f"{name},ADD,{text},1\n" for text in texts + more)
            (files / f"{name}.csv").write_text(f"backend_name,op_name,op_params,supported\n{rows}")
        for sources, expected in (
            (["--cases", files / "A.csv"], texts),
            (["--cases", files], [*texts, "type=bf16"]),
            (["--cases", files / "A.csv", "--cases", files / "B.csv", *cases("ADD(type=f32)")], [*texts, "type=bf16"]),
        ):
            self.assertEqual([row["op_params"] for row in self.csv("support", "-b", "cpu", *sources)], expected)

    def test_several_devices_give_a_case_once_with_its_text_unchanged(self):
        (self.folder / "old.csv").write_text(
            "backend_name,op_name,op_params,supported\n"
            'A,SUM,"type=f32,ne=[33,256,1,1],permute=[1,0,2,3]",1\n'
            'B,SUM,"type=f32,ne=[33,256,1,1],permute=[1,0,2,3]",0\n'
            "A,SUM,colour=red,1\n"
            "A,ADD,type=f16,1\n"
        )
        done = self.ggscope("support", "-b", "cpu", "--cases", "old.csv", "--output", "csv")
        rows = list(csv.DictReader(io.StringIO(done.stdout)))
        self.assertEqual([row["op_params"] for row in rows], ["type=f32,ne=[33,256,1,1],permute=[1,0,2,3]", "type=f16"])
        self.assertIn("cannot read SUM(colour=red)", done.stderr)


class Reasons(harness.Case):
    def test_wording(self):
        for device, expected in {
            "Vulkan0": {
                attention(type_K="iq4_nl", type_V="iq4_nl"): "refused for K and V of type iq4_nl; q8_0 is accepted",
                attention(type_V="bf16"): "refused for V of type bf16; f32 is accepted",
                attention(hsk=36, hsv=36): "refused for head size 36; 40 is accepted",
                "NORM(type=f32,ne=[64,5,4,3],permute=[0,2,1,3])": "refused unless contiguous",
                "MUL_MAT(type_a=f16,bs=[2,2],nr=[2,2])": "refused with broadcasting along ne3; accepted without",
                "GATED_DELTA_NET(head_size=16)": "refused for head size 16; 32 is accepted",
                "WIN_PART": "refused, as was every nearby type, layout and size tried",
            },
            "BLAS": {
                "MUL_MAT(type_a=f32,type_b=f16,m=64,n=1,k=64)": "refused for src1 of type f16; f32 is accepted, "
                "together with n 32"
            },
            "CPU": {"SOFT_MAX_BACK(max_bias=8)": "refused for max_bias 8; 0 is accepted"},
        }.items():
            rows = self.csv("support", "-b", device, *cases(*expected), env=harness.lavapipe())
            self.assertEqual(dict(zip(expected, (row["reason"] for row in rows), strict=True)), expected)

    def test_every_neighbour_is_accepted_and_the_rules_add_up(self):
        found = self.json("support", "-b", "vulkan", env=harness.lavapipe())
        refused = [row for row in found["results"] if not row["supported"]]
        counts = collections.Counter(row["op_name"] for row in refused)
        for op in found["devices"][0]["ops"]:
            self.assertEqual(sum(rule["count"] for rule in op["rules"]), counts[op["op"]], op)
            if op["status"] == "partial":
                self.assertTrue(all(row["nearest"] for row in refused if row["op_name"] == op["op"]), op["op"])

        with open(self.folder / "nearest.csv", "w", newline="") as file:
            rows = [row["nearest"][:-1].split("(", 1) for row in refused if row["nearest"]]
            csv.writer(file).writerows([["op_name", "op_params"], *rows])
        again = self.csv("support", "-b", "vulkan", "--cases", "nearest.csv", env=harness.lavapipe())
        self.assertGreater(len(again), 500)
        self.assertEqual({row["supported"] for row in again}, {"1"})


class FaultyDevice(harness.Case):
    SIZES = cases(*(f"ADD(type=f32,ne=[{size},1,1,1])" for size in (10, 5000, 20)))

    def test_a_crash_costs_one_answer_and_is_no_refusal(self):
        for fault, cause in (("askabort", "asked to abort"), ("asksegv", "SIGSEGV"), ("asksleep", "no answer in time")):
            with self.subTest(fault):
                timeout = ["--timeout", 1] if fault == "asksleep" else []
                rows = self.csv(
                    "support", "-b", "Test0,CPU", *self.SIZES, *timeout, env=harness.module(f"{fault}:ADD:1000")
                )
                lost = [row for row in rows if row["error_message"] != "yes"]
                self.assertEqual(len(rows), 6)
                self.assertEqual(
                    [(row["backend_name"], row["op_params"], row["supported"], row["error_message"]) for row in lost],
                    [("Test0", "type=f32,ne=[5000,1,1,1]", "", "crashed")],
                )
                self.assertIn(cause, lost[0]["reason"])

    def test_a_crash_loses_none_of_the_answers_before_it(self):
        clean = self.csv("support", "-b", "Test0,BLAS", env=harness.module())
        rows = self.csv("support", "-b", "Test0,BLAS", env=harness.module("asksegv:SOLVE_TRI:60000"))
        crashed = {index for index, row in enumerate(rows) if row["error_message"] == "crashed"}
        self.assertEqual({rows[index]["op_name"] for index in crashed}, {"SOLVE_TRI"})
        keys = ("backend_name", "op_params", "supported", "reason")
        self.assertEqual(
            *(
                [[row[key] for key in keys] for index, row in enumerate(each) if index not in crashed]
                for each in (rows, clean)
            )
        )

    def test_a_crash_on_a_neighbour_leaves_the_refusal(self):
        for fault in ("askabort", "asksegv"):
            env = harness.module(f"refuse:ADD,{fault}:ADD:100")
            rows = self.csv("support", "-b", "Test0", *cases("ADD(ne=[10,1,1,1])", "MUL"), env=env)
            self.assertEqual([row["supported"] for row in rows], ["0", "1"])
            self.assertIn("asking about a nearby case failed", rows[0]["reason"])

    def test_any_description_stays_text(self):
        description = "a \"b\", 'c');\nDROP TABLE results; -- é"
        arguments = ("support", "-b", "Test0", *cases(ACCEPTED, ABORTS))
        env = harness.module(description=description)
        self.assertEqual([row["device_description"] for row in self.csv(*arguments, env=env)], [description] * 2)
        database = sqlite3.connect(":memory:")
        self.addCleanup(database.close)
        for _ in range(2):
            database.executescript(self.ggscope(*arguments, "--output", "sql", env=env).stdout)
        rows = database.execute("SELECT device_description, supported FROM results").fetchall()
        self.assertEqual(rows, [(description, 1), (description, None)] * 2)


class Workload(harness.Case):
    def test_a_trace_made_without_a_gpu_tells_what_one_would_refuse(self):
        program = [harness.ggml().program("llama-bench"), "-m", harness.model(), "-p", 8, "-n", 1, "-r", 1, "-t", 1]
        self.ggscope(
            "trace", "--counts", "--save", "run.trace", "--", *program, "-fa", 1, "-ctk", "iq4_nl", "-ctv", "iq4_nl"
        )
        arguments = ("support", "--workload", "run.trace", "-b", "Vulkan0")
        rows = self.json(*arguments, env=harness.lavapipe())["results"]
        self.assertLessEqual(
            {"MUL_MAT", "ROPE", "SET_ROWS", "SWIGLU"}, {row["op_name"] for row in rows if row["supported"]}
        )
        self.assertEqual(
            {(row["op_name"], row["reason"]) for row in rows if not row["supported"]},
            {("FLASH_ATTN_EXT", "refused for K and V of type iq4_nl; q8_0 is accepted")},
        )
        self.assertTrue(all(row["runs"] > 0 for row in rows))
        self.assertRegex(
            self.ggscope(*arguments, env=harness.lavapipe()).stdout, r"Vulkan0 refuses \d+ of the \d+ nodes"
        )

        older = {
            row["op_name"]: row["error_message"] for row in self.csv(*arguments[:3], "-b", "cpu", build="llama-5649")
        }
        self.assertEqual([older["MUL_MAT"], older["ROPE"], older["SWIGLU"]], ["yes", "yes", "unprobed"])


class SizeLimit(harness.Case):
    def test_a_tensor_over_lavapipe_s_limit_is_not_blamed_on_its_type(self):
        reasons = {
            "MUL_MAT(type_a=f16,type_b=f32,m=64,n=8000,k=4096)": "",
            "MUL_MAT(type_a=f16,type_b=f32,m=64,n=9000,k=4096)": "refused for the size of src1; the limit is 128 MiB",
            "MUL_MAT(type_a=q4_K,m=90000,n=1,k=4096)": "refused for the size of src0; the limit is about 128 MiB",
            "MUL_MAT(m=7001,n=9001,k=32)": "refused for the size of the result; the limit is about 128 MiB",
            "ADD(ne=[50000000,1,1,1])": "refused for the size of src0; the limit is 128 MiB",
        }
        words = [word for case in reasons for word in ("--case", case)]
        rows = self.csv("support", "-b", "Vulkan", *words, env=harness.lavapipe())
        self.assertEqual([row["reason"] for row in rows], list(reasons.values()))

    def test_a_limit_on_one_size_is_not_one_on_bytes(self):
        (row,) = self.csv(
            "support", "-b", "Vulkan", "--case", "TOP_K(ne=[65536,64,1,1],k=60000)", env=harness.lavapipe()
        )
        self.assertEqual(row["supported"], "0")
        self.assertNotIn("the size of", row["reason"])
