"""Writing to a state tensor, in place."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wgslfuse.graph.formulas import picks
from wgslfuse.graph.nodes import Bound, Node
from wgslfuse.graph.op_kinds import Build, Elementwise, Layout, Write
from wgslfuse.graph.ops.integers import CAST
from wgslfuse.graph.ops.lookups import split_key, within
from wgslfuse.graph.ops.slices import SLICE, Pick, Subscript, for_numpy, subscript
from wgslfuse.graph.ops.views import RESHAPE
from wgslfuse.graph.params import Param
from wgslfuse.graph.promotion import LOOKS_UP, Promotion
from wgslfuse.graph.shape_rules import check_fits, check_rank
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import I32_MAX, DType
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.dynamic import Extent


@dataclass(frozen=True)
class Placement:
    """Where the elements of a written value go in their state tensor."""

    layout: Layout
    picked: tuple[Extent, Extent] | None
    """The extent and the stride of the axis on which a tensor gives the position."""
    is_whole: bool

    def keeps_words(self, lanes: int) -> bool:
        """Whether aligned runs of so many elements land on whole words, and spill over nothing."""
        layout = self.layout
        axes = [axis for axis in zip(layout.shape, layout.strides, strict=True) if axis[0] != 1]
        run: Extent = 1
        while axes and axes[-1][1] == run:
            run *= axes.pop()[0]
        steps = [run, layout.offset, *(stride for _, stride in axes), *(self.picked or ())[1:]]
        return self.is_whole or all(step % lanes == 0 for step in steps)


PLACED = Elementwise(
    "placed",
    (Param("x"), Param("index")),
    "x, on its way into a state tensor",
    lambda x, index, placement, number: x,
    picks("{x}"),
    promotion=LOOKS_UP,
)
"""What a kernel stores for a write. The index is an operand, so that the kernel has it too."""


def _write(
    old: Array,
    value: Array,
    *index: Array,
    key: Sequence[Pick],
    axis: int,
    dtype: DType,
    **_: object,
) -> Array:
    new, value = old.copy(), to_storage(np.asarray(value), dtype)
    view = new[(*map(for_numpy, key), ...)]
    if not index:
        view[...] = value
        return new
    positions = index[0].astype(np.int64)
    shape = (*view.shape[:axis], *positions.shape, *view.shape[axis + 1 :])
    slices = np.broadcast_to(value, shape).reshape(*shape[:axis], -1, *view.shape[axis + 1 :])
    for turn in np.flatnonzero(within(positions, view.shape[axis])):
        np.moveaxis(view, axis, 0)[positions.flat[turn]] = np.moveaxis(slices, axis, 0)[turn]
    return new


def _last_of_each(op: Build, index: Node, extent: Extent) -> Node:
    """Threads must not race, so a position that comes again later is put out of range."""
    flat = op("reshape", index, -1)
    flat = op("where", op("lt", flat, 0), op("add", flat, extent), flat)
    turn = op("arange", index.size)
    is_same = op("eq", op("unsqueeze", flat, 1), flat)
    last = op("max", op("where", is_same, turn, 0), 1)
    return op("where", op("eq", last, turn), op("reshape", index, -1), I32_MAX)


def _lower_write(op: Build, node: Node) -> Node:
    old, value, *indices = node.operands
    view, axis = SLICE.layout(old.shape, node.attrs), node.attrs["axis"]
    position: Node | int = 0
    if indices:
        [index], extent, after = indices, view.shape[axis], view.shape[axis + 1 :]
        strides = (*view.strides[:axis], *[0] * len(index.shape), *view.strides[axis + 1 :])
        layout = Layout((*view.shape[:axis], *index.shape, *after), strides, view.offset)
        placement = Placement(layout, (extent, view.strides[axis]), is_whole=False)
        unique = index if index.size == 1 else _last_of_each(op, index, extent)
        position = op("reshape", unique, (*index.shape, *[1] * len(after)))
    else:
        placement = Placement(view, None, is_whole=view.shape == old.shape)
    operands = op("expand", value, placement.layout.shape), op("cast", position, "i32")
    return op(PLACED.node(operands, {"placement": placement, "number": node.attrs["number"]}))


@dataclass(frozen=True, eq=False)
class _SlicedWrite(Write):
    def bounds_needed(self, node: Node) -> list[Bound]:
        return SLICE.bounds_needed(node)

    def gives_logic(self, node: Node) -> bool:
        return node.attrs["dtype"] is DType.BOOL


WRITE = _SlicedWrite(
    "write",
    (Param("old"), Param("value"), Param("index")),
    "old, with value at an index",
    _write,
    _lower_write,
    promotion=Promotion(others=None),
)


def write(
    old: Node, key: Sequence[Subscript | Node], value: Node, dtype: DType, number: int
) -> Node:
    """The version after `old[key] = value`. `number` counts a Graph's writes from 1."""
    plain, index, axis = split_key(key, len(old.shape))
    view = subscript(old, plain, clips=False)
    shape = (*view.shape[:axis], *index.shape, *view.shape[axis + 1 :]) if index else view.shape
    while len(value.shape) > len(shape) and value.shape[0] == 1:
        value = RESHAPE.node([value], {"shape": value.shape[1:]})
    check_fits(value.shape, check_rank(shape), "the part that is written")
    if dtype.is_integer and value.element is not old.element:
        value = CAST.node([value], {"dtype": dtype})
    attrs = {**view.attrs, "axis": axis, "dtype": dtype, "number": number}
    return WRITE.node([old, value, *filter(None, [index])], attrs)


def read(version: Node) -> Node:
    """A view of it all. If that outlives the version it is stored, and so becomes a copy."""
    return RESHAPE.node([version], {"shape": version.shape})
