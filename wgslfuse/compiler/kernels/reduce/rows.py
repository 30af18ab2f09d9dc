"""A reduction's operand, seen as rows: one for each result, made of the values reduced into it."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from math import prod

from wgslfuse.compiler.ir.domain import Domain, domain_of
from wgslfuse.compiler.ir.reasons import SPLIT_ROWS, Reason
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op_kinds import Elementwise, View
from wgslfuse.symbolic.dynamic import Extent, nominal, upper_bound
from wgslfuse.symbolic.index import ZERO, Index, Var, restride
from wgslfuse.symbolic.shapes import Shape, ceil_div, row_major_strides

LONGEST_TRANSPOSED = 4096
"""A workgroup that transposes must take many rows at once, and longer ones would leave too few."""
MANY_ELEMENTS = 1 << 20
_PERMUTATIONS = ("permute", "transpose")

SHORT_RUNS = Reason("short-runs", "its rows are many short runs, which are first reduced across")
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
    permuted_unit: int = field(default=1, repr=False)
    """It stores a permuted result only if the last axis is a multiple of this."""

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

    @property
    def run_of_lanes(self) -> Extent:
        """The elements that follow each other in the operand, the way that a thread's lanes go."""
        if self.stack > 1 and not self.along:
            return self.apart
        return next(extent for extent, reduced in reversed(self.runs) if reduced == self.along)

    def in_stack(self, stack: Index, place: Index) -> Index:
        """The row at a `place` in a stack."""
        first = stack // self.apart * (self.stack * self.apart) + stack % self.apart
        return first + place * self.apart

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
        row, col = (var.index for var in self._variables)
        return {self.count * self.length: self.element(row, col), self.count: row}

    @property
    def _variables(self) -> tuple[Var, Var]:
        return Var("row", self.count), Var("col", self.length)

    def at(self, position: Index, row: Index, col: Index) -> Index:
        """A position that a thread holds, for one row and column."""
        if position == self._positions[self.count * self.length]:
            return self.element(row, col)
        return position.substitute(dict(zip(self._variables, (row, col), strict=True)))

    def position_from(self, reader: Node, held: Mapping[Node, Index]) -> Index | None:
        """An element stays in its thread through a permutation, and is stored where that says."""
        if not self.can_store(reader):
            return None
        wide = [o for o in held if o.size == reader.size == self.count * self.length]
        if wide and (isinstance(reader.op, Elementwise) or reader.op_name == "reshape"):
            return held[wide[0]]
        if wide and reader.op_name in _PERMUTATIONS:
            moved = _permuted(reader, held[wide[0]])
            if moved == self.position_of(reader) or self._can_permute(reader):
                return moved
        return self.position_of(reader)

    def _can_permute(self, view: Node) -> bool:
        assert isinstance(view.op, View)
        keeps_lines = view.op.layout_of(view).strides[-1] == 1
        is_short = nominal(self.length) <= LONGEST_TRANSPOSED
        return (keeps_lines or is_short) and view.shape[-1] % self.permuted_unit == 0

    def is_worth_redoing(self, value: Node, reader: Node) -> bool:
        is_large = value.size == self.count * self.length and nominal(value.size) >= MANY_ELEMENTS
        return is_large and reader.op_name in _PERMUTATIONS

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
    is_quantized: bool = field(default=False, repr=False)

    def in_stack(self, stack: Index, place: Index) -> Index:
        runs, across = self.stack // self.run, self.apart // self.run
        first = stack // across * (runs * self.apart) + stack % across * self.run
        return first + place // self.run * self.apart + place % self.run


@dataclass(frozen=True)
class PartialRows(Rows):
    """Each takes one place in every short run of a longer row."""

    @property
    def forced_cut(self) -> Reason:
        return SHORT_RUNS


def _permuted(view: Node, source: Index) -> Index:
    """Where a permutation puts the element of its operand at `source`."""
    assert isinstance(view.op, View)
    strides = view.op.layout_of(view).strides
    axes = sorted(range(len(strides)), key=lambda axis: -upper_bound(strides[axis]))
    steps = row_major_strides(view.shape)
    return restride(source, tuple(view.shape[a] for a in axes), tuple(steps[a] for a in axes))
