"""Reads libggscope's installed headers into ctypes declarations, so that no struct or number is written twice.

It knows only the plain C that those headers use, and refuses any type that it does not know.
"""

from __future__ import annotations

import ctypes
import os
import re
from typing import Any

from ._errors import Error

_SCALARS: dict[str, Any] = {
    "void": None,
    "bool": ctypes.c_bool,
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
}


class Declarations:
    def __init__(self, source: str) -> None:
        self._source = re.sub(r"/\*.*?\*/|\\\n", " ", source, flags=re.DOTALL)
        self.constants: dict[str, int] = {}
        self.enums: dict[str, dict[int, str]] = {}  # each value's name as the commands' JSON spells it: "over-limit"
        self.callbacks: dict[str, Any] = {}
        self.structs: dict[str, Any] = {}
        self._enum_of_field: dict[tuple[str, str], str] = {}

        for name, body in re.findall(r"^enum (\w+) \{(.*?)\};", self._source, re.MULTILINE | re.DOTALL):
            self._add_enum(name, body)
        for result, name, parameters in re.findall(
            r"^typedef ([^(]+)\(\*(\w+)\)\((.*?)\);", self._source, re.MULTILINE
        ):
            self.callbacks[name] = ctypes.CFUNCTYPE(self._type(result), *self._parameters(parameters))
        for name, body in re.findall(r"^struct (\w+) \{(.*?)\};", self._source, re.MULTILINE | re.DOTALL):
            self._add_struct(name, body)

    def _add_enum(self, name: str, body: str) -> None:
        values = {constant: int(value) for constant, value in re.findall(r"(\w+) = (\d+)", body)}
        shared = os.path.commonprefix([constant for constant, value in values.items() if value])
        prefix = shared[: shared.rfind("_") + 1]
        self.constants.update(values)
        self.enums[name] = {
            value: constant.removeprefix(prefix).lower().replace("_", "-") for constant, value in values.items()
        }

    def _add_struct(self, name: str, body: str) -> None:
        fields = []
        for kind, field, length in re.findall(r"\s*([^;]*?)(\w+)(?:\[(\d+)\])?;", body):
            fields.append((field, self._type(kind) * int(length) if length else self._type(kind)))
            if kind.startswith("enum "):
                self._enum_of_field[name, field] = kind.split()[1]
        self.structs[name] = type(name, (ctypes.Structure,), {"_fields_": fields})

    def _type(self, text: str) -> Any:
        words = [word for word in re.findall(r"\w+", text) if word != "const"]
        name, stars = words[-1], text.count("*")
        if stars == 1 and name in self.structs:
            return ctypes.POINTER(self.structs[name])
        if stars:
            return ctypes.c_char_p if stars == 1 and name == "char" else ctypes.c_void_p
        if words[0] == "enum":
            return ctypes.c_int
        known = {**_SCALARS, **self.callbacks}
        if name not in known:
            raise Error(f"ggscope's headers use the type '{text.strip()}', which this package does not know")
        return known[name]

    def _parameters(self, text: str) -> list[Any]:
        return [] if text == "void" else [self._type(re.sub(r"\w+$", "", each)) for each in text.split(",")]

    def declare(self, library: ctypes.CDLL) -> None:
        """Gives each of the library's functions its argument and result types."""
        for result, name, parameters in re.findall(
            r"^GGSCOPE_API ([^(]*?)(\w+)\(([^)]*)\);", self._source, re.MULTILINE
        ):
            function = getattr(library, name)
            function.restype, function.argtypes = self._type(result), self._parameters(parameters)

    def initialised(self, struct: str, macro: str) -> Any:
        """A struct with the values of a macro such as GGSCOPE_TUNER_DEFAULTS."""
        made = self.structs[struct]()
        (values,) = re.findall(rf"^#define {macro}\s+\{{(.*?)\}}", self._source, re.MULTILINE)
        for (field, _), value in zip(made._fields_, map(str.strip, values.split(","))):
            if value.startswith("sizeof"):
                setattr(made, field, ctypes.sizeof(made))
            elif value in self.constants:
                setattr(made, field, self.constants[value])
            elif value != "NULL":
                setattr(made, field, float(value) if "." in value else int(value))
        return made

    def plain(self, struct: Any) -> dict[str, Any]:
        """A copy of a struct, and of those that it points to, as plain data."""
        data = {}
        for field, _ in struct._fields_:
            value = getattr(struct, field)
            if enum := self._enum_of_field.get((type(struct).__name__, field)):
                value = self.enums[enum][value]
            elif isinstance(value, bytes):
                value = value.decode(errors="replace")
            elif isinstance(value, ctypes._Pointer):
                value = self.plain(value.contents) if value else None
            data[field] = value
        return data
