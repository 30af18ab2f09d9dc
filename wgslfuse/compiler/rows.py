"""A reduction's operand, seen as rows: one for each result, made of the values reduced into it."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import prod

from wgslfuse.compiler.strides import ONE, ZERO, distances
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import Reduction
from wgslfuse.symbolic.index import Index, Var, restride
from wgslfuse.symbolic.shapes import Shape, ceil_div, row_major_strides


@dataclass(frozen=True)
class Rows:
    """Reductions can share a kernel when their Rows are equal."""

    runs: tuple[tuple[int, bool], ...]
    """The extent of each run of neighbouring axes, and whether it is reduced."""
    along: bool = True
    """Whether neighbouring threads go along a row or across rows: whichever is contiguous."""
    chunk: int | None = None
    """If rows are split across workgroups: the columns in each part."""
    stores_elements: bool = True
    """If not, the kernel gives one result for each row, and a pointwise one does the rest."""
    stack: int = 1
    """How many rows a team takes together, since they read the same values."""
    apart: int = 1
    """From one row of a stack to the next."""

    @classmethod
    def of(cls, shape: Shape, axes: Container[int]) -> "Rows":
        marked = [(extent, axis in axes) for axis, extent in enumerate(shape) if extent != 1]
        groups = groupby(marked, key=lambda pair: pair[1])
        return cls(tuple((prod(extent for extent, _ in run), reduced) for reduced, run in groups))

    @property
    def count(self) -> int:
        return prod(extent for extent, reduced in self.runs if not reduced)

    @property
    def stacks(self) -> int:
        return self.count // self.stack

    @property
    def length(self) -> int:
        return prod(extent for extent, reduced in self.runs if reduced)

    @property
    def span(self) -> int:
        """The columns that one team goes over."""
        return self.chunk or self.length

    @property
    def parts(self) -> int:
        return ceil_div(self.length, self.chunk) if self.chunk else 1

    def fills_words(self, lanes: int) -> bool:
        """Whether threads can take `lanes` consecutive elements each, and never share a word."""
        run = next(extent for extent, reduced in reversed(self.runs) if reduced == self.along)
        if self.stack > 1 and not self.along:
            run = self.apart
        return run % lanes == 0 or len(self.runs) == 1

    def in_stack(self, stack: Index) -> list[Index]:
        first = stack // self.apart * (self.stack * self.apart) + stack % self.apart
        return [first + row * self.apart for row in range(self.stack)]

    def can_store(self, node: Node) -> bool:
        is_allowed = self.stores_elements or node.size == self.count
        return is_allowed and self.own_position(node) is not None

    def element(self, row: Index, col: Index) -> Index:
        """The position in the operand of a row's `col`-th value."""
        strides = row_major_strides([extent for extent, _ in self.runs])
        position = Index()
        for index, kind in ((row, False), (col, True)):
            mine = [axis for axis, (_, reduced) in enumerate(self.runs) if reduced == kind]
            position += restride(index, [self.runs[a][0] for a in mine], [strides[a] for a in mine])
        return position

    def own_position(self, node: Node) -> Index | None:
        """Where a row program holds `node`: it has one value for each row, or for each element."""
        return None if self.chunk else self._positions.get(node.size)

    @cached_property
    def _positions(self) -> dict[int, Index]:
        row, col = Var("row", self.count).index, Var("col", self.length).index
        return {self.count * self.length: self.element(row, col), self.count: row}

    def oriented_for(self, operand: Node, stored: Container[Node]) -> "Rows":
        steps = [self.element(ZERO, ONE), self.element(ONE, ZERO)]
        along, across = distances(operand, steps, stored)
        return replace(self, along=along < across if along and across else self.runs[-1][1])


def rows_of(node: Node) -> Rows | None:
    """The Rows of a lowered reduction."""
    rows: Rows | None = node.attrs["rows"] if isinstance(node.op, Reduction) else None
    return rows
