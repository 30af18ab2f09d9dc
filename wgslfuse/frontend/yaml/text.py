"""Reads YAML text into entries, within bounds."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from wgslfuse.frontend.yaml.document import Entry, Fields, Items, Scalar, Span, as_list, as_pairs
from wgslfuse.support.errors import SpecError

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_ENTRIES = 100_000

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# PyYAML's own parser forgives more, such as `{x:[1]}`, but needs seconds for a long text.
_LONG_TEXT = 1 << 14
_LONG_TEXT_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_LONGEST_SHAPE = 1000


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
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        hint = "save the file as UTF-8" if found[0] == "\0" else None
        raise Span(file, text, *found.span()).error("this character is not allowed in YAML", hint)
    events = yaml.parse(text, _LONG_TEXT_LOADER if len(text) > _LONG_TEXT else yaml.SafeLoader)
    try:
        roots = list(_Composer(file, text, events).roots())
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, file, text) from None
    except (ValueError, OverflowError) as error:  # PyYAML lets a bad \U escape through to chr().
        raise start.error(f"invalid YAML: {error}") from None
    if not roots:
        raise start.error("the spec is empty", "it needs `inputs` and `ops`")
    if len(roots) > 1:
        raise roots[1].span.error("a file holds one spec, and this is a second document")
    return roots[0]


def _tidied(text: str) -> str:
    """Undoes what editors and pasting add, and keeps every line and column where it was."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")).replace("\xa0", " ")
    fenced = re.fullmatch(r"(\s*+)```\w*(\n.*\n)```\s*", text, re.DOTALL)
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


@dataclass(frozen=True)
class _Anchored:
    """An entry, and what each alias of it adds to the document."""

    entry: Entry
    entries: int
    characters: int
    levels: int


class _Composer:
    """Builds entries as the parser goes, so that it stops as soon as a bound is passed."""

    def __init__(self, file: str, text: str, events: Iterator[Any]) -> None:
        self._file = file
        self._text = text
        self._events = events
        self._anchors: dict[str, _Anchored] = {}
        self._entries = 0
        self._characters = 0

    def roots(self) -> Iterator[Entry]:
        """Of the documents that are not empty."""
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                root = self._entry(event, 0)
                if not isinstance(root, Scalar) or root.text:
                    yield root

    def _entry(self, event: Any, depth: int) -> Entry:
        span = Span(self._file, self._text, event.start_mark.index, event.end_mark.index)
        if isinstance(event, yaml.AliasEvent):
            if not (anchored := self._anchors.get(event.anchor or "")):
                raise span.error(f"no anchor '&{event.anchor}' ends before this alias")
            self._count(span, anchored.entries, anchored.characters, depth + anchored.levels)
            return anchored.entry
        entries, characters = self._entries, self._characters
        entry = self._written(event, span, depth)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                entry, self._entries - entries, self._characters - characters, _levels(entry)
            )
        return entry

    def _written(self, event: Any, span: Span, depth: int) -> Entry:
        if isinstance(event, yaml.ScalarEvent):
            self._count(span, 1, len(event.value), depth)
            return Scalar(span, event.value.strip())
        self._count(span, 1, 0, depth)
        children = []
        while not isinstance(inner := next(self._events), yaml.CollectionEndEvent):
            children.append(self._entry(inner, depth + 1))
        span = replace(span, end=inner.end_mark.index)  # type: ignore[union-attr]
        if isinstance(event, yaml.SequenceStartEvent):
            return Items(span, tuple(children))
        pairs = zip(children[::2], children[1::2], strict=True)
        return Fields(span, _merged(_rejoined(pairs) if event.flow_style else pairs))

    def _count(self, span: Span, entries: int, characters: int, depth: int) -> None:
        self._entries += entries
        self._characters += characters
        if depth > MAX_DEPTH:
            raise span.error(f"a spec may nest at most {MAX_DEPTH} levels")
        if self._entries > MAX_ENTRIES:
            raise span.error(f"a spec may expand to at most {MAX_ENTRIES:,} entries")
        if self._characters > MAX_FILE_BYTES:
            raise span.error(f"a spec may expand to at most {MAX_FILE_BYTES:,} characters")


def _levels(entry: Entry) -> int:
    if isinstance(entry, Scalar):
        return 0
    inner = entry.items if isinstance(entry, Items) else [value for _, value in entry.pairs]
    return 1 + max(map(_levels, inner), default=-1)


def _rejoined(pairs: Iterable[tuple[Entry, Entry]]) -> list[tuple[Entry, Entry]]:
    """YAML cuts `{x: (rows, cols)}` at its comma, and takes `cols)` for a key with no value."""
    joined: list[tuple[Entry, Entry]] = []
    for pair in pairs:
        match joined[-1:], pair:
            case [(key, Scalar(span, head))], (Scalar(rest, tail), Scalar(_, "")) if _is_cut(head):
                joined[-1] = key, Scalar(replace(span, end=rest.end), f"{head}, {tail}")
            case _:
                joined.append(pair)
    return joined


def _is_cut(text: str) -> bool:
    return text[:1] == "(" and len(text) < _LONGEST_SHAPE and text.count("(") > text.count(")")


def _merged(written: Iterable[tuple[Entry, Entry]]) -> tuple[tuple[Scalar, Entry], ...]:
    """Expands merge keys, and refuses repeated keys."""
    pairs: dict[str, tuple[Scalar, Entry]] = {}
    own_keys: set[str] = set()
    for key, value in written:
        if not isinstance(key, Scalar):
            raise key.span.error("a key must be a name")
        if key.text in own_keys:
            first = pairs[key.text][0].span.line
            raise key.span.error(f"'{key.text}' is repeated", f"it is also on line {first}")
        if key.text != "<<":
            own_keys.add(key.text)
            pairs[key.text] = key, value
            continue
        for merged in as_list(value):
            for pair in as_pairs(merged, "what `<<` merges"):
                pairs.setdefault(pair[0].text, pair)
    return tuple(pairs.values())
