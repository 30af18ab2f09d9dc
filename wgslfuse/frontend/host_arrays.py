"""Checks a user's arrays, and gives them the form in which they are stored."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.plan.arrays import DeviceArray, to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError
from wgslfuse.symbolic.shapes import StaticShape, show_shape


def as_numbers(what: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} must hold real numbers, and its dtype is {array.dtype}")
    return array


def check_shape(what: str, shape: StaticShape) -> None:
    if min(shape, default=1) < 1:
        raise InputError(f"{what} is empty: its shape is {show_shape(shape)}")
    if len(shape) > MAX_RANK:
        raise InputError(f"{what} has {len(shape)} axes, and a tensor may have at most {MAX_RANK}")


def parse_dtype(name: object) -> DType | None:
    """From a word such as "f16", or from NumPy's float16 or float32."""
    if isinstance(name, type | np.dtype):
        name = np.dtype(name).name
    return None if name is None else DType.parse(str(name))


def storage_for(array: Array | DeviceArray, wanted: DType | None = None) -> DType:
    """A device array stays as it is. Unless one is `wanted`, only float16 is stored as f16."""
    if isinstance(array, DeviceArray):
        return array.dtype
    return wanted or (DType.F16 if array.dtype.char == "e" else DType.F32)


def stored(what: str, array: Array, dtype: DType) -> Array:
    result = to_storage(array, dtype)
    if not np.can_cast(array.dtype, dtype.numpy):
        largest = dtype.storage.largest
        outcome = f"±{largest:g}" if dtype.storage.saturates else "±inf"
        beyond = (array > largest) | (array < -largest)
        if count := np.count_nonzero(beyond & np.isfinite(array)):
            message = f"{what}: {count:,} values do not fit {dtype}, and become {outcome}"
            warnings.warn(message, stacklevel=2)
    return result
