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
    except (TypeError, ValueError, RuntimeError) as error:
        if getattr(values, "requires_grad", False):
            hint = "wgslfuse has no autograd: pass tensor.detach()"
            raise InputError(f"{what} is a tensor that needs gradients", hint=hint) from None
        raise InputError(f"{what} is not an array: {error}") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} must hold real numbers, and its dtype is {array.dtype}")
    if array is not values and _is_masked(values, array.ndim):
        raise InputError(
            f"{what} has masked elements, and a kernel would read what lies under the mask",
            hint="give them a value, as in array.filled(0)",
        )
    return array


def _is_masked(values: object, rank: int) -> bool:
    if isinstance(values, list | tuple):
        return rank > 1 and any(_is_masked(row, rank - 1) for row in values)
    return isinstance(values, np.ma.MaskedArray) and bool(np.ma.is_masked(values))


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
    if not np.can_cast(array.dtype, dtype.numpy) and not _is_within(array, _exact_up_to(dtype)):
        for loss in filter(None, (_overflow(array, dtype), _rounding(array, result, dtype))):
            warnings.warn(f"{what}: {loss}", stacklevel=2)
    return result


def _exact_up_to(dtype: DType) -> int:
    """It holds every whole number up to this."""
    return int(2 / dtype.storage.epsilon)


def _is_within(array: Array, bound: int) -> bool:
    return bool(-bound <= array.min(initial=0) and array.max(initial=0) <= bound)


def _beyond(array: Array, dtype: DType) -> Array:
    return (array > dtype.storage.largest) | (array < -dtype.storage.largest)


def _overflow(array: Array, dtype: DType) -> str | None:
    if not (count := np.count_nonzero(_beyond(array, dtype) & np.isfinite(array))):
        return None
    outcome = f"±{dtype.storage.largest:g}" if dtype.storage.saturates else "±inf"
    return f"{count:,} values do not fit {dtype}, and become {outcome}"


def _rounding(array: Array, result: Array, dtype: DType) -> str | None:
    """Only of an array of whole numbers, such as ids or counts. Others are expected to round."""
    with np.errstate(invalid="ignore"):
        is_float = array.dtype.kind == "f"
        if is_float and np.any(np.trunc(np.abs(array)) < np.abs(array)):
            return None
        changed = (result.astype(array.dtype) != array) & ~_beyond(array, dtype)
        if is_float:  # Any float is whole if it is large enough, as a mask's -1e30 is.
            changed &= np.abs(array) < 2 / np.finfo(array.dtype).eps
    if not (count := np.count_nonzero(changed)):
        return None
    first = np.argmax(changed)
    remedy = "subtract an offset first" if dtype is DType.F32 else "have it stored as f32"
    return (
        f"{dtype} changes {count:,} of its whole numbers, "
        f"and {int(array.flat[first])} becomes {int(result.flat[first])}; "
        f"it is exact up to {_exact_up_to(dtype):,}, so {remedy}"
    )
