"""Arrays in a storage type: on the host, or on a device."""

import numpy as np

from wgslfuse.plan.dtypes import F16_MAX, DType
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import Shape


def to_storage(values: Array, dtype: DType) -> Array:
    """`values` as a kernel would store them: finite values beyond f16's range saturate."""
    if values.dtype == dtype.numpy:
        return values
    if dtype is DType.F16:
        values = values.astype(np.float32) if values.dtype.kind != "f" else values
        values = np.where(np.isinf(values), values, np.clip(values, -F16_MAX, F16_MAX))
    with np.errstate(over="ignore"):
        return values.astype(dtype.numpy)


class DeviceArray:
    """The base of `wgslfuse.Tensor`: what a front end may know of one."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError
