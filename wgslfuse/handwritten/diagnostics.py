"""Turns wgpu's account of a failed compile into an error in the user's own file.

wgpu gives only text, which draws the lines at fault and marks them with carets.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from wgslfuse.compiler.wgsl.preprocessor import TracedLine
from wgslfuse.support.errors import CompileError, Location, printable

_TAB_STOP = 4
_HEADLINE = re.compile(r"^Shader (?:'.*' parsing|validation) error: (.*)", re.MULTILINE)
_NOTE = re.compile(r"^ += (?:note: )?(.*)", re.MULTILINE)
_DRAWN = re.compile(r"^(?P<marks> *(?P<number>\d*) │(?P<margin>[ │╭╰─]*)[ ^-]*).*", re.MULTILINE)
_ONLY_A_STEP = re.compile(r".* is invalid")


def in_users_terms(error: CompileError, lines: Sequence[TracedLine], at: Location) -> CompileError:
    """`at` is blamed if wgpu names no place."""
    *_, innermost = at, *_marked_places(error.message, lines)
    return CompileError(printable(_cause(error.message)), innermost)


def _cause(message: str) -> str:
    if not (headline := _HEADLINE.search(message)):
        return " ".join(message.rpartition("label = ")[2].partition("\n")[2].split()) or message
    parts = [headline[1], *_NOTE.findall(message)]
    return "; ".join([part for part in parts if not _ONLY_A_STEP.fullmatch(part)] or parts)


def _marked_places(message: str, lines: Sequence[TracedLine]) -> Iterator[Location]:
    """In order of their starts, so that a function comes before the expression in it."""
    line, margin = None, 0
    for row in _DRAWN.finditer(message):
        if row["number"]:
            line = lines[min(int(row["number"]), len(lines)) - 1]
            margin = cell_len(row[0].rstrip()) - _drawn_width(line.text.rstrip())
            if "╭" in row["margin"]:
                yield line.locate(len(line.text) - len(line.text.lstrip()), len(line.text))
        elif line and "╰" not in row["margin"]:
            for carets in re.finditer(r"\^+", row["marks"]):
                start, end = (_index_at(line.text, edge - margin) for edge in carets.span())
                yield line.locate(start, end)


def _drawn_width(text: str) -> int:
    width = 0
    for char in text:
        width += _TAB_STOP - width % _TAB_STOP if char == "\t" else cell_len(char)
    return width


def _index_at(text: str, width: int) -> int:
    return bisect_left(range(len(text)), width, key=lambda index: _drawn_width(text[:index]))
