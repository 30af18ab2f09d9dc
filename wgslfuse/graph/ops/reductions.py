"""Reductions, and the ops that are built from them.

Only `sum`, `max` and `min` are primitives. The others lower to those and to elementwise ops, so
they fuse exactly as they would if a user had spelled them out.
"""

import math
from collections.abc import Sequence

import numpy as np

from wgslfuse.graph.formulas import infix
from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite, Elementwise, Reduction
from wgslfuse.graph.ops.contractions import with_bias
from wgslfuse.graph.params import ALL_AXES, Kind, Param
from wgslfuse.graph.promotion import KEEPS, PICKS
from wgslfuse.graph.shape_rules import check_fits, reduced_shape, resolve_axis
from wgslfuse.plan.dtypes import F32_MAX
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, upper_bound
from wgslfuse.symbolic.shapes import Shape

Axes = tuple[int, ...]

REDUCES = (Param("x"), Param("axis", Kind.AXES, ALL_AXES), Param("keepdims", Kind.FLAG, False))
ALONG_AN_AXIS = (Param("x"), Param("axis", Kind.AXES, -1))
WEIGHTED = (Param("x"), Param("weight", default=1.0))

_PAIR = (Param("x"), Param("y"))
ADD_TERMS = Elementwise("add_terms", _PAIR, "x + y", np.add, infix("{x} + {y}"), promotion=KEEPS)
"""Not in the table: a step of a sum that is written out, whose terms may come in any order."""
DEVIATION = Elementwise("deviation", _PAIR, "x - y", np.subtract, infix("{x} - {y}"))
"""Not in the table: a difference of two means, each exactly as it is rounded to f32."""

TINY = 1e-30
"""A floor under a sum of exponentials, which is at least 1 unless the whole row is masked."""


def _count(x: Node, axis: Axes) -> Extent:
    return math.prod(x.shape[a] for a in axis)


def _lower_mean(op: Build, x: Node, axis: Axes, keepdims: bool) -> Node:
    return op("div", op("sum", x, axis, keepdims), _count(x, axis))


def _moments(op: Build, x: Node, axis: Axes) -> tuple[Node, Node, Node]:
    """`x - mean`, the error left in that mean, and the variance.

    Squaring after centring keeps a large mean from cancelling. Taking the mean of what is left
    then removes the rounding of the first one.
    """
    centred = op("sub", x, op("mean", x, axis, True))
    error = op("mean", centred, axis, True)
    spread = op("sub", op("mean", op("square", centred), axis, True), op("square", error))
    return centred, error, op("maximum", spread, 0.0)


def _lower_var(op: Build, x: Node, axis: Axes, keepdims: bool, correction: float) -> Node:
    count = _count(x, axis)
    variance = op("mul", _moments(op, x, axis)[2], op("div", count, op("sub", count, correction)))
    return op("reshape", variance, reduced_shape([x], {"axis": axis, "keepdims": keepdims})[0])


def _var_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    shape, attrs = reduced_shape(operands, attrs)
    count = _count(operands[0], attrs["axis"])
    if not -math.inf < attrs["correction"] < upper_bound(count):
        raise SpecError(
            f"the correction must be less than the number of values, which is {count}",
            hint="correction=0 gives the population's variance",
        )
    return shape, attrs


def _exponentials(op: Build, x: Node, axis: Axes) -> tuple[Node, Node, Node]:
    """The maximum, `x` less it, and the sum of `exp` of that. A masked row gives no NaN."""
    peak = op("max", x, axis, True)
    shifted = op("sub", x, op("maximum", peak, -F32_MAX))
    return peak, shifted, op("maximum", op("sum", op("exp", shifted), axis, True), TINY)


def _lower_softmax(op: Build, x: Node, axis: Axes) -> Node:
    _, shifted, total = _exponentials(op, x, axis)
    return op("mul", op("exp", shifted), op("reciprocal", total))


def _lower_log_softmax(op: Build, x: Node, axis: Axes) -> Node:
    _, shifted, total = _exponentials(op, x, axis)
    return op("sub", shifted, op("log", total))


def _lower_logsumexp(op: Build, x: Node, axis: Axes, keepdims: bool) -> Node:
    peak, _, total = _exponentials(op, x, axis)
    shape, _ = reduced_shape([x], {"axis": axis, "keepdims": keepdims})
    return op("reshape", op("add", peak, op("log", total)), shape)


