"""The bytes that a WGSL type takes."""

import re
from dataclasses import dataclass

from wgslfuse.handwritten.constants import Constants
from wgslfuse.handwritten.declarations import Declaration, Module, arguments
from wgslfuse.handwritten.source import Tokens
from wgslfuse.symbolic.shapes import round_up

_SCALAR_BYTES = {"bool": 4, "i32": 4, "u32": 4, "f32": 4, "f16": 2}
_VECTOR_OR_MATRIX = re.compile(r"(?:vec|mat(?P<columns>[234])x)(?P<rows>[234])(?P<scalar>[iufh])?")


@dataclass(frozen=True)
class _Layout:
    size: int
    alignment: int

    def repeated(self, count: int) -> "_Layout":
        return _Layout(count * round_up(self.size, self.alignment), self.alignment)


class Layouts:
    def __init__(self, module: Module, constants: Constants) -> None:
        self._module = module
        self._constants = constants
        self._structs: dict[str, _Layout] = {}

    def bytes_of(self, variable: Declaration) -> int:
        """An array with no count takes one element, which is the least that may be bound."""
        if not variable.type:
            raise self._module.source.error([variable.name], f"'{variable.name.text}' has no type")
        try:
            return self._of(variable.type).size
        except RecursionError:
            raise self._module.source.error(variable.type, "this type contains itself") from None

    def _of(self, tokens: Tokens) -> _Layout:
        name, given = tokens[0].text, arguments(tokens[1:])
        declared = self._module.declarations.get(name)
        if declared and declared.kind == "alias" and declared.value:
            return self._of(declared.value)
        if declared and declared.kind == "struct":
            if name not in self._structs:
                self._structs[name] = self._struct(declared)
            return self._structs[name]
        if name in _SCALAR_BYTES:
            return _Layout(_SCALAR_BYTES[name], _SCALAR_BYTES[name])
        if name == "atomic" and given:
            return self._of(given[0])
        if name == "array" and given:
            count = self._constants.integer(given[1]) if given[1:] else 1
            return self._of(given[0]).repeated(count)
        if (shape := _VECTOR_OR_MATRIX.fullmatch(name)) and (given or shape["scalar"]):
            scalar = self._of(given[0]).alignment if given else 2 if shape["scalar"] == "h" else 4
            rows = int(shape["rows"])
            vector = _Layout(rows * scalar, round_up(rows, 2) * scalar)
            return vector.repeated(int(shape["columns"])) if shape["columns"] else vector
        raise self._module.source.error(tokens, f"'{name}' is not a type that memory can hold")

    def _struct(self, struct: Declaration) -> _Layout:
        end, widest = 0, 1
        for member in struct.members:
            natural = self._of(member.type)
            alignment = max(1, self._attribute(member, "align") or natural.alignment)
            end = round_up(end, alignment) + (self._attribute(member, "size") or natural.size)
            widest = max(widest, alignment)
        return _Layout(round_up(end, widest), widest)

    def _attribute(self, member: Declaration, name: str) -> int | None:
        found = member.attributes.get(name)
        return self._constants.integer(found.arguments[0]) if found and found.arguments else None
