"""What this package raises."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """The base of the others."""


class CommandError(Error):
    """A command failed. `status` is its exit status, or minus the signal that ended it. `data` is its JSON, if any."""

    def __init__(self, message: str, status: int, data: dict[str, Any] | None = None) -> None:
        super().__init__(message, status, data)
        self.status, self.data = status, data

    def __str__(self) -> str:
        return str(self.args[0])


class LibraryError(Error):
    """A call of libggscope failed. `status` names its enum ggscope_status: "input", "load" and so on."""

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])
