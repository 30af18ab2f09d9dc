"""Softmax and the norms. `stash_type` asks for f32 by default, which is what kernels use."""

from collections.abc import Callable
from math import prod
from typing import Literal

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Site, Translation
from wgslfuse.graph.shape_rules import resolve_axis
from wgslfuse.support.errors import SpecError


def _as_rows(x: Term, axis: int) -> Term:
    """With the axes from `axis` on made one."""
    axis = resolve_axis(axis, x.shape)
    return op("reshape", x, (*x.shape[:axis], prod(x.shape[axis:])))


def _along_an_axis(name: str, function: Callable[[Term, int], Term]) -> Translation:
    def translate(x: Term, *, axis: int, site: Site) -> Term:
        if site.opset < 13:
            return op("reshape", function(_as_rows(x, axis), -1), x.shape)
        return function(x, -1 if (axis := resolve_axis(axis, x.shape)) == x.rank - 1 else axis)

    return Translation(name, translate)


def _hardmax(x: Term, axis: int) -> Term:
    places = op("reshape", op("arange", x.shape[axis]), (-1, *[1] * (x.rank - axis % x.rank - 1)))
    return op("eq", places, op("argmax", x, axis, True))


def _layer_norm(
    x: Term, scale: Term, bias: Term | None = None, *, axis: int, epsilon: float
) -> tuple[Term, Term, Term]:
    scaled = op("reshape", op("layer_norm", _as_rows(x, axis), eps=epsilon), x.shape) * scale
    axes = range(resolve_axis(axis, x.shape), x.rank)
    variance = op("var", x, axes, True, correction=0)
    return (
        scaled + bias if bias else scaled,
        op("mean", x, axes, True),
        op("rsqrt", variance + epsilon),
    )


def _rms_norm(x: Term, scale: Term, *, axis: int, epsilon: float) -> Term:
    return op("reshape", op("rms_norm", _as_rows(x, axis), eps=epsilon), x.shape) * scale


def _batch_norm(
    x: Term, scale: Term, bias: Term, mean: Term, var: Term, *, epsilon: float, momentum: float
) -> Term:
    """`momentum` is for training alone."""
    return op("batch_norm", x, mean, var, scale, bias, epsilon)


def _instance_norm(x: Term, scale: Term, bias: Term, *, epsilon: float) -> Term:
    return op("group_norm", x, scale.node.size, scale, bias, epsilon)


def _group_norm(x: Term, scale: Term, bias: Term, *, epsilon: float, num_groups: int) -> Term:
    return op("group_norm", x, num_groups, scale, bias, epsilon)


def _lp_norm(x: Term, *, axis: int, p: Literal[1, 2]) -> Term:
    total = op("sum", op("abs", x) if p == 1 else x * x, axis, True)
    return op("where", total > 0, x / (total if p == 1 else op("sqrt", total)), 0.0)


def _lrn(x: Term, *, alpha: float, beta: float, bias: float, size: int) -> Term:
    if x.rank < 2 or size < 1:
        raise SpecError("it needs an axis of channels, and a size of 1 or more")
    padded = op("pad", x * x, [*[0, 0] * (x.rank - 2), (size - 1) // 2, size // 2])
    first, *others = (padded[:, start : start + x.shape[1]] for start in range(size))
    return x / (bias + alpha / size * sum(others, first)) ** beta


TRANSLATIONS = (
    _along_an_axis("Softmax", lambda x, axis: op("softmax", x, axis)),
    _along_an_axis("LogSoftmax", lambda x, axis: op("log_softmax", x, axis)),
    _along_an_axis("Hardmax", _hardmax),
    Translation("LayerNormalization", _layer_norm),
    Translation("RMSNormalization", _rms_norm),
    Translation("BatchNormalization", _batch_norm),
    Translation("InstanceNormalization", _instance_norm),
    Translation("GroupNormalization", _group_norm),
    Translation("LpNormalization", _lp_norm),
    Translation("LRN", _lrn),
    Translation("MeanVarianceNormalization"),
)
