"""A model's values: those that are known at import, and those that a spec must compute."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from onnx import TensorProto

from wgslfuse.frontend.onnx.terms import Term, leaf, number, op
from wgslfuse.graph.promotion import I32
from wgslfuse.plan.dtypes import F32_MAX, I32_MAX, I32_MIN, DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import SpecError
from wgslfuse.symbolic.dynamic import Extent, is_dynamic
from wgslfuse.symbolic.shapes import Shape, show_shape

_LITERAL_ELEMENTS = 8
_DTYPES: dict[int, DType] = {
    TensorProto.FLOAT: DType.F32,
    TensorProto.DOUBLE: DType.F32,
    TensorProto.FLOAT16: DType.F16,
    TensorProto.BFLOAT16: DType.BF16,
    TensorProto.INT64: DType.I32,
    TensorProto.INT32: DType.I32,
    TensorProto.INT8: DType.I8,
    TensorProto.UINT8: DType.U8,
    TensorProto.BOOL: DType.BOOL,
}


def dtype_of(onnx_type: int) -> DType:
    if onnx_type not in _DTYPES:
        names = {value: name.lower() for name, value in TensorProto.DataType.items()}
        raise SpecError(f"the type {names.get(onnx_type, onnx_type)} is not supported")
    return _DTYPES[onnx_type]


@dataclass(frozen=True, eq=False)
class Value:
    onnx_type: int
    shape: Shape
    array: Array | None = None
    """If it is known at import. One that holds dynamic dims is an array of objects."""
    computed: Term | None = None
    name: str = ""
    is_stored: bool = False
    """Whether it is an initializer, as what a model has learned is."""

    @cached_property
    def term(self) -> Term:
        dtype = dtype_of(self.onnx_type)
        if 0 in self.shape:
            raise SpecError(f"a tensor of {show_shape(self.shape)} is empty")
        if self.computed:
            return self.computed
        assert self.array is not None
        if self.array.dtype == object:
            numbers = [as_dtype(number(extent), dtype) for extent in self.array.flat]
            if len(numbers) > 1:
                return op("reshape", op("stack", numbers), self.shape)
            return op("expand", numbers[0], self.shape) if self.shape else numbers[0]
        return as_dtype(constant(self.array, dtype, self.name, self.is_stored), dtype)


def constant(array: Array, dtype: DType, name: str = "", is_stored: bool = False) -> Term:
    """In the spec's own text where that is short, and else as a weight."""
    array = _narrowed(array, dtype)
    flat = array.ravel()
    if np.isnan(flat).any() or (is_stored and flat.size > 1 and not dtype.is_integer):
        return leaf(name, array.shape, dtype, array)
    if (flat == flat[0]).all():
        value = number(_written(flat[0]))
        return as_dtype(op("expand", value, array.shape) if array.shape else value, dtype)
    if flat.size <= _LITERAL_ELEMENTS:
        return op("reshape", op("tensor", list(map(_written, flat))), array.shape)
    if dtype is DType.I32 and (np.diff(flat.astype(np.int64)) == 1).all():
        return op("reshape", arange(int(flat[0]), int(flat[-1]) + 1), array.shape)
    return leaf(name, array.shape, dtype, array)


def arange(start: Extent | float, stop: Extent | float, step: Extent | float = 1) -> Term:
    counts_up = isinstance(start, int) and (start, step) == (0, 1)
    return op("arange", stop) if counts_up else op("arange", start, stop, step)


def as_dtype(term: Term, dtype: DType) -> Term:
    """With a cast if a spec would take it for another kind. Its values stay as they are."""
    node = term.node
    if dtype is DType.BOOL:
        return term if node.is_logical else op("cast", term, dtype.value)
    if dtype.is_integer:
        is_whole = node.element is I32 and not node.is_logical
        is_a_literal = node.is_weak and not is_dynamic(node.uniform)
        return term if is_whole or is_a_literal else op("cast", term, "i32")
    return op("cast", term, "f32") if node.element is I32 or node.is_logical else term


def of_result(term: Term, dtype: DType) -> Term:
    """A translation's result, held to the type that ONNX gives it."""
    node = term.node
    if node.is_number and dtype in (DType.I8, DType.U8):
        return wrapped(as_dtype(term, dtype), dtype)
    if not dtype.is_integer or not node.op or node.op.name == "cast" or node.is_logical:
        return as_dtype(term, dtype)
    if node.element is not I32 and not node.op.promotion.joined:  # It would round large integers.
        raise SpecError("it takes floats only")
    term = as_dtype(term, dtype)
    return term if node.op.promotion.picks else wrapped(term, dtype)


def wrapped(term: Term, dtype: DType) -> Term:
    """ONNX's bytes wrap, where a spec's are widened."""
    if dtype is DType.I8:
        return ((term + 128) & 255) - 128
    return term & 255 if dtype is DType.U8 else term


def _narrowed(array: Array, dtype: DType) -> Array:
    if dtype is DType.I32 and not I32_MIN <= array.min() <= array.max() <= I32_MAX:
        raise SpecError(f"the constant {max(array.flat, key=abs)} does not fit i32")
    if array.dtype == np.float64:  # A mask's lowest double is still the lowest float.
        array = np.where(np.isfinite(array), np.clip(array, -F32_MAX, F32_MAX), array)
    return array.astype(dtype.numpy, copy=False)


def _written(value: np.generic) -> int | float:
    return shortest(float(value)) if isinstance(value, np.floating) else int(value)


def shortest(value: float) -> float:
    """With the fewest digits that give the same f32."""
    short = float(str(np.float32(value)))
    return value if F32_MAX < abs(short) < np.inf else short
