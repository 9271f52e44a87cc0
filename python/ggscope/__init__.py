"""ggscope from Python: each command's JSON as plain data, and the library's tuner.

>>> import ggscope
>>> ggscope.report("run.trace")["findings"]

The work is done by the program and the library that are installed with this package.
"""

from ._commands import (
    Completed,
    Document,
    call,
    devices,
    diff,
    gaps,
    overview,
    perf,
    report,
    support,
    table,
    trace,
    tune,
    verify,
)
from ._errors import CommandError, Error, LibraryError
from ._installed import library_path, program_path
from ._library import Tuner, support_query, version

__all__ = [
    "CommandError",
    "Completed",
    "Document",
    "Error",
    "LibraryError",
    "Tuner",
    "call",
    "devices",
    "diff",
    "gaps",
    "library_path",
    "overview",
    "perf",
    "program_path",
    "report",
    "support",
    "support_query",
    "table",
    "trace",
    "tune",
    "verify",
    "version",
]
