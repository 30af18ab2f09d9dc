"""A matmul, seen as `batch` products of `rows` by `depth` and `depth` by `cols`."""

from dataclasses import dataclass
from enum import Enum, auto
from math import prod

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.op import broadcast_shapes
from wgslfuse.symbolic.index import Index, Var, restride
from wgslfuse.symbolic.shapes import Shape, broadcast_strides, ceil_div, row_major_strides


class Role(Enum):
    """Which operands vary along an axis of the result."""

    BATCH = auto()
    ROW = auto()
    COL = auto()


@dataclass(frozen=True)
class Axis:
    extent: int
    strides: tuple[int, int, int]
    """In a, in b and in the result."""

    @property
    def role(self) -> Role:
        in_a, in_b, _ = self.strides
        return Role.BATCH if in_a and in_b else Role.ROW if in_a else Role.COL


@dataclass(frozen=True, eq=False)
class Product:
    """A batch axis that one operand lacks counts as more rows or columns, to fill the tiles.

    A kernel holds one Product, so they compare by identity.
    """

    axes: tuple[Axis, ...]
    depth: int
    b_pitch: int
    chunk: int | None = None
    """If the depth is split across workgroups: how much of it each part takes."""

    @classmethod
    def of(cls, a: Shape, b: Shape) -> "Product":
        """Both have two axes or more."""
        shape = (*broadcast_shapes([a[:-2], b[:-2]]), a[-2], b[-1])
        in_a, in_b = broadcast_strides(a, len(shape)), broadcast_strides(b, len(shape))
        in_a[-1] = in_b[-2] = 0
        strides = zip(in_a, in_b, row_major_strides(shape), strict=True)
        axes = [Axis(extent, steps) for extent, steps in zip(shape, strides, strict=True)]
        return cls(tuple(axis for axis in axes if axis.extent != 1), a[-1], b[-1])

    @property
    def batch(self) -> int:
        return prod(axis.extent for axis in self.axes_of(Role.BATCH))

    @property
    def rows(self) -> int:
        return prod(axis.extent for axis in self.axes_of(Role.ROW))

    @property
    def cols(self) -> int:
        return prod(axis.extent for axis in self.axes_of(Role.COL))

    @property
    def size(self) -> int:
        return prod(axis.extent for axis in self.axes)

    @property
    def parts(self) -> int:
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

    def can_store(self, node: Node) -> bool:
        return self.own_position(node) is not None

    def own_position(self, node: Node) -> Index | None:
        """Where a tile kernel holds `node`: it has one value for each element of the result."""
        return Var("i", self.size).index if node.size == self.size and not self.chunk else None

    def _offset(self, tensor: int, role: Role, index: Index) -> Index:
        axes = self.axes_of(role)
        return restride(index, [a.extent for a in axes], [a.strides[tensor] for a in axes])
