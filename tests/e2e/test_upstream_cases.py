"""The outside check: on upstream's own cases, support gives the answers that upstream's tester recorded."""

import csv
import gzip

import harness

ROWS = 16130


def recorded(path):
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


class UpstreamCases(harness.Case):
    def check(self, device, supported_rows, env=None):
        path = harness.shared(f"upstream-ops/ggml-0.12.0/{device}.csv.gz")
        theirs = recorded(path)
        self.assertEqual(len(theirs), ROWS)
        self.assertEqual(sum(row["supported"] == "1" for row in theirs), supported_rows)

        rows = self.csv("support", "--cases", path, "-b", device, "--no-reasons", env=env)
        ours = {(row["op_name"], row["op_params"]): row for row in rows}
        columns = ["backend_name", "test_mode", "supported", "error_message", "backend_reg_name"]
        different = [
            (row, found)
            for row in theirs
            if not (found := ours.get((row["op_name"], row["op_params"]))) or any(found[c] != row[c] for c in columns)
        ]
        self.assertEqual(different[:3], [], f"{len(different)} of {ROWS} rows differ or were not read")

    def test_cpu(self):
        self.check("CPU", 14475)

    def test_blas(self):
        self.check("BLAS", 10)

    def test_vulkan(self):
        env = harness.debian_lavapipe()
        device = next(device for device in self.json("devices", env=env)["devices"] if device["name"] == "Vulkan0")
        # The answers depend on the driver's limits and features.
        if "LLVM 15.0.6" not in device["description"]:
            self.skipTest(f"the answers were recorded on Debian 12's lavapipe, and this is {device['description']}")
        self.check("Vulkan0", 12903, env)

    def test_every_case_of_the_published_table_can_be_read(self):
        """Its files span eight months of testers, with keys that were added, renamed and dropped."""
        folder = harness.shared("upstream-ops/current")
        done = self.ggscope("support", "--cases", folder, "-b", "CPU", "--no-reasons", "--output", "csv")
        self.assertNotIn("cannot read", done.stderr)
        rows = list(csv.DictReader(done.stdout.splitlines()))
        unanswered = [row for row in rows if not row["supported"]]
        self.assertGreater(len(rows) - len(unanswered), 20000)
        # The rest need a later ggml than the default build.
        unexplained = [row for row in unanswered if not ("this ggml has" in row["reason"] or "ASSERT" in row["reason"])]
        self.assertEqual(unexplained[:3], [])
