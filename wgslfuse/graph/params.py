"""The parameters of ops, and how each kind reads its argument."""

from dataclasses import dataclass
from enum import Enum

from wgslfuse.graph.nodes import Node, number
from wgslfuse.support.errors import SpecError, suggest
from wgslfuse.symbolic.dynamic import is_dynamic


class Kind(Enum):
    TENSOR = "a tensor or a number"
    TENSORS = "a list of tensors, as in [a, b]"
    NUMBER = "a number"
    INTEGER = "a whole number"
    INTEGERS = "a list of whole numbers"
    SHAPE = "a list of extents"
    AXES = "an axis, a list of axes, or all"
    FLAG = "true or false"
    CHOICE = "a word"


REQUIRED = object()
ALL_AXES = "all"
FIXED_AT_BUILD = "it shapes the code, so it cannot be set at run time"


@dataclass(frozen=True)
class Param:
    name: str
    kind: Kind = Kind.TENSOR
    default: object = REQUIRED
    choices: tuple[str, ...] = ()

    def takes_word(self, word: str, is_a_name: bool) -> bool:
        """Whether a bare word given for this parameter is a choice, and not a name."""
        if self.kind in (Kind.CHOICE, Kind.FLAG) or (self.choices and not is_a_name):
            return True
        return (self.kind, word) == (Kind.AXES, ALL_AXES)

    def read(self, value: object) -> object:
        """`value` in this parameter's canonical form. `None` stands for the default."""
        if value is None and self.default is not REQUIRED:
            value = self.default
        if (result := self._convert(value)) is None:
            kinds = [self.kind.value] * (self.kind is not Kind.CHOICE)
            items = value if isinstance(value, list) else [value]
            varies = any(isinstance(v, Node) and v.is_number and v.constant is None for v in items)
            raise SpecError(
                f"'{self.name}' must be {' or '.join([*kinds, *self.choices])}",
                hint=FIXED_AT_BUILD if varies else None,
            )
        return result

    def _convert(self, value: object) -> object:
        items = value if isinstance(value, list | tuple) else [value]
        match self.kind:
            case Kind.TENSOR:
                return _tensor(value)
            case Kind.TENSORS if items is value and items and all(map(_tensor, items)):
                return list(map(_tensor, items))
            case Kind.NUMBER:
                return _number(value)
            case Kind.INTEGER:
                return _integer(value)
            case Kind.AXES if value == ALL_AXES:
                return ALL_AXES
            case Kind.INTEGERS | Kind.AXES if None not in map(_integer, items):
                return tuple(map(_integer, items))
            case Kind.SHAPE if None not in map(_extent, items):
                return tuple(map(_extent, items))
            case Kind.FLAG:
                return {"true": True, "false": False}.get(str(value).lower())
            case _ if self.choices and isinstance(value, str):
                if value.lower() in self.choices:
                    return value.lower()
                raise SpecError(f"unknown {self.name} '{value}'", hint=suggest(value, self.choices))
        return None

    def __str__(self) -> str:
        if self.default is REQUIRED:
            return self.name
        if isinstance(self.default, float):
            return f"{self.name}={self.default:g}"
        return f"{self.name}={'|'.join(dict.fromkeys([str(self.default).lower(), *self.choices]))}"


def _tensor(value: object) -> Node | None:
    if isinstance(value, int | float):
        return number(value)
    return value if isinstance(value, Node) else None


def _number(value: object) -> float | None:
    node = _tensor(value)
    return node.constant if node else None


def _extent(value: object) -> int | None:
    node = _tensor(value)
    return node.whole if node else None


def _integer(value: object) -> int | None:
    extent = _extent(value)
    return None if extent is None or is_dynamic(extent) else extent
