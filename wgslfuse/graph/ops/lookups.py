"""Ops that read at positions which a tensor holds. All lower to `Lookup`."""

from collections.abc import Sequence

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite, Lookup
from wgslfuse.graph.ops.slices import Subscript, subscript
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.promotion import CHOOSES, LOOKS_UP
from wgslfuse.graph.shape_rules import check_index, check_rank, resolve_axis
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import always_le
from wgslfuse.symbolic.shapes import Shape, show_shape

_ALONG_AN_AXIS = (Param("x"), Param("axis", Kind.INTEGER), Param("index"))


def within(index: Array, extent: int) -> Array:
    """A negative index counts from the end."""
    return (-extent <= index) & (index < extent)


def _look_up(x: Array, index: Array, axis: int, **_: object) -> Array:
    index = index.astype(np.int64)
    is_within = within(index, x.shape[axis])
    return np.where(is_within, np.take_along_axis(x, np.where(is_within, index, 0), axis), 0)


LOOKUP = Lookup(
    "lookup", (Param("x"), Param("index")), "x at index, or 0", _look_up, promotion=LOOKS_UP
)


def _index_select(x: Array, index: Array, axis: int) -> Array:
    is_within = within(index, x.shape[axis])
    taken = np.take(x, np.where(is_within, index, 0).astype(np.int64), axis)
    return np.where(is_within.reshape(index.shape + (1,) * (x.ndim - axis - 1)), taken, 0)


def _index_select_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, index = operands
    check_index(index)
    axis = resolve_axis(attrs["axis"], x.shape)
    return check_rank((*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])), {"axis": axis}


def select_along(op: Build, x: Node, index: Node, axis: int, is_within: bool = False) -> Node:
    """If the index is known to be within the axis, and not negative, kernels do not check it."""
    axis %= len(x.shape)
    line = op("reshape", index, [-1 if a == axis else 1 for a in range(len(x.shape))])
    shape = (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :])
    return op("reshape", op(LOOKUP.node([x, line], {"axis": axis, "is_within": is_within})), shape)


def _embedding_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    ids, table = operands
    if len(table.shape) != 2:
        raise SpecError(
            f"the table must have two axes, and is {show_shape(table.shape)}",
            hint="the ids come first: embedding(ids, table)",
        )
    return _index_select_shape([table, ids], {"axis": 0})[0], {}


def _gather_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, index = operands
    check_index(index)
    axis = resolve_axis(attrs["axis"], x.shape)
    others = (a for a in range(len(x.shape)) if a != axis)
    if len(x.shape) != len(index.shape) or not all(
        always_le(index.shape[a], x.shape[a]) for a in others
    ):
        raise SpecError(
            f"cannot gather {show_shape(index.shape)} from {show_shape(x.shape)}",
            hint=f"the index has as many axes as x, and is no longer on any but axis {axis}",
        )
    return index.shape, {"axis": axis}


def _corner(shape: Shape, axis: int) -> tuple[slice, ...]:
    """The part of x that an index of this shape gathers from."""
    return tuple(slice(None if a == axis else extent) for a, extent in enumerate(shape))


def _lower_gather(op: Build, x: Node, index: Node, axis: int) -> Node:
    corner = op(subscript(x, _corner(index.shape, axis)))
    return op(LOOKUP.node([corner, index], {"axis": axis, "is_within": False}))


INDEX_SELECT = Composite(
    "index_select",
    _ALONG_AN_AXIS,
    "the slices of x at index, along an axis; 0 for one out of range",
    _index_select,
    "look-up",
    _index_select_shape,
    select_along,
    lambda node: [node.attrs["axis"] > 0, not node.attrs["axis"] and bool(node.operands[1].shape)],
    promotion=LOOKS_UP,
)


def split_key(
    key: Sequence[Subscript | Node], rank: int
) -> tuple[list[Subscript], Node | None, int]:
    """`key` with `:` in place of its tensor; that tensor; and its axis in the view."""
    places = [place for place, pick in enumerate(key) if isinstance(pick, Node)]
    plain: list[Subscript] = [slice(None) if isinstance(pick, Node) else pick for pick in key]
    if not places:
        return plain, None, 0
    if len(places) > 1:
        raise SpecError("an index may hold one tensor at most", hint="use gather, or index twice")
    index, before = key[places[0]], plain[: places[0]]
    assert isinstance(index, Node)
    check_index(index)
    unnamed = rank - sum(pick is not None and pick is not ... for pick in plain)
    kept = sum(pick is None or isinstance(pick, slice) for pick in before)
    return plain, index, kept + unnamed * (... in before)


def index_into(x: Node, key: Sequence[Subscript | Node]) -> Node:
    """`x[key]`. As in PyTorch, a tensor's axes stand where it does."""
    plain, index, axis = split_key(key, len(x.shape))
    view = subscript(x, plain)
    if index is None:
        return view
    is_whole = all(pick is ... or pick == slice(None) for pick in plain)
    return INDEX_SELECT.node([x if is_whole else view, index], {"axis": axis})


OPS = (
    Composite(
        "embedding",
        (Param("ids"), Param("table")),
        "the rows of table at ids; 0 for one out of range",
        lambda ids, table: _index_select(table, ids, 0),
        "look-up",
        _embedding_shape,
        lambda op, ids, table: op("index_select", table, 0, ids),
        lambda node: [bool(node.operands[0].shape), False],
        promotion=CHOOSES,
    ),
    INDEX_SELECT,
    Composite(
        "gather",
        _ALONG_AN_AXIS,
        "for each element of index, x at that place along an axis; 0 for one out of range",
        lambda x, index, axis: _look_up(x[_corner(index.shape, axis)], index, axis),
        "look-up",
        _gather_shape,
        _lower_gather,
        lambda node: [False, False],
        promotion=LOOKS_UP,
    ),
)