def _log_softmax(x: Array, axis: Axes) -> Array:
    shifted = x - np.maximum(x.max(axis, keepdims=True), np.finfo(float).min)
    total = np.exp(shifted).sum(axis, keepdims=True)
    return np.asarray(shifted - np.log(np.maximum(total, 1)))


def softmax(x: Array, axis: Axes) -> Array:
    return np.asarray(np.exp(_log_softmax(x, axis)))


def _logsumexp(x: Array, axis: Axes, keepdims: bool) -> Array:
    peak = np.maximum(x.max(axis, keepdims=True), np.finfo(float).min)
    result = peak + np.log(np.exp(x - peak).sum(axis, keepdims=True))
    return np.asarray(result if keepdims else result.squeeze(axis))


def _same_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    _, resolved = reduced_shape(operands, {**attrs, "keepdims": True})
    return operands[0].shape, {"axis": resolved["axis"]}


def _norm_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, *others = operands
    axis = (resolve_axis(-1, x.shape),)
    for other in others:
        check_fits(other.shape, x.shape, "x")
    return x.shape, {"axis": axis}


def affine(op: Build, x: Node, weight: Node, bias: Node | None = None) -> Node:
    scaled = x if weight.constant == 1 else op("mul", x, weight)
    return scaled if bias is None else with_bias(op, scaled, bias)


def _lower_layer_norm(op: Build, x: Node, weight: Node, bias: Node, eps: Node, axis: Axes) -> Node:
    centred, error, variance = _moments(op, x, axis)
    scale = op("rsqrt", op("add", variance, eps))
    return affine(op, op("mul", op("sub", centred, error), scale), weight, bias)


def _layer_norm(x: Array, weight: Array, bias: Array, eps: Array, axis: Axes) -> Array:
    deviation = np.sqrt(x.var(axis, keepdims=True) + eps)
    return np.asarray((x - x.mean(axis, keepdims=True)) / deviation * weight + bias)


def _lower_rms_norm(op: Build, x: Node, weight: Node, eps: Node, axis: Axes) -> Node:
    scale = op("rsqrt", op("add", op("mean", op("square", x), axis, True), eps))
    return affine(op, op("mul", x, scale), weight)


def _rms_norm(x: Array, weight: Array, eps: Array, axis: Axes) -> Array:
    return np.asarray(x / np.sqrt(np.square(x).mean(axis, keepdims=True) + eps) * weight)


OPS = (
    Reduction("sum", REDUCES, "the sum", np.add.reduce, 0.0, promotion=KEEPS),
    Reduction("max", REDUCES, "the greatest value", np.maximum.reduce, None, promotion=PICKS),
    Reduction("min", REDUCES, "the least value", np.minimum.reduce, None, promotion=PICKS),
    Composite("mean", REDUCES, "the mean", np.mean, "reduction", reduced_shape, _lower_mean),
    Composite(
        "var",
        (*REDUCES, Param("correction", Kind.NUMBER, 1.0)),
        "squared deviations over count - correction",
        np.var,
        "reduction",
        _var_shape,
        _lower_var,
    ),
    Composite(
        "logsumexp",
        REDUCES,
        "log(sum(exp(x))), with no overflow",
        _logsumexp,
        "reduction",
        reduced_shape,
        _lower_logsumexp,
    ),
    Composite(
        "softmax",
        ALONG_AN_AXIS,
        "exp(x) / sum(exp(x)); 0 where masked by -inf",
        softmax,
        "row",
        _same_shape,
        _lower_softmax,
    ),
    Composite(
        "log_softmax",
        ALONG_AN_AXIS,
        "x - logsumexp(x)",
        _log_softmax,
        "row",
        _same_shape,
        _lower_log_softmax,
    ),
    Composite(
        "layer_norm",
        (*WEIGHTED, Param("bias", default=0.0), Param("eps", default=1e-5)),
        "x at mean 0 and variance 1 on its last axis",
        _layer_norm,
        "row",
        _norm_shape,
        _lower_layer_norm,
    ),
    Composite(
        "rms_norm",
        (*WEIGHTED, Param("eps", default=1e-6)),
        "x at root mean square 1 on its last axis",
        _rms_norm,
        "row",
        _norm_shape,
        _lower_rms_norm,
    ),
)
