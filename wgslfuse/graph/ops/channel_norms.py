"""The norms of images, whose weights go along axis 1."""

from collections.abc import Sequence

import numpy as np

from wgslfuse.graph.nodes import Attrs, Node
from wgslfuse.graph.op_kinds import Build, Composite
from wgslfuse.graph.ops.reductions import affine
from wgslfuse.graph.params import Kind, Param
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.shapes import Shape, show_shape

_AFFINE = (Param("weight", default=1.0), Param("bias", default=0.0), Param("eps", default=1e-5))


def _norm_shape(operands: Sequence[Node], attrs: Attrs) -> tuple[Shape, Attrs]:
    x, *others, eps = (operand.shape for operand in operands)
    if len(x) < 2:
        raise SpecError(f"x must be [n, channels, ...], and is {show_shape(x)}")
    if eps:
        raise SpecError("'eps' must be one number")
    for other in others:
        if other not in ((), x[1:2]):
            raise SpecError(f"{show_shape(other)} does not fit the {x[1]} channels of x")
    if (groups := attrs.get("num_groups", 1)) < 1 or x[1] % groups != 0:
        raise SpecError(f"{x[1]} channels do not divide into {groups} groups")
    return x, attrs


def _by_channel(x: Array, *others: Array) -> list[Array]:
    return [other.reshape(-1, *[1] * (x.ndim - 2)) for other in others]


def _lower_by_channel(op: Build, x: Node, *others: Node) -> list[Node]:
    shape = (-1, *[1] * (len(x.shape) - 2))
    return [op("reshape", other, shape) if other.shape else other for other in others]


def _batch_norm(x: Array, *others: Array) -> Array:
    mean, variance, weight, bias, eps = _by_channel(x, *others)
    return np.asarray((x - mean) / np.sqrt(variance + eps) * weight + bias)


def _lower_batch_norm(op: Build, x: Node, *others: Node) -> Node:
    mean, variance, weight, bias, eps = _lower_by_channel(op, x, *others)
    scale = affine(op, op("rsqrt", op("add", variance, eps)), weight)
    return affine(op, op("sub", x, mean), scale, bias)


def _group_norm(x: Array, weight: Array, bias: Array, eps: Array, num_groups: int) -> Array:
    groups = x.reshape(len(x), num_groups, -1)
    centred = groups - groups.mean(-1, keepdims=True)
    normal = centred / np.sqrt(groups.var(-1, keepdims=True) + eps)
    weight, bias = _by_channel(x, weight, bias)
    return np.asarray(normal.reshape(x.shape) * weight + bias)


def _lower_group_norm(
    op: Build, x: Node, weight: Node, bias: Node, eps: Node, num_groups: int
) -> Node:
    normal = op("layer_norm", op("reshape", x, (x.shape[0], num_groups, -1)), 1.0, 0.0, eps)
    return affine(op, op("reshape", normal, x.shape), *_lower_by_channel(op, x, weight, bias))


def _by_image(node: Node) -> list[bool]:
    return [True, *[False] * (len(node.operands) - 1)]


OPS = (
    Composite(
        "batch_norm",
        (Param("x"), Param("running_mean"), Param("running_var"), *_AFFINE),
        "x at mean 0 and variance 1, by each channel's known statistics",
        _batch_norm,
        "norm",
        _norm_shape,
        _lower_batch_norm,
        _by_image,
    ),
    Composite(
        "group_norm",
        (Param("x"), Param("num_groups", Kind.INTEGER), *_AFFINE),
        "x at mean 0 and variance 1 in each group of channels",
        _group_norm,
        "norm",
        _norm_shape,
        _lower_group_norm,
        _by_image,
    ),
)
