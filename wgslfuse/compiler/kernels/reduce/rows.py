"""A reduction's operand, seen as rows: one for each result, made of the values reduced into it."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from math import prod

from wgslfuse.compiler.ir.domain import Domain, domain_of
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.compiler.ir.strides import distances
from wgslfuse.graph.nodes import Node
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import ONE, ZERO, Index, Var, restride
from wgslfuse.symbolic.shapes import Shape, ceil_div, row_major_strides

SPLIT_ROWS = Reason("split-rows", "rows this long are split over workgroups, which cannot meet")
OTHER_ROWS = Reason(
    "other-rows", "it comes from one reduction and goes into another, over different rows"
)
OTHER_FAMILY = Reason("other-family", "it comes from a reduction, and goes into {reader}")
SHARED_WORDS = Reason(
    "shared-words",
    "rows share words of packed f16, which a pointwise kernel can write without atomics",
)
OTHER_WORKGROUPS = Reason(
    "other-workgroups", "it comes from a reduction, and other workgroups than its own need it"
)
OTHER_ORDER = Reason(
    "other-order", "it comes from a reduction, and is then read in another order than by its rows"
)


@dataclass(frozen=True)
class Rows(Domain):
    noun = "a reduction"
    why_apart = Reason("rows-differ", "they do not reduce the same rows")
    streams_operands = True
    keeps_f32 = True
    max_stages = 16
    """It bounds a thread's loops, and the code's length."""

    runs: tuple[tuple[Extent, bool], ...]
    """The extent of each run of neighbouring axes, and whether it is reduced."""
    along: bool = True
    """Whether neighbouring threads go along a row or across rows: whichever is contiguous."""
    chunk: int | None = None
    """If rows are split across workgroups: the columns in each part."""
    stores_elements: bool = True
    """If not, the kernel gives one result for each row, and a pointwise one does the rest."""
    stack: int = 1
    """How many rows a team takes together, since they read the same values."""
    apart: Extent = 1
    """From one row of a stack to the next."""

    @classmethod
    def of(cls, shape: Shape, axes: Container[int]) -> "Rows":
        marked = [(extent, axis in axes) for axis, extent in enumerate(shape) if extent != 1]
        groups = groupby(marked, key=lambda pair: pair[1])
        return cls(tuple((prod(extent for extent, _ in run), reduced) for reduced, run in groups))

    @cached_property
    def count(self) -> Extent:
        return prod(extent for extent, reduced in self.runs if not reduced)

    @property
    def stacks(self) -> Extent:
        return self.count // self.stack

    @cached_property
    def length(self) -> Extent:
        return prod(extent for extent, reduced in self.runs if reduced)

    @property
    def span(self) -> Extent:
        """The columns that one team goes over."""
        return self.chunk or self.length

    @property
    def parts(self) -> Extent:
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
        return is_allowed and self.position_of(node) is not None

    def element(self, row: Index, col: Index) -> Index:
        """The position in the operand of a row's `col`-th value."""
        strides = row_major_strides([extent for extent, _ in self.runs])
        position = ZERO
        for index, kind in ((row, False), (col, True)):
            mine = [axis for axis, (_, reduced) in enumerate(self.runs) if reduced == kind]
            extents = tuple(self.runs[axis][0] for axis in mine)
            position += restride(index, extents, tuple(strides[axis] for axis in mine))
        return position

    def position_of(self, node: Node) -> Index | None:
        """A kernel holds values with one element for each row, or for each element of a row."""
        return None if self.chunk else self._positions.get(node.size)

    @cached_property
    def _positions(self) -> dict[Extent, Index]:
        row, col = Var("row", self.count).index, Var("col", self.length).index
        return {self.count * self.length: self.element(row, col), self.count: row}

    def oriented_for(self, operand: Node, stored: Container[Node]) -> "Rows":
        steps = [self.element(ZERO, ONE), self.element(ONE, ZERO)]
        along, across = distances(operand, steps, stored)
        return replace(self, along=along < across if along and across else self.runs[-1][1])

    @property
    def forced_cut(self) -> Reason | None:
        return SPLIT_ROWS if self.chunk else None

    def why_cut(self, value: Node, reader: Node) -> Reason:
        if domain := domain_of(reader):
            return (
                OTHER_ROWS if isinstance(domain, Rows) else OTHER_FAMILY.format(reader=domain.noun)
            )
        if reader.size == self.count * self.length and not self.stores_elements and self.stack == 1:
            return SHARED_WORDS
        if nominal(reader.size) > nominal(value.size) and self.position_of(reader) is None:
            return OTHER_WORKGROUPS
        return OTHER_ORDER


@dataclass(frozen=True)
class BlockRows(Rows):
    """A stack is a block of a product's results: runs of neighbouring rows, each `apart`."""

    run: int = 1

    def in_stack(self, stack: Index) -> list[Index]:
        runs, across = self.stack // self.run, self.apart // self.run
        first = stack // across * (runs * self.apart) + stack % across * self.run
        return [first + n * self.apart + row for n in range(runs) for row in range(self.run)]
