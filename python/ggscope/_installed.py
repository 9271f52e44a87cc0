"""Where the installer put the program, the library and the headers that came with this package."""

from __future__ import annotations

from pathlib import Path

from ._errors import Error

# From PREFIX/lib/python3.12/site-packages/ggscope up to PREFIX. With `pip install --target` it is only one step.
_MOST_STEPS = 4


def _find(pattern: str) -> Path:
    package = Path(__file__).absolute().parent
    for prefix in list(package.parents)[:_MOST_STEPS]:
        if (prefix / "bin/ggscope").is_file() and (found := sorted(prefix.glob(pattern))):
            return found[0]
    raise Error(f"there is no {pattern} in the folders above {package}; install ggscope again")


def program_path() -> Path:
    """The `ggscope` program."""
    return _find("bin/ggscope")


def library_path() -> Path:
    """The shared libggscope. The tracer, the static library and the files for CMake and pkg-config are beside it."""
    return _find("lib*/libggscope.so.0")


def header_folder() -> Path:
    return _find("include/ggscope")
