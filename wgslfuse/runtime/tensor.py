"""Tensors that stay on a device from one call to the next."""

from __future__ import annotations

from typing import NoReturn

import wgpu
from numpy.typing import DTypeLike

from wgslfuse.plan.arrays import DeviceArray
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Buffer
from wgslfuse.plan.quantization import SCHEMES, dequantize
from wgslfuse.plan.target import Limit
from wgslfuse.runtime.blocks import Block
from wgslfuse.runtime.device import Device, adopt_device
from wgslfuse.runtime.engines import engine_of
from wgslfuse.runtime.transfers import read_array, write_array
from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, LimitError
from wgslfuse.symbolic.shapes import StaticShape, show_shape


class Tensor(DeviceArray):
    """A tensor in a device's memory, which is given back when the tensor is dropped.

    `wgslfuse.to_device` and `wgslfuse.from_buffer` make one, and so does a call that takes one.
    wgslfuse never writes to it again.
    """

    __slots__ = ("__weakref__", "_block", "_dtype", "_home", "_parts", "_shape")

    def __init__(self, home: Device, block: Block, shape: StaticShape, dtype: DType) -> None:
        self._parts: tuple[Tensor, Tensor] | None = None
        self._home = home
        self._block = block
        self._shape = shape
        self._dtype = dtype

    @property
    def shape(self) -> StaticShape:
        return self._shape

    @property
    def dtype(self) -> DType:
        """Equal to its name, such as "f32"."""
        return self._dtype

    @property
    def device(self) -> wgpu.GPUDevice:
        return self._home.gpu.handle

    @property
    def buffer(self) -> wgpu.GPUBuffer:
        """Its elements or codes, dense and row-major. They stay after the tensor is dropped."""
        self._block.is_shared = True
        return self._block.buffer

    def numpy(self) -> Array:
        """A copy on the host. It waits for the tensor to be computed."""
        if self._parts:
            codes, scales = (part.numpy() for part in self._parts)
            return dequantize(codes, scales, SCHEMES[self._dtype].zero)
        block = readable_block(self._home, self)
        return read_array(self._home.gpu, block.buffer, block.offset, self._shape, self._dtype)

    def wait(self) -> Tensor:
        """Waits for all the work that its device has been given."""
        self._home.gpu.wait()
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor on a device cannot be read without a copy")
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __repr__(self) -> str:
        return f"<Tensor {self._dtype}{show_shape(self._shape)} on {self._home.adapter}>"

    # A second owner of the block would give it back while the first still reads it.
    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, _: object) -> Tensor:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a tensor on a device cannot be pickled: pickle its .numpy()")

    def __del__(self) -> None:
        if hasattr(self, "_block") and not self._parts:
            self._home.pool.give_back(self._block)


def home_of(tensor: Tensor) -> Device:
    return tensor._home


def block_on(device: Device, tensor: Tensor) -> Block:
    if tensor._home is not device:
        raise InputError(
            f"{tensor} belongs to another device than this call's",
            hint="all tensors of a call must be on one device; pass device= to choose it",
        )
    return tensor._block


def readable_block(device: Device, tensor: Tensor) -> Block:
    block = block_on(device, tensor)
    if not block.buffer.usage & wgpu.BufferUsage.COPY_SRC:
        raise InputError("cannot read this tensor: its buffer lacks the usage COPY_SRC")
    if block.is_shared:
        _check_alive(device, block)
    return block


def parts_of(tensor: Tensor) -> tuple[Tensor, ...]:
    """One for each buffer that it takes: if it is quantised, its codes and its scales."""
    return tensor._parts or (tensor,)


def from_parts(codes: Tensor, scales: Tensor, dtype: DType) -> Tensor:
    tensor = Tensor(codes._home, codes._block, codes.shape, dtype)
    tensor._parts = codes, scales
    return tensor


def upload(device: Device, array: Array, dtype: DType) -> Tensor:
    """`array` must have `dtype` already."""
    assert array.dtype == dtype.numpy
    size = _bytes(device, array.shape, dtype)
    with device.gpu.using():
        tensor = Tensor(device, device.pool.take(size), array.shape, dtype)
    write_array(device.gpu, tensor._block.buffer, [0], array, dtype)
    return tensor


def wrap(buffer: object, shape: StaticShape, dtype: DType, offset: int) -> Tensor:
    """A caller's buffer, checked here because wgpu aborts on some of these faults."""
    if not (engine := engine_of(buffer)) or not isinstance(buffer, engine.api.GPUBuffer):
        raise InputError(f"expected a wgpu.GPUBuffer, not {type(buffer).__name__}")
    device = adopt_device(buffer._device)  # wgpu-py has no public way to a buffer's device.
    size = _bytes(device, shape, dtype)
    alignment = device.gpu.handle.limits["min-storage-buffer-offset-alignment"]
    if not buffer.usage & wgpu.BufferUsage.STORAGE:
        raise InputError("the buffer lacks the usage STORAGE")
    if buffer.map_state != wgpu.BufferMapState.unmapped:
        raise InputError("the buffer is mapped", hint="call its unmap() first")
    if offset < 0 or offset % alignment:
        raise InputError(f"the offset is {offset}, and must be a multiple of {alignment}, from 0")
    if offset + size > buffer.size:
        raise InputError(
            f"{dtype}{show_shape(shape)} needs {size:,} bytes from offset {offset:,}, "
            f"and the buffer has {buffer.size:,} in all",
            hint="a tensor's bytes are padded to a multiple of 16",
        )
    return Tensor(device, Block(buffer, offset, size, is_shared=True), shape, dtype)


def _bytes(device: Device, shape: StaticShape, dtype: DType) -> int:
    size = Buffer("tensor", "input", dtype, shape).bytes
    for limit in (Limit.BINDING_SIZE, Limit.BUFFER_SIZE):
        if size > (allowed := device.adapter.target.limits[limit]):
            raise LimitError(
                f"{dtype}{show_shape(shape)} needs {limit} of {size:,}; the adapter has {allowed:,}"
            )
    return size


def _check_alive(device: Device, block: Block) -> None:
    """Binding a destroyed buffer is an error, where copying from one aborts the process."""
    with device.gpu.using() as handle:
        device.pool.bind_group(handle, device.pipelines.layout(handle, ((0, "read"),)), [block])
