"""The parameters of ops, and how each kind reads its argument."""

from dataclasses import dataclass
from enum import Enum

from wgslfuse.core.errors import SpecError, suggest
from wgslfuse.graph.nodes import Node, constant


class Kind(Enum):
    TENSOR = "a tensor or a number"
    CHOICE = "a word"


REQUIRED = object()


@dataclass(frozen=True)
class Param:
    name: str
    kind: Kind = Kind.TENSOR
    default: object = REQUIRED
    choices: tuple[str, ...] = ()

    @property
    def takes_word(self) -> bool:
        """Whether a bare word given for this parameter is a choice, and not a name."""
        return self.kind is Kind.CHOICE

    def read(self, value: object) -> object:
        """`value` in this parameter's canonical form. `None` stands for the default."""
        if value is None and self.default is not REQUIRED:
            value = self.default
        if isinstance(value, int | float) and not isinstance(value, bool):
            value = constant(value)
        match self.kind, value:
            case Kind.TENSOR, Node():
                return value
            case Kind.CHOICE, str(word):
                if word.lower() in self.choices:
                    return word.lower()
                raise SpecError(f"unknown {self.name} '{word}'", hint=suggest(word, self.choices))
        raise SpecError(f"'{self.name}' must be {' or '.join(self.choices) or self.kind.value}")

    def __str__(self) -> str:
        if self.default is REQUIRED:
            return self.name
        if isinstance(self.default, float):
            return f"{self.name}={self.default:g}"
        return f"{self.name}={'|'.join(self.choices) or str(self.default).lower()}"
