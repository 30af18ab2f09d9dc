"""Computes a model's shape arithmetic at import, on numbers and on dynamic dims."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import NodeProto
from onnx.helper import make_empty_tensor_value_info, make_graph, tensor_dtype_to_np_dtype
from onnx.reference import ReferenceEvaluator

from wgslfuse.frontend.onnx.values import Value, dtype_of
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError, abridged
from wgslfuse.symbolic.dynamic import Extent, always_le, is_dynamic, lower_bound

MAX_ELEMENTS = 32
"""Enough for any shape or padding. What is larger is left to the spec, where it keeps its name."""


class _UndecidedError(Exception):
    """The result is no formula in the dims, so kernels must compute it."""


def _at_most(a: Extent, b: Extent) -> bool:
    if always_le(a, b) or always_le(b + 1, a):
        return always_le(a, b)
    raise _UndecidedError


def _equal(a: Extent, b: Extent) -> bool:
    if a == b or always_le(a + 1, b) or always_le(b + 1, a):
        return a == b
    raise _UndecidedError


def _least(a: Extent, b: Extent) -> Extent:
    if always_le(a, b) or always_le(b, a):
        return a if always_le(a, b) else b
    raise _UndecidedError


def _dividing(divide: Callable[[Extent, Extent], Extent]) -> Callable[[Extent, Extent], Extent]:
    """Only where rounding down and rounding toward zero agree."""

    def divided(a: Extent, b: Extent) -> Extent:
        if lower_bound(a) < 0 or lower_bound(b) < 1:
            raise _UndecidedError
        return divide(a, b)

    return divided


_ON_EXTENTS: Mapping[str, Callable[..., Extent]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _dividing(operator.floordiv),
    "Mod": _dividing(operator.mod),
    "Abs": lambda a: -_least(a, -a),
    "Min": lambda *extents: reduce(_least, extents),
    "Max": lambda *extents: -reduce(_least, map(operator.neg, extents)),
    "Equal": _equal,
    "Less": lambda a, b: not _at_most(b, a),
    "Greater": lambda a, b: not _at_most(a, b),
    "LessOrEqual": _at_most,
    "GreaterOrEqual": lambda a, b: _at_most(b, a),
    "Where": lambda is_first, a, b: a if is_first else b,
    **dict.fromkeys(("Cast", "Floor", "Ceil"), lambda a: a),
}
_MOVES = (
    *("Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile"),
    *("Transpose", "Unsqueeze"),
)
_ON_NUMBERS = (
    *("And", "CastLike", "Clip", "ConstantOfShape", "Not", "Or", "Pad", "Pow", "Range"),
    *("Reciprocal", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum", "Sqrt", "Xor"),
)
_FOLDED = {*_ON_EXTENTS, *_MOVES, *_ON_NUMBERS}


def fold(
    node: NodeProto, inputs: Sequence[Value | None], opset: int, onnx_type: int
) -> list[Array] | None:
    """Its results, if they are small and follow from what is known at import."""
    given = [value for value in inputs if value]
    arrays = [value.array for value in given if value.array is not None]
    if node.op_type not in _FOLDED or len(arrays) < len(given):
        return None
    if max(array.size for array in arrays) > MAX_ELEMENTS:
        return None
    try:
        if any(array.dtype == object for array in arrays):
            results = _on_extents(node, arrays, opset, dtype_of(onnx_type))
        else:
            results = _on_numbers(node, arrays, opset)
    except _UndecidedError:
        return None
    numpy_type = tensor_dtype_to_np_dtype(onnx_type)
    return [a if is_dynamic(*a.flat) else a.astype(numpy_type) for a in results]


def _on_numbers(node: NodeProto, arrays: Sequence[Array], opset: int) -> list[Array]:
    if not _elements_made(node.op_type, arrays) <= MAX_ELEMENTS:
        raise _UndecidedError
    numbered = NodeProto(op_type=node.op_type, attribute=node.attribute)
    numbered.input.extend(name and f"in{place}" for place, name in enumerate(node.input))
    numbered.output.extend(f"out{place}" for place in range(len(node.output)))
    feeds = dict(zip(filter(None, numbered.input), arrays, strict=True))
    ins, outs = ([*map(make_empty_tensor_value_info, names)] for names in (feeds, numbered.output))
    graph = make_graph([numbered], "folded", ins, outs)
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    except Exception as error:  # It raises whatever NumPy does.
        raise SpecError(f"its constant inputs have no result: {abridged(str(error))}") from None
    return list(map(np.asarray, results))


def _elements_made(op_type: str, arrays: Sequence[Array]) -> float:
    """At most, by an op that can make many of few."""
    if op_type == "Range":
        start, stop, step = (float(array.sum()) for array in arrays)
        return (stop - start) / step if step else math.inf
    if op_type in ("ConstantOfShape", "Expand", "Tile"):
        return math.prod([*(array.size for array in arrays[:-1]), *arrays[-1].ravel().tolist()])
    return float(np.abs(arrays[1]).sum()) if op_type == "Pad" else 0


def _on_extents(node: NodeProto, arrays: Sequence[Array], opset: int, dtype: DType) -> list[Array]:
    name = node.op_type
    if name in _MOVES:
        return _moved(node, arrays, opset)
    if name == "ReduceProd" and arrays[0].ndim == 1:
        shape = _on_numbers(node, [np.ones(arrays[0].shape, np.int64), *arrays[1:]], opset)[0].shape
        if math.prod(shape) == 1:
            return [np.full(shape, math.prod(arrays[0].flat), object)]
    if name not in _ON_EXTENTS or (name == "Cast" and dtype not in (DType.I32, DType.F32)):
        raise _UndecidedError
    if name == "Div" and not dtype.is_integer and np.any(_each("Mod", arrays) != 0):
        raise _UndecidedError
    return [_each(name, arrays)]


def _each(name: str, arrays: Sequence[Array]) -> Array:
    def on_whole_numbers(*numbers: Any) -> Extent:
        if any(isinstance(n, float) and not n.is_integer() for n in numbers):
            raise _UndecidedError
        return _ON_EXTENTS[name](*(n if is_dynamic(n) else int(n) for n in numbers))

    try:
        return np.asarray(np.frompyfunc(on_whole_numbers, len(arrays), 1)(*arrays), object)
    except ValueError:  # They do not broadcast, and the translation will say so.
        raise _UndecidedError from None


def _moved(node: NodeProto, arrays: Sequence[Array], opset: int) -> list[Array]:
    """The op moves the elements' positions, and those then fetch the elements."""
    count = len(arrays) if node.op_type == "Concat" else 1
    moved, settings = arrays[:count], arrays[count:]
    if any(array.dtype == object for array in settings):
        raise _UndecidedError
    elements = np.concatenate([array.astype(object).ravel() for array in moved])
    ends = np.cumsum([array.size for array in moved])
    positions = [
        np.arange(end - a.size, end).reshape(a.shape) for a, end in zip(moved, ends, strict=True)
    ]
    return [
        np.asarray(elements[at], object) for at in _on_numbers(node, [*positions, *settings], opset)
    ]
