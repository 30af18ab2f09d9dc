"""The axes that a model leaves open, and the dims of the spec that stand for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import TypeVar

from onnx import ValueInfoProto

from wgslfuse.frontend.onnx.names import Names
from wgslfuse.support.errors import InputError, abridged, suggest
from wgslfuse.symbolic.dynamic import Dim, Extent, rule_for
from wgslfuse.symbolic.index import MAX_ELEMENTS
from wgslfuse.symbolic.rules import dims_in

_USUAL_LENGTH = 128
_NO_NAME = ("", "?", "None")

T = TypeVar("T")
Axis = int | str
"""A number, or the label of an open axis."""


@dataclass(frozen=True)
class DimChoices:
    values: Mapping[str, int] = field(default_factory=dict)
    """Of a dim that is dynamic too, the value to tune for."""
    bounds: Mapping[str, tuple[int, int]] = field(default_factory=dict)


def declared_shape(tensor: ValueInfoProto, name: str) -> list[Axis]:
    """An axis with no name is labelled by its input's, as `x_0` is."""
    if not tensor.type.tensor_type.HasField("shape"):
        raise InputError(f"the input '{abridged(tensor.name)}' is no tensor of a known rank")
    return [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else (f"{name}_{place}" if axis.dim_param in _NO_NAME else axis.dim_param)
        for place, axis in enumerate(tensor.type.tensor_type.shape.dim)
    ]


class Dims:
    def __init__(
        self, shapes: Mapping[str, Sequence[Axis]], choices: DimChoices, names: Names
    ) -> None:
        self._places = {
            axis: f"axis {place} of '{abridged(tensor)}'"
            for tensor, shape in reversed(list(shapes.items()))
            for place, axis in reversed(list(enumerate(shape)))
            if isinstance(axis, str)
        }
        labels = [axis for shape in shapes.values() for axis in shape if isinstance(axis, str)]
        self._names = names.keeping(labels)
        values, bounds = self._by_label(choices.values), self._by_label(choices.bounds)
        self._extents: dict[str, Extent] = {}
        self.dynamic: list[Dim] = []
        leading = {shape[0] for shape in shapes.values() if shape}
        for label, name in self._names.items():
            if label in bounds:
                least, most = bounds[label]
                usual = max(least, min(most, 1 if label in leading else _USUAL_LENGTH))
                value = values.get(label, usual)
                if not 1 <= least <= value <= most <= MAX_ELEMENTS:
                    tuned = f", and be {value}" if label in values else ""
                    hint = "its least is 1 or more, and its most no less"
                    raise InputError(f"'{name}' would go from {least} to {most}{tuned}", hint=hint)
                self.dynamic.append(dim := Dim(name, len(self.dynamic), value, most, least))
                self._extents[label] = dim.extent
            elif label in values:
                if values[label] < 1:
                    raise InputError(f"the dim '{name}' must be at least 1")
                self._extents[label] = values[label]
        self._refuse_unbound()

    def extent(self, axis: Axis) -> Extent:
        if isinstance(axis, int):
            return axis
        if axis in self._extents:
            return self._extents[axis]
        return sum(prod(map(self.extent, term)) for term in _sum_of_products(axis))

    def join(self, a: Extent, b: Extent) -> str | None:
        """Lets one stand for the other, if that is a dim which no formula has. It says so."""
        for dim in reversed(self.dynamic):
            other = b if a == dim.extent else a
            formulas = (rule_for(e) for e in (other, *self._extents.values()) if e != dim.extent)
            if dim.extent in (a, b) and dim.name not in dims_in(*formulas):
                self.dynamic.remove(dim)
                self._extents |= {k: other for k, e in self._extents.items() if e == dim.extent}
                return f"{dim.name} must equal {other}, so the spec has only the latter"
        return None

    def _by_label(self, given: Mapping[str, T]) -> dict[str, T]:
        labels = {name: label for label, name in self._names.items()} | {k: k for k in self._names}
        if unknown := [name for name in given if name not in labels]:
            hint = suggest(unknown[0], self._names.values())
            raise InputError(f"the model has no dim '{abridged(unknown[0])}'", hint=hint)
        return {labels[name]: value for name, value in given.items()}

    def _refuse_unbound(self) -> None:
        def is_a_formula(label: str) -> bool:
            factors = [factor for term in _sum_of_products(label) for factor in term]
            return len(factors) > 1 and all(isinstance(f, int) or f in self._names for f in factors)

        if unbound := [k for k in self._names if k not in self._extents and not is_a_formula(k)]:
            listed = ", ".join(f"{self._names[label]} ({self._places[label]})" for label in unbound)
            first = self._names[unbound[0]]
            raise InputError(
                f"these dims have no value: {listed}",
                hint=f"give each a value or its most, as in --dim {first}=1 or --dynamic {first}=8",
            )


def _sum_of_products(label: str) -> list[list[Axis]]:
    """Exporters write such labels as `past + length` and `2*n`."""
    terms = [[factor.strip() for factor in term.split("*")] for term in label.split("+")]
    return [[int(factor) if factor.isdecimal() else factor for factor in term] for term in terms]
