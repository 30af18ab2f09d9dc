"""Lines of WGSL in single-assignment form. An expression that is asked for twice is bound once."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.support.errors import printable

QUAD = 4
_INDENT = "    "
_HALVES = ("_lo", "_hi")


@dataclass(frozen=True)
class Value:
    """A value across a thread's lanes: a `vec4f` for every four, or one `f32` for them all."""

    parts: tuple[str, ...]
    is_vector: bool

    @classmethod
    def scalar(cls, text: str) -> "Value":
        return cls((text,), is_vector=False)

    def part(self, quad: int) -> str:
        return self.parts[quad if self.is_vector else 0]

    def quad(self, quad: int) -> str:
        return self.parts[quad] if self.is_vector else f"vec4f({self.parts[0]})"


class Code:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._depth = 0
        self._bound: ChainMap[tuple[str, ...], tuple[str, ...]] = ChainMap()
        self._counts: Counter[str] = Counter()

    def __str__(self) -> str:
        return "\n".join(self._lines).strip("\n")

    def line(self, text: str, comment: str | None = None) -> None:
        note = f" // {printable(comment)}" if comment else ""
        self._lines.append(f"{_INDENT * self._depth}{text}{note}")

    def paragraph(self) -> None:
        self._lines.append("")

    def fresh(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"

    def let(self, expression: str, prefix: str = "v", comment: str | None = None) -> str:
        return self.let_each([expression], prefix, comment)[0]

    def let_each(
        self, expressions: Sequence[str], prefix: str = "v", comment: str | None = None
    ) -> tuple[str, ...]:
        """Binds one expression, or the two halves of eight lanes."""
        key = tuple(expressions)
        if key not in self._bound:
            self._bound[key] = names = self.names(prefix, len(key))
            for name, expression in zip(names, key, strict=True):
                self.line(f"let {name} = {expression};", comment if name == names[0] else None)
        return self._bound[key]

    def names(self, prefix: str, count: int) -> tuple[str, ...]:
        name = self.fresh(prefix)
        return (name,) if count == 1 else tuple(name + half for half in _HALVES)

    def declare(self, prefix: str, initial: Value) -> Value:
        names = self.names(prefix, len(initial.parts))
        for name, text in zip(names, initial.parts, strict=True):
            self.line(f"var {name} = {text};")
        return Value(names, initial.is_vector)

    def assign(self, variable: Value, value: Value) -> None:
        for quad, name in enumerate(variable.parts):
            self.line(f"{name} = {value.quad(quad) if variable.is_vector else value.part(0)};")
        # What was computed from the variable's old value no longer stands for its text.
        mention = re.compile(rf"\b({'|'.join(variable.parts)})\b")
        for scope in self._bound.maps:
            for key in [key for key in scope if mention.search(" ".join(key))]:
                del scope[key]

    def only_if(self, condition: str | None) -> AbstractContextManager[None]:
        return self.block(f"if ({condition})") if condition else nullcontext()

    @contextmanager
    def block(self, opening: str) -> Iterator[None]:
        if opening == "else":
            self._lines[-1] += " else {"
        else:
            self.line(f"{opening} {{")
        self._depth, self._bound = self._depth + 1, self._bound.new_child()
        yield
        self._depth, self._bound = self._depth - 1, self._bound.parents
        self.line("}")


def float_literal(number: float) -> str:
    """The shortest text that reads back as the f32 nearest to `number`."""
    with np.errstate(over="ignore"):
        single = np.float32(number)
    sign = "-" if np.signbit(single) else ""
    if np.isinf(single):
        return f"{sign}infinity()"
    if abs(single) == F32_MAX:  # Its shortest decimal lies above it, which some compilers refuse.
        return f"{sign}0x1.fffffep+127f"
    return repr(float(np.format_float_scientific(single)))
