"""What a front end may know of a tensor that lives on a device."""

from wgslfuse.core.dtypes import DType
from wgslfuse.core.shapes import Shape


class DeviceArray:
    """The base of `wgslfuse.Tensor`."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError
