"""The axes of a function's arguments that may change from call to call with no new code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from wgslfuse.frontend.yaml.scope import RESERVED_NAMES
from wgslfuse.plan.uniforms import Field, with_values
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.symbolic.index import MAX_ELEMENTS
from wgslfuse.symbolic.shapes import Shape, StaticShape, show_shape

Marks = Mapping[str, str | Mapping[int, str]]
"""By argument: a dim's name for each axis that varies. A name alone is for axis 0."""

DEFAULT_LARGEST = 4096


@dataclass(frozen=True)
class DynamicAxes:
    axes: Mapping[str, Mapping[int, str]]
    fields: Mapping[str, Field]

    @classmethod
    def of(
        cls, marks: Marks | None, largest: int | Mapping[str, int], arguments: Sequence[str]
    ) -> "DynamicAxes":
        example = 'write dynamic={"x": {0: "batch"}}'
        if not isinstance(marks := marks or {}, Mapping):
            raise InputError("`dynamic` maps arguments to their dynamic axes", hint=example)
        axes = {name: {0: own} if isinstance(own, str) else own for name, own in marks.items()}
        for name, own in axes.items():
            if name not in arguments:
                raise InputError(
                    f"there is no argument '{name}'", hint=suggest(str(name), arguments)
                )
            if not isinstance(own, Mapping) or not all(map(_is_a_mark, own.items())):
                raise InputError(f"'{name}' needs a dim's name for each dynamic axis", hint=example)
        dims = list(dict.fromkeys(dim for own in axes.values() for dim in own.values()))
        given = largest if isinstance(largest, Mapping) else dict.fromkeys(dims, largest)
        for dim, most in given.items():
            if dim not in dims:
                raise InputError(f"there is no dynamic dim '{dim}'", hint=suggest(str(dim), dims))
            if not isinstance(most, Integral) or not 1 <= int(most) <= MAX_ELEMENTS:
                raise InputError(f"the largest '{dim}' must be from 1 to {MAX_ELEMENTS:,}")
        bounds = {dim: int(given.get(dim, DEFAULT_LARGEST)) for dim in dims}
        fields = (Field(dim, slot, 1, bounds[dim]) for slot, dim in enumerate(dims))
        return cls(axes, {field.name: field for field in fields})

    def named(
        self, argument: str, shape: StaticShape, found: dict[str, int]
    ) -> tuple[int | str, ...]:
        """`shape` with its dims' names in it. Adds their values to `found`."""
        marked: list[int | str] = list(shape)
        for axis, dim in self.axes.get(argument, {}).items():
            if not -len(shape) <= axis < len(shape):
                raise InputError(f"'{argument}' is {show_shape(shape)}, and has no axis {axis}")
            if found.setdefault(dim, shape[axis]) != shape[axis]:
                raise InputError(f"'{dim}' is {found[dim]}, but {shape[axis]} in '{argument}'")
            marked[axis] = dim
        return tuple(marked)

    def fields_at(self, values: Mapping[str, int]) -> tuple[Field, ...]:
        try:
            return with_values(list(self.fields.values()), values)
        except InputError as error:
            raise InputError(error.message, hint="raise `largest` in wgslfuse.fuse") from None

    def shape_of(self, marked: Sequence[int | str], values: Mapping[str, int]) -> Shape:
        def extent(dim: str) -> Field:
            return replace(self.fields[dim], value=values[dim])

        return tuple(extent(n).dim.extent if isinstance(n, str) else n for n in marked)


FIXED = DynamicAxes({}, {})


def _is_a_mark(mark: tuple[object, object]) -> bool:
    axis, dim = mark
    is_a_name = isinstance(dim, str) and dim.isidentifier() and dim not in RESERVED_NAMES
    return isinstance(axis, Integral) and is_a_name
