"""`x[key]`, for whole numbers and slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import EllipsisType

from wgslfuse.graph.nodes import Attrs, Bound, Node
from wgslfuse.graph.op_kinds import Layout, View
from wgslfuse.graph.params import Param
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import (
    Dynamic,
    Extent,
    always_le,
    is_dynamic,
    nominal,
    upper_bound,
)
from wgslfuse.symbolic.shapes import (
    Shape,
    ceil_div,
    row_major_strides,
    show_shape,
)

Subscript = Extent | slice | EllipsisType | None


@dataclass(frozen=True)
class DynamicRange:
    """A `range` whose ends may be dynamic."""

    start: Extent
    stop: Extent
    step: int = 1

    def __repr__(self) -> str:
        # The keys in tuning files are hashes of this text.
        return f"Stretch(start={self.start!r}, stop={self.stop!r}, step={self.step})"


Pick = Extent | range | DynamicRange | None


def _slice(source: Shape, attrs: Attrs) -> Layout:
    source_strides = iter(row_major_strides(source))
    shape, strides = [], []
    offset: Extent = 0
    for pick in attrs["key"]:
        stride = 0 if pick is None else next(source_strides)
        if isinstance(pick, int | Dynamic):
            offset += pick * stride
            continue
        positions = range(1) if pick is None else pick
        offset += positions.start * stride
        shape.append(ceil_div(positions.stop - positions.start, positions.step))
        strides.append(positions.step * stride)
    return Layout(tuple(shape), tuple(strides), offset)


def for_numpy(pick: Pick) -> int | slice | None:
    if isinstance(pick, range | DynamicRange):
        return slice(nominal(pick.start), nominal(pick.stop), pick.step)
    return None if pick is None else nominal(pick)


@dataclass(frozen=True, eq=False)
class _Slice(View):
    def bounds_needed(self, node: Node) -> list[Bound]:
        picks = (pick for pick in node.attrs["key"] if pick is not None)
        ends = (pick.stop if isinstance(pick, range | DynamicRange) else pick + 1 for pick in picks)
        return [Bound(end, axis) for axis, end in enumerate(ends)]


SLICE = _Slice("slice", (Param("x"),), "x[...]", lambda x, key: x[(*map(for_numpy, key),)], _slice)
"""Not in the table, since it is written with brackets and not by name."""


def subscript(x: Node, key: Sequence[Subscript], *, clips: bool = True) -> Node:
    """`x[key]`, by NumPy's basic indexing with positive steps.

    Without `clips`, a slice that passes the end of its axis is refused.
    """
    unnamed = len(x.shape) - sum(pick is not None and pick is not ... for pick in key)
    if unnamed < 0:
        raise SpecError(f"too many indices for {show_shape(x.shape)}")
    if key.count(...) > 1:
        raise SpecError("an index may hold one '...' at most")
    extents = iter(x.shape)
    resolved: list[Pick] = []
    for pick in key if ... in key else [*key, ...]:
        if isinstance(pick, EllipsisType):
            resolved += [_resolve(slice(None), next(extents), clips) for _ in range(unnamed)]
        else:
            resolved.append(None if pick is None else _resolve(pick, next(extents), clips))
    return SLICE.node([x], {"key": tuple(resolved)})


def _resolve(pick: Extent | slice, extent: Extent, clips: bool) -> Pick:
    if isinstance(pick, int | Dynamic):
        position = _from_start(pick, extent)
        if not _ascend(-1, position) or always_le(extent, position):
            may = "may be" if is_dynamic(pick, extent) else "is"
            raise SpecError(f"index {pick} {may} out of range for an axis of {extent}")
        return position
    if pick.step is not None and pick.step < 1:
        raise SpecError("a slice's step must be positive")
    if is_dynamic(extent, pick.start, pick.stop):
        start = _from_start(pick.start or 0, extent)
        stop = _from_start(extent if pick.stop is None else pick.stop, extent)
        if not _ascend(-1, start, stop) or _ascend(extent, stop):
            raise SpecError(
                f"the slice {start}:{stop} may be empty, or pass the end of an axis of {extent}",
                hint="it must hold an element for every value of the dynamic dims",
            )
        return DynamicRange(start, stop, pick.step or 1)
    if not clips and (beyond := max(abs(pick.start or 0), abs(pick.stop or 0))) > nominal(extent):
        raise SpecError(f"this slice reaches to {beyond}, on an axis of {extent}")
    if not (positions := range(nominal(extent))[pick]):
        raise SpecError(f"this slice of an axis of {extent} is empty")
    return positions


def _from_start(position: Extent, extent: Extent) -> Extent:
    return position + extent if upper_bound(position) < 0 else position


def _ascend(*positions: Extent) -> bool:
    return all(always_le(a + 1, b) for a, b in pairwise(positions))
