"""Ops that are a reshape, some slices or a mask, under PyTorch's names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node, Several
from wgslfuse.graph.op_kinds import Build, Composite, View
from wgslfuse.graph.ops.slices import subscript
from wgslfuse.graph.ops.views import RESHAPE
from wgslfuse.graph.params import ALL_AXES, Kind, Param
from wgslfuse.graph.promotion import LOOKS_UP
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, lower_bound, nominal
from wgslfuse.symbolic.shapes import Shape, ceil_div, nominal_shape, show_shape

MAX_PIECES = 1000

_X, _AXIS = Param("x"), Param("axis", Kind.INTEGER, 0)


def _reshaping(
    name: str, params: Sequence[Param], summary: str, rule: Callable[..., Shape]
) -> View:
    """`rule` gives the new shape from the old one and the attrs."""
    return View(
        name,
        (_X, *params),
        summary,
        lambda x, **attrs: x.reshape(nominal_shape(rule(x.shape, **attrs))),
        lambda source, attrs: RESHAPE.layout(source, {"shape": rule(source, **attrs)}),
    )


def _flattened(shape: Shape, start_dim: int, end_dim: int) -> Shape:
    first, last = (resolve_axis(axis, shape or (1,)) for axis in (start_dim, end_dim))
    if first > last:
        raise SpecError("'start_dim' comes after 'end_dim'")
    return (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :])


@dataclass(frozen=True, eq=False)
class _Squeeze(View):
    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        """The axes are settled here, since a dynamic one stays even where it is 1."""
        shape, axes = operands[0].shape, attrs["axis"]
        named = range(len(shape)) if axes == ALL_AXES else axes
        ones = {resolve_axis(axis, shape or (1,)) for axis in named}
        return super().node(
            operands, {"axis": (*(a for a, n in enumerate(shape) if n == 1 and a in ones),)}
        )


def _unsqueezed(shape: Shape, axis: int) -> Shape:
    axis = resolve_axis(axis, (*shape, 1))
    return (*shape[:axis], 1, *shape[axis:])


@dataclass(frozen=True, eq=False)
class _Split(Several):
    """Its results are slices. `reference` gives their lengths, from the axis's and the attrs."""

    reference: Callable[..., Sequence[Extent]]  # type: ignore[assignment]
    category: str = field(default="view", init=False)

    def results(self, operands: Sequence[Node], attrs: Attrs) -> tuple[Node, ...]:
        [x], (how, axis) = operands, attrs.values()
        axis = resolve_axis(axis, x.shape)
        lengths = self.reference(x.shape[axis], how)
        if sum(lengths) != x.shape[axis] or min(map(lower_bound, lengths)) < 1:
            raise SpecError(f"{show_shape(lengths)} does not divide an axis of {x.shape[axis]}")
        ends = pairwise(accumulate(lengths, initial=0))
        return tuple(subscript(x, [*[slice(None)] * axis, slice(*pair)]) for pair in ends)


def _split_lengths(extent: Extent, sizes: Shape) -> Sequence[Extent]:
    """One size stands for as many as fit, and the rest."""
    if len(sizes) != 1 or lower_bound(sizes[0]) < 1:
        return sizes or (0,)
    count, rest = extent // sizes[0], extent % sizes[0]
    if is_dynamic(count, rest):
        raise SpecError(f"how often {sizes[0]} fits in {extent} varies", hint="list the sizes")
    if nominal(count) > MAX_PIECES:
        raise SpecError(f"a tensor may be split into {MAX_PIECES:,} pieces at most")
    return [*sizes * nominal(count), *[rest] * (rest != 0)]


def _chunk_lengths(extent: Extent, chunks: int) -> Sequence[Extent]:
    if chunks < 1:
        raise SpecError("'chunks' must be at least 1")
    return _split_lengths(extent, (ceil_div(extent, chunks),))


def _triangle(name: str, keeps: str, side: str) -> Composite:
    def shape_rule(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
        x, diagonal = operands
        if len(x.shape) < 2 or diagonal.whole is None:
            raise SpecError(f"{name} takes a tensor of two axes or more, and a whole number")
        return x.shape, attrs

    def reference(x: Array, diagonal: Array) -> Array:
        return np.asarray(getattr(np, name)(x, int(diagonal)))

    def lower(op: Build, x: Node, diagonal: Node) -> Node:
        rows, cols = (op("arange", extent) for extent in x.shape[-2:])
        return op("where", op(keeps, op("sub", cols, op("unsqueeze", rows, 1)), diagonal), x, 0)

    return Composite(
        name,
        (_X, Param("diagonal", default=0)),
        f"x on and {side} a diagonal, and 0 elsewhere",
        reference,
        "mask",
        shape_rule,
        lower,
        lambda node: [len(node.shape) > 2, False],
        promotion=LOOKS_UP,
    )


OPS = (
    _reshaping(
        "flatten",
        (Param("start_dim", Kind.INTEGER, 0), Param("end_dim", Kind.INTEGER, -1)),
        "x with a run of axes made one",
        _flattened,
    ),
    _Squeeze(
        "squeeze",
        (_X, Param("axis", Kind.AXES, ALL_AXES)),
        "x without axes of extent 1",
        np.squeeze,
        lambda source, attrs: RESHAPE.layout(
            source, {"shape": [n for a, n in enumerate(source) if a not in attrs["axis"]]}
        ),
    ),
    _reshaping("unsqueeze", [Param("axis", Kind.INTEGER)], "x with an axis of 1 more", _unsqueezed),
    _Split(
        "split",
        (_X, Param("sizes", Kind.SHAPE), _AXIS),
        "pieces of x, of these sizes along an axis",
        _split_lengths,
    ),
    _Split(
        "chunk",
        (_X, Param("chunks", Kind.INTEGER), _AXIS),
        "x in equal pieces along an axis",
        _chunk_lengths,
    ),
    _triangle("tril", "le", "below"),
    _triangle("triu", "ge", "above"),
)
