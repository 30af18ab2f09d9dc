"""Arrays in a storage type: on the host, or on a device."""

import numpy as np

from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import StaticShape


def to_storage(values: Array, dtype: DType) -> Array:
    """`values` as a kernel would store them: rounded, and saturated if the dtype is."""
    if values.dtype == dtype.numpy:
        return values
    if dtype.storage.saturates:
        largest = dtype.storage.largest
        values = values.astype(np.float32) if values.dtype.kind != "f" else values
        values = np.where(np.isinf(values), values, np.clip(values, -largest, largest))
    with np.errstate(over="ignore"):
        return values.astype(dtype.numpy)


class DeviceArray:
    """The base of `wgslfuse.Tensor`: what a front end may know of one."""

    __slots__ = ()

    @property
    def shape(self) -> StaticShape:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError
