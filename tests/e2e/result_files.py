"""Small result files for the tests of table, diff, gaps and the pages."""

import csv
import io

import harness

UPSTREAM = ["backend_name", "op_name", "op_params", "test_mode", "supported", "error_message", "backend_reg_name"]


def row(device, op, params, supported, **more):
    answer = {"supported": int(supported), "error_message": "yes" if supported else "no", "test_mode": "support"}
    names = {"backend_name": device, "backend_reg_name": device.rstrip("0123456789")}
    return names | {"op_name": op, "op_params": params} | answer | more


def verified(device, op, params, result, **more):
    return row(device, op, params, result != "unsupported", test_mode="verify", error_message="", result=result, **more)


def timed(params, median_us, **more):
    figures = {"median_us": median_us, "spread_us": 1, "test_mode": "perf", "threads": 2}
    return verified("CPU", "MUL_MAT", params, "pass") | figures | more


def text(rows, columns=None, **dialect):
    columns = columns or list(dict.fromkeys(UPSTREAM + [key for each in rows for key in each]))
    out = io.StringIO()
    dialect = {"quoting": csv.QUOTE_ALL, "lineterminator": "\n"} | dialect
    writer = csv.DictWriter(out, columns, extrasaction="ignore", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


class Case(harness.Case):
    """Runs ggscope with no ggml, unless a build is named."""

    def ggscope(self, *arguments, build=None, **options):
        return super().ggscope(*arguments, build=build, **options)

    def save(self, name, content):
        """Writes rows, text or bytes, and returns the name."""
        content = text(content) if isinstance(content, list) else content
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name
