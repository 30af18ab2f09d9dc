"""Where a search may rightly find another place, since rounding could reorder close values."""

from collections.abc import Iterator

import numpy as np

from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.searching import ArgReduction, ranking
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import nominal_shape

_RIVALS = 16
"""On each side of a value's own rank."""


def is_a_search(node: Node) -> bool:
    gives_places = isinstance(node.op, ArgReduction) or node.attrs.get("gives") == "indices"
    return gives_places and node.operands[0].element is ElementType.F32


def near_ties(search: Node, x: Array, reach: Array) -> Iterator[Array]:
    """Its result, with each rival in turn. `reach` is how far each element of `x` may be moved."""
    count = search.attrs.get("k", 1)
    if isinstance(search.op, ArgReduction):
        axes, shape = search.attrs["axis"], (*nominal_shape(search.shape), -1)
        last = range(-len(axes), 0)
        x, reach = (np.moveaxis(a, axes, last).reshape(shape) for a in (x, reach))
        x = x if search.op.extreme == "max" else -x
    order = ranking(x, count + _RIVALS)
    values, reaches = (np.take_along_axis(a, order, -1) for a in (x, reach))
    own = np.arange(count)
    for shift in range(max(1 - count, -_RIVALS), _RIVALS + 1):
        rival = np.clip(own + shift, 0, order.shape[-1] - 1)
        leeway = reaches[..., own] + reaches[..., rival]
        with np.errstate(invalid="ignore"):
            is_close = (np.abs(values[..., own] - values[..., rival]) <= leeway) & (leeway > 0)
        if (is_close & (rival != own)).any():
            places = np.where(is_close, order[..., rival], order[..., own])
            yield places.reshape(nominal_shape(search.shape)).astype(np.float64)
    if order.shape[-1] < x.shape[-1] and is_close[..., -1].any():  # There may be more rivals.
        ends = [_outermost(x, reach, values[..., [n]], reaches[..., [n]]) for n in own]
        for found in zip(*ends, strict=True):
            places = np.where(reaches[..., own] > 0, np.stack(found, -1), order[..., own])
            yield places.reshape(nominal_shape(search.shape)).astype(np.float64)


def _outermost(x: Array, reach: Array, value: Array, own_reach: Array) -> tuple[Array, Array]:
    """The first place and the last, of all that are close to each row's `value`."""
    with np.errstate(invalid="ignore"):
        is_close = (np.abs(x - value) <= reach + own_reach) | (x == value)
    return is_close.argmax(-1), x.shape[-1] - 1 - is_close[..., ::-1].argmax(-1)
