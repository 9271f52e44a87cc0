#!/usr/bin/env python3
"""Runs commands on a terminal and prints their output as an SVG picture, as for the README."""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import html
import itertools
import os
import pty
import re
import shlex
import struct
import subprocess
import termios

CELL_WIDTH, LINE_HEIGHT, MARGIN = 7.8, 18, 16
STYLES = {
    "1": 'font-weight="bold" fill="#ffffff"',
    "2": 'fill="#9198a1"',
    "31": 'fill="#ff7b72"',
    "32": 'fill="#56d364"',
    "33": 'fill="#e3b341"',
}
COLOUR = re.compile(r"\x1b\[(\d+)m")


def capture(command: list[str], columns: int) -> list[str]:
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 0, columns, 0, 0))
    output = b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""}):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that its other end is closed
            while chunk := os.read(ours, 65536):
                output += chunk
    return output.decode().splitlines()


def draw_line(line: str, row: int) -> str:
    """Each run of words is placed at its own column, so that tables line up in any font."""
    parts = ["0", *COLOUR.split(line)]
    spans, column = [], 0
    for style, text in zip(parts[::2], parts[1::2]):
        for run in re.finditer(r"\S+( \S+)*", text):
            x = MARGIN + (column + run.start()) * CELL_WIDTH
            spans.append(f'<tspan x="{x:.1f}" {STYLES.get(style, "")}>{html.escape(run[0])}</tspan>')
        column += len(text)
    return f'<text y="{MARGIN + row * LINE_HEIGHT + 13}">{"".join(spans)}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=0, help="the terminal's width")
    parser.add_argument("--until", default="(?!)", help="stop each output at the first line that this matches")
    parser.add_argument("commands", nargs="+", metavar="COMMAND", help="each is one argument")
    options = parser.parse_args()
    lines: list[str] = []
    for command in options.commands:
        lines += ["", f"\x1b[2m$\x1b[0m {command}"]
        output = capture(shlex.split(command), options.columns)
        lines += itertools.takewhile(lambda line: not re.match(options.until, COLOUR.sub("", line)), output)
    del lines[0]
    width = round(2 * MARGIN + CELL_WIDTH * max(len(COLOUR.sub("", line)) for line in lines))
    height = 2 * MARGIN + LINE_HEIGHT * len(lines)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">')
    print('<rect width="100%" height="100%" rx="8" fill="#0d1117"/>')
    print('<g font-family="ui-monospace, Menlo, DejaVu Sans Mono, monospace" font-size="13" fill="#d1d7e0">')
    print("\n".join(draw_line(line, row) for row, line in enumerate(lines) if line))
    print("</g>\n</svg>")


if __name__ == "__main__":
    main()
