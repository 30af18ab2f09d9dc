"""The parameters that ops declare."""

from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    TENSOR = "a tensor or a number"
    TENSORS = "a list of tensors, as in [a, b]"
    NUMBER = "a number"
    NUMBERS = "a number, or a list of numbers"
    BOUND = "a number, or arithmetic on dims"
    DATA = "a list of numbers, or a list of such lists"
    INTEGER = "a whole number"
    INTEGERS = "a list of whole numbers"
    SHAPE = "a list of extents"
    AXES = "an axis, a list of axes, or all"
    FLAG = "true or false"
    CHOICE = "a word"
    DTYPE = "a dtype, such as i32"


REQUIRED = object()
ALL_AXES = "all"


@dataclass(frozen=True)
class Param:
    name: str
    kind: Kind = Kind.TENSOR
    default: object = REQUIRED
    choices: tuple[str, ...] = ()

    def takes_word(self, word: str, is_a_name: bool) -> bool:
        """Whether a bare word given for this parameter is a choice, and not a name."""
        if self.kind in (Kind.CHOICE, Kind.FLAG, Kind.DTYPE) or (self.choices and not is_a_name):
            return True
        return (self.kind, word) == (Kind.AXES, ALL_AXES)

    def __str__(self) -> str:
        if self.default is REQUIRED:
            return self.name
        if isinstance(self.default, float):
            return f"{self.name}={self.default:g}"
        return f"{self.name}={'|'.join(dict.fromkeys([str(self.default).lower(), *self.choices]))}"
