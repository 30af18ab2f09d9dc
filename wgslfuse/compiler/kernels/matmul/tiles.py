"""What every tiled kernel shares: its workgroups' places, its steps, and how its operands lie."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial

from wgslfuse.compiler.ir.strides import distances
from wgslfuse.compiler.kernels.matmul.product import Product
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.halves import HALVES
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.patches import Patches
from wgslfuse.symbolic.dynamic import Extent, minimum
from wgslfuse.symbolic.index import ONE, ZERO, Index, Var
from wgslfuse.symbolic.shapes import ceil_div, round_up

MAX_SUMS = 128
"""That a thread can keep in registers."""


@dataclass(frozen=True)
class Tile:
    """A workgroup computes `rows` by `cols` results, taking `depth` of the operands at a step."""

    rows: int
    cols: int
    depth: int

    def workgroups(self, product: Product) -> Extent:
        tiles = ceil_div(product.rows, self.rows) * ceil_div(product.cols, self.cols)
        return tiles * product.batch * product.parts

    def steps(self, product: Product) -> Extent:
        """Of one workgroup."""
        return ceil_div(minimum(product.chunk or product.depth, product.depth), self.depth)

    def padded_depth(self, product: Product) -> Extent:
        """What the steps of all parts cover."""
        return round_up(product.depth, product.chunk or self.depth)

    def position(self, product: Product) -> tuple[Var, Var]:
        """Of this workgroup's tile, down and across."""
        down, across = ceil_div(product.rows, self.rows), ceil_div(product.cols, self.cols)
        return Var("row_tile", down), Var("col_tile", across)

    def place(self, product: Product, grid: Grid) -> dict[str, object]:
        """For `place.wgsl` and `locate.wgsl`: which tile a workgroup takes."""
        down, across = (tiles.extent for tiles in self.position(product))
        return {
            "col_tile": grid.group % across,
            "row_tile": grid.group // across % down,
            "batched": product.batch != 1,
            "batch": grid.group // (down * across) % product.batch,
            "split": product.parts != 1,
            "part": grid.group // (down * across * product.batch),
            **grid.template_values(),
        }

    def describe(self, product: Product) -> str:
        shape = f"{product.rows:,} by {product.cols:,} results over a depth of {product.depth:,}"
        if product.batch != 1:
            shape = f"{product.batch:,} batches of {shape}"
        if product.chunk:
            shape += f", split over {product.parts:,} workgroups, into f32 partials"
        return f"{shape}; {self.rows} by {self.cols} to a workgroup, {self.depth} deep at a step"


@dataclass(frozen=True)
class Factor:
    """An operand of a product. Its lines are the product's rows, or its columns."""

    name: str
    node: Node
    position: Callable[[Index, Index], Index]
    """Of a line and a depth, in `node`."""
    along_depth: bool
    """Whether neighbours in memory differ in depth, and not in line."""


def factors_of(operands: Sequence[Node], product: Product, stored: Container[Node]) -> list[Factor]:
    factors, batch = [], Var("batch", product.batch).index
    for name, node, find in zip("ab", operands, (product.in_a, product.in_b), strict=True):
        position = partial(find, batch)
        deeper, beside = distances(node, [position(ZERO, ONE), position(ONE, ZERO)], stored)
        along_depth = 0 < deeper < beside or not beside or _has_words_of_taps(node)
        factors.append(Factor(name, node, position, along_depth))
    return factors


def _has_words_of_taps(operand: Node) -> bool:
    """As in a vision transformer's patches, where windows lie far apart and their taps together."""
    if not isinstance(operand.op, Patches):
        return False
    _, across = operand.attrs["windows"]
    return bool(across.stride > 1 and across.dilation == 1 and across.taps % HALVES == 0)


def result_position(product: Product, row: Index, col: Index) -> Index:
    """In this workgroup's batch and part."""
    batch, part = Var("batch", product.batch).index, Var("part", product.parts).index
    return part * product.size + product.in_result(batch, row, col)
