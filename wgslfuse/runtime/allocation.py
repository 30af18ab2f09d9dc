"""Device memory for one of a Plan's buffers."""

import numpy as np

from wgslfuse.plan.plan import Buffer
from wgslfuse.plan.uniforms import packed
from wgslfuse.runtime.blocks import Block, create_buffer
from wgslfuse.runtime.gpu import Gpu
from wgslfuse.runtime.transfers import PIECE_BYTES, read_array, write_array, write_bytes
from wgslfuse.support.arrays import Array
from wgslfuse.symbolic.shapes import round_up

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
        self._gpu = gpu
        self._buffer = buffer
        self._copies = copies
        self._stride = round_up(buffer.bytes, COPY_ALIGNMENT)
        usage = "UNIFORM|COPY_DST" if buffer.fields else "STORAGE|COPY_SRC|COPY_DST"
        size = self._stride * (copies - 1) + buffer.bytes
        self._handle = create_buffer(gpu, buffer.name, size, usage)
        if buffer.fields:
            data = np.frombuffer(packed(buffer.fields), np.uint8)
            write_bytes(gpu, self._handle, self._offsets(), data)

    def block(self, copy: int) -> Block:
        return Block(self._handle, copy % self._copies * self._stride, self._buffer.bytes)

    def write(self, array: Array) -> None:
        """Fills every copy with `array`, which has the buffer's dtype and shape."""
        assert array.dtype == self._buffer.dtype.numpy and array.shape == self._buffer.shape
        write_array(self._gpu, self._handle, self._offsets(), array, self._buffer.dtype)

    def poison(self) -> None:
        """Fills it with NaN, so that an element that no kernel writes cannot pass for right."""
        piece = np.full(min(self._buffer.bytes, PIECE_BYTES), _POISON, np.uint8)
        for start in range(0, self._buffer.bytes, PIECE_BYTES):
            data = piece[: self._buffer.bytes - start]
            write_bytes(self._gpu, self._handle, self._offsets(start), data)

    def read(self, copy: int = 0) -> Array:
        offset = self.block(copy).offset
        return read_array(self._gpu, self._handle, offset, self._buffer.shape, self._buffer.dtype)

    def release(self) -> None:
        with self._gpu.using():
            self._handle.destroy()

    def _offsets(self, start: int = 0) -> list[int]:
        return [copy * self._stride + start for copy in range(self._copies)]
