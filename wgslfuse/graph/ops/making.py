"""Ops that make a tensor from numbers alone. It needs no buffer: each thread works out its part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node, Op
from wgslfuse.graph.op_kinds import Build, Composite, Positions
from wgslfuse.graph.params import Kind, Param
from wgslfuse.graph.promotion import F32, GIVES_INTEGERS, I32
from wgslfuse.plan.dtypes import I32_MAX, I32_MIN
from wgslfuse.plan.elements import ElementType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic, lower_bound, nominal, upper_bound
from wgslfuse.symbolic.shapes import Shape, ceil_div

MAX_LITERAL_ELEMENTS = 1024

POSITIONS = Positions(
    "positions",
    (),
    "0, 1, 2 and so on",
    lambda count: np.arange(nominal(count)),
    promotion=GIVES_INTEGERS,
)

Bound = Extent | float


def _arange_shape(_: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    start, stop = (0, attrs["start"]) if attrs["stop"] is None else (attrs["start"], attrs["stop"])
    step = attrs["step"]
    if is_dynamic(step) or not step:
        raise SpecError("'step' must be a fixed number, and not 0")
    floats = [bound for bound in (start, stop, step) if isinstance(bound, float)]
    if not floats:
        if not all(
            I32_MIN <= lower_bound(n) <= upper_bound(n) <= I32_MAX + 1 for n in (start, stop)
        ):
            raise SpecError("the bounds of arange must fit i32")
        span = stop - start if step > 0 else start - stop
        count = ceil_div(span, abs(step)) if lower_bound(span) > 0 else 0
    elif is_dynamic(start, stop) or not math.isfinite((stop - start) / step):
        raise SpecError("arange of floats takes fixed, finite bounds", hint="scale an arange(n)")
    else:
        count = math.ceil((stop - start) / step)
    if lower_bound(count) < 1:
        may = "may be" if is_dynamic(start, stop) else "is"
        raise SpecError(f"arange({start}, {stop}, {step}) {may} empty")
    return (count,), {"start": start, "step": step, "count": count, "of_floats": bool(floats)}


def _arange(start: Bound, step: Bound, count: Extent, of_floats: bool) -> Array:
    first, each = (n if isinstance(n, float) else nominal(n) for n in (start, step))
    return first + each * np.arange(nominal(count))


def _lower_arange(op: Build, start: Bound, step: Bound, count: Extent, of_floats: bool) -> Node:
    values = op(POSITIONS.node([], {"count": count}))
    values = values if step == 1 else op("mul", values, step)
    return values if start == 0 else op("add", values, start)


@dataclass(frozen=True, eq=False)
class _Arange(Composite):
    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        return F32 if attrs["of_floats"] else I32


@dataclass(frozen=True, eq=False)
class Literal(Op):
    """Its attrs are its `shape`, and its `values` in row-major order."""

    category: str = field(default="making", init=False)
    is_pointwise = True

    def node(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        try:
            array = np.array(attrs["data"])
        except ValueError:
            raise SpecError("the rows of a tensor must be equally long") from None
        if not 0 < array.size <= MAX_LITERAL_ELEMENTS:
            raise SpecError(
                f"tensor takes 1 to {MAX_LITERAL_ELEMENTS:,} numbers", hint="make more an input"
            )
        if array.dtype.kind != "f" and not I32_MIN <= array.min() <= array.max() <= I32_MAX:
            raise SpecError("these whole numbers do not fit i32", hint="write one with a point")
        return Node(
            array.shape, self, (), {"shape": array.shape, "values": (*array.ravel().tolist(),)}
        )

    def element_type(self, operands: Sequence[Node], attrs: Attrs) -> ElementType:
        return I32 if isinstance(attrs["values"][0], int) else F32


OPS = (
    _Arange(
        "arange",
        (
            Param("start", Kind.BOUND),
            Param("stop", Kind.BOUND, None),
            Param("step", Kind.BOUND, 1),
        ),
        "the numbers from start up to stop; with one argument, from 0 up to that",
        _arange,
        "making",
        _arange_shape,
        _lower_arange,
        lambda node: [],
    ),
    Literal(
        "tensor",
        (Param("data", Kind.DATA),),
        "the numbers of a list, or of a list of lists",
        lambda shape, values: np.reshape(values, shape),
    ),
)
