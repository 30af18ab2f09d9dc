"""Device memory for one of a Plan's buffers."""

import numpy as np
import wgpu

from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.plan import Buffer
from wgslfuse.plan.target import Limit
from wgslfuse.plan.uniforms import FIELD_BYTES
from wgslfuse.runtime.blocks import Block, create_buffer
from wgslfuse.runtime.gpu import Gpu
from wgslfuse.runtime.transfers import PIECE_BYTES, read_array, write_array, write_bytes
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import StaticShape, round_up

COPY_ALIGNMENT = 256
"""The strictest alignment that an adapter may ask of a binding's offset."""

_POISON = 0xFF
"""All ones is a NaN in f32 and in f16."""


class Allocation:
    """Holds several copies when a benchmark rotates through them to stay out of the cache.

    The copies are ranges of one wgpu buffer. wgpu then puts a barrier between one run and the next,
    as it would in real use, where separate buffers would let runs overlap and look faster.
    """

    def __init__(self, gpu: Gpu, buffer: Buffer, copies: int = 1) -> None:
        self.buffer = buffer
        self.copies = copies
        self._gpu = gpu
        self._stride = round_up(buffer.bytes, COPY_ALIGNMENT)
        may_be_uniform = buffer.bytes <= gpu.adapter.target.limits[Limit.UNIFORM_SIZE]
        usage = "STORAGE|COPY_SRC|COPY_DST" + "|UNIFORM" * may_be_uniform
        size = self._stride * (copies - 1) + buffer.bytes
        self._handle = create_buffer(gpu, buffer.name, size, usage)
        self._preset: wgpu.GPUBuffer | None = None
        if (preset := buffer.preset) and buffer.is_reset:
            with gpu.using() as device:
                self._preset = device.create_buffer_with_data(data=preset, usage="COPY_SRC")
        elif preset:
            write_bytes(gpu, self._handle, self._offsets(), np.frombuffer(preset, np.uint8))

    def block(self, copy: int, size: int | None = None) -> Block:
        return Block(self._handle, copy % self.copies * self._stride, size or self.buffer.bytes)

    def write(self, array: Array) -> None:
        """Fills every copy with `array`, which has the buffer's dtype and shape."""
        buffer = self.buffer
        assert array.dtype == buffer.dtype.numpy and array.shape == buffer.shape
        write_array(self._gpu, self._handle, self._offsets(buffer.offset), array, buffer.dtype)
        if buffer.role == "weight":  # Or a model's many small copies would all wait in staging.
            self._gpu.drain()

    def poison(self) -> None:
        """Fills all but its fields with NaN, so that nothing unwritten can pass for right."""
        size = self.buffer.bytes
        piece = np.full(min(size, PIECE_BYTES), _POISON, np.uint8)
        for start in range(len(self.buffer.fields) * FIELD_BYTES, size, PIECE_BYTES):
            write_bytes(self._gpu, self._handle, self._offsets(start), piece[: size - start])

    def reset(self, encoder: wgpu.GPUCommandEncoder, original: "Allocation | None") -> None:
        """Puts in every copy what a run must find. `original` is the input that it copies."""
        own = self.buffer
        if own.zeroed:
            encoder.clear_buffer(self._handle)
        for start in self._offsets():
            if original:
                at = original.buffer.offset
                size = min(original.buffer.bytes - at, own.bytes - own.offset)
                to = start + own.offset
                encoder.copy_buffer_to_buffer(original._handle, at, self._handle, to, size)
            if self._preset:
                size = self._preset.size
                encoder.copy_buffer_to_buffer(self._preset, 0, self._handle, start, size)

    def read(self, copy: int = 0) -> Array:
        offset = self.block(copy).offset + self.buffer.offset
        return read_array(self._gpu, self._handle, offset, self.buffer.shape, self.buffer.dtype)

    def read_as(self, shape: StaticShape, dtype: DType) -> Array:
        """One of the temporaries that share it."""
        return read_array(self._gpu, self._handle, 0, shape, dtype)

    def release(self) -> None:
        with self._gpu.using():
            self._handle.destroy()

    def _offsets(self, start: int = 0) -> list[int]:
        return [copy * self._stride + start for copy in range(self.copies)]
