"""What a WGSL module declares at its top level. Function bodies are left to the adapter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from wgslfuse.handwritten.scopes import free_names
from wgslfuse.handwritten.source import BRACKETS, Source, Token, Tokens
from wgslfuse.support.errors import CompileError
from wgslfuse.support.traversal import reachable

_VALUES = ("var", "const", "override", "alias")
_NAMELESS = ("enable", "requires", "diagnostic", "const_assert")
_KEYWORDS = (*_VALUES, *_NAMELESS, "fn", "struct")
_TEMPLATE_BRACKETS = {"<": ">", "(": ")", "[": "]"}


@dataclass(frozen=True)
class Attribute:
    tokens: Tokens
    arguments: list[Tokens]


@dataclass
class Declaration:
    """Also a struct's member."""

    kind: str
    name: Token
    attributes: Mapping[str, Attribute]
    template: Tokens = ()
    """What follows `var`, with its angle brackets."""
    type: Tokens = ()
    value: Tokens = ()
    members: list[Declaration] = field(default_factory=list)
    free_names: frozenset[Token] = frozenset()

    @property
    def mentions(self) -> set[str]:
        return {token.text for token in self.free_names}

    @property
    def address_space(self) -> str | None:
        return self.template[1].text if self.template else None

    @property
    def is_resource(self) -> bool:
        return self.kind == "var" and self.address_space not in ("workgroup", "private")

    @property
    def access(self) -> str:
        _, *access = arguments(self.template)
        return access[0][0].text if access else "read"


class Module:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.declarations: dict[str, Declaration] = {}
        self.enabled: set[str] = set()
        self.texts = [token.text for token in source.tokens]
        self.words = set(self.texts)
        for declaration in _Parser(source).declarations():
            name = declaration.name
            if declaration.kind == "enable":
                self.enabled |= {token.text for token in declaration.value}
            elif declaration.kind in _NAMELESS:
                continue
            elif self.declarations.setdefault(name.text, declaration) is not declaration:
                raise source.error([name], f"'{name.text}' is declared twice")

    def of_kind(self, kind: str) -> dict[str, Declaration]:
        return {n: d for n, d in self.declarations.items() if d.kind == kind}

    def resources(self) -> dict[str, Declaration]:
        return {n: d for n, d in self.declarations.items() if d.is_resource}

    def entry_points(self) -> dict[str, Declaration]:
        return {n: d for n, d in self.declarations.items() if "compute" in d.attributes}

    def uses_of(self, name: str) -> list[int]:
        """Where functions name that declaration, as positions in the source's tokens."""
        functions = self.of_kind("fn").values()
        uses = {token for d in functions for token in d.free_names if token.text == name}
        return [at for at, token in enumerate(self.source.tokens) if token in uses]

    def reached_from(self, root: str) -> set[str]:
        """The declarations that `root` uses, and those that they use."""
        declared = self.declarations
        return set(reachable([root], lambda name: declared[name].mentions & declared.keys()))


def arguments(tokens: Tokens) -> list[Tokens]:
    """What the commas divide, between the first token and the last, which are brackets."""
    parts: list[list[Token]] = [[]]
    for token, depth in _with_depths(tokens[1:-1]):
        if token.text == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def _with_depths(tokens: Tokens) -> Iterator[tuple[Token, int]]:
    """How deep in brackets each token leaves us. In round ones, `<` and `>` are operators."""
    closers: list[str] = []
    for position, token in enumerate(tokens):
        is_shift = sum(t.text == "<" for t in tokens[max(0, position - 1) : position + 2]) > 1
        is_operator = token.text == "<" and (is_shift or closers[-1:] not in ([], [">"]))
        if closers and token.text == closers[-1]:
            closers.pop()
        elif token.text in _TEMPLATE_BRACKETS and not is_operator:
            closers.append(_TEMPLATE_BRACKETS[token.text])
        yield token, len(closers)


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._tokens = source.tokens
        self._at = 0

    def declarations(self) -> Iterator[Declaration]:
        while self._next:
            if not self._accept(";"):
                start, declaration = self._at, self._declaration()
                tokens = self._tokens[start : self._at]
                declaration.free_names = frozenset(free_names(tokens, declaration.kind == "fn"))
                yield declaration

    @property
    def _next(self) -> str:
        return self._tokens[self._at].text if self._at < len(self._tokens) else ""

    def _declaration(self) -> Declaration:
        attributes, kind = self._attributes(), self._next
        if kind not in _KEYWORDS:
            raise self._expected("a declaration")
        [keyword] = self._take(1)
        if kind in _NAMELESS:
            return Declaration(kind, keyword, attributes, value=self._rest_of_statement())
        template = self._template()
        declaration = Declaration(kind, self._name(), attributes, template)
        if kind == "struct":
            declaration.members = self._members()
        elif kind == "fn":
            self._bracketed("(")
            if self._accept("-") and self._accept(">"):
                self._attributes()
                self._type()
            self._attributes()
            self._bracketed("{")
        else:
            declaration.type = self._type() if self._accept(":") else ()
            if self._accept("="):
                declaration.value = self._rest_of_statement()
            else:
                self._require(";")
        return declaration

    def _members(self) -> list[Declaration]:
        members = []
        self._require("{")
        while not self._accept("}"):
            attributes, name = self._attributes(), self._name()
            self._require(":")
            members.append(Declaration("member", name, attributes, type=self._type()))
            if self._next != "}":
                self._require(",")
        return members

    def _attributes(self) -> dict[str, Attribute]:
        attributes = {}
        while self._accept("@"):
            start, name = self._at - 1, self._name()
            given = arguments(self._bracketed("(")) if self._next == "(" else []
            attributes[name.text] = Attribute(self._tokens[start : self._at], given)
        return attributes

    def _type(self) -> Tokens:
        return [self._name(), *self._template()]

    def _template(self) -> Tokens:
        if self._next != "<":
            return ()
        for count, (token, depth) in enumerate(_with_depths(self._tokens[self._at :]), start=1):
            if not depth and arguments(template := self._take(count)):
                return template
            if not depth or token.text in (";", "{", "}"):
                raise self._source.error([token], f"expected a full <...> before '{token.text}'")
        raise self._expected("'>'")

    def _bracketed(self, opener: str) -> Tokens:
        """The source is known to close every bracket."""
        start, depth = self._at, 1
        self._require(opener)
        while depth:
            depth += (self._next == opener) - (self._next == BRACKETS[opener])
            self._at += 1
        return self._tokens[start : self._at]

    def _rest_of_statement(self) -> Tokens:
        start = self._at
        while self._next not in ("", ";", "@", *_KEYWORDS):
            self._at += 1
        if self._at == start:
            raise self._expected("a value")
        self._require(";")
        return self._tokens[start : self._at - 1]

    def _name(self) -> Token:
        if not self._next.isidentifier():
            raise self._expected("a name")
        return self._take(1)[0]

    def _take(self, count: int) -> Tokens:
        self._at += count
        return self._tokens[self._at - count : self._at]

    def _accept(self, text: str) -> bool:
        return self._next == text and bool(self._take(1))

    def _require(self, text: str) -> None:
        if not self._accept(text):
            raise self._expected(f"'{text}'")

    def _expected(self, what: str) -> CompileError:
        found = f"'{self._next}'" if self._next else "the end of the file"
        token = self._tokens[min(self._at, len(self._tokens) - 1)]
        return self._source.error([token], f"expected {what}, found {found}")
