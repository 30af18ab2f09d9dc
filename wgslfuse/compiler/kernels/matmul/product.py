"""A matmul, seen as `batch` products of `rows` by `depth` and `depth` by `cols`."""

from dataclasses import dataclass
from enum import Enum, auto
from math import prod
from typing import Self

from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.reasons import Reason
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.shape_rules import broadcast_shapes
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import Extent, nominal
from wgslfuse.symbolic.index import Index, Var, restride
from wgslfuse.symbolic.shapes import Shape, broadcast_strides, ceil_div, row_major_strides

LARGE_SIDE = 128
"""Of the tiles that a large product takes."""

SPLIT_SUMS = Reason("split-sums", "sums this long are split over workgroups, which cannot meet")


class Role(Enum):
    """Which operands vary along an axis of the result."""

    BATCH = auto()
    ROW = auto()
    COL = auto()


@dataclass(frozen=True)
class Axis:
    extent: Extent
    strides: tuple[Extent, Extent, Extent]
    """In a, in b and in the result."""

    @property
    def role(self) -> Role:
        in_a, in_b, _ = self.strides
        return Role.BATCH if in_a and in_b else Role.ROW if in_a else Role.COL


@dataclass(frozen=True, eq=False)
class Product(Domain):
    """A batch axis that one operand lacks counts as more rows or columns, to fill the tiles.

    A kernel holds one Product, so they compare by identity.
    """

    noun = "a matmul"
    why_apart = Reason("own-matmul", "each matmul takes its own kernel")
    streams_operands = False

    axes: tuple[Axis, ...]
    depth: Extent
    b_pitch: Extent
    chunk: int | None = None
    """If the depth is split across workgroups: how much of it each part takes."""

    @classmethod
    def of(cls, a: Shape, b: Shape) -> Self:
        """Both have two axes or more."""
        shape = (*broadcast_shapes([a[:-2], b[:-2]]), a[-2], b[-1])
        in_a, in_b = broadcast_strides(a, len(shape)), broadcast_strides(b, len(shape))
        in_a[-1] = in_b[-2] = 0
        strides = zip(in_a, in_b, row_major_strides(shape), strict=True)
        axes = [Axis(extent, steps) for extent, steps in zip(shape, strides, strict=True)]
        return cls(tuple(axis for axis in axes if axis.extent != 1), a[-1], b[-1])

    @property
    def batch(self) -> Extent:
        return prod(axis.extent for axis in self.axes_of(Role.BATCH))

    @property
    def rows(self) -> Extent:
        return prod(axis.extent for axis in self.axes_of(Role.ROW))

    @property
    def cols(self) -> Extent:
        return prod(axis.extent for axis in self.axes_of(Role.COL))

    @property
    def size(self) -> Extent:
        return prod(axis.extent for axis in self.axes)

    @property
    def parts(self) -> Extent:
        return ceil_div(self.depth, self.chunk) if self.chunk else 1

    def axes_of(self, role: Role) -> list[Axis]:
        return [axis for axis in self.axes if axis.role is role]

    def fills_words(self, lanes: int) -> bool:
        """Whether `lanes` neighbouring columns are always one aligned piece of the result."""
        return self.b_pitch % lanes == 0

    def in_a(self, batch: Index, row: Index, k: Index) -> Index:
        return self._offset(0, Role.BATCH, batch) + self._offset(0, Role.ROW, row) + k

    def in_b(self, batch: Index, col: Index, k: Index) -> Index:
        start = self._offset(1, Role.BATCH, batch) + self._offset(1, Role.COL, col)
        return start + k * self.b_pitch

    def in_result(self, batch: Index, row: Index, col: Index) -> Index:
        start = self._offset(2, Role.BATCH, batch) + self._offset(2, Role.ROW, row)
        return start + self._offset(2, Role.COL, col)

    def position_of(self, node: Node) -> Index | None:
        """A kernel holds values with one element for each element of the result."""
        return Var("i", self.size).index if node.size == self.size and not self.chunk else None

    @property
    def forced_cut(self) -> Reason | None:
        return SPLIT_SUMS if self.chunk else None

    def operand_reuse(self, position: int) -> int:
        return ceil_div(nominal(self.rows if position else self.cols), LARGE_SIDE)

    @property
    def flops(self) -> int:
        return 2 * nominal(self.size) * nominal(self.depth)

    def _offset(self, tensor: int, role: Role, index: Index) -> Index:
        axes = self.axes_of(role)
        extents = tuple(axis.extent for axis in axes)
        return restride(index, extents, tuple(axis.strides[tensor] for axis in axes))


@dataclass(frozen=True, eq=False)
class MatrixProduct(Product):
    """One that runs on subgroup matrices."""

    rounds_operands_to = DType.F16
