"""Checks a user's arrays, and gives them the form in which they are stored."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wgslfuse.graph.graph import Input
from wgslfuse.graph.shape_rules import MAX_RANK
from wgslfuse.plan.arrays import DeviceArray, to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import BLOCK_SIZE, quantize, scales_name, scales_shape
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
    """From a word such as "f16", or from a dtype of NumPy's."""
    if isinstance(name, type | np.dtype):
        name = np.dtype(name).name
    return None if name is None else DType.parse(str(name))


def parse_case_dtype(name: object) -> DType | None:
    return (dtype := parse_dtype(name)) and DType.parse_case(dtype)


def storage_for(array: Array | DeviceArray, wanted: DType | None = None) -> DType:
    """A device array stays as it is. Unless one is `wanted`, only float16 is stored as f16."""
    if isinstance(array, DeviceArray):
        return array.dtype
    return wanted or (DType.F16 if array.dtype.char == "e" else DType.F32)


def stored_inputs(inputs: Sequence[Input], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """By buffer, for those that `arrays` name. A quantised one is floats, or codes and scales."""
    found = {}
    for item in (item for item in inputs if item.name in arrays):
        what, array = f"{item.role} '{item.name}'", arrays[item.name]
        if item.quantized and (scales := scales_name(item.name)) not in arrays:
            if array.dtype == item.dtype.numpy:
                how = f"read as weights, and quantised. If they are codes, give '{scales}' too"
                warnings.warn(f"{what}: its {array.dtype} values are {how}", stacklevel=2)
            found[item.name], found[scales] = quantized(what, array, item.quantized)
        else:
            found[item.name] = stored(what, array, item.dtype)
    return found


def quantized(what: str, array: Array, dtype: DType) -> tuple[Array, Array]:
    scales_shape(array.shape, dtype)
    codes, scales = quantize(array, dtype)
    if not (is_scaled := np.isfinite(scales)).all():
        block = int(np.argmin(is_scaled)) * BLOCK_SIZE
        place = block + int(np.argmax(np.abs(array.flat[block : block + BLOCK_SIZE])))
        raise InputError(f"{_element(what, array, place)}, which no f16 scale of {dtype} can reach")
    return codes, scales


def stored(what: str, array: Array, dtype: DType) -> Array:
    result = to_storage(array, dtype)
    if dtype.is_integer:
        if result is not array and (changed := result != array).any():
            ends = f"{dtype.storage.least:,.0f} to {dtype.storage.largest:,.0f}"
            element = _element(what, array, int(np.argmax(changed)))
            raise InputError(f"{element}, and {dtype} holds the whole numbers from {ends}")
    elif not _always_fits(array, dtype) and not _is_within(array, _exact_up_to(dtype)):
        for loss in filter(None, (_overflow(array, dtype), _rounding(array, result, dtype))):
            warnings.warn(f"{what}: {loss}", stacklevel=2)
    return result


def _element(what: str, array: Array, place: int) -> str:
    position = show_shape(np.unravel_index(place, array.shape))
    return f"{what} has {array.flat[place]} at {position}"


def _always_fits(array: Array, dtype: DType) -> bool:
    return np.can_cast(array.dtype, dtype.numpy) and 8 * dtype.host_itemsize == dtype.storage.bits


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
