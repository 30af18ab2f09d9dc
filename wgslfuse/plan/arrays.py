"""Arrays in a storage type: on the host, as a buffer's bytes, or on a device."""

from dataclasses import dataclass

import numpy as np

from wgslfuse.plan.dtypes import WRITTEN_DTYPES, DType, Storage
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import StaticShape


@dataclass(frozen=True)
class Codec:
    """For floats that NumPy has. Other storage types override what differs."""

    storage: Storage

    def round(self, values: Array) -> Array:
        """`values` as a kernel would store them, and still as numbers."""
        if values.dtype == self.storage.numpy:
            return values
        if self.storage.saturates:
            largest = self.storage.largest
            values = values.astype(np.float32) if values.dtype.kind != "f" else values
            if not -largest <= values.min(initial=0) <= values.max(initial=0) <= largest:
                values = np.where(np.isinf(values), values, np.clip(values, -largest, largest))
        with np.errstate(over="ignore"):
            return values.astype(self.storage.numpy)

    def encode(self, rounded: Array) -> Array:
        """A buffer's bytes."""
        return np.ascontiguousarray(rounded).reshape(-1).view(np.uint8)

    def decode(self, data: Array, count: int) -> Array:
        """The first `count` elements in a buffer's bytes."""
        return data.view(self.storage.numpy)[:count]


class _BFloats(Codec):
    """The upper halves of f32s."""

    def round(self, values: Array) -> Array:
        largest = self.storage.largest
        with np.errstate(over="ignore"):
            singles = np.clip(values.astype(np.float32), -largest, largest)
        bits = np.asarray(singles).view(np.uint32)
        nearest = (bits + (bits >> 16 & 1) + 0x7FFF) & 0xFFFF0000
        rounded = np.where(np.isfinite(values), nearest.view(np.float32), values)
        return rounded.astype(np.float32)

    def encode(self, rounded: Array) -> Array:
        return super().encode(super().encode(rounded).view("<u2")[1::2])

    def decode(self, data: Array, count: int) -> Array:
        return (data.view("<u2")[:count].astype(np.uint32) << 16).view(np.float32)


class _Integers(Codec):
    def round(self, values: Array) -> Array:
        """Toward zero, and then into range."""
        if values.dtype == self.storage.numpy and 8 * values.itemsize == self.storage.bits:
            return values
        numbers = np.nan_to_num(values.astype(np.float64))
        held = np.clip(numbers, self.storage.least, self.storage.largest)
        return np.asarray(held).astype(self.storage.numpy)


class _Flags(Codec):
    def round(self, values: Array) -> Array:
        return np.asarray(values != 0)

    def decode(self, data: Array, count: int) -> Array:
        return self.round(data[:count])


class _Nibbles(_Integers):
    """Two to a byte, the first in the low half."""

    def encode(self, rounded: Array) -> Array:
        flat = rounded.reshape(-1)
        data = flat[::2].copy()
        data[: flat.size // 2] |= flat[1::2] << 4
        return data

    def decode(self, data: Array, count: int) -> Array:
        return np.stack([data & 15, data >> 4], axis=1).reshape(-1)[:count]


_OWN_CODECS = {DType.BF16: _BFloats, DType.BOOL: _Flags, DType.U4: _Nibbles}
"""For the storage types that are not plain numbers of their NumPy dtype."""
CODECS = {
    dtype: _OWN_CODECS.get(dtype, _Integers if dtype.is_integer else Codec)(dtype.storage)
    for dtype in WRITTEN_DTYPES
}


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
