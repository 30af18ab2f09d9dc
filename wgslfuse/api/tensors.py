"""Making tensors on a device."""

import operator
from collections.abc import Sequence

from numpy.typing import ArrayLike

from wgslfuse.api.placement import choose_device
from wgslfuse.frontend.host_arrays import (
    as_numbers,
    check_shape,
    parse_dtype,
    quantized,
    storage_for,
    stored,
)
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.quantization import SCALES_DTYPE, codes_dtype
from wgslfuse.runtime.device import Device, WgpuBuffer, WgpuDevice
from wgslfuse.runtime.tensor import Tensor, from_parts, home_of, upload, wrap
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError


def to_device(
    array: ArrayLike,
    dtype: str | None = None,
    *,
    device: WgpuDevice | None = None,
    adapter: str | None = None,
    engine: str | None = None,
) -> Tensor:
    """Copies `array` to a device, as `dtype`: by default "f16" for float16, and else "f32".

    A tensor that is there already, in that dtype, is given back as it is.
    """
    wanted, home = parse_dtype(dtype), choose_device(device, adapter, engine, [array])
    if isinstance(array, Tensor) and home_of(array) is home and wanted in (None, array.dtype):
        return array
    numbers = as_numbers("the input", array)
    check_shape("the input", numbers.shape)
    storage = storage_for(numbers, wanted)
    tensor = put_on(home, "the input", numbers, storage)
    home.gpu.flush()
    return tensor


def put_on(device: Device, what: str, array: Array, dtype: DType) -> Tensor:
    if not dtype.is_quantized:
        return upload(device, stored(what, array, dtype), dtype)
    codes, scales = quantized(what, array, dtype)
    parts = upload(device, codes, codes_dtype(dtype)), upload(device, scales, SCALES_DTYPE)
    return from_parts(*parts, dtype)


def from_buffer(
    buffer: WgpuBuffer, shape: Sequence[int], dtype: str = "f32", *, offset: int = 0
) -> Tensor:
    """A tensor over your own storage buffer, with no copy. wgslfuse never writes to it or frees it.

    The elements are dense and row-major, and their bytes are padded to a multiple of 16.
    """
    try:
        extents, offset = tuple(map(operator.index, shape)), operator.index(offset)
    except TypeError:
        raise InputError("`shape` is a list of whole numbers, and `offset` is one") from None
    check_shape("the tensor", extents)
    if (storage := parse_dtype(dtype) or DType.F32).is_quantized:
        hint = "wrap its codes and its scales apart, and pass them as `w` and `w.scales`"
        raise InputError(f"a {storage} tensor takes two buffers", hint=hint)
    return wrap(buffer, extents, storage, offset)
