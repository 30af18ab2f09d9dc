"""Lines of WGSL in single-assignment form. An expression that is asked for twice is bound once."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from wgslfuse.compiler.wgsl.expr import Expr, Piece, joined, named, uses_of, wgsl
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.errors import printable

_INDENT = "    "
_TYPE_NAMES = {type.scalar for type in ElementType}
_HALVES = ("_lo", "_hi")

Condition = Piece | Value | None
"""A mask stands for its first lane, and None is always true."""
_Parts = tuple[Expr, ...]
_Scope = MutableMapping[_Parts, _Parts]


class Code:
    def __init__(self) -> None:
        self._lines: list[Expr] = []
        self._depth = 0
        self._bound: ChainMap[_Parts, _Parts] = ChainMap()
        self._readers: dict[str, list[tuple[_Scope, _Parts]]] = defaultdict(list)
        self._counts: Counter[str] = Counter()

    def finished(self) -> Expr:
        body = joined("\n", self._lines)
        return replace(body, text=body.text.strip("\n"))

    def line(self, template: str, *pieces: Piece, comment: str | None = None) -> None:
        note = f" // {printable(comment)}" if comment else ""
        self._lines.append(joined("", [_INDENT * self._depth, wgsl(template, *pieces), note]))

    def paragraph(self) -> None:
        self._lines.append(Expr(""))

    def let(self, value: Value, prefix: str = "v", comment: str | None = None) -> Value:
        """`value` under a name."""
        return Value(value.type, self.bind(value.parts, prefix, comment), value.is_vector)

    def bind(self, parts: _Parts, prefix: str = "v", comment: str | None = None) -> _Parts:
        """Names one expression, or the quads of more than four lanes."""
        if parts not in self._bound:
            self._bound[parts] = names = tuple(map(Expr, self._fresh_names(prefix, len(parts))))
            for name, part in zip(names, parts, strict=True):
                self.line("let {} = {};", name, part, comment=comment if name is names[0] else None)
            for used in uses_of(parts):
                self._readers[used].append((self._bound.maps[0], parts))
        return self._bound[parts]

    def var(self, initial: Value, prefix: str = "v") -> Value:
        names = self._fresh_names(prefix, len(initial.parts))
        for name, part in zip(names, initial.parts, strict=True):
            self.line("var {} = {};", name, part)
        return Value(initial.type, tuple(map(named, names)), initial.is_vector)

    def assign(self, variable: Value, value: Value) -> None:
        for quad, name in enumerate(variable.parts):
            self.line("{} = {};", name, value.quad(quad) if variable.is_vector else value.part(0))
            # What was computed from the variable's old value no longer stands for its text.
            for scope, parts in self._readers.pop(name.text, ()):
                scope.pop(parts, None)

    def only_if(self, condition: Condition) -> AbstractContextManager[None]:
        return nullcontext() if condition is None else self.block(if_clause(condition))

    @contextmanager
    def block(self, opening: Piece) -> Iterator[None]:
        if opening == "else":
            self._lines[-1] = wgsl("{} else {{", self._lines[-1])
        else:
            self.line("{} {{", opening)
        self._depth, self._bound = self._depth + 1, self._bound.new_child()
        yield
        self._depth, self._bound = self._depth - 1, self._bound.parents
        self.line("}}")

    def _fresh_names(self, prefix: str, count: int) -> list[str]:
        name = f"{prefix}{self._counts[prefix]}"
        self._counts[prefix] += 1
        if name in _TYPE_NAMES:
            return self._fresh_names(prefix, count)
        if count > len(_HALVES):
            return [f"{name}_{quad}" for quad in range(count)]
        return [name] if count == 1 else [name + half for half in _HALVES]


def if_clause(condition: Piece | Value) -> Expr:
    return wgsl("if ({})", condition.first_lane if isinstance(condition, Value) else condition)
