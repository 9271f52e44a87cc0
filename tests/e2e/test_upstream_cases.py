"""The outside check: on upstream's own cases, support gives the answers that upstream's tester recorded."""

import csv
import gzip

import harness

ROWS = 16130
RECORDED_DRIVER = "llvmpipe (LLVM 15.0.6, 256 bits)"  # Debian 12's lavapipe, on a CPU with AVX


def recorded(path):
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


class UpstreamCases(harness.Case):
    def check(self, device, supported_rows, env=None, same_device=True):
        path = harness.upstream_ops(f"ggml-0.12.0/{device}.csv.gz")
        theirs = recorded(path)
        self.assertEqual(len(theirs), ROWS)
        self.assertEqual(sum(row["supported"] == "1" for row in theirs), supported_rows)

        ours = self.csv("support", "--cases", path, "-b", device, "--no-reasons", env=env)
        columns = ["backend_name", "op_name", "op_params", "test_mode", "backend_reg_name"]
        columns += ["supported", "error_message"] if same_device else []
        pairs = zip(theirs, ours, strict=True)
        different = [(row, found) for row, found in pairs if any(found[c] != row[c] for c in columns)]
        self.assertEqual(different[:3], [], f"{len(different)} of {ROWS} rows differ")

    def test_cpu(self):
        self.check("CPU", 14475)

    def test_blas(self):
        self.check("BLAS", 10)

    def test_vulkan(self):
        """Answers follow the driver's limits and features, so on another driver each row need only get one."""
        env = harness.debian_lavapipe()
        descriptions = [device["description"] for device in self.json("devices", env=env)["devices"]]
        self.check("Vulkan0", 12903, env, same_device=RECORDED_DRIVER in descriptions)

    def test_every_case_of_the_published_table_can_be_read(self):
        """Its files span eight months of testers, with keys that were added, renamed and dropped."""
        folder = harness.upstream_ops("current")
        done = self.ggscope("support", "--cases", folder, "-b", "CPU", "--no-reasons", "--output", "csv")
        self.assertNotIn("cannot read", done.stderr)
        rows = list(csv.DictReader(done.stdout.splitlines()))
        unanswered = [row for row in rows if not row["supported"]]
        self.assertGreater(len(rows) - len(unanswered), 20000)
        # The rest need a later ggml than the default build.
        unexplained = [row for row in unanswered if not ("this ggml has" in row["reason"] or "ASSERT" in row["reason"])]
        self.assertEqual(unexplained[:3], [])
