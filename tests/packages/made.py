"""The packages that tools/package.py left in the build folder."""

import re

import harness
from toolchain import ARCHITECTURES

HEADER = (harness.ROOT / "include/ggscope/ggscope.h").read_text()
VERSION = ".".join(re.findall(r"define GGSCOPE_VERSION_\w+ (\d+)", HEADER))


def wheel(machine):
    (found,) = harness.BUILD.glob(f"ggscope-{VERSION}-*_{machine}.whl")
    return found


def tarball(machine):
    return harness.BUILD / f"ggscope-{VERSION}-linux-{machine}.tar.gz"


def deb(machine):
    return harness.BUILD / f"ggscope_{VERSION}_{ARCHITECTURES[machine][0]}.deb"
