"""What a spec declares besides its steps, and what that comes to at one size."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from wgslfuse.frontend.yaml.document import Blame, Scalar, Span
from wgslfuse.frontend.yaml.scope import Scope, check_element_count
from wgslfuse.frontend.yaml.syntax import Argument, Expression, parse_argument
from wgslfuse.graph.graph import Input, InputRole, Range
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.quantized import declare
from wgslfuse.plan.dtypes import F32_MAX, DType
from wgslfuse.plan.uniforms import Field, fits_f32
from wgslfuse.symbolic.dynamic import is_dynamic, lower_bound
from wgslfuse.symbolic.index import MAX_ELEMENTS
from wgslfuse.symbolic.shapes import Shape

BAD_RANGE = "`range` must be [low, high]: two finite numbers, in that order"

_IN_BRACES = re.compile(r"{ *([^{}]+)}")
_LASTING = {"state": "state lasts between runs", "weight": "a weight is loaded once"}


@dataclass(frozen=True)
class Pair:
    low: Argument
    high: Argument
    span: Span


@dataclass(frozen=True)
class SourceName:
    """A name in a checkpoint, or its start, such as `layers.{i}.`."""

    parts: tuple[str | Argument, ...]

    @classmethod
    def parse(cls, scalar: Scalar) -> "SourceName":
        parts: list[str | Argument] = []
        end = 0
        for found in _IN_BRACES.finditer(scalar.text):
            inside = parse_argument(Scalar(scalar.part(*found.span(1)), found[1]))
            parts += scalar.text[end : found.start()], inside
            end = found.end()
        return cls((*parts, scalar.text[end:]))

    def at(self, scope: Scope) -> str:
        return "".join(p if isinstance(p, str) else str(scope.integer(p)) for p in self.parts)


@dataclass(frozen=True)
class InputDeclaration:
    name: Scalar
    shape: tuple[Expression, ...]
    dtype: DType | None = None
    range: Pair | None = None
    role: InputRole = "input"
    source: SourceName | None = None

    def shape_at(self, scope: Scope) -> Shape:
        shape = tuple(map(scope.extent, self.shape))
        for extent, argument in zip(shape, self.shape, strict=True):
            if lower_bound(extent) < 1:
                this = f"can be {lower_bound(extent)}" if is_dynamic(extent) else f"is {extent}"
                raise argument.span.error(f"an extent must be at least 1, and this {this}")
            if self.role in _LASTING and is_dynamic(extent):
                hint = "give it the most that it may need, and use a slice of it"
                raise argument.span.error(f"{_LASTING[self.role]}, so its shape is fixed", hint)
        with Blame(self.name):
            check_element_count(shape)
        return shape

    def at(
        self, name: str, scope: Scope, dims: Mapping[str, int], dtype: DType
    ) -> tuple[list[Input], Node]:
        """Its buffers and its value, in a case of that dtype."""
        shape, dtype = self.shape_at(scope), self.dtype or dtype
        bounds = self._range_at(dims, dtype)
        with Blame(self.shape[-1] if self.shape else self.name):
            inputs, value = declare(name, shape, dtype, bounds)
        return [replace(item, role=self.role) for item in inputs], value

    def _range_at(self, dims: Mapping[str, int], dtype: DType) -> Range | None:
        if not self.range:
            return None
        low, high = map(Scope(dims).number, (self.range.low, self.range.high))
        span, storage = self.range.span, dtype.storage
        if not -F32_MAX <= low <= high <= F32_MAX:
            raise span.error(BAD_RANGE)
        is_held = storage.least <= low < high <= storage.largest + 1
        if dtype.is_integer and not (is_held and low.is_integer() and high.is_integer()):
            raise span.error(
                f"the `range` of {dtype} takes whole numbers "
                f"from {storage.least:.0f} to {storage.largest + 1:.0f}",
                "values are drawn from low up to high, and high is left out",
            )
        return low, high


@dataclass(frozen=True)
class OutputDeclaration:
    name: Scalar
    dtype: DType | None = None


@dataclass(frozen=True)
class ParamDeclaration:
    name: Scalar
    default: Argument

    def field_at(self, slot: int, scope: Scope) -> Field:
        if not fits_f32(value := scope.number(self.default)):
            raise self.default.span.error(f"a param is an f32, and {value:g} does not fit one")
        return Field(self.name.text, slot, value)


def bounds_at(bounds: Pair, fixed_dims: Mapping[str, int]) -> tuple[int, int]:
    """The least and the most of a dynamic dim."""
    least, most = map(Scope(fixed_dims).integer, (bounds.low, bounds.high))
    if not 0 <= least <= most <= MAX_ELEMENTS or not most:
        raise bounds.span.error(
            f"a dynamic dim's bounds must rise from 0 or more to {MAX_ELEMENTS:,} at most, "
            f"and these are [{least}, {most}]"
        )
    return least, most
