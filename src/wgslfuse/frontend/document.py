"""YAML as text with positions.

Scalars stay text and the reader of each key decides what they mean. That keeps `on` a name and
`1e-5` a number, which YAML 1.1's own typing would not.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from wgslfuse.core.errors import InputError, Location, SpecError

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_ENTRIES = 100_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Span:
    file: str
    source: str
    start: int
    end: int

    def location(self) -> Location:
        line_start = self.source.rfind("\n", 0, self.start) + 1
        line = self.source[line_start:].partition("\n")[0]
        number = self.source.count("\n", 0, line_start) + 1
        return Location(self.file, number, self.start - line_start + 1, line, self.end - self.start)

    def error(self, message: str, hint: str | None = None) -> SpecError:
        return SpecError(message, self.location(), hint)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives this position to any error raised inside that has none yet."""
        try:
            yield
        except InputError as error:
            if error.location:
                raise
            raise self.error(error.message, error.hint) from None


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


def read_document(path: Path) -> Entry:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise SpecError(f"{path}: a spec may be at most {MAX_FILE_BYTES:,} bytes")
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        at = len(data[: error.start].decode(encoding, "replace"))
        span = Span(str(path), data.decode(encoding, "replace"), at, at + 1)
        raise span.error(f"this is not {encoding.upper()} text", "save the file as UTF-8") from None
    return parse_document(text, str(path))


def parse_document(text: str, file: str) -> Entry:
    text = _tidied(text)
    start = Span(file, text, 0, 1)
    try:
        roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if root.value != ""]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, file, text) from None
    except yaml.reader.ReaderError as error:
        span = Span(file, text, error.position, error.position + 1)
        raise span.error("this character is not allowed in YAML") from None
    except RecursionError:
        raise start.error(f"a spec may nest at most {MAX_DEPTH} levels") from None
    except (ValueError, OverflowError) as error:  # PyYAML lets a bad \U escape through to chr().
        raise start.error(f"invalid YAML: {error}") from None
    if not roots:
        raise start.error("the spec is empty", "it needs `inputs` and `ops`")
    converter = _Converter(file, text)
    if len(roots) > 1:
        raise converter.span(roots[1]).error("a file holds one spec, and this is a second document")
    return converter.convert(roots[0], 0)


def _tidied(text: str) -> str:
    """Undoes what editors and pasting add, and keeps every line and column where it was."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).replace("\xa0", " ")
    fenced = re.fullmatch(r"(\s*)```\w*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def _syntax_error(error: yaml.MarkedYAMLError, file: str, text: str) -> SpecError:
    at = error.problem_mark.index if error.problem_mark else 0
    if not text[at:].strip() and error.context_mark:
        at = error.context_mark.index
    span = Span(file, text, at, at + 1)
    if text[at : at + 1] == "\t":
        return span.error("YAML does not allow a tab here", "use spaces")
    hint = None
    if error.context and error.context_mark and error.context_mark.index != at:
        hint = f"{error.context} that starts on line {error.context_mark.line + 1}"
    return span.error(f"invalid YAML: {error.problem}", hint)


class _Converter:
    """Expands aliases and merge keys, within bounds, and refuses repeated keys."""

    def __init__(self, file: str, text: str) -> None:
        self._file = file
        self._text = text
        self._entries = 0

    def span(self, node: yaml.Node) -> Span:
        return Span(self._file, self._text, node.start_mark.index, node.end_mark.index)

    def convert(self, node: yaml.Node, depth: int) -> Entry:
        span = self.span(node)
        self._entries += 1
        if depth > MAX_DEPTH:
            raise span.error(f"a spec may nest at most {MAX_DEPTH} levels")
        if self._entries > MAX_ENTRIES:
            raise span.error(f"a spec may expand to at most {MAX_ENTRIES:,} entries")
        if isinstance(node, yaml.ScalarNode):
            return Scalar(span, node.value.strip())
        if isinstance(node, yaml.SequenceNode):
            return Items(span, tuple(self.convert(item, depth + 1) for item in node.value))
        return Fields(span, self._pairs(node, depth + 1))

    def _pairs(self, node: yaml.Node, depth: int) -> tuple[tuple[Scalar, Entry], ...]:
        pairs: dict[str, tuple[Scalar, Entry]] = {}
        own_keys: set[str] = set()
        for key_node, value_node in node.value:
            key, value = self.convert(key_node, depth), self.convert(value_node, depth)
            if not isinstance(key, Scalar):
                raise key.span.error("a key must be a name")
            if key.text in own_keys:
                first = pairs[key.text][0].span.location().line
                raise key.span.error(f"'{key.text}' is repeated", f"it is also on line {first}")
            if key.text != "<<":
                own_keys.add(key.text)
                pairs[key.text] = key, value
                continue
            for merged in as_list(value):
                for pair in as_pairs(merged, "what `<<` merges"):
                    pairs.setdefault(pair[0].text, pair)
        return tuple(pairs.values())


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
