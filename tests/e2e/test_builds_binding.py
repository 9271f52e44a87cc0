"""Each build of the matrix loads, and our declarations match its headers."""

import re

import harness

# Version, devices, and the declarations that ggml/variants.h exists to bridge.
EXPECTED = {
    "llama-5649": ("unknown", ["BLAS", "CPU"], {"ssm_scan"}),
    "llama-6441": ("0.0.141", ["BLAS", "CPU"], {"ssm_scan"}),
    "llama-7700": ("0.9.5", ["BLAS", "CPU"], {"ssm_scan"}),
    "llama-8646": ("0.9.11", ["BLAS", "CPU"], {"ssm_scan", "gated_delta_net"}),
    "llama-9222": ("0.12.0", ["BLAS", "CPU"], {"ssm_scan", "gated_delta_net"}),
    "whisper-1.8.3": ("0.9.5", ["CPU"], {"ssm_scan"}),
    "ollama-0.24.0": ("unknown", ["CPU"], None),
    "debian-0": ("0.", ["CPU"], None),
    "debian-1": ("1.", ["CPU"], set()),
}


class Binding(harness.Case):
    def test_devices(self):
        for name in harness.MATRIX:
            with self.subTest(name):
                version, devices, _ = EXPECTED[name]
                found = self.json("devices", build=name)
                self.assertTrue(found["ggml"]["version"].startswith(version), found["ggml"])
                self.assertRegex(found["ggml"]["commit"], r"^([0-9a-f]{7,}|lib-[0-9a-f]{12})$")
                self.assertIn(name, found["ggml"]["path"])
                types = {device["name"]: device["type"] for device in found["devices"]}
                self.assertEqual(types, {device: "cpu" if device == "CPU" else "accel" for device in devices})
                self.assertFalse([warning for warning in found["warnings"] if "cannot load" in warning])

    def test_declarations(self):
        lists = "".join(path.read_text() for path in (harness.ROOT / "src/ggml").glob("*.def"))
        needs = dict(re.findall(r"^X\([^,]+, (\w+), .*, (\w+)\)", lists, re.MULTILINE))
        for name in harness.MATRIX:
            if EXPECTED[name][2] is None:
                continue  # it ships no headers
            with self.subTest(name):
                include = harness.ggml(name).include
                headers = "".join((include / f"ggml{part}.h").read_text() for part in ("", "-backend", "-alloc"))
                declared = set(re.findall(r"\bggml_(\w+)\s*\(", re.sub(r"//.*", "", headers)))
                self.assertFalse({function for function, need in needs.items() if need != "OPTIONAL"} - declared)

                checks = (f"#define CHECK_{each} {'COMPARE' if each in declared else 'OMIT'}\n" for each in needs)
                (self.folder / "declared.h").write_text("".join(checks))
                source = harness.FIXTURES / "binding/declarations.c.in"
                folders = [f"-I{folder}" for folder in (self.folder, include, harness.ROOT / "src")]
                self.execute(["cc", "-std=c11", "-w", *folders, "-o", "compare", "-x", "c", source])
                differing = set(self.execute(["./compare"]).stdout.split())
                # Older builds lack only the const of its source.
                differing -= {"backend_tensor_copy"} if "ggml_backend_tensor_copy(struct" in headers else set()
                self.assertEqual(differing, EXPECTED[name][2])
