"""How the axes of a reduction's operand lie in the buffers that its kernel loads and stores."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from math import prod

from wgslfuse.compiler.ir.strides import distances, slowest_first
from wgslfuse.compiler.kernels.reduce.rows import Rows
from wgslfuse.graph.nodes import Node
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import ZERO, Index
from wgslfuse.symbolic.shapes import Shape


@dataclass(frozen=True)
class Axis:
    extent: Extent
    is_reduced: bool
    step: Extent
    """Between its neighbours: in columns if it is reduced, and otherwise in rows."""

    @property
    def unit(self) -> tuple[Index, Index]:
        """The row and the column of one step along it."""
        return (ZERO, ZERO + self.step) if self.is_reduced else (ZERO + self.step, ZERO)


@dataclass(frozen=True)
class Layout:
    distances: dict[Axis, int]
    """In one buffer, between neighbours along each axis. The axes are in the operand's order."""

    @classmethod
    def of_loads(cls, rows: Rows, operand: Node, stored: Container[Node]) -> "Layout":
        """In the largest buffer under the operand."""
        axes = _axes(rows, operand.shape)
        found = distances(operand, [rows.element(*axis.unit) for axis in axes], stored)
        return cls(dict(zip(axes, found, strict=True)))

    @classmethod
    def of_stores(cls, rows: Rows, axes: Iterable[Axis], position: Index) -> "Layout":
        return cls({axis: nominal(rows.at(position, *axis.unit).offset) for axis in axes})

    def only(self, *, reduced: bool) -> "Layout":
        return Layout({a: apart for a, apart in self.distances.items() if a.is_reduced == reduced})

    @property
    def axes(self) -> list[Axis]:
        return slowest_first(self.distances)

    @property
    def is_as_written(self) -> bool:
        return self.axes == list(self.distances)

    @property
    def along(self) -> bool:
        """Whether an element's nearest neighbour is in its own row."""
        return self.axes[-1].is_reduced

    @property
    def run(self) -> Extent:
        """How many elements follow each other so, all in one row or all in different ones."""
        first, *others = reversed(self.axes)
        run, unit = first.extent, self.distances[first]
        for axis in others:
            if axis.is_reduced != first.is_reduced or self.distances[axis] != nominal(run) * unit:
                break
            run *= axis.extent
        return run


def _axes(rows: Rows, shape: Shape) -> list[Axis]:
    """Those of the operand, which may divide a run of `rows`."""
    runs, axes = list(rows.runs), list[Axis]()
    for extent in (extent for extent in reversed(shape) if extent != 1):
        left, is_reduced = runs.pop()
        step = prod(axis.extent for axis in axes if axis.is_reduced == is_reduced)
        axes.append(Axis(extent, is_reduced, step))
        runs += [(left // extent, is_reduced)] if left != extent else []
    return axes[::-1]
