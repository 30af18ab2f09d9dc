"""YAML as text with positions.

Scalars stay text and the reader of each key decides what they mean. That keeps `on` a name and
`1e-5` a number, which YAML 1.1's own typing would not.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from types import TracebackType
from typing import Protocol

from wgslfuse.support.errors import InputError, LimitError, Location, SpecError, abridged


@dataclass(frozen=True)
class Span:
    file: str
    source: str
    start: int
    end: int

    @cached_property
    def line(self) -> int:
        return self.source.count("\n", 0, self.start) + 1

    def location(self) -> Location:
        line_start = self.source.rfind("\n", 0, self.start) + 1
        text, column = self.source[line_start:].partition("\n")[0], self.start - line_start + 1
        return Location(self.file, self.line, column, text, self.end - self.start)

    def error(self, message: str, hint: str | None = None) -> SpecError:
        return SpecError(abridged(message), self.location(), hint and abridged(hint))


@dataclass(frozen=True)
class Scalar:
    span: Span
    text: str

    def part(self, start: int, end: int) -> Span:
        """Where `text[start:end]` stands in the file, whatever quoting and folding came between."""
        source, position = self.span.source, self.span.start
        for char in "".join(self.text[: start + 1].split()):
            position = source.find(char, position, self.span.end) + 1
            if not position:
                return self.span
        first = max(position - 1, self.span.start)
        return Span(self.span.file, source, first, first + end - start)


@dataclass(frozen=True)
class Items:
    span: Span
    items: tuple[Entry, ...]


@dataclass(frozen=True)
class Fields:
    span: Span
    pairs: tuple[tuple[Scalar, Entry], ...]


Entry = Scalar | Items | Fields


class _Placed(Protocol):
    @property
    def span(self) -> Span: ...


class Blame:
    """Gives the position of `culprit` to any error raised inside that has none yet.

    Every term of every expression passes through one, so it is a class: a generator costs more.
    """

    def __init__(self, culprit: _Placed) -> None:
        self._culprit = culprit

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if isinstance(error, InputError | LimitError) and not error.location:
            raise self._culprit.span.error(error.message, error.hint) from None


def as_list(entry: Entry) -> tuple[Entry, ...]:
    """The items of a list. One value stands for a list of one."""
    if isinstance(entry, Items):
        return entry.items
    return () if is_blank(entry) else (entry,)


def as_pairs(entry: Entry, what: str) -> tuple[tuple[Scalar, Entry], ...]:
    if isinstance(entry, Fields):
        return entry.pairs
    if is_blank(entry):
        return ()
    raise entry.span.error(f"{what} must be a mapping of `name: value`")


def as_scalar(entry: Entry, what: str) -> Scalar:
    if not isinstance(entry, Scalar):
        raise entry.span.error(f"{what} must be a single value")
    return entry


def is_blank(entry: Entry) -> bool:
    return isinstance(entry, Scalar) and entry.text in ("", "~", "null")
