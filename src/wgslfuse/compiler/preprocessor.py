"""A small preprocessor for WGSL.

    {{name}}                  the value of `name`; further lines of it keep the indentation
    #define name value
    #include "file"           beside the file that includes it
    #if name                  also `!name`, `name == word` and `name != word`
    #elif, #else, #endif
    #for name in list         the lines up to #endfor, once for each item

A value is inserted as it is and never expanded again, so a user's text cannot act as a directive.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from wgslfuse.core.errors import CompileError, Location, suggest

TEMPLATES = Path(__file__).parent / "templates"
MAX_INCLUDE_DEPTH = 16

_DIRECTIVES = ("define", "include", "if", "elif", "else", "endif", "for", "endfor")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(.*?)\s*")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_CONDITION = re.compile(r"(?P<negated>!)?\s*(?P<name>\w+)(\s*(?P<test>[=!]=)\s*(?P<word>\S+))?")


def render(template: str, **values: object) -> str:
    """One of the package's templates, expanded."""
    return preprocess(TEMPLATES / template, values)


def preprocess(path: Path, values: Mapping[str, object]) -> str:
    expansion = _Expansion(dict(values))
    return "\n".join(expansion.substitute(line.text, line) for line in expansion.file(path, 0))


@dataclass(frozen=True)
class TracedLine:
    text: str
    origin: Location
    value_widths: tuple[int, ...] = ()
    """Of what took the place of each placeholder."""

    def locate(self, start: int, end: int) -> Location:
        """Where `text[start:end]` was written. A value leads back to its placeholder."""
        first, last = self._as_written(start)[0], self._as_written(max(start, end - 1))[1]
        return replace(self.origin, column=first + 1, width=last - first)

    def _as_written(self, at: int) -> tuple[int, int]:
        placeholders = _PLACEHOLDER.finditer(self.origin.text)
        for placeholder, width in zip(placeholders, self.value_widths, strict=False):
            if at < placeholder.start():
                break
            if at < placeholder.start() + width:
                return placeholder.span()
            at += len(placeholder[0]) - width
        return at, at + 1


def trace(path: Path, values: Mapping[str, object]) -> list[TracedLine]:
    """The lines that `preprocess` gives, each with where it came from. Values must be one line."""
    expansion = _Expansion(dict(values))
    return [
        TracedLine(
            expansion.substitute(line.text, line),
            line,
            tuple(len(expansion.substitute(p[0], line)) for p in _PLACEHOLDER.finditer(line.text)),
        )
        for line in expansion.file(path, 0)
    ]


@cache
def _template_text(path: Path) -> str:
    return path.read_text("utf-8")


def _lines(path: Path, included_at: Location | None) -> Iterator[Location]:
    try:
        text = _template_text(path) if path.parent == TEMPLATES else path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise CompileError(f"cannot read {path}: {reason}", included_at) from None
    file = str(path)
    for number, line in enumerate(text.removesuffix("\n").split("\n"), start=1):
        yield Location(file, number, 1, line, len(line))


@dataclass
class _Branch:
    opened_at: Location
    active: bool = False
    decided: bool = False
    had_else: bool = False


@dataclass
class _Expansion:
    values: dict[str, object]

    def file(
        self, path: Path, depth: int, included_at: Location | None = None
    ) -> Iterator[Location]:
        """The lines that are kept. Substitute each before taking the next, as values change."""
        if depth > MAX_INCLUDE_DEPTH:
            raise CompileError("#include nests too deep", included_at, "does it include itself?")
        return self._expand(_lines(path, included_at), path, depth)

    def _expand(self, lines: Iterator[Location], path: Path, depth: int) -> Iterator[Location]:
        branches: list[_Branch] = []
        for line in lines:
            active = not branches or branches[-1].active
            directive = _DIRECTIVE.fullmatch(line.text)
            if not directive:
                if active:
                    yield line
                continue
            name, rest = directive.groups()
            if name not in _DIRECTIVES:
                raise CompileError(f"unknown directive #{name}", line, suggest(name, _DIRECTIVES))
            if name == "if":
                branches.append(_Branch(line, decided=not active))
            if name == "endfor":
                raise CompileError("#endfor with no #for", line)
            if name == "for":
                body = _loop_body(lines, line)
                for _ in self._each_item(rest, line) if active else ():
                    yield from self._expand(iter(body), path, depth)
            elif name not in ("define", "include"):
                self._branch(branches, name, rest, line)
            elif active and name == "define":
                self._define(rest, line)
            elif active:
                if not (quoted := re.fullmatch(r'"([^"]+)"', rest)):
                    raise CompileError('expected #include "file"', line)
                yield from self.file(path.parent / quoted[1], depth + 1, line)
        if branches:
            raise CompileError("this #if has no #endif", branches[-1].opened_at)

    def _each_item(self, text: str, line: Location) -> Iterator[None]:
        loop = re.fullmatch(r"(\w+)\s+in\s+(\w+)", text)
        if not loop or not isinstance(items := self._lookup(loop[2], line), list | tuple | range):
            raise CompileError("expected #for name in list", line)
        for item in items:
            self.values[loop[1]] = item
            yield

    def _branch(self, branches: list[_Branch], name: str, condition: str, line: Location) -> None:
        if not branches:
            raise CompileError(f"#{name} with no #if", line)
        if name == "endif":
            branches.pop()
            return
        branch = branches[-1]
        if branch.had_else:
            raise CompileError(f"#{name} after #else", line)
        branch.had_else = name == "else"
        branch.active = not branch.decided and (branch.had_else or self._holds(condition, line))
        branch.decided |= branch.active

    def _holds(self, text: str, line: Location) -> bool:
        if not (condition := _CONDITION.fullmatch(text)):
            raise CompileError("a condition is `name`, `!name`, `name == word` or `!=`", line)
        value = self._lookup(condition["name"], line)
        if condition["test"]:
            holds = (_as_text(value) == condition["word"]) == (condition["test"] == "==")
        else:
            holds = bool(value) and _as_text(value) not in ("0", "false")
        return holds != bool(condition["negated"])

    def _define(self, text: str, line: Location) -> None:
        if not (definition := re.fullmatch(r"(\w+)(?:\s+(.*))?", text)):
            raise CompileError("expected #define name value", line)
        self.values[definition[1]] = self.substitute(definition[2] or "true", line)

    def substitute(self, text: str, line: Location) -> str:
        indent = text[: len(text) - len(text.lstrip())]

        def value(placeholder: re.Match[str]) -> str:
            first, *others = _as_text(self._lookup(placeholder[1], line)).split("\n")
            return "\n".join([first, *(other and indent + other for other in others)])

        return _PLACEHOLDER.sub(value, text)

    def _lookup(self, name: str, line: Location) -> object:
        if name not in self.values:
            found = re.search(rf"\{{\{{\s*({name})\s*\}}\}}", line.text)
            found = found or re.search(rf"#\s*\w+.*?\b({name})\b", line.text)
            at = replace(line, column=found.start(1) + 1, width=len(name)) if found else line
            raise CompileError(f"'{name}' is not defined", at, suggest(name, self.values))
        return self.values[name]


def _loop_body(lines: Iterator[Location], opening: Location) -> list[Location]:
    body: list[Location] = []
    depth = 1
    for line in lines:
        if directive := _DIRECTIVE.fullmatch(line.text):
            depth += {"for": 1, "endfor": -1}.get(directive[1], 0)
        if not depth:
            return body
        body.append(line)
    raise CompileError("this #for has no #endfor", opening)


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
