"""Runs the program's commands, and reads the JSON that they print."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Union

from ._errors import CommandError
from ._installed import program_path

Document = dict[str, Any]
PathLike = Union[str, "os.PathLike[str]"]
Word = Union[PathLike, int, float]
Option = Union[Word, bool, None, Sequence[Word]]

# The options that have only a letter on the command line.
_LETTERS = {"backends": "-b", "ops": "-o", "pattern": "-p", "jobs": "-j"}
# Those that take a list with commas. Any other is given once for each item.
_WITH_COMMAS = {"backends", "ops", "rpc", "fail_on", "allow", "tokens"}
# These leave standard output to the user's program, and print after it on standard error. The key tells their JSON from
# any that the program printed.
_ON_STANDARD_ERROR = {"trace": "ops", "verify": "results"}


class Completed(NamedTuple):
    """How a command ended."""

    status: int  # 0 is fine, 1 a finding and 2 a bad call; or the status of the user's program, or minus a signal
    data: Document | None  # None if it printed no JSON
    messages: str  # the rest of standard error


def _text(word: object) -> str:
    if isinstance(word, (str, os.PathLike)):
        return os.fsdecode(word)
    if isinstance(word, (int, float)) and not isinstance(word, bool):
        return str(word)
    raise TypeError(f"expected a string, a path or a number, not {word!r}")


def _texts(value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)):
        return [_text(item) for item in value]
    return [_text(value)]


def _option_words(options: Mapping[str, Option]) -> Iterator[str]:
    for name, value in options.items():
        flag = _LETTERS.get(name) or "--" + name.replace("_", "-")
        if value is True:
            yield flag
        elif value is not None and value is not False:
            items = _texts(value)
            if not items:  # leaving the option out would select everything
                raise ValueError(f"{name} is an empty list")
            for item in [",".join(items)] if name in _WITH_COMMAS else items:
                # Joined, so that in `quick=1` the program refuses the 1, and does not take it for an operand.
                yield from [flag, item] if name in _LETTERS else [f"{flag}={item}"]


def _split_off_document(text: str, key: str) -> tuple[Document | None, str]:
    start = text.rfind('{\n  "')
    try:
        data, end = json.JSONDecoder().raw_decode(text, max(start, 0))
    except ValueError:
        return None, text
    return (data, text[:start] + text[end + 1 :]) if start >= 0 and key in data else (None, text)


def call(
    command: str,
    *operands: Word,
    program: Sequence[Word] | None = None,
    env: Mapping[str, str] | None = None,
    **options: Option,
) -> Completed:
    """Runs `ggscope COMMAND OPERANDS OPTIONS -- PROGRAM`, and raises nothing for its status.

    `fail_on="all"` is `--fail-on all`, `quick=True` is `--quick`, and None or False leaves an option out. `env` is
    added to this process's environment.
    """
    if isinstance(program, (str, bytes, os.PathLike)):
        raise TypeError(f"program is a list of words, such as ['llama-bench', '-m', 'model.gguf'], not {program!r}")
    # --output comes last, so that in `write=True` the option cannot take an operand for its value.
    words = [str(program_path()), *([command] if command else []), *_option_words(options), "--output=json"]
    words += [f"./{text}" if text.startswith("-") and text != "-" else text for text in map(_text, operands)]
    if program is not None:
        words += ["--", *map(_text, program)]
    key = _ON_STANDARD_ERROR.get(command) if program is not None else None

    # Files, since a process that the user's program leaves behind would keep a pipe open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        environment = {**os.environ, **{name: _text(value) for name, value in env.items()}} if env else None
        status = subprocess.run(words, stdout=None if key else output, stderr=errors, env=environment).returncode
        output.seek(0)
        errors.seek(0)
        printed, messages = output.read(), errors.read().decode(errors="replace")
    if key:
        return Completed(status, *_split_off_document(messages, key))
    try:
        return Completed(status, json.loads(printed), messages)
    except ValueError:
        return Completed(status, None, messages)


def _data(done: Completed, accepted: tuple[int, ...] = (0, 1)) -> Document:
    if done.data is None or done.status not in accepted:
        ending = f"ended with status {done.status}" if done.status >= 0 else f"was ended by signal {-done.status}"
        lines = [*done.messages.splitlines()[-20:], f"The command {ending}{'' if done.data else ', and gave no JSON'}."]
        raise CommandError("\n".join(lines), done.status, done.data)
    if done.messages and sys.stderr:
        sys.stderr.write(done.messages)
    return done.data


def overview(*, env: Mapping[str, str] | None = None, **options: Option) -> Document:
    """`ggscope` by itself: this machine's ggml, and what its devices can run."""
    return _data(call("", program=None, env=env, **options))


def devices(*, env: Mapping[str, str] | None = None, **options: Option) -> Document:
    """`ggscope devices`: the ggml build and its devices."""
    return _data(call("devices", program=None, env=env, **options))


def support(
    program: Sequence[Word] | None = None, *, env: Mapping[str, str] | None = None, **options: Option
) -> Document:
    """`ggscope support`: what each device accepts, of the catalogue or of a program's graphs."""
    return _data(call("support", program=program, env=env, **options))


def verify(
    program: Sequence[Word] | None = None, *, env: Mapping[str, str] | None = None, **options: Option
) -> Document:
    """`ggscope verify`: whether the devices compute what they claim. A wrong case is data, not an error."""
    return _data(call("verify", program=program, env=env, **options))


def perf(*, env: Mapping[str, str] | None = None, **options: Option) -> Document:
    """`ggscope perf`: the time of ops on each device."""
    return _data(call("perf", program=None, env=env, **options))


def trace(program: Sequence[Word], *, env: Mapping[str, str] | None = None, **options: Option) -> Document:
    """`ggscope trace`: runs a program, and gives its report. If it fails or `fail_on` is met, the error has it."""
    return _data(call("trace", program=program, env=env, **options), accepted=(0,))


def report(path: PathLike, other: PathLike | None = None, **options: Option) -> Document:
    """`ggscope report`: a saved trace, or two compared."""
    return _data(call("report", path, *([] if other is None else [other]), program=None, env=None, **options))


def table(*paths: PathLike, **options: Option) -> Document:
    """`ggscope table`: result files, merged into ops by backends."""
    return _data(call("table", *paths, program=None, env=None, **options))


def diff(old: PathLike, new: PathLike, *, env: Mapping[str, str] | None = None, **options: Option) -> Document:
    """`ggscope diff`: what changed between two sets of results, or two ggml builds."""
    return _data(call("diff", old, new, program=None, env=env, **options))


def gaps(*paths: PathLike, **options: Option) -> Document:
    """`ggscope gaps`: what the backend named by `backends` lacks and others have."""
    return _data(call("gaps", *paths, program=None, env=None, **options))


def tune(
    family: str | None = None,
    *,
    program: Sequence[Word] | None = None,
    env: Mapping[str, str] | None = None,
    **options: Option,
) -> Document:
    """`ggscope tune`: the faster path for each shape of a family, or a program's fastest command."""
    return _data(call("tune", *([] if family is None else [family]), program=program, env=env, **options))
