"""Positions that a tensor's values decide."""

from dataclasses import dataclass

from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, bracketed, wgsl
from wgslfuse.compiler.wgsl.lanes import Lanes
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Index, Var


@dataclass(frozen=True)
class Picked:
    """A position along one axis."""

    position: Value
    """Always within `extent`."""
    extent: Extent
    live: Value | None
    """Where the index was, too."""

    @classmethod
    def of(cls, code: Code, index: Value, extent: Extent, is_within: bool = False) -> "Picked":
        """A negative index counts from the end."""

        def each(template: str, source: Value, type: ElementType, prefix: str) -> Value:
            names = [
                t.vector if index.is_vector else t.scalar for t in (index.type, ElementType.U32)
            ]
            parts = (wgsl(template, part, *names, extent, extent - 1) for part in source.parts)
            return code.let(Value(type, tuple(parts), index.is_vector), prefix)

        if is_within:
            return cls(each("{2}({0})", index, ElementType.U32, "at"), extent, None)
        counted = each(
            "{2}({0}) + select({2}(), {2}({3}), {0} < {1}())", index, ElementType.U32, "at"
        )
        live = each("{0} < {2}({3})", counted, ElementType.BOOL, "live")
        return cls(each("min({0}, {2}({4}))", counted, ElementType.U32, "at"), extent, live)

    def address(self, lanes: Lanes, start: Index, stride: Extent, size: Extent) -> Index:
        """So many strides past `start`, in a tensor of `size`."""
        if not self.position.is_vector:  # It stays symbolic, so whole rows still load as words.
            return start + Var(self.position.first_lane.text, self.extent).index * stride
        starts = lanes.positions(start)

        def quad(number: int) -> Expr:
            step = self.position.parts[number]
            step = step if stride == 1 else wgsl("{} * {}", step, bracketed(stride))
            return wgsl("{} + {}", starts.part(number), step)

        return lanes.scattered(
            size, Value.vector(ElementType.U32, map(quad, range(lanes.quads)))
        ).index
