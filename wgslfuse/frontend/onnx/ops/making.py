"""Ops that make a tensor from numbers, or from another's shape."""

from math import prod

import numpy as np

from wgslfuse.frontend.onnx.terms import Term, op
from wgslfuse.frontend.onnx.translation import Empty, Site, Translation
from wgslfuse.frontend.onnx.values import Value, arange, constant
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic


def _constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Array:
    if value is not None:
        return value
    if value_int is not None or value_ints is not None:
        return np.array(value_int if value_ints is None else value_ints, np.int64)
    return np.array(value_float if value_floats is None else value_floats, np.float32)


def _extents(extents: Extent | tuple[Extent, ...]) -> Array:
    array = np.array(extents, object)
    return array if is_dynamic(*array.flat) else array.astype(np.int64)


def _shape(x: Value, *, start: int = 0, end: int | None = None) -> Array:
    return _extents(x.shape[start:end])


def _size(x: Value) -> Array:
    return _extents(prod(x.shape))


def _filled(shape: list[Extent], *, site: Site, value: Array | None = None) -> Term | Empty:
    if 0 in shape:
        return Empty(tuple(shape))
    if value is not None and value.size != 1:
        raise SpecError("its value must be one number")
    fill = constant(np.zeros(()) if value is None else value.reshape(()), site.dtype)
    return op("expand", fill, shape)


def _range(start: Extent | float, limit: Extent | float, delta: float) -> Term:
    bounds = start, limit, delta
    if is_dynamic(*bounds):  # A spec counts to a dim in whole numbers only.
        return arange(*(int(n) if isinstance(n, float) and n.is_integer() else n for n in bounds))
    return arange(*bounds)


def _eye_like(x: Value, *, k: int, dtype: int = 0) -> Term:
    if len(x.shape) != 2:
        raise SpecError("it takes a matrix")
    rows, cols = (op("arange", extent) for extent in x.shape)
    return op("eq", rows[:, None] + k, cols)


TRANSLATIONS = (
    Translation("Constant", _constant),
    Translation("ConstantOfShape", _filled),
    Translation("Shape", _shape),
    Translation("Size", _size),
    Translation("Range", _range),
    Translation("EyeLike", _eye_like),
)
