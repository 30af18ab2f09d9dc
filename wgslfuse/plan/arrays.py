"""Arrays in a storage type: on the host, as a buffer's bytes, or on a device."""

from dataclasses import dataclass

import numpy as np

from wgslfuse.plan.dtypes import DType, Storage
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import StaticShape


@dataclass(frozen=True)
class Codec:
    """For a storage type that NumPy has. Any other overrides all three methods."""

    storage: Storage

    def round(self, values: Array) -> Array:
        """`values` as a kernel would store them, and still as numbers."""
        if values.dtype == self.storage.numpy:
            return values
        if self.storage.saturates:
            largest = self.storage.largest
            values = values.astype(np.float32) if values.dtype.kind != "f" else values
            values = np.where(np.isinf(values), values, np.clip(values, -largest, largest))
        with np.errstate(over="ignore"):
            return values.astype(self.storage.numpy)

    def encode(self, rounded: Array) -> Array:
        """A buffer's bytes."""
        return np.ascontiguousarray(rounded).reshape(-1).view(np.uint8)

    def decode(self, data: Array, count: int) -> Array:
        """The first `count` elements in a buffer's bytes."""
        return data.view(self.storage.numpy)[:count]


CODECS = {DType.F32: Codec(DType.F32.storage), DType.F16: Codec(DType.F16.storage)}


def to_storage(values: Array, dtype: DType) -> Array:
    return CODECS[dtype].round(values)


class DeviceArray:
    """The base of `wgslfuse.Tensor`: what a front end may know of one."""

    __slots__ = ()

    @property
    def shape(self) -> StaticShape:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError
