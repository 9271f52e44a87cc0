"""libggscope, for a Python program that has a ggml and its backends in its own process."""

from __future__ import annotations

import ctypes
import functools
import logging
import os
import weakref
from collections.abc import Sequence
from typing import Any, Union

from ._commands import Document, PathLike
from ._declarations import Declarations
from ._errors import LibraryError
from ._installed import header_folder, library_path

# One of ggml's objects: its address, or a ctypes pointer to it.
Pointer = Union[int, ctypes.c_void_p, "ctypes._Pointer[Any]"]

_HEADERS = ("error.h", "ggscope.h", "tune.h", "support.h")
_LOGGER = logging.getLogger("ggscope")


@functools.cache
def _declarations() -> Declarations:
    return Declarations("".join((header_folder() / name).read_text(encoding="utf-8") for name in _HEADERS))


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path()))
    _declarations().declare(library)
    return library


def _call(name: str, *arguments: object) -> Any:
    """Calls ggscope_NAME, whose last parameter is the error."""
    function = getattr(_library(), f"ggscope_{name}")
    for argument, kind in zip(arguments, function.argtypes):
        if kind is ctypes.c_void_p and isinstance(argument, (str, bytes)):  # ctypes would pass the text's address
            raise TypeError(f"expected the address of one of ggml's objects, not {argument!r}")
    error = _declarations().structs["ggscope_error"]()
    result = function(*arguments, error)
    has_failed = result is None if function.restype is ctypes.c_void_p else result != 0
    if has_failed:
        raise LibraryError(**_declarations().plain(error))
    return result


def _bytes(text: PathLike) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} holds a NUL")
    return encoded


def _count(name: str, value: int, bits: int = 64) -> int:
    """ctypes would silently wrap a number that does not fit."""
    if not isinstance(value, int):
        raise TypeError(f"{name} is a whole number, not {value!r}")
    if not 0 <= value < 1 << bits:
        raise ValueError(f"{name} is {'negative' if value < 0 else 'too large'}: {value}")
    return value


def _per_axis(axes: int, *groups: Sequence[int]) -> list[int]:
    if any(len(group) != axes for group in groups):
        raise ValueError(f"stride, padding and dilation take {axes} numbers each, not {groups}")
    return [number for group in groups for number in group]


def _mode(name: str) -> int:
    mode = ctypes.c_int()
    _call("mode_parse", _bytes(name), ctypes.byref(mode))
    return mode.value


def _open(ggml: ctypes.CDLL | None) -> ctypes.c_void_p:
    if ggml is not None and not isinstance(ggml, ctypes.CDLL):
        raise TypeError(f"ggml is the ctypes.CDLL that made the backend, not {ggml!r}")
    scope = ctypes.c_void_p()
    _call("open", ggml._handle if ggml else None, ctypes.byref(scope))
    return scope


def _log(level: int, line: bytes, user: object) -> None:
    name = _declarations().enums["ggscope_log_level"][level]
    getattr(_LOGGER, name)("%s", line.decode(errors="replace"))


def _close(tuner: ctypes.c_void_p, scope: ctypes.c_void_p, options: object) -> None:
    """`options` holds the callback, which has to live as long as the tuner."""
    _library().ggscope_tuner_close(tuner)
    _library().ggscope_close(scope)


def version() -> str:
    """ggscope's version, such as "0.2.0"."""
    return str(_library().ggscope_version().decode())


def support_query(device: Pointer, node: Pointer, *, ggml: ctypes.CDLL | None = None) -> Document:
    """ggscope_support_query: whether a device takes a node, and if not, why. `ggml` is as for Tuner."""
    answer = _declarations().structs["ggscope_support"]()
    scope = _open(ggml)
    try:
        _call("support_query", scope, device, node, answer)
    finally:
        _library().ggscope_close(scope)
    return _declarations().plain(answer)


class Tuner:
    """The choices for one of this process's backends, as in ggscope/tune.h. It logs to logging.getLogger("ggscope").

    `ggml` is the library that made the backend, which is needed only if the process has several, or has it inside
    another library. An option that is None keeps the library's default.
    """

    def __init__(
        self,
        backend: Pointer,
        *,
        ggml: ctypes.CDLL | None = None,
        mode: str | None = None,
        threads: int | None = None,
        min_gain: float | None = None,
        time_limit_s: float | None = None,
        memory_limit: int | None = None,
        cache_path: PathLike | None = None,
        preset_path: PathLike | None = None,
    ) -> None:
        options = _declarations().initialised("ggscope_tuner_options", "GGSCOPE_TUNER_DEFAULTS")
        given = {
            "mode": None if mode is None else _mode(mode),
            "threads": None if threads is None else _count("threads", threads, bits=31),
            "min_gain": min_gain,
            "time_limit_s": time_limit_s,
            "memory_limit": None if memory_limit is None else _count("memory_limit", memory_limit),
            "cache_path": None if cache_path is None else _bytes(cache_path),
            "preset_path": None if preset_path is None else _bytes(preset_path),
            "log": _declarations().callbacks["ggscope_logger"](_log),
        }
        for field, value in given.items():
            if value is not None:
                setattr(options, field, value)

        self._tuner, scope = ctypes.c_void_p(), _open(ggml)
        self._closing = weakref.finalize(self, _close, self._tuner, scope, options)
        _call("tuner_open", scope, backend, options, ctypes.byref(self._tuner))

    def close(self) -> None:
        """No other call on the tuner may be under way."""
        self._closing()

    def __enter__(self) -> Tuner:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, name: str, *arguments: object) -> Any:
        if not self._closing.alive:
            raise ValueError("the tuner is closed")
        return _call(name, self._tuner, *arguments)

    def _choice(self, name: str, *arguments: object) -> Document:
        choice = ctypes.POINTER(_declarations().structs["ggscope_choice"])()
        self._call(name, *arguments, ctypes.byref(choice))
        return _declarations().plain(choice.contents)

    def set_mode(self, mode: str, family: str | None = None) -> None:
        """Sets "auto", "on", "off" or "supported", for one family or for all."""
        self._call("tuner_set_mode", None if family is None else _bytes(family), _mode(mode))

    def choose(self, family: str, shape: str) -> Document:
        """The fields of struct ggscope_choice, for a shape such as "w=64,h=64,ic=320,oc=320,k=3"."""
        return self._choice("choose", _bytes(family), _bytes(shape))

    def choose_overall(self, family: str, shapes: Sequence[str] = (), runs: Sequence[int] | None = None) -> Document:
        """One choice for all these shapes, each weighed by its runs; with none, for the family's stated set."""
        if isinstance(shapes, str):
            raise TypeError(f"shapes is a list, not {shapes!r}")
        if runs is not None and len(runs) != len(shapes):
            raise ValueError(f"there are {len(shapes)} shapes and {len(runs)} numbers of runs")
        texts = (ctypes.c_char_p * len(shapes))(*map(_bytes, shapes))
        weights = None if runs is None else (ctypes.c_uint64 * len(runs))(*(_count("runs", each) for each in runs))
        return self._choice("choose_overall", _bytes(family), texts, weights, len(shapes))

    def conv_2d(
        self,
        context: Pointer,
        kernel: Pointer,
        input: Pointer,
        stride: tuple[int, int] = (1, 1),
        padding: tuple[int, int] = (0, 0),
        dilation: tuple[int, int] = (1, 1),
    ) -> int:
        """In place of ggml_conv_2d. Like the two below, it gives the address of the result."""
        return int(self._call("conv_2d", context, kernel, input, *_per_axis(2, stride, padding, dilation)))

    def conv_3d(
        self,
        context: Pointer,
        kernel: Pointer,
        input: Pointer,
        input_channels: int,
        stride: tuple[int, int, int] = (1, 1, 1),
        padding: tuple[int, int, int] = (0, 0, 0),
        dilation: tuple[int, int, int] = (1, 1, 1),
    ) -> int:
        """In place of ggml_conv_3d."""
        numbers = _per_axis(3, stride, padding, dilation)
        return int(self._call("conv_3d", context, kernel, input, input_channels, *numbers))

    def attention(
        self, context: Pointer, q: Pointer, k: Pointer, v: Pointer, mask: Pointer | None, scale: float
    ) -> int:
        """In place of ggml_flash_attn_ext at f32 precision, with no bias or cap."""
        return int(self._call("attention", context, q, k, v, mask, scale))
